//! The pool of values, and the guards that make what is done with them deterministic.

use super::choices::FLOATS;
use super::{Entry, Generator};
use crate::ir::{Access, AddressSpace, FloatCC, GlobalData, IntCC, Opcode, Type, Value, eval};
use crate::legalize::emit::{Emit, Values};

/// The positions in a table at which a load may start.
const TABLE_STARTS: u32 = 16;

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
        let mut lane = |this: &mut Self| {
            let mut bits = this.choices.edge_value(ty.lane());
            if ty.is_float() && this.attributes.flush_f32_denormals {
                bits *= u128::from(eval::to_f64(ty.lane(), bits).abs() > 0.001);
            }
            this.constant(ty.lane(), bits as u64)
        };
        let (first, splat) = (lane(self), self.choices.percent(50));
        let lanes: Values =
            (0..ty.lanes()).map(|_| if splat { first } else { lane(self) }).collect();
        self.vector(&lanes)
    }

    /// A number from 0 up to a power of two, which is not included.
    pub(super) fn index(&mut self, limit: u32) -> Value {
        let any = match self.choices.between(0, 5) {
            0 => self.frame.thread,
            1 => self.frame.seed,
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
            _ => self.table_load(ty),
        };
        self.offer(value)
    }

    fn condition(&mut self) -> Value {
        let (x, y) = (self.index(8), self.index(8));
        let condition = self.choices.pick(&IntCC::ALL);
        self.compare(condition, x, y)
    }

    /// Edge values that the compiler cannot see: the same in every lane, or not.
    fn table_load(&mut self, ty: Type) -> Value {
        let stride = ty.lane().bytes().next_power_of_two();
        let known = self.tables.iter().find(|(known, _)| *known == ty).map(|&(_, table)| table);
        let table = known.unwrap_or_else(|| {
            let mut initializer = Vec::new();
            for _ in 1..TABLE_STARTS + ty.lanes() {
                initializer
                    .extend(&self.choices.edge_value(ty.lane()).to_le_bytes()[..stride as usize]);
            }
            let table = self.program.module.globals.push(GlobalData {
                name: format!("table_{ty}"),
                space: self.choices.pick(&[AddressSpace::Constant, AddressSpace::Global]),
                bytes: initializer.len() as u64,
                align: 4,
                initializer,
                ..GlobalData::default()
            });
            self.tables.push((ty, table));
            table
        });
        let source = if self.choices.percent(35) { self.frame.seed } else { self.frame.thread };
        let (scale, start) = (self.choices.pick(&[1, 1, 3, 5]), self.choices.between(0, 15));
        let start = self.constant(Type::I32, start.into());
        let position = self.scaled_sum(start, source, scale);
        let position = self.binary_constant(Opcode::Band, position, (TABLE_STARTS - 1).into());
        let space = self.program.module.globals[table].space;
        let base = self.with(Opcode::GlobalAddr, Type::ptr(space), table, &[]);
        let address = self.element(base, position, stride);
        let access = Access { align: stride.ilog2() as u8, ..Access::default() };
        self.with(Opcode::Load, ty, access, &[address])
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

    fn observe(&mut self, value: Value) {
        let (mut value, ty) = (self.shown(value), self.ty(value));
        // What a store leaves in the rest of a byte is unspecified.
        if !ty.bits().is_multiple_of(8) {
            let whole = Type::int(ty.lane_bits().next_multiple_of(8)).unwrap_or(ty);
            value = self.resize(ty.with_lane(whole), value);
        }
        let stride = self.ty(value).bytes().next_power_of_two();
        let offset = self.reserve(stride * self.program.threads());
        let address = self.element(self.frame.output, self.frame.thread, stride);
        let access = Access { offset, ..Access::of(self.ty(value)) };
        let store = self.with(Opcode::Store, Type::VOID, access, &[value, address]);
        self.optional(store);
    }
}
