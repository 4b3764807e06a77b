//! The Rust side of `isle/simplify/`.

use self::generated::FloatKind;
use super::Simplifier;
use super::numbering::Key;
use crate::ir::eval::{from_f64, to_f64};
use crate::ir::*;
use crate::isa::Op;
use crate::opt::facts::{is_tracked, low_bits, signed};

#[expect(
    clippy::all,
    dead_code,
    unreachable_patterns,
    unused_imports,
    unused_variables,
    reason = "the code is generated"
)]
mod generated {
    extern crate alloc;

    use crate::ir::patterns::type_constants::*;
    use crate::ir::*;

    include!(concat!(env!("OUT_DIR"), "/simplify.rs"));
}

/// The permissions that a float instruction passes on to those that replace it.
const FLOAT_FLAGS: Flags = Flags(!0 << Flags::NO_NAN.0.trailing_zeros());

struct Rules<'a, 'b> {
    walk: &'a mut Simplifier<'b>,
    /// The instruction that the rules are applied to.
    subject: Value,
}

/// A simpler value that equals the instruction.
#[inline]
pub(super) fn apply(walk: &mut Simplifier<'_>, inst: Value) -> Option<Value> {
    generated::constructor_simplify(&mut Rules { walk, subject: inst }, inst)
}

impl Rules<'_, '_> {
    #[inline]
    fn func(&self) -> &Function {
        self.walk.func
    }

    fn build(&mut self, opcode: &Opcode, ty: Type, bits: u64, operands: &[Value]) -> Value {
        let inherited = if ty.is_float() { FLOAT_FLAGS } else { Flags::NONE };
        self.walk.build(
            *opcode,
            ty,
            bits,
            operands,
            self.func()[self.subject].flags.common(inherited),
        )
    }

    /// The type of a value that has bounds.
    #[inline]
    fn tracked(&self, value: Value) -> Option<Type> {
        Some(self.func()[value].ty).filter(|&ty| is_tracked(ty))
    }

    #[inline]
    fn float_value(&self, value: Value) -> Option<f64> {
        let ty = Some(self.func()[value].ty).filter(|ty| ty.is_float())?;
        Some(to_f64(ty, self.func().constant(value)?.into()))
    }

    #[inline]
    fn has_flag(&self, value: Value, flag: Flags) -> Option<()> {
        self.func()[value].flags.contains(flag).then_some(())
    }
}

impl generated::Context for Rules<'_, '_> {
    prelude_methods!();

    fn build0(&mut self, opcode: &Opcode, ty: Type, bits: u64) -> Value {
        self.build(opcode, ty, bits, &[])
    }

    fn build1(&mut self, opcode: &Opcode, ty: Type, bits: u64, x: Value) -> Value {
        self.build(opcode, ty, bits, &[x])
    }

    fn build2(&mut self, opcode: &Opcode, ty: Type, bits: u64, x: Value, y: Value) -> Value {
        self.build(opcode, ty, bits, &[x, y])
    }

    fn build3(
        &mut self,
        opcode: &Opcode,
        ty: Type,
        bits: u64,
        x: Value,
        y: Value,
        z: Value,
    ) -> Value {
        self.build(opcode, ty, bits, &[x, y, z])
    }

    fn number(&mut self, ty: Type, bits: u64) -> Value {
        self.walk.constant(ty, bits)
    }

    fn unspecified(&mut self, ty: Type) -> Value {
        self.walk.undef(ty)
    }

    #[inline]
    fn int(&mut self, value: Value) -> Option<u64> {
        self.func().constant(value).filter(|_| self.tracked(value).is_some())
    }

    #[inline]
    fn all_ones(&mut self, value: Value) -> Option<()> {
        (self.int(value)? == self.func()[value].ty.lane_mask()).then_some(())
    }

    #[inline]
    fn power_of_two(&mut self, value: Value) -> Option<u64> {
        self.int(value).filter(|bits| bits.is_power_of_two()).map(|bits| bits.ilog2().into())
    }

    #[inline]
    fn amount(&mut self, value: Value) -> Option<u64> {
        self.int(value).filter(|&bits| bits < self.func()[value].ty.bits().into())
    }

