//! Loads on the scalar unit.

use super::super::Context;
use super::super::values::Parts;
use super::model::alias_of;
use super::{Address, Width, rules};
use crate::ir::{Access, BufferAccess, Type, Value};
use crate::isa::{Alias, Field, Format, Inst, Op, Operand};
use crate::target::Generation;

impl Context<'_> {
    pub(in crate::lower) fn scalar_loads_take_both_offsets(&self) -> bool {
        self.target.generation() >= Generation::Gfx9
    }

    pub(in crate::lower) fn has_scalar_load(&self, ty: Type) -> bool {
        ty.bytes().is_multiple_of(4) || ty.bytes() <= 2 && Op::SLoadU8.exists_on(self.target)
    }

    /// One instruction, which reads at `base + index + offset`. A base of four dwords is a buffer.
    fn scalar_piece(
        &mut self,
        [mut base, mut index]: [Operand; 2],
        offset: i64,
        width: Width,
    ) -> Option<Inst> {
        let is_buffer = base.dwords == 4;
        let op = rules::constructor_scalar_load_op(self, &width)?;
        let op = if is_buffer { super::sibling(op, Format::Mubuf)? } else { op };
        let (mut field, mut rest) = self.split_offset(op, offset);
        let takes_both = self.scalar_loads_take_both_offsets();
        // The low bits of each part are dropped separately.
        let is_misaligned = offset % i64::from(width.bytes().min(4)) != 0;
        if is_misaligned || !takes_both && (index.dwords != 0 || is_buffer && rest != 0) {
            (field, rest) = (0, offset);
        }
        if !is_buffer {
            base = self.offset_address(base, rest);
        } else if rest != 0 {
            index = self
                .offset_address(if index.dwords == 0 { Operand::literal(0) } else { index }, rest);
        }
        Some(self.build(op, &[], &[base, index]).with_imm(field))
    }

    fn scalar_pieces(
        &mut self,
        address: [Operand; 2],
        offset: i64,
        dwords: u32,
        alias: Alias,
        cache: u32,
    ) -> Option<Operand> {
        let mut parts = Parts::new();
        while let left @ 1.. = dwords - parts.len() as u32 {
            let limit = if left == 3 && !Op::SLoadB96.exists_on(self.target) { 2 } else { 16 };
            let width = Width::within(4 * left, limit, false);
            let load = self.scalar_piece(address, offset + 4 * parts.len() as i64, width)?;
            let loaded = self.finish(Inst { alias, ..load.with(Field::CACHE, cache) });
            parts.extend((0..loaded.dwords).map(|index| loaded.slice(index, 1)));
        }
        Some(self.join(&parts))
    }

    /// The dwords to load, if reading one more than is wanted is allowed and saves instructions.
    fn widened(&self, dwords: u32, may_overrun: bool) -> u32 {
        let gains = matches!(dwords, 7 | 15) || dwords == 3 && !Op::SLoadB96.exists_on(self.target);
        dwords + u32::from(may_overrun && gains)
    }

    /// Reads whole dwords at `base + index + offset`.
    pub(in crate::lower) fn scalar_read(
        &mut self,
        base: Operand,
        index: Operand,
        offset: i64,
        dwords: u32,
        alias: Alias,
    ) -> Operand {
        self.scalar_pieces([base, index], offset, dwords, alias, 0)
            .expect("every target has these loads")
    }

    pub(in crate::lower) fn lower_scalar_load(
        &mut self,
        inst: Value,
        pointer: Value,
    ) -> Option<Operand> {
        let (access, bytes): (Access, _) =
            (self.func[inst].immediate(), self.func[inst].ty.bytes());
        let address = rules::constructor_scalar_address(self, pointer, access.offset);
        let (base, index) = (address.scalar, address.vector);
        let (offset, alias) = (address.offset, alias_of(access, self.space_of(pointer)));
        let signed = self.loads_signed(inst);
        if bytes >= 4 {
            // An aligned load cannot run onto another page.
            let dwords = self.widened(bytes / 4, 1 << access.align >= bytes);
            let loaded = self.scalar_read(base, index, offset, dwords, alias);
            return Some(self.slice(loaded, 0, bytes / 4));
        } else if Op::SLoadU8.exists_on(self.target) {
            let load = self.scalar_piece([base, index], offset, Width::within(bytes, 1, signed))?;
            return Some(self.finish(Inst { alias, ..load }));
        }
        // Either the access or its pointer is known to be at the start of a dword.
        let byte = if access.align >= 2 { 0 } else { access.offset & 3 };
        let dword = self.scalar_read(base, index, offset - i64::from(byte), 1, alias);
        let (start, width) = (8 * byte as u32, 8 * bytes);
        Some(if signed {
            self.signed_bit_field(dword, start, width)
        } else {
            self.bit_field(dword, start, width)
        })
    }

    pub(in crate::lower) fn lower_scalar_buffer_load(
        &mut self,
        inst: Value,
        buffer: Operand,
        address: Address,
    ) -> Option<Operand> {
        let (access, bytes): (BufferAccess, _) =
            (self.func[inst].immediate(), self.func[inst].ty.bytes());
        let cache = self.scalar_cache_bits(access.cache);
        if bytes >= 4 {
            let (place, dwords) = ([buffer, address.vector], self.widened(bytes / 4, true));
            let loaded =
                self.scalar_pieces(place, address.offset, dwords, Alias::INVARIANT, cache)?;
            return Some(self.slice(loaded, 0, bytes / 4));
        }
        let width = Width::within(bytes, 1, self.loads_signed(inst));
        let load = self.scalar_piece([buffer, address.vector], address.offset, width)?;
        Some(self.finish(Inst { alias: Alias::INVARIANT, ..load.with(Field::CACHE, cache) }))
    }

    /// Only gfx12 can prefetch, and only from uniform addresses; elsewhere the hint is dropped.
    pub(in crate::lower) fn lower_prefetch(&mut self, base: Value, offset: u32, lines: Value) {
        let op =
            if self.func[base].ty.is_ptr() { Op::SPrefetchData } else { Op::SBufferPrefetchData };
        if op.exists_on(self.target) && self.func[base].ty.bits() >= 64 && !self.diverges(base) {
            let (base, lines) = (self.location(base), self.location(lines));
            let [register, constant] = match self.constant_bits(lines) {
                Some(count) => [Operand::NONE, Operand::literal(count.min(31) as u32)],
                None => [lines, Operand::literal(0)],
            };
            let inst = self.build(op, &[], &[base, register, constant]);
            self.push(inst.with_imm(self.split_offset(op, offset.into()).0));
        }
    }
}
