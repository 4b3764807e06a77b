//! Wait counters. A load's value arrives at once, but its registers stay reserved until a wait
//! proves that it would have arrived on hardware.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::Range;

use crate::descriptor::bits;
use crate::isa::{Inst, Op};
use crate::sim::registers::{Register, Registers};
use crate::sim::step::{Step, Traits, Unit};
use crate::target::{Features, Generation};
use crate::{Error, Result, Target};

/// A counter of unfinished operations. Older processors lack the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Counter {
    Load,
    Lds,
    Store,
    Scalar,
    Sample,
}

const COUNTERS: [Counter; 5] =
    [Counter::Load, Counter::Lds, Counter::Store, Counter::Scalar, Counter::Sample];

impl Counter {
    /// The counter that stands for this one on a target.
    #[inline]
    pub fn on(self, target: &Target) -> Self {
        match self {
            Self::Store if !target.has(Features::STORE_COUNTER) => Self::Load,
            Self::Sample if !target.has(Features::SPLIT_COUNTERS) => Self::Load,
            Self::Scalar if !target.has(Features::SPLIT_COUNTERS) => Self::Lds,
            counter => counter,
        }
    }

    /// How far it counts. A wait for this many is no wait.
    fn most(self, generation: Generation) -> u32 {
        match self {
            Self::Load if generation < Generation::Gfx9 => 15,
            Self::Lds if generation < Generation::Gfx10 => 15,
            Self::Scalar => 31,
            _ => 63,
        }
    }

    fn name(self, target: &Target) -> &'static str {
        if target.has(Features::SPLIT_COUNTERS) {
            ["loadcnt", "dscnt", "storecnt", "kmcnt", "samplecnt"][self as usize]
        } else {
            ["vmcnt", "lgkmcnt", "vscnt", "lgkmcnt", "vmcnt"][self as usize]
        }
    }
}

/// For a wait instruction, how many operations may stay unfinished on each counter.
pub fn limits(inst: &Inst, target: &Target) -> Option<[u32; 5]> {
    use Counter::{Lds, Load, Sample, Scalar, Store};
    let field = |low, width| bits(inst.imm as u32, low, width);
    let given: &[(Counter, u32)] = match (inst.op, target.generation()) {
        (Op::SWaitcnt, Generation::Gfx7 | Generation::Gfx8) => {
            &[(Load, field(0, 4)), (Lds, field(8, 4))]
        }
        (Op::SWaitcnt, Generation::Gfx9) => {
            &[(Load, field(0, 4) | field(14, 2) << 4), (Lds, field(8, 4))]
        }
        (Op::SWaitcnt, Generation::Gfx10) => {
            &[(Load, field(0, 4) | field(14, 2) << 4), (Lds, field(8, 6))]
        }
        (Op::SWaitcnt, Generation::Gfx11) => &[(Load, field(10, 6)), (Lds, field(4, 6))],
        // gfx12 treats the old instruction as a wait for everything.
        (Op::SWaitcnt | Op::SWaitIdle, _) => return Some([0; 5]),
        (Op::SWaitcntVmcnt | Op::SWaitLoadcnt, _) => &[(Load, field(0, 6))],
        (Op::SWaitcntLgkmcnt | Op::SWaitDscnt, _) => &[(Lds, field(0, 6))],
        (Op::SWaitcntVscnt | Op::SWaitStorecnt, _) => &[(Store, field(0, 6))],
        (Op::SWaitKmcnt, _) => &[(Scalar, field(0, 5))],
        (Op::SWaitSamplecnt, _) => &[(Sample, field(0, 6))],
        (Op::SWaitLoadcntDscnt, _) => &[(Load, field(8, 6)), (Lds, field(0, 6))],
        (Op::SWaitStorecntDscnt, _) => &[(Store, field(8, 6)), (Lds, field(0, 6))],
        (Op::SWaitcntExpcnt | Op::SWaitExpcnt | Op::SWaitBvhcnt, _) => &[],
        _ => return None,
    };
    let mut limits = [u32::MAX; 5];
    for &(counter, limit) in given {
        if limit < counter.most(target.generation()) {
            limits[counter as usize] = limit;
        }
    }
    Some(limits)
}

/// An operation on a counter.
#[derive(Clone)]
pub struct Pending<'p> {
    pub step: &'p Step,
    /// Whether its results wait on this counter. A flat load is on two, and may need only one.
    pub reserves: bool,
    /// While it is pending, only a wait for zero proves anything on its counter.
    pub unordered: bool,
    /// Its number among the wave's LDS instructions, or 0.
    pub lds_number: u32,
    /// For a scalar load, the addresses that it reads; for a load to LDS, those that it writes.
    pub bytes: Range<u64>,
    /// The cycle in which the model finishes it.
    pub done: u64,
}

/// One wave's unfinished operations, oldest first.
#[derive(Default)]
pub struct Counters<'p> {
    queues: [VecDeque<Pending<'p>>; 5],
    /// The registers that they will write.
    pub reserved: Registers,
    /// The addresses from the first to the last that scalar loads among them read.
    pub scalar_bytes: Range<u64>,
}

