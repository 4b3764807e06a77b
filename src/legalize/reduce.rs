//! Reductions and shuffles over a wave.

use super::cursor::Cursor;
use super::emit::Emit;
use crate::Target;
use crate::ir::{Combine, Flags, IntCC, LaneMove, Opcode, Type, Value};
use crate::isa::Op;
use crate::target::{Features, Generation};

/// DPP controls that pair each lane with one in the other half of its 2, 4, 8 and 16 lanes.
const BUTTERFLY: [u32; 4] = [0xb1, 0x4e, 0x141, 0x140];
const ROW: u32 = 16;

/// Builds what replaces a `reduce_wave`.
pub(super) fn expand(c: &mut Cursor<'_>, inst: Value, target: &Target) -> Value {
    use Combine::*;
    let (how, x) = (c.func[inst].immediate::<Combine>(), c.func.operands(inst)[0]);
    let mask = if target.wave_size() == 32 { Type::I32 } else { Type::I64 };
    if c.ty(x) == Type::I1 && matches!(how, And | Or) {
        let deciding = c.binary_constant(Opcode::Bxor, x, (how == And).into());
        let lanes = c.op(Opcode::Ballot, mask, &[deciding]);
        return c.compare_constant(if how == And { IntCC::Eq } else { IntCC::Ne }, lanes, 0);
    }
    let always = c.constant(Type::I1, 1);
    let active = c.op(Opcode::Ballot, mask, &[always]);
    let any_order = !matches!(how, Fadd | Fmul) || c.func[inst].flags.contains(Flags::REASSOCIATE);
    if !any_order || !target.has(Features::DPP) {
        return lane_by_lane(c, how, x, active);
    }
    // DPP cannot pass values through inactive lanes.
    let full = c.compare_constant(IntCC::Eq, active, u64::MAX);
    let [total] = c.either(full, |c, full| {
        [if full { by_rows(c, how, x, target) } else { lane_by_lane(c, how, x, active) }]
    });
    total
}

fn by_rows(c: &mut Cursor<'_>, how: Combine, mut x: Value, target: &Target) -> Value {
    let ty = c.ty(x);
    for control in BUTTERFLY {
        let step = LaneMove {
            control,
            row_mask: 15,
            bank_mask: 15,
            bound_ctrl: true,
            ..LaneMove::default()
        };
        let old = c.undef(ty);
        let partner = c.with(Opcode::Dpp, ty, step, &[old, x]);
        x = c.combine(how, partner, x);
    }
    let row = |c: &mut Cursor<'_>, index: u32| {
        let lane = c.constant(Type::I32, (index * ROW).into());
        c.op(Opcode::ReadLane, ty, &[x, lane])
    };
    (1..target.wave_size() / ROW).fold(row(c, 0), |total, index| {
        let next = row(c, index);
        c.combine(how, total, next)
    })
}

fn lane_by_lane(c: &mut Cursor<'_>, how: Combine, x: Value, active: Value) -> Value {
    let drop_first = |c: &mut Cursor<'_>, lanes| {
        let less = c.binary_constant(Opcode::Isub, lanes, 1);
        let rest = c.binary(Opcode::Band, lanes, less);
        (c.compare_constant(IntCC::Ne, rest, 0), rest)
    };
    let first = c.op(Opcode::ReadFirstLane, c.ty(x), &[x]);
    let (more, others) = drop_first(c, active);
    let step = |c: &mut Cursor<'_>, [total, lanes]: [Value; 2]| {
        let lane = c.flagged(Opcode::Ctz, c.ty(lanes), 0, &[lanes], Flags::NON_ZERO);
        let lane = c.resize(Type::I32, lane);
        let value = c.op(Opcode::ReadLane, c.ty(x), &[x, lane]);
        let (more, rest) = drop_first(c, lanes);
        (more, [c.combine(how, total, value), rest])
    };
    let [total] =
        c.either(more, |c, more| [if more { c.repeat([first, others], step)[0] } else { first }]);
    total
}

/// Builds what replaces a `shuffle_lane`.
pub(super) fn shuffle(c: &mut Cursor<'_>, inst: Value, target: &Target) -> Value {
    let &[x, lane] = c.func.operands(inst) else { unreachable!("the verifier counts operands") };
    let last = u64::from(target.wave_size() - 1);
    let lane = c.binary_constant(Opcode::Band, lane, last);
    let pulls_within_halves = matches!(target.generation(), Generation::Gfx10 | Generation::Gfx11);
    if Op::DsBpermuteB32.exists_on(target) && !(pulls_within_halves && target.wave_size() == 64) {
        let address = c.binary_constant(Opcode::Ishl, lane, 2);
        return c.binary(Opcode::PullLane, address, x);
    }
    let first = c.constant(Type::I32, 0);
    let [found, _] = c.repeat([x, first], |c, [found, source]| {
        let value = c.binary(Opcode::ReadLane, x, source);
        let (is_wanted, more) =
            (c.compare(IntCC::Eq, lane, source), c.compare_constant(IntCC::Ult, source, last));
        (more, [c.select(is_wanted, value, found), c.binary_constant(Opcode::Iadd, source, 1)])
    });
    found
}
