//! `wavelift compare`.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::path::{Path, PathBuf};

use wavelift::Error;
use wavelift::object::{Footprint, Object};

use crate::files::{self, Outcome};

/// Show how kernels changed between two folders of code objects, or two files
#[derive(clap::Args)]
pub struct Args {
    old: PathBuf,
    new: PathBuf,
}

/// Each kernel by its file, within the folder, and its name.
type Kernels = BTreeMap<(PathBuf, String), Footprint>;

fn read(root: &Path) -> Outcome<Kernels> {
    let mut kernels = Kernels::new();
    for entry in walkdir::WalkDir::new(root) {
        let entry = entry.map_err(|error| Error::new(error.to_string()))?;
        let path = entry.path();
        if path.is_dir() {
            continue;
        }
        let bytes = files::read(path)?;
        if path != root && !bytes.starts_with(b"\x7fELF") {
            continue;
        }
        let object = Object::read(&bytes)
            .map_err(|error| Error::new(format!("`{}`: {}", path.display(), error.message)))?;
        let file = path.strip_prefix(root).unwrap_or(path);
        for kernel in &object.kernels {
            kernels.insert((file.to_owned(), kernel.name.clone()), Footprint::of(&object, kernel));
        }
    }
    Ok(kernels)
}

fn title((file, kernel): &(PathBuf, String)) -> String {
    format!("{} {}", file.display(), kernel.escape_debug()).trim_start().to_owned()
}

fn describe(old: &Kernels, new: &Kernels) -> Result<String, std::fmt::Error> {
    let mut out = String::new();
    let mut pairs: Vec<_> =
        old.iter().filter_map(|(key, old)| Some((key, old, new.get(key)?))).collect();
    let growth = |old: &Footprint, new: &Footprint| {
        f64::from(new.instructions.max(1)) / f64::from(old.instructions.max(1))
    };
    pairs.sort_by(|a, b| growth(a.1, a.2).total_cmp(&growth(b.1, b.2)));
    for &(key, old, new) in pairs.iter().filter(|pair| pair.1 != pair.2) {
        let changes = old.figures().into_iter().zip(new.figures()).filter(|(old, new)| old != new);
        let changes: Vec<_> =
            changes.map(|((name, old), (_, new))| format!("{name} {old} -> {new}")).collect();
        writeln!(out, "{}: {}", title(key), changes.join(", "))?;
    }
    for (these, others, side) in [(old, new, "old"), (new, old, "new")] {
        for key in these.keys().filter(|key| !others.contains_key(key)) {
            writeln!(out, "{}: only in the {side}", title(key))?;
        }
    }
    let changed = pairs.iter().filter(|pair| pair.1 != pair.2).count();
    writeln!(out, "{changed} of {} kernels changed", pairs.len())?;
    if changed == 0 {
        return Ok(out);
    }
    writeln!(out, "{:<14}{:>10}{:>10}{:>9}{:>6}{:>6}", "", "old", "new", "change", "down", "up")?;
    for (index, (name, _)) in Footprint::default().figures().into_iter().enumerate() {
        let (mut before, mut after, mut down, mut up) = (0, 0, 0, 0);
        for (_, old, new) in &pairs {
            let [old, new] = [old, new].map(|kernel| u64::from(kernel.figures()[index].1));
            (before, after) = (before + old, after + new);
            (down, up) = (down + u32::from(new < old), up + u32::from(new > old));
        }
        let change = 100.0 * (after as f64 - before as f64) / before.max(1) as f64;
        writeln!(out, "{name:<14}{before:>10}{after:>10}{change:>+8.1}%{down:>6}{up:>6}")?;
    }
    Ok(out)
}

pub fn main(args: &Args) -> Outcome {
    let (old, new) = (read(&args.old)?, read(&args.new)?);
    if !old.keys().any(|key| new.contains_key(key)) {
        let help = "kernels are matched by name, and by their file's path within the folder";
        return Err(Error::new("the two have no kernel in common").with_help(help).into());
    }
    files::write(Path::new("-"), describe(&old, &new).expect("a string takes any text").as_bytes())
}
