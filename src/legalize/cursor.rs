//! Builds blocks and branches in the middle of a function.

use super::emit::{Emit, Values};
use crate::ir::{Block, Edge, Flags, Function, Location, Opcode, Type, Value};

/// Appends instructions to a block, as they are.
pub(super) struct Cursor<'f> {
    pub func: &'f mut Function,
    pub block: Block,
    location: Location,
    /// The instruction that new ones go before, until the block is split there.
    next: Option<Value>,
    /// The second half of the split block.
    rest: Option<Block>,
}

impl Emit for Cursor<'_> {
    fn func(&self) -> &Function {
        self.func
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.func.make_constant(ty, bits)
    }

    fn undef(&mut self, ty: Type) -> Value {
        self.func.make(Opcode::Undef, ty, 0, &[])
    }

    fn flagged(&mut self, op: Opcode, ty: Type, bits: u64, of: &[Value], flags: Flags) -> Value {
        let inst = self.func.make(op, ty, bits, of);
        (self.func[inst].flags, self.func[inst].location) = (flags, self.location);
        match self.next {
            Some(next) => self.func.insert_before(next, inst),
            None => self.func.append(self.block, inst),
        }
        inst
    }
}

impl<'f> Cursor<'f> {
    /// At the end of a block, whose terminator it removes.
    pub(super) fn reopen(func: &'f mut Function, block: Block) -> Self {
        let terminator = func.terminator(block);
        let location = terminator.map_or(0, |inst| func[inst].location);
        terminator.into_iter().for_each(|inst| func.remove(inst));
        Self { func, block, location, next: None, rest: None }
    }

    /// Before an instruction, which [`Self::finish`] replaces.
    pub(super) fn replacing(func: &'f mut Function, block: Block, inst: Value) -> Self {
        Self { location: func[inst].location, func, block, next: Some(inst), rest: None }
    }

    /// Removes the instruction, or makes it a copy of its result.
    pub(super) fn finish(mut self, inst: Value, result: Option<Value>) {
        if let Some(rest) = self.rest {
            self.jump(rest, &[]);
        }
        let Some(result) = result else { return self.func.remove(inst) };
        let data = &mut self.func[inst];
        (data.opcode, data.bits, data.flags) = (Opcode::Bitcast, 0, Flags::NONE);
        self.func.set_operands(inst, &[result]);
    }

    /// A new block with parameters of these values' types.
    pub(super) fn block_for(&mut self, values: &[Value]) -> (Block, Values) {
        let block = self.func.make_block();
        (block, values.iter().map(|&x| self.func.append_param(block, self.func[x].ty)).collect())
    }

    /// Ends the block.
    pub(super) fn terminate(&mut self, opcode: Opcode, operands: &[Value], edges: &[Edge]) {
        if let Some(first) = self.next.take() {
            let rest = self.func.make_block();
            let mut next = Some(first);
            while let Some(inst) = next {
                next = self.func.next_inst(inst);
                self.func.remove(inst);
                self.func.append(rest, inst);
            }
            let edges = self.func.edges(self.block).to_vec();
            self.func.set_edges(rest, &edges);
            self.rest = Some(rest);
        }
        self.op(opcode, Type::VOID, operands);
        self.func.set_edges(self.block, edges);
    }

    pub(super) fn jump(&mut self, target: Block, arguments: &[Value]) {
        let edge = self.func.make_edge(target, arguments);
        self.terminate(Opcode::Jump, &[], &[edge]);
    }

    pub(super) fn branch(&mut self, condition: Value, ways: [(Block, &[Value]); 2]) {
        let edges = ways.map(|(target, arguments)| self.func.make_edge(target, arguments));
        self.terminate(Opcode::Brif, &[condition], &edges);
    }

    /// Runs `body` on some state until the condition that it returns fails, and gives the last
    /// state.
    pub(super) fn repeat<const N: usize>(
        &mut self,
        initial: [Value; N],
        body: impl FnOnce(&mut Self, [Value; N]) -> (Value, [Value; N]),
    ) -> [Value; N] {
        let (header, state) = self.block_for(&initial);
        self.jump(header, &initial);
        self.block = header;
        let (again, next) = body(self, std::array::from_fn(|index| state[index]));
        let exit = self.func.make_block();
        self.branch(again, [(header, &next), (exit, &[])]);
        self.block = exit;
        next
    }

    /// Runs one of two pieces of code, and gives its results.
    pub(super) fn either<const N: usize>(
        &mut self,
        condition: Value,
        mut arm: impl FnMut(&mut Self, bool) -> [Value; N],
    ) -> [Value; N] {
        let [yes, no] = [(); 2].map(|()| self.func.make_block());
        self.branch(condition, [(yes, &[]), (no, &[])]);
        self.block = yes;
        let results = arm(self, true);
        let (merge, merged) = self.block_for(&results);
        self.jump(merge, &results);
        self.block = no;
        let results = arm(self, false);
        self.jump(merge, &results);
        self.block = merge;
        std::array::from_fn(|index| merged[index])
    }
}
