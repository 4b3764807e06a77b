//! Atomic operations that the target has no instruction for.

use super::cursor::Cursor;
use super::emit::{Emit, Values};
use crate::Target;
use crate::ir::{
    Access, AddressSpace, BufferAccess, Combine, Function, FunctionKind, IntCC, Opcode, Ordering,
    Type, Value,
};
use crate::lower::{has_atomic, has_buffer_atomic};

/// What an atomic instruction does to the value in memory.
#[derive(Clone, Copy)]
enum Update {
    Combine(Combine, Value),
    Exchange { value: Value, expected: Value },
}

impl Update {
    fn apply(self, c: &mut Cursor<'_>, old: Value) -> Value {
        match self {
            Self::Combine(how, value) => c.combine(how, old, value),
            Self::Exchange { value, expected } => {
                let equal = c.compare(IntCC::Eq, old, expected);
                c.select(equal, value, old)
            }
        }
    }
}

/// Flat atomics of 64 bits do not reach private memory.
fn may_miss_private(func: &Function, inst: Value) -> bool {
    let has_private =
        func.attributes.kind == FunctionKind::Function || !func.stack_slots.is_empty();
    has_private
        && func[inst].ty.bits() == 64
        && func[func.operands(inst)[1]].ty == Type::PTR_GENERIC
}

/// Whether the target has the instruction, supposing that it reaches the memory.
fn is_native(func: &Function, inst: Value, target: &Target) -> bool {
    let data = &func[inst];
    let whole = matches!(data.ty.bits(), 32 | 64);
    if data.opcode == Opcode::BufferRmw {
        let op = data.immediate::<BufferAccess>().op;
        // Lowering refuses narrow ones, as a descriptor's base need not be aligned.
        return !whole || has_buffer_atomic(op, data.ty, target);
    }
    let (access, space) =
        (data.immediate::<Access>(), func[func.operands(inst)[1]].ty.space().unwrap_or_default());
    whole
        && space != AddressSpace::Private
        && (data.opcode == Opcode::AtomicCas
            || has_atomic(access.op, data.ty, space, access, target))
}

/// Whether an `atomic_rmw`, `atomic_cas` or `buffer_rmw` can stay.
pub(super) fn is_legal(func: &Function, inst: Value, target: &Target) -> bool {
    is_native(func, inst, target) && !may_miss_private(func, inst)
}

/// Builds what replaces the instruction, and gives the value that was in memory.
pub(super) fn expand(c: &mut Cursor<'_>, inst: Value, target: &Target) -> Value {
    let (data, operands) = (c.func[inst], Values::from_slice(c.func.operands(inst)));
    let (ty, is_private) = (data.ty, c.ty(operands[1]) == Type::PTR_PRIVATE);
    if data.opcode == Opcode::BufferRmw {
        return buffer_loop(c, data.immediate(), &operands);
    }
    let (access, value, address) = (data.immediate::<Access>(), operands[0], operands[1]);
    let update = match operands.get(2) {
        Some(&expected) => Update::Exchange { value, expected },
        None => Update::Combine(access.op, value),
    };
    let native = is_native(c.func, inst, target);
    let shared = |c: &mut Cursor<'_>| match ty.bits() {
        _ if native => c.with(data.opcode, ty, access, &operands),
        8 | 16 => within_dword(c, ty, access, address, update),
        _ => memory_loop(c, ty, access, address, |c, old| update.apply(c, old)),
    };
    if is_private {
        return unshared(c, ty, access, address, update);
    }
    if !may_miss_private(c.func, inst) {
        return shared(c);
    }
    // Without its offset, the address may lie in another space.
    let offset = c.constant(Type::I64, access.offset as u64);
    let whole = c.binary(Opcode::PtrAdd, address, offset);
    let is_private = c.with(Opcode::IsInSpace, Type::I1, AddressSpace::Private, &[whole]);
    let [old] = c.either(is_private, |c, is_private| {
        [if is_private { unshared(c, ty, access, address, update) } else { shared(c) }]
    });
    old
}

