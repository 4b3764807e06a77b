//! What the table says of an instruction, whatever the target.

use std::fmt;
use std::ops::Range;

use super::table::SPELLINGS;
use super::{MatrixShape, Op};
use crate::target::bit_set;

/// A family of instructions that lay out their operands alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Format {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    /// VOP1, VOP2 or VOP3; which of them varies with the generation and the `Form`.
    Vop,
    /// A vector comparison, in any form.
    Vopc,
    /// Packed, mixed-precision and matrix instructions.
    Vop3p,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
    Mimg,
    /// It has no encoding.
    Pseudo,
}

impl Format {
    /// Scalar arithmetic and program control.
    #[inline]
    pub const fn is_salu(self) -> bool {
        matches!(self, Self::Sop1 | Self::Sop2 | Self::Sopk | Self::Sopc | Self::Sopp)
    }

    /// Vector arithmetic.
    #[inline]
    pub const fn is_valu(self) -> bool {
        matches!(self, Self::Vop | Self::Vopc | Self::Vop3p)
    }

    /// Flat, global or scratch access.
    #[inline]
    pub const fn is_flat(self) -> bool {
        matches!(self, Self::Flat | Self::Global | Self::Scratch)
    }

    /// Vector memory: flat, global, scratch, buffer or image access.
    #[inline]
    pub const fn is_vmem(self) -> bool {
        self.is_flat() || matches!(self, Self::Mubuf | Self::Mtbuf | Self::Mimg)
    }
}

/// What an operand holds, which decides what a constant means there.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Type {
    B16,
    F16,
    Bf16,
    B32,
    F32,
    /// A literal is zero-extended.
    B64,
    /// A literal is sign-extended.
    I64,
    /// A literal is the high half.
    F64,
    PkB16,
    PkF16,
    PkBf16,
    /// Two dwords; a constant is one dword wide.
    PkB32,
    /// Two `f32`; a constant is one dword wide.
    PkF32,
    /// One bit for each lane.
    Mask,
    /// Untyped registers.
    Dwords,
    /// So many 16-bit components of a formatted access.
    Halves(u8),
    /// A branch target.
    Label,
}

impl Type {
    /// Whether it is one 16-bit value.
    #[inline]
    pub const fn is_half(self) -> bool {
        matches!(self, Self::B16 | Self::F16 | Self::Bf16)
    }

    /// Whether it is one 64-bit value.
    #[inline]
    pub const fn is_64_bit(self) -> bool {
        matches!(self, Self::B64 | Self::I64 | Self::F64)
    }

    /// Whether it holds floating-point values.
    #[inline]
    pub const fn is_float(self) -> bool {
        use Type::{Bf16, F16, F32, F64, PkBf16, PkF16, PkF32};
        matches!(self, F16 | Bf16 | F32 | F64 | PkF16 | PkBf16 | PkF32)
    }
}

bit_set! {
    /// What may stand in a slot in `Form::Full`, on the target that allows most.
    pub Accepts(u8):
    VGPR,
    /// Only with a unified file, but for `v_accvgpr_*` and matrix instructions.
    AGPR,
    SGPR,
    INLINE,
    LITERAL,
    /// The source modifiers.
    NEG_ABS,
    /// `Operand::NONE`.
    NOTHING,
}

/// One operand of a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slot {
    /// The type of the operand, or of each element of a matrix accumulator.
    pub ty: Type,
    /// Its registers, or 0 if that depends on the target or the instruction's fields.
    /// `Op::operand_dwords` and `Inst::operand_dwords` know more.
    pub dwords: u8,
    pub accepts: Accepts,
}

impl Slot {
    /// A slot that is never filled.
    pub const EMPTY: Self = Self { ty: Type::Dwords, dwords: 0, accepts: Accepts::NOTHING };
}

