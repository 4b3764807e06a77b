//! Loop counters and array indices, as compilers of real kernels write them.
//!
//! The generator knows the range of each, though the compiler often cannot. So it can set just the
//! flags that hold, and let the other sums wrap.

use super::memory::ROW;
use super::{Generator, Shared};
use crate::fuzz::Input;
use crate::ir::{
    Access, AddressSpace, Flags, FunctionKind, GlobalData, IntCC, Opcode, Parameter, Type, Value,
};
use crate::legalize::emit::Emit;

use Opcode::*;

/// The bytes of the array that indices mostly read.
const ARRAY: u32 = 2048;

/// Where ranges start: mostly near 0, else near where 32 bits wrap.
const ORIGINS: [(i64, u32); 8] = [
    (0, 12),
    (5, 2),
    (-3, 3),
    (-1000, 1),
    (1 << 30, 1),
    ((1 << 31) - 40, 1),
    (1 << 31, 1),
    ((1 << 32) - 40, 1),
];

/// An integer that lies from `low` to `low + span`, wrapping as its type does.
#[derive(Clone, Copy)]
pub(super) struct Ranged {
    value: Value,
    bits: u32,
    low: i128,
    span: i128,
}

impl Ranged {
    /// The least and greatest values as signed or as unsigned, unless the range wraps between them.
    fn bounds(self, is_signed: bool) -> Option<[i128; 2]> {
        let (period, least) = (1 << self.bits, -i128::from(is_signed) << (self.bits - 1));
        let low = (self.low - least).rem_euclid(period);
        (low + self.span < period).then_some([least + low, least + low + self.span])
    }

    /// Whether some numbers all fit the type.
    fn holds(self, is_signed: bool, numbers: &[i128]) -> bool {
        let least = -i128::from(is_signed) << (self.bits - 1);
        numbers.iter().all(|number| (least..least + (1 << self.bits)).contains(number))
    }
}

/// How a loop counts.
pub(super) struct Counter {
    /// The first value, with a range that covers all the others.
    start: Ranged,
    step: i64,
    limit: Value,
    condition: IntCC,
}

impl Counter {
    pub(super) fn first(&self) -> Value {
        self.start.value
    }

    pub(super) fn at(&self, value: Value) -> Ranged {
        Ranged { value, ..self.start }
    }
}

impl Generator<'_, '_> {
    /// `x`, with nothing known of it to the compiler.
    pub(super) fn opaque(&mut self, x: Value) -> Value {
        let zero = self.binary_constant(Bxor, self.frame.seed, self.program.seed.into());
        let zero = match self.ty(x).bits() {
            33.. => self.op(Sextend, self.ty(x), &[zero]),
            _ => self.resize(self.ty(x), zero),
        };
        self.binary(Bxor, x, zero)
    }

    fn exactly(&mut self, ty: Type, number: i64) -> Ranged {
        let value = self.constant(ty, number as u64);
        Ranged { value, bits: ty.bits(), low: number.into(), span: 0 }
    }

    fn sometimes_opaque(&mut self, x: Ranged, percent: u32) -> Ranged {
        if self.choices.percent(percent) { Ranged { value: self.opaque(x.value), ..x } } else { x }
    }

    /// A sum, a difference, or a product or shift by a constant, often with the flags that hold.
    fn ranged(&mut self, opcode: Opcode, x: Ranged, y: Ranged) -> Ranged {
        let ends = |[a, b]: [i128; 2], [c, d]: [i128; 2]| match opcode {
            Iadd => [a + c, b + d],
            Isub => [a - d, b - c],
            Ishl => [a << c, b << c],
            _ => [a.saturating_mul(c), b.saturating_mul(c)],
        };
        let mut flags = Flags::NONE;
        for (is_signed, flag) in [(true, Flags::NSW), (false, Flags::NUW)] {
            let exact = x.bounds(is_signed).zip(y.bounds(is_signed)).map(|(x, y)| ends(x, y));
            if exact.is_some_and(|ends| x.holds(is_signed, &ends)) && self.choices.percent(70) {
                flags = flags.with(flag);
            }
        }
        let [a, b] = ends([x.low, x.low + x.span], [y.low, y.low + y.span]);
        let value = self.flagged(opcode, self.ty(x.value), 0, &[x.value, y.value], flags);
        Ranged { value, bits: x.bits, low: (a.min(b) as i64).into(), span: (a - b).abs() }
    }

