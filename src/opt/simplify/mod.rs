//! The simplifying walk.
//!
//! It visits each instruction once, dominators first. It replaces the operands, folds constants,
//! applies the rules, derives the facts and looks for an equal instruction. Whatever a rule or an
//! expansion builds goes through the same steps before it is used, so nothing needs a second look.

mod address;
mod blocks;
mod classes;
mod division;
mod memory;
mod numbering;
mod rules;
mod vectors;

use cranelift_entity::packed_option::PackedOption;
use cranelift_entity::{EntityRef, PrimaryMap};
use rustc_hash::FxHashMap;
use smallvec::smallvec;

use self::numbering::Key;
use super::edit::Values;
use super::facts::{Bounds, Fact, Facts, is_tracked, low_bits};
use super::{Graph, alias};
use crate::ir::eval::{self, Mode, Operation};
use crate::ir::{
    AddressSpace, Axis, Block, Flags, Function, Global, GlobalData, InstData, IntCC, Opcode,
    Traits, Type, Value,
};
use crate::{Error, Result, Target};

/// Rules are not applied to what is built this many rules deep, which bounds time and stack.
const DEEPEST_RULE: u32 = 8;
/// No target has more workgroup memory.
const WORKGROUP_BYTES: u64 = 1 << 18;

/// The memory of the walk.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    /// What stands for each value that has been visited.
    replacements: Vec<PackedOption<Value>>,
    numbering: numbering::Numbering,
    branches: blocks::Branches,
    memory: memory::Memory,
    addresses: address::Recent,
    /// The operand of each square root that has been expanded.
    radicands: FxHashMap<Value, Value>,
}

/// What a walk does beyond simplifying.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Early,
    /// It also expands what is not legal.
    Final,
}

/// What the function is compiled with.
#[derive(Clone, Copy)]
pub(super) struct Surroundings<'a> {
    pub globals: &'a PrimaryMap<Global, GlobalData>,
    pub target: &'a Target,
    /// The number of the first value that unrolling made.
    pub first_copy: usize,
}

/// A walk in progress, and the means to build simplified instructions where it stands.
pub(crate) struct Simplifier<'a> {
    func: &'a mut Function,
    around: Surroundings<'a>,
    graph: &'a Graph,
    facts: &'a mut Facts,
    scratch: &'a mut Scratch,
    stage: Stage,
    block: Block,
    /// The depth of the loops around the block.
    level: u8,
    /// The instruction before which new ones go.
    cursor: Value,
    rule_depth: u32,
    /// Set while an address is built in its final shape.
    arranging: bool,
    error: Option<Error>,
}

/// Walks a function whose graph is up to date. Returns whether it removed edges.
pub(super) fn run(
    func: &mut Function,
    around: Surroundings<'_>,
    graph: &Graph,
    facts: &mut Facts,
    scratch: &mut Scratch,
    stage: Stage,
) -> Result<bool> {
    facts.reset(func.value_count());
    scratch.replacements.clear();
    scratch.replacements.resize(func.value_count(), None.into());
    scratch.numbering.reset(func.value_count());
    scratch.branches.reset(func.block_count());
    scratch.memory.reset();
    scratch.addresses.reset();
    scratch.radicands.clear();
    let (block, cursor) = (func.entry(), Value::from_u32(0));
    let (level, rule_depth, arranging, error) = (0, 0, false, None);
    let mut walk = Simplifier {
        func,
        around,
        graph,
        facts,
        scratch,
        stage,
        block,
        level,
        cursor,
        rule_depth,
        arranging,
        error,
    };
    for &block in graph.cfg.dominator_order() {
        if walk.enter(block) {
            walk.visit_instructions();
        }
    }
    let changed = walk.remove_untaken_edges();
    walk.error.map_or(Ok(changed), Err)
}

