//! Finds the address space behind generic pointers, and computes in that space.

use cranelift_entity::EntityRef;

use super::edit::{insert, make_copy, rewrite, set_argument, terminator};
use super::loops::induction::argument;
use crate::ir::cfg::Cfg;
use crate::ir::{AddressSpace, Block, Flags, Function, FunctionKind, IntCC, Opcode, Type, Value};

/// After this many rounds, the block parameters that are still changing stay generic.
const MOST_ROUNDS: u32 = 8;

/// Where a generic pointer points. `None` until an input that decides it has been seen.
type Guess = Option<AddressSpace>;

fn meet(x: Guess, y: Guess) -> Guess {
    match (x, y) {
        (Some(x), Some(y)) if x != y => Some(AddressSpace::Generic),
        _ => x.or(y),
    }
}

#[derive(Debug, Default)]
pub(super) struct SpaceInference {
    guesses: Vec<Guess>,
}

impl SpaceInference {
    /// Atomics keep their pointers unless `atomics` is set, as their legality depends on the space.
    pub fn run(&mut self, func: &mut Function, cfg: &Cfg, atomics: bool) {
        let mut values = (0..func.value_count()).map(Value::new);
        if !values
            .any(|value| func[value].ty == Type::PTR_GENERIC && func.block_of(value).is_some())
        {
            return;
        }
        self.guesses.clear();
        self.guesses.resize(func.value_count(), None);
        // The host can only pass global memory.
        let in_kernel = func.attributes.kind == FunctionKind::Kernel;
        for &param in
            func.params(func.entry()).iter().filter(|&&param| func[param].ty == Type::PTR_GENERIC)
        {
            self.guesses[param.index()] =
                Some(if in_kernel { AddressSpace::Global } else { AddressSpace::Generic });
        }
        let is_generic = |&param: &Value| func[param].ty == Type::PTR_GENERIC;
        if cfg.order()[1..].iter().any(|&block| func.params(block).iter().any(is_generic)) {
            self.settle_params(func, cfg);
        }
        for &block in cfg.order() {
            self.rewrite_block(func, block, atomics);
        }
    }

    fn settle_params(&mut self, func: &Function, cfg: &Cfg) {
        for round in 0.. {
            for &block in cfg.order() {
                self.guess_params(func, cfg, block, round == MOST_ROUNDS);
                for inst in func.insts(block).filter(|&inst| func[inst].ty == Type::PTR_GENERIC) {
                    self.guesses[inst.index()] = self.guess_result(func, inst);
                }
            }
            if !cfg.order().iter().any(|&block| self.guess_params(func, cfg, block, false)) {
                break;
            }
        }
    }

    fn guess(&self, func: &Function, value: Value) -> Guess {
        match func[value].opcode {
            Opcode::Constant => Some(AddressSpace::Generic),
            _ => self.guesses[value.index()],
        }
    }

    /// Returns whether a guess changed.
    fn guess_params(&mut self, func: &Function, cfg: &Cfg, block: Block, give_up: bool) -> bool {
        let mut changed = false;
        for &param in
            func.params(block).iter().filter(|&&param| func[param].ty == Type::PTR_GENERIC)
        {
            let old = self.guesses[param.index()];
            let arguments = cfg.predecessors(block).iter().map(|&from| match give_up {
                true => Some(AddressSpace::Generic),
                false => self.guess(func, argument(func, from, param)),
            });
            self.guesses[param.index()] = arguments.fold(old, meet);
            changed |= self.guesses[param.index()] != old;
        }
        changed
    }

    fn guess_result(&self, func: &Function, inst: Value) -> Guess {
        match (func[inst].opcode, func.operands(inst)) {
            (Opcode::SpaceCast, &[x]) if func[x].ty != Type::PTR_GENERIC => func[x].ty.space(),
            // Outside its object, a 32-bit pointer may wrap or turn null, unlike a generic one.
            (Opcode::PtrAdd, &[x, _]) if !func[inst].flags.contains(Flags::NSW) => {
                let is_short = |space| Type::ptr(space).bits() == 32;
                self.guess(func, x)
                    .map(|space| if is_short(space) { AddressSpace::Generic } else { space })
            }
            (Opcode::PtrAdd | Opcode::Freeze, &[x, ..]) => self.guess(func, x),
            (Opcode::Select, &[_, x, y]) => meet(self.guess(func, x), self.guess(func, y)),
            (Opcode::Bitcast, &[x])
                if func[x].ty == Type::PTR_GENERIC || self.narrowed(x).is_some() =>
            {
                self.guess(func, x)
            }
            _ => Some(AddressSpace::Generic),
        }
    }

