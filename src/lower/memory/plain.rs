//! Loads and stores through pointers.

use super::super::Context;
use super::super::values::Parts;
use super::model::Role;
use super::{Width, rules, sibling};
use crate::ir::{Access, AddressSpace, Ordering, Value};
use crate::isa::{Format, Op, Operand};
use crate::target::Generation;

impl Context<'_> {
    /// Private memory interleaves the lanes dword by dword, and before gfx9 no instruction steps
    /// over the others' dwords.
    fn most_dwords(&self, format: Format, space: AddressSpace, access: Access) -> u32 {
        let frame = self.code.frame;
        let may_be_private = space == AddressSpace::Generic
            && access.order == Ordering::Plain
            && (frame.size != 0 || frame.base.is_some());
        let is_split = format == Format::Mubuf
            || may_be_private && self.target.generation() < Generation::Gfx9;
        if is_split { 1 } else { 4 }
    }

    /// The widest piece of an access that one instruction can move, and whether it must go as two
    /// halves, which need only their own alignment.
    fn piece(format: Format, most: u32, bytes: u32, align: u32, signed: bool) -> (Width, bool) {
        let limit = match format {
            Format::Ds if align < 4 => 1,
            Format::Ds if align < 8 || align < 16 && bytes < 16 => 2,
            _ => most,
        };
        let width = Width::within(bytes, limit, signed);
        (width, format == Format::Ds && width.bytes() > align.max(4))
    }

    pub(in crate::lower) fn lower_load(&mut self, inst: Value) -> Option<Operand> {
        let (access, pointer): (Access, _) =
            (self.func[inst].immediate(), self.func.operands(inst)[0]);
        let (bytes, space) = (self.func[inst].ty.bytes(), self.space_of(pointer));
        let (format, address) = self.address_of(pointer, access);
        if format == Format::Ds
            && let Some(loaded) = self.load_in_pair(inst, address)
        {
            return Some(loaded);
        }
        let most = self.most_dwords(format, space, access);
        self.before_access(access, space, Role::Load);
        let (mut parts, mut done) = (Parts::new(), 0);
        while done < bytes {
            let align = 1 << u32::from(access.align).min(done.trailing_zeros());
            let (width, in_halves) =
                Self::piece(format, most, bytes - done, align, self.loads_signed(inst));
            let address = address.plus(done);
            let load = if in_halves {
                self.access_halves(address, width, &[])?
            } else {
                let op = self.memory_op(format, width, false)?;
                self.access(op, address, &[], &[])
            };
            let loaded = self.finish_access(load, access, space, Role::Load);
            parts.extend((0..loaded.dwords).map(|index| loaded.slice(index, 1)));
            done += width.bytes();
        }
        self.after_access(access, space, Role::Load);
        Some(self.join(&parts))
    }

    pub(in crate::lower) fn lower_store(&mut self, inst: Value) -> Option<()> {
        let &[value, pointer] = self.func.operands(inst) else { return None };
        let access: Access = self.func[inst].immediate();
        let (bytes, space) = (self.func[value].ty.bytes(), self.space_of(pointer));
        let (format, address) = self.address_of(pointer, access);
        if format == Format::Ds && self.store_in_pair(inst, address).is_some() {
            return Some(());
        }
        let (location, high) = self.stored_bits(value);
        let most = self.most_dwords(format, space, access);
        self.before_access(access, space, Role::Store);
        let mut done = 0;
        while done < bytes {
            let align = 1 << u32::from(access.align).min(done.trailing_zeros());
            let (width, in_halves) = Self::piece(format, most, bytes - done, align, false);
            let address = address.plus(done);
            let dwords = width.bytes().div_ceil(4);
            let store = if in_halves {
                let halves =
                    [0, dwords / 2].map(|at| self.slice(location, done / 4 + at, dwords / 2));
                self.access_halves(address, width, &halves)?
            } else {
                let op = self.memory_op(format, high.unwrap_or(width), true)?;
                self.access(op, address, &[], &[self.slice(location, done / 4, dwords)])
            };
            self.finish_access(store, access, space, Role::Store);
            done += width.bytes();
        }
        self.after_access(access, space, Role::Store);
        Some(())
    }

    /// Whether a narrow load should bring its sign along.
    pub(in crate::lower) fn loads_signed(&self, load: Value) -> bool {
        self.flow.value(load).is_sign_extended && !self.func[load].ty.is_vector()
    }

    /// What a store reads, and its width if that is the high half of a register.
    pub(super) fn stored_bits(&mut self, value: Value) -> (Operand, Option<Width>) {
        let bytes = self.func[value].ty.bytes();
        if bytes <= 2 && Op::FlatStoreD16HiB16.exists_on(self.target) {
            let (dword, byte) = self.narrow_source(value);
            if byte == 2 {
                return (dword, Some(if bytes == 1 { Width::HighByte } else { Width::HighHalf }));
            }
        }
        (self.location(value), None)
    }

    pub(super) fn memory_op(&mut self, format: Format, width: Width, is_store: bool) -> Option<Op> {
        if format == Format::Ds {
            rules::constructor_lds_op(self, &width, is_store)
        } else {
            sibling(rules::constructor_global_op(self, &width, is_store)?, format)
        }
    }
}
