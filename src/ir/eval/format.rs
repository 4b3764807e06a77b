//! Floating-point formats. `f64` holds every value of the others exactly.

use rustc_apfloat::ieee::{BFloat, Double, Half};
use rustc_apfloat::{Float, FloatConvert};

use super::Mode;
use crate::ir::{Element, Type};

/// The value of a float.
#[inline]
pub fn to_f64(ty: Type, bits: u128) -> f64 {
    match ty {
        Type::F32 => f32::from_bits(bits as u32).into(),
        Type::F16 => half::f16::from_bits(bits as u16).to_f64(),
        Type::BF16 => half::bf16::from_bits(bits as u16).to_f64(),
        _ => f64::from_bits(bits as u64),
    }
}

/// The nearest float, with ties to even.
#[inline]
pub fn from_f64(ty: Type, value: f64) -> u128 {
    // The `half` crate rounds twice.
    fn narrow<F: Float>(value: f64) -> u128
    where
        Double: FloatConvert<F>,
    {
        Double::from_bits(value.to_bits().into()).convert(&mut false).value.to_bits()
    }
    match ty {
        _ if value.is_nan() => from_f64(ty, f64::INFINITY) | 1 << (fraction_bits(ty) - 1),
        Type::F32 => (value as f32).to_bits().into(),
        Type::F16 => narrow::<Half>(value),
        Type::BF16 => narrow::<BFloat>(value),
        _ => value.to_bits().into(),
    }
}

/// The stored bits of the significand.
#[inline]
pub(super) fn fraction_bits(ty: Type) -> u32 {
    match ty {
        Type::F32 => 23,
        Type::F16 => 10,
        Type::BF16 => 7,
        _ => 52,
    }
}

/// The width of an element.
pub fn element_bits(element: Element) -> u32 {
    match element {
        Element::I4 => 4,
        Element::I8 | Element::Fp8 | Element::Bf8 => 8,
        Element::F16 | Element::Bf16 | Element::I16 => 16,
        Element::F32 | Element::Xf32 => 32,
        Element::F64 => 64,
    }
}

/// The value of the element in the lowest bits, or `None` if the elements are integers.
pub fn float_element(element: Element, mode: Mode, bits: u128) -> Option<f64> {
    Some(match element {
        Element::F16 => to_f64(Type::F16, bits),
        Element::Bf16 => to_f64(Type::BF16, bits),
        Element::F32 => to_f64(Type::F32, bits),
        Element::Xf32 => to_f64(Type::F32, bits & !0x1fff),
        Element::F64 => to_f64(Type::F64, bits),
        Element::Fp8 | Element::Bf8 => ByteFormat::new(element, mode).decode(bits as u8),
        Element::I16 | Element::I8 | Element::I4 => return None,
    })
}

/// One of the four 8-bit formats.
pub(super) struct ByteFormat {
    fraction_bits: i32,
    /// The exponent of the least normal number.
    least_exponent: i32,
    /// The bits of the greatest finite number.
    greatest: u8,
    unsigned_zero: bool,
    clamps: bool,
}

impl ByteFormat {
    const INFINITY: u8 = 0x7c;

    pub(super) fn new(element: Element, mode: Mode) -> Self {
        let unsigned_zero = mode.unsigned_zero_byte_floats;
        let (fraction_bits, least_exponent, greatest) = match (element, unsigned_zero) {
            (Element::Bf8, false) => (2, -14, 0x7b),
            (Element::Bf8, true) => (2, -15, 0x7f),
            (_, false) => (3, -6, 0x7e),
            (_, true) => (3, -7, 0x7f),
        };
        Self { fraction_bits, least_exponent, greatest, unsigned_zero, clamps: mode.clamp_overflow }
    }

    pub(super) fn decode(&self, byte: u8) -> f64 {
        let magnitude = byte & 0x7f;
        let value = if self.unsigned_zero && byte == 0x80 {
            f64::NAN
        } else if magnitude > self.greatest {
            if magnitude == Self::INFINITY { f64::INFINITY } else { f64::NAN }
        } else {
            let binade = (i32::from(magnitude) >> self.fraction_bits).max(1) - 1;
            let steps = i32::from(magnitude) - (binade << self.fraction_bits);
            libm::ldexp(steps.into(), binade + self.least_exponent - self.fraction_bits)
        };
        if byte >= 0x80 { -value } else { value }
    }

    /// Rounds to nearest. What is too large becomes infinity, or NaN if the format has none.
    pub(super) fn encode(&self, value: f64) -> u8 {
        let exponent = libm::ilogb(value).clamp(self.least_exponent, 64);
        let steps = libm::ldexp(value.abs(), self.fraction_bits - exponent).round_ties_even();
        let magnitude = f64::from((exponent - self.least_exponent) << self.fraction_bits) + steps;
        let clamps = self.clamps && value.is_finite();
        let magnitude = if clamps { magnitude.min(self.greatest.into()) } else { magnitude };
        let sign = u8::from(value.is_sign_negative()) << 7;
        let finite = magnitude <= self.greatest.into();
        match self.unsigned_zero {
            true if !finite => 0x80,
            true if magnitude == 0.0 => 0,
            false if value.is_nan() => 0x7f,
            false if !finite => sign | (self.greatest + 1),
            _ => sign | magnitude as u8,
        }
    }
}