    /// The new type of a pointer that was generic, if it has one.
    #[inline]
    fn narrowed(&self, value: Value) -> Option<Type> {
        let space = (*self.guesses.get(value.index())?)?;
        (space != AddressSpace::Generic).then_some(Type::ptr(space))
    }

    /// The operand as a user at `next` needs it: in this space, or else as it was.
    #[inline]
    fn adapt(&self, func: &mut Function, next: Value, value: Value, wanted: Option<Type>) -> Value {
        match (self.narrowed(value), wanted) {
            (Some(_), None) => insert(func, next, Opcode::SpaceCast, Type::PTR_GENERIC, &[value]),
            // Only what comes from `undef` has no guess.
            (None, Some(ty)) if func[value].ty == Type::PTR_GENERIC => {
                func.make(Opcode::Undef, ty, 0, &[])
            }
            _ => value,
        }
    }

    fn rewrite_block(&mut self, func: &mut Function, block: Block, atomics: bool) {
        for index in 0..func.params(block).len() {
            let param = func.params(block)[index];
            func[param].ty = self.narrowed(param).unwrap_or(func[param].ty);
        }
        let mut next = func.first_inst(block);
        while let Some(inst) = next {
            next = func.next_inst(inst);
            let is_generic = func[inst].ty == Type::PTR_GENERIC;
            if is_generic && self.guesses.get(inst.index()) == Some(&None) {
                self.guesses[inst.index()] = self.guess_result(func, inst);
            }
            if is_generic || func.operands(inst).iter().any(|&x| self.narrowed(x).is_some()) {
                self.rewrite_inst(func, inst, atomics);
            }
        }
        for edge in 0..func.edges(block).len() {
            let data = func.edges(block)[edge];
            for index in 0..func.params(data.target).len() {
                let wanted = self.narrowed(func.params(data.target)[index]);
                let value =
                    self.adapt(func, terminator(func, block), func.arguments(&data)[index], wanted);
                set_argument(func, block, edge, index, value);
            }
        }
    }

    fn rewrite_inst(&self, func: &mut Function, inst: Value, atomics: bool) {
        use Opcode::*;
        let (opcode, result) = (func[inst].opcode, self.narrowed(inst));
        for index in 0..func.operands(inst).len() {
            let operand = func.operands(inst)[index];
            let own = self.narrowed(operand);
            if own.or(result).is_none() {
                continue;
            }
            let writable = own.filter(|&ty| ty != Type::PTR_CONSTANT);
            let wanted = match (opcode, index) {
                (Load, 0) | (Memcpy | Memmove, 1) | (IsInSpace, _) => own,
                (Store, 1) | (Memcpy | Memmove | Memset, 0) => writable,
                (AtomicRmw | AtomicCas, 1) if atomics => writable,
                (SpaceCast, _) if own == Some(func[inst].ty) => own,
                _ => result,
            };
            let operand = self.adapt(func, inst, operand, wanted);
            func.operands_mut(inst)[index] = operand;
        }
        func[inst].ty = result.unwrap_or(func[inst].ty);
        match (opcode, func.operands(inst)) {
            (SpaceCast, &[x]) if func[x].ty == func[inst].ty => make_copy(func, inst, x),
            (PtrAdd, &[base, offset]) if result.is_some_and(|ty| ty.bits() == 32) => {
                let offset = match func.constant(offset) {
                    Some(bits) => func.make_constant(Type::I32, bits),
                    None => insert(func, inst, Ireduce, Type::I32, &[offset]),
                };
                func.set_operands(inst, &[base, offset]);
            }
            (IsInSpace, &[x]) if func[x].ty != Type::PTR_GENERIC => {
                if func[x].ty.space() == Some(func[inst].immediate()) {
                    // A null pointer is in no space.
                    let null = func.make_constant(func[x].ty, u64::MAX);
                    rewrite(func, inst, Icmp, &[x, null]);
                    func[inst].bits = IntCC::Ne as u64;
                } else {
                    let answer = func.make_constant(Type::I1, 0);
                    make_copy(func, inst, answer);
                }
            }
            _ => {}
        }
    }
}
