//! The hazards of gfx7 to gfx9, which are cured by distance.
//!
//! A wait state is any one instruction. The pass keeps the few recent instructions that can still
//! harm a later one, and asks [`distance`] how far apart each such pair must be.

use smallvec::SmallVec;

use super::flow::{Facts, Flow, WaveBlock};
use super::matrix;
use super::step::{Class, Span, Step};
use super::waits::Waits;
use crate::Target;
use crate::isa::{Field, Form, Inst, Op};
use crate::target::{Features, Generation, Isa};

/// An instruction that may still harm a later one.
#[derive(Clone, Copy)]
struct Recent {
    step: u32,
    /// The kinds of instruction that it can harm.
    harms: Class,
    /// The most wait states that any of them needs.
    reach: u8,
    /// The fewest wait states since it.
    elapsed: u8,
}

#[derive(Clone, Default)]
struct Window(SmallVec<[Recent; 8]>);

impl Facts for Window {
    fn join(&mut self, other: &Self) -> bool {
        let mut grew = false;
        for new in &other.0 {
            match self.0.iter_mut().find(|known| known.step == new.step) {
                Some(known) if known.elapsed <= new.elapsed => continue,
                Some(known) => known.elapsed = new.elapsed,
                None => self.0.push(*new),
            }
            grew = true;
        }
        grew
    }
}

/// More recent instructions than this, where many paths meet, are simply waited out.
const MAX_WINDOW: usize = 64;

/// The pass's memory.
#[derive(Default)]
pub struct WaitStates {
    flow: Flow<Window>,
}

/// An instruction, with its summary.
#[derive(Clone, Copy)]
pub struct Party<'a> {
    pub step: &'a Step,
    pub inst: &'a Inst,
}

impl WaitStates {
    /// Sets [`Step::nops`]. `present` is the union of the steps' classes.
    pub fn run(
        &mut self,
        steps: &mut [Step],
        insts: &[Inst],
        blocks: &[WaveBlock],
        present: Class,
        target: &Target,
    ) {
        // What follows a call or a return is unknown.
        let present = if present.intersects(Class::BOUNDARY) { Class::ALL } else { present };
        let walk = |range: std::ops::Range<usize>, window: &mut Window| {
            for index in range {
                let party = |index: usize| Party {
                    step: &steps[index],
                    inst: &insts[steps[index].inst as usize],
                };
                let second = party(index);
                let waited = u8::from(second.step.waits != Waits::NONE);
                let drains = second.step.is(Class::BOUNDARY) || window.0.len() > MAX_WINDOW;
                let mut gap = waited;
                for recent in &window.0 {
                    let needed = if drains {
                        recent.reach
                    } else if second.step.is(recent.harms) {
                        distance(party(recent.step as usize), second, target)
                    } else {
                        continue;
                    };
                    gap = gap.max(needed.saturating_sub(recent.elapsed));
                }
                let passed = gap + u8::from(!second.step.is(Class::EMPTY));
                window.0.retain(|recent| {
                    recent.elapsed += passed;
                    recent.elapsed < recent.reach
                });
                let (harms, reach) = threat(second, target);
                if present.intersects(harms) {
                    window.0.push(Recent { step: index as u32, harms, reach, elapsed: 0 });
                }
                steps[index].nops = gap - waited;
            }
        };
        self.flow.solve(blocks, Window::default(), || None, walk);
    }
}

fn is_cdna3(target: &Target) -> bool {
    matches!(target.isa(), Isa::Gfx942 | Isa::Gfx950)
}

/// Which instructions one may harm, and over how many wait states: a bound on [`distance`].
#[inline]
fn threat(first: Party, target: &Target) -> (Class, u8) {
    let step = first.step;
    let vector = Class::VALU | Class::VMEM | Class::LDS;
    if step.is(Class::VALU) {
        let special = Class::DPP | Class::CROSS_LANE | Class::MATRIX | Class::ACC_MOVE;
        if step.is(Class::MATRIX) {
            (vector, matrix::reach(first, target))
        } else if step.is(Class::WRITES_SGPR) {
            (special | Class::READS_SGPR | Class::VMEM, 5)
        } else if step.is(Class::DOT | Class::ACC_MOVE) {
            (vector, 3)
        } else if step.is(Class::TRANS) || writes_part(first.inst, target) {
            (Class::VALU, 2)
        } else {
            (special, 2)
        }
    } else if step.is(Class::VMEM | Class::LDS) {
        let overwriters = if wide_store_data(first).is_empty() { Class::NONE } else { Class::VALU };
        (overwriters | if step.writes[0].is_empty() { Class::NONE } else { Class::DPP }, 2)
    } else if sets_hardware_register(step.op) {
        (Class::FIXED, 2)
    } else if step.writes(Span::M0) {
        (Class::FIXED | Class::TO_LDS | Class::LDS, 1)
    } else {
        (Class::NONE, 0)
    }
}

