//! From text to a code object.

use pyo3::exceptions::PyAttributeError;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedStr;
use pyo3::types::PyBytes;
use wavelift::Options;

use crate::error::OrRaise;

/// Compiles `.wlir` or LLVM IR text for a target such as "gfx1100". Other threads run meanwhile.
#[pyfunction]
#[pyo3(signature = (
    text, target, *, wave_size=None, max_vgprs=None, max_sgprs=None, min_waves=None,
    flush_denormals=None, debug_info=None,
))]
#[expect(clippy::too_many_arguments)]
pub fn compile(
    py: Python,
    text: PyBackedStr,
    target: &str,
    wave_size: Option<u32>,
    max_vgprs: Option<u32>,
    max_sgprs: Option<u32>,
    min_waves: Option<u32>,
    flush_denormals: Option<bool>,
    debug_info: Option<String>,
) -> PyResult<CodeObject> {
    let mut options = Options::new(target.parse().or_raise()?);
    options.wave_size = wave_size;
    options.max_vgprs = max_vgprs;
    options.max_sgprs = max_sgprs;
    options.min_waves = min_waves;
    options.flush_denormals = flush_denormals;
    options.debug_info = debug_info;
    let object = run(py, &text, &options)?;
    let bytes = PyBytes::new(py, &object.bytes).unbind();
    Ok(CodeObject { bytes, kernels: object.kernels, text, options })
}

/// The assembly file that the bytes of a code object stand for.
#[pyfunction]
pub fn disassemble(py: Python, code: &[u8]) -> PyResult<String> {
    py.detach(|| wavelift::assembler::disassemble(code)).or_raise()
}

fn run(py: Python, text: &str, options: &Options) -> PyResult<wavelift::CodeObject> {
    py.detach(|| wavelift::compile(text, options)).or_raise_in(text)
}

/// A loadable code object, and what is known about it.
#[pyclass(frozen, module = "wavelift")]
pub struct CodeObject {
    /// The ELF file.
    #[pyo3(get)]
    pub bytes: Py<PyBytes>,
    kernels: Vec<wavelift::Statistics>,
    /// Printing costs more than compiling, so listings come from a second compile, on demand.
    text: PyBackedStr,
    options: Options,
}

impl CodeObject {
    fn again(&self, py: Python, ask: fn(&mut Options)) -> PyResult<wavelift::CodeObject> {
        let mut options = self.options.clone();
        ask(&mut options);
        run(py, &self.text, &options)
    }
}

#[pymethods]
impl CodeObject {
    /// What each kernel uses, in the order of the source.
    #[getter]
    fn kernels(&self) -> Vec<Statistics> {
        self.kernels.iter().cloned().map(Statistics).collect()
    }

    /// The code as an assembly file.
    #[getter]
    fn assembly(&self, py: Python) -> PyResult<Option<String>> {
        Ok(self.again(py, |options| options.keep_assembly = true)?.assembly)
    }

    /// The optimised IR.
    #[getter]
    fn ir(&self, py: Python) -> PyResult<Option<String>> {
        Ok(self.again(py, |options| options.keep_ir = true)?.ir)
    }

    fn __bytes__(&self, py: Python) -> Py<PyBytes> {
        self.bytes.clone_ref(py)
    }

    fn __repr__(&self) -> String {
        let names: Vec<_> = self.kernels.iter().map(|kernel| &kernel.name).collect();
        format!("<wavelift.CodeObject for {} with {names:?}>", self.options.target)
    }
}

/// What a kernel uses. Registers and memory include those of the functions that it calls.
#[pyclass(frozen, module = "wavelift")]
pub struct Statistics(wavelift::Statistics);

#[pymethods]
impl Statistics {
    /// The kernel's name.
    #[getter]
    fn name(&self) -> &str {
        &self.0.name
    }

    fn __getattr__(&self, name: &str) -> PyResult<u32> {
        let figure = self.0.figures().into_iter().find(|(other, _)| *other == name);
        let unknown = || PyAttributeError::new_err(format!("there is no statistic `{name}`"));
        figure.map(|(_, figure)| figure).ok_or_else(unknown)
    }

    fn __dir__(&self) -> Vec<&str> {
        self.0.figures().into_iter().map(|(name, _)| name).chain(["name"]).collect()
    }

    fn __repr__(&self) -> String {
        let figures = self.0.figures().map(|(name, figure)| format!(", {name}={figure}"));
        format!("Statistics(name={:?}{})", self.0.name, figures.concat())
    }
}
