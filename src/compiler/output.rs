//! What a compile returns.

use std::time::Duration;

/// A loadable code object, and what is known about it.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct CodeObject {
    /// The ELF file.
    pub bytes: Vec<u8>,
    /// One entry for each kernel or shader, in the module's order.
    pub kernels: Vec<Statistics>,
    /// The optimised IR, with [`Options::keep_ir`](super::Options::keep_ir).
    pub ir: Option<String>,
    /// The assembly file, with [`Options::keep_assembly`](super::Options::keep_assembly).
    pub assembly: Option<String>,
    /// The instructions, with [`Options::keep_listing`](super::Options::keep_listing).
    pub listing: Option<String>,
    /// Each pass and its time, with [`Options::timings`](super::Options::timings).
    pub timings: Vec<(&'static str, Duration)>,
}

/// What a kernel uses. Registers and memory include those of the functions that it calls.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The kernel's name.
    pub name: String,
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
    /// Groups of values that were given one register or tuple.
    pub webs: u32,
    /// How many of those regalloc2 placed.
    pub webs_placed_by_regalloc2: u32,
}

impl Statistics {
    /// Each figure with the name of its field.
    pub fn figures(&self) -> [(&'static str, u32); 12] {
        macro_rules! named {
            ($($field:ident)*) => { [$((stringify!($field), self.$field)),*] };
        }
        named!(instructions code_bytes sgprs vgprs agprs sgpr_spills vgpr_spills lds_bytes
            scratch_bytes occupancy webs webs_placed_by_regalloc2)
    }
}
