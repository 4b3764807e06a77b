//! What all memory instructions share: the data that they move, and the counters that they are on.

use smallvec::SmallVec;

use super::Core;
use super::atomic::Atomic;
use super::spaces::Place;
use crate::descriptor::signed;
use crate::isa::{Field, Flags, Format, Inst, Operand};
use crate::sim::check::races::Touch;
use crate::sim::check::waits::{Counter, Pending};
use crate::sim::step::{Step, Unit};
use crate::target::Setting;
use crate::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Load,
    Store,
    Atomic(Atomic),
}

/// What a memory instruction moves for each lane, as its mnemonic says.
#[derive(Clone, Copy, Debug)]
pub struct Transfer {
    pub kind: Kind,
    /// The size at one address; 0 for a formatted access.
    pub bytes: usize,
    pub signed: bool,
    /// The first bit of the half of a register that it moves.
    pub half: Option<u32>,
    /// For a formatted access, the channels in the registers, and whether each is 16 bits.
    pub channels: usize,
    pub d16: bool,
    /// For a two-address LDS instruction, the bytes that its offsets count in.
    pub pair_stride: Option<u32>,
    /// The lane's number is the address.
    pub adds_lane: bool,
    /// What it loads goes to LDS.
    pub to_lds: bool,
}

impl Transfer {
    pub fn of(inst: &Inst) -> Option<Self> {
        let (op, format) = (inst.op, inst.op.format());
        let words: SmallVec<[&str; 8]> = op.name().split('_').skip(1).collect();
        let has = |word| words.contains(&word);
        let foreign = ["src2", "gs", "tr", "block", "mip", "pck", "scratch"].into_iter().any(has)
            || format == Format::Ds && inst.get(Field::GDS) != 0
            || format == Format::Smem && !op.has(Flags::LOAD)
            || op.has(Flags::FROM_LDS);
        let kind = match words.as_slice() {
            _ if foreign => return None,
            ["load", ..] | ["buffer" | "msaa", "load", ..] => Kind::Load,
            ["store", ..] => Kind::Store,
            ["atomic", rest @ ..] => Kind::Atomic(Atomic::named(rest)?),
            rest => Kind::Atomic(Atomic::named(rest)?),
        };
        let size = words.iter().find_map(|&word| match word {
            "ubyte" | "sbyte" => Some((1, word == "sbyte")),
            "ushort" | "sshort" => Some((2, word == "sshort")),
            "dword" => Some((4, false)),
            "dwordx3" => Some((12, false)),
            "dwordx4" => Some((16, false)),
            _ => Some((
                word.strip_prefix(['b', 'u', 'i'])?.parse::<usize>().ok()? / 8,
                word.starts_with('i'),
            )),
        });
        let (bytes, signed) = match kind {
            Kind::Atomic(atomic) => (atomic.bytes(), false),
            _ => size.unwrap_or_default(),
        };
        let channels = if has("format") { words.last()?.len() } else { 0 };
        let lds_bit = format.is_vmem() && format != Format::Mimg && inst.get(Field::LDS) != 0;
        Some(Self {
            kind,
            bytes,
            signed,
            half: (has("d16") && channels <= 1).then_some(16 * u32::from(has("hi"))),
            channels,
            d16: has("d16"),
            pair_stride: has("2addr")
                .then_some(bytes as u32 * if has("stride64") { 64 } else { 1 }),
            adds_lane: has("addtid"),
            to_lds: op.has(Flags::TO_LDS) || lds_bit,
        })
    }
}

/// The registers that one lane's access takes its data from and gives its result to.
#[derive(Clone, Copy)]
pub(super) struct Data {
    pub result: Operand,
    pub first: Operand,
    /// The second operand of an atomic.
    pub second: Operand,
}

impl Data {
    /// For the instructions that keep both operands of an atomic in one tuple.
    pub fn of(step: &Step, transfer: &Transfer) -> Self {
        let (data, dwords) = (step.store_data(), transfer.bytes.div_ceil(4) as u8);
        let second = if data.dwords > dwords { data.slice(dwords, dwords) } else { Operand::NONE };
        Self {
            result: step.result(0),
            first: Operand { dwords: dwords.min(data.dwords), ..data },
            second,
        }
    }
}

pub(super) fn in_lane(lane: usize) -> impl Fn(Error) -> Error {
    move |error| Error::new(format!("lane {lane} {}", error.message))
}

