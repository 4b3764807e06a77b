//! Processors, their features and their limits.

mod features;
mod id;
mod limits;
mod processors;

pub use features::Features;
pub(crate) use features::bit_set;
pub use processors::{Generation, Isa, PROCESSORS, Processor};

use crate::{Error, Result};

/// A setting of a target ID, such as `xnack`, numbered as in the ELF header's flags.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Setting {
    /// The processor has no such setting.
    Unsupported,
    /// The code runs either way.
    Any,
    /// The code needs it off.
    Off,
    /// The code needs it on.
    On,
}

/// A processor with the choices that change its code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    processor: &'static Processor,
    wave_size: u8,
    xnack: Setting,
    sramecc: Setting,
}

impl Target {
    /// The processor with its default wave size, and code that runs under any setting.
    pub fn new(processor: &'static Processor) -> Self {
        let has = |feature| processor.features.contains(feature);
        let setting = |feature| if has(feature) { Setting::Any } else { Setting::Unsupported };
        Self {
            processor,
            wave_size: if has(Features::WAVE32) { 32 } else { 64 },
            xnack: setting(Features::XNACK),
            sramecc: setting(Features::SRAMECC),
        }
    }

    /// The same target with waves of 32 or 64 lanes.
    pub fn with_wave_size(self, lanes: u32) -> Result<Self> {
        if lanes == 64 || lanes == 32 && self.has(Features::WAVE32) {
            return Ok(Self { wave_size: lanes as u8, ..self });
        }
        Err(Error::new(format!("{} has no waves of {lanes} lanes", self.processor.name)))
    }

    /// The processor's row.
    #[inline]
    pub fn processor(&self) -> &'static Processor {
        self.processor
    }

    /// The processor's family.
    #[inline]
    pub fn generation(&self) -> Generation {
        self.processor.generation
    }

    /// The processor's instruction set.
    #[inline]
    pub fn isa(&self) -> Isa {
        self.processor.isa
    }

    /// Whether the processor has a feature.
    #[inline]
    pub fn has(&self, feature: Features) -> bool {
        self.processor.features.contains(feature)
    }

    /// Lanes in a wave.
    #[inline]
    pub fn wave_size(&self) -> u32 {
        self.wave_size.into()
    }

    /// SGPRs in a lane mask.
    #[inline]
    pub fn mask_dwords(&self) -> u8 {
        self.wave_size / 32
    }

    /// Whether memory instructions may be replayed after a page fault.
    pub fn xnack(&self) -> Setting {
        self.xnack
    }

    /// Whether registers are error-corrected, which makes d16 loads write the whole register.
    pub fn sramecc(&self) -> Setting {
        self.sramecc
    }
}
