//! Lets guarded loads overlap.
//!
//! In a row of branches that each skip a load, arithmetic on one result would make the wave wait
//! before it starts the next load, and the scheduler moves nothing past a branch. So such
//! arithmetic moves down to the end of the row. Loads with the same condition then share a branch.

use cranelift_entity::EntityRef;

use super::alias::may_write;
use super::edit::{
    Values, branch_condition, hoist_body, make_jump, original, push_argument, rewrite,
    set_argument, terminator,
};
use super::facts::Facts;
use super::flow::triangle;
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Function, Opcode, Traits, Value};

/// Past this, the results of a row's scalar loads would be spilled.
const MOST_SCALAR_DWORDS: u32 = 72;

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// The row of loads that it waits for, from 1.
    row: u32,
    /// The number of the first guard that comes after it, if it is between guards.
    guard: u32,
    is_postponed: bool,
}

/// A branch at the end of `block` that skips the loads in `arm`.
#[derive(Clone, Copy, Debug)]
struct Guard {
    number: u32,
    condition: Value,
    block: Block,
    arm: Block,
    join: Block,
}

#[derive(Debug, Default)]
pub(super) struct Overlapper {
    states: Vec<State>,
    row: u32,
    /// The registers that the row's loads fill.
    dwords: u32,
    /// The blocks between the guards, and the scalar registers that all their loads would fill.
    blocks: Vec<Block>,
    scalar_dwords: u32,
    guards: Vec<Guard>,
    guard_count: u32,
    /// In order, and in no block.
    postponed: Vec<Value>,
}

fn is_load(func: &Function, inst: Value) -> bool {
    func[inst].opcode.is(Traits::READS) && !may_write(func, inst)
}

/// Whether the block loads something, and has no effect.
fn only_loads(func: &Function, arm: Block) -> bool {
    let mut body = func.insts(arm).filter(|&inst| !func[inst].opcode.is_pure());
    body.next().is_some_and(|first| is_load(func, first))
        && body.all(|inst| is_load(func, inst) || func[inst].opcode == Opcode::Jump)
}

/// Moves conversions of what a guard loads to after it, where the other way brings a zero.
/// Returns whether there were any.
fn convert_after(func: &mut Function, guard: Guard) -> bool {
    let (skipping, loading) = (func.edges(guard.block)[1], func.edges(guard.arm)[0]);
    let can_move = |func: &Function, index: usize| {
        let value = func.arguments(&loading)[index];
        // Loads extend integers themselves.
        matches!(func[value].opcode, Opcode::Ireduce | Opcode::Fpromote)
            && is_load(func, func.operands(value)[0])
            && func.constant(func.arguments(&skipping)[index]) == Some(0)
    };
    if !(0..func.params(guard.join).len()).any(|index| can_move(func, index)) {
        return false;
    }
    let params: Values = func.params(guard.join).into();
    let next = func.first_inst(guard.join).unwrap_or_else(|| terminator(func, guard.join));
    func.retain_params(guard.join, |_| false);
    for (index, param) in params.into_iter().enumerate() {
        if !can_move(func, index) {
            func.attach_param(guard.join, param);
            continue;
        }
        let conversion = func.arguments(&loading)[index];
        let (opcode, load) = (func[conversion].opcode, func.operands(conversion)[0]);
        let (zero, loaded) =
            (func.make_constant(func[load].ty, 0), func.append_param(guard.join, func[load].ty));
        set_argument(func, guard.block, 1, index, zero);
        set_argument(func, guard.arm, 0, index, load);
        rewrite(func, param, opcode, &[loaded]);
        func.insert_before(next, param);
    }
    true
}

impl Overlapper {
    /// A row's loads may fill about `most_dwords` registers. Keeps `incoming`, the number of edges
    /// into each block, up to date. Returns whether it removed blocks or left dead code.
    pub fn run(
        &mut self,
        func: &mut Function,
        cfg: &Cfg,
        facts: &Facts,
        incoming: &mut [u32],
        most_dwords: u32,
    ) -> bool {
        self.states.clear();
        (self.row, self.guard_count) = (0, 0);
        let (mut end, mut changed) = (0, false);
        // The order has the blocks of a row together.
        for (position, &first) in (0..).zip(cfg.order()) {
            let mut block = first;
            while position >= end
                && let Some(guard) = self.guard_at(func, incoming, block)
            {
                changed |= convert_after(func, guard);
                self.states.resize(func.value_count(), State::default());
                if block == first {
                    self.flush(func, terminator(func, block));
                    self.blocks.clear();
                    self.scalar_dwords = 0;
                }
                self.blocks.push(block);
                self.postpone(func, facts, block);
                if self.dwords > most_dwords || self.needs(func, guard, |state| state.is_postponed)
                {
                    self.flush(func, terminator(func, block));
                }
                for &param in func.params(guard.join) {
                    self.note_load(func, facts, param);
                    self.states[param.index()].guard = guard.number + 1;
                }
                changed |= self.add_guard(func, incoming, guard);
                block = guard.join;
            }
            if block != first {
                self.flush(func, func.first_inst(block).unwrap_or_else(|| terminator(func, block)));
                end = cfg.position(block);
                if self.scalar_dwords > MOST_SCALAR_DWORDS {
                    self.blocks.push(block);
                    self.use_early(func, facts);
                }
            }
        }
        changed
    }

