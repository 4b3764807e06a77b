//! The memory of a NumPy array, or of anything else with the buffer protocol.

use std::ops::Range;

use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use wavelift::runtime::Buffer;

use crate::error::OrRaise;

/// Contiguous little-endian numbers, which stay in place while this lives.
pub struct HostArray(PyUntypedBuffer);

/// Refuses elements that would mean something else on a GPU. `format` is as in `struct`, with the
/// names of fields between colons.
pub fn check_format(format: &str) -> PyResult<()> {
    match format.split(':').step_by(2).any(|codes| codes.contains(['O', '>', '!'])) {
        true => Err(PyValueError::new_err("the elements must be little-endian numbers")),
        false => Ok(()),
    }
}

impl HostArray {
    pub fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        let view = PyUntypedBuffer::get(object)?;
        check_format(&view.format().to_string_lossy())?;
        if !view.is_c_contiguous() {
            let message = "the array is not contiguous by rows; use `numpy.ascontiguousarray`";
            return Err(PyValueError::new_err(message));
        }
        Ok(Self(view))
    }

    pub fn addresses(&self) -> Range<usize> {
        let start = self.0.buf_ptr().addr();
        start..start + self.0.len_bytes()
    }

    pub fn is_writable(&self) -> bool {
        !self.0.readonly()
    }

    fn bytes(&self) -> *mut [u8] {
        let start = std::ptr::NonNull::new(self.0.buf_ptr().cast());
        let start = start.unwrap_or(std::ptr::NonNull::dangling());
        std::ptr::slice_from_raw_parts_mut(start.as_ptr(), self.0.len_bytes())
    }

    pub fn copy_to(&self, py: Python, buffer: &Buffer<u8>, offset: usize) -> PyResult<()> {
        // SAFETY: the view keeps the memory in place. As with NumPy's own operations, the caller
        // must not write to the array from another thread meanwhile.
        py.detach(|| buffer.write_bytes(offset, unsafe { &*self.bytes() })).or_raise()
    }

    pub fn fill_from(&self, py: Python, buffer: &Buffer<u8>, offset: usize) -> PyResult<()> {
        if !self.is_writable() {
            return Err(PyValueError::new_err("the array is read-only"));
        }
        // SAFETY: as above, and the memory is writable.
        py.detach(|| buffer.read_bytes(offset, unsafe { &mut *self.bytes() })).or_raise()
    }
}
