//! Reads one operand, and makes a constant of a number once its type is known.

use std::ops::Range;

use rustc_apfloat::ieee::{BFloat, Double, Half, Single};
use rustc_apfloat::{Float, FloatConvert, Status};
use smallvec::SmallVec;

use super::Value;
use super::names::{PAIRS, SINGLES};
use super::parse::Parser;
use crate::isa::{Kind, Operand, Type, sgpr};
use crate::{Result, Target};

/// An operand as it was written.
#[derive(Clone, Debug)]
pub struct Written {
    pub what: What,
    pub modifiers: u8,
    /// With `.l` or `.h`, whether it is the high half.
    pub half: Option<bool>,
    /// It is inside `lit(...)`, so it must not become an inline constant.
    pub is_literal: bool,
    pub span: Range<usize>,
}

#[derive(Clone, Debug)]
pub enum What {
    Registers(Operand),
    /// VGPRs in brackets.
    List(Vec<u8>),
    Off,
    Integer(i64),
    Float(f64),
    /// An expression, starting here, that needs an address or a later definition.
    Deferred(usize),
}

impl Parser<'_, '_> {
    #[inline]
    pub fn operand(&mut self) -> Result<Written> {
        let start = self.cursor.position();
        let mut written =
            Written { what: What::Off, modifiers: 0, half: None, is_literal: false, span: 0..0 };
        if let Some(registers) = self.registers(&mut written.half)? {
            written.what = What::Registers(registers);
        } else {
            self.modified_operand(&mut written)?;
        }
        written.span = self.cursor.span_from(start);
        Ok(written)
    }

    /// Anything but plain registers.
    fn modified_operand(&mut self, written: &mut Written) -> Result<()> {
        let mut closers = SmallVec::<[u8; 8]>::new();
        if self.cursor.peek(0) == b'-' && !self.cursor.peek(1).is_ascii_digit() {
            // Before a number, a minus is part of the number.
            let before = *self.cursor;
            self.cursor.advance(1);
            let after = *self.cursor;
            let negates = self.cursor.peek(0) == b'|'
                || self.cursor.eat_call("abs")
                || self.registers(&mut None)?.is_some();
            *self.cursor = if negates { after } else { before };
            written.modifiers = if negates { Operand::NEG } else { 0 };
        }
        for (name, modifier) in
            [("neg", Operand::NEG), ("abs", Operand::ABS), ("sext", Operand::SEXT)]
        {
            if self.cursor.peek(0) == name.as_bytes()[0] && self.cursor.eat_call(name) {
                written.modifiers ^= modifier;
                closers.push(b')');
            }
        }
        if self.cursor.eat(b'|') {
            written.modifiers |= Operand::ABS;
            closers.push(b'|');
        }
        if self.cursor.peek(0) == b'l' && self.cursor.eat_call("lit") {
            written.is_literal = true;
            closers.push(b')');
        }
        let start = self.cursor.position();
        written.what = if let Some(registers) = self.registers(&mut written.half)? {
            What::Registers(registers)
        } else if self.cursor.eat(b'[') {
            self.list()?
        } else if self.cursor.peek_word() == "off" {
            self.cursor.word();
            What::Off
        } else if let Some(float) = self.cursor.float() {
            What::Float(float)
        } else if self.cursor.at_line_end() {
            return Err(self.cursor.expected("an operand"));
        } else {
            let in_bars = closers.last() == Some(&b'|');
            let value = if in_bars {
                self.cursor.term(self.symbols)
            } else {
                self.cursor.expression(self.symbols)
            };
            match value? {
                Value::Number(number) => What::Integer(number),
                _ if in_bars => return Err(self.cursor.error_from(start, "expected a number")),
                _ => What::Deferred(start),
            }
        };
        closers.iter().rev().try_for_each(|&closer| self.cursor.expect(closer))
    }

    fn list(&mut self) -> Result<What> {
        let mut vgprs = Vec::new();
        loop {
            let start = self.cursor.position();
            let Some(run @ Operand { kind: Kind::Vgpr, .. }) = self.registers(&mut None)? else {
                return Err(self.cursor.error_from(start, "expected a VGPR"));
            };
            vgprs.extend((0..run.dwords).map(|index| run.value as u8 + index));
            if vgprs.len() > 13 {
                return Err(self.cursor.error_from(start, "an image has at most 13 addresses"));
            }
            if !self.cursor.eat(b',') {
                return self.cursor.expect(b']').map(|()| What::List(vgprs));
            }
        }
    }

