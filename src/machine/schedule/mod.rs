//! Instruction scheduling, before register allocation.

use super::code::{Budget, Code};
use crate::Target;

/// The scheduler's memory, kept from one function to the next.
#[derive(Default)]
pub struct Scheduler {}

impl Scheduler {
    /// Reorders the instructions of each block.
    pub fn run(&mut self, _code: &mut Code, _target: &Target, _budget: Budget) {}
}
