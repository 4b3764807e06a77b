//! Copies instructions within one function.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;

use crate::ir::{Block, Edge, Function, Value};
use crate::opt::edit::Values;

/// A map from values to their latest copies. A value that has none stands for itself.
#[derive(Debug, Default)]
pub(super) struct Cloner {
    copies: Vec<PackedOption<Value>>,
    mapped: Vec<Value>,
}

impl Cloner {
    pub fn clear(&mut self) {
        self.mapped.drain(..).for_each(|value| self.copies[value.index()] = None.into());
    }

    #[inline]
    pub fn get(&self, value: Value) -> Value {
        self.copies.get(value.index()).and_then(|copy| copy.expand()).unwrap_or(value)
    }

    #[inline]
    pub fn get_all(&self, values: &[Value]) -> Values {
        values.iter().map(|&value| self.get(value)).collect()
    }

    #[inline]
    pub fn set(&mut self, value: Value, copy: Value) {
        if value.index() >= self.copies.len() {
            self.copies.resize(2 * value.index() + 1, None.into());
        }
        if std::mem::replace(&mut self.copies[value.index()], copy.into()).is_none() {
            self.mapped.push(value);
        }
    }

    /// Lets these values stand for the block's parameters.
    pub fn bind(&mut self, func: &Function, block: Block, values: &[Value]) {
        func.params(block).iter().zip(values).for_each(|(&param, &value)| self.set(param, value));
    }

    /// Gives `to` a parameter for each of `from`'s, and returns them.
    pub fn copy_params(&mut self, func: &mut Function, from: Block, to: Block) -> Values {
        let originals: Values = func.params(from).into();
        let params: Values =
            originals.iter().map(|&param| func.append_param(to, func[param].ty)).collect();
        self.bind(func, from, &params);
        params
    }

    /// Appends a copy of an instruction to a block.
    #[inline]
    pub fn copy(&mut self, func: &mut Function, inst: Value, to: Block) {
        let copy = func.duplicate(inst);
        func.operands_mut(copy).iter_mut().for_each(|operand| *operand = self.get(*operand));
        func.append(to, copy);
        self.set(inst, copy);
    }

    /// Appends copies of the wanted instructions of a block, but not its terminator, to another.
    pub fn copy_body(
        &mut self,
        func: &mut Function,
        from: Block,
        to: Block,
        is_wanted: impl Fn(Value) -> bool,
    ) {
        let mut next = func.first_inst(from);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            if next.is_some() && is_wanted(inst) {
                self.copy(func, inst, to);
            }
        }
    }

    /// An edge like this one to another block.
    pub fn copy_edge(&self, func: &mut Function, edge: &Edge, target: Block) -> Edge {
        let arguments = self.get_all(func.arguments(edge));
        func.make_edge(target, &arguments)
    }
}
