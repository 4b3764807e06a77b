//! Assembles one line's instruction.

use std::ops::{Range, RangeInclusive};

use smallvec::SmallVec;

use super::mnemonic::{self, Suffix};
use super::operands::{
    What, Written, float_literal, float_operand, integer_literal, integer_operand,
};
use super::syntax::{Piece, pieces};
use super::{Cursor, Symbols};
use crate::isa::binary::memory_layouts::memory_modifiers;
use crate::isa::binary::{encode_checked, encode_pair};
use crate::isa::check::{Fault, Problem, check, check_pair};
use crate::isa::encoding::Options;
use crate::isa::{
    Accepts, Field, Flags, Form, Format, Immediate, Inst, Kind, Op, Operand, Type, sgpr,
};
use crate::target::Generation;
use crate::{Error, Result, Target};

/// A part of an instruction that is still 0, with the position of the expression that fills it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deferred {
    /// The low half of its only dword.
    Branch(usize),
    /// Its last dword, and whether that holds only 16 bits.
    Literal(usize, bool),
}

/// Appends the dwords of the instruction at the cursor, and stops at the end of its line.
pub fn assemble_instruction(
    cursor: &mut Cursor,
    target: &Target,
    symbols: &dyn Symbols,
    out: &mut Vec<u32>,
) -> Result<Option<Deferred>> {
    let mut parser = Parser { cursor, target, symbols };
    let mut first = Draft::new();
    parser.read(&mut first)?;
    let deferred = if first.suffix == Suffix::Dual {
        parser.pair(&mut first, out)?
    } else {
        parser.single(&mut first, out)?;
        first.deferred
    };
    if cursor.at_line_end() {
        Ok(deferred)
    } else {
        Err(cursor.expected("the end of the instruction"))
    }
}

pub struct Parser<'a, 'text> {
    pub cursor: &'a mut Cursor<'text>,
    pub target: &'a Target,
    pub symbols: &'a dyn Symbols,
}

/// An instruction that is being read, and where its parts stand in the text.
pub struct Draft {
    pub inst: Inst,
    pub suffix: Suffix,
    pub is_dpp8: bool,
    /// The mask of each field that a modifier set.
    pub fields: SmallVec<[(u32, Range<usize>); 6]>,
    pub immediate: Option<Range<usize>>,
    mnemonic: Range<usize>,
    operands: [Option<Range<usize>>; 6],
    deferred: Option<Deferred>,
}

impl Draft {
    #[inline]
    fn new() -> Self {
        Self {
            inst: Inst::new(Op::SNop, &[]),
            suffix: Suffix::None,
            is_dpp8: false,
            fields: SmallVec::new(),
            immediate: None,
            mnemonic: 0..0,
            operands: [const { None }; 6],
            deferred: None,
        }
    }

    fn has_given(&self, field: Field) -> bool {
        self.fields.iter().any(|(mask, _)| *mask == field.mask())
    }

    fn default_to(&mut self, field: Field, value: u32) {
        if !self.has_given(field) {
            self.inst.set(field, value);
        }
    }

    /// The text that a fault is about.
    fn span_of(&self, fault: Fault) -> Range<usize> {
        let span = match (fault.operand, fault.problem) {
            (Some(index), _) => self.operands[usize::from(index)].as_ref(),
            (_, Problem::Range(..)) => self.immediate.as_ref(),
            (_, Problem::Fields(bits)) => {
                self.fields.iter().find(|(mask, _)| mask & bits != 0).map(|(_, span)| span)
            }
            _ => None,
        };
        span.unwrap_or(&self.mnemonic).clone()
    }
}

impl Parser<'_, '_> {
    pub fn integer(&mut self, range: RangeInclusive<i64>) -> Result<i32> {
        self.cursor.integer(range, self.symbols).map(|value| value as i32)
    }

    #[cold]
    fn error(&self, span: &Range<usize>, message: impl Into<String>) -> Error {
        self.cursor.blame(Error::new(message), span.clone())
    }

