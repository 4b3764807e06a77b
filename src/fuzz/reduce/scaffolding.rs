//! Takes away what the generator builds around a fault: tables, indices, guards and attributes.
//! The values that they gave become arguments, so that the filetest reads as if written by hand.

use super::Reducer;
use super::edit::{instructions, replace, shows_address, size};
use crate::fuzz::check::interpret;
use crate::fuzz::{Input, Program};
use crate::ir::{
    Access, Axis, Flags, FuncRef, Function, Immediate, Opcode, Parameter, Type, Value,
};
use crate::opt::Optimizer;

/// A larger program stays hard to read whatever is done, and each try on it is slow.
const MOST_INSTRUCTIONS: usize = 200;

fn kernel_of(program: &mut Program) -> &mut Function {
    &mut program.module.functions[FuncRef::from_u32(0)]
}

impl Reducer<'_> {
    pub(super) fn drop_scaffolding(&mut self) {
        self.attempt(|program| program.perturbation = None);
        self.attempt(|program| {
            let attributes = &mut kernel_of(program).attributes;
            (attributes.workgroup_size, attributes.max_workgroup_size) = (None, None);
        });
        self.attempt(|program| kernel_of(program).parameters[0] = Parameter::default());
        self.attempt(|program| kernel_of(program).attributes.min_waves = None);
        self.attempt(inline_calls);
        if size(&self.program) > MOST_INSTRUCTIONS {
            return;
        }
        if let threads @ 2.. = self.program.threads() {
            (0..threads).find(|&thread| self.attempt(|program| keep_one_thread(program, thread)));
        }
        if self.program.threads() == 1 {
            self.attempt(store_at_start);
        }
        if self.program.threads() == self.program.workgroup[0] {
            self.pass_values_in();
        }
        for (id, inst) in self.find(|func, inst| func[inst].flags != Flags::NONE) {
            self.attempt(|program| program.module.functions[id][inst].flags = Flags::NONE);
        }
        self.attempt(drop_unused_parameters);
    }

    /// Tries an argument in the place of each value, from the last one back.
    fn pass_values_in(&mut self) {
        let kernel = kernel_of(&mut self.program);
        for value in instructions(kernel).collect::<Vec<_>>().into_iter().rev() {
            let kernel = kernel_of(&mut self.program);
            let (ty, is_load) = (kernel[value].ty, kernel[value].opcode == Opcode::Load);
            let is_index = match (kernel[value].opcode, kernel.operands(value)) {
                (Opcode::Uextend, &[x]) => kernel[x].opcode == Opcode::WorkitemId,
                (opcode, _) => opcode == Opcode::WorkitemId,
            };
            if kernel.block_of(value).is_none()
                || ty.bits() < 8
                || ty.is_ptr()
                || is_index
                || shows_address(kernel, value)
            {
                continue;
            }
            let Some(bytes) = self.held_by(value) else { continue };
            let first = bytes[..ty.bytes() as usize].to_vec();
            let is_plain = !ty.is_vector() && matches!(ty.bits(), 8 | 16 | 32 | 64);
            let uniform = is_plain.then_some(Input::Value(ty, first));
            for input in uniform.into_iter().chain([Input::Array(ty, bytes)]) {
                let program = self.changed(|program| pass_in(program, value, input));
                // Loads share their addresses, so the gain shows only once the last has gone.
                if (is_load || size(&program) < size(&self.program)) && self.accept(program) {
                    break;
                }
            }
        }
    }

    /// The bytes of a value of the kernel, as each work-item last computes it.
    fn held_by(&self, value: Value) -> Option<Vec<u8>> {
        let mut probe = self.program.clone();
        let (threads, start) = (probe.threads(), probe.output_bytes);
        let kernel = kernel_of(&mut probe);
        let (ty, end) = (kernel[value].ty, kernel.terminator(kernel.block_of(value)?)?);
        let address = own_element(kernel, kernel.params(kernel.entry())[0], ty, threads);
        let access = Access { offset: start as i32, ..Access::default() };
        let store = kernel.make(Opcode::Store, Type::VOID, access.to_bits(), &[value, address]);
        kernel.insert_before(end, store);
        probe.output_bytes += ty.bytes() * threads;
        let output = interpret(&probe, &probe.module, super::PATIENCE).ok()?;
        Some(output.bytes[start as usize..].to_vec())
    }
}

fn inline_calls(program: &mut Program) {
    program.module.functions.values_mut().for_each(|func| func.attributes.no_inline = false);
    Optimizer::default().run_module(&mut program.module);
}

