//! Each function's bound, and what it should give.

use std::f64::consts::{FRAC_1_SQRT_2, PI, SQRT_2};

use crate::real::{Real, pi, real};

#[derive(Clone, Copy, PartialEq)]
pub enum Operands {
    One,
    Two,
    WithInteger,
}

pub struct Function {
    pub name: &'static str,
    pub operands: Operands,
    /// In ULP, for `f32` and `f64`: OpenCL's, where it has the function.
    pub bound: f64,
    /// Where the first operand is most interesting.
    pub range: [f64; 2],
    /// Settles zeros, infinities and NaNs, and is precise enough for `f16` and `f32`.
    pub double: fn(f64, f64) -> f64,
    /// None where `double` is exact.
    pub precise: Option<fn(Real, Real) -> Real>,
}

fn sin_pi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    let half_turn = turn % 1.0;
    let size = libm::sin(PI * half_turn.min(1.0 - half_turn));
    (if turn > 1.0 { -size } else { size }) * x.signum()
}

fn cos_pi(x: f64) -> f64 {
    let turn = x.abs() % 2.0;
    libm::sin(PI * (0.5 - turn.min(2.0 - turn)))
}

fn half_turns(x: Real) -> Real {
    pi() * real(x.to_f64() % 2.0)
}

fn powr(x: f64, y: f64) -> f64 {
    if (libm::log(x) * y).is_nan() { f64::NAN } else { libm::pow(x.abs(), y) }
}

fn rootn(x: f64, n: f64) -> f64 {
    match n % 2.0 != 0.0 {
        true => libm::pow(x.abs(), 1.0 / n).copysign(x),
        false if n == 0.0 || x < 0.0 => f64::NAN,
        false => libm::pow(x.abs(), 1.0 / n),
    }
}

fn rhypot(x: f64, y: f64) -> f64 {
    let scale = if x.abs().max(y.abs()) > 1.0 { 0.5 } else { 1.0 };
    scale / libm::hypot(x * scale, y * scale)
}

fn power(x: Real, y: Real) -> Real {
    x.power(y.clone(), if y.to_f64().abs() % 2.0 == 1.0 { x.to_f64() } else { 1.0 })
}

/// The x from 0 up at which `is_past` starts to hold.
fn bisect(is_past: impl Fn(f64) -> bool) -> f64 {
    let below = |bits: u64, bit: u32| {
        if is_past(f64::from_bits(bits | 1 << bit)) { bits } else { bits | 1 << bit }
    };
    f64::from_bits((0..63).rev().fold(0, below) + 1)
}

fn erfcinv(y: f64) -> f64 {
    match y {
        0.0 => f64::INFINITY,
        1.0 => 0.0,
        0.0..=0.5 => bisect(|x| x.is_nan() || libm::erfc(x) <= y),
        0.5..1.0 => bisect(|x| x.is_nan() || libm::erf(x) >= 1.0 - y),
        1.0..=2.0 => -erfcinv(2.0 - y),
        _ => f64::NAN,
    }
}

fn erfinv(y: f64) -> f64 {
    match y.abs() {
        0.0 => y,
        size @ ..0.5 => bisect(|x| x.is_nan() || libm::erf(x) >= size).copysign(y),
        size => erfcinv(1.0 - size).copysign(y),
    }
}

/// Newton's steps on ln erfc, which is nearly straight even where the estimate is poor.
fn precise_erfcinv(y: Real) -> Real {
    let steps = if y.to_f64().is_normal() { 1 } else { 4 };
    (0..steps).fold(real(erfcinv(y.to_f64())), |x, _| {
        let tail = x.erfc();
        x.clone() + (tail.clone() / y.clone()).ln() * tail / erf_slope(x)
    })
}

fn precise_erfinv(y: Real) -> Real {
    let x = real(erfinv(y.to_f64()));
    x.clone() - (x.erf() - y) / erf_slope(x)
}

fn erf_slope(x: Real) -> Real {
    (-x.clone() * x).exp() * real(2.0) / pi().sqrt()
}

fn erfcx(x: f64) -> f64 {
    match x {
        1e8.. => 1.0 / PI.sqrt() / x,
        ..-27.0 => f64::INFINITY,
        _ if x.is_nan() => x,
        _ => real(x).erfcx().to_f64(),
    }
}

