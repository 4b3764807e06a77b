//! Floats of 8 and 16 bits.

use half::{bf16, f16};

/// Narrows so that a second rounding, to fewer bits, gives what a single one would.
fn round_to_odd(value: f64) -> f32 {
    let near = value as f32;
    if f64::from(near) == value || value.is_nan() {
        return near;
    }
    let toward_zero = near.to_bits() - u32::from(f64::from(near).abs() > value.abs());
    f32::from_bits(toward_zero | 1)
}

/// The bits of the nearest `f16`, ties to even.
pub fn round_to_f16(value: f64) -> u16 {
    f16::from_f32(round_to_odd(value)).to_bits()
}

/// The bits of the nearest `bf16`, ties to even.
pub fn round_to_bf16(value: f64) -> u16 {
    bf16::from_f32(round_to_odd(value)).to_bits()
}

/// An 8-bit float format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Float8 {
    mantissa_bits: u32,
    /// gfx942's variant: the bias is one higher, and the only special value is a NaN at 0x80.
    unsigned_zero: bool,
}

impl Float8 {
    /// The target's format with four exponent bits.
    pub fn fp8(target: &crate::Target) -> Self {
        Self { mantissa_bits: 3, unsigned_zero: target.isa() == crate::target::Isa::Gfx942 }
    }

    /// The target's format with five exponent bits.
    pub fn bf8(target: &crate::Target) -> Self {
        Self { mantissa_bits: 2, ..Self::fp8(target) }
    }

    /// The Open Compute Project's bf8 or fp8, which every target but gfx942 has.
    pub fn ocp(bf8: bool) -> Self {
        Self { mantissa_bits: 3 - u32::from(bf8), unsigned_zero: false }
    }

    /// The exponent of the least normal number.
    fn least_exponent(self) -> i32 {
        2 - (1 << (6 - self.mantissa_bits)) - i32::from(self.unsigned_zero)
    }

    /// The code of the greatest finite number. The next code is infinity or NaN.
    fn greatest(self) -> u8 {
        match (self.unsigned_zero, self.mantissa_bits) {
            (true, _) => 0x7f,
            (false, 3) => 0x7e,
            (false, _) => 0x7b,
        }
    }

    /// The number that a byte stands for.
    pub fn decode(self, byte: u8) -> f64 {
        let code = byte & 0x7f;
        let magnitude = if self.unsigned_zero && byte == 0x80 {
            f64::NAN
        } else if code > self.greatest() {
            if code == 0x7c { f64::INFINITY } else { f64::NAN }
        } else {
            let step = i32::from(code >> self.mantissa_bits).max(1) - 1;
            let mantissa = i32::from(code) - (step << self.mantissa_bits);
            libm::ldexp(mantissa.into(), step + self.least_exponent() - self.mantissa_bits as i32)
        };
        if byte & 0x80 == 0 { magnitude } else { -magnitude }
    }

    /// The nearest byte, ties to even. What is too large becomes infinity, or NaN without one.
    pub fn encode(self, value: f64) -> u8 {
        self.encode_with(value, f64::round_ties_even)
    }

    /// Like [`Self::encode`], but `round` makes the mantissa whole.
    pub fn encode_with(self, value: f64, round: impl Fn(f64) -> f64) -> u8 {
        let sign = u8::from(value.is_sign_negative()) << 7;
        if value.is_nan() {
            return if self.unsigned_zero { 0x80 } else { sign | 0x7f };
        }
        let exponent = libm::ilogb(value).clamp(self.least_exponent(), 64);
        let mantissa = round(libm::ldexp(value.abs(), self.mantissa_bits as i32 - exponent));
        let code = f64::from((exponent - self.least_exponent()) << self.mantissa_bits) + mantissa;
        match (code as u8).min(self.greatest() + 1) {
            0 if self.unsigned_zero => 0,
            code => sign | code,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn bytes_round_trip_and_ranges_are_the_published_ones() {
        for (name, fp8_max, bf8_max) in [("gfx942", 240.0, 57344.0), ("gfx1201", 448.0, 57344.0)] {
            let target = name.parse().unwrap();
            for (format, max) in [(Float8::fp8(&target), fp8_max), (Float8::bf8(&target), bf8_max)]
            {
                assert_eq!(format.decode(format.greatest()), max);
                assert!(!format.decode(format.encode(max * 2.0)).is_finite());
                for byte in (0..=255).filter(|&byte| !format.decode(byte).is_nan()) {
                    assert_eq!(format.encode(format.decode(byte)), byte);
                }
            }
        }
    }

    #[test]
    fn halves_are_rounded_once() {
        let just_over_a_tie = 1.0 + 2f64.powi(-11) + 2f64.powi(-40);
        assert_eq!(round_to_f16(just_over_a_tie), 0x3c01);
        assert_eq!(round_to_f16(1e300), 0x7c00);
    }
}