    /// Reads registers, if that is what follows.
    fn registers(&mut self, half: &mut Option<bool>) -> Result<Option<Operand>> {
        if !self.cursor.peek(0).is_ascii_lowercase() {
            return Ok(None);
        }
        let word = self.cursor.peek_word();
        let (kind, base, count, rest) = match word.as_bytes() {
            [b'v', rest @ ..] => (Kind::Vgpr, 0, 256, rest),
            [b's', rest @ ..] => (Kind::Sgpr, 0, sgpr::VCC, rest),
            [b'a', b'c', b'c', rest @ ..] | [b'a', rest @ ..] => (Kind::Agpr, 0, 256, rest),
            [b't', b't', b'm', b'p', rest @ ..] => (Kind::Sgpr, sgpr::TTMP0, 16, rest),
            [b'e' | b'f' | b'm' | b'n' | b'p' | b't' | b'x', ..] => return Ok(self.special(word)),
            _ => return Ok(None),
        };
        let (digits, suffix) = match rest {
            [digits @ .., b'.', letter @ (b'l' | b'h')] if kind == Kind::Vgpr => {
                (digits, Some(*letter == b'h'))
            }
            _ => (rest, None),
        };
        let start = self.cursor.position();
        let (first, last) = if rest.is_empty() && self.cursor.peek(word.len()) == b'[' {
            self.cursor.advance(word.len() + 1);
            let first = self.integer(0..=0xffff)?;
            let last =
                if self.cursor.eat(b':') { self.integer(first.into()..=0xffff)? } else { first };
            self.cursor.expect(b']')?;
            (first as u32, last as u32)
        } else if !digits.is_empty() && digits.iter().all(u8::is_ascii_digit) {
            self.cursor.advance(word.len());
            let add = |number: u32, digit: &u8| (number * 10 + u32::from(digit - b'0')).min(0xffff);
            let number = digits.iter().fold(0, add);
            (number, number)
        } else {
            return Ok(self.special(word));
        };
        if last >= count {
            return Err(self.cursor.error_from(start, format!("this file has {count} registers")));
        }
        *half = suffix;
        Ok(Some(Operand::new(kind, base + first, (last - first + 1).min(255) as u8)))
    }

    fn special(&mut self, word: &str) -> Option<Operand> {
        let in_pair = PAIRS.iter().find_map(|&(name, number)| match word.strip_prefix(name)? {
            "" => Some(Operand::sgpr(number, 2)),
            "_lo" => Some(Operand::sgpr(number, 1)),
            "_hi" => Some(Operand::sgpr(number + 1, 1)),
            _ => None,
        });
        let is_named = |name: &str| name == word || name.strip_prefix("src_") == Some(word);
        let single = || SINGLES.iter().find(|it| is_named(it.0)).map(|it| Operand::sgpr(it.1, 1));
        in_pair.or_else(single).inspect(|_| self.cursor.advance(word.len()))
    }
}

/// The literal for an integer, if the type can hold it.
pub fn integer_literal(value: i64, ty: Type) -> Option<Operand> {
    let fits = |bits: u32| (-1 << (bits - 1)..1 << bits).contains(&value);
    let bits = match ty {
        _ if ty.is_half() => fits(16).then_some(value & 0xffff)?,
        Type::F64 if value as u32 == 0 => value >> 32,
        // Hardware would zero-extend it.
        Type::B64 if value < 0 => return None,
        _ => fits(32).then_some(value)?,
    };
    Some(Operand::literal(bits as u32))
}

/// The constant that an integer means in a slot. For `f64`, 32 bits are the high half.
pub fn integer_operand(value: i64, ty: Type, target: &Target) -> Option<Operand> {
    if let Some(inline) = Operand::inline(value as u64, ty, target).filter(|_| ty.is_64_bit()) {
        return Some(inline);
    }
    let literal = integer_literal(value, ty)?;
    let bits = literal.constant_bits(ty).filter(|_| ty != Type::I64);
    bits.and_then(|bits| Operand::inline(bits, ty, target)).or(Some(literal))
}

/// The bits of a float in a narrower format, unless it is too large or too small for that.
fn narrow<T: Float>(value: f64) -> Option<u64>
where
    Double: FloatConvert<T>,
{
    let converted = Double::from_bits(value.to_bits().into()).convert(&mut false);
    let fits = !converted.status.intersects(Status::OVERFLOW | Status::UNDERFLOW);
    fits.then(|| T::to_bits(converted.value) as u64)
}

/// The literal for a float, rounded to the type, if that can hold it. `f64` is not rounded.
pub fn float_literal(value: f64, ty: Type) -> Option<Operand> {
    let bits = match ty {
        Type::F16 | Type::PkF16 | Type::B16 => narrow::<Half>(value)?,
        Type::Bf16 | Type::PkBf16 => narrow::<BFloat>(value)?,
        Type::F64 if value.to_bits() as u32 == 0 => value.to_bits() >> 32,
        _ if ty.is_64_bit() => return None,
        _ => narrow::<Single>(value)?,
    };
    Some(Operand::literal(bits as u32))
}

/// The constant that a float means in a slot.
pub fn float_operand(value: f64, ty: Type, target: &Target) -> Option<Operand> {
    if ty.is_64_bit() {
        return Operand::inline(value.to_bits(), ty, target).or_else(|| float_literal(value, ty));
    }
    // The inline floats are written alike in every type, although 1/(2 pi) rounds differently.
    let as_single =
        narrow::<Single>(value).and_then(|bits| Operand::inline(bits, Type::F32, target));
    as_single.filter(|it| it.as_small_integer().is_none()).or_else(|| {
        let literal = float_literal(value, ty)?;
        Operand::inline(literal.value.into(), ty, target).or(Some(literal))
    })
}
