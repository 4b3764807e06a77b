//! Folds what an encoding can do for free into instructions that the rules have chosen: reading or
//! writing part of a register, reading another lane, and clamping.
//!
//! These apply alike to hundreds of instructions, so they follow the table and not the rules. What
//! they replace stays in place until [`super::cleanup`] finds it unused.

use super::Context;
use crate::isa::{Accepts, Field, Flags, Form, Format, Inst, Kind, Op, Operand, Type};
use crate::target::Features;

// The selections of sub-dword addressing. Bytes are 0 to 3.
const LOW_HALF: u32 = 4;
const HIGH_HALF: u32 = 5;
const WHOLE_DWORD: u32 = 6;
const PRESERVE_UNUSED: u32 = 2;

const RESULT_HALF: u32 = 8;

/// A byte or a half of a VGPR, extended to a dword.
#[derive(Clone, Copy)]
struct Part {
    register: Operand,
    selection: u32,
    is_signed: bool,
}

/// The part that an instruction extracts, if that is all it does.
fn extracted_part(inst: &Inst) -> Option<Part> {
    let number = |index: usize| inst.operands[index].constant_bits(Type::B32).map(|n| n as u32);
    let (register, start, width) = match inst.op {
        _ if inst.form != Form::Full => return None,
        Op::VLshrrevB32 | Op::VAshrrevI32 => (2, number(1)?, 32u32.wrapping_sub(number(1)?)),
        Op::VAndB32 => {
            (1, 0, number(2).filter(|&mask| mask == 0xff || mask == 0xffff)?.count_ones())
        }
        Op::VBfeU32 | Op::VBfeI32 => (1, number(2)?, number(3)?),
        _ => return None,
    };
    let selection = match (start, width) {
        (0 | 8 | 16 | 24, 8) => start / 8,
        (0 | 16, 16) => LOW_HALF + start / 16,
        _ => return None,
    };
    let (register, is_signed) =
        (inst.operands[register], matches!(inst.op, Op::VAshrrevI32 | Op::VBfeI32));
    register.is_vector().then_some(Part { register, selection, is_signed })
}

/// The instruction with sub-dword addressing, which at first selects whole dwords.
pub fn with_selections(inst: Inst) -> Inst {
    if inst.form == Form::Sdwa {
        return inst;
    }
    let second = if inst.sources().len() > 1 { WHOLE_DWORD } else { 0 };
    let result = if inst.op.format() == Format::Vopc { 0 } else { WHOLE_DWORD };
    let inst = Inst { form: Form::Sdwa, ..inst }.with(Field::DST_SEL, result);
    inst.with(Field::SRC0_SEL, WHOLE_DWORD).with(Field::SRC1_SEL, second)
}

/// Whether `op(x, y)` is `y`.
fn leaves_unchanged(op: Op, x: Operand, y: Operand) -> bool {
    let (identity, is_idempotent) = match op {
        Op::VAddNcU32 | Op::VXorB32 | Op::VSubrevNcU32 => (0, false),
        Op::VOrB32 | Op::VMaxU32 => (0, true),
        Op::VAndB32 | Op::VMinU32 => (u32::MAX, true),
        Op::VMaxI32 => (i32::MIN as u32, true),
        Op::VMinI32 => (i32::MAX as u32, true),
        _ => return false,
    };
    x == Operand::literal(identity) || is_idempotent && x == y
}

