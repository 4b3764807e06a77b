//! What an ALU instruction computes, worked out once from its mnemonic and its fields.

use smallvec::SmallVec;

use super::batch::Formula;
use super::{float, integer};
use crate::Target;
use crate::descriptor::{Element, Float8};
use crate::isa::{Field, Flags, Form, Format, Inst, Op, Operand, Type, sgpr};
use crate::target::Generation;

const U32: Element = Element::Unsigned(32);

/// Some bits of an operand, as a value of a type.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub operand: Operand,
    pub element: Element,
    pub shift: u32,
    pub width: u32,
    /// Whether denormals become zero, where the mode does not decide.
    pub flush: Option<bool>,
    /// Whether its lanes are those that a DPP control selects.
    pub permuted: bool,
    pub path: Path,
}

/// How a source is widened. The commonest kinds, all of one register, have a short way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Path {
    Unsigned,
    Signed,
    /// An `f32`, where it does not matter that a signalling NaN becomes quiet.
    Single,
    General,
}

impl Source {
    fn new(operand: Operand, element: Element) -> Self {
        let (width, path) = (element.bits(), Path::General);
        Self { operand, element, shift: 0, width, flush: None, permuted: false, path }
    }

    /// The value at an index, if the operand is a row of them.
    fn nth(self, index: u32) -> Self {
        Self { shift: self.shift + index * self.width, ..self }
    }

    fn with_modifiers(self, modifiers: u8) -> Self {
        Self { operand: Operand { modifiers, ..self.operand }, ..self }
    }

    /// Whether it is all of its registers, unchanged.
    #[inline]
    pub(super) fn is_whole(&self) -> bool {
        let Self { operand, element, shift, width, .. } = *self;
        shift == 0
            && width == element.bits()
            && width == 32 * u32::from(operand.dwords)
            && operand.modifiers == 0
    }
}

/// What becomes of the bits of a register that a narrow result leaves over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rest {
    Zero,
    /// The bits above repeat its sign, and those below are zero.
    Sign,
    Keep,
}

type Sources = SmallVec<[Source; 3]>;

/// An ALU instruction, ready to run.
#[derive(Clone, Debug)]
pub struct Plan {
    pub inst: Inst,
    pub formula: Formula,
    pub on_floats: bool,
    pub parameter: u32,
    pub sources: Sources,
    /// For a packed result, the sources of its high element.
    pub high_sources: Sources,
    /// The lane mask or `scc` that the formula reads, and the mask that it writes.
    pub condition: Operand,
    pub flags: Operand,
    pub result: Operand,
    /// The type of the result, or of each of its two elements.
    pub result_type: Element,
    /// Where the result goes in its register.
    pub shift: u32,
    pub width: u32,
    pub rest: Rest,
    /// Its result is the `exec` that it replaces.
    pub saves_exec: bool,
    pub clamp: bool,
    pub omod: u32,
    pub flush_results: Option<bool>,
}

/// The type that a word of a mnemonic names.
fn element_named(word: &str, target: &Target) -> Option<Element> {
    Some(match word {
        "f16" => Element::F16,
        "bf16" => Element::Bf16,
        "f32" => Element::F32,
        "f64" => Element::F64,
        "fp8" => Element::Float8(Float8::fp8(target)),
        "bf8" => Element::Float8(Float8::bf8(target)),
        _ => match word.split_at_checked(1)? {
            ("i", width) => Element::Signed(width.parse().ok()?),
            ("u" | "b", width) => Element::Unsigned(width.parse().ok()?),
            _ => return None,
        },
    })
}

/// The formula of a comparison, whether it works on floats, and the relations that it accepts.
fn comparison(name: &str, element: Element) -> Option<(Formula, bool, u32)> {
    let mut words = name.split('_').skip(1);
    words.next().filter(|word| word.starts_with("cmp"))?;
    let predicates = [
        "f", "lt", "eq", "le", "gt", "lg", "ge", "o", "u", "nge", "nlg", "ngt", "nle", "neq", "nlt",
    ];
    let accepted = match words.next()? {
        "class" => return Some((integer::classify, false, 0)),
        "ne" => 5,
        "t" | "tru" => 15,
        word => predicates.iter().position(|&predicate| predicate == word)? as u32,
    };
    Some(match element {
        Element::Signed(_) | Element::Unsigned(_) => (integer::compare, false, accepted),
        _ => (float::compare, true, accepted),
    })
}

/// The first bit and the width of an SDWA selection.
fn selection(code: u32) -> (u32, u32) {
    match code {
        0..4 => (8 * code, 8),
        4 | 5 => (16 * (code - 4), 16),
        _ => (0, 32),
    }
}

