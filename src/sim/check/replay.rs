//! With XNACK, a page fault replays a whole run of adjacent memory instructions, so the run must
//! leave its own sources alone.

use super::Hazard;
use crate::sim::dispatch::Context;
use crate::sim::registers::Registers;
use crate::sim::step::{Step, Unit};
use crate::target::{Generation, Setting};

/// LLVM looks only this far back in a run.
const LLVM_WINDOW: usize = 5;

/// The current run of scalar or of vector memory instructions.
#[derive(Default)]
pub struct Run<'p>(Vec<&'p Step>);

impl<'p> Run<'p> {
    #[inline]
    pub fn check(&mut self, step: &'p Step, cx: &Context) -> Result<(), Hazard<'p>> {
        let scalar = step.unit == Unit::Smem;
        let vector = step.unit.is_vmem() && cx.target.generation() < Generation::Gfx10;
        if !(scalar || vector) || !matches!(cx.target.xnack(), Setting::Any | Setting::On) {
            self.0.clear();
            return Ok(());
        }
        if self.0.last().is_some_and(|last| (last.unit == Unit::Smem) != scalar) {
            self.0.clear();
        }
        let window = if cx.options.mesa_rules { usize::MAX } else { LLVM_WINDOW };
        let (mut reads, mut writes) = (Registers::default(), Registers::default());
        for earlier in self.0.iter().rev().take(window) {
            (reads, writes) = (reads | earlier.reads, writes | earlier.writes);
        }
        let first = self.0.last().copied();
        // Stores before the first load are safe to replay.
        if writes.is_empty() {
            self.0.clear();
        } else if step.stores() {
            return Err(Hazard { rule: "with XNACK, a store may not follow a load".into(), first });
        } else if let Some(both) = ((reads | step.reads) & (writes | step.writes)).iter().next() {
            let rule = format!("with XNACK, a run of memory instructions reads and writes {both}");
            return Err(Hazard { rule, first });
        }
        self.0.push(step);
        Ok(())
    }
}
