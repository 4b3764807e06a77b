//! A function's blocks and local names, and the turning of phis into block parameters.

use cranelift_entity::SecondaryMap;
use cranelift_entity::packed_option::{PackedOption, ReservedValue};

use super::cursor::{Span, short_word};
use super::emit::RecentConstants;
use super::names::{NameId, Names};
use super::types::Ty;
use super::{MAX_VALUES, Reader, Values};
use crate::ir::{Block, Edge, Opcode, Type, Value, ValueList};
use crate::{Error, Result};

/// What a name that starts with `%` stands for, or what an instruction gives.
#[derive(Clone, Copy, Default)]
pub enum Local {
    #[default]
    Nothing,
    Value(Value),
    /// A range of [`Body::members`].
    Aggregate {
        start: u32,
        length: u32,
    },
    Block(Block),
}

#[derive(Clone, Copy, Default)]
struct Binding {
    local: Local,
    /// It is used but not yet defined, so its values are placeholders.
    awaited: bool,
}

/// What is noted for each block that has a label.
#[derive(Clone, Copy, Default)]
struct Labelled {
    /// The block that holds its terminator, which is another if it was split.
    last: PackedOption<Block>,
    /// Its part of [`Body::incoming`].
    first_incoming: u32,
    incoming_count: u32,
    /// One more than the position of its newest entry in [`Body::arrivals`].
    newest_arrival: u32,
    /// Which row of [`Body::arguments`] it has, for the target being worked on.
    row: (PackedOption<Block>, u32),
}

/// An edge, in a list of those that share a target.
#[derive(Clone, Copy)]
struct Arrival {
    from: Block,
    edge: u32,
    older: u32,
}

/// One entry of a phi.
#[derive(Clone, Copy)]
struct Incoming {
    from: Block,
    parameter: Value,
    value: Value,
}

#[derive(Default)]
pub struct Body {
    locals: Names<Binding>,
    members: Vec<Value>,
    blocks: SecondaryMap<Block, Labelled>,
    /// The labelled block being read. None after a terminator.
    label: PackedOption<Block>,
    /// The newest name that is a number. An unnamed value or block takes the next.
    last_number: Span,
    unnamed_since: u32,
    awaited: usize,
    /// Whether an instruction has a placeholder as an operand.
    has_early_uses: bool,
    incoming: Vec<Incoming>,
    arrivals: Vec<Arrival>,
    /// The instructions of phis' constants, which belong at the end of another block.
    displaced: Vec<(Block, Value)>,
    arguments: Vec<Value>,
    edges: Vec<Edge>,
    pub recent_constants: RecentConstants,
}

impl Body {
    /// Empties it, for a function with about so many names.
    pub fn clear(&mut self, names: usize) {
        self.locals.clear(names);
        self.members.clear();
        self.blocks.clear();
        self.incoming.clear();
        self.arrivals.clear();
        self.displaced.clear();
        self.edges.clear();
        self.recent_constants = RecentConstants::default();
        (self.last_number, self.unnamed_since) = (Span::default(), 0);
        (self.label, self.awaited, self.has_early_uses) = (None.into(), 0, false);
    }
}

/// A value that is used before its definition is a `hold`, which input never has. It is in no
/// block, and its bits come to name the real value.
const PLACEHOLDER: Opcode = Opcode::Hold;

