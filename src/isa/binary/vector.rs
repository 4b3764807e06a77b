//! The encodings of vector ALU instructions.

use super::bits::{Bits, FIRST_VGPR, Words, bit, bits, source_code};
use super::{Reader, append, literal_of};
use crate::Target;
use crate::isa::encoding::{Encoding, Layout, Options};
use crate::isa::{Accepts, Field, Flags, Form, Format, Immediate, Inst, Kind, Operand, Type, sgpr};
use crate::target::{Features, Generation};

/// What stands in src0 when an extra dword holds the real one.
const SDWA: u32 = 0xf9;
const DPP: u32 = 0xfa;
const DPP8: u32 = 0xe9;
const DPP8_FETCH_INACTIVE: u32 = 0xea;

mod short {
    use super::{Bits, bits};
    pub const SRC0: Bits = bits(8, 0);
    pub const VSRC1: Bits = bits(16, 9);
    pub const VDST: Bits = bits(24, 17);
    /// In a register number, selects the high half.
    pub const HIGH_HALF: u32 = 128;
}

/// VOP3 and VOP3P.
mod long {
    use super::{Bits, bit, bits};
    pub const VDST: Bits = bits(7, 0);
    /// `neg_hi` in VOP3P, and `cbsz` in an MFMA.
    pub const ABS: Bits = bits(10, 8);
    pub const SDST: Bits = bits(14, 8);
    /// `abid` in an MFMA.
    pub const OP_SEL: Bits = bits(14, 11);
    pub const PACKED_OP_SEL: Bits = bits(13, 11);
    pub const OP_SEL_HI_2: Bits = bit(14);
    /// In an MFMA, says that the accumulators are AGPRs.
    pub const CLAMP: Bits = bit(15);
    pub const GFX7_CLAMP: Bits = bit(11);
    pub const OPCODE: Bits = bits(25, 16);
    pub const GFX7_OPCODE: Bits = bits(25, 17);
    pub const PACKED_OPCODE: Bits = bits(22, 16);
    pub const SRC: [Bits; 3] = [bits(40, 32), bits(49, 41), bits(58, 50)];
    /// `op_sel_hi` in VOP3P; in an MFMA, says which factors are AGPRs.
    pub const OMOD: Bits = bits(60, 59);
    /// `blgp` in an MFMA.
    pub const NEG: Bits = bits(63, 61);
    /// The opcode of the word pair that gives a matrix instruction its scales.
    pub const LOAD_SCALE: u32 = 0x2c;
}

/// The extra dword of SDWA and DPP, numbered by itself.
mod extra {
    use super::{Bits, Field, bit, bits};
    pub const SRC0: Bits = bits(7, 0);
    pub const SDWA_RESULT: [(Field, Bits); 4] = [
        (Field::DST_SEL, bits(10, 8)),
        (Field::DST_UNUSED, bits(12, 11)),
        (Field::CLAMP, bit(13)),
        (Field::OMOD, bits(15, 14)),
    ];
    pub const SDST: Bits = bits(14, 8);
    pub const HAS_SDST: Bits = bit(15);
    pub const SEL: [(Field, Bits); 2] =
        [(Field::SRC0_SEL, bits(18, 16)), (Field::SRC1_SEL, bits(26, 24))];
    pub const SEXT: [Bits; 2] = [bit(19), bit(27)];
    pub const SDWA_NEG_ABS: [Bits; 2] = [bits(21, 20), bits(29, 28)];
    pub const IS_SCALAR: [Bits; 2] = [bit(23), bit(31)];
    pub const CONTROL: Bits = bits(16, 8);
    pub const DPP: [(Field, Bits); 4] = [
        (Field::FETCH_INACTIVE, bit(18)),
        (Field::BOUND_CTRL, bit(19)),
        (Field::BANK_MASK, bits(27, 24)),
        (Field::ROW_MASK, bits(31, 28)),
    ];
    pub const DPP_NEG_ABS: [Bits; 2] = [bits(21, 20), bits(23, 22)];
    pub const LANES: Bits = bits(31, 8);
}

