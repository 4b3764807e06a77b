//! The rules of memory instructions.

use super::{Checked, Problem, kind_of};
use crate::Target;
use crate::isa::binary::memory_layouts::memory_modifiers;
use crate::isa::encoding::{Encoding, Options};
use crate::isa::text::is_known_hint;
use crate::isa::{
    Accepts, Field, Flags, Form, Format, Immediate, Inst, Kind, Operand, offset_range, sgpr,
};
use crate::target::{Features, Generation, Isa};

#[inline(never)]
pub(super) fn check(inst: &Inst, encoding: &Encoding, target: &Target) -> Checked {
    let row = inst.op.row();
    if inst.fields != 0 {
        let extra = inst.fields & !inst.memory_field_mask(encoding, target);
        Problem::Fields(extra).unless(extra == 0)?;
    }
    if inst.imm != 0 && row.format != Format::Mimg {
        check_offset(inst, target)?;
    }
    if row.results != 0 {
        check_result(inst, encoding)?;
    }
    if inst.fields != 0 && target.has(Features::CACHE_SCOPES) && row.format != Format::Ds {
        let hint = inst.with_return_bit().get(Field::TH);
        Problem::Other("this temporal hint is reserved").unless(is_known_hint(inst.op, hint))?;
    }
    if target.has(Features::AGPRS) {
        check_data_files(inst, target)?;
    }
    if row.sources == 0 && row.format != Format::Smem {
        return Ok(());
    }
    let first = usize::from(row.results);
    let [address, base] = [inst.operands[first], inst.operands[first + 1]];
    let needs_vaddr = Problem::Kind(Accepts::VGPR);
    match row.format {
        Format::Smem => check_scalar(inst, target),
        Format::Flat | Format::Global => {
            let is_plain = base.is_none() || base.is_virtual() || base.value < sgpr::M0;
            Problem::Other("this register cannot be a base").at_unless(first + 1, is_plain)?;
            let has_slot = row.slots[first].accepts.contains(Accepts::VGPR);
            needs_vaddr.at_unless(first, address.is_none() != has_slot)
        }
        Format::Scratch => check_scratch(inst, address, base, target),
        Format::Mubuf | Format::Mtbuf => {
            let is_indexed = inst.get(Field::OFFEN) | inst.get(Field::IDXEN) != 0;
            let is_absolute = inst.get(Field::ADDR64) != 0;
            let rule = "`addr64` excludes `offen` and `idxen`";
            Problem::Other(rule).unless(!(is_indexed && is_absolute))?;
            needs_vaddr.at_unless(first, !address.is_none() || !(is_indexed || is_absolute))?;
            let soffset = inst.operands[first + 2];
            let is_constant = soffset.is_constant()
                || soffset.kind == Kind::Sgpr && soffset.value >= sgpr::SHARED_BASE;
            let fits = !is_constant || target.generation() < Generation::Gfx12;
            Problem::Kind(Accepts::SGPR).at_unless(first + 2, fits)
        }
        Format::Mimg => check_image(inst, target),
        Format::Ds if row.flags.contains(Flags::ALWAYS_GDS) && row.results == 0 => {
            // The hardware reads the value as part of a pair.
            let is_odd = address.kind == Kind::Vgpr && address.value % 2 == 1;
            Problem::Alignment(2).at_unless(0, !(is_odd && target.has(Features::ALIGNED_VGPRS)))
        }
        _ => Ok(()),
    }
}

impl Inst {
    /// Whether a memory instruction has an immediate offset.
    #[inline]
    pub(in crate::isa) fn has_offset(&self) -> bool {
        let row = self.op.row();
        match row.format {
            Format::Ds => row.immediate != Immediate::None,
            Format::Mimg => false,
            _ => row.sources != 0,
        }
    }

    /// The instruction with the fields that it always has.
    #[inline]
    pub(in crate::isa) fn with_implied_fields(self) -> Self {
        let is_implied = self.op.has(Flags::ALWAYS_GDS | Flags::FROM_LDS);
        if is_implied { self.with(Field::LDS, 1) } else { self }
    }

