//! The rules of vector ALU instructions.

use super::{Checked, Fault, Problem, Summary, check_form, kind_of};
use crate::Target;
use crate::isa::binary::short_sources;
use crate::isa::encoding::{Encoding, Layout, Options};
use crate::isa::text::dpp_control_name;
use crate::isa::{
    Accepts, Element, Field, Flags, Form, Format, Immediate, Inst, Kind, Op, Operand, Type,
    constant_bus_limit, sgpr,
};
use crate::target::{Features, Generation, Isa};

/// The values of `DST_SEL` and its kin, and of `DST_UNUSED`.
const SEL_DWORD: u32 = 6;
const UNUSED_PRESERVE: u32 = 2;

#[inline]
pub(super) fn check(
    inst: &Inst,
    encoding: &Encoding,
    summary: Summary,
    target: &Target,
) -> Checked {
    let row = inst.op.row();
    let is_full = matches!(inst.form, Form::Full | Form::FullDpp | Form::FullDpp8);
    let is_long = is_full && (encoding.vop3_opcode.is_some() || !encoding.is_short());
    if inst.fields != 0 {
        let extra = inst.fields & !field_mask(inst, encoding, is_long, target);
        Problem::Fields(extra).unless(extra == 0)?;
    }
    if summary.modifiers != 0 {
        check_source_modifiers(inst, is_long)?;
    }
    if row.format == Format::Vopc {
        let expected =
            if inst.op.omits_operand(0, target) { Accepts::NOTHING } else { Accepts::SGPR };
        Problem::Kind(expected).at_unless(0, kind_of(inst.operands[0]) == expected)?;
    }
    if !is_long {
        check_short(inst, encoding, target)?;
    } else if summary.kinds.contains(Accepts::LITERAL) && !target.has(Features::VOP3_LITERAL) {
        refuse_kinds(inst, Accepts::LITERAL, "the 64-bit encoding takes no literal before gfx10")?;
    }
    match inst.form {
        Form::Sdwa => check_sdwa(inst, target)?,
        Form::Dpp | Form::Dpp8 | Form::FullDpp | Form::FullDpp8 => check_dpp(inst, target)?,
        _ => {}
    }
    let implicit = u8::from(row.flags.intersects(Flags::READS_VCC | Flags::READS_M0));
    let scalars = u32::from(summary.scalar_sources + implicit);
    if scalars > 1 && scalars > constant_bus_limit(inst.op, target) {
        check_constant_bus(&[inst], constant_bus_limit(inst.op, target), target)?;
    }
    let is_special =
        row.flags.intersects(Flags::EARLY_CLOBBER | Flags::MAD64 | Flags::MATRIX | Flags::DOT);
    if is_special || row.immediate != Immediate::None || summary.kinds.contains(Accepts::AGPR) {
        check_rare_rules(inst, target)?;
    }
    Ok(())
}

impl Inst {
    /// The bits of `OP_SEL` that the instruction has in its long form.
    pub(in crate::isa) fn op_sel_mask(&self, encoding: &Encoding) -> u32 {
        let row = self.op.row();
        let sources = (1 << row.sources.min(3)) - 1;
        match row.format {
            _ if encoding.has(Options::BYTE_SEL) => {
                if row.sources == 1 {
                    3
                } else {
                    12
                }
            }
            _ if encoding.has(Options::INDEX_KEY) => 3,
            _ if !encoding.has(Options::OP_SEL) => self.halves(encoding),
            Format::Vop3p if encoding.layout == Layout::Scaled => 3,
            Format::Vop3p => sources,
            // These bits stand for `fi` and `bound_ctrl`.
            _ if row.flags.contains(Flags::CROSS_LANE) => 3,
            // The factors of a dot product are pairs.
            _ if row.flags.contains(Flags::DOT) => 12,
            _ => sources | 8 | (4 * u32::from(row.flags.contains(Flags::WIDE_OP_SEL))),
        }
    }

