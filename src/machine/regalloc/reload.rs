//! Rewrites the references to spilled webs. Each instruction gets short-lived registers, filled
//! just before it and stored just after it, so all of that runs under the instruction's own `exec`.

use smallvec::SmallVec;

use super::facts;
use super::file::{File, slot_of};
use super::liveness::effective_runs;
use super::spill::{Fate, Spiller};
use super::webs::Webs;
use crate::Target;
use crate::isa::{Flags, Inst, Kind, Op, Operand};
use crate::machine::code::{Code, VirtualRegister};
use crate::target::Features;

struct Reloader<'a> {
    webs: &'a Webs,
    spiller: &'a mut Spiller,
    target: &'a Target,
    registers: &'a mut Vec<VirtualRegister>,
    out: &'a mut Vec<Inst>,
}

/// Applies the spiller's choices. `spare` is memory for the new instructions.
pub fn rewrite(
    code: &mut Code,
    webs: &Webs,
    spiller: &mut Spiller,
    target: &Target,
    spare: &mut Vec<Inst>,
) {
    spare.clear();
    let mut reloader =
        Reloader { webs, spiller, target, registers: &mut code.registers, out: spare };
    for block in &mut code.blocks {
        let start = reloader.out.len() as u32;
        for inst in &code.insts[block.insts.start as usize..block.insts.end as usize] {
            let homes = inst.operands.map(|operand| reloader.home(operand));
            match inst.op {
                _ if homes == [None; 6] => reloader.out.push(*inst),
                Op::PUndef => reloader.undefine(inst, homes[0]),
                Op::PCopy => reloader.copy(inst, homes[0], homes[1]),
                _ => reloader.surround(*inst, homes),
            }
        }
        block.insts = start..reloader.out.len() as u32;
    }
    std::mem::swap(&mut code.insts, spare);
}

/// Part of a copy's source. A constant for a pair is sign-extended.
pub fn part(source: Operand, first: u8, dwords: u8) -> Operand {
    match source.kind {
        Kind::Literal if first != 0 => Operand::literal((source.value as i32 >> 31) as u32),
        Kind::Literal | Kind::Inline => source,
        _ => source.slice(first, dwords),
    }
}

