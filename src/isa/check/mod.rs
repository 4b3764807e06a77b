//! The rules that an instruction must keep to run on hardware. The encoder and the assembler share
//! them, so neither lets through what the other refuses.

mod fault;
mod memory;
mod vector;

pub(super) use fault::{Fault, Problem, join, missing, processors};
pub(super) use vector::check_pair;

use super::binary::scalar_code;
use super::constant::{FIRST_FLOAT, INV_2PI};
use super::encoding::Encoding;
use super::{Accepts, Flags, Form, Format, Immediate, Inst, Kind, Op, Operand, Slot, Type, sgpr};
use crate::Target;
use crate::target::{Features, Generation};

type Checked<T = ()> = Result<T, Fault>;

/// Checks an instruction that stands alone, and finds its encoding.
#[inline]
pub(super) fn check(inst: &Inst, target: &Target) -> Checked<&'static Encoding> {
    let is_half_of_pair = matches!(inst.form, Form::DualX | Form::DualY);
    Problem::Other("half of a dual-issue pair cannot stand alone").unless(!is_half_of_pair)?;
    check_form(inst, false, target)
}

#[inline]
fn check_form(inst: &Inst, allows_virtual: bool, target: &Target) -> Checked<&'static Encoding> {
    let encoding = inst.op.encoding(target);
    let encoding = encoding.ok_or(Fault { operand: None, problem: Problem::Missing })?;
    Problem::Form.unless(encoding.has_form(inst.form, target))?;
    let format = inst.op.format();
    let summary = check_operands(inst, allows_virtual, target)?;
    if format.is_valu() {
        vector::check(inst, encoding, summary, target)?;
        return Ok(encoding);
    }
    Problem::Other("only vector instructions take source modifiers")
        .unless(summary.modifiers == 0)?;
    if format.is_salu() {
        check_scalar(inst, target)
    } else {
        memory::check(inst, encoding, target)
    }?;
    Ok(encoding)
}

impl Inst {
    /// Whether hardware can run it, given suitable registers for its virtual ones.
    #[inline]
    pub fn is_legal(&self, target: &Target) -> bool {
        check_form(self, true, target).is_ok()
    }

    /// Whether this `Form::Full` instruction would be legal as `Form::Short`.
    #[inline]
    pub fn fits_short(&self, target: &Target) -> bool {
        self.op.has_form(Form::Short, target)
            && Self { form: Form::Short, ..*self }.is_legal(target)
    }
}

/// Whether two instructions can be encoded as a dual-issue pair, whatever their forms say.
/// It does not ask whether `y` depends on `x`.
pub fn can_pair(x: &Inst, y: &Inst, target: &Target) -> bool {
    check_pair(x, y, target).is_ok()
}

impl Op {
    /// Whether the target lacks an operand that others have: from gfx10, `v_cmpx` writes only exec.
    #[inline]
    pub(super) fn omits_operand(self, index: usize, target: &Target) -> bool {
        index == 0
            && self.format() == Format::Vopc
            && self.has(Flags::WRITES_EXEC)
            && target.generation() >= Generation::Gfx10
    }
}

/// What the operands have among them, so that most later rules can be skipped.
#[derive(Clone, Copy, Default)]
struct Summary {
    kinds: Accepts,
    modifiers: u8,
    /// How many sources are SGPRs or literals.
    scalar_sources: u8,
}

/// The member of `Accepts` for an operand's kind.
#[inline]
const fn kind_of(operand: Operand) -> Accepts {
    match operand.kind {
        Kind::None => Accepts::NOTHING,
        Kind::Sgpr | Kind::VirtualSgpr => Accepts::SGPR,
        Kind::Vgpr | Kind::VirtualVgpr => Accepts::VGPR,
        Kind::Agpr | Kind::VirtualAgpr => Accepts::AGPR,
        Kind::Inline => Accepts::INLINE,
        Kind::Literal => Accepts::LITERAL,
        Kind::Label => Accepts(0),
    }
}