/// A dual-issue pair; each array is for X and then Y.
mod dual {
    use super::{Bits, bits};
    pub const PREFIX: u32 = 0x32;
    pub const OPCODE: [Bits; 2] = [bits(25, 22), bits(21, 17)];
    pub const SRC0: [Bits; 2] = [bits(8, 0), bits(40, 32)];
    pub const VSRC1: [Bits; 2] = [bits(16, 9), bits(48, 41)];
    pub const VDST_X: Bits = bits(63, 56);
    /// Without its low bit, which is the opposite of X's.
    pub const VDST_Y: Bits = bits(55, 49);
}

/// The fixed bits of a short layout, and its opcode field.
#[inline]
const fn short_frame(layout: Layout) -> (u32, Bits) {
    match layout {
        Layout::Vop1 => (0x3f << 25, bits(16, 9)),
        Layout::Vopc => (0x3e << 25, bits(24, 17)),
        _ => (0, bits(30, 25)),
    }
}

/// The fixed bits of VOP3 and of VOP3P.
#[inline]
fn long_frames(target: &Target) -> (u32, u32) {
    let is_rdna = target.generation() >= Generation::Gfx10;
    if is_rdna { (0x35 << 26, 0x198 << 23) } else { (0x34 << 26, 0x1a7 << 23) }
}

/// The operands in the fields src0 and vsrc1 of a short encoding. 5 is never filled.
#[inline]
pub fn short_sources(inst: &Inst) -> [usize; 2] {
    let row = inst.op.row();
    let first = usize::from(row.results);
    match row.sources {
        0 if row.flags.contains(Flags::SWAP) => [1, 5],
        3 if row.slots[first + 1].accepts == Accepts::LITERAL => [first, first + 2],
        _ => [first, first + 1],
    }
}

#[inline]
pub fn encode(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let is_full = matches!(inst.form, Form::Full | Form::FullDpp | Form::FullDpp8);
    match (encoding.layout, encoding.vop3_opcode) {
        (Layout::Vop3p | Layout::Scaled, _) => encode_vop3p(inst, encoding, target, out),
        (_, Some(opcode)) if is_full => encode_vop3(inst, opcode.into(), target, out),
        _ => encode_short(inst, encoding, target, out),
    }
    if let Some(literal) = literal_of(inst) {
        out.push(literal);
    }
}

#[inline]
fn encode_short(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let (fixed, opcode) = short_frame(encoding.layout);
    let mut words = Words::starting(fixed);
    words.put(opcode, encoding.opcode.into());
    let [first, second] = short_sources(inst);
    let (mut result, mut src1) =
        (source_code(inst.operands[0], target), source_code(inst.operands[second], target));
    let mut src0 = source_code(inst.operands[first], target);
    if inst.get(Field::OP_SEL) != 0 {
        for (index, code) in [(0, &mut result), (first, &mut src0), (second, &mut src1)] {
            let is_high = inst.get(Field::OP_SEL) & inst.op_sel_bit(index) != 0;
            *code |= if is_high { short::HIGH_HALF } else { 0 };
        }
    }
    if encoding.layout != Layout::Vopc {
        words.put(short::VDST, result);
    }
    if encoding.layout != Layout::Vop1 {
        words.put(short::VSRC1, src1);
    }
    let (marker, extra) = match inst.form {
        Form::Sdwa => (SDWA, sdwa_word(inst, src0, target)),
        Form::Dpp | Form::Dpp8 => dpp_word(inst, src0),
        _ => {
            words.put(short::SRC0, src0);
            return out.push(words.0[0]);
        }
    };
    words.put(short::SRC0, marker);
    out.extend([words.0[0], extra]);
}

#[inline(never)]
fn sdwa_word(inst: &Inst, src0: u32, target: &Target) -> u32 {
    let mut word = Words::default();
    word.put(extra::SRC0, src0);
    if inst.op.format() != Format::Vopc {
        extra::SDWA_RESULT.iter().for_each(|&(field, place)| word.put(place, inst.get(field)));
    } else if inst.operands[0].is_none() || inst.operands[0].value == sgpr::VCC {
        word.put(extra::SDWA_RESULT[2].1, inst.get(Field::CLAMP));
    } else {
        word.put(extra::SDST, source_code(inst.operands[0], target));
        word.put(extra::HAS_SDST, 1);
    }
    for (index, source) in inst.sources().iter().take(2).enumerate() {
        word.put(extra::SEL[index].1, inst.get(extra::SEL[index].0));
        word.put(extra::SEXT[index], (source.modifiers & Operand::SEXT != 0).into());
        word.put(extra::SDWA_NEG_ABS[index], source.modifiers.into());
        word.put(extra::IS_SCALAR[index], (!source.is_vector()).into());
    }
    word.0[0]
}

