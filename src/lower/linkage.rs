//! What the functions of a module must agree on.

use super::inputs::{Need, Needs};
use crate::Target;
use crate::ir::{AddressSpace, FuncRef, FunctionKind, Global, Module, Opcode, Symbol};
use crate::target::Features;

/// What lowering needs to know of a variable.
#[derive(Clone, Copy, Debug)]
pub(super) struct Variable {
    pub space: AddressSpace,
    pub bytes: u64,
    pub align: u8,
    pub dynamic: bool,
    /// Whether a called function uses it. In workgroup memory, every kernel that makes calls then
    /// keeps it at one address.
    pub used_by_callee: bool,
}

/// The agreement between the functions of a module.
#[derive(Debug, Default)]
pub struct Linkage {
    /// The entry points, then every function that they can reach.
    functions: Vec<FuncRef>,
    entry_points: usize,
    is_reached: Vec<bool>,
    pub(super) variables: Vec<Variable>,
    /// The variables in workgroup memory that called functions use.
    pub(super) shared: Vec<usize>,
    /// What any called function needs. Every call passes all of it.
    pub(super) callee_needs: Needs,
}

impl Linkage {
    /// Surveys a module whose calls have been inlined as far as they will be.
    pub fn survey(&mut self, module: &Module, target: &Target) {
        self.functions.clear();
        self.is_reached.clear();
        self.is_reached.resize(module.functions.len(), false);
        self.callee_needs = Needs::default();
        self.variables.clear();
        self.shared.clear();
        for global in module.globals.values() {
            let (space, bytes, align) = (global.space, global.bytes, global.align);
            let dynamic = global.dynamic;
            self.variables.push(Variable { space, bytes, align, dynamic, used_by_callee: false });
        }
        for (id, func) in &module.functions {
            if func.attributes.kind != FunctionKind::Function {
                self.reach(id);
            }
        }
        self.entry_points = self.functions.len();
        if self.functions.len() == module.functions.len() {
            return;
        }
        for relocation in module.globals.values().flat_map(|global| &global.relocations) {
            if let Symbol::Function(id) = relocation.symbol {
                self.reach(id);
            }
        }
        let mut next = 0;
        while let Some(&id) = self.functions.get(next) {
            self.scan(module, id, target);
            next += 1;
        }
        // Optimising a function may add a cast to a generic pointer, which needs the apertures.
        if !self.callees().is_empty() && !target.has(Features::APERTURE_REGISTERS) {
            self.callee_needs.insert(Need::HiddenArguments);
        }
    }

    fn scan(&mut self, module: &Module, id: FuncRef, target: &Target) {
        let func = &module.functions[id];
        for inst in func.blocks().flat_map(|block| func.insts(block)) {
            if let Some(callee) = func.referenced_function(inst) {
                self.reach(callee);
            } else if func.attributes.kind != FunctionKind::Function {
                continue;
            } else if let Some(need) = Need::of(func, inst, target) {
                self.callee_needs.insert(need);
            } else if func[inst].opcode == Opcode::GlobalAddr {
                let variable = &mut self.variables[func[inst].bits as usize];
                let is_new = !std::mem::replace(&mut variable.used_by_callee, true);
                if is_new && variable.space == AddressSpace::Workgroup {
                    self.shared.push(func[inst].bits as usize);
                }
                if variable.dynamic {
                    self.callee_needs.insert(Need::DynamicMemory);
                }
            }
        }
    }

    fn reach(&mut self, id: FuncRef) {
        if !std::mem::replace(&mut self.is_reached[id.as_u32() as usize], true) {
            self.functions.push(id);
        }
    }

    /// The kernels and shaders.
    pub fn entry_points(&self) -> &[FuncRef] {
        &self.functions[..self.entry_points]
    }

    /// The functions that they can reach, those that take more calls to reach later.
    pub fn callees(&self) -> &[FuncRef] {
        &self.functions[self.entry_points..]
    }

    /// A symbol's number in the code object.
    pub fn number(&self, symbol: Symbol) -> u32 {
        match symbol {
            Symbol::Function(id) => id.as_u32(),
            Symbol::Global(id) => self.is_reached.len() as u32 + id.as_u32(),
        }
    }

    pub(super) fn variable(&self, id: Global) -> &Variable {
        &self.variables[id.as_u32() as usize]
    }
}