impl Reloader<'_> {
    /// Where an operand's value is, if it was spilled.
    fn home(&self, operand: Operand) -> Option<Operand> {
        let (web, first) = operand.is_virtual().then(|| self.webs.locate(operand))??;
        match self.spiller.fates[web] {
            Fate::Constant(home) | Fate::Moved(home) => {
                Some(part(home, first as u8, operand.dwords))
            }
            Fate::Stays | Fate::Chosen => None,
        }
    }

    fn temporary(&mut self, kind: Kind, dwords: u8) -> Operand {
        self.registers.push(VirtualRegister { kind, dwords });
        self.spiller.is_temporary.push(true);
        Operand::new(kind, self.registers.len() as u32 - 1, dwords)
    }

    fn undefine(&mut self, inst: &Inst, home: Option<Operand>) {
        if let Some(home) = home.filter(|home| home.is_virtual()) {
            for (first, dwords) in effective_runs(inst) {
                self.out.push(Inst::new(Op::PUndef, &[home.slice(first, dwords)]));
            }
        }
    }

    fn copy(&mut self, inst: &Inst, to_home: Option<Operand>, from_home: Option<Operand>) {
        let [old_to, old_from, ..] = inst.operands;
        let (to, from) = (to_home.unwrap_or(old_to), from_home.unwrap_or(old_from));
        if to.is_constant() || to == from {
            return;
        }
        // Where the two sides may overlap, dwords must be read before they are overwritten.
        let mut runs: SmallVec<[(u8, u8); 4]> = effective_runs(inst).collect();
        let downwards = to.kind == from.kind && (to.value, to.first) > (from.value, from.first);
        let between = self.go_between(to, from);
        if between.is_some() {
            let singles = runs.iter().flat_map(|&(first, dwords)| first..first + dwords);
            runs = singles.map(|dword| (dword, 1)).collect();
        }
        if downwards {
            runs.reverse();
        }
        for (first, dwords) in runs {
            let mut from = part(from, first, dwords);
            if let Some(kind) = between {
                let temporary = self.temporary(kind, dwords);
                self.push_copy(temporary, from);
                from = temporary;
            }
            self.push_copy(to.slice(first, dwords), from);
        }
    }

    /// The kind of register that a copy must pass through, if no instruction does it at once.
    fn go_between(&self, to: Operand, from: Operand) -> Option<Kind> {
        let is_ordinary =
            |operand: Operand| operand.is_virtual() || File::of_allocatable(operand).is_some();
        let is_scalar_register = |operand: Operand| operand.is_scalar() && is_ordinary(operand);
        let is_vector_register = |operand: Operand| operand.is_vector() && is_ordinary(operand);
        let is_lane = |operand: Operand| operand.is_scalar() && slot_of(operand).is_some();
        if is_lane(to) && !is_scalar_register(from) || is_lane(from) && !is_scalar_register(to) {
            return Some(Kind::VirtualSgpr);
        }
        let is_scratch = |operand: Operand| operand.is_vector() && slot_of(operand).is_some();
        let needs_vgpr = is_scratch(to) && !is_vector_register(from)
            || to.kind == Kind::VirtualAgpr
                && from.is_constant()
                && self.target.has(Features::UNIFIED_AGPRS);
        needs_vgpr.then_some(Kind::VirtualVgpr)
    }

    fn push_copy(&mut self, to: Operand, from: Operand) {
        self.out.push(Inst::new(Op::PCopy, &[to, from]));
    }

    fn surround(&mut self, mut inst: Inst, mut homes: [Option<Operand>; 6]) {
        self.use_accumulators_in_place(&mut inst, &mut homes);
        let original = inst;
        let results = inst.results().len();
        let mut loaded = [0; 6];
        for slot in 0..homes.len() {
            let Some(home) = homes[slot] else { continue };
            // Operands that start at one dword must stay together: an atomic's data and result, or
            // a scalar that takes the constant bus once. A matrix addend stays apart, to become the result.
            let place = self.webs.locate(original.operands[slot]);
            let is_with = |other: &usize| {
                homes[*other].is_some()
                    && !original.op.has(Flags::MATRIX)
                    && self.webs.locate(original.operands[*other]) == place
            };
            let leader = (0..slot).find(is_with).unwrap_or(slot);
            let operand = original.operands[slot];
            let whole = if leader == slot {
                let widths =
                    (slot..homes.len()).filter(is_with).map(|at| original.operands[at].dwords);
                let dwords = widths.max().unwrap_or(operand.dwords);
                self.temporary(operand.kind, dwords)
            } else {
                inst.operands[leader]
            };
            let temporary = Operand { dwords: operand.dwords, modifiers: 0, ..whole };
            inst.operands[slot] = Operand { modifiers: operand.modifiers, ..temporary };
            if (slot >= results || original.reads_destination()) && loaded[leader] < operand.dwords
            {
                loaded[leader] = operand.dwords;
                self.push_copy(temporary, home);
            }
        }
        self.out.push(inst);
        for (&result, home) in inst.results().iter().zip(homes) {
            if let Some(home) = home {
                self.push_copy(home, Operand { modifiers: 0, ..result });
            }
        }
    }

    fn use_accumulators_in_place(&self, inst: &mut Inst, homes: &mut [Option<Operand>; 6]) {
        let original = *inst;
        let is_accumulator =
            |home: Option<Operand>| home.is_some_and(|at| at.kind == Kind::VirtualAgpr);
        // One bit says whether both a matrix result and its addend are AGPRs.
        let partner = |slot| facts::shares_file_with(&original, slot);
        let in_place: [bool; 6] = std::array::from_fn(|slot| {
            is_accumulator(homes[slot])
                && facts::takes_agpr(&original, slot, self.target)
                && partner(slot).is_none_or(|other| is_accumulator(homes[other]))
        });
        for slot in (0..homes.len()).filter(|&slot| in_place[slot]) {
            if let Some(home) = homes[slot].take() {
                inst.operands[slot] =
                    Operand { modifiers: original.operands[slot].modifiers, ..home };
            }
        }
    }
}
