//! Simplifies the graph: joins blocks, turns short branches into selects, and merges branches on
//! one condition. Convergent instructions keep their lanes, as only pure ones leave a branch.

use cranelift_entity::EntityRef;

use super::Graph;
use super::cost::cost;
use super::edit::{
    Values, branch_condition, hoist_body, insert, make_copy, make_jump, move_tail, original,
    push_argument, terminator,
};
use super::facts::Facts;
use super::overlap::Overlapper;
use crate::ir::{Block, Edge, Function, Opcode, Type, Value};

/// The most work that is done in every lane to save a branch that lanes take alike.
const UNIFORM_BRANCH_COST: u32 = 4;
/// Lanes that part run both sides anyway, and masking them takes instructions.
const VARYING_BRANCH_COST: u32 = 12;
/// Longer blocks are not searched, nor moved more than once.
const SHORT_BLOCK: usize = 32;

#[derive(Debug, Default)]
pub(super) struct FlowSimplifier {
    /// The number of edges into each block.
    incoming: Vec<u32>,
    is_jumped_to: Vec<bool>,
    changed: bool,
    untidy: bool,
    overlapper: Overlapper,
}

fn is_short(func: &Function, block: Block) -> bool {
    func.insts(block).nth(SHORT_BLOCK).is_none()
}

fn is_jump(func: &Function, block: Block) -> bool {
    func[terminator(func, block)].opcode == Opcode::Jump
}

/// The arm and the join of a block whose branch runs one block or skips it.
pub(super) fn triangle(func: &Function, incoming: &[u32], block: Block) -> Option<(Block, Block)> {
    let &[arm, join] = func.edges(block) else { return None };
    let (arm, join) = (arm.target, join.target);
    let &[onward] = func.edges(arm) else { return None };
    let counts = (incoming[arm.index()], incoming[join.index()]);
    (onward.target == join && counts == (1, 2) && func.params(arm).is_empty())
        .then_some((arm, join))
}

/// The work of choosing between the arguments of two edges.
fn select_cost(func: &Function, x: &Edge, y: &Edge) -> u32 {
    let pairs = func.arguments(x).iter().zip(func.arguments(y));
    pairs.filter(|(x, y)| x != y).map(|(&x, _)| func[x].ty.bits().div_ceil(32)).sum()
}

/// One edge for two with the same target, by selects before `next`.
fn select_edge(func: &mut Function, next: Value, condition: Value, x: &Edge, y: &Edge) -> Edge {
    let mut arguments: Values = func.arguments(x).into();
    for (index, argument) in arguments.iter_mut().enumerate() {
        let other = func.arguments(y)[index];
        if *argument != other {
            *argument =
                insert(func, next, Opcode::Select, func[other].ty, &[condition, *argument, other]);
        }
    }
    func.make_edge(x.target, &arguments)
}

impl FlowSimplifier {
    /// Leaves the graph up to date. If `load_dwords` is given, guarded loads that fill so many
    /// registers may overlap. Returns whether it has left copies or dead code.
    pub fn run(
        &mut self,
        func: &mut Function,
        graph: &mut Graph,
        facts: &Facts,
        load_dwords: Option<u32>,
    ) -> bool {
        let order = graph.cfg.order();
        if order.len() == 1 {
            return false;
        }
        (self.changed, self.untidy) = (false, false);
        self.incoming.clear();
        self.incoming.extend(func.blocks().map(|block| graph.cfg.predecessors(block).len() as u32));
        self.incoming[func.entry().index()] = 1;
        self.join_blocks(func, graph);
        let mut converted = false;
        for &block in order.iter().rev() {
            while self.incoming[block.index()] > 0 && self.convert_branch(func, facts, block) {
                converted = true;
                if is_jump(func, block) && is_short(func, func.edges(block)[0].target) {
                    self.absorb_successor(func, block);
                }
            }
        }
        if converted {
            self.join_blocks(func, graph);
        }
        if let Some(most) = load_dwords
            && self.overlapper.run(func, &graph.cfg, facts, &mut self.incoming, most)
        {
            self.untidy = true;
            self.join_blocks(func, graph);
        }
        for &block in order {
            while self.incoming[block.index()] > 0 && self.merge_next_branch(func, block).is_some()
            {
            }
        }
        if self.changed {
            graph.compute(func);
        }
        self.untidy || converted
    }

