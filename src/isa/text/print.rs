//! Writes instructions as LLVM's assembler reads them.

use std::fmt::{self, Write};

use super::immediates::write_immediate;
use super::names::{self, DATA_FORMATS, NUMBER_FORMATS};
use super::operands::integer_operand;
use super::syntax::{Piece, pieces};
use crate::Target;
use crate::isa::binary::memory_layouts::memory_modifiers;
use crate::isa::binary::modifier_bits;
use crate::isa::check::has_any_width;
use crate::isa::constant::FIRST_FLOAT;
use crate::isa::encoding::{Encoding, Layout, Options};
use crate::isa::{
    Accepts, Decoded, Field, Flags, Form, Format, Immediate, Inst, Kind, Op, Operand, Type, sgpr,
};
use crate::target::{Features, Generation};

const FLOATS: [&str; 8] = ["0.5", "-0.5", "1.0", "-1.0", "2.0", "-2.0", "4.0", "-4.0"];

/// An instruction, or a dual-issue pair, ready to be written.
#[derive(Clone, Copy)]
pub struct Text<'a> {
    inst: &'a Inst,
    second: Option<&'a Inst>,
    target: &'a Target,
    label: Option<&'a str>,
    literal: Option<&'a str>,
    half_suffixes: bool,
}

impl Inst {
    /// The instruction as text. Virtual registers read `%v7[0:1]`, and labels `block3`.
    pub fn display<'a>(&'a self, target: &'a Target) -> Text<'a> {
        Text { inst: self, second: None, target, label: None, literal: None, half_suffixes: true }
    }
}

impl Decoded {
    /// The instruction or the pair as text.
    pub fn display<'a>(&'a self, target: &'a Target) -> Text<'a> {
        Text { second: self.second.as_ref(), ..self.inst.display(target) }
    }
}

impl<'a> Text<'a> {
    /// Names a branch's target, in place of its offset.
    #[must_use]
    pub fn with_label(self, label: &'a str) -> Self {
        Self { label: Some(label), ..self }
    }

    /// Puts an expression in place of the literal.
    #[must_use]
    pub fn with_literal(self, literal: &'a str) -> Self {
        Self { literal: Some(literal), ..self }
    }

    /// Says whether 16-bit operands get `.l` and `.h` even where they can do without.
    #[must_use]
    pub fn with_half_suffixes(self, half_suffixes: bool) -> Self {
        Self { half_suffixes, ..self }
    }

    /// Appends the text, which is quicker than formatting it.
    pub fn append_to(self, out: &mut String) {
        for (index, inst) in [Some(self.inst), self.second].into_iter().flatten().enumerate() {
            if index != 0 {
                out.push_str(" :: ");
            }
            let encoding = inst.op.encoding(self.target);
            let named = encoding.filter(|encoding| {
                encoding.has(Options::HALVES)
                    && (self.half_suffixes || inst.needs_half_suffixes(self.target))
            });
            let halves = named.map_or(0, |encoding| inst.halves(encoding));
            let mut printer = Printer { out, inst, encoding, halves, text: self };
            printer.instruction().expect("writing to a string cannot fail");
        }
    }
}

impl fmt::Display for Text<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = String::with_capacity(96);
        self.append_to(&mut text);
        f.pad(&text)
    }
}

impl Inst {
    /// Whether its text needs `.l` and `.h`, which LLVM reads for gfx12 only in a mode of their own.
    pub fn needs_half_suffixes(&self, target: &Target) -> bool {
        let Some(encoding) = self.op.encoding(target).filter(|it| it.has(Options::HALVES)) else {
            return false;
        };
        let has_list = !encoding.is_short() && encoding.has(Options::OP_SEL);
        matches!(self.op, Op::VMovB16 | Op::VSwapB16) || !has_list && self.get(Field::OP_SEL) != 0
    }
}

struct Printer<'a> {
    out: &'a mut String,
    inst: &'a Inst,
    encoding: Option<&'static Encoding>,
    /// The bits of `OP_SEL` whose operands are written with `.l` or `.h`.
    halves: u32,
    text: Text<'a>,
}

