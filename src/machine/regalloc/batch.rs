//! One run of regalloc2.
//!
//! regalloc2 has 64 registers in a class and no tuples. So it is given a few intervals of one
//! width at a time, in a made-up function whose registers stand for aligned runs of the real file.
//! Every operand is `Any`, so an interval either gets one run for its whole life or is left over.
//! A run that is taken for part of the time is clobbered there.

use std::cell::RefCell;

use regalloc2::{
    Block, Ctx, Inst, InstRange, MachineEnv, Operand, PReg, PRegSet, RegClass, RegallocOptions,
    VReg,
};

use super::file::Starts;
use super::occupancy::Occupancy;
use super::segments::NONE;
use crate::{Error, Result};

/// The most intervals in a batch: their ends must fit the bits of a `u64`.
pub const BATCH: usize = 32;
const MOST_RUNS: usize = 64;
const CLASS: RegClass = RegClass::Float;

thread_local! {
    /// regalloc2's memory cannot move between threads, as an allocator can.
    static CONTEXT: RefCell<Ctx> = RefCell::default();
}

/// Points over which a run of registers is needed.
#[derive(Clone, Copy)]
pub struct Interval {
    pub start: u32,
    pub end: u32,
}

/// The runs that a batch may take.
#[derive(Clone, Copy)]
pub struct Window {
    pub first: u32,
    pub end: u32,
    pub dwords: u32,
    pub starts: Starts,
}

#[derive(Default)]
pub struct Batch {
    /// Each start and end, as point, whether it is a start, and interval.
    events: Vec<u64>,
    operands: Vec<Operand>,
    /// For each instruction, where its operands start; then their number.
    first_operand: Vec<u32>,
    clobbers: Vec<PRegSet>,
    /// For each instruction, the intervals that are live after it.
    live: Vec<u32>,
    /// For each interval, the instructions after which it is live.
    covers: [u64; BATCH],
    /// For each interval, the instruction that defines it and the operand's place there.
    definitions: [(u8, u8); BATCH],
    /// The first register of each run on offer.
    runs: Vec<u32>,
    intervals: usize,
}

