//! A kernel descriptor as the `.amdhsa_*` directives of assembly text, in both directions.

use std::fmt::{self, Write};

use super::{DescriptorField as F, Input, KernelDescriptor, Modes};
use crate::target::{Features, Generation};
use crate::{Error, Result, Target};

const PREFIX: &str = ".amdhsa_";

/// What a directive sets.
#[derive(Clone, Copy)]
enum Sets {
    Field(F),
    Vgprs,
    Sgprs,
    FirstAgpr,
    ReserveVcc,
    ReserveFlatScratch,
    ReserveXnackMask,
}

/// Whether a target has a directive.
type Exists = fn(&Target) -> bool;

const ALWAYS: Exists = |_| true;
const ARCHITECTED: Exists = |target| target.has(Features::ARCHITECTED_SCRATCH);
const PROLOGUE: Exists = |target| !target.has(Features::ARCHITECTED_SCRATCH);
const UNIFIED: Exists = |target| target.has(Features::UNIFIED_AGPRS);
const RDNA: Exists = |target| target.has(Features::WAVE32);
const FROM_GFX8: Exists = |target| target.generation() >= Generation::Gfx8;
const FROM_GFX9: Exists = |target| target.generation() >= Generation::Gfx9;
const FROM_GFX11: Exists = |target| target.generation() >= Generation::Gfx11;
const FROM_GFX12: Exists = |target| target.generation() >= Generation::Gfx12;
const BEFORE_GFX12: Exists = |target| target.generation() < Generation::Gfx12;
const GFX10_AND_11: Exists = |target| RDNA(target) && BEFORE_GFX12(target);

const fn input(input: Input) -> Sets {
    Sets::Field(F::enabling(input))
}

const DIRECTIVES: &[(&str, Sets, Exists)] = &[
    ("group_segment_fixed_size", Sets::Field(F::LDS_BYTES), ALWAYS),
    ("private_segment_fixed_size", Sets::Field(F::SCRATCH_BYTES), ALWAYS),
    ("kernarg_size", Sets::Field(F::KERNARG_BYTES), ALWAYS),
    ("user_sgpr_count", Sets::Field(F::USER_SGPRS), ALWAYS),
    ("user_sgpr_private_segment_buffer", input(Input::ScratchBuffer), PROLOGUE),
    ("user_sgpr_dispatch_ptr", input(Input::DispatchPointer), ALWAYS),
    ("user_sgpr_queue_ptr", input(Input::QueuePointer), ALWAYS),
    ("user_sgpr_kernarg_segment_ptr", input(Input::KernargPointer), ALWAYS),
    ("user_sgpr_dispatch_id", input(Input::DispatchId), ALWAYS),
    ("user_sgpr_flat_scratch_init", input(Input::FlatScratchInit), PROLOGUE),
    ("user_sgpr_kernarg_preload_length", Sets::Field(F::PRELOAD_LENGTH), UNIFIED),
    ("user_sgpr_kernarg_preload_offset", Sets::Field(F::PRELOAD_OFFSET), UNIFIED),
    ("user_sgpr_private_segment_size", input(Input::ScratchSize), ALWAYS),
    ("wavefront_size32", Sets::Field(F::WAVE32), RDNA),
    ("uses_dynamic_stack", Sets::Field(F::DYNAMIC_STACK), ALWAYS),
    ("enable_private_segment", input(Input::ScratchWaveOffset), ARCHITECTED),
    ("system_sgpr_private_segment_wavefront_offset", input(Input::ScratchWaveOffset), PROLOGUE),
    ("system_sgpr_workgroup_id_x", input(Input::WorkgroupIdX), ALWAYS),
    ("system_sgpr_workgroup_id_y", input(Input::WorkgroupIdY), ALWAYS),
    ("system_sgpr_workgroup_id_z", input(Input::WorkgroupIdZ), ALWAYS),
    ("system_sgpr_workgroup_info", input(Input::WorkgroupInfo), ALWAYS),
    ("system_vgpr_workitem_id", Sets::Field(F::LAST_WORKITEM_AXIS), ALWAYS),
    ("next_free_vgpr", Sets::Vgprs, ALWAYS),
    ("next_free_sgpr", Sets::Sgprs, ALWAYS),
    ("accum_offset", Sets::FirstAgpr, UNIFIED),
    ("reserve_vcc", Sets::ReserveVcc, ALWAYS),
    ("reserve_flat_scratch", Sets::ReserveFlatScratch, PROLOGUE),
    ("reserve_xnack_mask", Sets::ReserveXnackMask, FROM_GFX8),
    ("float_round_mode_32", Sets::Field(F::ROUND_F32), ALWAYS),
    ("float_round_mode_16_64", Sets::Field(F::ROUND_F16_F64), ALWAYS),
    ("float_denorm_mode_32", Sets::Field(F::DENORMALS_F32), ALWAYS),
    ("float_denorm_mode_16_64", Sets::Field(F::DENORMALS_F16_F64), ALWAYS),
    ("dx10_clamp", Sets::Field(F::DX10_CLAMP), BEFORE_GFX12),
    ("ieee_mode", Sets::Field(F::IEEE_MODE), BEFORE_GFX12),
    ("fp16_overflow", Sets::Field(F::F16_OVERFLOW), FROM_GFX9),
    ("tg_split", Sets::Field(F::THREADGROUP_SPLIT), UNIFIED),
    ("workgroup_processor_mode", Sets::Field(F::WORKGROUP_PROCESSOR), RDNA),
    ("memory_ordered", Sets::Field(F::MEMORY_ORDERED), RDNA),
    ("forward_progress", Sets::Field(F::FORWARD_PROGRESS), RDNA),
    ("shared_vgpr_count", Sets::Field(F::SHARED_VGPRS), GFX10_AND_11),
    ("inst_pref_size", Sets::Field(F::PREFETCH_SIZE), FROM_GFX11),
    ("round_robin_scheduling", Sets::Field(F::ROUND_ROBIN), FROM_GFX12),
    ("exception_fp_ieee_invalid_op", Sets::Field(F::exception(0)), ALWAYS),
    ("exception_fp_denorm_src", Sets::Field(F::exception(1)), ALWAYS),
    ("exception_fp_ieee_div_zero", Sets::Field(F::exception(2)), ALWAYS),
    ("exception_fp_ieee_overflow", Sets::Field(F::exception(3)), ALWAYS),
    ("exception_fp_ieee_underflow", Sets::Field(F::exception(4)), ALWAYS),
    ("exception_fp_ieee_inexact", Sets::Field(F::exception(5)), ALWAYS),
    ("exception_int_div_zero", Sets::Field(F::exception(6)), ALWAYS),
];

