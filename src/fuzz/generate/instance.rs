//! Statements in the shape of a rule's pattern, so that a new rule is tested with no change here.
//!
//! A guard would spoil the shape. So the result goes straight to the output, where it is compared
//! only if the interpreter finds it specified. What a rule asks of its operands' ranges is met by
//! chance: they are often masked, shifted or extended.

use super::pattern::{self, Name, Pattern};
use super::{Generator, Reader};
use crate::coverage::RULES;
use crate::ir::{
    Flags, FloatCC, Immediate, ImmediateKind, IntCC, Opcode, Shape, Type, Value, eval,
};
use crate::legalize::emit::{Emit, Values};

use Opcode::*;

/// Patterns that one thing must match together.
type Demands<'p> = Vec<&'p Pattern>;

/// How floats are chosen.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Floats {
    Any,
    /// Small whole numbers, on which flags change nothing.
    Whole,
    /// Powers of 16, whose reciprocals, roots and logarithms are exact.
    Powers,
}

struct Instance<'g, 'a, 'u> {
    generator: &'g mut Generator<'a, 'u>,
    values: Vec<(Name, Value)>,
    types: Vec<(Name, Type)>,
    /// The numbers in the rule, and those chosen so far.
    numbers: Vec<u64>,
    /// The shift that brings every integer to about as many bits as the rule mentions.
    bound: Option<Opcode>,
    /// The operands of the last test.
    tested: Option<[Value; 2]>,
    /// Whether its floats may be square roots, which are only powers of 4.
    has_roots: bool,
    floats: Floats,
    float_flags: Flags,
    uniformity: u32,
}

fn flatten<'p>(patterns: impl IntoIterator<Item = &'p Pattern>) -> Demands<'p> {
    let one = |pattern: &'p Pattern| match pattern {
        Pattern::Term("and", all) => flatten(all),
        _ => vec![pattern],
    };
    patterns.into_iter().flat_map(one).collect()
}

/// The arguments at one position of the terms with a name.
fn arguments_of<'p>(demands: &[&'p Pattern], name: &str, position: usize) -> Demands<'p> {
    let named = demands.iter().filter(|it| matches!(it, Pattern::Term(other, _) if *other == name));
    flatten(named.filter_map(|term| term.arguments().get(position)))
}

fn number(word: &str) -> Option<u64> {
    let hexadecimal = word.strip_prefix("0x").map(|digits| i128::from_str_radix(digits, 16));
    hexadecimal.unwrap_or_else(|| word.parse()).ok().map(|number| number as u64)
}

/// The words of some patterns, in the IR's spelling: `$I32` is `i32`, and `IntCC.Eq` is `eq`.
fn words(demands: &[&Pattern]) -> Vec<String> {
    let parts = demands.iter().flat_map(|demand| demand.parts());
    let names = parts.filter(|part| part.variable().is_none()).map(|part| match part {
        Pattern::Atom((word, _)) | Pattern::Term(word, _) => word.rsplit(['$', '.']).next(),
    });
    names.flatten().map(str::to_lowercase).collect()
}

fn computes(opcode: Opcode) -> bool {
    let particular = matches!(opcode, Dot | PtrAdd | FromByteFloat | ToByteFloats);
    eval::knows(opcode) && !particular || matches!(opcode, Bitcast | Freeze)
}

fn converts(opcode: Opcode, from: Type, to: Type) -> bool {
    match opcode {
        // Bits could become a signalling NaN.
        Bitcast => from.bits() == to.bits() && (from.is_float() || !to.is_float()),
        Uextend | Sextend | Fpromote => from.bits() < to.bits(),
        Ireduce | Fdemote => from.bits() > to.bits(),
        _ => true,
    }
}

impl Generator<'_, '_> {
    pub(super) fn rule_instance(&mut self) {
        // Other statements reach the rules that ask for little.
        let some = [(); 3].map(|()| self.choices.between(0, RULES.len() as u32 - 1) as usize);
        let hardest = some.into_iter().max_by_key(|&rule| pattern::difficulty(rule));
        let rule = self.aim.or(hardest).unwrap_or_default();
        for _ in 0..self.choices.between(1, 2) {
            self.instance_of(rule);
        }
    }

