//! Statements in which lanes work together. None reads a lane that may be inactive.

use super::Generator;
use crate::ir::{Combine, Flags, IntCC, LaneMove, Opcode, Type, Value};
use crate::isa::Op;
use crate::legalize::emit::Emit;
use crate::target::{Features, Generation};

use Opcode::*;

impl Generator<'_, '_> {
    pub(super) fn has(&self, op: Op) -> bool {
        op.exists_on(&self.program.target)
    }

    fn mask_type(&self) -> Type {
        if self.program.target.wave_size() == 32 { Type::I32 } else { Type::I64 }
    }

    fn active_lanes(&mut self) -> Value {
        let always = self.constant(Type::I1, 1);
        self.op(Ballot, self.mask_type(), &[always])
    }

    /// A value that is the same in every lane.
    fn uniform(&mut self, ty: Type) -> Value {
        let x = self.operand(ty);
        self.op(ReadFirstLane, ty, &[x])
    }

    fn last_active_lane(&mut self) -> Value {
        let active = self.active_lanes();
        let above = self.op(Clz, self.mask_type(), &[active]);
        let above = self.resize(Type::I32, above);
        self.binary_constant(Bxor, above, (self.program.target.wave_size() - 1).into())
    }

    fn if_all_active(&mut self, x: Value, otherwise: Value) -> Value {
        let active = self.active_lanes();
        let full = self.compare_constant(IntCC::Eq, active, u64::MAX);
        self.select(full, x, otherwise)
    }

    fn dpp_control(&mut self) -> u32 {
        let amount = self.choices.between(1, 15);
        let (quad, shift) = (self.choices.between(0, 255), self.choices.between(0x10, 0x12) << 4);
        let particular = match self.program.target.generation() >= Generation::Gfx10 {
            true => self.choices.between(0x150, 0x16f),
            false => self.choices.pick(&[0x130, 0x134, 0x138, 0x13c, 0x142, 0x143]),
        };
        self.choices.pick(&[quad, shift | amount, shift | amount, 0x140, 0x141, particular])
    }

    pub(super) fn wave_operation(&mut self) {
        let (ty, target) = (self.type_where(|ty| ty.bits() <= 128, Type::I32), self.program.target);
        let opcode = self.choices.pick(&[
            Ballot,
            InverseBallot,
            CountLanesLow,
            CountLanesHigh,
            ReadFirstLane,
            ReadLane,
            WriteLane,
            ShuffleLane,
            PullLane,
            PushLane,
            Swizzle,
            Dpp,
            Dpp,
            Dpp8,
            Permlane16,
            Permlane64,
            ReduceWave,
            ReduceWave,
        ]);
        let bound_ctrl = self.choices.percent(50);
        let result = match opcode {
            Ballot => {
                let (x, mask) =
                    (self.operand(Type::I1), self.choices.pick(&[self.mask_type(), Type::I64]));
                self.op(Ballot, mask, &[x])
            }
            InverseBallot => {
                let mask = self.uniform(self.mask_type());
                self.op(InverseBallot, Type::I1, &[mask])
            }
            CountLanesLow | CountLanesHigh => {
                let operands = [self.operand(Type::I32), self.operand(Type::I32)];
                self.op(opcode, Type::I32, &operands)
            }
            ReadLane => {
                let operands = [self.value(ty), self.last_active_lane()];
                self.op(ReadLane, ty, &operands)
            }
            ShuffleLane => {
                let (wanted, own) = (self.index(64), self.op(LaneId, Type::I32, &[]));
                let (active, amount) = (self.active_lanes(), self.resize(self.mask_type(), wanted));
                let bits = self.binary(Ushr, active, amount);
                let is_active = self.resize(Type::I1, bits);
                let operands = [self.value(Type::I32), self.select(is_active, wanted, own)];
                self.op(ShuffleLane, Type::I32, &operands)
            }
            WriteLane => {
                let operands = [self.uniform(ty), self.last_active_lane(), self.value(ty)];
                self.op(WriteLane, ty, &operands)
            }
            PullLane | PushLane if self.has(Op::DsBpermuteB32) => {
                // Two lanes must not push to one.
                let distance =
                    if opcode == PushLane { self.uniform(Type::I32) } else { self.index(32) };
                let (lane, distance) =
                    (self.op(LaneId, Type::I32, &[]), self.binary_constant(Band, distance, 31));
                let other = self.binary(Bxor, lane, distance);
                let mut address = self.binary_constant(Ishl, other, 2);
                if self.choices.percent(30) {
                    let more = self.choices.pick(&[256, 256, 0xff00, 0x1_0000, 0xffff_ff00]);
                    address = self.binary_constant(Iadd, address, more);
                }
                let operands = [address, self.value(Type::I32)];
                self.op(opcode, Type::I32, &operands)
            }
            Swizzle => {
                let (quad, bits) =
                    (self.choices.between(0x8000, 0x80ff), self.choices.between(0, 0x7fff));
                let (pattern, x) = (self.choices.pick(&[quad, bits]), self.value(Type::I32));
                self.with(Swizzle, Type::I32, pattern, &[x])
            }
            Dpp if target.has(Features::DPP) => {
                let [row_mask, bank_mask] =
                    [(); 2].map(|()| self.choices.pick(&[15, 15, 15, 10, 5, 12]));
                let control = self.dpp_control();
                let step =
                    LaneMove { control, row_mask, bank_mask, bound_ctrl, ..LaneMove::default() };
                let operands = [self.operand(ty), self.value(ty)];
                self.with(Dpp, ty, step, &operands)
            }
            Dpp8 if target.generation() >= Generation::Gfx10 => {
                let (selectors, x) = (self.choices.word() >> 8, self.value(ty));
                let moved = self.with(Dpp8, ty, selectors, &[x]);
                self.if_all_active(moved, x)
            }
            Permlane16 if self.has(Op::VPermlane16B32) => {
                let step =
                    LaneMove { bound_ctrl, cross: self.choices.percent(50), ..LaneMove::default() };
                let operands = [
                    self.operand(ty),
                    self.value(ty),
                    self.uniform(Type::I32),
                    self.uniform(Type::I32),
                ];
                self.with(Permlane16, ty, step, &operands)
            }
            Permlane64 if self.has(Op::VPermlane64B32) => {
                let x = self.value(ty);
                let moved = self.op(Permlane64, ty, &[x]);
                self.if_all_active(moved, x)
            }
            ReduceWave => self.wave_reduction(ty),
            _ => self.uniform(ty),
        };
        self.offer(result);
    }

    fn wave_reduction(&mut self, ty: Type) -> Value {
        let how = self.reduction(ty);
        if !matches!(how, Combine::Fadd | Combine::Fmul) {
            let x = self.value(ty);
            return self.with(ReduceWave, ty, how, &[x]);
        }
        // Sums and products of 1 and -1 are exact in any order.
        let (one, sign) = (self.float_constant(ty, 1.0), self.tame(ty));
        let x = self.binary(Fcopysign, one, sign);
        let flags = self.choices.pick(&[Flags::NONE, Flags::REASSOCIATE]);
        self.flagged(ReduceWave, ty, how as u64, &[x], flags)
    }
}
