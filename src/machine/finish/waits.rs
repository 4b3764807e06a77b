//! Counted waits for memory operations.
//!
//! Operations on one counter finish in order, so a result is there once the counter is down to
//! the number of operations issued after it. Inside a block each register keeps the serial number
//! of the operation that writes it; between blocks only the pending writes are passed on.

use smallvec::SmallVec;

use super::flow::{Facts, Flow, WaveBlock, unite};
use super::step::{Class, Span, Step, UNITS};
use crate::isa::{Alias, Format, Op, Waitcnt};
use crate::machine::code::wait;
use crate::target::Features;
use crate::{Result, Target};

/// Vector memory loads; before stores had a counter of their own, stores too.
const LOAD: usize = 0;
const LDS: usize = 1;
/// Scalar loads and messages, which finish in any order. It shares a register with [`LDS`] unless
/// the counters are split.
const SCALAR: usize = 2;
const SAMPLE: usize = 3;
const STORE: usize = 4;
/// The counters whose operations write registers.
const WRITERS: usize = 4;

const NO_WAIT: u8 = u8::MAX;
/// How many steps of a loop its preheader looks at.
const LOOP_LOOKAHEAD: usize = 64;

/// How far each counter must fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waits([u8; 5]);

impl Waits {
    pub const NONE: Self = Self([NO_WAIT; 5]);

    pub fn drains_scalar_loads(self) -> bool {
        self.0[LDS] == 0
    }

    pub fn drains_stores(self) -> bool {
        self.0[STORE] == 0
    }

    pub fn drain_stores(&mut self) {
        self.0[STORE] = 0;
    }

    /// Gives `emit` each instruction that it takes to wait this long, and its immediate.
    #[inline]
    pub fn instructions(
        self,
        target: &Target,
        mut emit: impl FnMut(Op, i32) -> Result<()>,
    ) -> Result<()> {
        let [mut load, mut lds, scalar, sample, mut store] = self.0;
        if !target.has(Features::SPLIT_COUNTERS) {
            if load != NO_WAIT || lds != NO_WAIT {
                emit(Op::SWaitcnt, Waitcnt { vm: load, exp: NO_WAIT, lgkm: lds }.pack(target))?;
            }
            return if store == NO_WAIT { Ok(()) } else { emit(Op::SWaitcntVscnt, 0) };
        }
        for (op, partner) in
            [(Op::SWaitLoadcntDscnt, &mut load), (Op::SWaitStorecntDscnt, &mut store)]
        {
            if *partner != NO_WAIT && lds != NO_WAIT {
                emit(op, i32::from(*partner) << 8 | i32::from(lds))?;
                (*partner, lds) = (NO_WAIT, NO_WAIT);
            }
        }
        let mut wait =
            |op, count: u8| if count == NO_WAIT { Ok(()) } else { emit(op, count.into()) };
        wait(Op::SWaitLoadcnt, load)?;
        wait(Op::SWaitStorecnt, store)?;
        wait(Op::SWaitDscnt, lds)?;
        wait(Op::SWaitSamplecnt, sample)?;
        wait(Op::SWaitKmcnt, scalar)
    }
}

/// For each counter that writes registers, the count that means no wait.
fn limits(target: &Target) -> [u8; WRITERS] {
    let Waitcnt { vm, lgkm, .. } = Waitcnt::none(target);
    [vm, lgkm, lgkm, vm]
}

/// A write that may not have arrived.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Pending {
    span: Span,
    counter: u8,
    /// The fewest operations that have been issued after it.
    later: u8,
}

/// Bits of [`InFlight::flags`], above one bit for each counter that may not be zero.
const FLAT_ON_LOAD: u8 = 1 << 5;
const FLAT_ON_LDS: u8 = 1 << 6;
const IMAGE_ON_LOAD: u8 = 1 << 7;

#[derive(Clone, Default)]
struct InFlight {
    /// Sorted, with one entry for each span and counter.
    pending: SmallVec<[Pending; 8]>,
    flags: u8,
    /// A bit for each alias class that a pending scalar load reads.
    scalar_reads: u64,
}

