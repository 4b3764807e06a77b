//! Building instructions, whether through the simplifier or straight into a block.

use smallvec::SmallVec;

use crate::ir::{Combine, Flags, Function, Immediate, IntCC, Opcode, Type, Value, eval};

/// The lanes or pieces of one value.
pub(crate) type Values = SmallVec<[Value; 16]>;

/// Something that takes instructions, with shorthands for the common ones.
pub(crate) trait Emit {
    fn func(&self) -> &Function;

    /// A scalar constant.
    fn constant(&mut self, ty: Type, bits: u64) -> Value;

    fn undef(&mut self, ty: Type) -> Value;

    fn flagged(&mut self, op: Opcode, ty: Type, bits: u64, of: &[Value], flags: Flags) -> Value;

    fn ty(&self, value: Value) -> Type {
        self.func()[value].ty
    }

    /// An instruction with an immediate.
    fn with(&mut self, op: Opcode, ty: Type, immediate: impl Immediate, of: &[Value]) -> Value {
        self.flagged(op, ty, immediate.to_bits(), of, Flags::NONE)
    }

    fn op(&mut self, op: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.with(op, ty, 0u64, operands)
    }

    fn binary(&mut self, op: Opcode, x: Value, y: Value) -> Value {
        self.op(op, self.ty(x), &[x, y])
    }

    fn binary_constant(&mut self, op: Opcode, x: Value, y: u64) -> Value {
        let y = self.constant(self.ty(x), y);
        self.binary(op, x, y)
    }

    fn compare(&mut self, condition: IntCC, x: Value, y: Value) -> Value {
        self.with(Opcode::Icmp, self.ty(x).with_lane(Type::I1), condition, &[x, y])
    }

    fn compare_constant(&mut self, condition: IntCC, x: Value, y: u64) -> Value {
        let y = self.constant(self.ty(x), y);
        self.compare(condition, x, y)
    }

    fn select(&mut self, condition: Value, x: Value, y: Value) -> Value {
        self.op(Opcode::Select, self.ty(x), &[condition, x, y])
    }

    fn bitcast(&mut self, ty: Type, x: Value) -> Value {
        if self.ty(x) == ty { x } else { self.op(Opcode::Bitcast, ty, &[x]) }
    }

    /// Widens with zeros, narrows, or does nothing.
    fn resize(&mut self, ty: Type, x: Value) -> Value {
        match ty.bits().cmp(&self.ty(x).bits()) {
            std::cmp::Ordering::Less => self.op(Opcode::Ireduce, ty, &[x]),
            std::cmp::Ordering::Equal => x,
            std::cmp::Ordering::Greater => self.op(Opcode::Uextend, ty, &[x]),
        }
    }

    /// One lane of a vector. A scalar stands for each of its lanes.
    fn lane(&mut self, x: Value, index: u32) -> Value {
        let ty = self.ty(x);
        if !ty.is_vector() {
            return x;
        }
        if self.func()[x].opcode == Opcode::Vector {
            return self.func().operands(x)[index as usize];
        }
        let index = self.constant(Type::I32, index.into());
        self.op(Opcode::ExtractLane, ty.lane(), &[x, index])
    }

    fn lanes(&mut self, x: Value) -> Values {
        (0..self.ty(x).lanes()).map(|index| self.lane(x, index)).collect()
    }

    /// A vector, or for one lane that lane.
    fn vector(&mut self, lanes: &[Value]) -> Value {
        match self.ty(lanes[0]).by(lanes.len() as u32) {
            Some(ty) if ty.is_vector() => self.op(Opcode::Vector, ty, lanes),
            _ => lanes[0],
        }
    }

    /// What an atomic operation leaves in memory, or one step of a reduction.
    fn combine(&mut self, how: Combine, old: Value, value: Value) -> Value {
        if let Some(opcode) = how.opcode() {
            return self.binary(opcode, old, value);
        }
        let lanes: Values = (0..self.ty(old).lanes())
            .map(|index| {
                let (old, value) = (self.lane(old, index), self.lane(value, index));
                combine_scalars(self, how, old, value)
            })
            .collect();
        self.vector(&lanes)
    }

    /// The float nearest to a number.
    fn float_constant(&mut self, ty: Type, value: f64) -> Value {
        self.constant(ty, eval::from_f64(ty.lane(), value) as u64)
    }
}

fn combine_scalars<E: Emit + ?Sized>(e: &mut E, how: Combine, old: Value, value: Value) -> Value {
    match how {
        Combine::Nand => {
            let both = e.binary(Opcode::Band, old, value);
            e.binary_constant(Opcode::Bxor, both, u64::MAX)
        }
        Combine::Inc => {
            let wraps = e.compare(IntCC::Uge, old, value);
            let (zero, next) = (e.constant(e.ty(old), 0), e.binary_constant(Opcode::Iadd, old, 1));
            e.select(wraps, zero, next)
        }
        // From 0, the difference wraps to the greatest number.
        Combine::Dec => {
            let previous = e.binary_constant(Opcode::Isub, old, 1);
            e.binary(Opcode::Umin, previous, value)
        }
        Combine::SubCond => {
            let difference = e.binary(Opcode::Isub, old, value);
            e.binary(Opcode::Umin, difference, old)
        }
        _ => value,
    }
}