/// What takes the place of src0, and the extra dword.
#[inline(never)]
fn dpp_word(inst: &Inst, src0: u32) -> (u32, u32) {
    let mut word = Words::default();
    word.put(extra::SRC0, src0);
    if matches!(inst.form, Form::Dpp8 | Form::FullDpp8) {
        word.put(extra::LANES, inst.imm as u32);
        return (DPP8 + inst.get(Field::FETCH_INACTIVE), word.0[0]);
    }
    word.put(extra::CONTROL, inst.imm as u32);
    extra::DPP.iter().for_each(|&(field, place)| word.put(place, inst.get(field)));
    if inst.form == Form::Dpp {
        for (source, place) in inst.sources().iter().zip(extra::DPP_NEG_ABS) {
            word.put(place, source.modifiers.into());
        }
    }
    (DPP, word.0[0])
}

/// One bit for each source that has a modifier.
#[inline]
pub fn modifier_bits(sources: &[Operand], modifier: u8) -> u32 {
    sources
        .iter()
        .rev()
        .fold(0, |all, source| all << 1 | u32::from(source.modifiers & modifier != 0))
}

/// Adds the sources to a VOP3 or VOP3P instruction, and appends it.
#[inline]
fn append_long(
    mut words: Words,
    inst: &Inst,
    sources: &[Operand],
    target: &Target,
    out: &mut Vec<u32>,
) {
    let code = |index: usize| sources.get(index).map_or(0, |&it| source_code(it, target));
    words.put(long::SRC[1], code(1));
    words.put(long::SRC[2], code(2));
    if inst.form == Form::Full {
        words.put(long::SRC[0], code(0));
        return append(words, 2, out);
    }
    let (marker, extra) = dpp_word(inst, code(0));
    words.put(long::SRC[0], marker);
    words.0[2] = extra;
    append(words, 3, out);
}

#[inline]
fn encode_vop3(inst: &Inst, opcode: u32, target: &Target, out: &mut Vec<u32>) {
    let row = inst.op.row();
    let is_swap = row.flags.contains(Flags::SWAP);
    let sources = if is_swap { &inst.operands[1..2] } else { inst.sources() };
    let mut words = Words::starting(long_frames(target).0);
    if target.generation() == Generation::Gfx7 {
        words.put(long::GFX7_OPCODE, opcode);
        words.put(long::GFX7_CLAMP, inst.get(Field::CLAMP));
    } else {
        words.put(long::OPCODE, opcode);
        words.put(long::CLAMP, inst.get(Field::CLAMP));
    }
    let writes_only_exec = row.format == Format::Vopc && inst.operands[0].is_none();
    let result = if writes_only_exec { sgpr::EXEC } else { source_code(inst.operands[0], target) };
    words.put(long::VDST, result);
    if row.results == 2 && !is_swap {
        words.put(long::SDST, source_code(inst.operands[1], target));
    }
    words.put(long::OP_SEL, inst.get(Field::OP_SEL));
    if row.immediate == Immediate::Bitop3 {
        words.put(long::NEG, inst.imm as u32);
        words.put(long::ABS, inst.imm as u32 >> 3);
        words.put(long::OMOD, inst.imm as u32 >> 6);
    } else {
        words.put(long::OMOD, inst.get(Field::OMOD));
        if inst.has_modifiers() {
            words.put(long::NEG, modifier_bits(sources, Operand::NEG));
            words.put(long::ABS, modifier_bits(sources, Operand::ABS));
        }
    }
    append_long(words, inst, sources, target, out);
}

fn is_mfma(inst: &Inst, target: &Target) -> bool {
    inst.op.has(Flags::MATRIX) && target.has(Features::AGPRS)
}

