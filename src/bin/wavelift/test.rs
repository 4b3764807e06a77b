//! `wavelift test`.

use std::path::PathBuf;

use crate::files::Outcome;

/// Runs filetests.
#[derive(clap::Args)]
pub struct Args {
    /// `.wlir` and `.ll` files, or folders of them.
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Rewrite the listings that differ.
    #[arg(long)]
    bless: bool,
}

pub fn main(args: &Args) -> Outcome {
    let trials = wavelift::filetest::trials(&args.paths, args.bless)?;
    match libtest_mimic::run(&libtest_mimic::Arguments::default(), trials).num_failed {
        0 => Ok(()),
        count => Err(wavelift::Error::new(format!("{count} of the filetests failed")).into()),
    }
}
