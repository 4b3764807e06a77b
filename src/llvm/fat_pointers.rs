//! Pointers into address space 7, which are an offset and a buffer descriptor.

use super::{Reader, Values};
use crate::ir::{Access, BufferAccess, Opcode, Ordering, Type, Value};

/// The offset, then the descriptor's four words.
pub const FAT_POINTER: Type = Type::I32.by(5).unwrap();

impl Reader<'_> {
    pub(super) fn fat_pointer(&mut self, descriptor: Value, offset: Value) -> Value {
        let words = (0..4).map(|index| self.lane(descriptor, index));
        let lanes: Values = std::iter::once(offset).chain(words).collect();
        self.vector(FAT_POINTER, &lanes)
    }

    fn descriptor_and_offset(&mut self, pointer: Value) -> (Value, Value) {
        let words = [1, 2, 3, 4].map(|index| self.lane(pointer, index));
        (self.vector(Type::I32X4, &words), self.lane(pointer, 0))
    }

    #[cold]
    pub(super) fn advance_fat_pointer(&mut self, pointer: Value, bytes: Value) -> Value {
        let (descriptor, offset) = self.descriptor_and_offset(pointer);
        let offset = self.apply(Opcode::Iadd, [offset, bytes]);
        self.fat_pointer(descriptor, offset)
    }

    /// The buffer instruction for an access through `pointer`, with the fences that order it.
    #[cold]
    pub(super) fn access_through_fat_pointer(
        &mut self,
        opcode: Opcode,
        access: Access,
        ty: Type,
        pointer: Value,
        data: &[Value],
    ) -> Value {
        use Ordering::*;
        let (descriptor, offset) = self.descriptor_and_offset(pointer);
        let zero = self.constant(Type::I32, 0);
        let mut operands = Values::from_slice(&[descriptor, zero, offset, zero]);
        operands.extend_from_slice(data);
        // A volatile access passes the caches by, which an atomic one must.
        let volatile = access.volatile || access.order != Plain;
        let buffer = BufferAccess { op: access.op, volatile, ..BufferAccess::default() };
        if let Release | AcqRel | SeqCst = access.order {
            self.fence_at(Release, access.scope);
        }
        let result = self.emit_with(opcode, buffer, ty, &operands);
        if let Acquire | AcqRel | SeqCst = access.order {
            self.fence_at(Acquire, access.scope);
        }
        result
    }
}
