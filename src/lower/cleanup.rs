//! The last walk of lowering. It removes what selection left unused, gives merged registers and
//! labels their final names, and drops branches around a few masked instructions.
//!
//! Selection runs forwards and lowers each instruction, even one that its user then absorbs.

use super::Context;
use crate::isa::{Alias, Flags, Format, Inst, Kind, Op};

/// A masked block of up to this many instructions is run even if it has no lanes.
const MAX_UNSKIPPED: u32 = 8;

impl Context<'_> {
    pub(super) fn clean_up(&mut self) {
        self.state.live.clear();
        self.state.live.resize(self.code.registers.len(), 0);
        let mut kept = self.code.insts.len();
        self.mark_carriers();
        // The block after this one, if it is short, harmless without lanes, and falls through.
        let mut short_block_follows = false;
        for block in (0..self.code.blocks.len()).rev() {
            let (range, end) = (self.code.blocks[block].insts.clone(), kept);
            let (mut scc_is_live, mut is_harmless) = (false, true);
            for index in range.rev() {
                let mut inst = self.code.insts[index as usize];
                if inst.operands[0].kind == Kind::Label {
                    let label = &mut inst.operands[0];
                    if std::mem::take(&mut label.dwords) == 0 {
                        label.value = self.state.steps[label.value as usize].wave_entry;
                    }
                    let skips_one = label.value as usize == block + 2;
                    if inst.op == Op::SCbranchExecz && skips_one && short_block_follows {
                        continue;
                    }
                }
                if self.keep(&mut inst, &mut scc_is_live) {
                    is_harmless &= is_harmless_without_lanes(&inst);
                    kept -= 1;
                    self.code.insts[kept] = inst;
                }
            }
            self.code.blocks[block].insts = kept as u32..end as u32;
            short_block_follows = is_harmless && (end - kept) as u32 <= MAX_UNSKIPPED;
        }
        self.code.insts.drain(..kept);
        for block in &mut self.code.blocks {
            block.insts = block.insts.start - kept as u32..block.insts.end - kept as u32;
        }
    }

    /// A loop writes these after it reads them, which a backward walk would not see.
    fn mark_carriers(&mut self) {
        let carriers = std::mem::take(&mut self.state.carriers);
        for (&param, &carrier) in &carriers {
            let ty = self.func[param].ty;
            let count = if carrier.is_virtual() { 1 } else { super::values::part_count(ty) };
            for index in 0..count {
                let register = self.part(carrier, index).value;
                self.state.live[register as usize] = u32::MAX;
            }
        }
        self.state.carriers = carriers;
    }

    /// Renames an instruction's registers, and says whether anything needs it.
    #[inline]
    fn keep(&mut self, inst: &mut Inst, scc_is_live: &mut bool) -> bool {
        let flags = inst.op.row().flags;
        let dwords = |first: u8, count: u8| (u32::MAX >> (32 - count)) << first;
        let writes_scc = flags.contains(Flags::WRITES_SCC);
        let mut needed = has_effect(inst) || writes_scc && *scc_is_live;
        for result in inst.results_mut() {
            *result = self.resolve(*result);
            needed |= match result.is_virtual() {
                true => {
                    self.state.live[result.value as usize] & dwords(result.first, result.dwords)
                        != 0
                }
                false => !result.is_none(),
            };
        }
        if !needed {
            return false;
        }
        *scc_is_live = *scc_is_live && !writes_scc || flags.contains(Flags::READS_SCC);
        for source in inst.sources_mut().iter_mut().filter(|source| source.is_virtual()) {
            *source = self.resolve(*source);
            self.state.live[source.value as usize] |= dwords(source.first, source.dwords);
        }
        // What is written a piece at a time keeps all of its writers.
        for result in inst.results().iter().filter(|result| result.is_virtual()) {
            self.state.live[result.value as usize] |= dwords(result.first, result.dwords);
        }
        true
    }
}

fn control_flags() -> Flags {
    Flags::BRANCH | Flags::ENDS_FLOW | Flags::SIDE_EFFECTS
}

fn has_effect(inst: &Inst) -> bool {
    inst.op.has(Flags::STORE | Flags::ATOMIC | Flags::WRITES_EXEC | control_flags())
        || inst.alias == Alias::ORDERED
}

/// Whether running it with an empty `exec` changes nothing that matters, and takes little time.
fn is_harmless_without_lanes(inst: &Inst) -> bool {
    !inst.op.has(control_flags() | Flags::IGNORES_EXEC | Flags::MATRIX | Flags::CROSS_LANE)
        && inst.op.format() != Format::Smem
}
