//! The rules for single instructions that their declared shapes do not express.

use super::ensure;
use crate::Result;
use crate::ir::{
    Access, AddressSpace, BufferAccess, ByteFloat, Combine, Conversion, Element, Fetch, FieldKind,
    Flags, Function, ImageAccess, ImmediateKind, InstData, LaneMove, Opcode, Ordering, Product,
    Type, Value,
};

/// Checks an instruction whose operands have the declared shapes.
#[inline]
pub(super) fn check(func: &Function, inst: Value) -> Result<()> {
    use Opcode::*;
    let (data, operands) = (&func[inst], func.operands(inst));
    if data.bits != 0 {
        check_immediate(data)?;
    }
    ensure!(data.flags.0 >> Flags::WORDS.len() == 0, "an instruction has an unknown flag");
    let (name, to) = (data.opcode.info().name, data.ty);
    let operand = |position: usize| func[operands[position]].ty;
    match data.opcode {
        Bitcast | Uextend | Sextend | Ireduce | Fpromote | Fdemote | SpaceCast | FcvtToSint
        | FcvtToUint | FcvtToSintSat | FcvtToUintSat | FcvtFromSint | FcvtFromUint => {
            let from = operand(0);
            ensure!(converts(data.opcode, from, to), "`{name}` cannot turn {from} into {to}");
        }
        Bswap => ensure!(to.lane_bits().is_multiple_of(8), "`bswap` needs whole bytes, not {to}"),
        Exp2Approx | Log2Approx | SinTurns | CosTurns => {
            ensure!(to.lane() != Type::F64, "the hardware has no `{name}` for f64");
        }
        Vector => {
            let alike = operands.iter().all(|&lane| func[lane].ty == to.lane());
            let whole = to.is_vector() && operands.len() == to.lanes() as usize;
            ensure!(
                whole && alike,
                "a vector is 2 or more scalars of one type; these do not make {to}"
            );
        }
        ReduceLanes | ReduceWave => {
            let how: Combine = data.immediate();
            let subtracts = matches!(how, Combine::Sub | Combine::SubSat | Combine::Fsub);
            ensure!(how.opcode().is_some() && !subtracts, "`{}` is not a reduction", word(how));
            check_combine(how, to)?;
        }
        Dot | MatrixMultiply => check_product(data, [operand(0), operand(1)])?,
        FromByteFloat | ToByteFloats => {
            let ByteFloat { format, position } = data.immediate();
            ensure!(matches!(format, Element::Fp8 | Element::Bf8), "the format is `fp8` or `bf8`");
            ensure!(data.opcode == FromByteFloat || position < 2, "the position is 0 or 1");
        }
        IsInSpace => {
            let apart = matches!(data.immediate(), AddressSpace::Workgroup | AddressSpace::Private);
            ensure!(apart, "`is_in_space` tests for `workgroup` or `private`");
        }
        Load => check_access(data, to, operand(0))?,
        Store | AtomicRmw | AtomicCas => check_access(data, operand(0), operand(1))?,
        Memcpy | Memmove | Memset => {
            ensure!((0..3).all(|at| !operand(at).is_vector()), "`{name}` takes no vectors");
            ensure!(operand(0) != Type::PTR_CONSTANT, "`{name}` cannot write constant memory");
            ensure!(data.immediate::<Access>().order == Ordering::Plain, "`{name}` is not atomic");
        }
        Fence => {
            let weak =
                matches!(data.immediate::<Access>().order, Ordering::Plain | Ordering::Relaxed);
            ensure!(!weak, "a fence's order is `acquire`, `release`, `acq_rel` or `seq_cst`");
        }
        Prefetch | Switch => ensure!(!operand(0).is_vector(), "`{name}` takes no vectors"),
        BufferLoad | ConstantBufferLoad => check_buffer(data, to)?,
        BufferStore | BufferRmw | BufferCas => check_buffer(data, operand(4))?,
        ImageLoad => check_image(func, data, to, &operands[1..])?,
        ImageStore => check_image(func, data, operand(1), &operands[2..])?,
        Ballot | InverseBallot => {
            let mask = if data.opcode == Ballot { to } else { operand(0) };
            ensure!(
                matches!(mask, Type::I32 | Type::I64),
                "a mask of lanes is i32 or i64, not {mask}"
            );
        }
        Dpp => {
            let control = data.immediate::<LaneMove>().control;
            let shift = matches!(control >> 4, 0x10..=0x12) && control & 15 != 0;
            let other = matches!(control, 0..=0xff | 0x130 | 0x134 | 0x138 | 0x13c | 0x140..=0x143 | 0x150..=0x16f);
            ensure!(shift || other, "{control:#x} is not a DPP control");
        }
        Dpp8 | Swizzle | SetPriority | Sleep | WaitMemory => {
            let most = match data.opcode {
                Dpp8 => 0xff_ffff,
                SetPriority => 3,
                WaitMemory => 15,
                _ => 0xffff,
            };
            ensure!(data.bits <= most, "the value of `{name}` is at most {most}");
        }
        _ => {}
    }
    Ok(())
}