    fn packed(&mut self, value: Value) -> Option<u64> {
        self.walk.packed_constant(value)
    }

    #[inline]
    fn scalar(&mut self, ty: Type) -> Option<Type> {
        Some(ty).filter(|ty| !ty.is_vector() && ty.bits() <= 64)
    }

    #[inline]
    fn word(&mut self, ty: Type) -> Option<Type> {
        matches!(ty, Type::I16 | Type::I32).then_some(ty)
    }

    #[inline]
    fn width(&mut self, ty: Type) -> u64 {
        ty.lane_bits().into()
    }

    #[inline]
    fn ones(&mut self, count: u64) -> u64 {
        low_bits(count as u32)
    }

    #[inline]
    fn plus(&mut self, x: u64, y: u64) -> u64 {
        x.wrapping_add(y)
    }

    #[inline]
    fn minus(&mut self, x: u64, y: u64) -> u64 {
        x.wrapping_sub(y)
    }

    #[inline]
    fn below(&mut self, x: u64, y: u64) -> bool {
        x < y
    }

    #[inline]
    fn is_disjoint(&mut self, value: Value) -> Option<()> {
        self.has_flag(value, Flags::DISJOINT)
    }

    #[inline]
    fn ignores_zero_sign(&mut self, value: Value) -> Option<()> {
        self.has_flag(value, Flags::NO_SIGNED_ZERO)
    }

    #[inline]
    fn non_negative(&mut self, value: Value) -> Option<()> {
        (self.walk.facts.bounds(value).low >= 0).then_some(())
    }

    #[inline]
    fn fits_unsigned(&mut self, value: Value, width: u64) -> bool {
        let bounds = self.walk.facts.bounds(value);
        self.tracked(value).is_some_and(|ty| bounds.unsigned(ty).1 <= low_bits(width as u32))
    }

    #[inline]
    fn fits_signed(&mut self, value: Value, width: u64) -> bool {
        self.tracked(value).is_some()
            && u64::from(self.walk.facts.bounds(value).signed_width()) <= width
    }

    #[inline]
    fn within_mask(&mut self, value: Value, mask: u64) -> bool {
        self.tracked(value)
            .is_some_and(|ty| !(self.walk.facts.known_zeros(value) | mask) & ty.lane_mask() == 0)
    }

    #[inline]
    fn outside_mask(&mut self, value: Value, mask: u64) -> bool {
        self.within_mask(value, !mask)
    }

    #[inline]
    fn aligned_above(&mut self, value: Value, mask: u64) -> bool {
        self.outside_mask(value, low_bits(64 - mask.leading_zeros()))
    }

    #[inline]
    fn covers(&mut self, mask: u64, width: u64) -> bool {
        u64::from(mask.trailing_ones()) >= width
    }

    #[inline]
    fn changes_less_often(&mut self, x: Value, y: Value) -> bool {
        self.walk.facts.of(x).level < self.walk.facts.of(y).level
    }

    fn is_small_product(&mut self, x: Value, addend: Value, factor: Value) -> bool {
        let width = |value| self.walk.facts.bounds(value).signed_width();
        width(x).max(width(addend)) + width(factor) < 31
    }

    fn may_change_sides(&mut self, condition: &IntCC, sum: Value, limit: Value) -> bool {
        use IntCC::*;
        let &[x, addend] = self.func().operands(sum) else { return false };
        let is_exact = self.has_flag(sum, Flags::NSW).is_some()
            && self.fits_signed(addend, 31)
            && self.fits_signed(limit, 31);
        self.func()[x].opcode != Opcode::Param
            && (matches!(condition, Eq | Ne)
                || is_exact && matches!(condition, Slt | Sle | Sgt | Sge))
    }

    fn merge_disjoint(&mut self, x: Value, bits: u64) -> Value {
        let ty = self.func()[x].ty;
        let bits = self.walk.constant(ty, bits);
        self.walk.build(Opcode::Bor, ty, 0, &[x, bits], Flags::DISJOINT)
    }

