//! `wavelift disasm`.

use crate::files::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_args: &Args) -> Outcome {
    Err(wavelift::Error::new("`disasm` is not built yet").into())
}
