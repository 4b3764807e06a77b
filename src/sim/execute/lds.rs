//! Loads, stores and atomics on LDS.

use super::spaces::Place;
use super::transfer::{Data, Kind, Transfer, WHOLE, in_lane};
use super::{Core, unsupported};
use crate::Result;
use crate::descriptor::bits;
use crate::isa::{Field, Op, Operand};
use crate::sim::check::races::Touch;
use crate::sim::check::waits::Counter;
use crate::sim::registers::set_bits;
use crate::sim::step::Step;
use crate::target::{Generation, Isa};

impl<'p> Core<'_, 'p> {
    pub(super) fn access_lds(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        self.begin_lds_access(transfer);
        let (imm, dwords) = (step.inst.imm as u32, transfer.bytes.div_ceil(4) as u8);
        let (result, first, second) = (step.result(0), step.source(1), step.source(2));
        let pair;
        let accesses = match transfer.pair_stride {
            None => &[(imm, Data { result, first, second })][..],
            Some(stride) => {
                pair = [(0, first), (1, second)].map(|(index, first)| {
                    let result = if result.is_none() {
                        result
                    } else {
                        result.slice(index * dwords, dwords)
                    };
                    (
                        bits(imm, 8 * u32::from(index), 8) * stride,
                        Data { result, first, second: Operand::NONE },
                    )
                });
                &pair
            }
        };
        let (alignment, mut bases) =
            (self.lds_alignment(transfer), *self.wave.row(step.source(0), 0));
        if transfer.adds_lane {
            bases = std::array::from_fn(|lane| bits(self.wave.m0(), 0, 16) + 4 * lane as u32);
        }
        for &(offset, data) in accesses {
            let place = |lane: usize| Place::Lds(bases[lane].wrapping_add(offset));
            for lane in set_bits(if alignment > 1 { self.wave.exec() } else { 0 }) {
                place(lane).require_alignment(alignment, "LDS").map_err(in_lane(lane))?;
            }
            self.move_data((step, transfer, data), |_| WHOLE, |lane, _| Some(place(lane)))?;
        }
        let number = self.wave.lds_issued;
        self.count(step, Counter::Lds, |pending| pending.lds_number = number);
        Ok(())
    }

    /// `ds_append` and `ds_consume` move a counter by the number of active lanes.
    pub(super) fn count_lanes(&mut self, step: &'p Step) -> Result<()> {
        let (exec, op) = (self.wave.exec(), step.inst.op);
        if !matches!(op, Op::DsAppend | Op::DsConsume) || step.inst.get(Field::GDS) != 0 {
            return Err(unsupported("this instruction"));
        }
        self.wave.lds_issued += 1;
        let place = Place::Lds(bits(self.wave.m0(), 0, 16) + step.inst.imm as u32);
        let change = exec.count_ones() as i32 * if op == Op::DsAppend { 1 } else { -1 };
        let (mut old, first) = ([0; 4], in_lane(exec.trailing_zeros() as usize));
        self.read(place, &mut old, Touch::Atomic).map_err(&first)?;
        let old = u32::from_le_bytes(old);
        let new = old.wrapping_add_signed(change).to_le_bytes();
        self.write(place, &new, Touch::Atomic).map_err(first)?;
        self.wave.update(step.result(0), 0, exec, |_, _| old);
        let number = self.wave.lds_issued;
        self.count(step, Counter::Lds, |pending| pending.lds_number = number);
        Ok(())
    }

    /// Numbers an instruction that may touch LDS. An atomic may be a release, so it publishes what
    /// its wave has finished, as a barrier would.
    pub(super) fn begin_lds_access(&mut self, transfer: &Transfer) {
        if matches!(transfer.kind, Kind::Atomic(_))
            && self.wave.counters.find(|p| p.lds_number != 0).is_none()
        {
            self.group.races.publish(self.wave.index, self.wave.lds_issued);
        }
        self.wave.lds_issued += 1;
    }

    fn lds_alignment(&self, transfer: &Transfer) -> usize {
        let target = &self.cx.target;
        let wide_bug =
            target.isa() == Isa::Gfx1010 && self.cx.workgroup_processor && transfer.bytes > 4;
        if target.generation() < Generation::Gfx9 || wide_bug {
            transfer.bytes.next_power_of_two()
        } else {
            1
        }
    }
}
