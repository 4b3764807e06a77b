//! Formulas on floats. Every source arrives as an `f64`, integers too, and the result is rounded
//! once to its type, so a plain conversion has nothing left to do.

use std::f64::consts::TAU;

use rustc_apfloat::Round;

use super::batch::{Batch, Formula};
use super::division;
use super::rounding::round;
use super::stage::{narrow, widen};
use crate::descriptor::{Element, Float8};
use crate::isa::Op::{self, *};

const QUIET: u64 = 1 << 51;

pub fn formula(op: Op) -> Option<Formula> {
    let families = [arithmetic, extreme, function, conversion];
    families.iter().find_map(|family| family(op))
}

/// Whether it is a minimum, a maximum or a median.
pub fn is_extreme(op: Op) -> bool {
    extreme(op).is_some()
}

fn arithmetic(op: Op) -> Option<Formula> {
    Some(match op {
        VAddF16 | VAddF32 | VAddF64 | VPkAddF16 | VPkAddF32 | SAddF16 | SAddF32 => {
            |x| x.float(|a, b, _| a + b)
        }
        VSubF16 | VSubF32 | SSubF16 | SSubF32 => |x| x.float(|a, b, _| a - b),
        VSubrevF16 | VSubrevF32 => |x| x.float(|a, b, _| b - a),
        VMulF16 | VMulF32 | VMulF64 | VPkMulF16 | VPkMulF32 | SMulF16 | SMulF32 => {
            |x| x.float(|a, b, _| a * b)
        }
        VMulDx9ZeroF32 => |x| x.float(|a, b, _| if a == 0.0 || b == 0.0 { 0.0 } else { a * b }),
        VFmaF64 | VFmacF64 => |x| x.float(f64::mul_add),
        VFmaF16 | VFmaLegacyF16 | VFmacF16 | VFmaakF16 | VFmamkF16 | VPkFmaF16 | VPkFmacF16
        | SFmacF16 | VFmaF32 | VFmacF32 | VFmaakF32 | VFmamkF32 | VPkFmaF32 | SFmacF32
        | SFmaakF32 | SFmamkF32 | VFmaMixF32 => |x| x.float(narrow_fma),
        VFmaMixloF16 | VFmaMixhiF16 => |x| x.float(|a, b, c| f64::from(narrow_fma(a, b, c) as f32)),
        VFmaDx9ZeroF32 | VFmacDx9ZeroF32 => {
            |x| x.float(|a, b, c| if a == 0.0 || b == 0.0 { c } else { narrow_fma(a, b, c) })
        }
        VMadF16 | VMadLegacyF16 | VMacF16 | VMadakF16 | VMadmkF16 => {
            |x| x.float(|a, b, c| flushed(a * b, Element::F16) + c)
        }
        VMadF32 | VMacF32 | VMadakF32 | VMadmkF32 | VMadMixF32 | VMadMixloF16 | VMadMixhiF16 => {
            |x| x.float(|a, b, c| flushed(flushed(a * b, Element::F32) + c, Element::F32))
        }
        VMadLegacyF32 | VMacLegacyF32 => |x| {
            x.float(|a, b, c| {
                c + if a == 0.0 || b == 0.0 { 0.0 } else { flushed(a * b, Element::F32) }
            });
        },
        VDot2F32F16 | VDot2accF32F16 | VDot2F32Bf16 | VDot2cF32Bf16 | VDot2F16F16
        | VDot2Bf16Bf16 => |x| {
            let [.., high_a, high_b] = x.sources;
            let float = f64::from_bits;
            x.each(|lane, a, b, c| {
                (float(c) + float(a) * float(b) + float(high_a[lane]) * float(high_b[lane]))
                    .to_bits()
            });
        },
        VDivScaleF32 | VDivScaleF64 => division::scale,
        VDivFmasF32 | VDivFmasF64 => division::fmas,
        VDivFixupF16 | VDivFixupLegacyF16 | VDivFixupF32 | VDivFixupF64 => division::fixup,
        VTrigPreopF64 => |x| x.float(|a, b, _| division::two_over_pi(a, b as u32)),
        VLdexpF16 | VLdexpF32 | VLdexpF64 => |x| x.float(|a, b, _| libm::ldexp(a, b as i32)),
        VFrexpMantF16 | VFrexpMantF32 | VFrexpMantF64 => |x| x.float(|a, _, _| libm::frexp(a).0),
        VFrexpExpI16F16 | VFrexpExpI32F32 | VFrexpExpI32F64 => {
            |x| x.float(|a, _, _| libm::frexp(a).1.into())
        }
        VCubeidF32 => |x| x.float(|a, b, c| cube(a, b, c)[0]),
        VCubescF32 => |x| x.float(|a, b, c| cube(a, b, c)[1]),
        VCubetcF32 => |x| x.float(|a, b, c| cube(a, b, c)[2]),
        VCubemaF32 => |x| x.float(|a, b, c| cube(a, b, c)[3]),
        _ => return None,
    })
}

