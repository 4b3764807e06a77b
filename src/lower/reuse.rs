//! Avoids making the same copy or constant again: within a block by remembering it, and within a
//! loop by making it before the loop.

use super::Context;
use crate::ir::Value;
use crate::isa::{Inst, Kind, Operand};

/// A result is used again within this many instructions; further on, it would hold a register for
/// too long. SGPRs are seldom short.
const VGPR_REUSE_DISTANCE: u32 = 128;
const SGPR_REUSE_DISTANCE: u32 = 512;

/// The most registers that one loop's invariant copies may hold.
const HOISTED_VGPRS: u32 = 4;
const HOISTED_SGPRS: u32 = 32;

const RECENT_BITS: u32 = 6;

/// What a result was derived from, and a tag that tells derivations apart.
type Key = (Operand, i64);

/// What the current block has just computed and may use again.
pub struct Recent {
    /// Each result, and the end of the code when it was last wanted.
    derived: [(Key, Operand, u32); 1 << RECENT_BITS],
    /// The block's first instruction.
    pub since: u32,
    /// The condition that SCC holds, and whether SCC is set where it is true.
    pub scc: Option<(Value, bool)>,
    /// Whether the block has a DPP move.
    pub moves_lanes: bool,
}

impl Default for Recent {
    fn default() -> Self {
        let derived = [((Operand::NONE, 0), Operand::NONE, 0); 1 << RECENT_BITS];
        Self { derived, since: 0, scc: None, moves_lanes: false }
    }
}

/// A place in the code: a block, and an instruction in it or its end.
type Place = (u32, u32);

/// The copies that are made before innermost loops.
#[derive(Default)]
pub struct Hoisted {
    /// In the order of their places.
    insts: Vec<(Place, Inst)>,
    /// The end of the current loop's preheader, and the loop's last step.
    open: Option<(Place, u32)>,
    /// Virtual registers below this were written before the loop.
    invariant_registers: u32,
    copies: Vec<(Key, Operand)>,
}

impl Hoisted {
    pub fn clear(&mut self) {
        self.insts.clear();
        self.open = None;
    }
}

impl Context<'_> {
    pub(super) fn forget_copies(&mut self) {
        let recent = &mut self.state.recent;
        (recent.since, recent.scc, recent.moves_lanes) =
            (self.code.insts.len() as u32, None, false);
    }

    /// `derive(from)`, unless the block has just computed that. `tag` tells derivations apart.
    pub(super) fn reusing(
        &mut self,
        from: Operand,
        tag: i64,
        derive: impl FnOnce(&mut Self) -> Operand,
    ) -> Operand {
        let key = (from.value ^ u32::from(from.first) << 20).wrapping_add((tag ^ tag >> 29) as u32);
        let index = (key.wrapping_mul(0x9e37_79b9) >> (32 - RECENT_BITS)) as usize;
        let (known_key, known, at) = self.state.recent.derived[index];
        let distance = if known.is_scalar() { SGPR_REUSE_DISTANCE } else { VGPR_REUSE_DISTANCE };
        let is_fresh = at > self.state.recent.since && self.code.insts.len() as u32 - at < distance;
        let result = if is_fresh && known_key == (from, tag) { known } else { derive(self) };
        self.state.recent.derived[index] = ((from, tag), result, self.code.insts.len() as u32);
        result
    }

    /// The location as one aligned run of registers of a kind, which must only be read.
    #[inline]
    pub(super) fn in_registers(&mut self, location: Operand, kind: Kind) -> Operand {
        if location.kind == kind && self.is_aligned(location) {
            return location;
        }
        let run = self.shared_copy(Operand { modifiers: 0, ..location }, kind);
        Operand { modifiers: location.modifiers, ..run }
    }

    fn shared_copy(&mut self, location: Operand, kind: Kind) -> Operand {
        let mut key = (location, i64::MIN + kind as i64);
        if location.dwords == 2 {
            // Equal pairs may have different locations.
            let high = self.part(location, 1);
            let words = [high.kind as i64 + 1, high.first.into(), high.value.into()];
            key =
                (self.part(location, 0), key.1 + (words[0] << 8 | words[1] << 16 | words[2] << 24));
        }
        let hoisted = self.hoisted_copy(location, kind, key);
        hoisted.unwrap_or_else(|| self.reusing(key.0, key.1, |this| this.gather(location, kind)))
    }

    /// Called at the end of each step's instructions, which may precede a loop.
    pub(super) fn watch_for_loop(&mut self) {
        let hoisted = &mut self.state.hoisted;
        if let Some(last) = self.flow.innermost_loop_at(self.position + 1) {
            let place = (self.code.blocks.len() as u32 - 1, self.code.insts.len() as u32);
            hoisted.open = Some((place, last));
            hoisted.invariant_registers = self.code.registers.len() as u32;
            hoisted.copies.clear();
        }
    }

    fn hoisted_copy(&mut self, location: Operand, kind: Kind, key: Key) -> Option<Operand> {
        let hoisted = &self.state.hoisted;
        let (place, _) = hoisted.open.filter(|&(_, last)| self.position <= last)?;
        let is_invariant = |index| match self.part(location, index) {
            Operand { kind: Kind::Literal | Kind::None, .. } => true,
            Operand { kind: Kind::VirtualSgpr, value, .. } => {
                kind != Kind::VirtualSgpr && value < hoisted.invariant_registers
            }
            _ => false,
        };
        if location.dwords > 2 || !(0..location.dwords.into()).all(is_invariant) {
            return None;
        }
        let copies = hoisted.copies.iter();
        if let Some(&(_, copy)) = copies.clone().find(|copy| copy.0 == key) {
            return Some(copy);
        }
        let held = copies.filter(|copy| copy.1.kind == kind).map(|copy| u32::from(copy.1.dwords));
        let limit = if kind == Kind::VirtualSgpr { HOISTED_SGPRS } else { HOISTED_VGPRS };
        if held.sum::<u32>() + u32::from(location.dwords) > limit {
            return None;
        }
        let start = self.code.insts.len();
        let copy = self.fresh_copy(location, kind);
        let hoisted = &mut self.state.hoisted;
        hoisted.insts.extend(self.code.insts.drain(start..).map(|inst| (place, inst)));
        hoisted.copies.push((key, copy));
        Some(copy)
    }

    /// Moves the hoisted copies into the finished code.
    pub(super) fn place_hoisted(&mut self) {
        let (hoisted, insts) = (&self.state.hoisted.insts, &mut self.code.insts);
        let Some(&(_, filler)) = hoisted.first() else { return };
        let mut end = insts.len();
        insts.resize(end + hoisted.len(), filler);
        for (earlier, &((_, at), inst)) in hoisted.iter().enumerate().rev() {
            let at = at as usize;
            insts.copy_within(at..end, at + earlier + 1);
            (insts[at + earlier], end) = (inst, at);
        }
        let (mut blocks, mut shift) = (hoisted.iter().map(|entry| entry.0.0).peekable(), 0);
        for (number, block) in (0..).zip(&mut self.code.blocks) {
            block.insts.start += shift;
            shift += std::iter::from_fn(|| blocks.next_if_eq(&number)).count() as u32;
            block.insts.end += shift;
        }
    }
}
