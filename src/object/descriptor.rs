//! The 64 bytes that tell the hardware how to start a kernel's waves.

use super::{Input, Inputs, Place};
use crate::Target;
use crate::target::{Features, Generation};

/// What a kernel and the functions that it calls use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Resources {
    /// One more than the highest numbered SGPR; `vcc` and its kin are not counted.
    pub sgprs: u32,
    /// One more than the highest VGPR.
    pub vgprs: u32,
    /// One more than the highest AGPR.
    pub agprs: u32,
    /// Bytes of workgroup memory, without the dynamic part.
    pub lds_bytes: u32,
    /// Bytes of scratch memory for each lane.
    pub scratch_bytes: u32,
    /// Whether the stack may outgrow `scratch_bytes`, so that the runtime must add to it.
    pub dynamic_stack: bool,
    /// SGPRs spilled to lanes.
    pub sgpr_spills: u32,
    /// VGPRs spilled to scratch memory.
    pub vgpr_spills: u32,
}

impl Resources {
    /// The same, with room for the registers that the inputs arrive in.
    #[must_use]
    pub fn covering(self, target: &Target, inputs: Inputs) -> Self {
        let (sgprs, vgprs) = (inputs.sgprs(target), inputs.vgprs(target));
        Self { sgprs: self.sgprs.max(sgprs), vgprs: self.vgprs.max(vgprs), ..self }
    }

    /// The SGPRs that a wave takes, with `vcc` and the other special registers above them.
    pub fn total_sgprs(&self, target: &Target, inputs: Inputs) -> u32 {
        self.sgprs + target.extra_sgprs(true, inputs.contains(Input::FlatScratchInit))
    }

    /// The vector registers that a wave takes.
    pub fn total_vgprs(&self, target: &Target) -> u32 {
        target.combined_vgprs(self.vgprs.max(1), self.agprs)
    }

    /// Where the AGPRs start in a unified file.
    pub(super) fn first_agpr(&self) -> u32 {
        self.vgprs.max(1).next_multiple_of(4)
    }
}

/// What floating-point instructions do with denormal numbers, numbered as in the mode register.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Denormals {
    /// Sources and results become zero.
    Flush = 0,
    /// Only results become zero.
    FlushResults = 1,
    /// Only sources become zero.
    FlushSources = 2,
    /// As IEEE 754 asks.
    #[default]
    Keep = 3,
}

/// The modes that a kernel starts in.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Modes {
    /// For `f32`.
    pub denormals_f32: Denormals,
    /// For `f16` and `f64`.
    pub denormals_f16_f64: Denormals,
    /// From gfx9, whether an `f16` or 8-bit float that overflows becomes the greatest finite one.
    pub clamp_overflow: bool,
    /// On RDNA, whether a workgroup may span both compute units of a workgroup processor.
    pub workgroup_processor: bool,
}

/// A run of bits in a [`KernelDescriptor`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DescriptorField {
    word: u8,
    shift: u8,
    width: u8,
}

const RSRC3: u8 = 11;
const RSRC1: u8 = 12;
const RSRC2: u8 = 13;
const PROPERTIES: u8 = 14;

impl DescriptorField {
    pub const LDS_BYTES: Self = Self::new(0, 0, 32);
    pub const SCRATCH_BYTES: Self = Self::new(1, 0, 32);
    pub const KERNARG_BYTES: Self = Self::new(2, 0, 32);

    pub const ACCUM_OFFSET: Self = Self::new(RSRC3, 0, 6);
    pub const SHARED_VGPRS: Self = Self::new(RSRC3, 0, 4);
    pub const THREADGROUP_SPLIT: Self = Self::new(RSRC3, 16, 1);
    /// In units of 128 bytes. gfx11 has only the low six bits.
    pub const PREFETCH_SIZE: Self = Self::new(RSRC3, 4, 8);

