//! Inline constants and literals, and the bits that they stand for.

use super::{Kind, Operand, Type};
use crate::Target;
use crate::target::Features;

const ZERO: u32 = 128;
const LAST_POSITIVE: u32 = 192;
const FIRST_NEGATIVE: u32 = 193;
const LAST_NEGATIVE: u32 = 208;
pub(super) const FIRST_FLOAT: u32 = 240;
pub(super) const INV_2PI: u32 = 248;

/// 0.5, 1, 2 and 4, each followed by its negative, and then 1/(2 pi).
const F16: [u64; 9] = [0x3800, 0xb800, 0x3c00, 0xbc00, 0x4000, 0xc000, 0x4400, 0xc400, 0x3118];
const BF16: [u64; 9] = [0x3f00, 0xbf00, 0x3f80, 0xbf80, 0x4000, 0xc000, 0x4080, 0xc080, 0x3e22];
const F32: [u64; 9] = with_signs([0x3f00, 0x3f80, 0x4000, 0x4080], 16, 0x3e22_f983);
const F64: [u64; 9] = with_signs([0x3fe0, 0x3ff0, 0x4000, 0x4010], 48, 0x3fc4_5f30_6dc9_c882);

const fn with_signs(tops: [u64; 4], shift: u32, inv_2pi: u64) -> [u64; 9] {
    let (mut all, mut index) = ([inv_2pi; 9], 0);
    while index < 8 {
        all[index] = (tops[index / 2] | (index as u64 & 1) << 15) << shift;
        index += 1;
    }
    all
}

impl Type {
    /// How many bits a constant of this type has. A mask counts as 64.
    #[inline]
    pub const fn constant_bits(self) -> u32 {
        match self {
            Self::B16 | Self::F16 | Self::Bf16 => 16,
            Self::B64 | Self::I64 | Self::F64 | Self::Mask => 64,
            _ => 32,
        }
    }

    /// What the floating-point inline constants are worth. A packed pair of floats gets the value
    /// in its low half and 0 in its high half; 16-bit integers get the bits of an `f32`.
    #[inline]
    const fn inline_floats(self) -> &'static [u64; 9] {
        match self {
            Self::F16 | Self::PkF16 => &F16,
            Self::Bf16 | Self::PkBf16 => &BF16,
            Self::B64 | Self::I64 | Self::F64 | Self::Mask => &F64,
            _ => &F32,
        }
    }
}

impl Operand {
    /// The inline constant for an integer from -16 to 64, which means the same in every type.
    #[inline]
    pub const fn small_integer(value: i64) -> Option<Self> {
        match value {
            0..=64 => Some(Self::new(Kind::Inline, ZERO + value as u32, 1)),
            -16..=-1 => Some(Self::new(Kind::Inline, LAST_POSITIVE + -value as u32, 1)),
            _ => None,
        }
    }

    /// The inline constant that a slot of that type reads as `bits`, if there is one.
    /// Bits beyond [`Type::constant_bits`] are ignored; a packed pair is given whole.
    #[inline]
    pub fn inline(bits: u64, ty: Type, target: &Target) -> Option<Self> {
        let unused = 64 - ty.constant_bits();
        Self::small_integer((bits << unused) as i64 >> unused).or_else(|| {
            let bits = bits << unused >> unused;
            let index = ty.inline_floats().iter().position(|&float| float == bits)?;
            let code = FIRST_FLOAT + index as u32;
            let exists = code != INV_2PI || target.has(Features::INLINE_INV_2PI);
            exists.then_some(Self::new(Kind::Inline, code, 1))
        })
    }

    /// The inline constant for `bits`, or else the literal, if one can hold them.
    #[inline]
    pub fn constant(bits: u64, ty: Type, target: &Target) -> Option<Self> {
        Self::inline(bits, ty, target).or_else(|| {
            let bits = bits & u64::MAX >> (64 - ty.constant_bits());
            let literal = Self::literal(if ty == Type::F64 { bits >> 32 } else { bits } as u32);
            (literal.constant_bits(ty) == Some(bits)).then_some(literal)
        })
    }

    /// The integer that an inline constant names, unless it names a float.
    #[inline]
    pub const fn as_small_integer(self) -> Option<i64> {
        match (self.kind, self.value) {
            (Kind::Inline, ZERO..=LAST_POSITIVE) => Some((self.value - ZERO) as i64),
            (Kind::Inline, FIRST_NEGATIVE..=LAST_NEGATIVE) => {
                Some(LAST_POSITIVE as i64 - self.value as i64)
            }
            _ => None,
        }
    }

    /// What a slot of that type reads from an inline constant or a literal, before modifiers.
    #[inline]
    pub fn constant_bits(self, ty: Type) -> Option<u64> {
        let bits = match (self.kind, ty) {
            (Kind::Literal, Type::F64) => u64::from(self.value) << 32,
            (Kind::Literal, Type::I64) => i64::from(self.value as i32) as u64,
            (Kind::Literal, _) => self.value.into(),
            (Kind::Inline, _) => match self.as_small_integer() {
                Some(value) => value as u64,
                None => *ty.inline_floats().get(self.value.checked_sub(FIRST_FLOAT)? as usize)?,
            },
            _ => return None,
        };
        Some(bits & u64::MAX >> (64 - ty.constant_bits()))
    }
}
