//! Gives each web of one file its registers.
//!
//! Webs that are copied to or from a physical register, and lane masks, are pinned first. The rest
//! go to regalloc2, widest first. What it leaves over is fitted into the holes of other webs.

use std::ops::Range;

use super::batch::{BATCH, Batch, Interval, Window};
use super::file::File;
use super::liveness::Liveness;
use super::occupancy::Occupancy;
use super::segments::NONE;
use super::webs::{Web, Webs};
use crate::Result;
use crate::isa::sgpr;

/// Webs that follow one another go to regalloc2 as one interval, of at most this many points.
const LONGEST_CHAIN: u32 = 128;
/// The most points between two webs of a chain.
const LONGEST_GAP: u32 = 24;
/// A mask that lives longer than this would keep too many others out of `vcc`.
const LONGEST_IN_VCC: u32 = 96;

/// The registers that a file has to offer.
#[derive(Clone)]
pub struct Room {
    pub file: File,
    pub registers: Range<u32>,
    /// How many can be used at no cost in occupancy.
    pub harmless: u32,
    pub mask_dwords: u8,
}

/// How a file turned out.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Whether every web got its registers.
    pub fits: bool,
    /// One more than the highest register.
    pub top: u32,
    pub uses_vcc: bool,
    pub free_webs: u32,
    pub placed_by_regalloc2: u32,
}

#[derive(Default)]
pub struct Assignment {
    /// For each web, its first register.
    pub registers: Vec<u32>,
    usage: Usage,
    /// One more than the highest register that the code itself names.
    pinned_top: u32,
    occupancy: Occupancy,
    batch: Batch,
    /// The webs that are not pinned: by class, then start.
    order: Vec<(u64, u32)>,
    intervals: Vec<Interval>,
    /// For each interval, its first web; for each web, the next in its chain.
    heads: Vec<u32>,
    next_in_chain: Vec<u32>,
    /// The chains that can still grow: end, interval and last web.
    open_chains: Vec<(u32, u32, u32)>,
    left_over: Vec<u32>,
    masks: Vec<(u32, u32)>,
    best: Vec<u32>,
}

impl Assignment {
    pub fn reset(&mut self, webs: &Webs) {
        self.registers.clear();
        self.registers.resize(webs.webs.len(), NONE);
        self.next_in_chain.resize(webs.webs.len(), NONE);
    }

    pub fn assign(&mut self, webs: &Webs, liveness: &Liveness, room: &Room) -> Result<Usage> {
        self.pin(webs, liveness, room, true);
        let order = std::mem::take(&mut self.order);
        let placed = order
            .chunk_by(|a, b| a.0 >> 32 == b.0 >> 32)
            .try_for_each(|class| self.place_class(webs, class, room));
        self.order = order;
        placed?;
        // Hulls and batches cost a few registers. Where those matter, pack dword by dword.
        let mut best = self.usage;
        let harmless = room.harmless.max(self.pinned_top);
        let is_good = |usage: Usage| usage.fits && usage.top <= harmless;
        for longest_first in [false, true] {
            if is_good(best) {
                break;
            }
            self.best.clone_from(&self.registers);
            self.pin(webs, liveness, room, !longest_first);
            if longest_first {
                self.order.sort_unstable_by_key(|&(key, web)| {
                    let Web { start, end, .. } = webs.webs[web as usize];
                    (key >> 40, !(end - start), web)
                });
            }
            for index in 0..self.order.len() {
                self.fit_first(webs, self.order[index].1 as usize, room);
            }
            if is_good(self.usage) || self.usage.fits && !best.fits {
                best = self.usage;
            } else {
                std::mem::swap(&mut self.registers, &mut self.best);
            }
        }
        Ok(best)
    }

    /// Starts afresh with the physical registers of the code and the webs that belong in one.
    fn pin(&mut self, webs: &Webs, liveness: &Liveness, room: &Room, follow_hints: bool) {
        let is_scalar = room.file == File::Scalar;
        let fixed = || liveness.fixed.iter().filter(|fixed| fixed.file == room.file);
        let size = fixed().fold(room.registers.end, |size, fixed| size.max(fixed.register + 1));
        self.occupancy.reset(if is_scalar { sgpr::VCC + 2 } else { size }, liveness.points);
        self.usage = Usage { fits: true, top: room.registers.start, ..Usage::default() };
        for fixed in fixed() {
            self.occupancy.take(fixed.register, fixed.start, fixed.end);
            self.note_use(room, fixed.register, 1);
        }
        self.pinned_top = self.usage.top;
        for (register, web) in self.registers.iter_mut().zip(&webs.webs) {
            if web.file == room.file {
                *register = NONE;
            }
        }
        if is_scalar {
            for &call in &liveness.wishes.calls {
                (0..2).for_each(|half| self.occupancy.take(sgpr::VCC + half, call, call + 2));
            }
        }
        for &(operand, register) in liveness.wishes.hints.iter().filter(|_| follow_hints) {
            if let Some((web, offset)) = webs.locate(operand)
                && let Some(register) = register.checked_sub(offset)
            {
                self.try_pin(webs, web, register, room);
            }
        }
        if is_scalar {
            // Taking them by their ends fits the most into one register.
            self.masks.clear();
            let masks = liveness.wishes.masks.iter().filter_map(|&mask| webs.locate(mask));
            self.masks.extend(masks.map(|(web, _)| (webs.webs[web].end, web as u32)));
            self.masks.sort_unstable();
            for index in 0..self.masks.len() {
                self.try_pin(webs, self.masks[index].1 as usize, sgpr::VCC, room);
            }
        }
        self.order.clear();
        for (index, (web, &register)) in (0..).zip(webs.webs.iter().zip(&self.registers)) {
            if web.file == room.file && register == NONE {
                let class = u64::from(!web.dwords) << 8 | u64::from(web.starts.0);
                self.order.push((class << 32 | u64::from(web.start), index));
            }
        }
        self.order.sort_unstable();
        self.usage.free_webs = self.order.len() as u32;
    }

