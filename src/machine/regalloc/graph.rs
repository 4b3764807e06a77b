//! The two control-flow graphs, backwards, and where lanes wait.

use std::ops::Range;

use crate::isa::{Flags, Format, Inst, Kind, sgpr};
use crate::machine::code::{Code, NO_BLOCK};

/// The predecessors of every block in one graph.
#[derive(Default)]
pub struct Predecessors {
    /// Successor and predecessor, for each edge.
    edges: Vec<(u32, u32)>,
    starts: Vec<u32>,
    blocks: Vec<u32>,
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
    open_loops: Vec<u32>,
}

fn wave_successors(code: &Code, block: usize) -> impl Iterator<Item = u32> {
    let insts = code.block_insts(block);
    let branches = insts.iter().rev().map(|inst| inst.operands[0]);
    let falls = block + 1 < code.blocks.len()
        && insts.last().is_none_or(|last| !last.op.has(Flags::ENDS_FLOW));
    let targets = branches.take_while(|target| target.kind == Kind::Label);
    targets.map(|target| target.value).chain(falls.then_some(block as u32 + 1))
}

fn writes_exec(inst: &Inst) -> bool {
    let mut results = inst.results().iter();
    inst.op.has(Flags::WRITES_EXEC)
        || results.any(|result| result.kind == Kind::Sgpr && result.value & !1 == sgpr::EXEC)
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
        self.outer_loop.clear();
        while self.outer_loop.len() < count {
            let start = self.outer_loop.len() as u32;
            let (mut block, mut end) = (start, start + 1);
            while block < end {
                end = end.max(self.loop_end[block as usize]);
                block += 1;
            }
            self.outer_loop.resize(end as usize, start..end);
        }
    }

    /// Prepares [`Self::waits`].
    pub fn find_waits(&mut self, code: &Code) {
        self.waits.clear();
        self.open_loops.clear();
        for (index, block) in code.blocks.iter().enumerate() {
            let from = index as u32;
            while self.open_loops.pop_if(|&mut at| self.loop_end[at as usize] <= from).is_some() {}
            if self.loop_end[index] != 0 {
                self.open_loops.push(from);
            }
            let tail = code.block_insts(index).iter().rev();
            let parts_lanes = tail
                .take_while(|inst| !inst.operands.iter().any(|operand| operand.is_vector()))
                .chain(
                    code.block_insts(index).iter().filter(|inst| inst.op.format() == Format::Vopc),
                )
                .any(writes_exec);
            self.waits.push(block.lane_successors.map(|to| {
                let wave_follows = !parts_lanes && wave_successors(code, index).any(|b| b == to);
                if to == NO_BLOCK || wave_follows {
                    return 0..0;
                }
                // Lanes that leave a loop wait through all of it; those that go round again wait
                // for its end.
                let is_left = |&&header: &&u32| match to <= from {
                    true => header > to,
                    false => self.loop_end[header as usize] <= to,
                };
                let left = self.open_loops.iter().rev().take_while(is_left).last();
                let end = if to <= from { self.loop_end[to as usize] } else { to };
                left.map_or(from + 1, |&header| header)..end
            }));
        }
    }

    /// The blocks that may run while lanes wait on the edge between two blocks.
    pub fn waits(&self, code: &Code, from: u32, to: u32) -> Range<u32> {
        let second = code.blocks[from as usize].lane_successors[0] != to;
        self.waits[from as usize][usize::from(second)].clone()
    }
}
