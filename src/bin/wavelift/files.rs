//! Reading inputs, writing outputs, and showing errors beside their source.

use std::io::{IsTerminal, Read, Write};
use std::path::{Path, PathBuf};

use annotate_snippets::{AnnotationKind, Level, Origin, Renderer, Snippet};
use wavelift::Error;
use wavelift::ir::limits;

/// The longest line of a source or of a message that an error shows.
const LONGEST_LINE: usize = 1 << 14;

/// The result of a command.
pub type Outcome<T = ()> = Result<T, Failure>;

/// An error, ready to print.
pub struct Failure(String);

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        render(&error, None)
    }
}

/// An input file and its text.
pub struct Source {
    pub path: PathBuf,
    pub text: String,
}

impl Source {
    /// Reads a text file, or standard input for `-`.
    pub fn read(path: &Path) -> Outcome<Self> {
        Ok(Self::from_bytes(path, read_program(path)?))
    }

    pub fn from_bytes(path: &Path, bytes: Vec<u8>) -> Self {
        // Bytes that are not UTF-8 are harmless in comments, and get a located error elsewhere.
        let text = String::from_utf8(bytes)
            .unwrap_or_else(|invalid| String::from_utf8_lossy(invalid.as_bytes()).into_owned());
        Self { path: path.to_owned(), text }
    }

    /// Shows an error with the line that it names.
    pub fn blame(&self, error: &Error) -> Failure {
        render(error, Some(self))
    }

    /// The line that an error names, and the part of it to underline.
    fn excerpt(&self, error: &Error) -> Option<(&str, std::ops::Range<usize>)> {
        let line = self.text.lines().nth(error.line? as usize - 1)?;
        (line.len() <= LONGEST_LINE).then_some(())?;
        let whole = line.len() - line.trim_start().len()..line.len();
        let span =
            error.columns.clone().map_or(whole, |span| span.start as usize..span.end as usize);
        Some((line, line.floor_char_boundary(span.start)..line.floor_char_boundary(span.end)))
    }
}

fn render(error: &Error, source: Option<&Source>) -> Failure {
    let title = match &error.function {
        Some(function) => format!("in `{function}`: {}", error.message),
        None => error.message.clone(),
    };
    let lines = title.lines().map(|line| &line[..line.floor_char_boundary(LONGEST_LINE)]);
    let title = lines.collect::<Vec<_>>().join("\n");
    let mut group = annotate_snippets::Group::with_title(Level::ERROR.primary_title(title));
    if let Some(source) = source {
        let path = source.path.to_string_lossy();
        group = match source.excerpt(error) {
            Some((line, span)) => group.element(
                Snippet::source(line)
                    .line_start(error.line.unwrap_or(1) as usize)
                    .path(path)
                    .annotation(AnnotationKind::Primary.span(span)),
            ),
            None => group.element(match error.line {
                Some(line) => Origin::path(path).line(line as usize),
                None => Origin::path(path),
            }),
        };
    }
    let group = group.elements(error.help.iter().map(|help| Level::HELP.message(help)));
    let styled = std::io::stderr().is_terminal();
    Failure(if styled { Renderer::styled() } else { Renderer::plain() }.render(&[group]))
}

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Outcome<Vec<u8>> {
    read_with(path, |input, bytes| input.read_to_end(bytes))
}

/// Reads a code object, or as much of a text as shows that it is past the limit.
pub fn read_program(path: &Path) -> Outcome<Vec<u8>> {
    read_with(path, |input, bytes| {
        let length = input.take(limits::TEXT_BYTES as u64 + 1).read_to_end(bytes)?;
        if bytes.starts_with(b"\x7fELF") { input.read_to_end(bytes) } else { Ok(length) }
    })
}

fn read_with(
    path: &Path,
    read: impl FnOnce(&mut dyn Read, &mut Vec<u8>) -> std::io::Result<usize>,
) -> Outcome<Vec<u8>> {
    let mut bytes = Vec::new();
    let outcome = if path == "-" {
        read(&mut std::io::stdin(), &mut bytes)
    } else {
        std::fs::File::open(path).and_then(|mut file| read(&mut file, &mut bytes))
    };
    outcome.map_err(|error| Error::new(format!("cannot read `{}`: {error}", path.display())))?;
    Ok(bytes)
}

/// Writes a file, or standard output for `-`. A failure leaves an existing file whole.
pub fn write(path: &Path, bytes: &[u8]) -> Outcome {
    let written =
        if path == "-" { std::io::stdout().write_all(bytes) } else { replace(path, bytes) };
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Error::new(format!("cannot write `{}`: {error}", path.display())).into())
        }
        _ => Ok(()),
    }
}

fn replace(path: &Path, bytes: &[u8]) -> std::io::Result<()> {
    // A new file has nothing to lose, and a device or pipe cannot be replaced.
    let Some(old) = std::fs::metadata(path).ok().filter(std::fs::Metadata::is_file) else {
        return std::fs::write(path, bytes);
    };
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    file.as_file().set_permissions(old.permissions())?;
    file.persist(path).map(drop).map_err(|failure| failure.error)
}