    #[cold]
    fn refuse(&self, draft: &Draft, fault: Fault) -> Error {
        self.cursor.blame(fault.explain(&draft.inst, self.target), draft.span_of(fault))
    }

    /// Reads a mnemonic with its operands and modifiers.
    fn read(&mut self, draft: &mut Draft) -> Result<()> {
        let start = self.cursor.position();
        let word = self.cursor.word();
        if word.is_empty() {
            return Err(self.cursor.expected("an instruction"));
        }
        let mnemonic = self.cursor.span_from(start);
        let resolved = mnemonic::resolve(word, self.target);
        let (op, suffix) = resolved.map_err(|error| self.cursor.blame(error, mnemonic.clone()))?;
        (draft.inst, draft.suffix, draft.mnemonic) = (Inst::new(op, &[]), suffix, mnemonic);
        if suffix == Suffix::Dual {
            draft.inst.form = Form::DualX;
        }
        // Until the modifiers say otherwise, it has a result.
        if op.row().results != 0 && !op.format().is_valu() {
            draft.inst.operands[0] = Operand::vgpr(0, 1);
        }
        let mut expected = pieces(&draft.inst, self.target);
        let mut written = SmallVec::new();
        self.operands(draft, &expected, &mut written)?;
        let end = self.cursor.span_from(start).end;
        self.modifiers(draft)?;
        if !op.format().is_valu() && !op.format().is_salu() {
            self.settle_result(draft);
            expected = pieces(&draft.inst, self.target);
        }
        self.drop_optional(draft, &mut expected, written.len());
        if written.len() != expected.len() {
            return Err(self.wrong_count(draft, expected.len(), &written, end));
        }
        let (expected, written) = (&expected[..], &written[..]);
        (0..expected.len()).try_for_each(|index| self.bind(draft, expected[index], &written[index]))
    }

    fn operands(
        &mut self,
        draft: &mut Draft,
        expected: &[Piece],
        all: &mut SmallVec<[Written; 6]>,
    ) -> Result<()> {
        let row = draft.inst.op.row();
        for &piece in expected {
            if if all.is_empty() { self.cursor.at_line_end() } else { !self.cursor.eat(b',') } {
                break;
            }
            all.push(if piece == Piece::Immediate && row.format.is_salu() {
                let start = self.cursor.position();
                let what = What::Integer(self.immediate(row.immediate)?.into());
                let span = self.cursor.span_from(start);
                Written { what, modifiers: 0, half: None, is_literal: false, span }
            } else {
                self.operand()?
            });
        }
        Ok(())
    }

    /// Decides from a memory instruction's modifiers whether it has a result.
    fn settle_result(&self, draft: &mut Draft) {
        let inst = &mut draft.inst;
        let row = inst.op.row();
        let is_atomic = row.flags.contains(Flags::ATOMIC) && row.format != Format::Ds;
        let is_to_lds = inst.op.has_option(Options::LDS, self.target) && inst.get(Field::LDS) != 0;
        if row.results != 0 && (is_atomic && !inst.take_return_bit() || is_to_lds) {
            inst.operands[0] = Operand::NONE;
        }
        if row.format == Format::Mtbuf {
            draft.default_to(Field::FORMAT, 1);
        }
    }

    /// Removes the pieces that may be left out, if they were.
    fn drop_optional(
        &self,
        draft: &mut Draft,
        expected: &mut SmallVec<[Piece; 8]>,
        written: usize,
    ) {
        let row = draft.inst.op.row();
        if written >= expected.len() {
            return;
        }
        let is_optional = |piece: &Piece| match *piece {
            Piece::Operand(index) => {
                row.slots[usize::from(index)].ty == Type::Mask
                    && draft.inst.op.has_form(Form::Short, self.target)
                    && !matches!(draft.suffix, Suffix::E64 | Suffix::E64Dpp)
            }
            Piece::Immediate => row.immediate == Immediate::Optional,
            Piece::ScalarOffset(_) => true,
        };
        if written + expected.iter().filter(|piece| is_optional(piece)).count() == expected.len() {
            expected.retain(|piece| !is_optional(piece));
        }
    }

