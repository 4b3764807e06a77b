//! The walk at the two ends of a block: parameters, and branches whose way is known.

use cranelift_entity::EntityRef;
use rustc_hash::FxHashMap;

use super::Simplifier;
use crate::ir::cfg::Predecessor;
use crate::ir::{Block, FunctionKind, Opcode, Value};
use crate::opt::alias;
use crate::opt::edit::{branch_condition, make_jump, set_argument};
use crate::opt::facts::{Bounds, Fact, low_bits};
use crate::opt::loops::induction::{SimpleLoop, argument};

/// What the walk has found out about the way out of a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Unvisited,
    Unreachable,
    AnyEdge,
    /// The `brif` has lost a negation, so its edges must change places.
    Negated,
    Only(u32),
}

/// Edges keep their numbers until the walk ends, so that the graph stays valid.
#[derive(Debug, Default)]
pub(super) struct Branches {
    exits: Vec<Exit>,
    /// A condition's value in the blocks that a block dominates.
    assumed: FxHashMap<Value, (Block, bool)>,
    /// The edges into the current block that may be taken.
    incoming: Vec<Predecessor>,
}

impl Branches {
    pub fn reset(&mut self, blocks: usize) {
        self.exits.clear();
        self.exits.resize(blocks, Exit::Unvisited);
        self.assumed.clear();
    }
}