impl InFlight {
    fn normalise(&mut self) {
        self.pending.sort_unstable();
        self.pending.dedup_by_key(|pending| (pending.span, pending.counter));
    }
}

impl Facts for InFlight {
    fn join(&mut self, other: &Self) -> bool {
        let mut grew = unite(&mut self.flags, other.flags);
        grew |= unite(&mut self.scalar_reads, other.scalar_reads);
        let known = self.pending.len();
        for new in &other.pending {
            let key = |pending: &Pending| (pending.span, pending.counter);
            match self.pending[..known].binary_search_by_key(&key(new), key) {
                Ok(at) if self.pending[at].later <= new.later => continue,
                Ok(at) => self.pending[at].later = new.later,
                Err(_) => self.pending.push(*new),
            }
            grew = true;
        }
        if self.pending.len() != known {
            self.normalise();
        }
        grew
    }
}

/// The counters within one block. Serial numbers only rise, so old ones need no clearing.
#[derive(Default)]
struct Counters {
    /// For each register unit, the last operation of each counter to write it.
    written_by: Vec<[u32; WRITERS]>,
    issued: [u32; WRITERS],
    finished: [u32; WRITERS],
    /// The last operation of each counter that wrote anything.
    last_writer: [u32; WRITERS],
    writes: Vec<(Span, u8, u32)>,
}

/// The pass's memory.
#[derive(Default)]
pub struct WaitInserter {
    flow: Flow<InFlight>,
    counters: Counters,
}

impl WaitInserter {
    /// Sets [`Step::waits`].
    pub fn run(&mut self, steps: &mut [Step], blocks: &[WaveBlock], target: &Target, callee: bool) {
        let rules = Rules::new(target);
        // A call drains every counter but that of stores.
        let entry =
            InFlight { flags: if callee { rules.store_bit() } else { 0 }, ..Default::default() };
        let worst = || {
            let counters = 0..if rules.split { WRITERS } else { SAMPLE } as u8;
            let pending =
                counters.clone().map(|counter| Pending { span: Span::ALL, counter, later: 0 });
            let flags = counters.fold(rules.store_bit(), |flags, counter| flags | 1 << counter);
            let flags = flags | FLAT_ON_LOAD | FLAT_ON_LDS | IMAGE_ON_LOAD;
            Some(InFlight { pending: pending.collect(), flags, scalar_reads: u64::MAX })
        };
        let counters = &mut self.counters;
        self.flow.solve(blocks, entry, worst, |range, state| {
            counters.enter(state);
            for index in range {
                let [step, following @ ..] = &mut steps[index..] else { break };
                step.waits = counters.wait_before(step, following, state, &rules);
                if step.is(Class::COUNTED) {
                    counters.issue(step, state, &rules);
                }
            }
            counters.leave(state, &rules);
        });
    }
}

/// What differs between generations.
struct Rules {
    limits: [u8; WRITERS],
    split: bool,
    /// The counter of stores.
    store: usize,
}

impl Rules {
    fn new(target: &Target) -> Self {
        let store = if target.has(Features::STORE_COUNTER) { STORE } else { LOAD };
        Self { limits: limits(target), split: target.has(Features::SPLIT_COUNTERS), store }
    }

    fn store_bit(&self) -> u8 {
        u8::from(self.store == STORE) << STORE
    }
}

/// The bits of [`InFlight::scalar_reads`] that an access may touch.
fn alias_bits(alias: Alias) -> u64 {
    match alias {
        Alias::INVARIANT => 0,
        Alias(class @ 1..64) => 1 << class,
        _ => u64::MAX,
    }
}

#[inline(always)]
fn later_of(a: [u32; WRITERS], b: [u32; WRITERS]) -> [u32; WRITERS] {
    [a[0].max(b[0]), a[1].max(b[1]), a[2].max(b[2]), a[3].max(b[3])]
}

impl Counters {
    fn enter(&mut self, state: &InFlight) {
        if self.written_by.is_empty() || self.issued.iter().any(|&serial| serial > u32::MAX / 2) {
            *self = Self { written_by: vec![[0; WRITERS]; UNITS], ..Self::default() };
        }
        self.finished = self.issued;
        self.issued = self.issued.map(|serial| serial + 64);
        self.writes.clear();
        for &Pending { span, counter, later } in &state.pending {
            self.record(span, counter.into(), self.issued[counter as usize] - u32::from(later));
        }
    }

