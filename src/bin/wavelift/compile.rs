//! `wavelift compile`.

use std::fmt::Write;
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;
use rayon::prelude::*;
use serde_json::{Map, Value, json};
use wavelift::{CodeObject, Compiler, Error};

use crate::files::{self, Outcome, Source};
use crate::options::Flags;

/// Compile .wlir or LLVM IR text to a code object
#[derive(clap::Args)]
pub struct Args {
    /// The source files, or - for standard input
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The processor, such as gfx1100 or gfx90a:xnack-; several may be given
    #[arg(short, long, required = true, value_delimiter = ',')]
    target: Vec<String>,
    /// The file to write, or - for standard output; a folder for several inputs or targets
    /// [default: NAME.hsaco here, or standard output for text]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// What to write
    #[arg(long, value_enum, default_value_t)]
    emit: Emit,
    /// Print each kernel's registers, memory and occupancy
    #[arg(long, value_enum, num_args = 0..=1, require_equals = true, default_missing_value = "text")]
    stats: Option<Stats>,
    /// Print how long each pass took
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    flags: Flags,
}

#[derive(Clone, Copy, Default, PartialEq, clap::ValueEnum)]
enum Emit {
    /// A loadable code object
    #[default]
    Object,
    /// The optimised IR
    Ir,
    /// Assembly in LLVM's syntax
    Asm,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Stats {
    Text,
    /// One object on a line for each input and target
    Json,
}

struct Job<'a> {
    input: &'a Path,
    target: &'a str,
    output: PathBuf,
}

pub fn main(args: &Args) -> Outcome {
    let jobs = jobs(args)?;
    if let [job] = &jobs[..] {
        return report(job, &compile(&mut Compiler::new(), job, args)?);
    }
    let progress = ProgressBar::new(jobs.len() as u64);
    let run = |compiler: &mut Compiler, job| {
        let outcome = compile(compiler, job, args);
        progress.inc(1);
        outcome
    };
    let outcomes: Vec<_> = jobs.par_iter().map_init(Compiler::new, run).collect();
    progress.finish_and_clear();
    let reports = jobs.iter().zip(outcomes).map(|(job, outcome)| report(job, &outcome?));
    match reports.filter_map(Result::err).inspect(|failure| eprintln!("{failure}")).count() {
        0 => Ok(()),
        failed => Err(Error::new(format!("{failed} of {} compiles failed", jobs.len())).into()),
    }
}

fn jobs(args: &Args) -> Outcome<Vec<Job<'_>>> {
    let is_single = args.inputs.len() * args.target.len() == 1;
    let folder = args.output.clone().unwrap_or_default();
    let mut jobs = Vec::new();
    for input in &args.inputs {
        for target in &args.target {
            let stem = input.file_stem().filter(|_| input != Path::new("-"));
            let mut name = stem.unwrap_or("kernel".as_ref()).to_owned();
            if args.target.len() > 1 {
                name.push(format!(".{}", target.replace(':', "_")));
            }
            name.push([".hsaco", ".opt.wlir", ".s"][args.emit as usize]);
            let output = match &args.output {
                Some(path) if is_single && !path.is_dir() => path.clone(),
                None if is_single && args.emit != Emit::Object => "-".into(),
                _ => folder.join(name),
            };
            jobs.push(Job { input, target, output });
        }
    }
    let mut outputs = std::collections::HashSet::new();
    if let Some(job) = jobs.iter().find(|job| !outputs.insert(&job.output)) {
        let error = Error::new(format!("two compiles would write `{}`", job.output.display()));
        return Err(error.with_help("compile files of one name in separate runs").into());
    }
    if !is_single {
        let cannot = |error| Error::new(format!("cannot make `{}`: {error}", folder.display()));
        std::fs::create_dir_all(&folder).map_err(cannot)?;
    }
    Ok(jobs)
}

/// Compiles and writes one output, and gives what is to be printed about it.
fn compile(compiler: &mut Compiler, job: &Job, args: &Args) -> Outcome<String> {
    let mut options = args.flags.options(job.target, job.input)?;
    options.keep_ir = args.emit == Emit::Ir;
    options.keep_assembly = args.emit == Emit::Asm;
    options.timings = args.timings;
    let source = Source::read(job.input)?;
    let object = compiler.compile_text(&source.text, &options).map_err(|e| source.blame(&e))?;
    let text = object.ir.as_ref().or(object.assembly.as_ref());
    files::write(&job.output, text.map_or(&object.bytes, |text| text.as_bytes()))?;
    Ok(describe(job, &object, args.stats).expect("a string takes any text"))
}

fn describe(
    job: &Job,
    object: &CodeObject,
    stats: Option<Stats>,
) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    match stats {
        Some(Stats::Text) => {
            for kernel in &object.kernels {
                writeln!(out, "{} on {}", kernel.name.escape_debug(), job.target)?;
                for (name, figure) in kernel.figures() {
                    writeln!(out, "  {:<26}{figure:>8}", name.replace('_', " "))?;
                }
            }
        }
        Some(Stats::Json) => {
            let kernels = object.kernels.iter().map(|kernel| {
                let figures = kernel.figures().map(|(name, figure)| (name.into(), figure.into()));
                let mut fields = Map::from_iter(figures);
                fields.insert("name".into(), kernel.name.as_str().into());
                Value::Object(fields)
            });
            let (input, kernels) = (job.input.to_string_lossy(), Value::from_iter(kernels));
            writeln!(
                out,
                "{}",
                json!({ "input": input, "target": job.target, "kernels": kernels })
            )?;
        }
        None => {}
    }
    for (pass, time) in &object.timings {
        writeln!(out, "{pass:<10}{:>10.1} µs", time.as_secs_f64() * 1e6)?;
    }
    Ok(out)
}

/// Prints beside the output, never into it.
fn report(job: &Job, text: &str) -> Outcome {
    if job.output == Path::new("-") {
        eprint!("{text}");
        return Ok(());
    }
    files::write(Path::new("-"), text.as_bytes())
}