    fn guard_at(&mut self, func: &mut Function, incoming: &[u32], block: Block) -> Option<Guard> {
        let (arm, join) = triangle(func, incoming, block).filter(|x| only_loads(func, x.0))?;
        let condition = original(func, branch_condition(func, block)?);
        self.guard_count += 1;
        Some(Guard { number: self.guard_count, condition, block, arm, join })
    }

    /// Whether the guarded code or its edges use such a value.
    fn needs(&self, func: &Function, guard: Guard, test: impl Fn(State) -> bool) -> bool {
        let edges = [func.edges(guard.block)[1], func.edges(guard.arm)[0]];
        edges.iter().any(|edge| self.any(func.arguments(edge), &test))
            || func.insts(guard.arm).any(|inst| self.any(func.operands(inst), &test))
    }

    /// Returns whether the loads could go behind an earlier guard with the same condition.
    fn add_guard(&mut self, func: &mut Function, incoming: &mut [u32], guard: Guard) -> bool {
        let same = self.guards.iter().rfind(|earlier| earlier.condition == guard.condition);
        let Some(&earlier) =
            same.filter(|x| !self.needs(func, guard, |state| state.guard > x.number))
        else {
            self.guards.push(guard);
            return false;
        };
        hoist_body(func, guard.arm, terminator(func, earlier.arm));
        let params: Values = func.params(guard.join).into();
        func.retain_params(guard.join, |_| false);
        let (skipping, loading) = (func.edges(guard.block)[1], func.edges(guard.arm)[0]);
        for (index, param) in params.into_iter().enumerate() {
            func.attach_param(earlier.join, param);
            push_argument(func, earlier.block, 1, func.arguments(&skipping)[index]);
            push_argument(func, earlier.arm, 0, func.arguments(&loading)[index]);
        }
        let onward = func.make_edge(guard.join, &[]);
        make_jump(func, guard.block, onward);
        func.set_edges(guard.arm, &[]);
        (incoming[guard.arm.index()], incoming[guard.join.index()]) = (0, 1);
        true
    }

    fn any(&self, values: &[Value], test: impl Fn(State) -> bool) -> bool {
        values.iter().any(|value| test(self.states[value.index()]))
    }

    fn note_load(&mut self, func: &Function, facts: &Facts, value: Value) {
        self.states[value.index()].row = self.row;
        // Scalar registers are scarcer, and scalar loads quick.
        let weight = if facts.of(value).varies { 1 } else { 3 };
        let dwords = func[value].ty.bits().div_ceil(32);
        self.dwords += weight * dwords;
        self.scalar_dwords += if facts.of(value).varies { 0 } else { dwords };
    }

    /// Does the opposite for scalar loads that would not fit the registers together: moves their
    /// users up to the first block where their operands are there.
    fn use_early(&mut self, func: &mut Function, facts: &Facts) {
        let (row, first) = (self.row, self.guard_count + 1);
        for (guard, &block) in (first..).zip(&self.blocks) {
            let loaded = |value: Value| State {
                row: if facts.of(value).varies { 0 } else { row },
                guard,
                is_postponed: false,
            };
            func.params(block).iter().for_each(|&param| self.states[param.index()] = loaded(param));
            let mut next = func.first_inst(block);
            while let Some(inst) = next {
                next = func.next_inst(inst);
                let mut state = State { guard, ..State::default() };
                if is_load(func, inst) {
                    state = loaded(inst);
                } else if func[inst].opcode.is_pure()
                    && self.any(func.operands(inst), |x| x.row == row)
                {
                    let operands = func.operands(inst).iter().map(|x| self.states[x.index()].guard);
                    (state.row, state.guard) = (row, operands.fold(first, u32::max));
                    if state.guard < guard {
                        func.remove(inst);
                        func.insert_before(
                            terminator(func, self.blocks[(state.guard - first) as usize]),
                            inst,
                        );
                    }
                }
                self.states[inst.index()] = state;
            }
        }
        self.guard_count += self.blocks.len() as u32;
    }

    fn postpone(&mut self, func: &mut Function, facts: &Facts, block: Block) {
        let mut next = func.first_inst(block);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            let waits = self.any(func.operands(inst), |state| state.row == self.row);
            let guard = self.guard_count;
            self.states[inst.index()].guard = guard;
            if func[inst].opcode.is_pure() {
                if waits {
                    self.states[inst.index()] = State { row: self.row, guard, is_postponed: true };
                    self.postponed.push(inst);
                    func.remove(inst);
                }
            } else if waits || may_write(func, inst) || func[inst].opcode == Opcode::ScheduleBarrier
            {
                self.flush(func, inst);
            }
            if is_load(func, inst) {
                self.note_load(func, facts, inst);
            }
        }
    }

    /// Puts what was postponed before `next`, and starts a new row.
    fn flush(&mut self, func: &mut Function, next: Value) {
        for inst in self.postponed.drain(..) {
            self.states[inst.index()].is_postponed = false;
            func.insert_before(next, inst);
        }
        self.guards.clear();
        (self.row, self.dwords) = (self.row + 1, 0);
    }
}
