//! Bounds-checked bytes of global memory, LDS and scratch. Errors here complete the words
//! "lane 3 ...".

use super::Core;
use crate::isa::sgpr;
use crate::sim::check::races::{Touch, Visit};
use crate::sim::memory::{POISON, SCRATCH_BASE, SCRATCH_END, extend_with_poison};
use crate::sim::step::Unit;
use crate::target::{Features, Generation};
use crate::{Error, Result};

/// An address in one of the spaces.
#[derive(Clone, Copy, Debug)]
pub enum Place {
    /// This includes the wave's scratch memory, where a buffer descriptor can reach it.
    Global(u64),
    Lds(u32),
    /// An offset in one lane's scratch memory.
    Private {
        lane: usize,
        offset: u32,
    },
}

impl Place {
    pub fn require_alignment(self, alignment: usize, what: &str) -> Result<()> {
        let address = match self {
            Self::Global(address) => address,
            Self::Lds(offset) | Self::Private { offset, .. } => offset.into(),
        };
        if address.is_multiple_of(alignment as u64) {
            return Ok(());
        }
        Err(Error::new(format!(
            "uses {address:#x} for {what}, which must be aligned to {alignment} bytes"
        )))
    }
}

#[cold]
fn refused(touch: Touch, length: usize, place: &str) -> Error {
    let verb = if touch == Touch::Read { "reads" } else { "writes" };
    Error::new(format!("{verb} {length} bytes {place}"))
}

impl Core<'_, '_> {
    #[inline]
    pub(super) fn read(&mut self, place: Place, bytes: &mut [u8], touch: Touch) -> Result<()> {
        match place {
            Place::Global(address) => match self.memory.bytes(address, bytes.len()) {
                Some(found) => copy(bytes, found),
                None => copy(bytes, self.scratch(address, bytes.len(), touch)?),
            },
            Place::Lds(address) => copy(bytes, self.lds(address, bytes, touch)?),
            Place::Private { lane, offset } => {
                for (address, range) in self.private_pieces(lane, offset, bytes.len()) {
                    let length = range.len();
                    copy(&mut bytes[range], self.scratch(address, length, touch)?);
                }
            }
        }
        Ok(())
    }

    #[inline]
    pub(super) fn write(&mut self, place: Place, bytes: &[u8], touch: Touch) -> Result<()> {
        match place {
            Place::Global(address) => match self.memory.bytes_mut(address, bytes.len()) {
                Some(found) => {
                    copy(found, bytes);
                    self.check_scalar_loads(address)?;
                }
                None => copy(self.scratch(address, bytes.len(), touch)?, bytes),
            },
            Place::Lds(address) => copy(self.lds(address, bytes, touch)?, bytes),
            Place::Private { lane, offset } => {
                for (address, range) in self.private_pieces(lane, offset, bytes.len()) {
                    copy(self.scratch(address, range.len(), touch)?, &bytes[range]);
                }
            }
        }
        Ok(())
    }

    /// Nothing orders a vector store after an earlier scalar load but a wait.
    #[inline]
    fn check_scalar_loads(&self, address: u64) -> Result<()> {
        if !self.wave.counters.reserved.meets(&crate::sim::registers::Registers::SCALAR) {
            return Ok(());
        }
        let what = format_args!("{address:#x} is written");
        let found = self.wave.counters.forbid(what, &self.cx.target, |pending| {
            pending.step.unit == Unit::Smem && pending.bytes.contains(&address)
        });
        found.map_err(|error| Error::new(format!("has a {}", error.message)))
    }

    /// Scratch memory interleaves the lanes dword by dword. This gives the address of each piece
    /// of an access, and the bytes of the access that lie there.
    fn private_pieces(
        &self,
        lane: usize,
        offset: u32,
        length: usize,
    ) -> impl Iterator<Item = (u64, std::ops::Range<usize>)> + use<> {
        let [low, high] =
            [0, 1].map(|half| u64::from(self.wave.scalars[sgpr::FLAT_SCRATCH as usize + half]));
        let base = match self.cx.target.generation() {
            Generation::Gfx7 | Generation::Gfx8 => SCRATCH_BASE + (high << 8),
            _ => low | high << 32,
        };
        let (lanes, start) = (self.wave.lanes, offset as usize);
        (start / 4..(start + length).div_ceil(4)).map(move |dword| {
            let (first, end) = (start.max(4 * dword), (start + length).min(4 * dword + 4));
            let interleaved = (dword * lanes + lane) * 4 + first % 4;
            (base.wrapping_add(interleaved as u64), first - start..end - start)
        })
    }

    /// The bytes at a global address that no allocation holds.
    fn scratch(&mut self, address: u64, length: usize, touch: Touch) -> Result<&mut [u8]> {
        if !(SCRATCH_BASE..SCRATCH_END).contains(&address) {
            let unset = self.wave.scalars[sgpr::FLAT_SCRATCH as usize + 1] == POISON
                && (address >> 32) as u32 == POISON;
            let place = self.memory.describe(address, length);
            return Err(refused(
                touch,
                length,
                &(place + if unset { "; so is flat_scratch" } else { "" }),
            ));
        }
        let start =
            (address - SCRATCH_BASE) as i64 - i64::from(self.cx.scratch_offset(self.wave.index));
        let (lanes, size) = (self.wave.lanes as i64, self.cx.scratch_bytes);
        if start < 0 || start + length as i64 > i64::from(size) * lanes {
            let offset = start.div_euclid(4 * lanes) * 4 + start.rem_euclid(4);
            let place = format!("at offset {offset}, outside its {size} bytes of scratch memory");
            return Err(refused(touch, length, &place));
        }
        extend_with_poison(&mut self.wave.scratch, start as usize + length);
        Ok(&mut self.wave.scratch[start as usize..][..length])
    }

    /// The bytes of LDS that an access of `bytes` covers.
    #[inline]
    fn lds(&mut self, address: u32, bytes: &[u8], touch: Touch) -> Result<&mut [u8]> {
        let (range, size) =
            (address as usize..address as usize + bytes.len(), self.group.lds.len());
        let refuse =
            |why: &str| Err(refused(touch, bytes.len(), &format!("at offset {address}{why}")));
        if range.end > size {
            return refuse(&format!(", outside the workgroup's {size} bytes of LDS"));
        }
        let m0 = self.wave.m0();
        if self.cx.target.has(Features::LDS_NEEDS_M0) && (m0 == POISON || range.end > m0 as usize) {
            return refuse(&format!(" of LDS, but m0, which bounds LDS, holds {m0:#x}"));
        }
        let found = &mut self.group.lds[range.clone()];
        if self.group.waves > 1 && self.cx.options.lds_races {
            let atomic = touch == Touch::Atomic;
            let visit = Visit { number: self.wave.lds_issued, wave: self.wave.index as u8, atomic };
            if let Err(rival) =
                self.group.races.visit(visit, touch, range, |at| found[at] == bytes[at])
            {
                let verb = if rival.wrote { "wrote" } else { "read" };
                return refuse(&format!(
                    " of LDS, in a race: wave {} {verb} byte {}, and no wait and barrier lie between",
                    rival.wave, rival.address
                ));
            }
        }
        Ok(found)
    }
}

/// Copies, without a call for the commonest size.
#[inline]
fn copy(to: &mut [u8], from: &[u8]) {
    match (to, from) {
        (to @ &mut [_, _, _, _], &[a, b, c, d]) => to.copy_from_slice(&[a, b, c, d]),
        (to, from) => to.copy_from_slice(from),
    }
}
