//! One register file as it fills up, and the placements that need no regalloc2.

use std::ops::Range;

use super::eviction::Evictor;
use super::facts;
use super::file::File;
use super::liveness::Liveness;
use super::occupancy::Occupancy;
use super::segments::NONE;
use super::webs::{Web, Webs};
use crate::Target;
use crate::isa::sgpr;

/// A mask that lives longer than this would keep too many others out of `vcc`.
const LONGEST_IN_VCC: u32 = 96;

/// The registers that a file has to offer.
#[derive(Clone, Default)]
pub struct Room {
    pub file: File,
    pub registers: Range<u32>,
    /// The most that are live at once, counting those below the range.
    pub pressure: u32,
    /// How many can be used at no cost in occupancy.
    pub harmless: u32,
    pub mask_dwords: u8,
}

/// How a file turned out.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    /// Whether some web got no registers.
    pub overflows: bool,
    /// One more than the highest register.
    pub top: u32,
    pub uses_vcc: bool,
}

/// The ways to pack a file again. Each is the best for some functions.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    /// Only the webs that lie too high, and those in their way.
    AsPlaced,
    WidestFirst,
    EarliestFirst,
    LargestFirst,
}

#[derive(Default)]
pub struct Packing {
    pub room: Room,
    pub usage: Usage,
    pub occupancy: Occupancy,
    /// The webs that are not pinned, each after a key that sorts by falling width, then alignment,
    /// then start.
    pub order: Vec<(u64, u32)>,
    /// One more than the highest register that the code itself names.
    fixed_top: u32,
    masks: Vec<(u32, u32)>,
    best: Vec<u32>,
    best_occupancy: Occupancy,
    evictor: Evictor,
}

impl Packing {
    /// Starts afresh with the physical registers of the code and the webs that belong in one.
    pub fn pin(
        &mut self,
        webs: &Webs,
        liveness: &Liveness,
        registers: &mut [u32],
        follow_hints: bool,
    ) {
        let file = self.room.file;
        let fixed = || liveness.fixed.iter().filter(|fixed| fixed.file == file);
        let size =
            fixed().fold(self.room.registers.end, |size, fixed| size.max(fixed.register + 1));
        self.occupancy
            .reset(if file == File::Scalar { sgpr::VCC + 2 } else { size }, liveness.points);
        self.usage = Usage { top: self.room.registers.start, ..Usage::default() };
        for fixed in fixed() {
            self.occupancy.take(fixed.register, fixed.start, fixed.end);
            self.note_use(fixed.register, 1);
        }
        self.fixed_top = self.usage.top;
        if file == File::Scalar {
            for &call in &liveness.wishes.calls {
                (0..2).for_each(|half| self.occupancy.take(sgpr::VCC + half, call, call + 2));
            }
        }
        for &(operand, register) in liveness.wishes.hints.iter().filter(|_| follow_hints) {
            if let Some((web, offset)) = webs.locate(operand)
                && let Some(register) = register.checked_sub(offset)
            {
                self.try_pin(webs, web, register, registers);
            }
        }
        if file == File::Scalar {
            // Taking them by their ends fits the most into one register.
            self.masks.clear();
            let masks = liveness.wishes.masks.iter().filter_map(|&mask| webs.locate(mask));
            self.masks.extend(masks.map(|(web, _)| (webs.webs[web].end, web as u32)));
            self.masks.sort_unstable();
            for index in 0..self.masks.len() {
                self.try_pin(webs, self.masks[index].1 as usize, sgpr::VCC, registers);
            }
        }
        self.order.clear();
        for (index, (web, &register)) in (0..).zip(webs.webs.iter().zip(&*registers)) {
            if web.file == file && register == NONE {
                let class = u64::from(!web.dwords) << 8 | u64::from(web.starts.0);
                self.order.push((class << 32 | u64::from(web.start), index));
            }
        }
        self.order.sort_unstable_by_key(|&(key, _)| key);
    }

    fn try_pin(&mut self, webs: &Webs, index: usize, register: u32, registers: &mut [u32]) {
        let (web, room) = (&webs.webs[index], &self.room);
        let is_in_room = if web.file == File::Scalar && register == sgpr::VCC {
            web.dwords == room.mask_dwords && web.end - web.start <= LONGEST_IN_VCC
        } else {
            register >= room.registers.start
                && register + u32::from(web.dwords) <= room.registers.end
        };
        if web.file == room.file
            && registers[index] == NONE
            && is_in_room
            && web.starts.allows(register)
        {
            self.try_place(webs, index, register, registers);
        }
    }

