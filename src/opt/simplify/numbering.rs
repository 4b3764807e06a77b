//! A hash set of instructions, keyed by what they compute.

use std::hash::{Hash, Hasher};

use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHasher;

use crate::ir::{Function, Opcode, Type, Value};

/// Open addressing, at most half full. The keys stay in the function, so a slot is one word.
#[derive(Debug, Default)]
pub(super) struct Numbering {
    slots: Vec<PackedOption<Value>>,
    used: usize,
    moving: Vec<Value>,
}

impl Numbering {
    pub fn reset(&mut self, expected: usize) {
        self.slots.clear();
        self.slots.resize((expected * 2).next_power_of_two().max(64), None.into());
        self.used = 0;
    }

    /// The slot that holds such an instruction, or else the empty one where it belongs.
    #[inline]
    pub fn find(
        &self,
        func: &Function,
        opcode: Opcode,
        ty: Type,
        bits: u64,
        operands: &[Value],
    ) -> usize {
        let mut hasher = FxHasher::default();
        (opcode as u8, ty, bits).hash(&mut hasher);
        operands.iter().for_each(|operand| operand.hash(&mut hasher));
        let mask = self.slots.len() - 1;
        let mut slot = hasher.finish() as usize & mask;
        while let Some(other) = self.get(slot) {
            let data = &func[other];
            if (data.opcode, data.ty, data.bits) == (opcode, ty, bits)
                && func.operands(other).iter().eq(operands)
            {
                break;
            }
            slot = (slot + 1) & mask;
        }
        slot
    }

    #[inline]
    pub fn get(&self, slot: usize) -> Option<Value> {
        self.slots[slot].expand()
    }

    /// Fills the slot that [`Self::find`] last gave.
    #[inline]
    pub fn set(&mut self, func: &Function, slot: usize, inst: Value) {
        self.used += usize::from(self.slots[slot].is_none());
        self.slots[slot] = inst.into();
        if self.used * 2 > self.slots.len() {
            self.grow(func);
        }
    }

    #[cold]
    fn grow(&mut self, func: &Function) {
        self.moving.extend(self.slots.iter().filter_map(|slot| slot.expand()));
        self.reset(self.slots.len());
        self.used = self.moving.len();
        while let Some(inst) = self.moving.pop() {
            let data = &func[inst];
            let slot = self.find(func, data.opcode, data.ty, data.bits, func.operands(inst));
            self.slots[slot] = inst.into();
        }
    }
}