/// Names.
impl Reader<'_> {
    #[cold]
    pub(super) fn undefined(&self, sigil: char, name: Span) -> Error {
        self.about(name, sigil, "is not defined")
    }

    #[cold]
    fn about(&self, name: Span, sigil: char, fault: &str) -> Error {
        self.cursor.place(Error::new(format!("`{sigil}{}` {fault}", self.cursor.str(name))), name)
    }

    #[inline]
    pub(super) fn check_type(&self, value: Value, ty: Type) -> Result<()> {
        if self.type_of(value) == ty { Ok(()) } else { Err(mismatch(self.type_of(value), ty)) }
    }

    /// Counts values that take no room in the function against the limit.
    #[inline]
    pub(super) fn spend(&mut self, values: usize) -> Result<()> {
        if self.function.value_count() + self.body.locals.len() + values > self.values_left {
            return Err(too_many_values());
        }
        self.values_left -= values;
        Ok(())
    }

    #[inline(always)]
    pub(super) fn optional_name(&mut self) -> Result<Option<Span>> {
        if self.cursor.peek() == b'%' { self.cursor.name_after(1).map(Some) } else { Ok(None) }
    }

    /// Reads `%name` if it is short, defined already, and of type `ty`. Nearly every operand is.
    #[inline(always)]
    pub(super) fn usual_local(&mut self, ty: Type) -> Option<Value> {
        let [b'%', ref window @ ..] = *self.cursor.window::<9>()? else { return None };
        let (name, length) = short_word(*window);
        let Binding { local: Local::Value(value), awaited: false } =
            *self.body.locals.get_short(name)?
        else {
            return None;
        };
        if self.type_of(value) != ty {
            return None;
        }
        match window[length] {
            b',' | b')' => self.cursor.step(1 + length),
            b' ' | b'\n' => self.cursor.advance(1 + length),
            _ => return None,
        }
        Some(value)
    }

    /// Reads `%name` as a scalar or a vector.
    #[inline(never)]
    pub(super) fn local(&mut self, ty: Type) -> Result<Value> {
        let name = self.cursor.name_after(1)?;
        let id = self.body.locals.intern(self.cursor.text(), name);
        match self.body.locals[id] {
            Binding { local: Local::Value(value), awaited: false } if self.type_of(value) == ty => {
                Ok(value)
            }
            _ => self.early_scalar_use(name, id, ty),
        }
    }

    #[inline(never)]
    fn early_scalar_use(&mut self, name: Span, id: NameId, ty: Type) -> Result<Value> {
        if !matches!(self.body.locals[id].local, Local::Nothing) {
            return self.early_use(name, id, Ty::Plain(ty)).map(|members| members[0]);
        }
        let placeholder = self.function.make(PLACEHOLDER, ty, 0, &[]);
        self.body.locals[id] = Binding { local: placeholder.into(), awaited: true };
        self.body.awaited += 1;
        self.body.has_early_uses = true;
        Ok(placeholder)
    }

    /// Reads `%name` as an aggregate, and appends its members.
    pub(super) fn local_members(&mut self, ty: Ty, members: &mut Values) -> Result<()> {
        let name = self.cursor.name_after(1)?;
        let id = self.body.locals.intern(self.cursor.text(), name);
        members.extend(self.early_use(name, id, ty)?);
        Ok(())
    }

    /// The members of a name that may not be defined yet.
    fn early_use(&mut self, name: Span, id: NameId, ty: Ty) -> Result<Values> {
        let types = self.types.members(ty)?;
        if matches!(self.body.locals[id].local, Local::Nothing) {
            let placeholders: Values =
                types.iter().map(|ty| self.function.make(PLACEHOLDER, ty.0, 0, &[])).collect();
            self.body.locals[id] =
                Binding { local: self.bundle(ty, &placeholders)?, awaited: true };
            self.body.awaited += 1;
        }
        let Binding { local, awaited } = self.body.locals[id];
        self.body.has_early_uses |= awaited;
        let members = self.members_of(local);
        if members.len() != types.len() || matches!(local, Local::Block(_)) {
            return Err(self.about(name, '%', "is not of the type that is stated here"));
        }
        for (&member, ty) in members.iter().zip(&types) {
            self.check_type(member, ty.0).map_err(|error| self.cursor.place(error, name))?;
        }
        self.spend(members.len())?;
        Ok(members)
    }

    pub(super) fn members_of(&self, local: Local) -> Values {
        match local {
            Local::Value(value) => Values::from_slice(&[value]),
            Local::Aggregate { start, length } => {
                Values::from_slice(&self.body.members[start as usize..][..length as usize])
            }
            Local::Nothing | Local::Block(_) => Values::new(),
        }
    }

    /// A value of type `ty` from its members.
    pub(super) fn bundle(&mut self, ty: Ty, members: &[Value]) -> Result<Local> {
        match (ty, members) {
            (Ty::Plain(_), &[value]) => Ok(Local::Value(value)),
            (Ty::Plain(_), _) => Ok(Local::Nothing),
            _ => self.aggregate(members),
        }
    }

    pub(super) fn aggregate(&mut self, members: &[Value]) -> Result<Local> {
        self.spend(members.len())?;
        let start = self.body.members.len() as u32;
        self.body.members.extend_from_slice(members);
        Ok(Local::Aggregate { start, length: members.len() as u32 })
    }

    /// The entry for a name that is being defined. With no name, it is the next number.
    #[inline(always)]
    fn defining(&mut self, name: Option<Span>) -> NameId {
        let body = &mut *self.body;
        let Some(name) = name else {
            let last = self.cursor.str(body.last_number).parse::<u32>();
            let first = last.map_or(0, |last| last.wrapping_add(1));
            body.unnamed_since += 1;
            return body.locals.intern_number(first.wrapping_add(body.unnamed_since - 1));
        };
        if self.cursor.text()[name.start as usize].is_ascii_digit() {
            (body.last_number, body.unnamed_since) = (name, 0);
        }
        body.locals.intern(self.cursor.text(), name)
    }

    #[inline(always)]
    pub(super) fn define(&mut self, name: Option<Span>, local: Local) -> Result<()> {
        let id = self.defining(name);
        let old = std::mem::replace(&mut self.body.locals[id], Binding { local, awaited: false });
        if matches!(old.local, Local::Nothing) { Ok(()) } else { self.settle(name, old, local) }
    }

    /// Points the placeholders of a name at its values.
    #[inline(never)]
    fn settle(&mut self, name: Option<Span>, old: Binding, local: Local) -> Result<()> {
        if let (Local::Value(placeholder), Local::Value(value), true) =
            (old.local, local, old.awaited)
            && self.type_of(placeholder) == self.type_of(value)
        {
            self.fill(placeholder, value);
            self.body.awaited -= 1;
            return Ok(());
        }
        let (placeholders, values) = (self.members_of(old.local), self.members_of(local));
        let fault = if old.awaited { "is used as another type" } else { "is defined twice" };
        let mut pairs = placeholders.iter().zip(&values);
        if !old.awaited
            || matches!(old.local, Local::Block(_))
            || placeholders.len() != values.len()
            || pairs.any(|(&old, &new)| self.type_of(old) != self.type_of(new))
        {
            return Err(match name {
                Some(name) => self.about(name, '%', fault),
                None => Error::new(format!("the number of this unnamed value {fault}")),
            });
        }
        placeholders.into_iter().zip(values).for_each(|(old, new)| self.fill(old, new));
        self.body.awaited -= 1;
        Ok(())
    }

    fn fill(&mut self, placeholder: Value, mut value: Value) {
        // A copy keeps placeholders from forming chains and cycles.
        if self.function[value].opcode == PLACEHOLDER {
            value = self.apply(Opcode::Freeze, [value]);
        }
        self.function[placeholder].bits = value.as_u32().into();
    }

    fn settled(&self, value: Value) -> Value {
        let inst = &self.function[value];
        if inst.opcode == PLACEHOLDER { Value::from_u32(inst.bits as u32) } else { value }
    }
}