impl<'p> Counters<'p> {
    /// Counts an operation. A full counter stalls the wave, and the cycle that ends this is
    /// returned.
    pub fn push(&mut self, counter: Counter, mut pending: Pending<'p>, target: &Target) -> u64 {
        let counter = counter.on(target);
        let queue = &mut self.queues[counter as usize];
        let mut resumes = 0;
        if queue.len() >= counter.most(target.generation()) as usize {
            let oldest = queue.iter().position(|pending| !pending.unordered);
            let harmless = || queue.iter().position(|pending| !pending.reserves);
            if let Some(finished) = oldest.or_else(harmless).and_then(|at| queue.remove(at)) {
                resumes = finished.done;
                if finished.reserves {
                    self.recount();
                }
            }
        }
        pending.reserves &= !pending.step.written.is_empty();
        if pending.reserves {
            reserve(&pending, &mut self.reserved, &mut self.scalar_bytes);
        }
        self.queues[counter as usize].push_back(pending);
        resumes
    }

    /// Waits, and returns the cycle in which the wait ends.
    pub fn wait(&mut self, limits: &[u32; 5]) -> u64 {
        let (mut ends, mut frees) = (0, false);
        for (index, queue) in self.queues.iter_mut().enumerate() {
            let limit = limits[index] as usize;
            if queue.len() <= limit {
                continue;
            }
            let proves = limit == 0 || queue.iter().all(|pending| !pending.unordered);
            for pending in queue.range(..queue.len() - limit) {
                ends = ends.max(pending.done);
                frees |= proves && pending.reserves;
            }
            while proves && queue.len() > limit {
                queue.pop_front();
            }
        }
        if frees {
            self.recount();
        }
        ends
    }

    fn recount(&mut self) {
        (self.reserved, self.scalar_bytes) = (Registers::NONE, 0..0);
        for queue in &self.queues {
            for pending in queue {
                if pending.reserves {
                    reserve(pending, &mut self.reserved, &mut self.scalar_bytes);
                }
            }
        }
    }

    fn all(&self) -> impl Iterator<Item = (Counter, &Pending<'p>)> {
        let queues = COUNTERS.into_iter().zip(&self.queues);
        queues.flat_map(|(counter, queue)| queue.iter().map(move |pending| (counter, pending)))
    }

    /// The first unfinished operation for which `wanted` holds.
    pub fn find(&self, wanted: impl Fn(&Pending) -> bool) -> Option<(Counter, &Pending<'p>)> {
        self.all().find(|(_, pending)| wanted(pending))
    }

    /// Fails if an operation for which `forbidden` holds is unfinished.
    pub fn forbid(
        &self,
        what: impl Display,
        target: &Target,
        forbidden: impl Fn(&Pending) -> bool,
    ) -> Result<()> {
        self.find(forbidden)
            .map_or(Ok(()), |(counter, first)| Err(missing(what, counter, first, target)))
    }

    /// The number of the last LDS instruction up to which all have finished, out of `issued`.
    pub fn finished_lds(&self, issued: u32) -> u32 {
        let numbers = self.all().filter_map(|(_, pending)| pending.lds_number.checked_sub(1));
        numbers.min().unwrap_or(issued)
    }

    /// Checks an instruction that touches reserved registers.
    #[cold]
    pub fn check(
        &self,
        step: &Step,
        [reads, writes]: [&Registers; 2],
        target: &Target,
    ) -> Result<()> {
        for (counter, pending) in self.all() {
            let reserved = pending.step.writes;
            if !pending.reserves || !reserved.meets(reads) && !reserved.meets(writes) {
                continue;
            }
            let report = |verb, register: Register| {
                Err(missing(format_args!("{register} is {verb}"), counter, pending, target))
            };
            if let Some(register) = (reserved & *reads).iter().next() {
                return report("read", register);
            }
            if let Some(register) = (reserved & *writes).iter().next()
                && !may_share_destination(pending, step, target)
            {
                return report("overwritten", register);
            }
        }
        Ok(())
    }
}

#[inline]
fn reserve(pending: &Pending, reserved: &mut Registers, scalar_bytes: &mut Range<u64>) {
    *reserved = *reserved | pending.step.writes;
    if pending.step.unit == Unit::Smem && !pending.bytes.is_empty() {
        let start = if scalar_bytes.is_empty() { u64::MAX } else { scalar_bytes.start };
        *scalar_bytes = start.min(pending.bytes.start)..scalar_bytes.end.max(pending.bytes.end);
    }
}

fn missing(what: impl Display, counter: Counter, first: &Pending, target: &Target) -> Error {
    let (counter, first) = (counter.name(target), first.step.describe(target));
    Error::new(format!("missing wait: {what} before {counter} has covered {first}"))
}

/// Whether two loads are sure to write a register in the order of their issue.
fn may_share_destination(pending: &Pending, second: &Step, target: &Target) -> bool {
    let first = pending.step;
    let samples = |step: &Step| step.inst.op == Op::ImageMsaaLoad;
    let halves = first.traits.has(Traits::PARTIAL) && second.traits.has(Traits::PARTIAL);
    let same_path =
        first.unit.is_vmem() && second.unit.is_vmem() && samples(first) == samples(second);
    let in_order = same_path && !pending.unordered && pending.lds_number == 0;
    in_order && target.generation() < Generation::Gfx12
        || halves && (in_order || first.unit == Unit::Lds && second.unit == Unit::Lds)
}
