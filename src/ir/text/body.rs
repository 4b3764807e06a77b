//! Reads a function's blocks, and the names and literals that instructions take as operands.
//!
//! A block is read only after one that leads to it. That puts every definition before the uses
//! that it dominates, wherever they stand in the text, so each type is known when it is needed.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::names::Names;
use super::parse::{Body, Symbols};
use super::{Cursor, Literal};
use crate::Result;
use crate::ir::verify::check_size;
use crate::ir::{
    Block, Edge, FuncRef, Function, Immediate, Location, Module, Opcode, StackSlot, Symbol, Type,
    Value, limits,
};

/// What a name in a body stands for.
#[derive(Clone, Copy)]
pub(super) enum Named {
    Value(Value),
    Slot(StackSlot),
}

/// An operand as it is written. A literal waits for its type.
#[derive(Clone, Copy)]
pub(super) enum Operand<'a> {
    Value(Value),
    Literal(&'a str),
}

struct BlockText<'a> {
    /// The first instruction.
    start: Cursor<'a>,
    /// The line of the next label.
    end: u32,
    queued: bool,
}

pub(super) struct BodyParser<'a, 'm> {
    pub symbols: &'m Symbols<'a>,
    pub module: &'m mut Module,
    pub function: FuncRef,
    pub block: Block,
    pub location: Location,
    names: Names<'a, Named>,
    labels: Names<'a, Block>,
    blocks: Vec<BlockText<'a>>,
    ready: BinaryHeap<Reverse<Block>>,
}

#[inline]
fn is_literal(word: &str) -> bool {
    matches!(
        word.as_bytes(),
        [b'-' | b'0'..=b'9', ..] | b"true" | b"false" | b"undef" | b"null" | b"inf" | b"nan"
    )
}

impl<'a, 'm> BodyParser<'a, 'm> {
    pub fn new(symbols: &'m Symbols<'a>, module: &'m mut Module) -> Self {
        Self {
            symbols,
            module,
            function: FuncRef::from_u32(0),
            block: Block::from_u32(0),
            location: 0,
            names: Names::with_capacity(0),
            labels: Names::with_capacity(0),
            blocks: Vec::new(),
            ready: BinaryHeap::new(),
        }
    }

    #[inline]
    pub fn func(&mut self) -> &mut Function {
        &mut self.module.functions[self.function]
    }

    pub fn parse(&mut self, body: &Body<'a>) -> Result<()> {
        self.function = body.function;
        let result = self.declare_blocks(body).and_then(|()| self.read_blocks());
        result.map_err(|error| error.in_function(&self.func().name))
    }

    fn declare_blocks(&mut self, body: &Body<'a>) -> Result<()> {
        let names = (body.lines + body.param_names.len()).min(limits::VALUES);
        // Fresh maps, because clearing a large one for each small function would be quadratic.
        self.names = Names::with_capacity(names);
        self.labels = Names::with_capacity(body.labels.len());
        self.blocks.clear();
        let mut block = self.func().entry();
        for (position, name) in body.param_names.iter().enumerate() {
            let param = self.func().params(block)[position];
            self.define(&body.start, name, Named::Value(param))?;
        }
        let mut start = body.start;
        for mut cursor in body.labels.iter().copied() {
            let line = cursor.line;
            // A label on the first line, with no parameters, only names the entry.
            let label = cursor.word("a label")?;
            if line != body.start.line {
                self.blocks.push(BlockText { start, end: line, queued: false });
                block = self.func().make_block();
            } else if cursor.peek() == b'(' {
                return Err(cursor.error(label, "the first block has the function's parameters"));
            }
            if self.labels.insert(label, block).is_some() {
                return Err(cursor.error(label, format!("the label `{label}` is defined twice")));
            }
            if cursor.eat("(") {
                cursor.list(")", |cursor| {
                    let (name, ty) = cursor.typed_name()?;
                    let param = self.func().append_param(block, ty);
                    self.func()[param].location = line;
                    check_size(self.func()).map_err(|error| error.at_line(line))?;
                    self.define(cursor, name, Named::Value(param))
                })?;
            }
            cursor.expect(":")?;
            cursor.end_line()?;
            start = cursor;
        }
        self.blocks.push(BlockText { start, end: u32::MAX, queued: false });
        Ok(())
    }

    fn read_blocks(&mut self) -> Result<()> {
        for root in self.func().blocks() {
            self.enqueue(root);
            while let Some(Reverse(block)) = self.ready.pop() {
                self.block = block;
                let BlockText { start: mut cursor, end, .. } = self.blocks[block.as_u32() as usize];
                while cursor.line < end && cursor.peek() != b'}' {
                    self.location = cursor.line;
                    self.instruction(&mut cursor)?;
                    check_size(self.func()).map_err(|error| error.at_line(cursor.line))?;
                    cursor.end_line()?;
                }
            }
        }
        Ok(())
    }

    fn enqueue(&mut self, block: Block) {
        if !std::mem::replace(&mut self.blocks[block.as_u32() as usize].queued, true) {
            self.ready.push(Reverse(block));
        }
    }

