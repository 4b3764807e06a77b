//! Rounding up, down and towards zero.
//!
//! Rounding twice in one direction gives what rounding once would. So a sum or a product is rounded
//! to a double first, and then to its own type.

use rustc_apfloat::ieee::Double;
use rustc_apfloat::{Float, Round, StatusAnd};

use super::batch::{Batch, Formula};
use super::plan::Plan;
use super::stage::{narrow, widen};
use crate::descriptor::Element;
use crate::isa::{Flags, Op};

/// The value of the type that lies next to `value` in a direction.
pub fn round(value: f64, element: Element, direction: Round) -> f64 {
    let near = narrow(value, element);
    let size = widen(near, element).abs();
    let outwards = match direction {
        Round::TowardPositive => value > 0.0,
        Round::TowardNegative => value < 0.0,
        Round::TowardZero => false,
        _ => return value,
    };
    let (short, beyond) = (outwards && size < value.abs(), !outwards && size > value.abs());
    widen(near + u64::from(short) - u64::from(beyond), element)
}

impl Plan {
    /// The formula to use when the mode does not round to nearest, and whether its result is then
    /// rounded as the mode says. `None` if that is not known.
    pub fn directed_formula(&self) -> Option<(Formula, bool)> {
        let op = self.inst.op;
        let verb = op.name().split('_').find(|word| !matches!(*word, "v" | "s" | "pk"))?;
        let formula: Formula = match verb {
            _ if op.has(Flags::TRANS | Flags::DOT) => return Some((self.formula, false)),
            _ if op.name().contains("dx9") || matches!(op, Op::VLdexpF64) => return None,
            "add" => |x| exactly(x, |a, b, _, to| a.add_r(b, to)),
            "sub" => |x| exactly(x, |a, b, _, to| a.sub_r(b, to)),
            "subrev" => |x| exactly(x, |a, b, _, to| b.sub_r(a, to)),
            "mul" => |x| exactly(x, |a, b, _, to| a.mul_r(b, to)),
            "fma" | "fmac" | "fmaak" | "fmamk" => |x| exactly(x, Double::mul_add_r),
            "mad" | "mac" | "madak" | "madmk" | "div" => return None,
            // The others give an exact double.
            _ => self.formula,
        };
        Some((formula, matches!(self.result_type, Element::F16 | Element::F32 | Element::F64)))
    }
}

fn exactly(x: &mut Batch, formula: impl Fn(Double, Double, Double, Round) -> StatusAnd<Double>) {
    let (direction, double) = (x.rounding, |bits: u64| Double::from_bits(bits.into()));
    x.bits(|a, b, c| formula(double(a), double(b), double(c), direction).value.to_bits() as u64);
}
