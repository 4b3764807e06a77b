//! How many registers hold a value that is still needed, along the paths that a wave can take.

use rustc_hash::FxHashMap;

use crate::isa::{Decoded, Flags, Format, sgpr};
use crate::sim::registers::{FIRST_AGPR, FIRST_VGPR, REGISTERS, Registers, span};

/// The registers of each file that are live before an instruction, or that it writes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Live {
    /// Scalar registers, without `vcc` and its kin.
    pub sgprs: u32,
    /// Vector registers.
    pub vgprs: u32,
    /// Accumulation registers.
    pub agprs: u32,
}

impl Live {
    fn count(registers: Registers) -> Self {
        let within = |start, end| (registers & Registers::range(start, end)).len();
        Self {
            sgprs: within(0, sgpr::VCC as usize),
            vgprs: within(FIRST_VGPR, FIRST_AGPR),
            agprs: within(FIRST_AGPR, REGISTERS),
        }
    }
}

/// One entry for each instruction, which comes with its place in dwords.
pub fn live_registers(insts: &[(usize, Decoded)]) -> Vec<Live> {
    let jump = |&(at, Decoded { inst, dwords, .. }): &(usize, Decoded)| {
        let jumps = inst.op.has(Flags::BRANCH) && inst.op.format() == Format::Sopp;
        jumps.then(|| (at + dwords).wrapping_add_signed((inst.imm as i16).into()))
    };
    let mut at_labels: FxHashMap<usize, Registers> =
        insts.iter().filter_map(jump).map(|to| (to, Registers::NONE)).collect();
    let (mut counts, mut changed) = (vec![Live::default(); insts.len()], true);
    while std::mem::take(&mut changed) {
        let mut live = Registers::NONE;
        for (entry, count) in insts.iter().zip(&mut counts).rev() {
            let (at, decoded) = entry;
            if decoded.inst.op.has(Flags::ENDS_FLOW) {
                live = Registers::NONE;
            }
            live = jump(entry).map_or(live, |to| live | at_labels[&to]);
            let halves = || std::iter::once(&decoded.inst).chain(&decoded.second);
            let mut written = Registers::NONE;
            for &result in halves().flat_map(|inst| inst.results()) {
                live.remove(span(result));
                written.insert(span(result));
            }
            for inst in halves() {
                let kept =
                    inst.results().iter().filter(|it| it.is_vector() && inst.reads_destination());
                inst.sources().iter().chain(kept).for_each(|&source| live.insert(span(source)));
            }
            *count = Live::count(live | written);
            if let Some(known) = at_labels.get_mut(at) {
                changed |= std::mem::replace(known, live) != live;
            }
        }
    }
    counts
}
