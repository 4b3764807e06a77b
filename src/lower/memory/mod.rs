//! Memory instructions. The rules choose the opcode and the addressing mode; the code here splits
//! wide accesses, fits offsets into their fields and sets the cache policy.

mod address;
mod atomics;
mod buffer;
mod combine;
mod halves;
mod image;
mod model;
mod pairs;
mod plain;
mod scalar;
mod terms;

pub use address::Address;
pub use atomics::{has_atomic, has_buffer_atomic};
pub use buffer::Site;
pub(super) use terms::memory_terms;

use super::rules::generated as rules;
use super::siblings;
use crate::isa::{Format, Op};

/// What is remembered from one access to another.
#[derive(Default)]
pub struct State {
    pairs: pairs::Pairs,
    undisturbed: halves::Undisturbed,
}

impl State {
    pub fn clear(&mut self) {
        *self = Self::default();
    }
}

/// The instruction that does what `op` does, but reaches memory as a format does.
fn sibling(op: Op, format: Format) -> Option<Op> {
    match format {
        Format::Flat => siblings::flat(op),
        Format::Scratch => siblings::scratch(op),
        Format::Mubuf => siblings::buffer(op),
        Format::Mtbuf => siblings::typed(op),
        _ => Some(op),
    }
}

/// How much one instruction moves, and for a narrow access, which way it extends or where it
/// takes its bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Width {
    U8,
    I8,
    U16,
    I16,
    HighByte,
    HighHalf,
    B32,
    B64,
    B96,
    B128,
    B256,
    B512,
}

impl Width {
    /// The widest that fits within `bytes` and is at most `limit` dwords.
    fn within(bytes: u32, limit: u32, signed: bool) -> Self {
        match (bytes.min(4 * limit), signed) {
            (1, false) => Self::U8,
            (1, true) => Self::I8,
            (..4, false) => Self::U16,
            (..4, true) => Self::I16,
            (..8, _) => Self::B32,
            (..12, _) => Self::B64,
            (..16, _) => Self::B96,
            (..32, _) => Self::B128,
            (..64, _) => Self::B256,
            _ => Self::B512,
        }
    }

    fn bytes(self) -> u32 {
        match self {
            Self::U8 | Self::I8 | Self::HighByte => 1,
            Self::U16 | Self::I16 | Self::HighHalf => 2,
            Self::B32 => 4,
            Self::B64 => 8,
            Self::B96 => 12,
            Self::B128 => 16,
            Self::B256 => 32,
            Self::B512 => 64,
        }
    }
}
