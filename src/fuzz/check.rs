//! Runs a program in each way, and compares the outputs.

use std::cell::RefCell;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::llvm::Text;
use super::{Input, Llc, Program};
use crate::ir::Module;
use crate::ir::interpret::{Certainty, Data, Interpreter, Launch};
use crate::opt::Optimizer;
use crate::runtime::{self, Argument, Device};
use crate::{Compiler, Error, Options, Result, sim};

/// Far more instructions than a wave of any generated program runs.
const STEPS: u64 = 2_000_000;

/// Words of the simulator's complaints that say nothing of what a program means. In a few corners
/// it asks more than LLVM gives.
const HARDWARE_RULES: [&str; 3] = ["missing wait", "hazard:", "m0, which bounds LDS"];

/// Where a program went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// The interpreter refuses it, which is a fault of the generator.
    Generator,
    /// The optimised IR is invalid, or gives other results.
    Optimizer,
    /// It does not compile.
    Compiler,
    /// The compiled code faults, or gives other results.
    Device,
    /// Written as LLVM IR and read back, it fails in one of those ways.
    Importer,
    /// `llc` fails at `-O1`, but gives the interpreter's results in another mode.
    LlcMode,
    /// `llc` crashes, or its code breaks one of the simulator's rules for the hardware, and no
    /// other mode does better. So nothing was compared.
    Llc,
    /// The code from `llc` faults, or gives other results.
    LlcCode,
}

impl Stage {
    /// Whether a failure here shows a fault of LLVM, and none of wavelift.
    pub fn blames_llvm(self) -> bool {
        matches!(self, Self::LlcMode | Self::Llc)
    }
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
        let line = line.split_once(" of workgroup (").map_or(line, |(_, cause)| cause);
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
    /// While a stage is under way, the message of its panic.
    static PANIC: RefCell<Option<String>> = const { RefCell::new(None) };
}

/// Makes a panic in a stage part of the failure's message, instead of printing it. This sets the
/// panic hook of the whole process.
pub fn capture_panics() {
    let print = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        PANIC.with_borrow_mut(|message| match message {
            Some(message) => *message = panic.to_string().replace('\n', " "),
            None => print(panic),
        });
    }));
}

/// Does one stage, which fails if it panics.
fn attempt<T>(stage: Stage, work: impl FnOnce() -> Result<T>) -> Result<T, Failure> {
    PANIC.set(Some(String::new()));
    let message = match (catch_unwind(AssertUnwindSafe(work)), PANIC.take()) {
        (Ok(Ok(result)), _) => return Ok(result),
        (Ok(Err(error)), _) => error.message.clone(),
        (Err(_), message) => format!("bug: {}", message.unwrap_or_default()),
    };
    Err(Failure { stage, message })
}

/// With a seed, approximate instructions err.
fn simulator(mesa_rules: bool, perturbation: Option<u64>) -> Device {
    Device::simulator_with(sim::Options {
        mesa_rules,
        perturbation,
        step_limit: STEPS,
        ..sim::Options::default()
    })
}

fn launch(program: &Program, device: &Device, kernel: &runtime::Kernel) -> Result<Vec<u8>> {
    let output = device.zeroed::<u8>(program.output_bytes as usize)?;
    let upload = |input: &Input| match input {
        Input::Value(..) => Ok(None),
        Input::Array(_, bytes) => device.upload(bytes).map(Some),
    };
    let buffers: Vec<_> = program.inputs.iter().map(upload).collect::<Result<_>>()?;
    let mut arguments = vec![Argument::from(&output)];
    for (Input::Value(_, bytes) | Input::Array(_, bytes), buffer) in
        program.inputs.iter().zip(&buffers)
    {
        arguments.push(buffer.as_ref().map_or(Argument::bytes(bytes), Argument::from));
    }
    let Program { groups, workgroup: block, dynamic_bytes: dynamic_lds, .. } = *program;
    kernel.launch(sim::Launch { grid: [groups, 1, 1], block, dynamic_lds }, &arguments)?;
    output.download()
}

