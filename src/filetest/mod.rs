//! Runs filetests: `.wlir` and `.ll` files that say how they are to be checked.
//! `docs/filetests.md` describes them.

mod arguments;
mod compiled;
mod directives;
mod hardware;
mod listing;
mod run;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use libtest_mimic::Trial;

use self::directives::{Configuration, Directives, Kind, Section};
pub use self::hardware::Hardware;
use self::listing::Listings;
use self::run::Run;
use crate::ir::interpret::Interpreter;
use crate::ir::{self, Module};
use crate::{Error, Result};

/// The language of a filetest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Wlir,
    Llvm,
}

impl Language {
    fn of(path: &Path) -> Option<Self> {
        match path.extension()?.to_str()? {
            "wlir" => Some(Self::Wlir),
            "ll" => Some(Self::Llvm),
            _ => None,
        }
    }
}

/// One trial for each filetest in or under `paths`. With `bless`, trials rewrite the listings that
/// differ. With `hardware`, they also repeat their runs on it.
pub fn trials(
    paths: &[PathBuf],
    bless: bool,
    hardware: Option<&Arc<Hardware>>,
) -> Result<Vec<Trial>> {
    let (mut found, mut unvisited) = (Vec::new(), paths.to_vec());
    while let Some(path) = unvisited.pop() {
        let unreadable = |error| Error::new(format!("cannot read `{}`: {error}", path.display()));
        if !path.metadata().map_err(unreadable)?.is_dir() {
            found.push(path);
            continue;
        }
        for entry in path.read_dir().map_err(unreadable)? {
            let entry = entry.map_err(unreadable)?;
            if entry.file_type().map_err(unreadable)?.is_dir()
                || Language::of(&entry.path()).is_some()
            {
                unvisited.push(entry.path());
            }
        }
    }
    if found.is_empty() {
        return Err(Error::new("there are no `.wlir` or `.ll` files there"));
    }
    found.sort();
    let trial = |path: PathBuf| {
        let hardware = hardware.cloned();
        Trial::test(path.display().to_string(), move || {
            Ok(run_file(&path, bless, hardware.as_deref())?)
        })
    };
    Ok(found.into_iter().map(trial).collect())
}

fn run_file(path: &Path, bless: bool, hardware: Option<&Hardware>) -> Result<(), String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string())?;
    let language = Language::of(path).unwrap_or(Language::Wlir);
    let checked = check(&text, language).and_then(|blessed| {
        let repeated = hardware.map_or(Ok(()), |hardware| hardware.check(&text, language));
        repeated.map(|()| blessed).map_err(|error| vec![error])
    });
    let blessed = checked.map_err(|errors| {
        let show = |error: &Error| {
            let line = error.line.and_then(|line| text.lines().nth(line as usize - 1));
            format!("{}: {error}\n    {}\n", path.display(), line.unwrap_or_default().trim())
        };
        errors.iter().map(show).collect::<String>()
    })?;
    if blessed.lines().eq(text.lines()) {
        return Ok(());
    }
    if !bless {
        let text = text.replace("\r\n", "\n");
        let diff = similar::TextDiff::from_lines(&text, &blessed).unified_diff().to_string();
        return Err(format!("{diff}the listing differs; `wavelift test --bless` rewrites it"));
    }
    replace(path, &blessed).map_err(|error| format!("cannot write it: {error}"))
}

fn replace(path: &Path, text: &str) -> std::io::Result<()> {
    let path = path.canonicalize()?;
    let file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    std::fs::write(&file, text)?;
    file.as_file().set_permissions(path.metadata()?.permissions())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}

/// Runs a filetest, and returns its text with the listings that it should have.
pub fn check(text: &str, language: Language) -> Result<String, Vec<Error>> {
    let directives = Directives::read(text, language).map_err(|error| vec![error])?;
    let mut test = Test {
        language,
        directives: &directives,
        listings: Listings::default(),
        errors: Vec::new(),
    };
    for section in Section::split(text) {
        if let Err(error) = test.section(&section) {
            test.errors.push(error.at_line(section.first_line));
        }
    }
    if test.errors.is_empty() { Ok(test.listings.insert_into(text)) } else { Err(test.errors) }
}

