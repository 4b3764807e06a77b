//! Unrolls innermost loops that run a fixed number of times and leave only at the latch.
//!
//! Copies go before the original, which runs last, so what follows the loop needs no change.

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::body::{Body, Size};
use super::cloner::Cloner;
use super::induction::SimpleLoop;
use crate::ir::cfg::Predecessor;
use crate::ir::{Block, Edge, Function, Value};
use crate::opt::Graph;
use crate::opt::edit::{Values, append_jump, make_jump, split_edge, terminator};

/// The most work in a loop that is unrolled whole.
const WHOLE: u64 = 300;
/// What each branch on a counter adds to that. Unrolling decides the branch, or lets the loads that
/// it guards overlap.
const PER_BRANCH: u64 = 200;
/// The limit of that, and the most work if unrolling gives constant indices into a stack slot,
/// which can then stay in registers.
const MOST_WHOLE: u64 = 2500;
/// The most work in one trip of a loop that is unrolled in part.
const PARTIAL: u64 = 150;
const MOST_PARTIAL_COPIES: u64 = 32;

/// How to unroll a loop.
#[derive(Clone, Copy, Debug)]
struct Plan {
    /// The trips that are copied to before the loop.
    peeled: u64,
    /// The trips in one of the new loop; `None` if no loop is left.
    factor: Option<u64>,
}

/// A block that has no terminator yet, and the values for the next trip's parameters.
struct Open {
    block: Block,
    carried: Values,
}

#[derive(Debug, Default)]
pub(crate) struct Unroller {
    cloner: Cloner,
    blocks: Vec<Block>,
    body: Body,
    /// The address of each stream in the first of a row of copies.
    addresses: Vec<Value>,
    /// The headers of the loops that have been decided on.
    settled: SecondaryMap<Block, bool>,
    /// How many more instructions the function may gain.
    allowance: u64,
}

/// How often the loop runs, if it can be unrolled.
fn count_trips(func: &Function, graph: &Graph, shape: SimpleLoop) -> Option<u64> {
    shape.only_exit(func, &graph.loops).filter(|exit| exit.block == shape.latch.block)?;
    let mut params = func.params(shape.header).iter();
    params.find_map(|&param| shape.count_by_constants(func, &graph.loops, param)?.trips)
}

impl Unroller {
    /// Sets the limit of growth for all rounds.
    pub fn start(&mut self, func: &Function) {
        self.allowance = 16_000 + 2 * func.value_count() as u64;
        self.settled.clear();
    }

    /// Unrolls the innermost loops that it has not decided on yet. Returns whether there were any.
    pub fn run(&mut self, func: &mut Function, graph: &Graph) -> bool {
        let mut unrolled = false;
        for shape in SimpleLoop::all(graph) {
            if graph.loops.has_children(shape.id) || self.settled[shape.header] {
                continue;
            }
            let Some(trips) = count_trips(func, graph, shape) else { continue };
            self.settled[shape.header] = true;
            let size = self.body.analyse(func, graph, shape, trips);
            if let Some(plan) = self.plan(trips, size) {
                self.allowance -= (plan.peeled + plan.factor.unwrap_or(1) - 1) * size.instructions;
                self.unroll(func, graph, shape, plan);
                unrolled = true;
            }
        }
        unrolled
    }

    fn plan(&self, trips: u64, size: Size) -> Option<Plan> {
        let affordable = |copies: u64| copies.saturating_mul(size.instructions) <= self.allowance;
        let limit = match size.indexes_slot {
            true => MOST_WHOLE,
            false => MOST_WHOLE.min(WHOLE + PER_BRANCH * size.counted_branches),
        };
        let total = trips.saturating_mul((size.work - size.folding).max(1));
        if (trips == 1 || total <= limit) && affordable(trips - 1) {
            return Some(Plan { peeled: trips - 1, factor: None });
        }
        let most = (PARTIAL / size.work.max(1)).min(MOST_PARTIAL_COPIES).min(trips / 2);
        // A power of two keeps merged accesses aligned, and a remainder takes space.
        let merit = |factor: u64| match (trips.is_multiple_of(factor), factor.is_power_of_two()) {
            (true, true) => 6 * factor,
            (true, false) => 4 * factor,
            (false, true) => 2 * factor,
            (false, false) => 0,
        };
        let factors = (2..=most).filter(|&factor| affordable(factor - 1 + trips % factor));
        let factor = factors.max_by_key(|&factor| merit(factor))?;
        Some(Plan { peeled: trips % factor, factor: Some(factor) })
    }

