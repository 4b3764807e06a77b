//! Which instructions the scalar unit can run.
//!
//! This decides where block parameters live and which loads are scalar. Elsewhere a wrong guess
//! costs only a copy, since rules choose by where the operands really are.

use crate::Target;
use crate::ir::{Access, AddressSpace, Function, Opcode, Ordering, Type, Value};
use crate::isa::Op;
use crate::opt::Facts;

/// Whether the scalar unit computes the instruction when its operands are in SGPRs.
pub fn has_scalar_form(func: &Function, facts: &Facts, target: &Target, inst: Value) -> bool {
    use Opcode as O;
    let data = &func[inst];
    let is_short_float = |ty| ty == Type::F32 || ty == Type::F16;
    let has_floats = || {
        let types = [data.ty, func[func.operands(inst)[0]].ty];
        Op::SAddF32.exists_on(target) && types.iter().all(|&ty| is_short_float(ty) || ty.is_int())
    };
    match data.opcode {
        O::Load => is_scalar_load(func, facts, target, inst),
        O::ConstantBufferLoad => data.ty.bytes() >= 4 || Op::SBufferLoadU8.exists_on(target),
        O::Fadd | O::Fsub | O::Fmul | O::Fma | O::Fmuladd | O::Fmin | O::Fmax | O::Fcmp => {
            has_floats()
        }
        O::Floor | O::Ceil | O::Trunc | O::Nearest | O::Fpromote | O::Fdemote => has_floats(),
        O::FcvtFromSint | O::FcvtFromUint => has_floats(),
        O::Fneg | O::Fabs | O::Fcopysign | O::Select | O::Bitcast | O::Freeze => true,
        O::Vector | O::ExtractLane => true,
        O::UaddSat | O::SaddSat | O::UsubSat | O::SsubSat | O::BytePermute => false,
        O::IsClass | O::FrexpExponent | O::Dot | O::ToByteFloats => false,
        O::BufferLoad | O::ImageLoad => false,
        _ => !data.ty.is_float() && !data.ty.is_vector(),
    }
}

/// The scalar cache does not see vector stores, and reads whole aligned dwords.
fn is_scalar_load(func: &Function, facts: &Facts, target: &Target, inst: Value) -> bool {
    let (access, address): (Access, _) = (func[inst].immediate(), func.operands(inst)[0]);
    let bytes = func[inst].ty.bytes();
    let space = func[address].ty.space();
    let is_constant = space == Some(AddressSpace::Constant);
    let is_unwritten =
        space == Some(AddressSpace::Global) && (access.invariant || access.unclobbered);
    let is_aligned = 1 << access.align >= bytes.min(4);
    let can_widen = || is_constant && (access.align >= 2 || is_dword_aligned(func, facts, address));
    (is_constant || is_unwritten)
        && is_aligned
        && !access.volatile
        && access.order == Ordering::Plain
        && (bytes >= 4 || Op::SLoadU8.exists_on(target) || can_widen())
}

pub fn is_dword_aligned(func: &Function, facts: &Facts, address: Value) -> bool {
    use Opcode::{ArgumentsAddr, DispatchAddr, HiddenArgumentsAddr};
    matches!(func[address].opcode, ArgumentsAddr | HiddenArgumentsAddr | DispatchAddr)
        || facts.known_zeros(address) & 3 == 3
}
