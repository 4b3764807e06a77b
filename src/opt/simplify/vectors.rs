//! Rules for vectors, whose operands are too many for patterns.

use smallvec::smallvec;

use super::{Simplifier, Values};
use crate::ir::{Flags, Opcode, Type, Value};

impl Simplifier<'_> {
    fn extract(&mut self, vector: Value, lane: u32) -> Value {
        let index = self.constant(Type::I32, lane.into());
        self.build(
            Opcode::ExtractLane,
            self.func[vector].ty.lane(),
            0,
            &[vector, index],
            Flags::NONE,
        )
    }

    /// The vector and lane that a value is taken from.
    fn source_lane(&self, value: Value) -> Option<(Value, u64)> {
        match (self.func[value].opcode, self.func.operands(value)) {
            (Opcode::ExtractLane, &[vector, index]) => Some((vector, self.func.constant(index)?)),
            _ => None,
        }
    }

    /// All of one vector's lanes, in order, are that vector.
    pub(super) fn simplify_vector(&mut self, inst: Value) -> Option<Value> {
        let (ty, lanes) = (self.func[inst].ty, self.func.operands(inst));
        let uncast = |lane: Value| match self.func[lane].opcode {
            Opcode::Bitcast => self.func.operands(lane)[0],
            _ => lane,
        };
        let (source, _) = self.source_lane(uncast(lanes[0]))?;
        let whole = self.func[source].ty.lanes() == ty.lanes()
            && (0..)
                .zip(lanes)
                .all(|(index, &lane)| self.source_lane(uncast(lane)) == Some((source, index)));
        whole.then(|| self.unary(Opcode::Bitcast, ty, source))
    }

    pub(super) fn simplify_insert(&mut self, inst: Value) -> Option<Value> {
        let &[vector, lane, index] = self.func.operands(inst) else { return None };
        let (ty, index) = (self.func[inst].ty, self.func.constant(index)?);
        let mut lanes: Values = match self.func[vector].opcode {
            _ if index >= ty.lanes().into() => return Some(vector),
            Opcode::Vector => self.func.operands(vector).into(),
            Opcode::Undef => smallvec![self.undef(ty.lane()); ty.lanes() as usize],
            _ => (0..ty.lanes()).map(|lane| self.extract(vector, lane)).collect(),
        };
        lanes[index as usize] = lane;
        Some(self.build(Opcode::Vector, ty, 0, &lanes, Flags::NONE))
    }

    pub(super) fn simplify_extract(&mut self, inst: Value) -> Option<Value> {
        let (vector, index) = self.source_lane(inst)?;
        let ty = self.func[inst].ty;
        match self.func[vector].opcode {
            _ if index >= self.func[vector].ty.lanes().into() => Some(self.undef(ty)),
            Opcode::Undef => Some(self.undef(ty)),
            Opcode::Vector => Some(self.func.operands(vector)[index as usize]),
            Opcode::Bitcast => self.extract_bits(self.func.operands(vector)[0], ty, index as u32),
            _ => None,
        }
    }

    /// The `index`th piece of type `ty` in a value, if that can be had without the whole.
    fn extract_bits(&mut self, whole: Value, ty: Type, index: u32) -> Option<Value> {
        let (data, width) = (self.func[whole], ty.bits());
        let lane_width = data.ty.lane_bits();
        let piece = match (data.opcode, self.func.operands(whole)) {
            (Opcode::Constant, _) if lane_width <= 64 => {
                self.constant(ty, data.bits >> (index * width))
            }
            (Opcode::Uextend, &[x]) if !data.ty.is_vector() && self.func[x].ty.bits() == width => {
                if index == 0 {
                    x
                } else {
                    self.constant(ty, 0)
                }
            }
            (Opcode::Vector, lanes) if lane_width == width => lanes[index as usize],
            _ if lane_width == width && data.ty.is_vector() => self.extract(whole, index),
            (Opcode::Vector, lanes) if lane_width.is_multiple_of(width) => {
                let count = lane_width / width;
                let split =
                    self.unary(Opcode::Bitcast, ty.by(count)?, lanes[(index / count) as usize]);
                self.extract(split, index % count)
            }
            (Opcode::Vector, lanes) if width.is_multiple_of(lane_width) => {
                let count = width / lane_width;
                let lanes: Values = lanes[(index * count) as usize..][..count as usize].into();
                self.build(Opcode::Vector, data.ty.by(count)?, 0, &lanes, Flags::NONE)
            }
            _ => return None,
        };
        Some(self.unary(Opcode::Bitcast, ty, piece))
    }

    /// The bits of a vector of constants that has at most 64.
    pub(super) fn packed_constant(&self, vector: Value) -> Option<u64> {
        let data = &self.func[vector];
        if data.opcode != Opcode::Vector || data.ty.bits() > 64 {
            return None;
        }
        let mut lanes = self.func.operands(vector).iter().rev();
        lanes.try_fold(0, |bits, &lane| {
            Some(bits << data.ty.lane_bits() | self.func.constant(lane)?)
        })
    }
}
