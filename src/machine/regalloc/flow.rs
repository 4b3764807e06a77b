//! Carries a cell's liveness across blocks: SGPRs along the wave's edges, VGPRs along a lane's.

use super::graph::{Graphs, Predecessors};
use super::liveness::{Writes, block_points};
use super::segments::{List, NONE, Segments};
use crate::machine::code::Code;

/// A value that spans more blocks than this is taken to be live in all of them. That keeps the
/// work for each value bounded.
const LONGEST_EXACT_SPAN: u32 = 192;
/// That would keep a cell with several writes from being coalesced, so such cells are walked until
/// the function has used up this many visits for each of its blocks.
const VISITS_PER_BLOCK: usize = 256;

#[derive(Default)]
pub struct Flow {
    graphs: Graphs,
    /// For each block, the cell last seen in it, and that cell's last segment there if any.
    seen: Vec<(u32, u32)>,
    /// For each block, the cell last found to wait during it.
    waited: Vec<u32>,
    worklist: Vec<u32>,
    /// The blocks that the cell lives through untouched.
    through: Vec<u32>,
    /// The blocks that would overwrite the cell in lanes that wait.
    trampled: Vec<u32>,
    visits_left: usize,
}

impl Flow {
    pub fn prepare(&mut self, code: &Code, trampling: &[u32]) {
        self.graphs.build(code);
        self.visits_left = VISITS_PER_BLOCK * code.blocks.len();
        self.seen.clear();
        self.seen.resize(code.blocks.len(), (NONE, NONE));
        if !trampling.is_empty() {
            self.graphs.find_waits(code);
            self.waited.clear();
            self.waited.resize(code.blocks.len(), NONE);
        }
    }

    /// Completes the segments of a cell that some block reads before writing.
    pub fn extend(
        &mut self,
        code: &Code,
        segments: &mut Segments,
        cell: usize,
        writes: Writes,
        is_scalar: bool,
        trampling: &[u32],
    ) {
        let graph = if is_scalar { &self.graphs.wave } else { &self.graphs.lane };
        let trampling = if is_scalar { &[] } else { trampling };
        // Whether every read sees the one write, as in SSA form.
        let mut has_one_value = !writes.several && segments.cells[cell].head == writes.first;
        if has_one_value && trampling.is_empty() && self.stretch(code, graph, segments, cell) {
            return;
        }
        // No path from a write reaches a block before `floor`: the cell is undefined there.
        let written_in = segments.arena.get(writes.first as usize).map(|write| write.block);
        let floor = written_in.map_or(NONE, |block| self.graphs.outer_loop[block as usize].start);

        let (mut index, mut last_block) = (segments.cells[cell].head, 0);
        while let Some(segment) = segments.arena.get_mut(index as usize) {
            last_block = segment.block;
            self.seen[last_block as usize] = (cell as u32, index);
            // Writes are at odd points and blocks start at even ones.
            if segment.start % 2 == 0 {
                if last_block < floor {
                    segment.start = segment.start.max(writes.first_exposed);
                } else {
                    self.worklist.push(last_block);
                }
            }
            index = segment.next;
        }
        if (!writes.several || self.visits_left == 0)
            && written_in.is_some_and(|at| last_block - at > LONGEST_EXACT_SPAN)
        {
            self.worklist.clear();
            return self.cover(code, segments, cell, floor, last_block, writes.first);
        }

        while let Some(block) = self.worklist.pop() {
            self.visits_left = self.visits_left.saturating_sub(1);
            has_one_value &= block != 0;
            for &from in graph.of(block) {
                if from < floor {
                    has_one_value = false;
                    continue;
                }
                let seen = &mut self.seen[from as usize];
                if seen.0 != cell as u32 {
                    *seen = (cell as u32, NONE);
                    self.through.push(from);
                    self.worklist.push(from);
                } else if let Some(last) = segments.arena.get_mut(seen.1 as usize) {
                    last.end = block_points(code, from).1;
                }
                if !trampling.is_empty() {
                    let waits = self.graphs.waits(code, from, block);
                    let first = trampling.partition_point(|&at| at < waits.start);
                    for &at in trampling[first..].iter().take_while(|&&at| at < waits.end) {
                        let waited = std::mem::replace(&mut self.waited[at as usize], cell as u32);
                        self.trampled.extend((waited != cell as u32).then_some(at));
                    }
                }
            }
        }
        self.splice(code, segments, cell, has_one_value.then_some(writes.first));
        self.trampled.sort_unstable();
        for block in self.trampled.drain(..) {
            let (start, end) = block_points(code, block);
            segments.fill(cell, start, end);
        }
    }

