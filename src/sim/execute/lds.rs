//! Loads, stores and atomics on LDS.

use super::Core;
use super::spaces::Place;
use super::transfer::{Data, Kind, Transfer, in_lane};
use crate::Result;
use crate::descriptor::bits;
use crate::isa::Operand;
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
        let alignment = self.lds_alignment(transfer);
        for lane in set_bits(self.wave.exec()) {
            let base = match transfer.adds_lane {
                true => bits(self.wave.m0(), 0, 16) + 4 * lane as u32,
                false => self.wave.row(step.source(0), 0)[lane],
            };
            for &(offset, data) in accesses {
                let address = base.wrapping_add(offset);
                let place = Place::Lds(address);
                (place.require_alignment(alignment, "LDS"))
                    .and_then(|()| self.check_loads_to_lds(address))
                    .and_then(|()| {
                        self.move_data((step, transfer, data), lane, true, |_| Some(place))
                    })
                    .map_err(in_lane(lane))?;
            }
        }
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

    #[inline]
    fn check_loads_to_lds(&self, address: u32) -> Result<()> {
        if !self.wave.loads_to_lds {
            return Ok(());
        }
        let what = format_args!("offset {address} of LDS is used");
        let found = self.wave.counters.forbid(what, &self.cx.target, |pending| {
            pending.lds_number != 0 && pending.bytes.contains(&address.into())
        });
        found.map_err(|error| crate::Error::new(format!("has a {}", error.message)))
    }
}
