//! One row for each processor.

use super::Features as F;
use crate::isa::Column as C;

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

/// A design, named after its first processor. Siblings may have a few instructions more or less.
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
    pub(crate) column: C,
}

const GFX7: F = F::LDS_NEEDS_M0;
const GFX810: F = F::of(&[GFX7, F::INLINE_INV_2PI, F::SDWA, F::DPP]);
const GFX8: F = F::of(&[GFX810, F::UNPACKED_D16]);
const MODERN: F = F::of(&[F::INLINE_INV_2PI, F::DPP, F::APERTURE_REGISTERS, F::FAST_FMA_F32]);
const GFX9: F = F::of(&[MODERN, F::SDWA, F::SDWA_SCALARS, F::XNACK]);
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
const RDNA1: F = F::of(&[RDNA, F::SDWA, F::SDWA_SCALARS, F::XNACK, F::FLAT_OFFSET_BUG]);
const RDNA2: F = F::of(&[RDNA, F::SDWA, F::SDWA_SCALARS]);
const RDNA3: F = F::of(&[
    RDNA,
    F::PACKED_WORKITEM_IDS,
    F::ARCHITECTED_SCRATCH,
    F::SCRATCH_VGPR_PLUS_SGPR,
    F::TRUE16,
    F::DUAL_ISSUE,
]);
const GFX110X: F = F::of(&[RDNA3, F::MAD64_OVERLAP_BUG, F::TRANS_USE_HAZARD, F::IGNORED_TRAP_BUG]);
const GFX1102: F = F::of(&[GFX110X, F::USER_SGPR_INIT_BUG]);
const RDNA4: F = F::of(&[
    RDNA3,
    F::WORKGROUP_IDS_IN_TTMP,
    F::SPLIT_COUNTERS,
    F::CACHE_SCOPES,
    F::LARGE_VGPR_FILE,
]);

const fn row(name: &'static str, elf_machine: u8, column: C, features: &[F]) -> Processor {
    let (generation, isa) = match column {
        C::Gfx700 => (Generation::Gfx7, Isa::Gfx700),
        C::Gfx803 => (Generation::Gfx8, Isa::Gfx803),
        C::Gfx9g | C::Gfx900 | C::Gfx904 => (Generation::Gfx9, Isa::Gfx900),
        C::Gfx906 => (Generation::Gfx9, Isa::Gfx906),
        C::Gfx908 => (Generation::Gfx9, Isa::Gfx908),
        C::Gfx90a => (Generation::Gfx9, Isa::Gfx90a),
        C::Gfx942 => (Generation::Gfx9, Isa::Gfx942),
        // Generic code must wait as long as the family's slowest member needs.
        C::Gfx94g | C::Gfx950 => (Generation::Gfx9, Isa::Gfx950),
        C::Gfx1010 | C::Gfx1011 | C::Gfx1013 => (Generation::Gfx10, Isa::Gfx1010),
        C::Gfx1030 => (Generation::Gfx10, Isa::Gfx1030),
        C::Gfx1100 => (Generation::Gfx11, Isa::Gfx1100),
        C::Gfx1150 => (Generation::Gfx11, Isa::Gfx1150),
        C::Gfx1200 => (Generation::Gfx12, Isa::Gfx1200),
    };
    Processor { name, elf_machine, generation, isa, features: F::of(features), column }
}