fn extreme(op: Op) -> Option<Formula> {
    use {max_number as max, min_number as min};
    Some(match op {
        VMinF16 | VMinF32 | VMinF64 | VPkMinF16 | SMinF16 | SMinF32 => {
            |x| by_mode(x, |a, b, _, ieee| min(a, b, ieee))
        }
        VMaxF16 | VMaxF32 | VMaxF64 | VPkMaxF16 | SMaxF16 | SMaxF32 => {
            |x| by_mode(x, |a, b, _, ieee| max(a, b, ieee))
        }
        VMin3F16 | VMin3F32 => |x| by_mode(x, |a, b, c, ieee| min(min(a, b, ieee), c, ieee)),
        VMax3F16 | VMax3F32 => |x| by_mode(x, |a, b, c, ieee| max(max(a, b, ieee), c, ieee)),
        VMinmaxF16 | VMinmaxF32 => |x| by_mode(x, |a, b, c, ieee| max(min(a, b, ieee), c, ieee)),
        VMaxminF16 | VMaxminF32 => |x| by_mode(x, |a, b, c, ieee| min(max(a, b, ieee), c, ieee)),
        VMed3F16 | VMed3F32 => |x| {
            by_mode(x, |a, b, c, ieee| match [a, b, c].iter().any(|value| value.is_nan()) {
                true => min(min(a, b, ieee), c, ieee),
                false => maximum(minimum(a, b), minimum(maximum(a, b), c)),
            });
        },
        VMinLegacyF32 => |x| x.float(|a, b, _| if a < b { a } else { b }),
        VMaxLegacyF32 => |x| x.float(|a, b, _| if a >= b { a } else { b }),
        VMinimumF16 | VMinimumF32 | VMinimumF64 | VPkMinimumF16 | SMinimumF16 | SMinimumF32 => {
            |x| x.float(|a, b, _| minimum(a, b))
        }
        VMaximumF16 | VMaximumF32 | VMaximumF64 | VPkMaximumF16 | SMaximumF16 | SMaximumF32 => {
            |x| x.float(|a, b, _| maximum(a, b))
        }
        VMinimum3F16 | VMinimum3F32 | VPkMinimum3F16 => {
            |x| x.float(|a, b, c| minimum(minimum(a, b), c))
        }
        VMaximum3F16 | VMaximum3F32 | VPkMaximum3F16 => {
            |x| x.float(|a, b, c| maximum(maximum(a, b), c))
        }
        VMinimummaximumF16 | VMinimummaximumF32 => |x| x.float(|a, b, c| maximum(minimum(a, b), c)),
        VMaximumminimumF16 | VMaximumminimumF32 => |x| x.float(|a, b, c| minimum(maximum(a, b), c)),
        _ => return None,
    })
}

fn function(op: Op) -> Option<Formula> {
    Some(match op {
        VCeilF16 | VCeilF32 | VCeilF64 | SCeilF16 | SCeilF32 => |x| x.float(|a, _, _| a.ceil()),
        VFloorF16 | VFloorF32 | VFloorF64 | SFloorF16 | SFloorF32 | VCvtFloorI32F32 => {
            |x| x.float(|a, _, _| a.floor())
        }
        VTruncF16 | VTruncF32 | VTruncF64 | STruncF16 | STruncF32 => {
            |x| x.float(|a, _, _| a.trunc())
        }
        VRndneF16 | VRndneF32 | VRndneF64 | SRndneF16 | SRndneF32 => {
            |x| x.float(|a, _, _| a.round_ties_even())
        }
        VFractF16 | VFractF32 | VFractF64 => |x| {
            let below_one = widen(narrow(1.0, x.result_type) - 1, x.result_type);
            x.float(|a, _, _| minimum(a - a.floor(), below_one));
        },
        VRcpF16 | VRcpF32 | VRcpIflagF32 | VRcpF64 | VSRcpF16 | VSRcpF32 => {
            |x| approximate(x, f64::recip)
        }
        VRcpClampF32 | VRcpClampF64 => |x| bounded(x, f64::recip, largest(x.result_type)),
        VRsqClampF32 | VRsqClampF64 => |x| bounded(x, |a| a.sqrt().recip(), largest(x.result_type)),
        VLogClampF32 => |x| bounded(x, libm::log2, largest(Element::F32)),
        VRcpLegacyF32 => |x| bounded(x, f64::recip, 0.0),
        VRsqLegacyF32 => |x| bounded(x, |a| a.sqrt().recip(), 0.0),
        VRsqF16 | VRsqF32 | VRsqF64 | VSRsqF16 | VSRsqF32 => {
            |x| approximate(x, |a| a.sqrt().recip())
        }
        VSqrtF16 | VSqrtF32 | VSqrtF64 | VSSqrtF16 | VSSqrtF32 => |x| approximate(x, f64::sqrt),
        VExpF16 | VExpF32 | VExpLegacyF32 | VSExpF16 | VSExpF32 => |x| approximate(x, libm::exp2),
        VLogF16 | VLogF32 | VLogLegacyF32 | VSLogF16 | VSLogF32 => |x| approximate(x, libm::log2),
        VSinF16 | VSinF32 => |x| approximate(x, sine_of_turns),
        VCosF16 | VCosF32 => |x| approximate(x, |a| sine_of_turns(0.25 - (a - a.round()).abs())),
        _ => return None,
    })
}

