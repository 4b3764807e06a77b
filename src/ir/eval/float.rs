//! Operations that take or give floats.
//!
//! They are computed in `f64` and then rounded. That equals rounding once for the four basic
//! operations and the square root, as `f64` has over twice the precision of the narrower types.

use std::f64::consts::TAU;

use rustc_apfloat::Float;
use rustc_apfloat::ieee::{BFloat, Double, Half, Single};

use super::format::{ByteFormat, element_bits, float_element, fraction_bits, from_f64, to_f64};
use super::{Mode, Operation, mask, signed};
use crate::ir::{ByteFloat, Flags, FloatCC, Immediate, Opcode, Product, Type};

fn sign_bit(ty: Type) -> u128 {
    1 << (ty.bits() - 1)
}

fn exponent_field(ty: Type, bits: u128) -> i32 {
    ((bits & !sign_bit(ty)) >> fraction_bits(ty)) as i32
}

/// Turns a denormal into zero, if the operation does so for this type.
#[inline]
fn flush(operation: &Operation, ty: Type, bits: u128) -> u128 {
    use Opcode::*;
    let Mode { flush_f32_denormals, flush_f64_denormals, .. } = operation.mode;
    let always =
        matches!(operation.opcode, RcpApprox | RsqApprox | SqrtApprox | Exp2Approx | Log2Approx);
    let flushes = match ty {
        Type::F32 => flush_f32_denormals || always,
        Type::BF16 => flush_f32_denormals,
        _ => flush_f64_denormals,
    };
    if flushes && exponent_field(ty, bits) == 0 { bits & sign_bit(ty) } else { bits }
}

/// The position of a float's class in the mask of `is_class`.
fn class(ty: Type, bits: u128) -> u32 {
    let value = to_f64(ty, bits);
    let rank = match value.abs() {
        _ if value.is_nan() => return (bits >> (fraction_bits(ty) - 1)) as u32 & 1,
        0.0 => 0,
        f64::INFINITY => 3,
        _ => 1 + u32::from(exponent_field(ty, bits) != 0),
    };
    if value.is_sign_negative() { 5 - rank } else { 6 + rank }
}

fn compare(condition: FloatCC, x: f64, y: f64) -> bool {
    use FloatCC::*;
    match x.partial_cmp(&y) {
        None => matches!(condition, Uno | Ueq | Une | Ult | Ule | Ugt | Uge),
        Some(order) => match condition {
            Ord => true,
            Uno => false,
            Oeq | Ueq => order.is_eq(),
            One | Une => order.is_ne(),
            Olt | Ult => order.is_lt(),
            Ole | Ule => order.is_le(),
            Ogt | Ugt => order.is_gt(),
            Oge | Uge => order.is_ge(),
        },
    }
}

/// The lesser number, where -0 is below 0 and NaN loses.
fn least(x: f64, y: f64) -> f64 {
    if y.is_nan() || !x.is_nan() && x.total_cmp(&y).is_le() { x } else { y }
}

fn greatest(x: f64, y: f64) -> f64 {
    -least(-x, -y)
}

fn fused(ty: Type, x: f64, y: f64, z: f64) -> f64 {
    fn exactly<F: Float>(ty: Type, operands: [f64; 3]) -> f64 {
        let [x, y, z] = operands.map(|operand| F::from_bits(from_f64(ty, operand)));
        to_f64(ty, x.mul_add(y, z).value.to_bits())
    }
    match ty {
        Type::F32 => (x as f32).mul_add(y as f32, z as f32).into(),
        Type::F16 => exactly::<Half>(ty, [x, y, z]),
        Type::BF16 => exactly::<BFloat>(ty, [x, y, z]),
        _ => x.mul_add(y, z),
    }
}

fn from_integer(ty: Type, magnitude: u128, negative: bool) -> u128 {
    let bits = match ty {
        _ if magnitude < 1 << 53 => from_f64(ty, magnitude as u64 as f64),
        Type::F32 => Single::from_u128(magnitude).value.to_bits(),
        Type::F16 => Half::from_u128(magnitude).value.to_bits(),
        Type::BF16 => BFloat::from_u128(magnitude).value.to_bits(),
        _ => Double::from_u128(magnitude).value.to_bits(),
    };
    if negative { bits | sign_bit(ty) } else { bits }
}

