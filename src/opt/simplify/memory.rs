//! Loads and stores in the walk: offsets, alignment, and loads whose result is at hand.

use rustc_hash::FxHashMap;

use super::Simplifier;
use crate::ir::{Access, AddressSpace, Block, Flags, FunctionKind, Immediate, Opcode, Type, Value};
use crate::opt::alias::{Place, address_index, may_write};
use crate::opt::facts::signed;

/// A load looks back over at most this many stores.
const MOST_STORES: usize = 32;

/// A value that was in memory.
#[derive(Clone, Copy, Debug)]
struct Content {
    value: Value,
    block: Block,
    /// The length of `stores` at the time.
    time: usize,
}

/// The walk passes every block between a dominator and the current one, so the stores that it has
/// seen since include all that matter, except those of a loop that it has just entered.
#[derive(Debug, Default)]
pub(super) struct Memory {
    contents: FxHashMap<(Value, i32), Content>,
    /// `None` stands for an effect on any memory.
    stores: Vec<Option<Place>>,
}

impl Memory {
    pub fn reset(&mut self) {
        self.contents.clear();
        self.stores.clear();
    }

    pub fn forget(&mut self) {
        self.stores.push(None);
    }

    fn is_unchanged(&self, place: &Place, time: usize) -> bool {
        let since = &self.stores[time..];
        since.len() <= MOST_STORES
            && since.iter().all(|store| store.is_some_and(|store| !store.may_overlap(place)))
    }
}

impl Simplifier<'_> {
    /// Improves an access in place. Returns what a load reads, if that is known.
    pub(super) fn simplify_access(&mut self, inst: Value) -> Option<Value> {
        let index = address_index(self.func[inst].opcode)?;
        let mut address = self.func.operands(inst)[index];
        let mut access: Access = self.func[inst].immediate();
        if let Some((base, bytes)) = self.constant_step(address)
            && let Ok(offset) = i32::try_from(bytes.wrapping_add(access.offset.into()))
            // The hardware finds the space of a generic address before it adds the offset.
            && (self.func[base].ty != Type::PTR_GENERIC
                || self.func[address].flags.contains(Flags::NSW))
        {
            access.in_object |= access.offset == 0 && self.func[base].ty == Type::PTR_GENERIC;
            (address, access.offset) = (base, offset);
            self.func.operands_mut(inst)[index] = base;
        }
        let known = self.facts.bounds(address).trailing_zeros().min(access.offset.trailing_zeros());
        access.align = access.align.max(known.min(15) as u8);
        self.func[inst].bits = access.to_bits();

        if self.func[inst].opcode != Opcode::Load
            || self.func.attributes.kind == FunctionKind::Shader
        {
            return None;
        }
        let (place, ty) = (Place::of(self.func, self.facts, inst)?, self.func[inst].ty);
        if let Some(bits) = self.read_constant(&place, ty) {
            return Some(self.constant(ty, bits));
        }
        let content = *self.scratch.memory.contents.get(&(address, access.offset))?;
        let held = self.func[content.value].ty;
        let fits = held == ty
            || held.bits() == ty.bits() && (held.lane_bits() | ty.lane_bits()).is_multiple_of(8);
        let fixed = access.invariant || place.space == AddressSpace::Constant;
        (fits
            && self.graph.cfg.dominates(content.block, self.block)
            && (fixed || self.scratch.memory.is_unchanged(&place, content.time)))
        .then(|| self.unary(Opcode::Bitcast, ty, content.value))
    }

    /// The two parts of a pointer plus a constant.
    #[inline]
    pub(super) fn constant_step(&self, address: Value) -> Option<(Value, i64)> {
        match (self.func[address].opcode, self.func.operands(address)) {
            (Opcode::PtrAdd, &[base, offset]) => {
                Some((base, signed(self.func[offset].ty, self.func.constant(offset)?)))
            }
            _ => None,
        }
    }

    /// A scalar in a constant variable that the host cannot reach.
    fn read_constant(&self, place: &Place, ty: Type) -> Option<u64> {
        let address =
            Some(&self.func[place.address]).filter(|data| data.opcode == Opcode::GlobalAddr)?;
        let global = &self.around.globals[address.immediate()];
        let start = usize::try_from(place.offset).ok()?;
        let readable = global.space == AddressSpace::Constant
            && !global.exported
            && global.relocations.is_empty()
            && !ty.is_vector()
            && place.bytes <= 8
            && place.end() as u64 <= global.bytes;
        let bytes = (start..start + place.bytes as usize).rev();
        let byte = |index| u64::from(global.initializer.get(index).copied().unwrap_or(0));
        readable.then(|| bytes.fold(0, |bits, index| bits << 8 | byte(index)))
    }

    /// Notes what an instruction that stays does to memory.
    pub(super) fn record_effect(&mut self, inst: Value) -> Value {
        let memory = &mut self.scratch.memory;
        if let Some(place) = Place::of(self.func, self.facts, inst) {
            let mut value = inst;
            if self.func[inst].opcode == Opcode::Store {
                memory.stores.push(Some(place));
                value = self.func.operands(inst)[0];
            }
            let content = Content { value, block: self.block, time: memory.stores.len() };
            memory.contents.insert((place.address, place.offset as i32), content);
        } else if may_write(self.func, inst) {
            memory.forget();
        }
        inst
    }
}
