//! Buffer instructions, and the formatted access that images share with them.

use super::Core;
use super::spaces::Place;
use super::transfer::{Data, Kind, Transfer, in_lane};
use crate::descriptor::{BufferAccess, BufferDescriptor, Format, RangeCheck, Select, bits};
use crate::isa::{self, Field, Operand};
use crate::sim::check::races::Touch;
use crate::sim::registers::set_bits;
use crate::sim::step::Step;
use crate::target::{Features, Generation};
use crate::{Error, Result};

impl<'p> Core<'_, 'p> {
    pub(super) fn access_buffer(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        let (inst, generation) = (&step.inst, self.cx.target.generation());
        let mut buffer = BufferDescriptor::decode(generation, self.wave.words(step.source(1)));
        if inst.op.format() == isa::Format::Mtbuf {
            buffer.format = Some(Format::from_code(generation, inst.get(Field::FORMAT))?);
            buffer.select = Select::IDENTITY;
        }
        self.begin_lds_access(transfer);
        let [indexed, offset, wide] =
            [Field::IDXEN, Field::OFFEN, Field::ADDR64].map(|f| inst.get(f) != 0);
        let (vaddr, data) = (step.source(0), Data::of(step, transfer));
        let scalar_offset = self.wave.scalar(step.source(2)) as u32;
        let words = [*self.wave.row(vaddr, 0), *self.wave.row(vaddr, 1)];
        let start = |lane: usize| {
            (if offset { words[usize::from(indexed)][lane] } else { 0 })
                .wrapping_add(inst.imm as u32)
        };
        // gfx7's 64-bit addresses are added to the base, and have no range check.
        let open = BufferDescriptor { records: 1, range_check: RangeCheck::Disabled, ..buffer };
        let locate = |lane: usize, at: usize, bytes: usize| {
            let access = BufferAccess {
                index: indexed.then_some(words[0][lane]),
                offset: start(lane).checked_add(at as u32)?,
                scalar_offset,
                lane: lane as u32,
                bytes: bytes as u32,
            };
            let pointer = u64::from(words[0][lane]) | u64::from(words[1][lane]) << 32;
            Some(Place::Global(match wide {
                true => open.locate(Generation::Gfx10, access)?.wrapping_add(pointer),
                false => buffer.locate(generation, access)?,
            }))
        };
        if transfer.channels != 0 {
            for lane in set_bits(self.wave.exec()) {
                let format = buffer.format.ok_or_else(|| {
                    Error::new("the descriptor's format is not one with 8-, 16- or 32-bit channels")
                })?;
                let place = locate(lane, 0, format.bytes() as usize);
                let moved =
                    self.move_formatted(step, transfer, lane, (format, buffer.select), place);
                moved.map_err(in_lane(lane))?;
            }
        } else {
            let piece = |lane: usize| match transfer.kind {
                Kind::Atomic(_) => transfer.bytes,
                // From gfx9, an unaligned access follows the swizzle from one element to the next.
                _ if buffer.swizzle.is_some()
                    && generation >= Generation::Gfx9
                    && start(lane) as usize % 4 + transfer.bytes.min(4) > 4 =>
                {
                    1
                }
                _ => transfer.bytes.min(4),
            };
            self.move_data((step, transfer, data), piece, |lane, at| {
                locate(lane, at, piece(lane))
            })?;
        }
        if inst.get(Field::TFE) != 0 {
            self.report_residency(step);
        }
        self.count_vector(step, transfer, |_| {});
        Ok(())
    }

    fn move_formatted(
        &mut self,
        step: &Step,
        transfer: &Transfer,
        lane: usize,
        (format, select): (Format, [Select; 4]),
        place: Option<Place>,
    ) -> Result<()> {
        let layout = self.channel_layout(transfer.d16, transfer.half);
        if transfer.kind == Kind::Store {
            let values = std::array::from_fn(|channel| match channel < transfer.channels {
                true => self.channel(step.store_data(), lane, layout(channel)),
                false => 0,
            });
            return self.store_element(place, format, values, transfer.d16);
        }
        let values = self.load_element(place, format, select, transfer.d16)?;
        for (channel, &value) in values.iter().take(transfer.channels).enumerate() {
            self.set_channel(step.result(0), lane, layout(channel), value, transfer.half.is_some());
        }
        Ok(())
    }

    /// The dword that holds each channel of a formatted access, and for a half its first bit.
    pub(super) fn channel_layout(
        &self,
        d16: bool,
        half: Option<u32>,
    ) -> impl Fn(usize) -> (usize, Option<u32>) + use<> {
        let packed = d16 && !self.cx.target.has(Features::UNPACKED_D16);
        move |channel| match packed {
            true => (channel / 2, Some(half.unwrap_or(16 * (channel as u32 % 2)))),
            false => (channel, None),
        }
    }

    pub(super) fn channel(
        &self,
        data: Operand,
        lane: usize,
        (dword, half): (usize, Option<u32>),
    ) -> u32 {
        let value = self.wave.row(data, dword)[lane];
        half.map_or(value, |shift| bits(value, shift, 16))
    }

    /// With `alone`, the channel is the only one, and a d16 load's rules for the other half hold.
    pub(super) fn set_channel(
        &mut self,
        result: Operand,
        lane: usize,
        at: (usize, Option<u32>),
        value: u32,
        alone: bool,
    ) {
        match at {
            (dword, Some(shift)) if !alone => {
                let register = &mut self.wave.row_mut(result, dword)[lane];
                *register = *register & !(0xffff << shift) | value << shift;
            }
            (dword, half) => self.receive(result, dword, lane, half, value),
        }
    }

    pub(super) fn load_element(
        &mut self,
        place: Option<Place>,
        format: Format,
        select: [Select; 4],
        d16: bool,
    ) -> Result<[u32; 4]> {
        let element = &mut [0; 16][..format.bytes() as usize];
        place.map_or(Ok(()), |place| self.read(place, element, Touch::Read))?;
        Ok(format.load(element, select, d16))
    }

    pub(super) fn store_element(
        &mut self,
        place: Option<Place>,
        format: Format,
        values: [u32; 4],
        d16: bool,
    ) -> Result<()> {
        let element = &mut [0; 16][..format.bytes() as usize];
        format.store(element, values, d16);
        place.map_or(Ok(()), |place| self.write(place, element, Touch::Write))
    }

    /// Writes the status dword of `tfe` and `lwe`. Every page here is resident.
    pub(super) fn report_residency(&mut self, step: &Step) {
        let result = step.result(0);
        self.wave.update(result, usize::from(result.dwords.max(1)) - 1, self.wave.exec(), |_, _| 0);
    }
}