#[inline(never)]
fn encode_vop3p(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let sources = inst.sources();
    let start = |opcode: u32| {
        let mut words = Words::starting(long_frames(target).1);
        words.put(long::PACKED_OPCODE, opcode);
        words
    };
    let put_selections = |words: &mut Words, op_sel_hi: u32| {
        words.put(long::PACKED_OP_SEL, inst.get(Field::OP_SEL));
        words.put(long::OMOD, op_sel_hi);
        words.put(long::OP_SEL_HI_2, op_sel_hi >> 2);
    };
    let mut words = start(encoding.opcode.into());
    words.put(long::VDST, inst.results().first().map_or(0, |result| result.value));
    if encoding.layout == Layout::Scaled {
        let mut scales = start(long::LOAD_SCALE);
        put_selections(&mut scales, inst.get(Field::OP_SEL_HI));
        append_long(scales, inst, &sources[3..], target, out);
        words.put(long::OP_SEL, 1);
    }
    if is_mfma(inst, target) {
        let is_agpr = |index: usize| u32::from(inst.operands[index].kind == Kind::Agpr);
        words.put(long::ABS, inst.get(Field::CBSZ));
        words.put(long::OP_SEL, inst.get(Field::ABID));
        words.put(long::NEG, inst.get(Field::BLGP));
        words.put(long::CLAMP, is_agpr(0) & u32::from(target.has(Features::UNIFIED_AGPRS)));
        words.put(long::OMOD, is_agpr(1) | is_agpr(2) << 1);
    } else {
        // Bits that select nothing are ones.
        let selecting = if encoding.has(Options::OP_SEL) { (1 << sources.len()) - 1 } else { 0 };
        put_selections(&mut words, inst.get(Field::OP_SEL_HI) | !selecting);
        words.put(long::CLAMP, inst.get(Field::CLAMP));
        words.put(long::NEG, modifier_bits(sources, Operand::NEG));
        words.put(long::ABS, modifier_bits(sources, Operand::NEG_HI | Operand::ABS));
    }
    append_long(words, inst, sources, target, out);
}

pub fn encode_pair(
    halves: [&Inst; 2],
    encodings: [&Encoding; 2],
    target: &Target,
    out: &mut Vec<u32>,
) {
    let mut words = Words::starting(dual::PREFIX << 26);
    for index in 0..2 {
        let (half, [first, second]) = (halves[index], short_sources(halves[index]));
        let (src0, src1) = (source_code(half.operands[first], target), half.operands[second].value);
        words.put(dual::OPCODE[index], encodings[index].dual.unwrap_or(0).into());
        words.put(dual::SRC0[index], src0);
        words.put(dual::VSRC1[index], src1);
    }
    words.put(dual::VDST_X, halves[0].operands[0].value);
    words.put(dual::VDST_Y, halves[1].operands[0].value / 2);
    append(words, 2, out);
    if let Some(literal) = literal_of(halves[0]).or_else(|| literal_of(halves[1])) {
        out.push(literal);
    }
}

/// Fills the slot that is always a literal, as in `v_fmaak_f32`.
pub(super) fn add_fixed_literal(inst: &mut Inst) {
    if let Some(at) = inst.op.row().slots.iter().position(|it| it.accepts == Accepts::LITERAL) {
        inst.operands[at] = Operand::literal(0);
    }
}

/// Adds a modifier to each source whose bit is set, where its slot takes one.
fn add_modifiers(inst: &mut Inst, bits: u32, modifier: u8) {
    let slots = inst.op.row().source_slots();
    for (index, (source, slot)) in inst.sources_mut().iter_mut().zip(slots).enumerate() {
        if bits >> index & 1 != 0 && slot.accepts.contains(Accepts::NEG_ABS) {
            source.modifiers |= modifier;
        }
    }
}

