//! Statements that only compute.

use super::Generator;
use super::choices::Choices;
use crate::ir::{
    Access, Axis, ByteFloat, Combine, Element, Flags, FloatCC, FunctionKind, Immediate, IntCC,
    Opcode, Shape, Type, Value, eval,
};
use crate::isa::Op;
use crate::legalize::emit::{Emit, Values};

use Opcode::*;

const COMMON: [Opcode; 14] =
    [Iadd, Isub, Imul, Band, Bor, Bxor, Ishl, Ushr, Sshr, Icmp, Select, Uextend, Sextend, Ireduce];

const FLOAT_FLAGS: [Flags; 8] = [
    Flags::NO_NAN,
    Flags::NO_INFINITY,
    Flags::NO_SIGNED_ZERO,
    Flags::RECIPROCAL,
    Flags::CONTRACT,
    Flags::APPROXIMATE,
    Flags::REASSOCIATE,
    Flags::RELAXED,
];

/// What may be contracted throughout a program, and how often.
pub(super) const CONTRACTED: [(&[Opcode], u32); 4] =
    [(&[], 8), (&[Fmul, Fma], 4), (&[Fadd, Fsub], 3), (&[Fdemote], 1)];

/// The opcodes for one program: a few of any kind, and often the common ones.
pub(super) fn favourites(choices: &mut Choices<'_, '_>, focus: &[Opcode]) -> Vec<Opcode> {
    let computes = |&opcode: &Opcode| eval::knows(opcode) && !matches!(opcode, Dot | PtrAdd);
    let all: Vec<_> = Opcode::ALL.into_iter().filter(computes).chain([Bitcast, Freeze]).collect();
    let focus: Vec<_> = focus.iter().copied().filter(|opcode| all.contains(opcode)).collect();
    let from = if focus.is_empty() { &all } else { &focus };
    let count = choices.pick(&[3, 8, 32]);
    let mut opcodes: Vec<_> = (0..count).map(|_| choices.pick(from)).collect();
    opcodes.extend((0..choices.pick(&[0, 4, 12])).map(|_| choices.pick(&COMMON)));
    opcodes
}

impl Generator<'_, '_> {
    pub(super) fn operation(&mut self) {
        let opcode = self.choices.pick(&self.opcodes);
        let result = match opcode {
            Bitcast => return self.reinterpretation(),
            Fadd | Fsub | Fdemote if self.choices.percent(30) => self.rounded_twice(opcode),
            Uextend | Sextend | Ireduce | Fpromote | Fdemote => self.change_of_width(opcode),
            FcvtFromSint | FcvtFromUint | FcvtToSint | FcvtToUint | FcvtToSintSat
            | FcvtToUintSat => self.conversion(opcode),
            FromByteFloat | ToByteFloats => return self.byte_float(opcode),
            Exp2 | Log2 | RcpApprox | RsqApprox | SqrtApprox | Exp2Approx | Log2Approx
            | SinTurns | CosTurns => self.approximation(opcode),
            Fmuladd => return self.float_chain(),
            Fdiv | Sqrt if self.choices.percent(30) => self.approximation(opcode),
            _ => self.by_signature(opcode),
        };
        self.offer(result);
    }

    /// An instruction whose declared shapes give its types.
    fn by_signature(&mut self, opcode: Opcode) -> Value {
        let info = opcode.info();
        let admits = |ty: Type| {
            info.class.admits(ty, ty) && (opcode != Bswap || ty.lane_bits().is_multiple_of(8))
        };
        let t =
            self.type_where(admits, if info.class == Shape::Float { Type::F32 } else { Type::I32 });
        let mut operands = Values::new();
        for shape in info.operands {
            let lanewise = *shape == Shape::Condition && self.choices.percent(50);
            let ty = if lanewise { t.with_lane(Type::I1) } else { shape.resolve(t).unwrap_or(t) };
            operands.push(self.operand(ty));
        }
        let immediate = match opcode {
            Icmp => self.choices.pick(&IntCC::ALL).to_bits(),
            Fcmp => self.choices.pick(&FloatCC::ALL).to_bits(),
            _ => 0,
        };
        self.guard(opcode, &mut operands);
        let flags = if self.choices.percent(25) {
            self.promise(opcode, &mut operands)
        } else {
            Flags::NONE
        };
        self.flagged(opcode, info.result.resolve(t).unwrap_or(t), immediate, &operands, flags)
    }

