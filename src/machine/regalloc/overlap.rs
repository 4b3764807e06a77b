//! Covers the latency of spill code with the registers that placement has left free.
//!
//! A reload rises, and the store of a value that is still being loaded sinks, as far as some run of
//! registers is free. The web moves to that run. So this can never make allocation fail.

use std::ops::Range;

use super::file::slot_of;
use super::liveness::read_point;
use super::packing::Packing;
use super::regions::Regions;
use super::segments::NONE;
use super::webs::Webs;
use crate::isa::{Flags, Inst, Kind, Op, Operand};
use crate::machine::code::Code;

/// The most instructions by which a reload leads its use, and a store trails a load.
const LONGEST_LEAD: u32 = 160;
const LONGEST_LAG: u32 = 64;
/// The same for a store of the result of arithmetic.
const SHORT_LAG: u32 = 4;

#[derive(Default)]
pub struct Overlap {
    regions: Regions,
    /// For each dword of scratch memory, the nearest access that has been passed.
    accesses: Vec<u32>,
    /// For each web, the last load from memory that writes it.
    loaded_at: Vec<u32>,
    /// For each instruction, three times the one that it goes by; and 0 if it goes before that
    /// one, 1 if it is that one, or 2 if it goes after.
    times: Vec<u32>,
    order: Vec<(u32, u32)>,
}

/// The VGPRs as they have been placed.
pub struct Placed<'a> {
    pub webs: &'a Webs,
    pub packing: &'a mut Packing,
    pub registers: &'a mut [u32],
    /// For each web, whether it has taken points outside its spans, and so cannot move.
    pub is_stretched: &'a mut Vec<bool>,
}

/// The VGPRs and the dwords of scratch memory of a reload, or of a store.
fn transfer(inst: &Inst, is_store: bool) -> Option<(Operand, Range<usize>)> {
    let (vgprs, memory) =
        (inst.operands[usize::from(is_store)], inst.operands[usize::from(!is_store)]);
    let slot = slot_of(memory).filter(|_| inst.op == Op::PCopy && memory.is_vector())? as usize;
    Some((vgprs, slot..slot + usize::from(memory.dwords)))
}

impl Overlap {
    /// Reorders the code. `spare` is memory for the new instructions.
    pub fn run(&mut self, code: &mut Code, mut placed: Placed, slots: u32, spare: &mut Vec<Inst>) {
        self.regions.find(code);
        placed.is_stretched.clear();
        placed.is_stretched.resize(placed.webs.webs.len(), false);
        self.times.clear();
        self.times.extend((0..code.insts.len() as u32).map(|at| 3 * at + 1));
        self.accesses.resize(slots as usize, NONE);
        self.sink_stores(code, &mut placed);
        self.raise_reloads(code, &mut placed);

        self.order.clear();
        self.order.extend(self.times.iter().copied().zip(0..));
        self.order.sort_unstable();
        spare.clear();
        spare.extend(self.order.iter().map(|&(_, at)| code.insts[at as usize]));
        std::mem::swap(&mut code.insts, spare);
        let mut start = 0;
        for block in &mut code.blocks {
            let end = self.order.partition_point(|&(time, _)| time < 3 * block.insts.end) as u32;
            block.insts = std::mem::replace(&mut start, end)..end;
        }
    }

    fn point(&self, inst: u32) -> u32 {
        read_point(inst, self.regions.sites[inst as usize].block)
    }

    fn sink_stores(&mut self, code: &Code, placed: &mut Placed) {
        self.loaded_at.clear();
        self.loaded_at.resize(placed.webs.webs.len(), NONE);
        for (at, inst) in (0..).zip(&code.insts).filter(|(_, inst)| inst.op.has(Flags::LOAD)) {
            if let Some((web, _)) = placed.locate(inst.operands[0]) {
                self.loaded_at[web] = at;
            }
        }
        self.accesses.fill(NONE);
        for (at, inst) in (0..code.insts.len() as u32).zip(&code.insts).rev() {
            if let Some((_, slots)) = transfer(inst, false) {
                self.accesses[slots].fill(at);
            }
            let Some((vgprs, slots)) = transfer(inst, true) else { continue };
            let next_access = self.accesses[slots.clone()].iter().fold(NONE, |a, &b| a.min(b));
            self.accesses[slots].fill(at);
            let Some((web, offset)) = placed.locate(vgprs) else { continue };
            let is_on_its_way =
                at.wrapping_sub(self.loaded_at[web]) < LONGEST_LAG && self.loaded_at[web] != NONE;
            let lag = if is_on_its_way { LONGEST_LAG } else { SHORT_LAG };
            let last = (at + lag).min(next_access - 1).min(self.regions.sites[at as usize].last);
            // Registers that live on might be written again before the store.
            let from = self.point(at) + 1;
            if last > at
                && (0..vgprs.dwords)
                    .all(|dword| !placed.webs.is_live(web, offset + u32::from(dword), from))
            {
                let may_move = is_on_its_way && placed.webs.webs[web].end == from;
                let end = placed.stretch::<true>(vgprs, from..self.point(last) + 2, may_move);
                let steps = (end - from).saturating_sub(1) / 2;
                if steps != 0 {
                    placed.take(vgprs, from..end);
                    self.times[at as usize] += 3 * steps + 1;
                }
            }
        }
    }

