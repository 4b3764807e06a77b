//! Passing pointers, strings and panics between C and Rust.

use std::ffi::{CStr, CString, c_char, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::{null, null_mut};

use wavelift::Result;

use crate::error::Error;

/// Does the work of an exported function. A panic becomes an error.
pub fn guard(work: impl FnOnce() -> Result<()>) -> *mut Error {
    let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(wavelift::Error::new(format!("internal error: {text}")))
    });
    outcome.err().map_or(null_mut(), |error| Error::export(&error))
}

/// As [`guard`], for a function that hands something over through `result`.
pub unsafe fn create<T>(result: *mut *mut T, work: impl FnOnce() -> Result<*mut T>) -> *mut Error {
    guard(|| {
        let result = unsafe { result.as_mut() }.ok_or_else(|| is_null("result"))?;
        *result = null_mut();
        work().map(|made| *result = made)
    })
}

pub fn boxed<T>(value: T) -> *mut T {
    Box::into_raw(Box::new(value))
}

/// Drops what [`boxed`] made. A failure has nobody to go to.
pub unsafe fn free<T>(value: *mut T) {
    if !value.is_null() {
        catch_unwind(AssertUnwindSafe(|| drop(unsafe { Box::from_raw(value) }))).ok();
    }
}

fn is_null(name: &str) -> wavelift::Error {
    wavelift::Error::new(format!("`{name}` is NULL"))
}

pub unsafe fn reference<'a, T>(pointer: *const T, name: &str) -> Result<&'a T> {
    unsafe { pointer.as_ref() }.ok_or_else(|| is_null(name))
}

pub unsafe fn string<'a>(pointer: *const c_char, name: &str) -> Result<&'a str> {
    let text = unsafe { reference(pointer, name).map(|_| CStr::from_ptr(pointer)) }?;
    text.to_str().map_err(|_| wavelift::Error::new(format!("`{name}` is not UTF-8")))
}

/// A pointer to no bytes may be null in C, but not in Rust.
fn span(pointer: *mut c_void, size: usize, name: &str) -> Result<*mut [u8]> {
    let start = match size {
        0 => std::ptr::dangling_mut(),
        _ if pointer.is_null() => return Err(is_null(name)),
        _ if isize::try_from(size).is_err() => {
            return Err(wavelift::Error::new(format!("the size of `{name}` is too large")));
        }
        _ => pointer.cast(),
    };
    Ok(std::ptr::slice_from_raw_parts_mut(start, size))
}

pub unsafe fn bytes<'a>(pointer: *const c_void, size: usize, name: &str) -> Result<&'a [u8]> {
    span(pointer.cast_mut(), size, name).map(|span| unsafe { &*span })
}

pub unsafe fn bytes_mut<'a>(pointer: *mut c_void, size: usize, name: &str) -> Result<&'a mut [u8]> {
    span(pointer, size, name).map(|span| unsafe { &mut *span })
}

/// Owns the strings that an exported structure points to.
#[derive(Default)]
pub struct Strings(Vec<CString>);

impl Strings {
    /// A copy that C can read, with any NUL escaped; null for no text.
    pub fn keep(&mut self, text: Option<&str>) -> *const c_char {
        let Some(text) = text else { return null() };
        self.0.push_mut(CString::new(text.replace('\0', "\\00")).unwrap_or_default()).as_ptr()
    }
}
