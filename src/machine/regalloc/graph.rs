//! The two control-flow graphs, backwards, and where lanes wait.

use std::ops::Range;

use super::facts::writes_exec;
use crate::isa::{Flags, Format, Kind};
use crate::machine::code::{Code, NO_BLOCK};

/// The predecessors of every block in one graph.
#[derive(Default)]
pub struct Predecessors {
    /// Successor and predecessor, for each edge.
    edges: Vec<(u32, u32)>,
    starts: Vec<u32>,
    blocks: Vec<u32>,
    /// For each block, the first from which all up to it lead to it, or lead nowhere.
    funnel_start: Vec<u32>,
    /// For each block, the first after it that can be entered from before it.
    bypassed_at: Vec<u32>,
    has_successor: Vec<bool>,
}

impl Predecessors {
    fn index(&mut self, block_count: usize) {
        self.starts.clear();
        self.starts.resize(block_count + 1, 0);
        for &(to, _) in &self.edges {
            self.starts[to as usize] += 1;
        }
        let mut sum = 0;
        for start in &mut self.starts {
            sum += *start;
            *start = sum;
        }
        self.blocks.resize(self.edges.len(), 0);
        for &(to, from) in &self.edges {
            self.starts[to as usize] -= 1;
            self.blocks[self.starts[to as usize] as usize] = from;
        }
        self.find_funnels(block_count as u32);
    }

    fn find_funnels(&mut self, count: u32) {
        self.has_successor.clear();
        self.has_successor.resize(count as usize, false);
        self.edges.iter().for_each(|&(_, from)| self.has_successor[from as usize] = true);
        self.funnel_start.clear();
        for block in 0..count {
            // Predecessors are listed from the last to the first.
            let mut earlier = self.of(block).iter().copied().peekable();
            let mut start = block;
            while let Some(previous) = start.checked_sub(1) {
                while earlier.next_if(|&from| from > previous).is_some() {}
                start = match earlier.peek() {
                    Some(&from) if from == previous => self.funnel_start[previous as usize],
                    Some(_) if !self.has_successor[previous as usize] && block - previous < 8 => {
                        previous
                    }
                    _ => break,
                };
            }
            self.funnel_start.push(start);
        }
        self.bypassed_at.resize(count as usize, 0);
        for block in (0..count).rev() {
            let mut next = block + 1;
            while next < count && self.of(next).last().is_none_or(|&from| from >= block) {
                next = self.bypassed_at[next as usize];
            }
            self.bypassed_at[block as usize] = next;
        }
    }

    /// Whether all blocks from `first` to `last` lead to `last`, and those up to `end` can only be
    /// reached through `first`.
    #[inline]
    pub fn is_funnel(&self, first: u32, last: u32, end: u32) -> bool {
        self.funnel_start[last as usize] <= first && end <= self.bypassed_at[first as usize]
    }

    #[inline]
    pub fn of(&self, block: u32) -> &[u32] {
        let block = block as usize;
        &self.blocks[self.starts[block] as usize..self.starts[block + 1] as usize]
    }
}

#[derive(Default)]
pub struct Graphs {
    pub wave: Predecessors,
    pub lane: Predecessors,
    /// For each block, the blocks of the outermost loop around it, or else itself.
    pub outer_loop: Vec<Range<u32>>,
    /// For a loop's header, one past the loop's last block; otherwise 0.
    loop_end: Vec<u32>,
    /// For each lane edge, the blocks that may run while the lanes that took it wait.
    waits: Vec<[Range<u32>; 2]>,
    /// For each block, the header of the innermost loop around it, not counting one that it heads.
    parent_loop: Vec<u32>,
}

fn wave_successors(code: &Code, block: usize) -> impl Iterator<Item = u32> {
    let insts = code.block_insts(block);
    let branches = insts.iter().rev().map(|inst| inst.operands[0]);
    let falls = block + 1 < code.blocks.len()
        && insts.last().is_none_or(|last| !last.op.has(Flags::ENDS_FLOW));
    let targets = branches.take_while(|target| target.kind == Kind::Label);
    targets.map(|target| target.value).chain(falls.then_some(block as u32 + 1))
}