    #[cold]
    fn wrong_count(&self, draft: &Draft, count: usize, written: &[Written], end: usize) -> Error {
        let op = draft.inst.op;
        let span = written.get(count).map_or(end..end, |extra| extra.span.clone());
        let plural = if count == 1 { "" } else { "s" };
        let error = self.error(
            &span,
            format!("`{}` takes {count} operand{plural} here", op.mnemonic(self.target)),
        );
        if !(op.format().is_flat() && op.has(Flags::ATOMIC)) {
            return error;
        }
        let glc =
            memory_modifiers(&draft.inst, self.target).iter().find(|it| it.field == Field::GLC);
        let bit = glc.map_or("th:TH_ATOMIC_RETURN", |it| it.name);
        error.with_help(format!("an atomic has a result exactly when it has `{bit}`"))
    }

    fn bind(&self, draft: &mut Draft, piece: Piece, written: &Written) -> Result<()> {
        let index = match (piece, &written.what) {
            (Piece::Operand(index), _) | (Piece::ScalarOffset(index), What::Registers(_)) => index,
            (Piece::ScalarOffset(index), &What::Integer(dwords @ 0x2000_0000..=0xffff_ffff))
                if self.target.generation() == Generation::Gfx7 =>
            {
                draft.inst.operands[usize::from(index)] = Operand::literal(dwords as u32);
                return Ok(());
            }
            (_, &What::Integer(value)) if draft.immediate.is_none() => {
                let in_dwords =
                    piece != Piece::Immediate && self.target.generation() == Generation::Gfx7;
                let value = value.saturating_mul(if in_dwords { 4 } else { 1 });
                let too_large = |_| self.error(&written.span, "this offset is out of range");
                draft.inst.imm = value.try_into().map_err(too_large)?;
                draft.immediate = Some(written.span.clone());
                return Ok(());
            }
            (Piece::Immediate, _) => return Err(self.error(&written.span, "expected a number")),
            _ => return Err(self.error(&written.span, "expected an SGPR, or one offset")),
        };
        let index = usize::from(index);
        let operand = self.value(draft, index, written)?;
        let inst = &mut draft.inst;
        let modifiers = inst.operands[index].modifiers | written.modifiers;
        inst.operands[index] = Operand { modifiers, ..operand };
        draft.operands[index] = Some(written.span.clone());
        if written.modifiers != 0 && inst.op.has(Flags::PACKED) {
            return Err(
                self.error(&written.span, "a packed operand is negated with `neg_lo` and `neg_hi`")
            );
        }
        if written.modifiers & Operand::SEXT != 0 && draft.suffix == Suffix::None {
            draft.suffix = Suffix::Sdwa;
        }
        if let Some(is_high) = written.half {
            let is_half = inst.op.has_option(Options::HALVES, self.target)
                && inst.op.row().slots[index].ty.is_half();
            let (op_sel, bit) = (inst.get(Field::OP_SEL), inst.op_sel_bit(index));
            if !is_half {
                return Err(self.error(&written.span, "expected a whole register"));
            } else if !is_high && op_sel & bit != 0 {
                return Err(self.error(&written.span, "`op_sel` selects the other half"));
            }
            inst.set(Field::OP_SEL, op_sel | (bit * u32::from(is_high)));
        }
        Ok(())
    }