    fn ranged_by(&mut self, opcode: Opcode, x: Ranged, number: i64) -> Ranged {
        let y = self.exactly(self.ty(x.value), number);
        self.ranged(opcode, x, y)
    }

    /// The same number in another type, as signed or as unsigned, if its range stays in one piece.
    fn converted(&mut self, x: Ranged, ty: Type) -> Option<Ranged> {
        if ty.bits() <= x.bits {
            return Some(Ranged { value: self.resize(ty, x.value), bits: ty.bits(), ..x });
        }
        let prefers_sign = self.choices.percent(60);
        let mut ways = [prefers_sign, !prefers_sign].into_iter();
        let (is_signed, [low, _]) = ways.find_map(|way| Some((way, x.bounds(way)?)))?;
        let is_positive = !is_signed && x.bounds(true).is_some_and(|[low, _]| low >= 0);
        let flags =
            if is_positive && self.choices.percent(50) { Flags::NON_NEGATIVE } else { Flags::NONE };
        let value =
            self.flagged(if is_signed { Sextend } else { Uextend }, ty, 0, &[x.value], flags);
        Some(Ranged { value, bits: ty.bits(), low, span: x.span })
    }

    /// A counter of a loop around, a small number for each lane or for all, or a constant.
    fn term(&mut self, ty: Type, most: i128) -> Ranged {
        let counters: Vec<_> =
            self.frame.counters.iter().copied().filter(|it| it.span <= most).collect();
        if !counters.is_empty() && self.choices.percent(60) {
            let counter = self.choices.pick(&counters);
            if let Some(counter) = self.converted(counter, ty) {
                return counter;
            }
        }
        let origin = self.choices.weighted(&ORIGINS);
        let mut term = self.exactly(ty, origin);
        if most >= 3 && self.choices.percent(75) {
            let small = self.index(4);
            let small = Ranged { value: self.resize(ty, small), low: 0, span: 3, ..term };
            term = if origin == 0 { small } else { self.ranged(Iadd, small, term) };
        }
        self.sometimes_opaque(term, 50)
    }

    /// Terms that are scaled and summed, with a span of at most `most`.
    fn expression(&mut self, ty: Type, most: i128, depth: u32) -> Ranged {
        let counts_bytes = self.frame.counters.last().is_some_and(|counter| counter.bits == 8);
        let factor = self.choices.pick(&[2, 2, 3, 4, 8, -1, -2]);
        match self.choices.between(0, if depth == 0 { 0 } else { 7 }) {
            _ if most >= 255 && self.choices.percent(if counts_bytes { 80 } else { 10 }) => {
                self.wrapping_byte(ty)
            }
            1..=3 => {
                let x = self.expression(ty, most / 2, depth - 1);
                let y = self.expression(ty, most - x.span, depth - 1);
                let opcode = self.choices.pick(&[Iadd, Iadd, Iadd, Isub]);
                self.ranged(opcode, x, y)
            }
            4 | 5 => {
                let x = self.expression(ty, most / i128::from(factor).abs(), depth - 1);
                self.scaled(x, factor)
            }
            6 if most >= 1 => {
                let x = self.expression(ty, (most - 1) / 2, depth - 1);
                let (x, bit) = (self.ranged_by(Ishl, x, 1), self.index(2));
                let operands = [x.value, self.resize(ty, bit)];
                let value = self.flagged(Bor, ty, 0, &operands, Flags::DISJOINT);
                Ranged { value, span: x.span + 1, ..x }
            }
            7 => {
                let other = self.choices.pick(&[Type::I32, Type::I32, Type::I16, Type::I64]);
                let x = self.expression(other, most, depth - 1);
                self.converted(x, ty).unwrap_or_else(|| self.term(ty, most))
            }
            _ => self.term(ty, most),
        }
    }

