//! The order of blocks, and the joins whose lanes are known from an earlier block.
//!
//! The order is a preorder of the dominator tree with each loop shrunk to one node. What a block
//! dominates within its loop is therefore contiguous, so a wave that skips the block skips every
//! use of what it defines. Loops are contiguous too, from the header to the latch.

use super::{Flow, NOWHERE, Set, Step};
use crate::ir::{Block, Function};

#[derive(Clone, Copy)]
struct Node {
    parent: Block,
    /// Whether it follows the loop that its parent heads.
    is_exit: bool,
    /// The nodes in its subtree, without and with those that follow its loop.
    inner_size: u32,
    size: u32,
    /// Where its next child goes, by `is_exit`.
    cursors: [u32; 2],
}

#[derive(Default)]
pub struct Scratch {
    nodes: Vec<Node>,
    /// Steps that have an edge past the current one, with how far it reaches.
    crossing: Vec<(u32, u32)>,
}

impl Flow {
    pub(super) fn arrange(&mut self, func: &Function) {
        self.cfg.compute(func);
        self.loops.compute(&self.cfg);
        let blank = Step {
            block: func.entry(),
            loop_depth: 0,
            header: NOWHERE,
            latch: 0,
            anchor: NOWHERE,
            waiting: Set::EMPTY,
            leaving: Set::EMPTY,
            resumes: false,
            arrives_active: false,
            narrowed: false,
            masked: false,
            divergent_loop: false,
            divergent_until: NOWHERE,
        };
        self.steps.clear();
        self.steps.resize(self.cfg.order().len() + 1, blank);
        self.positions.clear();
        self.positions.resize(func.block_count(), 0);
        self.build_tree(func);
        self.number_steps();
        self.find_anchors(func);
    }

    fn build_tree(&mut self, func: &Function) {
        let leaf =
            Node { parent: func.entry(), is_exit: false, inner_size: 1, size: 1, cursors: [1; 2] };
        let nodes = &mut self.order.nodes;
        nodes.clear();
        nodes.resize(func.block_count(), leaf);
        for &block in self.cfg.order().iter().rev() {
            let Some(mut parent) = self.cfg.immediate_dominator(block) else { continue };
            let (mut around, mut is_exit) = (self.loops.innermost(parent), false);
            while let Some(left) = around.filter(|&id| !self.loops.contains(id, block)) {
                (parent, around, is_exit) =
                    (self.loops.header(left), self.loops.parent(left), true);
            }
            let node = &mut nodes[index(block)];
            (node.parent, node.is_exit) = (parent, is_exit);
            let size = node.size;
            nodes[index(parent)].size += size;
            nodes[index(parent)].inner_size += if is_exit { 0 } else { size };
        }
    }

    fn number_steps(&mut self) {
        let nodes = &mut self.order.nodes;
        for &block in &self.cfg.order()[1..] {
            let Node { parent, is_exit, inner_size, size, .. } = nodes[index(block)];
            let cursor = &mut nodes[index(parent)].cursors[usize::from(is_exit)];
            let position = std::mem::replace(cursor, *cursor + size);
            nodes[index(block)].cursors = [position + 1, position + inner_size];
            self.positions[index(block)] = position;

            let step = &mut self.steps[position as usize];
            step.block = block;
            // The candidate: the dominator, or if that is within a loop then the preheader.
            step.anchor = self.positions[index(parent)] - u32::from(is_exit);
            if let Some(id) = self.loops.innermost(block) {
                step.loop_depth = self.loops.depth(id).min(u16::MAX.into()) as u16;
                step.header = self.positions[index(self.loops.header(id))];
                step.latch = if step.header == position { position + inner_size - 1 } else { 0 };
            }
        }
    }

    /// Keeps the candidate anchors from which no path gets past their step.
    fn find_anchors(&mut self, func: &Function) {
        self.order.crossing.clear();
        let exit = self.exit();
        self.step_mut(exit).anchor = 0;
        for position in 0..exit {
            let crossing = &mut self.order.crossing;
            while crossing.pop_if(|&mut (_, reach)| reach <= position).is_some() {}
            let anchor = &mut self.steps[position as usize].anchor;
            if crossing.last().is_some_and(|&(source, _)| source >= *anchor) {
                *anchor = NOWHERE;
            }
            let targets = self.targets(func, position).into_iter();
            let reach = targets.filter(|&target| target != NOWHERE).max().unwrap_or(0);
            self.order.crossing.push((position, reach));
        }
    }
}

fn index(block: Block) -> usize {
    block.as_u32() as usize
}
