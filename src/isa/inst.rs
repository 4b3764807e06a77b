//! A machine instruction: one cache line, the same from selection to encoding and after decoding.
//!
//! Results come first in `operands`, then sources. Each instruction has fixed slots, and a slot
//! that is not used holds [`Operand::NONE`]. A slot in brackets exists only where the instruction
//! can have that operand:
//!
//! | Format | Results | Sources |
//! |---|---|---|
//! | scalar ALU | \[sdst\] | in assembly order; a 16-bit immediate is in `imm` |
//! | branch | | a `Label`; once encoded or decoded, the dword offset is in `imm` |
//! | vector ALU | \[vdst\] \[mask out\] | in VOP3 assembly order, a mask last |
//! | scalar memory | \[sdata\] | sbase, soffset, \[sdata\] |
//! | DS | \[vdst\] | addr, \[data0\], \[data1\] |
//! | flat, global, scratch | \[vdst\] | vaddr, saddr, \[vdata\] |
//! | buffer | \[vdst\] | vaddr, srsrc, soffset, \[vdata\] |
//! | image | \[vdst\] | vaddr, srsrc, \[vdata or sampler\] |
//!
//! A mask that the short encodings keep in VCC is an explicit operand in every form. An atomic
//! returns a value exactly when its vdst is present; for buffers and images, vdst then starts at
//! vdata's first register. An instruction with no address at all, such as `buffer_inv`, has no
//! slots. There are no tied operands: an instruction such as `v_fmac_f32` reads
//! its destination, which `Inst::reads_destination` reports.

use super::{Flags, Format, Op, Operand};

/// Which of an instruction's encodings is meant.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Form {
    /// The only encoding, or for vector ALU the one with the fewest limits (VOP3 if there is one).
    #[default]
    Full,
    /// VOP1, VOP2 or VOPC.
    Short,
    Sdwa,
    /// The short encoding with a DPP16 control in `imm`.
    Dpp,
    /// The short encoding with DPP8 selectors in `imm`.
    Dpp8,
    /// VOP3 or VOP3P with a DPP16 control.
    FullDpp,
    /// VOP3 or VOP3P with DPP8 selectors.
    FullDpp8,
    /// The first half of a dual-issue pair; the second is the next instruction.
    DualX,
    DualY,
    /// An image instruction whose addresses are not adjacent: see [`Inst::image_addresses`].
    Scattered,
}

/// A named run of bits in [`Inst::fields`]. Fields of different formats share bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    shift: u8,
    width: u8,
}

impl Field {
    pub const CLAMP: Self = Self::new(0, 1);
    pub const OMOD: Self = Self::new(1, 2);
    /// High halves of src0, src1, src2 and (bit 3) the result, however the form encodes them.
    pub const OP_SEL: Self = Self::new(3, 4);
    pub const OP_SEL_HI: Self = Self::new(7, 3);

    pub const ROW_MASK: Self = Self::new(10, 4);
    pub const BANK_MASK: Self = Self::new(14, 4);
    pub const BOUND_CTRL: Self = Self::new(18, 1);
    pub const FETCH_INACTIVE: Self = Self::new(19, 1);

    pub const DST_SEL: Self = Self::new(10, 3);
    pub const DST_UNUSED: Self = Self::new(13, 2);
    pub const SRC0_SEL: Self = Self::new(15, 3);
    pub const SRC1_SEL: Self = Self::new(18, 3);

    pub const CBSZ: Self = Self::new(10, 3);
    pub const ABID: Self = Self::new(13, 4);
    pub const BLGP: Self = Self::new(17, 3);

    /// Cache policy, as in the last operand of LLVM's buffer intrinsics: glc or sc0 is 1, slc or
    /// nt 2, dlc 4, scc or sc1 16; with cache scopes, th is bits 2:0 and scope bits 4:3. The bit
    /// that makes an atomic return is not kept here: it follows from vdst.
    pub const CACHE: Self = Self::new(0, 6);
    /// The parts of [`Self::CACHE`].
    pub const GLC: Self = Self::new(0, 1);
    pub const SLC: Self = Self::new(1, 1);
    pub const DLC: Self = Self::new(2, 1);
    pub const SCC: Self = Self::new(4, 1);
    pub const TH: Self = Self::new(0, 3);
    pub const SCOPE: Self = Self::new(3, 2);
    pub const TFE: Self = Self::new(6, 1);
    pub const LDS: Self = Self::new(7, 1);
    pub const GDS: Self = Self::new(7, 1);

    /// On gfx9, a scalar access with an soffset takes the encoding that also has an immediate,
    /// although that is 0.
    pub const ZERO_OFFSET: Self = Self::new(8, 1);

    pub const OFFEN: Self = Self::new(8, 1);
    pub const IDXEN: Self = Self::new(9, 1);
    pub const ADDR64: Self = Self::new(10, 1);
    pub const FORMAT: Self = Self::new(11, 7);

