//! The pool of values, and the guards that make what is done with them deterministic.

use super::choices::FLOATS;
use super::{Entry, Frame, Generator, Reader, Shared, Statement};
use crate::ir::{
    Access, AddressSpace, FloatCC, Global, GlobalData, IntCC, Opcode, Type, Value, eval,
};
use crate::legalize::emit::{Emit, Values};

/// The most positions in a table that the lanes of one load read. A prime sets rows of lanes apart.
const POSITIONS: u32 = 13;
/// The distances from those at which a load may start.
const STARTS: u32 = 6;

impl Generator<'_, '_> {
    pub(super) fn usual_type(&mut self) -> Type {
        if self.choices.percent(10) {
            self.choices.any_type()
        } else {
            self.choices.pick(&self.palette)
        }
    }

    /// Mostly a type of the palette, if one is acceptable.
    pub(super) fn type_where(&mut self, accept: impl Fn(Type) -> bool, otherwise: Type) -> Type {
        let usual: Vec<_> = self.palette.iter().copied().filter(|&ty| accept(ty)).collect();
        if !usual.is_empty() && self.choices.percent(85) {
            return self.choices.pick(&usual);
        }
        (0..16).map(|_| self.choices.any_type()).find(|&ty| accept(ty)).unwrap_or(otherwise)
    }

    pub(super) fn float_type(&mut self) -> Type {
        let otherwise = self.choices.pick(&FLOATS);
        self.type_where(Type::is_float, otherwise)
    }

    /// Adds a value to the pool.
    pub(super) fn offer(&mut self, mut value: Value) -> Value {
        let ty = self.ty(value);
        if ty.is_float() && self.attributes.flush_f32_denormals {
            // Flushing is allowed but not promised, so nothing near a denormal is kept.
            let (least, zero) = (self.float_constant(ty, 0.001), self.constant(ty, 0));
            let magnitude = self.op(Opcode::Fabs, ty, &[value]);
            let tiny = self.compare_floats(FloatCC::Olt, magnitude, least);
            value = self.select(tiny, zero, value);
        }
        self.frame.pool.push(Entry { value, used: false });
        if !ty.is_ptr() {
            self.program.replaceable.push((self.frame.id, value));
        }
        value
    }

    /// Adds a value whose bits did not come from floats of its type.
    pub(super) fn offer_bits(&mut self, value: Value) -> Value {
        let quiet = self.replace_nan(value, f64::NAN);
        self.offer(quiet)
    }

    /// Some value of the type, often a recent one.
    pub(super) fn value(&mut self, ty: Type) -> Value {
        let pool = &self.frame.pool;
        let fitting: Vec<_> =
            (0..pool.len()).rev().filter(|&at| self.ty(pool[at].value) == ty).collect();
        let index = if fitting.is_empty() || self.choices.percent(15) {
            self.fresh(ty);
            self.frame.pool.len() - 1
        } else {
            let reach = self.choices.pick(&[1, 3, usize::MAX]).min(fitting.len());
            self.choices.pick(&fitting[..reach])
        };
        self.frame.pool[index].used = true;
        self.frame.pool[index].value
    }

    /// A value or a constant.
    pub(super) fn operand(&mut self, ty: Type) -> Value {
        if !ty.is_ptr() && self.choices.percent(20) { self.literal(ty) } else { self.value(ty) }
    }

    pub(super) fn literal(&mut self, ty: Type) -> Value {
        let lane = |this: &mut Self| {
            let mut bits = this.choices.edge_value(ty.lane());
            if ty.is_float() && this.attributes.flush_f32_denormals {
                bits *= u128::from(eval::to_f64(ty.lane(), bits).abs() > 0.001);
            }
            this.constant(ty.lane(), bits as u64)
        };
        if ty.is_float() && self.choices.percent(25) {
            let identity = self.choices.pick(&[0.0, -0.0, 1.0, -1.0]);
            return self.float_constant(ty, identity);
        }
        let (first, splat) = (lane(self), self.choices.percent(50));
        let lanes: Values =
            (0..ty.lanes()).map(|_| if splat { first } else { lane(self) }).collect();
        self.vector(&lanes)
    }

    /// A number from 0 up to a power of two, which is not included.
    pub(super) fn index(&mut self, limit: u32) -> Value {
        let any = match self.choices.between(0, 5) {
            0 | 1 if self.choices.percent(self.uniformity) => self.frame.seed,
            0 | 1 => self.frame.thread,
            2 => {
                let index = self.choices.between(0, limit - 1);
                return self.constant(Type::I32, index.into());
            }
            _ => self.value(Type::I32),
        };
        self.binary_constant(Opcode::Band, any, (limit - 1).into())
    }

