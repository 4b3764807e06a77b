//! Flat, global and scratch instructions.

use super::Core;
use super::spaces::Place;
use super::transfer::{Data, Transfer, WHOLE, in_lane};
use crate::isa::Op;
use crate::isa::latency::timing;
use crate::sim::alu::fill;
use crate::sim::check::waits::Counter;
use crate::sim::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::sim::registers::set_bits;
use crate::sim::step::{Step, Unit};
use crate::target::{Features, Generation, Isa};
use crate::{Error, Result};

impl<'p> Core<'_, 'p> {
    pub(super) fn access_flat(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        let (target, imm) = (self.cx.target, step.inst.imm);
        if step.unit == Unit::Flat && imm != 0 && target.has(Features::FLAT_OFFSET_BUG) {
            return Err(Error::new(
                "hazard: this processor ignores the offset of a flat instruction",
            ));
        }
        self.begin_lds_access(transfer);
        let (data, scalar) = (Data::of(step, transfer), self.wave.scalar(step.source(1)));
        let mut vectors = [0; 64];
        match transfer.adds_lane {
            true => fill(&mut vectors, |lane| 4 * lane as u64),
            false => self.wave.read_lanes(step.source(0), &mut vectors[..self.wave.lanes]),
        }
        let place = |lane: usize| {
            let address = scalar.wrapping_add(vectors[lane]).wrapping_add_signed(imm.into());
            // The aperture is chosen before the offset is added.
            match (step.unit, (vectors[lane] >> 32) as u32) {
                (Unit::Scratch, _) | (Unit::Flat, PRIVATE_APERTURE) => {
                    Place::Private { lane, offset: address as u32 }
                }
                (Unit::Flat, SHARED_APERTURE) => Place::Lds(address as u32),
                _ => Place::Global(address),
            }
        };
        let (mut in_lds, mut elsewhere) = (false, false);
        for lane in set_bits(if step.unit == Unit::Global { 0 } else { self.wave.exec() }) {
            if step.unit == Unit::Scratch {
                let checked = self.check_scratch_address(vectors[lane] as u32, scalar as u32, imm);
                checked.map_err(in_lane(lane))?;
            }
            *(if matches!(place(lane), Place::Lds(_)) { &mut in_lds } else { &mut elsewhere }) =
                true;
        }
        self.move_data((step, transfer, data), |_| WHOLE, |lane, _| Some(place(lane)))?;
        // Before gfx10, a flat access to LDS may overtake others on both of its counters.
        let unordered = in_lds && target.generation() < Generation::Gfx10;
        self.count_vector(step, transfer, |pending| {
            (pending.reserves, pending.unordered) = (elsewhere || !in_lds, unordered);
        });
        if step.unit == Unit::Flat {
            let number = if in_lds { self.wave.lds_issued } else { 0 };
            self.count(step, Counter::Lds, |pending| {
                (pending.reserves, pending.unordered, pending.lds_number) =
                    (in_lds, unordered, number);
                pending.done += u64::from(timing(Op::DsLoadB32, &target).latency);
            });
        }
        Ok(())
    }

    /// The ways in which each generation adds the parts of a scratch address wrongly.
    #[inline]
    fn check_scratch_address(&self, vector: u32, scalar: u32, imm: i32) -> Result<()> {
        let target = &self.cx.target;
        let fault = match target.generation() {
            Generation::Gfx12 => return Ok(()),
            _ if (vector | scalar) >> 31 != 0 => "a negative register",
            Generation::Gfx9 if imm < 0 && target.isa() < Isa::Gfx942 => "a negative offset",
            Generation::Gfx10 if imm < 0 && imm % 4 != 0 && target.isa() == Isa::Gfx1010 => {
                "a negative offset that is no multiple of 4"
            }
            Generation::Gfx11
                if scalar != 0 && vector % 4 + scalar.wrapping_add_signed(imm) % 4 > 3 =>
            {
                "a sum of VGPR and SGPR that carries out of bit 1"
            }
            _ => return Ok(()),
        };
        Err(Error::new(format!(
            "addresses scratch memory with {fault}, which this processor gets wrong"
        )))
    }
}
