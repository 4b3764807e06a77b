//! Picks the expansion for an instruction, and implements the terms of `isle/legalize/`.

use super::emit::{Emit, Values};
use crate::Error;
use crate::ir::patterns::type_constants::*;
use crate::ir::*;
use crate::isa::Op;
use crate::object::Hidden;
use crate::opt::Simplifier;

use generated::Context;

#[allow(
    clippy::all,
    unused,
    unreachable_patterns,
    irrefutable_let_patterns,
    reason = "generated code"
)]
mod generated {
    extern crate alloc;
    include!(concat!(env!("OUT_DIR"), "/legalize.rs"));
}

/// Builds through the simplifier, which expands what it is given in turn.
pub(super) struct Expander<'s, 'f>(pub &'s mut Simplifier<'f>);

impl Emit for Expander<'_, '_> {
    #[inline]
    fn func(&self) -> &Function {
        self.0.func()
    }

    fn constant(&mut self, ty: Type, bits: u64) -> Value {
        self.0.constant(ty, bits)
    }

    fn undef(&mut self, ty: Type) -> Value {
        self.0.undef(ty)
    }

    fn flagged(&mut self, op: Opcode, ty: Type, bits: u64, of: &[Value], flags: Flags) -> Value {
        self.0.build(op, ty, bits, of, flags)
    }
}

impl Expander<'_, '_> {
    #[inline]
    pub(super) fn exists(&self, op: Op) -> bool {
        op.exists_on(self.0.target())
    }

    /// What replaces the instruction, unless it is legal.
    #[inline]
    pub(super) fn expand(&mut self, inst: Value) -> Option<Value> {
        use Opcode::*;
        let InstData { opcode, ty, .. } = self.func()[inst];
        if !opcode.is(Traits::LANEWISE) {
            return match opcode {
                Load | Store => self.expand_access(inst),
                Bitcast => self.expand_bitcast(inst),
                ExtractLane => self.expand_extract(inst),
                InsertLane => Some(self.expand_insert(inst)),
                ReduceLanes => Some(self.expand_reduction(inst)),
                Dot => self.expand_dot(inst),
                BytePermute => generated::constructor_expand_integer(self, inst),
                WorkgroupSize | WorkgroupCount | LaneId | WaveSize | ReadFirstLane | ReadLane
                | WriteLane | Dpp | Dpp8 | Permlane16 | Permlane64 => self.expand_wave(inst),
                _ => None,
            };
        }
        if ty.is_vector() {
            return self.expand_lanewise(inst);
        }
        match (opcode, self.ty(self.func().operands(inst)[0])) {
            (Select | PtrAdd | SpaceCast | Fneg | Fabs | Fcopysign, _) => None,
            (
                Uextend | Sextend | Ireduce | Fpromote | Fdemote | FcvtToSint | FcvtToUint
                | FcvtToSintSat | FcvtToUintSat | FcvtFromSint | FcvtFromUint,
                _,
            ) => generated::constructor_expand_conversion(self, inst),
            (_, I32 | I64 | I128) => generated::constructor_expand_integer(self, inst),
            (Smin | Smax | Umin | Umax | Ishl | Ushr | Sshr, I16) if self.exists(Op::VMaxI16) => {
                None
            }
            (_, F32 | F64) => generated::constructor_expand_float(self, inst),
            (_, F16) if self.exists(Op::VAddF16) => generated::constructor_expand_float(self, inst),
            (_, F16 | BF16) => generated::constructor_expand_emulated(self, inst),
            (_, operand) => {
                let wide = self.held_in(operand)?;
                generated::constructor_expand_narrow(self, wide, inst)
            }
        }
    }

    /// The low (0) or high (1) half of an `i64` or `i128`.
    fn half(&mut self, x: Value, index: u32) -> Value {
        let ty = self.ty(x);
        let pair = if ty == I64 { I32X2 } else { I64X2 };
        if let Some(bits) = self.func().constant(x) {
            let half = eval::widen_constant(ty, bits) >> (index * pair.lane_bits());
            return self.constant(pair.lane(), half as u64);
        }
        let source = self.func().operands(x).first().copied();
        match source.filter(|&it| self.func()[x].opcode == Opcode::Bitcast && self.ty(it) == pair) {
            Some(halves) => self.lane(halves, index),
            // Known bits pass through shifts.
            None if ty == I64 => {
                let moved = if index == 0 { x } else { self.binary_constant(Opcode::Ushr, x, 32) };
                self.resize(I32, moved)
            }
            None => {
                let halves = self.bitcast(pair, x);
                self.lane(halves, index)
            }
        }
    }

