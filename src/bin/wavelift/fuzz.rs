//! `wavelift fuzz`.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Mutex;

use indicatif::ProgressBar;
use rayon::prelude::*;
use wavelift::coverage::{self, RULES};
use wavelift::fuzz::{
    Bias, Checker, Failure, Llc, Program, Stage, capture_panics, numbered_target,
};
use wavelift::ir::Opcode;
use wavelift::runtime::Device;
use wavelift::{Error, Target};

use crate::files::{self, Outcome};

/// The programs that a thread takes at a time. For `llc` they share a target and one run.
const BATCH: u64 = 40;
/// The programs after which `--coverage` looks again at which rules have not fired.
const ROUND: u64 = 100 * BATCH;

/// Compiles random kernels, and compares their results on the simulator with the interpreter's.
#[derive(clap::Args)]
pub struct Args {
    /// The number of the first program.
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// How many programs to try.
    #[arg(long, default_value_t = 1000)]
    programs: u64,
    /// Use only these targets. [default: all]
    #[arg(long, value_delimiter = ',')]
    target: Vec<Target>,
    /// Favour these operations.
    #[arg(long, value_delimiter = ',', value_parser = parse_opcode)]
    opcode: Vec<Opcode>,
    /// Aim at the rule at FILE:LINE, or at those whose text or file has this name. A build that
    /// records rules also gives a filetest for each that fires.
    #[arg(long)]
    rule: Vec<String>,
    /// Aim every other program at a rule that has not fired, and list those that never do.
    #[arg(long)]
    coverage: bool,
    /// Write each program as LLVM IR, and compile that with wavelift and with this `llc`.
    #[arg(long, num_args = 0..=1, default_missing_value = "llc", value_name = "LLC")]
    #[arg(conflicts_with = "optimizer_only")]
    llc: Option<PathBuf>,
    /// Compile for this device, such as `hip`, and run there too once the simulator agrees.
    #[arg(long, conflicts_with = "target")]
    device: Option<String>,
    /// Stop after the optimiser, and interpret what it gives.
    #[arg(long)]
    optimizer_only: bool,
    /// How many failures of each kind to reduce to a filetest. [default: 1, but none of llc's own]
    #[arg(long)]
    reduce: Option<usize>,
    /// Write the filetests into this folder, and not to standard output.
    #[arg(long, short)]
    output: Option<PathBuf>,
    /// Print each program instead of running it.
    #[arg(long)]
    print: bool,
}

fn parse_opcode(name: &str) -> Result<Opcode, Error> {
    Opcode::from_name(name).ok_or_else(|| Error::new("the IR has no such instruction"))
}

impl Args {
    fn last_stage(&self) -> Stage {
        match self.llc {
            Some(_) => Stage::LlcCode,
            None if self.optimizer_only => Stage::Optimizer,
            None => Stage::Device,
        }
    }

    fn emit(&self, name: &str, comment: &str, program: &Program, last: Stage) -> Outcome {
        let text = format!("; {}\n{}", comment.replace('\n', "\n; "), program.filetest(last));
        let extension = if self.llc.is_some() { "ll" } else { "wlir" };
        let path = self.output.as_ref().map(|folder| folder.join(format!("{name}.{extension}")));
        files::write(&path.unwrap_or("-".into()), text.as_bytes())
    }

    /// The rules that `--rule` names.
    fn aims(&self) -> Outcome<BTreeSet<usize>> {
        if self.coverage && !coverage::ENABLED {
            let error = Error::new("this build does not record which rules fire");
            return Err(error.with_help("build it with `--features coverage`").into());
        }
        let mut aims = BTreeSet::new();
        for name in &self.rule {
            let found: Vec<_> =
                (0..RULES.len()).filter(|&rule| RULES[rule].is_named(name)).collect();
            if found.is_empty() {
                return Err(Error::new(format!("no rule starts at or mentions `{name}`")).into());
            }
            aims.extend(found);
        }
        Ok(aims)
    }
}

/// The programs that failed in one way.
struct Cause {
    count: usize,
    /// The first few, as the options that repeat them.
    examples: Vec<String>,
    /// The whole message of the first.
    message: String,
}

/// What the threads of a campaign share.
struct Campaign<'a> {
    args: &'a Args,
    targets: Vec<Target>,
    /// The rules that programs aim at, in turn.
    aims: Vec<usize>,
    /// The rules that still need a filetest.
    wanted: Mutex<BTreeSet<usize>>,
    causes: Mutex<BTreeMap<(Stage, String), Cause>>,
    bar: ProgressBar,
}

