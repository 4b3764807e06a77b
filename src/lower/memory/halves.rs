//! Loads into one half of a register, which save packing the two halves afterwards.

use rustc_hash::FxHashMap;

use super::super::Context;
use super::model::{Role, is_plain};
use super::{Width, rules, sibling};
use crate::ir::{Access, BufferAccess, Conversion, ImageAccess, Opcode, Traits, Type, Value};
use crate::isa::{Format, Kind, Op, Operand};
use crate::target::Setting;

/// Which narrow loads have had no write after them. Blocks are scanned only on demand, and once.
#[derive(Default)]
pub struct Undisturbed {
    /// The last instruction that was scanned.
    reached: Option<Value>,
    /// It rises at each write and at each block.
    epoch: u32,
    epochs: FxHashMap<Value, u32>,
}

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
        let is_lds = self.reads_lds(load);
        // The load waits for the other half, and only LDS is quick enough to be read in turns.
        let other_load = self.narrow_load(other);
        if other_load.is_some() && !is_lds || !self.can_sink(load, vector) {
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
        // The low half is read again here, so that it holds no register until now.
        let result = match other_load {
            Some((low, width))
                if is_high
                    && self.reads_lds(low)
                    && self.is_absorbable(other)
                    && self.can_sink(low, vector) =>
            {
                let op = self.memory_op(Format::Ds, width, false)?;
                self.load_again(low, op, &[])?
            }
            _ => self.fresh_copy(kept, Kind::VirtualVgpr),
        };
        self.load_again(load, op, &[result])
    }

    fn reads_lds(&self, load: Value) -> bool {
        let pointer = self.func.operands(load)[0];
        self.func[load].opcode == Opcode::Load && self.func[pointer].ty == Type::PTR_WORKGROUP
    }

    /// Emits a load that has been lowered already. Its first code goes if nothing uses it.
    fn load_again(&mut self, load: Value, op: Op, result: &[Operand]) -> Option<Operand> {
        let (access, pointer): (Access, _) =
            (self.func[load].immediate(), self.func.operands(load)[0]);
        let (format, address) = self.address_of(pointer, access);
        let inst = self.access(sibling(op, format)?, address, result, &[]);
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

    /// Whether a load would read the same just before the instruction that is being lowered.
    fn can_sink(&mut self, load: Value, user: Value) -> bool {
        let (func, mut scan) = (self.func, std::mem::take(&mut self.state.memory.undisturbed));
        let block = func.block_of(user);
        let mut next = scan.reached.filter(|&reached| func.block_of(reached) == block);
        if next.is_none() {
            (next, scan.epoch) = (block.and_then(|block| func.first_inst(block)), scan.epoch + 1);
        }
        while let Some(inst) = next.filter(|&inst| inst != user) {
            if self.may_write(inst) {
                scan.epoch += 1;
            } else if func[inst].opcode.is(Traits::READS) && func[inst].ty.bits() <= 16 {
                scan.epochs.insert(inst, scan.epoch);
            }
            next = func.next_inst(inst);
        }
        let is_quiet = scan.epochs.get(&load) == Some(&scan.epoch);
        self.state.memory.undisturbed = Undisturbed { reached: Some(user), ..scan };
        is_quiet && self.is_absorbable(load)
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
