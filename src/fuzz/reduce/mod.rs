//! Shrinks a failing program, by changes that keep it valid and deterministic.

mod edit;
mod scaffolding;

use self::edit::{
    delete, drop_unused_symbols, fold, instructions, is_present, narrow, replace,
    replace_by_constant, shows_address, size, tidy, used_functions,
};
use super::check::interpret;
use super::{Checker, Failure, Program, Stage};
use crate::coverage;
use crate::ir::interpret::Certainty;
use crate::ir::{FuncRef, Function, Opcode, Type, Value};

/// How many of the values that an instruction depends on are tried in its place.
const STAND_INS: usize = 4;

/// The instructions after which a changed loop is taken to be endless.
const PATIENCE: u64 = 30_000;

struct Reducer<'a> {
    program: Program,
    /// Whether a smaller program still shows what is wanted.
    keeps: &'a mut dyn FnMut(&Program) -> bool,
}

impl Checker {
    /// A small program that fails as this one does, and how it fails.
    pub fn reduce_failure(&mut self, program: Program, mut failure: Failure) -> (Program, Failure) {
        let small =
            self.reduce(program, |this, program| match this.check(program, failure.stage) {
                Err(same) if same.kind() == failure.kind() => {
                    failure = same;
                    true
                }
                _ => false,
            });
        (small, failure)
    }

    /// A small program that passes and fires a rule, as this one does.
    pub fn reduce_to_rule(&mut self, program: Program, rule: usize, last: Stage) -> Program {
        // A result that nothing specifies would test nothing.
        let is_specified = |program: &Program| {
            let output = interpret(program, &program.module, PATIENCE);
            output.is_ok_and(|data| data.certainty.iter().all(|&it| it == Certainty::Exact))
        };
        let was_specified = is_specified(&program);
        self.reduce(program, |this, program| {
            coverage::take_recent();
            this.check(program, last).is_ok()
                && coverage::take_recent().contains(&rule)
                && (!was_specified || is_specified(program))
        })
    }

    fn reduce(
        &mut self,
        program: Program,
        mut keeps: impl FnMut(&mut Self, &Program) -> bool,
    ) -> Program {
        self.patience = Some(PATIENCE);
        // Text numbers values afresh, which can turn operands round, so that another rule fires.
        // Once a program also shows what is wanted when read back, each smaller one must.
        let mut survives_text = false;
        let small = reduce(program, &mut |program| {
            if !keeps(self, program) {
                return false;
            }
            let mut reread = program.clone();
            let survives = crate::ir::parse(&program.module.to_string(), &mut reread.module)
                .is_ok()
                && keeps(self, &reread);
            survives_text |= survives;
            survives || !survives_text
        });
        self.patience = None;
        small
    }
}

fn reduce(program: Program, keeps: &mut dyn FnMut(&Program) -> bool) -> Program {
    // The clean-up takes only valid functions.
    if crate::ir::verify(&program.module).is_err() {
        return program;
    }
    let mut reducer = Reducer { program, keeps };
    reducer.attempt(|_| {});
    reducer.attempt(|program| program.groups = 1);
    reducer.attempt(|program| program.max_vgprs = None);
    reducer.attempt(|program| program.max_sgprs = None);
    reducer.drop_lanes();
    loop {
        let before = size(&reducer.program);
        reducer.in_chunks(reducer.program.optional.clone(), delete);
        reducer.force_branches();
        for bits in [0, 1] {
            reducer.in_chunks(reducer.program.replaceable.clone(), |func, value| {
                replace_by_constant(func, value, bits);
            });
        }
        reducer.bypass_values();
        reducer.attempt(|program| program.module.functions.values_mut().for_each(fold));
        if size(&reducer.program) >= before {
            break;
        }
    }
    reducer.drop_guards();
    reducer.drop_lanes();
    reducer.drop_other_effects();
    reducer.drop_scaffolding();
    let mut program = reducer.program.clone();
    drop_unused_symbols(&mut program.module);
    reducer.accept(program);
    reducer.program
}

