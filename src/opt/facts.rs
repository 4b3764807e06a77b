//! What is known of each value without running the program.
//!
//! Bits and ranges never rest on an instruction's flags or on the branches that lead to it. They
//! hold wherever the value is computed, so merging or moving instructions cannot falsify them.

use cranelift_entity::EntityRef;

use crate::ir::{Flags, Function, IntCC, Opcode, Type, Value};

/// The bits of a constant as a signed number.
#[inline]
pub(super) fn signed(ty: Type, bits: u64) -> i64 {
    let unused = 64 - ty.lane_bits().clamp(1, 64);
    (bits << unused) as i64 >> unused
}

/// Ones in the lowest `count` bits.
#[inline]
pub(super) fn low_bits(count: u32) -> u64 {
    1u64.checked_shl(count).map_or(u64::MAX, |bit| bit - 1)
}

/// Whether values of the type have known bits and a range.
#[inline]
pub(super) fn is_tracked(ty: Type) -> bool {
    ty == Type::I32 || !ty.is_vector() && !ty.is_float() && (1..=64).contains(&ty.lane_bits())
}

/// The values that an integer or pointer of up to 64 bits may have.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Bounds {
    /// Bits within the type's width that are 0.
    pub zeros: u64,
    /// The least value, read as signed.
    pub low: i64,
    pub high: i64,
}

impl Bounds {
    /// For a type that is not tracked.
    pub const UNKNOWN: Self = Self { zeros: 0, low: i64::MIN, high: i64::MAX };

    #[inline]
    pub fn any(ty: Type) -> Self {
        if !is_tracked(ty) {
            return Self::UNKNOWN;
        }
        let high = (ty.lane_mask() >> 1) as i64;
        Self { zeros: 0, low: !high, high }
    }

    #[inline]
    pub fn exactly(ty: Type, bits: u64) -> Self {
        if !is_tracked(ty) {
            return Self::UNKNOWN;
        }
        Self { zeros: !bits & ty.lane_mask(), low: signed(ty, bits), high: signed(ty, bits) }
    }

    /// Tightens the bits by the range, and the range by the bits.
    #[inline]
    pub fn new(ty: Type, zeros: u64, mut low: i64, mut high: i64) -> Self {
        let mask = ty.lane_mask();
        let mut zeros = zeros & mask;
        if zeros > mask >> 1 {
            (low, high) = (low.max(0), high.min((!zeros & mask) as i64));
        }
        if low >= 0 {
            high &= !low_bits(zeros.trailing_ones()) as i64;
            zeros |= mask & !low_bits(64 - high.leading_zeros());
        }
        Self { zeros, low, high }
    }

    #[inline]
    pub fn with_zeros(ty: Type, zeros: u64) -> Self {
        let any = Self::any(ty);
        Self::new(ty, zeros, any.low, any.high)
    }

    /// An unsigned number of at most `limit`.
    #[inline]
    pub fn up_to(ty: Type, zeros: u64, limit: u64) -> Self {
        match limit <= ty.lane_mask() >> 1 {
            true => Self::new(ty, zeros, 0, limit as i64),
            false => Self::with_zeros(ty, zeros),
        }
    }

    /// The result of wrapping arithmetic whose exact result is in a range, if it does not wrap.
    #[inline]
    pub fn unwrapped(ty: Type, zeros: u64, low: i128, high: i128) -> Option<Self> {
        let most = i128::from(ty.lane_mask() >> 1);
        (low >= !most && high <= most).then(|| Self::new(ty, zeros, low as i64, high as i64))
    }

    #[inline]
    pub fn union(self, other: Self) -> Self {
        let (low, high) = (self.low.min(other.low), self.high.max(other.high));
        Self { zeros: self.zeros & other.zeros, low, high }
    }

    #[inline]
    pub fn intersection(self, other: Self) -> Self {
        let (low, high) = (self.low.max(other.low), self.high.min(other.high));
        Self { zeros: self.zeros | other.zeros, low, high }
    }

    /// The least and greatest values, read as unsigned.
    #[inline]
    pub fn unsigned(self, ty: Type) -> (u64, u64) {
        let mask = ty.lane_mask();
        match (self.low < 0) == (self.high < 0) {
            true => (self.low as u64 & mask, self.high as u64 & mask),
            false => (0, !self.zeros & mask),
        }
    }

    #[inline]
    pub fn trailing_zeros(self) -> u32 {
        self.zeros.trailing_ones()
    }

    /// The bits that a signed number needs to hold every value.
    #[inline]
    pub fn signed_width(self) -> u32 {
        65 - ((self.low ^ self.low >> 63) | (self.high ^ self.high >> 63)).leading_zeros()
    }

    #[inline]
    fn wide(self) -> (i128, i128) {
        (self.low.into(), self.high.into())
    }

