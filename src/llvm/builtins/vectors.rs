//! The intrinsics that reduce, rearrange or mask the lanes of vectors.

use super::{Builtin, Call, generic, wrong_result};
use crate::ir::{Access, Combine, Flags, IntCC, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::{Reader, Values, unsupported};
use crate::{Error, Result};

pub fn find(name: &str) -> Option<Builtin> {
    let name = name.strip_prefix("experimental.").unwrap_or(name);
    if let Some(operation) = name.strip_prefix("vector.reduce.") {
        return Some(Builtin::new(reduce).with(generic::reduction(operation)?));
    }
    Some(Builtin::new(match name.trim_end_matches(|letter: char| letter.is_ascii_digit()) {
        "masked.load" | "masked.gather" => masked_load,
        "masked.store" | "masked.scatter" => masked_store,
        "masked.expandload" => return Some(Builtin::new(masked_load).with(true)),
        "masked.compressstore" => return Some(Builtin::new(masked_store).with(true)),
        "vector.reverse" => |reader, call| {
            let mut lanes = reader.lanes_of(&call.exactly::<1>()?);
            lanes.reverse();
            reader.result_of_lanes(call, &lanes)
        },
        "vector.extract" => |reader, call| {
            let [x, first] = call.exactly()?;
            reader.window(call, &[x], reader.setting(first, 16)?)
        },
        "vector.splice" | "vector.splice.left" => return Some(Builtin::new(splice).with(false)),
        "vector.splice.right" => return Some(Builtin::new(splice).with(true)),
        "vector.insert" => insert,
        "vector.interleave" => interleave,
        "vector.deinterleave" => deinterleave,
        "stepvector" => |reader, call| Ok(reader.lane_numbers(call.ty()?).into()),
        "get.active.lane.mask" => |reader, call| {
            let ty = call.ty()?;
            let [first, end] = call.exactly()?.map(|x| reader.splat(x, ty));
            let numbers = reader.lane_numbers(reader.type_of(first));
            let positions = reader.apply(Opcode::UaddSat, [first, numbers]);
            Ok(reader.compare(IntCC::Ult, positions, end).into())
        },
        _ => return None,
    }))
}

impl Reader<'_> {
    /// The lanes of some vectors, one vector after another.
    fn lanes_of(&mut self, vectors: &[Value]) -> Values {
        let mut lanes = Values::new();
        for &x in vectors {
            lanes.extend((0..self.type_of(x).lanes()).map(|index| self.lane(x, index)));
        }
        lanes
    }

    fn lane_numbers(&mut self, ty: Type) -> Value {
        let lanes: Values = (0..ty.lanes()).map(|at| self.constant(ty.lane(), at.into())).collect();
        self.vector(ty, &lanes)
    }

    fn result_of_lanes(&mut self, call: &Call<'_>, lanes: &[Value]) -> Result<Local> {
        match call.ty()? {
            ty if ty.lanes() as usize == lanes.len() => Ok(self.vector(ty, lanes).into()),
            _ => Err(wrong_result()),
        }
    }

    /// The result whose lanes are those of `vectors` from `first` on.
    fn window(&mut self, call: &Call<'_>, vectors: &[Value], first: u32) -> Result<Local> {
        let (lanes, count) = (self.lanes_of(vectors), call.ty()?.lanes() as usize);
        let window = lanes.get(first as usize..first as usize + count);
        self.result_of_lanes(call, window.ok_or_else(out_of_range)?)
    }
}

fn out_of_range() -> Error {
    Error::new("the position is out of range")
}

/// The position counts from the first vector's end if it is negative, or if the name says `right`.
fn splice(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, y, position] = call.exactly()?;
    let (position, count) = (reader.setting(position, 32)?, reader.type_of(x).lanes());
    let first = match call.immediate() {
        true => count.wrapping_sub(position),
        false if position.cast_signed() < 0 => count.wrapping_add(position),
        false => position,
    };
    reader.window(call, &[x, y], first)
}

fn insert(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, part, first] = call.exactly()?;
    let (mut lanes, part) = (reader.lanes_of(&[x]), reader.lanes_of(&[part]));
    let first = reader.setting(first, 16)? as usize;
    lanes.get_mut(first..first + part.len()).ok_or_else(out_of_range)?.copy_from_slice(&part);
    reader.result_of_lanes(call, &lanes)
}

