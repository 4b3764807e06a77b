//! The global address space: allocations far apart, so that a stray access hits none of them.

use crate::{Error, Result};

/// What uninitialised registers and memory hold. It is a NaN in every float format.
pub const POISON: u32 = 0xfffd_ffad;

/// The high dword of a generic pointer to LDS.
pub(super) const SHARED_APERTURE: u32 = 0x1_0000;
/// The high dword of a generic pointer to scratch.
pub(super) const PRIVATE_APERTURE: u32 = 0x2_0000;

/// Each allocation has an 8 GiB slot to itself.
const SLOT_BITS: u32 = 33;
const SLOTS: usize = 1 << (47 - SLOT_BITS);
/// Slots below this stay empty, to catch null pointers and lost high dwords.
const FIRST_SLOT: usize = 16;
/// Where the scratch memory of waves appears. Each wave can reach only its own part.
pub(super) const SCRATCH_BASE: u64 = (8 << SLOT_BITS) - 256;
pub(super) const SCRATCH_END: u64 = 12 << SLOT_BITS;

/// Grows `bytes` to at least `length` with the poison pattern.
#[inline]
pub(super) fn extend_with_poison(bytes: &mut Vec<u8>, length: usize) {
    let start = bytes.len();
    if length > start {
        bytes.resize(length.next_multiple_of(4), 0);
        bytes[start..].as_chunks_mut().0.fill(POISON.to_le_bytes());
    }
}

struct Allocation {
    base: u64,
    bytes: Vec<u8>,
    purpose: &'static str,
    /// The parts that kernels may not write.
    read_only: Vec<std::ops::Range<u64>>,
}

/// The memory that a host and its kernels share.
#[derive(Default)]
pub struct Memory {
    slots: Vec<Option<Allocation>>,
    free: Vec<usize>,
}

impl Memory {
    /// Makes `bytes` an allocation and returns its address, a multiple of 256. `purpose` names it
    /// in faults.
    ///
    /// Its middle lies at a multiple of 4 GiB, so code that loses a carry between the halves of an
    /// address faults.
    pub fn allocate(&mut self, bytes: Vec<u8>, purpose: &'static str) -> Result<u64> {
        if bytes.len() as u64 > 1 << 32 {
            return Err(Error::new("the simulator's allocations hold at most 4 GiB"));
        }
        let index = self.free.pop().unwrap_or(self.slots.len());
        if FIRST_SLOT + index == SLOTS {
            return Err(Error::new(format!("the simulator holds at most {index} allocations")));
        }
        let middle = (((FIRST_SLOT + index) as u64) << SLOT_BITS) + (1 << 32);
        let base = middle - ((bytes.len() as u64 / 2) & !255);
        self.slots.resize_with(self.slots.len().max(index + 1), || None);
        self.slots[index] = Some(Allocation { base, bytes, purpose, read_only: Vec::new() });
        Ok(base)
    }

    /// Ends the allocation at `address`, and returns its bytes.
    pub fn release(&mut self, address: u64) -> Option<Vec<u8>> {
        let index = Self::index(address);
        let allocation = self.slots.get_mut(index)?.take()?;
        self.free.push(index);
        Some(allocation.bytes)
    }

    /// Forbids kernels to write part of an allocation.
    pub(super) fn protect(&mut self, address: u64, length: u64) {
        if let Some(Some(allocation)) = self.slots.get_mut(Self::index(address)) {
            allocation.read_only.push(address..address + length);
        }
    }

    #[inline]
    fn index(address: u64) -> usize {
        ((address >> SLOT_BITS) as usize).wrapping_sub(FIRST_SLOT)
    }

    /// The bytes at `address`, if one allocation holds them all.
    #[inline]
    pub fn bytes(&self, address: u64, length: usize) -> Option<&[u8]> {
        let allocation = self.slots.get(Self::index(address))?.as_ref()?;
        allocation.bytes.get(address.checked_sub(allocation.base)? as usize..)?.get(..length)
    }

    /// The bytes at `address`, if one allocation holds them all and they may be written.
    #[inline]
    pub fn bytes_mut(&mut self, address: u64, length: usize) -> Option<&mut [u8]> {
        let allocation = self.slots.get_mut(Self::index(address))?.as_mut()?;
        if allocation.read_only.iter().any(|range| range.contains(&address)) {
            return None;
        }
        let start = address.checked_sub(allocation.base)? as usize;
        allocation.bytes.get_mut(start..)?.get_mut(..length)
    }

    /// Says why an access was refused.
    pub(super) fn describe(&self, address: u64, length: usize) -> String {
        match self.slots.get(Self::index(address)) {
            Some(Some(Allocation { purpose, .. })) if self.bytes(address, length).is_some() => {
                format!("at {address:#x}, in a read-only part of {purpose}")
            }
            Some(Some(Allocation { base, bytes, purpose, .. })) => format!(
                "at {address:#x}, outside {purpose}: that is offset {} and it has {} bytes",
                address.wrapping_sub(*base) as i64,
                bytes.len()
            ),
            _ if [address as u32, (address >> 32) as u32].contains(&POISON) => {
                format!("at {address:#x}, outside every buffer: the address is uninitialised")
            }
            _ => format!("at {address:#x}, outside every buffer"),
        }
    }
}
