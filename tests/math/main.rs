//! Holds the math library to its error bounds: as compiled code on the simulator, whose
//! approximate instructions err as far as the hardware's may, and on the interpreter.
//!
//! `SAMPLES=20000 cargo test --release --test math -- --nocapture` prints the worst errors.

#![cfg(feature = "sim")]

mod functions;
mod real;

use std::f64::consts::FRAC_PI_2;

use functions::{FUNCTIONS, Function, Operands};
use real::real;
use wavelift::ir::interpret::{self, Interpreter};
use wavelift::ir::{Literal, Type};
use wavelift::runtime::{Device, Launch};
use wavelift::{Compiler, Options, sim};

const WORKGROUP: usize = 32;

/// A float type's bits of precision, and the exponents of its least and past its greatest value.
fn format(ty: Type) -> (i32, i32, i32) {
    match ty {
        Type::F16 => (11, -24, 16),
        Type::F32 => (24, -149, 128),
        _ => (53, -1074, 1024),
    }
}

fn from_bits(ty: Type, bits: u64) -> f64 {
    Literal { ty, bits: bits & ty.lane_mask() }.to_f64().unwrap()
}

fn rounded(ty: Type, value: f64) -> f64 {
    Literal::float(ty, value).to_f64().unwrap()
}

fn edge_values(ty: Type) -> Vec<f64> {
    let (precision, least, limit) = format(ty);
    let mut centres = vec![0.0, f64::INFINITY, 0.5, 1.0, 2.0, 3.0, 10.0, FRAC_PI_2, 131072.0];
    centres.extend([least + precision - 1, precision - 1].map(|power| libm::ldexp(1.0, power)));
    centres.extend([least, limit].map(|power| f64::from(power) * std::f64::consts::LN_2));
    // The floats that lie nearest to a multiple of pi / 2.
    centres.extend([libm::ldexp(16367173.0, 72), libm::ldexp(6381956970095103.0, 797)]);
    let neighbours = centres.into_iter().flat_map(|centre| {
        let bits = Literal::float(ty, centre).bits;
        [bits.saturating_sub(1), bits, bits + 1].map(|bits| from_bits(ty, bits))
    });
    let mut values: Vec<f64> = neighbours.filter(|x| !x.is_nan()).flat_map(|x| [x, -x]).collect();
    values.push(f64::NAN);
    values
}

fn inputs(function: &Function, ty: Type, samples: usize) -> Vec<[f64; 2]> {
    let mut rng = fastrand::Rng::with_seed(ty.bits().into());
    let second_edges = match function.operands {
        Operands::One => vec![0.0],
        Operands::Two => vec![
            0.0,
            -0.0,
            0.5,
            1.0,
            -1.0,
            2.0,
            -3.0,
            1e300,
            -1e-40,
            -f64::INFINITY,
            f64::INFINITY,
            f64::NAN,
        ],
        Operands::WithInteger => {
            vec![0.0, 1.0, -1.0, 2.0, -2.0, 3.0, 16777217.0, 2147483647.0, -2147483648.0]
        }
    };
    let pairs = edge_values(ty).into_iter().flat_map(|x| second_edges.iter().map(move |&y| [x, y]));
    let mut inputs: Vec<[f64; 2]> = pairs.collect();
    for _ in 0..samples {
        let mut between = |[low, high]: [f64; 2]| low + (high - low) * rng.f64();
        let [wide, narrow, share, other] =
            [function.range, [-2.0, 2.0], [-1.0, 1.0], [-8.0, 8.0]].map(&mut between);
        let [any, other_any] = [(); 2].map(|()| from_bits(ty, rng.u64(..)));
        let x = [wide, wide * share * share, narrow, any][rng.usize(..4)];
        // Powers are hardest where the result is close to overflow.
        let large = share * f64::from(format(ty).2) / x.abs().log2();
        let y = [other, other_any, large][rng.usize(..3)];
        inputs.push([x, y]);
    }
    for [x, y] in &mut inputs {
        let is_integer = function.operands == Operands::WithInteger;
        let quiet = |x: f64| if x.is_nan() { f64::NAN } else { rounded(ty, x) };
        (*x, *y) = (quiet(*x), if is_integer { f64::from(*y as i32) } else { quiet(*y) });
    }
    inputs.resize(inputs.len().next_multiple_of(WORKGROUP), [1.0, 1.0]);
    inputs
}

