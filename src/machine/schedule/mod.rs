//! Instruction scheduling, before register allocation: see `docs/register-allocation.md`.
//!
//! The function's pressure sets the occupancy in reach, once the blocks that would spoil it have
//! been reordered for few registers. Then each block is reordered to cover latency, within the
//! registers that this occupancy allows. If that starves the loads, fewer waves are tried.

mod graph;
mod list;
mod memory;
mod order;
#[cfg(test)]
mod tests;
mod timing;

use std::ops::Range;

use graph::{Graph, Node, Pressure, SCALAR, VECTOR};
use list::{Estimate, Job, List};
use order::{Lead, Readers, Thrifty};

use super::code::{Budget, Code};
use super::regalloc::Liveness;
use crate::Target;
use crate::isa::Inst;
use crate::target::Generation;

/// Waves are given up only if the model's throughput, waves over cycles, grows by this factor.
const LEAST_GAIN: f32 = 1.2;

const MOST_TRIES: u32 = 4;

/// What is known of a block.
struct Survey {
    values: Range<u32>,
    on_entry: Pressure,
    on_exit: Pressure,
    /// In its starting order.
    peak: Pressure,
    /// Of its latest schedule.
    estimate: Option<Estimate>,
}

/// The scheduler's memory, kept from one function to the next.
#[derive(Default)]
pub struct Scheduler {
    leaving: Vec<Pressure>,
    graph: Graph,
    blocks: Vec<Survey>,
    /// The order that each block starts from, its latest schedule and its best.
    order: Vec<u32>,
    latest: Vec<u32>,
    best: Vec<u32>,
    readers: Readers,
    thrifty: Thrifty,
    list: List,
    unscheduled: Vec<Inst>,
    /// The pressure that the best schedule stays within.
    limit: Pressure,
    /// The vector pressure of the starting order, and how often a schedule has moved back towards it.
    least_peak: i32,
    retreats: u32,
    inertia: u32,
}

impl Scheduler {
    /// Reorders the instructions of each block, and returns [`Budget::aim`]. `liveness` is only
    /// memory to work in.
    pub fn run(
        &mut self,
        code: &mut Code,
        target: &Target,
        budget: Budget,
        liveness: &mut Liveness,
    ) -> Option<u32> {
        self.survey(code, target, liveness);
        // Only RDNA must interleave chains of arithmetic, which takes registers.
        self.inertia = if target.generation() >= Generation::Gfx10 { 4 } else { 16 };
        let limit_for = |waves| limit_for(waves, code, target, budget);
        let most_waves = budget.waves.min(target.max_waves());
        let peak =
            self.lower_pressure(code, limit_for(most_waves), limit_for(1))[VECTOR].max(0) as u32;
        let mut waves = target.waves_with_vgprs(with_margin(peak)).clamp(1, most_waves);

        self.latest.clone_from(&self.order);
        let (mut cycles, least) = self.schedule(code, limit_for(waves));
        self.keep_latest(limit_for(waves));
        let (mut fewer, mut latest_rate) = (waves, waves as f32 / cycles);
        for _ in 0..MOST_TRIES {
            let limit = limit_for(fewer);
            fewer -= fewer.div_ceil(10);
            let pays = |new: f32| fewer as f32 * cycles > LEAST_GAIN * waves as f32 * new;
            if !pays(least) {
                break;
            }
            if limit_for(fewer)[VECTOR] == limit[VECTOR] {
                continue;
            }
            let (new, _) = self.schedule(code, limit_for(fewer));
            if pays(new) {
                (waves, cycles) = (fewer, new);
                self.keep_latest(limit_for(fewer));
            }
            if std::mem::replace(&mut latest_rate, fewer as f32 / new) >= latest_rate {
                break;
            }
        }

        let aim = target.vgprs_for_waves(waves).min(budget.vgprs).min(target.addressable_vgprs());
        std::mem::swap(&mut code.insts, &mut self.unscheduled);
        self.write(code);
        (self.least_peak, self.retreats) = (peak as i32, 0);
        (peak <= aim && self.limit[VECTOR] > self.least_peak).then_some(aim)
    }

    /// Schedules the same code again, with some VGPRs fewer. Returns whether it could again.
    pub fn give_back(&mut self, code: &mut Code, vgprs: u32) -> bool {
        self.retreats += 1;
        let limit = [
            self.least_peak.max(self.limit[VECTOR] - (self.retreats * vgprs + 1) as i32),
            self.limit[SCALAR],
        ];
        for survey in &mut self.blocks {
            survey.estimate = None;
        }
        self.schedule(code, limit);
        self.keep_latest(limit);
        self.write(code);
        self.retreats < 2 && self.limit[VECTOR] > self.least_peak
    }

    fn keep_latest(&mut self, limit: Pressure) {
        self.best.clone_from(&self.latest);
        let peaks = self.blocks.iter().filter_map(|survey| Some(survey.estimate?.vgprs));
        self.limit = [peaks.fold(0, i32::max), limit[SCALAR]];
    }

    fn write(&self, code: &mut Code) {
        code.insts.clear();
        code.insts.extend(self.best.iter().map(|&node| self.unscheduled[node as usize]));
    }