    /// A byte may wrap anywhere, and still stay inside a large array.
    fn wrapping_byte(&mut self, ty: Type) -> Ranged {
        let x = self.frame.counters.last().copied().unwrap_or_else(|| self.term(Type::I32, 3));
        let x = Ranged { value: self.resize(Type::I8, x.value), bits: 8, ..x };
        let distance = self.choices.pick(&[0, 100, 120, -10, -30]);
        let x = self.ranged_by(Iadd, x, distance);
        let (extension, low) = self.choices.pick(&[(Uextend, 0), (Sextend, -128)]);
        let value = self.op(extension, ty, &[x.value]);
        Ranged { value, bits: ty.bits(), low, span: 255 }
    }

    fn scaled(&mut self, x: Ranged, factor: i64) -> Ranged {
        match factor {
            1 => x,
            2.. if factor.count_ones() == 1 && self.choices.percent(50) => {
                self.ranged_by(Ishl, x, factor.ilog2().into())
            }
            _ => self.ranged_by(Imul, x, factor),
        }
    }

    /// An array that nothing writes: an argument of the kernel, or a variable.
    fn input_array(&mut self) -> Value {
        self.shared(Shared::Input, |this| {
            let bytes: Vec<_> = (0..ARRAY).map(|at| ((at * 37 + at / 7) % 119) as u8).collect();
            if this.func().attributes.kind == FunctionKind::Kernel && this.choices.percent(70) {
                this.program.inputs.push(Input::Array(Type::I32, bytes));
                let [no_alias, read_only] = [(); 2].map(|()| this.choices.percent(50));
                let declared = Parameter { no_alias, read_only, ..Parameter::default() };
                return this.parameter(Type::PTR_GLOBAL, declared);
            }
            let globals = &mut this.program.module.globals;
            let array = globals.push(GlobalData {
                name: format!("array{}", globals.len()),
                space: this.choices.pick(&[AddressSpace::Constant, AddressSpace::Global]),
                bytes: ARRAY.into(),
                align: 4,
                initializer: bytes,
                ..GlobalData::default()
            });
            this.address_of(array)
        })
    }

    /// Accesses to neighbouring elements of an array, at an index that is worked out.
    pub(super) fn indexed_access(&mut self) {
        let ty = self.type_where(|ty| matches!(ty.bits(), 8 | 16 | 32 | 64 | 128), Type::I32);
        let (size, is_own) = (i64::from(ty.bytes()), self.choices.percent(35));
        let pointer = self.pointer_type();
        let (base, bytes) =
            if is_own { (self.value(pointer), ROW) } else { (self.input_array(), ARRAY) };
        let count = self.choices.pick(&[1, 1, 2, 3, 4]);
        let most = i128::from(i64::from(bytes) / size - count);
        let narrow = self.choices.pick(&[Type::I32, Type::I32, Type::I32, Type::I64]);
        let outer = self.choices.percent(40).then(|| self.expression(narrow, most / 2, 2));
        let inner = self.expression(narrow, most - outer.map_or(0, |outer| outer.span), 3);
        let stores = is_own && self.choices.percent(50);
        for neighbour in 0..count {
            let index = if neighbour == 0 { inner } else { self.ranged_by(Iadd, inner, neighbour) };
            let (mut address, mut low, mut stays) = (base, -neighbour * size, true);
            for index in outer.into_iter().chain([index]) {
                let Some(offset) = self.byte_offset(index, size, self.ty(base).as_int()) else {
                    return;
                };
                low = low.wrapping_add(offset.low as i64);
                stays &= offset.low == 0;
                let flags = if stays { Flags::NSW } else { Flags::NONE };
                address = self.flagged(PtrAdd, self.ty(base), 0, &[address, offset.value], flags);
            }
            let mut access = Access::of(ty);
            match i32::try_from(low.wrapping_neg()) {
                Ok(offset) if self.choices.percent(60) => access.offset = offset,
                _ => {
                    let back = self.exactly(self.ty(base).as_int(), low.wrapping_neg());
                    let back = self.sometimes_opaque(back, 30);
                    address = self.binary(PtrAdd, address, back.value);
                }
            }
            if stores {
                let value = self.stored_value(ty);
                let store = self.with(Store, Type::VOID, access, &[value, address]);
                self.optional(store);
            } else {
                let loaded = self.with(Load, ty, access, &[address]);
                self.offer_loaded(loaded);
            }
        }
    }

