//! Shapes that a pass of the optimiser looks for, and that other statements seldom make by chance.

use super::{Generator, Reader, Shared};
use crate::ir::{Access, Opcode, SlotData, Type, Value};
use crate::legalize::emit::{Emit, Values};

use Opcode::*;

impl Generator<'_, '_> {
    /// A row of branches that each skip some loads, with a little work between them.
    pub(super) fn guarded_loads(&mut self) {
        let ty = self.type_where(|ty| ty.bits().is_multiple_of(8) && ty.bits() <= 128, Type::I32);
        let mut condition = self.value(Type::I1);
        for _ in 0..self.choices.between(2, 5) {
            if self.choices.percent(50) {
                condition = self.value(Type::I1);
            }
            let loaded = self.guarded(condition, ty);
            loaded.into_iter().for_each(|value| self.offer_loaded(value));
            match self.choices.between(0, 5) {
                0 => self.access(),
                1..=3 => self.operation(),
                _ => {}
            }
        }
    }

    /// Neighbouring elements where a condition holds, and mostly zeros elsewhere.
    fn guarded(&mut self, condition: Value, ty: Type) -> Values {
        let count = self.choices.pick(&[1, 1, 2, 4]);
        let (address, mut access) = self.place(count * ty.bytes(), 1 << Access::of(ty).align);
        let given = match ty {
            Type::F16 if self.choices.percent(50) => Type::F32,
            Type::I32 if self.choices.percent(20) => Type::I16,
            _ => ty,
        };
        let otherwise =
            if self.choices.percent(70) { self.constant(given, 0) } else { self.operand(given) };
        let (arm, join) = (self.plain_edge(), self.func_mut().make_block());
        let skip = self.func_mut().make_edge(join, &vec![otherwise; count as usize]);
        self.terminate(Brif, &[condition], &[arm, skip]);
        self.frame.block = arm.target;
        let mut values = Values::new();
        for _ in 0..count {
            let loaded = match self.choices.percent(30) {
                true => self.unknown(ty),
                false => self.with(Load, ty, access, &[address]),
            };
            let conversion = if ty.is_float() { Fpromote } else { Ireduce };
            values.push(if given == ty { loaded } else { self.op(conversion, given, &[loaded]) });
            access.offset += ty.bytes() as i32;
            access.align = access.align.min(ty.bytes().trailing_zeros() as u8);
        }
        let onward = self.func_mut().make_edge(join, &values);
        self.terminate(Jump, &[], &[onward]);
        self.frame.block = join;
        (0..count).map(|_| self.func_mut().append_param(join, given)).collect()
    }

    /// The same steps on two scalars side by side, which one packed instruction could take.
    pub(super) fn twins(&mut self) {
        // A denormal on the way may or may not be flushed.
        let kinds = if self.attributes.flush_f32_denormals { 1 } else { 4 };
        let lane = self.choices.pick(&[Type::I16, Type::F16, Type::F16, Type::F32][..kinds]);
        let opcodes: &[Opcode] = match lane {
            Type::I16 => &[Iadd, Isub, Imul, Smin, Umax, Ishl, Sshr, UaddSat],
            _ => &[Fadd, Fadd, Fsub, Fmul, Fmul, Fma, Fmin, Fneg],
        };
        let mut made = vec![self.twin_leaves(lane)];
        for _ in 0..self.choices.between(1, 5) {
            let opcode = self.choices.pick(opcodes);
            let mut operands = vec![made[made.len() - 1]];
            for _ in 1..opcode.info().operands.len() {
                let is_new = self.choices.percent(70);
                operands.push(if is_new {
                    self.twin_leaves(lane)
                } else {
                    self.choices.pick(&made)
                });
            }
            let mut results = operands[0];
            for side in 0..2 {
                let mut own: Values = operands.iter().map(|pair| pair[side]).collect();
                match self.choices.between(0, 11) {
                    0 | 1 => own.reverse(),
                    // One of the two needs the other.
                    2 => own[0] = results[0],
                    3 => self.observe(results[0]),
                    _ => {}
                }
                self.guard(opcode, &mut own);
                results[side] = self.op(opcode, lane, &own);
            }
            made.push(results);
        }
        let mut last = made[made.len() - 1];
        last.rotate_left(self.choices.percent(20).into());
        let pair = self.vector(&last);
        self.offer(pair);
    }

    /// Mostly the lanes of a vector, in any order.
    fn twin_leaves(&mut self, lane: Type) -> [Value; 2] {
        let lanes = self.choices.pick(&[2, 2, 4]);
        let ty = lane.by(lanes).unwrap_or(lane);
        let vector = match self.choices.between(0, 5) {
            0 => return [self.operand(lane), self.operand(lane)],
            1 => return [self.operand(lane); 2],
            2 => self.value(ty),
            _ => self.table_load(ty, Reader::Lane),
        };
        let (first, any) = (self.choices.between(0, lanes - 1), self.choices.between(0, lanes - 1));
        let indices = if self.choices.percent(70) { [first & !1, first | 1] } else { [first, any] };
        indices.map(|index| self.lane(vector, index))
    }

    /// A load or a store in a small private array of one type, which may become registers.
    pub(super) fn array_access(&mut self) {
        let fits = |ty: Type| matches!(ty.bits(), 16 | 32 | 64) && ty.lane_bits() >= 8;
        let ty = self.palette.iter().copied().find(|&ty| fits(ty)).unwrap_or(Type::I32);
        let (length, size) = ([2, 3, 4, 8, 16][self.program.seed as usize % 5], ty.bytes());
        let array = self.shared(Shared::Array, |this| {
            let slot = SlotData { bytes: length * size, align: Access::of(ty).align };
            let slot = this.func_mut().stack_slots.push(slot);
            let array = this.with(StackAddr, Type::PTR_PRIVATE, slot, &[]);
            for index in 0..length {
                let value = this.literal(ty);
                let (value, offset) = (this.shown(value), (index * size) as i32);
                this.with(Store, Type::VOID, Access { offset, ..Access::of(ty) }, &[value, array]);
            }
            array
        });
        let (mut address, mut room) = (array, length - 1);
        if self.choices.percent(self.uniformity.max(30) - 5) {
            let limit = 1 << self.choices.between(1, length.ilog2());
            let index = self.index(limit);
            (address, room) = (self.element(array, index, size), length - limit);
        }
        let offset = (self.choices.between(0, room) * size) as i32;
        let access = Access { offset, ..Access::of(ty) };
        if self.choices.percent(50) {
            let value = self.stored_value(ty);
            let store = self.with(Store, Type::VOID, access, &[value, address]);
            self.optional(store);
        } else {
            let ty = if self.choices.percent(15) { ty.lane().as_int() } else { ty };
            let loaded = self.with(Load, ty, access, &[address]);
            self.offer_loaded(loaded);
        }
    }
}
