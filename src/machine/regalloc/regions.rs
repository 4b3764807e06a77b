//! Where spill code may go: the stretches of instructions that run under one `exec`.

use super::facts;
use crate::isa::{Flags, Inst, Op};
use crate::machine::code::{Code, NO_BLOCK};

/// The surroundings of one instruction.
#[derive(Clone, Copy)]
pub struct Site {
    pub block: u32,
    /// The first instruction of its region, which ends with a write to `exec`, a branch or a call,
    /// or else with the block.
    pub first: u32,
    /// The last instruction of the region that others may follow within it.
    pub last: u32,
    /// The first instruction after the last call, loop entry or loop exit.
    wall: u32,
    /// Whether exactly the lanes of the block are active.
    has_all_lanes: bool,
}

#[derive(Default)]
pub struct Regions {
    pub sites: Vec<Site>,
    /// For each block, the first and the last block from which a lane can enter it.
    entries: Vec<(u32, u32)>,
}

fn ends_region(inst: &Inst) -> bool {
    inst.op.has(Flags::BRANCH | Flags::CALL | Flags::ENDS_FLOW)
        || matches!(inst.op, Op::PCall | Op::PReturn)
        || facts::writes_exec(inst)
}

impl Regions {
    pub fn find(&mut self, code: &Code) {
        self.entries.clear();
        self.entries.resize(code.blocks.len(), (NO_BLOCK, 0));
        for (from, block) in (0..).zip(&code.blocks) {
            for to in block.lane_successors.into_iter().filter(|&to| to != NO_BLOCK) {
                let (first, last) = &mut self.entries[to as usize];
                (*first, *last) = (from.min(*first), from);
            }
        }
        self.sites.clear();
        let (mut wall, mut depth) = (0, 0);
        for (block, contents) in (0..).zip(&code.blocks) {
            if self.entries[block as usize].1 >= block || contents.loop_depth != depth {
                (wall, depth) = (contents.insts.start, contents.loop_depth);
            }
            let regions = || code.block_insts(block as usize).split_inclusive(ends_region);
            let has_vectors = |region: &&[Inst]| {
                region.iter().any(|inst| inst.operands.iter().any(|operand| operand.is_vector()))
            };
            let is_plain = regions().filter(has_vectors).count() == 1;
            for region in regions() {
                let (first, closing) = (self.sites.len() as u32, &region[region.len() - 1]);
                let end = first + region.len() as u32;
                let last = (end - 1).saturating_sub(ends_region(closing).into());
                let has_all_lanes = is_plain && has_vectors(&region);
                self.sites.resize(end as usize, Site { block, first, last, wall, has_all_lanes });
                if closing.op == Op::PCall {
                    wall = end;
                }
            }
        }
    }

    #[inline]
    pub fn are_together(&self, a: u32, b: u32) -> bool {
        self.sites[a as usize].first == self.sites[b as usize].first
    }

    /// Whether each lane that runs `late` has come from `early` by way of the instructions between.
    pub fn leads_to(&self, early: u32, late: u32) -> bool {
        let [from, to] = [early, late].map(|inst| self.sites[inst as usize]);
        let between = &self.entries[from.block as usize + 1..to.block as usize + 1];
        from.first == to.first
            || from.has_all_lanes
                && to.has_all_lanes
                && to.wall <= early
                && between.iter().all(|&(first, _)| first >= from.block)
    }
}
