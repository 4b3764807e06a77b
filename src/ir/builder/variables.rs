//! Mutable variables, and their translation to SSA once the whole graph is known.
//!
//! A read with no earlier write in its block gets a placeholder. Resolving asks each predecessor
//! for its last value, which may add placeholders to the list, so nothing recurses. A placeholder
//! that receives only one value is replaced by it, and the others become block parameters.

use std::ops::Range;

use cranelift_entity::{EntityRef, PrimaryMap, entity_impl};
use rustc_hash::FxHashMap;

use super::{FunctionBuilder, Operand};
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Function, Location, Opcode, Type, Value, limits};
use crate::{Error, Result};

/// Each sweep clears one more level of nested loops. What is left is redundant, but right.
const SWEEPS: usize = 8;

/// A name for a value that can be written many times.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Variable(u32);
entity_impl!(Variable, "variable");

/// A variable's value on entry to a block.
struct Placeholder {
    value: Value,
    variable: Variable,
    block: Block,
    /// Where it was read; `None` if only another block needs it.
    read_at: Option<Location>,
    /// What each predecessor passes.
    incoming: Range<usize>,
}

#[derive(Default)]
pub(super) struct Variables {
    types: PrimaryMap<Variable, Type>,
    latest: FxHashMap<(Block, Variable), Value>,
    placeholders: Vec<Placeholder>,
}

impl FunctionBuilder<'_> {
    /// A new variable, which has no value yet.
    pub fn declare_var(&mut self, ty: Type) -> Variable {
        self.variables.types.push(ty)
    }

    /// Writes a variable.
    #[track_caller]
    pub fn def_var(&mut self, variable: Variable, value: impl Into<Operand>) {
        let ty = self.variables.types.get(variable).copied().unwrap_or_default();
        self.require(ty != Type::VOID, || format!("{variable} belongs to another function"));
        let value = self.ins().value(value.into(), Some(ty));
        let given = self.type_of(value);
        self.require(given == ty, || format!("the variable is {ty}, but the value is {given}"));
        self.variables.latest.insert((self.block, variable), value);
    }

    /// Reads a variable. On a path that has not written it, its value is unspecified.
    #[track_caller]
    pub fn use_var(&mut self, variable: Variable) -> Value {
        let location = self.location();
        if !self.variables.types.is_valid(variable) {
            return self.failed_value(location, format!("{variable} belongs to another function"));
        }
        let func = &mut self.module.functions[self.function];
        self.variables.read(func, self.block, variable, Some(location))
    }
}

/// Follows replacements to the end, and shortens the way.
fn replaced(replacements: &mut [Value], mut value: Value) -> Value {
    while let Some(&next) = replacements.get(value.index()).filter(|&&next| next != value) {
        replacements[value.index()] = replacements[next.index()];
        value = next;
    }
    value
}

impl Variables {
    fn read(
        &mut self,
        func: &mut Function,
        block: Block,
        variable: Variable,
        read_at: Option<Location>,
    ) -> Value {
        *self.latest.entry((block, variable)).or_insert_with(|| {
            let value = func.make(Opcode::Undef, self.types[variable], 0, &[]);
            self.placeholders.push(Placeholder { value, variable, block, read_at, incoming: 0..0 });
            value
        })
    }

    pub fn resolve(&mut self, func: &mut Function) -> Result<()> {
        if self.placeholders.is_empty() {
            return Ok(());
        }
        let mut cfg = Cfg::default();
        cfg.compute(func);
        let incoming = self.gather(func, &cfg)?;
        self.placeholders.sort_by_key(|placeholder| cfg.position(placeholder.block));
        let mut replacements = self.find_replacements(func, &incoming);
        let is_unwritten = |value| {
            let mut at_entry =
                self.placeholders.iter().take_while(|first| first.block == func.entry());
            func[value].opcode == Opcode::Undef && at_entry.any(|first| first.value == value)
        };
        for Placeholder { value, read_at, .. } in &self.placeholders {
            if let Some(location) =
                read_at.filter(|_| is_unwritten(replaced(&mut replacements, *value)))
            {
                return Err(Error::new("a variable is read before it is written").at_line(location));
            }
        }
        for Placeholder { value, block, incoming: range, .. } in &self.placeholders {
            if replacements[value.index()] == *value && !range.is_empty() {
                func.attach_param(*block, *value);
                for (from, &argument) in
                    cfg.predecessors(*block).iter().zip(&incoming[range.clone()])
                {
                    let (edges, lists) = func.edges_mut(from.block);
                    edges[from.edge as usize].arguments.push(argument, lists);
                }
            }
        }
        let mut replace = |values: &mut [Value]| {
            values.iter_mut().for_each(|value| *value = replaced(&mut replacements, *value));
        };
        (0..func.value_count()).for_each(|inst| replace(func.operands_mut(Value::new(inst))));
        for block in func.blocks() {
            let (edges, lists) = func.edges_mut(block);
            edges.iter_mut().for_each(|edge| replace(edge.arguments.as_mut_slice(lists)));
        }
        Ok(())
    }

    /// Finds what flows into each placeholder.
    fn gather(&mut self, func: &mut Function, cfg: &Cfg) -> Result<Vec<Value>> {
        let (mut incoming, mut next) = (Vec::new(), 0);
        while let Some(&Placeholder { variable, block, .. }) = self.placeholders.get(next) {
            if func.value_count().max(incoming.len()) > limits::VALUES {
                return Err(Error::new(format!(
                    "the variables need over {} values",
                    limits::VALUES
                )));
            }
            let start = incoming.len();
            incoming.extend(
                cfg.predecessors(block)
                    .iter()
                    .map(|from| self.read(func, from.block, variable, None)),
            );
            self.placeholders[next].incoming = start..incoming.len();
            next += 1;
        }
        Ok(incoming)
    }

    /// For each value, itself or one that it equals.
    fn find_replacements(&self, func: &Function, incoming: &[Value]) -> Vec<Value> {
        let mut replacements: Vec<_> = (0..func.value_count()).map(Value::new).collect();
        for _ in 0..SWEEPS {
            let mut changed = false;
            for Placeholder { value, incoming: range, .. } in &self.placeholders {
                if replacements[value.index()] != *value {
                    continue;
                }
                let sources =
                    incoming[range.clone()].iter().map(|&from| replaced(&mut replacements, from));
                let mut others = sources.filter(|source| source != value);
                if let Some(only) = others.next()
                    && others.all(|other| other == only)
                {
                    (replacements[value.index()], changed) = (only, true);
                }
            }
            if !changed {
                break;
            }
        }
        replacements
    }
}