    pub const VGPR_GRANULES: Self = Self::new(RSRC1, 0, 6);
    pub const SGPR_GRANULES: Self = Self::new(RSRC1, 6, 4);
    /// The low byte of the mode register: the four fields that follow.
    pub const FLOAT_MODE: Self = Self::new(RSRC1, 12, 8);
    pub const ROUND_F32: Self = Self::new(RSRC1, 12, 2);
    pub const ROUND_F16_F64: Self = Self::new(RSRC1, 14, 2);
    pub const DENORMALS_F32: Self = Self::new(RSRC1, 16, 2);
    pub const DENORMALS_F16_F64: Self = Self::new(RSRC1, 18, 2);
    pub const DX10_CLAMP: Self = Self::new(RSRC1, 21, 1);
    pub const ROUND_ROBIN: Self = Self::new(RSRC1, 21, 1);
    pub const IEEE_MODE: Self = Self::new(RSRC1, 23, 1);
    pub const F16_OVERFLOW: Self = Self::new(RSRC1, 26, 1);
    pub const WORKGROUP_PROCESSOR: Self = Self::new(RSRC1, 29, 1);
    pub const MEMORY_ORDERED: Self = Self::new(RSRC1, 30, 1);
    pub const FORWARD_PROGRESS: Self = Self::new(RSRC1, 31, 1);

    pub const USER_SGPRS: Self = Self::new(RSRC2, 1, 5);
    pub const LAST_WORKITEM_AXIS: Self = Self::new(RSRC2, 11, 2);

    pub const WAVE32: Self = Self::new(PROPERTIES, 10, 1);
    pub const DYNAMIC_STACK: Self = Self::new(PROPERTIES, 11, 1);
    /// How many dwords of arguments arrive in SGPRs.
    pub const PRELOAD_LENGTH: Self = Self::new(PROPERTIES, 16, 7);
    /// The first dword of arguments that arrives in an SGPR.
    pub const PRELOAD_OFFSET: Self = Self::new(PROPERTIES, 23, 9);

    const fn new(word: u8, shift: u8, width: u8) -> Self {
        Self { word, shift, width }
    }

    /// The bit that asks for a scalar input.
    pub(super) const fn enabling(input: Input) -> Self {
        let number = input as u8;
        match input {
            Input::ScratchWaveOffset => Self::new(RSRC2, 0, 1),
            _ if number < Input::WorkgroupIdX as u8 => Self::new(PROPERTIES, number, 1),
            _ => Self::new(RSRC2, 7 + number - Input::WorkgroupIdX as u8, 1),
        }
    }

    /// The bit that turns on one of the seven arithmetic exceptions.
    pub(super) const fn exception(number: u8) -> Self {
        Self::new(RSRC2, 24 + number, 1)
    }

    /// The largest value that it holds.
    pub(super) const fn max(self) -> u32 {
        u32::MAX >> (32 - self.width)
    }
}

use DescriptorField as F;

const SCALAR_INPUTS: &[Input] = Input::ALL.split_at(Input::WorkitemIdX as usize).0;

/// A kernel descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct KernelDescriptor([u32; 16]);

impl KernelDescriptor {
    /// Its size and alignment in bytes.
    pub const SIZE: usize = 64;
    /// Where [`Self::entry_offset`] is stored.
    pub(super) const ENTRY_FIELD: u32 = 16;

    /// The descriptor of a kernel. Its entry offset is filled in when the object is linked.
    pub fn new(target: &Target, resources: &Resources, inputs: Inputs, modes: Modes) -> Self {
        let resources = resources.covering(target, inputs);
        let mut descriptor = Self::with_modes(target, modes);
        descriptor.set(F::LDS_BYTES, resources.lds_bytes);
        descriptor.set(F::SCRATCH_BYTES, resources.scratch_bytes);
        descriptor.set(F::DYNAMIC_STACK, resources.dynamic_stack.into());
        let sgprs = resources.total_sgprs(target, inputs);
        descriptor.set_registers(target, sgprs, resources.total_vgprs(target));
        if target.has(Features::UNIFIED_AGPRS) {
            descriptor.set(F::ACCUM_OFFSET, resources.first_agpr() / 4 - 1);
        }
        for &input in SCALAR_INPUTS {
            descriptor.set(F::enabling(input), inputs.contains(input).into());
        }
        let has_stack = resources.scratch_bytes != 0 || resources.dynamic_stack;
        if has_stack && target.has(Features::ARCHITECTED_SCRATCH) {
            descriptor.set(F::enabling(Input::ScratchWaveOffset), 1);
        }
        descriptor.set(F::USER_SGPRS, inputs.user_sgprs(target));
        descriptor.set(F::LAST_WORKITEM_AXIS, inputs.last_workitem_axis());
        descriptor
    }

