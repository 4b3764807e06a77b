//! `wavelift bench`.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use wavelift::Compiler;

use crate::files::{self, Outcome, Source};
use crate::options::Flags;

/// Time compiles from text in memory to a code object, and print the least in microseconds
#[derive(clap::Args)]
pub struct Args {
    /// The source files
    #[arg(required = true)]
    inputs: Vec<PathBuf>,
    /// The processor, such as gfx1100
    #[arg(short, long)]
    target: String,
    /// How many times to compile each file
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    runs: u32,
    /// Also print the least time of each pass
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    flags: Flags,
}

pub fn main(args: &Args) -> Outcome {
    let mut compiler = Compiler::new();
    for input in &args.inputs {
        let (source, mut options) =
            (Source::read(input)?, args.flags.options(&args.target, input)?);
        options.timings = args.timings;
        let (mut least, mut passes) = (Duration::MAX, Vec::new());
        for _ in 0..args.runs {
            let start = Instant::now();
            let object = compiler.compile_text(&source.text, &options);
            least = least.min(start.elapsed());
            let earlier =
                std::mem::replace(&mut passes, object.map_err(|e| source.blame(&e))?.timings);
            passes.iter_mut().zip(earlier).for_each(|(pass, other)| pass.1 = pass.1.min(other.1));
        }
        let micros = |time: Duration| time.as_secs_f64() * 1e6;
        let passes = passes.iter().map(|(pass, time)| format!("\t{pass} {:.1}", micros(*time)));
        let line =
            format!("{}\t{:.1}{}\n", input.display(), micros(least), passes.collect::<String>());
        files::write(Path::new("-"), line.as_bytes())?;
    }
    Ok(())
}