/// The saturated integer, and whether the value was in range.
fn to_integer(value: f64, width: u32, is_signed: bool) -> (u128, bool) {
    let all = mask(width);
    let limit = libm::ldexp(1.0, (width - u32::from(is_signed)) as i32);
    if is_signed {
        let bits = (value as i128).clamp(!(all >> 1) as i128, (all >> 1) as i128) as u128 & all;
        (bits, value.trunc() >= -limit && value < limit)
    } else {
        ((value as u128).min(all), value > -1.0 && value < limit)
    }
}

/// The sine of `turns`, exact at each quarter turn.
fn sine(turns: f64) -> f64 {
    let near = turns - turns.round_ties_even();
    let folded = if near.abs() > 0.25 { 0.5f64.copysign(near) - near } else { near };
    if turns == 0.0 { turns } else { libm::sin(folded * TAU) }
}

fn fix_quotient(ty: Type, quotient: f64, denominator: f64, numerator: f64) -> f64 {
    let special = |x: f64| x == 0.0 || !x.is_finite();
    let exponent = |x| exponent_field(ty, from_f64(ty, x));
    let underflow = if ty == Type::F32 { -150 } else { -1075 };
    let magnitude = if special(numerator) || special(denominator) {
        numerator / denominator
    } else if exponent(numerator) - exponent(denominator) < underflow {
        0.0
    } else if quotient.is_nan() {
        f64::INFINITY
    } else {
        quotient
    };
    magnitude.copysign(numerator.signum() * denominator.signum())
}

fn truncate_to_half(value: f64) -> u128 {
    let nearest = from_f64(Type::F16, value);
    nearest - u128::from(to_f64(Type::F16, nearest).abs() > value.abs())
}

#[inline]
pub(super) fn evaluate(operation: &Operation, bits: [u128; 3]) -> Option<u128> {
    let result = compute(operation, bits)?;
    let Operation { opcode, flags, operand, .. } = *operation;
    if flags.intersects(Flags::NO_NAN.with(Flags::NO_INFINITY)) {
        let floats = if opcode == Opcode::Ldexp || opcode == Opcode::IsClass {
            1
        } else {
            opcode.info().operands.len()
        };
        let operands = bits.into_iter().take(floats).map(|bits| (operand, bits));
        for (ty, bits) in operands.chain([(operation.result, result)]) {
            let value = if ty.is_float() { to_f64(ty, bits) } else { 0.0 };
            if value.is_nan() && flags.contains(Flags::NO_NAN)
                || value.is_infinite() && flags.contains(Flags::NO_INFINITY)
            {
                return None;
            }
        }
    }
    Some(result)
}

