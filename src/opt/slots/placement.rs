//! Finds the blocks that need a parameter for each piece: the iterated dominance frontier of its
//! stores (Cytron and others, 1991).

use cranelift_entity::EntityRef;

use super::{Piece, Use};
use crate::ir::{Block, Function, Opcode};
use crate::opt::Graph;

const NONE: u32 = u32::MAX;

/// Lists of blocks, linked through one array.
#[derive(Debug, Default)]
struct Lists {
    heads: Vec<u32>,
    links: Vec<(Block, u32)>,
}

impl Lists {
    fn reset(&mut self, count: usize) {
        self.heads.clear();
        self.heads.resize(count, NONE);
        self.links.clear();
    }

    /// Adds a block, unless it was the last one added to this list.
    fn push(&mut self, list: usize, block: Block) -> bool {
        let new = self.iter(list).next() != Some(block);
        if new {
            self.links.push((block, self.heads[list]));
            self.heads[list] = self.links.len() as u32 - 1;
        }
        new
    }

    fn iter(&self, list: usize) -> impl Iterator<Item = Block> {
        let link = |index: u32| self.links.get(index as usize);
        std::iter::successors(link(self.heads[list]), move |last| link(last.1)).map(|link| link.0)
    }
}

/// Where a piece's value can be needed.
#[derive(Clone, Copy, Debug)]
enum Reach {
    Unused,
    /// Its first store is in this block, and comes before every other access.
    Below(Block),
    Anywhere,
}

#[derive(Debug, Default)]
pub(super) struct Placement {
    /// Blocks and their pieces, sorted.
    params: Vec<(Block, u32)>,
    reaches: Vec<Reach>,
    stores: Lists,
    frontiers: Lists,
    /// The last piece for which each block got a parameter.
    placed: Vec<u32>,
    work: Vec<Block>,
}

impl Placement {
    pub fn pieces_at(&self, block: Block) -> &[(Block, u32)] {
        let rest = &self.params[self.params.partition_point(|param| param.0 < block)..];
        &rest[..rest.partition_point(|param| param.0 == block)]
    }

    pub fn run(&mut self, func: &Function, graph: &Graph, uses: &[Use], pieces: &[Piece]) {
        self.params.clear();
        self.reaches.clear();
        self.reaches.resize(pieces.len(), Reach::Unused);
        self.stores.reset(pieces.len());
        for access in uses {
            let is_store = func[access.inst].opcode == Opcode::Store;
            for piece in access.start as usize..access.end as usize {
                self.reaches[piece] = match self.reaches[piece] {
                    Reach::Unused if is_store && !access.indexed => Reach::Below(access.block),
                    Reach::Below(top) if graph.cfg.dominates(top, access.block) => {
                        Reach::Below(top)
                    }
                    _ => Reach::Anywhere,
                };
                if is_store {
                    self.stores.push(piece, access.block);
                }
            }
        }
        self.find_frontiers(func, graph);
        self.placed.clear();
        self.placed.resize(func.block_count(), NONE);
        for (piece, &reach) in (0..).zip(&self.reaches) {
            self.work.extend(self.stores.iter(piece as usize));
            while let Some(block) = self.work.pop() {
                for join in self.frontiers.iter(block.index()) {
                    let needed = match reach {
                        Reach::Below(top) => top != join && graph.cfg.dominates(top, join),
                        _ => true,
                    };
                    if needed && std::mem::replace(&mut self.placed[join.index()], piece) != piece {
                        self.params.push((join, piece));
                        self.work.push(join);
                    }
                }
            }
        }
        self.params.sort_unstable();
    }

    /// A back edge would put its header in the frontier of a whole nest. Naming only the nearest
    /// header gives the same result when iterated, and keeps the lists short.
    fn find_frontiers(&mut self, func: &Function, Graph { cfg, loops }: &Graph) {
        self.frontiers.reset(func.block_count());
        for &join in cfg.order() {
            let headed = loops.headed_by(join).filter(|_| !loops.is_irreducible());
            for from in cfg.predecessors(join) {
                let mut runner = Some(from.block)
                    .filter(|&from| headed.is_none_or(|id| !loops.contains(id, from)));
                while let Some(block) = runner.filter(|_| runner != cfg.immediate_dominator(join)) {
                    runner = cfg
                        .immediate_dominator(block)
                        .filter(|_| self.frontiers.push(block.index(), join));
                }
            }
        }
        for &block in cfg.order() {
            let outer = loops.headed_by(block).and_then(|id| loops.parent(id));
            for id in [loops.innermost(block), outer].into_iter().flatten() {
                self.frontiers.push(block.index(), loops.header(id));
            }
        }
    }
}
