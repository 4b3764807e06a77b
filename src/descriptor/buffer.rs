//! Buffer descriptors: addressing and the range check.

use super::{Format, Select, bits};
use crate::target::Generation;
use crate::{Error, Result};

/// What makes an access out of range, from gfx10 on. Older processors decide by the stride and the
/// instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RangeCheck {
    /// The index against the records, and the offset against the stride.
    IndexAndOffset,
    /// The index against the records.
    Index,
    /// Nothing, unless there are no records.
    Disabled,
    /// The offset against the records, which count bytes.
    Raw,
}

/// Interleaving of records, so that neighbouring lanes touch neighbouring bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Swizzle {
    /// Bytes of a record that stay together: 4, or on some generations 2, 8 or 16.
    pub element_bytes: u32,
    /// Records that are interleaved: 8, 16, 32 or 64.
    pub index_stride: u32,
}

/// The four dwords that describe a buffer.
///
/// ```
/// use wavelift::{descriptor::BufferDescriptor, target::Generation};
/// let words = BufferDescriptor::raw(0x1000, 64).encode(Generation::Gfx11);
/// assert_eq!(words, [0x1000, 0, 64, 0x3001_6fac]);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct BufferDescriptor {
    /// The address, in 48 bits.
    pub base: u64,
    /// Bytes from one record to the next, below 16384; 0 for a raw buffer.
    pub stride: u32,
    /// The size: in records if there is a stride, else in bytes.
    pub records: u32,
    /// The format for formatted access; `None` if it is not one that [`Format`] covers.
    pub format: Option<Format>,
    /// The source of each result of a formatted load.
    pub select: [Select; 4],
    /// Interleaving of records.
    pub swizzle: Option<Swizzle>,
    /// Whether the lane's number is added to the index.
    pub add_lane: bool,
    /// The range check from gfx10 on.
    pub range_check: RangeCheck,
}

/// One lane's access to a buffer. Untyped accesses wider than a dword are checked dword by dword,
/// so each dword is an access; formatted and atomic ones are checked whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct BufferAccess {
    /// The index, if the instruction has one.
    pub index: Option<u32>,
    /// The vector offset plus the instruction's.
    pub offset: u32,
    /// The scalar offset, which is neither checked nor swizzled.
    pub scalar_offset: u32,
    /// The lane's number in its wave.
    pub lane: u32,
    /// The size.
    pub bytes: u32,
}

impl BufferDescriptor {
    /// `bytes` bytes at `base`.
    pub fn raw(base: u64, bytes: u32) -> Self {
        Self {
            base,
            stride: 0,
            records: bytes,
            format: Some(Format::F32),
            select: Select::IDENTITY,
            swizzle: None,
            add_lane: false,
            range_check: RangeCheck::Raw,
        }
    }

    /// `records` records of `stride` bytes at `base`.
    pub fn structured(base: u64, stride: u32, records: u32) -> Result<Self> {
        if !(1..1 << 14).contains(&stride) {
            return Err(Error::new(format!("a buffer's stride is 1 to 16383, not {stride}")));
        }
        Ok(Self { stride, range_check: RangeCheck::Index, ..Self::raw(base, records) })
    }

    /// The same buffer with a format for formatted access.
    #[must_use]
    pub fn with_format(self, format: Format) -> Self {
        Self { format: Some(format), ..self }
    }

    /// Whether the hardware's size field counts bytes although there is a stride.
    fn counts_bytes(&self, generation: Generation) -> bool {
        generation == Generation::Gfx8 && self.stride != 0 && self.swizzle.is_none()
    }

    /// The descriptor's dwords.
    pub fn encode(&self, generation: Generation) -> [u32; 4] {
        let mut high = (self.base >> 32) as u32 & 0xffff | bits(self.stride, 0, 14) << 16;
        let mut flags = Select::encode(self.select) | u32::from(self.add_lane) << 23;
        let format = self.format.map_or(0, |format| format.code(generation));
        if generation < Generation::Gfx10 {
            flags |= (format >> 4) << 12 | (format & 15) << 15;
        } else {
            flags |= format << 12 | (self.range_check as u32) << 28;
            flags |= u32::from(generation == Generation::Gfx10) << 24;
        }
        if let Some(swizzle) = self.swizzle {
            let element = swizzle.element_bytes.clamp(2, 16).ilog2() - 1;
            flags |= (swizzle.index_stride.clamp(8, 64).ilog2() - 3) << 21;
            flags |= if generation < Generation::Gfx9 { element << 19 } else { 0 };
            high |= if generation < Generation::Gfx11 { 1 << 31 } else { element << 30 };
        }
        let unit = if self.counts_bytes(generation) { self.stride } else { 1 };
        [self.base as u32, high, self.records.saturating_mul(unit), flags]
    }

