//! OpenCL's vector loads and stores, and its atomics.

use super::conversions::rounding;
use super::{Builtin, Call, Kind};
use crate::Result;
use crate::ir::{Access, Combine, Flags, IntCC, Opcode, Ordering, Scope, Type, Value};
use crate::llvm::Reader;
use crate::llvm::body::Local;

pub fn find(name: &str, kind: Kind) -> Option<Builtin> {
    let new = Builtin::new;
    let stem = name.rsplit_once("_rt").map_or(name, |(stem, _)| stem);
    let stem = stem.trim_end_matches(|letter: char| letter.is_ascii_digit());
    Some(match stem.trim_end_matches("_explicit") {
        "vload" | "vload_half" | "vloada_half" => new(load_vector),
        "vstore" | "vstore_half" | "vstorea_half" => new(store_vector),
        "prefetch" => Builtin::IGNORED,
        "atomic_work_item_fence" => new(fence),
        "atomic_load" => new(atomic).of(Opcode::Load),
        "atomic_store" | "atomic_init" => new(atomic).of(Opcode::Store),
        "atomic_flag_test_and_set" => new(change_flag).of(Opcode::AtomicRmw),
        "atomic_flag_clear" => new(change_flag).of(Opcode::Store),
        "atomic_add_noret" => new(|reader, call| {
            let [address, value] = call.exactly()?;
            let (op, order, scope) = (Combine::Fadd, Ordering::Relaxed, Scope::Agent);
            let ty = reader.type_of(value);
            let access = Access { op, order, scope, ..Access::of(ty) };
            Ok(reader.emit_access(Opcode::AtomicRmw, access, ty, &[value, address]).into())
        }),
        "atomic_exchange" => new(atomic).of(Opcode::AtomicRmw).with(Combine::Swap),
        "atomic_compare_exchange_strong" | "atomic_compare_exchange_weak" => new(compare_exchange),
        "atomic_cmpxchg" | "atom_cmpxchg" => new(relaxed_atomic).of(Opcode::AtomicCas),
        other => {
            let operation = other.strip_prefix("atomic_").or(other.strip_prefix("atom_"))?;
            let ordered = operation.strip_prefix("fetch_");
            let op = match ordered.unwrap_or(operation) {
                "add" | "inc" => kind.pick(Combine::Add, Combine::Add, Combine::Fadd),
                "sub" | "dec" => kind.pick(Combine::Sub, Combine::Sub, Combine::Fsub),
                "min" => kind.pick(Combine::Smin, Combine::Umin, Combine::Fmin),
                "max" => kind.pick(Combine::Smax, Combine::Umax, Combine::Fmax),
                "and" => Combine::And,
                "or" => Combine::Or,
                "xor" => Combine::Xor,
                "xchg" => Combine::Swap,
                _ => return None,
            };
            new(if ordered.is_some() { atomic } else { relaxed_atomic })
                .of(Opcode::AtomicRmw)
                .with(op)
        }
    })
}

impl Reader<'_> {
    /// Where element `index` of the vectors `ty` lies, how it is accessed, and its type there.
    fn packed_vector(
        &mut self,
        call: &Call<'_>,
        ty: Type,
        [index, base]: [Value; 2],
    ) -> (Value, Access, Type) {
        let name = self.decoded(call).0;
        let stored = if name.contains("_half") { ty.with_lane(Type::F16) } else { ty };
        let is_aligned = name.contains("a_half");
        let stride = if is_aligned { stored.bytes().next_power_of_two() } else { stored.bytes() };
        let address = self.add_scaled(base, index, stride.into(), Flags::NSW);
        let align = if is_aligned { stride } else { stored.lane().bytes() }.trailing_zeros() as u8;
        (address, Access { align, ..Access::default() }, stored)
    }

    /// A `memory_scope`. One that is not constant is taken as the widest.
    pub(super) fn memory_scope(&self, scope: Value) -> Scope {
        match self.function.constant(scope) {
            Some(0) => Scope::Thread,
            Some(1) => Scope::Workgroup,
            Some(2) => Scope::Agent,
            Some(4) => Scope::Wave,
            _ => Scope::System,
        }
    }

    /// A `memory_order`. One that is not constant is taken as the strongest.
    fn memory_order(&self, order: Value) -> Ordering {
        match self.function.constant(order) {
            Some(0) => Ordering::Relaxed,
            Some(2) => Ordering::Acquire,
            Some(3) => Ordering::Release,
            Some(4) => Ordering::AcqRel,
            _ => Ordering::SeqCst,
        }
    }

    /// An atomic access to a `ty`, from the optional order and scope that end a call.
    fn atomic_access(&self, ty: Type, order: Option<&Value>, scope: Option<&Value>) -> Access {
        Access {
            order: order.map_or(Ordering::SeqCst, |&order| self.memory_order(order)),
            scope: scope.map_or(Scope::Agent, |&scope| self.memory_scope(scope)),
            ..Access::of(ty)
        }
    }
}

