//! `wavelift test`.

use std::path::PathBuf;
use std::sync::Arc;

use wavelift::filetest::{self, Hardware};
use wavelift::runtime::Device;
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
    /// Repeat the runs on a GPU, `hip` or `hip:INDEX`, compiled for its processor.
    #[arg(long)]
    device: Option<String>,
}

pub fn main(args: &Args) -> Outcome {
    if args.coverage && !coverage::ENABLED {
        let help = "use a debug build, or one with the `coverage` feature";
        return Err(Error::new("this build does not record rules").with_help(help).into());
    }
    let device = args.device.as_deref().map(Device::open).transpose()?;
    let hardware = device.clone().map(|device| Arc::new(Hardware::new(device)));
    let trials = filetest::trials(&args.paths, args.bless, hardware.as_ref())?;
    let failed = libtest_mimic::run(&libtest_mimic::Arguments::default(), trials).num_failed;
    if args.coverage {
        for rule in coverage::unfired().map(|index| &coverage::RULES[index]) {
            println!("{rule}: never fired: {}", rule.text.lines().next().unwrap_or_default());
        }
    }
    if let Some((device, hardware)) = device.zip(hardware) {
        let ([agreed, skipped], target) = (hardware.counts(), device.target());
        println!("{agreed} runs agree on {target}; {skipped} do not suit it");
        if agreed + failed as usize == 0 {
            return Err(Error::new("nothing was run on the device").into());
        }
    }
    match failed {
        0 => Ok(()),
        count => Err(Error::new(format!("{count} of the filetests failed")).into()),
    }
}
