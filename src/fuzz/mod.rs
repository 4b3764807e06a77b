//! Differential fuzzing: random kernels run on the interpreter, and compiled on the simulator.

mod check;
mod generate;
mod llc;
mod llvm;
mod reduce;
pub mod targets;

use std::fmt;

use arbitrary::Unstructured;

pub use self::check::{Checker, Failure, Stage, capture_panics};
pub use self::generate::generate;
pub use self::llc::Llc;
pub use self::llvm::llvm_text;
use crate::Target;
use crate::ir::{AddressSpace, Flags, FuncRef, InstData, Literal, Module, Opcode, Type, Value};
use crate::target::{PROCESSORS, Setting};

/// More random bytes than the largest program uses.
const BYTES_PER_PROGRAM: usize = 1 << 15;

/// What a program is made for.
#[derive(Clone, Copy, Debug)]
pub struct Bias<'a> {
    pub target: Target,
    /// Operations to favour.
    pub opcodes: &'a [Opcode],
    /// A rule to aim at, by its position in [`crate::coverage::RULES`].
    pub rule: Option<usize>,
    /// Whether it should be short of registers.
    pub crowded: bool,
}

impl From<Target> for Bias<'_> {
    fn from(target: Target) -> Self {
        Self { target, opcodes: &[], rule: None, crowded: false }
    }
}

/// The target that a number stands for, with either size of wave. With none given to choose from,
/// each design is as likely as any other, and so is each value of a setting such as `xnack`.
pub fn numbered_target(number: u64, given: &[Target]) -> Target {
    let mut random = fastrand::Rng::with_seed(!number);
    let target = random.choice(given).copied().unwrap_or_else(|| {
        let mut designs: Vec<_> = PROCESSORS.iter().map(|processor| processor.isa).collect();
        designs.sort();
        designs.dedup();
        let design = random.choice(designs);
        let family: Vec<_> = PROCESSORS.iter().filter(|it| Some(it.isa) == design).collect();
        let plain = Target::new(family[random.usize(..family.len())]);
        let mut id = plain.to_string();
        for (name, setting) in [("sramecc", plain.sramecc()), ("xnack", plain.xnack())] {
            if let (Setting::Any, Some(sign)) = (setting, ['+', '-'].get(random.usize(..3))) {
                id += &format!(":{name}{sign}");
            }
        }
        id.parse().unwrap_or(plain)
    });
    target.with_wave_size(64).ok().filter(|_| random.u32(..3) == 0).unwrap_or(target)
}

/// An argument after the output, with its bytes.
#[derive(Clone, Debug)]
enum Input {
    Value(Type, Vec<u8>),
    /// A buffer that is only read, and the type of its elements.
    Array(Type, Vec<u8>),
}

impl Input {
    fn of(ty: Type, bits: u128) -> Self {
        Self::Value(ty, bits.to_le_bytes()[..ty.bytes() as usize].to_vec())
    }
}

/// As in a `run` line.
impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (Self::Value(ty, bytes) | Self::Array(ty, bytes)) = self;
        let ty = if matches!(ty.lane_bits(), 16 | 32 | 64) { ty.lane() } else { Type::I8 };
        let literal = |bytes: &[u8]| {
            let bits = bytes.iter().rfold(0, |bits, &byte| bits << 8 | u64::from(byte));
            Literal { ty, bits }.to_string()
        };
        let elements =
            bytes.chunks(ty.bytes() as usize).map(literal).collect::<Vec<_>>().join(", ");
        match self {
            Self::Value(..) => f.write_str(&elements),
            Self::Array(..) => write!(f, "{ty}[{elements}]"),
        }
    }
}

/// A kernel with all that is needed to compile and run it.
///
/// Its arguments are a zeroed output buffer and some inputs.
#[derive(Clone, Debug)]
pub struct Program {
    pub module: Module,
    pub target: Target,
    pub max_vgprs: Option<u32>,
    pub max_sgprs: Option<u32>,
    pub workgroup: [u32; 3],
    pub groups: u32,
    pub output_bytes: u32,
    /// The size of the dynamic workgroup memory.
    pub dynamic_bytes: u32,
    /// The first input as generated: a number that the compiler cannot know.
    seed: u32,
    inputs: Vec<Input>,
    /// The seed by which approximate instructions err.
    perturbation: Option<u64>,
    /// Values that any other of their type may replace.
    replaceable: Vec<(FuncRef, Value)>,
    /// Effects that may be deleted.
    optional: Vec<(FuncRef, Value)>,
    /// Stores that may be deleted once nothing else uses their address.
    initializers: Vec<(FuncRef, Value)>,
}

