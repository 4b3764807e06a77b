//! Which values differ between lanes, and which unit computes the rest.

use cranelift_entity::packed_option::PackedOption;

use super::{Flow, NOWHERE, terminator};
use crate::Target;
use crate::ir::{AddressSpace, Function, FunctionKind, Opcode, Traits, Type, Value};
use crate::lower::units::has_scalar_form;
use crate::opt::Facts;

/// Where a value is kept. An `i1` is a lane mask in SGPRs whatever its bank.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Bank {
    /// The same in every lane, and computed by the scalar unit.
    #[default]
    Scalar,
    /// The same in every lane, but computed by the vector unit.
    Vector,
    Divergent,
}

/// What the sweep learns of a value.
#[derive(Clone, Copy, Debug, Default)]
pub struct ValueInfo {
    pub bank: Bank,
    /// How often it is used, up to 255.
    pub uses: u8,
    /// Whether another step uses it.
    pub escapes: bool,
    /// Whether something sign-extends it.
    pub is_sign_extended: bool,
    /// The step that defines it.
    pub position: u32,
    /// Its copy for uses after its divergent loop.
    held: PackedOption<Value>,
}

#[cfg(feature = "sim")]
impl crate::lower::Lowerer {
    /// Whether a value of the function that was lowered last differs between lanes.
    pub fn is_divergent(&self, value: Value) -> bool {
        self.flow.bank(value) == Bank::Divergent
    }
}

impl Flow {
    pub fn value(&self, value: Value) -> &ValueInfo {
        &self.values[value.as_u32() as usize]
    }

    fn value_mut(&mut self, value: Value) -> &mut ValueInfo {
        &mut self.values[value.as_u32() as usize]
    }

    pub fn bank(&self, value: Value) -> Bank {
        self.value(value).bank
    }

    pub(super) fn raise(&mut self, value: Value, bank: Bank) {
        self.value_mut(value).bank = self.bank(value).max(bank);
    }

    pub(super) fn start_values(&mut self, func: &Function) {
        self.values.clear();
        self.values.resize(func.value_count(), ValueInfo::default());
        self.inputs.clear();
        self.held_masks.clear();
        for (index, &param) in func.params(func.entry()).iter().enumerate() {
            let uniform = match func.attributes.kind {
                FunctionKind::Kernel => true,
                FunctionKind::Shader => func.parameters.get(index).is_some_and(|p| p.uniform),
                FunctionKind::Function => false,
            };
            self.raise(param, if uniform { Bank::Scalar } else { Bank::Divergent });
        }
    }

    /// Finds the banks of a step's instructions.
    pub(super) fn classify(
        &mut self,
        func: &mut Function,
        facts: &Facts,
        target: &Target,
        position: u32,
        first_visit: bool,
    ) {
        let block = self.step(position).block;
        func.params(block).iter().for_each(|&param| self.value_mut(param).position = position);
        let mut next = func.first_inst(block);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            let mut bank = Bank::Scalar;
            for index in 0..func.operands(inst).len() {
                let operand = func.operands(inst)[index];
                let seen = self.use_at(func, operand, position, first_visit);
                if seen != operand {
                    func.operands_mut(inst)[index] = seen;
                }
                bank = bank.max(self.bank(seen));
            }
            let opcode = func[inst].opcode;
            if opcode.is(Traits::UNIFORM) {
                bank = Bank::Scalar;
            } else if opcode.is(Traits::DIVERGENT) || reads_private_memory(func, inst) {
                bank = Bank::Divergent;
            } else if bank == Bank::Vector && leaves_floats(func, inst) {
                bank = Bank::Scalar;
            } else if bank == Bank::Scalar && !has_scalar_form(func, facts, target, inst) {
                bank = if leaves_floats(func, inst) { Bank::Scalar } else { Bank::Vector };
            }
            let info = self.value_mut(inst);
            (info.bank, info.position) = (bank, position);
            if first_visit {
                self.note(func, inst);
            }
        }
        for edge in 0..func.edges(block).len() {
            let mut arguments = func.edges(block)[edge].arguments;
            for index in 0..arguments.len(&func.lists) {
                let argument = arguments.as_slice(&func.lists)[index];
                let seen = self.use_at(func, argument, position, first_visit);
                arguments.as_mut_slice(&mut func.lists)[index] = seen;
            }
        }
    }

    fn note(&mut self, func: &Function, inst: Value) {
        match func[inst].opcode {
            Opcode::Sextend => self.value_mut(func.operands(inst)[0]).is_sign_extended = true,
            opcode if crate::lower::inputs::may_need_inputs(opcode) => self.inputs.push(inst),
            _ => {}
        }
    }

    /// The value that stands for `value` at a step: itself, unless that is after its loop and
    /// lanes leave the loop at different times.
    #[inline]
    fn use_at(&mut self, func: &mut Function, value: Value, position: u32, count: bool) -> Value {
        let info = self.value_mut(value);
        info.uses = info.uses.saturating_add(count.into());
        let defined_at = info.position;
        info.escapes |= position != defined_at;
        if position <= self.step(defined_at).divergent_until || func[value].opcode == Opcode::Hold {
            return value;
        }
        self.value(value).held.expand().unwrap_or_else(|| self.hold(func, value))
    }

    #[cold]
    fn hold(&mut self, func: &mut Function, value: Value) -> Value {
        let position = self.value(value).position;
        let hold = func.make(Opcode::Hold, func[value].ty, 0, &[value]);
        func.insert_before(terminator(func, self.step(position).block), hold);
        let info = ValueInfo { bank: Bank::Divergent, uses: u8::MAX, ..ValueInfo::default() };
        self.values.push(ValueInfo { position, ..info });
        let info = self.value_mut(value);
        (info.held, info.uses) = (hold.into(), u8::MAX);
        if func[value].ty.lane() == Type::I1 {
            let mut outside = position;
            while self.step(outside).header != NOWHERE {
                outside = self.step(outside).header - 1;
            }
            self.held_masks.push((outside, hold));
        }
        hold
    }
}

/// Each lane has its own private memory, even at one address.
fn reads_private_memory(func: &Function, inst: Value) -> bool {
    let space = || func[func.operands(inst)[0]].ty.space();
    func[inst].opcode == Opcode::Load
        && matches!(space(), Some(AddressSpace::Private | AddressSpace::Generic))
}

/// A uniform integer that comes from a float, as in a division, goes back to the scalar unit.
fn leaves_floats(func: &Function, inst: Value) -> bool {
    use Opcode::{FcvtToSint, FcvtToSintSat, FcvtToUint, FcvtToUintSat};
    matches!(func[inst].opcode, FcvtToSint | FcvtToUint | FcvtToSintSat | FcvtToUintSat)
}
