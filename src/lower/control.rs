//! Branches and `exec` masks, as the plan in [`super::flow`] has them.

use super::Context;
use super::flow::{NOWHERE, Set, terminator};
use super::values::MaskOp;
use crate::ir::{Edge, FunctionKind, Opcode, Type, Value};
use crate::isa::{Inst, Kind, Op, Operand};
use crate::machine::code::{Block, NO_BLOCK};

/// The masks and machine blocks of one step.
#[derive(Clone, Copy, Default)]
pub struct StepState {
    /// The lanes that are parked for it, or the condition that [`Self::parked_by`] tested.
    parked: Operand,
    /// Set if its lanes are not noted but worked out: the step whose branch alone parks them, and
    /// how to combine that step's saved `exec` with the condition.
    parked_by: Option<(u32, MaskOp)>,
    /// Its `exec`, if a later step needs it.
    saved: Operand,
    /// The machine block where the wave enters, and the one where lanes do.
    pub wave_entry: u32,
    pub lane_entry: u32,
    /// The machine blocks that its lanes leave from, each with the step that they go to.
    exits: [Option<(u32, u32)>; 2],
}

impl Context<'_> {
    /// Lowers every step.
    pub(super) fn lower_steps(&mut self) {
        let exit = self.flow.exit();
        self.state.steps.clear();
        self.state.steps.resize(exit as usize + 1, StepState::default());
        for position in 0..=exit {
            let step = self.flow.step(position);
            if step.restores() && self.needs_lanes(position) {
                self.step_state(step.anchor).saved = self.new_mask();
            } else if step.resumes {
                self.step_state(position).parked = self.new_mask();
            }
        }
        for position in 0..exit {
            self.enter(position);
            let block = self.flow.step(position).block;
            if position == 0 {
                self.prologue();
            } else if self.flow.step(position).header == position {
                self.func.params(block).iter().for_each(|&param| self.receive(param));
            }
            self.func.insts(block).for_each(|inst| self.lower_inst(inst));
            self.watch_for_loop();
            self.leave(position);
        }
        if self.returns_in_place() {
            self.epilogue();
        } else if self.flow.step(exit).resumes || self.flow.step(exit).arrives_active {
            self.enter(exit);
            self.epilogue();
        }
        self.close_block();
        self.link_lanes();
    }

    fn step_state(&mut self, position: u32) -> &mut StepState {
        &mut self.state.steps[position as usize]
    }

    /// Whether the last step returns and nothing else leads to the exit.
    fn returns_in_place(&self) -> bool {
        let exit = self.flow.exit();
        !self.flow.step(exit).resumes && self.flow.targets(self.func, exit - 1)[0] == exit
    }

    /// Whether it matters which lanes run a step. It does not if the kernel just ends there.
    fn needs_lanes(&self, position: u32) -> bool {
        let step = self.flow.step(position);
        let only_returns = || {
            let first = self.func.first_inst(step.block);
            step.waiting.is_empty() && first.is_some_and(|i| self.func[i].opcode == Opcode::Return)
        };
        self.func.attributes.kind != FunctionKind::Kernel
            || position != self.flow.exit() && !only_returns()
    }

    /// Whether lanes that are parked for a step must be noted in its mask.
    fn notes_lanes(&self, position: u32) -> bool {
        !self.flow.step(position).restores() && self.needs_lanes(position)
    }

    fn close_block(&mut self) {
        if let Some(block) = self.code.blocks.last_mut() {
            block.insts.end = self.code.insts.len() as u32;
        }
    }

    /// Starts a machine block within the current step, and gives its number.
    fn open_block(&mut self) -> u32 {
        self.close_block();
        self.forget_copies();
        let (step, start) = (self.flow.step(self.position), self.code.insts.len() as u32);
        self.code.blocks.push(Block {
            insts: start..start,
            lane_successors: [NO_BLOCK; 2],
            loop_depth: step.loop_depth,
            divergent: !step.waiting.is_empty() || self.code.frame.is_callee,
        });
        self.code.blocks.len() as u32 - 1
    }

    /// Starts a machine block that the current one's lanes may fall into.
    pub(super) fn continue_in_new_block(&mut self) -> u32 {
        let next = self.open_block();
        self.add_lane_edge(next - 1, next);
        next
    }

    pub(super) fn add_lane_edge(&mut self, from: u32, to: u32) {
        let successors = &mut self.code.blocks[from as usize].lane_successors;
        successors[usize::from(successors[0] != NO_BLOCK)] = to;
    }

    fn link_lanes(&mut self) {
        for position in 0..self.flow.exit() {
            for (from, target) in self.step_state(position).exits.into_iter().flatten() {
                if target != self.flow.exit() || !self.returns_in_place() {
                    let to = self.step_state(target).lane_entry;
                    self.add_lane_edge(from, to);
                }
            }
        }
    }

    fn branch(&mut self, op: Op, target: u32) {
        self.push(Inst::new(op, &[Operand::new(Kind::Label, target, 0)]));
    }

    /// Takes up the step's parked lanes, and skips the step if it has none.
    fn enter(&mut self, position: u32) {
        self.position = position;
        let (step, exec) = (self.flow.step(position), self.exec());
        let mut block = self.open_block();
        let StepState { parked, parked_by, .. } = *self.step_state(position);
        self.step_state(position).wave_entry = block;
        if step.resumes && self.needs_lanes(position) {
            if step.restores() {
                let saved = self.step_state(step.anchor).saved;
                self.set_mask(exec, saved);
            } else if let Some((source, op)) = parked_by {
                let saved = self.step_state(source).saved;
                self.mask_op_into(exec, op, saved, parked);
            } else if step.arrives_active {
                self.mask_op_into(exec, MaskOp::Or, exec, parked);
            } else {
                self.set_mask(exec, parked);
            }
        }
        if step.may_be_empty() {
            let next = self.flow.sets.first(step.waiting);
            self.prepare_edge(step.waiting, next);
            self.branch(Op::SCbranchExecz, next);
            block = self.open_block();
        }
        self.step_state(position).lane_entry = block;
    }

    /// Empties the masks that `target` expects to be set and that this path has not.
    fn prepare_edge(&mut self, waiting: Set, target: u32) {
        let (sets, step) = (&self.flow.sets, self.flow.step(target));
        let itself = (step.resumes && sets.first(waiting) != target).then_some(target);
        for unset in sets.difference(step.waiting, waiting).into_iter().chain(itself) {
            if self.notes_lanes(unset) {
                let parked = self.step_state(unset).parked;
                self.set_mask(parked, self.mask_constant(false));
            }
            if unset != self.flow.exit() {
                for &param in self.func.params(self.flow.step(unset).block) {
                    if self.func[param].ty.lane() == Type::I1 {
                        self.start_masks(param);
                    }
                }
            }
        }
    }

    fn leave(&mut self, position: u32) {
        let step = self.flow.step(position);
        let [near, far] = self.flow.targets(self.func, position);
        if near == NOWHERE {
            return;
        }
        let held = &self.flow.held_masks;
        let held = &held[held.partition_point(|entry| entry.0 < position)..];
        held.iter().take_while(|entry| entry.0 == position).for_each(|e| self.start_masks(e.1));

        let next = self.flow.sets.first(step.leaving);
        self.prepare_edge(step.leaving, near.min(next));
        if far != NOWHERE && (near <= position || !step.masked) {
            self.prepare_edge(step.leaving, far.min(next));
        }
        if far == NOWHERE {
            self.pass_arguments(near, 0);
            self.save_exec();
            if near > next {
                self.park(near, MaskOp::And, self.exec());
                self.go_empty(next);
            } else {
                self.go(near);
            }
        } else {
            let condition = self.func.operands(terminator(self.func, step.block))[0];
            let near_if = self.flow.position(self.func.edges(step.block)[0].target) == near;
            if step.masked {
                self.masked_branch(condition, near_if, [near, far]);
            } else {
                self.scalar_branch(condition, near_if, [near, far]);
            }
        }
    }

    fn save_exec(&mut self) {
        let saved = self.step_state(self.position).saved;
        if !saved.is_none() {
            self.set_mask(saved, self.exec());
        }
    }

    fn go(&mut self, target: u32) {
        if target != self.position + 1 {
            self.branch(Op::SBranch, target);
        }
    }

    /// Goes to a step for its parked lanes alone.
    fn go_empty(&mut self, target: u32) {
        if self.notes_lanes(target) && self.flow.step(target).arrives_active {
            self.set_mask(self.exec(), self.mask_constant(false));
        }
        self.go(target);
    }

    /// Notes that the lanes `exec op condition` wait for `target`.
    fn park(&mut self, target: u32, op: MaskOp, condition: Operand) {
        if !self.notes_lanes(target) {
            return;
        }
        let (parked, exec) = (self.step_state(target).parked, self.exec());
        let lanes = if condition == exec { exec } else { self.mask_op(op, exec, condition) };
        if self.flow.sets.contains(self.flow.step(self.position).waiting, target) {
            self.mask_op_into(parked, MaskOp::Or, parked, lanes);
        } else {
            self.set_mask(parked, lanes);
        }
    }

    fn scalar_branch(&mut self, condition: Value, near_if: bool, [near, far]: [u32; 2]) {
        let (taken, taken_if, other) =
            if near == self.position + 1 { (far, !near_if, near) } else { (near, near_if, far) };
        self.pass_arguments(taken, 0);
        self.save_exec();
        let on_set = self.set_scc(condition) == taken_if;
        self.branch(if on_set { Op::SCbranchScc1 } else { Op::SCbranchScc0 }, taken);
        if !self.func.params(self.flow.step(other).block).is_empty() {
            self.continue_in_new_block();
        }
        self.pass_arguments(other, 1);
        self.go(other);
    }

    fn masked_branch(&mut self, condition: Value, near_if: bool, [near, far]: [u32; 2]) {
        let (position, exec) = (self.position, self.exec());
        let (step, is_latch) = (self.flow.step(position), near <= position);
        let (mask, near_is_set) = self.branch_mask(condition, near_if);
        let [near_op, far_op] =
            if near_is_set { [MaskOp::And, MaskOp::AndNot] } else { [MaskOp::AndNot, MaskOp::And] };
        self.pass_arguments(near, 0);
        self.pass_arguments(far, 1);

        let is_else =
            self.flow.has_one_predecessor(far) && self.flow.step(far).header == step.header;
        if is_else && self.notes_lanes(far) {
            if self.step_state(position).saved.is_none() {
                self.step_state(position).saved = self.new_mask();
            }
            let state = self.step_state(far);
            (state.parked, state.parked_by) = (mask, Some((position, far_op)));
        } else {
            self.park(far, far_op, mask);
        }

        let (next, saved) = (self.flow.sets.first(step.leaving), self.step_state(position).saved);
        if near > next {
            self.save_exec();
            self.park(near, near_op, mask);
            return self.go_empty(next);
        }
        if near_is_set && !saved.is_none() {
            self.narrow_exec(saved, mask);
        } else {
            self.save_exec();
            self.mask_op_into(exec, near_op, exec, mask);
        }
        if is_latch {
            self.branch(Op::SCbranchExecnz, near);
        }
        self.go(if is_latch { next } else { near });
    }

    /// Saves `exec`, and keeps the lanes of `mask` in it.
    fn narrow_exec(&mut self, saved: Operand, mask: Operand) {
        let op = self.by_wave_size(Op::SAndSaveexecB32, Op::SAndSaveexecB64);
        self.emit_into(op, &[saved], &[mask]);
    }

    /// Writes the parameters of `target`, in every active lane. A lane that goes the other way
    /// overwrites them before it gets there, so edges need not be split.
    fn pass_arguments(&mut self, target: u32, exit: usize) {
        let from = self.code.blocks.len() as u32 - 1;
        self.step_state(self.position).exits[exit] = Some((from, target));
        let step = self.flow.step(self.position);
        let leads_there = |edge: &&Edge| self.flow.position(edge.target) == target;
        let Some(edge) = self.func.edges(step.block).iter().find(leads_there) else { return };
        let others_wait = self.flow.sets.contains(step.waiting, target);
        for (&param, &argument) in
            self.func.params(edge.target).iter().zip(self.func.arguments(edge))
        {
            let (home, source) = (self.home(param), self.location(argument));
            self.assign(self.func[param].ty, home, source, others_wait);
        }
    }

    /// Runs `body` once for each distinct value of the divergent operands, with the lanes that
    /// have that value active and the operands in SGPRs.
    pub(super) fn with_uniform<const N: usize>(
        &mut self,
        values: [Value; N],
        body: impl FnOnce(&mut Self, [Operand; N]),
    ) {
        let mut operands = values.map(|value| self.location(value));
        let diverges = values.map(|value| self.diverges(value));
        if !diverges.contains(&true) {
            return body(self, operands);
        }
        let (saved, remaining, exec) = (self.new_mask(), self.new_mask(), self.exec());
        self.set_mask(saved, exec);
        let head = self.continue_in_new_block();
        let block = &mut self.code.blocks[head as usize];
        (block.loop_depth, block.divergent) = (block.loop_depth.saturating_add(1), true);
        let mut same = None;
        for (operand, _) in operands.iter_mut().zip(diverges).filter(|pair| pair.1) {
            let first = self.in_sgprs(*operand);
            for index in 0..u32::from(operand.dwords) {
                let (lane, first) = (self.part(*operand, index), self.part(first, index));
                if lane.is_vector() {
                    let equal = self.emit(Op::VCmpEqU32, &[first, lane]);
                    same = Some(same.map_or(equal, |same| self.mask_op(MaskOp::And, same, equal)));
                }
            }
            *operand = first;
        }
        self.narrow_exec(remaining, same.unwrap_or(self.mask_constant(true)));
        body(self, operands);
        self.mask_op_into(exec, MaskOp::Xor, exec, remaining);
        // A label with a width names a machine block, not a step.
        self.push(Inst::new(Op::SCbranchExecnz, &[Operand::new(Kind::Label, head, 1)]));
        self.add_lane_edge(head, head);
        self.continue_in_new_block();
        self.set_mask(exec, saved);
    }
}
