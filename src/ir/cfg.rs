//! The control-flow graph: block order, predecessors and dominators.

use cranelift_entity::EntityRef;

use super::{Block, Function};

const NONE: u32 = u32::MAX;

/// An edge, seen from its target: it is `function.edges(block)[edge]`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Predecessor {
    pub block: Block,
    pub edge: u32,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    position: u32,
    /// The number in the depth-first search's preorder.
    visit: u32,
    first_predecessor: u32,
    predecessor_count: u32,
    dominator: u32,
    /// It dominates `dominator_order[tree_start..][..tree_size]`.
    tree_start: u32,
    tree_size: u32,
    /// Where its next child goes in `dominator_order`.
    tree_cursor: u32,
}

const UNREACHABLE: Node = Node {
    position: NONE,
    visit: NONE,
    first_predecessor: 0,
    predecessor_count: 0,
    dominator: NONE,
    tree_start: NONE,
    tree_size: 0,
    tree_cursor: 0,
};

/// A block in Lengauer and Tarjan's algorithm. Blocks are named by their preorder numbers.
#[derive(Clone, Copy, Debug)]
struct Visit {
    block: Block,
    parent: u32,
    ancestor: u32,
    semi: u32,
    best: u32,
    dominator: u32,
    bucket: u32,
    next_in_bucket: u32,
}

/// The shape of a function's graph when [`Cfg::compute`] last ran. Blocks that the entry does not
/// reach, and blocks made since, have no position, and are nobody's predecessor.
#[derive(Clone, Debug, Default)]
pub struct Cfg {
    nodes: Vec<Node>,
    order: Vec<Block>,
    dominator_order: Vec<Block>,
    predecessors: Vec<Predecessor>,
    visits: Vec<Visit>,
    search: Vec<(Block, u32)>,
    path: Vec<u32>,
}

impl Cfg {
    /// Analyses a function whose edges all lead to its own blocks.
    pub fn compute(&mut self, func: &Function) {
        self.nodes.clear();
        self.nodes.resize(func.block_count(), UNREACHABLE);
        self.order.clear();
        self.dominator_order.clear();
        if func.block_count() > 0 {
            self.search_depth_first(func);
            self.list_predecessors(func);
            self.find_dominators();
            self.number_tree();
        }
    }

    /// The reachable blocks in reverse postorder. Where there is a choice, a block's first edge
    /// comes first.
    #[inline]
    pub fn order(&self) -> &[Block] {
        &self.order
    }

    /// The reachable blocks, each followed directly by all that it dominates. In a reducible
    /// graph, only a loop's back edges lead backwards in this order.
    #[inline]
    pub fn dominator_order(&self) -> &[Block] {
        &self.dominator_order
    }

    /// A reachable block's index in [`Self::order`]; `u32::MAX` for any other.
    #[inline]
    pub fn position(&self, block: Block) -> u32 {
        self.node(block).position
    }

    #[inline]
    pub fn is_reachable(&self, block: Block) -> bool {
        self.position(block) != NONE
    }

    /// The edges that lead to the block, sorted by the position of their source.
    #[inline]
    pub fn predecessors(&self, block: Block) -> &[Predecessor] {
        let node = self.node(block);
        &self.predecessors[node.first_predecessor as usize..][..node.predecessor_count as usize]
    }

    /// The nearest other block that every path from the entry to this one passes.
    #[inline]
    pub fn immediate_dominator(&self, block: Block) -> Option<Block> {
        let dominator = self.node(block).dominator;
        (dominator != NONE).then(|| Block::from_u32(dominator))
    }

    /// Whether both are reachable and every path to `block` passes `dominator`, which may be the
    /// block itself.
    #[inline]
    pub fn dominates(&self, dominator: Block, block: Block) -> bool {
        let node = self.node(dominator);
        self.node(block).tree_start.wrapping_sub(node.tree_start) < node.tree_size
    }

    /// The blocks that a reachable block dominates, itself first.
    #[inline]
    pub fn dominated(&self, block: Block) -> &[Block] {
        let node = self.node(block);
        &self.dominator_order[node.tree_start as usize..][..node.tree_size as usize]
    }

    #[inline]
    fn node(&self, block: Block) -> &Node {
        self.nodes.get(block.index()).unwrap_or(&UNREACHABLE)
    }

    fn search_depth_first(&mut self, func: &Function) {
        self.visits.clear();
        self.discover(func, func.entry(), 0);
        while let Some((block, remaining)) = self.search.last_mut() {
            let block = *block;
            let Some(edge) = remaining.checked_sub(1) else {
                self.order.push(block);
                self.search.pop();
                continue;
            };
            *remaining = edge;
            let target = func.edges(block)[edge as usize].target;
            self.nodes[target.index()].predecessor_count += 1;
            if self.nodes[target.index()].visit == NONE {
                self.discover(func, target, self.nodes[block.index()].visit);
            }
        }
        self.order.reverse();
    }

    fn discover(&mut self, func: &Function, block: Block, parent: u32) {
        let number = self.visits.len() as u32;
        self.nodes[block.index()].visit = number;
        self.visits.push(Visit {
            block,
            parent,
            ancestor: NONE,
            semi: number,
            best: number,
            dominator: parent,
            bucket: NONE,
            next_in_bucket: NONE,
        });
        self.search.push((block, func.edges(block).len() as u32));
    }