    /// What an operand means in its slot.
    fn value(&self, draft: &mut Draft, index: usize, written: &Written) -> Result<Operand> {
        let row = draft.inst.op.row();
        let slot = row.slots[index];
        let is_literal = written.is_literal || slot.accepts == Accepts::LITERAL;
        let constant = match written.what {
            What::Integer(offset @ -0x8000..=0xffff) if slot.ty == Type::Label => {
                draft.inst.imm = (offset as i16).into();
                return Ok(Operand::NONE);
            }
            What::Deferred(start) if slot.ty == Type::Label => {
                draft.deferred = Some(Deferred::Branch(start));
                return Ok(Operand::NONE);
            }
            _ if slot.ty == Type::Label => {
                return Err(self.error(&written.span, "expected a label, or an offset of 16 bits"));
            }
            What::Registers(registers) => return Ok(registers),
            What::Off if slot.dwords == 0 && slot.ty == Type::Dwords => return Ok(Operand::NONE),
            What::List(ref vgprs) if row.format == Format::Mimg && index == row.results.into() => {
                let is_run = vgprs.windows(2).all(|it| it[0].checked_add(1) == Some(it[1]));
                if vgprs.len() == 1 || is_run && self.target.generation() == Generation::Gfx12 {
                    return Ok(Operand::vgpr(vgprs[0].into(), vgprs.len() as u8));
                }
                draft.inst.scatter_image_addresses(vgprs);
                return Ok(draft.inst.operands[index]);
            }
            What::Deferred(start)
                if slot.accepts.contains(Accepts::LITERAL) && row.format != Format::Smem =>
            {
                let has_literal = draft.inst.operands.iter().any(|it| it.kind == Kind::Literal);
                draft.deferred = Some(Deferred::Literal(start, slot.ty.is_half()));
                if has_literal { None } else { return Ok(Operand::literal(0)) }
            }
            What::Off | What::List(_) | What::Deferred(_) => {
                let written_kinds = Accepts(slot.accepts.0 & !Accepts::NOTHING.0);
                let fault = Fault { operand: None, problem: Problem::Kind(written_kinds) };
                let error = fault.explain(&draft.inst, self.target);
                return Err(self.cursor.blame(error, written.span.clone()));
            }
            What::Integer(value) if is_literal => integer_literal(value, slot.ty),
            What::Integer(value) => integer_operand(value, slot.ty, self.target),
            What::Float(value) if is_literal => float_literal(value, slot.ty),
            What::Float(value) => float_operand(value, slot.ty, self.target),
        };
        match constant {
            Some(constant) if constant.kind == Kind::Inline || draft.deferred.is_none() => {
                Ok(constant)
            }
            _ if draft.deferred.is_some() => {
                Err(self.error(&written.span, "an instruction has room for one literal"))
            }
            _ => Err(self.error(
                &written.span,
                "no inline constant or 32-bit literal gives this value here",
            )),
        }
    }

    /// Fills in the operands that the text implies.
    fn complete(&self, draft: &mut Draft) {
        let inst = &mut draft.inst;
        let row = inst.op.row();
        for index in 0..row.source_range().end {
            let is_mask =
                row.slots[index].ty == Type::Mask && !inst.op.omits_operand(index, self.target);
            if is_mask && draft.operands[index].is_none() {
                inst.operands[index] = Operand::sgpr(sgpr::VCC, self.target.mask_dwords());
            }
        }
        if row.format.is_valu()
            || row.format.is_salu()
            || row.results == 0 && row.format != Format::Smem
        {
            return;
        }
        if row.results != 0 && !inst.operands[0].is_none() {
            let dwords = inst.operand_dwords(0, self.target);
            let is_lwe = row.format == Format::Mimg && inst.get(Field::LWE) > inst.get(Field::TFE);
            if draft.operands[0].is_none() {
                inst.operands[0] = inst.operands[row.source_range().end - 1].slice(0, dwords);
                draft.operands[0] = draft.operands[row.source_range().end - 1].clone();
            } else if is_lwe && inst.operands[0].dwords == dwords - 1 {
                // LLVM's syntax does not count the status word that `lwe` alone adds.
                inst.operands[0].dwords = dwords;
            }
        }
        if row.format == Format::Smem && row.sources != 0 {
            let has_both = !inst.sources()[1].is_none() && draft.immediate.is_some();
            let is_old = self.target.generation() < Generation::Gfx10;
            inst.set(Field::ZERO_OFFSET, (has_both && is_old && inst.imm == 0).into());
        }
    }

