//! Runs of adjacent memory instructions.

use super::step::{Class, Span, Step, UNITS};
use crate::Target;
use crate::target::Generation;

/// Splits the runs that could not be replayed after a page fault.
///
/// The hardware replays a whole run, so none of its instructions may overwrite a source of any,
/// and a store may not follow a load. A run goes on across a label.
pub fn split_for_replay(steps: &mut [Step]) {
    // The kind of the run, where it starts, and whether it has a result.
    let (mut run, mut start, mut loads) = (Class::NONE, 0, false);
    let mut touched = Touched::default();
    for index in 0..steps.len() {
        let step = &steps[index];
        if !step.is(Class::SMEM | Class::VMEM) {
            run = if step.is(Class::EMPTY) && !step.has_prefix() { run } else { Class::NONE };
            continue;
        }
        let kind = if step.is(Class::SMEM) { Class::SMEM } else { Class::VMEM };
        let mut continues = run == kind && !step.has_prefix();
        if continues {
            // Most runs end after one instruction, so the sets are filled in late.
            steps[start..index].iter().for_each(|earlier| touched.add(earlier));
            touched.add(step);
            start = index + 1;
            continues = !loads || !(step.is(Class::STORE) || touched.overlaps);
            steps[index].nops = u8::from(!continues);
        }
        if !continues {
            (run, start, loads, touched) = (kind, index, false, Touched::default());
        }
        loads |= !steps[index].writes[0].is_empty();
    }
}

/// The register units that a run reads and writes.
#[derive(Default)]
struct Touched {
    read: [u64; UNITS.div_ceil(64)],
    written: [u64; UNITS.div_ceil(64)],
    /// Whether any is in both sets.
    overlaps: bool,
}

impl Touched {
    fn add(&mut self, step: &Step) {
        let mut insert = |span: Span, set: &mut [u64], other: &[u64]| {
            span.for_each_unit(|unit| {
                set[unit / 64] |= 1 << (unit % 64);
                self.overlaps |= other[unit / 64] >> (unit % 64) & 1 != 0;
            });
        };
        step.reads().iter().for_each(|&span| insert(span, &mut self.read, &self.written));
        if !step.writes[0].is_empty() {
            insert(step.writes[0], &mut self.written, &self.read);
        }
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