    /// The bits of `OP_SEL` for the operands that name half a register.
    pub(in crate::isa) fn halves(&self, encoding: &Encoding) -> u32 {
        let row = self.op.row();
        let is_half =
            |&index: &usize| encoding.has(Options::HALVES) && row.slots[index].ty.is_half();
        (0..row.source_range().end).filter(is_half).map(|index| self.op_sel_bit(index)).sum()
    }

    /// The bit of `OP_SEL` for an operand. A swap's second result stands where src0 does.
    #[inline]
    pub(in crate::isa) fn op_sel_bit(&self, index: usize) -> u32 {
        match index.checked_sub(self.op.row().results.into()) {
            Some(source) => 1 << source & 7,
            None if index == 0 => 8,
            None => 1,
        }
    }

    /// Whether each SDWA selection has a meaning.
    pub(in crate::isa) fn has_known_selections(&self) -> bool {
        let selections = [Field::DST_SEL, Field::SRC0_SEL, Field::SRC1_SEL];
        selections.iter().all(|&field| self.get(field) <= SEL_DWORD)
            && self.get(Field::DST_UNUSED) <= UNUSED_PRESERVE
    }
}

/// The bits of `Inst::fields` that may be set.
#[inline(never)]
fn field_mask(inst: &Inst, encoding: &Encoding, is_long: bool, target: &Target) -> u32 {
    let row = inst.op.row();
    let when = |condition: bool, field: Field| if condition { field.mask() } else { 0 };
    let op_sel = if is_long { inst.op_sel_mask(encoding) } else { inst.halves(encoding) };
    let mut mask = Inst { fields: 0, ..*inst }.with(Field::OP_SEL, op_sel).fields;
    if is_long {
        // gfx7 clamps only floats, with a bit that a carry-out displaces.
        let lacks_clamp = target.generation() == Generation::Gfx7
            && (row.results == 2 || !row.slots[0].ty.is_float());
        let is_mfma = row.flags.contains(Flags::MATRIX) && target.has(Features::AGPRS);
        let selects_high = row.flags.contains(Flags::PACKED) || encoding.has(Options::OP_SEL);
        mask |= when(encoding.has(Options::CLAMP) && !lacks_clamp, Field::CLAMP)
            | when(encoding.has(Options::OMOD), Field::OMOD)
            | when(row.format == Format::Vop3p && selects_high, Field::OP_SEL_HI)
            | when(is_mfma, Field::CBSZ)
            | when(is_mfma && encoding.layout != Layout::Scaled, Field::ABID)
            | when(is_mfma && row.matrix.is_some_and(|shape| !shape.sparse), Field::BLGP);
        if encoding.layout == Layout::Scaled {
            // There are only two scales to select from.
            mask &= !Inst { fields: 0, ..*inst }.with(Field::OP_SEL_HI, 4).fields;
        }
    }
    let fetch = when(target.generation() >= Generation::Gfx10, Field::FETCH_INACTIVE);
    mask | match inst.form {
        Form::Sdwa => {
            let is_gfx8 = target.generation() == Generation::Gfx8;
            let has_result = row.format != Format::Vopc;
            // What a comparison has in the fields of a result is ignored.
            Field::DST_SEL.mask()
                | when(!row.flags.contains(Flags::WHOLE_RESULT), Field::DST_UNUSED)
                | Field::SRC0_SEL.mask()
                | Field::SRC1_SEL.mask()
                | when(has_result || is_gfx8, Field::CLAMP)
                | when(!is_gfx8 && row.slots[0].ty.is_float(), Field::OMOD)
        }
        Form::Dpp | Form::FullDpp => {
            Field::ROW_MASK.mask() | Field::BANK_MASK.mask() | Field::BOUND_CTRL.mask() | fetch
        }
        Form::Dpp8 | Form::FullDpp8 => fetch,
        _ => 0,
    }
}

