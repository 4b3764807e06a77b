//! Accesses through buffer descriptors.

use super::super::Context;
use super::super::values::Parts;
use super::model::Role;
use super::rules::{self, Mode};
use super::{Address, Width, sibling};
use crate::ir::{BufferAccess, Conversion, Function, Opcode, Type, Value};
use crate::isa::{Alias, Field, Format, Inst, Kind, Op, Operand, sgpr};
use crate::target::Features;

/// Where an access goes.
#[derive(Clone, Copy)]
pub struct Site {
    access: BufferAccess,
    alias: Alias,
    buffer: Value,
    scalar_offset: Option<Value>,
    index: Operand,
    offset: Address,
}

impl Site {
    pub fn new(
        func: &Function,
        inst: Value,
        buffer: Value,
        index: Operand,
        offset: Address,
        scalar_offset: Option<Value>,
    ) -> Self {
        let access: BufferAccess = func[inst].immediate();
        let alias = match func[inst].opcode {
            Opcode::ConstantBufferLoad => Alias::INVARIANT,
            Opcode::BufferRmw | Opcode::BufferCas => Alias::ORDERED,
            _ if access.volatile || access.atomic => Alias::ORDERED,
            _ => Alias(access.object),
        };
        Self { access, alias, buffer, scalar_offset, index, offset }
    }

    fn plus(self, bytes: u32) -> Self {
        Self { offset: self.offset.plus(bytes), ..self }
    }
}

/// A descriptor and a scalar offset that are the same in all active lanes.
type Scalars = [Operand; 2];

