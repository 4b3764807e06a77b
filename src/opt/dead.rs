//! Removes the instructions and block parameters that no effect depends on, and copies.
//!
//! A backward walk meets each value after its uses, except those on a loop's back edge. What these
//! bring back to life is visited from a work list.

use cranelift_entity::EntityRef;

use super::alias::may_write;
use super::edit::{original, retain_params, set_argument};
use super::loops::induction::argument;
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Function, Opcode, Traits, Value};

const ALL_LANES: u16 = u16::MAX;

#[derive(Clone, Copy, Debug, Default)]
struct Demand {
    uses: u32,
    /// The lanes that are extracted, or all ones.
    lanes: u16,
    /// The walk has passed it, and nothing needs it so far.
    dead: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Sweeper {
    demands: Vec<Demand>,
    passed: Vec<Value>,
    revived: Vec<Value>,
    partly_used: Vec<Value>,
}

impl Sweeper {
    /// The uses that the value had at the last run.
    #[inline]
    pub fn uses(&self, value: Value) -> u32 {
        self.demands.get(value.index()).map_or(0, |demand| demand.uses)
    }

    /// The reads of memory whose results were only taken apart, each with the lanes taken.
    pub fn partly_used(&self) -> impl Iterator<Item = (Value, u16)> {
        let lanes = self.partly_used.iter().map(|&read| (read, self.demands[read.index()].lanes));
        lanes.filter(|&(_, lanes)| lanes != ALL_LANES)
    }

    pub fn run(&mut self, func: &mut Function, cfg: &Cfg) {
        self.demands.clear();
        self.demands.resize(func.value_count(), Demand::default());
        self.partly_used.clear();
        for &block in cfg.order().iter().rev() {
            self.walk_block(func, cfg, block);
        }
        while let Some(value) = self.revived.pop() {
            match func[value].opcode {
                Opcode::Param => self.mark_arguments(func, cfg, value),
                _ => self.mark_operands(func, value),
            }
        }
        while let Some(value) = self.passed.pop() {
            let is_live = |value: Value| !self.demands[value.index()].dead;
            match func.block_of(value).filter(|_| !is_live(value)) {
                Some(block) if func[value].opcode == Opcode::Param => {
                    retain_params(func, cfg, block, is_live);
                }
                Some(_) => func.remove(value),
                None => {}
            }
        }
    }

    fn walk_block(&mut self, func: &mut Function, cfg: &Cfg, block: Block) {
        let mut previous = func.last_inst(block);
        while let Some(inst) = previous {
            previous = func.previous_inst(inst);
            if self.demands[inst.index()].uses > 0 || has_effect(func, inst) {
                self.mark_operands(func, inst);
            } else {
                self.pass(inst);
            }
        }
        if block == func.entry() {
            return;
        }
        for index in 0..func.params(block).len() {
            match func.params(block)[index] {
                param if self.uses(param) > 0 => self.mark_arguments(func, cfg, param),
                param => self.pass(param),
            }
        }
    }

    #[inline]
    fn pass(&mut self, value: Value) {
        self.demands[value.index()].dead = true;
        self.passed.push(value);
    }

    #[inline]
    fn mark(&mut self, value: Value, lanes: u16) {
        let demand = &mut self.demands[value.index()];
        demand.uses += 1;
        demand.lanes |= lanes;
        if std::mem::take(&mut demand.dead) {
            self.revived.push(value);
        }
    }

    #[inline(always)]
    fn mark_operands(&mut self, func: &mut Function, inst: Value) {
        let mut lanes = ALL_LANES;
        if func[inst].opcode == Opcode::ExtractLane {
            let lane = func.constant(func.operands(inst)[1]).filter(|&lane| lane < 16);
            lanes = lane.map_or(ALL_LANES, |lane| 1 << lane);
        } else if func[inst].ty.is_vector() && func[inst].opcode.is(Traits::READS) {
            self.partly_used.push(inst);
        }
        if func.operands(inst).iter().any(|&operand| func[operand].opcode == Opcode::Bitcast) {
            super::edit::map_operands(func, inst, original);
        }
        func.operands(inst).iter().for_each(|&operand| self.mark(operand, lanes));
    }

    fn mark_arguments(&mut self, func: &mut Function, cfg: &Cfg, param: Value) {
        for &from in func.block_of(param).map_or(&[][..], |block| cfg.predecessors(block)) {
            let source = original(func, argument(func, from, param));
            set_argument(func, from.block, from.edge as usize, func[param].bits as usize, source);
            self.mark(source, ALL_LANES);
        }
    }
}

#[inline]
fn has_effect(func: &Function, inst: Value) -> bool {
    let opcode = func[inst].opcode;
    opcode.is(Traits::TERMINATOR) || opcode == Opcode::CallResult || may_write(func, inst)
}
