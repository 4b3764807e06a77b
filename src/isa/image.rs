//! The operands of image instructions, whose widths follow from their fields.

use super::{Field, Flags, Form, Inst, Operand};
use crate::Target;
use crate::target::{Features, Generation};

/// The coordinates and the derivatives in one direction that each value of `Field::DIM` takes.
const DIMENSIONS: [(u8, u8); 8] = [(1, 1), (2, 2), (3, 3), (3, 2), (2, 1), (3, 2), (3, 2), (4, 2)];

impl Inst {
    /// Whether it returns four values of one channel. gfx10's `image_msaa_load` is a plain load.
    pub fn gathers(&self, target: &Target) -> bool {
        let is_plain = self.op.has(Flags::MULTISAMPLED) && target.generation() == Generation::Gfx10;
        self.op.has(Flags::GATHER) && !is_plain
    }

    pub(super) fn image_operand_dwords(&self, index: usize, target: &Target) -> u8 {
        let row = self.op.row();
        let flag = |field| self.get(field) != 0;
        match index.checked_sub(row.results.into()) {
            Some(0) => self.image_address_dwords(target),
            Some(1) => 8,
            source => {
                let mut dwords = self.get(Field::DMASK).count_ones().max(1) as u8;
                if self.gathers(target) {
                    dwords = 4;
                }
                if flag(Field::D16) && !target.has(Features::UNPACKED_D16) {
                    dwords = dwords.div_ceil(2);
                }
                if source.is_none() && row.flags.contains(Flags::COMPARE_SWAP) {
                    dwords = dwords.div_ceil(2);
                }
                dwords + u8::from(source.is_none() && (flag(Field::TFE) || flag(Field::LWE)))
            }
        }
    }

    fn image_address_dwords(&self, target: &Target) -> u8 {
        let row = self.op.row();
        let has = |flag| row.flags.contains(flag);
        let a16 = self.get(Field::A16) != 0;
        let (coordinates, derivatives) = DIMENSIONS[self.get(Field::DIM) as usize];
        let last = coordinates * u8::from(!has(Flags::NO_COORDINATES)) + u8::from(has(Flags::LOD));
        let derivatives = derivatives * u8::from(has(Flags::GRADIENTS));
        let g16 = has(Flags::G16) || a16 && target.generation() < Generation::Gfx10;
        let packed = |count: u8, halves: bool| if halves { count.div_ceil(2) } else { count };
        row.extra_addresses + 2 * packed(derivatives, g16) + packed(last, a16)
    }

    /// The number of each VGPR of an image address, in order.
    ///
    /// In [`Form::Scattered`] vaddr has the first number and the count. The other numbers fill the
    /// bytes of `imm`, and then the values of the last two operands, which are otherwise unused.
    pub fn image_addresses(&self) -> impl Iterator<Item = u32> + use<> {
        let (vaddr, is_scattered) = (self.sources()[0], self.form == Form::Scattered);
        let others = [self.imm as u32, self.operands[4].value, self.operands[5].value];
        (0..u32::from(vaddr.dwords)).map(move |index| match index.checked_sub(1) {
            Some(at @ 0..12) if is_scattered => others[at as usize / 4] >> (at % 4 * 8) & 0xff,
            _ => vaddr.value + index,
        })
    }

    /// Makes the image address of 1 to 13 VGPRs that need not be adjacent.
    pub fn scatter_image_addresses(&mut self, vgprs: &[u8]) {
        let mut others = [0u32; 3];
        for (at, &vgpr) in vgprs.iter().skip(1).take(12).enumerate() {
            others[at / 4] |= u32::from(vgpr) << (at % 4 * 8);
        }
        let first = vgprs.first().copied().unwrap_or(0);
        self.sources_mut()[0] = Operand::vgpr(first.into(), vgprs.len() as u8);
        self.form = Form::Scattered;
        self.imm = others[0] as i32;
        self.operands[4].value = others[1];
        self.operands[5].value = others[2];
    }
}