    #[inline]
    fn truth(&mut self, condition: Value) -> Option<bool> {
        self.walk.known_truth(condition)
    }

    #[inline]
    fn decide(&mut self, condition: &IntCC, x: Value, y: Value) -> Option<bool> {
        use IntCC::*;
        if x == y {
            return Some(matches!(condition, Eq | Sle | Sge | Ule | Uge));
        }
        self.walk.facts.bounds(x).compare(*condition, self.walk.facts.bounds(y), self.tracked(x)?)
    }

    fn boolean(&mut self, ty: Type, truth: bool) -> Value {
        self.walk.constant(ty, truth.into())
    }

    fn opposite(&mut self, condition: &IntCC) -> IntCC {
        IntCC::inverted(*condition)
    }

    fn same_condition(&mut self, first: &IntCC, second: &IntCC) -> bool {
        first == second
    }

    fn as_unsigned(&mut self, condition: &IntCC) -> IntCC {
        use IntCC::*;
        [Eq, Ne, Ult, Ule, Ugt, Uge, Ult, Ule, Ugt, Uge][*condition as usize]
    }

    fn opposite_float(&mut self, condition: &FloatCC) -> FloatCC {
        use FloatCC::*;
        [Uno, Ord, Une, Ueq, Uge, Ugt, Ule, Ult, One, Oeq, Oge, Ogt, Ole, Olt][*condition as usize]
    }

    #[inline]
    fn compares(&mut self, condition: &IntCC, wide: Value, narrow: Value) -> bool {
        let func = self.walk.func();
        let is_signed = matches!(condition, IntCC::Slt | IntCC::Sle | IntCC::Sgt | IntCC::Sge);
        let number = |value: Value| {
            let bits = func.constant(value)?;
            Some(if is_signed { signed(func[value].ty, bits) } else { bits as i64 })
        };
        let extension = if is_signed { Opcode::Sextend } else { Opcode::Uextend };
        wide == narrow
            || func[wide].opcode == extension && func.operands(wide)[0] == narrow
            || number(wide).is_some() && number(wide) == number(narrow)
    }

    #[inline]
    fn newer_opposite(&mut self, test: Value) -> Option<Value> {
        let (func, numbering) = (self.func(), &self.walk.scratch.numbering);
        (func[test].opcode == Opcode::Icmp).then_some(())?;
        let key =
            Key { bits: IntCC::inverted(func[test].immediate()) as u64, ..Key::of(func, test) };
        let opposite = numbering.get(numbering.find(func, key))?;
        (opposite > test && self.walk.is_available(opposite)).then_some(opposite)
    }

    fn extremum(&mut self, condition: &IntCC) -> Option<Opcode> {
        match condition {
            IntCC::Slt | IntCC::Sle => Some(Opcode::Smin),
            IntCC::Sgt | IntCC::Sge => Some(Opcode::Smax),
            IntCC::Ult | IntCC::Ule => Some(Opcode::Umin),
            IntCC::Ugt | IntCC::Uge => Some(Opcode::Umax),
            IntCC::Eq | IntCC::Ne => None,
        }
    }

    fn add_constants(
        &mut self,
        outer: Value,
        inner: Value,
        x: Value,
        first: u64,
        second: u64,
    ) -> Value {
        let (ty, mut flags) = (self.func()[outer].ty, self.func()[outer].flags);
        if self.func()[inner].opcode == Opcode::Iadd {
            flags = flags.common(self.func()[inner].flags);
        }
        let sum = first.wrapping_add(second);
        if signed(ty, first).checked_add(signed(ty, second)) != Some(signed(ty, sum)) {
            flags = flags.common(Flags::NUW);
        }
        let sum = self.walk.constant(ty, sum);
        self.walk.build(Opcode::Iadd, ty, 0, &[x, sum], flags)
    }

    fn subtract_constant(&mut self, inst: Value, x: Value, bits: u64) -> Value {
        let ty = self.func()[inst].ty;
        let negated = self.walk.constant(ty, bits.wrapping_neg());
        let kept = if self.func()[negated].bits == bits { Flags::NONE } else { Flags::NSW };
        self.walk.build(Opcode::Iadd, ty, 0, &[x, negated], self.func()[inst].flags.common(kept))
    }

