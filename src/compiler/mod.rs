//! The pipeline, from a module or its text to a code object.

mod budget;
mod link;
mod options;
mod output;
mod timer;

pub use options::Options;
pub use output::{CodeObject, Statistics};

use smallvec::SmallVec;

use self::link::Linker;
use self::timer::Timer;
use crate::ir::{self, FuncRef, FunctionKind, Module, Verifier};
use crate::lower::{Linkage, Lowerer, Setting};
use crate::machine::code::{Budget, Code};
use crate::machine::finish::{self, Finisher};
use crate::machine::regalloc::{Allocator, Outcome};
use crate::machine::schedule::Scheduler;
use crate::object::FunctionCode;
use crate::opt::Optimizer;
use crate::{Error, Result, Target, mathlib};

/// Compiles modules, one after another.
///
/// It keeps its working memory, so later compiles allocate little. Compilers share nothing: use one
/// on each thread. The same input and options always give the same bytes.
///
/// ```
/// use wavelift::{Compiler, Options};
///
/// let text = "kernel %one(out: ptr.global) {
///     store 1:i32, out
///     return
/// }";
/// let object = Compiler::new().compile_text(text, &Options::new("gfx1100".parse()?))?;
/// assert!(object.bytes.starts_with(b"\x7fELF"));
/// assert_eq!(object.kernels[0].name, "one");
/// # Ok::<(), wavelift::Error>(())
/// ```
#[derive(Default)]
pub struct Compiler {
    module: Module,
    #[cfg(feature = "llvm")]
    importer: crate::llvm::Importer,
    verifier: Verifier,
    optimizer: Optimizer,
    linkage: Linkage,
    lowerer: Lowerer,
    code: Code,
    scheduler: Scheduler,
    allocator: Allocator,
    finisher: Finisher,
    bytes: FunctionCode,
    linker: Linker,
}

