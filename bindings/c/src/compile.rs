//! From text to a code object.

use std::ffi::{CString, c_char};
use std::sync::LazyLock;

use wavelift::Result;

use crate::boundary::{self, Strings};
use crate::error::Error;

/// Choices for a compile. Zero is the default of each.
#[repr(C)]
pub struct Options {
    /// Insist on waves of 32 or 64 lanes.
    pub wave_size: u32,
    /// Spill rather than use more VGPRs than this.
    pub max_vgprs: u32,
    /// Spill rather than use more SGPRs than this.
    pub max_sgprs: u32,
    /// Spill rather than let fewer waves than this share a SIMD.
    pub min_waves: u32,
    /// Positive to flush `f32` denormals to zero and negative to keep them, whatever the source
    /// asks for.
    pub flush_denormals: i32,
    /// Also return the code as an assembly file.
    pub keep_assembly: bool,
    /// Also return the optimised IR.
    pub keep_ir: bool,
    /// Add a DWARF line table, in which the source has this file name.
    pub debug_info: *const c_char,
}

impl Options {
    unsafe fn apply(&self, options: &mut wavelift::Options) -> Result<()> {
        let given = |number| (number != 0).then_some(number);
        options.wave_size = given(self.wave_size);
        options.max_vgprs = given(self.max_vgprs);
        options.max_sgprs = given(self.max_sgprs);
        options.min_waves = given(self.min_waves);
        options.flush_denormals = (self.flush_denormals != 0).then_some(self.flush_denormals > 0);
        options.keep_assembly = self.keep_assembly;
        options.keep_ir = self.keep_ir;
        if !self.debug_info.is_null() {
            options.debug_info =
                Some(unsafe { boundary::string(self.debug_info, "debug_info") }?.into());
        }
        Ok(())
    }
}

/// What a kernel uses. Registers and memory include those of the functions that it calls.
#[repr(C)]
pub struct Statistics {
    /// The kernel's name.
    pub name: *const c_char,
    /// Its own instructions, before waits and hints are added.
    pub instructions: u32,
    /// The size of its own code.
    pub code_bytes: u32,
    /// Scalar registers, without `vcc` and its kin.
    pub sgprs: u32,
    /// Vector registers.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
    /// Scalar registers spilled to lanes of vector registers.
    pub sgpr_spills: u32,
    /// Vector registers spilled to scratch memory.
    pub vgpr_spills: u32,
    /// Workgroup memory, without the part that a launch adds.
    pub lds_bytes: u32,
    /// Scratch memory for each lane.
    pub scratch_bytes: u32,
    /// How many waves fit on a SIMD.
    pub occupancy: u32,
}

impl Statistics {
    fn export(kernel: &wavelift::Statistics, strings: &mut Strings) -> Self {
        macro_rules! copy {
            ($($field:ident)*) => {
                Self { name: strings.keep(Some(&kernel.name)), $($field: kernel.$field),* }
            };
        }
        copy!(instructions code_bytes sgprs vgprs agprs sgpr_spills vgpr_spills lds_bytes
            scratch_bytes occupancy)
    }
}

/// A loadable code object, and what is known about it.
#[repr(C)]
pub struct CodeObject {
    /// The ELF file, as `hipModuleLoadData` takes it.
    pub bytes: *const u8,
    /// Its size.
    pub size: usize,
    /// One entry for each kernel, in the order of the source.
    pub kernels: *const Statistics,
    /// How many there are.
    pub kernel_count: usize,
    /// The assembly file if it was asked for, or NULL.
    pub assembly: *const c_char,
    /// The optimised IR if it was asked for, or NULL.
    pub ir: *const c_char,
}

/// What C sees, followed by what that points to.
#[repr(C)]
struct Owned(CodeObject, Vec<u8>, Vec<Statistics>, Strings);

impl CodeObject {
    fn export(object: wavelift::CodeObject) -> *mut Self {
        let mut strings = Strings::default();
        let export = |kernel| Statistics::export(kernel, &mut strings);
        let kernels: Vec<_> = object.kernels.iter().map(export).collect();
        let public = Self {
            bytes: object.bytes.as_ptr(),
            size: object.bytes.len(),
            kernels: kernels.as_ptr(),
            kernel_count: kernels.len(),
            assembly: strings.keep(object.assembly.as_deref()),
            ir: strings.keep(object.ir.as_deref()),
        };
        boundary::boxed(Owned(public, object.bytes, kernels, strings)).cast()
    }
}

/// The version and a hash of the compiler's source, fit for a cache key.
#[unsafe(no_mangle)]
pub extern "C" fn wavelift_version() -> *const c_char {
    static VERSION: LazyLock<CString> =
        LazyLock::new(|| CString::new(wavelift::VERSION).unwrap_or_default());
    VERSION.as_ptr()
}

/// Compiles `size` bytes of `.wlir` or LLVM IR text for a target such as "gfx1100". `options` may
/// be NULL. Each thread keeps its compiler's working memory until it ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_compile(
    source: *const c_char,
    size: usize,
    target: *const c_char,
    options: *const Options,
    result: *mut *mut CodeObject,
) -> *mut Error {
    unsafe {
        boundary::create(result, || {
            let mut chosen = wavelift::Options::new(boundary::string(target, "target")?.parse()?);
            options.as_ref().map_or(Ok(()), |options| options.apply(&mut chosen))?;
            let source = boundary::bytes(source.cast(), size, "source")?;
            // Other bytes are harmless in comments, and get a located error elsewhere. The strict
            // check comes first because it is much the faster.
            let source =
                str::from_utf8(source).map_or_else(|_| String::from_utf8_lossy(source), Into::into);
            wavelift::compile(&source, &chosen).map(CodeObject::export)
        })
    }
}

/// Frees a code object and all that it points to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn wavelift_code_object_free(object: *mut CodeObject) {
    unsafe { boundary::free(object.cast::<Owned>()) }
}