    fn try_pin(&mut self, webs: &Webs, index: usize, register: u32, room: &Room) {
        let web = &webs.webs[index];
        let is_in_room = if web.file == File::Scalar && register == sgpr::VCC {
            web.dwords == room.mask_dwords && web.end - web.start <= LONGEST_IN_VCC
        } else {
            register >= room.registers.start
                && register + u32::from(web.dwords) <= room.registers.end
        };
        if web.file == room.file
            && self.registers[index] == NONE
            && is_in_room
            && web.starts.allows(register)
            && self.occupancy.fits(register, webs.spans(index))
        {
            self.commit(webs, index, register, room);
        }
    }

    #[inline]
    fn commit(&mut self, webs: &Webs, web: usize, register: u32, room: &Room) {
        self.registers[web] = register;
        for span in webs.spans(web) {
            self.occupancy.take(register + span.dword, span.start, span.end);
        }
        self.note_use(room, register, webs.webs[web].dwords.into());
    }

    #[inline]
    fn note_use(&mut self, room: &Room, register: u32, dwords: u32) {
        if room.file.is_special(register) {
            self.usage.uses_vcc = true;
        } else {
            self.usage.top = self.usage.top.max(register + dwords);
        }
    }

    /// Places the webs of one width and alignment.
    fn place_class(&mut self, webs: &Webs, class: &[(u64, u32)], room: &Room) -> Result<()> {
        let Web { dwords, starts, .. } = webs.webs[class[0].1 as usize];
        self.chain(webs, class);
        for first in (0..self.intervals.len()).step_by(BATCH) {
            let intervals = &self.intervals[first..self.intervals.len().min(first + BATCH)];
            let count = intervals.len();
            let window = Window {
                first: room.registers.start,
                end: room.harmless,
                dwords: dwords.into(),
                starts,
            };
            let registers = self.batch.place(intervals, window, &self.occupancy)?;
            for (interval, &register) in (first..).zip(&registers[..count]) {
                let mut web = self.heads[interval];
                while web != NONE {
                    // Correctness does not rest on how regalloc2 treats the made-up function.
                    if register != NONE && self.occupancy.fits(register, webs.spans(web as usize)) {
                        self.commit(webs, web as usize, register, room);
                        self.usage.placed_by_regalloc2 += 1;
                    } else {
                        self.left_over.push(web);
                    }
                    web = self.next_in_chain[web as usize];
                }
            }
            for index in 0..self.left_over.len() {
                self.fit_first(webs, self.left_over[index] as usize, room);
            }
            self.left_over.clear();
        }
        Ok(())
    }

    /// Strings short webs together, each after the one that ended last before it.
    fn chain(&mut self, webs: &Webs, class: &[(u64, u32)]) {
        self.intervals.clear();
        self.heads.clear();
        self.open_chains.clear();
        for &(_, web) in class {
            let Web { start, end, .. } = webs.webs[web as usize];
            self.next_in_chain[web as usize] = NONE;
            // Open chains are sorted by falling end, so those that have ended are at the back.
            while self.open_chains.pop_if(|chain| chain.0 + LONGEST_GAP < start).is_some() {}
            let mut ended = self.open_chains.len();
            while ended > 0 && self.open_chains[ended - 1].0 <= start {
                ended -= 1;
            }
            let interval = match self.open_chains.get(ended) {
                Some(&(_, interval, last)) if end - start < LONGEST_CHAIN => {
                    self.open_chains.remove(ended);
                    self.next_in_chain[last as usize] = web;
                    self.intervals[interval as usize].end = end;
                    interval
                }
                _ => {
                    self.intervals.push(Interval { start, end });
                    self.heads.push(web);
                    self.heads.len() as u32 - 1
                }
            };
            if end - self.intervals[interval as usize].start < LONGEST_CHAIN {
                while ended > 0 && self.open_chains[ended - 1].0 < end {
                    ended -= 1;
                }
                self.open_chains.insert(ended, (end, interval, web));
            }
        }
    }

    /// Gives a web the lowest registers that it fits, holes included.
    fn fit_first(&mut self, webs: &Webs, web: usize, room: &Room) {
        let Web { dwords, starts, .. } = webs.webs[web];
        let spans = webs.spans(web);
        let found = (room.registers.start..(room.registers.end + 1).saturating_sub(dwords.into()))
            .find(|&register| starts.allows(register) && self.occupancy.fits(register, spans));
        match found {
            Some(register) => self.commit(webs, web, register, room),
            None => self.usage.fits = false,
        }
    }
}