    pub(super) fn with_modes(target: &Target, modes: Modes) -> Self {
        let mut descriptor = Self::default();
        descriptor.set(F::DENORMALS_F32, modes.denormals_f32 as u32);
        descriptor.set(F::DENORMALS_F16_F64, modes.denormals_f16_f64 as u32);
        if target.generation() >= Generation::Gfx9 {
            descriptor.set(F::F16_OVERFLOW, modes.clamp_overflow.into());
        }
        if target.generation() < Generation::Gfx12 {
            descriptor.set(F::DX10_CLAMP, 1);
            descriptor.set(F::IEEE_MODE, 1);
        }
        if target.has(Features::WAVE32) {
            descriptor.set(F::WAVE32, (target.wave_size() == 32).into());
            descriptor.set(F::WORKGROUP_PROCESSOR, modes.workgroup_processor.into());
            // Counted waits rely on loads returning in order.
            descriptor.set(F::MEMORY_ORDERED, 1);
            descriptor.set(F::FORWARD_PROGRESS, 1);
        }
        descriptor
    }

    pub(super) fn set_registers(&mut self, target: &Target, sgprs: u32, vgprs: u32) {
        self.set(F::VGPR_GRANULES, vgprs.max(1).div_ceil(self.vgpr_granule(target)) - 1);
        if target.generation() < Generation::Gfx10 {
            // These processors only start a wave properly with this many.
            let sgprs = if target.has(Features::SGPR_INIT_BUG) { 96 } else { sgprs.max(1) };
            self.set(F::SGPR_GRANULES, sgprs.div_ceil(target.sgpr_encoding_granule()) - 1);
        }
    }

    fn vgpr_granule(&self, target: &Target) -> u32 {
        if target.has(Features::UNIFIED_AGPRS) || self.wave_size() == 32 { 8 } else { 4 }
    }

    /// Reads one as it is stored.
    pub fn from_bytes(bytes: &[u8; Self::SIZE]) -> Self {
        Self(std::array::from_fn(|word| u32::from_le_bytes(bytes.as_chunks().0[word])))
    }

    /// The bytes that are stored.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes.copy_from_slice(self.0.map(u32::to_le_bytes).as_flattened());
        bytes
    }

    /// The value of a field.
    #[inline]
    pub fn get(&self, field: DescriptorField) -> u32 {
        self.0[usize::from(field.word)] >> field.shift & field.max()
    }

    /// Changes a field.
    #[inline]
    pub fn set(&mut self, field: DescriptorField, value: u32) {
        let word = &mut self.0[usize::from(field.word)];
        *word = *word & !(field.max() << field.shift) | (value & field.max()) << field.shift;
    }

    /// The distance in bytes from the descriptor to the first instruction.
    pub fn entry_offset(&self) -> i64 {
        i64::from(self.0[4]) | i64::from(self.0[5]) << 32
    }

    /// Lanes in a wave.
    pub fn wave_size(&self) -> u32 {
        64 >> self.get(F::WAVE32)
    }

    /// The vector registers that a wave is given: in a unified file, VGPRs and AGPRs together.
    pub fn vgprs(&self, target: &Target) -> u32 {
        (self.get(F::VGPR_GRANULES) + 1) * self.vgpr_granule(target)
    }

    /// Where the AGPRs start, if the file is unified.
    pub fn first_agpr(&self, target: &Target) -> Option<u32> {
        target.has(Features::UNIFIED_AGPRS).then(|| (self.get(F::ACCUM_OFFSET) + 1) * 4)
    }

    /// The SGPRs that a wave is given, `vcc` and its kin included; `None` where it has them all.
    pub fn sgprs(&self, target: &Target) -> Option<u32> {
        let sgprs = (self.get(F::SGPR_GRANULES) + 1) * target.sgpr_encoding_granule();
        (target.generation() < Generation::Gfx10).then_some(sgprs)
    }

    /// The inputs that it asks for.
    pub fn inputs(&self) -> Inputs {
        let scalars = SCALAR_INPUTS.iter().filter(|&&input| self.get(F::enabling(input)) != 0);
        let axes = self.get(F::LAST_WORKITEM_AXIS) as usize;
        scalars.chain([Input::WorkitemIdY, Input::WorkitemIdZ].iter().take(axes)).copied().collect()
    }

    /// Where an input arrives, given the count of user SGPRs that the descriptor declares.
    pub fn place(&self, target: &Target, input: Input) -> Option<Place> {
        self.inputs().place_after(target, self.get(F::USER_SGPRS), input)
    }
}