    /// Removes needless jumps and renews the graph, after a pass that has changed edges and made
    /// the blocks from `first_new` on, but has cut none off.
    pub fn rejoin(&mut self, func: &mut Function, graph: &mut Graph, first_new: usize) {
        let (new, count) = ((first_new..func.block_count()).map(Block::new), func.block_count());
        let blocks = graph.cfg.order().iter().copied().chain(new);
        self.incoming.clear();
        self.incoming.resize(count, 0);
        self.is_jumped_to.clear();
        self.is_jumped_to.resize(count, false);
        for edges in blocks.clone().map(|block| func.edges(block)) {
            for edge in edges {
                self.incoming[edge.target.index()] += 1;
                self.is_jumped_to[edge.target.index()] = edges.len() == 1;
            }
        }
        // Starting at the head of each chain, no instruction moves twice.
        for block in blocks {
            if !self.is_jumped_to[block.index()] || self.incoming[block.index()] > 1 {
                while self.absorb_successor(func, block) {}
            }
        }
        graph.compute(func);
    }

    fn join_blocks(&mut self, func: &mut Function, graph: &Graph) {
        for &block in graph.cfg.order() {
            if self.incoming[block.index()] > 0 {
                while self.absorb_successor(func, block) {}
            }
        }
        for &block in graph.cfg.order() {
            for index in 0..func.edges(block).len() {
                let middle = func.edges(block)[index].target;
                let &[onward] = func.edges(middle) else { continue };
                // A loop keeps the block before it, for what is hoisted.
                let entered = graph
                    .loops
                    .headed_by(onward.target)
                    .filter(|&id| !graph.loops.contains(id, block));
                if self.incoming[middle.index()] == 1
                    && func.first_inst(middle) == func.last_inst(middle)
                    && func.params(middle).is_empty()
                    && entered.is_none()
                {
                    func.edges_mut(block).0[index] = onward;
                    self.discard(func, middle);
                }
            }
        }
    }

    /// Notes that a block is gone, and that its edges are gone or belong to another.
    fn discard(&mut self, func: &mut Function, block: Block) {
        func.set_edges(block, &[]);
        (self.incoming[block.index()], self.changed) = (0, true);
    }

    /// Appends the block that this one jumps to, if nothing else leads there.
    fn absorb_successor(&mut self, func: &mut Function, block: Block) -> bool {
        let &[edge] = func.edges(block) else { return false };
        if self.incoming[edge.target.index()] != 1 || edge.target == block {
            return false;
        }
        func.remove(terminator(func, block));
        let params: Values = func.params(edge.target).into();
        func.retain_params(edge.target, |_| false);
        self.untidy |= !params.is_empty();
        for (index, param) in params.into_iter().enumerate() {
            make_copy(func, param, func.arguments(&edge)[index]);
            func.append(block, param);
        }
        move_tail(func, edge.target, func.first_inst(edge.target), block);
        self.discard(func, edge.target);
        true
    }

    /// The work in the block that only this edge leads to, if it could run in any lane.
    fn speculation_cost(&self, func: &Function, edge: &Edge) -> Option<u32> {
        let block = edge.target;
        if self.incoming[block.index()] != 1
            || !func.params(block).is_empty()
            || !is_short(func, block)
        {
            return None;
        }
        let mut body = func.insts(block).filter(|&inst| func.next_inst(inst).is_some());
        body.try_fold(0, |total, inst| {
            func[inst].opcode.is_pure().then(|| total + cost(func, inst))
        })
    }

