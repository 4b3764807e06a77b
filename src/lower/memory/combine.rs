//! Combines the atomic updates that a wave's lanes make to one address, as memory would otherwise
//! take them one at a time.
//!
//! The first lane makes one update for all. Each lane's result is what that update found, plus the
//! share of the lanes below it.

use super::super::Context;
use super::rules;
use crate::ir::{Combine, Type, Value};
use crate::isa::{Inst, Kind, Op, Operand};

/// The operand for the whole wave, and in each lane that for the lanes below it.
struct Shares {
    total: Operand,
    below: Operand,
}

impl Context<'_> {
    /// Emits `update`, which takes the operand and gives the old value. `how` is given if all lanes
    /// update the same address, and then it runs in one lane if that is possible.
    pub(super) fn update_as_wave(
        &mut self,
        inst: Value,
        how: Option<Combine>,
        value: Value,
        update: impl FnOnce(&mut Self, Operand) -> Option<Operand>,
    ) -> Option<Operand> {
        let (ty, operand) = (self.func[inst].ty, self.location(value));
        let has_company = self.func.attributes.workgroup_limit() > 1;
        let how = how.filter(|_| has_company && matches!(ty, Type::I32 | Type::I64));
        let identity = how.and_then(|how| rules::constructor_identity(self, &how, ty));
        let Some((how, identity)) = how.zip(identity) else { return update(self, operand) };
        let (lanes, exec) = (self.new_mask(), self.exec());
        self.set_mask(lanes, exec);
        let merge = if how == Combine::Sub { Combine::Add } else { how };
        let varying = match self.diverges(value) {
            true => Some(self.scan_lanes(merge, ty, [identity, operand], lanes)?),
            false => None,
        };
        let rank = self.rank_among(lanes);
        let first = self.emit(Op::VCmpEqU32, &[Operand::literal(0), rank]);
        let Shares { total, below } = varying.unwrap_or_else(|| {
            let count = self.emit(self.by_wave_size(Op::SBcnt1I32B32, Op::SBcnt1I32B64), &[lanes]);
            let [total, below] = [count, rank]
                .map(|count| rules::constructor_repeated(self, &merge, ty, operand, count));
            let below = below.unwrap_or_else(|| self.choose_by_lane(first, identity, operand));
            Shares { total: total.unwrap_or(operand), below }
        });

        self.set_mask(exec, first);
        let alone = self.continue_in_new_block();
        self.code.blocks[alone as usize].divergent = true;
        let old = update(self, total)?;
        let old = if self.is_used(inst) { self.in_sgprs(old) } else { Operand::NONE };
        let after = self.continue_in_new_block();
        self.add_lane_edge(alone - 1, after);
        self.set_mask(exec, lanes);
        if old.dwords == 0 {
            Some(old)
        } else {
            rules::constructor_updated(self, &how, ty, old, below)
        }
    }

    /// In each lane, how many of `lanes` are below it.
    fn rank_among(&mut self, lanes: Operand) -> Operand {
        let ops = [Op::VMbcntLoU32B32, Op::VMbcntHiU32B32].into_iter().zip(0..lanes.dwords);
        ops.fold(Operand::literal(0), |count, (op, half)| {
            self.emit(op, &[lanes.slice(half, 1), count])
        })
    }

    fn choose_by_lane(&mut self, mask: Operand, set: Operand, clear: Operand) -> Operand {
        let mut index = 0;
        self.map_parts(clear, clear.dwords.into(), |this, clear| {
            index += 1;
            this.emit(Op::VCndmaskB32, &[clear, this.part(set, index - 1), mask])
        })
    }

    /// A loop that takes the lanes out of `exec` one by one, and adds up their operands. A lane
    /// leaves with the sum that it saw last.
    fn scan_lanes(
        &mut self,
        how: Combine,
        ty: Type,
        [identity, operand]: [Operand; 2],
        lanes: Operand,
    ) -> Option<Shares> {
        let (total, exec) = (self.fresh_copy(identity, Kind::VirtualSgpr), self.exec());
        let head = self.continue_in_new_block();
        let block = &mut self.code.blocks[head as usize];
        (block.loop_depth, block.divergent) = (block.loop_depth.saturating_add(1), true);
        // Not a copy, which the allocator could make again later, from a sum that has moved on.
        let below = self
            .map_parts(total, total.dwords.into(), |this, dword| this.emit(Op::VMovB32, &[dword]));
        let next = self.in_sgprs(operand);
        let lane = self.emit(self.by_wave_size(Op::SCtzI32B32, Op::SCtzI32B64), &[exec]);
        self.emit_into(self.by_wave_size(Op::SBitset0B32, Op::SBitset0B64), &[exec], &[lane]);
        let sum = rules::constructor_updated(self, &how, ty, total, next)?;
        self.copy_parts(total, sum, total.dwords.into());
        self.push(Inst::new(Op::SCbranchExecnz, &[Operand::new(Kind::Label, head, 1)]));
        self.add_lane_edge(head, head);
        self.continue_in_new_block();
        self.set_mask(exec, lanes);
        Some(Shares { total, below })
    }
}