    /// The result of `icmp`, if the bounds decide it.
    pub fn compare(self, condition: IntCC, other: Self, ty: Type) -> Option<bool> {
        use IntCC::*;
        let span = |bounds: Self| match condition {
            Ult | Ule | Ugt | Uge => (bounds.unsigned(ty).0.into(), bounds.unsigned(ty).1.into()),
            _ => bounds.wide(),
        };
        let less = |x: (i128, i128), y: (i128, i128)| {
            if x.1 < y.0 { Some(true) } else { (x.0 >= y.1).then_some(false) }
        };
        let (x, y) = (span(self), span(other));
        match condition {
            Slt | Ult => less(x, y),
            Sgt | Ugt => less(y, x),
            Sge | Uge => less(x, y).map(|holds| !holds),
            Sle | Ule => less(y, x).map(|holds| !holds),
            Eq | Ne => {
                let conflict = other.low == other.high && other.low as u64 & self.zeros != 0;
                (x.1 < y.0 || y.1 < x.0 || conflict).then_some(condition == Ne)
            }
        }
    }
}

/// All that is known of one value.
#[derive(Clone, Copy, Debug)]
pub(super) struct Fact {
    pub bounds: Bounds,
    /// A guess at whether lanes differ, good only for choosing between right forms.
    pub varies: bool,
    /// The depth of the innermost loop in which it changes.
    pub level: u8,
    /// For a pointer, the object that it points into, as in `Access::object`.
    pub object: u8,
    /// Taken as a sum, the kinds of its terms: [`Self::CONSTANT_PART`], and [`Self::part`] of each.
    pub parts: u16,
    /// The bits in a lane, or 0.
    pub width: u8,
}

impl Fact {
    pub const UNKNOWN: Self =
        Self { bounds: Bounds::UNKNOWN, varies: true, level: 0, object: 0, parts: 0, width: 0 };
    pub const CONSTANT_PART: u16 = 1 << 15;
    pub const UNIFORM_PARTS: u16 = 0x1555;
    pub const VARYING_PARTS: u16 = Self::UNIFORM_PARTS << 1;

    /// The kind of term that it is. Kinds ascend with the cost of depending on them.
    #[inline]
    pub fn part(&self) -> u16 {
        1 << (self.level.min(6) * 2 + u8::from(self.varies))
    }

    /// The same, for a value that is not a sum.
    #[inline]
    pub fn as_term(self) -> Self {
        Self { parts: self.part(), ..self }
    }
}

/// The facts about the function that was optimised last. Nothing is known of newer values.
#[derive(Clone, Debug, Default)]
pub struct Facts {
    pub(super) table: Vec<Fact>,
}

impl Facts {
    #[inline]
    pub(super) fn of(&self, value: Value) -> &Fact {
        self.table.get(value.index()).unwrap_or(&Fact::UNKNOWN)
    }

    #[inline]
    pub(super) fn bounds(&self, value: Value) -> Bounds {
        self.of(value).bounds
    }

    pub(super) fn reset(&mut self, values: usize) {
        self.table.clear();
        self.table.resize(values, Fact::UNKNOWN);
    }

    #[inline]
    pub(super) fn set(&mut self, value: Value, ty: Type, fact: Fact) {
        if value.index() >= self.table.len() {
            self.table.resize(value.index() + 64, Fact::UNKNOWN);
        }
        self.table[value.index()] = Fact { width: ty.lane_bits() as u8, ..fact };
    }

    /// The bits of a scalar integer or pointer that are 0, within its width.
    #[inline]
    pub fn known_zeros(&self, value: Value) -> u64 {
        self.bounds(value).zeros
    }

    /// How many of the highest bits equal the sign bit, which counts too.
    #[inline]
    pub fn sign_bits(&self, value: Value) -> u32 {
        let Fact { bounds, width, .. } = *self.of(value);
        match width {
            ..=64 => (u32::from(width) + 1).saturating_sub(bounds.signed_width()),
            _ => 1,
        }
        .max(1)
    }

    /// The bounds of an instruction of a tracked type, from those of its operands, and the flags
    /// that they prove.
    #[inline]
    pub(super) fn derive(&self, func: &Function, inst: Value) -> (Bounds, Flags) {
        use Opcode::*;
        let (ty, operands) = (func[inst].ty, func.operands(inst));
        let bounds = match *operands {
            [x, y] if is_tracked(func[x].ty) => {
                return binary(func[inst].opcode, ty, self.bounds(x), self.bounds(y));
            }
            [x] if is_tracked(func[x].ty) => {
                unary(func[inst].opcode, ty, func[x].ty, self.bounds(x))
            }
            [_, x, y] if func[inst].opcode == Select => self.bounds(x).union(self.bounds(y)),
            [_] if func[inst].opcode == FrexpExponent => Bounds::new(ty, 0, -1073, 1024),
            _ => Bounds::any(ty),
        };
        (bounds, Flags::NONE)
    }
}