#[inline]
fn check_operands(inst: &Inst, allows_virtual: bool, target: &Target) -> Checked<Summary> {
    let row = inst.op.row();
    let (results, end) = (usize::from(row.results), row.source_range().end.min(6));
    // Elsewhere the fields or the target may widen an operand.
    let has_fixed_widths = !row.format.is_vmem();
    let mut summary = Summary::default();
    for index in 0..end {
        let (operand, slot) = (inst.operands[index], row.slots[index]);
        let kind = kind_of(operand);
        summary.kinds = summary.kinds | kind;
        summary.modifiers |= operand.modifiers;
        let is_scalar = kind.intersects(Accepts::SGPR | Accepts::LITERAL);
        summary.scalar_sources += u8::from(is_scalar & (index >= results));
        // Nearly every operand is one numbered register where one is wanted, or a small integer.
        let is_single = operand.dwords == 1 && slot.dwords == 1 && has_fixed_widths;
        let is_ordinary = match operand.kind {
            Kind::Vgpr => is_single && operand.value < 256,
            Kind::Sgpr => is_single && operand.value < 102,
            Kind::Inline => (128..=208).contains(&operand.value),
            kind => kind == Kind::None,
        };
        if !(is_ordinary && slot.accepts.intersects(kind)) {
            check_operand(inst, index, allows_virtual, target)?;
        }
    }
    let has_extra = inst.operands.get(end).is_some_and(|operand| !operand.is_none());
    Problem::Other("the instruction has no such operand").at_unless(end, !has_extra)?;
    Ok(summary)
}

/// Kept apart, so that the loop over ordinary operands stays small.
#[inline(never)]
fn check_operand(inst: &Inst, index: usize, allows_virtual: bool, target: &Target) -> Checked {
    let (operand, slot) = (inst.operands[index], inst.op.row().slots[index]);
    if !slot.accepts.intersects(kind_of(operand)) && !is_far_offset(inst, index, target) {
        return Problem::Kind(slot.accepts).at_unless(index, slot.ty == Type::Label);
    }
    match operand.kind {
        Kind::None | Kind::Label => Ok(()),
        Kind::Inline => Problem::Other("the target has no such inline constant")
            .at_unless(index, exists(operand, slot, target)),
        Kind::Literal => {
            let differs =
                |other: &Operand| other.kind == Kind::Literal && other.value != operand.value;
            Problem::Other("an instruction has room for one literal")
                .at_unless(index, !inst.operands[..index].iter().any(differs))
        }
        _ => {
            let is_known = allows_virtual || !operand.is_virtual();
            Problem::Other("a virtual register has no encoding").at_unless(index, is_known)?;
            check_registers(inst, index, target)
        }
    }
}

#[inline]
fn check_registers(inst: &Inst, index: usize, target: &Target) -> Checked {
    let (row, operand) = (inst.op.row(), inst.operands[index]);
    let is_image_address = row.format == Format::Mimg && index == row.results.into();
    let expected = inst.operand_dwords(index, target);
    let fits = match () {
        () if expected == 0 => false,
        () if has_any_width(operand) => expected <= 2,
        () if is_image_address && target.generation() < Generation::Gfx10 => operand.dwords != 0,
        () => operand.dwords == expected,
    };
    let problem =
        if expected == 0 { Problem::Kind(Accepts::NOTHING) } else { Problem::Width(expected) };
    problem.at_unless(index, fits)?;
    if operand.is_virtual() || is_image_address && inst.form == Form::Scattered {
        return Ok(());
    }
    let last = operand.value.saturating_add(operand.dwords.into());
    let is_numbered = match operand.kind {
        Kind::Vgpr => last <= 256,
        Kind::Sgpr => last <= 102 || operand.value == sgpr::VCC && operand.dwords <= 2,
        _ => false,
    };
    if !is_numbered {
        check_special_register(inst, index, target)?;
    }
    let step = match (operand.kind, operand.dwords) {
        (_, 1) => 1,
        (Kind::Sgpr, _) if has_any_width(operand) => 1,
        (Kind::Sgpr, 2) => 2,
        (Kind::Sgpr, _) => 4,
        _ => 1 + u8::from(target.has(Features::ALIGNED_VGPRS) && inst.op != Op::DsReadB96TrB6),
    };
    Problem::Alignment(step).at_unless(index, operand.value & u32::from(step - 1) == 0)
}

fn check_special_register(inst: &Inst, index: usize, target: &Target) -> Checked {
    let (row, operand) = (inst.op.row(), inst.operands[index]);
    let is_result = index < row.results.into();
    let is_read_only = operand.kind == Kind::Sgpr && operand.value >= sgpr::SHARED_BASE;
    Problem::Other("this register cannot be written")
        .at_unless(index, !(is_result && is_read_only))?;
    // Their codes lie among those of the inline constants, which a narrow field cannot hold.
    let has_room = row.slots[index].accepts.contains(Accepts::INLINE) || row.format.is_valu();
    Problem::Other("expected an ordinary SGPR").at_unless(index, !is_read_only || has_room)?;
    let rule = "the target has no such register";
    Problem::Other(rule).at_unless(index, exists(operand, row.slots[index], target))
}

