//! One row for each processor.

use super::Features as F;

/// A family of processors that share encodings.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Generation {
    /// GCN 2.
    Gfx7,
    /// GCN 3 and 4.
    Gfx8,
    /// GCN 5 and CDNA.
    Gfx9,
    /// RDNA 1 and 2.
    Gfx10,
    /// RDNA 3.
    Gfx11,
    /// RDNA 4.
    Gfx12,
}

/// An instruction set: a column of the instruction table, named after its first processor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Isa {
    Gfx700,
    Gfx803,
    Gfx900,
    Gfx906,
    Gfx908,
    Gfx90a,
    Gfx942,
    Gfx950,
    Gfx1010,
    Gfx1030,
    Gfx1100,
    Gfx1150,
    Gfx1200,
}

/// What is fixed about a processor.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Processor {
    /// The name that ROCm uses.
    pub name: &'static str,
    /// Its number in the ELF header's flags.
    pub elf_machine: u8,
    /// Its family.
    pub generation: Generation,
    /// Its instruction set.
    pub isa: Isa,
    /// What sets it apart.
    pub features: F,
}

const GFX7: F = F::LDS_NEEDS_M0;
const GFX8: F = F::of(&[GFX7, F::INLINE_INV_2PI, F::SDWA, F::DPP, F::UNPACKED_D16]);
const MODERN: F = F::of(&[F::INLINE_INV_2PI, F::DPP, F::APERTURE_REGISTERS, F::FAST_FMA_F32]);
const GFX9: F = F::of(&[MODERN, F::SDWA, F::XNACK]);
const GFX906: F = F::of(&[GFX9, F::SRAMECC]);
const CDNA1: F = F::of(&[GFX906, F::AGPRS]);
const CDNA2: F = F::of(&[
    CDNA1,
    F::ALIGNED_VGPRS,
    F::UNIFIED_AGPRS,
    F::PACKED_WORKITEM_IDS,
    F::BACK_OFF_BARRIER,
]);
const CDNA3: F =
    F::of(&[CDNA2, F::ARCHITECTED_SCRATCH, F::SCRATCH_VGPR_PLUS_SGPR, F::CACHE_SC_BITS]);
const RDNA: F = F::of(&[
    MODERN,
    F::WAVE32,
    F::VOP3_LITERAL,
    F::WIDE_CONSTANT_BUS,
    F::STORE_COUNTER,
    F::BACK_OFF_BARRIER,
]);
const RDNA1: F = F::of(&[RDNA, F::SDWA, F::XNACK, F::FLAT_OFFSET_BUG]);
const RDNA2: F = F::of(&[RDNA, F::SDWA]);
const RDNA3: F = F::of(&[
    RDNA,
    F::PACKED_WORKITEM_IDS,
    F::ARCHITECTED_SCRATCH,
    F::SCRATCH_VGPR_PLUS_SGPR,
    F::TRUE16,
    F::DUAL_ISSUE,
]);
const GFX110X: F = F::of(&[RDNA3, F::MAD64_OVERLAP_BUG, F::TRANS_USE_HAZARD]);
const GFX1100: F = F::of(&[GFX110X, F::USER_SGPR_INIT_BUG, F::LARGE_VGPR_FILE]);
const RDNA4: F = F::of(&[
    RDNA3,
    F::WORKGROUP_IDS_IN_TTMP,
    F::SPLIT_COUNTERS,
    F::CACHE_SCOPES,
    F::LARGE_VGPR_FILE,
]);

const fn row(name: &'static str, elf_machine: u8, isa: Isa, features: F) -> Processor {
    let generation = match isa {
        Isa::Gfx700 => Generation::Gfx7,
        Isa::Gfx803 => Generation::Gfx8,
        Isa::Gfx1010 | Isa::Gfx1030 => Generation::Gfx10,
        Isa::Gfx1100 | Isa::Gfx1150 => Generation::Gfx11,
        Isa::Gfx1200 => Generation::Gfx12,
        _ => Generation::Gfx9,
    };
    Processor { name, elf_machine, generation, isa, features }
}

/// Every processor that can be compiled for.
pub static PROCESSORS: &[Processor] = &[
    row("gfx700", 0x22, Isa::Gfx700, GFX7),
    row("gfx803", 0x2a, Isa::Gfx803, GFX8),
    row("gfx900", 0x2c, Isa::Gfx900, GFX9),
    row("gfx906", 0x2f, Isa::Gfx906, GFX906),
    row("gfx908", 0x30, Isa::Gfx908, CDNA1),
    row("gfx90a", 0x3f, Isa::Gfx90a, CDNA2),
    row("gfx942", 0x4c, Isa::Gfx942, CDNA3),
    row("gfx950", 0x4f, Isa::Gfx950, CDNA3),
    row("gfx1010", 0x33, Isa::Gfx1010, RDNA1),
    row("gfx1030", 0x36, Isa::Gfx1030, RDNA2),
    row("gfx1100", 0x41, Isa::Gfx1100, GFX1100),
    row("gfx1151", 0x4a, Isa::Gfx1150, F::of(&[RDNA3, F::LARGE_VGPR_FILE])),
    row("gfx1200", 0x48, Isa::Gfx1200, RDNA4),
    row("gfx1201", 0x4e, Isa::Gfx1200, RDNA4),
];
