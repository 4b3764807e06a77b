//! One run of regalloc2.
//!
//! regalloc2 has 64 registers in a class and no tuples. So it is given a few intervals of one
//! width at a time, in a made-up function whose registers stand for aligned runs of the real file.
//! Every operand is `Any`, so an interval either gets one run for its whole life or is left over.
//! A run that is taken for part of the time is clobbered there.

use std::cell::RefCell;
use std::ops::Range;

use regalloc2::{
    Block, Ctx, Inst, InstRange, MachineEnv, Operand, PReg, PRegSet, RegClass, RegallocOptions,
    VReg,
};

use super::file::{File, Starts};
use super::occupancy::Occupancy;
use super::segments::NONE;
use crate::{Error, Result};

/// The most intervals in a group: their ends must fit the bits of a `u64`.
pub const GROUP: usize = 32;
const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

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

/// The runs that a group may take.
#[derive(Clone, Copy)]
pub struct Window {
    pub first: u32,
    pub end: u32,
    pub dwords: u32,
    pub starts: Starts,
}

/// The registers of one file that are on offer to the groups of a batch.
pub type Offered = [bool; File::MOST_REGISTERS as usize];

/// Intervals of one width that compete for the same runs.
struct Group {
    class: RegClass,
    /// Its part of [`Batch::runs`].
    runs: Range<usize>,
    /// Its part of [`Batch::definitions`].
    intervals: Range<usize>,
    first_inst: usize,
    /// Instructions, counted from its first, after one of which each interval is live.
    everywhere: u64,
}

/// A call of regalloc2 has a high fixed cost, so several groups share one. They follow one another
/// in the function, and are offered different registers.
#[derive(Default)]
pub struct Batch {
    groups: Vec<Group>,
    operands: Vec<Operand>,
    /// For each instruction, one past its last operand.
    operand_ends: Vec<u32>,
    clobbers: Vec<PRegSet>,
    /// For each interval, the operand that defines it.
    definitions: Vec<u32>,
    /// The first register of each run on offer.
    runs: Vec<u32>,
    /// For each of those, the instructions that clobber it, counted from its group's first.
    barred: Vec<u64>,
    layout: Layout,
}

/// A group's intervals in steps: one for each point where an interval starts or ends.
struct Layout {
    /// Each start and end, as point, whether it is a start, and interval.
    events: Vec<u64>,
    steps: usize,
    /// For each step, the intervals that are live after it.
    live: [u32; 2 * GROUP],
    /// For each interval, the steps after which it is live.
    covers: [u64; GROUP],
    /// For each run on offer, the intervals that fit it.
    fitting: Vec<u32>,
}

impl Default for Layout {
    fn default() -> Self {
        Self { events: Vec::new(), steps: 0, live: [0; _], covers: [0; _], fitting: Vec::new() }
    }
}

impl Layout {
    const IS_START: u64 = 1 << 8;
    const POINT: u32 = 9;

    fn compute(&mut self, intervals: &[Interval]) {
        self.events.clear();
        for (index, interval) in (0..).zip(intervals) {
            self.events.push(u64::from(interval.start) << Self::POINT | Self::IS_START | index);
            self.events.push(u64::from(interval.end) << Self::POINT | index);
        }
        self.events.sort_unstable();
        let mut live = 0;
        for (step, events) in by_point(&self.events).enumerate() {
            for event in events {
                let index = usize::from(*event as u8);
                live ^= 1 << index;
                match event & Self::IS_START {
                    0 => self.covers[index] &= !(!0 << step),
                    _ => self.covers[index] = !0 << step,
                }
            }
            self.live[step] = live;
            self.steps = step + 1;
        }
    }