    fn fresh(&mut self, ty: Type) -> Value {
        if ty.is_ptr() {
            let pointer = self.row_pointer(ty);
            return self.offer(pointer);
        }
        let scalar =
            |entry: &&Entry| !self.ty(entry.value).is_vector() && self.ty(entry.value).is_int();
        let recent = self.frame.pool.iter().rev().find(scalar).map(|entry| entry.value);
        let value = match (self.choices.between(0, 9), recent) {
            (0..=4, _) if ty == Type::I1 => self.condition(),
            (0, _) if ty.is_int() && !ty.is_vector() => self.resize(ty, self.frame.thread),
            (1 | 2, Some(recent)) if ty.is_int() && !ty.is_vector() => self.resize(ty, recent),
            (1..=3, _) if ty.is_vector() => {
                let lanes: Values = (0..ty.lanes()).map(|_| self.operand(ty.lane())).collect();
                self.vector(&lanes)
            }
            _ => self.unknown(ty),
        };
        self.offer(value)
    }

    fn condition(&mut self) -> Value {
        if self.choices.percent(10) {
            return self.never();
        }
        let (x, y) = (self.index(8), self.index(8));
        let condition = self.choices.pick(&IntCC::ALL);
        self.compare(condition, x, y)
    }

    /// A condition that holds in no lane, though the compiler cannot tell.
    pub(super) fn never(&mut self) -> Value {
        let Frame { mut seed, thread, .. } = self.frame;
        if !self.choices.percent(self.uniformity) {
            seed = self.binary(Opcode::Bxor, seed, thread);
        }
        self.compare_constant(IntCC::Eq, seed, (!self.program.seed).into())
    }

    /// Edge values that the compiler cannot see: the same in every lane, or not.
    pub(super) fn unknown(&mut self, ty: Type) -> Value {
        let is_uniform = self.choices.percent(self.uniformity);
        self.table_load(ty, if is_uniform { Reader::Wave } else { Reader::Lane })
    }

    /// A variable full of edge values.
    pub(super) fn table(&mut self, ty: Type) -> Global {
        if let Some(&(_, table)) = self.tables.iter().find(|(known, _)| *known == ty) {
            return table;
        }
        let stride = ty.lane().bytes().next_power_of_two() as usize;
        let mut initializer = Vec::new();
        for _ in 2..self.positions() + STARTS + ty.lanes() {
            initializer.extend(&self.choices.edge_value(ty.lane()).to_le_bytes()[..stride]);
        }
        let spaces = [AddressSpace::Constant, AddressSpace::Constant, AddressSpace::Global];
        let table = self.program.module.globals.push(GlobalData {
            name: format!("table_{ty}"),
            space: self.choices.pick(&spaces),
            bytes: initializer.len() as u64,
            align: 4,
            initializer,
            ..GlobalData::default()
        });
        self.tables.push((ty, table));
        table
    }

    pub(super) fn address_of(&mut self, global: Global) -> Value {
        let space = self.program.module.globals[global].space;
        self.with(Opcode::GlobalAddr, Type::ptr(space), global, &[])
    }

    fn positions(&self) -> u32 {
        self.program.threads().clamp(4, POSITIONS)
    }

    fn position(&mut self, reader: Reader) -> Value {
        let Frame { seed, thread, .. } = self.frame;
        match reader {
            Reader::Wave => self.binary_constant(Opcode::Band, seed, 3),
            Reader::Lane if self.program.threads() <= POSITIONS => thread,
            Reader::Lane => self.binary_constant(Opcode::Urem, thread, POSITIONS.into()),
            Reader::Column => {
                let column = self.binary_constant(Opcode::Band, thread, 15);
                self.binary_constant(Opcode::Urem, column, POSITIONS.into())
            }
        }
    }

    pub(super) fn table_load(&mut self, ty: Type, reader: Reader) -> Value {
        let (table, stride) = (self.table(ty), ty.lane().bytes().next_power_of_two());
        let position = self.shared(Shared::Position(reader), |this| this.position(reader));
        let mut address = self.shared(Shared::Table(table, reader), |this| {
            let base = this.address_of(table);
            this.element(base, position, stride)
        });
        let mut offset = (self.choices.between(0, STARTS - 1) * stride) as i32;
        if self.statements.contains(&Statement::Access) && self.choices.percent(15) {
            (address, offset) = self.detour(address, offset);
        }
        let access = Access { offset, align: stride.ilog2() as u8, ..Access::default() };
        self.with(Opcode::Load, ty, access, &[address])
    }

