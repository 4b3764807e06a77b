//! Natural loops, and how they nest.

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, Keys, PrimaryMap, entity_impl};

use super::Block;
use super::cfg::Cfg;

/// A header with the blocks that it dominates and that lead back to it. An inner loop has a lower
/// number than the loops around it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Loop(u32);
entity_impl!(Loop, "loop");

#[derive(Clone, Copy, Debug)]
struct LoopData {
    header: Block,
    parent: PackedOption<Loop>,
    /// A loop around this one, or itself: a shortcut to the outermost found so far.
    outer: Loop,
    depth: u32,
    has_children: bool,
    /// Its blocks are `order[start..][..size]`.
    start: u32,
    size: u32,
    cursor: u32,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    innermost: PackedOption<Loop>,
    position: u32,
}

/// The loops of a function when [`Loops::compute`] last ran. Newer blocks are in no loop.
#[derive(Clone, Debug, Default)]
pub struct Loops {
    loops: PrimaryMap<Loop, LoopData>,
    members: Vec<Member>,
    order: Vec<Block>,
    irreducible: bool,
    work: Vec<Block>,
}

impl Loops {
    /// Finds the loops of a graph.
    pub fn compute(&mut self, cfg: &Cfg) {
        let block_count = cfg.order().iter().map(|block| block.index() + 1).max().unwrap_or(0);
        self.loops.clear();
        self.members.clear();
        self.members.resize(block_count, Member { innermost: None.into(), position: u32::MAX });
        self.irreducible = false;
        for &header in cfg.order().iter().rev() {
            let sources = cfg.predecessors(header).iter().rev().map(|edge| edge.block);
            for latch in sources.take_while(|&block| cfg.position(block) >= cfg.position(header)) {
                if cfg.dominates(header, latch) {
                    self.work.push(latch);
                } else {
                    self.irreducible = true;
                }
            }
            if !self.work.is_empty() {
                self.collect(cfg, header);
            }
        }
        self.arrange(cfg);
    }

    /// Whether some cycle has more than one entry. Such a cycle is not among the loops.
    #[inline]
    pub fn is_irreducible(&self) -> bool {
        self.irreducible
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.loops.len()
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.loops.is_empty()
    }

    /// Every loop, inner ones before those around them.
    pub fn iter(&self) -> Keys<Loop> {
        self.loops.keys()
    }

    /// The reachable blocks, with those of each loop together and its header first. In a reducible
    /// graph, only back edges lead backwards in this order.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// A reachable block's index in [`Self::order`]; `u32::MAX` for any other.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.members.get(block.index()).map_or(u32::MAX, |member| member.position)
    }

    /// The loop's part of [`Self::order`], which includes its inner loops.
    #[inline]
    pub fn blocks(&self, id: Loop) -> &[Block] {
        &self.order[self.loops[id].start as usize..][..self.loops[id].size as usize]
    }

    #[inline]
    pub fn header(&self, id: Loop) -> Block {
        self.loops[id].header
    }

    #[inline]
    pub fn parent(&self, id: Loop) -> Option<Loop> {
        self.loops[id].parent.expand()
    }

    /// Whether there are loops within it.
    #[inline]
    pub fn has_children(&self, id: Loop) -> bool {
        self.loops[id].has_children
    }

    /// 1 for an outermost loop.
    #[inline]
    pub fn depth(&self, id: Loop) -> u32 {
        self.loops[id].depth
    }

    /// The smallest loop that holds the block.
    #[inline]
    pub fn innermost(&self, block: Block) -> Option<Loop> {
        self.members.get(block.index())?.innermost.expand()
    }

    /// The number of loops that hold the block.
    #[inline]
    pub fn block_depth(&self, block: Block) -> u32 {
        self.innermost(block).map_or(0, |id| self.depth(id))
    }

    /// The loop whose header the block is.
    #[inline]
    pub fn headed_by(&self, block: Block) -> Option<Loop> {
        self.innermost(block).filter(|&id| self.header(id) == block)
    }

    /// Whether the block is in the loop, or in a loop within it.
    #[inline]
    pub fn contains(&self, id: Loop, block: Block) -> bool {
        self.position(block).wrapping_sub(self.loops[id].start) < self.loops[id].size
    }

    /// Makes a loop of all that leads to the latches in `work` without passing the header.
    fn collect(&mut self, cfg: &Cfg, header: Block) {
        let id = self.loops.next_key();
        self.loops.push(LoopData {
            header,
            parent: None.into(),
            outer: id,
            depth: 0,
            has_children: false,
            start: 0,
            size: 1,
            cursor: 0,
        });
        self.members[header.index()].innermost = id.into();
        while let Some(mut block) = self.work.pop() {
            if let Some(inner) = self.innermost(block) {
                let inner = self.outermost(inner);
                if inner == id {
                    continue;
                }
                (self.loops[inner].parent, self.loops[inner].outer) = (id.into(), id);
                self.loops[id].size += self.loops[inner].size;
                self.loops[id].has_children = true;
                block = self.header(inner);
            } else {
                self.members[block.index()].innermost = id.into();
                self.loops[id].size += 1;
            }
            self.work.extend(cfg.predecessors(block).iter().map(|edge| edge.block));
        }
    }

    fn outermost(&mut self, mut id: Loop) -> Loop {
        while self.loops[id].outer != id {
            self.loops[id].outer = self.loops[self.loops[id].outer].outer;
            id = self.loops[id].outer;
        }
        id
    }

    /// Gives each loop a stretch of the order, where reverse postorder has its header.
    fn arrange(&mut self, cfg: &Cfg) {
        self.order.clear();
        self.order.extend_from_slice(cfg.order());
        let mut outside = 0;
        for &block in cfg.order() {
            let headed = self.headed_by(block);
            let (around, size) = match headed {
                Some(id) => (self.parent(id), self.loops[id].size),
                None => (self.innermost(block), 1),
            };
            let cursor = around.map_or(&mut outside, |id| &mut self.loops[id].cursor);
            let position = std::mem::replace(cursor, *cursor + size);
            if let Some(id) = headed {
                let depth = around.map_or(0, |id| self.depth(id)) + 1;
                let data = &mut self.loops[id];
                (data.start, data.cursor, data.depth) = (position, position + 1, depth);
            }
            self.members[block.index()].position = position;
            self.order[position as usize] = block;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::cfg::tests::{random_graph, reaches};
    use super::*;

    #[test]
    fn loops_follow_their_definition() {
        let mut random = fastrand::Rng::with_seed(2);
        let (mut cfg, mut loops) = (Cfg::default(), Loops::default());
        for _ in 0..2000 {
            let func = random_graph(&mut random);
            cfg.compute(&func);
            loops.compute(&cfg);
            for (&header, &block) in
                cfg.order().iter().flat_map(|a| cfg.order().iter().map(move |b| (a, b)))
            {
                let mut sources = cfg.predecessors(header).iter().map(|edge| edge.block);
                let inside = sources.any(|latch| {
                    cfg.dominates(header, latch)
                        && (block == header || reaches(&func, block, latch, Some(header)))
                });
                assert_eq!(
                    loops.headed_by(header).is_some_and(|id| loops.contains(id, block)),
                    inside
                );
            }
        }
    }
}
