//! The register files, and the slots that stand in for them.

use crate::isa::{Kind, Operand, sgpr};

/// A set of registers that is allocated as one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum File {
    #[default]
    Scalar,
    Vector,
    Accumulator,
}

impl File {
    pub const ALL: [Self; 3] = [Self::Scalar, Self::Vector, Self::Accumulator];
    pub const MOST_REGISTERS: u32 = 256;
    /// Spill slots are written as physical registers from this number up. A scalar slot is a lane
    /// of a VGPR, and a vector slot is a dword of scratch memory.
    pub const FIRST_SLOT: u32 = 1 << 16;

    /// The file of a virtual or physical register.
    #[inline]
    pub const fn of(kind: Kind) -> Option<Self> {
        match kind {
            Kind::Sgpr | Kind::VirtualSgpr => Some(Self::Scalar),
            Kind::Vgpr | Kind::VirtualVgpr => Some(Self::Vector),
            Kind::Agpr | Kind::VirtualAgpr => Some(Self::Accumulator),
            _ => None,
        }
    }

    /// The file of a physical register that a web could also get.
    #[inline]
    pub const fn of_allocatable(operand: Operand) -> Option<Self> {
        match operand.kind {
            Kind::Sgpr if operand.value < sgpr::VCC + 2 => Some(Self::Scalar),
            Kind::Vgpr if operand.value < Self::FIRST_SLOT => Some(Self::Vector),
            Kind::Agpr => Some(Self::Accumulator),
            _ => None,
        }
    }

    /// Whether a register is `vcc` or beyond: not part of the count.
    pub const fn is_special(self, register: u32) -> bool {
        matches!(self, Self::Scalar) && register >= sgpr::VCC
    }

    pub const fn physical(self) -> Kind {
        [Kind::Sgpr, Kind::Vgpr, Kind::Agpr][self as usize]
    }

    pub const fn of_virtuals(self) -> Kind {
        [Kind::VirtualSgpr, Kind::VirtualVgpr, Kind::VirtualAgpr][self as usize]
    }

    pub const fn name(self) -> &'static str {
        ["SGPRs", "VGPRs", "AGPRs"][self as usize]
    }

    /// A register's place among those of all files.
    pub const fn index(self, register: u32) -> usize {
        self as usize * Self::MOST_REGISTERS as usize + register as usize
    }
}

/// The number of a spill slot's first dword.
pub const fn slot_of(operand: Operand) -> Option<u32> {
    match operand.kind {
        Kind::Sgpr | Kind::Vgpr => operand.value.checked_sub(File::FIRST_SLOT),
        _ => None,
    }
}

/// Where a run of registers may start: one bit for each remainder modulo 8.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Starts(pub u8);

impl Starts {
    pub const ANY: Self = Self(0xff);
    pub const EVEN: Self = Self(0x55);
    pub const FOURTH: Self = Self(0x11);
    pub const NOT_LAST_OF_EIGHT: Self = Self(0x7f);

    pub const fn allows(self, register: u32) -> bool {
        self.0 >> (register % 8) & 1 != 0
    }

    /// Those of these starts that put the dword at `offset` where `part` allows.
    pub const fn with_part(self, part: Self, offset: u8) -> Self {
        Self(self.0 & part.0.rotate_right(offset as u32))
    }
}