#[inline]
fn unary(opcode: Opcode, ty: Type, from: Type, x: Bounds) -> Bounds {
    use Opcode::*;
    match opcode {
        Freeze | Bitcast | Hold | ReadFirstLane => x,
        Uextend => {
            let (low, high) = x.unsigned(from);
            Bounds::new(ty, x.zeros | !from.lane_mask(), low as i64, high as i64)
        }
        Sextend => Bounds::new(ty, x.zeros, x.low, x.high),
        Ireduce => Bounds::unwrapped(ty, x.zeros, x.low.into(), x.high.into())
            .unwrap_or_else(|| Bounds::with_zeros(ty, x.zeros)),
        Popcnt | Clz | Ctz => Bounds::up_to(ty, 0, ty.bits().into()),
        Iabs => Bounds::up_to(ty, 0, x.low.unsigned_abs().max(x.high.unsigned_abs())),
        _ => Bounds::any(ty),
    }
}

#[inline]
pub(super) fn binary(opcode: Opcode, ty: Type, x: Bounds, y: Bounds) -> (Bounds, Flags) {
    use Opcode::*;
    let ((x_low, x_high), (y_low, y_high)) = (x.wide(), y.wide());
    let natural = x.low >= 0 && y.low >= 0;
    let arithmetic = |trailing: u32, low: i128, high: i128| {
        let unsigned = if natural && low >= 0 { Flags::NUW } else { Flags::NONE };
        match Bounds::unwrapped(ty, low_bits(trailing), low, high) {
            Some(bounds) => (bounds, Flags::NSW.with(unsigned)),
            None if high <= ty.lane_mask().into() => {
                (Bounds::with_zeros(ty, low_bits(trailing)), unsigned)
            }
            None => (Bounds::with_zeros(ty, low_bits(trailing)), Flags::NONE),
        }
    };
    let common_trailing = x.trailing_zeros().min(y.trailing_zeros());
    let disjoint = x.zeros | y.zeros == ty.lane_mask();
    let amount = (y.low >= 0 && y.high < ty.lane_bits().into()).then_some(y.low as u32);
    let bounds = match (opcode, amount) {
        (Iadd, _) => {
            let (mut bounds, flags) = arithmetic(common_trailing, x_low + y_low, x_high + y_high);
            bounds.zeros |= if disjoint { x.zeros & y.zeros } else { 0 };
            return (bounds, flags);
        }
        (PtrAdd, _) => arithmetic(common_trailing, x_low + y_low, x_high + y_high).0,
        (Isub, _) => return arithmetic(common_trailing, x_low - y_high, x_high - y_low),
        (Imul, _) => {
            let [a, b, c, d] = [x_low * y_low, x_low * y_high, x_high * y_low, x_high * y_high];
            let trailing = x.trailing_zeros() + y.trailing_zeros();
            return arithmetic(trailing, a.min(b).min(c).min(d), a.max(b).max(c).max(d));
        }
        (Ishl, Some(least)) => {
            let low = x_low << if x.low < 0 { y.high } else { y.low };
            let high = x_high << if x.high < 0 { y.low } else { y.high };
            let (bounds, flags) = arithmetic(x.trailing_zeros() + least, low, high);
            let moved = if y.low == y.high { x.zeros << least } else { 0 };
            return (Bounds::new(ty, bounds.zeros | moved, bounds.low, bounds.high), flags);
        }
        (Ushr, Some(least)) => {
            let moved = if y.low == y.high { !((!x.zeros & ty.lane_mask()) >> least) } else { 0 };
            Bounds::up_to(ty, moved, x.unsigned(ty).1 >> least)
        }
        (Sshr, Some(least)) => {
            let moved = if y.low == y.high { x.zeros >> least } else { 0 };
            let low = (x.low >> y.low).min(x.low >> y.high);
            Bounds::new(ty, moved, low, (x.high >> y.low).max(x.high >> y.high))
        }
        (Ushr | Sshr, None) if x.low >= 0 && matches!(ty, Type::I32 | Type::I64) => {
            Bounds::new(ty, 0, 0, x.high)
        }
        (Band, _) => Bounds::up_to(ty, x.zeros | y.zeros, x.unsigned(ty).1.min(y.unsigned(ty).1)),
        (Bor | Bxor, _) if disjoint => {
            let sum = arithmetic(0, x_low + y_low, x_high + y_high).0;
            let flags = if opcode == Bor { Flags::DISJOINT } else { Flags::NONE };
            return (Bounds::new(ty, x.zeros & y.zeros, sum.low, sum.high), flags);
        }
        (Bor | Bxor, _) => {
            let high = low_bits(x.signed_width().max(y.signed_width()) - 1) as i64;
            Bounds::new(ty, x.zeros & y.zeros, !high, high)
        }
        (Smin, _) => Bounds::new(ty, x.zeros & y.zeros, x.low.min(y.low), x.high.min(y.high)),
        (Smax, _) => Bounds::new(ty, x.zeros & y.zeros, x.low.max(y.low), x.high.max(y.high)),
        (Umin, _) => Bounds::up_to(ty, x.zeros & y.zeros, x.unsigned(ty).1.min(y.unsigned(ty).1)),
        (Umax, _) => x.union(y),
        (UsubSat, _) => Bounds::up_to(ty, 0, x.unsigned(ty).1),
        (Umulhi, _) => {
            let product = u128::from(x.unsigned(ty).1) * u128::from(y.unsigned(ty).1);
            Bounds::up_to(ty, 0, (product >> ty.bits()) as u64)
        }
        (Udiv, _) if y.unsigned(ty).0 > 0 => {
            Bounds::up_to(ty, 0, x.unsigned(ty).1 / y.unsigned(ty).0)
        }
        (Urem, _) if y.unsigned(ty).0 > 0 => {
            Bounds::up_to(ty, 0, x.unsigned(ty).1.min(y.unsigned(ty).1 - 1))
        }
        (Sdiv, _) if y.low > 0 => Bounds::new(ty, 0, x.low.min(0) / y.low, x.high.max(0) / y.low),
        (Srem, _) if y.low > 0 => {
            Bounds::new(ty, 0, x.low.clamp(1 - y.high, 0), x.high.clamp(0, y.high - 1))
        }
        (CountLanesLow | CountLanesHigh, _) => arithmetic(0, y_low, y_high + 32).0,
        _ => Bounds::any(ty),
    };
    (bounds, Flags::NONE)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::eval::{Mode, Operation};

    /// Some numbers, and the bounds that just hold them.
    fn sample(random: &mut fastrand::Rng, ty: Type) -> ([u64; 3], Bounds) {
        let (mask, shift) = (low_bits(random.u32(1..=ty.bits())), random.u32(0..3));
        let invert = if random.u8(..4) == 0 { u64::MAX } else { 0 };
        let mut values =
            [0; 3].map(|_| ((random.u64(..) & mask ^ invert) << shift) & ty.lane_mask());
        if random.bool() {
            values = [values[0]; 3];
        }
        (
            values,
            values.map(|bits| Bounds::exactly(ty, bits)).into_iter().reduce(Bounds::union).unwrap(),
        )
    }

    fn holds(bounds: Bounds, ty: Type, bits: u64) -> bool {
        bits & bounds.zeros == 0 && (bounds.low..=bounds.high).contains(&signed(ty, bits))
    }

    #[test]
    fn bounds_hold_every_result() {
        use Opcode::*;
        let mut random = fastrand::Rng::with_seed(3);
        let opcodes = [
            Iadd, Isub, Imul, Ishl, Ushr, Sshr, Band, Bor, Bxor, Smin, Smax, Umin, Umax, UsubSat,
            Umulhi, Udiv, Urem, Sdiv, Srem, Icmp, Iabs, Popcnt, Uextend, Sextend, Ireduce,
        ];
        for _ in 0..100_000 {
            let ty = random.choice([Type::I1, Type::I8, Type::I32, Type::I64]).unwrap();
            let (opcode, condition) =
                (random.choice(opcodes).unwrap(), random.choice(IntCC::ALL).unwrap());
            let result = match opcode {
                Uextend | Sextend if ty != Type::I64 => Type::I64,
                Ireduce if ty.bits() > 8 => Type::I8,
                Uextend | Sextend | Ireduce => continue,
                Icmp => Type::I1,
                _ => ty,
            };
            let ((xs, x), (ys, y)) = (sample(&mut random, ty), sample(&mut random, ty));
            let (bounds, flags) = match opcode {
                Icmp => match x.compare(condition, y, ty) {
                    Some(truth) => (Bounds::exactly(result, truth.into()), Flags::NONE),
                    None => continue,
                },
                Iabs | Popcnt | Uextend | Sextend | Ireduce => {
                    (unary(opcode, result, ty, x), Flags::NONE)
                }
                _ => binary(opcode, ty, x, y),
            };
            let (immediate, mode) = (condition as u64, Mode::default());
            let plain =
                Operation { opcode, immediate, flags: Flags::NONE, operand: ty, result, mode };
            for (a, b) in xs.into_iter().zip(ys) {
                let operands = [a.into(), b.into(), 0];
                let Some(value) = plain.evaluate(operands) else { continue };
                assert!(holds(bounds, result, value as u64), "{opcode:?} {ty} {a} {b} {x:?} {y:?}");
                assert_eq!(Operation { flags, ..plain }.evaluate(operands), Some(value));
            }
        }
    }
}