impl Reader<'_> {
    /// An operand in a field of eight bits, which names whatever file its slot takes.
    fn register(&self, inst: &Inst, index: usize, number: u32) -> Option<Operand> {
        let accepts = inst.op.row().slots[index].accepts;
        if accepts.contains(Accepts::VGPR) {
            Some(Operand::vgpr(number, 1))
        } else if accepts.contains(Accepts::AGPR) {
            Some(Operand::new(Kind::Agpr, number, 1))
        } else {
            self.source(number)
        }
    }

    /// An operand in a field of nine bits.
    fn wide_source(&self, inst: &Inst, index: usize, code: u32) -> Option<Operand> {
        match code.checked_sub(FIRST_VGPR) {
            Some(number) if inst.op.row().slots[index].accepts == Accepts::AGPR => {
                self.register(inst, index, number)
            }
            _ => self.source(code),
        }
    }

    /// Fills the operands that a short encoding implies.
    fn add_implied_operands(&self, inst: &mut Inst) {
        let row = inst.op.row();
        for index in 0..row.source_range().end {
            if row.slots[index].ty == Type::Mask && !inst.op.omits_operand(index, self.target) {
                inst.operands[index] = Operand::sgpr(sgpr::VCC, 1);
            }
        }
        add_fixed_literal(inst);
    }

    pub(super) fn short_vector(&mut self) -> Option<Inst> {
        let words = self.words;
        let layout = match words.0[0] >> 25 {
            0x3f => Layout::Vop1,
            0x3e => Layout::Vopc,
            _ => Layout::Vop2,
        };
        let (mut inst, encoding) = self.start(layout, words.get(short_frame(layout).1))?;
        let row = inst.op.row();
        let extra = Words::starting(words.0[1]);
        let mut src0 = words.get(short::SRC0);
        inst.form = match src0 {
            SDWA => Form::Sdwa,
            DPP => Form::Dpp,
            DPP8 | DPP8_FETCH_INACTIVE => Form::Dpp8,
            _ if encoding.vop3_opcode.is_some() => Form::Short,
            _ => Form::Full,
        };
        encoding.has_form(inst.form, self.target).then_some(())?;
        if !matches!(inst.form, Form::Short | Form::Full) {
            self.dwords = 2;
            read_dpp(&mut inst, src0, extra);
            src0 = FIRST_VGPR + extra.get(extra::SRC0);
        }
        self.add_implied_operands(&mut inst);
        let [first, second] = short_sources(&inst);
        if layout != Layout::Vopc && row.results != 0 {
            inst.operands[0] = self.register(&inst, 0, words.get(short::VDST))?;
        }
        if first < row.source_range().end {
            inst.operands[first] = self.wide_source(&inst, first, src0)?;
        }
        if layout != Layout::Vop1 {
            inst.operands[second] = self.register(&inst, second, words.get(short::VSRC1))?;
        }
        if encoding.has(Options::HALVES) {
            read_halves(&mut inst);
        }
        match inst.form {
            Form::Sdwa => self.read_sdwa(&mut inst, extra)?,
            Form::Dpp => {
                let [first, second] = extra::DPP_NEG_ABS.map(|place| extra.get(place));
                add_modifiers(&mut inst, first & 1 | second << 1 & 2, Operand::NEG);
                add_modifiers(&mut inst, first >> 1 | second & 2, Operand::ABS);
            }
            _ => {}
        }
        Some(inst)
    }

    fn read_sdwa(&self, inst: &mut Inst, extra: Words) -> Option<()> {
        let row = inst.op.row();
        if row.format != Format::Vopc {
            extra::SDWA_RESULT.iter().for_each(|&(field, place)| inst.set(field, extra.get(place)));
        } else if self.target.generation() == Generation::Gfx8 {
            inst.set(Field::CLAMP, extra.get(extra::SDWA_RESULT[2].1));
        } else if extra.has(extra::HAS_SDST) && !inst.operands[0].is_none() {
            inst.operands[0] = self.source(extra.get(extra::SDST))?;
        }
        for (index, slot) in row.source_slots().iter().take(2).enumerate() {
            inst.set(extra::SEL[index].0, extra.get(extra::SEL[index].1));
            let source = &mut inst.sources_mut()[index];
            if extra.has(extra::IS_SCALAR[index]) {
                *source = self.source(source.value).filter(|it| it.kind != Kind::Literal)?;
            }
            if slot.accepts.contains(Accepts::NEG_ABS) {
                source.modifiers = extra.get(extra::SDWA_NEG_ABS[index]) as u8;
            } else if extra.has(extra::SEXT[index]) {
                source.modifiers = Operand::SEXT;
            }
        }
        inst.has_known_selections().then_some(())
    }

    pub(super) fn long_vector(&mut self) -> Option<Inst> {
        let (first, (vop3, vop3p)) = (self.words.0[0], long_frames(self.target));
        if first >> 23 == vop3p >> 23 && self.target.generation() >= Generation::Gfx9 {
            self.vop3p()
        } else if first >> 26 == vop3 >> 26 {
            self.vop3()
        } else if first >> 26 == dual::PREFIX && self.target.has(Features::DUAL_ISSUE) {
            self.dwords = 2;
            let x = self.words.get(dual::VDST_X);
            self.second = Some(self.dual_half(1, self.words.get(dual::VDST_Y) * 2 + (!x & 1))?);
            self.dual_half(0, x)
        } else {
            None
        }
    }

    fn dual_half(&self, index: usize, result: u32) -> Option<Inst> {
        let (mut inst, encoding) = self.start(Layout::Vopd, self.words.get(dual::OPCODE[index]))?;
        inst.form = [Form::DualX, Form::DualY][index];
        encoding.has_form(inst.form, self.target).then_some(())?;
        self.add_implied_operands(&mut inst);
        let [first, second] = short_sources(&inst);
        inst.operands[0] = Operand::vgpr(result, 1);
        inst.operands[first] = self.source(self.words.get(dual::SRC0[index]))?;
        if inst.op.row().sources > 1 {
            inst.operands[second] = Operand::vgpr(self.words.get(dual::VSRC1[index]), 1);
        }
        Some(inst)
    }

    /// Reads the result and the sources of a VOP3 or VOP3P instruction, and its DPP dword.
    fn read_long(&mut self, inst: &mut Inst, encoding: &Encoding, words: Words) -> Option<()> {
        let row = inst.op.row();
        let mut codes = long::SRC.map(|place| words.get(place));
        self.dwords = 2;
        if matches!(codes[0], DPP | DPP8 | DPP8_FETCH_INACTIVE) {
            inst.form = if codes[0] == DPP { Form::FullDpp } else { Form::FullDpp8 };
            encoding.has_form(inst.form, self.target).then_some(())?;
            let extra = Words::starting(words.0[2]);
            read_dpp(inst, codes[0], extra);
            (codes[0], self.dwords) = (FIRST_VGPR + extra.get(extra::SRC0), 3);
        }
        if row.results != 0 && !inst.op.omits_operand(0, self.target) {
            inst.operands[0] = self.register(inst, 0, words.get(long::VDST))?;
        }
        let sources = if row.flags.contains(Flags::SWAP) { 1..2 } else { row.source_range() };
        for (index, code) in sources.zip(codes) {
            inst.operands[index] = self.wide_source(inst, index, code)?;
        }
        Some(())
    }

    fn vop3(&mut self) -> Option<Inst> {
        let words = self.words;
        let is_gfx7 = self.target.generation() == Generation::Gfx7;
        let opcode = words.get(if is_gfx7 { long::GFX7_OPCODE } else { long::OPCODE });
        let (mut inst, encoding) = self.start(Layout::Vop3, opcode)?;
        let row = inst.op.row();
        self.read_long(&mut inst, encoding, words)?;
        let has_sdst = row.results == 2 && !row.flags.contains(Flags::SWAP);
        if has_sdst {
            inst.operands[1] = self.source(words.get(long::SDST))?;
        } else {
            add_modifiers(&mut inst, words.get(long::ABS), Operand::ABS);
            inst.set(Field::OP_SEL, words.get(long::OP_SEL) & inst.op_sel_mask(encoding));
        }
        add_modifiers(&mut inst, words.get(long::NEG), Operand::NEG);
        if encoding.has(Options::CLAMP) && !(is_gfx7 && has_sdst) {
            inst.set(Field::CLAMP, words.get(if is_gfx7 { long::GFX7_CLAMP } else { long::CLAMP }));
        }
        if encoding.has(Options::OMOD) {
            inst.set(Field::OMOD, words.get(long::OMOD));
        }
        if row.immediate == Immediate::Bitop3 {
            let [low, middle, high] = [long::NEG, long::ABS, long::OMOD].map(|it| words.get(it));
            inst.imm = (low | middle << 3 | high << 6) as i32;
        }
        Some(inst)
    }

    fn vop3p(&mut self) -> Option<Inst> {
        let first = self.words;
        let opcode = first.get(long::PACKED_OPCODE);
        let after = Words([first.0[2], first.0[3], 0, 0]);
        let is_scaled = opcode == long::LOAD_SCALE
            && after.0[0] >> 23 == first.0[0] >> 23
            && after.get(long::OP_SEL) == 1;
        let scaled = is_scaled.then(|| self.start(Layout::Scaled, after.get(long::PACKED_OPCODE)));
        let ((mut inst, encoding), words) = match scaled.flatten() {
            Some(started) => (started, after),
            None => (self.start(Layout::Vop3p, opcode)?, first),
        };
        self.read_long(&mut inst, encoding, words)?;
        inst.set(Field::OP_SEL, first.get(long::PACKED_OP_SEL) & inst.op_sel_mask(encoding));
        if encoding.has(Options::OP_SEL) {
            let op_sel_hi = first.get(long::OMOD) | first.get(long::OP_SEL_HI_2) << 2;
            let selecting = inst.op_sel_mask(encoding);
            inst.set(
                Field::OP_SEL_HI,
                inst.get(Field::OP_SEL_HI) & !selecting | op_sel_hi & selecting,
            );
        }
        if encoding.layout == Layout::Scaled {
            self.dwords = 4;
            inst.operands[4] = self.source(first.get(long::SRC[0]))?;
            inst.operands[5] = self.source(first.get(long::SRC[1]))?;
        }
        if is_mfma(&inst, self.target) {
            self.read_mfma(&mut inst, encoding, words);
            return Some(inst);
        }
        let high = if inst.op.has(Flags::MIX) { Operand::ABS } else { Operand::NEG_HI };
        add_modifiers(&mut inst, words.get(long::NEG), Operand::NEG);
        add_modifiers(&mut inst, words.get(long::ABS), high);
        inst.set(Field::CLAMP, words.get(long::CLAMP) & u32::from(encoding.has(Options::CLAMP)));
        Some(inst)
    }

    fn read_mfma(&self, inst: &mut Inst, encoding: &Encoding, words: Words) {
        inst.set(Field::CBSZ, words.get(long::ABS));
        inst.set(Field::BLGP, words.get(long::NEG));
        if encoding.layout != Layout::Scaled {
            inst.set(Field::ABID, words.get(long::OP_SEL));
        }
        let accumulators = words.has(long::CLAMP) || !self.target.has(Features::UNIFIED_AGPRS);
        let factors = words.get(long::OMOD);
        let in_agprs = [accumulators, factors & 1 != 0, factors & 2 != 0, accumulators];
        for (index, is_agpr) in in_agprs.into_iter().enumerate() {
            let can_be = inst.op.row().slots[index].accepts.contains(Accepts::AGPR);
            if is_agpr && can_be && inst.operands[index].kind == Kind::Vgpr {
                inst.operands[index].kind = Kind::Agpr;
            }
        }
    }
}

/// Reads the fields of a DPP dword, if `marker` announces one.
fn read_dpp(inst: &mut Inst, marker: u32, extra: Words) {
    if marker == DPP {
        inst.imm = extra.get(extra::CONTROL) as i32;
        extra::DPP.iter().for_each(|&(field, place)| inst.set(field, extra.get(place)));
    } else if marker != SDWA {
        inst.imm = extra.get(extra::LANES) as i32;
        inst.set(Field::FETCH_INACTIVE, marker - DPP8);
    }
}

/// Moves the top bit of each 16-bit register's number to `OP_SEL`.
fn read_halves(inst: &mut Inst) {
    let row = inst.op.row();
    for index in 0..row.source_range().end {
        let operand = inst.operands[index];
        let is_high = operand.kind == Kind::Vgpr && operand.value >= short::HIGH_HALF;
        if is_high && row.slots[index].ty.is_half() {
            inst.operands[index].value -= short::HIGH_HALF;
            inst.set(Field::OP_SEL, inst.get(Field::OP_SEL) | inst.op_sel_bit(index));
        }
    }
}
