//! `wavelift report`.

mod page;

use std::path::{Path, PathBuf};

use crate::files::{self, Outcome, Source};
use crate::options::Flags;

/// Write a web page that links a kernel's source, IR and assembly, with its register pressure
#[derive(clap::Args)]
pub struct Args {
    /// The .wlir or LLVM IR text, or - for standard input
    input: PathBuf,
    /// The processor, such as gfx1100 or gfx90a:xnack-
    #[arg(short, long, default_value = "gfx1100")]
    target: String,
    /// The file to write, or - for standard output
    #[arg(short, long, default_value = "report.html")]
    output: PathBuf,
    #[command(flatten)]
    flags: Flags,
}

pub fn main(args: &Args) -> Outcome {
    let source = Source::read(&args.input)?;
    let options = args.flags.options(&args.target, &args.input)?;
    let title = args.input.file_name().map_or(args.input.as_path(), Path::new).to_string_lossy();
    let functions =
        wavelift::report::analyse(&source.text, &options).map_err(|error| source.blame(&error))?;
    files::write(&args.output, page::render(&title, &source.text, &functions).as_bytes())
}
