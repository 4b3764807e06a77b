//! How many registers and how much LDS there are, and how many waves they leave room for.

use super::{Features, Generation, Isa, Setting, Target};

/// The most SGPRs, extras included, with which 10, 9, 8 and so on waves fit a SIMD.
const GFX7_SGPR_STEPS: [u32; 5] = [48, 56, 64, 72, 80];
const GFX8_SGPR_STEPS: [u32; 3] = [80, 88, 100];

impl Target {
    /// How many numbered SGPRs a function may use.
    #[inline]
    pub fn addressable_sgprs(&self) -> u32 {
        match self.generation() {
            Generation::Gfx7 => 104,
            // The fixed 96 must hold the extras as well.
            _ if self.has(Features::SGPR_INIT_BUG) => 90,
            Generation::Gfx8 | Generation::Gfx9 => 102,
            _ => 106,
        }
    }

    /// How many VGPRs an instruction can name.
    pub fn addressable_vgprs(&self) -> u32 {
        256
    }

    /// How many AGPRs an instruction can name.
    pub fn addressable_agprs(&self) -> u32 {
        if self.has(Features::AGPRS) { 256 } else { 0 }
    }

    /// SGPRs that a kernel's count must include beyond its numbered ones.
    pub fn extra_sgprs(&self, uses_vcc: bool, uses_flat_scratch: bool) -> u32 {
        let flat_scratch = uses_flat_scratch || self.has(Features::ARCHITECTED_SCRATCH);
        match self.generation() {
            Generation::Gfx7 if flat_scratch => 4,
            Generation::Gfx8 | Generation::Gfx9 if flat_scratch => 6,
            Generation::Gfx8 | Generation::Gfx9 if self.may_replay() => 4,
            _ => 2 * u32::from(uses_vcc),
        }
    }

    /// Whether the code must survive the replay of memory instructions.
    pub fn may_replay(&self) -> bool {
        matches!(self.xnack, Setting::Any | Setting::On)
    }

    /// The unit in which a kernel descriptor counts SGPRs.
    pub fn sgpr_encoding_granule(&self) -> u32 {
        8
    }

    /// The unit in which a kernel descriptor counts VGPRs.
    pub fn vgpr_encoding_granule(&self) -> u32 {
        if self.wave_size == 32 || self.has(Features::UNIFIED_AGPRS) { 8 } else { 4 }
    }

    /// The unit in which hardware hands out VGPRs.
    pub fn vgpr_granule(&self) -> u32 {
        let in_wave64 = match self.isa() {
            _ if self.has(Features::LARGE_VGPR_FILE) => 12,
            isa if isa >= Isa::Gfx1030 || self.has(Features::UNIFIED_AGPRS) => 8,
            _ => 4,
        };
        in_wave64 * 64 / self.wave_size()
    }

    /// VGPRs that the waves of one SIMD share.
    fn vgprs_per_simd(&self) -> u32 {
        let in_wave64 = match () {
            () if self.has(Features::LARGE_VGPR_FILE) => 768,
            () if self.has(Features::WAVE32) || self.has(Features::UNIFIED_AGPRS) => 512,
            () => 256,
        };
        in_wave64 * 64 / self.wave_size()
    }

    /// The count that decides occupancy, for a kernel with so many VGPRs and AGPRs.
    pub fn combined_vgprs(&self, vgprs: u32, agprs: u32) -> u32 {
        if self.has(Features::UNIFIED_AGPRS) && agprs != 0 {
            vgprs.next_multiple_of(4) + agprs
        } else {
            vgprs.max(agprs)
        }
    }

    /// The most bytes of LDS that a workgroup may have.
    pub fn lds_size(&self) -> u32 {
        if self.has_large_lds() { 160 * 1024 } else { 64 * 1024 }
    }

    /// The unit in which hardware hands out LDS, in bytes.
    pub fn lds_granule(&self) -> u32 {
        if self.has_large_lds() { 1280 } else { 512 }
    }

    fn has_large_lds(&self) -> bool {
        self.isa() == Isa::Gfx950 && !self.has(Features::GENERIC)
    }

