//! Joins two like operations on `f16`, `i16` or `f32` into one packed operation.
//!
//! Trees of pairs grow from two lanes of a vector, or two parameters of a block, towards their
//! operands, and are kept if they save more than packing their leaves takes. Then operations on
//! both lanes of a pair that exists anyway are joined too.
//!
//! Two operations are joined only if they are in one *stretch*, which no effect that needs either
//! divides, and at one depth within it. So neither depends on the other, even through other pairs.

mod rebuild;

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHashMap;

use super::facts::Facts;
use super::loops::induction::argument;
use crate::Target;
use crate::ir::cfg::Cfg;
use crate::ir::{Flags, Function, Opcode, Traits, Type, Value};
use crate::isa::Op;

/// How often each candidate may be tried, on average. This keeps the search linear.
const MOST_TRIES: usize = 8;

type Lanes = [Value; 2];

#[derive(Clone, Copy, Debug, Default)]
struct Node {
    /// 0 unless it is a candidate or depends on one.
    stretch: u32,
    depth: u32,
    /// The other lane of its pair.
    mate: PackedOption<Value>,
    is_candidate: bool,
    /// It is a product that a sum would absorb.
    fuses: bool,
    /// It has been made a lane of a pair of registers.
    is_gathered: bool,
    is_searched: bool,
}

#[derive(Clone, Copy, Debug)]
struct Pair {
    lanes: Lanes,
    /// The second lane's first two operands change places.
    crossed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Pairer {
    nodes: Vec<Node>,
    candidates: Vec<Value>,
    /// Each with the instructions that pairing it saves in packing.
    seeds: Vec<(Lanes, i64)>,
    pairs: Vec<Pair>,
    work: Vec<Lanes>,
    gathered: Vec<Value>,
    tries: usize,
    /// The first candidate with each opcode and these sources of its operands.
    waiting: FxHashMap<(Opcode, [(u32, u32); 3]), Value>,
    rebuilder: rebuild::Rebuilder,
}

/// What a search reads.
#[derive(Clone, Copy)]
struct Scene<'a> {
    func: &'a Function,
    cfg: &'a Cfg,
    facts: &'a Facts,
}

/// The vector, and the pair of lanes within it, that a value is taken from.
fn source(func: &Function, value: Value) -> Option<(u32, u32)> {
    match (func[value].opcode, func.operands(value)) {
        (Opcode::ExtractLane, &[vector, lane]) => {
            Some((vector.as_u32(), func.constant(lane)? as u32 / 2))
        }
        _ => None,
    }
}

/// What both lanes negate. A packed instruction does that for free.
fn negated(func: &Function, lanes: Lanes) -> Option<Lanes> {
    let both = lanes.iter().all(|&lane| func[lane].opcode == Opcode::Fneg);
    both.then(|| lanes.map(|lane| func.operands(lane)[0]))
}

/// The operands of a pair's two instructions, matched up.
fn operand_lanes(func: &Function, pair: Pair) -> impl Iterator<Item = Lanes> {
    let [low, high] = pair.lanes.map(|lane| func.operands(lane));
    (0..low.len()).map(move |at| [low[at], high[if pair.crossed && at < 2 { 1 - at } else { at }]])
}

impl Pairer {
    /// Leaves dead code. Returns whether it joined anything.
    pub fn run(&mut self, func: &mut Function, cfg: &Cfg, facts: &Facts, target: &Target) -> bool {
        let (halves, singles) = (Op::VPkFmaF16.exists_on(target), Op::VPkFmaF32.exists_on(target));
        let packs = |ty: Type| match ty {
            Type::F16 | Type::I16 => halves,
            _ => singles && ty == Type::F32,
        };
        let mut values = (0..func.value_count()).map(Value::new);
        if !values.any(|value| packs(func[value].ty) && has_packed_form(func, value)) {
            return false;
        }
        let scene = Scene { func, cfg, facts };
        self.survey(scene, packs, Op::SAddF32.exists_on(target));
        self.pairs.clear();
        self.tries = MOST_TRIES * (self.candidates.len() + self.seeds.len());
        let mut next = 0;
        while let Some(&(lanes, saving)) = self.seeds.get(next) {
            self.grow(scene, lanes, saving);
            next += 1;
        }
        self.pair_users(scene);
        if !self.pairs.is_empty() {
            self.rebuilder.run(func, cfg, &self.pairs);
        }
        !self.pairs.is_empty()
    }

