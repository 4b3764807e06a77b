//! How long instructions take, for the scheduler and for the simulator's cycle model.
//!
//! The figures are those of LLVM's scheduling models, but for WMMA's, which follow from AMD's
//! published rates. Up to gfx9 a cycle is an issue slot, which is four clocks.

use super::{Element, Flags, Format, MatrixShape, Op, Type};
use crate::Target;
use crate::target::{Generation, Isa};

/// The cost of an instruction, in cycles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    /// From its issue until its result can be used; for a branch, until its target issues.
    pub latency: u16,
    /// From its issue until the next instruction's.
    pub issue: u8,
    /// From its issue until the next matrix instruction's; 0 for other instructions. For MFMA,
    /// these are its passes.
    pub busy: u8,
}

/// The cost of an instruction on a target.
#[inline]
pub fn timing(op: Op, target: &Target) -> Timing {
    let rdna = target.generation() >= Generation::Gfx10;
    let either = |gcn, later| if rdna { later } else { gcn };
    let format = op.format();
    if let Some(shape) = op.matrix() {
        let busy = matrix_cycles(shape, target);
        return Timing { latency: u16::from(busy) + 4, issue: 1, busy };
    }
    let latency = match format {
        Format::Vop | Format::Vopc | Format::Vop3p if rdna => rdna_valu(op, target),
        Format::Vop | Format::Vopc | Format::Vop3p => gcn_valu(op, target),
        Format::Smem | Format::Ds => either(5, 20),
        _ if format.is_vmem() => either(80, 320),
        _ if op.has(Flags::BRANCH) || op.has(Flags::CALL) => either(8, 32),
        _ if op.row().slots[..2].iter().any(|slot| slot.ty.is_float()) => 4,
        _ => either(1, 2),
    };
    // RDNA runs a wave of 64 as two of 32.
    let twice = u8::from(rdna && target.wave_size() == 64 && format.is_valu());
    Timing { latency: latency + u16::from(twice), issue: 1 + twice, busy: 0 }
}

fn is_wide_integer(op: Op) -> bool {
    op.has(Flags::SHIFT64)
        || op.format() == Format::Vopc && matches!(op.row().slots[1].ty, Type::B64 | Type::I64)
}

fn rdna_valu(op: Op, target: &Target) -> u16 {
    let double = if target.generation() == Generation::Gfx10 { 22 } else { 38 };
    match (op.has(Flags::TRANS), op.has(Flags::DOUBLE)) {
        (true, true) => double + 2,
        (false, true) => double,
        (true, false) if op.row().slots[0].accepts.contains(super::Accepts::SGPR) => 7,
        (true, false) => 10,
        _ if op.has(Flags::QUARTER_RATE) => 8,
        _ => 5 + u16::from(is_wide_integer(op)),
    }
}

fn gcn_valu(op: Op, target: &Target) -> u16 {
    let full_rate = target.isa() >= Isa::Gfx90a;
    let converts = || op.row().sources == 1 && op.name().starts_with("v_cvt_");
    match (op.has(Flags::TRANS), op.has(Flags::DOUBLE)) {
        (true, true) if !full_rate => 16,
        (true, _) => 4,
        (_, true) if full_rate => 1,
        _ if converts() => 4,
        _ if full_rate => 1,
        (_, true) => 8,
        _ if op.has(Flags::QUARTER_RATE) => 4,
        _ => 1 + u16::from(is_wide_integer(op)),
    }
}

/// The multiplications in a product, over those that the matrix unit does in a cycle.
fn matrix_cycles(shape: MatrixShape, target: &Target) -> u8 {
    let MatrixShape { m, n, k, blocks, a, sparse, .. } = shape;
    let work = [m, n, k >> u8::from(sparse), blocks].map(u32::from).iter().product::<u32>();
    let cycles = match target.isa() {
        Isa::Gfx1200 => work * a.bits() / 4096,
        Isa::Gfx1100 | Isa::Gfx1150 => work / if a == Element::Iu4 { 256 } else { 128 },
        _ if a == Element::F64 && m == 4 => 4,
        isa if a == Element::F64 => 8 << u8::from(isa == Isa::Gfx950),
        isa => {
            let fast = isa >= Isa::Gfx942 && blocks == 1 && a != Element::F32;
            match m {
                4 => 2,
                _ => (u32::from(m) / 2) >> u8::from(fast && a != Element::F8f6f4),
            }
        }
    };
    cycles as u8
}
