//! What a kernel of any code object costs.

use super::{DescriptorField, Kernel, Object};
use crate::isa;

/// A kernel's size and resources, as its code object gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Footprint {
    /// Its own instructions, waits and hints among them. A dual-issue pair is one.
    pub instructions: u32,
    /// The size of its own code.
    pub code_bytes: u32,
    /// Scalar registers, with `vcc` and its kin.
    pub sgprs: u32,
    /// Vector and accumulation registers.
    pub vgprs: u32,
    /// Scratch memory for each lane.
    pub scratch_bytes: u32,
    /// How many waves fit on a SIMD.
    pub occupancy: u32,
}

impl Footprint {
    /// Measures one of an object's kernels.
    pub fn of(object: &Object, kernel: &Kernel) -> Self {
        let (target, descriptor) = (&kernel.target, &kernel.descriptor);
        let size = object.function_at(kernel.entry).map_or(0, |function| function.size);
        let code = object.bytes(kernel.entry, size).unwrap_or_default();
        let words: Vec<_> = code.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect();
        // The descriptor has only whole granules of registers.
        let (sgprs, vgprs, workgroup) = match &kernel.metadata {
            Some(stated) => (stated.sgprs, stated.vgprs, stated.max_workgroup_size),
            None => {
                let sgprs = descriptor.sgprs(target).unwrap_or(0);
                (sgprs, descriptor.vgprs(target), target.max_workgroup_size())
            }
        };
        let lds_bytes = descriptor.get(DescriptorField::LDS_BYTES);
        Self {
            instructions: isa::decode_all(&words, target).count() as u32,
            code_bytes: code.len() as u32,
            sgprs,
            vgprs,
            scratch_bytes: descriptor.get(DescriptorField::SCRATCH_BYTES),
            occupancy: target.occupancy(vgprs, sgprs, lds_bytes, workgroup),
        }
    }

    /// Each figure with its name.
    pub fn figures(&self) -> [(&'static str, u32); 6] {
        [
            ("instructions", self.instructions),
            ("code bytes", self.code_bytes),
            ("SGPRs", self.sgprs),
            ("VGPRs", self.vgprs),
            ("scratch bytes", self.scratch_bytes),
            ("occupancy", self.occupancy),
        ]
    }
}