    #[inline]
    fn node(&self, value: Value) -> &Node {
        &self.nodes[value.index()]
    }

    /// Finds the candidates, their stretches and depths, and the seeds.
    fn survey(
        &mut self,
        Scene { func, cfg, facts }: Scene<'_>,
        packs: impl Fn(Type) -> bool,
        scalar_floats: bool,
    ) {
        self.nodes.clear();
        self.nodes.resize(func.value_count(), Node::default());
        self.candidates.clear();
        self.seeds.clear();
        let mut stretch = 0;
        for &block in cfg.order() {
            stretch += 1;
            for inst in func.insts(block) {
                let (opcode, ty, operands) =
                    (func[inst].opcode, func[inst].ty, func.operands(inst));
                let inputs = operands.iter().map(|&operand| self.node(operand));
                let depth =
                    inputs.filter(|node| node.stretch == stretch).map(|node| node.depth).max();
                if !opcode.is_pure() {
                    stretch += u32::from(depth.is_some() || opcode == Opcode::ScheduleBarrier);
                    continue;
                }
                let packable = packs(ty) && has_packed_form(func, inst);
                if packable && matches!(opcode, Opcode::Fadd | Opcode::Fsub) {
                    self.note_fusion(func, inst);
                }
                // The scalar unit has no packed operations, and mixed ones widen halves for free.
                let is_candidate = packable
                    && (facts.of(inst).varies || ty.is_float() && !scalar_floats)
                    && !operands.iter().any(|&x| func[x].opcode == Opcode::Fpromote);
                if is_candidate {
                    self.candidates.push(inst);
                } else if opcode == Opcode::Vector && packs(ty.lane()) {
                    let saving = i64::from(ty.lane_bits() == 16);
                    self.seeds.extend(operands.chunks_exact(2).map(|x| ([x[0], x[1]], saving)));
                }
                if is_candidate || depth.is_some() {
                    let node = &mut self.nodes[inst.index()];
                    (node.stretch, node.depth) = (stretch, depth.unwrap_or(0) + 1);
                    node.is_candidate = is_candidate;
                }
            }
        }
        for &block in &cfg.order()[1..] {
            let mut low = None;
            for &param in func.params(block).iter().filter(|&&param| packs(func[param].ty)) {
                // Packing the result of a guarded load would mean waiting for it there.
                let is_loaded = |&from| func[argument(func, from, param)].opcode.is(Traits::READS);
                if cfg.predecessors(block).iter().any(is_loaded) {
                    continue;
                }
                self.nodes[param.index()].is_candidate = true;
                match low.take() {
                    Some(low) => self.seeds.push(([low, param], 0)),
                    None => low = Some(param),
                }
            }
        }
    }

    fn note_fusion(&mut self, func: &Function, sum: Value) {
        let contracts = |value: Value| func[value].flags.contains(Flags::CONTRACT);
        let is_product = |&&x: &&Value| func[x].opcode == Opcode::Fmul && contracts(x);
        if let Some(product) = func.operands(sum).iter().rev().find(is_product) {
            self.nodes[product.index()].fuses |= contracts(sum);
        }
    }

    /// Whether a packed instruction can read the two as they are.
    fn is_at_hand(&self, func: &Function, [x, y]: Lanes) -> bool {
        x == y
            || self.node(x).mate.expand() == Some(y)
            || func.constant(x).is_some() && func.constant(y).is_some()
            || source(func, x).is_some_and(|from| source(func, y) == Some(from))
    }

