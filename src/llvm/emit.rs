//! Appends instructions to the current block. Types are left to the verifier.

use cranelift_entity::packed_option::ReservedValue;

use super::{Reader, Values, floats};
use crate::ir::{Block, Flags, FloatCC, Immediate, IntCC, Opcode, Type, Value};

/// Constants of the current function, by their hashes.
pub struct RecentConstants([Value; 256]);

impl Default for RecentConstants {
    fn default() -> Self {
        Self([Value::reserved_value(); 256])
    }
}

impl Reader<'_> {
    #[inline]
    pub(super) fn type_of(&self, value: Value) -> Type {
        self.function[value].ty
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn emit_with(
        &mut self,
        opcode: Opcode,
        immediate: impl Immediate,
        ty: Type,
        operands: &[Value],
    ) -> Value {
        let bits = immediate.to_bits();
        match *operands {
            [x] => self.append(opcode, ty, bits, [x]),
            [x, y] => self.append(opcode, ty, bits, [x, y]),
            _ => self.append(opcode, ty, bits, operands),
        }
    }

    /// One copy of this serves each common number of operands.
    #[inline(never)]
    fn append(
        &mut self,
        opcode: Opcode,
        ty: Type,
        bits: u64,
        operands: impl AsRef<[Value]>,
    ) -> Value {
        let inst = self.function.make(opcode, ty, bits, operands.as_ref());
        self.function[inst].location = self.line;
        self.function.append(self.block, inst);
        inst
    }

    #[inline]
    pub(super) fn emit(&mut self, opcode: Opcode, ty: Type, operands: &[Value]) -> Value {
        self.emit_with(opcode, 0u64, ty, operands)
    }

    /// An instruction whose type is that of its first operand.
    #[inline]
    pub(super) fn apply<const N: usize>(&mut self, opcode: Opcode, operands: [Value; N]) -> Value {
        self.emit(opcode, self.type_of(operands[0]), &operands)
    }

    /// [`Self::apply`] with flags.
    #[inline]
    pub(super) fn apply_flagged<const N: usize>(
        &mut self,
        opcode: Opcode,
        flags: Flags,
        operands: [Value; N],
    ) -> Value {
        let inst = self.apply(opcode, operands);
        self.function[inst].flags = flags;
        inst
    }

    /// An instruction whose second operand is an integer constant.
    pub(super) fn apply_constant(&mut self, opcode: Opcode, x: Value, y: u64) -> Value {
        let y = self.constant(self.type_of(x), y);
        self.apply(opcode, [x, y])
    }

    pub(super) fn compare(&mut self, condition: IntCC, x: Value, y: Value) -> Value {
        self.emit_with(Opcode::Icmp, condition, self.type_of(x).with_lane(Type::I1), &[x, y])
    }

    pub(super) fn compare_floats(&mut self, condition: FloatCC, x: Value, y: Value) -> Value {
        self.emit_with(Opcode::Fcmp, condition, self.type_of(x).with_lane(Type::I1), &[x, y])
    }

    pub(super) fn select(&mut self, condition: Value, x: Value, y: Value) -> Value {
        self.emit(Opcode::Select, self.type_of(x), &[condition, x, y])
    }

    pub(super) fn undef(&mut self, ty: Type) -> Value {
        self.shared(Opcode::Undef, ty, 0)
    }

    /// A constant or `undef`. One that was made lately is used again, which leaves fewer values for
    /// every later pass.
    #[inline(always)]
    fn shared(&mut self, opcode: Opcode, ty: Type, bits: u64) -> Value {
        let kind = u64::from(ty.lane_bits() + ty.lanes() + opcode as u32);
        let slot = ((bits ^ kind << 24).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as u8;
        let recent = &mut self.body.recent_constants.0[usize::from(slot)];
        let is_current = !recent.is_reserved_value() && {
            let known = &self.function[*recent];
            (known.opcode, known.ty, known.bits) == (opcode, ty, bits)
        };
        if !is_current {
            *recent = self.function.make(opcode, ty, bits, &[]);
        }
        *recent
    }

    /// The same bits in every lane.
    #[inline]
    pub(super) fn constant(&mut self, ty: Type, bits: u64) -> Value {
        let lane = self.shared(Opcode::Constant, ty.lane(), bits & ty.lane_mask());
        if ty.is_vector() { self.splat(lane, ty) } else { lane }
    }

    /// The same number in every lane of a float type.
    pub(super) fn float_constant(&mut self, ty: Type, value: f64) -> Value {
        self.constant(ty, if ty.is_float() { floats::narrow(value, ty) } else { 0 })
    }

    /// A scalar in as many lanes as `shape` has. A vector is unchanged.
    pub(super) fn splat(&mut self, x: Value, shape: Type) -> Value {
        if !shape.is_vector() || self.type_of(x).is_vector() {
            return x;
        }
        let lanes = &Values::from_elem(x, shape.lanes() as usize);
        // A few bytes of text can stand for many operands.
        self.values_left = self.values_left.saturating_sub(lanes.len() / 4);
        self.emit(Opcode::Vector, shape.with_lane(self.type_of(x)), lanes)
    }

    /// A vector of the lanes, or the only one.
    pub(super) fn vector(&mut self, ty: Type, lanes: &[Value]) -> Value {
        if let [only] = *lanes { only } else { self.emit(Opcode::Vector, ty, lanes) }
    }

    /// A lane of a vector. A scalar is its own only lane.
    pub(super) fn lane(&mut self, x: Value, index: u32) -> Value {
        let ty = self.type_of(x);
        if !ty.is_vector() {
            return x;
        }
        if self.function[x].opcode == Opcode::Vector
            && let Some(&lane) = self.function.operands(x).get(index as usize)
        {
            return lane;
        }
        let index = self.constant(Type::I32, index.into());
        self.emit(Opcode::ExtractLane, ty.lane(), &[x, index])
    }

    /// Combines the lanes, first to last.
    pub(super) fn fold_lanes(&mut self, opcode: Opcode, x: Value) -> Value {
        (1..self.type_of(x).lanes()).fold(self.lane(x, 0), |total, index| {
            let lane = self.lane(x, index);
            self.apply(opcode, [total, lane])
        })
    }

    /// The first lanes of `x`, then unspecified ones if it has too few.
    pub(super) fn with_lane_count(&mut self, x: Value, count: u32) -> Value {
        let from = self.type_of(x);
        let Some(ty) = from.by(count).filter(|&ty| ty != from) else { return x };
        let lanes: Values = (0..count)
            .map(|at| if at < from.lanes() { self.lane(x, at) } else { self.undef(ty.lane()) })
            .collect();
        self.vector(ty, &lanes)
    }

    pub(super) fn bitcast(&mut self, x: Value, ty: Type) -> Value {
        if self.type_of(x) == ty { x } else { self.emit(Opcode::Bitcast, ty, &[x]) }
    }

    /// An integer with lanes as wide as `lane`, widened by `extend` if they are narrower.
    #[inline]
    pub(super) fn resize(&mut self, x: Value, lane: Type, extend: Opcode) -> Value {
        let from = self.type_of(x);
        let ty = from.with_lane(lane);
        if from == ty {
            x
        } else if from.lane_bits() < ty.lane_bits() {
            self.emit(extend, ty, &[x])
        } else if let Some(bits) = self.function.constant(x).filter(|_| from.is_int()) {
            self.constant(ty, bits)
        } else {
            self.emit(Opcode::Ireduce, ty, &[x])
        }
    }

    pub(super) fn space_cast(&mut self, pointer: Value, ty: Type) -> Value {
        if self.type_of(pointer) == ty {
            pointer
        } else {
            self.emit(Opcode::SpaceCast, ty, &[pointer])
        }
    }
}

/// Control flow within one of the text's instructions.
impl Reader<'_> {
    /// Runs what `write` emits only if `condition` holds, and gives its value or else `otherwise`.
    pub(super) fn only_if(
        &mut self,
        condition: Value,
        otherwise: Option<Value>,
        write: impl FnOnce(&mut Self) -> Value,
    ) -> Option<Value> {
        let (guarded, after) = (self.function.make_block(), self.function.make_block());
        let edges = [
            self.function.make_edge(guarded, &[]),
            self.function.make_edge(after, otherwise.as_slice()),
        ];
        self.emit(Opcode::Brif, Type::VOID, &[condition]);
        self.function.set_edges(self.block, &edges);
        self.block = guarded;
        let value = write(self);
        self.jump(after, otherwise.and(Some(value)).as_slice());
        self.block = after;
        otherwise.map(|value| self.function.append_param(after, self.type_of(value)))
    }

    /// Applies `step` to a value for each number of the range `[first, end, stride]`.
    pub(super) fn fold_range(
        &mut self,
        [first, end, stride]: [Value; 3],
        initial: Value,
        step: impl FnOnce(&mut Self, Value, Value) -> Value,
    ) -> Value {
        let [header, body, after] = [(); 3].map(|()| self.function.make_block());
        let [index, state] =
            [first, initial].map(|x| self.function.append_param(header, self.function[x].ty));
        self.jump(header, &[first, initial]);
        self.block = header;
        let goes_on = self.compare(IntCC::Ult, index, end);
        let edges = [body, after].map(|target| self.function.make_edge(target, &[]));
        self.emit(Opcode::Brif, Type::VOID, &[goes_on]);
        self.function.set_edges(header, &edges);
        self.block = body;
        let next = [self.apply(Opcode::Iadd, [index, stride]), step(self, state, index)];
        self.jump(header, &next);
        self.block = after;
        state
    }

    fn jump(&mut self, target: Block, arguments: &[Value]) {
        let edge = self.function.make_edge(target, arguments);
        self.emit(Opcode::Jump, Type::VOID, &[]);
        self.function.set_edges(self.block, &[edge]);
    }
}

/// A constant's bits as a signed number.
pub fn signed(bits: u64, ty: Type) -> i64 {
    let unused = 64 - ty.lane_bits().clamp(1, 64);
    (bits << unused) as i64 >> unused
}