impl Program {
    /// The kernel's name.
    pub const KERNEL: &str = "test";

    fn new(target: Target) -> Self {
        Self {
            module: Module::default(),
            target,
            max_vgprs: None,
            max_sgprs: None,
            workgroup: [1; 3],
            groups: 1,
            output_bytes: 0,
            dynamic_bytes: 0,
            seed: 0,
            inputs: Vec::new(),
            perturbation: None,
            replaceable: Vec::new(),
            optional: Vec::new(),
            initializers: Vec::new(),
        }
    }

    /// The program that a number stands for.
    pub fn numbered(number: u64, bias: Bias<'_>) -> Self {
        let mut bytes = vec![0; BYTES_PER_PROGRAM];
        fastrand::Rng::with_seed(number).fill(&mut bytes);
        generate(&mut Unstructured::new(&bytes), bias)
    }

    /// The program that a number stands for among those that can be written as LLVM IR.
    pub fn numbered_for_llvm(number: u64, bias: Bias<'_>) -> Self {
        let mut numbers = fastrand::Rng::with_seed(number);
        loop {
            let program = Self::numbered(numbers.u64(..), bias);
            if llvm::Text::of(&program).is_some() {
                return program;
            }
        }
    }

    /// Whether the compiler may refuse it.
    fn has_too_much_lds(&self) -> bool {
        let shared = self.module.globals.values().filter(|it| it.space == AddressSpace::Workgroup);
        shared.map(|global| global.bytes).sum::<u64>() > self.target.lds_size().into()
    }

    /// Whether it asks for an approximation in `f64`. Once perturbed, that is never exact.
    fn approximates_doubles(&self) -> bool {
        let is_approximate = |data: &InstData| {
            use Opcode::*;
            let asks = matches!(data.opcode, RcpApprox | RsqApprox | SqrtApprox);
            data.ty.lane() == Type::F64 && (asks || data.flags.contains(Flags::APPROXIMATE))
        };
        self.module.functions.values().any(|func| {
            let mut insts = func.blocks().flat_map(|block| func.insts(block));
            insts.any(|inst| is_approximate(&func[inst]))
        })
    }

    fn workgroup_items(&self) -> u32 {
        self.workgroup.iter().product()
    }

    fn threads(&self) -> u32 {
        self.workgroup_items() * self.groups
    }

    /// The program as a filetest that goes as far as a stage.
    pub fn filetest(&self, last: Stage) -> String {
        let Self { module, target, groups, workgroup: [x, y, z], .. } = self;
        let test = if last <= Stage::Optimizer { "optimize" } else { "run" };
        let budgets = [("vgprs", self.max_vgprs), ("sgprs", self.max_sgprs)];
        let budgets: String = budgets
            .iter()
            .filter_map(|&(file, most)| Some(format!(" max_{file}={}", most?)))
            .collect();
        let arguments: String = self.inputs.iter().map(|input| format!(", {input}")).collect();
        let dynamic = Some(self.dynamic_bytes).filter(|&bytes| bytes > 0);
        let dynamic = dynamic.map_or(String::new(), |bytes| format!(" dynamic={bytes}"));
        let perturb = self.perturbation.filter(|_| last >= Stage::Device);
        let perturb = perturb.map_or(String::new(), |seed| format!(" perturb={seed}"));
        let (lanes, words) = (target.wave_size(), self.output_bytes.div_ceil(4));
        let head = match llvm::Text::of(self).filter(|_| last >= Stage::Importer) {
            Some(text) => format!("; test: run\n; target: {target} wave{lanes}{budgets}\n{text}"),
            None => format!("test {test}\ntarget {target} wave{lanes}{budgets}\n\n{module}"),
        };
        format!(
            "{head}\
             ; run: %{}(out i32[{words}]{arguments}) \
             workgroup({x}, {y}, {z}) workgroups({groups}){dynamic}{perturb}\n",
            Self::KERNEL
        )
    }
}
