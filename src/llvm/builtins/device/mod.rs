//! What AMD's device libraries would provide: OpenCL's builtins, `__ockl_*` and `__ocml_*`.

mod collectives;
pub mod conversions;
mod floats;
mod integers;
mod memory;
mod runtime;
mod work_items;

use super::{Builtin, Call};
use crate::ir::{Opcode, Type, Value};
use crate::llvm::Reader;
use crate::llvm::body::Local;
use crate::{Result, mathlib};

/// What a function works on, which the types in a call do not tell.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Signed,
    Unsigned,
    Float,
}

impl Kind {
    fn pick<T>(self, signed: T, unsigned: T, float: T) -> T {
        match self {
            Self::Signed => signed,
            Self::Unsigned => unsigned,
            Self::Float => float,
        }
    }
}

pub fn find(full_name: &str) -> Option<Builtin> {
    if full_name.starts_with(mathlib::PREFIX) {
        return conversions::find(full_name).or(Some(Builtin::new(library)));
    }
    decode(full_name)
        .and_then(|(name, kind)| find_decoded(full_name, name, kind))
        .or_else(|| runtime::find(full_name))
}

fn find_decoded(full_name: &str, name: &str, kind: Kind) -> Option<Builtin> {
    let arithmetic = if kind == Kind::Float { floats::find } else { integers::find };
    work_items::find(name)
        .or_else(|| arithmetic(name, kind))
        .or_else(|| memory::find(name, kind))
        .or_else(|| collectives::find(name, kind))
        .or_else(|| conversions::find(name))
        .or_else(|| full_name.starts_with("__ockl_").then(|| super::matrix::find(name))?)
}

/// A function's plain name, and the kind of its first parameter or of what that points to.
fn decode(name: &str) -> Option<(&str, Kind)> {
    if let Some(name) = name.strip_prefix("__ockl_") {
        return Some(match name.rsplit_once('_') {
            Some((stem, "i8" | "i16" | "i32" | "i64")) => (stem, Kind::Signed),
            Some((stem, "u8" | "u16" | "u32" | "u64")) => (stem, Kind::Unsigned),
            Some((stem, "f16" | "f32" | "f64")) => (stem, Kind::Float),
            _ => (name, Kind::Unsigned),
        });
    }
    if name.starts_with("__to_") {
        return Some((&name[2..], Kind::Unsigned));
    }
    let (name, scalar, _) = demangle(name)?;
    Some(match scalar.as_bytes() {
        [b'f' | b'd' | b'D', ..] => (name, Kind::Float),
        [b'c' | b'a' | b's' | b'i' | b'l', ..] => (name, Kind::Signed),
        _ => (name, Kind::Unsigned),
    })
}

/// The size of what the first parameter points to.
fn element_bytes(name: &str) -> Option<u64> {
    let (_, scalar, lanes) = demangle(name)?;
    let bytes = match scalar.as_bytes() {
        [b'c' | b'a' | b'h', ..] => 1,
        [b's' | b't' | b'D', ..] => 2,
        [b'i' | b'j' | b'f', ..] => 4,
        [b'l' | b'm' | b'd', ..] => 8,
        _ => return None,
    };
    Some(bytes * u64::from(lanes).next_power_of_two())
}

/// The plain name, the mangling from the first parameter's scalar type on, and that type's lanes.
fn demangle(name: &str) -> Option<(&str, &str, u8)> {
    let (name, mut parameters) = counted(name.strip_prefix("_Z")?)?;
    let mut lanes = 1;
    loop {
        parameters = match parameters.as_bytes() {
            [b'P' | b'K' | b'V' | b'r', ..] => &parameters[1..],
            [b'U', ..] => counted(&parameters[1..])?.1,
            [b'D', b'v', ..] => {
                let (count, rest) = parameters[2..].split_once('_')?;
                lanes = count.parse().ok()?;
                rest
            }
            _ => return Some((name, parameters, lanes)),
        };
    }
}

/// Splits off a name that follows its length.
fn counted(text: &str) -> Option<(&str, &str)> {
    let (length, rest) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit())?);
    rest.split_at_checked(length.parse().ok()?)
}

impl<'a> Reader<'a> {
    /// The name and kind of the function that is called.
    fn decoded(&self, call: &Call<'_>) -> (&'a str, Kind) {
        let name = self.cursor.str(call.name);
        decode(name).unwrap_or_else(|| (runtime::c_math_name(name).unwrap_or(name), Kind::Float))
    }

    /// The arguments, with scalars repeated to as many lanes as the others have.
    fn broadcast<const N: usize>(&mut self, call: &Call<'_>) -> Result<[Value; N]> {
        let arguments = call.exactly::<N>()?;
        let widest = arguments.iter().map(|&x| self.type_of(x)).max_by_key(|ty| ty.lanes());
        Ok(arguments.map(|x| self.splat(x, widest.unwrap_or_default())))
    }

    /// A truth as OpenCL has it: 1 in a scalar, and all ones in a vector's lane.
    fn truth(&mut self, holds: Value, call: &Call<'_>) -> Result<Local> {
        let ty = call.ty()?;
        let extend = if ty.is_vector() { Opcode::Sextend } else { Opcode::Uextend };
        Ok(self.resize(holds, ty, extend).into())
    }
}

/// One instruction on two arguments, of which one may be a scalar.
fn binary(opcode: Opcode) -> Builtin {
    Builtin::new(|reader, call| {
        let operands = reader.broadcast::<2>(call)?;
        Ok(reader.instruction_for(call, &operands)?.into())
    })
    .of(opcode)
}

/// A call of the math library by its own name.
fn library(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let name = &reader.cursor.str(call.name)[mathlib::PREFIX.len()..];
    if let Some(stem) = name.strip_suffix("_2f16").or(name.strip_suffix("_2f32")) {
        return match (stem, call.ty()?) {
            ("isnan" | "isinf" | "isfinite", Type::I16X2) => {
                let holds = reader.library_call(stem, Type::I32X2, call.arguments)?;
                let holds = reader.resize(holds, Type::I1, Opcode::Uextend);
                reader.truth(holds, call)
            }
            (_, ty) => Ok(reader.library_call(stem, ty, call.arguments)?.into()),
        };
    }
    let function = reader.library_function(name)?;
    reader.emit_call(Opcode::Call, function, call.result, call.arguments)
}