impl<'p> Core<'_, 'p> {
    pub(super) fn transfer(&mut self, step: &'p Step, transfer: &Transfer) -> Result<()> {
        match step.unit {
            Unit::Smem => self.scalar_load(step, transfer),
            Unit::Lds => self.access_lds(step, transfer),
            Unit::Buffer => self.access_buffer(step, transfer),
            Unit::Image => self.access_image(step, transfer),
            _ => self.access_flat(step, transfer),
        }
    }

    /// Puts an instruction on a counter.
    pub(super) fn count(
        &mut self,
        step: &'p Step,
        counter: Counter,
        adjust: impl FnOnce(&mut Pending),
    ) {
        // A flat access is on two counters, and goes on that of LDS second.
        let again = step.unit == Unit::Flat && counter == Counter::Lds;
        let clock = &mut self.wave.clock;
        let done = if again { clock.now } else { clock.finish_transfer(step) };
        let mut pending =
            Pending { step, reserves: true, unordered: false, lds_number: 0, bytes: 0..0, done };
        adjust(&mut pending);
        let resumes = self.wave.counters.push(counter, pending, &self.cx.target);
        self.wave.clock.stall_until(resumes);
    }

    /// Puts a vector memory instruction on the counter of loads or of stores.
    pub(super) fn count_vector(
        &mut self,
        step: &'p Step,
        transfer: &Transfer,
        adjust: impl FnOnce(&mut Pending),
    ) {
        let returns = transfer.kind == Kind::Load || !step.result(0).is_none();
        let (start, number) =
            (u64::from(self.lds_destination(step, transfer, 0)), self.wave.lds_issued);
        let end = u64::from(self.lds_destination(step, transfer, self.wave.lanes));
        self.count(step, if returns { Counter::Load } else { Counter::Store }, |pending| {
            if transfer.to_lds {
                (pending.lds_number, pending.bytes) = (number, start..end);
            }
            adjust(pending);
        });
        self.wave.loads_to_lds |= transfer.to_lds;
    }

    /// Where a load to LDS puts a lane's data.
    fn lds_destination(&self, step: &Step, transfer: &Transfer, lane: usize) -> u32 {
        let slot = if transfer.bytes > 4 { 16 } else { 4 };
        self.wave.m0().wrapping_add(step.inst.imm as u32).wrapping_add(lane as u32 * slot)
    }

    /// Does one lane's part of an untyped access. `place` says where each dword lies, if it is in
    /// range; with `whole`, the first dword's place is that of all.
    #[inline]
    pub(super) fn move_data(
        &mut self,
        (step, transfer, data): (&Step, &Transfer, Data),
        lane: usize,
        whole: bool,
        place: impl Fn(u32) -> Option<Place>,
    ) -> Result<()> {
        let mut buffer = [0; 16];
        let (size, piece) = (transfer.bytes, if whole { 16 } else { 4 });
        match transfer.kind {
            Kind::Load => {
                for (bytes, at) in buffer[..size].chunks_mut(piece).zip((0..).step_by(4)) {
                    place(at).map_or(Ok(()), |place| self.read(place, bytes, Touch::Read))?;
                }
                if transfer.signed {
                    let value = u32::from(buffer[0]) | u32::from(buffer[1]) << 8;
                    buffer[..4].copy_from_slice(&signed(value, 8 * size as u32).to_le_bytes());
                }
                if transfer.to_lds {
                    let place = Place::Lds(self.lds_destination(step, transfer, lane));
                    return self.write(place, &buffer[..size.max(4)], Touch::Write);
                }
            }
            Kind::Store => {
                for (dword, bytes) in
                    buffer.as_chunks_mut().0.iter_mut().take(size.div_ceil(4)).enumerate()
                {
                    let value = self.wave.row(data.first, dword)[lane];
                    *bytes = (value >> transfer.half.unwrap_or(0)).to_le_bytes();
                }
                return buffer[..size].chunks(piece).zip((0..).step_by(4)).try_for_each(
                    |(bytes, at)| {
                        place(at).map_or(Ok(()), |place| self.write(place, bytes, Touch::Write))
                    },
                );
            }
            Kind::Atomic(atomic) => {
                if let Some(place) = place(0) {
                    place.require_alignment(size, "an atomic")?;
                    self.read(place, &mut buffer[..size], Touch::Atomic)?;
                    let [first, second] =
                        [data.first, data.second].map(|data| self.wave.lane(data, lane));
                    let new = atomic.apply(u128::from_le_bytes(buffer) as u64, first, second);
                    self.write(place, &new.to_le_bytes()[..size], Touch::Atomic)?;
                }
            }
        }
        for (dword, &bytes) in buffer.as_chunks().0.iter().take(size.div_ceil(4)).enumerate() {
            self.receive(data.result, dword, lane, transfer.half, u32::from_le_bytes(bytes));
        }
        Ok(())
    }

    /// Writes a loaded dword, or half of one, to a lane.
    #[inline]
    pub(super) fn receive(
        &mut self,
        result: Operand,
        dword: usize,
        lane: usize,
        half: Option<u32>,
        value: u32,
    ) {
        let corrected = matches!(self.cx.target.sramecc(), Setting::Any | Setting::On);
        let register = &mut self.wave.row_mut(result, dword)[lane];
        *register = match half {
            None => value,
            // Error correction covers whole registers, so the other half is lost.
            Some(shift) if corrected => (value & 0xffff) << shift,
            Some(shift) => (value & 0xffff) << shift | *register & !(0xffff << shift),
        };
    }
}
