//! Gathers compiled functions and variables into one code object.

use std::ops::Range;

use super::{CodeObject, Options, Statistics};
use crate::ir::{self, AddressSpace, FuncRef, Function, FunctionKind, Global, Module};
use crate::lower::{Interface, Linkage};
use crate::machine::code::{Frame, Scratch};
use crate::machine::finish::Finished;
use crate::machine::regalloc::Allocation;
use crate::object::{
    Argument, Denormals, FunctionCode, Input, Inputs, KernelInfo, Modes, ObjectWriter, Reference,
    ReferenceKind, Resources, SourceLine, Symbol, Variable, Version,
};
use crate::{Result, Target};

/// What the passes report of one function.
pub struct Compiled<'a> {
    pub id: FuncRef,
    pub interface: &'a Interface,
    pub allocation: Allocation,
    pub finished: Finished,
    pub frame: Frame,
    pub instructions: u32,
}

/// What is kept of it until its callees are known.
#[derive(Clone, Default)]
struct Entry {
    /// Its own figures.
    statistics: Statistics,
    inputs: Inputs,
    kernarg_size: u32,
    kernarg_align: u32,
    /// Its parts of [`Linker::arguments`] and [`Linker::callees`].
    arguments: Range<usize>,
    callees: Range<usize>,
    calls_indirectly: bool,
    /// The most registers that it and its callees use, if all of those were compiled before it.
    reach: Option<Registers>,
    /// The deepest that it and its callees make the stack; `None` if that has no known bound.
    stack: Option<u32>,
}

/// Counts of SGPRs, VGPRs and AGPRs.
pub type Registers = [u32; 3];

#[derive(Default)]
pub struct Linker {
    writer: ObjectWriter,
    /// Indexed by function.
    entries: Vec<Entry>,
    arguments: Vec<Argument>,
    callees: Vec<FuncRef>,
    /// The variables to add, some perhaps twice.
    globals: Vec<Global>,
    /// The most registers that any called function so far uses, and the sum of their frames.
    called: Statistics,
}

impl Linker {
    pub fn start(&mut self, module: &Module) {
        self.writer.clear();
        self.entries.clear();
        self.entries.resize(module.functions.len(), Entry::default());
        self.arguments.clear();
        self.callees.clear();
        self.globals.clear();
        self.called = Statistics::default();
    }

    pub fn add_function(
        &mut self,
        func: &Function,
        compiled: Compiled,
        code: &FunctionCode,
        linkage: &Linkage,
    ) -> Result<()> {
        let Compiled { id, interface, allocation, finished, frame, instructions } = compiled;
        let mut inputs = interface.inputs;
        if frame.scratch != Scratch::Absent && (frame.size != 0 || frame.base.is_some()) {
            inputs.insert(Input::ScratchWaveOffset);
        }
        let (first_argument, first_callee) = (self.arguments.len(), self.callees.len());
        self.arguments.extend_from_slice(&interface.arguments);
        self.callees.extend_from_slice(&interface.callees);
        self.globals.extend_from_slice(&interface.globals);
        let statistics = Statistics {
            instructions,
            code_bytes: code.bytes.len() as u32,
            sgprs: allocation.sgprs.max(finished.sgprs),
            vgprs: allocation.vgprs,
            agprs: allocation.agprs,
            sgpr_spills: allocation.spilled_sgprs,
            vgpr_spills: allocation.spilled_vgprs,
            lds_bytes: interface.lds_bytes,
            scratch_bytes: frame.size,
            webs: allocation.webs,
            webs_placed_by_regalloc2: allocation.webs_placed_by_regalloc2,
            ..Statistics::default()
        };
        let exported = func.attributes.kind != FunctionKind::Function;
        if !exported {
            widen(&mut self.called, &statistics);
            self.called.scratch_bytes = self.called.scratch_bytes.saturating_add(frame.size);
        }
        let below = self.reach_of(interface);
        self.entries[id.as_u32() as usize] = Entry {
            reach: below.map(|below| most(below, registers(&statistics))),
            statistics,
            inputs,
            kernarg_size: interface.kernarg_size,
            kernarg_align: interface.kernarg_align,
            arguments: first_argument..self.arguments.len(),
            callees: first_callee..self.callees.len(),
            calls_indirectly: interface.calls_indirectly,
            stack: None,
        };
        let number = linkage.number(ir::Symbol::Function(id));
        self.writer.add_function(Symbol { number, name: &func.name, exported }, code)
    }

