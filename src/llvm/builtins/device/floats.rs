//! OpenCL's mathematical, geometric and relational functions.

use std::f64::consts::PI;

use super::{Builtin, Call, Kind, binary, integers};
use crate::ir::{Access, Flags, FloatCC, IntCC, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::{Reader, Values};
use crate::{Result, mathlib};

pub fn find(name: &str, _: Kind) -> Option<Builtin> {
    let new = Builtin::new;
    let comparison = |condition: FloatCC| new(compare).with(condition);
    Some(match name {
        "sqrt" | "fabs" | "fma" | "floor" | "ceil" | "trunc" | "rint" | "round" | "copysign" => {
            Builtin::plain(crate::llvm::builtins::generic::instruction(name)?)
        }
        "mad" => Builtin::plain(Opcode::Fmuladd),
        "min" | "fmin" => binary(Opcode::Fmin),
        "max" | "fmax" => binary(Opcode::Fmax),
        "clamp" => new(|reader, call| {
            let [x, least, most] = reader.broadcast(call)?;
            Ok(reader.clamp(x, least, most).into())
        }),
        "degrees" => new(scale).with((180.0 / PI).to_bits()),
        "radians" => new(scale).with((PI / 180.0).to_bits()),
        "mix" => new(|reader, call| {
            let [x, y, share] = reader.broadcast(call)?;
            let span = reader.apply(Opcode::Fsub, [y, x]);
            Ok(reader.apply(Opcode::Fmuladd, [span, share, x]).into())
        }),
        "step" => new(|reader, call| {
            let [edge, x] = reader.broadcast(call)?;
            let is_below = reader.compare_floats(FloatCC::Olt, x, edge);
            let [zero, one] =
                [0.0, 1.0].map(|value| reader.float_constant(reader.type_of(x), value));
            Ok(reader.select(is_below, zero, one).into())
        }),
        "smoothstep" => new(smooth_step),
        "sign" => new(sign),
        "dot" => new(|reader, call| {
            let [x, y] = call.exactly()?;
            Ok(reader.dot(x, y).into())
        }),
        "cross" => new(cross),
        "length" | "distance" => new(length).with(true),
        "fast_length" | "fast_distance" => new(length).with(false),
        "normalize" => new(normalize).with(true),
        "fast_normalize" => new(normalize).with(false),
        "isequal" => comparison(FloatCC::Oeq),
        "isnotequal" => comparison(FloatCC::Une),
        "isgreater" => comparison(FloatCC::Ogt),
        "isgreaterequal" => comparison(FloatCC::Oge),
        "isless" => comparison(FloatCC::Olt),
        "islessequal" => comparison(FloatCC::Ole),
        "islessgreater" => comparison(FloatCC::One),
        "isordered" => comparison(FloatCC::Ord),
        "isunordered" => comparison(FloatCC::Uno),
        "isnan" => new(classify).with(0x003u32),
        "isinf" => new(classify).with(INFINITIES),
        "isfinite" => new(classify).with(0x1f8u32),
        "isnormal" => new(classify).with(0x108u32),
        "signbit" => new(|reader, call| {
            let [x] = call.exactly()?;
            let ty = reader.type_of(x).as_int();
            let (bits, zero) = (reader.bitcast(x, ty), reader.constant(ty, 0));
            let is_set = reader.compare(IntCC::Slt, bits, zero);
            reader.truth(is_set, call)
        }),
        "sincos" | "modf" | "fract" => new(with_second_result).with(false),
        "frexp" | "remquo" | "lgamma_r" => new(with_second_result).with(true),
        _ if mathlib::has(&format!("{}_f32", library_name(name))) => new(|reader, call| {
            let name = library_name(reader.decoded(call).0);
            Ok(reader.math(name, call.ty()?, call.flags, call.arguments)?.into())
        }),
        _ => return integers::find_bitwise(name),
    })
}

const INFINITIES: u64 = 0x204;

/// The `half_` functions need 10 good bits, over a range too wide for the hardware's own.
fn library_name(name: &str) -> &str {
    match name {
        "half_divide" => "native_divide",
        "half_recip" => "native_recip",
        _ => name.strip_prefix("half_").unwrap_or(name),
    }
}

impl Reader<'_> {
    fn clamp(&mut self, x: Value, least: Value, most: Value) -> Value {
        let raised = self.apply(Opcode::Fmax, [x, least]);
        self.apply(Opcode::Fmin, [raised, most])
    }

    fn dot(&mut self, x: Value, y: Value) -> Value {
        let first = [self.lane(x, 0), self.lane(y, 0)];
        (1..self.type_of(x).lanes()).fold(self.apply(Opcode::Fmul, first), |sum, index| {
            let operands = [self.lane(x, index), self.lane(y, index), sum];
            self.apply(Opcode::Fmuladd, operands)
        })
    }

    fn is_class(&mut self, x: Value, classes: u64) -> Value {
        let ty = self.type_of(x);
        let classes = self.constant(ty.with_lane(Type::I32), classes);
        self.emit(Opcode::IsClass, ty.with_lane(Type::I1), &[x, classes])
    }

    /// `x` over a power of two, so that its squares neither overflow nor vanish, and that power.
    fn rescaled(&mut self, x: Value) -> (Value, Value) {
        let magnitudes = self.apply(Opcode::Fabs, [x]);
        let largest = self.fold_lanes(Opcode::Fmax, magnitudes);
        let power = self.emit(Opcode::FrexpExponent, Type::I32, &[largest]);
        let down = self.apply_constant(Opcode::Imul, power, u64::MAX);
        let down = self.splat(down, self.type_of(x));
        (self.apply(Opcode::Ldexp, [x, down]), power)
    }
}