    fn replace_if(&mut self, condition: Value, x: &mut Value, replacement: u64) {
        let replacement = self.constant(self.ty(*x), replacement);
        *x = self.select(condition, replacement, *x);
    }

    /// Changes the operands for which the result is unspecified.
    pub(super) fn guard(&mut self, opcode: Opcode, operands: &mut [Value]) {
        let ty = self.ty(operands[0]);
        let width = u64::from(ty.lane_bits());
        match (opcode, operands) {
            (Udiv | Urem | Sdiv | Srem, [x, y]) => {
                let is_zero = self.compare_constant(IntCC::Eq, *y, 0);
                self.replace_if(is_zero, y, 1);
                if matches!(opcode, Sdiv | Srem) {
                    let zero = self.constant(ty, 0);
                    let is_least = self.op(SsubOverflows, ty.with_lane(Type::I1), &[zero, *x]);
                    let negates = self.compare_constant(IntCC::Eq, *y, u64::MAX);
                    let overflows = self.binary(Band, is_least, negates);
                    self.replace_if(overflows, x, 0);
                }
            }
            (Ishl | Ushr | Sshr, [_, amount]) if !matches!(width, 32 | 64) => {
                let limit = if width.is_power_of_two() { Band } else { Umin };
                *amount = self.binary_constant(limit, *amount, width - 1);
            }
            (Fcopysign, [_, sign]) => *sign = self.shown(*sign),
            (Ldexp, [_, exponent]) if self.choices.percent(70) => {
                *exponent = self.binary_constant(Sshr, *exponent, 24);
            }
            (DivFixup, [quotient, y, x]) => *quotient = self.binary(Fdiv, *x, *y),
            _ => {}
        }
    }

    /// Picks a flag, and changes the operands so that it holds.
    fn promise(&mut self, opcode: Opcode, operands: &mut [Value]) -> Flags {
        let ty = self.ty(operands[0]);
        let (test, signed) = (ty.with_lane(Type::I1), self.choices.percent(50));
        let wrap = if signed { Flags::NSW } else { Flags::NUW };
        let (flag, broken) = match (opcode, &*operands) {
            (Iadd, both) => {
                (wrap, self.op(if signed { SaddOverflows } else { UaddOverflows }, test, both))
            }
            (Imul, both) => {
                (wrap, self.op(if signed { SmulOverflows } else { UmulOverflows }, test, both))
            }
            (Isub, both) if signed => (wrap, self.op(SsubOverflows, test, both)),
            (Isub, &[x, y]) => (wrap, self.compare(IntCC::Ult, x, y)),
            (Ishl | Ushr | Sshr, &[x, amount]) => {
                let right = if signed { Sshr } else { Ushr };
                let (first, second) = if opcode == Ishl { (Ishl, right) } else { (opcode, Ishl) };
                let moved = self.binary(first, x, amount);
                operands[0] = self.binary(second, moved, amount);
                return if opcode == Ishl { wrap } else { Flags::EXACT };
            }
            (Udiv | Sdiv, &[x, y]) => {
                let rest = self.binary(if opcode == Udiv { Urem } else { Srem }, x, y);
                operands[0] = self.binary(Isub, x, rest);
                return Flags::EXACT;
            }
            (Bor, &[x, y]) => {
                let common = self.binary(Band, x, y);
                operands[0] = self.binary(Bxor, x, common);
                return Flags::DISJOINT;
            }
            (Clz | Ctz, &[x]) => {
                operands[0] = self.binary_constant(Umax, x, 1);
                return Flags::NON_ZERO;
            }
            (Fmin | Fmax | Fminimum | Fmaximum | Fcmp, &[x, y]) => {
                operands.copy_from_slice(&[self.shown(x), self.shown(y)]);
                return Flags::NO_NAN;
            }
            _ => return Flags::NONE,
        };
        self.replace_if(broken, &mut operands[1], 0);
        flag
    }

