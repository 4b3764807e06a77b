//! Runs a program in each way, and compares the outputs.

use std::cell::Cell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Program;
use crate::ir::Module;
use crate::ir::interpret::{Certainty, Data, Interpreter, Launch};
use crate::opt::Optimizer;
use crate::runtime::{Argument, Device};
use crate::{Compiler, Error, Options, Result, sim};

/// Far more instructions than a wave of any generated program runs.
const STEPS: u64 = 3_000_000;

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
    /// What failures that probably have one cause share: the message without its quotations,
    /// numbers and registers.
    pub fn kind(&self) -> (Stage, String) {
        let line = self.message.lines().next().unwrap_or_default();
        let line = line.split_once(" of workgroup ").map_or(line, |(_, cause)| cause);
        let words = line.split('`').step_by(2).flat_map(str::split_whitespace);
        let is_particular = |word: &str| word.contains(char::is_numeric) || word.starts_with("vcc");
        let plain = words.filter(|word| word.contains(".rs:") || !is_particular(word));
        (self.stage, plain.take(14).collect::<Vec<_>>().join(" "))
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.stage, self.message)
    }
}

thread_local! {
    static PANIC: Cell<String> = const { Cell::new(String::new()) };
}

/// Makes panics part of the failure's message, instead of printing them. This sets the panic hook
/// of the whole process.
pub fn capture_panics() {
    std::panic::set_hook(Box::new(|panic| PANIC.set(panic.to_string().replace('\n', " "))));
}

/// Does one stage, which fails if it panics.
fn attempt<T>(stage: Stage, work: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    let message = match catch_unwind(AssertUnwindSafe(work)) {
        Ok(Ok(result)) => return Ok(result),
        Ok(Err(error)) => error.message.clone(),
        Err(_) => format!("bug: {}", PANIC.take()),
    };
    Err(Failure { stage, message })
}

fn simulate(program: &Program, object: &[u8]) -> Result<Vec<u8>> {
    let options = sim::Options { mesa_rules: true, step_limit: STEPS, ..sim::Options::default() };
    let device = Device::simulator_with(options);
    let output = device.zeroed::<u8>(program.output_bytes as usize)?;
    let scalars = program.scalar_arguments();
    let mut arguments = vec![Argument::from(&output)];
    arguments.extend(scalars.iter().map(|bytes| Argument::bytes(bytes)));
    let launch = sim::Launch::new([program.groups, 1, 1], program.workgroup);
    device.load(object)?.kernel(Program::KERNEL)?.launch(launch, &arguments)?;
    output.download()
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
    compiler: Compiler,
}

impl Checker {
    /// Checks a program, up to and including a stage.
    pub fn check(&mut self, program: &Program, last: Stage) -> Result<(), Failure> {
        let expected = attempt(Stage::Generator, || interpret(program, &program.module))?;
        let outcome = match last {
            Stage::Generator => Ok(()),
            Stage::Optimizer => self.check_optimizer(program, &expected),
            _ => self.check_code(program, &expected, last).map_err(|failure| {
                self.check_optimizer(program, &expected).err().unwrap_or(failure)
            }),
        };
        // A panic may leave the passes in any state.
        outcome.inspect_err(|_| *self = Self::default())
    }

    fn check_code(
        &mut self,
        program: &Program,
        expected: &Data,
        last: Stage,
    ) -> Result<(), Failure> {
        let mut options = Options::new(program.target);
        (options.max_vgprs, options.max_sgprs) = (program.max_vgprs, program.max_sgprs);
        options.self_check = true;
        let object = attempt(Stage::Compiler, || self.compiler.compile(&program.module, &options))?;
        if last == Stage::Compiler {
            return Ok(());
        }
        attempt(Stage::Simulator, || compare(expected, &simulate(program, &object.bytes)?))
    }

    fn check_optimizer(&mut self, program: &Program, expected: &Data) -> Result<(), Failure> {
        attempt(Stage::Optimizer, || {
            let mut module = program.module.clone();
            self.optimizer.run_module(&mut module);
            for func in module.functions.values_mut().filter(|func| func.block_count() > 0) {
                self.optimizer.run(func, &module.globals, &program.target)?;
            }
            compare(expected, &interpret(program, &module)?.bytes)
        })
    }
}
