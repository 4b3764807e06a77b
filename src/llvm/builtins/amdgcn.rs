//! The `llvm.amdgcn` intrinsics for the grid, arithmetic and hints.

use super::{Builtin, Call, generic};
use crate::Result;
use crate::ir::{
    Access, AddressSpace, Axis, ByteFloat, Combine, Element, Flags, FloatCC, FunctionKind,
    GlobalData, IntCC, Opcode, Ordering, Scope, Type, Value,
};
use crate::llvm::body::Local;
use crate::llvm::{Reader, unsupported};

pub fn find(name: &str) -> Option<Builtin> {
    grid(name).or_else(|| arithmetic(name)).or_else(|| control(name))
}

fn grid(name: &str) -> Option<Builtin> {
    let plain = Builtin::plain;
    Some(match name {
        "workitem.id.x" => plain(Opcode::WorkitemId).with(Axis::X),
        "workitem.id.y" => plain(Opcode::WorkitemId).with(Axis::Y),
        "workitem.id.z" => plain(Opcode::WorkitemId).with(Axis::Z),
        "workgroup.id.x" => plain(Opcode::WorkgroupId).with(Axis::X),
        "workgroup.id.y" => plain(Opcode::WorkgroupId).with(Axis::Y),
        "workgroup.id.z" => plain(Opcode::WorkgroupId).with(Axis::Z),
        "dispatch.ptr" => plain(Opcode::DispatchAddr),
        "queue.ptr" => plain(Opcode::QueueAddr),
        "kernarg.segment.ptr" => plain(Opcode::ArgumentsAddr),
        "implicitarg.ptr" => Builtin::new(|reader, call| {
            if reader.outline.has_old_hidden_arguments {
                let error = unsupported("reading hidden arguments before code object version 5");
                return Err(error.with_help("pass `-mcode-object-version=5`"));
            }
            Ok(reader.instruction_for(call, call.arguments)?.into())
        })
        .of(Opcode::HiddenArgumentsAddr),
        "groupstaticsize" => Builtin::new(|reader, _| Ok(reader.static_workgroup_bytes().into())),
        "dispatch.id" => plain(Opcode::DispatchId),
        "wavefrontsize" => plain(Opcode::WaveSize),
        "wave.id" | "s.get.waveid.in.workgroup" => {
            Builtin::new(|reader, _| Ok(reader.wave_id().into()))
        }
        "is.shared" => plain(Opcode::IsInSpace).with(AddressSpace::Workgroup),
        "is.private" => plain(Opcode::IsInSpace).with(AddressSpace::Private),
        "addrspacecast.nonnull" => plain(Opcode::SpaceCast),
        _ => return None,
    })
}

impl Reader<'_> {
    /// The work-item's position in its workgroup, counted with x changing fastest.
    fn flat_workitem_id(&mut self) -> Value {
        let mut id = self.emit_with(Opcode::WorkitemId, Axis::Z, Type::I32, &[]);
        for axis in [Axis::Y, Axis::X] {
            let size = self.emit_with(Opcode::WorkgroupSize, axis, Type::I32, &[]);
            let position = self.emit_with(Opcode::WorkitemId, axis, Type::I32, &[]);
            let before = self.apply_flagged(Opcode::Imul, Flags::NUW, [id, size]);
            id = self.apply_flagged(Opcode::Iadd, Flags::NUW, [before, position]);
        }
        id
    }

    pub(super) fn wave_id(&mut self) -> Value {
        let id = self.flat_workitem_id();
        let first = self.apply(Opcode::ReadFirstLane, [id]);
        let lanes = self.emit(Opcode::WaveSize, Type::I32, &[]);
        self.apply(Opcode::Udiv, [first, lanes])
    }

    /// Dynamic workgroup memory starts where the variables end.
    fn static_workgroup_bytes(&mut self) -> Value {
        let global = *self.outline.dynamic_start.get_or_insert_with(|| {
            self.module.globals.push(GlobalData {
                name: "wavelift.dynamic_start".into(),
                space: AddressSpace::Workgroup,
                dynamic: true,
                ..GlobalData::default()
            })
        });
        let address = self.emit_with(Opcode::GlobalAddr, global, Type::PTR_WORKGROUP, &[]);
        self.bitcast(address, Type::I32)
    }

    /// The low 24 bits of an `i32`, widened to `ty` by `extend`.
    pub(super) fn low_24_bits(&mut self, x: Value, ty: Type, extend: Opcode) -> Value {
        let low = if extend == Opcode::Sextend {
            let raised = self.apply_constant(Opcode::Ishl, x, 8);
            self.apply_constant(Opcode::Sshr, raised, 8)
        } else {
            self.apply_constant(Opcode::Band, x, 0xff_ffff)
        };
        self.resize(low, ty, extend)
    }
}