#[inline]
fn compute(operation: &Operation, bits: [u128; 3]) -> Option<u128> {
    use Opcode::*;
    let Operation { opcode, immediate, operand: ty, result, mode, .. } = *operation;
    let read = |index: usize| to_f64(ty, flush(operation, ty, bits[index]));
    let byte_float = || ByteFloat::from_bits(immediate);
    let (x, y, z) = (|| read(0), || read(1), || read(2));
    let clamps = mode.clamp_overflow && result == Type::F16;
    let greatest_half = half::f16::MAX.to_f64();
    let value = match opcode {
        Fadd => x() + y(),
        Fsub => x() - y(),
        Fmul => x() * y(),
        Fdiv => x() / y(),
        Sqrt | SqrtApprox => x().sqrt(),
        // Where it overflows, rounding it twice does no harm.
        Fma | Fmuladd if clamps && (x() * y() + z()).abs() > greatest_half => x() * y() + z(),
        Fma | Fmuladd => fused(ty, x(), y(), z()),
        Fneg => return Some(bits[0] ^ sign_bit(ty)),
        Fabs => return Some(bits[0] & !sign_bit(ty)),
        Fcopysign => return Some(bits[0] & !sign_bit(ty) | bits[1] & sign_bit(ty)),
        Fminimum | Fmaximum if x().is_nan() || y().is_nan() => f64::NAN,
        Fmin | Fminimum => least(x(), y()),
        Fmax | Fmaximum => greatest(x(), y()),
        Fmedian if x().is_nan() || y().is_nan() || z().is_nan() => least(least(x(), y()), z()),
        Fmedian => greatest(least(x(), y()), least(greatest(x(), y()), z())),
        Canonicalize | Fpromote | Fdemote => x(),
        Floor => x().floor(),
        Ceil => x().ceil(),
        Trunc => x().trunc(),
        Nearest => x().round_ties_even(),
        Round => x().round(),
        Fract if !x().is_finite() => f64::NAN,
        Fract => (x() - x().floor()).min(to_f64(ty, from_f64(ty, 1.0) - 1)),
        Ldexp if clamps => libm::ldexp(x(), (bits[1] as i32).min(64)),
        Ldexp => libm::ldexp(x(), bits[1] as i32),
        FrexpMantissa => libm::frexp(x()).0,
        FrexpExponent if !x().is_finite() => return Some(0),
        FrexpExponent => return Some((libm::frexp(x()).1 as u32).into()),
        Fcmp => return Some(compare(FloatCC::from_bits(immediate), x(), y()).into()),
        IsClass => return Some(bits[1] >> class(ty, bits[0]) & 1),
        Exp2 | Exp2Approx => libm::exp2(x()),
        Log2 | Log2Approx => libm::log2(x()),
        RcpApprox => x().recip(),
        RsqApprox => x().sqrt().recip(),
        SinTurns => sine(x()),
        CosTurns => sine(0.25 - (x() - x().round_ties_even()).abs()),
        DivFixup => fix_quotient(ty, x(), y(), z()),
        FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat => {
            let is_signed = matches!(opcode, FcvtToSint | FcvtToSintSat);
            let (integer, in_range) = to_integer(x(), result.bits(), is_signed);
            return (in_range || matches!(opcode, FcvtToSintSat | FcvtToUintSat))
                .then_some(integer);
        }
        FcvtFromSint if clamps => signed(bits[0], ty.bits()) as f64,
        FcvtFromUint if clamps => bits[0] as f64,
        FcvtFromSint => {
            let integer = signed(bits[0], ty.bits());
            return Some(from_integer(result, integer.unsigned_abs(), integer < 0));
        }
        FcvtFromUint => {
            let broken = operation.flags.contains(Flags::NON_NEGATIVE) && bits[0] >= sign_bit(ty);
            return (!broken).then(|| from_integer(result, bits[0], false));
        }
        PackTruncated => {
            let half = |value| flush(operation, Type::F16, truncate_to_half(value));
            return Some(half(x()) | half(y()) << 16);
        }
        FromByteFloat => {
            let ByteFloat { format, position } = byte_float();
            ByteFormat::new(format, mode).decode((bits[0] >> (8 * position)) as u8)
        }
        ToByteFloats => {
            let ByteFloat { format, position } = byte_float();
            let format = ByteFormat::new(format, mode);
            let pair = u128::from(u16::from_le_bytes([format.encode(x()), format.encode(y())]));
            let shift = 16 * (position & 1);
            return Some(bits[2] & !(0xffff << shift) | pair << shift);
        }
        _ => return None,
    };
    let clamps = clamps && value.is_finite();
    let value = if clamps { value.clamp(-greatest_half, greatest_half) } else { value };
    Some(flush(operation, result, from_f64(result, value)))
}

/// A dot product of the elements in two words. Floats are rounded once, and clamped to [0, 1].
pub(super) fn dot(operation: &Operation, [a, b, c]: [u128; 3]) -> u128 {
    let product = Product::from_bits(operation.immediate);
    let (ty, width) = (operation.result, element_bits(product.a));
    let shifts = (0..32).step_by(width as usize);
    if ty.is_float() {
        let read = |element, bits| float_element(element, operation.mode, bits).unwrap_or(0.0);
        let terms = shifts.map(|shift| read(product.a, a >> shift) * read(product.b, b >> shift));
        let sum = terms.sum::<f64>() + to_f64(ty, c);
        return from_f64(ty, if product.clamp { least(greatest(sum, 0.0), 1.0) } else { sum });
    }
    let read = |bits: u128, width, unsigned| {
        if unsigned { (bits & mask(width)) as i128 } else { signed(bits, width) }
    };
    let unsigned = product.unsigned_a && product.unsigned_b;
    let terms = shifts.map(|shift| {
        read(a >> shift, width, product.unsigned_a) * read(b >> shift, width, product.unsigned_b)
    });
    let sum = terms.sum::<i128>() + read(c, 32, unsigned);
    let bounded = match (product.clamp, unsigned) {
        (false, _) => sum,
        (true, true) => sum.min(u32::MAX.into()),
        (true, false) => sum.clamp(i32::MIN.into(), i32::MAX.into()),
    };
    (bounded as u32).into()
}
