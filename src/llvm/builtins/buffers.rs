//! The intrinsics that go through a buffer descriptor.

use super::{Builtin, Call};
use crate::Result;
use crate::ir::{BufferAccess, Combine, Conversion, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::{Reader, Values};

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
    Ok(reader.vector(Type::I32X4, &[low, high, extent, flags]).into())
}