impl Reducer<'_> {
    /// Takes a program if it still shows what is wanted, and says whether it does.
    fn accept(&mut self, program: Program) -> bool {
        (self.keeps)(&program).then(|| self.program = program).is_some()
    }

    fn changed(&self, change: impl FnOnce(&mut Program)) -> Program {
        let mut program = self.program.clone();
        change(&mut program);
        tidy(&mut program);
        program
    }

    fn attempt(&mut self, change: impl FnOnce(&mut Program)) -> bool {
        self.accept(self.changed(change))
    }

    /// Tries a change on many instructions at once, and then on fewer.
    fn in_chunks(
        &mut self,
        mut left: Vec<(FuncRef, Value)>,
        change: impl Fn(&mut Function, Value),
    ) {
        let mut size = left.len();
        while size > 0 && !left.is_empty() {
            for chunk in left.rchunks(size) {
                if chunk.iter().any(|&item| is_present(&self.program.module, item)) {
                    self.attempt(|program| {
                        for &(id, value) in chunk {
                            change(&mut program.module.functions[id], value);
                        }
                    });
                }
            }
            left.retain(|&item| is_present(&self.program.module, item));
            size = size.min(left.len() + 1) / 2;
        }
    }

    fn drop_lanes(&mut self) {
        for width in [1, 2, 4, 33] {
            if width < self.program.workgroup_items() {
                self.attempt(|program| narrow(program, width));
            }
        }
    }

    /// The instructions of the program that pass a test.
    fn find(&self, test: impl Fn(&Function, Value) -> bool) -> Vec<(FuncRef, Value)> {
        let (module, mut found) = (&self.program.module, Vec::new());
        let used = used_functions(module);
        for (id, func) in module.functions.iter().filter(|(id, _)| used[*id]) {
            found.extend(instructions(func).filter(|&it| test(func, it)).map(|inst| (id, inst)));
        }
        found
    }

    /// Makes branches always go one way.
    fn force_branches(&mut self) {
        let chooses = |func: &Function, inst: Value| {
            matches!(func[inst].opcode, Opcode::Brif | Opcode::Switch)
        };
        for (id, branch) in self.find(chooses) {
            let func = &self.program.module.functions[id];
            let Some(block) = func.block_of(branch).filter(|_| chooses(func, branch)) else {
                continue;
            };
            // A `brif` has no cases, and goes one way or the other on 0 and 1.
            let mut cases: Vec<_> =
                func.edges(block).iter().map(|edge| edge.case).chain([1]).collect();
            cases.dedup();
            cases.into_iter().find(|&case| {
                self.attempt(|program| {
                    let func = &mut program.module.functions[id];
                    let ty = func[func.operands(branch)[0]].ty;
                    func.operands_mut(branch)[0] = func.make_constant(ty, case);
                })
            });
        }
    }

    /// Deletes the stores that set memory up, as the interpreter knows what they leave unspecified.
    /// Barriers may go once nothing reads workgroup memory.
    fn drop_other_effects(&mut self) {
        let reads = |func: &Function, inst: Value| {
            func[inst].opcode == Opcode::Load
                && func[func.operands(inst)[0]].ty == Type::PTR_WORKGROUP
        };
        let is_shared = !self.find(reads).is_empty();
        let effects = self.find(|func, inst| match func[inst].opcode {
            Opcode::Barrier | Opcode::Fence => !is_shared,
            opcode => {
                matches!(opcode, Opcode::Store | Opcode::BufferStore | Opcode::ScheduleBarrier)
            }
        });
        self.in_chunks(effects, delete);
    }

    /// Replaces values by earlier ones of their type.
    fn bypass_values(&mut self) {
        for (id, value) in self.program.replaceable.clone().into_iter().rev() {
            let func = &self.program.module.functions[id];
            let (mut found, mut next) = (vec![value], 0);
            while let Some(&inst) = found.get(next).filter(|_| found.len() < 200) {
                let operands = func.operands(inst).iter();
                let new: Vec<_> = operands.filter(|operand| !found.contains(operand)).collect();
                found.extend(new);
                next += 1;
            }
            found.retain(|&other| other != value && func[other].ty == func[value].ty);
            // Floats from outside the pool may be signalling NaNs or inexact.
            let pooled = |other| self.program.replaceable.contains(&(id, other));
            found.retain(|&x| func.block_of(x).is_some() && (func[x].ty.is_int() || pooled(x)));
            found.retain(|&x| !shows_address(func, x));
            for other in found.into_iter().take(STAND_INS) {
                if is_present(&self.program.module, (id, value)) {
                    self.attempt(|program| {
                        replace(&mut program.module.functions[id], value, other)
                    });
                }
            }
        }
    }

    /// Removes selections that keep NaNs and zeros away, as the interpreter can tell whether they
    /// were needed.
    fn drop_guards(&mut self) {
        for id in self.program.module.functions.keys() {
            let count = self.program.module.functions[id].value_count() as u32;
            for value in (0..count).map(Value::from_u32) {
                let func = &self.program.module.functions[id];
                if let (Opcode::Select, &[condition, _, x]) =
                    (func[value].opcode, func.operands(value))
                    && func.block_of(value).is_some()
                    && let &[tested, other] = func.operands(condition)
                    && tested == x
                    && (other == x || func[x].ty.is_int())
                {
                    self.attempt(|program| replace(&mut program.module.functions[id], value, x));
                }
            }
        }
    }
}