    fn expand_wave(&mut self, inst: Value) -> Option<Value> {
        let InstData { opcode, ty, bits, .. } = self.func()[inst];
        let lanes = self.0.target().wave_size();
        match opcode {
            Opcode::WaveSize => Some(self.count(I32, lanes)),
            Opcode::LaneId => {
                let (all, zero) = (self.int(I32, -1), self.int(I32, 0));
                let low = self.op(Opcode::CountLanesLow, I32, &[all, zero]);
                Some(if lanes == 32 {
                    low
                } else {
                    self.op(Opcode::CountLanesHigh, I32, &[all, low])
                })
            }
            Opcode::WorkgroupSize => Some(match self.func().attributes.workgroup_size {
                Some(size) => self.count(I32, size[bits as usize]),
                None => self.hidden_argument(GROUP_SIZES[bits as usize]),
            }),
            Opcode::WorkgroupCount => Some(self.hidden_argument(GROUP_COUNTS[bits as usize])),
            // Booleans are lane masks, which these instructions cannot move.
            _ if ty.lane() == I1 => {
                let wide = ty.with_lane(I32);
                let operands: Values = (Values::from_slice(self.func().operands(inst)).into_iter())
                    .map(|x| if self.ty(x) == ty { self.resize(wide, x) } else { x })
                    .collect();
                let moved = self.with(opcode, wide, bits, &operands);
                Some(self.resize(ty, moved))
            }
            _ => None,
        }
    }

    /// Reads a whole dword, as the scalar unit of most targets can read no less.
    fn hidden_argument(&mut self, argument: Hidden) -> Value {
        let block = self.op(Opcode::HiddenArgumentsAddr, Type::PTR_CONSTANT, &[]);
        let offset = argument.offset() as i32 & !3;
        let access = Access { offset, align: 2, invariant: true, ..Access::default() };
        let word = self.with(Opcode::Load, I32, access, &[block]);
        let moved = self.binary_constant(Opcode::Ushr, word, (argument.offset() % 4 * 8).into());
        self.binary_constant(Opcode::Band, moved, eval::mask(argument.size() * 8) as u64)
    }
}

const GROUP_SIZES: [Hidden; 3] = [Hidden::GroupSizeX, Hidden::GroupSizeY, Hidden::GroupSizeZ];
const GROUP_COUNTS: [Hidden; 3] = [Hidden::BlockCountX, Hidden::BlockCountY, Hidden::BlockCountZ];

impl Context for Expander<'_, '_> {
    prelude_methods!();

    fn build0(&mut self, op: &Opcode, ty: Type, bits: u64) -> Value {
        self.with(*op, ty, bits, &[])
    }

    fn build1(&mut self, op: &Opcode, ty: Type, bits: u64, x: Value) -> Value {
        self.with(*op, ty, bits, &[x])
    }

    fn build2(&mut self, op: &Opcode, ty: Type, bits: u64, x: Value, y: Value) -> Value {
        self.with(*op, ty, bits, &[x, y])
    }

    fn build3(&mut self, op: &Opcode, ty: Type, bits: u64, x: Value, y: Value, z: Value) -> Value {
        self.with(*op, ty, bits, &[x, y, z])
    }

    fn has(&mut self, op: &Op) -> bool {
        self.exists(*op)
    }

    fn flushes_f32(&mut self) -> bool {
        self.func().attributes.flush_f32_denormals
    }

    fn unsupported(&mut self, inst: Value) -> Value {
        let InstData { opcode, ty, .. } = self.func()[inst];
        let name = opcode.info().name;
        let error = Error::new(format!("`{name}` has no form for `{ty}`"));
        self.0.refuse(error.with_help(format!("call the math library's `__ocml_{name}_{ty}`")));
        self.undef(ty)
    }

