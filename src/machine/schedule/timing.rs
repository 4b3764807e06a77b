//! What the scheduler assumes of time: the figures of [`latency`], kept for each operation.

use crate::Target;
use crate::isa::{Flags, Format, Inst, Op, latency};
use crate::target::Isa;

/// In cycles.
#[derive(Clone, Copy, Default)]
pub struct Timing {
    /// Until its result can be read.
    pub latency: u16,
    /// Until the next instruction can start. It is 0 for a copy that should vanish.
    pub issue: u8,
    /// Until the next matrix instruction can start, if this is one.
    pub matrix_busy: u8,
    /// Whether its result comes from memory.
    pub is_load: bool,
}

/// The timings that have been asked for on one target.
#[derive(Default)]
pub struct Timings {
    target: Option<Target>,
    known: Vec<Timing>,
}

impl Timings {
    pub fn choose_target(&mut self, target: &Target) {
        if self.target.replace(*target) != Some(*target) {
            self.known.clear();
            self.known.resize(Op::ALL.len(), Timing::default());
        }
    }

    #[inline]
    pub fn of(&mut self, inst: &Inst, target: &Target) -> Timing {
        let [to, from, ..] = &inst.operands;
        let op = match inst.op {
            Op::PUndef => return Timing::default(),
            Op::PCopy if to.is_scalar() == from.is_scalar() && !from.is_constant() => {
                return Timing::default();
            }
            Op::PCopy if to.is_scalar() => Op::SMovB32,
            Op::PCopy => Op::VMovB32,
            op => op,
        };
        let known = &mut self.known[op as usize];
        if known.issue == 0 {
            *known = look_up(op, target);
        }
        *known
    }
}

#[cold]
fn look_up(op: Op, target: &Target) -> Timing {
    let latency::Timing { mut latency, issue, busy } = latency::timing(op, target);
    let format = op.format();
    // A vector instruction may not read a lane mask in the two slots after another wrote it.
    let writes_mask = format == Format::Vopc || format.is_valu() && op.row().results == 2;
    if writes_mask && matches!(target.isa(), Isa::Gfx942 | Isa::Gfx950) {
        latency = latency.max(3);
    }
    // Until then, a use would have to wait for all vector arithmetic.
    if op.has(Flags::TRANS) && target.isa() == Isa::Gfx1100 {
        latency = latency.max(14);
    }
    let is_load = op.row().results != 0 && (op.has(Flags::LOAD) || format == Format::Ds);
    Timing { latency, issue: issue.max(1), matrix_busy: busy, is_load }
}
