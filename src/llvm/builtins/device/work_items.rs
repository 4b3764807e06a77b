//! A work-item's place in the grid, barriers, and address spaces.

use super::{Builtin, Call};
use crate::Result;
use crate::ir::{Access, AddressSpace, Axis, Flags, IntCC, Opcode, Ordering, Scope, Type, Value};
use crate::llvm::Reader;
use crate::llvm::body::Local;
use crate::object::Hidden;

/// Something that each axis of the grid has, as an `i64`.
type PerAxis = fn(&mut Reader<'_>, Axis) -> Value;

/// The fact, and its value for an axis past the third.
fn per_axis(name: &str) -> Option<(PerAxis, u64)> {
    Some(match name {
        "get_local_id" => (|reader, axis| reader.grid_fact(Opcode::WorkitemId, axis), 0),
        "get_group_id" => (|reader, axis| reader.grid_fact(Opcode::WorkgroupId, axis), 0),
        "get_global_offset" => (global_offset, 0),
        "get_global_id" => (global_id, 0),
        "get_enqueued_local_size" => {
            (|reader, axis| reader.grid_fact(Opcode::WorkgroupSize, axis), 1)
        }
        "get_local_size" => (local_size, 1),
        "get_num_groups" => (group_count, 1),
        "get_global_size" => (global_size, 1),
        _ => return None,
    })
}

pub fn find(name: &str) -> Option<Builtin> {
    let (plain, new) = (Builtin::plain, Builtin::new);
    if per_axis(name).is_some() {
        return Some(new(along_axis));
    }
    Some(match name {
        "get_work_dim" => new(|reader, call| {
            let count = reader.hidden(Hidden::GridDims);
            reader.sized(count, call)
        }),
        "get_local_linear_id" => new(|reader, call| {
            let id = reader.local_linear_id();
            reader.sized(id, call)
        }),
        "get_global_linear_id" => new(|reader, call| {
            let id = reader.linear(position_in_grid, global_size);
            reader.sized(id, call)
        }),
        "get_sub_group_local_id" | "lane" => plain(Opcode::LaneId),
        "get_sub_group_id" => new(|reader, _| Ok(reader.wave_id().into())),
        "get_max_sub_group_size" => new(sub_group_size).with(false),
        "get_sub_group_size" => new(sub_group_size).with(true),
        "get_num_sub_groups" => new(|reader, _| Ok(reader.wave_count().into())),
        "barrier" | "work_group_barrier" => new(barrier).of(Opcode::Barrier).with(Scope::Workgroup),
        "sub_group_barrier" => new(barrier).of(Opcode::ScheduleBarrier).with(Scope::Wave),
        "mem_fence" => new(fence).with(Ordering::AcqRel),
        "read_mem_fence" => new(fence).with(Ordering::Acquire),
        "write_mem_fence" => new(fence).with(Ordering::Release),
        "is_local_addr" => plain(Opcode::IsInSpace).with(AddressSpace::Workgroup),
        "is_private_addr" => plain(Opcode::IsInSpace).with(AddressSpace::Private),
        "to_global" | "to_local" | "to_private" => new(narrow_pointer),
        "cyclectr" => plain(Opcode::Clock),
        "steadyctr" => plain(Opcode::WallClock),
        _ => return None,
    })
}

impl Reader<'_> {
    pub(super) fn grid_fact(&mut self, opcode: Opcode, axis: Axis) -> Value {
        let fact = self.emit_with(opcode, axis, Type::I32, &[]);
        self.resize(fact, Type::I64, Opcode::Uextend)
    }

    /// A hidden argument as an `i64`.
    fn hidden(&mut self, argument: Hidden) -> Value {
        let ty = Type::int(8 * argument.size()).unwrap_or(Type::I64);
        let block = self.emit(Opcode::HiddenArgumentsAddr, Type::PTR_CONSTANT, &[]);
        let address = self.displace(block, argument.offset().into());
        let access = Access { invariant: true, ..Access::of(ty) };
        let value = self.emit_access(Opcode::Load, access, ty, &[address]);
        self.resize(value, Type::I64, Opcode::Uextend)
    }

    /// How many work-items a last, smaller workgroup has.
    fn remainder(&mut self, axis: Axis) -> Value {
        if self.promises.whole_workgroups {
            return self.constant(Type::I64, 0);
        }
        self.hidden([Hidden::RemainderX, Hidden::RemainderY, Hidden::RemainderZ][axis as usize])
    }

    fn sized(&mut self, x: Value, call: &Call<'_>) -> Result<Local> {
        Ok(self.resize(x, call.ty()?, Opcode::Uextend).into())
    }

    /// `x * y + z`, where nothing wraps.
    fn multiply_add(&mut self, x: Value, y: Value, z: Value) -> Value {
        let flags = Flags::NUW.with(Flags::NSW);
        let product = self.apply_flagged(Opcode::Imul, flags, [x, y]);
        self.apply_flagged(Opcode::Iadd, flags, [product, z])
    }

    pub(super) fn local_linear_id(&mut self) -> Value {
        self.linear(|reader, axis| reader.grid_fact(Opcode::WorkitemId, axis), local_size)
    }

    /// How many work-items this workgroup has, as an `i64`.
    pub(super) fn local_count(&mut self) -> Value {
        let [x, y, z] = Axis::ALL.map(|axis| local_size(self, axis));
        let area = self.apply_flagged(Opcode::Imul, Flags::NUW, [x, y]);
        self.apply_flagged(Opcode::Imul, Flags::NUW, [area, z])
    }

    /// How many waves this workgroup has.
    pub(super) fn wave_count(&mut self) -> Value {
        let items = self.local_count();
        let items = self.resize(items, Type::I32, Opcode::Uextend);
        let (last, lanes) = (
            self.apply_constant(Opcode::Isub, items, 1),
            self.emit(Opcode::WaveSize, Type::I32, &[]),
        );
        let last_wave = self.apply(Opcode::Udiv, [last, lanes]);
        self.apply_constant(Opcode::Iadd, last_wave, 1)
    }

    /// A position counted with x changing fastest.
    fn linear(&mut self, position: PerAxis, size: PerAxis) -> Value {
        [Axis::Y, Axis::X].into_iter().fold(position(self, Axis::Z), |outer, axis| {
            let (size, position) = (size(self, axis), position(self, axis));
            self.multiply_add(outer, size, position)
        })
    }
}