impl Batch {
    /// Finds a first register, or [`NONE`], for each interval. They come in order of start.
    pub fn place(
        &mut self,
        intervals: &[Interval],
        window: Window,
        occupancy: &Occupancy,
    ) -> Result<[u32; BATCH]> {
        self.describe(intervals);
        self.offer(intervals, window, occupancy);
        let mut registers = [NONE; BATCH];
        if self.runs.is_empty() {
            return Ok(registers);
        }
        let mut environment = MachineEnv {
            preferred_regs_by_class: [PRegSet::empty(); 3],
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        environment.preferred_regs_by_class[CLASS as usize] =
            (0..self.runs.len()).map(|run| PReg::new(run, CLASS)).collect();
        let options = RegallocOptions { validate_ssa: cfg!(test), ..RegallocOptions::default() };
        CONTEXT.with_borrow_mut(|context| {
            let output = regalloc2::run_with_ctx(self, &environment, &options, context)
                .map_err(|cause| Error::new(format!("regalloc2 failed: {cause}")))?;
            for (register, &(inst, operand)) in
                registers.iter_mut().zip(&self.definitions[..self.intervals])
            {
                let place = output.inst_allocs(Inst::new(inst.into()))[usize::from(operand)];
                *register = place.as_reg().map_or(NONE, |run| self.runs[run.hw_enc()]);
            }
            Ok(registers)
        })
    }

    /// Writes the function: an instruction for each point where an interval starts or ends.
    fn describe(&mut self, intervals: &[Interval]) {
        self.intervals = intervals.len();
        self.events.clear();
        for (index, interval) in (0..).zip(intervals) {
            self.events.push(u64::from(interval.start) << 9 | 1 << 8 | index);
            self.events.push(u64::from(interval.end) << 9 | index);
        }
        self.events.sort_unstable();
        self.operands.clear();
        self.first_operand.clear();
        self.live.clear();
        let mut live = 0;
        for (inst, events) in self.events.chunk_by(|a, b| a >> 9 == b >> 9).enumerate() {
            self.first_operand.push(self.operands.len() as u32);
            for (operand, event) in events.iter().enumerate() {
                let index = (event & 0xff) as usize;
                live ^= 1 << index;
                if event & 1 << 8 != 0 {
                    self.definitions[index] = (inst as u8, operand as u8);
                    self.covers[index] = !0 << inst;
                    self.operands.push(Operand::any_def(VReg::new(index, CLASS)));
                } else {
                    self.covers[index] &= !(!0 << inst);
                    self.operands.push(Operand::any_use(VReg::new(index, CLASS)));
                }
            }
            self.live.push(live);
        }
        // The return comes last, with no operands.
        self.first_operand.extend([self.operands.len() as u32; 2]);
        self.clobbers.clear();
        self.clobbers.resize(self.live.len() + 1, PRegSet::empty());
    }

    /// Offers runs from the bottom of the window up, and no more than are enough: regalloc2 spreads
    /// its choices over all that it is given.
    fn offer(&mut self, intervals: &[Interval], window: Window, occupancy: &Occupancy) {
        self.runs.clear();
        let last_end = intervals.iter().fold(0, |end, interval| interval.end.max(end));
        let all = u32::MAX >> (BATCH - intervals.len());
        let mut unserved = all;
        let mut register = window.first;
        while register + window.dwords <= window.end && unserved != 0 && self.runs.len() < MOST_RUNS
        {
            if !window.starts.allows(register) {
                register += 1;
                continue;
            }
            let fitting = fitting(intervals, last_end, occupancy, register, window.dwords);
            if fitting & unserved != 0 {
                let mut served = 0;
                for index in bits(fitting & unserved) {
                    if served & self.covers[index] == 0 {
                        served |= self.covers[index];
                        unserved &= !(1 << index);
                    }
                }
                self.bar(all & !fitting, fitting);
                self.runs.push(register);
            }
            register += window.dwords;
        }
    }

    /// Clobbers the next run within each barred interval, and within no allowed one.
    fn bar(&mut self, mut barred: u32, allowed: u32) {
        if barred == 0 {
            return;
        }
        let keep = bits(allowed).fold(0, |keep, index| keep | self.covers[index]);
        while barred != 0 {
            let index = barred.trailing_zeros() as usize;
            // The run is taken somewhere in this interval, and no allowed interval is live there.
            let inst = (self.covers[index] & !keep).ilog2() as usize;
            self.clobbers[inst].add(PReg::new(self.runs.len(), CLASS));
            barred &= !self.live[inst];
        }
    }
}

fn bits(mut set: u32) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (set != 0).then(|| set.trailing_zeros() as usize);
        set &= set.wrapping_sub(1);
        lowest
    })
}

/// The intervals over which a run of registers is free.
#[inline]
fn fitting(
    intervals: &[Interval],
    end: u32,
    occupancy: &Occupancy,
    register: u32,
    dwords: u32,
) -> u32 {
    let starts_end = intervals[intervals.len() - 1].start + 1;
    let (mut set, mut index) = (0, 0);
    while let Some(first) = intervals.get(index) {
        let free = occupancy.next::<true>(register, dwords, first.start, starts_end);
        if free == starts_end {
            break;
        }
        let taken = occupancy.next::<false>(register, dwords, free, end);
        while let Some(interval) = intervals.get(index)
            && interval.start < taken
        {
            set |= u32::from(interval.start >= free && interval.end <= taken) << index;
            index += 1;
        }
    }
    set
}

impl regalloc2::Function for Batch {
    fn num_insts(&self) -> usize {
        self.clobbers.len()
    }

    fn num_blocks(&self) -> usize {
        1
    }

    fn entry_block(&self) -> Block {
        Block::new(0)
    }

    fn block_insns(&self, _: Block) -> InstRange {
        InstRange::new(Inst::new(0), Inst::new(self.num_insts()))
    }

    fn block_succs(&self, _: Block) -> &[Block] {
        &[]
    }

    fn block_preds(&self, _: Block) -> &[Block] {
        &[]
    }

    fn block_params(&self, _: Block) -> &[VReg] {
        &[]
    }

    fn is_ret(&self, inst: Inst) -> bool {
        inst.index() + 1 == self.num_insts()
    }

    fn is_branch(&self, _: Inst) -> bool {
        false
    }

    fn branch_blockparams(&self, _: Block, _: Inst, _: usize) -> &[VReg] {
        &[]
    }

    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        let first = &self.first_operand[inst.index()..];
        &self.operands[first[0] as usize..first[1] as usize]
    }

    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[inst.index()]
    }

    fn num_vregs(&self) -> usize {
        self.intervals
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}
