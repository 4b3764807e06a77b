//! Branches, loops and calls.

use super::indexing::Counter;
use super::{Frame, Generator, Shared};
use crate::ir::{
    Attributes, Block, Edge, FuncRef, FunctionKind, IntCC, Opcode, Parameter, Type, Value,
};
use crate::legalize::emit::{Emit, Values};

use Opcode::*;

/// The parameters that every function starts with: the output, the seed, the workgroup row and how
/// much deeper it may recurse.
const FIXED_PARAMETERS: usize = 4;

/// Where the body of a loop may jump to.
#[derive(Clone, Copy)]
pub(super) struct Exits {
    latch: Block,
    exit: Block,
    /// The whole workgroup goes round together, so no lane may leave alone.
    converged: bool,
    /// Whether the body has such a jump.
    taken: bool,
}

impl Generator<'_, '_> {
    pub(super) fn terminate(&mut self, opcode: Opcode, operands: &[Value], edges: &[Edge]) {
        self.op(opcode, Type::VOID, operands);
        let block = self.frame.block;
        self.func_mut().set_edges(block, edges);
    }

    pub(super) fn plain_edge(&mut self) -> Edge {
        let block = self.func_mut().make_block();
        self.func_mut().make_edge(block, &[])
    }

    /// A block that takes the variables, and then some counters.
    fn join_block(&mut self, counters: &[Type]) -> Block {
        let block = self.func_mut().make_block();
        let types: Vec<_> = self.frame.variables.iter().map(|&x| self.ty(x)).collect();
        for ty in types.into_iter().chain(counters.iter().copied()) {
            self.func_mut().append_param(block, ty);
        }
        block
    }

    /// An edge to a join block, on which some variables change.
    fn join_edge(&mut self, block: Block, counters: &[Value]) -> Edge {
        let mut arguments = self.frame.variables.clone();
        for argument in &mut arguments {
            if self.choices.percent(60) {
                *argument = self.operand(self.ty(*argument));
            }
        }
        arguments.extend_from_slice(counters);
        self.func_mut().make_edge(block, &arguments)
    }

    /// Goes on in a join block, and gives its last parameter.
    fn enter(&mut self, block: Block) -> Value {
        let params = Values::from_slice(self.func().params(block));
        self.frame.block = block;
        for (index, &param) in params.iter().enumerate().take(self.frame.variables.len()) {
            self.frame.variables[index] = self.offer(param);
        }
        params.last().copied().unwrap_or(self.frame.seed)
    }

    /// Fills a block with statements whose values stay inside, and lets `end` make its edges.
    fn arm(&mut self, block: Block, end: impl FnOnce(&mut Self) -> (Option<Value>, Vec<Edge>)) {
        let (length, variables) = (self.frame.pool.len(), self.frame.variables.clone());
        (self.frame.block, self.frame.depth) = (block, self.frame.depth + 1);
        if !self.func().params(block).is_empty() {
            self.enter(block);
        }
        let count = self.choices.between(0, 5);
        self.statements(count);
        let (condition, edges) = end(self);
        self.observe_from(length);
        match (condition, edges.len()) {
            (Some(condition), _) => self.terminate(Brif, &[condition], &edges),
            (None, 0) => self.leave_function(),
            (None, _) => self.terminate(Jump, &[], &edges),
        }
        (self.frame.variables, self.frame.depth) = (variables, self.frame.depth - 1);
    }

    /// Ends the block with some edges, which all meet again.
    fn fork(&mut self, opcode: Opcode, on: Value, cases: &[u64]) {
        let join = self.join_block(&[]);
        let mut edges: Vec<Edge> = Vec::new();
        for &case in cases {
            let edge = match edges.last() {
                Some(last)
                    if opcode == Switch && last.target != join && self.choices.percent(40) =>
                {
                    self.func_mut().make_edge(last.target, &[])
                }
                _ if self.choices.percent(25) => self.join_edge(join, &[]),
                _ => self.plain_edge(),
            };
            edges.push(Edge { case, ..edge });
        }
        self.terminate(opcode, &[on], &edges);
        let converged = std::mem::replace(&mut self.frame.converged, false);
        edges.dedup_by_key(|edge| edge.target);
        for edge in edges.into_iter().filter(|edge| edge.target != join) {
            self.arm(edge.target, |this| (None, vec![this.join_edge(join, &[])]));
        }
        self.frame.converged = converged && !self.frame.returned;
        self.enter(join);
    }

