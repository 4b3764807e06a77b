//! Pairs vector instructions for dual issue, on gfx11 and gfx12 in wave32.

use super::shorten::commute;
use super::step::{Class, Span, Step};
use crate::Target;
use crate::isa::{Form, Inst, Kind, Op, Operand};
use crate::target::Generation;

/// How many steps apart the two halves may start out.
const WINDOW: usize = 12;

/// What the pairing rules ask of an instruction that could be half of a pair.
#[derive(Clone, Copy)]
struct Half {
    /// The register banks that its sources use: four for each of the first two read ports, and two
    /// for the third. Above those, the bank of its result.
    banks: u16,
    /// The same with its first two sources exchanged, if they can be.
    commuted_banks: Option<u16>,
    can_lead: bool,
}

const RESULT_BANKS: u16 = 3 << 10;

impl Half {
    #[inline]
    fn of(inst: &Inst, target: &Target) -> Option<Self> {
        let short = inst.form == Form::Short || matches!(inst.op, Op::VFmaakF32 | Op::VFmamkF32);
        if !short || !inst.op.has_form(Form::DualY, target) {
            return None;
        }
        let [result, a, b, c, ..] = inst.operands;
        let bank = |operand: Operand, count: u32, port: u32| {
            u16::from(operand.kind == Kind::Vgpr) << (operand.value % count + 4 * port)
        };
        let third = if inst.reads_destination() { result } else { c };
        let rest = bank(third, 2, 2) | bank(result, 2, 2) << 2;
        let commutes = a.kind == Kind::Vgpr && inst.op.commuted().is_some();
        Some(Self {
            banks: bank(a, 4, 0) | bank(b, 4, 1) | rest,
            commuted_banks: commutes.then_some(bank(b, 4, 0) | bank(a, 4, 1) | rest),
            can_lead: inst.op.has_form(Form::DualX, target),
        })
    }
}

/// The pass's memory.
#[derive(Default)]
pub struct Pairer {
    /// The steps that still lack a partner, by rising position.
    singles: Vec<(usize, Half)>,
    /// The position and result of the last DPP instruction.
    last_dpp: Option<(usize, Span)>,
}

impl Pairer {
    /// Forgets the steps so far, as at the start of a block.
    pub fn reset(&mut self) {
        self.singles.clear();
    }

    /// Tries to merge the last step with an earlier one.
    #[inline]
    pub fn offer(&mut self, steps: &mut Vec<Step>, insts: &mut [Inst], target: &Target) {
        let last = steps.len() - 1;
        let step = &steps[last];
        if step.is(Class::FIXED) || step.demands != 0 || step.writes(Span::EXEC) {
            return self.reset();
        }
        if !step.is(Class::VALU) {
            return;
        }
        if step.is(Class::DPP) {
            self.last_dpp = Some((last, step.writes[0]));
        }
        let Some(half) = Half::of(&insts[step.inst as usize], target) else { return };
        // A pair has been seen to read a stale value just after DPP wrote it.
        if self
            .last_dpp
            .is_some_and(|(at, span)| last.abs_diff(at) < WINDOW && step.reads_any(span))
        {
            return;
        }
        for single in (0..self.singles.len()).rev() {
            let (position, other) = self.singles[single];
            if last - position > WINDOW {
                break;
            }
            if other.banks & half.banks & RESULT_BANKS == 0
                && let Some(sank) = merge(steps, insts, position, [other, half], target)
            {
                self.singles.remove(single);
                self.singles[single..].iter_mut().for_each(|later| later.0 -= usize::from(sank));
                return;
            }
        }
        self.singles.push((last, half));
    }

    /// Starts another function.
    pub fn clear(&mut self) {
        self.reset();
        self.last_dpp = None;
    }
}

/// Whether two steps must keep their order.
#[inline]
fn depends(a: &Step, b: &Step) -> bool {
    let touches = |step: &Step, span: Span| step.reads_any(span) || step.writes(span);
    touches(b, a.writes[0]) || b.writes.iter().any(|&span| a.reads_any(span))
}

/// Merges the step at `position` with the last. Says whether the pair stands last, or `None` if
/// the two cannot pair.
fn merge(
    steps: &mut Vec<Step>,
    insts: &mut [Inst],
    position: usize,
    halves: [Half; 2],
    target: &Target,
) -> Option<bool> {
    let [early, between @ .., late] = &steps[position..] else { return None };
    let indices = [early.inst as usize, late.inst as usize];
    // From gfx12 on, the second of two moves reads through the third port.
    let moves = (early.op, late.op) == (Op::VMovB32, Op::VMovB32);
    let commuted = match moves && target.generation() >= Generation::Gfx12 {
        true => None,
        false => without_conflict(halves)?,
    };
    // The second half must not read what the first writes, even as it was before.
    let swapped = !halves[0].can_lead;
    if late.reads_any(early.writes[0])
        || swapped && (!halves[1].can_lead || early.reads_any(late.writes[0]))
        || !share_scalars([&insts[indices[0]], &insts[indices[1]]])
    {
        return None;
    }
    // Rising above a memory instruction could put a wait in front of it.
    let sinks = !between.iter().any(|step| depends(early, step));
    if !sinks && between.iter().any(|step| step.is(Class::COUNTED) || depends(late, step)) {
        return None;
    }

    if let Some(half) = commuted {
        let inst = &mut insts[indices[half]];
        commute(inst, Form::DualY, target).then_some(())?;
    }
    let (mut pair, second) = if swapped { (*late, early) } else { (*early, late) };
    pair.absorb(second);
    pair.partner = second.inst;
    insts[pair.inst as usize].form = Form::DualX;
    insts[pair.partner as usize].form = Form::DualY;
    steps.pop();
    if sinks {
        steps.remove(position);
        steps.push(pair);
    } else {
        steps[position] = pair;
    }
    Some(sinks)
}

/// Which half to commute, if either, so that the two use different banks.
fn without_conflict([a, b]: [Half; 2]) -> Option<Option<usize>> {
    let fits =
        |banks: Option<u16>, other: Half| banks.is_some_and(|banks| banks & other.banks == 0);
    match () {
        () if a.banks & b.banks == 0 => Some(None),
        () if fits(a.commuted_banks, b) => Some(Some(0)),
        () if fits(b.commuted_banks, a) => Some(Some(1)),
        () => None,
    }
}

/// A pair has room for one literal, and reads two scalar values in all.
fn share_scalars(insts: [&Inst; 2]) -> bool {
    let (mut seen, mut count, mut literals) = ([(Kind::None, 0); 6], 0, 0);
    for inst in insts {
        for operand in &inst.operands[1..4] {
            let value = (operand.kind, operand.value);
            if matches!(operand.kind, Kind::Sgpr | Kind::Literal) && !seen[..count].contains(&value)
            {
                (seen[count], count) = (value, count + 1);
                literals += u8::from(operand.kind == Kind::Literal);
            }
        }
    }
    count <= 2 && literals <= 1
}