    fn list_predecessors(&mut self, func: &Function) {
        let mut total = 0;
        for (position, block) in (0..).zip(&self.order) {
            let node = &mut self.nodes[block.index()];
            (node.position, node.first_predecessor, node.tree_size) = (position, total, 1);
            total += std::mem::take(&mut node.predecessor_count);
        }
        self.predecessors.resize(total as usize, Predecessor { block: func.entry(), edge: 0 });
        for &block in &self.order {
            for (edge, data) in (0..).zip(func.edges(block)) {
                let node = &mut self.nodes[data.target.index()];
                let index = node.first_predecessor + node.predecessor_count;
                self.predecessors[index as usize] = Predecessor { block, edge };
                node.predecessor_count += 1;
            }
        }
    }

    fn find_dominators(&mut self) {
        for number in (1..self.visits.len()).rev() {
            let Visit { block, parent, .. } = self.visits[number];
            let mut semi = parent;
            // If only one edge leads here, it is the parent's.
            let count = Some(self.predecessors(block).len()).filter(|&count| count > 1);
            for index in 0..count.unwrap_or(0) {
                let best =
                    self.best_ancestor(self.node(self.predecessors(block)[index].block).visit);
                semi = semi.min(self.visits[best as usize].semi);
            }
            let next = std::mem::replace(&mut self.visits[semi as usize].bucket, number as u32);
            let visit = &mut self.visits[number];
            (visit.semi, visit.ancestor, visit.next_in_bucket) = (semi, parent, next);

            let mut waiting = std::mem::replace(&mut self.visits[parent as usize].bucket, NONE);
            while waiting != NONE {
                let best = self.best_ancestor(waiting);
                let best_semi = self.visits[best as usize].semi;
                let visit = &mut self.visits[waiting as usize];
                visit.dominator = if best_semi < visit.semi { best } else { parent };
                waiting = visit.next_in_bucket;
            }
        }
        for number in 1..self.visits.len() {
            let Visit { block, semi, mut dominator, .. } = self.visits[number];
            if dominator != semi {
                dominator = self.visits[dominator as usize].dominator;
                self.visits[number].dominator = dominator;
            }
            self.nodes[block.index()].dominator = self.visits[dominator as usize].block.as_u32();
        }
    }

    /// The linked ancestor with the least semidominator. Shortens the path for next time.
    fn best_ancestor(&mut self, start: u32) -> u32 {
        let visits = &mut self.visits;
        let mut number = start as usize;
        while visits.get(visits[number].ancestor as usize).is_some_and(|up| up.ancestor != NONE) {
            self.path.push(number as u32);
            number = visits[number].ancestor as usize;
        }
        while let Some(number) = self.path.pop() {
            let Visit { ancestor, best, .. } = visits[number as usize];
            let above = visits[ancestor as usize];
            if visits[above.best as usize].semi < visits[best as usize].semi {
                visits[number as usize].best = above.best;
            }
            visits[number as usize].ancestor = above.ancestor;
        }
        visits[start as usize].best
    }

    fn number_tree(&mut self) {
        for block in self.order[1..].iter().rev() {
            let Node { dominator, tree_size, .. } = self.nodes[block.index()];
            self.nodes[dominator as usize].tree_size += tree_size;
        }
        self.dominator_order.extend_from_slice(&self.order);
        for &block in &self.order {
            let Node { dominator, tree_size, .. } = self.nodes[block.index()];
            let start = self.nodes.get_mut(dominator as usize).map_or(0, |parent| {
                parent.tree_cursor += tree_size;
                parent.tree_cursor - tree_size
            });
            let node = &mut self.nodes[block.index()];
            (node.tree_start, node.tree_cursor) = (start, start + 1);
            self.dominator_order[start as usize] = block;
        }
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A function of up to 12 blocks, with nothing but edges.
    pub fn random_graph(random: &mut fastrand::Rng) -> Function {
        let mut func = Function::default();
        let blocks: Vec<_> = (0..random.usize(2..=12)).map(|_| func.make_block()).collect();
        for &block in &blocks {
            let edges: Vec<_> = (0..random.usize(0..=3))
                .map(|_| func.make_edge(blocks[random.usize(1..blocks.len())], &[]))
                .collect();
            func.set_edges(block, &edges);
        }
        func
    }

    pub fn reaches(func: &Function, from: Block, to: Block, avoid: Option<Block>) -> bool {
        let (mut seen, mut work) = (Vec::new(), vec![from]);
        while let Some(block) = work.pop() {
            if Some(block) != avoid && !seen.contains(&block) {
                seen.push(block);
                work.extend(func.edges(block).iter().map(|edge| edge.target));
            }
        }
        seen.contains(&to)
    }

    #[test]
    fn dominance_follows_its_definition() {
        let (mut random, mut cfg) = (fastrand::Rng::with_seed(1), Cfg::default());
        for _ in 0..1000 {
            let func = random_graph(&mut random);
            cfg.compute(&func);
            for (a, b) in func.blocks().flat_map(|a| func.blocks().map(move |b| (a, b))) {
                let reached = |avoid| reaches(&func, func.entry(), b, avoid);
                assert_eq!(cfg.dominates(a, b), reached(None) && !reached(Some(a)));
            }
        }
    }
}
