//! Accesses through buffer descriptors.

use super::super::Context;
use super::super::values::Parts;
use super::Width;
use super::atomics::{compare_and_swap_op, update_op};
use super::model::Role;
use crate::ir::{BufferAccess, Combine, Conversion, Opcode, Type, Value};
use crate::isa::{Alias, Field, Format, Inst, Kind, Op, Operand, sgpr};
use crate::target::Features;

/// Where an access goes, once its descriptor and scalar offset are uniform.
#[derive(Clone, Copy)]
struct Site {
    access: BufferAccess,
    alias: Alias,
    buffer: Operand,
    index: Operand,
    offset: Operand,
    constant: i64,
    scalar_offset: Operand,
}

impl Context<'_> {
    /// Lowers any of the vector buffer instructions.
    pub(in crate::lower) fn lower_buffer(&mut self, inst: Value) -> Option<Operand> {
        let (operands, opcode) = (self.func.operands(inst), self.func[inst].opcode);
        let access: BufferAccess = self.func[inst].immediate();
        let is_constant = opcode == Opcode::ConstantBufferLoad;
        let address = self.match_buffer_offset(operands[if is_constant { 1 } else { 2 }]);
        let is_ordered = access.volatile
            || access.atomic
            || matches!(opcode, Opcode::BufferRmw | Opcode::BufferCas);
        let alias = if is_constant {
            Alias::INVARIANT
        } else if is_ordered {
            Alias::ORDERED
        } else {
            Alias(access.object)
        };
        let index =
            if access.indexed && !is_constant { self.location(operands[1]) } else { Operand::NONE };
        let (offset, constant) = (address.vector, address.offset);
        let mut result = None;
        let mut run = |this: &mut Self, buffer, scalar_offset| {
            let site = Site { access, alias, buffer, index, offset, constant, scalar_offset };
            result = match opcode {
                Opcode::BufferStore => this.buffer_write(site, operands[4]).map(|()| Operand::NONE),
                Opcode::BufferRmw | Opcode::BufferCas => this.buffer_update(site, inst),
                _ => this.buffer_read(site, inst),
            };
        };
        if is_constant {
            self.with_uniform([operands[0]], |this, [buffer]| {
                run(this, buffer, Operand::literal(0))
            });
        } else {
            self.with_uniform([operands[0], operands[3]], |this, [buffer, scalar]| {
                run(this, buffer, scalar)
            });
        }
        result
    }

    fn buffer_access(
        &mut self,
        op: Op,
        site: Site,
        role: Role,
        result: &[Operand],
        data: Operand,
    ) -> Operand {
        let Site { access, buffer, index, mut offset, mut scalar_offset, .. } = site;
        // What does not fit goes to the vector offset, where the range check still sees it.
        let (field, rest) = self.split_offset(op, site.constant);
        if rest != 0 {
            offset = self.offset_address(
                if offset.dwords == 0 { Operand::literal(0) } else { offset },
                rest,
            );
        }
        let address = match (index.dwords, offset.dwords) {
            (0, _) => offset,
            (_, 0) => index,
            _ => self.concatenate(index, offset),
        };
        if self.target.has(Features::CACHE_SCOPES) {
            scalar_offset = match self.constant_bits(scalar_offset) {
                Some(0) => Operand::sgpr(sgpr::NULL, 1),
                _ => self.in_registers(scalar_offset, Kind::VirtualSgpr),
            };
        }
        let mut inst =
            (self.build(op, result, &[address, buffer, scalar_offset, data]).with_imm(field))
                .with(Field::IDXEN, index.dwords.into())
                .with(Field::OFFEN, offset.dwords.into())
                .with(Field::CACHE, self.given_cache_bits(access.cache, access.volatile, role));
        if access.conversion == Conversion::Typed {
            inst.set(Field::FORMAT, access.format.into());
        }
        self.finish(Inst { alias: site.alias, ..inst })
    }

    fn converting_op(&mut self, site: Site, ty: Type, is_store: bool) -> Option<Op> {
        let is_typed = site.access.conversion == Conversion::Typed;
        let op = self.format_op(is_store, ty.lane_bits() == 16, ty.lanes())?;
        if is_typed { super::sibling(op, Format::Mtbuf) } else { Some(op) }
    }

    fn buffer_read(&mut self, site: Site, inst: Value) -> Option<Operand> {
        let ty = self.func[inst].ty;
        if site.access.conversion != Conversion::Raw {
            let op = self.converting_op(site, ty, false)?;
            let loaded = self.buffer_access(op, site, Role::Load, &[], Operand::NONE);
            return Some(if ty.lane_bits() == 16 {
                self.pack_halves(loaded, ty.lanes())
            } else {
                loaded
            });
        }
        let (mut parts, mut done) = (Parts::new(), 0);
        while done < ty.bytes() {
            let width = raw_width(ty.bytes() - done, self.loads_signed(inst))?;
            let op = self.memory_op(Format::Mubuf, width, false)?;
            let site = Site { constant: site.constant + i64::from(done), ..site };
            let loaded = self.buffer_access(op, site, Role::Load, &[], Operand::NONE);
            parts.extend((0..loaded.dwords).map(|index| loaded.slice(index, 1)));
            done += width.bytes();
        }
        Some(self.join(&parts))
    }

    fn buffer_write(&mut self, site: Site, value: Value) -> Option<()> {
        let ty = self.func[value].ty;
        if site.access.conversion != Conversion::Raw {
            let (op, data) = (self.converting_op(site, ty, true)?, self.location(value));
            let data =
                if ty.lane_bits() == 16 { self.unpack_halves(data, ty.lanes()) } else { data };
            self.buffer_access(op, site, Role::Store, &[], data);
            return Some(());
        }
        let ((location, high), mut done) = (self.stored_bits(value), 0);
        while done < ty.bytes() {
            let width = raw_width(ty.bytes() - done, false)?;
            let op = self.memory_op(Format::Mubuf, high.unwrap_or(width), true)?;
            let site = Site { constant: site.constant + i64::from(done), ..site };
            let data = self.slice(location, done / 4, width.bytes().div_ceil(4));
            self.buffer_access(op, site, Role::Store, &[], data);
            done += width.bytes();
        }
        Some(())
    }

    fn buffer_update(&mut self, site: Site, inst: Value) -> Option<Operand> {
        let (ty, operands) = (self.func[inst].ty, self.func.operands(inst));
        let value = self.location(operands[4]);
        let (op, mut data) = match operands.get(5).map(|&expected| self.location(expected)) {
            Some(expected) => {
                (compare_and_swap_op(ty, Format::Mubuf)?, self.concatenate(value, expected))
            }
            None => (update_op(site.access.op, ty, Format::Mubuf, true)?, value),
        };
        let returns =
            self.is_used(inst) || operands.len() == 5 && site.access.op == Combine::SubSat;
        let mut result = Operand::NONE;
        if returns {
            if !op.can_return(self.target) {
                self.refuse(format_args!("a result from `{op}`"));
            }
            data = self.fresh_copy(data, Kind::VirtualVgpr);
            result = data.slice(0, value.dwords);
        }
        Some(self.buffer_access(op, site, Role::Update { returns }, &[result], data))
    }

    /// Halves two to a dword, given them as a formatted load leaves them.
    pub(super) fn pack_halves(&mut self, loaded: Operand, count: u32) -> Operand {
        if !self.target.has(Features::UNPACKED_D16) {
            return loaded;
        }
        let half = |this: &Self, index| {
            (this.part(if index < count { loaded } else { Operand::NONE }, index), 0)
        };
        let dwords: Parts = (0..count.div_ceil(2))
            .map(|index| self.pack_sources(&[half(self, 2 * index), half(self, 2 * index + 1)]))
            .collect();
        self.join(&dwords)
    }

    /// The reverse, for a formatted store.
    pub(super) fn unpack_halves(&mut self, packed: Operand, count: u32) -> Operand {
        if !self.target.has(Features::UNPACKED_D16) {
            return packed;
        }
        let halves: Parts =
            (0..count).map(|i| self.shift_down(self.part(packed, i / 2), i % 2 * 16)).collect();
        self.join(&halves)
    }
}

/// The next piece of a raw access. Three bytes would need two pieces in one register.
fn raw_width(bytes: u32, signed: bool) -> Option<Width> {
    (bytes != 3).then(|| Width::within(bytes, 4, signed))
}
