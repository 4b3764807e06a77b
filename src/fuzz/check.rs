//! Runs a program in each way, and compares the outputs.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Program;
use crate::ir::Module;
use crate::ir::interpret::{Certainty, Data, Interpreter, Launch};
use crate::opt::Optimizer;
use crate::{Error, Result};

/// Where a program went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The interpreter refused the program as it was made.
    Generator,
    /// Optimising and legalising it failed, or changed what the interpreter gives.
    Optimizer,
    /// Compiling it failed.
    Compiler,
    /// The simulator stopped, or gave another output.
    Simulator,
}

/// How a program went wrong.
#[derive(Clone, Debug)]
pub struct Failure {
    pub stage: Stage,
    pub message: String,
}

impl Failure {
    /// What failures that probably have one cause share: the message without its numbers.
    pub fn kind(&self) -> (Stage, String) {
        let words = self.message.split_whitespace();
        let plain = words.filter(|word| !word.contains(|letter: char| letter.is_ascii_digit()));
        (self.stage, plain.take(12).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.stage, self.message)
    }
}

/// Does one stage, which fails if it panics.
fn attempt<T>(stage: Stage, work: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(error)) => error.message.clone(),
        Err(panic) => {
            let owned = panic.downcast_ref::<String>().map(String::as_str);
            format!("panic: {}", owned.or(panic.downcast_ref::<&str>().copied()).unwrap_or(""))
        }
    };
    Err(Failure { stage, message })
}

fn interpret(program: &Program, module: &Module) -> Result<Data> {
    let mut interpreter = Interpreter::new(module, program.target)?;
    let output = interpreter.allocate(&vec![0; program.output_bytes as usize]);
    let (address, scalars) = (output.to_le_bytes(), program.scalar_arguments());
    let arguments: Vec<_> =
        [&address[..]].into_iter().chain(scalars.iter().map(Vec::as_slice)).collect();
    let (workgroups, workgroup_size) = ([program.groups, 1, 1], program.workgroup);
    let launch = Launch { workgroups, workgroup_size, ..Launch::default() };
    interpreter.run(Program::KERNEL, &launch, &arguments)?;
    interpreter.read(output).cloned()
}

/// Compares the bytes that the IR specifies.
fn compare(expected: &Data, found: &[u8]) -> Result<()> {
    let differs =
        |&at: &usize| expected.certainty[at] == Certainty::Exact && expected.bytes[at] != found[at];
    let Some(first) = (0..found.len()).find(differs) else { return Ok(()) };
    let show = |bytes: &[u8]| {
        let around = bytes[first & !7..].iter().take(8).rev();
        around.fold(0, |word, &byte| word << 8 | u64::from(byte))
    };
    let (found, expected) = (show(found), show(&expected.bytes));
    Err(Error::new(format!(
        "the output at byte {} is {found:#018x}, not {expected:#018x}",
        first & !7
    )))
}

/// The compiler's memory, kept from one program to the next as users would keep it.
#[derive(Default)]
pub struct Checker {
    optimizer: Optimizer,
}

impl Checker {
    /// Checks a program, up to and including a stage.
    pub fn check(&mut self, program: &Program, last: Stage) -> Result<(), Failure> {
        let expected = attempt(Stage::Generator, || interpret(program, &program.module))?;
        if last == Stage::Generator {
            return Ok(());
        }
        attempt(Stage::Optimizer, || {
            compare(&expected, &interpret(program, &self.optimize(program)?)?.bytes)
        })
    }

    /// The program's module as lowering gets it.
    pub fn optimize(&mut self, program: &Program) -> Result<Module> {
        let mut module = program.module.clone();
        self.optimizer.run_module(&mut module);
        for func in module.functions.values_mut().filter(|func| func.block_count() > 0) {
            self.optimizer.run(func, &module.globals, &program.target)?;
        }
        Ok(module)
    }
}
