//! Lets guarded loads overlap.
//!
//! In a row of branches that each skip a load, arithmetic on one result would make the wave wait
//! before it starts the next load, and the scheduler moves nothing past a branch. So such
//! arithmetic moves down to the end of the row.

use cranelift_entity::EntityRef;

use super::alias::may_write;
use super::edit::terminator;
use crate::ir::{Block, Function, Opcode, Traits, Value};

/// The most registers that the loads of one row may fill.
const MOST_DWORDS: u32 = 40;

#[derive(Clone, Copy, Debug, Default)]
struct State {
    /// The row of loads that it waits for, from 1.
    row: u32,
    is_postponed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Overlapper {
    states: Vec<State>,
    row: u32,
    dwords: u32,
    /// In order, and in no block.
    postponed: Vec<Value>,
}

fn is_load(func: &Function, inst: Value) -> bool {
    func[inst].opcode.is(Traits::READS) && !may_write(func, inst)
}

/// Whether the block loads something, and has no effect.
pub(super) fn only_loads(func: &Function, arm: Block) -> bool {
    let mut body = func.insts(arm).filter(|&inst| !func[inst].opcode.is_pure());
    body.next().is_some_and(|first| is_load(func, first))
        && body.all(|inst| is_load(func, inst) || func[inst].opcode == Opcode::Jump)
}

impl Overlapper {
    pub fn reset(&mut self) {
        self.states.clear();
        self.row = 0;
    }

    /// Takes the row that starts at `block`. `guard` gives the arm and the join of a guarded load.
    /// Returns the block where the row ends.
    pub fn run(
        &mut self,
        func: &mut Function,
        mut block: Block,
        mut guard: impl FnMut(&Function, Block) -> Option<(Block, Block)>,
    ) -> Block {
        self.states.resize(func.value_count(), State::default());
        self.flush(func, terminator(func, block));
        while let Some((arm, join)) = guard(func, block) {
            self.postpone(func, block);
            let needs_postponed = |values: &[Value]| self.any(values, |state| state.is_postponed);
            let edges = func.edges(block).iter().chain(func.edges(arm));
            if self.dwords > MOST_DWORDS
                || edges.into_iter().any(|edge| needs_postponed(func.arguments(edge)))
                || func.insts(arm).any(|inst| needs_postponed(func.operands(inst)))
            {
                self.flush(func, terminator(func, block));
            }
            for &param in func.params(join) {
                self.note_load(func, param);
            }
            block = join;
        }
        self.flush(func, func.first_inst(block).unwrap_or_else(|| terminator(func, block)));
        block
    }

    fn any(&self, values: &[Value], test: impl Fn(State) -> bool) -> bool {
        values.iter().any(|value| test(self.states[value.index()]))
    }

    fn note_load(&mut self, func: &Function, value: Value) {
        self.states[value.index()].row = self.row;
        self.dwords += func[value].ty.bits().div_ceil(32);
    }

    fn postpone(&mut self, func: &mut Function, block: Block) {
        let mut next = func.first_inst(block);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            let waits = self.any(func.operands(inst), |state| state.row == self.row);
            if func[inst].opcode.is_pure() {
                if waits {
                    self.states[inst.index()] = State { row: self.row, is_postponed: true };
                    self.postponed.push(inst);
                    func.remove(inst);
                }
            } else if waits || may_write(func, inst) || func[inst].opcode == Opcode::ScheduleBarrier
            {
                self.flush(func, inst);
            }
            if is_load(func, inst) {
                self.note_load(func, inst);
            }
        }
    }

    /// Puts what was postponed before `next`, and starts a new row.
    fn flush(&mut self, func: &mut Function, next: Value) {
        for inst in self.postponed.drain(..) {
            self.states[inst.index()].is_postponed = false;
            func.insert_before(next, inst);
        }
        (self.row, self.dwords) = (self.row + 1, 0);
    }
}