    fn may_vary(&mut self, x: Value) -> bool {
        self.0.may_vary(x)
    }

    fn fits_unsigned(&mut self, x: Value, bits: u32) -> bool {
        match self.ty(x) {
            I128 => {
                bits == 64 && {
                    let top = self.half(x, 1);
                    self.func().constant(top) == Some(0)
                }
            }
            ty => (!self.0.facts().known_zeros(x) & ty.lane_mask()) >> bits == 0,
        }
    }

    fn fits_signed(&mut self, x: Value, bits: u32) -> bool {
        self.ty(x) != I128 && self.ty(x).bits() - self.0.facts().sign_bits(x) < bits
    }

    fn relaxed(&mut self, inst: Value) -> Option<()> {
        self.func()[inst].flags.contains(Flags::RELAXED).then_some(())
    }

    fn no_nan(&mut self, inst: Value) -> Option<()> {
        self.func()[inst].flags.contains(Flags::NO_NAN).then_some(())
    }

    fn double_word(&mut self, ty: Type) -> Option<Type> {
        match ty {
            I64 => Some(I32),
            I128 => Some(I64),
            _ => None,
        }
    }

    fn held_in(&mut self, ty: Type) -> Option<Type> {
        Type::int(ty.bits().next_power_of_two().max(32)).filter(|&wide| ty.is_int() && wide != ty)
    }

    fn over_64_bits(&mut self, ty: Type) -> Option<()> {
        (ty.bits() > 64).then_some(())
    }

    fn short_float(&mut self, ty: Type) -> Option<()> {
        (ty == F16 || ty == BF16).then_some(())
    }

    fn minus(&mut self, x: u32, y: u32) -> u32 {
        x - y
    }

    fn at_most(&mut self, x: u32, y: u32) -> bool {
        x <= y
    }

    fn is_power_of_two(&mut self, x: u32) -> bool {
        x.is_power_of_two()
    }

    fn int(&mut self, ty: Type, value: i64) -> Value {
        self.constant(ty, value as u64)
    }

    fn count(&mut self, ty: Type, value: u32) -> Value {
        self.constant(ty, value.into())
    }

    fn ones(&mut self, ty: Type, count: u32) -> Value {
        let bits = (1u128 << count) - 1;
        if let Some(bits) = eval::narrow_constant(ty, bits) {
            return self.constant(ty, bits);
        }
        let [low, high] = [bits, bits >> 64].map(|half| self.constant(I64, half as u64));
        self.join(low, high)
    }

    fn float(&mut self, ty: Type, significand: i64, exponent: i32) -> Value {
        self.float_constant(ty, libm::ldexp(significand as f64, exponent))
    }

    fn power_of_two(&mut self, ty: Type, exponent: u32) -> Value {
        self.float(ty, 1, exponent as i32)
    }

    fn inverse_power_of_two(&mut self, ty: Type, exponent: u32) -> Value {
        self.float(ty, 1, -(exponent as i32))
    }

    fn nan(&mut self, ty: Type) -> Value {
        self.float_constant(ty, f64::NAN)
    }

    fn to_width(&mut self, ty: Type, x: Value) -> Value {
        self.resize(ty, x)
    }

    fn low(&mut self, x: Value) -> Value {
        self.half(x, 0)
    }

    fn high(&mut self, x: Value) -> Value {
        self.half(x, 1)
    }

    fn join(&mut self, low: Value, high: Value) -> Value {
        let halves = self.vector(&[low, high]);
        self.bitcast(if self.ty(low) == I32 { I64 } else { I128 }, halves)
    }

    fn in_f32(&mut self, inst: Value) -> Value {
        let InstData { opcode, ty, bits, flags, .. } = self.func()[inst];
        let operands: Values = (Values::from_slice(self.func().operands(inst)).into_iter())
            .map(|x| if self.ty(x).is_float() { self.op(Opcode::Fpromote, F32, &[x]) } else { x })
            .collect();
        if !ty.is_float() {
            return self.flagged(opcode, ty, bits, &operands, flags);
        }
        let result = self.flagged(opcode, F32, bits, &operands, flags);
        self.flagged(Opcode::Fdemote, ty, 0, &[result], flags.common(Flags::NO_NAN))
    }
}