#[inline(never)]
fn check_source_modifiers(inst: &Inst, is_long: bool) -> Checked {
    let row = inst.op.row();
    for (index, (operand, slot)) in inst.operands.iter().zip(&row.slots).enumerate() {
        let is_source = row.source_range().contains(&index);
        let allowed = match (slot.accepts.contains(Accepts::NEG_ABS), inst.form) {
            (false, Form::Sdwa) if row.flags.contains(Flags::WHOLE_RESULT) => 0,
            (false, Form::Sdwa) if is_source && slot.ty != Type::Mask => Operand::SEXT,
            (false, _) => 0,
            (true, Form::Sdwa | Form::Dpp) => Operand::NEG | Operand::ABS,
            (true, _) if !is_long => 0,
            // An integer matrix's only modifier says that it is signed.
            _ if row.matrix.is_some_and(|shape| shape.accumulator == Element::I32) => Operand::NEG,
            _ if row.flags.contains(Flags::PACKED) => Operand::NEG | Operand::NEG_HI,
            // The carry-out takes the place of the `abs` bits.
            _ if row.results == 2 => Operand::NEG,
            _ => Operand::NEG | Operand::ABS,
        };
        let rule = "this operand does not take that modifier in this encoding";
        Problem::Other(rule).at_unless(index, operand.modifiers & !allowed == 0)?;
    }
    Ok(())
}

fn refuse_kinds(inst: &Inst, kinds: Accepts, rule: &'static str) -> Checked {
    inst.op.row().source_range().try_for_each(|index| {
        Problem::Other(rule).at_unless(index, !kinds.intersects(kind_of(inst.operands[index])))
    })
}

/// The limits of VOP1, VOP2 and VOPC.
#[inline]
fn check_short(inst: &Inst, encoding: &Encoding, target: &Target) -> Checked {
    let row = inst.op.row();
    let is_free_sdwa = inst.form == Form::Sdwa && target.generation() >= Generation::Gfx9;
    let second = short_sources(inst)[1];
    if row.sources > 1 && !is_free_sdwa && row.slots[second].accepts.contains(Accepts::VGPR) {
        Problem::Kind(Accepts::VGPR).at_unless(second, inst.operands[second].is_vector())?;
    }
    let has_halves = encoding.has(Options::HALVES);
    if !(has_halves || row.format == Format::Vopc || row.results + row.sources > 3) {
        return Ok(());
    }
    for index in 0..row.source_range().end {
        let (operand, ty) = (inst.operands[index], row.slots[index].ty);
        if ty == Type::Mask && !(is_free_sdwa && row.format == Format::Vopc) {
            let is_vcc =
                operand.is_none() || operand.kind == Kind::Sgpr && operand.value == sgpr::VCC;
            Problem::Other("this encoding keeps its mask in VCC").at_unless(index, is_vcc)?;
        } else if has_halves && ty.is_half() {
            let is_low = inst.get(Field::OP_SEL) & inst.op_sel_bit(index) == 0;
            let fits = if operand.kind == Kind::Vgpr { operand.value < 128 } else { is_low };
            let rule = "the 32-bit encoding reaches the halves of v0 to v127 only";
            Problem::Other(rule).at_unless(index, fits)?;
        }
    }
    Ok(())
}

#[inline(never)]
fn check_sdwa(inst: &Inst, target: &Target) -> Checked {
    refuse_kinds(inst, Accepts::LITERAL, "SDWA takes no literal")?;
    if target.generation() == Generation::Gfx8 {
        let first = inst.op.row().results.into();
        Problem::Kind(Accepts::VGPR).at_unless(first, inst.operands[first].is_vector())?;
    }
    Problem::Other("an SDWA selection is out of range").unless(inst.has_known_selections())?;
    let is_whole = !inst.op.has(Flags::WHOLE_RESULT | Flags::READS_DESTINATION)
        || inst.get(Field::DST_SEL) == SEL_DWORD;
    Problem::Other("this instruction always writes a whole dword").unless(is_whole)
}

