//! What the scheduler assumes of time.

use crate::Target;
use crate::isa::{Flags, Format, Inst, Op};
use crate::target::Generation;

/// In cycles.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// Until the next instruction can start.
    pub issue: u16,
    /// Until its result can be read.
    pub latency: u16,
    /// Until the next matrix instruction can start, if this is one.
    pub matrix_busy: u16,
}

#[inline]
pub fn of(inst: &Inst, target: &Target) -> Timing {
    let [to, from, ..] = inst.operands;
    if inst.op == Op::PUndef
        || inst.op == Op::PCopy && to.is_scalar() == from.is_scalar() && !from.is_constant()
    {
        return Timing::default();
    }
    let rdna = target.generation() >= Generation::Gfx10;
    let format = inst.op.format();
    let matrix_busy =
        if inst.op.has(Flags::MATRIX) { inst.op.passes(target).max(4) as u16 } else { 0 };
    let latency = match format {
        _ if format.is_vmem() => {
            if rdna {
                320
            } else {
                80
            }
        }
        Format::Ds | Format::Smem => 20,
        _ if matrix_busy != 0 => matrix_busy + 4,
        _ if format.is_salu() => 1 + u16::from(rdna),
        _ if inst.op.has(Flags::TRANS) => {
            if rdna {
                10
            } else {
                4
            }
        }
        _ => {
            if rdna {
                5
            } else {
                1
            }
        }
    };
    Timing { issue: 1, latency, matrix_busy }
}
