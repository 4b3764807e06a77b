//! The spelling of constants.

use std::fmt;

use crate::descriptor::{round_to_bf16, round_to_f16};
use crate::ir::{AddressSpace, Type};

/// A scalar constant, which prints as the text form spells it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Literal {
    pub ty: Type,
    /// As in a `constant` instruction.
    pub bits: u64,
}

impl Literal {
    /// The float of type `ty` that is nearest to `value`.
    pub fn float(ty: Type, value: f64) -> Self {
        let bits = match ty {
            Type::F16 => round_to_f16(value).into(),
            Type::BF16 => round_to_bf16(value).into(),
            Type::F32 => (value as f32).to_bits().into(),
            _ => value.to_bits(),
        };
        Self { ty, bits }
    }

    /// The integer or pointer of type `ty`, if `value` fits it, signed or unsigned.
    pub fn int(ty: Type, value: i128) -> Option<Self> {
        let half = 1i128 << (ty.lane_bits().clamp(1, 64) - 1);
        let end = if ty.lane_bits() > 64 { half } else { 2 * half };
        (-half..end).contains(&value).then_some(Self { ty, bits: value as u64 & ty.lane_mask() })
    }

    /// The null pointer of a pointer type.
    pub fn null(ty: Type) -> Self {
        let ones = matches!(ty.space(), Some(AddressSpace::Workgroup | AddressSpace::Private));
        Self { ty, bits: if ones { ty.lane_mask() } else { 0 } }
    }

    /// Its value, if it is a float.
    pub fn to_f64(self) -> Option<f64> {
        match self.ty {
            Type::F16 => Some(half::f16::from_bits(self.bits as u16).into()),
            Type::BF16 => Some(half::bf16::from_bits(self.bits as u16).into()),
            Type::F32 => Some(f32::from_bits(self.bits as u32).into()),
            Type::F64 => Some(f64::from_bits(self.bits)),
            _ => None,
        }
    }

    /// Reads a constant of a scalar type. An integer may be signed or unsigned, but must fit.
    /// For a float, a hexadecimal number gives the bits.
    pub fn parse(text: &str, ty: Type) -> Option<Self> {
        let bits = match text {
            "true" | "false" => (ty == Type::I1).then_some(u64::from(text == "true"))?,
            "null" => ty.is_ptr().then(|| Self::null(ty).bits)?,
            _ if ty.is_float() && text.starts_with("-0x") => return None,
            _ if ty == Type::F32 && !text.starts_with("0x") => {
                text.parse::<f32>().ok()?.to_bits().into()
            }
            _ if ty.is_float() && !text.starts_with("0x") => {
                Self::float(ty, text.parse().ok()?).bits
            }
            _ => Self::int(ty, parse_integer(text)?)?.bits,
        };
        Some(Self { ty, bits })
    }

    /// The type of a literal that nothing else gives one.
    pub(super) fn usual_type(text: &str) -> Option<Type> {
        match text {
            "true" | "false" => Some(Type::I1),
            "undef" | "null" => None,
            _ if parse_integer(text).is_some() => Some(Type::I32),
            _ => Some(Type::F32),
        }
    }
}

/// Reads a decimal or hexadecimal integer of up to 64 bits, with a sign.
pub(super) fn parse_integer(text: &str) -> Option<i128> {
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |digits| (-1, digits));
    let (radix, digits) = digits.strip_prefix("0x").map_or((10, digits), |digits| (16, digits));
    Some(sign * i128::from(u64::from_str_radix(digits, radix).ok()?))
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { ty, bits } = *self;
        let unused = 64 - ty.lane_bits().clamp(1, 64);
        let signed = (bits << unused) as i64 >> unused;
        match self.to_f64() {
            Some(value) if value.is_nan() && Self::parse("nan", ty) == Some(*self) => {
                f.write_str("nan")
            }
            Some(value) if value.is_nan() => write!(f, "{bits:#x}"),
            Some(value) if ty == Type::F64 => write!(f, "{value:?}"),
            Some(value) => write!(f, "{:?}", value as f32),
            None if ty == Type::I1 => write!(f, "{}", bits != 0),
            None if ty.is_ptr() && *self == Self::null(ty) => f.write_str("null"),
            None if signed.unsigned_abs() <= 0x1_0000 || ty.lane_bits() > 64 => {
                write!(f, "{signed}")
            }
            None => write!(f, "{bits:#x}"),
        }
    }
}