    fn can_pair(&self, func: &Function, [x, y]: Lanes) -> bool {
        let (low, high) = (self.node(x), self.node(y));
        let alike = x != y && func[x].opcode == func[y].opcode && func[x].ty == func[y].ty;
        let placed_alike = match func[x].opcode {
            Opcode::Param => func.block_of(x) == func.block_of(y),
            _ => (low.stretch, low.depth) == (high.stretch, high.depth),
        };
        let are_free = [low, high].iter().all(|node| node.is_candidate && node.mate.is_none());
        alike && placed_alike && are_free
    }

    /// How well two values suit being lanes of one operand, looking this many levels further.
    fn affinity(&self, func: &Function, lanes: Lanes, levels: u32) -> u32 {
        let lanes = negated(func, lanes).unwrap_or(lanes);
        if self.is_at_hand(func, lanes) {
            8
        } else if !self.can_pair(func, lanes) {
            u32::from(func[lanes[0]].opcode == func[lanes[1]].opcode)
        } else if levels == 0 {
            4
        } else {
            4 + self.orient(func, lanes, levels - 1).1 / 4
        }
    }

    /// The better way to match the operands of two instructions, and its affinity.
    fn orient(&self, func: &Function, lanes: Lanes, levels: u32) -> (Pair, u32) {
        let score = |crossed| {
            let pair = Pair { lanes, crossed };
            (pair, operand_lanes(func, pair).map(|x| self.affinity(func, x, levels)).sum::<u32>())
        };
        let (opcode, straight) = (func[lanes[0]].opcode, score(false));
        let commutes =
            opcode.is(Traits::COMMUTATIVE) || matches!(opcode, Opcode::Fma | Opcode::Fmuladd);
        let crossed = (commutes && straight.1 < 16).then(|| score(true));
        crossed.filter(|crossed| crossed.1 > straight.1).unwrap_or(straight)
    }

    fn add_pair(&mut self, pair: Pair) {
        let [x, y] = pair.lanes;
        (self.nodes[x.index()].mate, self.nodes[y.index()].mate) = (y.into(), x.into());
        self.pairs.push(pair);
    }

    /// Pairs two values and as many of their operands as can be, if that pays.
    fn grow(&mut self, Scene { func, cfg, facts }: Scene<'_>, seed: Lanes, saving: i64) {
        if !self.can_pair(func, seed) {
            return self.search_operands(func, seed);
        }
        let weight = |[x, y]: Lanes| 1 << (3 * facts.of(x).level.max(facts.of(y).level).min(6));
        let (start, mut gain) = (self.pairs.len(), saving * weight(seed));
        self.gathered.clear();
        self.work.push(seed);
        while let Some(lanes) = self.work.pop() {
            let lanes = negated(func, lanes).unwrap_or(lanes);
            if self.is_at_hand(func, lanes) {
                continue;
            }
            if self.tries == 0 || !self.can_pair(func, lanes) {
                gain -= self.gather(func, lanes) * weight(lanes);
                self.search_operands(func, lanes);
                continue;
            }
            self.tries -= 1;
            let (pair, opcode) = (self.orient(func, lanes, 1).0, func[lanes[0]].opcode);
            self.add_pair(pair);
            self.work.extend(operand_lanes(func, pair));
            if let (Opcode::Param, Some(block)) = (opcode, func.block_of(lanes[0])) {
                let edges = cfg.predecessors(block).iter();
                self.tries = self.tries.saturating_sub(edges.len());
                self.work.extend(edges.map(|&from| lanes.map(|x| argument(func, from, x))));
            } else if !self.node(lanes[0]).fuses {
                gain += weight(lanes);
            }
        }
        // A product alone would no longer be absorbed.
        gain -= if self.node(seed[0]).fuses { weight(seed) } else { 0 };
        if gain <= 0 {
            for lane in self.pairs.drain(start..).flat_map(|pair| pair.lanes) {
                self.nodes[lane.index()].mate = None.into();
            }
            self.gathered.iter().for_each(|lane| self.nodes[lane.index()].is_gathered = false);
        }
    }

