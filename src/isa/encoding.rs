//! What the table says of an instruction on one target.

use super::table::SPELLINGS;
use super::{Flags, Form, Format, Op};
use crate::Target;
use crate::target::{Features, Generation, Isa, bit_set};

/// An arrangement of bits with its own range of opcodes. The build script has the same order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Layout {
    Sop1,
    Sop2,
    Sopk,
    Sopc,
    Sopp,
    Smem,
    Vop1,
    Vop2,
    Vopc,
    Vop3p,
    /// A matrix instruction behind a word pair that holds its scales.
    Scaled,
    Vopd,
    Ds,
    Flat,
    Global,
    Scratch,
    Mubuf,
    Mtbuf,
    Mimg,
    Vop3,
}

bit_set! {
    /// The forms and fields that an instruction has on a target.
    pub(super) Options(u16):
    SDWA,
    DPP,
    /// DPP on the VOP3 or VOP3P form.
    FULL_DPP,
    /// Its 16-bit operands name halves of VGPRs.
    HALVES,
    CLAMP,
    OMOD,
    OP_SEL,
    /// `OP_SEL` picks a byte, and is written `byte_sel`.
    BYTE_SEL,
    /// `OP_SEL` picks part of the sparsity index, and is written `index_key`.
    INDEX_KEY,
    D16,
    GDS,
    TFE,
    /// The load can go to LDS.
    LDS,
    /// It has no address, but a cache policy.
    CACHE,
    /// The atomic cannot return a value.
    NO_RETURN,
}

/// How a target encodes an instruction.
#[derive(Debug)]
pub(super) struct Encoding {
    /// The shortest layout that it has.
    pub layout: Layout,
    pub opcode: u16,
    pub vop3_opcode: Option<u16>,
    pub spelling: u16,
    pub options: Options,
    /// Its opcode in a dual-issue pair.
    pub dual: Option<u8>,
    pub passes: u8,
}

impl Encoding {
    #[inline]
    pub fn has(&self, options: Options) -> bool {
        self.options.intersects(options)
    }

    #[inline]
    pub fn is_short(&self) -> bool {
        matches!(self.layout, Layout::Vop1 | Layout::Vop2 | Layout::Vopc)
    }

    pub fn mnemonic(&self) -> &'static str {
        SPELLINGS[usize::from(self.spelling)].name()
    }

    #[inline]
    pub fn has_form(&self, form: Form, target: &Target) -> bool {
        let is_rdna = target.generation() >= Generation::Gfx10;
        match form {
            Form::Full => self.layout != Layout::Vopd,
            Form::Short => self.is_short() && self.vop3_opcode.is_some(),
            Form::Sdwa => self.has(Options::SDWA),
            Form::Dpp => self.has(Options::DPP),
            Form::Dpp8 => self.has(Options::DPP) && is_rdna,
            Form::FullDpp | Form::FullDpp8 => self.has(Options::FULL_DPP),
            // The first half's opcode field is a bit narrower.
            Form::DualX => target.wave_size() == 32 && self.dual.is_some_and(|code| code < 16),
            Form::DualY => target.wave_size() == 32 && self.dual.is_some(),
            Form::Scattered => self.layout == Layout::Mimg && is_rdna,
        }
    }
}

impl Op {
    /// Whether the target has the instruction, other than as half of a dual-issue pair.
    #[inline]
    pub fn exists_on(self, target: &Target) -> bool {
        self.has_form(Form::Full, target) || self.format() == Format::Pseudo
    }

    /// Whether the target has the instruction in that form. An instruction with one encoding, even
    /// a short one such as `v_fmaak_f32`, has `Form::Full` and not `Form::Short`.
    #[inline]
    pub fn has_form(self, form: Form, target: &Target) -> bool {
        self.encoding(target).is_some_and(|encoding| encoding.has_form(form, target))
    }

    /// Whether its `Form::Full` is VOP1 or VOP2, with the limits of those.
    #[inline]
    pub fn is_short_only(self, target: &Target) -> bool {
        self.encoding(target).is_some_and(|it| it.is_short() && it.vop3_opcode.is_none())
    }

    /// What the target calls it.
    pub fn mnemonic(self, target: &Target) -> &'static str {
        self.encoding(target).map_or(self.name(), Encoding::mnemonic)
    }

    /// Whether `Form::Full` has `Field::CLAMP` there.
    #[inline]
    pub fn has_clamp(self, target: &Target) -> bool {
        self.has_option(Options::CLAMP, target)
    }

    /// Whether `Form::Full` has `Field::OP_SEL` there.
    #[inline]
    pub fn has_op_sel(self, target: &Target) -> bool {
        let options = Options::OP_SEL | Options::HALVES | Options::BYTE_SEL | Options::INDEX_KEY;
        self.has_option(options, target)
    }

    /// Whether the atomic exists there in the form that returns the old value.
    pub fn can_return(self, target: &Target) -> bool {
        self.exists_on(target) && !self.has_option(Options::NO_RETURN, target)
    }

    /// Whether its result may not overlap a source there.
    #[inline]
    pub fn is_early_clobber(self, target: &Target) -> bool {
        self.has(Flags::EARLY_CLOBBER)
            || self.has(Flags::MAD64) && target.has(Features::MAD64_OVERLAP_BUG)
    }

    /// For how many passes of four cycles an MFMA holds the matrix unit; 0 for anything else.
    /// For the `f8f6f4` ones, this is the time with 8-bit operands, which is the longest.
    pub fn passes(self, target: &Target) -> u32 {
        self.encoding(target).map_or(0, |encoding| encoding.passes.into())
    }

    /// From gfx942, `f64` products read `Field::BLGP` as a sign for each source.
    pub fn negates_with_blgp(self, target: &Target) -> bool {
        self.row().flags.contains(Flags::MATRIX | Flags::DOUBLE) && target.isa() >= Isa::Gfx942
    }

    #[inline]
    pub(super) fn has_option(self, options: Options, target: &Target) -> bool {
        self.encoding(target).is_some_and(|encoding| encoding.has(options))
    }
}
