//! Division by a constant, as a multiplication by its reciprocal (Granlund and Montgomery, 1994).

use super::Simplifier;
use crate::ir::{Opcode, Type, Value};
use crate::opt::facts::signed;

/// `multiplier` and the least `shift` from `least_shift` on such that `x * multiplier >> shift` is
/// `x / divisor` for every `x` up to `limit`.
fn reciprocal(divisor: u64, limit: u64, least_shift: u32) -> (u128, u32) {
    let (divisor, limit) = (u128::from(divisor), u128::from(limit));
    let mut shift = least_shift;
    loop {
        let multiplier = (1u128 << shift).div_ceil(divisor);
        if (multiplier * divisor - (1 << shift)) * limit < 1 << shift {
            return (multiplier, shift);
        }
        shift += 1;
    }
}

impl Simplifier<'_> {
    #[inline]
    pub(super) fn divide_by_constant(&mut self, inst: Value) -> Option<Value> {
        use Opcode::*;
        let (opcode, ty) = (self.func[inst].opcode, self.func[inst].ty);
        let (Udiv | Urem | Sdiv | Srem, &[x, y], Type::I32 | Type::I64) =
            (opcode, self.func.operands(inst), ty)
        else {
            return None;
        };
        let divisor = self.func.constant(y).filter(|&divisor| divisor != 0)?;
        let quotient = match opcode {
            Udiv | Urem => self.divide_unsigned(x, divisor),
            _ => self.divide_signed(x, signed(ty, divisor)),
        };
        if matches!(opcode, Udiv | Sdiv) {
            return Some(quotient);
        }
        let product = self.binary(Imul, quotient, y);
        Some(self.binary(Isub, x, product))
    }

    fn divide_unsigned(&mut self, x: Value, divisor: u64) -> Value {
        use Opcode::*;
        let ty = self.func[x].ty;
        let (width, limit) = (ty.bits(), self.facts.bounds(x).unsigned(ty).1);
        if divisor.is_power_of_two() {
            return self.with_constant(Ushr, x, divisor.ilog2().into());
        }
        if divisor > limit / 2 {
            let divisor = self.constant(ty, divisor);
            let condition = crate::ir::IntCC::Uge as u64;
            let once = self.build(Icmp, Type::I1, condition, &[x, divisor], crate::ir::Flags::NONE);
            return self.unary(Uextend, ty, once);
        }
        // A small dividend needs only the low half of the product, which is faster.
        if limit < 1 << 24 {
            let (multiplier, shift) = reciprocal(divisor, limit, 0);
            if (multiplier * u128::from(limit)) >> width == 0 {
                let product = self.with_constant(Imul, x, multiplier as u64);
                return self.with_constant(Ushr, product, shift.into());
            }
        }
        let (multiplier, shift) = reciprocal(divisor, limit, width);
        let rest = u64::from(shift - width);
        if multiplier >> width == 0 {
            let high = self.with_constant(Umulhi, x, multiplier as u64);
            return self.with_constant(Ushr, high, rest);
        }
        if divisor.is_multiple_of(2) {
            let halved = self.with_constant(Ushr, x, divisor.trailing_zeros().into());
            return self.divide_unsigned(halved, divisor >> divisor.trailing_zeros());
        }
        // The multiplier has one bit too many, so add `x` without overflow.
        let high = self.with_constant(Umulhi, x, multiplier as u64);
        let difference = self.binary(Isub, x, high);
        let half = self.with_constant(Ushr, difference, 1);
        let mean = self.binary(Iadd, half, high);
        self.with_constant(Ushr, mean, rest - 1)
    }

    fn divide_signed(&mut self, x: Value, divisor: i64) -> Value {
        use Opcode::*;
        let ty = self.func[x].ty;
        let (width, magnitude) = (u64::from(ty.bits()), divisor.unsigned_abs());
        let quotient = if magnitude == 1 {
            x
        } else if magnitude.is_power_of_two() {
            let log = magnitude.ilog2().into();
            let sign = if log == 1 { x } else { self.with_constant(Sshr, x, width - 1) };
            let rounding = self.with_constant(Ushr, sign, width - log);
            let rounded = self.binary(Iadd, x, rounding);
            self.with_constant(Sshr, rounded, log)
        } else {
            let bounds = self.facts.bounds(x);
            let limit = bounds.low.unsigned_abs().max(bounds.high.unsigned_abs());
            let (multiplier, shift) = reciprocal(magnitude, limit, ty.bits());
            let mut high = self.with_constant(Smulhi, x, multiplier as u64);
            if multiplier >> (width - 1) != 0 {
                high = self.binary(Iadd, high, x);
            }
            let floor = self.with_constant(Sshr, high, u64::from(shift) - width);
            let negative = self.with_constant(Ushr, x, width - 1);
            self.binary(Iadd, floor, negative)
        };
        if divisor > 0 {
            return quotient;
        }
        let zero = self.constant(ty, 0);
        self.binary(Isub, zero, quotient)
    }
}
