//! A strict simulator: it runs the bytes of a code object on the CPU, and stops at the first thing
//! that hardware would get wrong or leave to chance.
//!
//! Most callers want [`crate::runtime`], which launches kernels here. `docs/simulator.md` lists the
//! faults and describes the cycle model.

mod alu;
mod check;
mod cycles;
mod dispatch;
mod execute;
mod memory;
mod program;
pub(crate) mod registers;
mod setup;
mod step;
mod trace;
mod wave;

use std::sync::Arc;

pub use dispatch::launch;
pub use memory::{Memory, POISON};
pub use program::Program;

/// How strict the simulator is, and what it reports.
#[derive(Clone)]
pub struct Options {
    /// Checks for hazards: the pairs of instructions that hardware needs kept apart.
    pub hazards: bool,
    /// Also checks the rules that Mesa observes and LLVM does not.
    pub mesa_rules: bool,
    /// Checks for races between waves in LDS.
    pub lds_races: bool,
    /// Makes approximate instructions err within their documented bounds, by this seed.
    pub perturbation: Option<u64>,
    /// The most instructions that the waves of one workgroup may run.
    pub step_limit: u64,
    /// Bytes of scratch memory added for each lane of a kernel with a dynamic stack.
    pub stack_bytes: u32,
    /// Follows one wave.
    pub trace: Option<Trace>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            hazards: true,
            mesa_rules: false,
            lds_races: true,
            perturbation: None,
            step_limit: 100_000_000,
            stack_bytes: 16 * 1024,
            trace: None,
        }
    }
}

/// A request for each instruction of one wave, with the values that it writes.
#[derive(Clone)]
pub struct Trace {
    /// The wave, counted through the workgroups with x varying fastest.
    pub wave: u64,
    /// Takes the text of each instruction.
    pub sink: Arc<dyn Fn(&str) + Send + Sync>,
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// Workgroups in the grid.
    pub grid: [u32; 3],
    /// Work-items in a workgroup.
    pub block: [u32; 3],
    /// Bytes of LDS beyond those that the kernel declares.
    pub dynamic_lds: u32,
}

impl Launch {
    /// A launch with no dynamic LDS.
    pub fn new(grid: [u32; 3], block: [u32; 3]) -> Self {
        Self { grid, block, dynamic_lds: 0 }
    }

    /// `groups` workgroups of `size` work-items, along x.
    pub fn linear(groups: u32, size: u32) -> Self {
        Self::new([groups, 1, 1], [size, 1, 1])
    }
}

/// What a launch did, summed over its waves.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Waves that ran.
    pub waves: u64,
    /// Instructions that they ran, without waits, nops and hints. A dual-issue pair is one.
    pub instructions: u64,
    /// The model's estimate of their cycles. It is no hardware figure.
    pub cycles: u64,
}