    pub fn finish(
        &mut self,
        module: &Module,
        linkage: &Linkage,
        target: &Target,
        options: &Options,
    ) -> Result<CodeObject> {
        let entries = linkage.entry_points();
        self.bound_stacks(entries);
        let kernels = entries.iter().map(|&id| self.add_kernel(id, &module.functions[id], target));
        let mut object =
            CodeObject { kernels: kernels.collect::<Result<_>>()?, ..CodeObject::default() };
        self.add_variables(module, linkage)?;
        if options.keep_listing {
            object.listing = Some(self.writer.listing(target)?);
        }
        self.writer.pad_text(target)?;

        let version = if module.code_object_version == Some(6) { Version::V6 } else { Version::V5 };
        object.ir = options.keep_ir.then(|| module.to_string());
        if options.keep_assembly {
            object.assembly = Some(self.writer.assembly(target, version)?);
        }
        object.bytes =
            match &options.debug_info {
                None => self.writer.finish(target, version)?,
                Some(input) => self.writer.finish_with_lines(target, version, |location| {
                    match module.origin(location) {
                        Some(ir::Origin { file, line, column }) => Some(SourceLine {
                            file: module.files.get(file as usize)?.into(),
                            line,
                            column,
                        }),
                        None if location == 0 || !module.origins.is_empty() => None,
                        None => Some(SourceLine { file: input.into(), line: location, column: 0 }),
                    }
                })?,
            };
        Ok(object)
    }

    /// The most registers that the calls of a function destroy, if that is known by now. An entry
    /// point comes after every function that can be called.
    pub fn destroyed_by_calls(&self, func: &Function, interface: &Interface) -> Option<Registers> {
        let known = self.reach_of(interface);
        let is_entry = func.attributes.kind != FunctionKind::Function;
        known.or(is_entry.then(|| registers(&self.called)))
    }

    fn reach_of(&self, caller: &Interface) -> Option<Registers> {
        let callees = Some(&caller.callees).filter(|_| !caller.calls_indirectly)?;
        callees.iter().try_fold([0; 3], |all, &id| Some(most(all, self.entry(id).reach?)))
    }

    fn entry(&self, id: FuncRef) -> &Entry {
        &self.entries[id.as_u32() as usize]
    }

    /// Finds each function's deepest stack, callees first. One that is part of a cycle finds a
    /// callee's bound still unknown.
    fn bound_stacks(&mut self, functions: &[FuncRef]) {
        let mut is_open = vec![false; if self.callees.is_empty() { 0 } else { self.entries.len() }];
        let mut path = smallvec::SmallVec::<[(FuncRef, usize); 8]>::new();
        for &root in functions {
            path.push((root, self.entry(root).callees.start));
            while let Some((id, next)) = path.pop() {
                let entry = self.entry(id);
                if next < entry.callees.end {
                    let callee = self.callees[next];
                    path.push((id, next + 1));
                    if !std::mem::replace(&mut is_open[callee.as_u32() as usize], true) {
                        path.push((callee, self.entry(callee).callees.start));
                    }
                    continue;
                }
                let mut stacks = self.callees[entry.callees.clone()]
                    .iter()
                    .map(|&callee| self.entry(callee).stack);
                let deepest = stacks.try_fold(0, |deepest, stack| Some(stack?.max(deepest)));
                let stack = deepest.filter(|_| !entry.calls_indirectly);
                let stack = stack.map(|below| below.saturating_add(entry.statistics.scratch_bytes));
                self.entries[id.as_u32() as usize].stack = stack;
            }
        }
    }

