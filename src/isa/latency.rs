//! How long instructions take, for the scheduler and for the simulator's cycle model.
//!
//! The figures are those of LLVM's scheduling models, but for WMMA's, which follow from AMD's
//! published rates. Up to gfx9 a cycle is an issue slot, which is four clocks.

use super::{Accepts, Element, Flags, Format, Inst, MatrixShape, Op, Operand, Type};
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
        let busy = matrix_cycles(op, shape, target);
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

/// How long the data of an LDS or vector memory instruction keeps the next one's waiting.
///
/// The rates are the bytes in a clock that AMD gives for one compute unit's LDS and first cache.
pub fn transfer_cycles(inst: &Inst, target: &Target) -> u8 {
    let dwords = |operands: &[Operand]| {
        operands.iter().filter(|it| it.is_vector()).map(|it| u32::from(it.dwords)).sum::<u32>()
    };
    let stored = inst.sources().get(1..).map_or(0, dwords);
    let bytes = 4 * target.wave_size() * dwords(inst.results()).max(stored);
    let in_clock = match target.isa() {
        Isa::Gfx950 if inst.op.format() == Format::Ds => 256,
        isa if isa >= Isa::Gfx942 || inst.op.format() == Format::Ds => 128,
        _ => 64,
    };
    let clocks = if target.generation() < Generation::Gfx10 { 4 } else { 1 };
    bytes.div_ceil(in_clock * clocks).max(1) as u8
}

/// Half-rate instructions on 64 bits of integers.
fn is_wide_integer(op: Op) -> bool {
    op.has(Flags::SHIFT64)
        || matches!(op, Op::VSwapB16 | Op::VSwapB32)
        || op.format() == Format::Vopc && matches!(op.row().slots[1].ty, Type::B64 | Type::I64)
}

fn is_quarter_rate(op: Op) -> bool {
    op.has(Flags::QUARTER_RATE) && op != Op::VMqsadPkU16U8
}

fn rdna_valu(op: Op, target: &Target) -> u16 {
    let double = if target.generation() == Generation::Gfx10 { 22 } else { 38 };
    match (op.has(Flags::TRANS), op.has(Flags::DOUBLE)) {
        (true, true) => double + 2,
        (false, true) => double,
        (true, false) if op.row().slots[0].accepts.contains(Accepts::SGPR) => 7,
        (true, false) => 10,
        _ if is_quarter_rate(op) => 8,
        _ => 5 + u16::from(is_wide_integer(op)),
    }
}

fn gcn_valu(op: Op, target: &Target) -> u16 {
    use Op::*;
    let full_rate = target.isa() >= Isa::Gfx90a;
    match op {
        VCvtF16F32 | VCvtF32F16 | VCvtF32Bf16 | VCvtF32I32 | VCvtF32U32 | VCvtI32F32
        | VCvtU32F32 | VCvtFloorI32F32 | VCvtNearestI32F32 | VCvtOffF32I4 | VCvtF32Fp8
        | VCvtF32Bf8 | VCvtPkF32Fp8 | VCvtPkF32Bf8 | VCvtPkFp8F32 | VCvtPkBf8F32 | VCvtSrFp8F32
        | VCvtSrBf8F32 | VMqsadU32U8 | VQsadPkU16U8 => 4,
        _ if full_rate => 1 + 3 * u16::from(op.has(Flags::TRANS)),
        VCvtF32F64 | VCvtF64F32 | VCvtF64I32 | VCvtF64U32 | VCvtI32F64 | VCvtU32F64 => 4,
        VDivFmasF32 | VDivScaleF32 | VDivFmasF64 | VDivScaleF64 | VTrigPreopF64 | VRcpClampF64
        | VRsqClampF64 => 16,
        _ => match (op.has(Flags::TRANS), op.has(Flags::DOUBLE)) {
            (true, true) => 16,
            (false, true) => 8,
            (true, false) => 4,
            _ if is_quarter_rate(op) => 4,
            _ => 1 + u16::from(is_wide_integer(op)),
        },
    }
}

/// For WMMA, the multiplications in a product over those that the unit does in a cycle.
fn matrix_cycles(op: Op, shape: MatrixShape, target: &Target) -> u8 {
    let MatrixShape { m, n, k, a, sparse, .. } = shape;
    let work = [m, n, k >> u8::from(sparse)].map(u32::from).iter().product::<u32>();
    let cycles = match target.generation() {
        Generation::Gfx12 => work * a.bits() / 4096,
        Generation::Gfx11 => work / if a == Element::Iu4 { 256 } else { 128 },
        _ => op.passes(target),
    };
    cycles as u8
}