    /// Steps that lie within each barred interval, and within no allowed one.
    fn stabs(&self, mut barred: u32, allowed: u32) -> u64 {
        if barred == 0 {
            return 0;
        }
        let keep = bits(allowed.into()).fold(0, |keep, index| keep | self.covers[index]);
        let mut stabs = 0;
        while barred != 0 {
            // The run is taken somewhere in this interval, and no allowed interval is live there.
            let step = (self.covers[barred.trailing_zeros() as usize] & !keep).ilog2();
            stabs |= 1 << step;
            barred &= !self.live[step as usize];
        }
        stabs
    }
}

fn by_point(events: &[u64]) -> impl Iterator<Item = &[u64]> {
    events.chunk_by(|a, b| a >> Layout::POINT == b >> Layout::POINT)
}

impl Batch {
    pub fn clear(&mut self) {
        self.groups.clear();
        self.operands.clear();
        self.operand_ends.clear();
        self.clobbers.clear();
        self.definitions.clear();
        self.runs.clear();
        self.barred.clear();
    }

    /// Adds a group, whose intervals come in order of start. With `only_if_enough`, it is refused
    /// unless there is room for all of them.
    pub fn add(
        &mut self,
        intervals: &[Interval],
        window: Window,
        occupancy: &Occupancy,
        offered: &mut Offered,
        only_if_enough: bool,
    ) -> bool {
        self.layout.compute(intervals);
        let (all, first_run) = (u32::MAX >> (GROUP - intervals.len()), self.runs.len());
        if !self.offer(intervals, window, occupancy, offered) && only_if_enough {
            self.runs.truncate(first_run);
            return false;
        }
        let class = CLASSES[self.groups.len() % CLASSES.len()];
        let (first_inst, first_interval) = (self.clobbers.len(), self.definitions.len());
        self.definitions.resize(first_interval + intervals.len(), 0);
        let everywhere = self.layout.stabs(all, 0);
        let mut stabbed = everywhere;
        for (run, &fitting) in self.layout.fitting.iter().enumerate() {
            offered[self.runs[first_run + run] as usize..][..window.dwords as usize].fill(true);
            self.barred.push(self.layout.stabs(all & !fitting, fitting));
            stabbed |= self.barred[first_run + run];
        }

        // Instructions cost regalloc2 much time, so each takes as many events as it can: first ends,
        // then starts, then clobbers.
        let (mut inst_of, mut has_start) = ([0; 2 * GROUP], false);
        for (step, events) in by_point(&self.layout.events).enumerate() {
            for event in events {
                let interval = first_interval + usize::from(*event as u8);
                let register = VReg::new(interval, class);
                if event & Layout::IS_START != 0 {
                    self.definitions[interval] = self.operands.len() as u32;
                    self.operands.push(Operand::any_def(register));
                    has_start = true;
                    continue;
                }
                if std::mem::take(&mut has_start) {
                    self.operand_ends.push(self.operands.len() as u32);
                }
                self.operands.push(Operand::any_use(register));
            }
            inst_of[step] = self.operand_ends.len() - first_inst;
            if stabbed >> step & 1 != 0 || step + 1 == self.layout.steps {
                self.operand_ends.push(self.operands.len() as u32);
                has_start = false;
            }
        }
        self.clobbers.resize(self.operand_ends.len(), PRegSet::empty());
        let in_insts = |steps: u64| bits(steps).fold(0, |insts, step| insts | 1 << inst_of[step]);
        self.barred[first_run..].iter_mut().for_each(|steps| *steps = in_insts(*steps));
        self.groups.push(Group {
            class,
            runs: first_run..self.runs.len(),
            intervals: first_interval..self.definitions.len(),
            first_inst,
            everywhere: in_insts(everywhere),
        });
        true
    }

