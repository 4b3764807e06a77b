//! Values in registers and in memory, each with how far the language fixes it.

use std::ops::Range;

use smallvec::SmallVec;

use crate::ir::{Type, eval};

/// How far a compiled kernel must agree with the interpreter on a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Certainty {
    /// In every bit.
    Exact,
    /// It is a computed NaN, whose sign and payload are not fixed.
    SomeNan,
    /// Not at all, though the program is valid: it comes from a NaN's bits or from the clock.
    Varying,
    /// Not at all, and it is an error to branch on it or to use it as an address.
    Unspecified,
}

impl Certainty {
    /// The certainty of something that depends on every bit of such a value.
    pub(super) fn of_bits(self) -> Self {
        if self == Self::SomeNan { Self::Varying } else { self }
    }
}

/// A scalar.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Cell {
    pub bits: u128,
    pub certainty: Certainty,
}

/// One work-item's value: a cell for each lane of its type.
pub(super) type Cells = SmallVec<[Cell; 1]>;

impl Cell {
    pub const UNSPECIFIED: Self = Self { bits: 0, certainty: Certainty::Unspecified };

    pub fn exact(bits: impl Into<u128>) -> Self {
        Self { bits: bits.into(), certainty: Certainty::Exact }
    }

    /// The result of arithmetic on operands of which the least certain is `inputs`.
    pub fn computed(ty: Type, bits: u128, inputs: Certainty) -> Self {
        let own = if is_nan(ty, bits) { Certainty::SomeNan } else { Certainty::Exact };
        Self { bits, certainty: if inputs > Certainty::SomeNan { inputs } else { own } }
    }

    /// The same bits, where the choice of them depended on a value of that certainty.
    pub fn chosen_by(self, certainty: Certainty) -> Self {
        Self { certainty: self.certainty.max(certainty.of_bits()), ..self }
    }

    /// A value of type `ty` with this cell in every lane.
    pub fn fill(self, ty: Type) -> Cells {
        Cells::from_elem(self, ty.lanes() as usize)
    }
}

fn is_nan(ty: Type, bits: u128) -> bool {
    ty.is_float() && eval::to_f64(ty.lane(), bits).is_nan()
}

/// Bytes of memory.
#[derive(Clone, Debug, Default)]
pub struct Data {
    pub bytes: Vec<u8>,
    /// One for each byte.
    pub certainty: Vec<Certainty>,
}

impl Data {
    pub(super) fn new(bytes: impl Into<Vec<u8>>, certainty: Certainty) -> Self {
        let bytes = bytes.into();
        Self { certainty: vec![certainty; bytes.len()], bytes }
    }

    pub(super) fn exact(bytes: impl Into<Vec<u8>>) -> Self {
        Self::new(bytes, Certainty::Exact)
    }

    pub(super) fn unspecified(bytes: usize) -> Self {
        Self::new(vec![0; bytes], Certainty::Unspecified)
    }

    /// The lowest certainty in a range of bytes.
    pub fn least_certain(&self, range: Range<usize>) -> Certainty {
        self.certainty[range].iter().copied().max().unwrap_or(Certainty::Exact)
    }

    pub(super) fn get(&self, range: Range<usize>) -> Self {
        Self { bytes: self.bytes[range.clone()].into(), certainty: self.certainty[range].into() }
    }

    pub(super) fn put(&mut self, at: usize, part: &Self) {
        self.bytes[at..][..part.bytes.len()].copy_from_slice(&part.bytes);
        self.certainty[at..][..part.bytes.len()].copy_from_slice(&part.certainty);
    }

    /// Packs a value's lanes.
    pub(super) fn pack(ty: Type, cells: &[Cell]) -> Self {
        let mut data = Self::exact(vec![0; ty.bytes() as usize]);
        let width = ty.lane_bits() as usize;
        for (lane, cell) in cells.iter().enumerate() {
            for (bit, at) in pieces(lane, width) {
                data.bytes[at / 8] |= ((cell.bits >> bit) as u8) << (at % 8);
                data.certainty[at / 8] = data.certainty[at / 8].max(cell.certainty);
            }
        }
        data
    }

    /// Reads a value's lanes.
    pub(super) fn unpack(&self, ty: Type) -> Cells {
        let width = ty.lane_bits() as usize;
        let lane = |lane| {
            let mut cell = Cell::exact(0u8);
            for (bit, at) in pieces(lane, width) {
                cell.bits |= u128::from(self.bytes[at / 8] >> (at % 8)) << bit;
                cell.certainty = cell.certainty.max(self.certainty[at / 8]);
            }
            cell.bits &= eval::mask(width as u32);
            if is_nan(ty, cell.bits) { cell } else { cell.chosen_by(cell.certainty) }
        };
        (0..ty.lanes() as usize).map(lane).collect()
    }

    /// The dword at an index; 0 past the end.
    pub(super) fn word(&self, index: usize) -> u32 {
        let byte = |at| self.bytes.get(4 * index + at).copied().unwrap_or(0);
        u32::from_le_bytes(std::array::from_fn(byte))
    }
}

/// Splits a lane at the boundaries of bytes: each piece's first bit, in the lane and in the whole.
fn pieces(lane: usize, width: usize) -> impl Iterator<Item = (usize, usize)> {
    let start = lane * width;
    let starts = std::iter::successors(Some(start), |at| Some((at | 7) + 1));
    starts.take_while(move |&at| at < start + width).map(move |at| (at - start, at))
}