impl Context<'_> {
    /// Runs `body` for each distinct descriptor and scalar offset, with the lanes that have them.
    fn at_site<T>(
        &mut self,
        site: Site,
        body: impl FnOnce(&mut Self, Scalars) -> Option<T>,
    ) -> Option<T> {
        let mut result = None;
        match site.scalar_offset {
            Some(offset) => {
                self.with_uniform([site.buffer, offset], |this, both| result = body(this, both));
            }
            None => self.with_uniform([site.buffer], |this, [buffer]| {
                result = body(this, [buffer, Operand::literal(0)]);
            }),
        }
        result
    }

    pub(super) fn has_one_descriptor(&self, site: Site) -> bool {
        !self.diverges(site.buffer) && site.scalar_offset.is_none_or(|value| !self.diverges(value))
    }

    fn buffer_access(
        &mut self,
        op: Op,
        (site, [buffer, mut scalar_offset]): (Site, Scalars),
        role: Role,
        result: &[Operand],
        data: Operand,
    ) -> Operand {
        let Site { access, index, offset: Address { vector: mut offset, .. }, .. } = site;
        // What does not fit goes to the vector offset, where the range check still sees it.
        let (field, rest) = self.split_offset(op, site.offset.offset);
        if rest != 0 {
            let base = if offset.dwords == 0 { Operand::literal(0) } else { offset };
            offset = self.offset_address(base, rest);
        }
        let Mode::Of { registers, idxen, offen } =
            rules::constructor_buffer_mode(self, index, offset);
        if self.target.has(Features::CACHE_SCOPES) {
            scalar_offset = match self.constant_bits(scalar_offset) {
                Some(0) => Operand::sgpr(sgpr::NULL, 1),
                _ => self.in_registers(scalar_offset, Kind::VirtualSgpr),
            };
        }
        let mut inst =
            (self.build(op, result, &[registers, buffer, scalar_offset, data]).with_imm(field))
                .with(Field::IDXEN, idxen.into())
                .with(Field::OFFEN, offen.into())
                .with(Field::CACHE, self.given_cache_bits(access.cache, access.volatile, role));
        if access.conversion == Conversion::Typed {
            inst.set(Field::FORMAT, access.format.into());
        }
        let result = self.finish(Inst { alias: site.alias, ..inst });
        self.after_volatile(access.volatile, role);
        result
    }

    fn converting_op(&mut self, site: Site, ty: Type, is_store: bool) -> Option<Op> {
        let op = rules::constructor_format_op(self, is_store, ty.lane_bits() == 16, ty.lanes())?;
        let is_typed = site.access.conversion == Conversion::Typed;
        if is_typed { sibling(op, Format::Mtbuf) } else { Some(op) }
    }

    pub(in crate::lower) fn lower_buffer_load(
        &mut self,
        inst: Value,
        site: Site,
    ) -> Option<Operand> {
        let ty = self.func[inst].ty;
        if site.access.conversion != Conversion::Raw {
            let op = self.converting_op(site, ty, false)?;
            let loaded = self.buffer_load_by(op, site, &[])?;
            let is_narrow = ty.lane_bits() == 16;
            return Some(if is_narrow { self.pack_halves(loaded, ty.lanes()) } else { loaded });
        }
        self.at_site(site, |this, scalars| {
            let (mut parts, mut done) = (Parts::new(), 0);
            while done < ty.bytes() {
                let width = Width::within(ty.bytes() - done, 4, this.loads_signed(inst));
                let op = this.memory_op(Format::Mubuf, width, false)?;
                let place = (site.plus(done), scalars);
                let loaded = this.buffer_access(op, place, Role::Load, &[], Operand::NONE);
                parts.extend((0..loaded.dwords).map(|index| loaded.slice(index, 1)));
                done += width.bytes();
            }
            Some(this.join(&parts))
        })
    }

    pub(super) fn buffer_load_by(
        &mut self,
        op: Op,
        site: Site,
        result: &[Operand],
    ) -> Option<Operand> {
        self.at_site(site, |this, scalars| {
            Some(this.buffer_access(op, (site, scalars), Role::Load, result, Operand::NONE))
        })
    }

    pub(in crate::lower) fn lower_buffer_store(&mut self, value: Value, site: Site) -> Option<()> {
        let ty = self.func[value].ty;
        if site.access.conversion != Conversion::Raw {
            let (op, data) = (self.converting_op(site, ty, true)?, self.location(value));
            let data =
                if ty.lane_bits() == 16 { self.unpack_halves(data, ty.lanes()) } else { data };
            return self.at_site(site, |this, scalars| {
                this.buffer_access(op, (site, scalars), Role::Store, &[], data);
                Some(())
            });
        }
        let ((location, high), mut done) = (self.stored_bits(value), 0);
        self.at_site(site, |this, scalars| {
            while done < ty.bytes() {
                let width = Width::within(ty.bytes() - done, 4, false);
                let op = this.memory_op(Format::Mubuf, high.unwrap_or(width), true)?;
                let data = this.slice(location, done / 4, width.bytes().div_ceil(4));
                this.buffer_access(op, (site.plus(done), scalars), Role::Store, &[], data);
                done += width.bytes();
            }
            Some(())
        })
    }

    pub(in crate::lower) fn lower_buffer_atomic(
        &mut self,
        inst: Value,
        site: Site,
    ) -> Option<Operand> {
        let (place, values) = self.func.operands(inst).split_at(4);
        let how = (values.len() == 1).then_some(site.access.op);
        let (op, returns) = self.atomic_op(inst, how, Format::Mubuf)?;
        let expected = values.get(1).map_or(Operand::NONE, |&value| self.location(value));
        let is_shared = !site.access.swizzled && !place.iter().any(|&part| self.diverges(part));
        let how = how.filter(|_| is_shared && !site.access.volatile);
        self.update_as_wave(inst, how, values[0], |this, value| {
            this.at_site(site, |this, scalars| {
                let (mut data, mut result) = (this.concatenate(value, expected), Operand::NONE);
                if returns {
                    data = this.fresh_copy(data, Kind::VirtualVgpr);
                    result = data.slice(0, value.dwords);
                }
                let role = Role::Update { returns };
                Some(this.buffer_access(op, (site, scalars), role, &[result], data))
            })
        })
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
