//! Devices, their memory, and the code that is loaded on them.

use pyo3::prelude::*;
use wavelift::runtime;

use crate::compile::CodeObject;
use crate::error::OrRaise;
use crate::host::HostArray;
use crate::launch::Kernel;

/// Something that runs kernels: "sim", "sim:TARGET", "hip" or "hip:INDEX".
#[pyclass(frozen, module = "wavelift")]
pub struct Device(runtime::Device);

#[pymethods]
impl Device {
    #[new]
    #[pyo3(signature = (name="sim"))]
    fn new(py: Python, name: &str) -> PyResult<Self> {
        py.detach(|| runtime::Device::open(name)).or_raise().map(Self)
    }

    /// What to compile for.
    #[getter]
    fn target(&self) -> String {
        self.0.target().to_string()
    }

    /// Loads a code object, or the bytes of one.
    fn load(&self, py: Python, code: &Bound<PyAny>) -> PyResult<Module> {
        let file: &[u8] = match code.cast::<CodeObject>() {
            Ok(object) => object.get().bytes.as_bytes(py),
            Err(_) => code.extract()?,
        };
        let module = py.detach(|| self.0.load(file)).or_raise()?;
        Ok(Module { device: self.0.clone(), module })
    }

    /// A buffer of `size` zero bytes.
    fn zeroed(&self, py: Python, size: usize) -> PyResult<Buffer> {
        py.detach(|| self.0.zeroed(size)).or_raise().map(Buffer)
    }

    /// A buffer that holds a copy of an array.
    fn upload(&self, py: Python, array: &Bound<PyAny>) -> PyResult<Buffer> {
        let array = HostArray::of(array)?;
        let buffer = self.zeroed(py, array.addresses().len())?;
        array.copy_to(py, &buffer.0, 0).map(|()| buffer)
    }
}

/// Bytes on a device, which stay there between launches.
#[pyclass(frozen, module = "wavelift")]
pub struct Buffer(pub runtime::Buffer<u8>);

#[pymethods]
impl Buffer {
    /// Its address on the device.
    #[getter]
    fn address(&self) -> u64 {
        self.0.address()
    }

    /// Copies an array into it, from `offset` bytes in.
    #[pyo3(signature = (array, offset=0))]
    fn write(&self, py: Python, array: &Bound<PyAny>, offset: usize) -> PyResult<()> {
        HostArray::of(array)?.copy_to(py, &self.0, offset)
    }

    /// Fills an array from it, from `offset` bytes in.
    #[pyo3(signature = (array, offset=0))]
    fn read_into(&self, py: Python, array: &Bound<PyAny>, offset: usize) -> PyResult<()> {
        HostArray::of(array)?.fill_from(py, &self.0, offset)
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }
}

/// A code object on a device.
#[pyclass(frozen, module = "wavelift")]
pub struct Module {
    device: runtime::Device,
    module: runtime::Module,
}

#[pymethods]
impl Module {
    /// The names of its kernels.
    #[getter]
    fn kernel_names(&self) -> Vec<&str> {
        self.module.kernel_names().collect()
    }

    /// One of its kernels.
    fn kernel(&self, name: &str) -> PyResult<Kernel> {
        Ok(Kernel { device: self.device.clone(), kernel: self.module.kernel(name).or_raise()? })
    }
}
