//! Differential fuzzing: random kernels run on the interpreter, and compiled on the simulator.

mod check;
mod generate;
mod reduce;

use arbitrary::Unstructured;

pub use self::check::{Checker, Failure, Stage, capture_panics};
pub use self::generate::generate;
use crate::Target;
use crate::ir::{FuncRef, Module, Opcode, Type, Value};

/// More random bytes than the largest program uses.
const BYTES_PER_PROGRAM: usize = 1 << 15;

/// A kernel with all that is needed to compile and run it.
///
/// Its arguments are a zeroed output buffer, [`Self::seed`], and [`Self::arguments`].
#[derive(Clone, Debug)]
pub struct Program {
    pub module: Module,
    pub target: Target,
    pub max_vgprs: Option<u32>,
    pub max_sgprs: Option<u32>,
    pub workgroup: [u32; 3],
    pub groups: u32,
    pub output_bytes: u32,
    pub seed: u32,
    pub arguments: Vec<(Type, u64)>,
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
            seed: 0,
            arguments: Vec::new(),
            replaceable: Vec::new(),
            optional: Vec::new(),
            initializers: Vec::new(),
        }
    }

    /// The program that a number stands for, on one of the targets.
    pub fn numbered(number: u64, targets: &[Target], focus: &[Opcode]) -> Self {
        let mut bytes = vec![0; BYTES_PER_PROGRAM];
        fastrand::Rng::with_seed(number).fill(&mut bytes);
        generate(&mut Unstructured::new(&bytes), targets, focus)
    }

    fn workgroup_items(&self) -> u32 {
        self.workgroup.iter().product()
    }

    fn threads(&self) -> u32 {
        self.workgroup_items() * self.groups
    }

    /// The bytes of each argument after the output.
    fn scalar_arguments(&self) -> Vec<Vec<u8>> {
        let all = [(Type::I32, self.seed.into())].into_iter().chain(self.arguments.iter().copied());
        all.map(|(ty, bits)| u64::to_le_bytes(bits)[..ty.bytes() as usize].to_vec()).collect()
    }

    /// The program as a filetest that goes as far as a stage.
    pub fn filetest(&self, last: Stage) -> String {
        let Self { module, target, seed, groups, workgroup: [x, y, z], .. } = self;
        let test = if last <= Stage::Optimizer { "optimize" } else { "run" };
        let budgets = [("vgprs", self.max_vgprs), ("sgprs", self.max_sgprs)];
        let budgets: String = budgets
            .iter()
            .filter_map(|&(file, most)| Some(format!(" max_{file}={}", most?)))
            .collect();
        let arguments: String =
            self.arguments.iter().map(|(_, bits)| format!(", {bits:#x}")).collect();
        let (lanes, words) = (target.wave_size(), self.output_bytes.div_ceil(4));
        format!(
            "test {test}\ntarget {target} wave{lanes}{budgets}\n\n{module}\
             ; run: %{}(out i32[{words}], {seed:#x}{arguments}) \
             workgroup({x}, {y}, {z}) workgroups({groups})\n",
            Self::KERNEL
        )
    }
}