/// A function on its way through the pipeline. An observer may change locations, and nothing else.
#[cfg_attr(not(feature = "sim"), expect(dead_code))]
pub(crate) enum Stage<'a> {
    Optimised(&'a mut Module, FuncRef),
    Allocated(&'a mut Code),
    Encoded { code: &'a FunctionCode, target: &'a Target, lowerer: &'a Lowerer },
}

type Observer<'a> = &'a mut dyn FnMut(Stage);

impl Compiler {
    /// A compiler with no memory yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Compiles every kernel of a module into one code object.
    pub fn compile(&mut self, module: &Module, options: &Options) -> Result<CodeObject> {
        let timer = Timer::start(options.timings);
        self.module.clone_from(module);
        self.run(options, timer, &mut |_| {})
    }

    /// Compiles `.wlir` text, or LLVM IR text with the `llvm` feature.
    pub fn compile_text(&mut self, text: &str, options: &Options) -> Result<CodeObject> {
        let timer = Timer::start(options.timings);
        self.read(text, options.debug_info.is_some())?;
        self.run(options, timer, &mut |_| {})
    }

    /// Like [`Self::compile_text`], and shows each function to `observe` at each stage.
    #[cfg(feature = "sim")]
    pub(crate) fn compile_observed(
        &mut self,
        text: &str,
        options: &Options,
        observe: Observer,
    ) -> Result<CodeObject> {
        self.read(text, options.debug_info.is_some())?;
        self.run(options, Timer::start(false), observe)
    }

    /// The module that [`Self::compile_text`] would compile: read, joined with the math functions
    /// that it calls, and verified.
    pub fn parse(&mut self, text: &str) -> Result<Module> {
        self.read(text, false)?;
        self.admit()?;
        Ok(std::mem::take(&mut self.module))
    }

    #[cfg_attr(not(feature = "llvm"), expect(unused_variables))]
    fn read(&mut self, text: &str, debug_info: bool) -> Result<()> {
        self.module.clear();
        match is_llvm(text) {
            #[cfg(feature = "llvm")]
            true => self.importer.import(text, debug_info, &mut self.module),
            #[cfg(not(feature = "llvm"))]
            true => Err(Error::new("reading LLVM IR needs the `llvm` feature")),
            false => ir::parse(text, &mut self.module),
        }
    }

    fn admit(&mut self) -> Result<()> {
        mathlib::link(&mut self.module)?;
        self.verifier.verify(&self.module)
    }

    fn run(
        &mut self,
        options: &Options,
        mut timer: Timer,
        observe: Observer,
    ) -> Result<CodeObject> {
        timer.lap("read");
        self.admit()?;
        timer.lap("verify");
        let target = choose_target(&self.module, options)?;
        for func in self.module.functions.values_mut() {
            let flushes = &mut func.attributes.flush_f32_denormals;
            *flushes = options.flush_denormals.unwrap_or(*flushes);
        }
        self.optimizer.run_module(&mut self.module);
        self.linkage.survey(&self.module, &target);
        if self.linkage.entry_points().is_empty() {
            let help = "mark an entry point as `kernel`, or in LLVM IR as `amdgpu_kernel`";
            return Err(Error::new("the input has no kernel").with_help(help));
        }
        timer.lap("inline");

        self.linker.start(&self.module);
        let entry_points = self.linkage.entry_points().iter().map(|&id| &self.module.functions[id]);
        let tightest = budget::for_callees(entry_points, &target, options);
        // Callees come first, so that their callers can keep out of their registers.
        let callees = self.linkage.callees().iter().rev();
        let order: SmallVec<[FuncRef; 8]> =
            callees.chain(self.linkage.entry_points()).copied().collect();
        for id in order {
            self.compile_function(id, &target, options, tightest, &mut timer, observe).map_err(
                |error| {
                    let func = &self.module.functions[id];
                    error.in_function(&func.name).at_line(func.location)
                },
            )?;
        }
        let mut object = self.linker.finish(&self.module, &self.linkage, &target, options)?;
        timer.lap("write");
        object.timings = timer.laps;
        Ok(object)
    }

    fn compile_function(
        &mut self,
        id: FuncRef,
        target: &Target,
        options: &Options,
        for_callees: Budget,
        timer: &mut Timer,
        observe: Observer,
    ) -> Result<()> {
        self.optimizer.run(&mut self.module.functions[id], &self.module.globals, target)?;
        if options.self_check {
            self.verifier.verify_function(&self.module, &self.module.functions[id])?;
        }
        observe(Stage::Optimised(&mut self.module, id));
        timer.lap("optimise");

        let func = &mut self.module.functions[id];
        let (facts, linkage) = (self.optimizer.facts(), &self.linkage);
        let mut setting = Setting { target, facts, linkage, wants_scratch: false };
        // Where scratch memory needs setting up, that is left out until a spill asks for it.
        let (interface, allocation) = 'lowering: loop {
            let interface = self.lowerer.run(func, setting, &mut self.code)?;
            let mut budget = match func.attributes.kind {
                FunctionKind::Function => for_callees,
                _ => budget::for_entry_point(func, interface.lds_bytes, target, options),
            };
            if interface.makes_calls()
                && let Some(destroyed) = self.linker.destroyed_by_calls(func, interface)
                && let Some(clobbers) = budget::worth_avoiding(destroyed, budget)
            {
                clobbers.limit_calls(&mut self.code);
            }
            timer.lap("lower");
            budget.aim =
                self.scheduler.run(&mut self.code, target, budget, &mut self.allocator.liveness);
            let allocate = if options.self_check { Allocator::run_checked } else { Allocator::run };
            loop {
                timer.lap("schedule");
                let outcome = allocate(&mut self.allocator, &mut self.code, target, budget)?;
                timer.lap("allocate");
                match outcome {
                    Outcome::Done(allocation) => break 'lowering (interface, allocation),
                    Outcome::NeedsScratch => break setting.wants_scratch = true,
                    Outcome::Crowded(excess) => {
                        let can_yield_more = self.scheduler.give_back(&mut self.code, excess);
                        budget.aim = budget.aim.filter(|_| can_yield_more);
                    }
                }
            }
        };

        observe(Stage::Allocated(&mut self.code));
        let (instructions, frame) = (self.code.insts.len() as u32, self.code.frame);
        let locations = options.debug_info.is_some();
        let finishing = finish::Options { first_free_sgpr: allocation.spare_sgprs, locations };
        let finished = self.finisher.run(&mut self.code, target, &finishing, &mut self.bytes)?;
        timer.lap("finish");
        let compiled = link::Compiled { id, interface, allocation, finished, frame, instructions };
        self.linker.add_function(func, compiled, &self.bytes, &self.linkage)?;
        observe(Stage::Encoded { code: &self.bytes, target, lowerer: &self.lowerer });
        Ok(())
    }
}

fn choose_target(module: &Module, options: &Options) -> Result<Target> {
    match (module.wave_size, options.wave_size) {
        (Some(stated), Some(asked)) if stated != asked => Err(Error::new(format!(
            "the input is written for waves of {stated} lanes, but {asked} were asked for"
        ))),
        (Some(lanes), _) | (_, Some(lanes)) => options.target.with_wave_size(lanes),
        (None, None) => Ok(options.target),
    }
}

/// Tells the two languages apart by their first word.
fn is_llvm(text: &str) -> bool {
    let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim_start);
    let first = { lines }.find(|line| !line.is_empty() && !line.starts_with(';'));
    let openings = [
        "define",
        "declare",
        "source_filename",
        "target ",
        "target\t",
        "attributes",
        "module ",
        "BC",
    ];
    first.is_some_and(|line| {
        line.starts_with(['@', '%', '!', '$']) || openings.iter().any(|word| line.starts_with(word))
    })
}
