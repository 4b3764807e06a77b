//! Plans how a wave runs a function whose lanes may branch apart.
//!
//! Blocks are put in a topological order, and the wave always runs the earliest block that has
//! lanes. Lanes that are bound for a later block are *parked*: taken out of `exec` and noted in a
//! mask that belongs to that block. Which blocks may have parked lanes at each point is known
//! statically, so the wave's own graph follows, with no new blocks and no need for structured
//! input. A uniform branch stays a scalar branch unless it would jump over parked lanes. The idea
//! is that of thread frontiers (Diamos and others, 2011) and partial linearisation (Moll and Hack,
//! 2018).
//!
//! The same sweep finds which values differ between lanes, since each depends on the other.

mod order;
mod sets;
mod uniformity;

pub use sets::{Set, Sets};
pub use uniformity::{Bank, ValueInfo};

use crate::Target;
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Block, Function, Opcode, Value};
use crate::opt::Facts;

/// No position.
pub const NOWHERE: u32 = u32::MAX;

/// After this many sweeps of one loop nest, all that it carries is taken to be divergent.
const MAX_SWEEPS: u32 = 8;

/// A block's place in the plan. Steps are named by their position.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub block: Block,
    pub loop_depth: u16,
    /// The header of its innermost loop.
    pub header: u32,
    /// For a header, the loop's last step; for any other step, 0.
    latch: u32,
    /// If exactly the lanes that run some earlier step get here, that step. Its `exec` is then
    /// saved and restored, and parking lanes for this step costs nothing.
    pub anchor: u32,
    /// The later steps that may have parked lanes while this one runs.
    pub waiting: Set,
    /// The same, once its terminator has parked lanes.
    pub leaving: Set,
    /// Whether lanes may have been parked for it.
    pub resumes: bool,
    /// Whether lanes may also come straight to it, in `exec`.
    pub arrives_active: bool,
    /// Whether a branch narrows `exec` on the way to it.
    narrowed: bool,
    /// Whether its `brif` works on `exec`.
    pub masked: bool,
    /// For a header, whether lanes may leave the loop at different times.
    divergent_loop: bool,
    /// The last step of the innermost such loop around it.
    divergent_until: u32,
}

impl Step {
    /// Whether its lanes come from a saved `exec`.
    pub fn restores(&self) -> bool {
        self.resumes && self.anchor != NOWHERE
    }

    /// Whether it may be reached with no lanes. The wave then skips to the first waiting step.
    pub fn may_be_empty(&self) -> bool {
        (self.narrowed || self.resumes) && !self.restores() && !self.waiting.is_empty()
    }
}

/// The plan for one function.
#[derive(Default)]
pub struct Flow {
    /// One for each block, then one that stands for leaving the function.
    pub steps: Vec<Step>,
    pub sets: Sets,
    /// Indexed by value.
    pub values: Vec<ValueInfo>,
    /// The instructions that read what the launch provides, and the calls.
    pub inputs: Vec<Value>,
    /// Each `hold` of an `i1`, with the step that precedes its outermost loop.
    pub held_masks: Vec<(u32, Value)>,
    positions: Vec<u32>,
    order: order::Scratch,
    cfg: Cfg,
    loops: Loops,
    /// Whether something that an earlier step relied on has changed.
    stale: bool,
}

impl Flow {
    /// Plans a legal function, adding a `hold` for each value that leaves a divergent loop.
    pub fn plan(&mut self, func: &mut Function, facts: &Facts, target: &Target) {
        self.sets.clear();
        self.arrange(func);
        self.start_values(func);
        let (mut position, mut unvisited, mut sweeps) = (0, 0, 1);
        let mut outermost = NOWHERE;
        while position < self.exit() {
            if self.step(position).loop_depth == 1 && self.step(position).header == position {
                outermost = position;
            }
            self.enter(func, position, sweeps > MAX_SWEEPS);
            self.classify(func, facts, target, position, position == unvisited);
            self.leave(func, position);
            unvisited = unvisited.max(position + 1);
            let ends_nest = outermost != NOWHERE && self.step(outermost).latch == position;
            if ends_nest && std::mem::take(&mut self.stale) {
                (position, sweeps) = (outermost, sweeps + 1);
            } else {
                (position, sweeps) = (position + 1, if ends_nest { 1 } else { sweeps });
            }
        }
        for position in 0..self.exit() {
            self.note_active_arrivals(func, position);
        }
        self.held_masks.sort_unstable();
    }

    /// The step that `return` leads to.
    pub fn exit(&self) -> u32 {
        self.steps.len() as u32 - 1
    }

    pub fn step(&self, position: u32) -> &Step {
        &self.steps[position as usize]
    }

    fn step_mut(&mut self, position: u32) -> &mut Step {
        &mut self.steps[position as usize]
    }