/// The largest value of [`F::PREFETCH_SIZE`].
pub(super) fn max_prefetch_size(target: &Target) -> u32 {
    match target.generation() {
        Generation::Gfx12 => 255,
        Generation::Gfx11 => 63,
        _ => 0,
    }
}

/// Builds a descriptor from the directives between `.amdhsa_kernel` and `.end_amdhsa_kernel`.
#[derive(Clone, Debug)]
pub struct Directives {
    target: Target,
    descriptor: KernelDescriptor,
    /// A bit for each row of the table that has been given.
    given: u64,
    user_sgprs: Option<u32>,
    sgprs: Option<u32>,
    vgprs: Option<u32>,
    first_agpr: Option<u32>,
    vcc: bool,
    flat_scratch: bool,
}

impl Directives {
    /// Starts from the values that LLVM's assembler gives to directives that are left out.
    pub fn new(target: &Target) -> Self {
        let modes = Modes { workgroup_processor: true, ..Modes::default() };
        let mut descriptor = KernelDescriptor::with_modes(target, modes);
        descriptor.set(F::DENORMALS_F32, 0);
        descriptor.set(F::enabling(Input::WorkgroupIdX), 1);
        Self {
            target: *target,
            descriptor,
            given: 0,
            user_sgprs: None,
            sgprs: None,
            vgprs: None,
            first_agpr: None,
            vcc: true,
            flat_scratch: true,
        }
    }