impl Context<'_> {
    /// Where the current block writes the whole of a VGPR.
    #[inline]
    fn definition(&self, register: Operand) -> Option<(usize, &Inst)> {
        if register.kind != Kind::VirtualVgpr || register.dwords != 1 {
            return None;
        }
        let at = self.state.definitions[register.value as usize] as usize;
        let inst = self.code.insts.get(at).filter(|_| at >= self.state.recent.since as usize)?;
        (inst.operands[0] == Operand { modifiers: 0, ..register }).then_some((at, inst))
    }

    /// Folds into the instructions from `start` on.
    #[inline]
    pub(super) fn fold_sources(&mut self, start: usize) {
        let has_sdwa = self.target.has(Features::SDWA);
        for index in start..self.code.insts.len() {
            let inst = &self.code.insts[index];
            let row = inst.op.row();
            if !matches!(row.format, Format::Vop | Format::Vopc) || inst.form != Form::Full {
                continue;
            }
            if has_sdwa || row.slots[usize::from(row.results)].ty.is_half() {
                self.fold_parts(index);
            }
            if self.state.recent.moves_lanes {
                self.fold_lane_move(index);
            }
        }
    }

    fn fold_parts(&mut self, at: usize) {
        let row = self.code.insts[at].op.row();
        for (order, index) in row.source_range().enumerate() {
            let source = self.code.insts[at].operands[index];
            let Some(part) = self.definition(source).and_then(|found| extracted_part(found.1))
            else {
                continue;
            };
            let (mut inst, slot) = (self.code.insts[at], row.slots[index]);
            let reads_half = slot.ty.is_half() && part.selection >= LOW_HALF;
            let extends_sign = part.is_signed && !reads_half;
            inst.operands[index] = Operand { modifiers: source.modifiers, ..part.register };
            self.code.insts[at] = if reads_half && part.selection == LOW_HALF {
                inst
            } else if reads_half && row.source_slots()[0].ty.is_half() && self.selects_halves(&inst)
            {
                inst.with(Field::OP_SEL, inst.get(Field::OP_SEL) | 1 << order)
            } else if self.selects_parts(&inst)
                && !(extends_sign && slot.accepts.contains(Accepts::NEG_ABS))
            {
                inst.operands[index].modifiers |= if extends_sign { Operand::SEXT } else { 0 };
                let field = if order == 0 { Field::SRC0_SEL } else { Field::SRC1_SEL };
                with_selections(inst).with(field, part.selection)
            } else {
                continue;
            };
        }
    }

    /// Whether the instruction can take the long encoding, which it may have been spared.
    fn fits_long_form(&self, inst: &Inst) -> bool {
        let has_literal = || inst.sources().iter().any(|source| source.kind == Kind::Literal);
        inst.form == Form::Full && (self.target.has(Features::VOP3_LITERAL) || !has_literal())
    }

    fn selects_halves(&self, inst: &Inst) -> bool {
        inst.op.has_op_sel(self.target) && self.fits_long_form(inst)
    }

    /// Whether the instruction has sub-dword addressing with these operands.
    fn selects_parts(&self, inst: &Inst) -> bool {
        let (row, takes_scalars) = (inst.op.row(), self.target.has(Features::SDWA_SCALARS));
        // The encoding has room for inline constants, but LLVM holds them to be illegal there.
        let fits = |source: &Operand| source.is_vector() || takes_scalars && source.is_scalar();
        // Other masks would have to be in VCC.
        let masks = row.slots.iter().filter(|slot| slot.ty == Type::Mask).count();
        inst.op.has_form(Form::Sdwa, self.target)
            && (inst.form == Form::Sdwa || inst.form == Form::Full && inst.fields == 0)
            && masks <= usize::from(takes_scalars && row.format == Format::Vopc)
            && inst.sources().iter().all(fits)
            && !inst.reads_destination()
    }

    /// Makes an instruction read another lane itself, in place of the result of a DPP move.
    fn fold_lane_move(&mut self, at: usize) {
        let inst = self.code.insts[at];
        let row = inst.op.row();
        // The short encoding reaches only half of the registers for their halves.
        let has_halves =
            self.target.has(Features::TRUE16) && row.slots.iter().any(|s| s.ty.is_half());
        let is_plain = inst.form == Form::Full && inst.fields == 0 && !inst.reads_destination();
        let operands = &inst.operands[..row.source_range().end];
        let is_dword = |operand: &Operand| operand.kind == Kind::VirtualVgpr && operand.dwords == 1;
        if !is_plain || has_halves || operands.len() > 3 || !operands.iter().all(is_dword) {
            return;
        }
        let [result, x, y, ..] = inst.operands;
        let orders = [(Some(inst.op), x, y), (inst.op.commuted(), y, x)];
        for (op, moved, other) in orders {
            let (Some(op), Some((place, &mover))) = (op, self.definition(moved)) else { continue };
            let takes_form = match mover.form {
                Form::Dpp => true,
                Form::Dpp8 => moved.modifiers | other.modifiers == 0,
                _ => false,
            };
            if mover.op != Op::VMovB32 || !takes_form || !op.has_form(mover.form, self.target) {
                continue;
            }
            let mut folded = Inst { op, location: inst.location, ..mover };
            let source = Operand { modifiers: moved.modifiers, ..mover.operands[1] };
            folded.operands[..3].copy_from_slice(&[result, source, other]);
            if !mover.reads_destination() {
                self.code.insts[at] = folded;
                return;
            }
            // Lanes that the move skips keep the copy before it, and will now keep `other`.
            let old = self.code.insts[place - 1].operands[1];
            if at + 1 == self.code.insts.len() && leaves_unchanged(op, old, other) {
                self.code.insts[at] =
                    Inst { location: inst.location, ..Inst::new(Op::PCopy, &[result, other]) };
                self.finish(folded);
                return;
            }
        }
    }

    /// Joins two halves by having the instruction that gives `high` write beside `low`.
    pub(super) fn write_high_half(&mut self, low: Operand, high: Operand) -> Option<Operand> {
        let (_, &inst) = self.definition(high).filter(|_| low.is_vector() && low != high)?;
        let mut inst = match inst.op {
            Op::VFmaMixloF16 => Inst { op: Op::VFmaMixhiF16, ..inst },
            op if op.format() != Format::Vop || !op.row().slots[0].ty.is_half() => return None,
            _ if inst.reads_destination() => return None,
            _ if self.selects_halves(&inst) => {
                inst.with(Field::OP_SEL, inst.get(Field::OP_SEL) | RESULT_HALF)
            }
            _ if self.selects_parts(&inst) => with_selections(inst)
                .with(Field::DST_SEL, HIGH_HALF)
                .with(Field::DST_UNUSED, PRESERVE_UNUSED),
            _ => return None,
        };
        inst.operands[0] = self.fresh_copy(low, Kind::VirtualVgpr);
        Some(self.finish(inst))
    }

    /// A float held between 0 and 1 by the instruction that gives it. NaN becomes 0.
    pub(super) fn clamp_result(&mut self, x: Operand) -> Option<Operand> {
        let (_, &(mut inst)) = self.definition(x)?;
        let row = inst.op.row();
        let can_clamp = row.results == 1
            && row.slots[0].ty == Type::F32
            && !inst.op.has(Flags::READS_DESTINATION | Flags::READS_VCC | Flags::DOT)
            && inst.op.has_clamp(self.target)
            && self.fits_long_form(&inst);
        inst.operands[0] = can_clamp.then(|| self.new_register(Kind::VirtualVgpr, 1))?;
        Some(self.finish(inst.with(Field::CLAMP, 1)))
    }
}
