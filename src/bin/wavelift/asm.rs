//! `wavelift asm`.

use std::path::{Path, PathBuf};

use wavelift::{Error, Target, assembler};

use crate::files::{self, Outcome, Source};

/// Assemble a file in LLVM's syntax into a code object
#[derive(clap::Args)]
pub struct Args {
    /// The assembly file, or - for standard input
    input: PathBuf,
    /// The processor, such as gfx1100 or gfx90a:xnack- [default: the file's .amdgcn_target]
    #[arg(short, long)]
    target: Option<String>,
    /// Lanes in a wave, for code outside a kernel that declares them
    #[arg(long)]
    wave_size: Option<u32>,
    /// The file to write, or - for standard output [default: NAME.hsaco here, or NAME.bin]
    #[arg(short, long)]
    output: Option<PathBuf>,
    /// Write only the bytes of the code
    #[arg(long)]
    raw: bool,
}

pub fn main(args: &Args) -> Outcome {
    let source = Source::read(&args.input)?;
    let target: Target = match &args.target {
        Some(id) => id.parse()?,
        None => assembler::declared_target(&source.text).map_err(|error| source.blame(&error))?,
    };
    let target = target.with_wave_size(args.wave_size.unwrap_or(target.wave_size()))?;
    let assemble = if args.raw { assembler::assemble_raw } else { assembler::assemble };
    let bytes = assemble(&source.text, &target).map_err(|error| source.blame(&error))?;
    let name = args.input.file_name().filter(|_| args.input != Path::new("-"));
    let name = Path::new(name.unwrap_or("kernel".as_ref()));
    let default = name.with_extension(if args.raw { "bin" } else { "hsaco" });
    if args.output.is_none() && default == name {
        return Err(Error::new("the output would have the input's name")
            .with_help("use -o")
            .into());
    }
    files::write(args.output.as_ref().unwrap_or(&default), &bytes)
}
