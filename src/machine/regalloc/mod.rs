//! Register allocation: see `docs/register-allocation.md`.
//!
//! Liveness is found for each dword and copies are coalesced into webs. If a file's webs do not
//! fit, some are spilled and all starts again. Otherwise regalloc2 places them.

mod assign;
mod batch;
mod calls;
mod checker;
mod eviction;
mod facts;
mod file;
mod flow;
mod graph;
mod liveness;
mod moves;
mod occupancy;
mod overlap;
mod packing;
mod pieces;
#[cfg(test)]
pub(super) mod random;
mod regions;
mod reload;
mod rewrite;
mod segments;
mod spill;
#[cfg(test)]
mod tests;
mod webs;

use assign::Assignment;
use calls::{FRAME_ALIGNMENT, SaveArea, Saves};
use file::File;
pub use liveness::Liveness;
use moves::{Mover, Paging, Reserves};
use overlap::{Overlap, Placed};
use packing::{Room, Usage};
use pieces::Pieces;
use reload::Transfers;
use rewrite::Rewriter;
use spill::Spiller;
use webs::Webs;

use super::code::{Budget, Code, Scratch, convention};
use crate::isa::{Inst, Operand};
use crate::target::Features;
use crate::{Error, Result, Target};

/// After so many rounds of spilling from a file, only a fit is sought, however slow the code.
const GENEROUS_ROUNDS: u32 = 3;
/// The most SGPRs that take a VGPR each across a call.
const MOST_SPREAD: u32 = 8;

/// What a function uses once it is allocated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocation {
    /// One more than the highest SGPR, leaving `vcc` out.
    pub sgprs: u32,
    /// The first of an aligned pair of SGPRs that is not live at any branch. It may lie past
    /// `sgprs`, and is within the target's limit.
    pub spare_sgprs: u32,
    pub vgprs: u32,
    pub agprs: u32,
    pub uses_vcc: bool,
    /// Lanes of VGPRs that hold SGPRs.
    pub spilled_sgprs: u32,
    /// Dwords of scratch memory that hold vector registers.
    pub spilled_vgprs: u32,
    /// Webs that were free to take any register.
    pub webs: u32,
    /// How many of those regalloc2 placed.
    pub webs_placed_by_regalloc2: u32,
}

/// How allocation ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done(Allocation),
    /// Registers must go to scratch memory, which the frame lacks. The code is left unusable.
    NeedsScratch,
    /// It would take so many VGPRs more than [`Budget::aim`]. The code is left as it was.
    Crowded(u32),
}

/// The allocator's memory, kept from one function to the next.
#[derive(Default)]
pub struct Allocator {
    /// The scheduler borrows this, so that a large function needs the memory once.
    pub liveness: Liveness,
    webs: Webs,
    assignment: Assignment,
    spiller: Spiller,
    pieces: Pieces,
    transfers: Transfers,
    overlap: Overlap,
    is_stretched: Vec<bool>,
    saves: Saves,
    rewriter: Rewriter,
    usages: [Usage; 3],
    /// How many times each file has been spilled from.
    rounds: [u32; 3],
    /// How many lane slots may stay in VGPRs.
    resident_lanes: u32,
    /// See [`Reserves::spreads_sgprs`].
    spreads_sgprs: bool,
    spare_insts: Vec<Inst>,
}