    fn unroll(&mut self, func: &mut Function, graph: &Graph, shape: SimpleLoop, plan: Plan) {
        let SimpleLoop { header, entry, latch, .. } = shape;
        self.blocks.resize(func.block_count(), func.entry());
        self.cloner.clear();
        let mut open = self.open_before(func, entry);
        if plan.peeled > 0 {
            self.lift_invariants(func, header, open.block, plan.factor.is_none());
            open = self.copy_trips(func, graph, shape, open, plan.peeled);
        }
        let Some(factor) = plan.factor else {
            append_jump(func, open.block, header, &open.carried);
            self.shorten_original(func, plan.peeled);
            return make_jump(func, latch.block, func.edges(latch.block)[1 - latch.edge as usize]);
        };
        let top = func.make_block();
        append_jump(func, open.block, top, &open.carried);
        open = Open { block: top, carried: self.cloner.copy_params(func, header, top) };
        self.lift_invariants(func, header, top, plan.peeled == 0);
        open = self.copy_trips(func, graph, shape, open, factor - 1);
        append_jump(func, open.block, header, &open.carried);
        self.shorten_original(func, factor - 1);
        func.edges_mut(latch.block).0[latch.edge as usize].target = top;
        self.settled[top] = true;
    }

    /// Makes room on the way into the loop.
    fn open_before(&mut self, func: &mut Function, entry: Predecessor) -> Open {
        let block = match func.edges(entry.block).len() {
            1 => entry.block,
            _ => split_edge(func, entry.block, entry.edge as usize),
        };
        func.remove(terminator(func, block));
        Open { block, carried: func.arguments(&func.edges(block)[0]).into() }
    }

    /// If `wanted`, moves what all copies of the header would compute alike to before them.
    fn lift_invariants(&self, func: &mut Function, header: Block, to: Block, wanted: bool) {
        let mut next = func.first_inst(header).filter(|_| wanted);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            if self.body.is_invariant(inst) {
                func.remove(inst);
                func.append(to, inst);
            }
        }
    }

    fn copy_trips(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        shape: SimpleLoop,
        mut open: Open,
        count: u64,
    ) -> Open {
        self.addresses.clear();
        for trip in 0..count {
            open = self.copy_trip(func, graph, shape, open, trip);
            for (index, stream) in self.body.streams().iter().enumerate() {
                let copy = self.cloner.get(stream.access);
                match self.addresses.get(index) {
                    Some(&first) => stream.redirect(func, copy, first, trip),
                    None => self.addresses.push(self.cloner.get(stream.address)),
                }
            }
        }
        open
    }

    /// Gives the original, which is this many trips after the first copy, the first's addresses.
    fn shorten_original(&self, func: &mut Function, trips: u64) {
        for (stream, &first) in
            self.body.streams().iter().zip(&self.addresses).filter(|_| trips > 0)
        {
            stream.redirect(func, stream.access, first, trips);
        }
    }

    /// Appends one trip. After the first, it leaves out what only the streams' addresses need.
    fn copy_trip(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        shape: SimpleLoop,
        open: Open,
        trip: u64,
    ) -> Open {
        let blocks = graph.loops.blocks(shape.id);
        self.cloner.bind(func, shape.header, &open.carried);
        self.blocks[shape.header.index()] = open.block;
        for &block in &blocks[1..] {
            self.blocks[block.index()] = func.make_block();
            self.cloner.copy_params(func, block, self.blocks[block.index()]);
        }
        for &block in blocks {
            let copy = self.blocks[block.index()];
            self.cloner.copy_body(func, block, copy, |inst| self.body.is_needed(inst, trip == 0));
            if block != shape.latch.block {
                self.cloner.copy(func, terminator(func, block), copy);
                let mut edges: SmallVec<[Edge; 2]> = func.edges(block).into();
                for edge in &mut edges {
                    *edge = self.cloner.copy_edge(func, edge, self.blocks[edge.target.index()]);
                }
                func.set_edges(copy, &edges);
            }
        }
        let back = &func.edges(shape.latch.block)[shape.latch.edge as usize];
        let block = self.blocks[shape.latch.block.index()];
        Open { block, carried: self.cloner.get_all(func.arguments(back)) }
    }
}