pub(super) fn interpret(program: &Program, module: &Module, step_limit: u64) -> Result<Data> {
    let mut interpreter = Interpreter::new(module, program.target)?;
    let output = interpreter.allocate(&vec![0; program.output_bytes as usize]);
    let mut arguments = vec![output.to_le_bytes().to_vec()];
    arguments.extend(program.inputs.iter().map(|input| match input {
        Input::Value(_, bytes) => bytes.clone(),
        Input::Array(_, bytes) => interpreter.allocate(bytes).to_le_bytes().to_vec(),
    }));
    let arguments: Vec<_> = arguments.iter().map(Vec::as_slice).collect();
    let (workgroups, workgroup_size) = ([program.groups, 1, 1], program.workgroup);
    let launch =
        Launch { workgroups, workgroup_size, dynamic_bytes: program.dynamic_bytes, step_limit };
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

fn options(program: &Program) -> Options {
    let (max_vgprs, max_sgprs) = (program.max_vgprs, program.max_sgprs);
    Options { max_vgprs, max_sgprs, self_check: true, ..Options::new(program.target) }
}

/// Checks programs. It keeps the compiler's memory from one to the next, as users do.
#[derive(Default)]
pub struct Checker {
    optimizer: Optimizer,
    compiler: Compiler,
    /// Where wavelift's code runs after the simulator.
    device: Option<Device>,
    llc: Option<Llc>,
    /// The interpreter's limit on instructions, if it is lower than usual.
    pub(super) patience: Option<u64>,
}

impl Checker {
    /// A checker that may also run on a device, and may ask LLVM.
    pub fn new(device: Option<Device>, llc: Option<Llc>) -> Self {
        Self { device, llc, ..Self::default() }
    }

    /// Checks a program in the way that ends with a stage.
    pub fn check(&mut self, program: &Program, last: Stage) -> Result<(), Failure> {
        let expected = self.expected(program)?;
        let outcome = match last {
            Stage::Generator => Ok(()),
            Stage::Optimizer => self.check_optimizer(program, &expected),
            Stage::Compiler | Stage::Device => {
                (self.check_code(program, &expected, last)).map_err(|failure| {
                    self.check_optimizer(program, &expected).err().unwrap_or(failure)
                })
            }
            Stage::Importer => self.check_importer(program, &expected),
            Stage::LlcMode | Stage::Llc | Stage::LlcCode => {
                self.check_llc(&[(program, &expected)]).remove(0)
            }
        };
        outcome.inspect_err(|_| self.recover())
    }

    /// Checks programs for one target as LLVM IR, both with wavelift and with one run of `llc`.
    pub fn check_as_llvm(&mut self, programs: &[Program]) -> Vec<Result<(), Failure>> {
        let check = |program| {
            let expected = self.expected(program)?;
            self.check_importer(program, &expected).inspect_err(|_| self.recover())?;
            Ok(expected)
        };
        let first: Vec<_> = programs.iter().map(check).collect();
        let passed = programs.iter().zip(&first);
        let passed: Vec<_> =
            passed.filter_map(|(it, data)| Some((it, data.as_ref().ok()?))).collect();
        let mut second = self.check_llc(&passed).into_iter();
        first.into_iter().map(|first| first.and_then(|_| second.next().unwrap_or(Ok(())))).collect()
    }

    /// A panic may leave the passes in any state.
    fn recover(&mut self) {
        (self.optimizer, self.compiler) = Default::default();
    }

    fn expected(&self, program: &Program) -> Result<Data, Failure> {
        let steps = self.patience.unwrap_or(STEPS);
        attempt(Stage::Generator, || interpret(program, &program.module, steps))
    }

    fn run(&self, program: &Program, object: &[u8], expected: &Data) -> Result<()> {
        // Code that the simulator faults on could hang a GPU.
        for device in [&simulator(true, program.perturbation)].into_iter().chain(&self.device) {
            let kernel = device.load(object)?.kernel(Program::KERNEL)?;
            compare(expected, &launch(program, device, &kernel)?)?;
        }
        Ok(())
    }

    fn check_code(
        &mut self,
        program: &Program,
        expected: &Data,
        last: Stage,
    ) -> Result<(), Failure> {
        let compile = || self.compiler.compile(&program.module, &options(program));
        match attempt(Stage::Compiler, compile) {
            Err(refusal)
                if program.has_too_much_lds() && refusal.message.contains("workgroup memory") =>
            {
                Ok(())
            }
            Ok(object) if last == Stage::Device => {
                attempt(last, || self.run(program, &object.bytes, expected))
            }
            compiled => compiled.map(drop),
        }
    }

    fn check_optimizer(&mut self, program: &Program, expected: &Data) -> Result<(), Failure> {
        attempt(Stage::Optimizer, || {
            let mut module = program.module.clone();
            self.optimizer.run_module(&mut module);
            for func in module.functions.values_mut().filter(|func| func.block_count() > 0) {
                self.optimizer.run(func, &module.globals, &program.target)?;
            }
            compare(expected, &interpret(program, &module, STEPS)?.bytes)
        })
    }

    fn check_importer(&mut self, program: &Program, expected: &Data) -> Result<(), Failure> {
        let Some(text) = Text::of(program).filter(|text| !text.has_wide_integers) else {
            return Ok(());
        };
        attempt(Stage::Importer, || {
            let object = self.compiler.compile_text(&text.to_string(), &options(program))?;
            self.run(program, &object.bytes, expected)
        })
    }

    /// LLVM has faults of its own. A mistake of the interpreter would show in all of its modes.
    fn check_llc(&self, programs: &[(&Program, &Data)]) -> Vec<Result<(), Failure>> {
        let confirm = |(outcome, &case): (Result<(), Failure>, _)| {
            let Err(Failure { message, .. }) = &outcome else { return outcome };
            let agrees = |mode: &&str| self.run_llc(&[case], mode).iter().all(Result::is_ok);
            let Some(mode) = ["-O0", "-global-isel"].into_iter().find(agrees) else {
                return outcome;
            };
            let message = format!("only right with {mode}: {message}");
            Err(Failure { stage: Stage::LlcMode, message })
        };
        self.run_llc(programs, "-O1").into_iter().zip(programs).map(confirm).collect()
    }

    fn run_llc(&self, programs: &[(&Program, &Data)], mode: &str) -> Vec<Result<(), Failure>> {
        let [(first, _), rest @ ..] = programs else { return Vec::new() };
        let device = simulator(false, None);
        let module = attempt(Stage::Llc, || {
            let mut text = Text::default();
            for (index, (program, _)) in programs.iter().enumerate() {
                let added = text.add(program, &format!(".{index}"));
                added.ok_or_else(|| Error::new("the program cannot be written as LLVM IR"))?;
            }
            let llc = self.llc.as_ref().ok_or_else(|| Error::new("there is no `llc` to run"))?;
            device.load(&llc.compile(&text.to_string(), first.target, mode)?)
        });
        let module = match module {
            Ok(module) => module,
            Err(failure) if rest.is_empty() => return vec![Err(failure)],
            Err(_) => {
                let halves = programs.chunks(programs.len().div_ceil(2));
                return halves.flat_map(|half| self.run_llc(half, mode)).collect();
            }
        };
        let check = |(index, &(program, expected)): (usize, &(&Program, &Data))| {
            let outcome = attempt(Stage::LlcCode, || {
                let kernel = module.kernel(&format!("{}.{index}", Program::KERNEL))?;
                compare(expected, &launch(program, &device, &kernel)?)
            });
            outcome.map_err(|failure| {
                match HARDWARE_RULES.iter().any(|it| failure.message.contains(it)) {
                    true => Failure { stage: Stage::Llc, ..failure },
                    false => failure,
                }
            })
        };
        programs.iter().enumerate().map(check).collect()
    }
}