#[inline]
fn check_immediate(data: &InstData) -> Result<()> {
    let valid = match data.opcode.info().immediate {
        ImmediateKind::None => false,
        ImmediateKind::Word(words) => data.bits < words.len() as u64,
        ImmediateKind::Record(fields) => {
            let end = fields.last().map_or(0, |last| last.shift + last.width);
            data.bits.unbounded_shr(end) == 0
                && fields.iter().all(|field| match field.kind {
                    FieldKind::Word(words) => field.get(data.bits) < words.len() as u64,
                    _ => true,
                })
        }
        _ => true,
    };
    ensure!(valid, "{:#x} is not an immediate of `{}`", data.bits, data.opcode.info().name);
    Ok(())
}

fn converts(opcode: Opcode, from: Type, to: Type) -> bool {
    let same_lanes = from.lanes() == to.lanes();
    let global = |ty: Type| matches!(ty.lane(), Type::PTR_GLOBAL | Type::PTR_CONSTANT);
    match opcode {
        Opcode::Bitcast => from.bits() == to.bits(),
        Opcode::Uextend | Opcode::Sextend | Opcode::Fpromote => {
            same_lanes && from.bits() < to.bits()
        }
        Opcode::Ireduce | Opcode::Fdemote => same_lanes && from.bits() > to.bits(),
        Opcode::SpaceCast => {
            let generic = [from.lane(), to.lane()].contains(&Type::PTR_GENERIC);
            same_lanes && (generic || from == to || global(from) && global(to))
        }
        _ => same_lanes,
    }
}

fn word(how: Combine) -> &'static str {
    Combine::WORDS[how as usize]
}

fn check_combine(how: Combine, ty: Type) -> Result<()> {
    let class = how.opcode().map(|opcode| opcode.info().class);
    let fits = how == Combine::Swap || class.map_or(ty.is_int(), |class| class.admits(ty, ty));
    ensure!(fits, "`{}` does not apply to {ty}", word(how));
    Ok(())
}

/// Checks the value of an atomic access that may be `most` bits wide.
fn check_atomic(ty: Type, most: u32) -> Result<()> {
    let sized = ty.bits().is_power_of_two() && (8..=most).contains(&ty.bits());
    ensure!(sized, "an atomic access has a power of two from 8 to {most} bits, so cannot be {ty}");
    Ok(())
}

