//! Loads into one half of a register, which save packing the two halves afterwards.

use super::super::Context;
use super::model::{Role, is_plain};
use super::{Width, rules, sibling};
use crate::ir::{Access, BufferAccess, Conversion, ImageAccess, Opcode, Traits, Type, Value};
use crate::isa::{Format, Kind, Op, Operand};
use crate::target::Setting;

/// How many instructions a load is moved down to meet the other half.
const WINDOW: usize = 192;

impl Context<'_> {
    /// One dword of a vector, if one of its two lanes can be loaded into place.
    pub(in crate::lower) fn load_beside(
        &mut self,
        vector: Value,
        lanes: &[Value],
    ) -> Option<Operand> {
        let &[low, high] = lanes else { return None };
        // With error correction, such a load clears the other half.
        let keeps_half = matches!(self.target.sramecc(), Setting::Unsupported | Setting::Off);
        if !keeps_half || !Op::DsLoadU16D16.exists_on(self.target) {
            return None;
        }
        self.load_half(vector, high, low, true).or_else(|| self.load_half(vector, low, high, false))
    }

    fn load_half(
        &mut self,
        vector: Value,
        lane: Value,
        other: Value,
        is_high: bool,
    ) -> Option<Operand> {
        let (load, width) = self.narrow_load(lane).filter(|_| self.is_absorbable(lane))?;
        let func = self.func;
        let is_lds = func[load].opcode == Opcode::Load
            && func[func.operands(load)[0]].ty == Type::PTR_WORKGROUP;
        // The load waits for the other half, and only LDS is quick enough to be read in turns.
        let other_is_loading = self.narrow_load(other).is_some();
        if other_is_loading && !is_lds || !self.is_absorbable(load) || !self.can_sink(load, vector)
        {
            return None;
        }
        let (kept, byte) = self.narrow_source(other);
        if byte != if is_high { 0 } else { 2 } {
            return None;
        }
        let op = rules::constructor_half_load_op(self, is_lds, &width, is_high)?;
        if func[load].opcode == Opcode::BufferLoad {
            let site = rules::constructor_site_of(self, load);
            let op = sibling(op, Format::Mubuf).filter(|_| self.has_one_descriptor(site))?;
            let result = self.fresh_copy(kept, Kind::VirtualVgpr);
            return self.buffer_load_by(op, site, &[result]);
        }
        let (access, pointer): (Access, _) = (func[load].immediate(), func.operands(load)[0]);
        let (format, address) = self.address_of(pointer, access);
        let result = self.fresh_copy(kept, Kind::VirtualVgpr);
        let inst = self.access(sibling(op, format)?, address, &[result], &[]);
        Some(self.finish_access(inst, access, self.space_of(pointer), Role::Load))
    }

    /// The plain vector load that gives a 16-bit value, and how it widens.
    fn narrow_load(&self, value: Value) -> Option<(Value, Width)> {
        let func = self.func;
        let (load, bits, width) = match (func[value].opcode, func.operands(value)) {
            (Opcode::Uextend, &[byte]) => (byte, Type::I8.bits(), Width::U8),
            (Opcode::Sextend, &[byte]) => (byte, Type::I8.bits(), Width::I8),
            (Opcode::Bitcast, &[half]) => (half, Type::I16.bits(), Width::U16),
            _ => (value, Type::I16.bits(), Width::U16),
        };
        let is_load = match func[load].opcode {
            Opcode::Load => !self.is_scalar(load),
            Opcode::BufferLoad => {
                func[load].immediate::<BufferAccess>().conversion == Conversion::Raw
            }
            _ => false,
        };
        (is_load && func[load].ty.bits() == bits && !self.may_write(load)).then_some((load, width))
    }

    /// Whether a load would read the same just before a later instruction.
    fn can_sink(&self, load: Value, user: Value) -> bool {
        let later = std::iter::successors(Some(load), |&inst| self.func.next_inst(inst));
        later.take(WINDOW).take_while(|&inst| !self.may_write(inst)).any(|inst| inst == user)
    }

    /// Whether an instruction may change memory, or let another thread's changes be seen.
    pub(super) fn may_write(&self, inst: Value) -> bool {
        let data = &self.func[inst];
        match data.opcode {
            Opcode::Load => !is_plain(data.immediate()),
            Opcode::BufferLoad => {
                let access: BufferAccess = data.immediate();
                access.volatile || access.atomic
            }
            Opcode::ImageLoad => data.immediate::<ImageAccess>().volatile,
            opcode => opcode.is(Traits::WRITES),
        }
    }
}
