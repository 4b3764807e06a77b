//! The widths, offsets and scalar reads that hardware allows an instruction.

use std::ops::RangeInclusive;

use super::{Element, Field, Flags, Format, Immediate, Inst, Op, Type};
use crate::Target;
use crate::target::{Features, Generation};

/// How many distinct SGPRs and literals a vector instruction may read.
#[inline]
pub fn constant_bus_limit(op: Op, target: &Target) -> u32 {
    if target.has(Features::WIDE_CONSTANT_BUS) && !op.has(Flags::SHIFT64) { 2 } else { 1 }
}

/// The immediate offsets, in bytes, that a memory instruction can always use.
///
/// On gfx7 a scalar load's offset must also be a multiple of 4, and above 1020 it costs a literal.
/// For two-address DS instructions, this is the range of each offset, in elements.
#[inline]
pub fn offset_range(op: Op, target: &Target) -> RangeInclusive<i32> {
    use Generation::{Gfx7, Gfx8, Gfx9, Gfx10, Gfx11, Gfx12};
    let unsigned = |bits: u32| 0..=(1 << bits) - 1;
    let signed = |bits: u32| -(1 << (bits - 1))..=(1 << (bits - 1)) - 1;
    match (op.format(), target.generation()) {
        (Format::Ds, _) if op.row().immediate == Immediate::TwoOffsets => unsigned(8),
        (Format::Ds, _) => unsigned(16),
        // The field is signed from gfx9 on, but its sum with soffset may not be negative.
        (Format::Smem, Gfx7) => 0..=i32::MAX,
        (Format::Smem | Format::Mubuf | Format::Mtbuf, Gfx12) => unsigned(23),
        (Format::Smem, _) => unsigned(20),
        (Format::Mubuf | Format::Mtbuf, _) => unsigned(12),
        (Format::Flat, Gfx7 | Gfx8) => 0..=0,
        (Format::Flat, _) if target.has(Features::FLAT_OFFSET_BUG) => 0..=0,
        (Format::Flat, Gfx10) => unsigned(11),
        // gfx9 faults on a negative scratch offset, and RDNA 1 on one that is unaligned.
        (Format::Flat, Gfx9 | Gfx11) | (Format::Scratch, Gfx9) => unsigned(12),
        (Format::Scratch, Gfx10) if target.has(Features::FLAT_OFFSET_BUG) => unsigned(11),
        (Format::Global | Format::Scratch, Gfx10) => signed(12),
        (Format::Flat | Format::Global | Format::Scratch, Gfx12) => signed(24),
        (Format::Global | Format::Scratch, _) => signed(13),
        _ => 0..=0,
    }
}

impl Op {
    /// How many registers an operand covers on that target; 0 if the instruction's fields decide.
    /// A `tfe` load writes one more.
    #[inline]
    pub fn operand_dwords(self, index: usize, target: &Target) -> u8 {
        let row = self.row();
        let slot = row.slots[index];
        match (slot.ty, row.matrix) {
            (Type::Mask, _) => target.mask_dwords(),
            (Type::Halves(count), _) if target.has(Features::UNPACKED_D16) => count,
            (_, Some(shape)) if slot.dwords == 0 => match index {
                1 => shape.a_dwords(target),
                2 => shape.b_dwords(target),
                0 | 3 => shape.accumulator_dwords(target),
                _ => 0,
            },
            // A transposing load moves the same bytes in either wave size.
            _ if row.format == Format::Global && row.flags.contains(Flags::CROSS_LANE) => {
                slot.dwords / target.mask_dwords()
            }
            _ => slot.dwords,
        }
    }
}

impl Inst {
    /// How many registers an operand must cover, given the fields and the other operands.
    /// Before gfx10 an image address has no fixed width, and this is the least.
    #[inline]
    pub fn operand_dwords(&self, index: usize, target: &Target) -> u8 {
        let row = self.op.row();
        let dwords = self.op.operand_dwords(index, target);
        let bit = |field| self.get(field) as u8;
        match (row.format, index.checked_sub(row.results.into())) {
            (Format::Flat, Some(0)) | (Format::Global, Some(1)) => 2,
            (Format::Global, Some(0)) => 1 + u8::from(self.operands[index + 1].is_none()),
            (Format::Scratch, Some(0 | 1)) => 1,
            (Format::Mubuf | Format::Mtbuf, None) => dwords + bit(Field::TFE),
            (Format::Mubuf | Format::Mtbuf, Some(0)) => {
                bit(Field::OFFEN) + bit(Field::IDXEN) + 2 * bit(Field::ADDR64)
            }
            (Format::Mimg, _) if dwords == 0 => self.image_operand_dwords(index, target),
            (Format::Vop3p, Some(source @ (0 | 1)))
                if row.matrix.is_some_and(|shape| shape.a == Element::F8f6f4) =>
            {
                match self.get([Field::CBSZ, Field::BLGP][source]) {
                    0 | 1 => 8,
                    2 | 3 => 6,
                    _ => 4,
                }
            }
            _ => dwords,
        }
    }

    /// Whether it reads `m0` without naming it.
    #[inline]
    pub fn reads_m0(&self, target: &Target) -> bool {
        let row = self.op.row();
        row.flags.contains(Flags::READS_M0)
            || match row.format {
                Format::Ds if row.flags.contains(Flags::CROSS_LANE) => false,
                Format::Ds => target.has(Features::LDS_NEEDS_M0) || self.get(Field::GDS) != 0,
                Format::Flat => target.has(Features::LDS_NEEDS_M0),
                Format::Mubuf | Format::Global | Format::Scratch => self.get(Field::LDS) != 0,
                _ => false,
            }
    }
}
