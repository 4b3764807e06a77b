//! Runs of adjacent memory instructions.

use super::step::{Class, Span, Step, UNITS};
use crate::Target;
use crate::target::Generation;

/// Splits the runs that could not be replayed after a page fault.
///
/// The hardware replays a whole run, so none of its instructions may overwrite a source of any,
/// and a store may not follow a load. A run goes on across a label.
pub fn split_for_replay(steps: &mut [Step]) {
    let mut run = Class::NONE;
    let (mut read, mut written) = (Units::default(), Units::default());
    for step in steps {
        if step.is(Class::EMPTY) && !step.has_prefix() {
            continue;
        }
        let kind = [Class::SMEM, Class::VMEM].into_iter().find(|&kind| step.is(kind));
        let Some(kind) = kind else {
            run = Class::NONE;
            continue;
        };
        let mut continues = run == kind && !step.has_prefix();
        if continues && !written.is_empty() {
            let (mut read, mut written) = (read, written);
            read.add(step.reads());
            written.add(&step.writes);
            if step.is(Class::STORE) || read.meets(&written) {
                (step.nops, continues) = (1, false);
            }
        }
        if !continues {
            (run, read, written) = (kind, Units::default(), Units::default());
        }
        read.add(step.reads());
        written.add(&step.writes);
    }
}

/// A set of register units.
#[derive(Clone, Copy, Default)]
struct Units([u64; UNITS.div_ceil(64)]);

impl Units {
    fn add(&mut self, spans: &[Span]) {
        for unit in spans.iter().flat_map(|span| span.units()) {
            self.0[unit / 64] |= 1 << (unit % 64);
        }
    }

    fn is_empty(&self) -> bool {
        self.0.iter().all(|&word| word == 0)
    }

    fn meets(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).any(|(a, b)| a & b != 0)
    }
}

/// The most instructions that one `s_clause` covers on every generation.
const MAX_CLAUSE: usize = 32;

/// How many of the leading steps an `s_clause` should keep other waves out of.
pub fn clause_length(steps: &[Step], target: &Target) -> usize {
    let kinds = Class::SMEM | Class::BUFFER | Class::GLOBAL | Class::FLAT;
    let kind = |step: &Step| step.class.only(kinds | Class::IMAGE | Class::LOAD | Class::STORE);
    let first = &steps[0];
    let stores = target.generation() >= Generation::Gfx11;
    if first.is(Class::IMAGE) || !(first.is(Class::LOAD | Class::STORE) && first.is(kinds)) {
        return 1;
    }
    if first.is(Class::STORE) && !stores {
        return 1;
    }
    let joins = |step: &&Step| {
        kind(step) == kind(first)
            && step.writes[0].is_empty() == first.writes[0].is_empty()
            && !step.has_prefix()
    };
    1 + steps[1..].iter().take(MAX_CLAUSE - 1).take_while(joins).count()
}
