//! Numbers of high precision, with the functions that `astro-float` lacks.

use std::cell::RefCell;
use std::ops::{Add, Div, Mul, Neg, Sub};

use astro_float::{BigFloat, Consts, RoundingMode};

const BITS: usize = 192;
const NEAREST: RoundingMode = RoundingMode::ToEven;

thread_local!(static CONSTANTS: RefCell<Consts> = RefCell::new(Consts::new().unwrap()));

#[derive(Clone)]
pub struct Real(BigFloat);

pub fn real(value: f64) -> Real {
    let (mantissa, exponent) = libm::frexp(value);
    let mut number = BigFloat::from_f64(mantissa, BITS);
    if value != 0.0 {
        number.set_exponent(exponent);
    }
    Real(number)
}

macro_rules! operators {
    ($($operator:ident $method:ident)*) => {$(
        impl $operator for Real {
            type Output = Real;

            fn $method(self, other: Real) -> Real {
                Real(self.0.$method(&other.0, BITS, NEAREST))
            }
        }
    )*};
}

operators!(Add add Sub sub Mul mul Div div);

impl Neg for Real {
    type Output = Real;

    fn neg(self) -> Real {
        Real(-self.0)
    }
}

macro_rules! functions {
    ($($name:ident)*) => {$(
        pub fn $name(&self) -> Real {
            Real(CONSTANTS.with_borrow_mut(|constants| self.0.$name(BITS, NEAREST, constants)))
        }
    )*};
}

pub fn pi() -> Real {
    Real(CONSTANTS.with_borrow_mut(|constants| constants.pi(BITS, NEAREST)))
}

impl Real {
    functions!(exp ln sin cos tan asin acos atan sinh cosh asinh acosh atanh);

    pub fn to_f64(&self) -> f64 {
        let (words, _, _, exponent, _) = self.0.as_raw_parts().expect("a finite number");
        let magnitude = libm::ldexp(words.last().map_or(0.0, |&top| top as f64), exponent - 64);
        if self.0.is_negative() { -magnitude } else { magnitude }
    }

    pub fn abs(&self) -> Real {
        Real(self.0.abs())
    }

    pub fn sqrt(&self) -> Real {
        Real(self.0.sqrt(BITS, NEAREST))
    }

    pub fn cbrt(&self) -> Real {
        Real(self.0.cbrt(BITS, NEAREST))
    }

    /// `self^y`, with the sign of `like`.
    pub fn power(&self, y: Real, like: f64) -> Real {
        (self.abs().ln() * y).exp() * real(like.signum())
    }

    pub fn expm1(&self) -> Real {
        let half = self.clone() / real(2.0);
        if self.to_f64() < -1.0 {
            return self.exp() - real(1.0);
        }
        real(2.0) * half.sinh() * half.exp()
    }

    pub fn log1p(&self) -> Real {
        if self.to_f64().abs() < 1e-30 { self.clone() } else { (self.clone() + real(1.0)).ln() }
    }

    pub fn tanh(&self) -> Real {
        if self.to_f64().abs() > 50.0 {
            return real(self.to_f64().signum());
        }
        self.sinh() / self.cosh()
    }

    pub fn atan2(&self, x: Real) -> Real {
        let turn = if x.0.is_negative() { self.to_f64().signum() } else { 0.0 };
        (self.clone() / x).atan() + pi() * real(turn)
    }

    pub fn erf(&self) -> Real {
        if self.to_f64().abs() > 5.0 {
            return (real(1.0) - self.abs().erfc()) * real(self.to_f64().signum());
        }
        let square = self.clone() * self.clone();
        let (mut term, mut sum) = (self.clone(), self.clone());
        for n in 1..140 {
            term = term * square.clone() / real(f64::from(n) + 0.5);
            sum = sum + term.clone();
        }
        sum * (-square).exp() * real(2.0) / pi().sqrt()
    }

    pub fn erfc(&self) -> Real {
        match self.to_f64() {
            ..=5.0 => real(1.0) - self.erf(),
            40.0.. => real(0.0),
            _ => self.erfcx() * (-self.clone() * self.clone()).exp(),
        }
    }

    /// `erfc` times e^(x^2). Past 5, by Laplace's continued fraction.
    pub fn erfcx(&self) -> Real {
        if self.to_f64() <= 5.0 {
            return self.erfc() * (self.clone() * self.clone()).exp();
        }
        let step = |tail, n: i32| self.clone() + real(f64::from(n) / 2.0) / tail;
        real(1.0) / (1..80).rev().fold(self.clone(), step) / pi().sqrt()
    }

    /// The logarithm of the gamma function's magnitude, by Stirling's series from 100 up.
    pub fn lgamma(&self) -> Real {
        if self.to_f64() < -0.5 {
            return (pi() / (pi() * self.clone()).sin().abs()).ln()
                - (real(1.0) - self.clone()).lgamma();
        }
        let (mut x, mut product) = (self.clone(), real(1.0));
        while x.to_f64() < 100.0 {
            (product, x) = (product * x.clone(), x + real(1.0));
        }
        let inverse = real(1.0) / (x.clone() * x.clone());
        let series = [156.0, -360360.0 / 691.0, 1188.0, -1680.0, 1260.0, -360.0, 12.0]
            .into_iter()
            .fold(real(0.0), |sum, divisor| sum * inverse.clone() + real(1.0) / real(divisor));
        (x.clone() - real(0.5)) * x.ln() - x.clone()
            + (pi() * real(2.0)).ln() / real(2.0)
            + series / x
            - product.abs().ln()
    }
}