    fn change_of_width(&mut self, opcode: Opcode) -> Value {
        let floats = matches!(opcode, Fpromote | Fdemote);
        let first =
            if floats { self.float_type() } else { self.type_where(Type::is_int, Type::I32) };
        let differs = |ty: Type| {
            let fits = ty.lane_bits() * first.lanes() <= 512;
            fits && ty.is_float() == floats && ty.lane_bits() != first.lane_bits()
        };
        let otherwise = match (floats, first.lane_bits()) {
            (true, 32) => Type::F16,
            (true, _) => Type::F32,
            (false, 32) => Type::I16,
            (false, _) => Type::I32,
        };
        let mut types = [first, first.with_lane(self.type_where(differs, otherwise))];
        types.sort_by_key(|ty| ty.bits());
        let [from, to] =
            if matches!(opcode, Ireduce | Fdemote) { [types[1], types[0]] } else { types };
        let (mut x, mut flags) = (self.value(from), Flags::NONE);
        if self.choices.percent(15) {
            (x, flags) = match opcode {
                Uextend => (self.binary_constant(Smax, x, 0), Flags::NON_NEGATIVE),
                Fdemote => (self.shown(x), Flags::NO_NAN),
                _ => (x, flags),
            };
        }
        self.flagged(opcode, to, 0, &[x], flags)
    }

    fn conversion(&mut self, opcode: Opcode) -> Value {
        let float = self.float_type();
        let fits = |ty: Type| ty.is_int() && ty.lane_bits() * float.lanes() <= 512;
        let integer = float.with_lane(self.type_where(fits, Type::I32));
        if matches!(opcode, FcvtFromSint | FcvtFromUint) {
            let x = self.value(integer);
            return self.op(opcode, float, &[x]);
        }
        let mut x = self.value(float);
        if matches!(opcode, FcvtToSint | FcvtToUint) {
            if opcode == FcvtToUint {
                x = self.op(Fabs, float, &[x]);
            }
            let limit = 2f64.powi(integer.lane_bits() as i32 - i32::from(opcode == FcvtToSint));
            let (limit, magnitude) =
                (self.float_constant(float, limit), self.op(Fabs, float, &[x]));
            let outside = self.compare_floats(FloatCC::Uge, magnitude, limit);
            self.replace_if(outside, &mut x, 0);
        }
        self.op(opcode, integer, &[x])
    }

    fn reinterpretation(&mut self) {
        let from = self.usual_type();
        let lane = self.usual_type().lane();
        let cut =
            |lane: Type| lane.by(from.bits() / lane.bits()).filter(|ty| ty.bits() == from.bits());
        let to = cut(lane).or(Type::int(from.bits())).unwrap_or(from.as_int());
        let x = self.value(from);
        let x = self.shown(x);
        let cast = self.op(Bitcast, to, &[x]);
        self.offer_bits(cast);
    }

    pub(super) fn byte_float(&mut self, opcode: Opcode) {
        if !Op::VCvtF32Fp8.exists_on(&self.program.target) {
            return;
        }
        let format = self.choices.pick(&[Element::Fp8, Element::Bf8]);
        let (word, position) = (self.value(Type::I32), self.choices.between(0, 3) as u8);
        let result = if opcode == FromByteFloat {
            self.with(opcode, Type::F32, ByteFloat { format, position }, &[word])
        } else {
            let [low, high] = [(); 2].map(|()| {
                let [least, most] =
                    [-200.0, 200.0].map(|bound| self.float_constant(Type::F32, bound));
                let x = self.value(Type::F32);
                self.op(Fmedian, Type::F32, &[x, least, most])
            });
            self.with(
                opcode,
                Type::I32,
                ByteFloat { format, position: position & 1 },
                &[low, high, word],
            )
        };
        self.offer_bits(result);
    }