/// Whether it is a scalar load's offset of 2 GiB or more, which only gfx7 has. Its bytes do not
/// fit [`Inst::imm`], so it is a literal in the place of the offset's register, and counts dwords.
pub(super) fn is_far_offset(inst: &Inst, index: usize, target: &Target) -> bool {
    let (row, operand) = (inst.op.row(), inst.operands[index]);
    (operand.kind, row.format, target.generation())
        == (Kind::Literal, Format::Smem, Generation::Gfx7)
        && index == usize::from(row.results) + 1
        && operand.value >= 1 << 29
}

/// Whether it is a register such as `null`, which is not a run however wide its slot is.
#[inline]
pub(super) fn has_any_width(operand: Operand) -> bool {
    operand.kind == Kind::Sgpr
        && (operand.value == sgpr::NULL || operand.value >= sgpr::SHARED_BASE)
}

/// Whether the target has all of an operand, and the slot takes its kind.
#[inline]
pub(super) fn exists(operand: Operand, slot: Slot, target: &Target) -> bool {
    let last = operand.value.saturating_add(operand.dwords.max(1).into()) - 1;
    let is_there = match operand.kind {
        Kind::Vgpr => last < 256,
        Kind::Agpr => last < target.addressable_agprs(),
        Kind::Sgpr if last < 102 => true,
        Kind::Sgpr if has_any_width(operand) => scalar_code(operand.value, target).is_some(),
        Kind::Sgpr => {
            // The numbered registers, the temporaries and each special pair are files apart.
            let file = |number| match number {
                0..sgpr::VCC => 0,
                sgpr::TTMP0..sgpr::M0 => 1,
                sgpr::M0 | sgpr::NULL => number,
                _ => number / 2,
            };
            file(operand.value) == file(last) && scalar_code(last, target).is_some()
        }
        Kind::Inline if operand.value == INV_2PI => target.has(Features::INLINE_INV_2PI),
        Kind::Inline => matches!(operand.value, 128..=208 | FIRST_FLOAT..INV_2PI),
        _ => true,
    };
    is_there && (slot.accepts.intersects(kind_of(operand)) || slot.ty == Type::Label)
}

/// A few control instructions have a field for any SGPR, and work with only one.
fn check_fixed_source(inst: &Inst, target: &Target) -> Checked {
    let (number, rule) = match inst.op {
        Op::SBarrierInit
        | Op::SBarrierJoin
        | Op::SBarrierSignal
        | Op::SBarrierSignalIsfirst
        | Op::SGetBarrierState => (sgpr::M0, "expected `m0` or an inline constant"),
        Op::SWaitcntExpcnt | Op::SWaitcntLgkmcnt | Op::SWaitcntVmcnt | Op::SWaitcntVscnt
            if target.generation() >= Generation::Gfx11 =>
        {
            (sgpr::NULL, "expected `null`")
        }
        _ => return Ok(()),
    };
    let index = inst.op.row().results.into();
    let source: Operand = inst.operands[index];
    Problem::Other(rule).at_unless(index, source.kind != Kind::Sgpr || source.value == number)
}

#[inline]
fn check_scalar(inst: &Inst, target: &Target) -> Checked {
    let row = inst.op.row();
    Problem::Fields(inst.fields).unless(inst.fields == 0)?;
    if row.sources == 1 && row.flags.contains(Flags::SIDE_EFFECTS) {
        check_fixed_source(inst, target)?;
    }
    let (least, most) = match row.immediate {
        Immediate::None if row.source_slots().last().is_none_or(|it| it.ty != Type::Label) => {
            return Ok(());
        }
        Immediate::None | Immediate::Signed => (i16::MIN.into(), i16::MAX.into()),
        Immediate::GprIdx => (0, 15),
        Immediate::Message if row.format == Format::Sop1 => (0, 255),
        // -1 is the usual way to write all ones.
        _ => (i16::MIN.into(), u16::MAX.into()),
    };
    Problem::Range(least, most).unless((least..=most).contains(&inst.imm))
}