    /// Offers runs from the bottom of the window up, and no more than are enough: regalloc2 spreads
    /// its choices over all that it is given. Returns whether they are enough.
    fn offer(
        &mut self,
        intervals: &[Interval],
        window: Window,
        occupancy: &Occupancy,
        offered: &Offered,
    ) -> bool {
        self.layout.fitting.clear();
        let last_end = intervals.iter().fold(0, |end, interval| interval.end.max(end));
        let mut unserved = u32::MAX >> (GROUP - intervals.len());
        let mut register = window.first;
        while register + window.dwords <= window.end && unserved != 0 {
            if !window.starts.allows(register)
                || offered[register as usize..][..window.dwords as usize].contains(&true)
            {
                register += 1;
                continue;
            }
            let fitting = fitting(intervals, last_end, occupancy, register, window.dwords);
            if fitting & unserved != 0 {
                let mut served = 0;
                for index in bits((fitting & unserved).into()) {
                    if served & self.layout.covers[index] == 0 {
                        served |= self.layout.covers[index];
                        unserved &= !(1 << index);
                    }
                }
                self.layout.fitting.push(fitting);
                self.runs.push(register);
            }
            register += window.dwords;
        }
        unserved == 0
    }

    /// Gives a first register, or [`NONE`], for each interval in the order that they were added.
    pub fn place(&mut self, registers: &mut Vec<u32>) -> Result<()> {
        registers.clear();
        if self.runs.is_empty() {
            registers.resize(self.definitions.len(), NONE);
            return Ok(());
        }
        // regalloc2 starts its search at the register with the interval's own number. So the
        // registers of a class are numbered from the first interval of its largest group.
        let mut classes = [(0, 0); CLASSES.len()];
        for group in &self.groups {
            let largest = &mut classes[group.class as usize];
            *largest = (group.runs.len(), group.intervals.start).max(*largest);
        }
        let register = |run, class| PReg::new((classes[class as usize].1 + run) % PReg::MAX, class);
        let run_set = |runs: Range<usize>, class| runs.map(|run| register(run, class)).collect();
        for group in &self.groups {
            let clobbers = &mut self.clobbers[group.first_inst..];
            let missing = run_set(group.runs.len()..classes[group.class as usize].0, group.class);
            bits(group.everywhere).for_each(|inst| clobbers[inst].union_from(missing));
            for (run, &barred) in self.barred[group.runs.clone()].iter().enumerate() {
                bits(barred).for_each(|inst| clobbers[inst].add(register(run, group.class)));
            }
        }
        // The return comes last, with no operands.
        self.operand_ends.push(self.operands.len() as u32);
        self.clobbers.push(PRegSet::empty());
        let environment = MachineEnv {
            preferred_regs_by_class: CLASSES
                .map(|class| run_set(0..classes[class as usize].0, class)),
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        };
        let options = RegallocOptions { validate_ssa: cfg!(test), ..RegallocOptions::default() };
        CONTEXT.with_borrow_mut(|context| {
            let output = regalloc2::run_with_ctx(self, &environment, &options, context)
                .map_err(|cause| Error::new(format!("regalloc2 failed: {cause}")))?;
            for group in &self.groups {
                let runs = &self.runs[group.runs.clone()];
                let first = register(0, group.class).hw_enc();
                registers.extend(self.definitions[group.intervals.clone()].iter().map(
                    |&operand| {
                        let run = output.allocs[operand as usize].as_reg();
                        let index = |run: PReg| (run.hw_enc() + PReg::MAX - first) % PReg::MAX;
                        run.and_then(|run| runs.get(index(run)).copied()).unwrap_or(NONE)
                    },
                ));
            }
            Ok(())
        })
    }
}

fn bits(mut set: u64) -> impl Iterator<Item = usize> {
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

    #[inline]
    fn inst_operands(&self, inst: Inst) -> &[Operand] {
        let start = inst.index().checked_sub(1).map_or(0, |previous| self.operand_ends[previous]);
        &self.operands[start as usize..self.operand_ends[inst.index()] as usize]
    }

    #[inline]
    fn inst_clobbers(&self, inst: Inst) -> PRegSet {
        self.clobbers[inst.index()]
    }

    fn num_vregs(&self) -> usize {
        self.definitions.len()
    }

    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}