fn arithmetic(name: &str) -> Option<Builtin> {
    let (plain, new) = (Builtin::plain, Builtin::new);
    let byte_float = |format| ByteFloat { format, position: 0 };
    Some(match name {
        "rcp" => plain(Opcode::RcpApprox),
        "rsq" => plain(Opcode::RsqApprox),
        "sqrt" => plain(Opcode::SqrtApprox),
        "exp2" => plain(Opcode::Exp2Approx),
        "log" => plain(Opcode::Log2Approx),
        "sin" => plain(Opcode::SinTurns),
        "cos" => plain(Opcode::CosTurns),
        "fract" => plain(Opcode::Fract),
        "fmed3" => plain(Opcode::Fmedian),
        "class" => plain(Opcode::IsClass),
        "div.fixup" => plain(Opcode::DivFixup),
        "frexp.mant" => plain(Opcode::FrexpMantissa),
        "cvt.pkrtz" => plain(Opcode::PackTruncated),
        "perm" => plain(Opcode::BytePermute),
        "ldexp" => new(generic::ldexp),
        "frexp.exp" => new(|reader, call| {
            let exponent = reader.emit(Opcode::FrexpExponent, Type::I32, &call.exactly::<1>()?);
            Ok(reader.resize(exponent, call.ty()?, Opcode::Sextend).into())
        }),
        "fdiv.fast" => new(|reader, call| {
            Ok(reader.apply_flagged(Opcode::Fdiv, Flags::RELAXED, call.exactly::<2>()?).into())
        }),
        "fmad.ftz" => plain(Opcode::Fmuladd),
        "trig.preop" | "rsq.clamp" | "cvt.pknorm.i16" | "cvt.pknorm.u16" | "cvt.off.f32.i4"
        | "msad.u8" | "sad.hi.u8" | "qsad.pk.u16.u8" | "mqsad.pk.u16.u8" | "sad.u8" | "sad.u16"
        | "lerp" | "sffbh" | "s.bitreplicate" => new(from_library).with(name.len() as u32),
        "fmul.legacy" | "fma.legacy" => new(legacy_product),
        "ubfe" => new(bit_field).of(Opcode::Ushr),
        "sbfe" => new(bit_field).of(Opcode::Sshr),
        "alignbit" => plain(Opcode::FunnelRight),
        "alignbyte" => new(|reader, call| {
            let [high, low, bytes] = call.exactly()?;
            let bits = reader.apply_constant(Opcode::Ishl, bytes, 3);
            Ok(reader.apply(Opcode::FunnelRight, [high, low, bits]).into())
        }),
        "mul.u24" => new(product_24).of(Opcode::Imul).with(false),
        "mul.i24" => new(product_24).of(Opcode::Imul).with(true),
        "mulhi.u24" => new(product_24).of(Opcode::Umulhi).with(false),
        "mulhi.i24" => new(product_24).of(Opcode::Smulhi).with(true),
        "cvt.pk.i16" => new(pack_saturated).with(true),
        "cvt.pk.u16" => new(pack_saturated).with(false),
        "bitop3" => new(truth_table),
        "cvt.f32.fp8" => new(from_byte_floats).with(byte_float(Element::Fp8)),
        "cvt.f32.bf8" => new(from_byte_floats).with(byte_float(Element::Bf8)),
        "cvt.pk.f32.fp8" => new(from_byte_floats).with(byte_float(Element::Fp8)),
        "cvt.pk.f32.bf8" => new(from_byte_floats).with(byte_float(Element::Bf8)),
        "cvt.pk.fp8.f32" => new(to_byte_floats).with(byte_float(Element::Fp8)),
        "cvt.pk.bf8.f32" => new(to_byte_floats).with(byte_float(Element::Bf8)),
        _ => return None,
    })
}