impl Allocator {
    /// Replaces virtual registers with physical ones.
    pub fn run(&mut self, code: &mut Code, target: &Target, budget: Budget) -> Result<Outcome> {
        self.spiller.reset();
        self.rounds = [0; 3];
        self.resident_lanes = (budget.vgprs.min(File::MOST_REGISTERS) / 8) * target.wave_size();
        loop {
            self.liveness.compute(code, target);
            self.check_passed_vgprs(budget)?;
            self.webs.build(code, &mut self.liveness, target);
            self.saves.find(&self.webs, &self.liveness);
            let few = 1..=MOST_SPREAD.min(budget.vgprs / 8);
            self.spreads_sgprs = code.frame.is_callee
                && self.spiller.lanes == 0
                && few.contains(&self.saves.most[File::Scalar as usize]);
            let overfull = self.first_overfull(code, target, budget)?;
            if let Some(excess) = self.excess(overfull.as_ref(), budget) {
                return Ok(Outcome::Crowded(excess));
            }
            let Some(room) = overfull else {
                return Ok(self.finish(code, target));
            };
            self.spill(code, target, budget, &room)?;
            if self.lacks_scratch(code) {
                return Ok(Outcome::NeedsScratch);
            }
        }
    }

    /// Like [`Self::run`], and then has an independent checker prove the result right.
    pub fn run_checked(
        &mut self,
        code: &mut Code,
        target: &Target,
        budget: Budget,
    ) -> Result<Outcome> {
        checker::check(code, target, |code| self.run(code, target, budget))
    }

    fn check_passed_vgprs(&self, budget: Budget) -> Result<()> {
        let passed = self.liveness.fixed.iter().filter(|fixed| fixed.file == File::Vector);
        match passed.map(|fixed| fixed.register + 1).max() {
            Some(count) if count > budget.vgprs => Err(Error::new(format!(
                "arguments or results take {count} VGPRs, but only {} are allowed",
                budget.vgprs
            ))
            .with_help("allow more VGPRs, or pass a pointer instead")),
            _ => Ok(()),
        }
    }

    /// Places all webs, or finds the first file that cannot hold its own.
    fn first_overfull(
        &mut self,
        code: &Code,
        target: &Target,
        budget: Budget,
    ) -> Result<Option<Room>> {
        let mut rooms: [Room; 3] = Default::default();
        let files = &File::ALL[..if self.has_accumulators() { 3 } else { 2 }];
        for (room, &file) in rooms.iter_mut().zip(files) {
            let registers = self.registers(file, code, target, budget);
            let pressure = registers.start
                + self.spiller.pressure(&self.webs, &self.liveness, file, registers.start);
            let harmless = facts::harmless(file, pressure, target).min(registers.end);
            *room = Room { file, registers, pressure, harmless, mask_dwords: target.mask_dwords() };
            // So near the aim, placement would most likely be a waste of time.
            let aim = self.aim(budget).filter(|_| file == File::Vector).map(|aim| aim - aim / 32);
            if pressure > room.registers.end.min(aim.unwrap_or(u32::MAX)) {
                return Ok(Some(room.clone()));
            }
        }
        self.usages =
            self.assignment.assign(&self.webs, &self.liveness, &rooms[..files.len()], target)?;
        let room = rooms.into_iter().zip(self.usages).find(|(_, usage)| usage.overflows);
        Ok(room.map(|(room, _)| room))
    }

    /// Once the code has changed, it cannot go back to the scheduler.
    fn aim(&self, budget: Budget) -> Option<u32> {
        budget.aim.filter(|_| self.rounds == [0; 3])
    }

    /// By how much the first try at placing VGPRs has missed the aim.
    fn excess(&self, overfull: Option<&Room>, budget: Budget) -> Option<u32> {
        let aim = self.aim(budget)?;
        let needed = match overfull {
            None => self.usages[File::Vector as usize].top,
            Some(room) if room.file == File::Vector => {
                room.pressure.max(aim - aim / 32) + aim / 32 + 1
            }
            Some(_) => 0,
        };
        (needed > aim).then(|| needed - aim)
    }

    fn lacks_scratch(&self, code: &Code) -> bool {
        self.spiller.scratch_dwords != 0 && code.frame.scratch == Scratch::Absent
    }

    fn has_accumulators(&self) -> bool {
        self.webs.webs.iter().any(|web| web.file == File::Accumulator)
    }