    /// Scales an index before or after it is widened.
    fn byte_offset(&mut self, index: Ranged, size: i64, ty: Type) -> Option<Ranged> {
        let (before, after) = if self.choices.percent(30) { (size, 1) } else { (1, size) };
        let index = self.scaled(index, before);
        let index = self.converted(index, ty)?;
        Some(self.scaled(index, after))
    }

    /// A counter for a few trips, or a long, fixed count. If `together`, all lanes make as many.
    pub(super) fn counter(&mut self, together: bool, is_long: bool) -> Counter {
        use IntCC::*;
        let types = [
            (Type::I32, 12),
            (Type::I64, 3),
            (Type::I16, 1),
            (Type::I8, if is_long { 6 } else { 1 }),
        ];
        let ty = self.choices.weighted(&types);
        let step = self.choices.weighted(&[(1, 10), (2, 2), (3, 1), (4, 1), (-1, 3), (-2, 1)]);
        let (trips, most) = match self.choices.between(0, 2) {
            choice if is_long || choice == 0 => {
                let trips = self.choices.between(0, if is_long { 100 } else { 5 });
                (self.constant(Type::I32, trips.into()), trips)
            }
            _ if together => (self.binary_constant(Band, self.frame.seed, 3), 3),
            _ => (self.index(4), 3),
        };
        let origin = self.choices.weighted(&ORIGINS);
        let origin = origin.wrapping_sub(if step < 0 && origin == 0 { step * 48 } else { 0 });
        let first = self.exactly(ty, origin);
        let mut start = self.sometimes_opaque(first, 15).value;
        // As in a loop that lanes share out, each may start further on.
        let staggered = !together && !is_long && self.choices.percent(20);
        if staggered {
            let ahead = self.binary_constant(Band, self.frame.thread, 3);
            let ahead = self.resize(ty, ahead);
            start = self.binary(if step < 0 { Isub } else { Iadd }, start, ahead);
        }
        let reach = i128::from(step.abs() * i64::from(most + 2) + 3);
        let low = i128::from(origin) - if step < 0 { reach } else { 0 };
        let mut start = Ranged { value: start, bits: ty.bits(), low, span: reach };
        let (mut conditions, mut end) = (Vec::new(), origin);
        for (is_signed, up, down) in
            [(true, [Slt, Slt, Sle], [Sgt, Sgt, Sge]), (false, [Ult, Ult, Ule], [Ugt, Ugt, Uge])]
        {
            conditions.extend(
                start.bounds(is_signed).iter().flat_map(|_| if step < 0 { down } else { up }),
            );
        }
        conditions.extend((!staggered || conditions.is_empty()).then_some(Ne));
        let condition = self.choices.pick(&conditions);
        if condition == Ne {
            // The test may come after the first step, and the counter must meet the limit.
            end += step;
            start.value = if staggered { first.value } else { start.value };
        } else if self.choices.percent(30) {
            end +=
                step.signum() * i64::from(self.choices.between(0, step.unsigned_abs() as u32 - 1));
        }
        let trips = self.resize(ty, trips);
        let limit = match self.func().constant(trips) {
            Some(trips) => self.constant(ty, (end + step * trips as i64) as u64),
            None => {
                let distance = self.binary_constant(Imul, trips, step as u64);
                self.binary_constant(Iadd, distance, end as u64)
            }
        };
        Counter { start, step, limit, condition }
    }

    /// The counter's value on the next trip.
    pub(super) fn advance(&mut self, counter: &Counter, value: Value) -> Value {
        let subtracts = counter.step < 0 && self.choices.percent(50);
        let (opcode, step) = if subtracts { (Isub, -counter.step) } else { (Iadd, counter.step) };
        self.ranged_by(opcode, counter.at(value), step).value
    }

    /// Tests the counter, and says whether the loop goes on when the test holds or when it fails.
    pub(super) fn test_counter(&mut self, counter: &Counter, value: Value) -> (Value, bool) {
        let (mut condition, mut operands) = (counter.condition, [value, counter.limit]);
        if self.choices.percent(20) {
            (condition, operands) = (condition.swapped(), [counter.limit, value]);
        }
        let goes_on = self.choices.percent(60);
        let condition = if goes_on { condition } else { condition.inverted() };
        (self.compare(condition, operands[0], operands[1]), goes_on)
    }
}