fn scale(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let factor = reader.float_constant(reader.type_of(x), f64::from_bits(call.immediate()));
    Ok(reader.apply(Opcode::Fmul, [x, factor]).into())
}

fn smooth_step(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [start, end, x] = reader.broadcast(call)?;
    let [zero, one, three, minus_two] =
        [0.0, 1.0, 3.0, -2.0].map(|value| reader.float_constant(reader.type_of(x), value));
    let spans = [x, end].map(|point| reader.apply(Opcode::Fsub, [point, start]));
    let share = reader.apply_flagged(Opcode::Fdiv, Flags::RELAXED, spans);
    let t = reader.clamp(share, zero, one);
    let factors =
        [reader.apply(Opcode::Fmul, [t, t]), reader.apply(Opcode::Fmuladd, [t, minus_two, three])];
    Ok(reader.apply(Opcode::Fmul, factors).into())
}

/// Zeros stay as they are, and NaN gives 0.
fn sign(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let [zero, one] = [0.0, 1.0].map(|value| reader.float_constant(reader.type_of(x), value));
    let is_nonzero = reader.compare_floats(FloatCC::One, x, zero);
    let magnitude = reader.select(is_nonzero, one, zero);
    let signed = reader.apply(Opcode::Fcopysign, [magnitude, x]);
    let is_nan = reader.compare_floats(FloatCC::Uno, x, x);
    Ok(reader.select(is_nan, zero, signed).into())
}

fn cross(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x, y], ty) = (call.exactly()?, call.ty()?);
    let mut lanes = Values::new();
    for (first, second) in [(1, 2), (2, 0), (0, 1)] {
        let taken = [reader.lane(x, second), reader.lane(y, first)];
        let taken = reader.apply(Opcode::Fmul, taken);
        let operands =
            [reader.lane(x, first), reader.lane(y, second), reader.apply(Opcode::Fneg, [taken])];
        lanes.push(reader.apply(Opcode::Fmuladd, operands));
    }
    lanes.resize(ty.lanes() as usize, reader.constant(ty.lane(), 0));
    Ok(reader.vector(ty, &lanes).into())
}

fn length(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let x = match *call.arguments {
        [x] => x,
        [x, y] => reader.apply(Opcode::Fsub, [x, y]),
        _ => return Err(call.wrong_count()),
    };
    let careful = call.immediate::<bool>().then(|| reader.rescaled(x));
    let x = careful.map_or(x, |(scaled, _)| scaled);
    let square = reader.dot(x, x);
    let root = reader.apply_flagged(Opcode::Sqrt, Flags::RELAXED, [square]);
    Ok(careful.map_or(root, |(_, power)| reader.apply(Opcode::Ldexp, [root, power])).into())
}

fn normalize(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [mut x] = call.exactly()?;
    let ty = reader.type_of(x);
    if call.immediate() {
        // If any lane is infinite, only the infinite ones count.
        let is_infinite = reader.is_class(x, INFINITIES);
        let has_infinity = reader.fold_lanes(Opcode::Bor, is_infinite);
        let [zero, one] = [0.0, 1.0].map(|value| reader.float_constant(ty, value));
        let (unit, nothing) =
            (reader.apply(Opcode::Fcopysign, [one, x]), reader.apply(Opcode::Fmul, [zero, x]));
        let direction = reader.select(is_infinite, unit, nothing);
        let finite = reader.select(has_infinity, direction, x);
        x = reader.rescaled(finite).0;
    }
    let (square, zero) = (reader.dot(x, x), reader.constant(ty.lane(), 0));
    let factor = reader.library_call("rsqrt", ty.lane(), &[square])?;
    let factor = reader.splat(factor, ty);
    let unit = reader.apply(Opcode::Fmul, [x, factor]);
    let is_zero = reader.compare_floats(FloatCC::Oeq, square, zero);
    Ok(reader.select(is_zero, x, unit).into())
}

fn compare(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, y] = call.exactly()?;
    let holds = reader.compare_floats(call.immediate(), x, y);
    reader.truth(holds, call)
}

fn classify(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let holds = reader.is_class(x, call.immediate());
    reader.truth(holds, call)
}

/// The library writes a second result to private memory, from where it is copied.
fn with_second_result(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [ref inputs @ .., destination] = *call.arguments else { return Err(call.wrong_count()) };
    let ty = call.ty()?;
    let second = if call.immediate() { Type::I32 } else { ty.lane() };
    let access = Access::of(second);
    let slot = reader.stack_slot(second.bytes().into(), access.align)?;
    let mut lanes = Values::new();
    for index in 0..ty.lanes() {
        let mut arguments: Values = inputs.iter().map(|&x| reader.lane(x, index)).collect();
        arguments.push(slot);
        lanes.push(reader.library_call(reader.decoded(call).0, ty.lane(), &arguments)?);
        let value = reader.emit_access(Opcode::Load, access, second, &[slot]);
        let address = reader.displace(destination, (index * second.bytes()).into());
        reader.emit_access(Opcode::Store, access, Type::VOID, &[value, address]);
    }
    Ok(reader.vector(ty, &lanes).into())
}
