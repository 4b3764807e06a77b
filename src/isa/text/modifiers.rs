//! Reads the modifiers that follow an instruction's operands.

use super::mnemonic::Suffix;
use super::names::{self, DATA_FORMATS, DPP_CONTROLS, NUMBER_FORMATS};
use super::parse::{Draft, Parser};
use crate::Result;
use crate::isa::binary::memory_layouts::memory_modifiers;
use crate::isa::check::join;
use crate::isa::encoding::Options;
use crate::isa::{Field, Flags, Format, Immediate, Operand};
use crate::target::Generation;

const I32: std::ops::RangeInclusive<i64> = i32::MIN as i64..=i32::MAX as i64;

/// What a modifier says.
enum Setting {
    Field(Field, u32),
    /// Bits to add to `imm`.
    Immediate(i32),
    /// It has been dealt with.
    Done,
}

impl Parser<'_, '_> {
    /// Reads modifiers up to the end of the instruction.
    pub fn modifiers(&mut self, draft: &mut Draft) -> Result<()> {
        let mut names = smallvec::SmallVec::<[&str; 8]>::new();
        while !self.cursor.at_line_end() && self.cursor.peek(0) != b':' {
            self.cursor.eat(b',');
            let (start, name) = (self.cursor.position(), self.cursor.peek_word());
            if names.contains(&name) {
                return Err(self.cursor.error(format!("`{name}` is given twice")));
            }
            names.push(name);
            let before = *self.cursor;
            self.cursor.word();
            let setting = match draft.inst.op.format() {
                format if format.is_salu() => None,
                format if format.is_valu() => self.vector_modifier(name, draft)?,
                _ => self.memory_modifier(name, draft)?,
            };
            let span = self.cursor.span_from(start);
            match setting {
                Some(Setting::Field(field, value)) => {
                    draft.inst.set(field, value);
                    draft.fields.push((field.mask(), span));
                }
                Some(Setting::Immediate(bits)) => {
                    draft.inst.imm |= bits;
                    draft.immediate = Some(span);
                }
                Some(Setting::Done) => {}
                None => return Err(self.unknown_modifier(before, draft)),
            }
        }
        Ok(())
    }

    #[cold]
    fn unknown_modifier(&self, at: super::Cursor, draft: &Draft) -> crate::Error {
        let (inst, word) = (&draft.inst, at.peek_word());
        let (name, processor) = (inst.op.mnemonic(self.target), self.target.processor().name);
        if inst.op.format().is_salu() || word.is_empty() || word.as_bytes()[0].is_ascii_digit() {
            return at.expected("the end of the instruction");
        }
        let error = at.error(format!(
            "`{name}` takes no modifier or further operand `{word}` on {processor}"
        ));
        let Some(encoding) = inst.op.encoding(self.target).filter(|_| !inst.op.format().is_valu())
        else {
            return error;
        };
        let mask = inst.memory_field_mask(encoding, self.target);
        let known = memory_modifiers(inst, self.target).iter().filter(|it| it.mask() & mask != 0);
        let known: Vec<_> = known.map(|it| format!("`{}`", it.name)).collect();
        if known.is_empty() {
            error
        } else {
            error.with_help(format!("it takes {}", join(&known, "and")))
        }
    }

    /// Reads `:value`.
    fn number(&mut self, most: u32) -> Result<u32> {
        self.cursor.expect(b':')?;
        Ok(self.integer(0..=most.into())? as u32)
    }

    /// Reads `:NAME`.
    fn name(&mut self, prefix: &str, names: &[&str]) -> Result<u32> {
        self.cursor.expect(b':')?;
        self.cursor.choice(prefix, names)
    }

    /// Reads `:[a,b,...]` into `width` bits for each entry, and says how many there were.
    fn packed_list(&mut self, least: u32, most: u32, width: u32) -> Result<(u32, u32)> {
        self.cursor.expect(b':')?;
        self.cursor.expect(b'[')?;
        let (mut bits, mut count) = (0, 0);
        loop {
            bits |= (self.integer(0..=(1 << width) - 1)? as u32) << (count * width);
            count += 1;
            if count < least {
                self.cursor.expect(b',')?;
            } else if count == most || !self.cursor.eat(b',') {
                return self.cursor.expect(b']').map(|()| (bits, count));
            }
        }
    }

