//! The cycle model: one wave alone, issuing in order. `docs/simulator.md` describes it.

use super::registers::REGISTERS;
use super::step::{Step, Traits, Unit};
use crate::isa::{Delay, DelayAlu, Depctr, Op};

/// One wave's place in time.
pub struct Clock {
    /// The first cycle in which the next instruction can issue.
    pub now: u64,
    /// When each register's latest ALU result arrives.
    ready: [u64; REGISTERS],
    /// When the matrix unit, LDS and the vector cache each take more work.
    matrix_free: u64,
    lds_free: u64,
    cache_free: u64,
    /// When recent ordinary and transcendental vector instructions end.
    ordinary: Recent,
    transcendental: Recent,
    /// When the last result arrives from the vector unit, and the last scalar one from each unit.
    valu_end: u64,
    valu_scalar_end: u64,
    salu_end: u64,
    /// The second half of an `s_delay_alu`: instructions to let pass, and what to wait for then.
    delayed: Option<(u8, Delay)>,
}

/// The last four times that were pushed.
#[derive(Default)]
struct Recent {
    ends: [u64; 4],
    next: usize,
}

impl Recent {
    #[inline]
    fn push(&mut self, end: u64) {
        self.ends[self.next % 4] = end;
        self.next = self.next.wrapping_add(1);
    }

    /// The latest is 1 back.
    fn back(&self, count: u8) -> u64 {
        self.ends[self.next.wrapping_sub(count.into()) % 4]
    }
}

impl Default for Clock {
    fn default() -> Self {
        Self {
            now: 0,
            ready: [0; REGISTERS],
            matrix_free: 0,
            lds_free: 0,
            cache_free: 0,
            ordinary: Recent::default(),
            transcendental: Recent::default(),
            valu_end: 0,
            valu_scalar_end: 0,
            salu_end: 0,
            delayed: None,
        }
    }
}

impl Clock {
    #[inline]
    pub fn stall_until(&mut self, cycle: u64) {
        self.now = self.now.max(cycle);
    }

    /// When the last ALU result has arrived.
    pub fn drained(&self) -> u64 {
        self.now.max(self.salu_end).max(self.valu_end)
    }

    /// Issues an instruction once its operands and its unit are ready.
    #[inline]
    pub fn issue(&mut self, step: &Step) {
        match self.delayed {
            None => {}
            Some((0, dependency)) => {
                self.delayed = None;
                self.delay(dependency);
            }
            Some((skip, dependency)) => self.delayed = Some((skip - 1, dependency)),
        }
        if step.traits.has(Traits::HINT) {
            return self.issue_hint(step);
        }
        let mut start = self.now;
        for &register in &step.read {
            start = start.max(self.ready[usize::from(register)]);
        }
        if step.timing.busy != 0 {
            start = start.max(self.matrix_free);
            self.matrix_free = start + u64::from(step.timing.busy);
        }
        self.now = start + u64::from(step.timing.issue);
        let end = start + u64::from(step.timing.latency);
        match step.unit {
            Unit::Valu => self.note_vector_result(step, end),
            Unit::Salu => self.salu_end = self.salu_end.max(end),
            // Results from memory are awaited through counters.
            _ => return,
        }
        for &register in &step.written {
            self.ready[usize::from(register)] = end;
        }
    }

    #[inline]
    fn note_vector_result(&mut self, step: &Step, end: u64) {
        let transcendental = step.traits.has(Traits::TRANS);
        (if transcendental { &mut self.transcendental } else { &mut self.ordinary }).push(end);
        self.valu_end = self.valu_end.max(end);
        if step.traits.has(Traits::WRITES_SCALAR) {
            self.valu_scalar_end = self.valu_scalar_end.max(end);
        }
    }

    fn issue_hint(&mut self, step: &Step) {
        match step.inst.op {
            // It issues along with the instruction before it.
            Op::SDelayAlu => {
                let DelayAlu { first, skip, second } = DelayAlu::unpack(step.inst.imm);
                self.delay(first);
                self.delayed = Some((skip, second));
                return;
            }
            Op::SNop => self.now += step.inst.imm as u64 & 127,
            Op::SWaitcntDepctr => {
                let counters = [
                    (Depctr::VA_VDST, self.valu_end),
                    (Depctr::VA_SDST, self.valu_scalar_end),
                    (Depctr::VA_VCC, self.valu_scalar_end),
                    (Depctr::SA_SDST, self.salu_end),
                ];
                // The wait takes the slot before the one in which the result could be used.
                for (_, end) in counters.into_iter().filter(|&(counter, _)| step.drains(counter)) {
                    self.stall_until(end.saturating_sub(1));
                }
            }
            _ => {}
        }
        self.now += 1;
    }

    /// Waits as one half of an `s_delay_alu` asks.
    fn delay(&mut self, dependency: Delay) {
        self.stall_until(match dependency {
            Delay::Valu(back) => self.ordinary.back(back),
            Delay::Trans(back) => self.transcendental.back(back),
            Delay::Salu(_) => self.salu_end,
            Delay::None | Delay::FmaAccumulator => 0,
        });
    }

    /// Queues the data of the memory instruction just issued, and returns when it is finished.
    pub fn finish_transfer(&mut self, step: &Step) -> u64 {
        let issued = self.now - 1;
        let free = match step.unit {
            Unit::Lds => &mut self.lds_free,
            unit if unit.is_vmem() => &mut self.cache_free,
            _ => return issued + u64::from(step.timing.latency),
        };
        *free = issued.max(*free) + u64::from(step.transfer_cycles);
        *free - 1 + u64::from(step.timing.latency)
    }
}