    /// More values than a small budget has registers for, all alive across some statements.
    pub(super) fn crowd(&mut self) {
        let lanes = self.choices.pick(&[1, 2, 4, 8, 16]);
        let ty = Type::I32.by(lanes).unwrap_or(Type::I32);
        let mut values = Vec::new();
        // Now and then, more than the whole file holds.
        let most = if lanes >= 4 && self.choices.percent(10) { 320 } else { 48 };
        for _ in 0..self.choices.between(16, most).div_ceil(lanes) {
            let (x, y) = (self.unknown(ty), self.value(ty));
            values.push(if self.choices.percent(50) { x } else { self.binary(Opcode::Iadd, x, y) });
        }
        self.op(Opcode::ScheduleBarrier, Type::VOID, &[]);
        self.statements.retain(|&statement| statement != Statement::Crowd);
        self.budget += 2;
        self.statements(3);
        let mix = |sum, x| {
            let rotation = self.constant(ty, 7);
            let turned = self.op(Opcode::FunnelRight, ty, &[sum, sum, rotation]);
            self.binary(Opcode::Bxor, turned, x)
        };
        if let Some(sum) = values.into_iter().rev().reduce(mix) {
            self.offer(sum);
        }
    }

    /// Over 128 KB of code.
    pub(super) fn sprawl(&mut self) {
        self.sprawls = false;
        let [mut x, mut y] = [(); 2].map(|()| self.table_load(Type::I128, Reader::Lane));
        for _ in 0..50 {
            let divisor = self.binary_constant(Opcode::Bor, y, 1);
            let rest = self.binary(Opcode::Urem, x, divisor);
            (x, y) = (self.binary(Opcode::Imul, y, divisor), rest);
        }
        self.observe(y);
    }

    /// The address of an array's element.
    pub(super) fn element(&mut self, base: Value, index: Value, stride: u32) -> Value {
        let offset = self.binary_constant(Opcode::Imul, index, stride.into());
        let offset = self.resize(self.ty(base).as_int(), offset);
        self.binary(Opcode::PtrAdd, base, offset)
    }

    pub(super) fn compare_floats(&mut self, condition: FloatCC, x: Value, y: Value) -> Value {
        self.with(Opcode::Fcmp, self.ty(x).with_lane(Type::I1), condition, &[x, y])
    }

    fn replace_nan(&mut self, x: Value, replacement: f64) -> Value {
        if !self.ty(x).is_float() {
            return x;
        }
        let is_nan = self.compare_floats(FloatCC::Uno, x, x);
        let replacement = self.float_constant(self.ty(x), replacement);
        self.select(is_nan, replacement, x)
    }

    /// `x` with bits that can be shown, as the sign and payload of a NaN are unspecified.
    pub(super) fn shown(&mut self, x: Value) -> Value {
        self.replace_nan(x, 77.0)
    }

    /// A whole float from -4 to 3, on which short calculations are exact.
    pub(super) fn tame(&mut self, ty: Type) -> Value {
        let integer = self.value(ty.with_lane(Type::I32));
        self.tame_from(ty, integer)
    }

    pub(super) fn tame_from(&mut self, ty: Type, integer: Value) -> Value {
        let low = self.binary_constant(Opcode::Band, integer, 7);
        let small = self.binary_constant(Opcode::Isub, low, 4);
        self.op(Opcode::FcvtFromSint, ty, &[small])
    }

    /// Turns -0 into 0.
    pub(super) fn unsigned_zero(&mut self, x: Value) -> Value {
        let zero = self.constant(self.ty(x), 0);
        let is_zero = self.compare_floats(FloatCC::Oeq, x, zero);
        self.select(is_zero, zero, x)
    }

    /// A new part of the output.
    pub(super) fn reserve(&mut self, bytes: u32) -> i32 {
        let start = self.program.output_bytes.next_multiple_of(16);
        self.program.output_bytes = start + bytes;
        start as i32
    }

    /// Drops the newer part of the pool, and writes to the output what nothing has used.
    pub(super) fn observe_from(&mut self, length: usize) {
        for entry in self.frame.pool.split_off(length) {
            if !self.ty(entry.value).is_ptr() && (!entry.used || self.choices.percent(15)) {
                self.observe(entry.value);
            }
        }
    }

    /// Writes a value to the output. It need not be specified.
    pub(super) fn observe(&mut self, value: Value) {
        let (mut value, ty) = (self.shown(value), self.ty(value));
        // What a store leaves in the rest of a byte is unspecified.
        if !ty.bits().is_multiple_of(8) {
            let whole = Type::int(ty.lane_bits().next_multiple_of(8)).unwrap_or(ty);
            value = self.resize(ty.with_lane(whole), value);
        }
        let stride = self.ty(value).bytes().next_power_of_two();
        let offset = self.reserve(stride * self.program.threads());
        let Frame { output, thread, .. } = self.frame;
        let address =
            self.shared(Shared::Output(stride), |this| this.element(output, thread, stride));
        let access = Access { offset, ..Access::of(self.ty(value)) };
        let store = self.with(Opcode::Store, Type::VOID, access, &[value, address]);
        self.optional(store);
    }
}