impl Plan {
    /// The plan of an instruction that a formula describes.
    pub fn new(inst: &Inst, target: &Target) -> Option<Self> {
        let (op, name) = (inst.op, inst.op.name());
        // A mnemonic ends with the result's type, then the sources' if that differs.
        let mut named = name.split('_').filter_map(|word| element_named(word, target));
        let result_type = named.next()?;
        let source_type = named.next_back().unwrap_or(result_type);
        let (formula, on_floats, parameter) = comparison(name, source_type)
            .or_else(|| Some((integer::formula(op)?, false, inst.imm as u32)))
            .or_else(|| Some((float::formula(op)?, true, 0)))?;
        let vector = op.format().is_valu();
        let mut plan = Self {
            inst: *inst,
            formula,
            on_floats,
            parameter,
            sources: Sources::new(),
            high_sources: Sources::new(),
            condition: Operand::NONE,
            flags: Operand::NONE,
            result: Operand::NONE,
            result_type,
            shift: 0,
            width: 0,
            rest: Rest::Zero,
            saves_exec: op.has(Flags::WRITES_EXEC) && name.contains("saveexec"),
            clamp: vector && op.format() != Format::Vopc && inst.get(Field::CLAMP) != 0,
            omod: if vector && op.has(Flags::OMOD) { inst.get(Field::OMOD) } else { 0 },
            flush_results: None,
        };
        plan.find_operands(source_type, target);
        plan.correct_types(name);
        plan.split_packed(name, target);
        plan.place_result(target);
        plan.decide_flushing(name, target);
        plan.choose_paths();
        Some(plan)
    }

    fn choose_paths(&mut self) {
        let signals = self.on_floats && float::is_extreme(self.inst.op);
        for source in &mut self.sources {
            source.path = match source.element {
                _ if source.permuted || source.operand.dwords != 1 || source.width != 32 => {
                    continue;
                }
                _ if source.shift != 0 || source.operand.modifiers & Operand::SEXT != 0 => continue,
                Element::F32 if self.on_floats && !signals => Path::Single,
                _ if self.on_floats || !source.is_whole() => continue,
                Element::Signed(_) => Path::Signed,
                _ => Path::Unsigned,
            };
        }
    }

    fn op_sel(&self, bit: usize) -> u32 {
        self.inst.get(Field::OP_SEL) >> bit & 1
    }

    fn find_operands(&mut self, source_type: Element, target: &Target) {
        let inst = self.inst;
        let (op, row) = (inst.op, inst.op.row());
        for (&operand, slot) in inst.results().iter().zip(row.result_slots()) {
            *(if slot.ty == Type::Mask { &mut self.flags } else { &mut self.result }) = operand;
        }
        for (index, (&operand, slot)) in inst.sources().iter().zip(row.source_slots()).enumerate() {
            if slot.ty == Type::Mask {
                self.condition = operand;
                continue;
            }
            let named = if index == 2 { self.result_type } else { source_type };
            let element = if named.bits() == 64 && !slot.ty.is_64_bit() { U32 } else { named };
            let mut source = Source::new(operand, element);
            source.permuted = index == 0
                && matches!(inst.form, Form::Dpp | Form::Dpp8 | Form::FullDpp | Form::FullDpp8);
            if inst.form == Form::Sdwa {
                let (shift, width) =
                    selection(inst.get([Field::SRC0_SEL, Field::SRC1_SEL][index % 2]));
                (source.shift, source.width) = (shift, width.min(element.bits()));
            } else if slot.ty.is_half() && !op.has(Flags::MIX) {
                source.shift = 16 * self.op_sel(index);
            }
            self.sources.push(source);
        }
        if row.format == Format::Sopk {
            self.sources.push(Source::new(Operand::literal(inst.imm as u32), source_type));
        }
        let merges = op.has(Flags::MIX) || matches!(self.result_type, Element::Float8(_));
        if op.has(Flags::READS_DESTINATION) && !merges || op == Op::VPkFmacF16 {
            let old = Source::new(self.result, self.result_type);
            self.sources.push(old.nth(self.op_sel(3) * u32::from(old.width == 16)));
        }
        if row.format == Format::Sop1 && op.has(Flags::WRITES_EXEC) {
            self.sources
                .push(Source::new(Operand::sgpr(sgpr::EXEC, self.result.dwords), source_type));
        }
        if op.has(Flags::READS_SCC) {
            self.condition = Operand::sgpr(sgpr::SCC, 1);
        } else if op.has(Flags::READS_VCC) {
            self.condition = Operand::sgpr(sgpr::VCC, target.mask_dwords());
        }
    }