/// Building.
impl Simplifier<'_> {
    #[inline]
    pub(crate) fn func(&self) -> &Function {
        self.func
    }

    #[inline]
    pub(crate) fn target(&self) -> &Target {
        self.around.target
    }

    /// The constant, in every lane of the type.
    pub(crate) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let lane = self.intern(Opcode::Constant, ty.lane(), bits & ty.lane_mask(), None);
        if !ty.is_vector() {
            return lane;
        }
        let lanes: Values = smallvec![lane; ty.lanes() as usize];
        self.build(Opcode::Vector, ty, 0, &lanes, Flags::NONE)
    }

    pub(crate) fn undef(&mut self, ty: Type) -> Value {
        self.intern(Opcode::Undef, ty, 0, None)
    }

    /// A value that equals this instruction, placed before the one being visited.
    pub(crate) fn build(
        &mut self,
        opcode: Opcode,
        ty: Type,
        bits: u64,
        operands: &[Value],
        flags: Flags,
    ) -> Value {
        let inst = self.func.make(opcode, ty, bits, operands);
        (self.func[inst].flags, self.func[inst].location) =
            (flags, self.func[self.cursor].location);
        let value = self.simplify(inst);
        if value == inst {
            self.func.insert_before(self.cursor, inst);
        }
        value
    }

    /// Makes the walk fail at the instruction being visited.
    pub(crate) fn refuse(&mut self, error: Error) {
        let line = self.func[self.cursor].location;
        self.error.get_or_insert_with(|| error.at_line(line).in_function(&self.func.name));
    }

    /// What is known of the values so far.
    #[inline]
    pub(crate) fn facts(&self) -> &Facts {
        self.facts
    }

    /// A guess at whether lanes differ in the value, good only for choosing between right forms.
    #[inline]
    pub(crate) fn may_vary(&self, value: Value) -> bool {
        self.facts.of(value).varies
    }

    fn unary(&mut self, opcode: Opcode, ty: Type, x: Value) -> Value {
        self.build(opcode, ty, 0, &[x], Flags::NONE)
    }

    fn binary(&mut self, opcode: Opcode, x: Value, y: Value) -> Value {
        self.build(opcode, self.func[x].ty, 0, &[x, y], Flags::NONE)
    }

    fn with_constant(&mut self, opcode: Opcode, x: Value, bits: u64) -> Value {
        let y = self.constant(self.func[x].ty.as_int(), bits);
        self.binary(opcode, x, y)
    }
}

