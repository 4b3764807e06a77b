//! `wavelift fuzz`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Mutex;

use indicatif::ProgressBar;
use rayon::prelude::*;
use wavelift::coverage::{self, RULES};
use wavelift::fuzz::{Checker, Program, Stage, capture_panics};
use wavelift::ir::Opcode;
use wavelift::target::PROCESSORS;
use wavelift::{Error, Target};

use crate::files::{self, Outcome};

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
    /// Aim at the rule at FILE:LINE, or at those whose text or file has this name, and give a
    /// filetest for each that fires.
    #[arg(long)]
    rule: Vec<String>,
    /// List the rules that never fired.
    #[arg(long)]
    coverage: bool,
    /// Stop after the optimiser, and interpret what it gives.
    #[arg(long)]
    optimizer_only: bool,
    /// How many failures of each kind to reduce to a filetest.
    #[arg(long, default_value_t = 1)]
    reduce: usize,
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
        if self.optimizer_only { Stage::Optimizer } else { Stage::Simulator }
    }

    fn emit(&self, name: &str, comment: &str, program: &Program) -> Outcome {
        let text =
            format!("; {}\n{}", comment.replace('\n', "\n; "), program.filetest(self.last_stage()));
        let path = self.output.as_ref().map(|folder| folder.join(format!("{name}.wlir")));
        files::write(&path.unwrap_or("-".into()), text.as_bytes())
    }

    /// The rules that `--rule` names.
    fn aims(&self) -> Outcome<BTreeSet<usize>> {
        if !coverage::ENABLED && (self.coverage || !self.rule.is_empty()) {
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

/// What the threads of a campaign share.
struct Campaign<'a> {
    args: &'a Args,
    targets: Vec<Target>,
    /// The operations to favour.
    focus: Vec<Opcode>,
    /// The rules that still need a filetest.
    aims: Mutex<BTreeSet<usize>>,
    /// The numbers of the programs that failed in each way.
    failures: Mutex<BTreeMap<(Stage, String), Vec<u64>>>,
    bar: ProgressBar,
}

impl Campaign<'_> {
    fn run(&self, checker: &mut Checker, number: u64) -> Outcome {
        let args = self.args;
        let program = Program::numbered(number, &self.targets, &self.focus);
        if args.print {
            return args.emit(&number.to_string(), &format!("Program {number}."), &program);
        }
        let last = args.last_stage();
        coverage::take_recent();
        let outcome = checker.check(&program, last);
        self.bar.inc(1);
        let Err(failure) = outcome else { return self.show_rules(checker, &program, last) };
        let seen = self.failures.lock().map_or(0, |mut failures| {
            let numbers = failures.entry(failure.kind()).or_default();
            numbers.push(number);
            numbers.len()
        });
        if seen > args.reduce {
            return Ok(());
        }
        let (program, failure) = checker.reduce_failure(program, failure);
        let comment = format!("Program {number}. {failure}");
        self.bar.suspend(|| args.emit(&number.to_string(), &comment, &program))
    }

    /// Gives a filetest for each wanted rule that a program has just fired.
    fn show_rules(&self, checker: &mut Checker, program: &Program, last: Stage) -> Outcome {
        for rule in coverage::take_recent() {
            if self.aims.lock().is_ok_and(|mut aims| aims.remove(&rule)) {
                let small = checker.reduce_to_rule(program.clone(), rule, last);
                let rule = &RULES[rule];
                let name = format!("{}-{}", rule.file.replace(['/', '.'], "-"), rule.line);
                self.bar.suspend(|| self.args.emit(&name, &format!("Fires {rule}."), &small))?;
            }
        }
        Ok(())
    }
}

pub fn main(args: &Args) -> Outcome {
    let aims = args.aims()?;
    let mentioned = aims.iter().flat_map(|&rule| RULES[rule].words().filter_map(Opcode::from_name));
    let all = || PROCESSORS.iter().map(Target::new).collect();
    let campaign = Campaign {
        args,
        targets: if args.target.is_empty() { all() } else { args.target.clone() },
        focus: mentioned.chain(args.opcode.iter().copied()).collect(),
        aims: Mutex::new(aims),
        failures: Mutex::default(),
        bar: ProgressBar::new(args.programs),
    };
    if let Some(folder) = &args.output {
        std::fs::create_dir_all(folder)
            .map_err(|error| Error::new(format!("cannot make `{}`: {error}", folder.display())))?;
    }
    capture_panics();
    let numbers = (args.seed..args.seed.saturating_add(args.programs)).into_par_iter();
    numbers.try_for_each_init(Checker::default, |checker, number| campaign.run(checker, number))?;
    campaign.bar.finish_and_clear();

    let missed: Vec<_> = match args.coverage {
        true => coverage::unfired().collect(),
        false => campaign.aims.into_inner().unwrap_or_default().into_iter().collect(),
    };
    for rule in missed.iter().map(|&rule| &RULES[rule]) {
        eprintln!("{rule}: never fired: {}", rule.text.lines().next().unwrap_or_default());
    }
    if args.coverage {
        eprintln!("{} of {} rules fired", RULES.len() - missed.len(), RULES.len());
    }
    let failures = campaign.failures.into_inner().unwrap_or_default();
    for ((stage, message), numbers) in &failures {
        let examples = &numbers[..numbers.len().min(5)];
        eprintln!("{:6} {stage:?}: {message} {examples:?}", numbers.len());
    }
    match failures.values().map(Vec::len).sum() {
        0 if args.print => {}
        0 => eprintln!("{} programs agree", args.programs),
        failed => Err(Error::new(format!("{failed} of {} programs failed", args.programs)))?,
    }
    Ok(())
}