/// The modified Bessel function of an order, by its power series.
fn bessel_i(order: f64, x: f64) -> f64 {
    let first = if order == 0.0 { 1.0 } else { x / 2.0 };
    match x.abs() {
        0.0 => first,
        720.0.. => first * f64::INFINITY,
        _ if x.is_nan() => x,
        _ => precise_bessel_i(order, real(x)).to_f64(),
    }
}

fn precise_bessel_i(order: f64, x: Real) -> Real {
    let quarter_square = x.clone() * x.clone() / real(4.0);
    let terms = (1..20 + x.to_f64().abs() as u32).map(f64::from).rev();
    let sum = terms
        .fold(real(1.0), |sum, k| real(1.0) + sum * quarter_square.clone() / real(k * (k + order)));
    if order == 0.0 { sum } else { sum * x / real(2.0) }
}

macro_rules! functions {
    ($($name:ident $operands:ident $bound:literal $range:expr, $double:expr $(, $precise:expr)?;)*) => {
        &[$(Function {
            name: stringify!($name),
            operands: Operands::$operands,
            bound: $bound,
            range: $range,
            double: $double,
            precise: functions!(@$($precise)?),
        }),*]
    };
    (@) => { None };
    (@$precise:expr) => { Some($precise) };
}

const UNIT: [f64; 2] = [-1.0, 1.0];
const SMALL: [f64; 2] = [-8.0, 8.0];
const POSITIVE: [f64; 2] = [0.0, 4.0];
const EXPONENTS: [f64; 2] = [-750.0, 750.0];
const ANGLES: [f64; 2] = [-3e5, 3e5];

