//! Unrolls innermost loops that run a fixed number of times and leave only at the latch.
//!
//! Copies go before the original, which runs last, so what follows the loop needs no change.

use cranelift_entity::{EntityRef, SecondaryMap};
use smallvec::SmallVec;

use super::cloner::Cloner;
use super::induction::{SimpleLoop, argument, distance};
use crate::ir::loops::Loop;
use crate::ir::{Block, Edge, Function, Opcode, Type, Value};
use crate::opt::Graph;
use crate::opt::cost::cost;
use crate::opt::edit::{Values, append_jump, make_jump, terminator};
use crate::opt::facts::Bounds;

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

/// How a value changes from trip to trip. Each kind includes those before it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Change {
    Constant,
    #[default]
    Invariant,
    /// A counter times a constant, plus something invariant.
    Linear,
    /// Any function of counters.
    Counted,
    Any,
}

/// What one trip of a loop takes.
#[derive(Clone, Copy, Debug, Default)]
struct Size {
    instructions: u64,
    /// Without what is invariant, or linear and so mostly ends up in offsets.
    work: u64,
    /// The part of the work that folds away once the counters are constants.
    folding: u64,
    counted_branches: u64,
    indexes_slot: bool,
}

/// How to unroll a loop.
#[derive(Clone, Copy, Debug)]
struct Plan {
    /// The trips that are copied to before the loop.
    peeled: u64,
    /// The trips in one of the new loop; `None` if no loop is left.
    factor: Option<u64>,
}

#[derive(Debug, Default)]
pub(crate) struct Unroller {
    cloner: Cloner,
    blocks: Vec<Block>,
    /// For each value of a loop, how it changes and whether it depends on constants alone.
    changes: Vec<(Change, bool)>,
    /// The headers of the loops that have been decided on.
    settled: SecondaryMap<Block, bool>,
    /// How many more instructions the function may gain.
    allowance: u64,
}

/// How often the loop runs, if it can be unrolled.
fn count_trips(func: &Function, graph: &Graph, shape: SimpleLoop) -> Option<u64> {
    shape.only_exit(func, &graph.loops).filter(|exit| exit.block == shape.latch.block)?;
    let bounds = |value: Value| Some(Bounds::exactly(func[value].ty, func.constant(value)?));
    let mut params = func.params(shape.header).iter();
    params.find_map(|&param| shape.count(func, &graph.loops, param, bounds)?.trips)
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
            let size = self.measure(func, graph, shape);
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

    #[inline]
    fn change(&self, func: &Function, graph: &Graph, id: Loop, value: Value) -> (Change, bool) {
        match func.block_of(value) {
            None => (Change::Constant, true),
            Some(block) if graph.loops.contains(id, block) => self.changes[value.index()],
            Some(_) => (Change::Invariant, false),
        }
    }

    fn measure(&mut self, func: &Function, graph: &Graph, shape: SimpleLoop) -> Size {
        use Opcode::*;
        self.changes.resize(func.value_count(), Default::default());
        let mut size = Size::default();
        for &block in graph.loops.blocks(shape.id) {
            for &param in func.params(block) {
                let next = || argument(func, shape.latch, param);
                let counts = block == shape.header && distance(func, param, next()).is_some();
                let folds = counts && func.constant(argument(func, shape.entry, param)).is_some();
                self.changes[param.index()] =
                    (if counts { Change::Linear } else { Change::Any }, folds);
            }
            for inst in func.insts(block) {
                let (opcode, operands) = (func[inst].opcode, func.operands(inst));
                let inputs = operands.iter().map(|&x| self.change(func, graph, shape.id, x));
                let first = (
                    if operands.is_empty() { Change::Invariant } else { Change::Constant },
                    !operands.is_empty(),
                );
                let (input, folds) = inputs.fold(first, |x, y| (x.0.max(y.0), x.1 && y.1));
                let has_constant = || operands.iter().any(|&x| func.constant(x).is_some());
                let change = match opcode {
                    _ if !opcode.is_pure() => Change::Any,
                    Iadd | Isub | Uextend | Sextend | PtrAdd | Bitcast => input,
                    Imul | Ishl if has_constant() => input,
                    _ if input == Change::Linear => Change::Counted,
                    _ => input,
                };
                self.changes[inst.index()] = (change, folds && change < Change::Any);
                size.instructions += 1;
                size.indexes_slot |= func[inst].ty == Type::PTR_PRIVATE
                    && matches!(change, Change::Linear | Change::Counted);
                size.counted_branches += u64::from(
                    opcode == Brif && input == Change::Counted && block != shape.latch.block,
                );
                if change > Change::Linear {
                    let work = u64::from(cost(func, inst));
                    size.work += work;
                    size.folding +=
                        if folds && (opcode.is_pure() || opcode == Brif) { work } else { 0 };
                }
            }
        }
        // The latch's test and branch are not copied.
        let latch = size.folding.min(2);
        Size { work: size.work - latch, folding: size.folding - latch, ..size }
    }

    fn unroll(&mut self, func: &mut Function, graph: &Graph, shape: SimpleLoop, plan: Plan) {
        let (header, latch) = (shape.header, shape.latch);
        self.blocks.resize(func.block_count(), func.entry());
        self.cloner.clear();
        let mut current = func.make_block();
        let mut carried = self.cloner.copy_params(func, header, current);
        func.edges_mut(shape.entry.block).0[shape.entry.edge as usize].target = current;
        if plan.factor.is_some() && plan.peeled > 0 {
            for _ in 0..plan.peeled {
                (current, carried) = self.copy_trip(func, graph, shape, current, &carried);
            }
            let top = func.make_block();
            append_jump(func, current, top, &carried);
            (current, carried) = (top, self.cloner.copy_params(func, header, top));
        } else {
            self.lift_invariants(func, header, current);
        }
        let top = current;
        for _ in 0..plan.factor.map_or(plan.peeled, |factor| factor - 1) {
            (current, carried) = self.copy_trip(func, graph, shape, current, &carried);
        }
        append_jump(func, current, header, &carried);
        if plan.factor.is_some() {
            func.edges_mut(latch.block).0[latch.edge as usize].target = top;
            self.settled[top] = true;
        } else {
            make_jump(func, latch.block, func.edges(latch.block)[1 - latch.edge as usize]);
        }
    }

    /// Moves what all copies of the header would compute alike to the block before them.
    fn lift_invariants(&self, func: &mut Function, header: Block, to: Block) {
        let mut next = func.first_inst(header);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            if self.changes[inst.index()].0 <= Change::Invariant {
                func.remove(inst);
                func.append(to, inst);
            }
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