    fn raise_reloads(&mut self, code: &Code, placed: &mut Placed) {
        self.accesses.fill(NONE);
        for (at, inst) in (0u32..).zip(&code.insts) {
            if let Some((_, slots)) = transfer(inst, true) {
                self.accesses[slots].fill(self.times[at as usize] / 3 + 1);
            }
            let Some((vgprs, slots)) = transfer(inst, false) else { continue };
            let floor =
                self.accesses[slots].iter().fold(at.saturating_sub(LONGEST_LEAD), |a, &b| a.max(b));
            let leads = |&early: &u32| self.regions.leads_to(early, at);
            let (Some(first), Some((web, _))) = ((floor..at).find(leads), placed.locate(vgprs))
            else {
                continue;
            };
            let to = self.point(at) + 1;
            let may_move = placed.webs.webs[web].start == to;
            let free = placed.stretch::<false>(vgprs, self.point(first)..to, may_move);
            if let Some(early) =
                (first..at).find(|early| self.point(*early) >= free && leads(early))
            {
                placed.take(vgprs, self.point(early)..to);
                self.times[at as usize] = 3 * early;
            }
        }
    }
}

impl Placed<'_> {
    fn locate(&self, operand: Operand) -> Option<(usize, u32)> {
        (operand.kind == Kind::VirtualVgpr).then(|| self.webs.locate(operand))?
    }

    /// How far an operand's registers are free: from the first of some points if `FORWARDS`, or
    /// else from the last. With `may_move`, its web first goes where that is furthest.
    fn stretch<const FORWARDS: bool>(
        &mut self,
        operand: Operand,
        points: Range<u32>,
        may_move: bool,
    ) -> u32 {
        let Some((web, offset)) = self.locate(operand) else {
            return if FORWARDS { points.start } else { points.end };
        };
        let reach = |packing: &Packing, register: u32| {
            let (first, dwords) = (register + offset, operand.dwords.into());
            match FORWARDS {
                true => {
                    packing.occupancy.next::<false>(first, dwords, points.start, points.end)
                        - points.start
                }
                false => {
                    points.end
                        - packing.occupancy.free_since(first, dwords, points.start, points.end)
                }
            }
        };
        let mut best = (reach(self.packing, self.registers[web]), self.registers[web]);
        let (spans, shape) = (self.webs.spans(web), self.webs.webs[web]);
        let last = self.packing.room.registers.end.saturating_sub(shape.dwords.into());
        let mut end = if may_move && !self.is_stretched[web] { last + 1 } else { 0 };
        // The highest registers are the emptiest. A better one is free just past the best's reach.
        while best.0 < points.len() as u32 {
            let past = if FORWARDS { points.start + best.0 } else { points.end - best.0 - 1 };
            let near = if FORWARDS { points.start } else { points.end - 1 };
            let Some(found) = self.packing.occupancy.last_free(offset..end + offset, [near, past])
            else {
                break;
            };
            end = found - offset;
            if shape.starts.allows(end) {
                let length = reach(self.packing, end);
                if length > best.0 && self.packing.occupancy.fits(end, spans) {
                    best = (length, end);
                }
            }
        }
        if best.1 != self.registers[web] {
            self.packing.remove(self.webs, web, self.registers);
            self.packing.try_place(self.webs, web, best.1, self.registers);
        }
        if FORWARDS { points.start + best.0 } else { points.end - best.0 }
    }

    fn take(&mut self, operand: Operand, points: Range<u32>) {
        let Some((web, offset)) = self.locate(operand) else { return };
        self.is_stretched[web] = true;
        for dword in offset..offset + u32::from(operand.dwords) {
            self.packing.occupancy.take(self.registers[web] + dword, points.start, points.end);
        }
    }
}