    pub fn position(&self, block: Block) -> u32 {
        self.positions[block.as_u32() as usize]
    }

    /// If the step heads a loop that holds no other, the loop's last step.
    pub fn innermost_loop_at(&self, position: u32) -> Option<u32> {
        let last = self.step(position).latch;
        let is_alone = (position..=last).all(|step| self.step(step).header == position);
        (self.step(position).header == position && is_alone).then_some(last)
    }

    /// Whether one edge alone leads to the step.
    pub fn has_one_predecessor(&self, position: u32) -> bool {
        position != self.exit() && self.cfg.predecessors(self.step(position).block).len() == 1
    }

    /// The steps that a step's lanes go to, the earlier first.
    pub fn targets(&self, func: &Function, position: u32) -> [u32; 2] {
        let block = self.step(position).block;
        match func.edges(block) {
            [only] => [self.position(only.target), NOWHERE],
            [a, b] => {
                let (a, b) = (self.position(a.target), self.position(b.target));
                [a.min(b), a.max(b)]
            }
            _ if func[terminator(func, block)].opcode == Opcode::Return => [self.exit(), NOWHERE],
            _ => [NOWHERE; 2],
        }
    }

    fn enter(&mut self, func: &Function, position: u32, give_up: bool) {
        let step = *self.step(position);
        let is_header = step.header == position;
        if step.resumes || is_header && give_up {
            func.params(step.block).iter().for_each(|&param| self.raise(param, Bank::Divergent));
        }
        self.step_mut(position).divergent_until = match step.header {
            NOWHERE => NOWHERE,
            _ if is_header && step.divergent_loop => step.latch,
            // A preheader comes right before its header.
            _ if is_header => self.step(position - 1).divergent_until,
            header => self.step(header).divergent_until,
        };
        if step.may_be_empty() {
            self.arrive(self.sets.first(step.waiting), step.waiting);
        }
    }

    fn leave(&mut self, func: &Function, position: u32) {
        let step = *self.step(position);
        let first_waiting = self.sets.first(step.waiting);
        let [near, far] = self.targets(func, position);
        let mut leaving = step.waiting;
        if far != NOWHERE {
            let condition = func.operands(terminator(func, step.block))[0];
            if step.masked || far > first_waiting || self.bank(condition) == Bank::Divergent {
                self.step_mut(position).masked = true;
                leaving = self.park(position, far, leaving);
                if near > position && near <= first_waiting {
                    self.step_mut(near).narrowed = true;
                }
            }
        }
        if near != NOWHERE && near > first_waiting {
            leaving = self.park(position, near, leaving);
        }
        self.step_mut(position).leaving = leaving;

        let first_waiting = self.sets.first(leaving);
        if near <= position {
            let before = self.step(near).waiting;
            self.arrive(near, leaving);
            self.stale |= before != self.step(near).waiting;
        } else if near != NOWHERE {
            self.arrive(near.min(first_waiting), leaving);
        }
        if far != NOWHERE && (near <= position || !self.step(position).masked) {
            self.arrive(far.min(first_waiting), leaving);
        }
        for edge in func.edges(step.block) {
            let is_back = self.position(edge.target) <= position;
            for (&param, &argument) in func.params(edge.target).iter().zip(func.arguments(edge)) {
                self.stale |= is_back && self.bank(argument) > self.bank(param);
                self.raise(param, self.bank(argument));
            }
        }
    }

    /// Notes that lanes wait for `target`, which makes every loop that they leave divergent.
    fn park(&mut self, from: u32, target: u32, waiting: Set) -> Set {
        let mut header = self.step(from).header;
        while header != NOWHERE && self.step(header).latch < target {
            self.stale |= !std::mem::replace(&mut self.step_mut(header).divergent_loop, true);
            header = self.step(header - 1).header;
        }
        self.sets.with(waiting, target)
    }

    /// Notes an edge of the wave's graph.
    fn arrive(&mut self, target: u32, mut waiting: Set) {
        if self.sets.first(waiting) == target {
            self.step_mut(target).resumes = true;
            waiting = self.sets.rest(waiting);
        }
        self.step_mut(target).waiting = self.sets.union(self.step(target).waiting, waiting);
    }

    fn note_active_arrivals(&mut self, func: &Function, position: u32) {
        let step = *self.step(position);
        let [near, far] = self.targets(func, position);
        for target in [near, if step.masked { NOWHERE } else { far }] {
            if target != NOWHERE && target <= self.sets.first(step.waiting) {
                self.step_mut(target).arrives_active = true;
            }
        }
    }
}

/// The last instruction of a block of verified IR.
pub fn terminator(func: &Function, block: Block) -> Value {
    func.last_inst(block).expect("a verified block has a terminator")
}
