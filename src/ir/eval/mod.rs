//! What pure operations compute in one lane. The constant folder and the interpreter share it.
//!
//! Values are bits, zero-extended from their type. Where the IR allows several results, this gives
//! the most exact: approximations are evaluated as the true function, `fmuladd` is fused, and
//! every computed NaN is the positive quiet one.

mod float;
mod format;
mod integer;
#[cfg(test)]
mod tests;

pub use format::{element_bits, float_element, from_f64, to_f64};
pub use integer::{mask, signed};

use super::{Attributes, Combine, Flags, Function, Opcode, Type, Value};

/// The settings that change floating-point results.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Mode {
    pub flush_f32_denormals: bool,
    /// Covers `f16` too.
    pub flush_f64_denormals: bool,
    /// An `f16` or 8-bit float that overflows becomes the greatest finite one.
    pub clamp_overflow: bool,
    /// 8-bit floats have no negative zero or infinity, and a bias that is one higher, as on gfx942.
    pub unsigned_zero_byte_floats: bool,
}

impl From<&Attributes> for Mode {
    fn from(attributes: &Attributes) -> Self {
        Self {
            flush_f32_denormals: attributes.flush_f32_denormals,
            flush_f64_denormals: attributes.flush_f64_denormals,
            clamp_overflow: attributes.clamp_overflow,
            unsigned_zero_byte_floats: false,
        }
    }
}

/// An instruction without its operands.
#[derive(Clone, Copy, Debug)]
pub struct Operation {
    pub opcode: Opcode,
    pub immediate: u64,
    pub flags: Flags,
    /// The lane type of the first operand.
    pub operand: Type,
    /// The lane type of the result.
    pub result: Type,
    pub mode: Mode,
}

/// Whether [`Operation::evaluate`] knows the opcode.
///
/// A lanewise opcode is evaluated one lane at a time. The others take and give whole values, with
/// the first lane of a vector in the lowest bits.
#[inline]
pub fn knows(opcode: Opcode) -> bool {
    use Opcode::*;
    match opcode {
        BytePermute | PackTruncated | FromByteFloat | ToByteFloats | Dot => true,
        SpaceCast => false,
        _ => opcode.is(super::Traits::LANEWISE),
    }
}

impl Operation {
    /// The operation of an instruction.
    #[inline]
    pub fn of(func: &Function, inst: Value, mode: Mode) -> Self {
        let data = &func[inst];
        let operand = func.operands(inst).first().map_or(Type::VOID, |&first| func[first].ty);
        Self {
            opcode: data.opcode,
            immediate: data.bits,
            flags: data.flags,
            operand: operand.lane(),
            result: data.ty.lane(),
            mode,
        }
    }

    /// The result, or `None` if it is unspecified or the opcode is not one that it [`knows`].
    /// Operands that the opcode does not have are ignored.
    #[inline]
    pub fn evaluate(&self, operands: [u128; 3]) -> Option<u128> {
        let [x, y, z] = operands;
        match self.opcode {
            Opcode::Select => Some(if x != 0 { y } else { z }),
            Opcode::Dot => Some(float::dot(self, operands)),
            _ if self.operand.is_float() || self.result.is_float() => {
                float::evaluate(self, operands)
            }
            _ => integer::evaluate(self, operands),
        }
    }
}

impl Combine {
    /// The instruction that computes it, if one alone does.
    pub fn opcode(self) -> Option<Opcode> {
        Some(match self {
            Self::Add => Opcode::Iadd,
            Self::Sub => Opcode::Isub,
            Self::Mul => Opcode::Imul,
            Self::And => Opcode::Band,
            Self::Or => Opcode::Bor,
            Self::Xor => Opcode::Bxor,
            Self::Smin => Opcode::Smin,
            Self::Smax => Opcode::Smax,
            Self::Umin => Opcode::Umin,
            Self::Umax => Opcode::Umax,
            Self::SubSat => Opcode::UsubSat,
            Self::Fadd => Opcode::Fadd,
            Self::Fsub => Opcode::Fsub,
            Self::Fmul => Opcode::Fmul,
            Self::Fmin => Opcode::Fmin,
            Self::Fmax => Opcode::Fmax,
            Self::Fminimum => Opcode::Fminimum,
            Self::Fmaximum => Opcode::Fmaximum,
            Self::Swap | Self::Nand | Self::Inc | Self::Dec | Self::SubCond => return None,
        })
    }
}

/// What an atomic operation leaves in memory, or one step of a reduction, for one lane of `ty`.
pub fn combine(how: Combine, ty: Type, mode: Mode, old: u128, value: u128) -> u128 {
    let lane = ty.lane();
    if let Some(opcode) = how.opcode() {
        let operation = Operation {
            opcode,
            immediate: 0,
            flags: Flags::NONE,
            operand: lane,
            result: lane,
            mode,
        };
        return operation.evaluate([old, value, 0]).unwrap_or(0);
    }
    match how {
        Combine::Nand => !(old & value) & mask(lane.bits()),
        Combine::Inc if old >= value => 0,
        Combine::Inc => old + 1,
        Combine::Dec if old != 0 && old <= value => old - 1,
        Combine::SubCond => old.checked_sub(value).unwrap_or(old),
        _ => value,
    }
}

/// The full value of a constant, whose instruction holds at most 64 bits.
#[inline]
pub fn widen_constant(ty: Type, bits: u64) -> u128 {
    if ty.bits() > 64 { bits as i64 as u128 & mask(ty.bits()) } else { bits.into() }
}

/// The bits of the constant that has this value, if there is one.
#[inline]
pub fn narrow_constant(ty: Type, value: u128) -> Option<u64> {
    (widen_constant(ty, value as u64) == value).then_some(value as u64)
}
