//! Instructions, but for calls and those that touch memory.

use super::body::Local;
use super::fat_pointers::FAT_POINTER;
use super::keywords::{self, Keyword, Operation};
use super::types::{Field, Ty};
use super::{Reader, Values, unsupported};
use crate::ir::{Flags, FloatCC, IntCC, Opcode, Type, Value};
use crate::{Error, Result};

/// What `fast` stands for.
const FAST: Flags = (Flags::NO_NAN.with(Flags::NO_INFINITY).with(Flags::NO_SIGNED_ZERO))
    .with(Flags::RECIPROCAL.with(Flags::CONTRACT))
    .with(Flags::APPROXIMATE.with(Flags::REASSOCIATE));

/// The position of a word in a list.
pub fn position(words: &[&str], word: &[u8]) -> Option<usize> {
    words.iter().position(|known| known.as_bytes() == word)
}

impl Reader<'_> {
    /// Reads one instruction with its name and metadata.
    #[inline]
    pub(super) fn statement(&mut self) -> Result<()> {
        let name = self.cursor.assigned_name()?;
        let local = self.instruction()?;
        self.attachments()?;
        if matches!(local, Local::Nothing) { Ok(()) } else { self.define(name, local) }
    }

    #[inline(always)]
    fn instruction(&mut self) -> Result<Local> {
        let Some(keyword) = keywords::read(&mut self.cursor) else { return self.non_instruction() };
        match keyword {
            Keyword::Pure(operation) => {
                let flags = self.flags();
                self.operation(operation, flags, false)
            }
            Keyword::Load => self.load(),
            Keyword::Store => self.store(),
            Keyword::Call => self.call(),
            Keyword::TailCall => {
                self.cursor.expect_word(b"call")?;
                self.call()
            }
            Keyword::Phi => {
                self.flags();
                self.phi()
            }
            Keyword::Branch => self.branch(),
            Keyword::Switch => self.switch(),
            Keyword::Return => self.leave(),
            Keyword::Unreachable => Ok(self.terminate(Opcode::Unreachable, &[])),
            Keyword::Negate => {
                let (flags, x) = (self.flags(), self.typed_value()?);
                Ok(Local::Value(self.apply_flagged(Opcode::Fneg, flags, [x])))
            }
            Keyword::Freeze => {
                let (ty, mut members) = self.typed_members()?;
                members.iter_mut().for_each(|x| *x = self.apply(Opcode::Freeze, [*x]));
                self.bundle(ty, &members)
            }
            Keyword::ExtractValue => self.extract_value(),
            Keyword::InsertValue => self.insert_value(),
            Keyword::Alloca => self.alloca(),
            Keyword::Fence => self.fence(),
            Keyword::AtomicRmw => self.atomic_rmw(),
            Keyword::CompareExchange => self.compare_exchange(),
        }
    }

    /// Passes a debug record, or says what is wrong with what stands where an instruction should.
    #[inline(never)]
    fn non_instruction(&mut self) -> Result<Local> {
        let cursor = &mut self.cursor;
        match cursor.peek_word() {
            b"" if cursor.rest().starts_with(b"#dbg_") => {
                cursor.skip_record().map(|()| Local::Nothing)
            }
            b"invoke" | b"callbr" | b"indirectbr" | b"resume" | b"va_arg" | b"landingpad" => {
                Err(cursor.unsupported("the instruction"))
            }
            word if cursor.is_label(word.len()) || cursor.peek() == b'}' => {
                Err(cursor.error("the block before this does not end with a terminator"))
            }
            _ => Err(cursor.expected("an instruction")),
        }
    }

    /// Reads the rest of a constant expression, if `word` starts one.
    pub(super) fn constant_expression(&mut self, word: &[u8]) -> Result<Option<Value>> {
        let Some(Keyword::Pure(operation)) = keywords::find(word) else { return Ok(None) };
        let flags = self.flags();
        if self.cursor.eat_word(b"inrange") {
            self.cursor.skip()?;
        }
        self.depth += 2;
        let result = self.operation(operation, flags, true);
        self.depth -= 2;
        match result? {
            Local::Value(value) => self.cursor.expect(b')').map(|()| Some(value)),
            _ => Err(unsupported("a constant expression on aggregates")),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn flags(&mut self) -> Flags {
        match self.cursor.window() {
            Some([b'i', b'0'..=b'9'] | [b'<' | b'p' | b'v', _] | b"fl") => Flags::NONE,
            _ => self.some_flags(),
        }
    }

    #[inline(never)]
    fn some_flags(&mut self) -> Flags {
        let mut flags = Flags::NONE;
        loop {
            let cursor = &mut self.cursor;
            flags = flags.with(match cursor.peek() {
                b'n' if cursor.eat_word(b"nsw") || cursor.eat_word(b"nusw") => Flags::NSW,
                b'n' if cursor.eat_word(b"nuw") => Flags::NUW,
                b'n' if cursor.eat_word(b"nsz") => Flags::NO_SIGNED_ZERO,
                b'n' if cursor.eat_word(b"nneg") => Flags::NON_NEGATIVE,
                b'n' if cursor.eat_word(b"nnan") => Flags::NO_NAN,
                b'n' if cursor.eat_word(b"ninf") => Flags::NO_INFINITY,
                b'a' if cursor.eat_word(b"arcp") => Flags::RECIPROCAL,
                b'a' if cursor.eat_word(b"afn") => Flags::APPROXIMATE,
                b'c' if cursor.eat_word(b"contract") => Flags::CONTRACT,
                b'r' if cursor.eat_word(b"reassoc") => Flags::REASSOCIATE,
                b'f' if cursor.eat_word(b"fast") => FAST,
                b'e' if cursor.eat_word(b"exact") => Flags::EXACT,
                b'd' if cursor.eat_word(b"disjoint") => Flags::DISJOINT,
                b'i' if cursor.eat_word(b"inbounds") => Flags::NSW,
                b's' if cursor.eat_word(b"samesign") => Flags::NONE,
                _ => return flags,
            });
        }
    }

    /// In an expression, the operands follow a parenthesis, which is left open.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn operation(&mut self, kind: Operation, flags: Flags, is_expression: bool) -> Result<Local> {
        let is_comparison =
            matches!(kind, Operation::IntegerComparison | Operation::FloatComparison);
        if is_expression && !is_comparison {
            self.cursor.expect(b'(')?;
        }
        Ok(Local::Value(match kind {
            Operation::Binary(opcode) => {
                let operands = self.operand_pair(is_expression)?;
                let relaxed =
                    if opcode == Opcode::Fdiv { self.attachments()?.flags } else { flags };
                self.apply_flagged(opcode, flags.with(relaxed), operands)
            }
            Operation::Remainder => {
                let operands = self.operand_pair(is_expression)?;
                self.library_call("fmod", self.type_of(operands[0]), &operands)?
            }
            Operation::Conversion(opcode) => self.conversion(opcode, flags)?,
            Operation::ToInteger => {
                let (x, ty) = self.conversion_operands()?;
                let bits = self.bitcast(x, pointer_bits(self.type_of(x), ty));
                self.resize(bits, ty, Opcode::Uextend)
            }
            Operation::ToPointer => {
                let (x, ty) = self.conversion_operands()?;
                let bits = self.resize(x, pointer_bits(ty, self.type_of(x)), Opcode::Uextend);
                self.bitcast(bits, ty)
            }
            Operation::IntegerComparison => self.integer_comparison(is_expression)?,
            Operation::FloatComparison => self.float_comparison(flags, is_expression)?,
            Operation::ElementPointer => self.element_pointer(flags)?,
            Operation::Select => return self.selection(flags),
            Operation::ExtractElement => self.extract_element()?,
            Operation::InsertElement => self.insert_element()?,
            Operation::Shuffle => self.shuffle()?,
        }))
    }

    /// Reads two operands of one type, which only an expression repeats.
    #[inline(never)]
    fn operand_pair(&mut self, is_expression: bool) -> Result<[Value; 2]> {
        let ty = self.inlined_plain_type()?;
        let x = self.inlined_value(ty)?;
        self.cursor.expect_comma()?;
        Ok([x, if is_expression { self.typed_value()? } else { self.inlined_value(ty)? }])
    }

    fn conversion_operands(&mut self) -> Result<(Value, Type)> {
        let x = self.typed_value()?;
        self.cursor.expect_word(b"to")?;
        Ok((x, self.plain_type()?))
    }

    fn conversion(&mut self, opcode: Opcode, flags: Flags) -> Result<Value> {
        let (x, ty) = self.conversion_operands()?;
        if opcode == Opcode::Bitcast {
            return Ok(self.bitcast(x, ty));
        }
        if (opcode, self.type_of(x), ty) == (Opcode::SpaceCast, Type::I32X4, FAT_POINTER) {
            let start = self.constant(Type::I32, 0);
            return Ok(self.fat_pointer(x, start));
        }
        let inst = self.emit(opcode, ty, &[x]);
        self.function[inst].flags = flags;
        Ok(inst)
    }

    fn integer_comparison(&mut self, is_expression: bool) -> Result<Value> {
        let found = self.cursor.keyword(|word| position(IntCC::WORDS, word));
        let condition = IntCC::ALL[found.ok_or_else(|| self.cursor.expected("a condition"))?];
        if is_expression {
            self.cursor.expect(b'(')?;
        }
        let [x, y] = self.operand_pair(is_expression)?;
        Ok(self.compare(condition, x, y))
    }

    fn float_comparison(&mut self, flags: Flags, is_expression: bool) -> Result<Value> {
        let start = self.cursor;
        let word = self.cursor.word();
        if is_expression {
            self.cursor.expect(b'(')?;
        }
        let operands = self.operand_pair(is_expression)?;
        let ty = self.type_of(operands[0]).with_lane(Type::I1);
        if let Some(truth) = position(&["false", "true"], word) {
            return Ok(self.constant(ty, truth as u64));
        }
        let found = position(FloatCC::WORDS, word).ok_or_else(|| start.expected("a condition"))?;
        let inst = self.emit_with(Opcode::Fcmp, FloatCC::ALL[found], ty, &operands);
        self.function[inst].flags = flags;
        Ok(inst)
    }

    fn selection(&mut self, flags: Flags) -> Result<Local> {
        let condition = self.typed_value()?;
        self.cursor.expect_comma()?;
        let ty = self.ty()?;
        if let Ty::Plain(ty) = ty {
            let (x, y) = (self.value(ty)?, self.next_typed_value()?);
            let inst = self.select(condition, x, y);
            self.function[inst].flags = flags;
            return Ok(Local::Value(inst));
        }
        let mut members = Values::new();
        self.members(ty, &mut members)?;
        self.cursor.expect_comma()?;
        let (_, others) = self.typed_members()?;
        if members.len() != others.len() {
            return Err(Error::new("the two choices have different types"));
        }
        members.iter_mut().zip(others).for_each(|(x, y)| *x = self.select(condition, *x, y));
        self.aggregate(&members)
    }

    fn lane_index(&mut self) -> Result<Value> {
        self.cursor.expect_comma()?;
        let ty = self.plain_type()?;
        if let Some(index) = self.cursor.short_number(0) {
            return Ok(self.constant(Type::I32, index));
        }
        let index = self.value(ty)?;
        Ok(self.resize(index, Type::I32, Opcode::Uextend))
    }

    fn extract_element(&mut self) -> Result<Value> {
        let (x, index) = (self.typed_value()?, self.lane_index()?);
        let ty = self.type_of(x);
        Ok(match self.function.constant(index) {
            Some(index) => self.lane(x, index as u32),
            None if ty.is_vector() => self.emit(Opcode::ExtractLane, ty.lane(), &[x, index]),
            None => x,
        })
    }

    fn insert_element(&mut self) -> Result<Value> {
        let operands = [self.typed_value()?, self.next_typed_value()?, self.lane_index()?];
        let is_vector = self.type_of(operands[0]).is_vector();
        Ok(if is_vector { self.apply(Opcode::InsertLane, operands) } else { operands[1] })
    }

    fn shuffle(&mut self) -> Result<Value> {
        let sources = [self.typed_value()?, self.next_typed_value()?];
        let from = self.type_of(sources[0]);
        self.check_type(sources[1], from)?;
        self.cursor.expect_comma()?;
        let ty = self.plain_type()?.with_lane(from);
        if self.cursor.peek() != b'<' {
            let is_splat = self.cursor.eat_word(b"splat");
            let read = |this: &mut Self| this.shuffled_lane(sources, is_splat);
            let lane = if is_splat { self.parenthesised(read) } else { read(self) }?;
            return Ok(self.splat(lane, ty));
        }
        self.cursor.advance(1);
        let mut lanes = Values::from_elem(self.undef(ty.lane()), ty.lanes() as usize);
        for (index, lane) in lanes.iter_mut().enumerate() {
            // Most of a long mask is this.
            if index != 0 && self.cursor.window() == Some(b", i32 poison,") {
                self.cursor.step(b", i32 poison".len());
                continue;
            }
            if index != 0 {
                self.cursor.expect_comma()?;
            }
            *lane = self.shuffled_lane(sources, true)?;
        }
        self.cursor.expect(b'>')?;
        Ok(self.vector(ty, &lanes))
    }

    /// Reads an element of a shuffle's mask, and gives the lane that it picks.
    #[inline(always)]
    fn shuffled_lane(&mut self, sources: [Value; 2], has_type: bool) -> Result<Value> {
        if has_type {
            self.cursor.expect_word(b"i32")?;
        }
        let (start, from) = (self.cursor, self.type_of(sources[0]));
        let count = u64::from(from.lanes());
        match self.cursor.short_number(0) {
            Some(at) if at < count => Ok(self.lane(sources[0], at as u32)),
            Some(at) if at < 2 * count => Ok(self.lane(sources[1], (at - count) as u32)),
            None if self.cursor.eat_word(b"poison") || self.cursor.eat_word(b"undef") => {
                Ok(self.undef(from.lane()))
            }
            None if self.cursor.eat_word(b"zeroinitializer") => Ok(self.lane(sources[0], 0)),
            _ => Err(start.expected(&format!("a lane below {}", 2 * count))),
        }
    }

    /// Reads indices into an aggregate, and gives the field with the range of its members.
    fn field_path(&mut self, ty: Ty) -> Result<(Ty, std::ops::Range<usize>)> {
        let (mut ty, mut first) = (ty, 0);
        while self.cursor.eat_operand_comma() {
            let start = self.cursor;
            let field = self.types.field(ty, self.cursor.number()?);
            let Field { ty: inner, first_member, .. } =
                field.ok_or_else(|| start.error("the type has no such field"))?;
            (ty, first) = (inner, first + first_member as usize);
        }
        Ok((ty, first..first + self.types.member_count(ty)?))
    }

    fn extract_value(&mut self) -> Result<Local> {
        let (ty, members) = self.typed_members()?;
        let (field, range) = self.field_path(ty)?;
        self.bundle(field, &members[range])
    }

    fn insert_value(&mut self) -> Result<Local> {
        let (ty, mut members) = self.typed_members()?;
        self.cursor.expect_comma()?;
        let (_, new) = self.typed_members()?;
        let (_, range) = self.field_path(ty)?;
        let type_of = |x: &Value| self.type_of(*x);
        if !new.iter().map(type_of).eq(members[range.clone()].iter().map(type_of)) {
            return Err(Error::new("the value does not have the type of the field"));
        }
        members[range].copy_from_slice(&new);
        self.bundle(ty, &members)
    }

    fn branch(&mut self) -> Result<Local> {
        if self.cursor.peek() == b'l' {
            self.edge(0)?;
            return Ok(self.terminate(Opcode::Jump, &[]));
        }
        let condition = self.typed_value()?;
        for _ in 0..2 {
            self.cursor.expect_comma()?;
            self.edge(0)?;
        }
        Ok(self.terminate(Opcode::Brif, &[condition]))
    }

    fn switch(&mut self) -> Result<Local> {
        let x = self.typed_value()?;
        self.cursor.expect_comma()?;
        self.edge(0)?;
        self.cursor.expect(b'[')?;
        while !self.cursor.eat(b']') {
            let start = self.cursor;
            let case = self.typed_value()?;
            self.check_type(case, self.type_of(x))?;
            let bits = self.function.constant(case);
            self.cursor.expect_comma()?;
            self.edge(bits.ok_or_else(|| start.error("a case is a constant of up to 64 bits"))?)?;
        }
        Ok(self.terminate(Opcode::Switch, &[x]))
    }

    fn leave(&mut self) -> Result<Local> {
        let (ty, mut results) = (self.ty()?, Values::new());
        if ty != Ty::Plain(Type::VOID) {
            self.members(ty, &mut results)?;
        }
        Ok(self.terminate(Opcode::Return, &results))
    }
}

/// The integer type as wide as `pointer`. A descriptor is one pointer, not four.
fn pointer_bits(pointer: Type, integer: Type) -> Type {
    if pointer == Type::I32X4 && !integer.is_vector() { Type::I128 } else { pointer.as_int() }
}
