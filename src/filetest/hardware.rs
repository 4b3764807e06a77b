//! Repeats the runs of filetests on a GPU.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::compiled::Compiled;
use super::directives::{Configuration, Directives, Kind, Section};
use super::run::Run;
use super::{Language, load};
use crate::Result;
use crate::ir::interpret::Interpreter;
use crate::ir::{Module, Type};
use crate::runtime::Device;

/// A device, and how much has been checked on it.
pub struct Hardware {
    device: Device,
    agreed: AtomicUsize,
    skipped: AtomicUsize,
}

impl Hardware {
    /// With nothing checked yet.
    pub fn new(device: Device) -> Self {
        Self { device, agreed: 0.into(), skipped: 0.into() }
    }

    /// How many runs have agreed with the interpreter, and how many did not suit the device.
    pub fn counts(&self) -> [usize; 2] {
        [&self.agreed, &self.skipped].map(|count| count.load(Ordering::Relaxed))
    }

    /// Checks a filetest that has passed on its own targets.
    pub(super) fn check(&self, text: &str, language: Language) -> Result<()> {
        let directives = Directives::read(text, language)?;
        if !directives.has(Kind::Run) {
            return Ok(());
        }
        let configurations = self.retarget(&directives.configurations);
        for section in Section::split(text) {
            let Ok(module) = load(&section.text, language) else { continue };
            let runs = Run::read_all(&section.text, &module)?;
            for configuration in &configurations {
                let compiled = Compiled::new(&module, configuration).ok();
                for run in &runs {
                    let ran = compiled.as_ref().map_or(Ok(false), |compiled| {
                        self.run(run, &module, compiled, configuration)
                    });
                    let ran = ran.map_err(|error| configuration.blame(&run.blame(&error)))?;
                    if ran { &self.agreed } else { &self.skipped }.fetch_add(1, Ordering::Relaxed);
                }
            }
        }
        Ok(())
    }

    /// A test's wave sizes and register budgets, on the device's processor.
    fn retarget(&self, configurations: &[Configuration]) -> Vec<Configuration> {
        let own = self.device.target();
        let mut choices = Vec::from_iter(configurations.iter().map(|configuration| {
            let lanes = own.with_wave_size(configuration.target.wave_size()).unwrap_or(own);
            (lanes.wave_size(), configuration.max_vgprs, configuration.max_sgprs)
        }));
        choices.sort_unstable();
        choices.dedup();
        let configuration = |(lanes, max_vgprs, max_sgprs)| Configuration {
            name: format!("{own} wave{lanes}"),
            target: own.with_wave_size(lanes).unwrap_or(own),
            max_vgprs,
            max_sgprs,
        };
        choices.into_iter().map(configuration).collect()
    }

    /// Returns whether the run suits the device. A test may be written for another processor, and
    /// a fault could hang a GPU, so each round must first pass on the interpreter and simulator.
    fn run(
        &self,
        run: &Run,
        module: &Module,
        compiled: &Compiled,
        configuration: &Configuration,
    ) -> Result<bool> {
        let kernel = module.functions.values().filter(|func| func.name == run.kernel);
        let mut types = kernel.flat_map(|f| f.params(f.entry()).iter().map(|&p| f[p].ty));
        // HIP cannot pass a pointer to workgroup memory.
        if run.fails.is_some() || types.any(|ty| ty == Type::PTR_WORKGROUP) {
            return Ok(false);
        }
        for round in run.rounds() {
            let rehearsal = Interpreter::new(module, configuration.target)
                .and_then(|interpreter| round.reference(interpreter))
                .and_then(|reference| {
                    round.compare(&reference, &mut compiled.load(None)?, "").map(|()| reference)
                });
            let Ok(reference) = rehearsal else { return Ok(false) };
            round.compare(&reference, &mut compiled.load_on(self.device.clone())?, "the GPU")?;
        }
        Ok(true)
    }
}