struct Test<'a> {
    language: Language,
    directives: &'a Directives,
    listings: Listings,
    errors: Vec<Error>,
}

impl Test<'_> {
    fn section(&mut self, section: &Section) -> Result<()> {
        let module = match load(&section.text, self.language) {
            Ok(module) => module,
            Err(error) => return section.judge(Err(error), None),
        };
        if self.directives.has(Kind::Print) {
            self.listings.add_module(section, None, &module);
        }
        let runs = Run::read_all(&section.text, &module)?;
        let runnable =
            [Kind::Run, Kind::Interpret, Kind::Optimize].map(|kind| self.directives.has(kind));
        if let (Some(run), [false, false, false]) = (runs.first(), runnable) {
            return Err(Error::new("`run:` needs `test run` or `test interpret`").at_line(run.line));
        }
        if runs.is_empty() && (runnable[0] || runnable[1]) && !section.expects_error() {
            return Err(Error::new("there is no `; run:` line"));
        }
        for configuration in &self.directives.configurations {
            let outcome = self.configuration(section, &module, &runs, configuration);
            let judged = section.judge(outcome, Some(configuration.target));
            self.errors.extend(judged.err().map(|error| configuration.blame(&error)));
        }
        Ok(())
    }

    fn configuration(
        &mut self,
        section: &Section,
        module: &Module,
        runs: &[Run],
        configuration: &Configuration,
    ) -> Result<()> {
        let (directives, target) = (self.directives, configuration.target);
        let optimized =
            directives.has(Kind::Optimize).then(|| optimize(module, configuration)).transpose()?;
        if let Some(optimized) = &optimized {
            self.listings.add_module(section, Some(configuration), optimized);
        }
        let compiles =
            [Kind::Compile, Kind::Listing, Kind::Run].iter().any(|&kind| directives.has(kind));
        let compiled =
            compiles.then(|| compiled::Compiled::new(module, configuration)).transpose()?;
        if let Some(compiled) = compiled.as_ref().filter(|_| directives.has(Kind::Listing)) {
            for func in module.functions.values() {
                self.listings.add(
                    section,
                    Some(configuration),
                    func.location,
                    &compiled.listing(&func.name),
                );
            }
        }
        for run in runs {
            let checked = run.rounds().try_for_each(|round| {
                let reference = round.reference(Interpreter::new(module, target)?)?;
                if let Some(optimized) = &optimized {
                    round.compare(
                        &reference,
                        &mut Interpreter::new(optimized, target)?,
                        "the optimised IR",
                    )?;
                }
                match compiled.as_ref().filter(|_| directives.has(Kind::Run)) {
                    Some(compiled) => round.compare(
                        &reference,
                        &mut compiled.load(run.perturbation)?,
                        "the simulator",
                    ),
                    None => Ok(()),
                }
            });
            self.errors.extend(checked.err().map(|error| configuration.blame(&run.blame(&error))));
        }
        Ok(())
    }
}

/// Reads and verifies a module, and checks that its text form reads back.
fn load(text: &str, language: Language) -> Result<Module> {
    let mut module = Module::default();
    match language {
        Language::Wlir => ir::parse(text, &mut module)?,
        Language::Llvm => crate::llvm::Importer::default().import(text, false, &mut module)?,
    }
    crate::mathlib::link(&mut module)?;
    ir::verify(&module)?;
    let (printed, mut again) = (module.to_string(), Module::default());
    let read = ir::parse(&printed, &mut again);
    if read.is_err() || again.to_string() != printed {
        return Err(Error::new(format!("the text does not read back ({read:?}):\n{printed}")));
    }
    Ok(module)
}

fn optimize(module: &Module, configuration: &Configuration) -> Result<Module> {
    let (mut module, mut optimizer) = (module.clone(), crate::opt::Optimizer::default());
    optimizer.run_module(&mut module);
    for func in module.functions.values_mut().filter(|func| func.block_count() > 0) {
        optimizer.run(func, &module.globals, &configuration.target)?;
    }
    ir::verify(&module)
        .map_err(|error| Error::new(format!("after optimising, {error}:\n{module:#}")))?;
    Ok(module)
}
