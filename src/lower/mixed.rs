//! Instructions that read or write part of a register: halves and 8-bit floats.

use super::Context;
use crate::ir::{ByteFloat, Opcode, Type, Value};
use crate::isa::{Field, Form, Inst, Kind, Op, Operand};

// The selections of sub-dword addressing. Bytes are 0 to 3.
const HIGH_HALF: u32 = 5;
const WHOLE_DWORD: u32 = 6;

/// A source of `v_fma_mix_f32`: whether it is a half, and then whether it is the high one.
pub type MixSource = (Operand, Option<bool>);

/// 1.0, and the -0.0 that changes no sum.
pub const MIX_ONE: MixSource = (Operand::literal(0x3c00), Some(false));
pub const MIX_ZERO: MixSource = (Operand { modifiers: Operand::NEG, ..Operand::literal(0) }, None);

impl Context<'_> {
    /// The half that an `f32` was widened from.
    fn widened_half(&self, value: Value) -> Option<Value> {
        let is_widened = self.func[value].opcode == Opcode::Fpromote && !self.is_scalar(value);
        is_widened.then(|| self.func.operands(value)[0]).filter(|&x| self.func[x].ty == Type::F16)
    }

    /// Whether `v_fma_mix_f32` saves a conversion, and needs no constant to be moved instead.
    pub(super) fn gains_by_mixing(&self, sources: [Value; 3]) -> bool {
        Op::VFmaMixF32.exists_on(self.target)
            && sources.iter().any(|&x| self.widened_half(x).is_some() && self.is_absorbable(x))
            && sources.iter().all(|&x| self.func.constant(x).is_none())
    }

    pub(super) fn mix_source(&mut self, value: Value) -> MixSource {
        match self.widened_half(value).map(|half| self.narrow_source(half)) {
            Some((dword, byte @ (0 | 2))) => (self.in_any_register(dword), Some(byte == 2)),
            _ => {
                let location = self.location(value);
                (self.in_any_register(location), None)
            }
        }
    }

    fn in_any_register(&mut self, location: Operand) -> Operand {
        if location.is_virtual() {
            location
        } else {
            self.in_registers(location, Kind::VirtualSgpr)
        }
    }

    pub(super) fn emit_mix(&mut self, sources: [MixSource; 3]) -> Operand {
        let bits = |test: fn(Option<bool>) -> bool| {
            sources.iter().rev().fold(0, |all, source| all << 1 | u32::from(test(source.1)))
        };
        let inst = self.build(Op::VFmaMixF32, &[], &sources.map(|source| source.0));
        let inst = inst.with(Field::OP_SEL_HI, bits(|half| half.is_some()));
        self.finish(inst.with(Field::OP_SEL, bits(|half| half == Some(true))))
    }

    pub(super) fn high_half_source(&mut self, value: Value) -> Option<Operand> {
        let op = Op::VCvtF32F16;
        let can_select = op.has_op_sel(self.target) || op.has_form(Form::Sdwa, self.target);
        let (dword, byte) = self.narrow_source(value);
        (can_select && byte == 2 && dword.is_vector()).then_some(dword)
    }

    pub(super) fn emit_from_high_half(&mut self, op: Op, source: Operand) -> Operand {
        let inst = self.build(op, &[], &[source]);
        self.finish(if op.has_op_sel(self.target) {
            inst.with(Field::OP_SEL, 1)
        } else {
            selecting(inst, HIGH_HALF)
        })
    }

    pub(super) fn lower_byte_float(&mut self, op: Op, how: ByteFloat, bytes: Operand) -> Operand {
        // gfx942 converts correctly only in this form.
        if op.has_form(Form::Sdwa, self.target) {
            let bytes = self.in_registers(bytes, Kind::VirtualVgpr);
            let inst = self.build(op, &[], &[bytes]);
            return self.finish(selecting(inst, how.position.into()));
        }
        let byte = self.shift_down(bytes, 8 * u32::from(how.position));
        self.emit(op, &[byte])
    }

    pub(super) fn lower_to_bytes(
        &mut self,
        op: Op,
        how: ByteFloat,
        [x, y, old]: [Operand; 3],
    ) -> Operand {
        let result = self.fresh_copy(old, Kind::VirtualVgpr);
        let inst = self.build(op, &[result], &[x, y]);
        self.finish(inst.with(Field::OP_SEL, u32::from(how.position & 1) << 3))
    }
}

/// The instruction with part of its one source selected.
fn selecting(inst: Inst, part: u32) -> Inst {
    Inst { form: Form::Sdwa, ..inst }.with(Field::SRC0_SEL, part).with(Field::DST_SEL, WHOLE_DWORD)
}
