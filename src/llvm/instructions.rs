//! Instructions, but for calls and those that touch memory.

use super::body::Local;
use super::types::{Field, Ty};
use super::{Reader, Values, unsupported};
use crate::ir::{Flags, FloatCC, IntCC, Opcode, Type, Value};
use crate::{Error, Result};

/// What `fast` stands for.
const FAST: Flags = (Flags::NO_NAN.with(Flags::NO_INFINITY).with(Flags::NO_SIGNED_ZERO))
    .with(Flags::RECIPROCAL.with(Flags::CONTRACT))
    .with(Flags::APPROXIMATE.with(Flags::REASSOCIATE));

/// The instructions that may also be constant expressions, by how their operands are written.
#[derive(Clone, Copy)]
enum Operation {
    Binary(Opcode),
    Remainder,
    Conversion(Opcode),
    ToInteger,
    ToPointer,
    IntegerComparison,
    FloatComparison,
    ElementPointer,
    Select,
    ExtractElement,
    InsertElement,
    Shuffle,
}

#[inline(always)]
fn operation(word: &[u8]) -> Option<Operation> {
    use Operation::{Binary, Conversion};
    Some(match word {
        b"add" => Binary(Opcode::Iadd),
        b"sub" => Binary(Opcode::Isub),
        b"mul" => Binary(Opcode::Imul),
        b"udiv" => Binary(Opcode::Udiv),
        b"sdiv" => Binary(Opcode::Sdiv),
        b"urem" => Binary(Opcode::Urem),
        b"srem" => Binary(Opcode::Srem),
        b"shl" => Binary(Opcode::Ishl),
        b"lshr" => Binary(Opcode::Ushr),
        b"ashr" => Binary(Opcode::Sshr),
        b"and" => Binary(Opcode::Band),
        b"or" => Binary(Opcode::Bor),
        b"xor" => Binary(Opcode::Bxor),
        b"fadd" => Binary(Opcode::Fadd),
        b"fsub" => Binary(Opcode::Fsub),
        b"fmul" => Binary(Opcode::Fmul),
        b"fdiv" => Binary(Opcode::Fdiv),
        b"frem" => Operation::Remainder,
        b"trunc" => Conversion(Opcode::Ireduce),
        b"zext" => Conversion(Opcode::Uextend),
        b"sext" => Conversion(Opcode::Sextend),
        b"fptrunc" => Conversion(Opcode::Fdemote),
        b"fpext" => Conversion(Opcode::Fpromote),
        b"fptoui" => Conversion(Opcode::FcvtToUint),
        b"fptosi" => Conversion(Opcode::FcvtToSint),
        b"uitofp" => Conversion(Opcode::FcvtFromUint),
        b"sitofp" => Conversion(Opcode::FcvtFromSint),
        b"bitcast" => Conversion(Opcode::Bitcast),
        b"addrspacecast" => Conversion(Opcode::SpaceCast),
        b"ptrtoint" | b"ptrtoaddr" => Operation::ToInteger,
        b"inttoptr" => Operation::ToPointer,
        b"icmp" => Operation::IntegerComparison,
        b"fcmp" => Operation::FloatComparison,
        b"getelementptr" => Operation::ElementPointer,
        b"select" => Operation::Select,
        b"extractelement" => Operation::ExtractElement,
        b"insertelement" => Operation::InsertElement,
        b"shufflevector" => Operation::Shuffle,
        _ => return None,
    })
}

/// The position of a word in a list.
pub fn position(words: &[&str], word: &[u8]) -> Option<usize> {
    words.iter().position(|known| known.as_bytes() == word)
}

