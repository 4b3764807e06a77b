//! Atomic updates of one address whose results nobody reads. The wave reduces its operands, and one
//! lane makes one update. Lowering combines the other cases, but cannot use DPP or a
//! compare-and-swap loop, in which the lanes would defeat each other.

use cranelift_entity::EntitySet;

use super::cursor::Cursor;
use super::emit::Emit;
use super::{atomics, reduce};
use crate::Target;
use crate::ir::{Access, Combine, Flags, Function, FunctionKind, Immediate, IntCC, Opcode};
use crate::ir::{Traits, Type, Value};

/// How far a value is traced to see that it is uniform.
const MOST_STEPS: u32 = 6;

/// How the operands of several updates become that of one.
fn reduction(update: Combine) -> Option<Combine> {
    use Combine::*;
    match update {
        Add | Sub => Some(Add),
        Fadd | Fsub => Some(Fadd),
        And | Or | Xor | Smin | Smax | Umin | Umax | Fmin | Fmax => Some(update),
        _ => None,
    }
}

/// Whether it is uniform on the face of it. The full analysis needs a graph that no longer changes.
fn is_plainly_uniform(func: &Function, value: Value, steps: u32) -> bool {
    match func[value].opcode {
        Opcode::Constant | Opcode::GlobalAddr | Opcode::WorkgroupId => true,
        Opcode::Param => {
            func.attributes.kind == FunctionKind::Kernel
                && func.block_of(value) == Some(func.entry())
        }
        opcode => {
            let is_uniform = |&operand: &Value| is_plainly_uniform(func, operand, steps - 1);
            opcode.is(Traits::LANEWISE) && steps > 0 && func.operands(value).iter().all(is_uniform)
        }
    }
}

/// Whether an `atomic_rmw` gains by it, if its result is unused.
pub(super) fn suits(func: &Function, inst: Value, target: &Target) -> bool {
    let (Opcode::AtomicRmw, &[value, address]) = (func[inst].opcode, func.operands(inst)) else {
        return false;
    };
    let (access, ty, pointer) = (func[inst].immediate::<Access>(), func[inst].ty, func[address].ty);
    let is_slow_alone = || {
        let scans = pointer == Type::PTR_GLOBAL && ty.is_int();
        !atomics::is_legal(func, inst, target)
            || scans && !is_plainly_uniform(func, value, MOST_STEPS)
    };
    matches!(ty, Type::I32 | Type::I64 | Type::F32 | Type::F64)
        && matches!(pointer, Type::PTR_GLOBAL | Type::PTR_WORKGROUP)
        && reduction(access.op).is_some()
        && !access.volatile
        && func.attributes.workgroup_limit() > 1
        && is_plainly_uniform(func, address, MOST_STEPS)
        && is_slow_alone()
}

/// The values that something reads.
pub(super) fn used_values(func: &Function) -> EntitySet<Value> {
    let mut used = EntitySet::with_capacity(func.value_count());
    for block in func.blocks() {
        let operands = func.insts(block).flat_map(|inst| func.operands(inst));
        let arguments = func.edges(block).iter().flat_map(|edge| func.arguments(edge));
        used.extend(operands.chain(arguments).copied());
    }
    used
}

/// Builds what replaces the instruction.
pub(super) fn expand(c: &mut Cursor<'_>, inst: Value, target: &Target) {
    let (access, ty): (Access, _) = (c.func[inst].immediate(), c.func[inst].ty);
    let (value, address) = (c.func.operands(inst)[0], c.func.operands(inst)[1]);
    let how = reduction(access.op).unwrap_or(access.op);
    let sum = c.func.make(Opcode::ReduceWave, ty, how.to_bits(), &[value]);
    c.func[sum].flags = Flags::REASSOCIATE;
    let total = reduce::expand(c, sum, target);
    // Being volatile changes no instruction, but keeps it from being combined again.
    let alone = Access { volatile: true, ..access };
    let update = c.func.make(Opcode::AtomicRmw, ty, alone.to_bits(), &[total, address]);
    let lane = c.op(Opcode::LaneId, Type::I32, &[]);
    let first = c.op(Opcode::ReadFirstLane, Type::I32, &[lane]);
    let is_first = c.compare(IntCC::Eq, lane, first);
    c.either(is_first, |c, is_first| {
        if is_first {
            atomics::expand(c, update, target);
        }
        []
    });
}
