//! OpenCL's `convert_TYPE[_sat][_ROUNDING]`.

use super::{Builtin, Call, Kind};
use crate::Result;
use crate::ir::{Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::{Reader, unsupported};

pub fn find(name: &str) -> Option<Builtin> {
    name.starts_with("convert_").then(|| Builtin::new(convert))
}

fn convert(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], ty) = (call.exactly()?, call.ty()?);
    let (name, kind) = reader.decoded(call);
    let (to_signed, saturates) = (!name.starts_with("convert_u"), name.contains("_sat"));
    let rounding = match name.rsplit('_').next() {
        Some("rte") => Some(Opcode::Nearest),
        Some("rtz") => Some(Opcode::Trunc),
        Some("rtp") => Some(Opcode::Ceil),
        Some("rtn") => Some(Opcode::Floor),
        _ => None,
    };
    let from = reader.type_of(x);
    Ok(if ty.is_float() {
        let is_exact = from == ty || from.lane_bits() < ty.lane_bits();
        if !is_exact && rounding.is_some_and(|rounding| rounding != Opcode::Nearest) {
            return Err(unsupported("rounding to a float other than to the nearest"));
        }
        match kind {
            Kind::Float => reader.convert_float(x, ty),
            Kind::Signed => reader.emit(Opcode::FcvtFromSint, ty, &[x]),
            Kind::Unsigned => reader.emit(Opcode::FcvtFromUint, ty, &[x]),
        }
    } else if kind == Kind::Float {
        let opcode = match (to_signed, saturates) {
            (true, true) => Opcode::FcvtToSintSat,
            (true, false) => Opcode::FcvtToSint,
            (false, true) => Opcode::FcvtToUintSat,
            (false, false) => Opcode::FcvtToUint,
        };
        let rounded = rounding.map_or(x, |rounding| reader.apply(rounding, [x]));
        reader.emit(opcode, ty, &[rounded])
    } else if saturates {
        reader.saturate(x, kind == Kind::Signed, ty, to_signed)
    } else {
        reader.resize(x, ty, kind.pick(Opcode::Sextend, Opcode::Uextend, Opcode::Uextend))
    }
    .into())
}

impl Reader<'_> {
    /// The value of the integer type `ty`, of up to 64 bits, that is nearest to `x`.
    pub(super) fn saturate(
        &mut self,
        mut x: Value,
        signed: bool,
        ty: Type,
        to_signed: bool,
    ) -> Value {
        let from = self.type_of(x);
        let magnitude_bits = |ty: Type, signed: bool| ty.lane_bits().saturating_sub(signed.into());
        if magnitude_bits(from, signed) > magnitude_bits(ty, to_signed) {
            let most = self.constant(ty, ty.lane_mask() >> u32::from(to_signed));
            let most = self.resize(most, from, Opcode::Uextend);
            x = self.apply(if signed { Opcode::Smin } else { Opcode::Umin }, [x, most]);
        }
        if signed && !to_signed {
            x = self.apply_constant(Opcode::Smax, x, 0);
        } else if signed && from.lane_bits() > ty.lane_bits() {
            x = self.apply_constant(Opcode::Smax, x, !(ty.lane_mask() >> 1));
        }
        self.resize(x, ty, if signed { Opcode::Sextend } else { Opcode::Uextend })
    }
}
