//! What each instruction does, by family.

mod alu;
mod atomic;
mod buffer;
mod control;
mod flat;
mod image;
mod lanes;
mod lds;
mod matrix;
mod scalar_memory;
mod spaces;
mod transfer;

pub use matrix::matrix_product;
pub use transfer::{Kind, Transfer};

use super::alu::{Batch, Mode};
use super::check::races::Races;
use super::check::scalar_cache::Stored;
use super::dispatch::Context;
use super::memory::Memory;
use super::registers::Registers;
use super::step::{Action, Step, Unit};
use super::wave::Wave;
use crate::isa::{Flags, Operand};
use crate::{Error, Result};

/// What the waves of a workgroup share.
#[derive(Default)]
pub struct Workgroup {
    pub lds: Vec<u8>,
    pub races: Races,
    /// What its waves stored to global memory before their last barrier.
    pub stored: Stored,
    pub waves: usize,
    /// The instructions that they have begun.
    pub steps: u64,
    /// Barriers that every wave has signalled.
    pub barriers: u64,
    /// Whether some wave has signalled the next one.
    pub signalled: bool,
    /// The cycles of the latest signal, and of the one that completed the last barrier.
    pub last_signal: u64,
    pub released: u64,
}

/// A wave with all that its instructions can reach.
pub struct Core<'a, 'p> {
    pub cx: &'a Context<'p>,
    pub wave: &'a mut Wave<'p>,
    pub group: &'a mut Workgroup,
    pub memory: &'a mut Memory,
    pub batch: &'a mut Batch,
}

fn unsupported(what: &str) -> Error {
    Error::new(format!("the simulator does not support {what}"))
}

impl<'p> Core<'_, 'p> {
    /// Checks, times and runs the instruction at the wave's program counter.
    #[inline]
    pub fn step(&mut self, step: &'p Step) -> Result<()> {
        if step.touched.meets(&(self.cx.forbidden | self.wave.counters.reserved)) {
            self.check_registers(step, &step.reads, &step.writes)?;
        }
        if self.cx.options.hazards {
            let scalar_load_pending = !self.wave.counters.scalar_bytes.is_empty();
            self.wave.hazards.check(step, self.cx, scalar_load_pending)?;
        }
        self.wave.clock.issue(step);
        self.wave.pc += step.size;
        match (&step.action, step.unit) {
            (Action::Alu(plan), Unit::Salu) => self.scalar_alu(plan),
            (Action::Alu(plan), _) if self.wave.mode.has(Mode::INDEXED_VGPRS) => {
                self.indexed_alu(step, plan)
            }
            (Action::Alu(plan), _) => self.vector_alu(plan),
            (Action::Dual(plans), _) => self.dual_alu(plans),
            (Action::Transfer(transfer), _) => self.transfer(step, transfer),
            (Action::Other, Unit::Valu) => self.move_lanes(step),
            (Action::Matrix(product), _) => {
                self.multiply_matrices(step, product);
                Ok(())
            }
            (Action::Wait(limits), _) => {
                let ends = self.wave.counters.wait(limits);
                self.wave.clock.stall_until(ends);
                Ok(())
            }
            (Action::Other, Unit::Control | Unit::Salu) => self.control(step),
            (Action::Other, Unit::Lds) if step.inst.op.has(Flags::ATOMIC) => self.count_lanes(step),
            (Action::Other, Unit::Lds) => self.shuffle(step),
            (Action::Other, _) => self.control_cache(step),
        }
    }

    #[cold]
    fn check_registers(&self, step: &Step, reads: &Registers, writes: &Registers) -> Result<()> {
        if let Some(register) = ((*reads | *writes) & self.cx.forbidden).iter().next() {
            let Context { sgprs, vgprs, agprs, .. } = self.cx;
            return Err(Error::new(format!(
                "{register} is beyond the kernel's {sgprs} SGPRs, {vgprs} VGPRs and {agprs} AGPRs"
            )));
        }
        self.wave.counters.check(step, [reads, writes], &self.cx.target)
    }

    /// An operand moved by an index, checked as a named one would be.
    fn indexed(&self, step: &Step, operand: Operand, index: u32) -> Result<Operand> {
        let moved = Operand { value: operand.value.wrapping_add(index), ..operand };
        let limit = if operand.is_scalar() { self.cx.sgprs } else { 256 };
        if moved.value as usize + usize::from(moved.dwords) > limit {
            return Err(Error::new(format!("the index {index} leads beyond the registers")));
        }
        self.check_registers(step, &Registers::of(moved), &Registers::default())?;
        Ok(moved)
    }
}