    fn instance_of(&mut self, rule: usize) {
        let pattern = pattern::leading_to(rule, &mut self.choices);
        let opcodes: Vec<_> = pattern.parts().into_iter().filter_map(Pattern::opcode).collect();
        let has = |some: &[Opcode]| some.iter().any(|opcode| opcodes.contains(opcode));
        let flagged = self.choices.percent(50) || self.attributes.flush_f32_denormals;
        let floats = if has(&[Exp2, Exp2Approx, SinTurns, CosTurns]) {
            Floats::Whole
        } else if has(&[Log2, Log2Approx, RcpApprox, RsqApprox, SqrtApprox, DivFixup])
            || flagged && has(&[Fdiv, Sqrt])
        {
            Floats::Powers
        } else if flagged || has(&[Fmuladd]) {
            Floats::Whole
        } else {
            Floats::Any
        };
        let mut instance = Instance {
            values: Vec::new(),
            types: Vec::new(),
            numbers: RULES[rule].words().filter_map(number).collect(),
            bound: (self.choices.percent(50)).then(|| self.choices.pick(&[Ushr, Sshr])),
            tested: None,
            has_roots: opcodes == [Fdiv],
            floats,
            float_flags: if flagged { self.float_flags() } else { Flags::NONE },
            uniformity: self.choices.pick(&[0, 0, 100, 100, 50]),
            generator: self,
        };
        let roots = pattern.arguments().iter().map(|root| flatten([root]));
        let roots = roots.filter(|root| root.iter().any(|it| it.opcode().is_some_and(computes)));
        let results: Values = roots.filter_map(|root| instance.value(&root, None)).collect();
        if results.is_empty() {
            self.operation();
        }
        for mut result in results {
            if self.ty(result).is_float() && flagged {
                result = self.unsigned_zero(result);
            } else if self.ty(result) == Type::I1 && self.choices.percent(50) {
                let [x, y] = [(); 2].map(|()| self.operand(Type::I32));
                result = self.select(result, x, y);
            }
            self.observe(result);
        }
    }
}

