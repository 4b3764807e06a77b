//! Builds the packed operations. The old ones become extractions of their lanes.

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;

use super::{Lanes, Pair, negated, operand_lanes};
use crate::ir::cfg::Cfg;
use crate::ir::{Block, Function, Opcode, Type, Value};
use crate::opt::edit::{Values, insert, push_argument, retain_params, rewrite, terminator};
use crate::opt::loops::induction::argument;

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    /// The packed value of which it is a lane, and whether the high one.
    packed: PackedOption<Value>,
    is_high: bool,
    /// It is out of its block, until its operands are back.
    is_out: bool,
    /// The instructions that wait for it, as a linked list.
    first_waiting: PackedOption<Value>,
    next_waiting: PackedOption<Value>,
}

#[derive(Debug, Default)]
pub(super) struct Rebuilder {
    nodes: Vec<Node>,
    vectors: FxHashMap<(Lanes, Block), Value>,
    /// The blocks that have pairs.
    blocks: Vec<Block>,
    order: Vec<Value>,
    ready: Vec<Value>,
}

fn pair_type(func: &Function, lane: Value) -> Type {
    Type::F16X2.with_lane(func[lane].ty)
}

fn home(func: &Function, value: Value) -> Block {
    func.block_of(value).expect("only what is in a block is paired")
}

impl Rebuilder {
    pub fn run(&mut self, func: &mut Function, cfg: &Cfg, pairs: &[Pair]) {
        self.nodes.clear();
        self.nodes.resize(func.value_count(), Node::default());
        self.vectors.clear();
        self.blocks.clear();
        for &Pair { lanes: [low, high], .. } in pairs {
            let (block, ty) = (home(func, low), pair_type(func, low));
            let packed = match func[low].opcode {
                Opcode::Param => func.append_param(block, ty),
                opcode => insert(func, low, opcode, ty, &[]),
            };
            func[packed].flags = func[low].flags.common(func[high].flags);
            self.nodes[low.index()].packed = packed.into();
            self.nodes[high.index()] = Node { is_high: true, ..self.nodes[low.index()] };
            self.blocks.push(block);
        }
        for &pair in pairs {
            self.give_operands(func, cfg, pair);
        }
        self.blocks.sort_unstable();
        self.blocks.dedup();
        self.nodes.resize(func.value_count() + 2, Node::default());
        let indices = [0, 1].map(|lane| func.make_constant(Type::I32, lane));
        for index in 0..self.blocks.len() {
            self.rebuild_block(func, cfg, self.blocks[index], indices);
        }
    }

    fn give_operands(&mut self, func: &mut Function, cfg: &Cfg, pair: Pair) {
        let Some(packed) = self.nodes[pair.lanes[0].index()].packed.expand() else { return };
        let block = home(func, packed);
        if func[packed].opcode == Opcode::Param {
            for &from in cfg.predecessors(block) {
                let lanes = pair.lanes.map(|param| argument(func, from, param));
                let value = self.pack(func, from.block, lanes);
                self.blocks.push(from.block);
                push_argument(func, from.block, from.edge as usize, value);
            }
            return;
        }
        let lanes: smallvec::SmallVec<[Lanes; 3]> = operand_lanes(func, pair).collect();
        let operands: Values = lanes.iter().map(|&lanes| self.pack(func, block, lanes)).collect();
        func.set_operands(packed, &operands);
    }

    /// The two as one value in a block. The block is put in order later.
    fn pack(&mut self, func: &mut Function, block: Block, lanes: Lanes) -> Value {
        if let Some(&known) = self.vectors.get(&(lanes, block)) {
            return known;
        }
        let (ty, plain) = (pair_type(func, lanes[0]), negated(func, lanes).unwrap_or(lanes));
        let next = func.first_inst(block).unwrap_or_else(|| terminator(func, block));
        let [low, high] = plain.map(|lane| self.nodes[lane.index()]);
        let in_order = low.packed == high.packed && !low.is_high && high.is_high;
        let mut packed = match low.packed.expand().filter(|_| in_order) {
            Some(packed) if plain == lanes => return packed,
            Some(packed) => packed,
            None => insert(func, next, Opcode::Vector, ty, &plain),
        };
        if plain != lanes {
            packed = insert(func, next, Opcode::Fneg, ty, &[packed]);
        }
        self.vectors.insert((lanes, block), packed);
        packed
    }

    /// Makes the extractions, and moves each instruction down until its operands precede it.
    fn rebuild_block(&mut self, func: &mut Function, cfg: &Cfg, block: Block, indices: Lanes) {
        let is_paired = |value: Value| self.nodes[value.index()].packed.is_some();
        self.order.clear();
        self.order.extend(func.params(block).iter().filter(|&&param| is_paired(param)));
        if !self.order.is_empty() {
            retain_params(func, cfg, block, |param| !is_paired(param));
        }
        self.order.extend(func.insts(block));
        for &inst in &self.order {
            func.remove(inst);
            let node = &mut self.nodes[inst.index()];
            node.is_out = true;
            if let Some(packed) = node.packed.expand() {
                let index = indices[usize::from(node.is_high)];
                rewrite(func, inst, Opcode::ExtractLane, &[packed, index]);
            }
        }
        for index in 0..self.order.len() {
            self.offer(func, block, self.order[index]);
            // Nothing may come between a call and its results.
            let next = self.order.get(index + 1);
            if next.is_none_or(|&next| func[next].opcode != Opcode::CallResult) {
                while let Some(inst) = self.ready.pop() {
                    self.offer(func, block, inst);
                }
            }
        }
    }

    /// Appends the instruction and readies those that wait for it, unless it must wait itself.
    fn offer(&mut self, func: &mut Function, block: Block, inst: Value) {
        let missing = func.operands(inst).iter().find(|x| self.nodes[x.index()].is_out);
        if let Some(operand) = missing {
            let first = &mut self.nodes[operand.index()].first_waiting;
            self.nodes[inst.index()].next_waiting = std::mem::replace(first, inst.into());
            return;
        }
        func.append(block, inst);
        self.nodes[inst.index()].is_out = false;
        let first = self.nodes[inst.index()].first_waiting.expand();
        let waiting = std::iter::successors(first, |x| self.nodes[x.index()].next_waiting.expand());
        self.ready.extend(waiting);
    }
}
