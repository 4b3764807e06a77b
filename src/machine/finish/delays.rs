//! `s_delay_alu`, which lets another wave issue while this one awaits an ALU result.
//!
//! It is only a hint: without it the wave stalls in the pipeline, and the result is the same.

use super::dependencies::depctr;
use super::step::{Class, Step, UNITS};

const VALU: usize = 0;
const TRANS: usize = 1;
const SALU: usize = 2;
/// For each unit: the cycles until a result is ready, how many instructions back a hint can
/// reach, and the hint for the nearest.
const UNIT_FACTS: [(u32, u32, u16); 3] = [(5, 4, 1), (10, 3, 5), (2, 1, 9)];
/// The most instructions between the two that one hint serves.
const MAX_SKIP: usize = 5;

/// The last ALU instruction to write a register.
#[derive(Clone, Copy, Default)]
struct Writer {
    /// The cycle from which the result can be read.
    ready: u64,
    /// Its place among the instructions of its unit.
    serial: u32,
    unit: u8,
}

/// The pass's memory. The clock only rises, so old writers need no clearing.
#[derive(Default)]
pub struct Delays {
    writers: Vec<Writer>,
    clock: u64,
}

impl Delays {
    /// Sets [`Step::delay`] in one block, looking at no other.
    pub fn run(&mut self, steps: &mut [Step]) {
        self.writers.resize(UNITS, Writer::default());
        let (writers, mut clock) = (&mut self.writers[..UNITS], self.clock + 16);
        // Each unit finishes in order, so one hint settles all that came before.
        let (mut issued, mut settled) = ([0u32; 3], [0u32; 3]);
        let mut open: Option<usize> = None;
        for index in 0..steps.len() {
            let step = &steps[index];
            let has_prefix = step.has_prefix();
            if has_prefix || step.is(Class::EMPTY | Class::COUNTED) {
                // The skip count would have to include instructions that are not steps.
                open = None;
            }
            if step.is(Class::VMEM | Class::LDS) || step.depctr_before & depctr::VA_VDST != 0 {
                settled = issued;
            }
            clock += 1 + u64::from(has_prefix);
            if !step.is(Class::VALU | Class::SALU) {
                continue;
            }
            let (mut awaited, mut awaits) = (settled, false);
            for span in step.reads() {
                span.for_each_unit(|unit| {
                    let writer = writers[unit];
                    if writer.ready > clock && writer.serial > awaited[usize::from(writer.unit)] {
                        (awaited[usize::from(writer.unit)], awaits) = (writer.serial, true);
                    }
                });
            }
            let (mut hint, mut hints) = (0, 0);
            if awaits {
                // The scalar unit waits for vector results by itself.
                let units = if step.is(Class::VALU) { &[TRANS, VALU, SALU][..] } else { &[SALU] };
                for &unit in units {
                    let (_, reach, nearest) = UNIT_FACTS[unit];
                    let back = issued[unit] - awaited[unit];
                    if awaited[unit] != settled[unit] && back < reach && hints < 2 {
                        hint |= (nearest + back as u16) << (7 * hints);
                        hints += 1;
                    }
                }
                settled = awaited;
            }
            let unit = match step.is(Class::SALU) {
                true => SALU,
                false if step.is(Class::TRANS) => TRANS,
                false => VALU,
            };
            issued[unit] += 1;
            let ready = clock + u64::from(UNIT_FACTS[unit].0);
            let writer = Writer { ready, serial: issued[unit], unit: unit as u8 };
            for span in step.writes {
                if !span.is_empty() {
                    span.for_each_unit(|unit| writers[unit] = writer);
                }
            }
            let followed = step.depctr_after != 0;
            match open.filter(|&first| hints == 1 && index - first <= MAX_SKIP) {
                Some(first) => {
                    steps[first].delay |= hint << 7 | ((index - first) as u16) << 4;
                    open = None;
                }
                None if hints != 0 => {
                    steps[index].delay = hint;
                    open = (hints == 1).then_some(index);
                }
                None => {}
            }
            if followed {
                open = None;
            }
        }
        self.clock = clock;
    }
}
