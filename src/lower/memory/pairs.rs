//! LDS instructions that move two elements, each at its own offset from one register.
//!
//! Two loads happen in the place of the first, and two stores in the place of the second.

use smallvec::SmallVec;

use super::super::Context;
use super::model::{Role, is_plain};
use super::{Address, Width, rules};
use crate::ir::{Access, AddressSpace, Opcode, Traits, Value};
use crate::isa::{Inst, Operand};

/// How many instructions are searched for an access's partner.
const WINDOW: usize = 48;

/// The pairs whose second access has not been reached, as (second, first).
pub type Pairs = SmallVec<[(Value, Value); 8]>;

/// How two offsets fit an instruction.
#[derive(Clone, Copy)]
struct Fit {
    /// What must be added to the register.
    rest: i64,
    fields: [i64; 2],
    by_64: bool,
}

impl Fit {
    /// What is added to the register is round, so that neighbouring pairs share the addition.
    fn of(offsets: [i64; 2], size: i64) -> Option<Self> {
        let least = offsets[0].min(offsets[1]);
        let attempt = |(by_64, rest): (bool, i64)| {
            let unit = if by_64 { 64 * size } else { size };
            let fits = |offset: &i64| (offset - rest) % unit == 0;
            let fields = offsets.map(|offset| (offset - rest) / unit);
            (offsets.iter().all(fits) && fields.iter().all(|field| (0..256).contains(field)))
                .then_some(Self { rest, fields, by_64 })
        };
        let page = least - least.rem_euclid(256 * size);
        [(false, 0), (true, 0), (false, page), (true, least.rem_euclid(64 * size))]
            .into_iter()
            .find_map(attempt)
    }
}

/// A plain load or store.
#[derive(Clone, Copy)]
struct Element {
    pointer: Value,
    access: Access,
    bytes: u32,
    is_store: bool,
}

impl Element {
    fn can_pair(&self) -> bool {
        matches!(self.bytes, 4 | 8) && 1 << self.access.align >= self.bytes
    }

    fn is_apart_from(&self, other: &Self) -> bool {
        let distance = i64::from(other.access.offset) - i64::from(self.access.offset);
        let objects = [self.access.object, other.access.object];
        self.pointer == other.pointer
            && (distance >= self.bytes.into() || -distance >= other.bytes.into())
            || objects[0] != objects[1] && !objects.contains(&0)
    }
}

impl Context<'_> {
    /// A load's result, if it is one of a pair.
    pub(super) fn load_in_pair(&mut self, inst: Value, address: Address) -> Option<Operand> {
        if self.take_first_of(inst).is_some() {
            return Some(self.location(inst));
        }
        let partner = self.find_partner(inst, address)?;
        let both = self.emit_pair([inst, partner], address, &[])?;
        let dwords = both.dwords / 2;
        self.define(partner, both.slice(dwords, dwords));
        Some(both.slice(0, dwords))
    }

    /// Deals with a store, if it is one of a pair.
    pub(super) fn store_in_pair(&mut self, inst: Value, address: Address) -> Option<()> {
        let Some(first) = self.take_first_of(inst) else {
            return self.find_partner(inst, address).map(drop);
        };
        let data = [inst, first].map(|store| self.location(self.func.operands(store)[0]));
        self.emit_pair([inst, first], address, &data).map(drop)
    }

    /// An access that is aligned only to half its width, as two neighbouring elements.
    pub(super) fn access_halves(
        &mut self,
        address: Address,
        width: Width,
        data: &[Operand],
    ) -> Option<Inst> {
        let size = width.bytes() / 2;
        let exact = Fit { rest: address.offset, fields: [0, 1], by_64: false };
        let fit = Fit::of([address.offset, address.plus(size).offset], size.into());
        self.pair_inst(address, fit.unwrap_or(exact), size, data)
    }

    fn take_first_of(&mut self, second: Value) -> Option<Value> {
        let position = self.state.memory.pairs.iter().position(|pair| pair.0 == second)?;
        Some(self.state.memory.pairs.swap_remove(position).1)
    }

    fn element(&self, inst: Value) -> Option<Element> {
        let (data, pointer) = match (self.func[inst].opcode, self.func.operands(inst)) {
            (Opcode::Load, &[pointer]) => (inst, pointer),
            (Opcode::Store, &[value, pointer]) => (value, pointer),
            _ => return None,
        };
        let (access, bytes) = (self.func[inst].immediate(), self.func[data].ty.bytes());
        is_plain(access).then_some(Element { pointer, access, bytes, is_store: data != inst })
    }

    /// Finds and notes a later access that can go with this one.
    fn find_partner(&mut self, inst: Value, address: Address) -> Option<Value> {
        let (func, first) = (self.func, self.element(inst).filter(Element::can_pair)?);
        let later = std::iter::successors(func.next_inst(inst), |&inst| func.next_inst(inst));
        for other in later.take(WINDOW) {
            let opcode = func[other].opcode;
            let only_reads_buffer = opcode == Opcode::BufferLoad && !self.may_write(other);
            if !opcode.is(Traits::READS.with(Traits::WRITES)) || only_reads_buffer {
                continue;
            }
            let second = self.element(other)?;
            if !matches!(
                self.space_of(second.pointer),
                AddressSpace::Workgroup | AddressSpace::Generic
            ) {
                continue;
            }
            // Either the first store moves down past this, or a later load moves up past it.
            let blocks =
                if first.is_store { !first.is_apart_from(&second) } else { second.is_store };
            if blocks {
                return None;
            }
            let kind = |element: Element| (element.pointer, element.bytes, element.is_store);
            if kind(second) == kind(first)
                && second.can_pair()
                && self.fit_pair([inst, other], address).is_some()
                && self.state.memory.pairs.iter().all(|pair| pair.0 != other)
            {
                self.state.memory.pairs.push((other, inst));
                return Some(other);
            }
        }
        None
    }

    /// `address` is that of the access that is given first.
    fn fit_pair(&self, pair: [Value; 2], address: Address) -> Option<Fit> {
        let (own, other) = (self.element(pair[0])?, self.element(pair[1])?);
        let distance = other.access.offset.wrapping_sub(own.access.offset);
        let offsets = [address.offset, (address.offset as i32).wrapping_add(distance).into()];
        Fit::of(offsets, own.bytes.into())
    }

    fn emit_pair(
        &mut self,
        pair: [Value; 2],
        address: Address,
        data: &[Operand],
    ) -> Option<Operand> {
        let (own, other) = (self.element(pair[0])?, self.element(pair[1])?);
        let inst = self.pair_inst(address, self.fit_pair(pair, address)?, own.bytes, data)?;
        let object = if own.access.object == other.access.object { own.access.object } else { 0 };
        let role = if own.is_store { Role::Store } else { Role::Load };
        let access = Access { object, ..Access::default() };
        Some(self.finish_access(inst, access, AddressSpace::Workgroup, role))
    }

    fn pair_inst(
        &mut self,
        address: Address,
        fit: Fit,
        size: u32,
        data: &[Operand],
    ) -> Option<Inst> {
        let width = Width::within(size, 2, false);
        let op = rules::constructor_lds_pair_op(self, &width, !data.is_empty(), fit.by_64)?;
        let vector = self.offset_address(address.vector, fit.rest);
        let inst = self.access(op, Address { vector, offset: 0, ..address }, &[], data);
        Some(inst.with_imm((fit.fields[0] | fit.fields[1] << 8) as i32))
    }
}
