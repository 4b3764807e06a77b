//! The intrinsics that go through a buffer descriptor, or load straight into workgroup memory.

use super::{Builtin, Call, WORKGROUP_MEMORY};
use crate::ir::{Access, BufferAccess, Combine, Conversion, Flags, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::fat_pointers::FAT_POINTER;
use crate::llvm::{Reader, Values};
use crate::{Error, Result};

/// The bits of the last operand that choose how caches behave.
pub const CACHE_BITS: u32 = 0x3f;
/// Bit 3 before gfx12, bit 6 from then on. Taking both only keeps some accesses apart.
const SWIZZLE_BITS: u32 = 1 << 3 | 1 << 6;
pub const VOLATILE_BIT: u32 = 1 << 31;

pub fn find(name: &str) -> Option<Builtin> {
    match name {
        "make.buffer.rsrc" => return Some(Builtin::new(make_descriptor)),
        "s.buffer.load" | "ptr.s.buffer.load" => return Some(Builtin::new(scalar_load)),
        "s.buffer.prefetch.data" => return Some(Builtin::new(prefetch)),
        "global.load.lds" | "load.to.lds" => return Some(Builtin::new(global_to_workgroup)),
        _ => {}
    }
    let (family, name) = name.split_once('.')?;
    let raw = BufferAccess { indexed: family == "struct", ..BufferAccess::default() };
    if !raw.indexed && family != "raw" {
        return None;
    }
    let formatted = BufferAccess { conversion: Conversion::Formatted, ..raw };
    let typed = BufferAccess { conversion: Conversion::Typed, ..raw };
    let (opcode, access) = match name.strip_prefix("ptr.").unwrap_or(name) {
        "buffer.load" => (Opcode::BufferLoad, raw),
        "buffer.load.lds" => return Some(Builtin::new(buffer_to_workgroup).with(raw)),
        "buffer.load.format" => (Opcode::BufferLoad, formatted),
        "tbuffer.load" => (Opcode::BufferLoad, typed),
        "atomic.buffer.load" => (Opcode::BufferLoad, BufferAccess { atomic: true, ..raw }),
        "buffer.store" => (Opcode::BufferStore, raw),
        "buffer.store.format" => (Opcode::BufferStore, formatted),
        "tbuffer.store" => (Opcode::BufferStore, typed),
        "buffer.atomic.cmpswap" => (Opcode::BufferCas, raw),
        other => {
            let op = atomic(other.strip_prefix("buffer.atomic.")?)?;
            (Opcode::BufferRmw, BufferAccess { op, ..raw })
        }
    };
    Some(Builtin::new(access_buffer).of(opcode).with(access))
}

fn atomic(name: &str) -> Option<Combine> {
    Some(match name {
        "swap" => Combine::Swap,
        "sub" => Combine::Sub,
        "inc" => Combine::Inc,
        "dec" => Combine::Dec,
        "cond.sub.u32" => Combine::SubCond,
        "sub.clamp.u32" => Combine::SubSat,
        "mul" | "fmul" => return None,
        other => super::generic::reduction(other)?,
    })
}

/// The arguments are any data, the descriptor, any index, two offsets, any format, and the policy.
fn access_buffer(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let opcode = call.builtin.opcode;
    let mut access: BufferAccess = call.immediate();
    let data_count = opcode.info().operands.len() - 4;
    let is_typed = access.conversion == Conversion::Typed;
    if call.arguments.len() != data_count + 4 + usize::from(access.indexed) + usize::from(is_typed)
    {
        return Err(call.wrong_count());
    }
    let (data, rest) = call.arguments.split_at(data_count);
    let (address, settings) = rest.split_at(3 + usize::from(access.indexed));
    let mut operands = Values::from_slice(address);
    if !access.indexed {
        operands.insert(1, reader.constant(Type::I32, 0));
    }
    operands.extend_from_slice(data);
    if is_typed {
        access.format = reader.setting(settings[0], 7)? as u8;
    }
    let access = reader.with_policy(access, settings[usize::from(is_typed)])?;
    // An atomic whose result is not wanted was once declared to return nothing.
    let ty = match data.first() {
        Some(&value) if opcode != Opcode::BufferStore => reader.type_of(value),
        _ => call.ty()?,
    };
    Ok(reader.emit_with(opcode, access, ty, &operands).into())
}

impl Reader<'_> {
    fn with_policy(&self, access: BufferAccess, policy: Value) -> Result<BufferAccess> {
        let policy = self.setting(policy, 32)?;
        Ok(BufferAccess {
            cache: (policy & CACHE_BITS) as u8,
            swizzled: policy & SWIZZLE_BITS != 0,
            volatile: policy & VOLATILE_BIT != 0,
            ..access
        })
    }
}

