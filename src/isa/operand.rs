//! Operands of machine instructions, before and after register allocation.

/// What an operand names.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Kind {
    /// An unused slot, or `off`.
    #[default]
    None,
    /// A scalar register. Special ones have the numbers in [`sgpr`] on every generation.
    Sgpr,
    Vgpr,
    Agpr,
    /// A virtual register that will become SGPRs.
    VirtualSgpr,
    /// A virtual register that will become VGPRs.
    VirtualVgpr,
    /// A virtual register that will become AGPRs.
    VirtualAgpr,
    /// An inline constant, by its source code (128 to 248).
    Inline,
    /// The 32 bits that follow the instruction.
    Literal,
    /// A block of the function that is being compiled.
    Label,
}

/// Numbers of the special scalar registers. The encoder maps them to each generation's own.
pub mod sgpr {
    pub const VCC: u32 = 106;
    pub const TTMP0: u32 = 108;
    pub const M0: u32 = 124;
    pub const NULL: u32 = 125;
    pub const EXEC: u32 = 126;
    pub const FLAT_SCRATCH: u32 = 128;
    pub const XNACK_MASK: u32 = 130;
    pub const TBA: u32 = 132;
    pub const TMA: u32 = 134;
    pub const SHARED_BASE: u32 = 235;
    pub const SHARED_LIMIT: u32 = 236;
    pub const PRIVATE_BASE: u32 = 237;
    pub const PRIVATE_LIMIT: u32 = 238;
    pub const POPS_EXITING_WAVE_ID: u32 = 239;
    pub const VCCZ: u32 = 251;
    pub const EXECZ: u32 = 252;
    pub const SCC: u32 = 253;
}

/// A run of registers, or a constant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(C, align(8))]
pub struct Operand {
    pub kind: Kind,
    /// How many registers it covers.
    pub dwords: u8,
    /// For a virtual register, the first dword of it that is meant.
    pub first: u8,
    /// Source modifiers: [`Self::NEG`] and its kin.
    pub modifiers: u8,
    /// The register's number, the constant or the block.
    pub value: u32,
}

impl Operand {
    pub const NONE: Self = Self::new(Kind::None, 0, 0);

    /// Flips the sign; of a packed operand, the low half's.
    pub const NEG: u8 = 1;
    /// Clears the sign, before [`Self::NEG`]. `v_fma_mix` keeps this in its `neg_hi` bits.
    pub const ABS: u8 = 2;
    /// Flips the sign of a packed operand's high half.
    pub const NEG_HI: u8 = 4;
    /// Sign-extends an SDWA selection.
    pub const SEXT: u8 = 8;

    #[inline]
    pub const fn new(kind: Kind, value: u32, dwords: u8) -> Self {
        Self { kind, dwords, first: 0, modifiers: 0, value }
    }

    #[inline]
    pub const fn sgpr(number: u32, dwords: u8) -> Self {
        Self::new(Kind::Sgpr, number, dwords)
    }

    #[inline]
    pub const fn vgpr(number: u32, dwords: u8) -> Self {
        Self::new(Kind::Vgpr, number, dwords)
    }

    #[inline]
    pub const fn literal(bits: u32) -> Self {
        Self::new(Kind::Literal, bits, 1)
    }

    #[inline]
    pub const fn is_none(self) -> bool {
        matches!(self.kind, Kind::None)
    }

    #[inline]
    pub const fn is_constant(self) -> bool {
        matches!(self.kind, Kind::Inline | Kind::Literal)
    }

    #[inline]
    pub const fn is_virtual(self) -> bool {
        matches!(self.kind, Kind::VirtualSgpr | Kind::VirtualVgpr | Kind::VirtualAgpr)
    }

    /// Whether it is a scalar register, virtual or physical.
    #[inline]
    pub const fn is_scalar(self) -> bool {
        matches!(self.kind, Kind::Sgpr | Kind::VirtualSgpr)
    }

    /// Whether it is a VGPR or an AGPR, virtual or physical.
    #[inline]
    pub const fn is_vector(self) -> bool {
        matches!(self.kind, Kind::Vgpr | Kind::Agpr | Kind::VirtualVgpr | Kind::VirtualAgpr)
    }

    /// Part of a run of registers.
    #[inline]
    pub const fn slice(self, first: u8, dwords: u8) -> Self {
        if self.is_virtual() {
            Self { first: self.first + first, dwords, ..self }
        } else {
            Self { value: self.value + first as u32, dwords, ..self }
        }
    }
}
