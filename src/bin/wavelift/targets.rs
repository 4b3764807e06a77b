//! `wavelift targets`.

use wavelift::Target;
use wavelift::isa::Op;
use wavelift::target::{Features, PROCESSORS};

use crate::files::{self, Outcome};

/// List the processors that can be compiled for
#[derive(clap::Args)]
pub struct Args {}

pub fn main(_args: &Args) -> Outcome {
    let line = |[name, family, waves, lds, matrix, settings]: [&str; 6]| {
        let line = format!("{name:<17}{family:<8}{waves:<8}{lds:<9}{matrix:<8}{settings}");
        format!("{}\n", line.trim_end())
    };
    let mut text = line(["TARGET", "FAMILY", "WAVES", "LDS", "MATRIX", "SETTINGS"]);
    for target in PROCESSORS.iter().map(Target::new) {
        let matrix = [(Op::VMfmaF3216x16x4F32, "mfma"), (Op::VWmmaF3216x16x16F16, "wmma")];
        let settings = [(Features::SRAMECC, "sramecc"), (Features::XNACK, "xnack")];
        let settings = settings.into_iter().filter(|it| target.has(it.0)).map(|it| it.1);
        text += &line([
            target.processor().name,
            &format!("{:?}", target.generation()).to_lowercase(),
            if target.has(Features::WAVE32) { "32 64" } else { "64" },
            &format!("{} KiB", target.lds_size() / 1024),
            matrix.into_iter().find(|it| it.0.exists_on(&target)).map_or("-", |it| it.1),
            &settings.collect::<Vec<_>>().join(" "),
        ]);
    }
    files::write("-".as_ref(), text.as_bytes())
}
