//! The tables that the build script makes of `tables/isa/`.

use super::encoding::{Encoding, Layout, Options};
use super::{Accepts, Element, Flags, Format, Immediate, MatrixShape, Row, Slot, Type};
use crate::Target;

include!(concat!(env!("OUT_DIR"), "/isa.rs"));

static BY_ROW: [u8; 2 * COLUMNS * Op::ALL.len()] =
    *include_bytes!(concat!(env!("OUT_DIR"), "/isa-by-row.bin"));
static BY_NAME: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/isa-by-name.bin"));
static BY_OPCODE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/isa-by-opcode.bin"));

/// A mnemonic, and the processors on which it means an instruction.
pub(super) struct Spelling {
    start: u16,
    length: u8,
    pub op: Op,
    /// One bit for each [`Column`].
    pub columns: u32,
}

impl Spelling {
    /// Each instruction that has this mnemonic somewhere.
    #[inline]
    pub fn all_named(name: &str) -> &'static [Self] {
        let mut candidates = super::hash::probes(name).map_while(|slot| entry(BY_NAME, slot));
        let Some(first) = candidates.find(|&at| SPELLINGS[at].name() == name) else { return &[] };
        let others = SPELLINGS[first + 1..].iter().take_while(|it| it.name() == name);
        &SPELLINGS[first..=first + others.count()]
    }

    #[inline]
    pub fn name(&self) -> &'static str {
        &NAMES[self.start.into()..][..self.length.into()]
    }

    pub fn is_for(&self, column: Column) -> bool {
        self.columns >> column as u32 & 1 != 0
    }
}

#[inline]
fn entry(map: &[u8], index: usize) -> Option<usize> {
    usize::from(u16::from_le_bytes(map.as_chunks().0[index])).checked_sub(1)
}

impl Op {
    /// What holds for the instruction on every target.
    #[inline]
    pub fn row(self) -> &'static Row {
        &ROWS[self as usize]
    }

    #[inline]
    pub(super) fn encoding(self, target: &Target) -> Option<&'static Encoding> {
        let column = target.processor().column as usize;
        ENCODINGS.get(entry(&BY_ROW, column * Self::ALL.len() + self as usize)?)
    }

    /// The instruction with this opcode, which must fit the layout's field.
    #[inline]
    pub(super) fn with_opcode(layout: Layout, opcode: u32, target: &Target) -> Option<Self> {
        let column = target.processor().column as usize;
        let index = column * OPCODES_PER_COLUMN + layout as usize * 256 + opcode as usize;
        Self::ALL.get(entry(BY_OPCODE, index)?).copied()
    }
}
