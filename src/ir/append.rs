//! What both the parser and the builder append to a block.

use super::{Block, Flags, Function, Location, Opcode, Type, Value};

impl Function {
    /// A new instruction at the end of a block.
    #[inline]
    pub(super) fn append_new(
        &mut self,
        block: Block,
        location: Location,
        opcode: Opcode,
        ty: Type,
        bits: u64,
        operands: &[Value],
    ) -> Value {
        let inst = self.make(opcode, ty, bits, operands);
        self[inst].location = location;
        self.append(block, inst);
        inst
    }

    /// A constant, or a vector with the constant in every lane.
    #[inline]
    pub(super) fn literal(
        &mut self,
        block: Block,
        location: Location,
        ty: Type,
        bits: u64,
    ) -> Value {
        let lane = self.make_constant(ty.lane(), bits);
        if !ty.is_vector() {
            return lane;
        }
        self.append_new(block, location, Opcode::Vector, ty, 0, &vec![lane; ty.lanes() as usize])
    }

    /// The address of an element of type `ty`, for an index that is signed.
    pub(super) fn element_address(
        &mut self,
        block: Block,
        location: Location,
        base: Value,
        mut index: Value,
        ty: Type,
    ) -> Value {
        let (pointer, from, to) = (self[base].ty, self[index].ty, self[base].ty.as_int());
        if from != to {
            let opcode = if from.bits() < to.bits() { Opcode::Sextend } else { Opcode::Ireduce };
            index = self.append_new(block, location, opcode, to, 0, &[index]);
        }
        if ty.bytes() > 1 {
            let size = self.make_constant(to, ty.bytes().into());
            index = self.append_new(block, location, Opcode::Imul, to, 0, &[index, size]);
            self[index].flags = Flags::NSW;
        }
        let address = self.append_new(block, location, Opcode::PtrAdd, pointer, 0, &[base, index]);
        self[address].flags = Flags::NSW;
        address
    }
}
