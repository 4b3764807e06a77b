//! Opcodes and their immediates, generated from `tables/ir/`.

use super::{FuncRef, Global, StackSlot, Type};

include!(concat!(env!("OUT_DIR"), "/opcodes.rs"));

/// Something that is kept in an instruction's 64-bit immediate.
pub trait Immediate: Copy {
    fn from_bits(bits: u64) -> Self;
    fn to_bits(self) -> u64;
}

macro_rules! immediates {
    ($($ty:ty: $from:expr, $to:expr;)*) => {$(
        impl Immediate for $ty {
            #[inline]
            fn from_bits(bits: u64) -> Self {
                $from(bits)
            }

            #[inline]
            fn to_bits(self) -> u64 {
                $to(self)
            }
        }
    )*};
}

immediates! {
    bool: |bits| bits != 0, u64::from;
    u8: |bits| bits as u8, u64::from;
    u32: |bits| bits as u32, u64::from;
    i32: |bits| bits as i32, |value| value as u64;
    u64: u64::from, u64::from;
    StackSlot: |bits| StackSlot::from_bits(bits as u32), |slot: StackSlot| slot.as_u32().into();
    Global: |bits| Global::from_bits(bits as u32), |global: Global| global.as_u32().into();
    FuncRef: |bits| FuncRef::from_bits(bits as u32), |func: FuncRef| func.as_u32().into();
}

/// What an opcode's immediate holds.
#[derive(Clone, Copy, Debug)]
pub enum ImmediateKind {
    None,
    /// A constant's bits.
    Bits,
    StackSlot,
    Global,
    FuncRef,
    /// One of these words, by position.
    Word(&'static [&'static str]),
    Record(&'static [FieldInfo]),
}

/// One field of a record.
#[derive(Clone, Copy, Debug)]
pub struct FieldInfo {
    pub name: &'static str,
    pub kind: FieldKind,
    pub shift: u32,
    pub width: u32,
}

impl FieldInfo {
    /// The field's bits in an immediate.
    pub fn get(&self, bits: u64) -> u64 {
        bits >> self.shift & ((1 << self.width) - 1)
    }

    /// The immediate with this field replaced.
    pub fn set(&self, bits: u64, value: u64) -> u64 {
        let mask = ((1 << self.width) - 1) << self.shift;
        bits & !mask | value << self.shift & mask
    }
}

/// What a field holds.
#[derive(Clone, Copy, Debug)]
pub enum FieldKind {
    Flag,
    Signed,
    Unsigned,
    Word(&'static [&'static str]),
}

/// The types that an operand or result may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Exact(Type),
    Any,
    Int,
    Float,
    Ptr,
    IntOrPtr,
    Vector,
    /// The type of the first operand that has this shape.
    T,
    /// `i1` in each lane of `T`.
    BoolOfT,
    /// `i32` in each lane of `T`.
    I32OfT,
    LaneOfT,
    /// Integers as wide as the pointers `T`.
    OffsetOfT,
    /// `i1`, or `i1` in each lane of `T`.
    Condition,
}

/// The signature of an opcode.
#[derive(Debug)]
pub struct OpcodeInfo {
    pub name: &'static str,
    pub immediate: ImmediateKind,
    /// What `T` may be.
    pub class: Shape,
    pub operands: &'static [Shape],
    pub operand_names: &'static [&'static str],
    /// Whether the last operand stands for any number.
    pub variadic: bool,
    pub result: Shape,
}