    pub const DMASK: Self = Self::new(8, 4);
    pub const DIM: Self = Self::new(12, 3);
    pub const UNORM: Self = Self::new(15, 1);
    pub const DA: Self = Self::new(16, 1);
    pub const R128: Self = Self::new(17, 1);
    pub const A16: Self = Self::new(18, 1);
    pub const D16: Self = Self::new(19, 1);
    pub const LWE: Self = Self::new(20, 1);

    /// The largest value that it holds.
    #[inline]
    pub const fn max(self) -> u32 {
        (1 << self.width) - 1
    }

    #[inline]
    pub(super) const fn new(shift: u8, width: u8) -> Self {
        Self { shift, width }
    }

    #[inline]
    pub(super) const fn mask(self) -> u32 {
        self.max() << self.shift
    }
}

/// What the compiler knows of the memory that an instruction touches. It is not encoded.
///
/// Accesses with different values from 1 to 63 touch different objects.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Alias(pub u8);

impl Alias {
    /// Anything that the instruction's address space can reach.
    pub const UNKNOWN: Self = Self(0);
    /// Memory that nothing writes during the dispatch.
    pub const INVARIANT: Self = Self(254);
    /// Volatile or atomic: it keeps its place among all other accesses.
    pub const ORDERED: Self = Self(255);
}

/// One instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Inst {
    pub op: Op,
    pub form: Form,
    pub alias: Alias,
    /// Where in the input it came from; 0 if nowhere.
    pub location: u32,
    /// The memory offset in bytes (for two-address DS, offset0 and offset1 << 8 as encoded), the
    /// 16-bit immediate, or the DPP control.
    pub imm: i32,
    /// The [`Field`]s.
    pub fields: u32,
    pub operands: [Operand; 6],
}

impl Inst {
    /// An instruction with no modifiers. For a packed one, that means [`Field::OP_SEL_HI`] is 7.
    #[inline]
    pub fn new(op: Op, given: &[Operand]) -> Self {
        let mut operands = [Operand::NONE; 6];
        operands[..given.len()].copy_from_slice(given);
        Self {
            op,
            form: Form::Full,
            alias: Alias::UNKNOWN,
            location: 0,
            imm: 0,
            fields: if op.has(Flags::PACKED) { Field::OP_SEL_HI.mask() } else { 0 },
            operands,
        }
    }

    /// The result slots.
    #[inline]
    pub fn results(&self) -> &[Operand] {
        &self.operands[..self.op.row().results.into()]
    }

    #[inline]
    pub fn results_mut(&mut self) -> &mut [Operand] {
        &mut self.operands[..self.op.row().results.into()]
    }

    /// The source slots.
    #[inline]
    pub fn sources(&self) -> &[Operand] {
        &self.operands[self.op.row().source_range()]
    }

    #[inline]
    pub fn sources_mut(&mut self) -> &mut [Operand] {
        &mut self.operands[self.op.row().source_range()]
    }

    /// Whether what the result registers held before matters afterwards.
    ///
    /// A 16-bit result in the low half does not count: the high half is then unspecified.
    #[inline]
    pub fn reads_destination(&self) -> bool {
        const PRESERVE: u32 = 2;
        let row = self.op.row();
        row.flags.contains(Flags::READS_DESTINATION)
            || match row.format {
                Format::Vop | Format::Vop3p => match self.form {
                    Form::Sdwa => self.get(Field::DST_UNUSED) == PRESERVE,
                    Form::Dpp | Form::FullDpp if self.dpp_skips_lanes() => true,
                    _ => self.get(Field::OP_SEL) & 8 != 0,
                },
                Format::Mubuf | Format::Mtbuf => row.results != 0 && self.get(Field::TFE) != 0,
                Format::Mimg => {
                    row.results != 0 && self.get(Field::TFE) | self.get(Field::LWE) != 0
                }
                _ => false,
            }
    }

    /// Whether any operand has a source modifier.
    #[inline]
    pub fn has_modifiers(&self) -> bool {
        let [a, b, c, d, e, f] = &self.operands;
        a.modifiers | b.modifiers | c.modifiers | d.modifiers | e.modifiers | f.modifiers != 0
    }

    fn dpp_skips_lanes(&self) -> bool {
        self.get(Field::BOUND_CTRL) == 0
            || self.get(Field::ROW_MASK) & self.get(Field::BANK_MASK) != 0xf
    }

    #[inline]
    pub const fn get(&self, field: Field) -> u32 {
        (self.fields & field.mask()) >> field.shift
    }

    #[inline]
    pub const fn set(&mut self, field: Field, value: u32) {
        self.fields = self.fields & !field.mask() | value << field.shift & field.mask();
    }

    #[inline]
    #[must_use]
    pub const fn with(mut self, field: Field, value: u32) -> Self {
        self.set(field, value);
        self
    }

    #[inline]
    #[must_use]
    pub const fn with_imm(self, imm: i32) -> Self {
        Self { imm, ..self }
    }
}
