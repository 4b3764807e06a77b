//! Unrolls innermost loops that run a fixed number of times and leave only at the latch.
//!
//! Copies go before the original, which runs last, so what follows the loop needs no change.

use cranelift_entity::EntityRef;
use smallvec::SmallVec;

use super::cloner::Cloner;
use super::induction::SimpleLoop;
use crate::ir::{Block, Edge, Function, Opcode, Type, Value};
use crate::opt::Graph;
use crate::opt::cost::cost;
use crate::opt::edit::{Values, append_jump, make_jump, terminator};
use crate::opt::facts::Facts;

/// The most work in a loop that is unrolled whole.
const WHOLE: u64 = 300;
/// The same if that gives constant indices into a stack slot, which can then stay in registers.
const WHOLE_FOR_SLOTS: u64 = 2500;
/// The most work in one trip of a loop that is unrolled in part.
const PARTIAL: u64 = 128;
const MOST_PARTIAL_COPIES: u64 = 16;

/// What one trip of a loop takes.
#[derive(Clone, Copy, Debug, Default)]
struct Size {
    instructions: u64,
    /// Without what is invariant, or folds away once the counters are constants.
    work: u64,
    indexes_slot: bool,
}

#[derive(Debug, Default)]
pub(crate) struct Unroller {
    cloner: Cloner,
    blocks: Vec<Block>,
    /// Whether each value is a counter times a constant, plus something invariant.
    linear: Vec<bool>,
    /// How many more instructions the function may gain.
    allowance: u64,
}

/// What a round of unrolling did.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Unrolled {
    pub any: bool,
    /// A loop within another is gone, so that another round may unroll the outer one.
    pub exposed_outer: bool,
}

impl Unroller {
    /// Sets the limit of growth for all rounds.
    pub fn start(&mut self, func: &Function) {
        self.allowance = 16_000 + 2 * func.value_count() as u64;
    }

    /// Needs the facts of the function as it is.
    pub fn run(&mut self, func: &mut Function, graph: &Graph, facts: &Facts) -> Unrolled {
        let mut unrolled = Unrolled::default();
        self.linear.clear();
        self.linear.resize(func.value_count(), false);
        self.blocks.resize(func.block_count(), func.entry());
        for shape in SimpleLoop::all(graph).filter(|shape| !graph.loops.has_children(shape.id)) {
            let Some(trips) = self.count_trips(func, graph, facts, shape) else { continue };
            let size = self.measure(func, graph, facts, shape);
            let affordable =
                |copies: u64| (copies - 1).saturating_mul(size.instructions) <= self.allowance;
            let limit = if size.indexes_slot { WHOLE_FOR_SLOTS } else { WHOLE };
            let whole =
                (trips == 1 || trips.saturating_mul(size.work) <= limit) && affordable(trips);
            let most = (PARTIAL / size.work).min(MOST_PARTIAL_COPIES);
            // A power of two keeps merged accesses aligned.
            let factors =
                (2..=most).filter(|&factor| trips.is_multiple_of(factor) && affordable(factor));
            let factor = factors.max_by_key(|&factor| {
                factor + if factor.is_power_of_two() { factor / 2 } else { 0 }
            });
            let Some(copies) = whole.then_some(trips).or(factor) else { continue };
            self.allowance -= (copies - 1) * size.instructions;
            self.unroll(func, graph, shape, copies, copies == trips);
            unrolled.any = true;
            unrolled.exposed_outer |= copies == trips && graph.loops.parent(shape.id).is_some();
        }
        unrolled
    }

    fn count_trips(
        &mut self,
        func: &Function,
        graph: &Graph,
        facts: &Facts,
        shape: SimpleLoop,
    ) -> Option<u64> {
        shape.only_exit(func, &graph.loops).filter(|exit| exit.block == shape.latch.block)?;
        let mut trips = None;
        for &param in func.params(shape.header) {
            let bounds = |value: Value| func.constant(value).map(|_| facts.bounds(value));
            let count = shape.count(func, &graph.loops, param, bounds);
            self.linear[param.index()] = count.is_some();
            trips = trips.or(count.and_then(|count| count.trips));
        }
        trips
    }

    fn measure(
        &mut self,
        func: &Function,
        graph: &Graph,
        facts: &Facts,
        shape: SimpleLoop,
    ) -> Size {
        use Opcode::*;
        let depth = graph.loops.depth(shape.id);
        let is_invariant = |value: Value| {
            func.block_of(value).is_none_or(|block| !graph.loops.contains(shape.id, block))
                || u32::from(facts.of(value).level) < depth
        };
        let mut size = Size::default();
        for inst in graph.loops.blocks(shape.id).iter().flat_map(|&block| func.insts(block)) {
            size.instructions += 1;
            if func[inst].opcode.is_pure() && is_invariant(inst) {
                continue;
            }
            let (opcode, operands) = (func[inst].opcode, func.operands(inst));
            let linear = match opcode {
                Imul | Ishl | Icmp => func.constant(operands[1]).is_some(),
                _ => matches!(opcode, Iadd | Isub | Uextend | Sextend | PtrAdd),
            } && operands.iter().all(|&x| is_invariant(x) || self.linear[x.index()]);
            self.linear[inst.index()] = linear;
            size.work += if linear { 0 } else { u64::from(cost(func, inst)) };
            size.indexes_slot |= opcode == PtrAdd && func[inst].ty == Type::PTR_PRIVATE;
        }
        // The latch's branch goes too.
        Size { work: size.work.max(2) - 1, ..size }
    }

    fn unroll(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        shape: SimpleLoop,
        copies: u64,
        whole: bool,
    ) {
        let (header, latch) = (shape.header, shape.latch);
        let top = func.make_block();
        self.cloner.clear();
        let mut carried = self.cloner.copy_params(func, header, top);
        func.edges_mut(shape.entry.block).0[shape.entry.edge as usize].target = top;
        let mut current = top;
        for _ in 1..copies {
            (current, carried) = self.copy_trip(func, graph, shape, current, &carried);
        }
        append_jump(func, current, header, &carried);
        if whole {
            make_jump(func, latch.block, func.edges(latch.block)[1 - latch.edge as usize]);
        } else {
            func.edges_mut(latch.block).0[latch.edge as usize].target = top;
        }
    }

    /// Appends one trip to an open block. Returns the open block where it ends, and what it carries.
    fn copy_trip(
        &mut self,
        func: &mut Function,
        graph: &Graph,
        shape: SimpleLoop,
        open: Block,
        carried: &[Value],
    ) -> (Block, Values) {
        let blocks = graph.loops.blocks(shape.id);
        self.cloner.bind(func, shape.header, carried);
        self.blocks[shape.header.index()] = open;
        for &block in &blocks[1..] {
            self.blocks[block.index()] = func.make_block();
            self.cloner.copy_params(func, block, self.blocks[block.index()]);
        }
        for &block in blocks {
            let copy = self.blocks[block.index()];
            self.cloner.copy_body(func, block, copy);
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
        (self.blocks[shape.latch.block.index()], self.cloner.get_all(func.arguments(back)))
    }
}
