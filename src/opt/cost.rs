//! A rough price for each instruction, by which passes limit what they copy or run needlessly.

use crate::ir::{Flags, Function, Opcode, Traits, Value};

/// About how many machine instructions it becomes.
pub(super) fn cost(func: &Function, inst: Value) -> u32 {
    use Opcode::*;
    let (data, operands) = (&func[inst], func.operands(inst));
    let by_constant = operands.last().is_some_and(|&last| func.constant(last).is_some());
    let is_product = |&x: &Value| func[x].opcode == Fmul;
    let each = match data.opcode {
        Bitcast | Freeze | Vector | Ireduce | Uextend | Fneg | Fabs | Jump => 0,
        ExtractLane | InsertLane | PtrAdd if by_constant => 0,
        PtrAdd if func[operands[1]].opcode == Uextend => 0,
        ExtractLane | InsertLane => 2 * func[operands[0]].ty.lanes(),
        Udiv | Sdiv | Urem | Srem if by_constant => 5,
        Udiv | Sdiv | Urem | Srem if data.ty.lane_bits() > 32 => 60,
        Udiv | Sdiv | Urem | Srem => 25,
        Fdiv | Sqrt if !data.flags.contains(Flags::APPROXIMATE) => 12,
        Fdiv | Sqrt | Exp2 | Log2 | Round | Dot | ReduceLanes | SpaceCast => 4,
        // The two become one instruction.
        Fadd if data.flags.contains(Flags::CONTRACT) && operands.iter().any(is_product) => 0,
        Call | CallIndirect => 20,
        _ => 1,
    };
    match data.opcode.is(Traits::LANEWISE) {
        true => each * data.ty.lanes() * data.ty.lane_bits().div_ceil(32),
        false => each,
    }
}
