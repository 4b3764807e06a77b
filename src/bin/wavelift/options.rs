//! The flags that choose how to compile.

use std::path::Path;

use wavelift::{Options, Target};

use crate::files::Outcome;

#[derive(clap::Args)]
pub struct Flags {
    /// Lanes in a wave, where the processor has a choice [default: what the input asks for]
    #[arg(long, value_name = "32|64")]
    wave_size: Option<u32>,
    /// Spill rather than use more vector registers than this
    #[arg(long, value_name = "COUNT")]
    max_vgprs: Option<u32>,
    /// Spill rather than use more scalar registers than this
    #[arg(long, value_name = "COUNT")]
    max_sgprs: Option<u32>,
    /// Spill rather than let fewer waves than this share a SIMD
    #[arg(long, value_name = "COUNT")]
    min_waves: Option<u32>,
    /// Flush f32 denormals to zero, or keep them [default: what the input asks for]
    #[arg(long, value_name = "BOOL")]
    flush_denormals: Option<bool>,
    /// Add a DWARF line table
    #[arg(short = 'g', long)]
    debug_info: bool,
    /// Verify the optimiser's and the register allocator's work
    #[arg(long)]
    self_check: bool,
}

impl Flags {
    pub fn options(&self, target: &str, input: &Path) -> Outcome<Options> {
        let target: Target = target.parse()?;
        let mut options = Options::new(target);
        options.wave_size = self.wave_size;
        options.max_vgprs = self.max_vgprs;
        options.max_sgprs = self.max_sgprs;
        options.min_waves = self.min_waves;
        options.flush_denormals = self.flush_denormals;
        options.debug_info = self.debug_info.then(|| input.to_string_lossy().into_owned());
        options.self_check = self.self_check;
        Ok(options)
    }
}
