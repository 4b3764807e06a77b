//! The native part of the Python package. `wavelift/_native.pyi` gives its types.

mod compile;
mod error;
mod host;
mod launch;
mod runtime;

#[pyo3::pymodule]
mod _native {
    #[pymodule_export]
    use crate::compile::{CodeObject, Statistics, compile, disassemble};
    #[pymodule_export]
    use crate::error::Error;
    #[pymodule_export]
    use crate::launch::{Counts, Kernel, Lds};
    #[pymodule_export]
    use crate::runtime::{Buffer, Device, Module};

    #[pymodule_export]
    const VERSION: &str = wavelift::VERSION;
}