impl Printer<'_> {
    fn has(&self, options: Options) -> bool {
        self.encoding.is_some_and(|encoding| encoding.has(options))
    }

    fn instruction(&mut self) -> fmt::Result {
        let (inst, target) = (self.inst, self.text.target);
        self.mnemonic();
        let is_bare = inst.op.row().immediate == Immediate::Optional && inst.imm == 0;
        for (position, piece) in pieces(inst, target).into_iter().enumerate().filter(|_| !is_bare) {
            if position != 0 {
                self.out.push(',');
            }
            self.out.push(' ');
            match piece {
                Piece::Operand(index) => self.operand(index.into())?,
                Piece::ScalarOffset(index) => self.scalar_offset(index.into())?,
                Piece::Immediate if inst.op.format() == Format::Smem => {
                    self.signed_hex(inst.imm)?
                }
                Piece::Immediate => {
                    write_immediate(self.out, inst.op.row().immediate, inst.imm, target)?;
                }
            }
        }
        match inst.op.format() {
            format if format.is_valu() => self.vector_modifiers(),
            format if format.is_salu() || format == Format::Pseudo => Ok(()),
            _ => self.memory_modifiers(),
        }
    }

    fn mnemonic(&mut self) {
        let (op, target) = (self.inst.op, self.text.target);
        let name = op.mnemonic(target);
        let (prefix, name, suffix) = match self.inst.form {
            Form::DualX | Form::DualY => ("v_dual", &name[1..], ""),
            Form::Full if op.has_form(Form::Short, target) => ("", name, "_e64"),
            Form::Short if op.row().source_range().end != 0 => ("", name, "_e32"),
            Form::Sdwa => ("", name, "_sdwa"),
            Form::Dpp | Form::Dpp8 => ("", name, "_dpp"),
            Form::FullDpp | Form::FullDpp8 => ("", name, "_e64_dpp"),
            _ => ("", name, ""),
        };
        self.out.push_str(prefix);
        self.out.push_str(name);
        self.out.push_str(suffix);
    }

    fn decimal(&mut self, value: u32) {
        if value >= 10 {
            self.decimal(value / 10);
        }
        self.out.push(char::from(b'0' + (value % 10) as u8));
    }

    fn signed_hex(&mut self, value: i32) -> fmt::Result {
        write!(self.out, "{}{:#x}", if value < 0 { "-" } else { "" }, value.unsigned_abs())
    }

    fn scalar_offset(&mut self, index: usize) -> fmt::Result {
        let (inst, generation) = (self.inst, self.text.target.generation());
        if !inst.operands[index].is_none() {
            self.operand(index)?;
            if inst.imm == 0 && inst.get(Field::ZERO_OFFSET) == 0 && generation < Generation::Gfx10
            {
                return Ok(());
            }
            self.out.push_str(" offset:");
        }
        self.signed_hex(if generation == Generation::Gfx7 { inst.imm / 4 } else { inst.imm })
    }

    fn operand(&mut self, index: usize) -> fmt::Result {
        let (inst, row) = (self.inst, self.inst.op.row());
        let operand = inst.operands[index];
        let modifiers = if row.flags.contains(Flags::PACKED) { 0 } else { operand.modifiers };
        let (before, after) = match modifiers {
            0 => ("", ""),
            Operand::SEXT => ("sext(", ")"),
            Operand::ABS => ("|", "|"),
            Operand::NEG if operand.is_constant() => ("neg(", ")"),
            Operand::NEG => ("-", ""),
            _ => ("-|", "|"),
        };
        if modifiers != 0 {
            self.out.push_str(before);
        }
        match operand.kind {
            Kind::None => self.absent(index)?,
            Kind::Label => write!(self.out, "block{}", operand.value)?,
            Kind::Inline | Kind::Literal => self.constant(index)?,
            Kind::Vgpr if row.format == Format::Mimg && index == row.results.into() => {
                self.image_address(operand);
            }
            _ => {
                // LLVM's assembler does not count the status word that `lwe` alone adds.
                let is_lwe =
                    row.format == Format::Mimg && inst.get(Field::LWE) > inst.get(Field::TFE);
                let hidden = u8::from(is_lwe && index == 0 && row.flags.contains(Flags::LOAD));
                self.registers(Operand {
                    dwords: operand.dwords.saturating_sub(hidden),
                    ..operand
                });
            }
        }
        if operand.is_vector()
            && self.halves & inst.op_sel_bit(index) != 0
            && row.slots[index].ty.is_half()
        {
            let is_high = inst.get(Field::OP_SEL) & inst.op_sel_bit(index) != 0;
            self.out.push_str(if is_high { ".h" } else { ".l" });
        }
        if modifiers != 0 {
            self.out.push_str(after);
        }
        Ok(())
    }

    fn absent(&mut self, index: usize) -> fmt::Result {
        let row = self.inst.op.row();
        let is_gfx12 = self.text.target.generation() == Generation::Gfx12;
        let slot = row.slots[index];
        match (slot.ty, self.text.label) {
            (Type::Label, Some(label)) => self.out.push_str(label),
            (Type::Label, None) => write!(self.out, "{}", self.inst.imm)?,
            // An soffset.
            (Type::B32, _) if slot.accepts.contains(Accepts::NOTHING) => {
                self.out.push_str(if is_gfx12 { "null" } else { "0" });
            }
            _ => self.out.push_str("off"),
        }
        Ok(())
    }

    fn constant(&mut self, index: usize) -> fmt::Result {
        let (operand, slot) = (self.inst.operands[index], self.inst.op.row().slots[index]);
        if let Some(value) = operand.as_small_integer() {
            self.out.push_str(if value < 0 { "-" } else { "" });
            self.decimal(value.unsigned_abs() as u32);
        } else if operand.kind == Kind::Inline {
            let inv_2pi = if slot.ty.is_64_bit() { "0.15915494309189532" } else { "0.15915494" };
            let float = FLOATS.get(operand.value.wrapping_sub(FIRST_FLOAT) as usize);
            self.out.push_str(float.unwrap_or(&inv_2pi));
        } else if let Some(text) = self.text.literal {
            self.out.push_str(text);
        } else {
            let plain = integer_operand(operand.value.into(), slot.ty, self.text.target);
            let is_inlinable = plain.is_some_and(|it| it.kind == Kind::Inline);
            if is_inlinable && slot.accepts.contains(Accepts::INLINE) {
                return write!(self.out, "lit({:#x})", operand.value);
            }
            write!(self.out, "{:#x}", operand.value)?;
        }
        Ok(())
    }

    fn run(&mut self, first: u32, dwords: u8) {
        if dwords <= 1 {
            return self.decimal(first);
        }
        self.out.push('[');
        self.decimal(first);
        self.out.push(':');
        self.decimal(first.wrapping_add(u32::from(dwords) - 1));
        self.out.push(']');
    }

    fn registers(&mut self, operand: Operand) {
        let Operand { value, dwords, first, .. } = operand;
        let (file, number) = match (operand.kind, value) {
            (Kind::Vgpr, _) => ("v", value),
            (Kind::Agpr, _) => ("a", value),
            (Kind::VirtualSgpr, _) => ("%s", value),
            (Kind::VirtualVgpr, _) => ("%v", value),
            (Kind::VirtualAgpr, _) => ("%a", value),
            (_, sgpr::TTMP0..sgpr::M0) => ("ttmp", value - sgpr::TTMP0),
            (_, sgpr::VCC..) if self.special_register(operand) => return,
            _ => ("s", value),
        };
        self.out.push_str(file);
        if !operand.is_virtual() {
            return self.run(number, dwords);
        }
        self.decimal(number);
        if dwords > 1 {
            self.run(first.into(), dwords);
        } else if first != 0 {
            self.out.push('[');
            self.decimal(first.into());
            self.out.push(']');
        }
    }

    /// Writes the register's name, if it has one.
    fn special_register(&mut self, operand: Operand) -> bool {
        let suffix = match (operand.dwords, operand.value % 2) {
            (2, 0) => Some(""),
            (1, half) => Some(["_lo", "_hi"][half as usize]),
            _ => None,
        };
        let pair = names::PAIRS.iter().find(|it| it.1 == operand.value & !1).zip(suffix);
        let fits = operand.dwords == 1 || has_any_width(operand);
        let single = names::SINGLES.iter().find(|it| it.1 == operand.value && fits).zip(Some(""));
        pair.or(single).map(|((name, _), suffix)| self.out.extend([*name, suffix])).is_some()
    }

    fn image_address(&mut self, vaddr: Operand) {
        let is_gfx12 = self.text.target.generation() == Generation::Gfx12;
        if self.inst.form != Form::Scattered && !(is_gfx12 && vaddr.dwords > 1) {
            return self.registers(vaddr);
        }
        let fields = self.inst.address_fields(self.text.target);
        for (at, vgpr) in self.inst.image_addresses().take(fields).enumerate() {
            self.out.push_str(if at == 0 { "[v" } else { ", v" });
            self.run(vgpr, if at + 1 == fields { vaddr.dwords - at as u8 } else { 1 });
        }
        self.out.push(']');
    }

    fn flag(&mut self, name: &str, field: Field) {
        if self.inst.get(field) != 0 {
            self.out.extend([" ", name]);
        }
    }

    /// Writes `name:value` unless the value is 0.
    fn number(&mut self, name: &str, value: u32) {
        if value != 0 {
            self.out.extend([" ", name, ":"]);
            self.decimal(value);
        }
    }

    /// Writes `name:[a,b,...]`, taking `width` bits for each of `count` entries.
    fn list(&mut self, name: &str, bits: u32, count: u8, width: u32) {
        self.out.extend([" ", name, ":"]);
        for index in 0..u32::from(count) {
            self.out.push(if index == 0 { '[' } else { ',' });
            self.decimal(bits >> (index * width) & ((1 << width) - 1));
        }
        self.out.push(']');
    }

    fn choice(&mut self, name: &str, prefix: &str, names: &[&str], value: u32) {
        self.out.extend([" ", name, ":"]);
        match names.get(value as usize).filter(|name| !name.is_empty()) {
            Some(name) => self.out.extend([prefix, name]),
            None => self.decimal(value),
        }
    }

    fn vector_modifiers(&mut self) -> fmt::Result {
        let (inst, row) = (self.inst, self.inst.op.row());
        if row.immediate == Immediate::Bitop3 && inst.imm != 0 {
            write!(self.out, " bitop3:{:#x}", inst.imm)?;
        }
        if row.format == Format::Vop3p {
            self.packed_modifiers();
        } else if inst.get(Field::OP_SEL) != 0 {
            self.op_sel();
        }
        self.flag("clamp", Field::CLAMP);
        if let Some(scale) = inst.get(Field::OMOD).checked_sub(1) {
            self.out.push_str([" mul:2", " mul:4", " div:2"][scale as usize]);
        }
        match inst.form {
            Form::Sdwa => self.sdwa(),
            Form::Dpp | Form::FullDpp => self.dpp()?,
            Form::Dpp8 | Form::FullDpp8 => {
                self.list("dpp8", inst.imm as u32, 8, 3);
                self.number("fi", inst.get(Field::FETCH_INACTIVE));
            }
            _ => {}
        }
        Ok(())
    }

    fn op_sel(&mut self) {
        let (inst, row) = (self.inst, self.inst.op.row());
        let bits = inst.get(Field::OP_SEL);
        let operands = 0..row.source_range().end;
        let in_vgprs: u32 = operands
            .filter(|&at| inst.operands[at].is_vector())
            .map(|at| inst.op_sel_bit(at))
            .sum();
        let sources = inst.selecting_sources();
        if bits & !(self.halves & in_vgprs) == 0 {
            return;
        }
        if self.has(Options::BYTE_SEL) {
            self.number(
                "byte_sel",
                if sources == 1 { bits >> 1 | bits << 1 & 2 } else { bits >> 2 },
            );
        } else if row.flags.contains(Flags::SWAP) {
            self.number("bound_ctrl", bits >> 1);
            self.number("fi", bits & 1);
        } else if row.flags.contains(Flags::CROSS_LANE) {
            self.list("op_sel", bits, 2, 1);
        } else {
            let bits = if inst.lists_accumulator_half() { bits | bits >> 1 & 4 } else { bits };
            self.list("op_sel", bits & 7 | bits >> 3 << sources, sources + 1, 1);
        }
    }

    fn packed_modifiers(&mut self) {
        let (inst, row) = (self.inst, self.inst.op.row());
        let count = row.sources.min(3);
        let all = (1 << count) - 1;
        let (op_sel, op_sel_hi) = (inst.get(Field::OP_SEL), inst.get(Field::OP_SEL_HI) & all);
        if self.has(Options::INDEX_KEY) {
            self.number("index_key", op_sel);
        } else if op_sel != 0 {
            self.list("op_sel", op_sel, count, 1);
        }
        let is_scaled = self.encoding.is_some_and(|encoding| encoding.layout == Layout::Scaled);
        let is_packed = row.flags.contains(Flags::PACKED);
        if self.has(Options::OP_SEL) && (is_scaled || op_sel_hi != if is_packed { all } else { 0 })
        {
            self.list("op_sel_hi", op_sel_hi, count, 1);
        }
        if row.flags.contains(Flags::MATRIX) && self.text.target.has(Features::AGPRS) {
            self.number("cbsz", inst.get(Field::CBSZ));
            self.number("abid", inst.get(Field::ABID));
            let negates = inst.op.negates_with_blgp(self.text.target);
            match inst.get(Field::BLGP) {
                bits @ 1.. if negates => self.list("neg", bits, 3, 1),
                bits => self.number("blgp", bits),
            }
        }
        for (name, modifier) in [("neg_lo", Operand::NEG), ("neg_hi", Operand::NEG_HI)] {
            let bits = modifier_bits(inst.sources(), modifier);
            if is_packed && bits != 0 {
                self.list(name, bits, count, 1);
            }
        }
    }

    fn sdwa(&mut self) {
        let (inst, row) = (self.inst, self.inst.op.row());
        if row.format != Format::Vopc && !row.flags.contains(Flags::WHOLE_RESULT) {
            self.choice("dst_sel", "", names::SELECTIONS, inst.get(Field::DST_SEL));
            self.choice("dst_unused", "", names::UNUSED, inst.get(Field::DST_UNUSED));
        }
        self.choice("src0_sel", "", names::SELECTIONS, inst.get(Field::SRC0_SEL));
        if row.sources > 1 {
            self.choice("src1_sel", "", names::SELECTIONS, inst.get(Field::SRC1_SEL));
        }
    }

    fn dpp(&mut self) -> fmt::Result {
        let inst = self.inst;
        match names::dpp_control_name(inst.imm, self.text.target) {
            Some((name @ "quad_perm", _)) => self.list(name, inst.imm as u32, 4, 2),
            Some((name, Some(argument))) => write!(self.out, " {name}:{argument}")?,
            Some((name, None)) => self.out.extend([" ", name]),
            None => write!(self.out, " dpp_ctrl:{:#x}", inst.imm)?,
        }
        let (rows, banks) = (inst.get(Field::ROW_MASK), inst.get(Field::BANK_MASK));
        write!(self.out, " row_mask:{rows:#x} bank_mask:{banks:#x}")?;
        self.number("bound_ctrl", inst.get(Field::BOUND_CTRL));
        self.number("fi", inst.get(Field::FETCH_INACTIVE));
        Ok(())
    }

    fn memory_modifiers(&mut self) -> fmt::Result {
        let inst = self.inst.with_return_bit().with_implied_fields();
        let from_lds = inst.op.has(Flags::FROM_LDS);
        for modifier in memory_modifiers(&inst, self.text.target) {
            let (name, value) = (modifier.name, inst.get(modifier.field));
            match name {
                // LLVM wants this `lds` straight after the offset.
                "offset" if from_lds => self.offset().map(|()| self.out.push_str(" lds"))?,
                "lds" if from_lds => {}
                "offset" => self.offset()?,
                "dim" => self.choice(name, names::DIMENSION_PREFIX, names::DIMENSIONS, value),
                "format" => self.format(value)?,
                _ if value == 0 => {}
                "dmask" => write!(self.out, " dmask:{value:#x}")?,
                "scope" => self.choice(name, "", names::SCOPES, value),
                "th" => {
                    let (prefix, hints) = names::hints(inst.op, inst.get(Field::SCOPE) == 3);
                    self.choice(name, prefix, &hints, value);
                }
                _ => self.out.extend([" ", name]),
            }
        }
        Ok(())
    }

    fn offset(&mut self) -> fmt::Result {
        let imm = self.inst.imm;
        match self.inst.op.row().immediate {
            _ if imm == 0 => {}
            Immediate::TwoOffsets => {
                self.number("offset0", imm as u32 & 0xff);
                self.number("offset1", imm as u32 >> 8);
            }
            Immediate::Swizzle => {
                self.out.push_str(" offset:");
                write_immediate(self.out, Immediate::Swizzle, imm, self.text.target)?;
            }
            _ => {
                self.out.push_str(if imm < 0 { " offset:-" } else { " offset:" });
                self.decimal(imm.unsigned_abs());
            }
        }
        Ok(())
    }

    fn format(&mut self, value: u32) -> fmt::Result {
        let is_unified = self.text.target.generation() >= Generation::Gfx10;
        let parts = match value as usize {
            1 => return Ok(()),
            value if is_unified => names::unified_formats(self.text.target).nth(value),
            value => Some((value & 15, value >> 4)),
        };
        match parts.map(|(data, number)| (DATA_FORMATS[data], NUMBER_FORMATS[number])) {
            None | Some((_, "RESERVED_6") | ("INVALID", _)) => write!(self.out, " format:{value}"),
            Some((data, number)) if is_unified => {
                write!(self.out, " format:[BUF_FMT_{data}_{number}]")
            }
            Some((data, number)) => {
                write!(self.out, " format:[BUF_DATA_FORMAT_{data},BUF_NUM_FORMAT_{number}]")
            }
        }
    }
}

impl Inst {
    /// Whether its `op_sel` list repeats the result's entry for the accumulator, which has no bit.
    pub(super) fn lists_accumulator_half(&self) -> bool {
        self.op == Op::VFmacF16
    }

    /// How many entries of an `op_sel` list come before the result's.
    pub(super) fn selecting_sources(&self) -> u8 {
        let row = self.op.row();
        let values = row.source_slots().iter().filter(|slot| slot.ty != Type::Mask).count();
        values as u8 + u8::from(row.flags.contains(Flags::WIDE_OP_SEL))
    }
}