/// The library's `instructions.wlir` has these, under their names and their first operand's type.
fn from_library(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let name = &reader.cursor.str(call.name)["llvm.".len()..];
    let name = name[.."amdgcn.".len() + call.immediate::<u32>() as usize].replace('.', "_");
    let first = *call.arguments.first().ok_or_else(|| call.wrong_count())?;
    let function = reader.typed_library_function(&name, reader.type_of(first))?;
    reader.emit_call(Opcode::Call, function, call.result, call.arguments)
}

/// Zero times anything is zero.
fn legacy_product(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, y, ref addend @ ..] = *call.arguments else { return Err(call.wrong_count()) };
    let zero = reader.constant(Type::F32, 0);
    let tests = [x, y].map(|x| reader.compare_floats(FloatCC::Oeq, x, zero));
    let is_zero = reader.apply(Opcode::Bor, tests);
    let [x, y] = [x, y].map(|x| reader.select(is_zero, zero, x));
    Ok(match *addend {
        [z] => reader.apply(Opcode::Fma, [x, y, z]),
        _ => reader.apply(Opcode::Fmul, [x, y]),
    }
    .into())
}

fn bit_field(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, offset, width] = call.exactly()?;
    reader.check_type(x, Type::I32)?;
    let shift = call.builtin.opcode;
    let (field, zero) = (reader.apply(shift, [x, offset]), reader.constant(Type::I32, 0));
    if shift == Opcode::Ushr {
        let ones = reader.constant(Type::I32, u64::MAX);
        let outside = reader.apply(Opcode::Ishl, [ones, width]);
        let mask = reader.apply(Opcode::Bxor, [outside, ones]);
        return Ok(reader.apply(Opcode::Band, [field, mask]).into());
    }
    let width = reader.apply_constant(Opcode::Band, width, 31);
    let unused = reader.apply(Opcode::Isub, [zero, width]);
    let raised = reader.apply(Opcode::Ishl, [field, unused]);
    let extended = reader.apply(Opcode::Sshr, [raised, unused]);
    let is_empty = reader.compare(IntCC::Eq, width, zero);
    Ok(reader.select(is_empty, zero, extended).into())
}

fn product_24(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let extend = if call.immediate() { Opcode::Sextend } else { Opcode::Uextend };
    let ty = call.ty()?;
    let operands = call.exactly::<2>()?.map(|x| reader.low_24_bits(x, ty, extend));
    Ok(reader.apply(call.builtin.opcode, operands).into())
}

fn pack_saturated(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let halves = call.exactly::<2>()?.map(|x| {
        let clamped = if call.immediate() {
            let capped = reader.apply_constant(Opcode::Smin, x, i16::MAX as u64);
            reader.apply_constant(Opcode::Smax, capped, i16::MIN as u64)
        } else {
            reader.apply_constant(Opcode::Umin, x, u16::MAX.into())
        };
        reader.resize(clamped, Type::I16, Opcode::Uextend)
    });
    Ok(reader.vector(Type::I16X2, &halves).into())
}

/// Any function of three bits, as an exclusive or of products of the inputs.
fn truth_table(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, y, z, table] = call.exactly()?;
    let mut terms = reader.setting(table, 8)?;
    for (mask, distance) in [(0x55, 1), (0x33, 2), (0x0f, 4)] {
        terms ^= (terms & mask) << distance;
    }
    let mut sum = reader.constant(reader.type_of(x), 0);
    for term in (0..8).filter(|term| terms >> term & 1 != 0) {
        let mut product = reader.constant(reader.type_of(x), u64::MAX);
        for (input, _) in [(z, 1), (y, 2), (x, 4)].into_iter().filter(|input| term & input.1 != 0) {
            product = reader.apply(Opcode::Band, [product, input]);
        }
        sum = reader.apply(Opcode::Bxor, [sum, product]);
    }
    Ok(sum.into())
}