    fn survey(&mut self, code: &mut Code, target: &Target, liveness: &mut Liveness) {
        let has_flow = code.blocks.len() > 1;
        self.leaving.clear();
        if has_flow {
            liveness.compute(code, target);
            liveness.count_leaving(code, &mut self.leaving);
        }
        self.graph.reset(code, target);
        self.blocks.clear();
        self.order.clear();
        self.order.extend(0..code.insts.len() as u32);
        for (index, block) in code.blocks.iter().enumerate() {
            let (values, doubles) =
                self.graph.add_block(code, index, has_flow.then_some(&mut *liveness), target);
            let order = &self.order[block.insts.start as usize..block.insts.end as usize];
            let (rise, change) = self.readers.peak(&self.graph, &values, order);
            let leaving = self.leaving.get(index).copied().unwrap_or_default();
            let on_exit = [0, 1].map(|file| leaving[file] - doubles[file]);
            let on_entry = [0, 1].map(|file| on_exit[file] - change[file]);
            let peak = [0, 1].map(|file| on_entry[file] + rise[file]);
            self.blocks.push(Survey { values, on_entry, on_exit, peak, estimate: None });
        }
    }

    /// Reorders the blocks whose pressure is over `goal`, and returns the highest that is left. A
    /// pressure over `most` means spills.
    fn lower_pressure(&mut self, code: &Code, goal: Pressure, most: Pressure) -> Pressure {
        let excess = |peak: Pressure| {
            4 * (peak[VECTOR] - goal[VECTOR]).max(0) + (peak[SCALAR] - goal[SCALAR]).max(0)
        };
        let mut highest = [0; 2];
        for (block, survey) in code.blocks.iter().zip(&mut self.blocks) {
            let nodes = &self.graph.nodes[block.insts.start as usize..block.insts.end as usize];
            let has_matrices = || nodes.iter().any(|node| node.timing.matrix_busy != 0);
            let mut leads = [Lead::Combiners, Lead::Levels, Lead::Matrices];
            if excess(survey.peak) > 0 && has_matrices() {
                leads.rotate_right(1);
            }
            for lead in leads {
                // No order can do much better than what is live on entry, or on exit.
                let floor = [0, 1].map(|file| survey.on_entry[file].max(survey.on_exit[file]) + 4);
                if excess(survey.peak) <= excess(floor) || nodes.len() <= 2 {
                    break;
                }
                // With no matrices to lead, each chain of arithmetic would run alone, and wait at each step.
                if lead == Lead::Matrices
                    && survey.peak[VECTOR] <= most[VECTOR]
                    && !has_matrices()
                    && has_slow_arithmetic(nodes)
                {
                    continue;
                }
                let (graph, readers) = (&self.graph, &mut self.readers);
                self.thrifty.run(graph, block.insts.clone(), &survey.values, readers, lead);
                let (rise, _) = readers.peak(graph, &survey.values, &self.thrifty.order);
                let peak = [0, 1].map(|file| survey.on_entry[file] + rise[file]);
                if excess(peak) < excess(survey.peak) {
                    survey.peak = peak;
                    self.order[block.insts.start as usize..block.insts.end as usize]
                        .copy_from_slice(&self.thrifty.order);
                }
            }
            highest = [0, 1].map(|file| highest[file].max(survey.peak[file]));
        }
        highest
    }

    /// Schedules the blocks that have no schedule, or that a lower limit starved. Returns the cycles
    /// of the function, and the fewest that more registers could bring it to.
    fn schedule(&mut self, code: &Code, limit: Pressure) -> (f32, f32) {
        let (mut cycles, mut least) = (0.0, 0.0);
        for (block, survey) in code.blocks.iter().zip(&mut self.blocks) {
            let places = block.insts.start as usize..block.insts.end as usize;
            if places.len() > 2 && survey.estimate.is_none_or(|old| old.least < old.cycles) {
                let Survey { ref values, on_entry, peak, .. } = *survey;
                let order = &self.order[places.clone()];
                let job = Job {
                    first: block.insts.start,
                    order,
                    values,
                    on_entry,
                    peak,
                    limit,
                    inertia: self.inertia,
                };
                let schedule = &mut self.latest[places];
                survey.estimate =
                    Some(self.list.run(&self.graph, &job, &mut self.readers, schedule));
            }
            let estimate = survey.estimate.unwrap_or_default();
            cycles += block.frequency() * estimate.cycles as f32;
            least += block.frequency() * estimate.least as f32;
        }
        (cycles, least)
    }
}

fn has_slow_arithmetic(nodes: &[Node]) -> bool {
    let timings = nodes.iter().map(|node| node.timing).filter(|timing| !timing.is_load);
    timings.map(|timing| usize::from(timing.latency.min(16))).sum::<usize>() > 2 * nodes.len()
}

/// The most dwords that may be live if so many waves are to fit.
fn limit_for(waves: u32, code: &Code, target: &Target, budget: Budget) -> Pressure {
    // Past 256, each further register is an AGPR that costs moves.
    let vgprs = target.vgprs_for_waves(waves).min(budget.vgprs).min(target.addressable_vgprs());
    let sgprs = target.sgprs_for_waves(waves).min(budget.sgprs);
    let sgprs = sgprs.saturating_sub(code.frame.reserved_sgprs);
    [without_margin(vgprs) as i32, (sgprs - sgprs / 5) as i32]
}

/// Tuples never pack perfectly, so allocation needs a few more registers than are live.
fn with_margin(live: u32) -> u32 {
    live + live / 64
}

fn without_margin(registers: u32) -> u32 {
    registers.saturating_sub(2 + registers / 32)
}