/// Runs one work-item, which takes itself for another.
fn keep_one_thread(program: &mut Program, thread: u32) {
    (program.workgroup, program.groups) = ([1; 3], 1);
    for func in program.module.functions.values_mut() {
        func.attributes.workgroup_size = None;
        for inst in instructions(func).collect::<Vec<_>>() {
            if func[inst].opcode == Opcode::WorkitemId && func[inst].immediate::<Axis>() == Axis::X
            {
                let (id, number) =
                    (func.duplicate(inst), func.make_constant(Type::I32, thread.into()));
                func.insert_before(inst, id);
                (func[inst].opcode, func[inst].bits) = (Opcode::Iadd, 0);
                func.set_operands(inst, &[id, number]);
            }
        }
    }
}

/// Puts the results of a single work-item side by side, and cuts the output down to them.
fn store_at_start(program: &mut Program) {
    let (kernel, mut end) = (kernel_of(program), 0u32);
    let output = kernel.params(kernel.entry())[0];
    for inst in instructions(kernel).collect::<Vec<_>>() {
        if let (Opcode::Store, &[value, address]) = (kernel[inst].opcode, kernel.operands(inst))
            && kernel[address].ty == Type::PTR_GLOBAL
        {
            let access: Access = kernel[inst].immediate();
            let start = end.next_multiple_of(1 << access.align);
            end = start + kernel[value].ty.bytes();
            kernel[inst].bits = Access { offset: start as i32, ..access }.to_bits();
            kernel.operands_mut(inst)[1] = output;
        }
    }
    // A spare word shows a store that writes too much.
    program.output_bytes = end + 4;
}

/// Adds an argument, which takes the place of a value.
fn pass_in(program: &mut Program, value: Value, input: Input) {
    let (threads, kernel) = (program.threads(), kernel_of(program));
    kernel.parameters.push(Parameter::default());
    let given = match input {
        Input::Value(ty, _) => kernel.append_param(kernel.entry(), ty),
        Input::Array(ty, _) => {
            let array = kernel.append_param(kernel.entry(), Type::PTR_GLOBAL);
            let address = own_element(kernel, array, ty, threads);
            let align = Access::of(ty).align.min(ty.bytes().trailing_zeros() as u8);
            at_entry(kernel, Opcode::Load, ty, Access { align, ..Access::default() }, &[address])
        }
    };
    replace(kernel, value, given);
    program.inputs.push(input);
}

/// The address of the work-item's element of an array.
fn own_element(kernel: &mut Function, array: Value, ty: Type, threads: u32) -> Value {
    let mut offset = at_entry(kernel, Opcode::WorkitemId, Type::I32, Axis::X, &[]);
    // A single work-item has the number 0, but the compiler does not know.
    if threads > 1 {
        let stride = kernel.make_constant(Type::I32, ty.bytes().into());
        offset = at_entry(kernel, Opcode::Imul, Type::I32, 0u32, &[offset, stride]);
    }
    let offset = at_entry(kernel, Opcode::Uextend, Type::I64, 0u32, &[offset]);
    at_entry(kernel, Opcode::PtrAdd, Type::PTR_GLOBAL, 0u32, &[array, offset])
}

/// An instruction as early as its operands allow. If the same is there already, that is moved up.
fn at_entry(
    func: &mut Function,
    opcode: Opcode,
    ty: Type,
    immediate: impl Immediate,
    operands: &[Value],
) -> Value {
    let (entry, bits) = (func.entry(), immediate.to_bits());
    let is_same = |&inst: &Value| {
        let data = &func[inst];
        (data.opcode, data.ty, data.bits, func.operands(inst)) == (opcode, ty, bits, operands)
    };
    let found = func.insts(entry).find(is_same);
    found.into_iter().for_each(|inst| func.remove(inst));
    let inst = found.unwrap_or_else(|| func.make(opcode, ty, bits, operands));
    let latest = func.insts(entry).filter(|inst| operands.contains(inst)).last();
    let next = latest.map_or(func.first_inst(entry), |latest| func.next_inst(latest));
    func.insert_before(next.expect("the entry has a terminator"), inst);
    inst
}

fn drop_unused_parameters(program: &mut Program) {
    let kernel = kernel_of(program);
    let edges = kernel.blocks().flat_map(|block| kernel.edges(block));
    let used: Vec<Value> = (instructions(kernel).flat_map(|inst| kernel.operands(inst)))
        .chain(edges.flat_map(|edge| kernel.arguments(edge)))
        .copied()
        .collect();
    let params = kernel.params(kernel.entry()).to_vec();
    kernel.retain_params(kernel.entry(), |param| param == params[0] || used.contains(&param));
    for position in (1..params.len()).rev().filter(|&at| !used.contains(&params[at])) {
        kernel_of(program).parameters.remove(position);
        program.inputs.remove(position - 1);
    }
}
