//! Everything between register allocation and bytes.
//!
//! The passes do not insert instructions. Each notes on a `Step` what must be issued
//! around it, and the last one writes it all out.

mod branches;
mod clauses;
mod delays;
mod dependencies;
mod dual;
mod expand;
mod flow;
mod layout;
mod matrix;
mod shorten;
mod step;
mod wait_states;
mod waits;

use super::code::Code;
use crate::object::FunctionCode;
use crate::target::Generation;
use crate::{Result, Target};

/// What the caller tells [`Finisher::run`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    /// One more than the highest allocated SGPR. A long branch takes the aligned pair from here up.
    pub first_free_sgpr: u32,
    /// Whether to fill in [`FunctionCode::locations`].
    pub locations: bool,
}

/// What finishing adds to a function's needs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Finished {
    /// One more than the highest SGPR, a long branch's included.
    pub sgprs: u32,
}

/// The passes' memory, kept from one function to the next.
#[derive(Default)]
pub struct Finisher {
    program: expand::Program,
    waits: waits::WaitInserter,
    wait_states: wait_states::WaitStates,
    dependencies: dependencies::Dependencies,
    delays: delays::Delays,
    layout: layout::Layout,
}

impl Finisher {
    /// Replaces the contents of `out` with the bytes of allocated code, which is used up.
    pub fn run(
        &mut self,
        code: &mut Code,
        target: &Target,
        options: &Options,
        out: &mut FunctionCode,
    ) -> Result<Finished> {
        self.program.build(code, target)?;
        let expand::Program { steps, blocks, present, .. } = &mut self.program;
        let callee = code.frame.is_callee;
        self.waits.run(steps, blocks, target, callee);
        if target.generation() < Generation::Gfx10 {
            self.wait_states.run(steps, &code.insts, blocks, *present, target);
        } else {
            self.dependencies.run(steps, &code.insts, blocks, *present, (target, callee));
        }
        if target.may_replay() {
            clauses::split_for_replay(steps);
        }
        if target.generation() >= Generation::Gfx11 {
            blocks.iter().for_each(|block| self.delays.run(&mut steps[block.steps.clone()]));
        }
        self.layout.run(&self.program, &code.insts, target, options, out)
    }
}