fn conversion(op: Op) -> Option<Formula> {
    Some(match op {
        VCvtF16F32 | VCvtF16I16 | VCvtF16U16 | VCvtF32Bf16 | VCvtF32Bf8 | VCvtF32Fp8
        | VCvtF32F16 | VCvtF32F64 | VCvtF32I32 | VCvtF32U32 | VCvtF32Ubyte0 | VCvtF32Ubyte1
        | VCvtF32Ubyte2 | VCvtF32Ubyte3 | VCvtF64F32 | VCvtF64I32 | VCvtF64U32 | VCvtI16F16
        | VCvtU16F16 | VCvtI32F32 | VCvtU32F32 | VCvtI32F64 | VCvtU32F64 | VCvtPkBf16F32
        | VCvtPkF16F32 | VCvtPkBf8F32 | VCvtPkFp8F32 | VCvtPkF32Bf8 | VCvtPkF32Fp8
        | VCvtPkI16F32 | VCvtPkU16F32 | VCvtPkI16I32 | VCvtPkU16U32 | VSatPkU8I16 | VPackB32F16
        | SCvtF16F32 | SCvtF32F16 | SCvtHiF32F16 | SCvtF32I32 | SCvtF32U32 | SCvtI32F32
        | SCvtU32F32 => |x| x.bits(|a, _, _| a),
        VCvtNearestI32F32 => |x| x.float(|a, _, _| (a + 0.5).floor()),
        VCvtOffF32I4 => |x| x.float(|a, _, _| a / 16.0),
        VCvtNormI16F16 | VCvtPkNormI16F16 | VCvtPkNormI16F32 => {
            |x| x.float(|a, _, _| (a.clamp(-1.0, 1.0) * 32767.0).round_ties_even())
        }
        VCvtNormU16F16 | VCvtPkNormU16F16 | VCvtPkNormU16F32 => {
            |x| x.float(|a, _, _| (a * 65535.0).round_ties_even())
        }
        VCvtPkRtzF16F32 | SCvtPkRtzF16F32 => {
            |x| x.float(|a, _, _| round(a, Element::F16, Round::TowardZero))
        }
        VCvtScalef32F16Bf8
        | VCvtScalef32F16Fp8
        | VCvtScalef32F32Bf8
        | VCvtScalef32F32Fp8
        | VCvtScalef32PkBf16Bf8
        | VCvtScalef32PkBf16Fp8
        | VCvtScalef32PkF16Bf8
        | VCvtScalef32PkF16Fp8
        | VCvtScalef32PkF32Bf8
        | VCvtScalef32PkF32Fp8 => |x| x.float(|a, scale, _| a * power_of_two(scale)),
        VCvtScalef32PkBf8Bf16
        | VCvtScalef32PkBf8F16
        | VCvtScalef32PkBf8F32
        | VCvtScalef32PkFp8Bf16
        | VCvtScalef32PkFp8F16
        | VCvtScalef32PkFp8F32 => |x| x.float(|a, scale, _| a / power_of_two(scale)),
        VCvtPkU8F32 | VCvtPkaccumU8F32 => |x| {
            x.float(|value, index, word| {
                let mut bytes = (word as u32).to_le_bytes();
                bytes[index as usize % 4] = value as u8;
                u32::from_le_bytes(bytes).into()
            });
        },
        VCvtSrFp8F32 | VCvtSrBf8F32 => |x| {
            let Element::Float8(format) = x.result_type else { return };
            x.float(|a, random, _| {
                let bias = random / 2f64.powi(32);
                format.decode(format.encode_with(a, |mantissa| (mantissa + bias).floor()))
            });
        },
        VDot4F32Fp8Fp8 | VDot4F32Fp8Bf8 | VDot4F32Bf8Fp8 | VDot4F32Bf8Bf8 => |x| {
            let formats = [0, 1].map(|factor| Float8::ocp(x.parameter >> factor & 1 != 0));
            x.float(|a, b, c| {
                let pairs = (a as u32).to_le_bytes().into_iter().zip((b as u32).to_le_bytes());
                pairs.fold(c, |sum, (a, b)| sum + formats[0].decode(a) * formats[1].decode(b))
            });
        },
        _ => return None,
    })
}

