//! The helpers of correctly rounded division, and of argument reduction.

use rustc_apfloat::ieee::{Double, Quad};
use rustc_apfloat::{Float, FloatConvert, Round, Status};

use super::batch::Batch;
use super::float::narrow_fma;
use crate::descriptor::Element;

/// What differs between singles and doubles.
struct Limits {
    /// The power of two that operands are scaled by.
    scale: i32,
    /// The least exponent of a normal number, and the bits of its mantissa.
    least: i32,
    mantissa: i32,
    /// The difference of exponents from which a quotient is near overflow.
    huge: i32,
    /// The greatest biased exponent of a numerator whose remainders would be denormal.
    tiny: i32,
}

impl Limits {
    fn of(element: Element) -> Self {
        match element {
            Element::F64 => Self { scale: 128, least: -1022, mantissa: 52, huge: 768, tiny: 53 },
            _ => Self { scale: 64, least: -126, mantissa: 23, huge: 96, tiny: 23 },
        }
    }

    /// The exponent field.
    fn exponent(&self, value: f64) -> i32 {
        libm::ilogb(value).clamp(self.least - 1, 2 - self.least) + 1 - self.least
    }

    fn is_denormal(&self, value: f64) -> bool {
        self.exponent(value) == 0
    }
}

/// `v_div_scale`: scales the numerator or the denominator, whichever the first source is, so that
/// the iteration meets no denormal. The flag says that the quotient has been scaled.
pub fn scale(x: &mut Batch) {
    let limits = Limits::of(x.result_type);
    x.flagged(|value, denominator, numerator, _| {
        let (is_denominator, is_numerator) = (value == denominator, value == numerator);
        let [value, denominator, numerator] = [value, denominator, numerator].map(f64::from_bits);
        if numerator == 0.0 || denominator == 0.0 {
            return (f64::NAN.to_bits(), false);
        }
        let small_reciprocal = limits.is_denormal(denominator.recip());
        let small_quotient = limits.is_denormal(numerator / denominator);
        let (direction, flag) =
            if limits.exponent(numerator) - limits.exponent(denominator) >= limits.huge {
                (i32::from(is_denominator), true)
            } else if limits.is_denormal(denominator) {
                (1, false)
            } else if small_reciprocal {
                (-i32::from(is_denominator || !small_quotient), small_quotient)
            } else if small_quotient {
                (i32::from(is_numerator), true)
            } else {
                (i32::from(limits.exponent(numerator) <= limits.tiny), false)
            };
        (libm::ldexp(value, direction * limits.scale).to_bits(), flag)
    });
}

/// `v_div_fmas`: the last step, which undoes the scaling before it rounds.
pub fn fmas(x: &mut Batch) {
    let (limits, double) = (Limits::of(x.result_type), x.result_type == Element::F64);
    x.flagged(|a, b, c, scaled| {
        let [a, b, c] = [a, b, c].map(f64::from_bits);
        let shift = i32::from(scaled) * if c.abs() >= 2.0 { limits.scale } else { -limits.scale };
        let result = match (double, scaled) {
            (false, _) => libm::ldexp(narrow_fma(a, b, c), shift),
            (true, false) => a.mul_add(b, c),
            (true, true) => scaled_fma([a, b, c], shift),
        };
        (result.to_bits(), false)
    });
}

fn scaled_fma(operands: [f64; 3], shift: i32) -> f64 {
    let [a, b, c]: [Quad; 3] =
        operands.map(|value| Double::from_bits(value.to_bits().into()).convert(&mut false).value);
    let sum = a.mul_add_r(b, c, Round::TowardZero);
    let odd =
        Quad::from_bits(sum.value.to_bits() | u128::from(sum.status.contains(Status::INEXACT)));
    let rounded: Double = odd.scalbn(shift).convert(&mut false).value;
    f64::from_bits(rounded.to_bits() as u64)
}

/// `v_div_fixup`: gives the quotient its sign, and replaces it in the special cases.
pub fn fixup(x: &mut Batch) {
    let limits = Limits::of(x.result_type);
    x.float(|quotient, denominator, numerator| {
        let special = |value: f64| value == 0.0 || !value.is_finite();
        let sign = numerator.signum() * denominator.signum();
        let difference = limits.exponent(numerator) - limits.exponent(denominator);
        if special(numerator) || special(denominator) {
            numerator / denominator
        } else if difference < limits.least - limits.mantissa - 1 {
            sign * 0.0
        } else if quotient.is_finite() {
            quotient.copysign(sign)
        } else {
            sign * f64::INFINITY
        }
    });
}

/// The bits of 2/pi after the point.
const TWO_OVER_PI: [u64; 19] = [
    0xa2f9836e4e441529,
    0xfc2757d1f534ddc0,
    0xdb6295993c439041,
    0xfe5163abdebbc561,
    0xb7246e3a424dd2e0,
    0x06492eea09d1921c,
    0xfe1deb1cb129a73e,
    0xe88235f52ebb4484,
    0xe99c7026b45f7e41,
    0x3991d639835339f4,
    0x9c845f8bbdf9283b,
    0x1ff897ffde05980f,
    0xef2f118b5a0a6d1f,
    0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d,
    0x7527bac7ebe5f17b,
    0x3d0739f78a5292ea,
    0x6bfb5fb11f8d5d08,
    0x56033046fc7b6bab,
];

/// `v_trig_preop`: 53 bits of 2/pi, from where they start to matter to the fraction of `value`.
pub fn two_over_pi(value: f64, segment: u32) -> f64 {
    let exponent = Limits::of(Element::F64).exponent(value);
    let shift = (segment % 32) as i32 * 53 + (exponent - 1077).max(0);
    let word = |index: i32| u128::from(TWO_OVER_PI.get(index as usize).copied().unwrap_or(0));
    let window = (word(shift / 64) << 64 | word(shift / 64 + 1)) << (shift % 64);
    libm::ldexp((window >> 75) as f64, -53 - shift + if exponent >= 1968 { 128 } else { 0 })
}
