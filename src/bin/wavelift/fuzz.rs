//! `wavelift fuzz`.

use crate::files::Outcome;

#[derive(clap::Args)]
pub struct Args {}

pub fn main(_args: &Args) -> Outcome {
    Err(wavelift::Error::new("`fuzz` is not built yet").into())
}