    /// Applies one directive, such as `.amdhsa_kernarg_size`.
    pub fn set(&mut self, directive: &str, value: i64) -> Result<()> {
        let target = &self.target;
        let name = directive.strip_prefix(PREFIX);
        let Some(row) = DIRECTIVES.iter().position(|row| Some(row.0) == name) else {
            return Err(Error::new(format!("`{directive}` is not a kernel directive")));
        };
        let (_, sets, exists) = DIRECTIVES[row];
        if !exists(target) {
            return Err(Error::new(format!("{target} has no `{directive}`")));
        }
        if self.given >> row & 1 != 0 {
            return Err(Error::new(format!("`{directive}` is given twice")));
        }
        self.given |= 1 << row;
        let max = match sets {
            Sets::Field(F::PREFETCH_SIZE) => max_prefetch_size(target),
            Sets::Field(field) => field.max(),
            Sets::Vgprs if UNIFIED(target) => 512,
            Sets::Vgprs | Sets::FirstAgpr => 256,
            Sets::Sgprs if target.has(Features::SGPR_INIT_BUG) => 96,
            Sets::Sgprs => target.addressable_sgprs(),
            Sets::ReserveVcc | Sets::ReserveFlatScratch | Sets::ReserveXnackMask => 1,
        };
        let Some(value) = u32::try_from(value).ok().filter(|&value| value <= max) else {
            return Err(Error::new(format!("`{directive}` takes 0 to {max}, not {value}")));
        };
        match sets {
            Sets::Field(F::USER_SGPRS) => self.user_sgprs = Some(value),
            Sets::Field(field) => self.descriptor.set(field, value),
            Sets::Vgprs => self.vgprs = Some(value),
            Sets::Sgprs => self.sgprs = Some(value),
            Sets::FirstAgpr => self.first_agpr = Some(value),
            Sets::ReserveVcc => self.vcc = value != 0,
            Sets::ReserveFlatScratch => self.flat_scratch = value != 0,
            Sets::ReserveXnackMask => {
                if (value != 0) != target.may_replay() {
                    return Err(Error::new(format!("`{directive}` disagrees with {target}")));
                }
            }
        }
        Ok(())
    }

    /// The descriptor, if the directives are complete and agree.
    pub fn finish(self) -> Result<KernelDescriptor> {
        let Self { target, mut descriptor, .. } = self;
        let required = |value: Option<u32>, name| {
            value.ok_or_else(|| Error::new(format!("the kernel needs `{PREFIX}{name}`")))
        };
        let vgprs = required(self.vgprs, "next_free_vgpr")?;
        let sgprs = required(self.sgprs, "next_free_sgpr")?;
        let extra = target.extra_sgprs(self.vcc, self.flat_scratch);
        descriptor.set_registers(&target, sgprs + extra, vgprs);
        if UNIFIED(&target) {
            let first = required(self.first_agpr, "accum_offset")?;
            let last = vgprs.max(1).next_multiple_of(4);
            if first == 0 || first % 4 != 0 || first > last {
                let message = format!("`{PREFIX}accum_offset` takes a multiple of 4, 4 to {last}");
                return Err(Error::new(message));
            }
            descriptor.set(F::ACCUM_OFFSET, first / 4 - 1);
        }
        let needed =
            descriptor.inputs().unpadded_user_sgprs(&target) + descriptor.get(F::PRELOAD_LENGTH);
        let user_sgprs = self.user_sgprs.unwrap_or(needed);
        if user_sgprs < needed || user_sgprs > 16 {
            let message = format!(
                "the kernel declares {user_sgprs} user SGPRs; it uses {needed}, and the limit is 16"
            );
            return Err(Error::new(message));
        }
        descriptor.set(F::USER_SGPRS, user_sgprs);
        Ok(descriptor)
    }
}

impl KernelDescriptor {
    /// Writes the directives that rebuild it, one to a line, but for those that change nothing.
    /// Register counts come out rounded up to their granules.
    pub fn write_directives(&self, target: &Target, out: &mut impl Write) -> fmt::Result {
        let default = Directives::new(target).descriptor;
        let flat_scratch = self.inputs().contains(Input::FlatScratchInit);
        let addressable = target.addressable_sgprs();
        let extra = target.extra_sgprs(true, flat_scratch);
        for &(name, sets, _) in DIRECTIVES.iter().filter(|row| row.2(target)) {
            let value = match sets {
                Sets::Field(F::WAVE32) => self.get(F::WAVE32),
                Sets::Field(field) if self.get(field) != default.get(field) => self.get(field),
                Sets::Vgprs => self.vgprs(target),
                Sets::Sgprs => self
                    .sgprs(target)
                    .map_or(addressable, |n| addressable.min(n.saturating_sub(extra))),
                Sets::FirstAgpr => self.first_agpr(target).unwrap_or_default(),
                Sets::ReserveFlatScratch => flat_scratch.into(),
                _ => continue,
            };
            writeln!(out, "\t\t{PREFIX}{name} {value}")?;
        }
        Ok(())
    }
}