    /// Gives a web these registers if they are free.
    #[inline]
    pub fn try_place(
        &mut self,
        webs: &Webs,
        web: usize,
        register: u32,
        registers: &mut [u32],
    ) -> bool {
        let spans = webs.spans(web);
        if !self.occupancy.fits(register, spans) {
            return false;
        }
        registers[web] = register;
        for span in spans {
            self.occupancy.take(register + span.dword, span.start, span.end);
        }
        self.note_use(register, webs.webs[web].dwords.into());
        true
    }

    /// Takes away a web's registers, if it has any.
    pub fn remove(&mut self, webs: &Webs, web: usize, registers: &mut [u32]) {
        let register = std::mem::replace(&mut registers[web], NONE);
        for span in webs.spans(web).iter().filter(|_| register != NONE) {
            self.occupancy.release(register + span.dword, span.start, span.end);
        }
    }

    #[inline]
    fn note_use(&mut self, register: u32, dwords: u32) {
        if self.room.file.is_special(register) {
            self.usage.uses_vcc = true;
        } else {
            self.usage.top = self.usage.top.max(register + dwords);
        }
    }

    /// Gives a web the lowest registers that it fits, holes included.
    pub fn fit_first(&mut self, webs: &Webs, web: usize, registers: &mut [u32]) {
        self.usage.overflows |= !self.fit_below(webs, web, registers, self.room.registers.end);
    }

    pub fn fit_below(&mut self, webs: &Webs, web: usize, registers: &mut [u32], end: u32) -> bool {
        let Web { dwords, starts, .. } = webs.webs[web];
        let end = (end + 1).saturating_sub(dwords.into());
        let mut from = self.room.registers.start;
        while let Some(register) = self.occupancy.first_candidate(from..end, &webs.spans(web)[0]) {
            if starts.allows(register) && self.try_place(webs, web, register, registers) {
                return true;
            }
            from = register + 1;
        }
        false
    }

    /// Hulls and batches cost a few registers. Where those matter, moves some webs, or else packs the
    /// file again dword by dword, and keeps the best result.
    pub fn tighten(
        &mut self,
        webs: &Webs,
        liveness: &Liveness,
        registers: &mut Vec<u32>,
        target: &Target,
    ) {
        let harmless = self.room.harmless.max(self.fixed_top);
        let is_good = |usage: Usage| !usage.overflows && usage.top <= harmless;
        for order in
            [Order::AsPlaced, Order::WidestFirst, Order::EarliestFirst, Order::LargestFirst]
        {
            let best = self.usage;
            if is_good(best) {
                return;
            }
            self.best.clone_from(registers);
            if order == Order::AsPlaced {
                self.best_occupancy.copy_from(&self.occupancy);
                self.repair(webs, registers, harmless.min(self.room.registers.end));
            } else {
                std::mem::swap(&mut self.occupancy, &mut self.best_occupancy);
                self.repack(webs, liveness, registers, order);
            }
            let cost = |usage: Usage| {
                (usage.overflows, facts::harmless(self.room.file, usage.top, target))
            };
            if !is_good(self.usage) && (self.usage.overflows || cost(best) <= cost(self.usage)) {
                self.usage = best;
                std::mem::swap(registers, &mut self.best);
                std::mem::swap(&mut self.occupancy, &mut self.best_occupancy);
            }
        }
    }

    fn repair(&mut self, webs: &Webs, registers: &mut [u32], end: u32) {
        let mut evictor = std::mem::take(&mut self.evictor);
        self.usage.overflows = !evictor.run(self, webs, registers, end);
        self.evictor = evictor;
        let placed = webs.webs.iter().zip(&*registers).filter(|&(web, &register)| {
            web.file == self.room.file && register != NONE && !web.file.is_special(register)
        });
        let tops = placed.map(|(web, register)| register + u32::from(web.dwords));
        self.usage.top = tops.fold(self.fixed_top, u32::max);
    }

    fn repack(&mut self, webs: &Webs, liveness: &Liveness, registers: &mut [u32], order: Order) {
        for (register, web) in registers.iter_mut().zip(&webs.webs) {
            *register = if web.file == self.room.file { NONE } else { *register };
        }
        self.pin(webs, liveness, registers, order == Order::WidestFirst);
        if order != Order::WidestFirst {
            for (key, web) in &mut self.order {
                let lengths = webs.spans(*web as usize).iter().map(|span| span.end - span.start);
                *key = match order {
                    Order::LargestFirst => !lengths.map(u64::from).sum::<u64>(),
                    _ => key.rotate_left(32),
                };
            }
            self.order.sort_unstable();
        }
        for index in 0..self.order.len() {
            self.fit_first(webs, self.order[index].1 as usize, registers);
            if self.usage.overflows {
                break;
            }
        }
    }
}