#[inline(never)]
fn check_dpp(inst: &Inst, target: &Target) -> Checked {
    refuse_kinds(inst, Accepts::LITERAL, "DPP takes no literal")?;
    let row = inst.op.row();
    let in_vgprs = if target.isa() >= Isa::Gfx1150 { 1 } else { 2 };
    for index in row.source_range().take(in_vgprs) {
        Problem::Kind(Accepts::VGPR).at_unless(index, inst.operands[index].is_vector())?;
    }
    if matches!(inst.form, Form::Dpp8 | Form::FullDpp8) {
        return Problem::Range(0, 0xff_ffff).unless(inst.imm >> 24 == 0);
    }
    let name = dpp_control_name(inst.imm, target).map(|(name, _)| name);
    Problem::Other("the target has no such DPP control").unless(name.is_some())?;
    let is_wide = row.slots.iter().any(|slot| slot.dwords == 2);
    let rule = "64-bit DPP takes only `row_newbcast`";
    Problem::Other(rule).unless(!is_wide || name == Some("row_newbcast"))
}

#[inline(never)]
fn check_constant_bus(insts: &[&Inst], limit: u32, target: &Target) -> Checked {
    let (mut read, mut count) = ([Operand::NONE; 8], 0);
    for inst in insts {
        let row = inst.op.row();
        let vcc = Operand::sgpr(sgpr::VCC, target.mask_dwords());
        let implicit = [(Flags::READS_VCC, vcc), (Flags::READS_M0, Operand::sgpr(sgpr::M0, 1))];
        let implicit =
            implicit.into_iter().filter(|it| row.flags.contains(it.0)).map(|it| (0, it.1));
        for (index, operand) in implicit.chain(row.source_range().map(|at| (at, inst.operands[at])))
        {
            let operand = Operand { modifiers: 0, ..operand };
            let is_named = |number| operand.kind == Kind::Sgpr && operand.value == number;
            // The lane number has a path of its own from m0.
            let is_lane = inst.op == Op::VWritelaneB32 && index == 2 && is_named(sgpr::M0);
            let is_scalar = operand.is_scalar() || operand.kind == Kind::Literal;
            if is_scalar && !is_named(sgpr::NULL) && !is_lane && !read[..count].contains(&operand) {
                Problem::ConstantBus(limit as u8).at_unless(index, count < limit as usize)?;
                read[count] = operand;
                count += 1;
            }
        }
    }
    Ok(())
}

fn overlap(a: Operand, b: Operand) -> bool {
    let ends_after = |a: Operand, b: Operand| a.value + u32::from(a.dwords) > b.value;
    matches!(a.kind, Kind::Vgpr | Kind::Agpr)
        && a.kind == b.kind
        && ends_after(a, b)
        && ends_after(b, a)
}

/// The rules of matrix instructions, dot products, AGPRs, overlap and truth tables.
#[inline(never)]
fn check_rare_rules(inst: &Inst, target: &Target) -> Checked {
    let (row, result) = (inst.op.row(), inst.operands[0]);
    if row.immediate == Immediate::Bitop3 {
        Problem::Range(0, 255).unless(inst.imm >> 8 == 0)?;
    }
    if inst.op == Op::VAccvgprWriteB32 && !target.has(Features::UNIFIED_AGPRS) {
        Problem::Kind(Accepts::VGPR | Accepts::INLINE)
            .at_unless(1, !inst.operands[1].is_scalar())?;
    }
    let is_cdna3 = matches!(target.isa(), Isa::Gfx942 | Isa::Gfx950);
    if is_cdna3 && row.flags.contains(Flags::DOT | Flags::PACKED) {
        let selects = inst.get(Field::OP_SEL) != 0 || inst.get(Field::OP_SEL_HI) != 7;
        Problem::Fields(Field::OP_SEL.mask() | Field::OP_SEL_HI.mask()).unless(!selects)?;
    }
    if inst.op.has_option(Options::INDEX_KEY, target) {
        // A lane has 8 bits of index in wave64, unless the elements have 4 bits; otherwise 16.
        let is_narrow = target.wave_size() == 64 && row.matrix.is_some_and(|it| it.a.bits() > 4);
        Problem::Fields(Field::OP_SEL.mask()).unless(is_narrow || inst.get(Field::OP_SEL) < 2)?;
    }
    let is_mfma = row.matrix.is_some() && target.has(Features::AGPRS);
    let has_accumulator = row.matrix.is_some_and(|shape| !shape.sparse);
    let accumulator = inst.operands[3];
    if is_mfma && !target.has(Features::UNIFIED_AGPRS) {
        Problem::Kind(Accepts::AGPR).at_unless(0, kind_of(result) == Accepts::AGPR)?;
        Problem::Kind(Accepts::AGPR).at_unless(3, kind_of(accumulator) == Accepts::AGPR)?;
    }
    if has_accumulator && accumulator.is_vector() {
        Problem::Kind(kind_of(result)).at_unless(3, kind_of(accumulator) == kind_of(result))?;
        let is_safe = is_mfma && result.dwords <= 4
            || accumulator.value == result.value
            || !overlap(result, accumulator);
        Problem::Other("the accumulator must be the result or apart from it")
            .at_unless(3, is_safe)?;
    }
    if inst.op.is_early_clobber(target) && !is_mfma {
        // A 64-bit multiply-add may share registers with an addend whose high half is not wanted.
        let apart = if has_accumulator || row.flags.contains(Flags::MAD64) { 2 } else { 3 };
        for index in row.source_range().take(apart) {
            let rule = "this source must not overlap the result";
            Problem::Other(rule).at_unless(index, !overlap(result, inst.operands[index]))?;
        }
    }
    Ok(())
}

