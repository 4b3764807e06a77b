//! `wavelift test`.

use std::path::PathBuf;

use wavelift::{Error, coverage};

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
    /// List the rules that none of these tests fires. It needs a debug build.
    #[arg(long)]
    coverage: bool,
}

pub fn main(args: &Args) -> Outcome {
    if args.coverage && !coverage::ENABLED {
        let help = "use a debug build, or one with the `coverage` feature";
        return Err(Error::new("this build does not record rules").with_help(help).into());
    }
    let trials = wavelift::filetest::trials(&args.paths, args.bless)?;
    let failed = libtest_mimic::run(&libtest_mimic::Arguments::default(), trials).num_failed;
    if args.coverage {
        for rule in coverage::unfired().map(|index| &coverage::RULES[index]) {
            println!("{rule}: never fired: {}", rule.text.lines().next().unwrap_or_default());
        }
    }
    match failed {
        0 => Ok(()),
        count => Err(Error::new(format!("{count} of the filetests failed")).into()),
    }
}
