//! Launches on arrays, buffers and numbers.

use std::ops::Range;

use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyMemoryView, PyTuple};
use wavelift::runtime::{self, Argument, Launch};

use crate::error::OrRaise;
use crate::host::{self, HostArray};
use crate::runtime::Buffer;

/// So many bytes of workgroup memory, for an OpenCL `local` pointer.
#[pyclass(frozen, module = "wavelift")]
pub struct Lds(u32);

#[pymethods]
impl Lds {
    #[new]
    fn new(size: u32) -> Self {
        Self(size)
    }
}

/// What a launch on the simulator did, summed over its waves. A GPU gives zeros.
#[pyclass(frozen, get_all, module = "wavelift")]
pub struct Counts {
    /// Waves that ran.
    waves: u64,
    /// Instructions that they ran, without waits, nops and hints.
    instructions: u64,
    /// The model's estimate of their cycles. It is no hardware figure.
    cycles: u64,
}

#[pymethods]
impl Counts {
    fn __repr__(&self) -> String {
        let Self { waves, instructions, cycles } = self;
        format!("Counts(waves={waves}, instructions={instructions}, cycles={cycles})")
    }
}

/// One argument, as Python gave it.
enum Given<'py> {
    Buffer(Bound<'py, Buffer>),
    Array(HostArray),
    Other(Argument<'static>),
}

impl<'py> Given<'py> {
    fn of(object: Bound<'py, PyAny>) -> PyResult<Self> {
        if let Ok(buffer) = object.cast::<Buffer>() {
            return Ok(Self::Buffer(buffer.clone()));
        } else if let Ok(lds) = object.cast::<Lds>() {
            return Ok(Self::Other(Argument::lds(lds.get().0)));
        } else if let Ok(bytes) = object.cast::<PyBytes>() {
            return Ok(Self::Other(Argument::bytes(bytes.as_bytes())));
        }
        // Metadata gives a parameter's size but not its type, so a bare 2 could be meant as a float.
        let view = PyMemoryView::from(&object).or_else(|_| {
            Err(PyTypeError::new_err(format!(
                "expected an array, a buffer or a typed number such as `numpy.int32(1)`, not `{}`",
                object.get_type().name()?
            )))
        })?;
        if view.getattr("ndim")?.is_truthy()? {
            return HostArray::of(&view).map(Self::Array);
        }
        host::check_format(view.getattr("format")?.extract()?)?;
        Ok(Self::Other(Argument::bytes(view.call_method0("tobytes")?.extract()?)))
    }

    fn array(&self) -> Option<&HostArray> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

/// Room on the device for host memory. Arrays that overlap share it, as they do on the host.
struct Mirror(Vec<(Range<usize>, runtime::Buffer<u8>)>);

impl Mirror {
    fn new(py: Python, device: &runtime::Device, arrays: &[&HostArray]) -> PyResult<Self> {
        let mut ranges: Vec<_> = arrays.iter().map(|array| array.addresses()).collect();
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        let allocate = |range: Range<usize>| device.zeroed(range.len()).map(|made| (range, made));
        let buffers: wavelift::Result<_> = py.detach(|| ranges.into_iter().map(allocate).collect());
        buffers.or_raise().map(Self)
    }

    /// The buffer for one of the arrays, and the offset in it.
    fn place(&self, array: &HostArray) -> (&runtime::Buffer<u8>, usize) {
        let Range { start, end } = array.addresses();
        let holder = self.0.iter().find(|(range, _)| range.start <= start && end <= range.end);
        let (range, buffer) = holder.expect("the ranges cover every array");
        (buffer, start - range.start)
    }
}

/// One size, or up to three.
fn shape(sizes: &Bound<PyAny>) -> PyResult<[u32; 3]> {
    let sizes: Vec<u32> =
        if sizes.len().is_ok() { sizes.extract()? } else { vec![sizes.extract()?] };
    if !(1..=3).contains(&sizes.len()) {
        return Err(PyValueError::new_err("a grid or a block has one to three sizes"));
    }
    Ok(std::array::from_fn(|axis| sizes.get(axis).copied().unwrap_or(1)))
}

/// A kernel. Calling it runs it to its end: arrays are copied to the device, and those that are
/// writable are copied back. `block` defaults to the size that the kernel requires.
#[pyclass(frozen, module = "wavelift")]
pub struct Kernel {
    pub device: runtime::Device,
    pub kernel: runtime::Kernel,
}

#[pymethods]
impl Kernel {
    #[pyo3(signature = (*arguments, grid=None, block=None, dynamic_lds=0))]
    fn __call__(
        &self,
        py: Python,
        arguments: &Bound<PyTuple>,
        grid: Option<&Bound<PyAny>>,
        block: Option<&Bound<PyAny>>,
        dynamic_lds: u32,
    ) -> PyResult<Counts> {
        let required =
            self.kernel.description().metadata.as_ref().and_then(|m| m.required_workgroup_size);
        let block = block.map(shape).transpose()?.or(required).ok_or_else(|| {
            PyTypeError::new_err("the kernel fixes no size of workgroup, so `block` must be given")
        })?;
        let launch = Launch { grid: grid.map_or(Ok([1; 3]), shape)?, block, dynamic_lds };
        let read = |(object, number)| {
            Given::of(object).or_else(|error| {
                error.add_note(py, format!("in argument {number}")).and(Err(error))
            })
        };
        let given: Vec<_> = arguments.iter().zip(1..).map(read).collect::<PyResult<_>>()?;

        let arrays: Vec<_> = given.iter().filter_map(Given::array).collect();
        let mirror = Mirror::new(py, &self.device, &arrays)?;
        let arguments = given.iter().map(|given| match given {
            Given::Buffer(buffer) => Ok(buffer.get().0.arg()),
            Given::Other(argument) => Ok(argument.clone()),
            Given::Array(array) => {
                let (buffer, offset) = mirror.place(array);
                array.copy_to(py, buffer, offset)?;
                buffer.arg_from(offset).or_raise()
            }
        });
        let arguments: Vec<_> = arguments.collect::<PyResult<_>>()?;
        let done = py.detach(|| self.kernel.launch(launch, &arguments)).or_raise()?;
        for array in arrays.iter().filter(|array| array.is_writable()) {
            let (buffer, offset) = mirror.place(array);
            array.fill_from(py, buffer, offset)?;
        }
        Ok(Counts { waves: done.waves, instructions: done.instructions, cycles: done.cycles })
    }
}