impl Instance<'_, '_, '_> {
    /// A type that fits some patterns for types, if they say anything.
    fn named_type(&mut self, demands: &[&Pattern]) -> Option<Type> {
        let known = |name| self.types.iter().find(|bound| bound.0 == name).map(|bound| bound.1);
        if let Some(ty) = demands.iter().filter_map(|it| it.variable()).find_map(known) {
            return Some(ty);
        }
        let (choices, words) = (&mut self.generator.choices, words(demands));
        let exact = words.iter().find_map(|word| word.parse().ok());
        exact.or_else(|| {
            let odd = choices.between(2, 127);
            words.iter().find_map(|word| match word.as_str() {
                "mask" => Some(Type::I1),
                "word" => Type::int(choices.pick(&[32, 32, 32, 32, 16, 8])),
                "pair" => Some(Type::I64),
                "double_word" => Type::int(choices.pick(&[64, 64, 128])),
                "held_in" => Type::int(choices.pick(&[8, 16, odd])),
                "over_64_bits" => Type::int(choices.pick(&[128, odd | 65])),
                "short_float" => Some(choices.pick(&[Type::F16, Type::BF16])),
                _ => None,
            })
        })
    }

    /// The patterns for a value's type.
    fn type_demands<'p>(demands: &[&'p Pattern]) -> Demands<'p> {
        let instructions = demands.iter().filter(|it| it.opcode().is_some());
        let own = flatten(instructions.filter_map(|it| it.arguments().first()));
        [own, arguments_of(demands, "type_of", 0)].concat()
    }

    fn bound(&self, demands: &[&Pattern]) -> Option<Value> {
        let known = |name| self.values.iter().find(|bound| bound.0 == name).map(|bound| bound.1);
        demands.iter().filter_map(|it| it.variable()).find_map(known)
    }

    /// The type that a value must have.
    fn stated_type(&mut self, demands: &[&Pattern]) -> Option<Type> {
        let bound = self.bound(demands).map(|value| self.generator.ty(value));
        bound.or_else(|| self.named_type(&Self::type_demands(demands)))
    }

    /// A value that matches, unless the types cannot be made to agree.
    fn value(&mut self, demands: &[&Pattern], wanted: Option<Type>) -> Option<Value> {
        if let Some(value) = self.bound(demands) {
            return wanted.is_none_or(|ty| ty == self.generator.ty(value)).then_some(value);
        }
        let ty = wanted.or_else(|| self.stated_type(demands));
        let opcode = demands.iter().rev().filter_map(|it| it.opcode()).find(|&it| computes(it));
        let value = match opcode {
            Some(opcode) => self.instruction(opcode, demands, ty)?,
            None => self.leaf(demands, ty?),
        };
        self.bind_type(demands, self.generator.ty(value));
        self.values.extend(demands.iter().filter_map(|it| Some((it.variable()?, value))));
        Some(value)
    }

    fn bind_type(&mut self, demands: &[&Pattern], ty: Type) {
        let names = Self::type_demands(demands).into_iter().filter_map(Pattern::variable);
        self.types.extend(names.map(|name| (name, ty)));
    }

    /// The result's type, and the type that the operands' shapes refer to.
    fn signature(
        &mut self,
        opcode: Opcode,
        operands: &[Demands<'_>],
        result: Option<Type>,
    ) -> Option<(Type, Type)> {
        let info = opcode.info();
        let is_conversion = info.result.is_class();
        let class = if is_conversion { info.operands[0] } else { info.class };
        let stated = match result {
            Some(ty) if info.result == Shape::T => Some(ty),
            _ => {
                let shaped = operands.iter().zip(info.operands);
                let mut typed = shaped.filter(|(_, shape)| is_conversion || **shape == Shape::T);
                typed.find_map(|(demands, _)| self.stated_type(demands))
            }
        };
        (0..24).find_map(|_| {
            let mut any = || self.generator.choices.any_type().lane();
            let (mut t, other) = (stated.unwrap_or_else(&mut any), any());
            t = result.filter(|_| stated.is_none()).map_or(t, |ty| ty.with_lane(t));
            let ty = result.or(info.result.resolve(t)).unwrap_or(t.with_lane(other));
            let fits = match opcode {
                BytePermute | PackTruncated => true,
                Bswap => t.lane_bits().is_multiple_of(8),
                Exp2 | Log2 | Exp2Approx | Log2Approx | SinTurns | CosTurns => {
                    t.lane() != Type::F64
                }
                Bitcast => converts(opcode, t, ty),
                _ => !is_conversion || converts(opcode, t, ty) && t.lanes() == ty.lanes(),
            };
            let is_typed = info.controlling_operand().is_some() || is_conversion;
            (fits && (!is_typed || class.admits(t, t)) && info.result.admits(ty, t))
                .then_some((ty, t))
        })
    }

    fn instruction(&mut self, op: Opcode, demands: &[&Pattern], ty: Option<Type>) -> Option<Value> {
        let info = op.info();
        let first = 1 + usize::from(!matches!(info.immediate, ImmediateKind::None));
        let patterns: Vec<_> = (0..info.operands.len())
            .map(|position| arguments_of(demands, info.name, first + position))
            .collect();
        if let Some(ty) = ty {
            self.bind_type(demands, ty);
        }
        let (ty, t) = self.signature(op, &patterns, ty)?;
        self.bind_type(demands, ty);
        let mut operands = Values::new();
        for (demands, shape) in patterns.iter().zip(info.operands) {
            operands.push(self.value(demands, Some(shape.resolve(t).unwrap_or(t)))?);
        }
        let named = words(&arguments_of(demands, info.name, 1));
        let generator = &mut *self.generator;
        let choices = &mut generator.choices;
        let immediate = match op {
            Icmp => (named.iter().find_map(|word| IntCC::from_word(word)))
                .unwrap_or(choices.pick(&IntCC::ALL))
                .to_bits(),
            Fcmp => (named.iter().find_map(|word| FloatCC::from_word(word)))
                .unwrap_or(choices.pick(&FloatCC::ALL))
                .to_bits(),
            _ => 0,
        };
        let promise = match op {
            Iadd | Isub | Imul | Ishl => choices.pick(&[Flags::NUW, Flags::NSW]),
            Bor => Flags::DISJOINT,
            Ushr | Sshr => Flags::EXACT,
            Clz | Ctz => Flags::NON_ZERO,
            _ => Flags::NONE,
        };
        let flags = match op {
            Select | Bitcast | Freeze | IsClass | FrexpExponent => Flags::NONE,
            Fdiv | Sqrt if self.floats != Floats::Powers => Flags::NONE,
            _ if ty.is_float() && t.is_float() || op == Fcmp => self.float_flags,
            _ if choices.percent(25) => promise,
            _ => Flags::NONE,
        };
        let divisor = operands.get(1).and_then(|&y| generator.func().constant(y));
        let is_safe = divisor.is_some_and(|y| y != 0 && y != t.lane_mask());
        if op == DivFixup || matches!(op, Udiv | Urem | Sdiv | Srem) && !is_safe {
            generator.guard(op, &mut operands);
        }
        let result = generator.flagged(op, ty, immediate, &operands, flags);
        if ty.is_int() && generator.choices.percent(8) {
            generator.observe(result);
        }
        Some(result)
    }

    fn leaf(&mut self, demands: &[&Pattern], ty: Type) -> Value {
        // Extractors that bind something are mostly those for constants.
        let is_constant = |demand: &&Pattern| match demand {
            Pattern::Term(name, arguments) => {
                let binds =
                    !arguments.is_empty() && demand.opcode().is_none_or(|it| it == Constant);
                *name == "all_ones" || binds && *name != "type_of"
            }
            Pattern::Atom(_) => false,
        };
        let constants: Demands = demands.iter().copied().filter(is_constant).collect();
        if demands.iter().any(|demand| demand.opcode() == Some(Undef)) {
            self.generator.undef(ty)
        } else if self.generator.choices.percent(if constants.is_empty() { 12 } else { 92 }) {
            self.constant(ty, &words(&constants))
        } else if ty.is_float() {
            self.float(ty)
        } else {
            self.bounded_integer(ty).unwrap_or_else(|| self.integer(ty))
        }
    }

    fn constant(&mut self, ty: Type, words: &[String]) -> Value {
        let (generator, width) = (&mut *self.generator, ty.lane_bits());
        if let Some(bits) = words.iter().find_map(|word| number(word)) {
            return generator.constant(ty, bits);
        }
        let (choices, has) =
            (&mut generator.choices, |word: &str| words.iter().any(|it| it == word));
        if ty.is_float() {
            let value = match self.floats {
                Floats::Any if choices.percent(25) => return generator.literal(ty),
                Floats::Powers => choices.pick(&[1.0, 16.0, 0.0625]),
                _ if has("minuszero") => -0.0,
                _ if has("zero") => 0.0,
                _ => choices.pick(&[0.0, -0.0, 1.0, -1.0, 2.0]),
            };
            return generator.float_constant(ty, value);
        }
        let amount = u64::from(choices.between(0, width.min(64) - 1));
        let earlier = if self.numbers.is_empty() { 1 } else { choices.pick(&self.numbers) };
        let last = self.numbers.last().copied().unwrap_or(1);
        let bits = match choices.between(0, 8) {
            _ if has("all_ones") => u64::MAX,
            _ if has("power_of_two") => 1 << amount,
            0 => earlier,
            1 => u64::from(width).wrapping_sub(last),
            7 => choices.pick(&[!last, last.wrapping_neg()]),
            2 => choices.between(0, 4).into(),
            3 => amount,
            _ if has("amount") => amount,
            4 | 5 => u64::MAX >> (63 - amount),
            6 => u64::MAX << (amount & !7),
            _ => choices.edge_value(ty.lane()) as u64,
        };
        self.numbers.push(bits);
        generator.constant(ty, bits)
    }

    fn unknown(&mut self, ty: Type) -> Value {
        let is_uniform = self.generator.choices.percent(self.uniformity);
        self.generator.table_load(ty, if is_uniform { Reader::Wave } else { Reader::Lane })
    }

    fn float(&mut self, ty: Type) -> Value {
        let half = ty.with_lane(Type::F16);
        let (choice, floats) = (self.generator.choices.between(0, 9), self.floats);
        if choice == 0 && ty.lane() == Type::F32 {
            let x = self.float(half);
            return self.generator.op(Fpromote, ty, &[x]);
        } else if choice == 1 && ty == Type::F16 {
            let pair = self.float(Type::F16X2);
            return self.generator.lane(pair, 1);
        }
        let x = self.unknown(if floats == Floats::Any { ty } else { ty.with_lane(Type::I32) });
        let generator = &mut *self.generator;
        if floats == Floats::Powers {
            let (exponent, least) =
                (generator.binary_constant(Band, x, 4), generator.float_constant(ty, 1.0));
            let power = generator.op(Ldexp, ty, &[least, exponent]);
            let is_root = choice > 6 && self.has_roots;
            return if is_root {
                generator.flagged(Sqrt, ty, 0, &[power], self.float_flags)
            } else {
                power
            };
        }
        let x = if floats == Floats::Any { x } else { generator.tame_from(ty, x) };
        match choice {
            2 => generator.op(Fneg, ty, &[x]),
            3 => generator.op(Fabs, ty, &[x]),
            4 => generator.op(Canonicalize, ty, &[x]),
            _ => x,
        }
    }

    /// A test, mostly of the same operands as the others, so that they may combine.
    fn condition(&mut self) -> Value {
        let ty = self.generator.choices.pick(&[Type::I32, Type::F32]);
        let known = self.tested.filter(|_| self.generator.choices.percent(75));
        let [x, y] = known.unwrap_or_else(|| [(); 2].map(|()| self.unknown(ty)));
        self.tested = Some([x, y]);
        let generator = &mut *self.generator;
        if generator.ty(x).is_int() || generator.attributes.flush_f32_denormals {
            let condition = generator.choices.pick(&IntCC::ALL);
            let [x, y] = [x, y].map(|it| {
                let shown = generator.shown(it);
                generator.bitcast(Type::I32, shown)
            });
            return generator.compare(condition, x, y);
        }
        let edges = [0.0, f64::INFINITY, f64::NEG_INFINITY, f32::MIN_POSITIVE.into()];
        let (edge, classes) = (generator.choices.pick(&edges), generator.choices.between(0, 1023));
        let (edge, classes) = (
            generator.float_constant(Type::F32, edge),
            generator.constant(Type::I32, classes.into()),
        );
        let condition = generator.choices.pick(&FloatCC::ALL);
        match generator.choices.between(0, 4) {
            0 => generator.op(IsClass, Type::I1, &[x, classes]),
            1 => generator.compare_floats(condition, x, y),
            2 => {
                let magnitude = generator.op(Fabs, Type::F32, &[x]);
                generator.compare_floats(condition, magnitude, edge)
            }
            _ => generator.compare_floats(condition, x, edge),
        }
    }

    /// An integer that just fits a width that the rule mentions, or just does not.
    fn bounded_integer(&mut self, ty: Type) -> Option<Value> {
        let (shift, width) = (self.bound?, u64::from(ty.lane_bits()));
        let widths: Vec<_> = self.numbers.iter().copied().filter(|&n| n > 7 && n < width).collect();
        let choices = &mut self.generator.choices;
        let bits =
            (!widths.is_empty()).then(|| choices.pick(&widths) + choices.pick(&[0, 0, 1]))?;
        let x = self.unknown(ty);
        Some(self.generator.binary_constant(shift, x, width - bits))
    }

    /// An integer, of which some bits are often known.
    fn integer(&mut self, ty: Type) -> Value {
        let (choices, width) = (&mut self.generator.choices, ty.lane_bits());
        let amount = choices.between(0, width.min(64) - 1);
        let amount = choices.pick(&[amount, amount, width.min(64) / 2, width.min(64) / 4]);
        let amount = u64::from(amount);
        let narrow = Type::int(choices.pick(&[32, 32, 16, 8])).filter(|it| it.bits() < width);
        let how = choices
            .pick(&[Freeze, Freeze, Freeze, Band, Ushr, Sshr, Ishl, Uextend, Sextend, Ireduce]);
        match (how, narrow) {
            _ if ty == Type::I1 => self.condition(),
            (Uextend | Sextend, Some(narrow)) => {
                let x = self.integer(ty.with_lane(narrow));
                self.generator.op(how, ty, &[x])
            }
            (Ireduce, _) if width < 32 && !ty.is_vector() => {
                let position = choices.between(0, 3) * 8;
                let word = self.unknown(Type::I32);
                let moved = self.generator.binary_constant(Ushr, word, position.into());
                self.generator.resize(ty, moved)
            }
            (Band | Ushr | Sshr | Ishl, _) => {
                let x = self.unknown(ty);
                let operand = if how == Band { (2u64 << amount).wrapping_sub(1) } else { amount };
                self.generator.binary_constant(how, x, operand)
            }
            _ => self.unknown(ty),
        }
    }
}
