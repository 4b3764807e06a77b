//! The wait states around CDNA's matrix instructions, dot products and accumulation registers.

use super::step::{Class, Span};
use super::wait_states::Party;
use crate::Target;
use crate::isa::{Element, Op};
use crate::target::Isa;

/// Which unit runs a matrix instruction.
#[derive(Clone, Copy, PartialEq)]
enum Unit {
    /// The matrix core.
    Core,
    /// From gfx942 on, `f32` inputs bypass the core.
    Single,
    Double,
}

/// The most wait states that anything needs after a matrix instruction.
pub fn reach(first: Party, target: &Target) -> u8 {
    match timing(first.step.op, target) {
        (Unit::Double, 4) => 9,
        (Unit::Double, _) => 19,
        (_, passes) => passes + 4,
    }
}

/// The accumulator that a matrix instruction reads.
fn accumulator(matrix: Party) -> Span {
    let operand = if matrix.inst.reads_destination() { 0 } else { 3 };
    Span::of(matrix.inst.operands[operand])
}

/// The wait states between a vector ALU instruction and another instruction.
pub fn distance(first: Party, second: Party, target: &Target) -> u8 {
    let (a, b) = (first.step, second.step);
    if target.isa() == Isa::Gfx908 {
        return separate_file_distance(first, second, target);
    }
    match (a.is(Class::MATRIX), b.is(Class::MATRIX)) {
        (true, true) => between_matrices(first, second, target),
        (true, false) => after_matrix(first, second, target),
        (false, true) if a.writes(Span::EXEC) => 4,
        (false, _) if a.is(Class::DOT) => {
            let result = a.writes[0];
            // A chain of one opcode forwards its accumulator, but not a factor.
            let factor = |slot: usize| Span::of(second.inst.operands[slot]).overlaps(result);
            let touched = b.reads_any(result) || b.writes(result);
            if a.op == b.op && !factor(1) && !factor(2) || !touched { 0 } else { 3 }
        }
        (false, true) if a.writes.iter().any(|&span| b.reads_any(span)) => 2,
        (false, _) => 0,
    }
}

/// How long the result of a matrix instruction takes to reach another unit, or to be a factor.
fn result_latency(unit: Unit, passes: u8, target: &Target) -> u8 {
    let gfx950 = target.isa() == Isa::Gfx950;
    match unit {
        Unit::Double if passes == 4 => 6,
        Unit::Double if gfx950 => 19,
        Unit::Double => 11,
        Unit::Single => passes + 2,
        Unit::Core => passes + 3 + u8::from(gfx950 && passes != 2),
    }
}

fn between_matrices(first: Party, second: Party, target: &Target) -> u8 {
    let result = first.step.writes[0];
    let (unit, passes) = timing(first.step.op, target);
    let (next_unit, next_passes) = timing(second.step.op, target);
    let sum = accumulator(second);
    // A sparse instruction has an index where others have the accumulator.
    let others = second.inst.operands[1..].iter().enumerate();
    let mut factors = others.filter(|&(slot, _)| slot != 2 || second.inst.reads_destination());
    if factors.any(|(_, &operand)| Span::of(operand).overlaps(result)) {
        return result_latency(unit, passes, target);
    }
    if !sum.overlaps(result) {
        return 0;
    }
    let (gfx90a, gfx950) = (target.isa() == Isa::Gfx90a, target.isa() == Isa::Gfx950);
    // LLVM takes a sparse instruction's accumulator for a factor.
    if second.inst.reads_destination() {
        return if sum == result { 0 } else { result_latency(unit, passes, target) };
    }
    match (unit, next_unit) {
        (Unit::Double, Unit::Double) if sum == result && passes == 4 && next_passes == 4 => 4,
        _ if sum == result => 2 * u8::from(!gfx90a && passes == 2),
        (Unit::Double | Unit::Single, Unit::Core) => 0,
        (Unit::Double, _) if passes == 4 => 4,
        (Unit::Double, _) => 9 + 8 * u8::from(gfx950),
        (Unit::Single, _) => passes,
        (Unit::Core, _) if gfx90a => passes + u8::from(next_unit == Unit::Double),
        (Unit::Core, _) => passes + 1 + u8::from(gfx950),
    }
}

fn after_matrix(first: Party, second: Party, target: &Target) -> u8 {
    let (result, b) = (first.step.writes[0], second.step);
    let (unit, passes) = timing(first.step.op, target);
    let memory = !b.is(Class::VALU);
    if unit == Unit::Double {
        return match () {
            () if memory && b.reads_any(result) => 9 + 9 * u8::from(passes != 4),
            () if b.reads_any(result) => result_latency(unit, passes, target),
            () if b.writes(result) => 6 + 5 * u8::from(passes != 4),
            () if matches!(b.op, Op::VFmaF64 | Op::VFmacF64) => 2,
            // On gfx90a it hides the write of a register from a memory instruction that follows.
            () => u8::from(memory && target.isa() == Isa::Gfx90a),
        };
    }
    if b.reads_any(result) || b.writes(result) {
        result_latency(unit, passes, target)
    } else if unit == Unit::Core && b.writes(accumulator(first)) {
        passes - 1
    } else {
        0
    }
}

/// On gfx908 only matrix instructions and two moves reach the accumulation registers.
fn separate_file_distance(first: Party, second: Party, target: &Target) -> u8 {
    let (a, b) = (first.step, second.step);
    let result = a.writes[0];
    let is_factor = || (1..3).any(|slot| Span::of(second.inst.operands[slot]).overlaps(result));
    let (reads, writes) = (b.op == Op::VAccvgprReadB32, b.op == Op::VAccvgprWriteB32);
    if a.is(Class::MATRIX) {
        let (_, passes) = timing(a.op, target);
        return match () {
            () if reads && b.reads_any(result) => passes + 2,
            () if writes && b.writes(result) => passes - 1,
            () if writes && b.writes(accumulator(first)) => passes.saturating_sub(3),
            () if !b.is(Class::MATRIX) => 0,
            () if is_factor() => 4,
            () => 2 * u8::from(accumulator(second) != result && b.reads_any(result)),
        };
    }
    if !b.is(Class::VALU) {
        // Either move also hides an earlier write from the memory instruction.
        return u8::from(a.is(Class::ACC_MOVE))
            + u8::from(a.is(Class::ACC_MOVE) && b.reads_any(result));
    }
    let takes_vgprs = b.is(Class::MATRIX) || writes;
    match () {
        () if takes_vgprs && a.writes(Span::EXEC) => 4,
        () if !b.reads_any(result) => 0,
        () if a.op != Op::VAccvgprWriteB32 => 2 * u8::from(takes_vgprs),
        () if b.is(Class::MATRIX) && !is_factor() => 1,
        () => 3,
    }
}

/// The unit that runs a matrix instruction, and for how many passes.
fn timing(op: Op, target: &Target) -> (Unit, u8) {
    let unit = match op.matrix().map(|shape| shape.a) {
        Some(Element::F64) => Unit::Double,
        Some(Element::F32) if target.isa() >= Isa::Gfx942 => Unit::Single,
        _ => Unit::Core,
    };
    (unit, op.passes(target) as u8)
}