    /// The bits of `fields` that a memory instruction may have set.
    pub(in crate::isa) fn memory_field_mask(&self, encoding: &Encoding, target: &Target) -> u32 {
        let row = self.op.row();
        let mut mask = memory_modifiers(self, target).iter().fold(0, |all, it| all | it.mask());
        let mut require = |condition: bool, field: Field| {
            mask &= if condition { !0 } else { !field.mask() };
        };
        let is_implied = row.flags.intersects(Flags::ALWAYS_GDS | Flags::FROM_LDS);
        let is_load = row.flags.contains(Flags::LOAD);
        require(encoding.has(Options::LDS | Options::GDS) || is_implied, Field::LDS);
        require(encoding.has(Options::TFE) || row.format == Format::Mimg && is_load, Field::TFE);
        match row.format {
            Format::Mimg => require(encoding.has(Options::D16), Field::D16),
            Format::Smem if !row.flags.intersects(Flags::LOAD | Flags::STORE | Flags::ATOMIC) => {
                return Field::ZERO_OFFSET.mask();
            }
            Format::Smem => mask |= Field::ZERO_OFFSET.mask(),
            Format::Ds => {}
            _ if row.flags.contains(Flags::FROM_LDS) => {
                mask &= Field::CACHE.mask() | Field::LDS.mask();
            }
            _ if row.sources != 0 => {}
            _ if encoding.has(Options::CACHE) && target.has(Features::CACHE_SCOPES) => {
                mask &= Field::CACHE.mask();
            }
            _ if encoding.has(Options::CACHE) => mask &= Field::GLC.mask() | Field::SCC.mask(),
            _ => mask = 0,
        }
        mask
    }
}

fn check_offset(inst: &Inst, target: &Target) -> Checked {
    let row = inst.op.row();
    let (mut least, mut most) = offset_range(inst.op, target).into_inner();
    match row.format {
        _ if !inst.has_offset() => (least, most) = (0, 0),
        Format::Ds => most = u16::MAX.into(),
        Format::Smem if target.generation() == Generation::Gfx7 => {
            Problem::Other("the offset must be a multiple of 4").unless(inst.imm % 4 == 0)?;
        }
        // A register may make up for a negative offset, and code may lie before this load.
        Format::Smem if row.source_slots()[0].dwords != 4 => {
            let may_go_back = inst.sources()[0].is_none() || !inst.sources()[1].is_none();
            least = if may_go_back { -most - 1 } else { 0 };
        }
        Format::Scratch if target.isa() == Isa::Gfx1010 && inst.imm % 4 == 0 => least = -most - 1,
        _ => {}
    }
    Problem::Range(least, most).unless((least..=most).contains(&inst.imm))
}

#[inline]
fn check_result(inst: &Inst, encoding: &Encoding) -> Checked {
    let (row, result) = (inst.op.row(), inst.operands[0]);
    if row.format == Format::Ds {
        return Ok(());
    }
    if !row.flags.contains(Flags::ATOMIC) {
        let is_to_lds = inst.get(Field::LDS) != 0;
        let expected = if is_to_lds { Accepts::NOTHING } else { Accepts::VGPR };
        Problem::Other("`lds` excludes `tfe`").unless(!is_to_lds || inst.get(Field::TFE) == 0)?;
        return Problem::Kind(expected).at_unless(0, result.is_none() == is_to_lds);
    }
    if result.is_none() {
        return Ok(());
    }
    let rule = "this atomic cannot return a value on this target";
    Problem::Other(rule).at_unless(0, !encoding.has(Options::NO_RETURN))?;
    let data = inst.operands[row.source_range().end - 1];
    let is_in_place = row.format.is_flat() || result.is_virtual() || result.value == data.value;
    Problem::Other("the result must start where the data start").at_unless(0, is_in_place)
}

/// One bit says whether the result and the data are all in AGPRs.
fn check_data_files(inst: &Inst, target: &Target) -> Checked {
    let row = inst.op.row();
    let mut file = (!target.has(Features::UNIFIED_AGPRS)).then_some(Accepts::VGPR);
    for (index, (&operand, slot)) in inst.operands.iter().zip(&row.slots).enumerate() {
        if slot.accepts.contains(Accepts::AGPR) && !operand.is_none() {
            let file = *file.get_or_insert(kind_of(operand));
            Problem::Kind(file).at_unless(index, kind_of(operand) == file)?;
        }
    }
    Ok(())
}