    /// The forms to try, shortest first, after giving their fields the defaults.
    fn forms(&self, draft: &mut Draft) -> Result<&'static [Form]> {
        let op = draft.inst.op;
        Ok(match draft.suffix {
            _ if draft.inst.form == Form::Scattered => &[Form::Scattered],
            Suffix::None | Suffix::Dual => &[Form::Short, Form::Full],
            Suffix::E32 if op.is_short_only(self.target) => &[Form::Full],
            Suffix::E32 => &[Form::Short],
            Suffix::E64 if op.is_short_only(self.target) => {
                return Err(self.error(&draft.mnemonic, "this instruction has no 64-bit form"));
            }
            Suffix::E64 => &[Form::Full],
            Suffix::Sdwa => {
                let has_result = op.format() != Format::Vopc;
                draft.default_to(Field::DST_SEL, if has_result { 6 } else { 0 });
                let preserves = has_result && !op.has(Flags::WHOLE_RESULT);
                draft.default_to(Field::DST_UNUSED, if preserves { 2 } else { 0 });
                draft.default_to(Field::SRC0_SEL, 6);
                draft.default_to(Field::SRC1_SEL, if op.row().sources > 1 { 6 } else { 0 });
                &[Form::Sdwa]
            }
            _ if draft.immediate.is_none() => {
                return Err(self.cursor.expected("a DPP control such as `row_shr:1`"));
            }
            Suffix::Dpp if draft.is_dpp8 => &[Form::Dpp8, Form::FullDpp8],
            Suffix::E64Dpp if draft.is_dpp8 => &[Form::FullDpp8],
            suffix => {
                draft.default_to(Field::ROW_MASK, 15);
                draft.default_to(Field::BANK_MASK, 15);
                &[Form::Dpp, Form::FullDpp][usize::from(suffix == Suffix::E64Dpp)..]
            }
        })
    }

    fn single(&self, draft: &mut Draft, out: &mut Vec<u32>) -> Result<()> {
        self.complete(draft);
        let forms = self.forms(draft)?;
        // The last form that exists has the fewest limits, so its fault is the one to report.
        let mut fault = Fault { operand: None, problem: Problem::Form };
        let op = draft.inst.op;
        draft.inst.form = forms[0];
        for &form in forms.iter().filter(|&&form| op.has_form(form, self.target)) {
            draft.inst.form = form;
            match check(&draft.inst, self.target) {
                Ok(encoding) => {
                    encode_checked(&draft.inst, encoding, self.target, out);
                    return Ok(());
                }
                Err(found) => fault = found,
            }
        }
        Err(self.refuse(draft, fault))
    }

    fn pair(&mut self, first: &mut Draft, out: &mut Vec<u32>) -> Result<Option<Deferred>> {
        if !self.cursor.eat_str("::") {
            return Err(self.cursor.expected("`::` and the second half of the pair"));
        }
        let mut halves = [first, &mut Draft::new()];
        self.read(halves[1])?;
        if halves[1].suffix != Suffix::Dual {
            return Err(self.error(&halves[1].mnemonic, "expected a `v_dual_` instruction"));
        }
        halves[1].inst.form = Form::DualY;
        halves.iter_mut().for_each(|half| self.complete(half));
        let [x, y] = &halves;
        check_pair(&x.inst, &y.inst, self.target)
            .map_err(|(half, fault)| self.refuse(halves[half], fault))?;
        let deferred = x.deferred.or(y.deferred);
        let has_literal =
            |half: &&mut Draft| half.inst.operands.iter().any(|it| it.kind == Kind::Literal);
        if deferred.is_some() && halves.iter().all(has_literal) {
            return Err(self.error(&y.mnemonic, "a pair has room for one literal"));
        }
        encode_pair(&x.inst, &y.inst, self.target, out).map(|()| deferred)
    }
}
