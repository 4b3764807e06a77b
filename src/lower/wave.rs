//! Operations between lanes, whose instructions take more than the rules can give them.

use super::Context;
use super::values::{MaskOp, Parts};
use crate::ir::{LaneMove, Opcode, Type, Value};
use crate::isa::{Field, Form, Inst, Kind, Op, Operand, sgpr};
use crate::target::Features;

impl Context<'_> {
    pub(super) fn lower_ballot(&mut self, ty: Type, condition: Value) -> Operand {
        let mut mask = self.location(condition);
        // A vector comparison leaves zeros in the lanes that were inactive.
        let is_exact = matches!(self.func[condition].opcode, Opcode::Icmp | Opcode::Fcmp)
            && self.flow.value(condition).position == self.position
            && self.diverges(condition)
            && self.func.operands(condition).iter().any(|&x| self.location(x).is_vector());
        if !is_exact {
            let exact = self.new_mask();
            self.mask_op_into(exact, MaskOp::And, mask, self.exec());
            mask = exact;
        }
        self.resize(mask, ty.bits().div_ceil(32))
    }

    /// The location with dwords dropped or zeros added.
    pub(super) fn resize(&mut self, location: Operand, dwords: u32) -> Operand {
        let part = |index| {
            if index < location.dwords.into() {
                self.part(location, index)
            } else {
                Operand::literal(0)
            }
        };
        let parts: Parts = (0..dwords).map(part).collect();
        self.join(&parts)
    }

    pub(super) fn lower_inverse_ballot(&mut self, mask: Operand) -> Operand {
        let mask = self.resize(mask, self.target.mask_dwords().into());
        self.in_registers(mask, Kind::VirtualSgpr)
    }

    pub(super) fn lower_read_lane(&mut self, x: Operand, lane: Operand) -> Operand {
        let lane = self.in_sgprs(lane);
        self.map_parts(x, x.dwords.into(), |this, dword| {
            if dword.is_vector() { this.emit(Op::VReadlaneB32, &[dword, lane]) } else { dword }
        })
    }

    /// Applies an instruction that overwrites part of `old` to each dword of `x`.
    fn overwrite(
        &mut self,
        old: Operand,
        x: Operand,
        mut build: impl FnMut(&mut Self, Operand, Operand) -> Inst,
    ) -> Operand {
        let mut index = 0;
        self.map_parts(x, x.dwords.into(), |this, dword| {
            let result = this.fresh_copy(this.part(old, index), Kind::VirtualVgpr);
            index += 1;
            let inst = build(this, result, dword);
            this.finish(inst)
        })
    }

    pub(super) fn lower_write_lane(&mut self, x: Operand, lane: Operand, old: Operand) -> Operand {
        let (x, mut lane) = (self.in_sgprs(x), self.in_sgprs(lane));
        // Only `m0` can be a second scalar source.
        let uses_m0 = !self.target.has(Features::WIDE_CONSTANT_BUS) && lane.is_scalar();
        if uses_m0 {
            let m0 = Operand::sgpr(sgpr::M0, 1);
            self.emit_into(Op::SMovB32, &[m0], &[std::mem::replace(&mut lane, m0)]);
        } else if lane.kind == Kind::Literal {
            lane.value %= self.target.wave_size();
        }
        let result = self.overwrite(old, x, |this, result, dword| {
            // LLVM's verifier allows no literal here on any generation.
            let is_small = Operand::small_integer((dword.value as i32).into()).is_some();
            let dword = match dword.kind {
                Kind::Literal if !is_small => this.in_registers(dword, Kind::VirtualSgpr),
                _ => dword,
            };
            this.build(Op::VWritelaneB32, &[result], &[dword, lane])
        });
        if uses_m0 {
            self.open_lds();
        }
        self.map_parts(result, result.dwords.into(), Self::shield)
    }

    /// Protects the result of an instruction that ignores `exec`. When it runs again for other
    /// lanes, it overwrites those that are parked.
    pub(super) fn shield(&mut self, result: Operand) -> Operand {
        let is_divergent = self.code.blocks.last().is_some_and(|block| block.divergent);
        if is_divergent { self.fresh_copy(result, result.kind) } else { result }
    }

    fn move_lanes(
        &mut self,
        form: Form,
        old: Operand,
        x: Operand,
        finish: impl Fn(Inst) -> Inst,
    ) -> Operand {
        if !Op::VMovB32.has_form(form, self.target) {
            self.refuse(if form == Form::Dpp { "DPP" } else { "DPP8" });
        }
        self.state.recent.moves_lanes = true;
        let in_vgpr = |this: &mut Self, dword| this.in_registers(dword, Kind::VirtualVgpr);
        let x = self.map_parts(x, x.dwords.into(), in_vgpr);
        self.overwrite(old, x, |_, result, source| {
            finish(Inst { form, ..Inst::new(Op::VMovB32, &[result, source]) })
        })
    }

    pub(super) fn lower_dpp(&mut self, mut how: LaneMove, old: Operand, x: Operand) -> Operand {
        // A move that writes every lane needs no copy of `old`, and can fold into its user.
        if old.is_none() {
            (how.row_mask, how.bank_mask) = (15, 15);
        }
        how.bound_ctrl |= self.constant_bits(old) == Some(0);
        let writes_all = how.bound_ctrl && how.row_mask == 15 && how.bank_mask == 15;
        let old = if writes_all { Operand::NONE } else { old };
        self.move_lanes(Form::Dpp, old, x, |inst| {
            (inst.with_imm(how.control as i32))
                .with(Field::ROW_MASK, how.row_mask.into())
                .with(Field::BANK_MASK, how.bank_mask.into())
                .with(Field::BOUND_CTRL, how.bound_ctrl.into())
                .with(Field::FETCH_INACTIVE, how.fetch_inactive.into())
        })
    }

    pub(super) fn lower_dpp8(&mut self, selectors: u32, x: Operand) -> Operand {
        self.move_lanes(Form::Dpp8, Operand::NONE, x, |inst| {
            inst.with_imm(selectors as i32 & 0xff_ffff)
        })
    }

    pub(super) fn lower_permlane16(
        &mut self,
        how: LaneMove,
        [old, x, low, high]: [Operand; 4],
    ) -> Operand {
        let op = if how.cross { Op::VPermlanex16B32 } else { Op::VPermlane16B32 };
        let controls = u32::from(how.fetch_inactive) | u32::from(how.bound_ctrl) << 1;
        let old = if controls != 0 { Operand::NONE } else { old };
        self.overwrite(old, x, |this, result, dword| {
            this.build(op, &[result], &[dword, low, high]).with(Field::OP_SEL, controls)
        })
    }

    pub(super) fn lower_permlane64(&mut self, x: Operand) -> Operand {
        if self.target.wave_size() == 32 {
            return x;
        }
        self.map_parts(x, x.dwords.into(), |this, dword| this.emit(Op::VPermlane64B32, &[dword]))
    }

    pub(super) fn lower_barrier(&mut self) {
        if self.code.frame.is_callee
            || self.func.attributes.workgroup_limit() > self.target.wave_size()
        {
            if Op::SBarrier.exists_on(self.target) {
                return self.push(Inst::new(Op::SBarrier, &[]));
            }
            // Barrier -1 is the workgroup's.
            self.emit(Op::SBarrierSignal, &[Operand::literal(u32::MAX)]);
            self.push(Inst::new(Op::SBarrierWait, &[]).with_imm(0xffff));
        } else {
            // One wave is always together.
            self.wait_for(0);
        }
    }

    /// Keeps memory accesses on their side, and waits for the counters in `counters`.
    pub(super) fn wait_for(&mut self, counters: i32) {
        self.push(Inst::new(Op::PWait, &[]).with_imm(counters));
    }
}
