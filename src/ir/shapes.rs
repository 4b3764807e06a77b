//! The typing rules that the parser, the printer, the builder and the verifier share.

use super::{
    Access, Dimension, Fetch, Function, ImageAccess, Immediate, LaneMove, Opcode, OpcodeInfo,
    Ordering, Shape, Type, Value,
};
use crate::target::{Isa, Target};

impl Shape {
    /// The one type that it stands for, given `T` (void if unknown). A class has none.
    #[inline]
    pub fn resolve(self, t: Type) -> Option<Type> {
        match self {
            Self::Exact(ty) => Some(ty),
            Self::Condition => Some(Type::I1),
            _ if t == Type::VOID => None,
            Self::T => Some(t),
            Self::BoolOfT => Some(t.with_lane(Type::I1)),
            Self::I32OfT => Some(t.with_lane(Type::I32)),
            Self::LaneOfT => Some(t.lane()),
            Self::OffsetOfT => Some(t.as_int()),
            _ => None,
        }
    }

    /// Whether it stands for many types, so that a result's type must be chosen.
    #[inline]
    pub fn is_class(self) -> bool {
        self.resolve(Type::I32).is_none()
    }

    /// Whether `ty` is among the types that it stands for, given `T`.
    #[inline]
    pub fn admits(self, ty: Type, t: Type) -> bool {
        match self {
            Self::T => ty == t,
            Self::Any => ty != Type::VOID,
            Self::Int => ty.is_int(),
            Self::Float => ty.is_float(),
            Self::Ptr => ty.is_ptr(),
            Self::IntOrPtr => ty.is_int() || ty.is_ptr(),
            Self::Vector => ty.is_vector(),
            Self::Condition => ty == Type::I1 || ty == t.with_lane(Type::I1),
            _ => self.resolve(t) == Some(ty),
        }
    }
}

impl OpcodeInfo {
    /// The position of the operand whose type is `T`.
    #[inline]
    pub fn controlling_operand(&self) -> Option<usize> {
        self.operands.iter().position(|&shape| shape == Shape::T)
    }

    /// The shape of the operand at a position.
    #[inline]
    pub fn operand(&self, position: usize) -> Shape {
        *self.operands.get(position).or(self.operands.last()).unwrap_or(&Shape::Any)
    }
}

impl Access {
    /// A plain access to a naturally aligned value: by the largest power of two that divides its
    /// size, up to 16 bytes.
    pub fn of(ty: Type) -> Self {
        Self { align: ty.bytes().max(1).trailing_zeros().min(4) as u8, ..Self::default() }
    }
}

impl Dimension {
    /// For each coordinate, which of x, y, slice and sample it gives.
    pub fn axes(self) -> &'static [usize] {
        crate::descriptor::Dimension::from_code(self as u32).axes()
    }
}

impl ImageAccess {
    /// Whether it reads one channel of four samples, and not the channels of one.
    pub fn gathers(&self, target: &Target) -> bool {
        self.fetch == Fetch::Samples && self.mask.count_ones() == 1 && target.isa() != Isa::Gfx1030
    }

    /// The words that hold its channels or samples, without the status word.
    pub fn data_words(&self) -> u32 {
        let values = if self.fetch == Fetch::Samples { 4 } else { self.mask.count_ones() };
        if self.half { values.div_ceil(2) } else { values }
    }
}

impl Opcode {
    /// The immediate that the text form leaves unsaid, for an access to a value of type `ty`.
    pub(super) fn usual_immediate(self, ty: Type) -> u64 {
        match self {
            Self::Load | Self::Store => Access::of(ty).to_bits(),
            Self::AtomicRmw | Self::AtomicCas => {
                Access { order: Ordering::Relaxed, ..Access::of(ty) }.to_bits()
            }
            Self::Fence => Access { order: Ordering::SeqCst, ..Access::default() }.to_bits(),
            Self::Dpp => LaneMove { row_mask: 15, bank_mask: 15, ..LaneMove::default() }.to_bits(),
            _ => 0,
        }
    }
}

impl Function {
    /// The value's type, or void if the function has no such value.
    #[inline]
    pub(super) fn type_or_void(&self, value: Value) -> Type {
        if (value.as_bits() as usize) < self.value_count() { self[value].ty } else { Type::VOID }
    }
}