    fn add_kernel(&mut self, id: FuncRef, func: &Function, target: &Target) -> Result<Statistics> {
        let (entry, called) = (&self.entries[id.as_u32() as usize], &self.called);
        let mut used = Statistics { name: func.name.clone(), ..entry.statistics };
        if entry.calls_indirectly || !entry.callees.is_empty() {
            widen(&mut used, called);
        }
        used.scratch_bytes =
            entry.stack.unwrap_or(used.scratch_bytes.saturating_add(called.scratch_bytes));
        let attributes = &func.attributes;
        let vgprs = target.combined_vgprs(used.vgprs, used.agprs);
        let sgprs = used.sgprs + target.extra_sgprs(true, used.scratch_bytes != 0);
        used.occupancy =
            target.occupancy(vgprs, sgprs, used.lds_bytes, attributes.workgroup_limit());
        if attributes.kind == FunctionKind::Shader {
            return Ok(used);
        }
        let denormals = |flush| if flush { Denormals::Flush } else { Denormals::Keep };
        let kernel = KernelInfo {
            resources: Resources {
                sgprs: used.sgprs,
                vgprs: used.vgprs,
                agprs: used.agprs,
                lds_bytes: used.lds_bytes,
                scratch_bytes: used.scratch_bytes,
                dynamic_stack: entry.stack.is_none(),
                sgpr_spills: used.sgpr_spills,
                vgpr_spills: used.vgpr_spills,
            },
            inputs: entry.inputs,
            modes: Modes {
                denormals_f32: denormals(attributes.flush_f32_denormals),
                denormals_f16_f64: denormals(attributes.flush_f64_denormals),
                clamp_overflow: attributes.clamp_overflow,
                workgroup_processor: false,
            },
            arguments: &self.arguments[entry.arguments.clone()],
            kernarg_size: entry.kernarg_size,
            kernarg_align: entry.kernarg_align,
            max_workgroup_size: attributes.workgroup_limit(),
            required_workgroup_size: attributes.workgroup_size,
            uniform_workgroups: false,
        };
        self.writer.add_kernel(target, id.as_u32(), &kernel)?;
        Ok(used)
    }

    /// Adds the variables that are exported or used, and those that they point to.
    fn add_variables(&mut self, module: &Module, linkage: &Linkage) -> Result<()> {
        self.globals.retain(|&id| module.globals[id].space != AddressSpace::Workgroup);
        self.globals
            .extend(module.globals.iter().filter(|(_, global)| global.exported).map(|(id, _)| id));
        let mut is_added =
            vec![false; if self.globals.is_empty() { 0 } else { module.globals.len() }];
        while let Some(id) = self.globals.pop() {
            let global = &module.globals[id];
            let was_added = std::mem::replace(&mut is_added[id.as_u32() as usize], true);
            if was_added || global.space == AddressSpace::Workgroup {
                continue;
            }
            let mut references = Vec::new();
            for &ir::Relocation { offset, symbol, addend } in &global.relocations {
                if let ir::Symbol::Global(other) = symbol {
                    self.globals.push(other);
                }
                let (kind, symbol) = (ReferenceKind::Absolute, linkage.number(symbol));
                references.push(Reference { offset: offset as u32, kind, symbol, addend });
            }
            let variable = Variable {
                size: global.bytes,
                align: 1 << global.align,
                mutable: global.space == AddressSpace::Global,
                initializer: &global.initializer,
                references: &references,
            };
            let (number, exported) = (linkage.number(ir::Symbol::Global(id)), global.exported);
            let symbol = Symbol { number, name: &global.name, exported };
            self.writer.add_variable(symbol, &variable).map_err(|e| e.at_line(global.location))?;
        }
        Ok(())
    }
}

/// Makes room in `all` for the registers of a function that runs in the same wave.
fn widen(all: &mut Statistics, other: &Statistics) {
    [all.sgprs, all.vgprs, all.agprs] = most(registers(all), registers(other));
}

fn registers(used: &Statistics) -> Registers {
    [used.sgprs, used.vgprs, used.agprs]
}

fn most(a: Registers, b: Registers) -> Registers {
    std::array::from_fn(|file| a[file].max(b[file]))
}