/// Where a kernel runs.
#[derive(Clone, Copy, Debug)]
enum Machine {
    Interpreter,
    Simulator(&'static str),
}

/// Runs the kernel `apply` on two buffers, and gives the first one's new bytes.
fn run(text: &str, machine: Machine, buffers: [Vec<u8>; 2], count: usize) -> Vec<u8> {
    let (workgroups, workgroup_size) =
        ([(count / WORKGROUP) as u32, 1, 1], [WORKGROUP as u32, 1, 1]);
    let Machine::Simulator(target) = machine else {
        let module = Compiler::new().parse(text).unwrap();
        let mut interpreter = Interpreter::new(&module, "gfx1100".parse().unwrap()).unwrap();
        let [xs, ys] = buffers.map(|bytes| interpreter.allocate(&bytes));
        let launch = interpret::Launch { workgroups, workgroup_size, ..Default::default() };
        interpreter.run("apply", &launch, &[&xs.to_le_bytes(), &ys.to_le_bytes()]).unwrap();
        return interpreter.read(xs).unwrap().bytes.to_vec();
    };
    let object =
        Compiler::new().compile_text(text, &Options::new(target.parse().unwrap())).unwrap();
    let device =
        Device::simulator_with(sim::Options { perturbation: Some(1), ..Default::default() });
    let [xs, ys] = buffers.map(|bytes| device.upload(&bytes).unwrap());
    let kernel = device.load(&object.bytes).unwrap().kernel("apply").unwrap();
    kernel.launch(Launch::new(workgroups, workgroup_size), &[xs.arg(), ys.arg()]).unwrap();
    xs.download().unwrap()
}

fn evaluate(function: &Function, ty: Type, machine: Machine, inputs: &[[f64; 2]]) -> Vec<f64> {
    let name = function.name;
    let second = if function.operands == Operands::WithInteger { Type::I32 } else { ty };
    let (parameter, argument) = match function.operands {
        Operands::One => (String::new(), ""),
        _ => (format!(", y: {second}"), ", y"),
    };
    let text = format!(
        "function %__ocml_{name}_{ty}(x: {ty}{parameter}) -> {ty}
        kernel %apply(xs: ptr.global, ys: ptr.global) {{
            group = workgroup_id.x
            first = imul group, {WORKGROUP}
            item = workitem_id.x
            i = iadd first, item
            x = load.{ty} xs[i]
            y = load.{second} ys[i]
            result = call %__ocml_{name}_{ty}(x{argument})
            store result, xs[i]
            return
        }}"
    );
    let buffers = [(0, ty), (1, second)].map(|(operand, ty)| {
        let bytes = inputs.iter().flat_map(|input| {
            let value = input[operand];
            let bits =
                if ty.is_int() { value as i64 as u64 } else { Literal::float(ty, value).bits };
            bits.to_le_bytes().into_iter().take(ty.bytes() as usize)
        });
        bytes.collect()
    });
    let little_endian =
        |bytes: &[u8]| bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
    let results = run(&text, machine, buffers, inputs.len());
    results.chunks(ty.bytes() as usize).map(|bytes| from_bits(ty, little_endian(bytes))).collect()
}

/// The error in units in the last place. A wrong zero, infinity or NaN is infinitely wrong.
fn error(function: &Function, ty: Type, [x, y]: [f64; 2], result: f64) -> f64 {
    let (precision, least, limit) = format(ty);
    let expected = (function.double)(x, y);
    let nearest = rounded(ty, expected);
    if expected.is_nan() || result.is_nan() {
        return if expected.is_nan() == result.is_nan() { 0.0 } else { f64::INFINITY };
    }
    // Near their zeros, these have only a small absolute error.
    let least_size = match function.name {
        "lgamma" if x < 0.0 => 2.0,
        "j0" | "j1" | "y0" | "y1" if x.abs() > 0.5 => 0.5,
        _ => 0.0,
    };
    if result.is_sign_negative() != expected.is_sign_negative() && expected.abs() >= least_size {
        return f64::INFINITY;
    }
    if nearest.is_infinite() || result.is_infinite() {
        // Infinity counts as the number after the greatest.
        let bits = [nearest, result].map(|value| Literal::float(ty, value).bits);
        let is_far = expected.abs() > libm::ldexp(1.001, limit) && nearest != result;
        return if is_far { f64::INFINITY } else { bits[0].abs_diff(bits[1]) as f64 };
    }
    let size = expected.abs().max(least_size);
    let exponent = if size == 0.0 { least } else { libm::frexp(size).1 - precision };
    let ulp = libm::ldexp(1.0, exponent.max(least));
    let is_ordinary = x.is_finite() && y.is_finite() && x != 0.0 && expected != 0.0;
    match function.precise.filter(|_| {
        ty == Type::F64 && is_ordinary && (y != 0.0 || function.operands == Operands::One)
    }) {
        Some(precise) => ((real(result) - precise(real(x), real(y))) / real(ulp)).to_f64().abs(),
        None => (result - expected).abs() / ulp,
    }
}

fn check(ty: Type, machine: Machine, usual_samples: usize) {
    let samples = std::env::var("SAMPLES").map_or(usual_samples, |count| count.parse().unwrap());
    let mut failures = Vec::new();
    for function in FUNCTIONS {
        let inputs = inputs(function, ty, samples);
        let outcomes = inputs.iter().zip(evaluate(function, ty, machine, &inputs));
        let errors =
            outcomes.map(|(&input, result)| (error(function, ty, input, result), input, result));
        let (worst, input, result) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
        let report =
            format!("{} {ty}: {worst:.2} ULP at {input:?}, giving {result:?}", function.name);
        println!("{report}");
        if worst > if ty == Type::F16 { function.bound.min(0.51) } else { function.bound } {
            failures.push(report);
        }
    }
    assert!(failures.is_empty(), "over the bound:\n{}", failures.join("\n"));
}

#[test]
fn f16_functions_are_within_their_bounds() {
    check(Type::F16, Machine::Simulator("gfx1201"), 100);
}

#[test]
fn f32_functions_are_within_their_bounds() {
    check(Type::F32, Machine::Simulator("gfx1100"), 400);
}

#[test]
fn f64_functions_are_within_their_bounds() {
    check(Type::F64, Machine::Simulator("gfx942"), 50);
}

#[test]
fn the_interpreter_is_within_the_bounds_too() {
    check(Type::F32, Machine::Interpreter, 0);
}