    /// Reads a descriptor. `records` is the hardware's field, which on gfx8 counts bytes unless
    /// the buffer is swizzled.
    pub fn decode(generation: Generation, [low, high, records, flags]: [u32; 4]) -> Self {
        use RangeCheck::{Disabled, Index, IndexAndOffset, Raw};
        let format = match generation {
            Generation::Gfx10 => bits(flags, 12, 7),
            Generation::Gfx11 | Generation::Gfx12 => bits(flags, 12, 6),
            _ => bits(flags, 15, 4) | bits(flags, 12, 3) << 4,
        };
        let element = match generation {
            Generation::Gfx11 | Generation::Gfx12 => Some(high >> 30).filter(|&size| size != 0),
            Generation::Gfx9 | Generation::Gfx10 => (high >> 31 != 0).then_some(1),
            _ => (high >> 31 != 0).then_some(bits(flags, 19, 2)),
        };
        Self {
            base: u64::from(low) | u64::from(high & 0xffff) << 32,
            stride: bits(high, 16, 14),
            records,
            format: Format::find(generation, format),
            select: Select::decode(flags),
            swizzle: element.map(|size| Swizzle {
                element_bytes: 2 << size,
                index_stride: 8 << bits(flags, 21, 2),
            }),
            add_lane: bits(flags, 23, 1) != 0,
            range_check: [IndexAndOffset, Index, Disabled, Raw][bits(flags, 28, 2) as usize],
        }
    }

    /// The address of an access through a decoded descriptor, or `None` if it is out of range.
    pub fn locate(&self, generation: Generation, access: BufferAccess) -> Option<u64> {
        let lane = if self.add_lane { access.lane } else { 0 };
        let index = u64::from(access.index.unwrap_or(0).wrapping_add(lane));
        let (offset, stride) = (u64::from(access.offset), u64::from(self.stride));
        let (end, records) = (offset + u64::from(access.bytes), u64::from(self.records));
        let inside = if generation >= Generation::Gfx10 {
            match self.range_check {
                RangeCheck::Raw if self.swizzle.is_none() || stride == 0 => end <= records,
                RangeCheck::Raw | RangeCheck::IndexAndOffset => index < records && end <= stride,
                RangeCheck::Index => index < records,
                RangeCheck::Disabled => records != 0,
            }
        } else if self.add_lane && access.index.is_none() {
            true
        } else if self.counts_bytes(generation) {
            index * stride + end <= records
        } else if stride == 0 || generation == Generation::Gfx9 && access.index.is_none() {
            end <= records
        } else {
            index < records
        };
        let within = match self.swizzle {
            None => index * stride + offset,
            Some(swizzle) => {
                let element = u64::from(swizzle.element_bytes);
                let group = u64::from(swizzle.index_stride);
                (index / group * stride + offset / element * element) * group
                    + index % group * element
                    + offset % element
            }
        };
        inside.then(|| self.base + u64::from(access.scalar_offset) + within)
    }

    /// The address that a scalar load of `bytes` (at most a dword) reads, or `None` if it is out
    /// of range. Here `offset` includes the scalar offset.
    pub fn locate_scalar(&self, offset: u64, bytes: u32) -> Option<u64> {
        let size = u64::from(self.records) * u64::from(self.stride.max(1));
        let offset = offset - offset % u64::from(bytes);
        (offset.saturating_add(bytes.into()) <= size).then(|| (self.base & !3) + offset)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Generation::*;

    #[test]
    fn built_descriptors_check_the_same_range_on_every_generation() {
        for generation in [Gfx7, Gfx8, Gfx9, Gfx10, Gfx11, Gfx12] {
            let locate = |built: BufferDescriptor, index, offset| {
                let access = BufferAccess { index, offset, scalar_offset: 256, lane: 5, bytes: 4 };
                BufferDescriptor::decode(generation, built.encode(generation))
                    .locate(generation, access)
            };
            let raw = BufferDescriptor::raw(1 << 40, 64);
            assert_eq!(locate(raw, None, 60), Some((1 << 40) + 316));
            assert_eq!(locate(raw, None, 64), None);
            let structured = BufferDescriptor::structured(0, 12, 10).unwrap();
            assert_eq!(locate(structured, Some(9), 8), Some(372));
            assert_eq!(locate(structured, Some(10), 0), None);
            let swizzle = Some(Swizzle { element_bytes: 4, index_stride: 64 });
            let private =
                BufferDescriptor { swizzle, add_lane: true, ..BufferDescriptor::raw(0, 99) };
            assert_eq!(locate(private, None, 8), Some(256 + 512 + 20));
        }
    }
}