#[inline]
fn check_scalar(inst: &Inst, target: &Target) -> Checked {
    let first = usize::from(inst.op.row().results);
    let has_both =
        !inst.operands[first + 1].is_none() && (inst.imm != 0 || inst.get(Field::ZERO_OFFSET) != 0);
    let rule = "a register and an immediate offset together need gfx9";
    Problem::Other(rule)
        .at_unless(first + 1, !has_both || target.generation() >= Generation::Gfx9)?;
    (0..inst.op.row().source_range().end).try_for_each(|index| {
        let operand = inst.operands[index];
        // Data and counts share one field, which reaches neither m0 nor exec.
        let limit = if index == first + 1 { sgpr::SHARED_BASE } else { sgpr::M0 };
        let fits = match operand.kind {
            Kind::Literal if target.generation() == Generation::Gfx12 => operand.value < 32,
            Kind::Literal => operand.value < 128 || super::is_far_offset(inst, index, target),
            Kind::Sgpr => {
                operand.value < limit
                    || operand.value == sgpr::NULL && index != first
                    || (sgpr::FLAT_SCRATCH..sgpr::SHARED_BASE).contains(&operand.value)
            }
            _ => true,
        };
        Problem::Other("a scalar memory instruction cannot use this").at_unless(index, fits)
    })
}

fn check_scratch(inst: &Inst, vaddr: Operand, saddr: Operand, target: &Target) -> Checked {
    let first = usize::from(inst.op.row().results);
    let takes_both = target.has(Features::SCRATCH_VGPR_PLUS_SGPR);
    let (rule, holds) = match (vaddr.is_none(), saddr.is_none()) {
        (true, true) => {
            ("the address needs a register", takes_both || target.isa() == Isa::Gfx1030)
        }
        (false, false) => ("the address takes a VGPR or an SGPR, not both", takes_both),
        _ => ("", true),
    };
    Problem::Other(rule).at_unless(first, holds)?;
    let is_plain = saddr.kind != Kind::Sgpr || saddr.value <= sgpr::M0;
    Problem::Other("this register cannot be a base").at_unless(first + 1, is_plain)
}

fn check_image(inst: &Inst, target: &Target) -> Checked {
    const FIRST_MSAA: u32 = 6;
    let row = inst.op.row();
    let dmask = inst.get(Field::DMASK);
    if inst.gathers(target) {
        Problem::Other("`dmask` must name one channel").unless(dmask.is_power_of_two())?;
    }
    if row.flags.contains(Flags::ATOMIC) {
        let one = if row.flags.contains(Flags::COMPARE_SWAP) { [3, 15] } else { [1, 3] };
        Problem::Other("`dmask` must cover exactly the data").unless(one.contains(&dmask))?;
    }
    if row.flags.contains(Flags::MULTISAMPLED) {
        Problem::Other("`dim` must have samples").unless(inst.get(Field::DIM) >= FIRST_MSAA)?;
    } else if inst.op.has(Flags::SAMPLER | Flags::LOD) && !inst.op.has(Flags::NO_COORDINATES) {
        let rule = "an image with samples has neither a sampler nor levels";
        Problem::Other(rule).unless(inst.get(Field::DIM) < FIRST_MSAA)?;
    }
    if inst.form == Form::Scattered {
        let (first, fields) = (usize::from(row.results), inst.address_fields(target));
        let addresses: smallvec::SmallVec<[u32; 13]> = inst.image_addresses().collect();
        let tail = addresses.get(fields - 1..).unwrap_or_default();
        let is_run = tail.windows(2).all(|pair| pair[0] + 1 == pair[1]);
        let fits = addresses.len() > 1
            && (tail.len() <= 1 || is_run && target.generation() >= Generation::Gfx11);
        Problem::Other("the target cannot scatter so many addresses").at_unless(first, fits)?;
    }
    Ok(())
}