    /// Where AGPRs are not first-class, their values pass through a VGPR.
    fn vgprs_for_moves(&self, target: &Target) -> u32 {
        let are_second_class = target.has(Features::AGPRS) && !target.has(Features::UNIFIED_AGPRS);
        u32::from(are_second_class && self.has_accumulators())
    }

    /// How many VGPRs it takes to hold the spilled and saved SGPRs.
    fn lane_vgprs(&self, target: &Target) -> u32 {
        let lanes = self.spiller.lanes + self.saves.most[File::Scalar as usize];
        let in_each = if self.spreads_sgprs { 1 } else { target.wave_size() };
        (lanes - self.paged_lanes()).div_ceil(in_each) + u32::from(self.paged_lanes() != 0)
    }

    fn paged_lanes(&self) -> u32 {
        self.spiller.lanes.saturating_sub(self.resident_lanes)
    }

    /// How many SGPRs stay free above all others: for scratch addresses and long branches, and to
    /// keep `exec` while paging.
    fn spare_sgprs(&self) -> u32 {
        if self.paged_lanes() == 0 { 2 } else { 4 }
    }

    /// The registers of a file that webs may get.
    fn registers(
        &self,
        file: File,
        code: &Code,
        target: &Target,
        budget: Budget,
    ) -> std::ops::Range<u32> {
        let unified = target.has(Features::UNIFIED_AGPRS);
        let vgprs = budget.vgprs.min(File::MOST_REGISTERS);
        match file {
            File::Scalar => {
                let end =
                    budget.sgprs.min(target.addressable_sgprs()).saturating_sub(self.spare_sgprs())
                        & !1;
                code.frame.reserved_sgprs..end.max(code.frame.reserved_sgprs)
            }
            File::Vector => {
                0..vgprs.saturating_sub(self.lane_vgprs(target) + self.vgprs_for_moves(target))
            }
            File::Accumulator if unified => 0..(budget.vgprs - vgprs).min(File::MOST_REGISTERS),
            File::Accumulator if target.has(Features::AGPRS) => 0..vgprs,
            File::Accumulator => 0..0,
        }
    }

    fn spill(
        &mut self,
        code: &mut Code,
        target: &Target,
        budget: Budget,
        room: &Room,
    ) -> Result<()> {
        let file = room.file;
        let to_accumulators = file == File::Vector
            && !self.registers(File::Accumulator, code, target, budget).is_empty();
        self.rounds[file as usize] += 1;
        let size = room.registers.len() as u32;
        let round = self.rounds[file as usize];
        let excess = room.pressure.saturating_sub(room.registers.end);
        // Webs never pack perfectly, and reloads need registers while they are on their way.
        let is_slow = file != File::Scalar && !to_accumulators;
        let margin = (size / 32).max(if is_slow { (size / 7).min(excess) } else { 1 });
        let limit = match excess {
            0 => (room.pressure - room.registers.start)
                .saturating_sub((size / 32 + 1) << round.min(8) >> 1),
            _ => size.saturating_sub(margin),
        };
        self.spiller.pressure(&self.webs, &self.liveness, file, room.registers.start);
        if !self.spiller.choose(code, &self.webs, file, limit, to_accumulators.then_some(target))
            && !self.spiller.choose_all(&self.webs, file)
        {
            let (count, name) = (room.registers.len(), file.name());
            let message = format!("one instruction needs more than the {count} {name} on offer");
            return Err(Error::new(message).with_help(format!("allow more {name}")));
        }
        self.spiller.house(code, &self.webs, to_accumulators);
        if self.lacks_scratch(code) {
            return Ok(());
        }
        self.spiller.sum_pressure(&self.webs, &self.liveness, room);
        let limit = (round <= GENEROUS_ROUNDS).then_some(limit);
        let (webs, spiller) = (&self.webs, &self.spiller);
        self.pieces.plan(&pieces::Setting { code, webs, spiller, target, file, limit });
        let plan = (&self.pieces, file);
        self.transfers.rewrite(code, plan, &mut self.spiller, target, &mut self.spare_insts);
        Ok(())
    }