    pub(super) fn choice(&mut self) {
        let condition = self.value(Type::I1);
        self.fork(Brif, condition, &[0, 0]);
    }

    pub(super) fn switch(&mut self) {
        let ty = self.type_where(|ty| ty.is_int() && !ty.is_vector() && ty.bits() >= 5, Type::I32);
        let (index, first) = (self.index(8), self.choices.edge_value(ty) as u64);
        let index = self.resize(ty, index);
        let on = self.binary_constant(Iadd, index, first);
        let mut cases = vec![0];
        let chosen = (0..10).filter(|_| self.choices.percent(50));
        cases.extend(chosen.map(|step| first.wrapping_add(step) & ty.lane_mask()));
        self.fork(Switch, on, &cases);
    }

    /// A loop that `streams` makes many trips over arrays, so that it is unrolled in part.
    pub(super) fn counted_loop(&mut self, streams: bool) {
        let converged = self.frame.converged;
        let together = converged && self.choices.percent(40);
        let counter = self.counter(together, streams);
        let ty = self.ty(counter.first());
        let (header, latch, exit) =
            (self.join_block(&[ty]), self.join_block(&[]), self.join_block(&[]));
        let edge = self.join_edge(header, &[counter.first()]);
        self.terminate(Jump, &[], &[edge]);
        let count = self.enter(header);
        let shown = self.op(Bitcast, ty, &[count]);
        self.offer(shown);
        self.frame.counters.push(counter.at(count));
        self.frame.converged = together;
        self.frame.loops.push(Exits { latch, exit, converged: together, taken: false });
        self.frame.depth += 1;

        // What comes before the first way out can be used after the loop.
        let (tests_first, mut kept) = (self.choices.percent(40), self.frame.pool.len());
        if tests_first {
            let edges = [self.plain_edge(), self.join_edge(exit, &[])];
            self.go_on_or_leave(&counter, count, edges);
            self.frame.block = edges[0].target;
        }
        for _ in 0..self.choices.between(1, if streams { 3 } else { 6 }) {
            match streams {
                true if self.choices.percent(70) => self.indexed_access(),
                true => self.operation(),
                false => self.statements(1),
            }
            if !tests_first && self.frame.loops.last().is_some_and(|exits| !exits.taken) {
                kept = self.frame.pool.len();
            }
        }
        let edge = self.join_edge(latch, &[]);
        self.observe_from(kept);
        self.terminate(Jump, &[], &[edge]);

        self.enter(latch);
        let next = self.advance(&counter, count);
        let again = self.join_edge(header, &[next]);
        let out = (!tests_first).then(|| self.join_edge(exit, &[]));
        self.observe_from(kept);
        match out {
            Some(out) => {
                let tested = self.choices.pick(&[next, next, next, count]);
                self.go_on_or_leave(&counter, tested, [again, out]);
            }
            None => self.terminate(Jump, &[], &[again]),
        }
        self.frame.counters.pop();
        self.frame.loops.pop();
        self.frame.depth -= 1;
        self.frame.converged = converged && !self.frame.returned;
        self.enter(exit);
    }

    fn go_on_or_leave(&mut self, counter: &Counter, value: Value, [on, out]: [Edge; 2]) {
        let (test, goes_on) = self.test_counter(counter, value);
        self.terminate(Brif, &[test], &if goes_on { [on, out] } else { [out, on] });
    }