    fn retype(&mut self, index: usize, element: Element) {
        let source = &mut self.sources[index];
        let selected = self.inst.form == Form::Sdwa && index < 2;
        let field = [Field::SRC0_SEL, Field::SRC1_SEL][index % 2];
        source.width =
            element.bits().min(if selected { selection(self.inst.get(field)).1 } else { 64 });
        source.element = element;
    }

    /// The instructions whose mnemonics do not tell the whole truth.
    fn correct_types(&mut self, name: &str) {
        use Op::*;
        let op = self.inst.op;
        match op {
            VLdexpF16 => self.retype(1, Element::Signed(16)),
            VLdexpF32 | VLdexpF64 => self.retype(1, Element::Signed(32)),
            VCvtF32Ubyte0 | VCvtF32Ubyte1 | VCvtF32Ubyte2 | VCvtF32Ubyte3 => {
                self.retype(0, Element::Unsigned(8));
                self.sources[0].shift += 8 * u32::from(name.as_bytes()[name.len() - 1] - b'0');
            }
            VCvtF32Fp8 | VCvtF32Bf8 if self.inst.form != Form::Sdwa => {
                self.sources[0].shift = 16 * self.op_sel(0) + 8 * self.op_sel(1);
            }
            _ if name.starts_with("v_cvt_scalef32") => {
                let scale = self.inst.sources().len() - 1;
                self.sources.truncate(scale + 1);
                self.retype(scale, Element::F32);
                if let Element::Float8(_) = self.sources[0].element {
                    let byte = self.inst.get(Field::OP_SEL) & 3;
                    self.sources[0].shift =
                        if name.contains("_pk_") { 16 * (byte & 1) } else { 8 * byte };
                }
            }
            SCvtHiF32F16 => self.sources[0].shift = 16,
            VCvtSrFp8F32 | VCvtSrBf8F32 => self.retype(1, U32),
            VCvtPkU8F32 | VCvtPkaccumU8F32 => {
                (1..3).for_each(|index| self.retype(index, U32));
                self.result_type = U32;
            }
            VLerpU8 | VSadU8 | VSadHiU8 | VSadU16 | VMsadU8 => {
                (0..3).for_each(|index| self.retype(index, U32));
                self.result_type = U32;
            }
            VQsadPkU16U8 | VMqsadPkU16U8 => {
                self.result_type = Element::Unsigned(64);
                (0..3).for_each(|index| self.retype(index, Element::Unsigned(64 >> (index % 2))));
            }
            _ if op.has(Flags::MIX) => {
                for index in 0..3 {
                    let half = self.inst.get(Field::OP_SEL_HI) >> index & 1;
                    self.retype(index, if half == 1 { Element::F16 } else { Element::F32 });
                    self.sources[index].shift = 16 * (half & self.op_sel(index));
                }
            }
            _ if op.has(Flags::DOT) && !name.ends_with("f16") => {
                self.parameter = 0;
                for index in 0..2 {
                    let source = self.sources[index];
                    let signed = matches!(source.element, Element::Signed(_))
                        && !name.contains("_iu")
                        || source.operand.modifiers & Operand::NEG != 0;
                    let bf8 = name.split('_').nth(3 + index) == Some("bf8");
                    self.parameter |= u32::from(if self.on_floats { bf8 } else { signed }) << index;
                    self.retype(index, U32);
                    self.sources[index] = self.sources[index].with_modifiers(0);
                }
            }
            _ if name.contains("_class_") => self.retype(1, Element::Unsigned(16)),
            _ => {}
        }
    }