    /// The instructions that it takes to pack two values. What was packed before is taken to be
    /// at hand, as it is mostly the same two again.
    fn gather(&mut self, func: &Function, lanes: Lanes) -> i64 {
        let lost_fusions = lanes.iter().filter(|&&lane| self.node(lane).fuses).count() as i64;
        if lanes.iter().all(|&lane| self.node(lane).is_gathered) {
            return lost_fusions;
        }
        // A result of its own can be computed straight into a pair of registers.
        let must_move = |&&lane: &&Value| {
            let node = self.node(lane);
            let is_fixed = matches!(func[lane].opcode, Opcode::ExtractLane | Opcode::Constant);
            is_fixed || node.is_gathered || node.mate.is_some()
        };
        let moves = match func[lanes[0]].ty {
            Type::F32 => lanes.iter().filter(must_move).count() as i64,
            _ => 1,
        };
        for lane in lanes {
            if !std::mem::replace(&mut self.nodes[lane.index()].is_gathered, true) {
                self.gathered.push(lane);
            }
        }
        moves + lost_fusions
    }

    /// Makes seeds of the operands of like instructions that have no packed form.
    fn search_operands(&mut self, func: &Function, lanes: Lanes) {
        let ([x, y], node) = (lanes, self.node(lanes[0]));
        let alike = x != y
            && func[x].opcode == func[y].opcode
            && func.operands(x).len() == func.operands(y).len();
        if alike && node.stretch != 0 && !node.is_searched && node.mate.is_none() {
            self.nodes[x.index()].is_searched = true;
            let operands = operand_lanes(func, Pair { lanes, crossed: false });
            let like_typed = operands.filter(|&[x, y]| func[x].ty == func[y].ty && x != y);
            let instructions = like_typed.filter(|&[x, _]| func[x].opcode != Opcode::Param);
            self.seeds.extend(instructions.map(|lanes| (lanes, 0)));
        }
    }

    /// Pairs operations whose operands are all at hand.
    fn pair_users(&mut self, Scene { func, .. }: Scene<'_>) {
        self.waiting.clear();
        for index in 0..self.candidates.len() {
            let inst = self.candidates[index];
            let operands = func.operands(inst);
            let loses_fusion = |&x: &Value| self.node(x).fuses && self.node(x).mate.is_none();
            if self.node(inst).mate.is_some()
                || loses_fusion(&inst)
                || operands.iter().any(loses_fusion)
            {
                continue;
            }
            let mut sources = [(0, 0); 3];
            for (key, &operand) in sources.iter_mut().zip(operands) {
                let first =
                    self.node(operand).mate.expand().map_or(operand, |mate| mate.min(operand));
                *key = source(func, operand).unwrap_or((first.as_u32(), u32::MAX));
            }
            let crosses = func[inst].opcode.is(Traits::COMMUTATIVE) && sources[0] > sources[1];
            sources.swap(0, usize::from(crosses));
            let earlier = self.waiting.insert((func[inst].opcode, sources), inst);
            if let Some(lanes) = earlier.map(|x| [x, inst]).filter(|&x| self.can_pair(func, x)) {
                self.add_pair(self.orient(func, lanes, 0).0);
            }
        }
    }
}

/// Whether the operation can be packed, if its type can.
#[inline]
fn has_packed_form(func: &Function, inst: Value) -> bool {
    use Opcode::*;
    match func[inst].opcode {
        Fadd | Fsub | Fmul | Fma | Fmuladd | Iadd | Isub | Imul => true,
        Ishl | Ushr | Sshr | Smin | Smax | Umin | Umax => true,
        Fmin | Fmax => func[inst].ty == Type::F16,
        _ => false,
    }
}