    fn vector_modifier(&mut self, name: &str, draft: &mut Draft) -> Result<Option<Setting>> {
        let inst = draft.inst;
        let row = inst.op.row();
        let has = |option| inst.op.has_option(option, self.target);
        let is_mfma = row.flags.contains(Flags::MATRIX) && self.target.addressable_agprs() != 0;
        let op_sel = inst.get(Field::OP_SEL);
        let (field, value) = match name {
            "clamp" => (Field::CLAMP, 1),
            "mul" => (Field::OMOD, self.name("", &["1", "2", "4"])?),
            "div" => (Field::OMOD, self.name("", &["1", "", "", "2"])?),
            "op_sel" if !has(Options::BYTE_SEL | Options::INDEX_KEY) => {
                let (bits, count) = self.packed_list(1, 4, 1)?;
                let sources = u32::from(inst.selecting_sources());
                let is_raw = row.format == Format::Vop3p || row.flags.contains(Flags::CROSS_LANE);
                let ends_with_result = !is_raw && count == sources + 1;
                let moved = bits & ((1 << sources) - 1) | bits >> sources << 3;
                let bits = if ends_with_result { moved } else { bits };
                (Field::OP_SEL, if inst.lists_accumulator_half() { bits & !4 } else { bits })
            }
            "op_sel_hi" if row.format == Format::Vop3p && has(Options::OP_SEL) => {
                let unused = inst.get(Field::OP_SEL_HI) & !0 << row.sources;
                (Field::OP_SEL_HI, self.packed_list(1, 3, 1)?.0 | unused)
            }
            "neg_lo" | "neg_hi" if row.flags.contains(Flags::PACKED) => {
                let bits = self.packed_list(1, 3, 1)?.0;
                let modifier = if name == "neg_lo" { Operand::NEG } else { Operand::NEG_HI };
                let sources = draft.inst.operands[row.results.into()..].iter_mut().enumerate();
                sources
                    .for_each(|(at, source)| source.modifiers |= modifier * (bits >> at & 1) as u8);
                return Ok(Some(Setting::Done));
            }
            "byte_sel" if has(Options::BYTE_SEL) => {
                let byte = self.number(3)?;
                (
                    Field::OP_SEL,
                    if row.sources == 1 { byte >> 1 | byte << 1 & 2 } else { byte << 2 },
                )
            }
            "index_key" if has(Options::INDEX_KEY) => (Field::OP_SEL, self.number(3)?),
            "fi" if row.flags.contains(Flags::SWAP) => (Field::OP_SEL, op_sel | self.number(1)?),
            "bound_ctrl" if row.flags.contains(Flags::SWAP) => {
                (Field::OP_SEL, op_sel | self.number(1).map(|_| 2)?)
            }
            "bitop3" if row.immediate == Immediate::Bitop3 => {
                return Ok(Some(Setting::Immediate(self.number(255)? as i32)));
            }
            "cbsz" if is_mfma => (Field::CBSZ, self.number(Field::CBSZ.max())?),
            "abid" if is_mfma => (Field::ABID, self.number(Field::ABID.max())?),
            "neg" if inst.op.negates_with_blgp(self.target) => {
                (Field::BLGP, self.packed_list(3, 3, 1)?.0)
            }
            "blgp" if is_mfma && !inst.op.negates_with_blgp(self.target) => {
                (Field::BLGP, self.number(Field::BLGP.max())?)
            }
            _ => return self.lane_modifier(name, draft),
        };
        Ok(Some(Setting::Field(field, value)))
    }

    /// The modifiers of SDWA and DPP, which also decide the form.
    fn lane_modifier(&mut self, name: &str, draft: &mut Draft) -> Result<Option<Setting>> {
        let row = draft.inst.op.row();
        let is_sdwa = name.ends_with("_sel") || name == "dst_unused";
        let suffix = match (draft.suffix, is_sdwa) {
            (Suffix::None | Suffix::Sdwa, true) => Suffix::Sdwa,
            (Suffix::None | Suffix::Dpp, false) => Suffix::Dpp,
            (Suffix::E64 | Suffix::E64Dpp, false) => Suffix::E64Dpp,
            _ => return Ok(None),
        };
        draft.suffix = suffix;
        let has_result = row.format != Format::Vopc && !row.flags.contains(Flags::WHOLE_RESULT);
        let (field, value) = match name {
            "dst_sel" if has_result => (Field::DST_SEL, self.name("", names::SELECTIONS)?),
            "dst_unused" if has_result => (Field::DST_UNUSED, self.name("", names::UNUSED)?),
            "src0_sel" => (Field::SRC0_SEL, self.name("", names::SELECTIONS)?),
            "src1_sel" if row.sources > 1 => (Field::SRC1_SEL, self.name("", names::SELECTIONS)?),
            "row_mask" => (Field::ROW_MASK, self.number(15)?),
            "bank_mask" => (Field::BANK_MASK, self.number(15)?),
            // Older assemblers wrote `bound_ctrl:0` to set the bit, so both values do.
            "bound_ctrl" => (Field::BOUND_CTRL, self.number(1).map(|_| 1)?),
            "fi" => (Field::FETCH_INACTIVE, self.number(1)?),
            _ if draft.immediate.is_some() => return Ok(None),
            "dpp8" => {
                draft.is_dpp8 = true;
                return Ok(Some(Setting::Immediate(self.packed_list(8, 8, 3)?.0 as i32)));
            }
            "quad_perm" => {
                return Ok(Some(Setting::Immediate(self.packed_list(4, 4, 2)?.0 as i32)));
            }
            _ => return Ok(self.dpp_control(name)?.map(Setting::Immediate)),
        };
        Ok(Some(Setting::Field(field, value)))
    }

