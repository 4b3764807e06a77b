//! Errors.

use std::ffi::c_char;

use crate::boundary::{self, Strings};

/// Why a call failed, and where.
#[repr(C)]
pub struct Error {
    /// The place, the cause and the help on one line, for printing.
    pub text: *const c_char,
    /// The cause alone.
    pub message: *const c_char,
    /// The function or kernel at fault, or NULL.
    pub function: *const c_char,
    /// A way out, or NULL.
    pub help: *const c_char,
    /// The line of the source, from 1; or 0.
    pub line: u32,
    /// The byte within that line, from 1; or 0.
    pub column: u32,
}

/// What C sees, followed by what that points to.
#[repr(C)]
struct Owned(Error, Strings);

impl Error {
    pub(crate) fn export(error: &wavelift::Error) -> *mut Self {
        let mut strings = Strings::default();
        let public = Self {
            text: strings.keep(Some(&error.to_string())),
            message: strings.keep(Some(&error.message)),
            function: strings.keep(error.function.as_deref()),
            help: strings.keep(error.help.as_deref()),
            line: error.line.unwrap_or(0),
            column: error.columns.as_ref().map_or(0, |columns| columns.start + 1),
        };
        boundary::boxed(Owned(public, strings)).cast()
    }
}

/// Frees an error and its strings.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_error_free(error: *mut Error) {
    unsafe { boundary::free(error.cast::<Owned>()) }
}