    /// Gives a result of two elements a list of sources for each.
    fn split_packed(&mut self, name: &str, target: &Target) {
        use Op::*;
        let (inst, all) = (self.inst, self.sources.clone());
        let mut pair = |low: &[Source], high: &[Source]| {
            (self.sources, self.high_sources) = (low.into(), high.into());
        };
        match inst.op {
            VPkMovB32 => {
                let [low, high] = [0, 1].map(|n| all[n].nth(inst.get(Field::OP_SEL) >> n & 1));
                pair(&[low], &[high]);
            }
            VCvtPkF32Fp8 | VCvtPkF32Bf8 | VSatPkU8I16 => pair(&all, &[all[0].nth(1)]),
            VAshrPkI8I32 | VAshrPkU8I32 => {
                let amount = Source::new(all[2].operand, U32);
                pair(&[all[0], amount], &[all[1], amount]);
            }
            SPackLlB32B16 | SPackLhB32B16 | SPackHlB32B16 | SPackHhB32B16 | VPackB32F16 => {
                let high = |at: usize| u32::from(name.as_bytes()["s_pack_".len() + at] == b'h');
                pair(&[all[0].nth(high(0))], &[all[1].nth(high(1))]);
                self.result_type = all[0].element;
            }
            VCvtPkU8F32 => {}
            _ if name.starts_with("v_cvt_scalef32_pk_") => match all[..] {
                [low, high, scale] => pair(&[low, scale], &[high, scale]),
                _ => pair(&all, &[all[0].nth(1), all[1]]),
            },
            _ if name.contains("_cvt_pk_") => pair(&all[..1], &all[1..2]),
            _ if name.starts_with("v_pk_") => {
                let [low, high] = [false, true].map(|high| halves(&inst, &all, high, target));
                pair(&low, &high);
            }
            _ if inst.op.has(Flags::DOT) && name.ends_with("f16") => {
                let [low, high] = [false, true].map(|high| halves(&inst, &all[..2], high, target));
                pair(&[low[0], low[1], all[2], high[0], high[1]], &[]);
            }
            _ => {}
        }
    }

    fn place_result(&mut self, target: &Target) {
        use Op::*;
        let (inst, op) = (self.inst, self.inst.op);
        self.width = self.result_type.bits() << u32::from(!self.high_sources.is_empty());
        if inst.form == Form::Sdwa && self.result.is_vector() && self.width <= 32 {
            (self.shift, self.width) = selection(inst.get(Field::DST_SEL));
            self.rest =
                [Rest::Zero, Rest::Sign, Rest::Keep][inst.get(Field::DST_UNUSED) as usize % 3];
        } else if self.width == 8 {
            (self.shift, self.rest) = (8 * (inst.get(Field::OP_SEL) >> 2), Rest::Keep);
        } else if self.width == 16 && self.result.is_vector() {
            let high = self.op_sel(3) == 1 || matches!(op, VFmaMixhiF16 | VMadMixhiF16);
            // gfx9 made the newer instructions keep the other half, and gfx10 all of them.
            let newer = self.sources.len() == 3 && !op.name().contains("legacy")
                || !self.high_sources.is_empty() && op != VSatPkU8I16
                || matches!(op, VAddNcI16 | VSubNcI16)
                || op.has(Flags::READS_DESTINATION) && op.name().starts_with("v_cvt");
            let generation = target.generation();
            let keeps = generation > Generation::Gfx9 || generation == Generation::Gfx9 && newer;
            self.shift = 16 * u32::from(high);
            self.rest = if keeps || high { Rest::Keep } else { Rest::Zero };
        }
    }

    fn decide_flushing(&mut self, name: &str, target: &Target) {
        let starts = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        let (sources, results) = if starts(&["v_mad", "v_mac"]) {
            (Some(true), Some(true))
        } else if self.inst.op.has(Flags::TRANS) && self.result_type == Element::F32 {
            let flushes = Some(true).filter(|_| !starts(&["v_sin", "v_cos"]));
            (flushes, flushes)
        } else if starts(&["v_min", "v_max", "v_med"]) && target.generation() < Generation::Gfx9 {
            (Some(false), Some(false))
        } else {
            (starts(&["v_div_fmas"]).then_some(false), None)
        };
        // The halves of a mixed multiply-add are singles by the time that it flushes.
        let exempt = |element| self.inst.op.has(Flags::MIX) && element == Element::F16;
        self.flush_results = results.filter(|_| !exempt(self.result_type));
        for source in &mut self.sources {
            source.flush = sources.filter(|_| !exempt(source.element));
        }
    }
}

/// The elements of packed sources that go into the low or the high half of the work.
fn halves(inst: &Inst, sources: &[Source], high: bool, target: &Target) -> Sources {
    let half = |(index, source): (usize, &Source)| {
        let source = Source { shift: 0, ..*source };
        if inst.op.format() != Format::Vop3p {
            // With no field to choose halves, gfx11 repeats an inline constant.
            let repeats = source.operand.kind == crate::isa::Kind::Inline
                && inst.op == Op::VPkFmacF16
                && target.generation() >= Generation::Gfx11;
            return source.nth((high && !repeats).into());
        }
        let (field, negate) =
            if high { (Field::OP_SEL_HI, Operand::NEG_HI) } else { (Field::OP_SEL, Operand::NEG) };
        let negated = source.operand.modifiers & negate != 0;
        source.nth(inst.get(field) >> index & 1).with_modifiers(u8::from(negated) * Operand::NEG)
    };
    sources.iter().enumerate().map(half).collect()
}