    /// The usual case needs no walk: a value that is live all the way from its write to its last
    /// read, or to the end of the loops around that.
    #[inline]
    fn stretch(
        &self,
        code: &Code,
        graph: &Predecessors,
        segments: &mut Segments,
        cell: usize,
    ) -> bool {
        let List { head, finger } = segments.cells[cell];
        let (first, last) = (segments.arena[head as usize], segments.arena[finger as usize]);
        let loops_end = self.graphs.end_of_loops_entered(first.block, last.block);
        if !graph.is_funnel(first.block, last.block, loops_end.unwrap_or(last.block + 1)) {
            return false;
        }
        let mut index = first.next;
        while let Some(read) = segments.arena.get_mut(index as usize) {
            (read.value, index) = (head, read.next);
        }
        let whole = &mut segments.arena[head as usize];
        whole.end = loops_end.map_or(last.end, |end| block_points(code, end - 1).1);
        whole.next = NONE;
        segments.cells[cell].finger = NONE;
        true
    }

    /// Links in the blocks that the cell lives through, and joins the segments that touch.
    fn splice(&mut self, code: &Code, segments: &mut Segments, cell: usize, value: Option<u32>) {
        self.through.sort_unstable();
        let mut through = self.through.drain(..).peekable();
        let (mut tail, mut next) = (NONE, segments.cells[cell].head);
        loop {
            let next_block = segments.arena.get(next as usize).map_or(NONE, |next| next.block);
            let index = if let Some(block) = through.next_if(|&block| block < next_block) {
                let (start, end) = block_points(code, block);
                // Nothing reads this stretch, so it can share a value with another like it.
                if let Some(last) = segments.arena.get_mut(tail as usize)
                    && last.end == start
                    && (value.is_some() || last.block == NONE)
                {
                    last.end = end;
                    continue;
                }
                segments.create(start, end, NONE)
            } else if next != NONE {
                let index = next;
                next = segments.arena[index as usize].next;
                index
            } else {
                break;
            };
            if let Some(value) = value {
                let segment = &mut segments.arena[index as usize];
                if index != value {
                    segment.value = value;
                }
                let (start, end) = (segment.start, segment.end);
                if let Some(last) = segments.arena.get_mut(tail as usize)
                    && last.end == start
                {
                    last.end = end;
                    continue;
                }
            }
            segments.link(cell, tail, index);
            tail = index;
        }
        segments.link(cell, tail, NONE);
        segments.cells[cell].finger = NONE;
    }

    /// Makes a cell live wherever a path between its blocks could go.
    fn cover(
        &self,
        code: &Code,
        segments: &mut Segments,
        cell: usize,
        first: u32,
        last: u32,
        write: u32,
    ) {
        let around_first = &self.graphs.outer_loop[first as usize];
        let start = match around_first.len() {
            1 if !self.graphs.wave.of(first).contains(&first) => {
                segments.arena[write as usize].start
            }
            _ => block_points(code, first).0,
        };
        let end = block_points(code, self.graphs.outer_loop[last as usize].end - 1).1;
        // Each write counts as read, even if its own block has no use for it.
        let mut index = write;
        while let Some(segment) = segments.arena.get_mut(index as usize) {
            if segment.start % 2 == 1 {
                segment.end = segment.end.max(segment.start + 2);
            }
            index = segment.next;
        }
        segments.fill(cell, start, end);
    }
}
