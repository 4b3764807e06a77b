//! What allocation needs to know of instructions and targets.

use super::file::File;
use crate::Target;
use crate::isa::{Accepts, Flags, Format, Inst, Kind, Op, Operand, Type, sgpr};
use crate::target::{Features, Isa};

/// What an instruction asks of its registers, beyond reading and writing them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Plain,
    /// It has a short form in which the result is also the third source.
    Accumulates,
    /// It reads and writes every lane, and its result is its addend or lies clear of it.
    Matrix,
    /// It may write an inactive lane.
    WritesAnyLane,
    /// It has a short form that keeps its lane masks in `vcc`.
    Masks,
    /// Its amount must not be in the last of eight VGPRs.
    WideShift,
    Call,
}

#[inline]
pub fn role(inst: &Inst, target: &Target) -> Role {
    let row = inst.op.row();
    match inst.op {
        Op::VFmaF32 | Op::VFmaF16 | Op::VFmaF64 | Op::VMadF32 => Role::Accumulates,
        Op::VWritelaneB32 => Role::WritesAnyLane,
        Op::PCall => Role::Call,
        Op::VCndmaskB32 | Op::VAddCoU32 | Op::VSubCoU32 | Op::VSubrevCoU32 => Role::Masks,
        Op::VAddCoCiU32 | Op::VSubCoCiU32 | Op::VSubrevCoCiU32 => Role::Masks,
        _ if row.format == Format::Vopc => Role::Masks,
        _ if row.flags.contains(Flags::MATRIX) => Role::Matrix,
        _ if row.flags.contains(Flags::SHIFT64) && target.isa() == Isa::Gfx90a => Role::WideShift,
        _ => Role::Plain,
    }
}

/// Whether the result must lie clear of the sources. A scalar load that is replayed after a page
/// fault reads its base again, when part of the result may have arrived.
#[inline]
pub fn clobbers_early(inst: &Inst, target: &Target) -> bool {
    inst.op.is_early_clobber(target) || inst.op.format() == Format::Smem && target.may_replay()
}

#[inline]
pub fn writes_exec(inst: &Inst) -> bool {
    let mut results = inst.results().iter();
    inst.op.has(Flags::WRITES_EXEC)
        || results.any(|result| result.kind == Kind::Sgpr && result.value & !1 == sgpr::EXEC)
}

/// The operands that are lane masks.
pub fn masks(inst: &Inst) -> impl Iterator<Item = Operand> {
    let slots = inst.operands.iter().zip(&inst.op.row().slots);
    slots.filter(|(_, slot)| slot.ty == Type::Mask).map(|(&operand, _)| operand)
}

/// The operand that a matrix instruction adds to its product, unless that is the result itself.
pub fn addend_slot(inst: &Inst) -> Option<usize> {
    (inst.op.has(Flags::MATRIX) && !inst.op.has(Flags::READS_DESTINATION)).then_some(3)
}

/// Whether an operand that is a VGPR could as well be an AGPR.
pub fn takes_agpr(inst: &Inst, slot: usize, target: &Target) -> bool {
    let row = inst.op.row();
    let accepts = |slot: usize| row.slots[slot].accepts.contains(Accepts::AGPR);
    // The data operands of a memory instruction share the one bit that selects the file.
    let is_only_data = || {
        let data =
            (0..inst.operands.len()).filter(|&at| accepts(at) && inst.operands[at].is_vector());
        target.has(Features::UNIFIED_AGPRS) && !row.format.is_valu() && data.count() == 1
    };
    accepts(slot) && (row.flags.contains(Flags::MATRIX) || is_only_data())
}

/// The operand that must be in the same file as this one.
pub fn shares_file_with(inst: &Inst, slot: usize) -> Option<usize> {
    let addend = addend_slot(inst).filter(|&addend| inst.operands[addend].is_vector())?;
    match slot {
        0 => Some(addend),
        _ => (slot == addend).then_some(0),
    }
}

/// The most registers of a file that cost no more occupancy than `needed` of them do.
pub fn harmless(file: File, needed: u32, target: &Target) -> u32 {
    let most = match file {
        File::Scalar => {
            target.sgprs_for_waves(target.waves_with_sgprs(needed + target.extra_sgprs(true, true)))
        }
        File::Accumulator if target.has(Features::UNIFIED_AGPRS) => File::MOST_REGISTERS,
        File::Vector | File::Accumulator => target.vgprs_for_waves(target.waves_with_vgprs(needed)),
    };
    most.max(needed)
}

/// Whether a scratch instruction can do with its offset alone.
pub fn scratch_needs_no_register(target: &Target) -> bool {
    target.has(Features::ARCHITECTED_SCRATCH) || target.isa() >= Isa::Gfx1030
}
