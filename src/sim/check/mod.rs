//! The rules that hardware does not enforce, checked along the path that each wave takes.
//!
//! Nothing here is shared with the compiler's passes that obey the same rules.

mod gcn;
mod mfma;
pub mod races;
mod rdna;
mod replay;
pub mod scalar_cache;
pub mod waits;

use super::dispatch::Context;
use super::step::Step;
use crate::isa::Op;
use crate::target::Generation;
use crate::{Error, Result};

/// A broken rule: its words, and the earlier instruction that it is about.
pub struct Hazard<'p> {
    rule: String,
    first: Option<&'p Step>,
}

/// What one wave's recent instructions forbid.
#[derive(Default)]
pub struct Hazards<'p> {
    gcn: gcn::WaitStates<'p>,
    rdna: rdna::Interlocks<'p>,
    replay: replay::Run<'p>,
}

impl<'p> Hazards<'p> {
    /// Checks the wave's next instruction, and remembers it.
    #[inline]
    pub fn check(&mut self, step: &'p Step, cx: &Context, scalar_load_pending: bool) -> Result<()> {
        let by_generation = if cx.target.generation() < Generation::Gfx10 {
            self.gcn.check(step, cx, scalar_load_pending)
        } else {
            self.rdna.check(step, cx)
        };
        // Before gfx12, LLVM takes a call or a return to cure whatever is open.
        if matches!(step.inst.op, Op::SSwappcB64 | Op::SSetpcB64)
            && !cx.options.mesa_rules
            && cx.target.generation() < Generation::Gfx12
        {
            *self = Self::default();
        }
        by_generation.and_then(|()| self.replay.check(step, cx)).map_err(|hazard| {
            let first = hazard.first.map(|first| format!(", after {}", first.describe(&cx.target)));
            Error::new(format!("hazard: {}{}", hazard.rule, first.unwrap_or_default()))
        })
    }
}