#[cold]
fn too_many_values() -> Error {
    Error::new(format!("the module has more than {MAX_VALUES} values, names and edges"))
}

#[cold]
fn mismatch(found: Type, expected: Type) -> Error {
    Error::new(format!("expected a value of type `{expected}`, found one of type `{found}`"))
}

/// Blocks.
impl Reader<'_> {
    /// Reads from the first instruction to the closing brace.
    pub(super) fn read_body(&mut self) -> Result<()> {
        let name = self.optional_label()?;
        self.define(name, Local::Block(self.block))?;
        self.body.label = self.block.into();
        loop {
            while self.body.label.is_some() {
                self.line = self.cursor.line;
                self.statement()?;
                self.spend(0)?;
            }
            while self.cursor.eat_word(b"uselistorder") {
                self.cursor.skip_line()?;
            }
            if self.cursor.peek() == b'}' {
                return self.finish_body();
            }
            self.line = self.cursor.line;
            let name = self.optional_label()?;
            self.start_block(name)?;
        }
    }

    fn optional_label(&mut self) -> Result<Option<Span>> {
        if self.cursor.peek() != b'"' && !self.cursor.is_label(self.cursor.peek_word().len()) {
            return Ok(None);
        }
        let name = self.cursor.name_after(0)?;
        self.cursor.expect(b':')?;
        Ok(Some(name))
    }

    fn start_block(&mut self, name: Option<Span>) -> Result<()> {
        let id = self.defining(name);
        self.block = match self.body.locals[id] {
            Binding { local: Local::Nothing, .. } => self.function.make_block(),
            Binding { local: Local::Block(block), awaited: true } => {
                self.body.awaited -= 1;
                block
            }
            _ => return Err(Error::new("this block's name is already in use")),
        };
        self.body.locals[id] = Binding { local: Local::Block(self.block), awaited: false };
        self.body.label = self.block.into();
        self.body.blocks[self.block].first_incoming = self.body.incoming.len() as u32;
        Ok(())
    }

    /// Reads `%name` as a block.
    pub(super) fn block_name(&mut self) -> Result<Block> {
        let name = self.cursor.name(b'%')?;
        let id = self.body.locals.intern(self.cursor.text(), name);
        match self.body.locals[id].local {
            Local::Block(block) => Ok(block),
            Local::Nothing => {
                let block = self.function.make_block();
                self.body.locals[id] = Binding { local: Local::Block(block), awaited: true };
                self.body.awaited += 1;
                Ok(block)
            }
            _ => Err(self.about(name, '%', "is not a block")),
        }
    }

    /// Reads `label %name` as the next edge of the terminator being read.
    pub(super) fn edge(&mut self, case: u64) -> Result<()> {
        self.spend(1)?;
        self.cursor.expect_word(b"label")?;
        let target = self.block_name()?;
        let body = &mut *self.body;
        let from = body.label.expand().unwrap_or(self.block);
        let older = body.blocks[target].newest_arrival;
        body.arrivals.push(Arrival { from, edge: body.edges.len() as u32, older });
        body.blocks[target].newest_arrival = body.arrivals.len() as u32;
        body.edges.push(Edge { target, arguments: ValueList::new(), case });
        Ok(())
    }

    /// Ends the block, with the edges that were read.
    pub(super) fn terminate(&mut self, opcode: Opcode, operands: &[Value]) -> Local {
        self.emit(opcode, Type::VOID, operands);
        self.function.set_edges(self.block, &self.body.edges);
        self.body.edges.clear();
        if let Some(label) = self.body.label.take() {
            self.body.blocks[label].last = self.block.into();
        }
        Local::Nothing
    }

    pub(super) fn phi(&mut self) -> Result<Local> {
        let is_first = self.function.first_inst(self.block).is_none();
        if !is_first || self.body.label != self.block.into() || self.block == self.function.entry()
        {
            return Err(Error::new("a `phi` must come first in a block other than the entry"));
        }
        let ty = self.ty()?;
        let mut parameters = Values::new();
        for &(ty, _) in &self.types.members(ty)? {
            let parameter = self.function.append_param(self.block, ty);
            self.function[parameter].location = self.line;
            parameters.push(parameter);
        }
        // Placeholders that only phis use are settled without a walk over the function.
        let has_early_uses = self.body.has_early_uses;
        let mut values = Values::new();
        while self.cursor.eat(b'[') {
            self.members(ty, &mut values)?;
            self.cursor.expect_comma()?;
            let from = self.block_name()?;
            self.cursor.expect(b']')?;
            for (&parameter, &value) in parameters.iter().zip(&values) {
                self.body.incoming.push(Incoming { from, parameter, value });
            }
            values.clear();
            self.body.blocks[self.block].incoming_count += parameters.len() as u32;
            while let Some(inst) = self.function.first_inst(self.block) {
                self.function.remove(inst);
                self.body.displaced.push((from, inst));
            }
            self.spend(1)?;
            if !self.cursor.eat_operand_comma() {
                break;
            }
        }
        self.body.has_early_uses = has_early_uses;
        self.bundle(ty, &parameters)
    }

    fn finish_body(&mut self) -> Result<()> {
        if self.body.awaited != 0
            && let Some(name) = self.body.locals.find(|binding| binding.awaited)
        {
            return Err(self.undefined('%', name));
        }
        for &(from, inst) in &self.body.displaced {
            let last = self.body.blocks[from].last.expand();
            if let Some(terminator) = last.and_then(|last| self.function.last_inst(last)) {
                self.function.insert_before(terminator, inst);
            }
        }
        if self.body.has_early_uses {
            for inst in (0..self.function.value_count() as u32).map(Value::from_u32) {
                for index in 0..self.function.operands(inst).len() {
                    let operand = self.settled(self.function.operands(inst)[index]);
                    self.function.operands_mut(inst)[index] = operand;
                }
            }
        }
        for target in self.function.blocks().skip(1) {
            if !self.function.params(target).is_empty() {
                self.pass_arguments(target)?;
            }
        }
        self.values_left = self.values_left.saturating_sub(self.function.value_count());
        Ok(())
    }

    /// Gives each edge to `target` the values that its phis list for that edge's block.
    fn pass_arguments(&mut self, target: Block) -> Result<()> {
        let Labelled { first_incoming, incoming_count, newest_arrival, .. } =
            self.body.blocks[target];
        let width = self.function.params(target).len();
        let missing = |this: &Self, position: usize| {
            let line = this.function[this.function.params(target)[position]].location;
            Error::new("this `phi` lacks a value for a block that leads here").at_line(line)
        };

        self.body.arguments.clear();
        let mut next = newest_arrival;
        while let Some(index) = next.checked_sub(1) {
            let Arrival { from, older, .. } = self.body.arrivals[index as usize];
            let row = self.body.arguments.len();
            // Each edge adds an entry to every phi, which bounds the table by the text's size.
            if row > incoming_count as usize {
                return Err(missing(self, 0));
            }
            self.body.blocks[from].row = (target.into(), row as u32);
            self.body.arguments.resize(row + width, Value::reserved_value());
            next = older;
        }
        for index in first_incoming..first_incoming + incoming_count {
            let Incoming { from, parameter, value } = self.body.incoming[index as usize];
            let (row_target, row) = self.body.blocks[from].row;
            if row_target != target.into() {
                let error = Error::new("this `phi` names a block that does not lead here");
                return Err(error.at_line(self.function[parameter].location));
            }
            let position = row as usize + self.function[parameter].bits as usize;
            self.body.arguments[position] = self.settled(value);
        }
        next = newest_arrival;
        while let Some(index) = next.checked_sub(1) {
            let Arrival { from, edge, older } = self.body.arrivals[index as usize];
            let Labelled { last, row, .. } = self.body.blocks[from];
            let arguments = &self.body.arguments[row.1 as usize..][..width];
            if let Some(position) = arguments.iter().position(Value::is_reserved_value) {
                return Err(missing(self, position));
            }
            let (edges, lists) = self.function.edges_mut(last.expand().unwrap_or(from));
            edges[edge as usize].arguments = ValueList::from_slice(arguments, lists);
            next = older;
        }
        Ok(())
    }
}
