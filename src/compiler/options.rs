//! What a caller can choose.

use crate::Target;

/// The target, and the choices that change the code or what comes back with it.
///
/// ```
/// let mut options = wavelift::Options::new("gfx1100".parse()?);
/// options.max_vgprs = Some(64);
/// # Ok::<(), wavelift::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Options {
    /// What to compile for. A module that states a wave size overrides the target's.
    pub target: Target,
    /// Insist on waves of 32 or 64 lanes. A module that states the other size is then refused.
    pub wave_size: Option<u32>,
    /// Spill rather than use more VGPRs than this.
    pub max_vgprs: Option<u32>,
    /// Spill rather than use more SGPRs than this.
    pub max_sgprs: Option<u32>,
    /// Spill rather than let fewer waves than this share a SIMD.
    pub min_waves: Option<u32>,
    /// Whether `f32` denormals are flushed to zero, whatever the functions ask for.
    pub flush_denormals: Option<bool>,
    /// Add a DWARF line table, which does not change the code. Lines that the input does not map to
    /// a source of its own are given as lines of a file with this name.
    pub debug_info: Option<String>,
    /// Also return the optimised IR.
    pub keep_ir: bool,
    /// Also return the code as an assembly file.
    pub keep_assembly: bool,
    /// Also return the instructions alone.
    pub keep_listing: bool,
    /// Also return how long each pass took.
    pub timings: bool,
    /// Verify what the optimiser and the register allocator produce. The input is always verified.
    pub self_check: bool,
}

impl Options {
    /// The defaults for a target.
    pub fn new(target: Target) -> Self {
        Self {
            target,
            wave_size: None,
            max_vgprs: None,
            max_sgprs: None,
            min_waves: None,
            flush_denormals: None,
            debug_info: None,
            keep_ir: false,
            keep_assembly: false,
            keep_listing: false,
            timings: false,
            self_check: false,
        }
    }
}
