//! Instructions that read or write part of a register: halves and 8-bit floats.

use super::Context;
use super::fold::with_selections;
use crate::ir::{ByteFloat, Opcode, Type, Value};
use crate::isa::{Field, Flags, Form, Inst, Kind, Op, Operand};
use crate::target::Features;

// Modifiers that say which lane of a packed source feeds which, until they become `op_sel` bits.
const LOW_FROM_HIGH: u8 = 16;
pub const HIGH_FROM_LOW: u8 = 32;

/// A source of `v_fma_mix_f32`: whether it is a half, and then whether it is the high one.
pub type MixSource = (Operand, Option<bool>);

/// 1.0, -1.0, and the -0.0 that changes no sum.
pub const MIX_ONE: MixSource = (Operand::literal(0x3c00), Some(false));
pub const MIX_MINUS_ONE: MixSource = (Operand::literal(0xbc00), Some(false));
pub const MIX_ZERO: MixSource = (Operand { modifiers: Operand::NEG, ..Operand::literal(0) }, None);

impl Context<'_> {
    /// The value without its change of sign, and the modifier that makes that.
    fn without_sign(&self, value: Value) -> (Value, u8) {
        match self.func[value].opcode {
            Opcode::Fneg => (self.func.operands(value)[0], Operand::NEG),
            Opcode::Fabs => (self.func.operands(value)[0], Operand::ABS),
            _ => (value, 0),
        }
    }

    /// The half that an `f32` was widened from.
    fn widened_half(&self, value: Value) -> Option<Value> {
        let is_widened = self.func[value].opcode == Opcode::Fpromote && !self.is_scalar(value);
        is_widened.then(|| self.func.operands(value)[0]).filter(|&x| self.func[x].ty == Type::F16)
    }

    /// Whether `v_fma_mix_f32` saves a conversion, and needs no constant to be moved instead.
    /// Where plain instructions issue in pairs, a conversion that many of them share is better.
    pub(super) fn gains_by_mixing(&self, sources: [Value; 3]) -> bool {
        let sources = sources.map(|source| self.without_sign(source).0);
        let is_saved = |&x: &Value| {
            let (info, uses_here) = (self.flow.value(x), sources.iter().filter(|&&y| y == x));
            let is_last = usize::from(info.uses) <= uses_here.count();
            info.position == self.position && (is_last || !self.target.has(Features::DUAL_ISSUE))
        };
        sources.iter().filter(|&&x| self.widened_half(x).is_some()).any(is_saved)
            && Op::VFmaMixF32.exists_on(self.target)
            && sources.iter().all(|&x| self.func.constant(x).is_none())
    }

    pub(super) fn mix_source(&mut self, value: Value) -> MixSource {
        let (value, modifiers) = self.without_sign(value);
        let (dword, half) = match self.widened_half(value).map(|half| self.narrow_source(half)) {
            Some((dword, byte @ (0 | 2))) => (dword, Some(byte == 2)),
            _ => (self.location(value), None),
        };
        (Operand { modifiers, ..self.in_any_register(dword) }, half)
    }

    fn in_any_register(&mut self, location: Operand) -> Operand {
        if location.is_virtual() {
            location
        } else {
            self.in_registers(location, Kind::VirtualSgpr)
        }
    }

    /// Emits `v_fma_mix_f32`, or `v_fma_mixlo_f16`, whose other half is then unspecified.
    pub(super) fn emit_mix(&mut self, op: Op, sources: [MixSource; 3]) -> Operand {
        let bits = |test: fn(Option<bool>) -> bool| {
            sources.iter().rev().fold(0, |all, source| all << 1 | u32::from(test(source.1)))
        };
        let result = self.new_register(Kind::VirtualVgpr, 1);
        if op.has(Flags::READS_DESTINATION) {
            self.push(Inst::new(Op::PUndef, &[result]));
        }
        let inst = self.build(op, &[result], &sources.map(|source| source.0));
        let inst = inst.with(Field::OP_SEL_HI, bits(|half| half.is_some()));
        self.finish(inst.with(Field::OP_SEL, bits(|half| half == Some(true))))
    }

    /// A packed source, which reads its lanes in place if they lie in one register or pair.
    pub(super) fn packed_source(&mut self, value: Value) -> Operand {
        let location = self.location(value);
        let (Opcode::Vector, &[low, high]) = (self.func[value].opcode, self.func.operands(value))
        else {
            return location;
        };
        let in_place = if location.dwords == 1 {
            let [(dword, low), (other, high)] = [low, high].map(|lane| self.narrow_source(lane));
            let is_aligned = (low | high) % 2 == 0;
            (dword == other && dword.is_virtual() && is_aligned).then_some((
                dword,
                low / 2,
                high / 2,
            ))
        } else {
            self.pair_around(self.part(location, 0), self.part(location, 1))
        };
        in_place.map_or(location, |(source, low, high)| {
            let modifiers = (low as u8 * LOW_FROM_HIGH) | ((1 - high as u8) * HIGH_FROM_LOW);
            Operand { modifiers, ..source }
        })
    }

    /// An aligned pair that holds both dwords, and where in it they are.
    fn pair_around(&mut self, low: Operand, high: Operand) -> Option<(Operand, u32, u32)> {
        if !shares_register(low, high) {
            return None;
        }
        if low.is_virtual() && low.first | 1 < self.code.registers[low.value as usize].dwords {
            let pair = Operand { first: low.first & !1, dwords: 2, ..low };
            return Some((pair, u32::from(low.first & 1), u32::from(high.first & 1)));
        }
        Some((self.scatter(&[low, Operand::new(Kind::None, 0, 1)]), 0, 0))
    }

    pub(super) fn lower_byte_float(&mut self, op: Op, how: ByteFloat, bytes: Operand) -> Operand {
        // gfx942 converts correctly only in this form.
        if op.has_form(Form::Sdwa, self.target) {
            let bytes = self.in_registers(bytes, Kind::VirtualVgpr);
            let inst = self.build(op, &[], &[bytes]);
            return self.finish(with_selections(inst).with(Field::SRC0_SEL, how.position.into()));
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

/// Whether two dwords are one, or the halves of an aligned pair.
pub fn shares_register(x: Operand, y: Operand) -> bool {
    let pair = |dword: Operand| Operand { first: dword.first & !1, ..dword };
    pair(x) == pair(y) && (x.is_virtual() || x.kind == Kind::Literal)
}

/// Turns the modifiers of [`Context::packed_source`] into fields.
pub fn apply_swizzles(inst: &mut Inst) {
    let (mut low, mut high) = (0, Field::OP_SEL_HI.max());
    for (order, source) in inst.sources_mut().iter_mut().enumerate() {
        low |= u32::from(source.modifiers & LOW_FROM_HIGH != 0) << order;
        high ^= u32::from(source.modifiers & HIGH_FROM_LOW != 0) << order;
        source.modifiers &= !(LOW_FROM_HIGH | HIGH_FROM_LOW);
    }
    *inst = inst.with(Field::OP_SEL, low).with(Field::OP_SEL_HI, high);
}