fn load_vector(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ty = call.ty()?;
    let (address, access, stored) = reader.packed_vector(call, ty, call.exactly()?);
    let value = reader.emit_access(Opcode::Load, access, stored, &[address]);
    Ok(reader.convert_float(value, ty).into())
}

fn store_vector(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [value, index, base] = call.exactly()?;
    let (address, access, stored) =
        reader.packed_vector(call, reader.type_of(value), [index, base]);
    let direction = rounding(reader.decoded(call).0).unwrap_or(Opcode::Nearest);
    let value = if stored.is_float() {
        reader.round_to_float(value, false, stored, direction)
    } else {
        value
    };
    Ok(reader.emit_access(Opcode::Store, access, Type::VOID, &[value, address]).into())
}

fn fence(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [_, order, scope] = call.exactly()?;
    let access = reader.atomic_access(Type::I8, Some(&order), Some(&scope));
    if access.order != Ordering::Relaxed {
        reader.emit_access(Opcode::Fence, access, Type::VOID, &[]);
    }
    Ok(Local::Nothing)
}

/// The atomics of OpenCL 2.
fn atomic(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let count = call.builtin.opcode.info().operands.len();
    let (operands, settings) =
        call.arguments.split_at_checked(count).ok_or_else(|| call.wrong_count())?;
    let operands: crate::llvm::Values = operands.iter().rev().copied().collect();
    let ty = if count == 1 { call.ty()? } else { reader.type_of(operands[0]) };
    let access = Access {
        op: call.immediate(),
        ..reader.atomic_access(ty, settings.first(), settings.get(1))
    };
    Ok(reader.emit_access(call.builtin.opcode, access, call.ty()?, &operands).into())
}

fn change_flag(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [address, ref settings @ ..] = *call.arguments else { return Err(call.wrong_count()) };
    let access = reader.atomic_access(Type::I32, settings.first(), settings.get(1));
    let [clear, set] = [0, 1].map(|state| reader.constant(Type::I32, state));
    if call.builtin.opcode == Opcode::Store {
        return Ok(reader.emit_access(Opcode::Store, access, Type::VOID, &[clear, address]).into());
    }
    let access = Access { op: Combine::Swap, ..access };
    let old = reader.emit_access(Opcode::AtomicRmw, access, Type::I32, &[set, address]);
    Ok(reader.compare(IntCC::Ne, old, clear).into())
}

fn compare_exchange(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [address, expected_at, value, ref settings @ ..] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let ty = reader.type_of(value).as_int();
    let value = reader.bitcast(value, ty);
    let expected = reader.emit_access(Opcode::Load, Access::of(ty), ty, &[expected_at]);
    // The order of a failure may not be the stronger one.
    let access = reader.atomic_access(ty, settings.first(), settings.get(2));
    let old = reader.emit_access(Opcode::AtomicCas, access, ty, &[value, address, expected]);
    let failed = reader.compare(IntCC::Ne, old, expected);
    reader.only_if(failed, None, |reader| {
        reader.emit_access(Opcode::Store, Access::of(ty), Type::VOID, &[old, expected_at])
    });
    Ok(reader.compare(IntCC::Eq, old, expected).into())
}

/// The atomics of OpenCL 1, which order nothing.
fn relaxed_atomic(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (ty, opcode) = (call.ty()?, call.builtin.opcode);
    let operands: &[Value] = match *call.arguments {
        [address] => &[reader.constant(ty, 1), address],
        [address, value] => &[value, address],
        [address, expected, value] => &[value, address, expected],
        _ => return Err(call.wrong_count()),
    };
    let (op, order, scope) = (call.immediate(), Ordering::Relaxed, Scope::Agent);
    Ok(reader
        .emit_access(opcode, Access { op, order, scope, ..Access::of(ty) }, ty, operands)
        .into())
}