    pub(super) fn float_flags(&mut self) -> Flags {
        let chance = self.choices.pick(&[0, 30, 70, 100]);
        let chosen = FLOAT_FLAGS.into_iter().filter(|_| self.choices.percent(chance));
        chosen.fold(Flags::NONE, Flags::with)
    }

    /// An operation that need not be correctly rounded, where its result is exact.
    fn approximation(&mut self, opcode: Opcode) -> Value {
        let has_f64 = matches!(opcode, Fdiv | Sqrt | RcpApprox | RsqApprox | SqrtApprox);
        let ty =
            self.type_where(|ty| ty.is_float() && (has_f64 || ty.lane() != Type::F64), Type::F32);
        let (mut small, mut flags) = (self.tame(ty), self.float_flags());
        let exponent = self.op(FcvtToSint, ty.with_lane(Type::I32), &[small]);
        let (mut exponent, one) =
            (self.binary(Iadd, exponent, exponent), self.float_constant(ty, 1.0));
        // These keep denormals, which the hardware's approximations do not.
        if matches!(opcode, Exp2 | Log2 | Sqrt)
            && ty.lane() == Type::F32
            && !self.attributes.flush_f32_denormals
            && self.choices.percent(40)
        {
            let lower = self.choices.pick(&[124, 136]);
            let distance = self.float_constant(ty, lower.into());
            small = self.binary(Fsub, small, distance);
            exponent = self.binary_constant(Isub, exponent, lower as u64);
            flags = self.choices.pick(&[Flags::NONE, Flags::RELAXED]);
        }
        let power = self.op(Ldexp, ty, &[one, exponent]);
        let operands: &[Value] = match opcode {
            Exp2 | Exp2Approx => &[small],
            Fdiv => &[self.choices.pick(&[small, one]), power],
            SinTurns | CosTurns => {
                let quarter = self.float_constant(ty, 0.25);
                &[self.binary(Fmul, small, quarter)]
            }
            _ => &[power],
        };
        let result = self.flagged(opcode, ty, 0, operands, flags);
        self.unsigned_zero(result)
    }

    /// Float operations with any flags, on numbers so small that every order gives one result.
    pub(super) fn float_chain(&mut self) {
        let (ty, flags) = (self.float_type(), self.float_flags());
        let operand = |this: &mut Self| {
            let narrow = ty.with_lane(Type::F16);
            match this.choices.between(0, 7) {
                0 => {
                    let constant = this.choices.pick(&[0.0, 1.0, -1.0, 2.0, 4.0, 3.0]);
                    this.float_constant(ty, constant)
                }
                1 if ty.lane_bits() > 16 => {
                    let x = this.tame(narrow);
                    this.op(Fpromote, ty, &[x])
                }
                choice => {
                    let x = this.tame(ty);
                    [Fneg, Fabs].get(choice as usize % 4).map_or(x, |&op| this.op(op, ty, &[x]))
                }
            }
        };
        let mut result = operand(self);
        for _ in 0..self.choices.between(1, 2) {
            let opcode =
                self.choices.pick(&[Fmul, Fmul, Fadd, Fadd, Fsub, Fmuladd, Fma, Fmin, Fmax]);
            let mut operands: Values =
                opcode.info().operands[1..].iter().map(|_| operand(self)).collect();
            operands.insert(self.choices.between(0, operands.len() as u32) as usize, result);
            result = self.flagged(opcode, ty, 0, &operands, flags);
        }
        let result = self.unsigned_zero(result);
        self.offer(result);
    }