impl Reader<'_> {
    /// Reads one instruction with its name and metadata.
    #[inline]
    pub(super) fn statement(&mut self) -> Result<()> {
        let name = self.optional_name()?;
        if name.is_some() {
            self.cursor.expect(b'=')?;
        }
        let local = self.instruction()?;
        self.attachments()?;
        if matches!(local, Local::Nothing) { Ok(()) } else { self.define(name, local) }
    }

    #[inline]
    fn instruction(&mut self) -> Result<Local> {
        let start = self.cursor;
        let word = self.cursor.word();
        if let Some(operation) = operation(word) {
            let flags = self.flags();
            return self.operation(operation, flags, false);
        }
        match word {
            b"load" => self.load(),
            b"store" => self.store(),
            b"call" => self.call(),
            b"tail" | b"musttail" | b"notail" => {
                self.cursor.expect_word(b"call")?;
                self.call()
            }
            b"phi" => {
                self.flags();
                self.phi()
            }
            b"br" => self.branch(),
            b"switch" => self.switch(),
            b"ret" => self.leave(),
            b"unreachable" => Ok(self.terminate(Opcode::Unreachable, &[])),
            b"fneg" => {
                let (flags, x) = (self.flags(), self.typed_value()?);
                Ok(Local::Value(self.apply_flagged(Opcode::Fneg, flags, [x])))
            }
            b"freeze" => {
                let (ty, mut members) = self.typed_members()?;
                members.iter_mut().for_each(|x| *x = self.apply(Opcode::Freeze, [*x]));
                self.bundle(ty, &members)
            }
            b"extractvalue" => self.extract_value(),
            b"insertvalue" => self.insert_value(),
            b"alloca" => self.alloca(),
            b"fence" => self.fence(),
            b"atomicrmw" => self.atomic_rmw(),
            b"cmpxchg" => self.compare_exchange(),
            b"" if self.cursor.rest().starts_with(b"#dbg_") => {
                self.cursor.name(b'#')?;
                self.cursor.skip_parentheses().map(|()| Local::Nothing)
            }
            b"invoke" | b"callbr" | b"indirectbr" | b"resume" | b"va_arg" | b"landingpad" => {
                Err(start.unsupported("the instruction"))
            }
            _ if start.is_label(word.len()) || start.peek() == b'}' => {
                Err(start.error("the block before this does not end with a terminator"))
            }
            _ => Err(start.expected("an instruction")),
        }
    }

    /// Reads the rest of a constant expression, if `word` starts one.
    pub(super) fn constant_expression(&mut self, word: &[u8]) -> Result<Option<Value>> {
        let Some(operation) = operation(word) else { return Ok(None) };
        let flags = self.flags();
        if self.cursor.eat_word(b"inrange") {
            self.cursor.skip()?;
        }
        match self.operation(operation, flags, true)? {
            Local::Value(value) => self.cursor.expect(b')').map(|()| Some(value)),
            _ => Err(unsupported("a constant expression on aggregates")),
        }
    }

    #[inline]
    pub(super) fn flags(&mut self) -> Flags {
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
    #[inline(always)]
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
    #[inline]
    fn operand_pair(&mut self, is_expression: bool) -> Result<[Value; 2]> {
        let ty = self.plain_type()?;
        let x = self.value(ty)?;
        self.cursor.expect(b',')?;
        Ok([x, if is_expression { self.typed_value()? } else { self.value(ty)? }])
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
        self.cursor.expect(b',')?;
        let ty = self.ty()?;
        if let Ty::Plain(ty) = ty {
            let (x, y) = (self.value(ty)?, self.next_typed_value()?);
            let inst = self.select(condition, x, y);
            self.function[inst].flags = flags;
            return Ok(Local::Value(inst));
        }
        let mut members = Values::new();
        self.members(ty, &mut members)?;
        self.cursor.expect(b',')?;
        let (_, others) = self.typed_members()?;
        if members.len() != others.len() {
            return Err(Error::new("the two choices have different types"));
        }
        members.iter_mut().zip(others).for_each(|(x, y)| *x = self.select(condition, *x, y));
        self.aggregate(&members)
    }

    fn lane_index(&mut self) -> Result<Value> {
        self.cursor.expect(b',')?;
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
        self.cursor.expect(b',')?;
        let ty = self.plain_type()?.with_lane(from);
        if self.cursor.peek() != b'<' {
            let is_splat = self.cursor.eat_word(b"splat");
            let read = |this: &mut Self| this.shuffled_lane(sources, is_splat);
            let lane = if is_splat { self.parenthesised(read) } else { read(self) }?;
            return Ok(self.splat(lane, ty));
        }
        let mut lanes = Values::new();
        for index in 0..ty.lanes() {
            self.cursor.expect(if index == 0 { b'<' } else { b',' })?;
            lanes.push(self.shuffled_lane(sources, true)?);
        }
        self.cursor.expect(b'>')?;
        Ok(self.vector(ty, &lanes))
    }

    /// Reads an element of a shuffle's mask, and gives the lane that it picks.
    #[inline]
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
        self.cursor.expect(b',')?;
        let (_, new) = self.typed_members()?;
        let (_, range) = self.field_path(ty)?;
        let types = |values: &[Value]| values.iter().map(|&x| self.type_of(x)).collect::<Vec<_>>();
        if types(&new) != types(&members[range.clone()]) {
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
            self.cursor.expect(b',')?;
            self.edge(0)?;
        }
        Ok(self.terminate(Opcode::Brif, &[condition]))
    }

    fn switch(&mut self) -> Result<Local> {
        let x = self.typed_value()?;
        self.cursor.expect(b',')?;
        self.edge(0)?;
        self.cursor.expect(b'[')?;
        while !self.cursor.eat(b']') {
            let start = self.cursor;
            let case = self.typed_value()?;
            self.check_type(case, self.type_of(x))?;
            let bits = self.function.constant(case);
            self.cursor.expect(b',')?;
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
