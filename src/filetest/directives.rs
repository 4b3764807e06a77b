//! The lines that say how a file is tested, and the errors that it expects.

use super::Language;
use crate::{Error, Result, Target};

/// What `target all` stands for: a processor of each design.
const ALL: &str = "gfx700 gfx803 gfx900 gfx906 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 \
                   gfx1150 gfx1201";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Verifier,
    Print,
    Optimize,
    Compile,
    Listing,
    Interpret,
    Run,
}

const KINDS: [(&str, Kind); 7] = [
    ("verifier", Kind::Verifier),
    ("print", Kind::Print),
    ("optimize", Kind::Optimize),
    ("compile", Kind::Compile),
    ("compile precise-output", Kind::Listing),
    ("interpret", Kind::Interpret),
    ("run", Kind::Run),
];

/// A target, with the options that it is compiled under.
pub(super) struct Configuration {
    pub name: String,
    pub target: Target,
    pub max_vgprs: Option<u32>,
    pub max_sgprs: Option<u32>,
}

impl Configuration {
    /// Reads the processors and options of a `target` line.
    fn read(line: &str) -> Result<Vec<Self>> {
        let is_option = |word: &&str| word.starts_with("wave") || word.contains('=');
        let (options, names): (Vec<_>, Vec<_>) = line.split_whitespace().partition(is_option);
        if names.is_empty() {
            return Err(Error::new("`target` needs a processor, or `all`"));
        }
        let names =
            names.into_iter().flat_map(|name| if name == "all" { ALL } else { name }.split(' '));
        names.map(|name| Self::new(name, &options)).collect()
    }

    fn new(processor: &str, options: &[&str]) -> Result<Self> {
        let name = [&[processor], options].concat().join(" ");
        let mut this = Self { name, target: processor.parse()?, max_vgprs: None, max_sgprs: None };
        for &option in options {
            match option.split_once('=').map_or((option, None), |(key, n)| (key, n.parse().ok())) {
                ("wave32", None) => this.target = this.target.with_wave_size(32)?,
                ("wave64", None) => this.target = this.target.with_wave_size(64)?,
                ("max_vgprs", count @ Some(_)) => this.max_vgprs = count,
                ("max_sgprs", count @ Some(_)) => this.max_sgprs = count,
                _ => {
                    let help = "the options are wave32, wave64, max_vgprs=N and max_sgprs=N";
                    return Err(Error::new(format!("unknown option `{option}`")).with_help(help));
                }
            }
        }
        Ok(this)
    }

    /// Names the configuration in an error.
    pub fn blame(&self, error: &Error) -> Error {
        let function = error.function.iter().map(|name| format!("in `{name}`: "));
        let message = format!("{}: {}{}", self.name, function.collect::<String>(), error.message);
        Error::new(message).at_line(error.line.unwrap_or(0))
    }
}

pub(super) struct Directives {
    kinds: Vec<Kind>,
    pub configurations: Vec<Configuration>,
}

impl Directives {
    pub fn read(text: &str, language: Language) -> Result<Self> {
        let [test, target] = match language {
            Language::Wlir => ["test ", "target "],
            Language::Llvm => ["; test: ", "; target: "],
        };
        let mut this = Self { kinds: Vec::new(), configurations: Vec::new() };
        for (number, line) in (1..).zip(text.trim_start_matches('\u{feff}').lines()) {
            let line = line.replace('\t', " ");
            let rest = |keyword| line.strip_prefix(keyword)?.split(';').next();
            if let Some(words) = rest(test) {
                let kind = KINDS.iter().find(|kind| kind.0.split(' ').eq(words.split_whitespace()));
                let unknown =
                    || Error::new(format!("the tests are: {}", KINDS.map(|k| k.0).join(", ")));
                this.kinds.push(kind.ok_or_else(|| unknown().at_line(number))?.1);
            } else if let Some(words) = rest(target) {
                this.configurations
                    .extend(Configuration::read(words).map_err(|e| e.at_line(number))?);
            }
        }
        if this.kinds.is_empty() {
            return Err(Error::new(format!("no line starts with `{test}`")));
        }
        if this.configurations.is_empty() {
            this.configurations = Configuration::read("gfx1100")?;
        }
        Ok(this)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.kinds.contains(&kind)
    }
}

/// A module of its own, between lines of `; ---`.
pub(super) struct Section {
    /// It starts with empty lines, so that line numbers are those of the file.
    pub text: String,
    pub first_line: u32,
    expectations: Vec<Expectation>,
}

/// `; error: TEXT`, or `; error TARGET...: TEXT`.
struct Expectation {
    line: u32,
    /// Whether it follows code, so that the error must name this line.
    placed: bool,
    processors: Vec<String>,
    text: String,
}

impl Expectation {
    fn read(number: u32, line: &str) -> Option<Self> {
        let (code, comment) = line.split_once("; error")?;
        let (processors, text) = comment.split_once(':')?;
        let processors: Vec<_> = processors.split_whitespace().map(str::to_owned).collect();
        let valid = processors.iter().all(|name| name.starts_with("gfx"));
        let placed = !code.trim().is_empty();
        valid.then(|| Self { line: number, placed, processors, text: text.trim().into() })
    }
}

impl Section {
    pub fn split(text: &str) -> Vec<Self> {
        let lines: Vec<_> = (1..).zip(text.lines()).collect();
        let parts =
            lines.split(|(_, line)| line.trim_end() == "; ---").filter(|part| !part.is_empty());
        let section = |part: &[(u32, &str)]| Self {
            first_line: part[0].0,
            text: (1..part[0].0)
                .map(|_| "")
                .chain(part.iter().map(|line| line.1))
                .collect::<Vec<_>>()
                .join("\n"),
            expectations: part
                .iter()
                .filter_map(|&(at, line)| Expectation::read(at, line))
                .collect(),
        };
        parts.map(section).collect()
    }

    pub fn expects_error(&self) -> bool {
        !self.expectations.is_empty()
    }

    /// Holds an outcome against the error that is expected, if any.
    pub fn judge(&self, outcome: Result<()>, target: Option<Target>) -> Result<()> {
        let mut expected = self.expectations.iter().filter(|expectation| {
            let named = |name: &String| target.is_some_and(|t| t.processor().name == name);
            expectation.processors.is_empty() || expectation.processors.iter().any(named)
        });
        let Some(Expectation { line, placed, text, .. }) = expected.next() else { return outcome };
        if let Some(second) = expected.next() {
            return Err(Error::new("a module stops at one error: put `; ---` between them")
                .at_line(second.line));
        }
        let found = match outcome {
            Err(error)
                if error.to_string().contains(text) && (!placed || error.line == Some(*line)) =>
            {
                return Ok(());
            }
            Err(error) => format!("`{error}`"),
            Ok(()) => "none".into(),
        };
        Err(Error::new(format!("expected this error, but found {found}")).at_line(*line))
    }
}