    fn leave(&self, state: &mut InFlight, rules: &Rules) {
        state.pending.clear();
        for &(span, counter, serial) in &self.writes {
            let index = usize::from(counter);
            if serial > self.finished[index] {
                let later = (self.issued[index] - serial).min(rules.limits[index].into());
                state.pending.push(Pending { span, counter, later: later as u8 });
            }
        }
        state.normalise();
    }

    fn record(&mut self, span: Span, counter: usize, serial: u32) {
        for unit in &mut self.written_by[span.units()] {
            unit[counter] = unit[counter].max(serial);
        }
        self.last_writer[counter] = self.last_writer[counter].max(serial);
        self.writes.push((span, counter as u8, serial));
    }

    /// For each counter, the last operation that writes a span, if that is later than `last`.
    #[inline(always)]
    fn last_writers(&self, span: Span, mut last: [u32; WRITERS]) -> [u32; WRITERS] {
        span.for_each_unit(|unit| last = later_of(last, self.written_by[unit]));
        last
    }

    #[inline]
    fn any_unfinished(&self, serials: [u32; WRITERS]) -> bool {
        later_of(serials, self.finished) != self.finished
    }

    #[inline]
    fn wait_before(
        &mut self,
        step: &Step,
        following: &[Step],
        state: &mut InFlight,
        rules: &Rules,
    ) -> Waits {
        let mut needed = [0; WRITERS];
        if self.any_unfinished(self.last_writer) {
            if step.is(Class::PREHEADER) {
                needed = self.needed_by_loop(following);
            }
            for &span in step.reads() {
                needed = self.last_writers(span, needed);
            }
            let read = needed;
            for span in step.writes {
                if !span.is_empty() {
                    needed = self.last_writers(span, needed);
                }
            }
            if step.is(Class::VMEM | Class::LDS) {
                // Before gfx12, plain loads write their results in the order of issue.
                let is_plain = step.is(Class::VMEM)
                    && !step.is(Class::IMAGE)
                    && step.op.format() != Format::Flat;
                if is_plain && !rules.split && state.flags & (FLAT_ON_LOAD | IMAGE_ON_LOAD) == 0 {
                    needed[LOAD] = read[LOAD];
                }
                if step.is(Class::LDS | Class::FLAT) {
                    needed = self.last_writers(Span::LDS, needed);
                }
            }
        }
        let mut demands = i32::from(step.demands);
        if step.is(Class::STORE)
            && step.is(Class::VMEM)
            && state.scalar_reads & alias_bits(step.alias) != 0
        {
            demands |= wait::SCALAR_LOADS;
        }
        // A caller expects only plain loads to be in flight.
        if step.op == Op::SSetpcB64
            && state.flags & (FLAT_ON_LOAD | IMAGE_ON_LOAD | 1 << SAMPLE) != 0
        {
            demands |= wait::VMEM_LOADS;
        }
        if demands == 0 && !self.any_unfinished(needed) {
            return Waits::NONE;
        }
        let waits = self.counts(needed, demands, state.flags, rules);
        self.apply(waits, state);
        waits
    }

    /// What a loop needs before it loads anything itself. Waiting for that inside the loop would
    /// also wait for the stores and cache operations of each trip before.
    #[inline(never)]
    fn needed_by_loop(&self, body: &[Step]) -> [u32; WRITERS] {
        let mut needed = [0; WRITERS];
        for step in body.iter().take(LOOP_LOOKAHEAD) {
            needed = step.reads().iter().fold(needed, |last, &span| self.last_writers(span, last));
            let is_load = step.is(Class::COUNTED) && !step.writes[0].is_empty();
            if is_load || step.is(Class::BRANCH | Class::BOUNDARY) {
                break;
            }
        }
        needed
    }