pub fn compare(x: &mut Batch) {
    x.compare(f64::from_bits);
}

/// `a * b + c` for operands of up to 32 bits, rounded to odd so that it can be rounded again.
#[inline]
pub fn narrow_fma(a: f64, b: f64, c: f64) -> f64 {
    let product = a * b;
    let sum = product + c;
    let addend = sum - product;
    let error = (product - (sum - addend)) + (c - addend);
    let inexact = u64::from(error.abs() > 0.0);
    let rounded_outwards = (error.to_bits() ^ sum.to_bits()) >> 63 & inexact;
    f64::from_bits((sum.to_bits() - rounded_outwards) | inexact)
}

/// Rounded to a type, with denormals flushed.
fn flushed(value: f64, element: Element) -> f64 {
    super::stage::flush(widen(narrow(value, element), element), element)
}

/// What the exponent field of a single stands for as a scale.
fn power_of_two(scale: f64) -> f64 {
    if scale.is_finite() { libm::ldexp(1.0, libm::ilogb(scale).max(-127)) } else { f64::NAN }
}

fn by_mode(x: &mut Batch, formula: impl Fn(f64, f64, f64, bool) -> f64) {
    let ieee = x.ieee;
    x.float(|a, b, c| formula(a, b, c, ieee));
}

#[inline]
fn minimum(a: f64, b: f64) -> f64 {
    if a.is_nan() || !b.is_nan() && a.total_cmp(&b).is_lt() { a } else { b }
}

#[inline]
fn maximum(a: f64, b: f64) -> f64 {
    -minimum(-a, -b)
}

/// The lesser number. In IEEE mode a signalling NaN wins instead, and becomes quiet.
#[inline]
pub fn min_number(a: f64, b: f64, ieee: bool) -> f64 {
    if !a.is_nan() && !b.is_nan() {
        return minimum(a, b);
    }
    match [a, b].into_iter().find(|value| ieee && value.is_nan() && value.to_bits() & QUIET == 0) {
        Some(signalling) => f64::from_bits(signalling.to_bits() | QUIET),
        None if b.is_nan() => a,
        None => b,
    }
}

/// The counterpart of [`min_number`].
#[inline]
pub fn max_number(a: f64, b: f64, ieee: bool) -> f64 {
    -min_number(-a, -b, ieee)
}

/// Exact at every quarter turn.
fn sine_of_turns(turns: f64) -> f64 {
    let turns = if turns.abs() < 0.5 { turns } else { turns - turns.round() };
    libm::sin(TAU * if turns.abs() > 0.25 { 0.5f64.copysign(turns) - turns } else { turns })
}

/// Applies a function that the hardware only approximates: to one unit in the last place for
/// singles, to 2^29 for doubles, and all but exactly for halves. The error depends on the operand
/// alone, as it does on hardware.
fn approximate(x: &mut Batch, function: impl Fn(f64) -> f64) {
    let Some(seed) = x.perturbation.filter(|_| x.result_type != Element::F16) else {
        return x.float(|a, _, _| function(a));
    };
    x.float(|a, _, _| {
        // Newton's method cannot mend the reciprocal of a significand of all ones, so the division
        // that AMD builds on `v_div_fmas` is right only if the hardware rounds that one well.
        if (a.to_bits() >> 29).trailing_ones() >= 23 {
            return function(a);
        }
        let mixed = (a.to_bits() ^ a.to_bits() >> 29 ^ seed).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        function(a) * (1.0 + (mixed as i64 as f64) * 2f64.powi(-63 - 25))
    });
}

/// gfx7's variants, which give `instead` for an infinity.
fn bounded(x: &mut Batch, function: impl Fn(f64) -> f64, instead: f64) {
    x.float(|a, _, _| match function(a) {
        value if value.is_infinite() => instead.copysign(value),
        value => value,
    });
}

fn largest(element: Element) -> f64 {
    if element == Element::F64 { f64::MAX } else { f32::MAX.into() }
}

/// The face of a cube map, the two coordinates on it, and twice the major axis.
fn cube(x: f64, y: f64, z: f64) -> [f64; 4] {
    let sign = |axis: f64| if axis < 0.0 { -1.0 } else { 1.0 };
    if z.abs() >= x.abs() && z.abs() >= y.abs() {
        [4.0 + f64::from(z < 0.0), x * sign(z), -y, 2.0 * z]
    } else if y.abs() >= x.abs() {
        [2.0 + f64::from(y < 0.0), x, z * sign(y), 2.0 * y]
    } else {
        [f64::from(x < 0.0), -z * sign(x), -y, 2.0 * x]
    }
}