/// Checks a dual-issue pair, and finds both encodings. A fault says which half has it.
pub fn check_pair(
    x: &Inst,
    y: &Inst,
    target: &Target,
) -> Result<[&'static Encoding; 2], (usize, Fault)> {
    let (x, y) = (Inst { form: Form::DualX, ..*x }, Inst { form: Form::DualY, ..*y });
    let first = check_form(&x, false, target).map_err(|fault| (0, fault))?;
    let second = check_form(&y, false, target).map_err(|fault| (1, fault))?;
    check_between_halves(&x, &y, target).map_err(|fault| (1, fault))?;
    Ok([first, second])
}

fn check_between_halves(x: &Inst, y: &Inst, target: &Target) -> Checked {
    // The operand that each of the three read ports serves; 5 is never filled.
    let ports = |inst: &Inst| match short_sources(inst) {
        [first, 3] => [first, 5, 3],
        [first, second] if inst.op.has(Flags::READS_DESTINATION) => [first, second, 0],
        [first, second] => [first, second, 5],
    };
    let differ = (x.operands[0].value ^ y.operands[0].value) & 1 != 0;
    Problem::Other("one result must be even and the other odd").at_unless(0, differ)?;
    let are_moves = x.op == Op::VMovB32 && y.op == Op::VMovB32;
    if !(are_moves && target.generation() >= Generation::Gfx12) {
        let (x_ports, y_ports) = (ports(x), ports(y));
        for port in 0..3 {
            let (theirs, bank_bits) = (y_ports[port], if port == 2 { 1 } else { 3 });
            let (a, b) = (x.operands[x_ports[port]], y.operands[theirs]);
            let collide = a.is_vector() && b.is_vector() && (a.value ^ b.value) & bank_bits == 0;
            let rule = "this source is in the same register bank as the other half's";
            Problem::Other(rule).at_unless(theirs, !collide)?;
        }
    }
    let scalars = |inst: &Inst| {
        let is_scalar = |at: usize| matches!(inst.operands[at].kind, Kind::Sgpr | Kind::Literal);
        u8::from(is_scalar(1)) + u8::from(is_scalar(2)) + u8::from(is_scalar(3))
    };
    // Each half has been checked alone.
    if scalars(x) == 0 || scalars(y) == 0 {
        return Ok(());
    }
    let literal = |inst: &Inst| inst.operands.iter().position(|it| it.kind == Kind::Literal);
    if let (Some(mine), Some(theirs)) = (literal(x), literal(y)) {
        let is_shared = x.operands[mine].value == y.operands[theirs].value;
        Problem::Other("a pair has room for one literal").at_unless(theirs, is_shared)?;
    }
    check_constant_bus(&[x, y], 2, target)
}