    /// The waits that see the `needed` operations finish, and meet `demands`.
    #[inline(never)]
    fn counts(&self, needed: [u32; WRITERS], demands: i32, flags: u8, rules: &Rules) -> Waits {
        let mut counts = Waits::NONE.0;
        // Where stores share a counter with loads, the two halves of a flat access overtake others.
        let flat = rules.store == LOAD && flags & (FLAT_ON_LOAD | FLAT_ON_LDS) != 0;
        let scalar_on_lds = !rules.split && flags & 1 << SCALAR != 0;
        let out_of_order = [flat, flat || scalar_on_lds, true, false];
        for counter in (0..WRITERS).filter(|&counter| needed[counter] > self.finished[counter]) {
            let later = self.issued[counter] - needed[counter];
            let most = if out_of_order[counter] { 0 } else { rules.limits[counter] - 1 };
            counts[counter] = later.min(most.into()) as u8;
        }
        for (demand, counter) in [
            (wait::VMEM_LOADS, LOAD),
            (wait::VMEM_LOADS, SAMPLE),
            (wait::VMEM_STORES, rules.store),
            (wait::LDS, LDS),
            (wait::SCALAR_LOADS, SCALAR),
        ] {
            if demands & demand != 0 && flags & 1 << counter != 0 {
                counts[counter] = 0;
            }
        }
        if !rules.split && (counts[SCALAR] == 0 || counts[LDS] == 0) {
            (counts[SCALAR], counts[LDS]) = (0, 0);
        }
        Waits(counts)
    }

    fn apply(&mut self, waits: Waits, state: &mut InFlight) {
        const ENDED: [u8; 5] = [FLAT_ON_LOAD | IMAGE_ON_LOAD, FLAT_ON_LDS, 0, 0, 0];
        for (counter, count) in waits.0.into_iter().enumerate() {
            if count != NO_WAIT && counter < WRITERS {
                let finished = self.issued[counter] - u32::from(count);
                self.finished[counter] = self.finished[counter].max(finished);
            }
            if count == 0 {
                state.flags &= !(1 << counter | ENDED[counter]);
            }
        }
        if waits.0[SCALAR] == 0 {
            state.scalar_reads = 0;
        }
    }

    fn issue(&mut self, step: &Step, state: &mut InFlight, rules: &Rules) {
        let written = if step.is(Class::TO_LDS) { Span::LDS } else { step.writes[0] };
        let mut count = |counter: usize, extra_flags: u8| {
            state.flags |= 1 << counter | extra_flags;
            if counter < WRITERS {
                self.issued[counter] += 1;
                if !written.is_empty() {
                    self.record(written, counter, self.issued[counter]);
                }
            }
        };
        if step.is(Class::SMEM | Class::MESSAGE) {
            count(SCALAR, 0);
            if step.is(Class::LOAD) {
                state.scalar_reads |= alias_bits(step.alias);
            }
        } else if step.is(Class::LDS) {
            count(LDS, 0);
        } else if step.is(Class::BOUNDARY) {
            state.flags |= rules.store_bit() | 1 << LOAD;
            self.issued[LOAD] += 1;
            self.record(Span::LOADABLE, LOAD, self.issued[LOAD]);
        } else if step.is(Class::LOAD | Class::STORE) {
            let flat = step.is(Class::FLAT);
            if flat {
                count(LDS, FLAT_ON_LDS);
            }
            if written.is_empty() && rules.store == STORE {
                count(STORE, 0);
            } else if step.is(Class::SAMPLER) && rules.split {
                count(SAMPLE, 0);
            } else {
                let image = if step.is(Class::IMAGE) { IMAGE_ON_LOAD } else { 0 };
                // A flat access to global memory also holds the other counter, which a barrier
                // must see at zero.
                let lds = u8::from(step.op.format() == Format::Flat) << LDS;
                count(LOAD, if flat { FLAT_ON_LOAD } else { image | lds });
            }
        } else {
            // Cache control can be waited for, but is not relied on to keep its place in line.
            state.flags |= match step.op {
                Op::GlobalWb | Op::GlobalWbinv => 1 << STORE,
                Op::GlobalInv | Op::BufferWbl2 | Op::BufferInv => 1 << LOAD,
                _ => 0,
            };
        }
    }
}