    /// Some lanes leave a loop, go on to its next round, or return.
    pub(super) fn leave_early(&mut self) {
        if self.choices.percent(8) {
            return self.dead_end();
        }
        let loops = &self.frame.loops;
        let first = loops.iter().rposition(|exits| exits.converged).map_or(0, |at| at + 1);
        let reach = self.choices.pick(&[1, 1, 1, 2, 3, 9]);
        let left = match loops.len().checked_sub(reach) {
            Some(index) if index >= first => Some(index),
            _ if first == 0 && self.choices.percent(40) => None,
            _ => return,
        };
        let target = left.map(|index| self.choices.pick(&[loops[index].latch, loops[index].exit]));
        self.frame.loops[left.unwrap_or(0)..].iter_mut().for_each(|exits| exits.taken = true);
        self.frame.returned |= left.is_none();
        self.frame.converged = false;

        let condition = self.value(Type::I1);
        let away = match target {
            Some(target) if self.choices.percent(50) => self.join_edge(target, &[]),
            _ => self.plain_edge(),
        };
        let onward = self.plain_edge();
        let edges = if self.choices.percent(30) { [onward, away] } else { [away, onward] };
        self.terminate(Brif, &[condition], &edges);
        if Some(away.target) != target {
            // Lanes that leave in different rounds may or may not run this together.
            let structured = std::mem::replace(&mut self.frame.structured, false);
            self.arm(away.target, |this| {
                (None, target.map(|to| this.join_edge(to, &[])).into_iter().collect())
            });
            self.frame.structured = structured;
        }
        self.frame.block = onward.target;
    }

    /// A way out that no lane takes.
    fn dead_end(&mut self) {
        let (condition, edges) = (self.never(), [self.plain_edge(), self.plain_edge()]);
        self.terminate(Brif, &[condition], &edges);
        self.frame.block = edges[0].target;
        if self.choices.percent(50) {
            self.observe(self.frame.seed);
        }
        let end = self.choices.pick(&[Trap, Unreachable]);
        self.terminate(end, &[], &[]);
        self.frame.block = edges[1].target;
    }

    /// Blocks that jump among themselves at random until their fuel runs out.
    pub(super) fn tangle(&mut self) {
        let blocks: Vec<_> =
            (0..self.choices.between(2, 5)).map(|_| self.join_block(&[Type::I32])).collect();
        let (exit, fuel) = (self.join_block(&[]), self.constant(Type::I32, 5));
        let condition = self.value(Type::I1);
        let edges = [0, 1].map(|index| self.join_edge(blocks[index], &[fuel]));
        self.terminate(Brif, &[condition], &edges);
        let Frame { converged, structured, .. } = self.frame;
        (self.frame.converged, self.frame.structured) = (false, false);
        for (index, &block) in blocks.iter().enumerate() {
            self.arm(block, |this| {
                let fuel = this.func().params(block)[this.frame.variables.len()];
                let (fuel, any) = (this.binary_constant(Isub, fuel, 1), this.choices.pick(&blocks));
                let (wants, can) =
                    (this.value(Type::I1), this.compare_constant(IntCC::Sgt, fuel, 0));
                let onward = match blocks.get(index + 1) {
                    Some(&next) => this.join_edge(next, &[fuel]),
                    None => this.join_edge(exit, &[]),
                };
                (Some(this.binary(Band, wants, can)), vec![this.join_edge(any, &[fuel]), onward])
            });
        }
        (self.frame.converged, self.frame.structured) =
            (converged && !self.frame.returned, structured);
        self.enter(exit);
    }

    pub(super) fn leave_function(&mut self) {
        let length = self.frame.pool.len();
        let results: Values =
            self.func().results.clone().into_iter().map(|ty| self.operand(ty)).collect();
        self.frame.pool.truncate(length);
        self.terminate(Return, &results, &[]);
    }

