//! Writes a program as LLVM IR text, so that LLVM can give a second opinion on what it means.

mod arithmetic;
mod memory;
mod wave;

use std::collections::BTreeSet;
use std::fmt::{self, Write};

use cranelift_entity::SecondaryMap;

use super::Program;
use crate::Target;
use crate::ir::cfg::Cfg;
use crate::ir::{
    AddressSpace, Block, FloatCC, FuncRef, Function, FunctionKind, GlobalData, Module, Opcode,
    Type, Value, eval,
};
use crate::target::Generation;

/// The text of one or more programs.
#[derive(Default)]
pub(super) struct Text {
    definitions: String,
    declarations: BTreeSet<String>,
    /// Whether it has an integer wider than the IR's, which only LLVM can read.
    pub has_wide_integers: bool,
}

impl fmt::Display for Text {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "target triple = \"amdgcn-amd-amdhsa\"\n{}", self.definitions)?;
        self.declarations.iter().try_for_each(|declaration| writeln!(f, "{declaration}"))
    }
}

/// A valid module as LLVM IR, unless LLVM has no way to say one of its instructions on the target.
/// Hints are left out.
pub fn llvm_text(module: &Module, target: Target) -> Option<String> {
    let mut text = Text::default();
    text.add_module(module, target, "").map(|()| text.to_string())
}

impl Text {
    /// A program alone, unless LLVM has no way to say one of its instructions on its target.
    pub fn of(program: &Program) -> Option<Self> {
        let mut text = Self::default();
        text.add(program, "").map(|()| text)
    }

    /// Adds a program, with a suffix on each of its symbols.
    pub fn add(&mut self, program: &Program, suffix: &str) -> Option<()> {
        (!program.has_too_much_lds()).then_some(())?;
        self.add_module(&program.module, program.target, suffix)
    }

    fn add_module(&mut self, module: &Module, target: Target, suffix: &str) -> Option<()> {
        module.globals.values().for_each(|global| self.add_global(global, suffix));
        for func in module.functions.values() {
            let (values, body) = Default::default();
            Writer { text: self, module, func, target, suffix, values, body, temporaries: 0 }
                .function()?;
        }
        Some(())
    }

    fn add_global(&mut self, global: &GlobalData, suffix: &str) {
        let padded = global.initializer.iter().chain(std::iter::repeat(&0));
        let length = if global.space == AddressSpace::Workgroup { 0 } else { global.bytes };
        let bytes: String =
            padded.take(length as usize).map(|byte| format!("\\{byte:02X}")).collect();
        let (linkage, kind, initializer) = match global.space {
            _ if global.dynamic => ("external", "global", String::new()),
            AddressSpace::Workgroup => ("internal", "global", "poison".into()),
            AddressSpace::Constant => ("internal", "constant", format!("c\"{bytes}\"")),
            _ => ("internal", "global", format!("c\"{bytes}\"")),
        };
        let GlobalData { name, bytes, .. } = global;
        let (space, align) = (space_number(global.space), 1 << global.align);
        self.definitions += &format!(
            "@{name}{suffix} = {linkage} addrspace({space}) {kind} [{bytes} x i8] {initializer}, \
             align {align}\n"
        );
    }
}

fn space_number(space: AddressSpace) -> u32 {
    [0, 1, 3, 4, 5][space as usize]
}

/// A vector of as many lanes as a type has, or for a scalar the lane alone.
fn shaped(shape: Type, lane: impl fmt::Display) -> String {
    if shape.is_vector() { format!("<{} x {lane}>", shape.lanes()) } else { lane.to_string() }
}

fn spell(ty: Type) -> String {
    match (ty.lane(), ty.space()) {
        (_, Some(space)) => shaped(ty, format_args!("ptr addrspace({})", space_number(space))),
        (Type::F16, _) => shaped(ty, "half"),
        (Type::BF16, _) => shaped(ty, "bfloat"),
        (Type::F32, _) => shaped(ty, "float"),
        (Type::F64, _) => shaped(ty, "double"),
        (lane, _) => shaped(ty, lane),
    }
}

/// A type as part of an intrinsic's name.
fn mangle(ty: Type) -> String {
    match ty.space() {
        Some(space) => format!(".p{}", space_number(space)),
        None if ty.is_vector() => format!(".v{}{}", ty.lanes(), ty.lane()),
        None => format!(".{ty}"),
    }
}

/// An operand. It prints with its type.
#[derive(Clone, Default)]
struct Term {
    ty: Type,
    name: String,
}

impl fmt::Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", spell(self.ty), self.name)
    }
}