impl Campaign<'_> {
    fn aim(&self, number: u64) -> Option<usize> {
        let aims = !self.args.rule.is_empty() || number % 2 == 1;
        let turn = fastrand::Rng::with_seed(number).usize(..self.aims.len().max(1));
        self.aims.get(turn).copied().filter(|_| aims)
    }

    fn program(&self, number: u64) -> Program {
        let for_llvm = self.args.llc.is_some();
        let target = numbered_target(if for_llvm { number / BATCH } else { number }, &self.targets);
        let bias = Bias { opcodes: &self.args.opcode, rule: self.aim(number), ..target.into() };
        if for_llvm {
            Program::numbered_for_llvm(number, bias)
        } else {
            Program::numbered(number, bias)
        }
    }

    fn run(&self, checker: &mut Checker, numbers: Range<u64>) -> Outcome {
        let programs: Vec<_> = numbers.clone().map(|number| self.program(number)).collect();
        let together = self.args.llc.is_some() && !self.args.print;
        let mut outcomes =
            if together { checker.check_as_llvm(&programs) } else { Vec::new() }.into_iter();
        for (number, program) in numbers.zip(programs) {
            if self.args.print {
                self.args.emit(
                    &number.to_string(),
                    &format!("Program {number}."),
                    &program,
                    self.args.last_stage(),
                )?;
                continue;
            }
            coverage::take_recent();
            match outcomes.next().unwrap_or_else(|| checker.check(&program, self.args.last_stage()))
            {
                Ok(()) => self.show_rules(checker, &program)?,
                Err(failure) => self.report(checker, number, program, failure)?,
            }
            self.bar.inc(1);
        }
        Ok(())
    }

    fn report(
        &self,
        checker: &mut Checker,
        number: u64,
        program: Program,
        failure: Failure,
    ) -> Outcome {
        let aim = self.aim(number).map(|rule| format!(" --rule {}", RULES[rule]));
        let example = format!("{number}{}", aim.unwrap_or_default());
        let seen = self.causes.lock().map_or(0, |mut causes| {
            let cause = causes.entry(failure.kind()).or_insert_with(|| Cause {
                count: 0,
                examples: Vec::new(),
                message: failure.message.clone(),
            });
            cause.count += 1;
            cause.examples.extend((cause.count <= 3).then(|| example.clone()));
            cause.count
        });
        // LLVM's own faults are slow to reduce.
        if seen > self.args.reduce.unwrap_or(usize::from(!failure.stage.blames_llvm())) {
            return Ok(());
        }
        let (program, failure) = checker.reduce_failure(program, failure);
        let comment = format!("Seed {example}. {failure}");
        // What is wrong in the optimised IR need not show in the compiled code.
        let last =
            if failure.stage == Stage::Optimizer { failure.stage } else { self.args.last_stage() };
        self.bar.suspend(|| self.args.emit(&number.to_string(), &comment, &program, last))
    }

    /// Gives a filetest for each wanted rule that a program has just fired.
    fn show_rules(&self, checker: &mut Checker, program: &Program) -> Outcome {
        for rule in coverage::take_recent() {
            if self.wanted.lock().is_ok_and(|mut wanted| wanted.remove(&rule)) {
                let last = self.args.last_stage();
                let small = checker.reduce_to_rule(program.clone(), rule, last);
                let rule = &RULES[rule];
                let name = format!("{}-{}", rule.file.replace(['/', '.'], "-"), rule.line);
                self.bar
                    .suspend(|| self.args.emit(&name, &format!("Fires {rule}."), &small, last))?;
            }
        }
        Ok(())
    }

    fn summarise(self) -> Outcome {
        let Self { args, wanted, causes, bar, .. } = self;
        bar.finish_and_clear();
        let missed: Vec<_> = match args.coverage {
            true => coverage::unfired().collect(),
            false => wanted.into_inner().unwrap_or_default().into_iter().collect(),
        };
        for rule in missed.iter().map(|&rule| &RULES[rule]) {
            eprintln!("{rule}: never fired: {}", rule.text.lines().next().unwrap_or_default());
        }
        if args.coverage {
            eprintln!("{} of {} rules fired", RULES.len() - missed.len(), RULES.len());
        }
        let (mut failed, mut refused, mut retried) = (0, 0, 0);
        for ((stage, _), Cause { count, examples, message }) in
            causes.into_inner().unwrap_or_default()
        {
            let (examples, message) = (examples.join(", "), message.lines().next().unwrap_or(""));
            eprintln!("{count:6} {stage:?} (--seed {examples}): {message}");
            *match stage {
                Stage::LlcMode => &mut retried,
                Stage::Llc => &mut refused,
                _ => &mut failed,
            } += count as u64;
        }
        let programs = bar.position();
        if failed > 0 || refused > 0 && refused == programs {
            Err(Error::new(format!("{} of {programs} programs failed", failed + refused)))?;
        }
        let notes = [
            (retried, "of them only in another mode of llc"),
            (refused, "more got no result from llc"),
        ];
        let notes = notes.iter().filter(|note| note.0 > 0);
        let notes: String = notes.map(|(count, note)| format!("; {count} {note}")).collect();
        if !args.print {
            eprintln!("{} programs agree{notes}", programs - refused);
        }
        Ok(())
    }
}

/// Cuts a range at the multiples of a size.
fn pieces(range: Range<u64>, size: u64) -> impl Iterator<Item = Range<u64>> {
    let starts = (range.start / size * size..range.end).step_by(size as usize);
    starts.map(move |start| start.max(range.start)..start.saturating_add(size).min(range.end))
}

pub fn main(args: &Args) -> Outcome {
    let wanted = args.aims()?;
    let device = args.device.as_deref().map(Device::open).transpose()?;
    let llc = args.llc.as_deref().map(Llc::new).transpose()?;
    let mut campaign = Campaign {
        args,
        targets: device.as_ref().map_or(args.target.clone(), |device| vec![device.target()]),
        aims: wanted.iter().copied().collect(),
        wanted: Mutex::new(if coverage::ENABLED { wanted } else { BTreeSet::new() }),
        causes: Mutex::default(),
        bar: ProgressBar::new(args.programs),
    };
    if let Some(folder) = &args.output {
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::new(format!("cannot make `{}`: {error}", folder.display())))?;
    }
    capture_panics();
    for round in pieces(args.seed..args.seed.saturating_add(args.programs), ROUND) {
        let batches: Vec<_> = pieces(round, BATCH).collect();
        let checker = || Checker::new(device.clone(), llc.clone());
        (batches.into_par_iter())
            .try_for_each_init(checker, |it, batch| campaign.run(it, batch))?;
        if args.coverage && args.rule.is_empty() {
            campaign.aims = coverage::unfired().collect();
        }
    }
    campaign.summarise()
}
