//! The changes that the reducer makes to a program, and the clean-up after each.

use cranelift_entity::{PrimaryMap, SecondaryMap};

use crate::fuzz::Program;
use crate::ir::cfg::Cfg;
use crate::ir::{FuncRef, Function, Global, Immediate, Module, Opcode, Value, eval};
use crate::opt::Sweeper;

pub(super) fn is_present(module: &Module, (id, value): (FuncRef, Value)) -> bool {
    module.functions[id].block_of(value).is_some()
}

pub(super) fn size(program: &Program) -> usize {
    program.module.functions.values().map(|func| instructions(func).count()).sum()
}

/// Runs one row of so many work-items. Each keeps its number, and so its own memory.
pub(super) fn narrow(program: &mut Program, width: u32) {
    program.workgroup = [width, 1, 1];
    for func in program.module.functions.values_mut() {
        func.attributes.workgroup_size = func.attributes.workgroup_size.map(|_| [width, 1, 1]);
    }
}

/// Computes what has only constants as operands, so that the rest is easier to read.
pub(super) fn fold(func: &mut Function) {
    for inst in instructions(func).collect::<Vec<_>>() {
        let (ty, mut operands) = (func[inst].ty, [0; 3]);
        let mut known = eval::knows(func[inst].opcode) && !ty.is_vector() && ty.bits() <= 64;
        for (bits, &x) in operands.iter_mut().zip(func.operands(inst)) {
            known &= func.constant(x).is_some();
            *bits = func.constant(x).map_or(0, |bits| eval::widen_constant(func[x].ty, bits));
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

pub(super) fn replace(func: &mut Function, old: Value, new: Value) {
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

pub(super) fn replace_by_constant(func: &mut Function, value: Value, bits: u64) {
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
pub(super) fn delete(func: &mut Function, inst: Value) {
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
pub(super) fn tidy(program: &mut Program) {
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

pub(super) fn instructions(func: &Function) -> impl Iterator<Item = Value> {
    func.blocks().flat_map(|block| func.insts(block))
}

pub(super) fn used_functions(module: &Module) -> SecondaryMap<FuncRef, bool> {
    let (mut used, mut work) = (SecondaryMap::new(), vec![FuncRef::from_u32(0)]);
    while let Some(id) = work.pop() {
        if !std::mem::replace(&mut used[id], true) {
            let func = &module.functions[id];
            work.extend(instructions(func).filter_map(|inst| func.referenced_function(inst)));
        }
    }
    used
}

pub(super) fn drop_unused_symbols(module: &mut Module) {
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

/// Whether a value is worked out from the bits of an address, which differ from device to device.
pub(super) fn shows_address(func: &Function, value: Value) -> bool {
    let (mut seen, mut work) = (SecondaryMap::<Value, bool>::new(), vec![value]);
    while let Some(value) = work.pop() {
        let (opcode, operands) = (func[value].opcode, func.operands(value));
        if opcode == Opcode::Bitcast && func[operands[0]].ty.is_ptr() {
            return true;
        } else if opcode.is_pure() && !std::mem::replace(&mut seen[value], true) {
            work.extend(operands.iter().filter(|&&x| !func[x].ty.is_ptr()));
        }
    }
    false
}
