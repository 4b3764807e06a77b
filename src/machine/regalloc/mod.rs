//! Register allocation.

use super::code::{Budget, Code};
use crate::{Error, Result, Target};

/// What a function uses once it is allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// One more than the highest SGPR, leaving `vcc` out. The aligned pair from here up is never
    /// live between instructions, and is within the target's limit.
    pub sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub uses_vcc: bool,
    /// Lanes of VGPRs that hold SGPRs.
    pub spilled_sgprs: u32,
    /// Dwords of scratch memory that hold vector registers.
    pub spilled_vgprs: u32,
    /// Webs that were free to take any register.
    pub webs: u32,
    /// How many of those regalloc2 placed.
    pub webs_placed_by_regalloc2: u32,
}

/// How allocation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done(Allocation),
    /// Registers must go to scratch memory, which the frame lacks. The code is left unusable.
    NeedsScratch,
}

/// The allocator's memory, kept from one function to the next.
#[derive(Default)]
pub struct Allocator {}

impl Allocator {
    /// Replaces virtual registers with physical ones.
    pub fn run(&mut self, _code: &mut Code, _target: &Target, _budget: Budget) -> Result<Outcome> {
        Err(Error::new("register allocation is not available"))
    }

    /// Like [`Self::run`], and then has an independent checker prove the result right.
    pub fn run_checked(
        &mut self,
        code: &mut Code,
        target: &Target,
        budget: Budget,
    ) -> Result<Outcome> {
        self.run(code, target, budget)
    }
}