fn from_byte_floats(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([bytes, position], ty) = (call.exactly()?, call.ty()?);
    let position = reader.setting(position, if ty.is_vector() { 1 } else { 2 })? as u8;
    let mut convert = |position| {
        let byte = ByteFloat { position, ..call.immediate() };
        reader.emit_with(Opcode::FromByteFloat, byte, Type::F32, &[bytes])
    };
    if !ty.is_vector() {
        return Ok(convert(position).into());
    }
    let lanes = [2 * position, 2 * position + 1].map(convert);
    Ok(reader.vector(Type::F32X2, &lanes).into())
}

fn to_byte_floats(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [low, high, old, position] = call.exactly()?;
    let half = ByteFloat { position: reader.setting(position, 1)? as u8, ..call.immediate() };
    Ok(reader.emit_with(Opcode::ToByteFloats, half, Type::I32, &[low, high, old]).into())
}

fn control(name: &str) -> Option<Builtin> {
    let (plain, new) = (Builtin::plain, Builtin::new);
    let wait = |counters: u32| {
        new(|reader, call| Ok(reader.instruction_for(call, &[])?.into()))
            .of(Opcode::WaitMemory)
            .with(counters)
    };
    let atomic = |op: Combine| new(old_atomic).with(op);
    Some(match name {
        "s.barrier" => plain(Opcode::Barrier),
        // Waiting for every wave to reach the wait is more than waiting for every signal.
        "s.barrier.signal" => new(split_barrier).with(false),
        "s.barrier.wait" => new(split_barrier).with(true),
        "wave.barrier" => plain(Opcode::ScheduleBarrier),
        "sched.barrier" => {
            new(|reader, _| Ok(reader.emit(Opcode::ScheduleBarrier, Type::VOID, &[]).into()))
        }
        "s.waitcnt" => new(wait_count),
        "s.wait.loadcnt" | "s.wait.samplecnt" => wait(VECTOR_LOADS),
        "s.wait.storecnt" => wait(VECTOR_STORES),
        "s.wait.dscnt" => wait(WORKGROUP_MEMORY),
        "s.wait.kmcnt" => wait(SCALAR_LOADS),
        "s.setprio" => new(numbered_hint).of(Opcode::SetPriority).with(3u32),
        "s.sleep" => new(numbered_hint).of(Opcode::Sleep).with(127u32),
        "s.memtime" => plain(Opcode::Clock),
        "s.memrealtime" => plain(Opcode::WallClock),
        "s.sendmsg.rtn" => new(|reader, call| {
            let [message] = call.exactly()?;
            if reader.setting(message, 32)? != GET_REAL_TIME {
                return Err(unsupported("a message other than the request for the time"));
            }
            let time = reader.emit(Opcode::WallClock, Type::I64, &[]);
            Ok(reader.resize(time, call.ty()?, Opcode::Uextend).into())
        }),
        "s.setreg" => new(set_register),
        "buffer.wbinvl1" | "buffer.wbinvl1.vol" | "buffer.wbinvl1.sc" => new(|reader, _| {
            reader.fence_at(Ordering::Acquire, Scope::Agent);
            Ok(Local::Nothing)
        }),
        "s.prefetch.data" => new(|reader, call| {
            let [address, extra_lines] = call.exactly()?;
            let lines = reader.apply_constant(Opcode::Iadd, extra_lines, 1);
            Ok(reader.emit(Opcode::Prefetch, Type::VOID, &[address, lines]).into())
        }),
        "endpgm" => new(|reader, call| {
            if reader.function.attributes.kind != FunctionKind::Kernel {
                return Err(unsupported("ending the program from outside a kernel"));
            }
            generic::stop(reader, call)
        })
        .of(Opcode::Return),
        "sched.group.barrier"
        | "iglp.opt"
        | "s.nop"
        | "s.sleep.var"
        | "s.ttracedata"
        | "s.ttracedata.imm"
        | "s.wait.expcnt"
        | "s.wait.bvhcnt"
        | "s.incperflevel"
        | "s.decperflevel"
        | "unreachable" => Builtin::IGNORED,
        "atomic.inc" => atomic(Combine::Inc),
        "atomic.dec" => atomic(Combine::Dec),
        "global.atomic.csub" => atomic(Combine::SubSat),
        "atomic.cond.sub.u32" => atomic(Combine::SubCond),
        "ds.fadd" | "global.atomic.fadd" | "flat.atomic.fadd" => atomic(Combine::Fadd),
        "ds.fmin"
        | "global.atomic.fmin"
        | "flat.atomic.fmin"
        | "global.atomic.fmin.num"
        | "flat.atomic.fmin.num" => atomic(Combine::Fmin),
        "ds.fmax"
        | "global.atomic.fmax"
        | "flat.atomic.fmax"
        | "global.atomic.fmax.num"
        | "flat.atomic.fmax.num" => atomic(Combine::Fmax),
        _ => return None,
    })
}

