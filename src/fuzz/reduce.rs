//! Shrinks a failing program, by changes that keep it valid and deterministic.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use super::{Checker, Failure, Program, Stage};
use crate::coverage;
use crate::ir::cfg::Cfg;
use crate::ir::{FuncRef, Function, Global, Immediate, Module, Opcode, Type, Value, eval};
use crate::opt::Sweeper;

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
        self.reduce(program, |this, program| {
            coverage::take_recent();
            this.check(program, last).is_ok() && coverage::take_recent().contains(&rule)
        })
    }

    fn reduce(
        &mut self,
        program: Program,
        mut keeps: impl FnMut(&mut Self, &Program) -> bool,
    ) -> Program {
        self.patience = Some(PATIENCE);
        let small = reduce(program, &mut |program| keeps(self, program));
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
    let mut program = reducer.program.clone();
    drop_unused_symbols(&mut program.module);
    reducer.accept(program);
    reducer.program
}

impl Reducer<'_> {
    fn accept(&mut self, program: Program) {
        if (self.keeps)(&program) {
            self.program = program;
        }
    }

    fn attempt(&mut self, change: impl FnOnce(&mut Program)) {
        let mut program = self.program.clone();
        change(&mut program);
        tidy(&mut program);
        self.accept(program);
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
        for (id, branch) in self.find(|func, inst| func[inst].opcode == Opcode::Brif) {
            for holds in [0, 1] {
                let func = &self.program.module.functions[id];
                if func[branch].opcode == Opcode::Brif && func.block_of(branch).is_some() {
                    self.attempt(|program| {
                        let func = &mut program.module.functions[id];
                        func.operands_mut(branch)[0] = func.make_constant(Type::I1, holds);
                    });
                }
            }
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

fn is_present(module: &Module, (id, value): (FuncRef, Value)) -> bool {
    module.functions[id].block_of(value).is_some()
}

fn size(program: &Program) -> usize {
    program.module.functions.values().map(|func| instructions(func).count()).sum()
}

/// Runs one row of so many work-items. Each keeps its number, and so its own memory.
fn narrow(program: &mut Program, width: u32) {
    program.workgroup = [width, 1, 1];
    for func in program.module.functions.values_mut() {
        func.attributes.workgroup_size = func.attributes.workgroup_size.map(|_| [width, 1, 1]);
    }
}

/// Computes what has only constants as operands, so that the rest is easier to read.
fn fold(func: &mut Function) {
    for inst in instructions(func).collect::<Vec<_>>() {
        let (ty, mut operands) = (func[inst].ty, [0; 3]);
        let mut known = eval::knows(func[inst].opcode) && !ty.is_vector() && ty.bits() <= 64;
        for (bits, &x) in operands.iter_mut().zip(func.operands(inst)) {
            known &= func.constant(x).is_some();
            *bits = eval::widen_constant(func[x].ty, func[x].bits);
        }
        let operation = eval::Operation::of(func, inst, (&func.attributes).into());
        if let (Opcode::Select, &[condition, x, y]) = (func[inst].opcode, func.operands(inst))
            && let Some(holds) = func.constant(condition)
        {
            replace(func, inst, if holds != 0 { x } else { y });
        } else if known && let Some(bits) = operation.evaluate(operands) {
            let constant = func.make_constant(ty, bits as u64);
            replace(func, inst, constant);
        }
    }
}

fn replace(func: &mut Function, old: Value, new: Value) {
    let swap =
        |values: &mut [Value]| values.iter_mut().filter(|x| **x == old).for_each(|x| *x = new);
    for inst in (0..func.value_count() as u32).map(Value::from_u32) {
        swap(func.operands_mut(inst));
    }
    for block in func.blocks() {
        let (edges, lists) = func.edges_mut(block);
        edges.iter_mut().for_each(|edge| swap(edge.arguments.as_mut_slice(lists)));
    }
}

fn replace_by_constant(func: &mut Function, value: Value, bits: u64) {
    let (ty, entry) = (func[value].ty, func.entry());
    let bits = if ty.is_float() { eval::from_f64(ty.lane(), bits as f64) as u64 } else { bits };
    let mut constant = func.make_constant(ty.lane(), bits);
    if let Some(first) = func.first_inst(entry).filter(|_| ty.is_vector()) {
        constant = func.make(Opcode::Vector, ty, 0, &vec![constant; ty.lanes() as usize]);
        func.insert_before(first, constant);
    }
    replace(func, value, constant);
}

/// Deletes an effect, and the results of a call.
fn delete(func: &mut Function, inst: Value) {
    let following = std::iter::successors(func.next_inst(inst), |&next| func.next_inst(next));
    let results: Vec<_> =
        following.take_while(|&next| func[next].opcode == Opcode::CallResult).collect();
    for value in results.into_iter().chain([inst]) {
        if func[value].ty.bits() > 0 {
            replace_by_constant(func, value, 0);
        }
        func.remove(value);
    }
}

/// Takes branches on constants, merges blocks and removes what is dead.
fn tidy(program: &mut Program) {
    let (mut cfg, mut sweeper) = (Cfg::default(), Sweeper::default());
    let used = used_functions(&program.module);
    for (id, func) in &mut program.module.functions {
        if !used[id] {
            continue;
        }
        take_known_branches(func);
        cfg.compute(func);
        merge_blocks(func, &cfg);
        cfg.compute(func);
        for block in func.blocks().filter(|&block| !cfg.is_reachable(block)) {
            func.retain_params(block, |_| false);
            func.set_edges(block, &[]);
            while let Some(inst) = func.first_inst(block) {
                func.remove(inst);
            }
        }
        sweeper.run(func, &cfg);
        let stores = program.initializers.iter().filter(|(owner, _)| *owner == id).map(|it| it.1);
        drop_unread(func, &cfg, &stores.collect::<Vec<_>>());
        sweeper.run(func, &cfg);
    }
    let module = &program.module;
    let used = used_functions(module);
    for list in [&mut program.replaceable, &mut program.optional] {
        list.retain(|&item| used[item.0] && is_present(module, item));
    }
}

fn take_known_branches(func: &mut Function) {
    for block in func.blocks() {
        let (Some(branch), edges @ [first, rest @ ..]) =
            (func.terminator(block), func.edges(block))
        else {
            continue;
        };
        let Some(known) = func.operands(branch).first().and_then(|&on| func.constant(on)) else {
            continue;
        };
        let taken = match func[branch].opcode {
            Opcode::Brif => edges[usize::from(known == 0)],
            _ => *rest.iter().find(|edge| edge.case == known).unwrap_or(first),
        };
        func[branch].opcode = Opcode::Jump;
        func.set_operands(branch, &[]);
        func.set_edges(block, &[taken]);
    }
}

fn merge_blocks(func: &mut Function, cfg: &Cfg) {
    for &block in cfg.order() {
        while let &[edge] = func.edges(block)
            && let ([_], Some(jump)) = (cfg.predecessors(edge.target), func.terminator(block))
        {
            let params = func.params(edge.target).to_vec();
            for (param, argument) in params.into_iter().zip(func.arguments(&edge).to_vec()) {
                replace(func, param, argument);
            }
            func.remove(jump);
            while let Some(inst) = func.first_inst(edge.target) {
                func.remove(inst);
                func.append(block, inst);
            }
            let edges = func.edges(edge.target).to_vec();
            func.set_edges(edge.target, &[]);
            func.set_edges(block, &edges);
        }
    }
}

/// Deletes those of the stores whose address nothing else uses.
fn drop_unread(func: &mut Function, cfg: &Cfg, stores: &[Value]) {
    let mut used = SecondaryMap::<Value, bool>::new();
    for &block in cfg.order() {
        let others = func.insts(block).filter(|inst| !stores.contains(inst));
        let arguments = func.edges(block).iter().flat_map(|edge| func.arguments(edge));
        others.flat_map(|inst| func.operands(inst)).chain(arguments).for_each(|&x| used[x] = true);
    }
    for &store in stores {
        if !used[func.operands(store)[1]] {
            func.remove(store);
        }
    }
}

fn instructions(func: &Function) -> impl Iterator<Item = Value> {
    func.blocks().flat_map(|block| func.insts(block))
}

fn used_functions(module: &Module) -> SecondaryMap<FuncRef, bool> {
    let (mut used, mut work) = (SecondaryMap::new(), vec![FuncRef::from_u32(0)]);
    while let Some(id) = work.pop() {
        if !std::mem::replace(&mut used[id], true) {
            let func = &module.functions[id];
            work.extend(instructions(func).filter_map(|inst| func.referenced_function(inst)));
        }
    }
    used
}

fn drop_unused_symbols(module: &mut Module) {
    let used = used_functions(module);
    let number = |id: FuncRef| (0..id.as_u32()).filter(|&it| used[FuncRef::from_u32(it)]).count();
    let (mut globals, mut renamed) =
        (PrimaryMap::new(), SecondaryMap::<Global, Option<Global>>::new());
    let functions = std::mem::take(&mut module.functions).into_iter();
    for (_, mut func) in functions.filter(|(id, _)| used[*id]) {
        let insts: Vec<_> = instructions(&func).collect();
        if !insts.iter().any(|&inst| func[inst].opcode == Opcode::StackAddr) {
            func.stack_slots.clear();
        }
        for inst in insts {
            if let Some(callee) = func.referenced_function(inst) {
                func[inst].bits = number(callee) as u64;
            } else if func[inst].opcode == Opcode::GlobalAddr {
                let old = func[inst].immediate();
                let new =
                    renamed[old].get_or_insert_with(|| globals.push(module.globals[old].clone()));
                func[inst].bits = new.to_bits();
            }
        }
        module.functions.push(func);
    }
    module.globals = globals;
}
