//! Rewrites the references to spilled webs, and adds the copies that fill and store their pieces.

use smallvec::SmallVec;

use super::file::{File, slot_of};
use super::liveness::effective_runs;
use super::pieces::{Piece, Pieces};
use super::segments::NONE;
use super::spill::{Fate, Spiller};
use crate::Target;
use crate::isa::{Inst, Kind, Op, Operand};
use crate::machine::code::{Code, VirtualRegister};
use crate::target::Features;

struct Reloader<'a> {
    spiller: &'a mut Spiller,
    target: &'a Target,
    registers: &'a mut Vec<VirtualRegister>,
    out: &'a mut Vec<Inst>,
}

/// The memory for [`Self::rewrite`].
#[derive(Default)]
pub struct Transfers {
    /// Twice the instruction for a load before it, one more for a store after it; and the piece.
    /// The next is last.
    due: Vec<(u32, u32)>,
}

impl Transfers {
    /// Applies a plan for the webs of one file. `spare` is memory for the new instructions.
    pub fn rewrite(
        &mut self,
        code: &mut Code,
        (plan, file): (&Pieces, File),
        spiller: &mut Spiller,
        target: &Target,
        spare: &mut Vec<Inst>,
    ) {
        spare.clear();
        let first_register = code.registers.len() as u32;
        let mut reloader = Reloader { spiller, target, registers: &mut code.registers, out: spare };
        for (index, piece) in (0..).zip(&plan.pieces) {
            reloader.new_register(file.of_virtuals(), piece.dwords(), piece.is_minimal);
            self.due.extend((piece.loads != 0).then_some((2 * piece.start, index)));
            self.due.extend((piece.stores != 0).then_some((2 * piece.stored_at + 1, index)));
        }
        self.due.sort_unstable_by(|a, b| b.cmp(a));
        let registers_of = |index: u32| {
            let piece = &plan.pieces[index as usize];
            (piece, Operand::new(file.of_virtuals(), first_register + index, piece.dwords()))
        };
        let mut transfer = |reloader: &mut Reloader, time: u32| {
            while let Some((_, index)) = self.due.pop_if(|due| due.0 == time) {
                let (piece, registers) = registers_of(index);
                reloader.transfer(piece, registers, time % 2 == 1);
            }
        };
        let mut references = plan.references.iter().peekable();
        for block in &mut code.blocks {
            let start = reloader.out.len() as u32;
            for at in block.insts.clone() {
                transfer(&mut reloader, 2 * at);
                let (inst, mut uses_home) = (&mut code.insts[at as usize], false);
                while let Some(reference) = references.next_if(|reference| reference.inst == at) {
                    let operand = &mut inst.operands[usize::from(reference.slot)];
                    let new = if reference.piece == NONE {
                        uses_home = true;
                        part(reloader.home(reference.web), reference.first, operand.dwords)
                    } else {
                        let (piece, registers) = registers_of(reference.piece);
                        registers.slice(reference.first - piece.first, operand.dwords)
                    };
                    *operand = Operand { modifiers: operand.modifiers, ..new };
                }
                match inst.op {
                    Op::PUndef if uses_home => reloader.undefine(inst),
                    Op::PCopy if uses_home => reloader.copy(inst),
                    _ => reloader.out.push(*inst),
                }
                transfer(&mut reloader, 2 * at + 1);
            }
            block.insts = start..reloader.out.len() as u32;
        }
        std::mem::swap(&mut code.insts, spare);
    }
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
    fn home(&self, web: u32) -> Operand {
        match self.spiller.fates[web as usize] {
            Fate::Constant(home) | Fate::Moved(home) => home,
            Fate::Stays | Fate::Chosen => Operand::NONE,
        }
    }

    fn new_register(&mut self, kind: Kind, dwords: u8, is_minimal: bool) -> Operand {
        self.registers.push(VirtualRegister { kind, dwords });
        self.spiller.is_minimal.push(is_minimal);
        Operand::new(kind, self.registers.len() as u32 - 1, dwords)
    }

    /// Fills or stores a piece.
    fn transfer(&mut self, piece: &Piece, registers: Operand, is_store: bool) {
        let mut left = u64::from(if is_store { piece.stores } else { piece.loads });
        while left != 0 {
            let first = left.trailing_zeros() as u8;
            let dwords = (left >> first).trailing_ones() as u8;
            left &= !0 << (first + dwords);
            let home = part(self.home(piece.web), first, dwords);
            let run = registers.slice(first - piece.first, dwords);
            if is_store { self.push_copy(home, run) } else { self.push_copy(run, home) }
        }
    }

    fn undefine(&mut self, inst: &Inst) {
        let home = inst.operands[0];
        for (first, dwords) in effective_runs(inst).filter(|_| home.is_virtual()) {
            self.out.push(Inst::new(Op::PUndef, &[home.slice(first, dwords)]));
        }
    }

    fn copy(&mut self, inst: &Inst) {
        let [to, from, ..] = inst.operands;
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
                let temporary = self.new_register(kind, dwords, true);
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
}
