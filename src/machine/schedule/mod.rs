//! Instruction scheduling, before register allocation: see `docs/register-allocation.md`.
//!
//! The function's pressure sets the occupancy in reach, once the blocks that would spoil it have
//! been reordered for few registers. Then each block is reordered to cover latency, within the
//! registers that this occupancy allows.

mod graph;
mod list;
mod memory;
mod order;
#[cfg(test)]
mod tests;
mod timing;

use std::ops::Range;

use graph::{Graph, Pressure, SCALAR, VECTOR};
use list::{Job, List};
use order::{Readers, Thrifty};

use super::code::{Budget, Code};
use super::regalloc::Liveness;
use crate::Target;
use crate::isa::Inst;

/// What is known of a block before it is scheduled.
struct Survey {
    values: Range<u32>,
    on_entry: Pressure,
    peak: Pressure,
}

/// The scheduler's memory, kept from one function to the next.
#[derive(Default)]
pub struct Scheduler {
    liveness: Liveness,
    leaving: Vec<Pressure>,
    graph: Graph,
    blocks: Vec<Survey>,
    /// The order that each block starts from.
    order: Vec<u32>,
    readers: Readers,
    thrifty: Thrifty,
    list: List,
    spare_insts: Vec<Inst>,
}

impl Scheduler {
    /// Reorders the instructions of each block.
    pub fn run(&mut self, code: &mut Code, target: &Target, budget: Budget) {
        self.survey(code, target);
        let limit = self.choose_limit(code, target, budget);
        self.spare_insts.clear();
        for (block, survey) in code.blocks.iter().zip(&self.blocks) {
            let order = &self.order[block.insts.start as usize..block.insts.end as usize];
            let mut emit = |node: u32| self.spare_insts.push(code.insts[node as usize]);
            if order.len() <= 2 {
                order.iter().for_each(|&node| emit(node));
                continue;
            }
            let Survey { ref values, on_entry, .. } = *survey;
            let job = Job { first: block.insts.start, order, values, on_entry, limit };
            self.list.run(&self.graph, &job, &mut self.readers, emit);
        }
        std::mem::swap(&mut code.insts, &mut self.spare_insts);
    }

    fn survey(&mut self, code: &mut Code, target: &Target) {
        let has_flow = code.blocks.len() > 1;
        self.leaving.clear();
        if has_flow {
            self.liveness.compute(code, target);
            self.liveness.count_leaving(code, &mut self.leaving);
        }
        self.graph.reset(code);
        self.blocks.clear();
        self.order.clear();
        self.order.extend(0..code.insts.len() as u32);
        for (index, block) in code.blocks.iter().enumerate() {
            let values =
                self.graph.add_block(code, index, has_flow.then_some(&mut self.liveness), target);
            let order = &self.order[block.insts.start as usize..block.insts.end as usize];
            let (rise, change) = self.readers.peak(&self.graph, &values, order);
            let leaving = self.leaving.get(index).copied().unwrap_or_default();
            let on_entry = [0, 1].map(|file| leaving[file] - change[file]);
            let peak = [0, 1].map(|file| on_entry[file] + rise[file]);
            self.blocks.push(Survey { values, on_entry, peak });
        }
    }

    /// Lowers the pressure of the blocks that cost occupancy, and returns the most that any block
    /// may then have.
    fn choose_limit(&mut self, code: &Code, target: &Target, budget: Budget) -> Pressure {
        let limit_for = |peak: Pressure| {
            let waves = target.waves_with_vgprs(with_margin(peak[VECTOR].max(0) as u32));
            let waves = waves.min(budget.waves);
            let vgprs = target.vgprs_for_waves(waves).min(budget.vgprs);
            // Past 256, each further register is an AGPR that costs moves.
            let vgprs = vgprs.min(target.addressable_vgprs());
            let sgprs = target.sgprs_for_waves(waves).min(budget.sgprs);
            let sgprs = sgprs.saturating_sub(code.frame.reserved_sgprs);
            [without_margin(vgprs) as i32, (sgprs - sgprs / 5) as i32]
        };
        let best = limit_for([0; 2]);
        let mut highest = [0; 2];
        for (block, survey) in code.blocks.iter().zip(&mut self.blocks) {
            let excess = |peak: Pressure| {
                4 * (peak[VECTOR] - best[VECTOR]).max(0) + (peak[SCALAR] - best[SCALAR]).max(0)
            };
            if excess(survey.peak) > 0 {
                self.thrifty.run(
                    &self.graph,
                    block.insts.clone(),
                    &survey.values,
                    &mut self.readers,
                );
                let (rise, _) = self.readers.peak(&self.graph, &survey.values, &self.thrifty.order);
                let peak = [0, 1].map(|file| survey.on_entry[file] + rise[file]);
                if excess(peak) < excess(survey.peak) {
                    survey.peak = peak;
                    let order =
                        &mut self.order[block.insts.start as usize..block.insts.end as usize];
                    order.copy_from_slice(&self.thrifty.order);
                }
            }
            highest = [0, 1].map(|file| highest[file].max(survey.peak[file]));
        }
        limit_for(highest)
    }
}

/// Tuples never pack perfectly, so allocation needs a few more registers than are live.
fn with_margin(live: u32) -> u32 {
    live + live / 64
}

fn without_margin(registers: u32) -> u32 {
    registers.saturating_sub(2 + registers / 32)
}