const GET_REAL_TIME: u32 = 0x83;
/// Bit 23 of hardware register 1, the mode.
const F16_OVERFLOW_MODE: u32 = 23 << 6 | 1;

/// Triton starts each kernel that makes 8-bit floats with this, which a descriptor can say as well.
fn set_register(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [field, value] = call.exactly()?;
    let is_start = reader.block == reader.function.entry()
        && reader.function.attributes.kind == FunctionKind::Kernel;
    if [field, value].map(|x| reader.function.constant(x))
        != [Some(F16_OVERFLOW_MODE.into()), Some(1)]
        || !is_start
    {
        let error = unsupported("writing a hardware register");
        return Err(error.with_help("only a kernel's first block may, to turn `FP16_OVFL` on"));
    }
    reader.function.attributes.clamp_overflow = true;
    Ok(Local::Nothing)
}

fn split_barrier(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [which] = call.exactly()?;
    if reader.function.constant(which) != Some(reader.type_of(which).lane_mask()) {
        return Err(unsupported("a barrier other than the workgroup's, -1,"));
    }
    if call.immediate() {
        reader.emit(Opcode::Barrier, Type::VOID, &[]);
    }
    Ok(Local::Nothing)
}

pub const VECTOR_LOADS: u32 = 1;
pub const VECTOR_STORES: u32 = 2;
pub const WORKGROUP_MEMORY: u32 = 4;
pub const SCALAR_LOADS: u32 = 8;

/// A counter is waited for in full unless its field is all ones as gfx9 lays it out. No number
/// that leaves those bits set is a useful wait in another generation's layout.
fn wait_count(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [counts] = call.exactly()?;
    let counts = reader.setting(counts, 32)?;
    let fields =
        [(0xc00f, VECTOR_LOADS | VECTOR_STORES), (0x0f00, WORKGROUP_MEMORY | SCALAR_LOADS)];
    let awaited: u32 =
        fields.iter().filter(|field| !counts & field.0 != 0).map(|field| field.1).sum();
    Ok(reader.emit_with(Opcode::WaitMemory, awaited, Type::VOID, &[]).into())
}

fn numbered_hint(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [number] = call.exactly()?;
    let number = reader.setting(number, 32)? & call.immediate::<u32>();
    Ok(reader.emit_with(call.builtin.opcode, number, Type::VOID, &[]).into())
}

/// The intrinsics that `atomicrmw` has replaced, read as LLVM upgrades them.
fn old_atomic(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (address, value, order, volatile) = match *call.arguments {
        [address, value] => (address, value, Ordering::Relaxed, false),
        [address, value, order, _scope, volatile] => {
            let order = match reader.setting(order, 32)? {
                2 => Ordering::Relaxed,
                4 => Ordering::Acquire,
                5 => Ordering::Release,
                6 => Ordering::AcqRel,
                _ => Ordering::SeqCst,
            };
            (address, value, order, reader.switch_setting(volatile)?)
        }
        _ => return Err(call.wrong_count()),
    };
    let ty = call.ty()?;
    let access = Access {
        align: reader.types.layout(call.result).align,
        op: call.immediate(),
        scope: Scope::Agent,
        coarse: true,
        may_flush: ty == Type::F32,
        order,
        volatile,
        ..Access::default()
    };
    Ok(reader.emit_access(Opcode::AtomicRmw, access, ty, &[value, address]).into())
}