fn global_offset(reader: &mut Reader<'_>, axis: Axis) -> Value {
    reader.hidden(
        [Hidden::GlobalOffsetX, Hidden::GlobalOffsetY, Hidden::GlobalOffsetZ][axis as usize],
    )
}

/// A dispatch has fewer than 2^32 work-items along an axis.
fn position_in_grid(reader: &mut Reader<'_>, axis: Axis) -> Value {
    let [group, size, item] = [Opcode::WorkgroupId, Opcode::WorkgroupSize, Opcode::WorkitemId]
        .map(|opcode| reader.emit_with(opcode, axis, Type::I32, &[]));
    let first = reader.apply_flagged(Opcode::Imul, Flags::NUW, [group, size]);
    let position = reader.apply_flagged(Opcode::Iadd, Flags::NUW, [first, item]);
    reader.resize(position, Type::I64, Opcode::Uextend)
}

fn global_id(reader: &mut Reader<'_>, axis: Axis) -> Value {
    let operands = [position_in_grid(reader, axis), global_offset(reader, axis)];
    reader.apply(Opcode::Iadd, operands)
}

fn local_size(reader: &mut Reader<'_>, axis: Axis) -> Value {
    let size = reader.grid_fact(Opcode::WorkgroupSize, axis);
    if reader.promises.whole_workgroups {
        return size;
    }
    let [group, whole_groups] =
        [Opcode::WorkgroupId, Opcode::WorkgroupCount].map(|opcode| reader.grid_fact(opcode, axis));
    let (is_whole, remainder) =
        (reader.compare(IntCC::Ult, group, whole_groups), reader.remainder(axis));
    reader.select(is_whole, size, remainder)
}

