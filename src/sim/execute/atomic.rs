//! The operations of atomic instructions.

use crate::descriptor::{Element, signed};
use crate::sim::alu::{max_number, min_number, narrow, widen};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Operation {
    Swap,
    /// The new value comes first, then the one to compare with.
    CompareSwap,
    /// The other way round, as LDS had it before gfx11.
    CompareStore,
    Add,
    PackedAdd,
    Sub,
    ReverseSub,
    SubToZero,
    SubIfNotLess,
    Wrap,
    Increment,
    Decrement,
    Min,
    Max,
    And,
    Or,
    Xor,
    MaskOr,
}

/// An operation and its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Atomic {
    operation: Operation,
    element: Element,
}

impl Atomic {
    /// The atomic that the words of a mnemonic name.
    pub(super) fn named(words: &[&str]) -> Option<Self> {
        use Operation::*;
        let operation = match words {
            ["cond", "sub", ..] => SubIfNotLess,
            ["sub", "clamp", ..] | ["csub", ..] => SubToZero,
            ["pk", "add", ..] => PackedAdd,
            ["swap" | "storexchg", ..] => Swap,
            ["cmpswap" | "fcmpswap" | "cmpstore", ..] => CompareSwap,
            ["cmpst", ..] => CompareStore,
            ["add", ..] => Add,
            ["sub", ..] => Sub,
            ["rsub", ..] => ReverseSub,
            ["wrap", ..] => Wrap,
            ["inc", ..] => Increment,
            ["dec", ..] => Decrement,
            ["min", ..] => Min,
            ["max", ..] => Max,
            ["and", ..] => And,
            ["or", ..] => Or,
            ["xor", ..] => Xor,
            ["mskor", ..] => MaskOr,
            _ => return None,
        };
        let element = match *words.last()? {
            "b32" | "u32" => Element::Unsigned(32),
            "b64" | "u64" => Element::Unsigned(64),
            "i32" => Element::Signed(32),
            "i64" => Element::Signed(64),
            "f16" => Element::F16,
            "bf16" => Element::Bf16,
            "f32" => Element::F32,
            "f64" | "x2" => Element::F64,
            _ => return None,
        };
        Some(Self { operation, element })
    }

    /// The same for an image, whose mnemonics leave the width to the data.
    pub(super) fn on_image(words: &[&str], data_dwords: u8) -> Option<Self> {
        let wide = data_dwords >> u8::from(words[0].ends_with("cmpswap")) > 1;
        let (verb, types) = match words {
            ["pk", ..] => return Self::named(words),
            [verb, "flt"] | [verb @ "fcmpswap"] => (*verb, ["f32", "f64"]),
            [verb @ ("smin" | "smax")] => (&verb[1..], ["i32", "i64"]),
            _ => (words[0].trim_start_matches('u'), ["u32", "u64"]),
        };
        Self::named(&[verb, types[usize::from(wide)]])
    }

    pub(super) fn bytes(self) -> usize {
        if self.element.bits() == 64 { 8 } else { 4 }
    }

    pub fn is_float(self) -> bool {
        !matches!(self.element, Element::Signed(_) | Element::Unsigned(_))
    }

    /// What memory holds afterwards.
    pub(super) fn apply(self, old: u64, data: u64, extra: u64) -> u64 {
        use Operation::*;
        let element = self.element;
        let floats = |a: u64, b: u64, combine: fn(f64, f64) -> f64| {
            narrow(combine(widen(a, element), widen(b, element)), element)
        };
        let equal = |other| match self.is_float() {
            true => widen(old, element) == widen(other, element),
            false => old == other,
        };
        let ordered = |value: &u64| match element {
            Element::Signed(32) => i128::from(signed(*value as u32, 32)),
            Element::Signed(_) => (*value as i64).into(),
            _ => (*value).into(),
        };
        let either = |first: bool, a: u64, b: u64| if first { a } else { b };
        match self.operation {
            Swap => data,
            CompareSwap => either(equal(extra), data, old),
            CompareStore => either(equal(data), extra, old),
            Add if self.is_float() => floats(old, data, |a, b| a + b),
            Min if self.is_float() => floats(old, data, |a, b| min_number(a, b, false)),
            Max if self.is_float() => floats(old, data, |a, b| max_number(a, b, false)),
            PackedAdd => {
                let half =
                    |at: u32| floats(old >> at & 0xffff, data >> at & 0xffff, |a, b| a + b) << at;
                half(0) | half(16)
            }
            Add => old.wrapping_add(data),
            Sub => old.wrapping_sub(data),
            ReverseSub => data.wrapping_sub(old),
            SubToZero => old.saturating_sub(data),
            SubIfNotLess => old.checked_sub(data).unwrap_or(old),
            Wrap => old.checked_sub(data).unwrap_or(old.wrapping_add(extra)),
            Increment => either(old >= data, 0, old.wrapping_add(1)),
            Decrement => either(old == 0 || old > data, data, old.wrapping_sub(1)),
            Min => std::cmp::min_by_key(old, data, ordered),
            Max => std::cmp::max_by_key(old, data, ordered),
            And => old & data,
            Or => old | data,
            Xor => old ^ data,
            MaskOr => old & !data | extra,
        }
    }
}