    fn shift_left(&mut self, outer: Value, inner: Value, x: Value, amount: u64) -> Value {
        let ty = self.func()[outer].ty;
        let kept =
            if amount + 1 < ty.bits().into() { Flags::NSW.with(Flags::NUW) } else { Flags::NUW };
        let flags = self.func()[outer].flags.common(self.func()[inner].flags).common(kept);
        let amount = self.walk.constant(ty, amount);
        self.walk.build(Opcode::Ishl, ty, 0, &[x, amount], flags)
    }

    #[inline]
    fn float(&mut self, value: Value) -> Option<FloatKind> {
        Some(match self.float_value(value)? {
            1.0 => FloatKind::One,
            -1.0 => FloatKind::MinusOne,
            number if number == 0.0 && number.is_sign_negative() => FloatKind::MinusZero,
            0.0 => FloatKind::Zero,
            number if number.is_nan() => FloatKind::Nan,
            _ => FloatKind::Other,
        })
    }

    fn reciprocal(&mut self, division: Value, divisor: Value) -> Option<u64> {
        let (ty, number) = (self.func()[divisor].ty, self.float_value(divisor)?);
        let bits = from_f64(ty, 1.0 / number);
        let least_normal = match ty {
            Type::F16 => f64::from(half::f16::MIN_POSITIVE),
            Type::F64 => f64::MIN_POSITIVE,
            _ => f32::MIN_POSITIVE.into(),
        };
        let is_normal = |number: f64| number.is_finite() && number.abs() >= least_normal;
        let is_power_of_two = number.to_bits() << 12 == 0;
        let allowed = is_power_of_two || self.has_flag(division, Flags::RECIPROCAL).is_some();
        (allowed && is_normal(number) && is_normal(to_f64(ty, bits))).then_some(bits as u64)
    }

    fn radicand(&mut self, division: Value, root: Value) -> Option<Value> {
        self.has_flag(division, Flags::RECIPROCAL.with(Flags::APPROXIMATE))?;
        match self.func()[root].opcode {
            Opcode::Sqrt => Some(self.func().operands(root)[0]),
            _ => self.walk.scratch.radicands.get(&root).copied(),
        }
    }

    fn is_never_denormal(&mut self, value: Value) -> bool {
        use Opcode::*;
        // What is left when a sum cancels, even with a fused product, is 0 or over 2^-50 of a term.
        let is_sum = matches!(self.func()[value].opcode, Fadd | Fsub | Fma | Fmuladd);
        let addend = self.func().operands(value).last().and_then(|&last| self.float_value(last));
        self.func().attributes.flush_f32_denormals
            || is_sum && addend.is_some_and(|addend| addend.abs() >= 2f64.powi(-70))
    }

    #[inline]
    fn either_class(&mut self, x: Value, x_truth: bool, y: Value, y_truth: bool) -> Option<Value> {
        self.walk.unite_class_tests([x, y], [x_truth, y_truth], false)
    }

    #[inline]
    fn both_classes(&mut self, x: Value, y: Value) -> Option<Value> {
        self.walk.unite_class_tests([x, y], [false; 2], true)
    }

    fn other_classes(&mut self, condition: Value) -> Option<Value> {
        self.walk.negate_class_test(condition)
    }

    fn suits_extremum(&mut self, value: Value) -> Option<()> {
        // Quieting must not flush a denormal that the select would pass on.
        let is_worth_quieting = !self.walk.may_vary(value)
            && !self.func().attributes.flush_f32_denormals
            && !Op::SAddF32.exists_on(self.walk.target());
        self.is_quiet(value).or(is_worth_quieting.then_some(()))
    }

    #[inline]
    fn is_quiet(&mut self, value: Value) -> Option<()> {
        use Opcode::*;
        let opcode = self.func()[value].opcode;
        matches!(
            opcode,
            Fadd | Fsub | Fmul | Fma | Fmuladd | Canonicalize | FcvtFromSint | FcvtFromUint
        )
        .then_some(())
    }
}