/// Visiting.
impl Simplifier<'_> {
    fn visit_instructions(&mut self) {
        let mut next = self.func.first_inst(self.block);
        while let Some(inst) = next {
            (self.cursor, next) = (inst, self.func.next_inst(inst));
            self.resolve_operands(inst);
            if next.is_none() {
                return self.leave(inst);
            }
            let value = self.simplify(inst);
            self.scratch.replacements[inst.index()] = value.into();
            if value != inst {
                self.func.remove(inst);
            }
        }
    }

    #[inline]
    fn resolve_operands(&mut self, inst: Value) {
        let mut operands = self.func.operands_mut(inst);
        for index in 0..operands.len() {
            let operand = operands[index];
            let known = self.scratch.replacements[operand.index()].expand();
            let Some(replacement) = known else {
                let constant = self.resolve(operand);
                operands = self.func.operands_mut(inst);
                operands[index] = constant;
                continue;
            };
            operands[index] = replacement;
        }
    }

    /// What stands for an operand of the original code.
    #[inline]
    fn resolve(&mut self, value: Value) -> Value {
        if let Some(replacement) = self.scratch.replacements[value.index()].expand() {
            return replacement;
        }
        // Everything else was visited before its uses.
        let data = self.func[value];
        let interned = match data.opcode {
            Opcode::Constant | Opcode::Undef => {
                self.intern(data.opcode, data.ty, data.bits, Some(value))
            }
            _ => self.undef(data.ty),
        };
        self.scratch.replacements[value.index()] = interned.into();
        interned
    }

    /// The one constant or `undef` of its kind, which is `candidate` if there is none yet.
    fn intern(&mut self, opcode: Opcode, ty: Type, bits: u64, candidate: Option<Value>) -> Value {
        let slot = self.scratch.numbering.find(self.func, Key { opcode, ty, bits, operands: &[] });
        if let Some(found) = self.scratch.numbering.get(slot) {
            return found;
        }
        let value = candidate.unwrap_or_else(|| self.func.make(opcode, ty, bits, &[]));
        self.scratch.numbering.set(self.func, slot, value);
        let bounds =
            if opcode == Opcode::Undef { Bounds::any(ty) } else { Bounds::exactly(ty, bits) };
        let parts = if opcode == Opcode::Undef { 1 } else { Fact::CONSTANT_PART };
        self.facts.set(value, ty, Fact { bounds, varies: false, parts, ..Fact::UNKNOWN });
        value
    }

    /// The instruction itself, or a value that replaces it.
    fn simplify(&mut self, inst: Value) -> Value {
        let pure = self.func[inst].opcode.is_pure();
        if pure {
            self.order_operands(inst);
            if let Some(folded) = self.fold(inst) {
                return folded;
            }
            if self.func[inst].opcode == Opcode::Imul {
                self.shift_for_product(inst);
            }
        }
        if self.rule_depth < DEEPEST_RULE {
            self.rule_depth += 1;
            let rewritten = self.rewrite(inst);
            self.rule_depth -= 1;
            if let Some(value) = rewritten {
                return value;
            }
        }
        let (fact, ty) = (self.derive(inst, pure), self.func[inst].ty);
        if fact.bounds.low == fact.bounds.high && pure && ty.is_int() {
            return self.constant(ty, fact.bounds.low as u64);
        }
        self.facts.set(inst, ty, fact);
        if self.stage == Stage::Final
            && let Some(value) = self.expand(inst)
        {
            return value;
        }
        if pure { self.number(inst) } else { self.record_effect(inst) }
    }

    #[inline]
    fn rewrite(&mut self, inst: Value) -> Option<Value> {
        match self.func[inst].opcode {
            Opcode::PtrAdd => self.arrange_address(inst),
            Opcode::Load | Opcode::Store | Opcode::AtomicRmw | Opcode::AtomicCas => {
                self.simplify_access(inst)
            }
            Opcode::Vector => self.simplify_vector(inst),
            Opcode::ExtractLane => self.simplify_extract(inst),
            Opcode::InsertLane => self.simplify_insert(inst),
            _ => rules::apply(self, inst),
        }
    }

    #[inline]
    fn expand(&mut self, inst: Value) -> Option<Value> {
        if let Some(value) = self.divide_by_constant(inst) {
            // The expansion's steps hide the range of its result.
            let (ty, mut fact) = (self.func[inst].ty, *self.facts.of(value));
            fact.bounds = fact.bounds.intersection(self.facts.bounds(inst));
            self.facts.set(value, ty, fact);
            return Some(value);
        }
        let value = crate::legalize::expand(self, inst)?;
        if self.func[inst].opcode == Opcode::Sqrt {
            self.scratch.radicands.insert(value, self.func.operands(inst)[0]);
        }
        Some(value)
    }

    /// Puts a constant on the right, and other operands that may be exchanged in a fixed order.
    #[inline]
    fn order_operands(&mut self, inst: Value) {
        let opcode = self.func[inst].opcode;
        let &[x, y] = self.func.operands(inst) else { return };
        let is_constant = |value: Value| self.func[value].opcode == Opcode::Constant;
        if opcode.is(Traits::COMMUTATIVE) && (is_constant(x), x) > (is_constant(y), y) {
            self.func.operands_mut(inst).swap(0, 1);
        } else if opcode == Opcode::Icmp && is_constant(x) {
            self.func.operands_mut(inst).swap(0, 1);
            self.func[inst].bits = IntCC::swapped(self.func[inst].immediate::<IntCC>()) as u64;
        }
    }

    /// Makes a shift of a product with a power of two. Every array index has one, and doing it in
    /// place spares a second visit.
    #[inline]
    fn shift_for_product(&mut self, inst: Value) -> Option<()> {
        let InstData { ty, flags, .. } = self.func[inst];
        let factor = self.func.constant(self.func.operands(inst)[1])?;
        let log = (factor.is_power_of_two() && is_tracked(ty)).then(|| factor.ilog2())?;
        // As a signed factor, the top bit is negative.
        let flags = if log + 1 < ty.bits() { flags } else { flags.common(Flags::NUW) };
        self.func.operands_mut(inst)[1] = self.constant(ty, log.into());
        (self.func[inst].opcode, self.func[inst].flags) = (Opcode::Ishl, flags);
        Some(())
    }

    #[inline]
    fn fold(&mut self, inst: Value) -> Option<Value> {
        let (func, mut operands) = (&*self.func, [0; 3]);
        func.constant(*func.operands(inst).first()?)?;
        let (opcode, ty) = (func[inst].opcode, func[inst].ty);
        // The 8-bit floats differ between targets.
        let portable =
            !matches!(opcode, Opcode::FromByteFloat | Opcode::ToByteFloats | Opcode::Dot);
        if !eval::knows(opcode) || !portable || ty.is_vector() {
            return None;
        }
        for (bits, &operand) in operands.iter_mut().zip(func.operands(inst)) {
            *bits = eval::widen_constant(func[operand].ty, func.constant(operand)?);
        }
        let operation = Operation::of(func, inst, Mode::from(&func.attributes));
        let result = Operation { flags: Flags::NONE, ..operation }.evaluate(operands)?;
        Some(self.constant(ty, eval::narrow_constant(ty, result)?))
    }

    /// An equal instruction that is available here, or else this one.
    #[inline]
    fn number(&mut self, inst: Value) -> Value {
        let (data, numbering) = (self.func[inst], &self.scratch.numbering);
        let slot = numbering.find(self.func, Key::of(self.func, inst));
        if let Some(found) = numbering.get(slot).filter(|&found| self.is_available(found)) {
            self.func[found].flags = self.func[found].flags.common(data.flags);
            return found;
        }
        // In dominator order, what is not available now never will be again.
        self.scratch.numbering.set(self.func, slot, inst);
        inst
    }

    /// Whether a value that has been visited can be used here.
    #[inline]
    fn is_available(&self, value: Value) -> bool {
        (self.func.block_of(value))
            .is_none_or(|block| block == self.block || self.graph.cfg.dominates(block, self.block))
    }

    /// The instruction's fact. Also gives it the flags that the facts prove.
    #[inline]
    fn derive(&mut self, inst: Value, pure: bool) -> Fact {
        use Opcode::*;
        let (opcode, ty) = (self.func[inst].opcode, self.func[inst].ty);
        let mut fact = Fact { varies: opcode.is(Traits::DIVERGENT), ..Fact::UNKNOWN };
        let mut parts = 0;
        for &operand in self.func.operands(inst) {
            let known = self.facts.of(operand);
            fact.varies |= known.varies;
            fact.level = fact.level.max(known.level);
            parts |= known.parts;
        }
        fact.varies &= !opcode.is(Traits::UNIFORM);
        fact.level = if pure { fact.level.min(self.level) } else { self.level };
        fact.parts = fact.part();
        if !is_tracked(ty) {
            return fact;
        }
        let (bounds, proven) = self.facts.derive(self.func, inst);
        let flags = self.func[inst].flags.with(proven);
        (fact.bounds, self.func[inst].flags) = (bounds, flags);
        match (opcode, self.func.operands(inst)) {
            (Iadd | Isub | Uextend | Sextend, _) => fact.parts = parts,
            (Bor, _) if flags.contains(Flags::DISJOINT) => fact.parts = parts,
            (Imul | Ishl, &[x, y]) if self.func.constant(y).is_some() => {
                fact.parts = self.facts.of(x).parts;
            }
            (PtrAdd | SpaceCast | Freeze, &[x, ..]) => fact.object = self.facts.of(x).object,
            (Select, &[_, x, y]) if self.facts.of(x).object == self.facts.of(y).object => {
                fact.object = self.facts.of(x).object;
            }
            (Load, &[address]) => fact.varies |= self.func[address].ty == Type::PTR_PRIVATE,
            (_, []) => self.describe_input(inst, &mut fact),
            _ => {}
        }
        fact
    }

    /// What the launch and the declarations say of an instruction without operands.
    fn describe_input(&self, inst: Value, fact: &mut Fact) {
        let (data, attributes) = (&self.func[inst], &self.func.attributes);
        let aligned = |align: u8| low_bits(align.into());
        let size = || match attributes.workgroup_size {
            Some(size) => size[data.immediate::<Axis>() as usize],
            None => attributes.workgroup_limit(),
        };
        let (zeros, limit) = match data.opcode {
            Opcode::WorkitemId => (0, size().saturating_sub(1).into()),
            Opcode::WorkgroupSize => (0, size().into()),
            Opcode::LaneId => (0, (self.target().wave_size() - 1).into()),
            Opcode::ArgumentsAddr | Opcode::DispatchAddr => (aligned(4), u64::MAX),
            Opcode::HiddenArgumentsAddr => (aligned(3), u64::MAX),
            Opcode::StackAddr => {
                fact.object = alias::slot_object(data.immediate());
                (
                    aligned(self.func.stack_slots[data.immediate()].align),
                    crate::ir::limits::STACK_BYTES << 4,
                )
            }
            Opcode::GlobalAddr => {
                let global = &self.around.globals[data.immediate()];
                fact.object = alias::global_object(data.immediate(), global);
                let in_workgroup = global.space == AddressSpace::Workgroup;
                (aligned(global.align), if in_workgroup { WORKGROUP_BYTES } else { u64::MAX })
            }
            _ => return,
        };
        fact.bounds = Bounds::up_to(data.ty, zeros, limit);
    }
}