/// Every processor that can be compiled for.
pub static PROCESSORS: &[Processor] = &[
    row("gfx700", 0x22, C::Gfx700, &[GFX7]),
    row("gfx701", 0x23, C::Gfx700, &[GFX7, F::FAST_FMA_F32]),
    row("gfx702", 0x24, C::Gfx700, &[GFX7, F::FAST_FMA_F32]),
    row("gfx703", 0x25, C::Gfx700, &[GFX7]),
    row("gfx704", 0x26, C::Gfx700, &[GFX7]),
    row("gfx705", 0x3b, C::Gfx700, &[GFX7]),
    row("gfx801", 0x28, C::Gfx803, &[GFX8, F::FAST_FMA_F32, F::XNACK]),
    row("gfx802", 0x29, C::Gfx803, &[GFX8, F::SGPR_INIT_BUG]),
    row("gfx803", 0x2a, C::Gfx803, &[GFX8]),
    row("gfx805", 0x3c, C::Gfx803, &[GFX8, F::SGPR_INIT_BUG]),
    row("gfx810", 0x2b, C::Gfx803, &[GFX810, F::XNACK]),
    row("gfx900", 0x2c, C::Gfx900, &[GFX9]),
    row("gfx902", 0x2d, C::Gfx900, &[GFX9]),
    row("gfx904", 0x2e, C::Gfx904, &[GFX9]),
    row("gfx906", 0x2f, C::Gfx906, &[GFX906]),
    row("gfx908", 0x30, C::Gfx908, &[CDNA1]),
    row("gfx909", 0x31, C::Gfx900, &[GFX9]),
    row("gfx90a", 0x3f, C::Gfx90a, &[CDNA2]),
    row("gfx90c", 0x32, C::Gfx900, &[GFX9]),
    row("gfx942", 0x4c, C::Gfx942, &[CDNA3]),
    row("gfx950", 0x4f, C::Gfx950, &[CDNA3]),
    row("gfx1010", 0x33, C::Gfx1010, &[RDNA1]),
    row("gfx1011", 0x34, C::Gfx1011, &[RDNA1]),
    row("gfx1012", 0x35, C::Gfx1011, &[RDNA1]),
    row("gfx1013", 0x42, C::Gfx1013, &[RDNA1]),
    row("gfx1030", 0x36, C::Gfx1030, &[RDNA2]),
    row("gfx1031", 0x37, C::Gfx1030, &[RDNA2]),
    row("gfx1032", 0x38, C::Gfx1030, &[RDNA2]),
    row("gfx1033", 0x39, C::Gfx1030, &[RDNA2]),
    row("gfx1034", 0x3e, C::Gfx1030, &[RDNA2]),
    row("gfx1035", 0x3d, C::Gfx1030, &[RDNA2]),
    row("gfx1036", 0x45, C::Gfx1030, &[RDNA2]),
    row("gfx1100", 0x41, C::Gfx1100, &[GFX1102, F::LARGE_VGPR_FILE]),
    row("gfx1101", 0x46, C::Gfx1100, &[GFX110X, F::LARGE_VGPR_FILE]),
    row("gfx1102", 0x47, C::Gfx1100, &[GFX1102]),
    row("gfx1103", 0x44, C::Gfx1100, &[GFX110X]),
    row("gfx1150", 0x43, C::Gfx1150, &[RDNA3]),
    row("gfx1151", 0x4a, C::Gfx1150, &[RDNA3, F::LARGE_VGPR_FILE]),
    row("gfx1152", 0x55, C::Gfx1150, &[RDNA3]),
    row("gfx1153", 0x58, C::Gfx1150, &[RDNA3]),
    row("gfx1200", 0x48, C::Gfx1200, &[RDNA4]),
    row("gfx1201", 0x4e, C::Gfx1200, &[RDNA4]),
    row("gfx9-generic", 0x51, C::Gfx9g, &[GFX9, F::GENERIC]),
    row("gfx9-4-generic", 0x5f, C::Gfx94g, &[CDNA3, F::GENERIC]),
    row("gfx10-1-generic", 0x52, C::Gfx1010, &[RDNA1, F::GENERIC]),
    row("gfx10-3-generic", 0x53, C::Gfx1030, &[RDNA2, F::GENERIC]),
    row("gfx11-generic", 0x54, C::Gfx1100, &[GFX1102, F::GENERIC]),
    row("gfx12-generic", 0x59, C::Gfx1200, &[RDNA4, F::GENERIC]),
];
