//! Conversions that saturate, or that round in a chosen direction.

use super::{Builtin, Call, Kind};
use crate::Result;
use crate::ir::{FloatCC, IntCC, Opcode, Type, Value};
use crate::llvm::Reader;
use crate::llvm::body::Local;

pub fn find(name: &str) -> Option<Builtin> {
    if let Some(rest) = name.strip_prefix("__ocml_cvt") {
        let convert = Builtin::new(|reader, call| {
            let ([x], ty, signed) = (call.exactly()?, call.ty()?, call.immediate());
            Ok(reader.round_to_float(x, signed, ty, call.builtin.opcode).into())
        });
        return Some(convert.of(rounding(rest.split('_').next()?)?).with(rest.contains("_s")));
    }
    name.starts_with("convert_").then(|| Builtin::new(convert))
}

/// The direction that ends a name, as the instruction that rounds to whole numbers that way.
pub fn rounding(name: &str) -> Option<Opcode> {
    Some(match name.rsplit(['_', '.']).next()? {
        "rte" | "tonearest" => Opcode::Nearest,
        "rtz" | "towardzero" => Opcode::Trunc,
        "rtp" | "upward" => Opcode::Ceil,
        "rtn" | "downward" => Opcode::Floor,
        _ => return None,
    })
}

/// OpenCL's `convert_TYPE[_sat][_ROUNDING]`.
fn convert(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x], ty) = (call.exactly()?, call.ty()?);
    let (name, kind) = reader.decoded(call);
    let (to_signed, saturates) = (!name.starts_with("convert_u"), name.contains("_sat"));
    let rounding = rounding(name);
    Ok(if ty.is_float() {
        reader.round_to_float(x, kind == Kind::Signed, ty, rounding.unwrap_or(Opcode::Nearest))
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
    /// A float or an integer as a `ty`, rounded in a direction that [`rounding`] gave.
    pub(in crate::llvm::builtins) fn round_to_float(
        &mut self,
        x: Value,
        signed: bool,
        ty: Type,
        direction: Opcode,
    ) -> Value {
        let from = self.type_of(x);
        let nearest = match (from.is_float(), signed) {
            (true, _) => self.convert_float(x, ty),
            (false, true) => self.emit(Opcode::FcvtFromSint, ty, &[x]),
            (false, false) => self.emit(Opcode::FcvtFromUint, ty, &[x]),
        };
        if direction == Opcode::Nearest || from == ty || from.lane_bits() < ty.lane_bits() {
            return nearest;
        }
        // The answer is the nearest float or its neighbour, whose bits differ by one.
        let size = self.apply(Opcode::Fabs, [nearest]);
        let [is_short, is_over] = if from.is_float() {
            let (wanted, got) = (self.apply(Opcode::Fabs, [x]), self.convert_float(size, from));
            [FloatCC::Olt, FloatCC::Ogt].map(|test| self.compare_floats(test, got, wanted))
        } else {
            let wanted = if signed { self.apply(Opcode::Iabs, [x]) } else { x };
            let got = self.emit(Opcode::FcvtToUintSat, from, &[size]);
            let limit = self.float_constant(ty, libm::ldexp(1.0, from.lane_bits() as i32));
            let saturated = self.compare_floats(FloatCC::Oge, size, limit);
            let [is_short, is_over] =
                [IntCC::Ult, IntCC::Ugt].map(|test| self.compare(test, got, wanted));
            [is_short, self.apply(Opcode::Bor, [is_over, saturated])]
        };
        let bits = self.bitcast(nearest, ty.as_int());
        let mut step = self.resize(is_over, ty.as_int(), Opcode::Sextend);
        if direction != Opcode::Trunc {
            let side = if direction == Opcode::Ceil { IntCC::Sge } else { IntCC::Slt };
            let zero = self.constant(ty.as_int(), 0);
            let rounds_away = self.compare(side, bits, zero);
            let growth = self.resize(is_short, ty.as_int(), Opcode::Uextend);
            step = self.select(rounds_away, growth, step);
        }
        let stepped = self.apply(Opcode::Iadd, [bits, step]);
        self.bitcast(stepped, ty)
    }

    /// The value of the integer type `ty`, of up to 64 bits, that is nearest to `x`.
    pub(in crate::llvm::builtins) fn saturate(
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
