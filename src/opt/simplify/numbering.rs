//! The instructions seen so far, by what they compute.
//!
//! Most values have one or two users. So an instruction is kept with its newest operand while there
//! is room, which takes no hashing and stays in the cache; the rest go to a hash table.

use std::hash::{Hash, Hasher};

use cranelift_entity::EntityRef;
use cranelift_entity::packed_option::PackedOption;
use rustc_hash::FxHasher;

use crate::ir::{Function, InstData, Opcode, Type, Value};

const USERS: usize = 2;

/// What an instruction computes.
#[derive(Clone, Copy)]
pub(super) struct Key<'a> {
    pub opcode: Opcode,
    pub ty: Type,
    pub bits: u64,
    pub operands: &'a [Value],
}

impl<'a> Key<'a> {
    #[inline]
    pub fn of(func: &'a Function, inst: Value) -> Self {
        let InstData { opcode, ty, bits, .. } = func[inst];
        Self { opcode, ty, bits, operands: func.operands(inst) }
    }

    #[inline]
    fn matches(&self, func: &Function, inst: Value) -> bool {
        let data = &func[inst];
        (data.opcode, data.ty, data.bits) == (self.opcode, self.ty, self.bits)
            && func.operands(inst).iter().eq(self.operands)
    }
}

/// Where an instruction is kept, or would be.
#[derive(Clone, Copy, Debug)]
pub(super) enum Slot {
    WithOperand(usize),
    Hashed(usize),
}

#[derive(Debug, Default)]
pub(super) struct Numbering {
    /// [`USERS`] slots for each value.
    users: Vec<PackedOption<Value>>,
    /// Open addressing, at most half full. The keys stay in the function, so a slot is one word.
    table: Vec<PackedOption<Value>>,
    used: usize,
    moving: Vec<Value>,
}

impl Numbering {
    pub fn reset(&mut self, values: usize) {
        self.users.clear();
        // What the walk makes is hashed once it outnumbers what was there.
        self.users.resize(2 * values * USERS, None.into());
        self.reset_table(values);
    }

    fn reset_table(&mut self, size: usize) {
        self.table.clear();
        self.table.resize(size.next_power_of_two().max(64), None.into());
        self.used = 0;
    }

    /// The slot that holds such an instruction, or else the empty one where it belongs.
    #[inline]
    pub fn find(&self, func: &Function, key: Key<'_>) -> Slot {
        let owner = match *key.operands {
            [x, y] if func[y].opcode != Opcode::Constant => Some(x.max(y)),
            _ => key.operands.first().copied(),
        };
        let start = owner.map_or(usize::MAX, |owner| owner.index() * USERS);
        let users = self.users.get(start..).and_then(|rest| rest.first_chunk::<USERS>());
        let fits = |user: &PackedOption<Value>| user.expand().is_none_or(|x| key.matches(func, x));
        match users.and_then(|users| users.iter().position(fits)) {
            Some(index) => Slot::WithOperand(start + index),
            None => Slot::Hashed(self.probe(func, key)),
        }
    }

    #[inline]
    fn probe(&self, func: &Function, key: Key<'_>) -> usize {
        let mut hasher = FxHasher::default();
        (key.opcode as u8, key.ty, key.bits).hash(&mut hasher);
        key.operands.iter().for_each(|operand| operand.hash(&mut hasher));
        let mask = self.table.len() - 1;
        let mut index = hasher.finish() as usize & mask;
        while self.table[index].expand().is_some_and(|other| !key.matches(func, other)) {
            index = (index + 1) & mask;
        }
        index
    }

    #[inline]
    pub fn get(&self, slot: Slot) -> Option<Value> {
        match slot {
            Slot::WithOperand(index) => self.users[index].expand(),
            Slot::Hashed(index) => self.table[index].expand(),
        }
    }

    /// Fills the slot that [`Self::find`] last gave.
    #[inline]
    pub fn set(&mut self, func: &Function, slot: Slot, inst: Value) {
        match slot {
            Slot::WithOperand(index) => self.users[index] = inst.into(),
            Slot::Hashed(index) => {
                self.used += usize::from(self.table[index].is_none());
                self.table[index] = inst.into();
                if self.used * 2 > self.table.len() {
                    self.grow(func);
                }
            }
        }
    }

    #[cold]
    fn grow(&mut self, func: &Function) {
        self.moving.extend(self.table.iter().filter_map(|slot| slot.expand()));
        self.reset_table(self.table.len() * 2);
        self.used = self.moving.len();
        while let Some(inst) = self.moving.pop() {
            let index = self.probe(func, Key::of(func, inst));
            self.table[index] = inst.into();
        }
    }
}