    #[inline]
    pub fn define(&mut self, cursor: &Cursor<'a>, name: &'a str, named: Named) -> Result<()> {
        if is_literal(name) {
            return Err(cursor.error(name, format!("`{name}` is a constant, and cannot be a name")));
        }
        match self.names.insert(name, named) {
            Some(_) => Err(cursor.error(name, format!("`{name}` is defined twice"))),
            None => Ok(()),
        }
    }

    /// Appends an instruction to the current block.
    #[inline]
    pub fn emit(&mut self, opcode: Opcode, ty: Type, bits: u64, operands: &[Value]) -> Value {
        let (block, location) = (self.block, self.location);
        self.func().append_new(block, location, opcode, ty, bits, operands)
    }

    #[inline]
    fn look_up(&self, cursor: &Cursor<'a>, name: &'a str) -> Result<Named> {
        self.names.get(name).ok_or_else(|| {
            let error = cursor.unknown("name", name, self.names.names());
            let hint = error.help.is_some();
            if hint { error } else { error.with_help("define it on every path that leads here") }
        })
    }

    pub fn slot(&self, cursor: &mut Cursor<'a>) -> Result<StackSlot> {
        let name = cursor.word("a stack slot")?;
        match self.look_up(cursor, name)? {
            Named::Slot(slot) => Ok(slot),
            Named::Value(_) => Err(cursor.error(name, format!("`{name}` is not a stack slot"))),
        }
    }

    /// The instruction that gives a symbol's address, as its opcode, type and immediate.
    pub fn address_of(&self, symbol: Symbol) -> (Opcode, Type, u64) {
        match symbol {
            Symbol::Function(function) => (Opcode::FuncAddr, Type::PTR_GENERIC, function.to_bits()),
            Symbol::Global(global) => {
                (Opcode::GlobalAddr, Type::ptr(self.module.globals[global].space), global.to_bits())
            }
        }
    }

    /// Reads an operand. The name of a symbol or a stack slot stands for its address.
    pub fn operand(&mut self, cursor: &mut Cursor<'a>) -> Result<Operand<'a>> {
        if cursor.peek() == b'%' {
            let (opcode, ty, bits) = self.address_of(self.symbols.read(cursor)?);
            return Ok(Operand::Value(self.emit(opcode, ty, bits, &[])));
        }
        let word = cursor.word("an operand")?;
        Ok(Operand::Value(if !is_literal(word) {
            match self.look_up(cursor, word)? {
                Named::Value(value) => value,
                Named::Slot(slot) => {
                    self.emit(Opcode::StackAddr, Type::PTR_PRIVATE, slot.to_bits(), &[])
                }
            }
        } else if cursor.eat(":") {
            let ty = cursor.ty()?;
            self.value(cursor, Operand::Literal(word), Some(ty))?
        } else {
            return Ok(Operand::Literal(word));
        }))
    }

    /// Gives a literal its type. For a vector, it fills every lane.
    #[inline]
    pub fn value(
        &mut self,
        cursor: &Cursor<'a>,
        operand: Operand<'a>,
        expected: Option<Type>,
    ) -> Result<Value> {
        match operand {
            Operand::Value(value) => Ok(value),
            Operand::Literal(word) => self.literal(cursor, word, expected),
        }
    }

    fn literal(
        &mut self,
        cursor: &Cursor<'a>,
        word: &str,
        expected: Option<Type>,
    ) -> Result<Value> {
        // One line can hold any number of literals, and each can be a whole vector.
        check_size(self.func()).map_err(|error| error.at_line(cursor.line))?;
        let ty = expected.or_else(|| Literal::usual_type(word)).ok_or_else(|| {
            let error = cursor.error(word, format!("nothing gives `{word}` a type"));
            error.with_help(format!("write it as `{word}:TYPE`"))
        })?;
        if word == "undef" {
            return Ok(self.func().make(Opcode::Undef, ty, 0, &[]));
        }
        let (block, location) = (self.block, self.location);
        Ok(self.func().literal(block, location, ty, cursor.literal_bits(word, ty.lane())?))
    }

    /// Reads what follows `(`, as arguments for a block of this or another function.
    pub fn arguments(
        &mut self,
        cursor: &mut Cursor<'a>,
        receiver: Option<(FuncRef, Block)>,
    ) -> Result<Vec<Value>> {
        let mut values = Vec::new();
        cursor.list(")", |cursor| {
            let expected = receiver.and_then(|(function, block)| {
                let func = &self.module.functions[function];
                let params = if func.block_count() == 0 { &[] } else { func.params(block) };
                params.get(values.len()).map(|&param| func[param].ty)
            });
            let operand = self.operand(cursor)?;
            values.push(self.value(cursor, operand, expected)?);
            cursor.check_count("a list", values.len(), limits::VALUES, "arguments")
        })?;
        Ok(values)
    }

    /// Reads `label` or `label(arguments)`.
    pub fn edge(&mut self, cursor: &mut Cursor<'a>) -> Result<Edge> {
        let label = cursor.word("a label")?;
        let target = self.labels.get(label);
        let target = target.ok_or_else(|| cursor.unknown("label", label, self.labels.names()))?;
        self.enqueue(target);
        let receiver = Some((self.function, target));
        let arguments =
            if cursor.eat("(") { self.arguments(cursor, receiver)? } else { Vec::new() };
        Ok(self.func().make_edge(target, &arguments))
    }
}