/// No other thread can see private memory.
fn unshared(c: &mut Cursor<'_>, ty: Type, access: Access, address: Value, update: Update) -> Value {
    let Access { offset, align, volatile, .. } = access;
    let plain = Access { offset, align, volatile, ..Access::default() };
    let old = c.with(Opcode::Load, ty, plain, &[address]);
    let new = update.apply(c, old);
    c.with(Opcode::Store, Type::VOID, plain, &[new, address]);
    old
}

/// Offers an update of the last value seen until memory still holds that value. Bits are compared,
/// as NaN does not equal itself.
fn retry(
    c: &mut Cursor<'_>,
    ty: Type,
    seen: Value,
    update: impl FnOnce(&mut Cursor<'_>, Value) -> Value,
    exchange: impl FnOnce(&mut Cursor<'_>, Value, Value) -> Value,
) -> Value {
    let [old] = c.repeat([seen], |c, [expected]| {
        let old = c.bitcast(ty, expected);
        let new = update(c, old);
        let new = c.bitcast(c.ty(expected), new);
        let found = exchange(c, new, expected);
        (c.compare(IntCC::Ne, found, expected), [found])
    });
    c.bitcast(ty, old)
}

fn word_for(ty: Type) -> Type {
    if ty.bits() == 64 { Type::I64 } else { Type::I32 }
}

fn memory_loop(
    c: &mut Cursor<'_>,
    ty: Type,
    access: Access,
    address: Value,
    update: impl FnOnce(&mut Cursor<'_>, Value) -> Value,
) -> Value {
    let (word, access) = (word_for(ty), Access { op: Combine::default(), ..access });
    let seen =
        c.with(Opcode::Load, word, Access { order: Ordering::Relaxed, ..access }, &[address]);
    retry(c, ty, seen, update, |c, new, expected| {
        c.with(Opcode::AtomicCas, word, access, &[new, address, expected])
    })
}

fn buffer_loop(c: &mut Cursor<'_>, access: BufferAccess, operands: &[Value]) -> Value {
    let (place, value) = (&operands[..4], operands[4]);
    let (ty, plain) = (c.ty(value), BufferAccess { op: Combine::default(), ..access });
    let load = BufferAccess { atomic: true, ..plain };
    let seen = c.with(Opcode::BufferLoad, word_for(ty), load, place);
    retry(
        c,
        ty,
        seen,
        |c, old| c.combine(access.op, old, value),
        |c, new, expected| {
            c.with(Opcode::BufferCas, word_for(ty), plain, &[place, &[new, expected]].concat())
        },
    )
}

/// Updates one or two bytes through the dword that holds them.
fn within_dword(c: &mut Cursor<'_>, ty: Type, access: Access, at: Value, update: Update) -> Value {
    let (pointer, narrow) = (c.ty(at).as_int(), if ty.bits() == 8 { Type::I8 } else { Type::I16 });
    let offset = c.constant(pointer, access.offset as u64);
    let at = c.binary(Opcode::PtrAdd, at, offset);
    let number = c.bitcast(pointer, at);
    let excess = c.binary_constant(Opcode::Band, number, if access.align >= 2 { 0 } else { 3 });
    let back = c.binary_constant(Opcode::Imul, excess, u64::MAX);
    let address = c.binary(Opcode::PtrAdd, at, back);
    let excess = c.resize(Type::I32, excess);
    let shift = c.binary_constant(Opcode::Ishl, excess, 3);
    let field = |c: &mut Cursor<'_>, dword| {
        let moved = c.binary(Opcode::Ushr, dword, shift);
        c.resize(narrow, moved)
    };
    // The dword may hold parts of other objects.
    let access = Access { offset: 0, align: 2, object: 0, ..access };
    let dword = memory_loop(c, Type::I32, access, address, |c, dword| {
        let old_bits = field(c, dword);
        let old = c.bitcast(ty, old_bits);
        let new = update.apply(c, old);
        let new_bits = c.bitcast(narrow, new);
        let change = c.binary(Opcode::Bxor, old_bits, new_bits);
        let change = c.resize(Type::I32, change);
        let change = c.binary(Opcode::Ishl, change, shift);
        c.binary(Opcode::Bxor, dword, change)
    });
    let old = field(c, dword);
    c.bitcast(ty, old)
}