pub const FUNCTIONS: &[Function] = functions! {
    exp One 3.0 EXPONENTS, |x, _| libm::exp(x), |x, _| x.exp();
    exp2 One 3.0 [-1100.0, 1100.0], |x, _| libm::exp2(x), |x, _| real(2.0).power(x, 1.0);
    exp10 One 3.0 [-330.0, 330.0], |x, _| libm::pow(10.0, x), |x, _| real(10.0).power(x, 1.0);
    expm1 One 3.0 EXPONENTS, |x, _| libm::expm1(x), |x, _| real(x.to_f64().max(-99.0)).expm1();
    log One 3.0 POSITIVE, |x, _| libm::log(x), |x, _| x.ln();
    log2 One 3.0 POSITIVE, |x, _| libm::log2(x), |x, _| x.ln() / real(2.0).ln();
    log10 One 3.0 POSITIVE, |x, _| libm::log10(x), |x, _| x.ln() / real(10.0).ln();
    log1p One 2.0 [-1.0, 4.0], |x, _| libm::log1p(x), |x, _| x.log1p();
    pow Two 16.0 POSITIVE, libm::pow, power;
    powr Two 16.0 POSITIVE, powr, power;
    pown WithInteger 16.0 SMALL, libm::pow, power;
    rootn WithInteger 16.0 SMALL, rootn, |x, n| x.power(real(1.0) / n, x.to_f64());
    sin One 4.0 ANGLES, |x, _| libm::sin(x), |x, _| x.sin();
    cos One 4.0 ANGLES, |x, _| libm::cos(x), |x, _| x.cos();
    tan One 5.0 ANGLES, |x, _| libm::tan(x), |x, _| x.tan();
    sinpi One 4.0 SMALL, |x, _| sin_pi(x), |x, _| half_turns(x).sin();
    cospi One 4.0 SMALL, |x, _| cos_pi(x), |x, _| half_turns(x).cos();
    tanpi One 6.0 SMALL, |x, _| sin_pi(x) / cos_pi(x), |x, _| half_turns(x).tan();
    asin One 4.0 UNIT, |x, _| libm::asin(x), |x, _| x.asin();
    acos One 4.0 UNIT, |x, _| libm::acos(x), |x, _| x.acos();
    atan One 5.0 SMALL, |x, _| libm::atan(x), |x, _| x.atan();
    atan2 Two 6.0 SMALL, libm::atan2, |y, x| y.atan2(x);
    asinpi One 5.0 UNIT, |x, _| libm::asin(x) / PI, |x, _| x.asin() / pi();
    acospi One 5.0 UNIT, |x, _| libm::acos(x) / PI, |x, _| x.acos() / pi();
    atanpi One 5.0 SMALL, |x, _| libm::atan(x) / PI, |x, _| x.atan() / pi();
    atan2pi Two 6.0 SMALL, |y, x| libm::atan2(y, x) / PI, |y, x| y.atan2(x) / pi();
    sinh One 4.0 EXPONENTS, |x, _| libm::sinh(x), |x, _| x.sinh();
    cosh One 4.0 EXPONENTS, |x, _| libm::cosh(x), |x, _| x.cosh();
    tanh One 5.0 SMALL, |x, _| libm::tanh(x), |x, _| x.tanh();
    asinh One 4.0 SMALL, |x, _| libm::asinh(x), |x, _| x.asinh();
    acosh One 4.0 [1.0, 4.0], |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
        |x, _| x.acosh();
    atanh One 5.0 UNIT, |x, _| libm::atanh(x), |x, _| x.atanh();
    rsqrt One 2.0 POSITIVE, |x, _| 1.0 / x.sqrt(), |x, _| real(1.0) / x.sqrt();
    cbrt One 2.0 SMALL, |x, _| libm::cbrt(x), |x, _| x.cbrt();
    rcbrt One 4.0 SMALL, |x, _| 1.0 / libm::cbrt(x), |x, _| real(1.0) / x.cbrt();
    hypot Two 4.0 SMALL, libm::hypot, |x, y| (x.clone() * x + y.clone() * y).sqrt();
    rhypot Two 4.0 SMALL, rhypot,
        |x, y| real(1.0) / (x.clone() * x + y.clone() * y).sqrt();
    erf One 16.0 SMALL, |x, _| libm::erf(x), |x, _| x.erf();
    erfc One 16.0 [-4.0, 28.0], |x, _| libm::erfc(x), |x, _| x.erfc();
    erfcx One 16.0 [-27.0, 40.0], |x, _| erfcx(x);
    erfinv One 16.0 UNIT, |x, _| erfinv(x), |x, _| precise_erfinv(x);
    erfcinv One 16.0 [0.0, 2.0], |x, _| erfcinv(x), |x, _| precise_erfcinv(x);
    ncdf One 16.0 [-39.0, 8.0], |x, _| libm::erfc(-x * FRAC_1_SQRT_2) / 2.0,
        |x, _| (-x / real(2.0).sqrt()).erfc() / real(2.0);
    ncdfinv One 16.0 [0.0, 1.0], |x, _| 0.0 - erfcinv(2.0 * x) * SQRT_2,
        |x, _| -precise_erfcinv(x * real(2.0)) * real(2.0).sqrt();
    j0 One 16.0 [-30.0, 30.0], |x, _| libm::j0(x);
    j1 One 16.0 [-30.0, 30.0], |x, _| libm::j1(x.abs()) * x.signum();
    y0 One 16.0 [0.0, 30.0], |x, _| if x == 0.0 { f64::NEG_INFINITY } else { libm::y0(x) };
    y1 One 16.0 [0.0, 30.0], |x, _| if x == 0.0 { f64::NEG_INFINITY } else { libm::y1(x) };
    i0 One 16.0 [-95.0, 95.0], |x, _| bessel_i(0.0, x);
    i1 One 16.0 [-95.0, 95.0], |x, _| bessel_i(1.0, x);
    tgamma One 16.0 [-190.0, 175.0], |x, _| libm::tgamma(x),
        |x, _| x.lgamma().exp() * real(libm::tgamma(x.to_f64()).signum());
    lgamma One 16.0 [0.0, 20.0], |x, _| libm::lgamma(x), |x, _| x.lgamma();
    fmod Two 0.0 SMALL, libm::fmod;
    remainder Two 0.0 SMALL, libm::remainder;
    sqrt One 0.5 POSITIVE, |x, _| x.sqrt();
    fdim Two 0.5 SMALL, libm::fdim;
    floor One 0.0 SMALL, |x, _| x.floor();
    ceil One 0.0 SMALL, |x, _| x.ceil();
    trunc One 0.0 SMALL, |x, _| x.trunc();
    round One 0.0 SMALL, |x, _| x.round();
    rint One 0.0 SMALL, |x, _| x.round_ties_even();
    copysign Two 0.0 SMALL, f64::copysign;
    ldexp WithInteger 0.5 SMALL, |x, n| libm::ldexp(x, n as i32);
    logb One 0.0 SMALL, |x, _| match x {
        _ if x.is_normal() || x.is_subnormal() => f64::from(libm::ilogb(x)),
        _ => x.abs().log2(),
    };
};