/// The constant with these bits in each lane.
fn constant(ty: Type, bits: u64) -> Term {
    let (lane, bits) = (ty.lane(), eval::widen_constant(ty.lane(), bits & ty.lane_mask()));
    let name = match lane {
        Type::F16 => format!("0xH{bits:04X}"),
        Type::BF16 => format!("0xR{bits:04X}"),
        Type::F32 | Type::F64 => format!("0x{:016X}", eval::to_f64(lane, bits).to_bits()),
        _ if lane.is_ptr() => format!("inttoptr ({} {bits} to {})", lane.as_int(), spell(lane)),
        _ => eval::signed(bits, lane.bits()).to_string(),
    };
    Term { ty, name: if ty.is_vector() { format!("splat ({} {name})", spell(lane)) } else { name } }
}

fn word(bits: impl Into<u64>) -> Term {
    constant(Type::I32, bits.into())
}

fn truth(holds: bool) -> Term {
    Term { ty: Type::I1, name: holds.to_string() }
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

/// Several results travel as a structure.
fn result_type(results: &[Type]) -> String {
    match *results {
        [] => "void".into(),
        [only] => spell(only),
        _ => format!("{{{}}}", list(results.iter().map(|&ty| spell(ty)))),
    }
}

/// Writes one function.
struct Writer<'a> {
    text: &'a mut Text,
    module: &'a Module,
    func: &'a Function,
    target: Target,
    suffix: &'a str,
    values: SecondaryMap<Value, Term>,
    /// The instructions of the block at hand.
    body: String,
    temporaries: u32,
}