impl Simplifier<'_> {
    /// Starts on a block, unless nothing leads to it any more.
    pub(super) fn enter(&mut self, block: Block) -> bool {
        let (cfg, branches) = (&self.graph.cfg, &mut self.scratch.branches);
        self.block = block;
        self.level = self.graph.loops.block_depth(block).min(u8::MAX.into()) as u8;
        let Some(dominator) = cfg.immediate_dominator(block) else {
            self.describe_parameters();
            return true;
        };
        let (mut entered, mut returned_to) = (false, false);
        branches.incoming.clear();
        for &from in cfg.predecessors(block) {
            match branches.exits[from.block.index()] {
                Exit::Unreachable => continue,
                Exit::Only(edge) if edge != from.edge => continue,
                Exit::Unvisited => {
                    entered |= !cfg.dominates(block, from.block);
                    returned_to = true;
                }
                _ => entered = true,
            }
            branches.incoming.push(from);
        }
        if !entered || branches.exits[dominator.index()] == Exit::Unreachable {
            branches.exits[block.index()] = Exit::Unreachable;
            return false;
        }
        if returned_to {
            self.scratch.memory.forget();
        }
        let condition = branch_condition(self.func, dominator);
        if let (&[from], Some(condition)) = (cfg.predecessors(block), condition) {
            let negated = self.scratch.branches.exits[dominator.index()] == Exit::Negated;
            let truth = (from.edge == 0) != negated;
            if self.known_truth(condition).is_none() {
                self.scratch.branches.assumed.insert(condition, (block, truth));
            }
        }
        let lanes_part = condition.is_some_and(|condition| self.may_vary(condition));
        for index in 0..self.func.params(block).len() {
            let param = self.func.params(block)[index];
            let value = self.only_argument(param).unwrap_or(param);
            if value == param {
                let fact = if returned_to {
                    self.describe_carried(param)
                } else {
                    self.describe_merged(param, lanes_part)
                };
                self.facts.set(
                    param,
                    self.func[param].ty,
                    Fact { level: self.level, ..fact }.as_term(),
                );
            }
            self.scratch.replacements[param.index()] = value.into();
        }
        true
    }

    /// The value of a condition here, if it is constant or a branch on the way has tested it.
    #[inline]
    pub(super) fn known_truth(&self, condition: Value) -> Option<bool> {
        self.func.constant(condition).map(|bits| bits != 0).or_else(|| {
            let &(block, truth) = self.scratch.branches.assumed.get(&condition)?;
            self.graph.cfg.dominates(block, self.block).then_some(truth)
        })
    }

    fn describe_parameters(&mut self) {
        for index in 0..self.func.params(self.block).len() {
            let param = self.func.params(self.block)[index];
            let (ty, declared) = (self.func[param].ty, self.func.parameters[index]);
            let mut fact = Fact { bounds: Bounds::any(ty), ..Fact::UNKNOWN };
            fact.varies = self.func.attributes.kind != FunctionKind::Kernel && !declared.uniform;
            if ty.is_ptr() && !ty.is_vector() {
                fact.bounds = Bounds::with_zeros(ty, low_bits(declared.align.into()));
                fact.object = alias::parameter_object(self.func, index);
            }
            self.facts.set(param, ty, fact.as_term());
            self.scratch.replacements[param.index()] = param.into();
        }
    }

    /// The one value that every edge gives to the parameter.
    fn only_argument(&mut self, param: Value) -> Option<Value> {
        let (mut only, mut skipped_undef) = (None, false);
        for index in 0..self.scratch.branches.incoming.len() {
            let from = self.scratch.branches.incoming[index];
            let mut value = argument(self.func, from, param);
            if value == param {
                continue;
            }
            if self.scratch.branches.exits[from.block.index()] == Exit::Unvisited {
                value = self.visited(value)?;
            }
            if self.func[value].opcode == Opcode::Undef {
                skipped_undef = true;
            } else if *only.get_or_insert(value) != value {
                return None;
            }
        }
        let Some(only) = only else { return Some(self.undef(self.func[param].ty)) };
        // Where the other edges are gone, the value dominates the block, if not in the graph.
        let in_this_block = self.func.block_of(only) == Some(self.block);
        (!in_this_block && (!skipped_undef || self.is_available(only))).then_some(only)
    }

    /// What stands for an operand further on, if that is settled already.
    fn visited(&mut self, value: Value) -> Option<Value> {
        match self.func[value].opcode {
            Opcode::Constant | Opcode::Undef => Some(self.resolve(value)),
            _ => self.scratch.replacements[value.index()].expand(),
        }
    }

    fn describe_merged(&self, param: Value, lanes_part: bool) -> Fact {
        let incoming = self.scratch.branches.incoming.iter();
        let facts = incoming.map(|&from| *self.facts.of(argument(self.func, from, param)));
        let merged = facts.reduce(|x, y| Fact {
            bounds: x.bounds.union(y.bounds),
            varies: x.varies || y.varies,
            object: if x.object == y.object { x.object } else { 0 },
            ..x
        });
        merged.map_or(Fact::UNKNOWN, |fact| Fact { varies: fact.varies || lanes_part, ..fact })
    }

    /// The fact for a parameter of a loop's header, before the loop is visited.
    fn describe_carried(&self, param: Value) -> Fact {
        let (func, loops) = (&*self.func, &self.graph.loops);
        let mut fact = Fact { bounds: Bounds::any(func[param].ty), ..Fact::UNKNOWN };
        let shape =
            loops.headed_by(self.block).and_then(|id| SimpleLoop::new(&self.graph.cfg, loops, id));
        let Some(shape) = shape.filter(|_| !loops.is_irreducible()) else { return fact };
        let (start, next) =
            (argument(func, shape.entry, param), argument(func, shape.latch, param));
        let outside = |value: Value| match func.constant(value) {
            Some(bits) => Some(Fact {
                bounds: Bounds::exactly(func[value].ty, bits),
                varies: false,
                ..Fact::UNKNOWN
            }),
            None if func.block_of(value).is_some_and(|block| loops.contains(shape.id, block)) => {
                None
            }
            None => {
                let replacement =
                    self.scratch.replacements.get(value.index()).and_then(|entry| entry.expand());
                let known = replacement.or((value == start).then_some(start))?;
                (func[known].opcode != Opcode::Undef).then(|| *self.facts.of(known))
            }
        };
        let first = self.facts.of(start);
        if let Some(count) = shape.count(func, loops, param, |value| Some(outside(value)?.bounds)) {
            return Fact { bounds: count.bounds, ..*first };
        }
        if let &[x, step] = func.operands(next)
            && x == param
            && func[next].opcode.is_pure()
        {
            fact.varies = first.varies || outside(step).is_none_or(|step| step.varies);
            fact.object = if func[next].opcode == Opcode::PtrAdd { first.object } else { 0 };
        }
        fact
    }

    /// Visits the terminator, whose operands are resolved.
    pub(super) fn leave(&mut self, terminator: Value) {
        for edge in 0..self.func.edges(self.block).len() {
            let list = self.func.edges(self.block)[edge].arguments;
            for index in 0..list.len(&self.func.lists) {
                let value = self.resolve(list.as_slice(&self.func.lists)[index]);
                set_argument(self.func, self.block, edge, index, value);
            }
        }
        let mut exit = Exit::AnyEdge;
        if let Some(mut condition) = branch_condition(self.func, self.block) {
            let mut negated = false;
            if let (Opcode::Bxor, &[x, y]) =
                (self.func[condition].opcode, self.func.operands(condition))
                && self.func.constant(y) == Some(1)
            {
                (condition, negated) = (x, true);
                self.func.operands_mut(terminator)[0] = x;
                exit = Exit::Negated;
            }
            let undefined = (self.func[condition].opcode == Opcode::Undef).then_some(false);
            if let Some(truth) = self.known_truth(condition).or(undefined) {
                exit = Exit::Only((truth == negated).into());
            }
        }
        self.scratch.branches.exits[self.block.index()] = exit;
    }

    /// Returns whether the graph has changed.
    pub(super) fn remove_untaken_edges(&mut self) -> bool {
        let mut changed = false;
        for &block in self.graph.cfg.order() {
            match self.scratch.branches.exits[block.index()] {
                Exit::Only(edge) => {
                    make_jump(self.func, block, self.func.edges(block)[edge as usize])
                }
                Exit::Negated => self.func.edges_mut(block).0.swap(0, 1),
                _ => continue,
            }
            changed = true;
        }
        changed
    }
}
