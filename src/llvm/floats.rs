//! The spellings of floating-point constants.

use rustc_apfloat::Float;
use rustc_apfloat::ieee::Double;

use super::Reader;
use crate::Result;
use crate::ir::{Type, eval};

/// The bits of a float's significand that are stored.
fn fraction_bits(ty: Type) -> u32 {
    match ty.lane() {
        Type::F16 => 10,
        Type::BF16 => 7,
        Type::F32 => 23,
        _ => 52,
    }
}

/// The bits of an infinity, or with a fraction those of a NaN.
fn non_finite(ty: Type, negative: bool, fraction: u64) -> u64 {
    let fraction_mask = (1 << fraction_bits(ty)) - 1;
    let exponent = ty.lane_mask() >> 1 & !fraction_mask;
    u64::from(negative) << (ty.lane_bits() - 1) | exponent | fraction & fraction_mask
}

/// The bits of the nearest value in a lane of the float type `ty`.
pub fn narrow(value: f64, ty: Type) -> u64 {
    match ty.lane() {
        _ if value.is_nan() => {
            let fraction = (value.to_bits() & ((1 << 52) - 1)) >> (52 - fraction_bits(ty));
            non_finite(ty, value.is_sign_negative(), fraction.max(1))
        }
        lane => eval::from_f64(lane, value) as u64,
    }
}

fn hexadecimal(digits: &str) -> Option<u64> {
    u64::from_str_radix(digits, 16).ok()
}

impl Reader<'_> {
    /// Reads a number of the scalar float type `ty`, and gives its bits.
    pub(super) fn float_literal(&mut self, ty: Type) -> Result<u64> {
        let start = self.cursor;
        let word = std::str::from_utf8(self.cursor.word()).unwrap_or_default();
        let negative = word.starts_with('-');
        let quiet = 1 << (fraction_bits(ty) - 1);
        let bits = match word.strip_prefix(['+', '-']).unwrap_or(word).as_bytes() {
            [b'0', b'x', b'H', ..] if ty == Type::F16 => hexadecimal(&word[3..]),
            [b'0', b'x', b'R', ..] if ty == Type::BF16 => hexadecimal(&word[3..]),
            [b'f', b'0', b'x', ..] => hexadecimal(&word[3..]),
            [b'0', b'x', ..] if word.len() < 40 && word.contains(['p', 'P']) => {
                let bits = word.parse::<Double>().ok().map(|value| value.to_bits() as u64);
                bits.map(|bits| narrow(f64::from_bits(bits), ty))
            }
            [b'0', b'x', ..] => {
                hexadecimal(&word[2..]).map(|bits| narrow(f64::from_bits(bits), ty))
            }
            [b'0'..=b'9', ..] if ty == Type::F32 => {
                word.parse::<f32>().ok().map(|value| value.to_bits().into())
            }
            [b'0'..=b'9', ..] => word.parse().ok().map(|value| narrow(value, ty)),
            b"inf" => Some(non_finite(ty, negative, 0)),
            b"qnan" | b"nan" => Some(non_finite(ty, negative, quiet | self.nan_payload()?)),
            b"snan" => Some(non_finite(ty, negative, (self.nan_payload()? % quiet).max(1))),
            _ => None,
        };
        let bits = bits.filter(|bits| bits & !ty.lane_mask() == 0);
        bits.ok_or_else(|| start.expected(&format!("a value of type `{ty}`")))
    }

    fn nan_payload(&mut self) -> Result<u64> {
        if !self.cursor.eat(b'(') {
            return Ok(0);
        }
        let payload = (self.cursor)
            .keyword(|word| hexadecimal(std::str::from_utf8(word).ok()?.strip_prefix("0x")?))
            .ok_or_else(|| self.cursor.expected("a NaN's payload in hexadecimal"))?;
        self.cursor.expect(b')')?;
        Ok(payload)
    }
}