impl Writer<'_> {
    fn term(&self, value: Value) -> Term {
        let data = &self.func[value];
        match data.opcode {
            Opcode::Constant => constant(data.ty, data.bits),
            Opcode::Undef => Term { ty: data.ty, name: "undef".into() },
            Opcode::Param => Term { ty: data.ty, name: format!("%v{}", value.as_u32()) },
            _ => self.values[value].clone(),
        }
    }

    /// Writes an instruction whose result has any of LLVM's types, and gives the result's name.
    fn named(&mut self, instruction: impl fmt::Display) -> String {
        self.temporaries += 1;
        let name = format!("%t{}", self.temporaries);
        self.emit(Type::VOID, format_args!("{name} = {instruction}"));
        name
    }

    fn emit(&mut self, ty: Type, instruction: impl fmt::Display) -> Term {
        if ty != Type::VOID {
            return Term { ty, name: self.named(instruction) };
        }
        writeln!(self.body, "  {instruction}").expect("a string takes any text");
        Term::default()
    }

    /// The text of a call to an intrinsic. A name that ends in a dot is completed by the types.
    fn call_text(&mut self, result: &str, ty: Type, name: &str, arguments: &[Term]) -> String {
        let mut types: Vec<_> = [ty].into_iter().chain(arguments.iter().map(|it| it.ty)).collect();
        types.retain(|&ty| ty != Type::VOID && name.ends_with('.'));
        let suffixes: String = types.into_iter().map(mangle).collect();
        let head = format!("{result} @llvm.{}{suffixes}", name.trim_end_matches('.'));
        let parameters = list(arguments.iter().map(|argument| spell(argument.ty)));
        self.text.declarations.insert(format!("declare {head}({parameters})"));
        format!("{head}({})", list(arguments))
    }

    fn call(&mut self, ty: Type, name: &str, arguments: &[Term]) -> Term {
        let call = self.call_text(&spell(ty), ty, name, arguments);
        self.emit(ty, format_args!("call {call}"))
    }

    fn binary(&mut self, operation: &str, x: &Term, y: &Term) -> Term {
        self.emit(x.ty, format_args!("{operation} {x}, {}", y.name))
    }

    fn compare(&mut self, operation: &str, x: &Term, y: &Term) -> Term {
        self.emit(x.ty.with_lane(Type::I1), format_args!("{operation} {x}, {}", y.name))
    }

    fn select(&mut self, condition: &Term, x: &Term, y: &Term) -> Term {
        self.emit(x.ty, format_args!("select {condition}, {x}, {y}"))
    }

    fn cast(&mut self, operation: &str, x: &Term, ty: Type) -> Term {
        match x.ty == ty {
            true => x.clone(),
            false => self.emit(ty, format_args!("{operation} {x} to {}", spell(ty))),
        }
    }

    fn lane(&mut self, x: &Term, index: u32) -> Term {
        match x.ty.is_vector() {
            true => self.emit(x.ty.lane(), format_args!("extractelement {x}, i32 {index}")),
            false => x.clone(),
        }
    }

    fn vector(&mut self, ty: Type, lanes: &[Term]) -> Term {
        let insert = |vector, (index, lane)| {
            self.emit(ty, format_args!("insertelement {vector}, {lane}, i32 {index}"))
        };
        match lanes {
            [only] => only.clone(),
            _ => lanes.iter().enumerate().fold(Term { ty, name: "poison".into() }, insert),
        }
    }

    fn function(&mut self) -> Option<()> {
        let (func, mut cfg) = (self.func, Cfg::default());
        (!func.attributes.clamp_overflow).then_some(())?;
        // LLVM 22 passes only 32 bits of each such lane.
        let is_cut = |ty: Type| ty.is_vector() && matches!(ty.lane_bits(), 33..=63 | 65..=127);
        let parameters = func.params(func.entry()).iter().map(|&param| func[param].ty);
        (!parameters.chain(func.results.iter().copied()).any(is_cut)).then_some(())?;
        cfg.compute(func);
        for (slot, data) in &func.stack_slots {
            let (slot, bytes, align) = (slot.as_u32(), data.bytes, 1 << data.align);
            let alloca =
                format!("%slot{slot} = alloca [{bytes} x i8], align {align}, addrspace(5)");
            self.emit(Type::VOID, alloca);
        }
        let mut bodies = Vec::new();
        for &block in cfg.order() {
            for inst in func.insts(block) {
                self.values[inst] = self.instruction(block, inst)?;
            }
            bodies.push(std::mem::take(&mut self.body));
        }
        let mut text = self.header();
        for (&block, body) in cfg.order().iter().zip(bodies) {
            text += &format!("b{}:\n{}{body}", block.as_u32(), self.phis(block, &cfg));
        }
        self.text.definitions += &(text + "}\n");
        Some(())
    }

    fn header(&self) -> String {
        let (func, attributes) = (self.func, self.func.attributes);
        let parameters = func.params(func.entry()).iter().zip(&func.parameters);
        let parameters = list(parameters.map(|(&param, declared)| {
            let Term { ty, name } = self.term(param);
            format!("{}{} {name}", spell(ty), if declared.no_alias { " noalias" } else { "" })
        }));
        let most = attributes.workgroup_limit();
        let least = if attributes.workgroup_size.is_some() { most } else { 1 };
        let is_kernel = attributes.kind == FunctionKind::Kernel;
        let kind = if is_kernel { "amdgpu_kernel" } else { "internal" };
        let [single, double] = [attributes.flush_f32_denormals, attributes.flush_f64_denormals]
            .map(|flushes| if flushes { "preserve-sign,preserve-sign" } else { "ieee,ieee" });
        format!(
            "define {kind} {} @{}{}({parameters}) convergent nounwind{} \
             \"amdgpu-flat-work-group-size\"=\"{least},{most}\" \
             \"denormal-fp-math-f32\"=\"{single}\" \"denormal-fp-math\"=\"{double}\" {{\n",
            result_type(&func.results),
            func.name,
            self.suffix,
            if attributes.no_inline { " noinline" } else { "" },
        )
    }

    /// Each edge has a block of its own, as two may lead to one place with different arguments.
    fn phis(&self, block: Block, cfg: &Cfg) -> String {
        let params = self.func.params(block).iter().filter(|_| block != self.func.entry());
        let phi = |(position, &param): (usize, &Value)| {
            let sources = list(cfg.order().iter().flat_map(|&from| {
                let edges = self.func.edges(from).iter().enumerate();
                edges.filter(|(_, edge)| edge.target == block).map(move |(index, edge)| {
                    let argument = self.term(self.func.arguments(edge)[position]).name;
                    format!("[{argument}, %e{}.{index}]", from.as_u32())
                })
            }));
            let Term { ty, name } = self.term(param);
            format!("  {name} = phi {} {sources}\n", spell(ty))
        };
        params.enumerate().map(phi).collect()
    }

    fn branch(&mut self, block: Block, opcode: Opcode, on: &[Term]) -> Term {
        let edges = self.func.edges(block);
        let label = |index: usize| format!("label %e{}.{index}", block.as_u32());
        let mut text = if opcode == Opcode::Switch {
            let case = |index: usize| {
                format!(" {}, {}", constant(on[0].ty, edges[index].case), label(index))
            };
            let cases: String = (1..edges.len()).map(case).collect();
            format!("switch {}, {} [{cases} ]", on[0], label(0))
        } else {
            format!(
                "br {}",
                list(on.iter().map(Term::to_string).chain((0..edges.len()).map(label)))
            )
        };
        for (index, edge) in edges.iter().enumerate() {
            text +=
                &format!("\ne{}.{index}:\n  br label %b{}", block.as_u32(), edge.target.as_u32());
        }
        self.emit(Type::VOID, text)
    }

    fn function_address(&self, callee: FuncRef) -> Term {
        let name = format!("@{}{}", self.module.functions[callee].name, self.suffix);
        Term { ty: Type::PTR_GENERIC, name }
    }

    fn invoke(&mut self, inst: Value, callee: &Term, arguments: &[Term]) -> Term {
        let func = self.func;
        let following = std::iter::successors(func.next_inst(inst), |&next| func.next_inst(next));
        let results: Vec<_> =
            following.take_while(|&next| func[next].opcode == Opcode::CallResult).collect();
        let ty = result_type(&results.iter().map(|&result| func[result].ty).collect::<Vec<_>>());
        let call = format!("call {ty} {}({}) convergent", callee.name, list(arguments));
        if let [] | [_] = results[..] {
            let result = self.emit(results.first().map_or(Type::VOID, |&it| func[it].ty), call);
            results.iter().for_each(|&only| self.values[only] = result.clone());
            return result;
        }
        let all = self.named(call);
        for (index, &result) in results.iter().enumerate() {
            self.values[result] =
                self.emit(func[result].ty, format_args!("extractvalue {ty} {all}, {index}"));
        }
        Term::default()
    }

    fn give_back(&mut self, results: &[Term]) -> Term {
        let ty = result_type(&self.func.results);
        let value = match results {
            [] => String::new(),
            [only] => only.name.clone(),
            _ => results.iter().enumerate().fold("poison".into(), |all, (index, result)| {
                self.named(format_args!("insertvalue {ty} {all}, {result}, {index}"))
            }),
        };
        self.emit(Type::VOID, format_args!("ret {ty} {value}"))
    }

    /// LLVM 22 moves a large constant in a buffer's offset to where the range check misses it.
    fn adds_much(&self, offset: Value) -> bool {
        let terms = self.func.operands(offset).iter().filter_map(|&x| self.func.constant(x));
        self.func[offset].opcode == Opcode::Iadd && terms.max() > Some(4095)
    }

    /// LLVM 22 makes `x < 0 ? x : 0` a minimum, which lets -0 through.
    fn is_bounded_by_zero(&self, select: Value) -> bool {
        let (func, operands) = (self.func, self.func.operands(select));
        let is_zero = |&x: &Value| {
            func.constant(x).is_some_and(|bits| eval::to_f64(func[x].ty, bits.into()) == 0.0)
        };
        func[operands[0]].opcode == Opcode::Fcmp
            && func[select].ty.is_float()
            && !matches!(func[operands[0]].immediate(), FloatCC::Oeq | FloatCC::Uno)
            && func.operands(operands[0]).iter().any(|x| operands.contains(x))
            && operands[1..].iter().any(is_zero)
    }

    fn is_negative_zero(&self, value: Value) -> bool {
        self.func[value].ty == Type::F16 && self.func.constant(value) == Some(0x8000)
    }

    fn instruction(&mut self, block: Block, inst: Value) -> Option<Term> {
        use Opcode::*;
        let data = self.func[inst];
        let of: Vec<_> = self.func.operands(inst).iter().map(|&x| self.term(x)).collect();
        // Before gfx9, LLVM 22 looks for a callee's apertures at a null address.
        let is_generic = of.iter().any(|x| x.ty.lane() == Type::PTR_GENERIC);
        if (is_generic || data.ty.lane() == Type::PTR_GENERIC)
            && self.func.attributes.kind != FunctionKind::Kernel
            && self.target.generation() < Generation::Gfx9
        {
            return None;
        }
        Some(match data.opcode {
            Jump | Brif | Switch => self.branch(block, data.opcode, &of),
            Return => self.give_back(&of),
            Trap => {
                self.call(Type::VOID, "trap", &[]);
                self.emit(Type::VOID, "unreachable")
            }
            Unreachable => self.emit(Type::VOID, "unreachable"),
            FuncAddr => self.function_address(data.immediate()),
            Call => self.invoke(inst, &self.function_address(data.immediate()), &of),
            CallIndirect => self.invoke(inst, &of[0], &of[1..]),
            CallResult => self.term(inst),
            // LLVM 22 fuses the two by adding 0, which loses the sign of -0.
            Fdemote if self.func[self.func.operands(inst)[0]].opcode == Fmul => return None,
            // It takes a -0 in the high half of a register for 0.
            Vector if self.func.operands(inst)[1..].iter().any(|&x| self.is_negative_zero(x)) => {
                return None;
            }
            Select if self.is_bounded_by_zero(inst) => return None,
            ConstantBufferLoad if self.adds_much(self.func.operands(inst)[1]) => return None,
            _ => (self.arithmetic(data, &of))
                .or_else(|| self.memory(data, &of))
                .or_else(|| self.wave(data, &of))?,
        })
    }
}
