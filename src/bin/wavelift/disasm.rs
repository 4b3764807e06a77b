//! `wavelift disasm`.

use std::path::PathBuf;

use wavelift::object::Object;
use wavelift::{Error, Target, assembler};

use crate::files::{self, Outcome};

/// List a code object, or bare code, in LLVM's assembly syntax
#[derive(clap::Args)]
pub struct Args {
    /// The code object, or - for standard input
    input: PathBuf,
    /// The processor of bare code; a code object names its own
    #[arg(short, long)]
    target: Option<String>,
    /// Lanes in a wave of bare code
    #[arg(long, requires = "target")]
    wave_size: Option<u32>,
    /// The input is bare code, even if it starts like an ELF file
    #[arg(long, requires = "target")]
    raw: bool,
    /// The file to write, or - for standard output
    #[arg(short, long, default_value = "-")]
    output: PathBuf,
}

pub fn main(args: &Args) -> Outcome {
    let target = args.target.as_deref().map(str::parse::<Target>).transpose()?;
    let bytes = files::read(&args.input)?;
    let is_object = bytes.starts_with(b"\x7fELF") && !args.raw;
    let text = match target {
        Some(target) if !is_object => {
            let target = target.with_wave_size(args.wave_size.unwrap_or(target.wave_size()))?;
            assembler::disassemble_raw(&bytes, &target)?
        }
        None if !is_object => {
            let error = Error::new(format!("`{}` is not a code object", args.input.display()));
            return Err(error.with_help("for bare code, name its processor with --target").into());
        }
        Some(target) if Object::read(&bytes)?.target.processor() != target.processor() => {
            let own = Object::read(&bytes)?.target;
            return Err(Error::new(format!("the code object is for {own}, not {target}")).into());
        }
        _ => assembler::disassemble(&bytes)?,
    };
    files::write(&args.output, text.as_bytes())
}