macro_rules! bit_set {
    ($(#[$doc:meta])* $set:ident: $($(#[$member_doc:meta])* $name:ident = $bit:literal,)*) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        pub struct $set(pub u16);

        impl $set {
            pub const NONE: Self = Self(0);
            $($(#[$member_doc])* pub const $name: Self = Self(1 << $bit);)*

            /// The union.
            #[must_use]
            #[inline]
            pub const fn with(self, other: Self) -> Self {
                Self(self.0 | other.0)
            }

            /// The intersection.
            #[must_use]
            #[inline]
            pub const fn common(self, other: Self) -> Self {
                Self(self.0 & other.0)
            }

            /// Whether all of `other` is present.
            #[inline]
            pub const fn contains(self, other: Self) -> bool {
                self.0 & other.0 == other.0
            }

            /// Whether any of `other` is present.
            #[inline]
            pub const fn intersects(self, other: Self) -> bool {
                self.0 & other.0 != 0
            }
        }
    };
}

bit_set! {
    /// What passes need to know of an opcode.
    Traits:
    READS = 0,
    /// It writes memory or has another effect, so it stays even if unused.
    WRITES = 1,
    /// Its result depends on which lanes run it together.
    CONVERGENT = 2,
    TERMINATOR = 3,
    COMMUTATIVE = 4,
    /// On vectors, it works on each lane alone.
    LANEWISE = 5,
    /// Its result may differ between lanes, whatever the operands.
    DIVERGENT = 6,
    /// Its result is the same in every lane, whatever the operands.
    UNIFORM = 7,
    /// It has no effect, but may not be moved or merged with another.
    PINNED = 8,
    /// Its builder method is not generated.
    MANUAL = 9,
}

bit_set! {
    /// Promises and permissions on an instruction. A broken promise makes the result unspecified.
    Flags:
    /// The unsigned result does not wrap.
    NUW = 0,
    /// The signed result does not wrap; `ptr_add` stays within its object.
    NSW = 1,
    /// A division or right shift drops no ones.
    EXACT = 2,
    /// The operands of `bor` have no ones in common.
    DISJOINT = 3,
    /// The operand of `uextend` or `fcvt_from_uint` is not negative.
    NON_NEGATIVE = 4,
    /// The operand of `clz` or `ctz` is not 0.
    NON_ZERO = 5,
    NO_NAN = 6,
    NO_INFINITY = 7,
    NO_SIGNED_ZERO = 8,
    /// Division may multiply by the reciprocal.
    RECIPROCAL = 9,
    /// It may fuse with a neighbour that also has this flag.
    CONTRACT = 10,
    /// The hardware's approximation will do.
    APPROXIMATE = 11,
    REASSOCIATE = 12,
    /// An error of 2.5 ULP will do, as OpenCL allows for division and square root.
    RELAXED = 13,
}

impl Flags {
    /// The spelling of each flag, from bit 0.
    pub const WORDS: &[&str] = &[
        "nuw",
        "nsw",
        "exact",
        "disjoint",
        "non_negative",
        "non_zero",
        "no_nan",
        "no_infinity",
        "no_signed_zero",
        "reciprocal",
        "contract",
        "approximate",
        "reassociate",
        "relaxed",
    ];
}

impl Opcode {
    /// Its signature.
    #[inline]
    pub fn info(self) -> &'static OpcodeInfo {
        &INFOS[self as usize]
    }

    /// Whether it has any of the traits.
    #[inline]
    pub fn is(self, traits: Traits) -> bool {
        TRAITS[self as usize].intersects(traits)
    }

    /// Whether its result depends on its operands alone, so that it can run anywhere.
    #[inline]
    pub fn is_pure(self) -> bool {
        const IMPURE: Traits = (Traits::READS.with(Traits::WRITES).with(Traits::CONVERGENT))
            .with(Traits::TERMINATOR.with(Traits::PINNED));
        !self.is(IMPURE) && self != Self::Param
    }
}

impl IntCC {
    /// The condition with its operands exchanged.
    pub fn swapped(self) -> Self {
        use IntCC::*;
        [Eq, Ne, Sgt, Sge, Slt, Sle, Ugt, Uge, Ult, Ule][self as usize]
    }

    /// The opposite condition.
    pub fn inverted(self) -> Self {
        use IntCC::*;
        [Ne, Eq, Sge, Sgt, Sle, Slt, Uge, Ugt, Ule, Ult][self as usize]
    }
}