fn interleave(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let count = call.arguments.len() as u32;
    if !(2..=8).contains(&count) {
        return Err(call.wrong_count());
    }
    let pick = |at: u32| reader.lane(call.arguments[(at % count) as usize], at / count);
    let lanes: Values = (0..call.ty()?.lanes()).map(pick).collect();
    reader.result_of_lanes(call, &lanes)
}

fn deinterleave(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], types) = (call.exactly()?, reader.types.members(call.result)?);
    let count = types.len() as u32;
    if !(2..=8).contains(&count) {
        return Err(wrong_result());
    }
    let mut parts = Values::new();
    for (first, (ty, _)) in (0..).zip(types) {
        let lanes: Values = (0..ty.lanes()).map(|at| reader.lane(x, first + at * count)).collect();
        parts.push(reader.vector(ty, &lanes));
    }
    reader.aggregate(&parts)
}

fn reduce(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (ty, operation) = (call.ty()?, call.immediate::<Combine>());
    if let Combine::Fadd | Combine::Fmul = operation {
        let [mut total, x] = call.exactly()?;
        let opcode = if operation == Combine::Fadd { Opcode::Fadd } else { Opcode::Fmul };
        for index in 0..reader.type_of(x).lanes() {
            let lane = reader.lane(x, index);
            total = reader.apply_flagged(opcode, call.flags, [total, lane]);
        }
        return Ok(total.into());
    }
    let [x] = call.exactly()?;
    let is_vector = reader.type_of(x).is_vector();
    Ok(if is_vector { reader.emit_with(Opcode::ReduceLanes, operation, ty, &[x]) } else { x }
        .into())
}

impl Reader<'_> {
    /// The access to one lane of a masked load or store, whose alignment is an argument up to
    /// LLVM 21 and an attribute after.
    fn masked_access(&self, call: &Call<'_>, align: &[Value], lane: Type) -> Result<Access> {
        let align = match *align {
            [] => call.align.unwrap_or(0),
            [bytes] => self.setting(bytes, 32)?.max(1).trailing_zeros() as u8,
            _ => return Err(call.wrong_count()),
        };
        if !lane.bits().is_multiple_of(8) {
            return Err(unsupported("a masked access to lanes that are not whole bytes"));
        }
        Ok(Access { align: align.min(lane.bytes().trailing_zeros() as u8), ..Access::default() })
    }

    /// The address of each lane. Lanes that are masked off take no room if the builtin is packed.
    fn lane_addresses(&mut self, call: &Call<'_>, base: Value, mask: Value, ty: Type) -> Values {
        let (mut position, stride) = (self.constant(Type::I32, 0), ty.lane().bytes().into());
        let address = |index: u32| {
            if self.type_of(base).is_vector() {
                return self.lane(base, index);
            }
            let address = self.add_scaled(base, position, stride, Flags::NONE);
            position = if call.immediate() {
                let wanted = self.lane(mask, index);
                let step = self.resize(wanted, Type::I32, Opcode::Uextend);
                self.apply(Opcode::Iadd, [position, step])
            } else {
                self.constant(Type::I32, (index + 1).into())
            };
            address
        };
        (0..ty.lanes()).map(address).collect()
    }
}

fn masked_load(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [address, ref align @ .., mask, otherwise] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let ty = call.ty()?;
    let access = reader.masked_access(call, align, ty.lane())?;
    let mut lanes = Values::new();
    for (index, address) in (0..).zip(reader.lane_addresses(call, address, mask, ty)) {
        let (wanted, otherwise) = (reader.lane(mask, index), reader.lane(otherwise, index));
        lanes.extend(reader.only_if(wanted, Some(otherwise), |reader| {
            reader.emit_access(Opcode::Load, access, ty.lane(), &[address])
        }));
    }
    Ok(reader.vector(ty, &lanes).into())
}

fn masked_store(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [value, address, ref align @ .., mask] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let ty = reader.type_of(value);
    let access = reader.masked_access(call, align, ty.lane())?;
    for (index, address) in (0..).zip(reader.lane_addresses(call, address, mask, ty)) {
        let wanted = reader.lane(mask, index);
        reader.only_if(wanted, None, |reader| {
            let operands = [reader.lane(value, index), address];
            reader.emit_access(Opcode::Store, access, Type::VOID, &operands)
        });
    }
    Ok(Local::Nothing)
}