bit_set! {
    /// What an instruction does beyond its operands.
    pub Flags(u64):
    READS_SCC,
    WRITES_SCC,
    /// Every vector instruction has this, unless it has `IGNORES_EXEC`.
    READS_EXEC,
    WRITES_EXEC,
    /// It reads VCC, which is not among its operands.
    READS_VCC,
    /// It always reads `m0`; `Inst::reads_m0` knows the other cases.
    READS_M0,
    WRITES_M0,
    /// It always reads its results; `Inst::reads_destination` knows the other cases.
    READS_DESTINATION,
    /// The result may not overlap a source, but a matrix result may be exactly its accumulator.
    EARLY_CLOBBER,
    /// A 64-bit multiply-add, which is early-clobber under `Features::MAD64_OVERLAP_BUG`.
    MAD64,
    /// It reads memory. An atomic has `ATOMIC` alone.
    LOAD,
    /// It writes memory.
    STORE,
    /// It reads and writes memory.
    ATOMIC,
    /// What it loads goes to LDS.
    TO_LDS,
    /// What it stores comes from LDS.
    FROM_LDS,
    /// It converts between a memory format and registers.
    FORMATTED,
    /// It fetches into a cache.
    PREFETCH,
    /// It works on the global data share alone.
    ALWAYS_GDS,
    /// It may jump.
    BRANCH,
    /// It jumps and expects to come back.
    CALL,
    /// The next instruction does not run after it.
    ENDS_FLOW,
    /// It must be neither moved nor dropped, for a reason that no other flag gives.
    SIDE_EFFECTS,
    /// It runs on the transcendental unit.
    TRANS,
    DOT,
    MATRIX,
    /// It runs at the rate of `f64`.
    DOUBLE,
    /// A wide integer multiply.
    QUARTER_RATE,
    /// A 64-bit vector shift.
    SHIFT64,
    /// A vector instruction that runs whatever `exec` holds.
    IGNORES_EXEC,
    /// A lane's result depends on other lanes.
    CROSS_LANE,
    /// It has the field on some target; `Op::has_clamp` knows which.
    CLAMP,
    /// It has the field on some target.
    OMOD,
    /// A VOP3P instruction whose `OP_SEL_HI` is all ones unless it says otherwise.
    PACKED,
    /// `OP_SEL_HI` says which sources are halves.
    MIX,
    /// It uses bit 2 of `OP_SEL` although it has no third source.
    WIDE_OP_SEL,
    /// Its SDWA form always writes a whole dword.
    WHOLE_RESULT,
    /// An image atomic that is given two values and returns one.
    COMPARE_SWAP,
    /// It exchanges its two results.
    SWAP,
    /// Its last source is a sampler.
    SAMPLER,
    /// It returns four values of one channel.
    GATHER,
    /// Its image must have samples.
    MULTISAMPLED,
    /// Its image address includes derivatives.
    GRADIENTS,
    /// The derivatives are halves.
    G16,
    /// Its image address ends with a level of detail or a clamp.
    LOD,
    /// Its image address has no coordinates.
    NO_COORDINATES,
}

/// What `Inst::imm` means, where the format does not settle it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Immediate {
    None,
    /// Unsigned, and written in decimal if it is small.
    Decimal,
    /// Unsigned, and left out if it is 0.
    Optional,
    /// Unsigned.
    Hex,
    /// Sign-extended from 16 bits.
    Signed,
    /// See `Waitcnt`.
    Waitcnt,
    /// See `Depctr`.
    Depctr,
    /// See `DelayAlu`.
    Delay,
    /// A hardware register in bits 5:0, the first bit in 10:6 and the width less one in 15:11.
    Hwreg,
    Message,
    /// Which operands are indexed.
    GprIdx,
    /// A truth table.
    Bitop3,
    /// An LDS offset in bytes.
    Offset,
    /// Two LDS offsets in elements, a byte each.
    TwoOffsets,
    /// A pattern of lanes.
    Swizzle,
}

/// What holds for an instruction on every target.
#[derive(Debug)]
pub struct Row {
    pub flags: Flags,
    pub format: Format,
    /// How many result slots it has.
    pub results: u8,
    /// How many source slots follow them.
    pub sources: u8,
    pub immediate: Immediate,
    /// One for each of `Inst::operands`.
    pub slots: [Slot; 6],
    pub(super) spelling: u16,
    pub(super) commuted: Option<Op>,
    pub(super) matrix: Option<MatrixShape>,
    pub(super) extra_addresses: u8,
}

impl Row {
    /// The row's name, which is gfx11's mnemonic if there is one.
    pub fn name(&self) -> &'static str {
        SPELLINGS[usize::from(self.spelling)].name()
    }

    /// Where the sources are among the operands.
    #[inline]
    pub fn source_range(&self) -> Range<usize> {
        self.results.into()..usize::from(self.results + self.sources)
    }

    #[inline]
    pub fn result_slots(&self) -> &[Slot] {
        &self.slots[..self.results.into()]
    }

    #[inline]
    pub fn source_slots(&self) -> &[Slot] {
        &self.slots[self.source_range()]
    }
}

impl Op {
    /// The row's name, which is gfx11's mnemonic if there is one.
    pub fn name(self) -> &'static str {
        self.row().name()
    }

    #[inline]
    pub fn format(self) -> Format {
        self.row().format
    }

    /// Whether it has any of these flags.
    #[inline]
    pub fn has(self, flags: Flags) -> bool {
        self.row().flags.intersects(flags)
    }

    /// What computes the same once the first two sources and their modifiers are exchanged.
    /// A target may have this instruction and lack that one.
    #[inline]
    pub fn commuted(self) -> Option<Self> {
        self.row().commuted
    }

    /// The product that a matrix instruction computes.
    pub fn matrix(self) -> Option<MatrixShape> {
        self.row().matrix
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