    /// The most lanes in a workgroup.
    pub fn max_workgroup_size(&self) -> u32 {
        1024
    }

    /// SIMDs in a compute unit, which is where a workgroup runs in CU mode.
    pub fn simds_per_cu(&self) -> u32 {
        if self.has(Features::WAVE32) { 2 } else { 4 }
    }

    /// The most waves that a SIMD holds.
    pub fn max_waves(&self) -> u32 {
        match self.isa() {
            _ if self.has(Features::UNIFIED_AGPRS) => 8,
            Isa::Gfx1010 => 20,
            isa if isa >= Isa::Gfx1030 => 16,
            _ => 10,
        }
    }

    /// Waves on a SIMD if each has so many VGPRs, counted by [`Self::combined_vgprs`].
    pub fn waves_with_vgprs(&self, vgprs: u32) -> u32 {
        let granted = vgprs.max(1).next_multiple_of(self.vgpr_granule());
        (self.vgprs_per_simd() / granted).min(self.max_waves())
    }

    /// The most VGPRs that let so many waves share a SIMD; in a unified file, AGPRs included.
    pub fn vgprs_for_waves(&self, waves: u32) -> u32 {
        let share = self.vgprs_per_simd() / waves.clamp(1, self.max_waves());
        let addressable = if self.has(Features::UNIFIED_AGPRS) { 512 } else { 256 };
        (share - share % self.vgpr_granule()).min(addressable)
    }

    fn sgpr_steps(&self) -> &'static [u32] {
        match self.generation() {
            Generation::Gfx7 => &GFX7_SGPR_STEPS,
            Generation::Gfx8 | Generation::Gfx9 => &GFX8_SGPR_STEPS,
            _ => &[],
        }
    }

    /// Waves on a SIMD if each has so many SGPRs, extras included.
    pub fn waves_with_sgprs(&self, sgprs: u32) -> u32 {
        let sgprs = if self.has(Features::SGPR_INIT_BUG) { 96 } else { sgprs };
        match self.sgpr_steps().partition_point(|&step| step < sgprs) {
            0 => self.max_waves(),
            steps => (10 - steps as u32).min(self.max_waves()),
        }
    }

    /// The most numbered SGPRs that let so many waves share a SIMD, whatever the extras.
    pub fn sgprs_for_waves(&self, waves: u32) -> u32 {
        let step = self.sgpr_steps().get(10 - waves.min(self.max_waves()).min(10) as usize);
        let numbered = step.map_or(u32::MAX, |total| total - self.extra_sgprs(true, true));
        // LLVM counts gfx7's extras among the 104, and its assembler refuses more.
        let is_gfx7 = self.generation() == Generation::Gfx7;
        let extras = if is_gfx7 { self.extra_sgprs(true, true) } else { 0 };
        numbered.min(self.addressable_sgprs() - extras)
    }

    /// Waves on a SIMD if each workgroup of so many lanes has so many bytes of LDS.
    pub fn waves_with_lds(&self, bytes: u32, workgroup_size: u32) -> u32 {
        let granules = bytes.div_ceil(self.lds_granule());
        let Some(workgroups) = (self.lds_size() / self.lds_granule()).checked_div(granules) else {
            return self.max_waves();
        };
        let waves = workgroups.saturating_mul(workgroup_size.div_ceil(self.wave_size()));
        waves.div_ceil(self.simds_per_cu()).min(self.max_waves())
    }

    /// The waves that each SIMD must hold for one workgroup of so many lanes to run at all.
    pub fn min_waves(&self, workgroup_size: u32) -> u32 {
        workgroup_size.div_ceil(self.wave_size()).div_ceil(self.simds_per_cu()).max(1)
    }

    /// Waves on a SIMD under all three limits.
    pub fn occupancy(&self, vgprs: u32, sgprs: u32, lds_bytes: u32, workgroup_size: u32) -> u32 {
        let by_registers = self.waves_with_vgprs(vgprs).min(self.waves_with_sgprs(sgprs));
        by_registers.min(self.waves_with_lds(lds_bytes, workgroup_size))
    }
}
