//! The cycle model: one wave alone, issuing in order.

use super::check::rdna::depctr;
use super::registers::REGISTERS;
use super::step::{Step, Traits, Unit};
use crate::descriptor::bits;
use crate::isa::Op;

/// One wave's place in time.
pub struct Clock {
    /// The first cycle in which the next instruction can issue.
    pub now: u64,
    /// When each register's latest ALU result arrives.
    ready: [u64; REGISTERS],
    /// When the matrix unit takes another instruction.
    matrix_free: u64,
    /// When recent ordinary and transcendental vector instructions end, the latest first.
    valu_ends: [u64; 4],
    trans_ends: [u64; 3],
    salu_end: u64,
    /// The second half of an `s_delay_alu`: instructions to let pass, and what to wait for then.
    delayed: Option<(u32, u32)>,
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            now: 0,
            ready: [0; REGISTERS],
            matrix_free: 0,
            valu_ends: [0; 4],
            trans_ends: [0; 3],
            salu_end: 0,
            delayed: None,
        }
    }
}

impl Clock {
    pub fn stall_until(&mut self, cycle: u64) {
        self.now = self.now.max(cycle);
    }

    /// When the last ALU result has arrived.
    pub fn drained(&self) -> u64 {
        self.valu_ends
            .iter()
            .chain(&self.trans_ends)
            .fold(self.now.max(self.salu_end), |a, &b| a.max(b))
    }

    /// Issues an instruction once its operands and its unit are ready.
    #[inline]
    pub fn issue(&mut self, step: &Step) {
        if let Some((skip, dependency)) = self.delayed.take() {
            match skip {
                0 => self.delay(dependency),
                _ => self.delayed = Some((skip - 1, dependency)),
            }
        }
        let imm = step.inst.imm as u32;
        match step.inst.op {
            Op::SDelayAlu => {
                self.delay(bits(imm, 0, 4));
                self.delayed = Some((bits(imm, 4, 3), bits(imm, 7, 4)));
                return;
            }
            Op::SNop => self.now += u64::from(bits(imm, 0, 7)),
            Op::SWaitcntDepctr if step.drains(depctr::VA_VDST) => self.now = self.drained(),
            _ => {}
        }
        let mut start = self.now;
        for &register in &step.timed_reads {
            start = start.max(self.ready[usize::from(register)]);
        }
        if step.matrix().is_some() {
            start = start.max(self.matrix_free);
            self.matrix_free = start + u64::from(step.timing.busy);
        }
        self.now = start + u64::from(step.timing.issue);
        let end = start + u64::from(step.timing.latency);
        match step.unit {
            Unit::Valu if step.traits.has(Traits::TRANS) => push_front(&mut self.trans_ends, end),
            Unit::Valu => push_front(&mut self.valu_ends, end),
            Unit::Salu => self.salu_end = end,
            // Results from memory are awaited through counters.
            _ => return,
        }
        for &register in &step.timed_writes {
            self.ready[usize::from(register)] = end;
        }
    }

    /// Waits as one half of an `s_delay_alu` asks.
    fn delay(&mut self, dependency: u32) {
        self.stall_until(match dependency as usize {
            back @ 1..=4 => self.valu_ends[back - 1],
            back @ 5..=7 => self.trans_ends[back - 5],
            9..=11 => self.salu_end,
            _ => 0,
        });
    }
}

fn push_front<const N: usize>(ends: &mut [u64; N], end: u64) {
    ends.copy_within(..N - 1, 1);
    ends[0] = end;
}
