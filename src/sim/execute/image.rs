//! Loads, stores and atomics on linear images.

use smallvec::SmallVec;

use super::Core;
use super::spaces::Place;
use super::transfer::{Data, Kind, Transfer, WHOLE, in_lane};
use crate::Result;
use crate::descriptor::{Dimension, ImageDescriptor, bits};
use crate::isa::{Field, Flags, Op, Operand};
use crate::sim::check::waits::Counter;
use crate::sim::registers::set_bits;
use crate::sim::step::Step;
use crate::target::Generation;

impl<'p> Core<'_, 'p> {
    pub(super) fn access_image(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        let (inst, generation) = (&step.inst, self.cx.target.generation());
        let image = ImageDescriptor::decode(generation, self.wave.words(step.source(1)))?;
        // Before gfx10 only the descriptor says how many coordinates there are.
        let dimension = match generation {
            Generation::Gfx7 | Generation::Gfx8 | Generation::Gfx9 => image.dimension,
            _ => Dimension::from_code(inst.get(Field::DIM)),
        };
        let first = step.source(0).value;
        let addresses: SmallVec<[u32; 5]> = match generation >= Generation::Gfx10 {
            true => inst.image_addresses().collect(),
            false => (first..first + 5).collect(),
        };
        let (a16, axes) = (inst.get(Field::A16) != 0, dimension.axes());
        let mut positions = [[0; 4]; 64];
        for lane in set_bits(self.wave.exec()) {
            let coordinate = |index: usize| {
                let vgpr = addresses.get(index >> usize::from(a16)).copied().unwrap_or(first);
                let word = self.wave.row(Operand::vgpr(vgpr, 1), 0)[lane];
                if a16 { bits(word, 16 * (index as u32 % 2), 16) } else { word }
            };
            for (index, &axis) in axes.iter().enumerate() {
                positions[lane][axis] = coordinate(index);
            }
            // The image has one mip level, so any other is out of range.
            if inst.op.has(Flags::LOD) && coordinate(axes.len()) != 0 {
                positions[lane][0] = u32::MAX;
            }
        }
        if let Kind::Atomic(_) = transfer.kind {
            let place = |lane: usize, _| image.locate(positions[lane]).map(Place::Global);
            self.move_data((step, transfer, Data::of(step, transfer)), |_| WHOLE, place)?;
        } else {
            for lane in set_bits(self.wave.exec()) {
                let moved = self.move_texel(step, transfer, lane, &image, positions[lane]);
                moved.map_err(in_lane(lane))?;
            }
        }
        if inst.get(Field::TFE) | inst.get(Field::LWE) != 0 {
            self.report_residency(step);
        }
        if inst.op == Op::ImageMsaaLoad {
            self.count(step, Counter::Sample, |_| {});
        } else {
            self.count_vector(step, transfer, |_| {});
        }
        Ok(())
    }

    fn move_texel(
        &mut self,
        step: &Step,
        transfer: &Transfer,
        lane: usize,
        image: &ImageDescriptor,
        position: [u32; 4],
    ) -> Result<()> {
        let d16 = step.inst.get(Field::D16) != 0;
        let layout = self.channel_layout(d16, None);
        let channels = set_bits(step.inst.get(Field::DMASK).into()).enumerate();
        let place = |position| image.locate(position).map(Place::Global);
        if transfer.kind == Kind::Store {
            let mut values = [0; 4];
            for (slot, channel) in channels {
                values[channel] = self.channel(step.store_data(), lane, layout(slot));
            }
            return self.store_element(place(position), image.format, values, d16);
        }
        // From gfx11, this returns one channel of four samples.
        let gathers =
            step.inst.op == Op::ImageMsaaLoad && self.cx.target.generation() >= Generation::Gfx11;
        let first = step.inst.get(Field::DMASK).trailing_zeros() as usize % 4;
        let wanted: SmallVec<[_; 4]> = match gathers {
            true => (0..4).map(|slot| (slot, first, position[3] & !3 | slot as u32)).collect(),
            false => channels.map(|(slot, channel)| (slot, channel, position[3])).collect(),
        };
        for (slot, channel, sample) in wanted {
            let place = place([position[0], position[1], position[2], sample]);
            let values = self.load_element(place, image.format, image.select, d16)?;
            self.set_channel(step.result(0), lane, layout(slot), values[channel], false);
        }
        Ok(())
    }
}