/// The wait states that must lie between two instructions.
fn distance(first: Party, second: Party, target: &Target) -> u8 {
    let (a, b) = (first.step, second.step);
    let mut needed = 0;
    let mut rule =
        |states: u8, applies: bool| needed = needed.max(if applies { states } else { 0 });
    let vector_result = if a.writes[0].is_vector() { a.writes[0] } else { Span::EMPTY };
    rule(2, b.is(Class::DPP) && (b.reads_any(vector_result) || b.writes(vector_result)));
    if a.is(Class::VALU) {
        let feeds = |span: Span| !span.is_vector() && a.writes(span);
        let feeds_scalar = a.is(Class::WRITES_SGPR) && b.reads().iter().any(|&span| feeds(span));
        let exec = a.writes(Span::EXEC);
        let by_lane = matches!(b.op, Op::VReadlaneB32 | Op::VWritelaneB32);
        rule(5, b.is(Class::VMEM) && (feeds_scalar || exec));
        rule(5, b.is(Class::DPP) && exec);
        rule(4, by_lane && feeds(Span::of(second.inst.operands[2])));
        rule(4, matches!(b.op, Op::VDivFmasF32 | Op::VDivFmasF64) && feeds(Span::VCC));
        if is_cdna3(target) && b.is(Class::VALU) {
            let feeds_vector = b.reads_any(vector_result);
            let reads_lane = matches!(b.op, Op::VReadlaneB32 | Op::VReadfirstlaneB32);
            let swaps = matches!(b.op, Op::VPermlane16SwapB32 | Op::VPermlane32SwapB32);
            rule(2, feeds_scalar);
            rule(1, feeds_vector && (reads_lane || a.is(Class::TRANS) && !b.is(Class::TRANS)));
            rule(1, writes_part(first.inst, target) && (feeds_vector || b.writes(vector_result)));
            rule(2, swaps && b.reads().iter().any(|&span| a.writes(span)));
            rule(4, exec && (reads_lane || by_lane || swaps));
        }
        if target.has(Features::AGPRS) {
            rule(matrix::distance(first, second, target), true);
        }
    } else if a.is(Class::VMEM) {
        rule(1 + u8::from(is_cdna3(target)), b.is(Class::VALU) && b.writes(wide_store_data(first)));
    } else if sets_hardware_register(a.op) {
        let same = (first.inst.imm ^ second.inst.imm) & 0x3f == 0;
        rule(2, same && b.op == Op::SGetregB32);
        let states = if target.generation() == Generation::Gfx7 { 1 } else { 2 };
        rule(states, same && sets_hardware_register(b.op));
    } else if a.is(Class::SALU) {
        rule(1, a.writes(Span::M0) && b.reads_any(Span::M0));
    }
    needed
}

fn sets_hardware_register(op: Op) -> bool {
    matches!(op, Op::SSetregB32 | Op::SSetregImm32B32)
}

/// Whether a vector instruction may put its result somewhere other than the register's low end.
fn writes_part(inst: &Inst, target: &Target) -> bool {
    const DWORD: u32 = 6;
    match inst.form {
        Form::Sdwa => inst.get(Field::DST_SEL) != DWORD,
        // The two upper bits also select the byte that a conversion to 8 bits writes, and LLVM
        // reads a packed instruction's first `op_sel_hi` bit as the choice of the high half.
        _ => {
            inst.get(Field::OP_SEL) >> 2 != 0
                || inst.get(Field::OP_SEL_HI) & 1 != 0 && inst.op.has_op_sel(target)
        }
    }
}

/// The data of a store that is still reading it when the next instruction starts.
fn wide_store_data(store: Party) -> Span {
    if !store.step.is(Class::STORE) || store.step.is(Class::IMAGE | Class::LDS) {
        return Span::EMPTY;
    }
    let mut sources = store.inst.operands.iter().rev().skip_while(|operand| operand.is_none());
    let (Some(&data), Some(offset)) = (sources.next(), sources.next()) else { return Span::EMPTY };
    let slow_to_start = store.step.is(Class::BUFFER) && offset.is_scalar();
    if data.dwords > 2 && !slow_to_start { Span::of(data) } else { Span::EMPTY }
}
