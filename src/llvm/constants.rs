//! Operands: names, literals and constant expressions.

use super::types::Ty;
use super::{Reader, Values};
use crate::ir::{Opcode, Type, Value};
use crate::{Error, Result};

impl Reader<'_> {
    /// Reads a scalar or vector operand of type `ty`.
    #[inline(never)]
    pub(super) fn value(&mut self, ty: Type) -> Result<Value> {
        self.inlined_value(ty)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn inlined_value(&mut self, ty: Type) -> Result<Value> {
        match self.usual_local(ty) {
            Some(value) => Ok(value),
            None if self.cursor.peek() == b'%' => self.local(ty),
            None => self.literal(ty),
        }
    }

    /// Reads a type and an operand of that type.
    #[inline(never)]
    pub(super) fn typed_value(&mut self) -> Result<Value> {
        let ty = self.inlined_plain_type()?;
        self.inlined_value(ty)
    }

    /// Reads a comma, a type and an operand.
    #[inline(always)]
    pub(super) fn next_typed_value(&mut self) -> Result<Value> {
        self.cursor.expect_comma()?;
        self.typed_value()
    }

    #[inline(never)]
    fn literal(&mut self, ty: Type) -> Result<Value> {
        if ty.is_int() && !ty.is_vector() && ty.lane_bits() <= 64 {
            let negative = self.cursor.peek() == b'-';
            if let Some(number) = self.cursor.short_number(negative.into()) {
                let bits = if negative { number.wrapping_neg() } else { number };
                return Ok(self.constant(ty, bits));
            }
        }
        if self.cursor.eat_word(b"poison") {
            return Ok(self.undef(ty));
        }
        self.spend(0)?;
        let value = self.nested(|this| this.uncommon_literal(ty))?;
        self.check_type(value, ty)?;
        Ok(value)
    }

    #[inline(never)]
    fn uncommon_literal(&mut self, ty: Type) -> Result<Value> {
        match self.cursor.peek() {
            b'@' => return self.symbol_address(ty),
            b'<' => return self.vector_literal(ty),
            _ => {}
        }
        let start = self.cursor;
        let word = self.cursor.word();
        match word {
            b"undef" => Ok(self.undef(ty)),
            b"zeroinitializer" | b"null" => Ok(self.constant(ty, 0)),
            b"true" | b"false" => Ok(self.constant(Type::I1, (word == b"true").into())),
            b"splat" => {
                let lane = self.parenthesised(Self::typed_value)?;
                Ok(self.splat(lane, ty))
            }
            b"dso_local_equivalent" | b"no_cfi" => self.symbol_address(ty),
            b"blockaddress" | b"ptrauth" => Err(start.unsupported("the constant")),
            [b'a'..=b'z', ..] if let Some(value) = self.constant_expression(word)? => Ok(value),
            _ if ty.is_float() && !ty.is_vector() => {
                self.cursor = start;
                let bits = self.float_literal(ty)?;
                Ok(self.constant(ty, bits))
            }
            _ => match wide_integer(word).filter(|_| ty.is_int() && !ty.is_vector()) {
                Some(number) => Ok(self.wide_constant(ty, number)),
                None => Err(start.expected(&format!("a value of type `{ty}`"))),
            },
        }
    }

    pub(super) fn parenthesised<T>(
        &mut self,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        self.cursor.expect(b'(')?;
        let result = read(self)?;
        self.cursor.expect(b')')?;
        Ok(result)
    }

    /// An IR constant has 64 bits, so wider ones are put together from two.
    fn wide_constant(&mut self, ty: Type, number: i128) -> Value {
        if ty.lane_bits() <= 64 || i64::try_from(number).is_ok() {
            return self.constant(ty, number as u64);
        }
        let halves = [number, number >> 64].map(|half| self.constant(Type::I64, half as u64));
        let pair = self.vector(Type::I64X2, &halves);
        let whole = self.bitcast(pair, Type::I128);
        self.resize(whole, ty, Opcode::Uextend)
    }

    fn vector_literal(&mut self, ty: Type) -> Result<Value> {
        let mut lanes = Values::new();
        for index in 0..ty.lanes() {
            self.cursor.expect(if index == 0 { b'<' } else { b',' })?;
            lanes.push(self.typed_value()?);
        }
        self.cursor.expect(b'>')?;
        Ok(self.vector(ty, &lanes))
    }

    /// Reads an operand of any type, and appends its members.
    #[inline]
    pub(super) fn members(&mut self, ty: Ty, members: &mut Values) -> Result<()> {
        match ty {
            Ty::Plain(Type::VOID) => return Err(self.cursor.error("no value has type `void`")),
            Ty::Plain(ty) => members.push(self.value(ty)?),
            _ if self.cursor.peek() == b'%' => self.local_members(ty, members)?,
            _ => self.aggregate_literal(ty, members)?,
        }
        Ok(())
    }

    /// Reads a type and an operand of that type, as its members.
    pub(super) fn typed_members(&mut self) -> Result<(Ty, Values)> {
        let (ty, mut members) = (self.ty()?, Values::new());
        self.members(ty, &mut members)?;
        Ok((ty, members))
    }

    fn aggregate_literal(&mut self, ty: Ty, members: &mut Values) -> Result<()> {
        let types = self.types.members(ty)?;
        self.spend(types.len())?;
        if self.cursor.eat_word(b"zeroinitializer") {
            members.extend(types.iter().map(|member| self.constant(member.0, 0)));
        } else if self.cursor.eat_word(b"undef") || self.cursor.eat_word(b"poison") {
            members.extend(types.iter().map(|member| self.undef(member.0)));
        } else if let Some(bytes) = self.byte_string(ty)? {
            members.extend(bytes.iter().map(|&byte| self.constant(Type::I8, byte.into())));
        } else {
            self.each_field(ty, |this, ty, _| this.members(ty, members))?;
        }
        Ok(())
    }

    /// Reads `c"..."`, if that comes next.
    pub(super) fn byte_string(&mut self, ty: Ty) -> Result<Option<Vec<u8>>> {
        if !self.cursor.eat_word(b"c") {
            return Ok(None);
        }
        let span = self.cursor.string()?;
        let bytes: Vec<u8> = super::cursor::unescape(self.cursor.bytes(span)).collect();
        let is_bytes = self.types.element(ty) == Some(Ty::Plain(Type::I8));
        if !is_bytes || self.types.layout(ty).bytes != bytes.len() as u64 {
            let error = Error::new(format!("this string has type `[{} x i8]`", bytes.len()));
            return Err(self.cursor.place(error, span));
        }
        Ok(Some(bytes))
    }

    /// Reads the brackets, commas and types of an aggregate's literal. `read` is given each
    /// field's type and offset, and reads its value.
    pub(super) fn each_field(
        &mut self,
        ty: Ty,
        mut read: impl FnMut(&mut Self, Ty, u64) -> Result<()>,
    ) -> Result<()> {
        let is_array = self.types.element(ty).is_some();
        let packed = !is_array && self.cursor.eat(b'<');
        self.cursor.expect(if is_array { b'[' } else { b'{' })?;
        let mut position = 0;
        while let Some(field) = self.types.field(ty, position) {
            if position > 0 {
                self.cursor.expect_comma()?;
            }
            let start = self.cursor;
            match (self.ty()?, field.ty) {
                (Ty::Aggregate(_), Ty::Aggregate(_)) => {}
                (stated, declared) if stated == declared => {}
                _ => return Err(start.error("this is not the type of the field")),
            }
            self.nested(|this| read(this, field.ty, field.offset))?;
            position += 1;
        }
        self.cursor.expect(if is_array { b']' } else { b'}' })?;
        if packed { self.cursor.expect(b'>') } else { Ok(()) }
    }
}

/// A decimal integer, or one in the spelling `u0x1F` or `s0x1F`.
fn wide_integer(word: &[u8]) -> Option<i128> {
    let word = std::str::from_utf8(word).ok()?;
    if let Some(digits) = word.strip_prefix("u0x") {
        return u128::from_str_radix(digits, 16).ok().map(u128::cast_signed);
    }
    if let Some(digits) = word.strip_prefix("s0x") {
        // The highest bit that is set is the sign.
        let bits = u128::from_str_radix(digits, 16).ok()?;
        let unused = bits.leading_zeros().min(127);
        return Some((bits << unused).cast_signed() >> unused);
    }
    word.parse().ok().or_else(|| word.parse().ok().map(u128::cast_signed))
}
