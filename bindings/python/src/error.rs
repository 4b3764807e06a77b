//! The library's errors as Python exceptions.

use pyo3::exceptions::PyException;
use pyo3::prelude::*;

pyo3::create_exception!(
    wavelift,
    Error,
    PyException,
    "Why an input was refused: `message`, and where known `function`, `line`, `column` and `help`."
);

/// Raises the library's error in Python.
pub trait OrRaise<T>: Sized {
    /// With the line of `source` that it names, for the traceback.
    fn or_raise_in(self, source: &str) -> PyResult<T>;

    fn or_raise(self) -> PyResult<T> {
        self.or_raise_in("")
    }
}

impl<T> OrRaise<T> for wavelift::Result<T> {
    fn or_raise_in(self, source: &str) -> PyResult<T> {
        self.or_else(|error| Err(Python::attach(|py| exception(py, &error, source))?))
    }
}

fn exception(py: Python, error: &wavelift::Error, source: &str) -> PyResult<PyErr> {
    let excerpt = error.line.and_then(|line| source.lines().nth(line as usize - 1));
    let before = excerpt.zip(error.columns.as_ref());
    let before = before.map(|(text, span)| &text[..text.floor_char_boundary(span.start as usize)]);
    let raised = Error::new_err(error.to_string());
    let value = raised.value(py);
    value.setattr("message", &error.message)?;
    value.setattr("function", &error.function)?;
    value.setattr("line", error.line)?;
    value.setattr("column", before.map(|before| before.chars().count() + 1))?;
    value.setattr("help", &error.help)?;
    if let Some(excerpt) = excerpt {
        raised.add_note(py, excerpt)?;
    }
    if let Some(before) = before {
        raised.add_note(py, before.replace(|letter| letter != '\t', " ") + "^")?;
    }
    Ok(raised)
}
