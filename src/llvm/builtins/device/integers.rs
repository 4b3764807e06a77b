//! OpenCL's integer functions.

use super::{Builtin, Call, Kind, binary};
use crate::Result;
use crate::ir::{IntCC, Opcode, Type};
use crate::llvm::body::Local;
use crate::llvm::{Reader, unsupported};

pub fn find(name: &str, kind: Kind) -> Option<Builtin> {
    use Opcode::*;
    let pick = |signed, unsigned| kind.pick(signed, unsigned, unsigned);
    let new = |expand| Builtin::new(expand).with(kind == Kind::Signed);
    Some(match name {
        "abs" => Builtin::plain(pick(Iabs, Freeze)),
        "min" => binary(pick(Smin, Umin)),
        "max" => binary(pick(Smax, Umax)),
        "add_sat" => binary(pick(SaddSat, UaddSat)),
        "sub_sat" => binary(pick(SsubSat, UsubSat)),
        "mul_hi" => binary(pick(Smulhi, Umulhi)),
        "clz" => Builtin::plain(Clz),
        "ctz" => Builtin::plain(Ctz),
        "popcount" => Builtin::plain(Popcnt),
        "brev" | "bit_reverse" => Builtin::plain(Bitrev),
        "bitalign" | "amd_bitalign" => Builtin::plain(FunnelRight),
        "rotate" => new(|reader, call| {
            let [x, amount] = call.exactly()?;
            Ok(reader.apply(FunnelLeft, [x, x, amount]).into())
        }),
        "clamp" => new(clamp),
        "abs_diff" => new(|reader, call| {
            let operands = call.exactly::<2>()?;
            let bounds = if call.immediate() { [Smax, Smin] } else { [Umax, Umin] };
            let bounds = bounds.map(|opcode| reader.apply(opcode, operands));
            Ok(reader.apply(Isub, bounds).into())
        }),
        "hadd" => new(average).of(Iadd),
        "rhadd" => new(average).of(Isub),
        "mul24" | "mad24" => new(multiply_24),
        "mad_hi" => new(|reader, call| {
            let [x, y, z] = call.exactly()?;
            let high = reader.apply(call.builtin.opcode, [x, y]);
            Ok(reader.apply(Iadd, [high, z]).into())
        })
        .of(pick(Smulhi, Umulhi)),
        "mad_sat" => new(multiply_add_saturated),
        "upsample" => new(|reader, call| {
            let ty = call.ty()?;
            let [high, low] = call.exactly()?.map(|half| reader.resize(half, ty, Uextend));
            let high = reader.apply_constant(Ishl, high, (ty.lane_bits() / 2).into());
            Ok(reader.apply(Bor, [high, low]).into())
        }),
        "nan" => new(|reader, call| Ok(reader.float_constant(call.ty()?, f64::NAN).into())),
        "any" => new(sign_bits).of(Bor),
        "all" => new(sign_bits).of(Band),
        _ => return find_bitwise(name),
    })
}

/// The functions that serve floats as well.
pub fn find_bitwise(name: &str) -> Option<Builtin> {
    Some(Builtin::new(match name {
        "select" => select,
        "bitselect" => select_bits,
        "shuffle" | "shuffle2" => shuffle,
        _ => return None,
    }))
}

fn extension(call: &Call<'_>) -> Opcode {
    if call.immediate() { Opcode::Sextend } else { Opcode::Uextend }
}

fn clamp(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, least, most] = reader.broadcast(call)?;
    let signed: bool = call.immediate();
    let raised = reader.apply(if signed { Opcode::Smax } else { Opcode::Umax }, [x, least]);
    Ok(reader.apply(if signed { Opcode::Smin } else { Opcode::Umin }, [raised, most]).into())
}

/// Half the bits that differ, added to the common ones or taken from all.
fn average(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let operands = call.exactly::<2>()?;
    let rounds_up = call.builtin.opcode == Opcode::Isub;
    let start = reader.apply(if rounds_up { Opcode::Bor } else { Opcode::Band }, operands);
    let differing = reader.apply(Opcode::Bxor, operands);
    let shift = if call.immediate() { Opcode::Sshr } else { Opcode::Ushr };
    let half = reader.apply_constant(shift, differing, 1);
    Ok(reader.apply(call.builtin.opcode, [start, half]).into())
}

fn multiply_24(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, y, ref addend @ ..] = *call.arguments else { return Err(call.wrong_count()) };
    let factors = [x, y].map(|x| reader.low_24_bits(x, Type::I32, extension(call)));
    let product = reader.apply(Opcode::Imul, factors);
    Ok(addend.iter().fold(product, |sum, &z| reader.apply(Opcode::Iadd, [sum, z])).into())
}

fn multiply_add_saturated(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ty = call.ty()?;
    let wide = Type::int(2 * ty.lane_bits()).ok_or_else(|| unsupported("this type"))?;
    let [x, y, z] = call.exactly()?.map(|x| reader.resize(x, wide, extension(call)));
    let product = reader.apply(Opcode::Imul, [x, y]);
    let sum = reader.apply(Opcode::Iadd, [product, z]);
    Ok(reader.saturate(sum, call.immediate(), ty, call.immediate()).into())
}

fn sign_bits(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let combined = reader.fold_lanes(call.builtin.opcode, x);
    let zero = reader.constant(reader.type_of(combined), 0);
    let is_set = reader.compare(IntCC::Slt, combined, zero);
    reader.truth(is_set, call)
}

/// A vector selects by each lane's sign, and a scalar by being other than zero.
fn select(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [no, yes, selector] = call.exactly()?;
    let ty = reader.type_of(selector);
    let zero = reader.constant(ty, 0);
    let holds = reader.compare(if ty.is_vector() { IntCC::Slt } else { IntCC::Ne }, selector, zero);
    Ok(reader.select(holds, yes, no).into())
}

fn select_bits(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ty = call.ty()?;
    let [no, yes, selector] = call.exactly()?.map(|x| reader.bitcast(x, ty.as_int()));
    let differing = reader.apply(Opcode::Bxor, [no, yes]);
    let changes = reader.apply(Opcode::Band, [differing, selector]);
    let bits = reader.apply(Opcode::Bxor, [no, changes]);
    Ok(reader.bitcast(bits, ty).into())
}

fn shuffle(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [first, ref second @ .., mask] = *call.arguments else { return Err(call.wrong_count()) };
    let (ty, count) = (call.ty()?, u64::from(reader.type_of(first).lanes()));
    let mut lanes = crate::llvm::Values::new();
    for position in 0..ty.lanes() {
        let index = reader.lane(mask, position);
        let index = reader.resize(index, Type::I32, Opcode::Uextend);
        let within = reader.apply_constant(Opcode::Band, index, count - 1);
        let mut lane = reader.emit(Opcode::ExtractLane, ty.lane(), &[first, within]);
        if let [second] = *second {
            let other = reader.emit(Opcode::ExtractLane, ty.lane(), &[second, within]);
            let (side, zero) =
                (reader.apply_constant(Opcode::Band, index, count), reader.constant(Type::I32, 0));
            let is_first = reader.compare(IntCC::Eq, side, zero);
            lane = reader.select(is_first, lane, other);
        }
        lanes.push(lane);
    }
    Ok(reader.vector(ty, &lanes).into())
}
