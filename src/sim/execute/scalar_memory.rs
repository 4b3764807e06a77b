//! Scalar loads.

use super::Core;
use super::transfer::Transfer;
use crate::descriptor::{BufferDescriptor, signed};
use crate::isa::{Field, Kind};
use crate::sim::check::waits::Counter;
use crate::sim::memory::POISON;
use crate::sim::registers::set_bits;
use crate::sim::step::Step;
use crate::{Error, Result};

impl<'p> Core<'_, 'p> {
    pub(super) fn scalar_load(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        let (base, result, target) = (step.source(0), step.result(0), &self.cx.target);
        // Only gfx7 has a literal here, and it counts dwords.
        let scale = if step.source(1).kind == Kind::Literal { 4 } else { 1 };
        let offset =
            (scale * self.wave.scalar(step.source(1))).checked_add_signed(step.inst.imm.into());
        let negative = offset.is_none() && (base.dwords == 4 || !step.source(1).is_none());
        if negative {
            return Err(Error::new("the offset of this scalar load may not be negative"));
        }
        let offset = offset.unwrap_or(step.inst.imm as u64);
        let buffer = (base.dwords == 4)
            .then(|| BufferDescriptor::decode(target.generation(), self.wave.words(base)));
        let start =
            buffer.map_or(self.wave.scalar(base), |buffer| buffer.base).wrapping_add(offset);
        let (size, piece) = (transfer.bytes as u64, transfer.bytes.min(4));
        if buffer.is_none() && !start.is_multiple_of(piece as u64) {
            return Err(Error::new(format!(
                "the scalar load's address, {start:#x}, is misaligned"
            )));
        }
        // A load that crosses a page may be replayed after part of it has arrived.
        let crosses = start % 4096 + size > 4096;
        if crosses && target.may_replay() && step.writes.meets(&step.reads) {
            return Err(Error::new(
                "hazard: with XNACK, an unaligned load may not overwrite its base",
            ));
        }
        let bypasses_cache = step.inst.get(Field::CACHE) != 0;
        for dword in 0..transfer.bytes.div_ceil(4) {
            let at = 4 * dword as u64;
            let address = match buffer {
                Some(buffer) => buffer.locate_scalar(offset + at, piece as u32),
                None => Some(start.wrapping_add(at)),
            };
            let mut value = 0;
            if let Some(address) = address {
                value = self.scalar_dword(start, address, piece)?;
                if !bypasses_cache {
                    value = self.through_cache(value, address, piece, dword == 0)?;
                }
            }
            let value =
                if transfer.signed { signed(value, 8 * piece as u32) as u32 } else { value };
            self.wave.set_word(result, dword, value);
        }
        self.count(step, Counter::Scalar, |pending| {
            (pending.unordered, pending.bytes) = (true, start..start.saturating_add(size));
        });
        Ok(())
    }

    /// Poisons the bytes that vector stores have written. Loads are widened over bytes that they do
    /// not need, so it is a fault only if all of the first dword was written.
    fn through_cache(&self, value: u32, address: u64, length: usize, first: bool) -> Result<u32> {
        let all = (1 << length) - 1;
        let stale = (self.wave.stored.from(address) | self.group.stored.from(address)) & all;
        if first && stale == all {
            return Err(Error::new(format!(
                "stale read: a vector store has written {address:#x}, which the scalar cache misses"
            )));
        }
        let poisoned: u32 = set_bits(stale).map(|byte| 0xff << (8 * byte)).sum();
        Ok(value & !poisoned | POISON & poisoned)
    }

    /// Compilers widen scalar loads where the alignment shows that no page ends, so a load that
    /// starts in a buffer may run on, into poison, to the end of that cache line.
    fn scalar_dword(&self, start: u64, address: u64, length: usize) -> Result<u32> {
        if let Some(&[a, b, c, d]) = self.memory.bytes(address, length) {
            return Ok(u32::from_le_bytes([a, b, c, d]));
        }
        let mut bytes = if length == 4 { POISON.to_le_bytes() } else { [0; 4] };
        let inside = (1..=length).rev().find_map(|length| self.memory.bytes(address, length));
        bytes[..inside.map_or(0, <[u8]>::len)].copy_from_slice(inside.unwrap_or_default());
        let held = |address| self.memory.bytes(address, 1).is_some();
        if inside.is_none() && !(held(start) && held(address & !63)) {
            let place = self.memory.describe(address, length);
            return Err(Error::new(format!("the scalar unit reads {length} bytes {place}")));
        }
        Ok(u32::from_le_bytes(bytes))
    }
}
