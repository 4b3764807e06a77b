//! Loads and stores of odd sizes, odd lanes or too little alignment.

use smallvec::SmallVec;

use super::emit::{Emit, Values};
use super::rules::Expander;
use super::vectors::{assemble, is_packed, regroup};
use crate::ir::{Access, AddressSpace, Opcode, Type, Value};
use crate::target::Generation;

/// The access to what lies some bytes further on, and its address.
pub(super) fn advance(e: &mut impl Emit, access: Access, at: Value, bytes: u32) -> (Access, Value) {
    let align = access.align.min(bytes.trailing_zeros() as u8);
    if let Some(offset) = access.offset.checked_add_unsigned(bytes) {
        return (Access { offset, align, ..access }, at);
    }
    let distance = e.constant(e.ty(at).as_int(), bytes.into());
    (Access { align, ..access }, e.binary(Opcode::PtrAdd, at, distance))
}

/// Legal types that cover some bytes, each with its offset. None is wider than `widest` bytes.
pub(super) fn pieces(bytes: u32, widest: u32) -> impl Iterator<Item = (u32, Type)> {
    let mut offset = 0;
    std::iter::from_fn(move || {
        let ty = match (bytes - offset).min(widest) {
            1 => Type::I8,
            2 | 3 => Type::I16,
            size => Type::I32.by(size / 4)?,
        };
        offset += ty.bytes();
        Some((offset - ty.bytes(), ty))
    })
}

impl Expander<'_, '_> {
    pub(super) fn expand_access(&mut self, inst: Value) -> Option<Value> {
        let (stored, address) = match *self.func().operands(inst) {
            [value, address] => (Some(value), address),
            ref operands => (None, operands[0]),
        };
        let ty = self.ty(stored.unwrap_or(inst));
        let access: Access = self.func()[inst].immediate();
        let needs_alignment = self.0.target().generation() <= Generation::Gfx8
            && !matches!(self.ty(address).space()?, AddressSpace::Global | AddressSpace::Constant);
        let widest = if needs_alignment && access.align < 2 {
            1 << access.align
        } else {
            Type::MAX_LANES * 4
        };
        let whole = matches!(ty.bits(), 8 | 16) || ty.bits().is_multiple_of(32);
        if whole && is_packed(ty) && ty.bytes().min(4) <= widest {
            return None;
        }
        let pieces: SmallVec<[_; 4]> = pieces(ty.bytes(), widest).collect();
        let Some(stored) = stored else {
            let mut scalars = Values::new();
            for (offset, piece) in pieces {
                let (access, address) = advance(self, access, address, offset);
                let loaded = self.with(Opcode::Load, piece, access, &[address]);
                scalars.extend(self.lanes(loaded));
            }
            return Some(assemble(self, &scalars, ty));
        };
        let lanes = self.lanes(stored);
        let types = pieces.iter().flat_map(|(_, piece)| (0..piece.lanes()).map(|_| piece.lane()));
        let scalars = regroup(self, &lanes, types);
        let mut rest = &scalars[..];
        let stores = pieces.iter().map(|&(offset, piece)| {
            let value = self.vector(rest.split_off(..piece.lanes() as usize)?);
            let (access, address) = advance(self, access, address, offset);
            Some(self.with(Opcode::Store, Type::VOID, access, &[value, address]))
        });
        stores.reduce(|_, last| last)?
    }
}