impl Graphs {
    pub fn build(&mut self, code: &Code) {
        let count = code.blocks.len();
        self.wave.edges.clear();
        self.lane.edges.clear();
        for (index, block) in code.blocks.iter().enumerate() {
            self.wave.edges.extend(wave_successors(code, index).map(|to| (to, index as u32)));
            let lanes = block.lane_successors.into_iter().filter(|&to| to != NO_BLOCK);
            self.lane.edges.extend(lanes.map(|to| (to, index as u32)));
        }
        self.wave.index(count);
        self.lane.index(count);

        self.loop_end.clear();
        self.loop_end.resize(count, 0);
        for &(to, from) in self.wave.edges.iter().chain(&self.lane.edges) {
            if to <= from {
                self.loop_end[to as usize] = self.loop_end[to as usize].max(from + 1);
            }
        }
        // Where loops overlap without nesting, the earlier one is taken to hold the later.
        for header in (0..count).rev() {
            let mut block = header as u32 + 1;
            while block < self.loop_end[header] {
                block = self.loop_end[block as usize].max(block + 1);
                self.loop_end[header] = self.loop_end[header].max(block);
            }
        }
        self.outer_loop.clear();
        while self.outer_loop.len() < count {
            let start = self.outer_loop.len() as u32;
            let end = self.loop_end[start as usize].max(start + 1);
            self.outer_loop.resize(end as usize, start..end);
        }
        self.parent_loop.clear();
        for block in 0..count as u32 {
            let around = |header: &u32| self.loop_end[*header as usize] > block;
            let parent =
                block.checked_sub(1).and_then(|previous| self.loops_around(previous).find(around));
            self.parent_loop.push(parent.unwrap_or(NO_BLOCK));
        }
    }

    /// The headers of the loops around a block, from the inside out.
    fn loops_around(&self, block: u32) -> impl Iterator<Item = u32> {
        let parent = |&at: &u32| Some(self.parent_loop[at as usize]).filter(|&at| at != NO_BLOCK);
        std::iter::successors(Some(block), parent)
            .skip(usize::from(self.loop_end[block as usize] == 0))
    }

    /// One past the end of the loops around `last` that start after `first`, if there are any.
    #[inline]
    pub fn end_of_loops_entered(&self, first: u32, last: u32) -> Option<u32> {
        let entered = self.loops_around(last).take_while(|&header| header > first);
        entered.map(|header| self.loop_end[header as usize]).max()
    }

    /// Prepares [`Self::waits`].
    pub fn find_waits(&mut self, code: &Code) {
        self.waits.clear();
        for (index, block) in code.blocks.iter().enumerate() {
            let from = index as u32;
            let tail = code.block_insts(index).iter().rev();
            let parts_lanes = tail
                .take_while(|inst| !inst.operands.iter().any(|operand| operand.is_vector()))
                .chain(
                    code.block_insts(index).iter().filter(|inst| inst.op.format() == Format::Vopc),
                )
                .any(writes_exec);
            let waits = block.lane_successors.map(|to| {
                let wave_follows = !parts_lanes && wave_successors(code, index).any(|b| b == to);
                if to == NO_BLOCK || wave_follows {
                    return 0..0;
                }
                // Lanes that leave a loop wait through all of it; those that go round again wait
                // for its end.
                let is_left = |&header: &u32| match to <= from {
                    true => header > to,
                    false => self.loop_end[header as usize] <= to,
                };
                let left = self.loops_around(from).take_while(is_left).last();
                let end = if to <= from { self.loop_end[to as usize] } else { to };
                left.unwrap_or(from + 1)..end
            });
            self.waits.push(waits);
        }
    }

    /// The blocks that may run while lanes wait on the edge between two blocks.
    pub fn waits(&self, code: &Code, from: u32, to: u32) -> Range<u32> {
        let second = code.blocks[from as usize].lane_successors[0] != to;
        self.waits[from as usize][usize::from(second)].clone()
    }
}
