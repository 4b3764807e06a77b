//! What all memory instructions share: the data that they move, and the counters that they are on.

use smallvec::SmallVec;

use super::Core;
use super::atomic::Atomic;
use super::spaces::Place;
use crate::descriptor::signed;
use crate::isa::{Field, Flags, Format, Inst, Operand};
use crate::sim::check::races::Touch;
use crate::sim::check::waits::{Counter, Pending};
use crate::sim::registers::set_bits;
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
        let foreign = ["src2", "gs", "tr", "block", "pck", "scratch"].into_iter().any(has)
            || format == Format::Ds && inst.get(Field::GDS) != 0
            || format == Format::Smem && !op.has(Flags::LOAD)
            || op.has(Flags::FROM_LDS);
        let kind = match words.as_slice() {
            _ if foreign => return None,
            ["load", ..] | ["buffer" | "msaa", "load", ..] => Kind::Load,
            ["store", ..] => Kind::Store,
            ["atomic", rest @ ..] if format == Format::Mimg => {
                Kind::Atomic(Atomic::on_image(rest, inst.sources()[2].dwords)?)
            }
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

/// The bytes that each lane moves.
type Cells = [[u8; 16]; 64];

/// A piece that takes all of a lane's bytes.
pub(super) const WHOLE: usize = 16;

#[inline]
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

    /// Does an untyped access. `piece` says how many bytes at a time a lane moves, and `place`
    /// where the piece that starts so many bytes into a lane's data lies, if it is in range.
    #[inline]
    pub(super) fn move_data(
        &mut self,
        (step, transfer, data): (&Step, &Transfer, Data),
        piece: impl Fn(usize) -> usize,
        place: impl Fn(usize, usize) -> Option<Place>,
    ) -> Result<()> {
        let mut cells = [[0; 16]; 64];
        let shift = transfer.half.unwrap_or(0);
        if transfer.kind != Kind::Load {
            self.gather(data.first, shift, &mut cells, 0);
            self.gather(data.second, 0, &mut cells, 8);
        }
        for lane in set_bits(self.wave.exec()) {
            let (cell, piece, mut at) = (&mut cells[lane], piece(lane), 0);
            while at < transfer.bytes {
                let part = at..transfer.bytes.min(at + piece);
                let moved = match (transfer.kind, place(lane, at)) {
                    (Kind::Load, Some(place)) => self.read(place, &mut cell[part], Touch::Read),
                    (Kind::Store, Some(place)) => self.write(place, &cell[part], Touch::Write),
                    (Kind::Atomic(atomic), place) => self.modify(atomic, place, cell),
                    (_, None) => Ok(()),
                };
                moved.map_err(in_lane(lane))?;
                at += piece;
            }
        }
        self.scatter((step, transfer, data.result), &cells)
    }

    /// Copies each lane's registers into its cell, from byte `at` on.
    fn gather(&self, data: Operand, shift: u32, cells: &mut Cells, at: usize) {
        for dword in 0..usize::from(data.dwords).min(4 - at / 4) {
            let row = self.wave.row(data, dword);
            for (lane, cell) in cells[..self.wave.lanes].iter_mut().enumerate() {
                cell.as_chunks_mut().0[at / 4 + dword] = (row[lane] >> shift).to_le_bytes();
            }
        }
    }

    /// Applies an atomic to the two operands in a cell, and leaves the old value there.
    fn modify(&mut self, atomic: Atomic, place: Option<Place>, cell: &mut [u8; 16]) -> Result<()> {
        let (operands, size) = (u128::from_le_bytes(std::mem::take(cell)), atomic.bytes());
        let Some(place) = place else { return Ok(()) };
        place.require_alignment(size, "an atomic")?;
        self.read(place, &mut cell[..size], Touch::Atomic)?;
        let old = u128::from_le_bytes(*cell) as u64;
        let new = atomic.apply(old, operands as u64, (operands >> 64) as u64);
        self.write(place, &new.to_le_bytes()[..size], Touch::Atomic)
    }

    /// Delivers what was loaded.
    fn scatter(
        &mut self,
        (step, transfer, result): (&Step, &Transfer, Operand),
        cells: &Cells,
    ) -> Result<()> {
        let exec = self.wave.exec();
        let width = if transfer.signed { 8 * transfer.bytes as u32 } else { 32 };
        let word = |lane: usize, dword: usize| {
            signed(u32::from_le_bytes(cells[lane].as_chunks().0[dword % 4]), width) as u32
        };
        if transfer.to_lds {
            for lane in set_bits(exec) {
                let mut cell = cells[lane];
                cell[..4].copy_from_slice(&word(lane, 0).to_le_bytes());
                let place = Place::Lds(self.lds_destination(step, transfer, lane));
                let bytes = &cell[..transfer.bytes.max(4)];
                self.write(place, bytes, Touch::Write).map_err(in_lane(lane))?;
            }
        } else if transfer.half.is_some() && !result.is_none() {
            for lane in set_bits(exec) {
                self.receive(result, 0, lane, transfer.half, word(lane, 0));
            }
        } else {
            for dword in 0..transfer.bytes.div_ceil(4).min(result.dwords.into()) {
                self.wave.update(result, dword, exec, |lane, _| word(lane, dword));
            }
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
