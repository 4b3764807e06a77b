//! Bounds-checked bytes of global memory, LDS and scratch. Errors here complete the words
//! "lane 3 ...".

use std::ops::Range;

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
    #[inline]
    pub fn require_alignment(self, alignment: usize, what: &str) -> Result<()> {
        let address = match self {
            Self::Global(address) => address,
            Self::Lds(offset) | Self::Private { offset, .. } => offset.into(),
        };
        if address & (alignment as u64 - 1) == 0 {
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
    /// Reads from 1 to 16 bytes.
    #[inline]
    pub(super) fn read(&mut self, place: Place, bytes: &mut [u8], touch: Touch) -> Result<()> {
        match place {
            Place::Global(address) => match self.memory.bytes(address, bytes.len()) {
                Some(found) => copy(bytes, found),
                None => copy(bytes, self.scratch(address, bytes.len(), touch)?),
            },
            Place::Lds(address) => copy(bytes, self.lds(address, bytes, touch)?),
            Place::Private { lane, offset } => {
                let mut done = 0;
                while done < bytes.len() {
                    let found = self.private(lane, offset, done..bytes.len(), touch)?;
                    copy(&mut bytes[done..][..found.len()], found);
                    done += found.len();
                }
            }
        }
        Ok(())
    }

    /// Writes from 1 to 16 bytes.
    #[inline]
    pub(super) fn write(&mut self, place: Place, bytes: &[u8], touch: Touch) -> Result<()> {
        match place {
            Place::Global(address) => match self.memory.bytes_mut(address, bytes.len()) {
                Some(found) => {
                    copy(found, bytes);
                    self.wave.stored.insert(address, bytes.len());
                    if self.wave.counters.scalar_bytes.contains(&address) {
                        self.check_scalar_loads(address)?;
                    }
                }
                None => copy(self.scratch(address, bytes.len(), touch)?, bytes),
            },
            Place::Lds(address) => copy(self.lds(address, bytes, touch)?, bytes),
            Place::Private { lane, offset } => {
                let mut done = 0;
                while done < bytes.len() {
                    let found = self.private(lane, offset, done..bytes.len(), touch)?;
                    let length = found.len();
                    copy(found, &bytes[done..][..length]);
                    done += length;
                }
            }
        }
        Ok(())
    }

    /// Nothing orders a vector store after an earlier scalar load but a wait.
    #[cold]
    fn check_scalar_loads(&self, address: u64) -> Result<()> {
        let what = format_args!("{address:#x} is written");
        let found = self.wave.counters.forbid(what, &self.cx.target, |pending| {
            pending.step.unit == Unit::Smem && pending.bytes.contains(&address)
        });
        found.map_err(|error| Error::new(format!("has a {}", error.message)))
    }

    /// Scratch memory interleaves the lanes dword by dword. This gives as many of the bytes `part`
    /// of a lane's access at `offset` as lie side by side.
    #[inline]
    fn private(
        &mut self,
        lane: usize,
        offset: u32,
        part: Range<usize>,
        touch: Touch,
    ) -> Result<&mut [u8]> {
        let register = self.wave.pair(sgpr::FLAT_SCRATCH);
        let base = match self.cx.target.generation() {
            Generation::Gfx7 | Generation::Gfx8 => SCRATCH_BASE + (register >> 32 << 8),
            _ => register,
        };
        let start = offset as usize + part.start;
        let interleaved = (start / 4 * self.wave.lanes + lane) * 4 + start % 4;
        self.scratch(base.wrapping_add(interleaved as u64), part.len().min(4 - start % 4), touch)
    }

    /// The bytes at a global address that no allocation holds.
    #[inline]
    fn scratch(&mut self, address: u64, length: usize, touch: Touch) -> Result<&mut [u8]> {
        let start = address.wrapping_sub(self.wave.scratch_start);
        let size = u64::from(self.cx.scratch_bytes) * self.wave.lanes as u64;
        if start.saturating_add(length as u64) > size {
            return Err(self.outside_scratch(address, length, touch));
        }
        extend_with_poison(&mut self.wave.scratch, start as usize + length);
        Ok(&mut self.wave.scratch[start as usize..][..length])
    }

    #[cold]
    fn outside_scratch(&self, address: u64, length: usize, touch: Touch) -> Error {
        if !(SCRATCH_BASE..SCRATCH_END).contains(&address) {
            let unset = self.wave.scalars[sgpr::FLAT_SCRATCH as usize + 1] == POISON
                && (address >> 32) as u32 == POISON;
            let place = self.memory.describe(address, length);
            return refused(
                touch,
                length,
                &(place + if unset { "; so is flat_scratch" } else { "" }),
            );
        }
        let start = address.wrapping_sub(self.wave.scratch_start) as i64;
        let offset = start.div_euclid(4 * self.wave.lanes as i64) * 4 + start.rem_euclid(4);
        let size = self.cx.scratch_bytes;
        let place = format!("at offset {offset}, outside its {size} bytes of scratch memory");
        refused(touch, length, &place)
    }

    /// The bytes of LDS that an access of `bytes` covers.
    #[inline]
    fn lds(&mut self, address: u32, bytes: &[u8], touch: Touch) -> Result<&mut [u8]> {
        let (start, size) = (address as usize, self.group.lds.len());
        let refuse =
            |why: &str| Err(refused(touch, bytes.len(), &format!("at offset {address}{why}")));
        let Some(found) = self.group.lds.get_mut(start..start + bytes.len()) else {
            return refuse(&format!(", outside the workgroup's {size} bytes of LDS"));
        };
        let m0 = self.wave.m0();
        if self.cx.target.has(Features::LDS_NEEDS_M0)
            && (m0 == POISON || start + bytes.len() > m0 as usize)
        {
            return refuse(&format!(" of LDS, but m0, which bounds LDS, holds {m0:#x}"));
        }
        if self.wave.loads_to_lds && touch == Touch::Read {
            let what = format_args!("offset {address} of LDS is read");
            let found = self.wave.counters.forbid(what, &self.cx.target, |pending| {
                pending.lds_number != 0 && pending.bytes.contains(&address.into())
            });
            found.map_err(|error| Error::new(format!("has a {}", error.message)))?;
        }
        if self.group.waves > 1 && self.cx.options.lds_races {
            let atomic = touch == Touch::Atomic;
            let visit = Visit { number: self.wave.lds_issued, wave: self.wave.index as u8, atomic };
            if let Err(rival) = self.group.races.visit(visit, touch, start, [found, bytes]) {
                let verb = if rival.wrote { "wrote" } else { "read" };
                return refuse(&format!(
                    " of LDS, in a race: wave {} {verb} byte {}, with no wait and barrier since",
                    rival.wave, rival.address
                ));
            }
        }
        Ok(found)
    }
}

/// Copies, without a call for the commonest sizes.
#[inline]
fn copy(to: &mut [u8], from: &[u8]) {
    match to.len() {
        1 => to[0] = from[0],
        2 => to[..2].copy_from_slice(&from[..2]),
        4 => to[..4].copy_from_slice(&from[..4]),
        8 => to[..8].copy_from_slice(&from[..8]),
        16 => to[..16].copy_from_slice(&from[..16]),
        _ => to.copy_from_slice(from),
    }
}