impl Reader<'_> {
    /// The type that a load into workgroup memory moves for each lane.
    fn moved_type(&self, bytes: Value) -> Result<Type> {
        match self.setting(bytes, 32)? {
            bytes @ (1 | 2 | 4) => Type::int(8 * bytes),
            bytes @ (12 | 16) => Type::I32.by(bytes / 4),
            _ => None,
        }
        .ok_or_else(|| Error::new("the size is 1, 2, 4, 12 or 16 bytes"))
    }

    /// Stores each lane's value in its place from `base + offset` on, where places are 4 or 16
    /// bytes apart. The program will wait only for the load, so this waits for the store.
    fn deposit(&mut self, value: Value, base: Value, offset: Value) -> Local {
        let is_wide = self.type_of(value).is_vector();
        let value = self.resize(value, Type::I32, Opcode::Uextend);
        let base = self.apply(Opcode::ReadFirstLane, [base]);
        let start = self.add_scaled(base, offset, 1, Flags::NONE);
        let lane = self.emit(Opcode::LaneId, Type::I32, &[]);
        let address = self.add_scaled(start, lane, if is_wide { 16 } else { 4 }, Flags::NONE);
        self.emit_access(Opcode::Store, Access::of(Type::I32), Type::VOID, &[value, address]);
        self.emit_with(Opcode::WaitMemory, WORKGROUP_MEMORY, Type::VOID, &[]);
        Local::Nothing
    }
}

fn global_to_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [source, base, bytes, offset, _policy] = call.exactly()?;
    let ty = reader.moved_type(bytes)?;
    let address = reader.add_scaled(source, offset, 1, Flags::NONE);
    let value = reader.emit_access(Opcode::Load, Access::of(ty.lane()), ty, &[address]);
    Ok(reader.deposit(value, base, offset))
}

fn buffer_to_workgroup(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [buffer, base, bytes, ref index @ .., offset, scalar_offset, fixed_offset, policy] =
        *call.arguments
    else {
        return Err(call.wrong_count());
    };
    let (ty, access) = (reader.moved_type(bytes)?, reader.with_policy(call.immediate(), policy)?);
    let index = index.first().copied().unwrap_or(reader.constant(Type::I32, 0));
    let offset = reader.apply(Opcode::Iadd, [offset, fixed_offset]);
    let value =
        reader.emit_with(Opcode::BufferLoad, access, ty, &[buffer, index, offset, scalar_offset]);
    Ok(reader.deposit(value, base, fixed_offset))
}

fn scalar_load(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [buffer, offset, policy] = call.exactly()?;
    let access = reader.with_policy(BufferAccess::default(), policy)?;
    Ok(reader.emit_with(Opcode::ConstantBufferLoad, access, call.ty()?, &[buffer, offset]).into())
}

fn prefetch(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [buffer, offset, extra_lines] = call.exactly()?;
    let offset = reader.setting(offset, 32)?;
    let lines = reader.apply_constant(Opcode::Iadd, extra_lines, 1);
    Ok(reader.emit_with(Opcode::BufferPrefetch, offset, Type::VOID, &[buffer, lines]).into())
}

/// The words are the address's low 32 bits, the stride above its next 16, the extent and the flags.
fn make_descriptor(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [base, stride, extent, flags] = call.exactly()?;
    let address = reader.bitcast(base, Type::I32X2);
    let (low, high) = (reader.lane(address, 0), reader.lane(address, 1));
    let mut high = reader.apply_constant(Opcode::Band, high, 0xffff);
    if reader.function.constant(stride) != Some(0) {
        let stride = reader.resize(stride, Type::I32, Opcode::Uextend);
        let stride = reader.apply_constant(Opcode::Ishl, stride, 16);
        high = reader.apply(Opcode::Bor, [high, stride]);
    }
    let extent = reader.resize(extent, Type::I32, Opcode::Uextend);
    let (descriptor, start) =
        (reader.vector(Type::I32X4, &[low, high, extent, flags]), reader.constant(Type::I32, 0));
    Ok(if call.ty()? == FAT_POINTER { reader.fat_pointer(descriptor, start) } else { descriptor }
        .into())
}
