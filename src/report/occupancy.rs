//! How many waves of a kernel share a SIMD, and what keeps out one more.

use crate::{Statistics, Target};

/// A resource that waves compete for.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limit {
    /// What is counted, in the plural.
    pub name: &'static str,
    /// How much the kernel takes.
    pub used: u32,
    /// The waves on a SIMD that this alone would allow.
    pub waves: u32,
    /// The most that would allow more waves, unless the SIMD is full.
    pub enough: Option<u32>,
}

impl Limit {
    fn new(name: &'static str, used: u32, waves_with: impl Fn(u32) -> u32) -> Self {
        let waves = waves_with(used);
        Self { name, used, waves, enough: (0..used).rfind(|&less| waves_with(less) > waves) }
    }
}

pub fn limits(kernel: &Statistics, workgroup_size: u32, target: &Target) -> [Limit; 3] {
    let vgprs = target.combined_vgprs(kernel.vgprs, kernel.agprs);
    let sgprs = kernel.sgprs + target.extra_sgprs(true, kernel.scratch_bytes != 0);
    let with_lds = |bytes| target.waves_with_lds(bytes, workgroup_size);
    [
        Limit::new("VGPRs", vgprs, |count| target.waves_with_vgprs(count)),
        Limit::new("SGPRs", sgprs, |count| target.waves_with_sgprs(count)),
        Limit::new("bytes of LDS", kernel.lds_bytes, with_lds),
    ]
}
