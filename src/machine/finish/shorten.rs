//! The shortest encoding of each instruction.

use crate::Target;
use crate::isa::{Field, Form, Format, Inst, Kind, Op, Operand, Type, sgpr};
use crate::target::Features;

/// Rewrites an instruction in a shorter form, if it has one.
#[inline]
pub fn shorten(inst: &mut Inst, target: &Target) {
    match inst.op.format() {
        Format::Vop | Format::Vopc if inst.form == Form::Full => shorten_vector(inst, target),
        Format::Sop1 | Format::Sop2 | Format::Sopc => shorten_scalar(inst, target),
        _ => {}
    }
}

/// Exchanges the first two sources, if the target has an instruction that then does the same.
pub fn commute(inst: &mut Inst, form: Form, target: &Target) -> bool {
    let Some(op) = inst.op.commuted().filter(|op| op.has_form(form, target)) else { return false };
    inst.op = op;
    inst.sources_mut().swap(0, 1);
    let halves = inst.get(Field::OP_SEL);
    inst.set(Field::OP_SEL, halves & !3 | (halves & 1) << 1 | halves >> 1 & 1);
    true
}

fn shorten_vector(inst: &mut Inst, target: &Target) {
    if inst.has_modifiers() {
        return;
    }
    let family = match inst.op {
        Op::VFmaF32 => [Op::VFmacF32, Op::VFmaakF32, Op::VFmamkF32],
        Op::VFmaF16 => [Op::VFmacF16, Op::VFmaakF16, Op::VFmamkF16],
        Op::VMadF32 => [Op::VMacF32, Op::VMadakF32, Op::VMadmkF32],
        op => {
            if op.has_form(Form::Short, target) && fit_short(inst, Form::Short, target) {
                inst.form = Form::Short;
            }
            return;
        }
    };
    if inst.fields == 0
        && let Some(short) = two_source_form(inst, family, target)
    {
        *inst = short;
    }
}

/// A multiply-add that adds to its result, adds a literal, or multiplies by one.
fn two_source_form(inst: &Inst, family: [Op; 3], target: &Target) -> Option<Inst> {
    let [accumulate, add_literal, scale] = family;
    let [result, a, b, c, ..] = inst.operands;
    let (op, form, sources) = match (a.kind, b.kind, c.kind) {
        _ if c == result && accumulate.has_form(Form::Short, target) => {
            (accumulate, Form::Short, [a, b, Operand::NONE])
        }
        (_, _, Kind::Literal) => (add_literal, Form::Full, [a, b, c]),
        (_, Kind::Literal, Kind::Vgpr) => (scale, Form::Full, [a, b, c]),
        (Kind::Literal, _, Kind::Vgpr) => (scale, Form::Full, [b, a, c]),
        _ => return None,
    };
    let mut short = Inst { op, form, ..*inst };
    short.operands[1..4].copy_from_slice(&sources);
    let fits = match op == scale {
        true => halves_fit(&short, target),
        false => fit_short(&mut short, form, target),
    };
    (fits && op.exists_on(target)).then_some(short)
}

/// Whether the operands fit VOP1, VOP2 or VOPC. They are commuted if that makes them fit.
#[inline]
fn fit_short(inst: &mut Inst, form: Form, target: &Target) -> bool {
    let row = inst.op.row();
    let is_implicit = |index: usize| {
        let operand = inst.operands[index];
        row.slots[index].ty != Type::Mask
            || operand.is_none()
            || operand.kind == Kind::Sgpr && operand.value == sgpr::VCC
    };
    let has_masks = row.format == Format::Vopc || row.results > 1 || row.sources > 2;
    if has_masks && !(0..5).all(is_implicit) || !halves_fit(inst, target) {
        return false;
    }
    match *inst.sources() {
        [_, second, ..] if second.kind == Kind::Vgpr => true,
        [first, _, ..] => first.kind == Kind::Vgpr && commute(inst, form, target),
        _ => true,
    }
}

/// The short forms have no fields, but from gfx11 on a 16-bit operand's top bit selects a half.
#[inline]
fn halves_fit(inst: &Inst, target: &Target) -> bool {
    let row = inst.op.row();
    if !target.has(Features::TRUE16) || !row.slots[..3].iter().any(|slot| slot.ty.is_half()) {
        return inst.fields == 0;
    }
    let mut selectable = 0;
    for (index, (slot, operand)) in row.slots.iter().zip(&inst.operands).enumerate() {
        if slot.ty.is_half() && operand.kind == Kind::Vgpr {
            if operand.value >= 128 {
                return false;
            }
            selectable |= index.checked_sub(row.results.into()).map_or(8, |source| 1 << source);
        }
    }
    inst.with(Field::OP_SEL, inst.get(Field::OP_SEL) & !selectable).fields == 0
}

/// Moves a literal that fits 16 bits into the instruction's first word.
fn shorten_scalar(inst: &mut Inst, target: &Target) {
    if !inst.operands[..3].iter().any(|operand| operand.kind == Kind::Literal) {
        return;
    }
    let mut sorted = *inst;
    if inst.sources().len() == 2 && inst.sources()[0].kind == Kind::Literal {
        commute(&mut sorted, Form::Full, target);
    }
    let register = sorted.operands[0];
    let Some(&Operand { kind: Kind::Literal, value, .. }) = sorted.sources().last() else { return };
    let in_place = sorted.operands[1] == register;
    let signed = i16::try_from(value as i32).is_ok();
    let unsigned = u16::try_from(value).is_ok();
    let op = match sorted.op {
        Op::SMovB32 if signed => Op::SMovkI32,
        Op::SAddI32 if signed && in_place => Op::SAddkI32,
        Op::SMulI32 if signed && in_place => Op::SMulkI32,
        Op::SCmpEqI32 | Op::SCmpEqU32 if signed => Op::SCmpkEqI32,
        Op::SCmpEqI32 | Op::SCmpEqU32 if unsigned => Op::SCmpkEqU32,
        Op::SCmpLgI32 | Op::SCmpLgU32 if signed => Op::SCmpkLgI32,
        Op::SCmpLgI32 | Op::SCmpLgU32 if unsigned => Op::SCmpkLgU32,
        Op::SCmpLtI32 if signed => Op::SCmpkLtI32,
        Op::SCmpLeI32 if signed => Op::SCmpkLeI32,
        Op::SCmpGtI32 if signed => Op::SCmpkGtI32,
        Op::SCmpGeI32 if signed => Op::SCmpkGeI32,
        Op::SCmpLtU32 if unsigned => Op::SCmpkLtU32,
        Op::SCmpLeU32 if unsigned => Op::SCmpkLeU32,
        Op::SCmpGtU32 if unsigned => Op::SCmpkGtU32,
        Op::SCmpGeU32 if unsigned => Op::SCmpkGeU32,
        _ => return,
    };
    if register.kind == Kind::Sgpr && register.value <= sgpr::EXEC + 1 && op.exists_on(target) {
        *inst =
            Inst { location: inst.location, ..Inst::new(op, &[register]) }.with_imm(value as i32);
    }
}