    /// Builds a new function.
    fn function(&mut self, parameters: &[Type], results: &[Type]) -> FuncRef {
        let name = format!("f{}", self.program.module.functions.len());
        let id = self.program.module.declare_function(&name, FunctionKind::Function);
        let caller = std::mem::replace(&mut self.frame, Frame::new(id));
        let no_inline = self.choices.percent(60);
        self.begin(Attributes { no_inline, ..self.attributes }, false);
        let row = self.parameter(Type::PTR_WORKGROUP, Parameter::default());
        let fuel = self.parameter(Type::I32, Parameter::default());
        self.frame.shared.push((Shared::Row(Type::PTR_WORKGROUP), row));
        for &ty in parameters {
            let parameter = self.parameter(ty, Parameter::default());
            self.offer(parameter);
        }
        self.func_mut().results.extend(results);
        (self.frame.fuel, self.frame.depth) = (Some(fuel), caller.depth + 2);
        let count = self.choices.between(1, 8);
        self.body(count);
        self.frame = caller;
        self.callees.push(id);
        id
    }

    fn signature(&self, callee: FuncRef) -> (Vec<Type>, Vec<Type>) {
        let func = &self.program.module.functions[callee];
        let parameters = func.params(func.entry())[FIXED_PARAMETERS..].iter().map(|&x| func[x].ty);
        (parameters.collect(), func.results.clone())
    }

    pub(super) fn call(&mut self) {
        if let Some(fuel) = self.frame.fuel.filter(|_| self.frame.loops.is_empty()) {
            self.frame.fuel = None;
            if self.choices.percent(50) {
                return self.recursion(fuel);
            }
        }
        let callee =
            if self.frame.depth < 4 && (self.callees.is_empty() || self.choices.percent(40)) {
                let mut parameters: Vec<_> =
                    (0..self.choices.between(0, 4)).map(|_| self.usual_type()).collect();
                parameters.extend(self.choices.percent(30).then(|| self.pointer_type()));
                // Arguments must fit the budget, beside the fixed ones and what a call needs.
                let room = self.program.max_vgprs.map_or(u32::MAX, |vgprs| vgprs - 12);
                while parameters.iter().map(|ty| ty.bits().div_ceil(32)).sum::<u32>() > room {
                    parameters.pop();
                }
                let results: Vec<_> =
                    (0..self.choices.between(0, 2)).map(|_| self.usual_type()).collect();
                self.function(&parameters, &results)
            } else if self.frame.depth < 3 {
                self.choices.pick(&self.callees)
            } else {
                return;
            };
        let address = self.choices.percent(25).then(|| {
            let (parameters, results) = self.signature(callee);
            let other = self.function(&parameters, &results);
            let [x, y] = [callee, other].map(|id| self.with(FuncAddr, Type::PTR_GENERIC, id, &[]));
            let condition = self.value(Type::I1);
            self.select(condition, x, y)
        });
        let fuel = self.index(2);
        self.invoke(callee, address, fuel);
    }

    fn invoke(&mut self, callee: FuncRef, address: Option<Value>, fuel: Value) {
        let (parameters, results) = self.signature(callee);
        let mut operands: Values = address.into_iter().collect();
        operands.extend([self.frame.output, self.frame.seed, self.row(Type::PTR_WORKGROUP), fuel]);
        operands.extend(parameters.into_iter().map(|ty| self.operand(ty)));
        let call = match address {
            Some(_) => self.op(CallIndirect, Type::VOID, &operands),
            None => self.with(Call, Type::VOID, callee, &operands),
        };
        self.optional(call);
        let results: Values =
            (0u32..).zip(results).map(|(at, ty)| self.with(CallResult, ty, at, &[call])).collect();
        for result in results {
            self.offer(result);
        }
    }

    /// Calls the function that is being built, if there is fuel left.
    fn recursion(&mut self, fuel: Value) {
        let (join, deeper) = (self.join_block(&[]), self.compare_constant(IntCC::Ne, fuel, 0));
        let edges = [self.plain_edge(), self.join_edge(join, &[])];
        self.terminate(Brif, &[deeper], &edges);
        self.arm(edges[0].target, |this| {
            let less = this.binary_constant(Isub, fuel, 1);
            this.invoke(this.frame.id, None, less);
            (None, vec![this.join_edge(join, &[])])
        });
        self.enter(join);
    }
}