    /// Lays out the frame and writes the final instructions.
    fn finish(&mut self, code: &mut Code, target: &Target) -> Outcome {
        if self.spiller.scratch_dwords != 0 {
            let Assignment { registers, files: [_, packing, _], .. } = &mut self.assignment;
            let placed = Placed {
                webs: &self.webs,
                packing,
                registers,
                is_stretched: &mut self.is_stretched,
            };
            self.overlap.run(code, placed, self.spiller.scratch_dwords, &mut self.spare_insts);
            self.usages[File::Vector as usize] = packing.usage;
        }
        let [scalar, vector, accumulator] = self.usages;
        let has_calls = !self.liveness.wishes.calls.is_empty();
        let lane_vgprs = self.lane_vgprs(target);
        let sgprs = scalar.top.max(if has_calls { convention::RETURN_ADDRESS + 2 } else { 0 });
        let reserves = Reserves {
            sgpr_pair: sgprs.next_multiple_of(2),
            lane_vgprs: vector.top,
            spreads_sgprs: self.spreads_sgprs,
            vgpr: vector.top + lane_vgprs,
            slots: code.frame.size.next_multiple_of(4),
            paging: Paging {
                first_lane: self.resident_lanes,
                lanes: self.paged_lanes(),
                slot: self.spiller.scratch_dwords,
            },
        };
        let spill_slots =
            self.spiller.scratch_dwords + self.paged_lanes().div_ceil(target.wave_size());
        self.rewriter.prepare(code, &self.webs, &self.assignment.registers);
        if code.frame.is_callee {
            let end = reserves.vgpr + self.vgprs_for_moves(target);
            let start = if self.spreads_sgprs { reserves.vgpr } else { reserves.lane_vgprs };
            let lanes = (start..end).map(|number| Operand::vgpr(number, 1));
            let results = self.liveness.wishes.whole_wave_results.iter().copied();
            self.rewriter.keep_for_caller(lanes.chain(results));
        }
        self.saves.resolve(&self.assignment.registers);
        let [_, saved_vgprs, saved_agprs] = self.saves.most;
        let saved = saved_vgprs + saved_agprs + lane_vgprs;
        let area = SaveArea {
            lane: self.spiller.lanes,
            slot: spill_slots,
            lane_vgprs,
            callers_slot: spill_slots + if has_calls { saved } else { 0 },
        };
        let slots = area.callers_slot + self.rewriter.callers_registers.len() as u32;
        if slots != 0 {
            if code.frame.scratch == Scratch::Absent {
                return Outcome::NeedsScratch;
            }
            code.frame.size = reserves.slots + 4 * slots;
        }
        if has_calls {
            code.frame.size = code.frame.size.next_multiple_of(FRAME_ALIGNMENT);
        }

        self.spare_insts.clear();
        let mut mover = Mover::new(&mut self.spare_insts, target, code.frame, reserves);
        self.rewriter.run(code, &mut mover, &self.saves, area);
        let used_spare_sgprs = mover.used_sgpr_pair || self.paged_lanes() != 0;
        let allocation = Allocation {
            sgprs: if used_spare_sgprs { reserves.sgpr_pair + self.spare_sgprs() } else { sgprs },
            spare_sgprs: reserves.sgpr_pair,
            vgprs: reserves.vgpr + self.vgprs_for_moves(target),
            agprs: accumulator.top,
            uses_vcc: scalar.uses_vcc,
            spilled_sgprs: self.spiller.lanes,
            spilled_vgprs: self.spiller.scratch_dwords,
            webs: self.assignment.free_webs,
            webs_placed_by_regalloc2: self.assignment.placed_by_regalloc2(),
        };
        std::mem::swap(&mut code.insts, &mut self.spare_insts);
        Outcome::Done(allocation)
    }
}