    /// An operation on a product, where it shows whether the product was rounded first.
    fn rounded_twice(&mut self, opcode: Opcode) -> Value {
        let ty = if opcode == Fdemote { Type::F32 } else { self.float_type() };
        let [x, y] = [(); 2].map(|()| self.value(ty));
        if opcode == Fdemote {
            // The sum lies just off the middle between two `f16`s, and rounds to it.
            let (middle, tiny) = (1.0 + 2f64.powi(-11), 2f64.powi(-40));
            let [middle, tiny] = [middle, tiny].map(|it| self.float_constant(ty, it));
            let sum = self.op(Fma, ty, &[x, tiny, middle]);
            return self.op(Fdemote, Type::F16, &[sum]);
        }
        // The compiler cannot tell that this is the same product, so it keeps the two apart.
        let (never, other) = (self.never(), self.value(ty));
        let again = self.select(never, other, x);
        let mut same = self.binary(Fmul, again, y);
        if opcode == Fadd {
            same = self.op(Fneg, ty, &[same]);
        }
        let mut operands = [self.binary(Fmul, x, y), self.select(never, other, same)];
        operands.rotate_left(self.choices.between(0, 1) as usize);
        self.op(opcode, ty, &operands)
    }

    /// A reduction that applies to the type.
    pub(super) fn reduction(&mut self, ty: Type) -> Combine {
        use Combine::*;
        let integers = [Add, And, Or, Xor, Smin, Smax, Umin, Umax, Mul];
        let floats = [Fadd, Fmul, Fmin, Fmax, Fminimum, Fmaximum];
        self.choices.pick(if ty.is_float() { &floats } else { &integers })
    }

    pub(super) fn lane_operation(&mut self) {
        let lane = self.usual_type().lane();
        let otherwise = self.choices.vector_of(lane);
        let ty = self.type_where(Type::is_vector, otherwise);
        let (x, index) = (self.value(ty), self.index(ty.lanes().next_power_of_two()));
        let index = self.binary_constant(Umin, index, (ty.lanes() - 1).into());
        let result = match self.choices.between(0, 5) {
            0 => {
                let how = self.reduction(ty);
                self.with(ReduceLanes, ty.lane(), how, &[x])
            }
            1 | 2 => {
                let lane = self.operand(ty.lane());
                self.op(InsertLane, ty, &[x, lane, index])
            }
            3 => {
                let y = self.value(ty);
                let both = [self.lanes(x), self.lanes(y)].concat();
                let shuffled: Values = (0..ty.lanes()).map(|_| self.choices.pick(&both)).collect();
                self.vector(&shuffled)
            }
            _ => self.op(ExtractLane, ty.lane(), &[x, index]),
        };
        self.offer(result);
    }

    pub(super) fn grid_query(&mut self) {
        let axis = self.choices.pick(&Axis::ALL);
        let queries = [WorkitemId, WorkgroupId, WorkgroupSize, WorkgroupCount, LaneId, WaveSize];
        let addresses = [ArgumentsAddr, HiddenArgumentsAddr, DispatchAddr, QueueAddr, DispatchId];
        let opcode = self.choices.pick(&[&queries[..], &addresses].concat());
        let result = match opcode {
            LaneId | WaveSize => self.op(opcode, Type::I32, &[]),
            ArgumentsAddr if self.func().attributes.kind != FunctionKind::Kernel => return,
            // The seed, a count of workgroups, and the size of the grid.
            ArgumentsAddr | HiddenArgumentsAddr | DispatchAddr => {
                let offset = if opcode == ArgumentsAddr { 8 } else { 4 * axis as i32 };
                let offset = offset + if opcode == DispatchAddr { 12 } else { 0 };
                let base = self.op(opcode, Type::PTR_CONSTANT, &[]);
                self.with(Load, Type::I32, Access { offset, ..Access::of(Type::I32) }, &[base])
            }
            QueueAddr | DispatchId => {
                let ty = if opcode == QueueAddr { Type::PTR_CONSTANT } else { Type::I64 };
                let varying = self.op(opcode, ty, &[]);
                let bits = self.bitcast(Type::I64, varying);
                return self.observe(bits);
            }
            _ => self.with(opcode, Type::I32, axis, &[]),
        };
        self.offer(result);
    }
}