#[inline]
fn check_access(data: &InstData, ty: Type, address: Type) -> Result<()> {
    let (opcode, name) = (data.opcode, data.opcode.info().name);
    let Access { order, align, op, .. } = data.immediate();
    ensure!(!address.is_vector(), "`{name}` takes one address, not {address}");
    let allowed = opcode == Opcode::Load || address != Type::PTR_CONSTANT;
    ensure!(allowed, "`{name}` cannot write constant memory");
    let modifies = matches!(opcode, Opcode::AtomicRmw | Opcode::AtomicCas);
    let ordered = match order {
        Ordering::Plain if !modifies => return Ok(()),
        Ordering::Plain => false,
        Ordering::Relaxed | Ordering::SeqCst => true,
        Ordering::Acquire => opcode != Opcode::Store,
        Ordering::Release => opcode != Opcode::Load,
        Ordering::AcqRel => modifies,
    };
    ensure!(ordered, "the order of `{name}` cannot be `{}`", Ordering::WORDS[order as usize]);
    check_atomic(ty, if modifies { 64 } else { 128 })?;
    ensure!(1 << align >= ty.bytes(), "an atomic access to {ty} must be aligned to its size");
    if opcode == Opcode::AtomicRmw { check_combine(op, ty) } else { Ok(()) }
}

fn check_buffer(data: &InstData, ty: Type) -> Result<()> {
    let BufferAccess { conversion, op, .. } = data.immediate();
    if conversion != Conversion::Raw {
        let moves = matches!(data.opcode, Opcode::BufferLoad | Opcode::BufferStore);
        ensure!(moves, "only `buffer_load` and `buffer_store` convert");
        let channels = ty.lanes() <= 4 && matches!(ty.lane_bits(), 16 | 32);
        ensure!(channels, "a converted value has 1 to 4 lanes of 16 or 32 bits, so cannot be {ty}");
    }
    match data.opcode {
        Opcode::BufferRmw | Opcode::BufferCas => {
            ensure!(matches!(ty.bits(), 32 | 64), "a buffer atomic has 32 or 64 bits, not {ty}");
            check_combine(op, ty)
        }
        _ => {
            let whole = ty.lane_bits() >= 8 && ty.lane_bits().is_power_of_two();
            ensure!(whole && ty.bytes() % 4 != 3, "no buffer instruction moves {ty}");
            Ok(())
        }
    }
}

fn check_image(func: &Function, data: &InstData, ty: Type, coordinates: &[Value]) -> Result<()> {
    let access: ImageAccess = data.immediate();
    let expected = access.dimension.axes().len() + usize::from(access.mip);
    let all = |ty| coordinates.iter().all(|&coordinate| func[coordinate].ty == ty);
    let valid = coordinates.len() == expected && (all(Type::I32) || all(Type::I16));
    ensure!(valid, "this image access takes {expected} coordinates, all i32 or all i16");
    ensure!(access.mask != 0, "an image access needs a `mask` of channels");
    let has_samples = access.dimension.axes().contains(&3);
    ensure!(!has_samples || !access.mip, "a multisampled image has no mip levels");
    let may_fetch = has_samples && data.opcode == Opcode::ImageLoad;
    ensure!(may_fetch || access.fetch == Fetch::Texel, "only a multisampled load has a `fetch`");
    let status = data.opcode == Opcode::ImageLoad && (access.tfe || access.lwe);
    let words = access.data_words() + u32::from(status);
    ensure!(Type::I32.by(words) == Some(ty), "this image access moves {words} i32 words, not {ty}");
    Ok(())
}

fn check_product(data: &InstData, inputs: [Type; 2]) -> Result<()> {
    let Product { m, n, k, .. } = data.immediate();
    if data.opcode == Opcode::Dot {
        let small = inputs[0].bits() == inputs[1].bits() && inputs[0].bits() <= 64;
        ensure!(small, "`dot` takes two operands of the same size, up to 64 bits");
        ensure!(
            !data.ty.is_vector() && !data.ty.is_ptr(),
            "`dot` gives one number, not {}",
            data.ty
        );
    } else {
        let shaped = m == n && matches!(m, 4 | 16 | 32) && k.is_power_of_two();
        ensure!(shaped, "no matrix unit multiplies with m={m} n={n} k={k}");
    }
    Ok(())
}
