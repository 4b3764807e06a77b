//! The one error type that every part of the library returns.

use std::fmt;
use std::ops::Deref;

/// The result of anything that can refuse its input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an input was refused, and where. Boxed, so that a `Result` stays small on the fast path.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(Box<ErrorDetails>);

/// The parts of an [`Error`].
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct ErrorDetails {
    /// The cause, as one sentence that starts in lower case.
    pub message: String,
    /// The function or kernel at fault.
    pub function: Option<String>,
    /// The line of the input text, counted from 1.
    pub line: Option<u32>,
    /// The bytes at fault within that line, counted from 0.
    pub columns: Option<std::ops::Range<u32>>,
    /// A way out.
    pub help: Option<String>,
}

impl Error {
    /// An error with no place yet.
    #[cold]
    pub fn new(message: impl Into<String>) -> Self {
        Self(Box::new(ErrorDetails { message: message.into(), ..ErrorDetails::default() }))
    }

    /// Names the line, unless one is named already or `line` is 0.
    #[must_use]
    pub fn at_line(mut self, line: u32) -> Self {
        self.0.line = self.0.line.or((line != 0).then_some(line));
        self
    }

    /// Names the place by a range of bytes in `text`.
    #[must_use]
    pub fn at_span(mut self, text: &str, span: std::ops::Range<usize>) -> Self {
        let before = &text.as_bytes()[..span.start.min(text.len())];
        let column = before.len() - memchr::memrchr(b'\n', before).map_or(0, |at| at + 1);
        self.0.line = Some(memchr::memchr_iter(b'\n', before).count() as u32 + 1);
        self.0.columns = Some(column as u32..(column + span.len()) as u32);
        self
    }

    /// Names the function, unless one is named already.
    #[must_use]
    pub fn in_function(mut self, name: &str) -> Self {
        self.0.function.get_or_insert_with(|| name.to_owned());
        self
    }

    /// Adds a way out.
    #[must_use]
    pub fn with_help(mut self, help: impl Into<String>) -> Self {
        self.0.help = Some(help.into());
        self
    }
}

impl Deref for Error {
    type Target = ErrorDetails;

    fn deref(&self) -> &ErrorDetails {
        &self.0
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(line) = self.line {
            write!(f, "line {line}: ")?;
        }
        if let Some(function) = &self.function {
            write!(f, "in `{function}`: ")?;
        }
        f.write_str(&self.message)?;
        self.help.iter().try_for_each(|help| write!(f, " (help: {help})"))
    }
}

impl std::error::Error for Error {}

/// The known word that a misspelt one is closest to, if at most `edits` letters are wrong.
#[cold]
pub(crate) fn nearest<'k>(
    word: &str,
    known: impl IntoIterator<Item = &'k str>,
    edits: usize,
) -> Option<&'k str> {
    // A hint is not worth a long search.
    let is_alike = |name: &&str| word.len() <= 64 && name.len().abs_diff(word.len()) <= edits;
    let alike = known.into_iter().filter(is_alike).take(50_000);
    let (distance, name) = alike.map(|name| (strsim::osa_distance(name, word), name)).min()?;
    (distance <= edits).then_some(name)
}