    /// Removes the block's branch, or merges it with one that follows on one side.
    fn convert_branch(&mut self, func: &mut Function, facts: &Facts, block: Block) -> bool {
        let (Some(condition), &[taken, other]) = (branch_condition(func, block), func.edges(block))
        else {
            return false;
        };
        let varies = facts.of(condition).varies && facts.of(condition).parts != 0;
        let budget = if varies { VARYING_BRANCH_COST } else { UNIFORM_BRANCH_COST };
        let (branch, edges) = (terminator(func, block), [taken, other]);
        let costs = edges.map(|edge| self.speculation_cost(func, &edge));
        for through in [[false, false], [true, false], [false, true], [true, true]] {
            let onward = |side: usize| match func.edges(edges[side].target) {
                _ if !through[side] => Some((edges[side], 0)),
                &[edge] => Some((edge, costs[side]?)),
                _ => None,
            };
            let (Some((x, x_cost)), Some((y, y_cost))) = (onward(0), onward(1)) else { continue };
            let work = x_cost + y_cost;
            if x.target != y.target
                || through != [false; 2] && work + select_cost(func, &x, &y) > budget
            {
                continue;
            }
            for side in (0..2).filter(|&side| through[side]) {
                hoist_body(func, edges[side].target, branch);
                self.discard(func, edges[side].target);
            }
            let edge = select_edge(func, branch, condition, &x, &y);
            make_jump(func, block, edge);
            self.incoming[edge.target.index()] -= 1;
            self.changed = true;
            return true;
        }
        (0..2).any(|side| {
            let spare = costs[side].and_then(|cost| budget.checked_sub(cost + 1));
            spare.and_then(|spare| self.merge_conditions(func, block, side, spare)).is_some()
        })
    }

    /// Makes one branch of `a && b` or `a || b`, where the second test is on this side.
    fn merge_conditions(
        &mut self,
        func: &mut Function,
        block: Block,
        side: usize,
        budget: u32,
    ) -> Option<()> {
        let (inner, direct) = (func.edges(block)[side].target, func.edges(block)[1 - side]);
        let (first, second) = (branch_condition(func, block)?, branch_condition(func, inner)?);
        let mut edges: [Edge; 2] = func.edges(inner).try_into().ok()?;
        let shared = edges.iter().position(|edge| edge.target == direct.target)?;
        if select_cost(func, &direct, &edges[shared]) > budget {
            return None;
        }
        let branch = terminator(func, block);
        hoist_body(func, inner, branch);
        let (mut ways, mut tests) =
            ([edges[shared], direct], [second, func.make_constant(Type::I1, (shared == 0).into())]);
        if side == 1 {
            ways.reverse();
            tests.reverse();
        }
        edges[shared] = select_edge(func, branch, first, &ways[0], &ways[1]);
        let both = insert(func, branch, Opcode::Select, Type::I1, &[first, tests[0], tests[1]]);
        func.set_operands(branch, &[both]);
        func.set_edges(block, &edges);
        self.discard(func, inner);
        self.incoming[direct.target.index()] -= 1;
        Some(())
    }

    /// Makes one of two triangles in a row that test the same condition, as masked loads do.
    fn merge_next_branch(&mut self, func: &mut Function, block: Block) -> Option<()> {
        let (arm, middle) = triangle(func, &self.incoming, block)?;
        let (next_arm, join) = triangle(func, &self.incoming, middle)?;
        let (first, second) = (branch_condition(func, block)?, branch_condition(func, middle)?);
        if original(func, first) != original(func, second)
            || func.params(middle).len() > 2 * SHORT_BLOCK
        {
            return None;
        }
        self.between_is_free(func, middle, next_arm).then_some(())?;
        hoist_body(func, middle, terminator(func, block));
        hoist_body(func, next_arm, terminator(func, arm));
        let params: Values = func.params(middle).into();
        func.retain_params(middle, |_| false);
        params.iter().for_each(|&param| func.attach_param(join, param));
        for (from, edge, later) in
            [(arm, 0, func.edges(next_arm)[0]), (block, 1, func.edges(middle)[1])]
        {
            let earlier = std::mem::replace(&mut func.edges_mut(from).0[edge], later);
            for index in 0..params.len() {
                push_argument(func, from, edge, func.arguments(&earlier)[index]);
            }
        }
        self.discard(func, middle);
        self.discard(func, next_arm);
        Some(())
    }

    /// Whether `middle` is pure, and neither it nor its arm needs what the first triangle gives.
    fn between_is_free(&self, func: &Function, middle: Block, arm: Block) -> bool {
        let is_param = |&value: &Value| {
            func[value].opcode == Opcode::Param && func.block_of(value) == Some(middle)
        };
        let independent = |block: Block| {
            is_short(func, block)
                && func.insts(block).all(|inst| !func.operands(inst).iter().any(is_param))
                && func.edges(block).iter().all(|edge| !func.arguments(edge).iter().any(is_param))
        };
        independent(middle)
            && independent(arm)
            && func
                .insts(middle)
                .all(|inst| func[inst].opcode.is_pure() || func.next_inst(inst).is_none())
    }
}