    fn dpp_control(&mut self, name: &str) -> Result<Option<i32>> {
        let isa = self.target.isa();
        let mut controls = DPP_CONTROLS.iter().filter(|it| it.0 == name && it.3.contains(&isa));
        let Some((_, code, arguments, _)) = controls.clone().next() else { return Ok(None) };
        if arguments.is_none() {
            return Ok(Some(*code));
        }
        let start = self.cursor.position() + 1;
        let argument = self.number(255)? as i32;
        let code = controls.find_map(|(_, code, arguments, _)| {
            let range = arguments.as_ref().filter(|range| range.contains(&argument))?;
            Some(code + argument - range.start())
        });
        code.map(Some).ok_or_else(|| {
            self.cursor.error_from(start, format!("`{name}` does not take {argument}"))
        })
    }

    fn memory_modifier(&mut self, name: &str, draft: &mut Draft) -> Result<Option<Setting>> {
        let inst = &mut draft.inst;
        let immediate = match (name, inst.op.row().immediate) {
            ("offset0", Immediate::TwoOffsets) => self.number(255)? as i32,
            ("offset1", Immediate::TwoOffsets) => (self.number(255)? as i32) << 8,
            ("offset", kind) if kind != Immediate::TwoOffsets && inst.has_offset() => {
                self.cursor.expect(b':')?;
                if kind == Immediate::Swizzle { self.immediate(kind) } else { self.integer(I32) }?
            }
            _ => {
                let modifiers = memory_modifiers(inst, self.target);
                let Some(modifier) = modifiers.iter().find(|it| it.name == name && it.mask() != 0)
                else {
                    return Ok(None);
                };
                let value = match name {
                    "dmask" => self.number(15)?,
                    "scope" => self.name("", names::SCOPES)?,
                    "dim" => {
                        self.cursor.expect(b':')?;
                        let is_long = self.cursor.rest().starts_with(names::DIMENSION_PREFIX);
                        let prefix = if is_long { names::DIMENSION_PREFIX } else { "" };
                        self.cursor.choice(prefix, names::DIMENSIONS)?
                    }
                    "th" => {
                        self.cursor.expect(b':')?;
                        let (prefix, hints) =
                            names::hints(inst.op, self.cursor.peek_word().ends_with("_BYPASS"));
                        self.cursor.choice(prefix, &hints)?
                    }
                    "format" => self.format()?,
                    _ => 1,
                };
                return Ok(Some(Setting::Field(modifier.field, value)));
            }
        };
        Ok(Some(Setting::Immediate(immediate)))
    }

    fn format(&mut self) -> Result<u32> {
        self.cursor.expect(b':')?;
        if !self.cursor.eat(b'[') {
            return Ok(self.integer(0..=Field::FORMAT.max().into())? as u32);
        }
        let start = self.cursor.position();
        let is_unified = self.target.generation() >= Generation::Gfx10;
        let (mut data, mut number) = (1, 0);
        let code = if is_unified && self.cursor.eat_str("BUF_FMT_") {
            let name = self.cursor.word();
            let parts = name.rsplit_once('_').unwrap_or((name, NUMBER_FORMATS[0]));
            let mut all = names::unified_formats(self.target);
            all.position(|(data, number)| (DATA_FORMATS[data], NUMBER_FORMATS[number]) == parts)
        } else {
            loop {
                // This is gfx7's name for the reserved format.
                if self.cursor.eat_str("BUF_NUM_FORMAT_SNORM_OGL") {
                    number = 6;
                } else if self.cursor.rest().starts_with("BUF_NUM") {
                    number = self.cursor.choice("BUF_NUM_FORMAT_", &NUMBER_FORMATS)? as usize;
                } else {
                    data = self.cursor.choice("BUF_DATA_FORMAT_", &DATA_FORMATS)? as usize;
                }
                if !self.cursor.eat(b',') {
                    break;
                }
            }
            let unified =
                || names::unified_formats(self.target).position(|it| it == (data, number));
            if is_unified { unified() } else { Some(data | number << 4) }
        };
        let code =
            code.ok_or_else(|| self.cursor.error_from(start, "the target has no such format"))?;
        self.cursor.expect(b']').map(|()| code as u32)
    }
}