fn group_count(reader: &mut Reader<'_>, axis: Axis) -> Value {
    let (whole, remainder) =
        (reader.grid_fact(Opcode::WorkgroupCount, axis), reader.remainder(axis));
    let partial = reader.apply_constant(Opcode::Umin, remainder, 1);
    reader.apply(Opcode::Iadd, [whole, partial])
}

fn global_size(reader: &mut Reader<'_>, axis: Axis) -> Value {
    let [count, size] = [Opcode::WorkgroupCount, Opcode::WorkgroupSize]
        .map(|opcode| reader.grid_fact(opcode, axis));
    let remainder = reader.remainder(axis);
    reader.multiply_add(count, size, remainder)
}

fn along_axis(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [wanted] = call.exactly()?;
    let (fact, beyond) = per_axis(reader.decoded(call).0).ok_or_else(|| call.wrong_count())?;
    let known = reader.function.constant(wanted);
    let mut result = reader.constant(Type::I64, beyond);
    for axis in Axis::ALL {
        if known == Some(axis as u64) {
            result = fact(reader, axis);
        } else if known.is_none() {
            let (number, value) = (reader.constant(Type::I32, axis as u64), fact(reader, axis));
            let is_wanted = reader.compare(IntCC::Eq, wanted, number);
            result = reader.select(is_wanted, value, result);
        }
    }
    reader.sized(result, call)
}

/// The lanes in use in this wave, or else in the workgroup's first.
fn sub_group_size(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (items, lanes) = (reader.local_count(), reader.emit(Opcode::WaveSize, Type::I32, &[]));
    let mut items = reader.resize(items, Type::I32, Opcode::Uextend);
    if call.immediate() {
        let wave = reader.wave_id();
        let before = reader.apply(Opcode::Imul, [wave, lanes]);
        items = reader.apply(Opcode::Isub, [items, before]);
    }
    Ok(reader.apply(Opcode::Umin, [items, lanes]).into())
}

/// A generic pointer in the result's address space, or null if it points into another.
fn narrow_pointer(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([pointer], ty) = (call.exactly()?, call.ty()?);
    let mut is_in =
        |space: AddressSpace| reader.emit_with(Opcode::IsInSpace, space, Type::I1, &[pointer]);
    let fits = match ty.space() {
        Some(space @ (AddressSpace::Workgroup | AddressSpace::Private)) => is_in(space),
        _ => {
            let tests = [AddressSpace::Workgroup, AddressSpace::Private].map(is_in);
            let is_elsewhere = reader.apply(Opcode::Bor, tests);
            reader.apply_constant(Opcode::Bxor, is_elsewhere, 1)
        }
    };
    let null = reader.constant(Type::PTR_GENERIC, 0);
    let kept = reader.select(fits, pointer, null);
    Ok(reader.space_cast(kept, ty).into())
}

fn barrier(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (flags, scope) = match *call.arguments {
        [flags] => (flags, call.immediate()),
        [flags, scope] => (flags, reader.memory_scope(scope)),
        _ => return Err(call.wrong_count()),
    };
    let orders_memory = reader.function.constant(flags) != Some(0);
    if orders_memory {
        reader.fence_at(Ordering::Release, scope);
    }
    reader.emit(call.builtin.opcode, Type::VOID, &[]);
    if orders_memory {
        reader.fence_at(Ordering::Acquire, scope);
    }
    Ok(Local::Nothing)
}

fn fence(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    reader.fence_at(call.immediate(), Scope::Workgroup);
    Ok(Local::Nothing)
}
