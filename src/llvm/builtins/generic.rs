//! The intrinsics that all targets share.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_10, LOG2_E, LOG10_2};

use super::{Builtin, Call};
use crate::Result;
use crate::ir::{Access, Combine, Flags, FloatCC, IntCC, Opcode, Type, Value};
use crate::llvm::body::Local;
use crate::llvm::types::Ty;
use crate::llvm::{Reader, unsupported};

pub fn find(name: &str) -> Option<Builtin> {
    if let Some(opcode) = instruction(name) {
        return Some(Builtin::plain(opcode));
    }
    if let Some(operation) = name.strip_prefix("vector.reduce.") {
        return Some(Builtin::new(reduce).with(reduction(operation)?));
    }
    let overflow = |test| Builtin::new(with_overflow).of(test);
    Some(match name {
        "exp" | "exp2" | "exp10" | "log" | "log2" | "log10" | "sin" | "cos" | "tan" | "asin"
        | "acos" | "atan" | "atan2" | "sinh" | "cosh" | "tanh" | "pow" | "powi" => {
            Builtin::new(|reader, call| {
                let name = reader.cursor.str(call.name).split('.').nth(1).unwrap_or_default();
                let name = if name == "powi" { "pown" } else { name };
                Ok(reader.math(name, call.ty()?, call.flags, call.arguments)?.into())
            })
        }
        "sincos" => Builtin::new(|reader, call| {
            let [x] = call.exactly()?;
            let sine = reader.math("sin", reader.type_of(x), call.flags, &[x])?;
            let cosine = reader.math("cos", reader.type_of(x), call.flags, &[x])?;
            reader.aggregate(&[sine, cosine])
        }),
        "ctlz" => Builtin::new(count_zeros).of(Opcode::Clz),
        "cttz" => Builtin::new(count_zeros).of(Opcode::Ctz),
        "abs" => Builtin::new(|reader, call| {
            let [x, _] = call.exactly()?;
            Ok(reader.apply(Opcode::Iabs, [x]).into())
        }),
        "uadd.with.overflow" => overflow(Opcode::UaddOverflows),
        "sadd.with.overflow" => overflow(Opcode::SaddOverflows),
        "usub.with.overflow" => overflow(Opcode::Icmp).with(IntCC::Ult),
        "ssub.with.overflow" => overflow(Opcode::SsubOverflows),
        "umul.with.overflow" => overflow(Opcode::UmulOverflows),
        "smul.with.overflow" => overflow(Opcode::SmulOverflows),
        "ushl.sat" => Builtin::new(saturating_shift).of(Opcode::Ushr),
        "sshl.sat" => Builtin::new(saturating_shift).of(Opcode::Sshr),
        "scmp" => Builtin::new(three_way).with(IntCC::Slt),
        "ucmp" => Builtin::new(three_way).with(IntCC::Ult),
        "minimumnum" => Builtin::new(quieted).of(Opcode::Fmin),
        "maximumnum" => Builtin::new(quieted).of(Opcode::Fmax),
        "lround" | "llround" => Builtin::new(round_to_integer).of(Opcode::Round),
        "lrint" | "llrint" => Builtin::new(round_to_integer).of(Opcode::Nearest),
        "ldexp" => Builtin::new(ldexp),
        "frexp" => Builtin::new(frexp),
        "modf" => Builtin::new(|reader, call| {
            let [x] = call.exactly()?;
            let parts = reader.fraction_and_whole(x);
            reader.aggregate(&parts)
        }),
        "is.fpclass" => Builtin::new(|reader, call| {
            let [x, classes] = call.exactly()?;
            let operands = [x, reader.splat(classes, reader.type_of(x))];
            Ok(reader.emit(Opcode::IsClass, call.ty()?, &operands).into())
        }),
        "convert.to.fp16" => Builtin::new(|reader, call| {
            let half = reader.emit(Opcode::Fdemote, Type::F16, &call.exactly::<1>()?);
            Ok(reader.bitcast(half, Type::I16).into())
        }),
        "convert.from.fp16" => Builtin::new(|reader, call| {
            let half = reader.emit(Opcode::Bitcast, Type::F16, &call.exactly::<1>()?);
            Ok(reader.convert_float(half, call.ty()?).into())
        }),
        "memcpy" | "memcpy.inline" => Builtin::new(bulk_memory).of(Opcode::Memcpy),
        "memmove" => Builtin::new(bulk_memory).of(Opcode::Memmove),
        "memset" | "memset.inline" => Builtin::new(bulk_memory).of(Opcode::Memset),
        "masked.load" | "masked.gather" => Builtin::new(masked_load),
        "masked.store" | "masked.scatter" => Builtin::new(masked_store),
        "ptrmask" => Builtin::new(mask_pointer),
        "expect"
        | "expect.with.probability"
        | "launder.invariant.group"
        | "strip.invariant.group"
        | "ssa.copy" => Builtin::new(|_, call| {
            call.arguments.first().map(|&x| x.into()).ok_or_else(|| call.wrong_count())
        }),
        "arithmetic.fence" => Builtin::plain(Opcode::Freeze),
        "is.constant" => Builtin::new(|reader, _| Ok(reader.constant(Type::I1, 0).into())),
        "objectsize" => Builtin::new(|reader, call| {
            let [_, wants_least, _, _] = call.exactly()?;
            let unknown = if reader.switch_setting(wants_least)? { 0 } else { u64::MAX };
            Ok(reader.constant(call.ty()?, unknown).into())
        }),
        "invariant.start" => Builtin::new(|reader, call| Ok(reader.undef(call.ty()?).into())),
        "readcyclecounter" => Builtin::plain(Opcode::Clock),
        "trap" | "ubsantrap" => Builtin::new(stop).of(Opcode::Trap),
        "assume"
        | "lifetime.start"
        | "lifetime.end"
        | "invariant.end"
        | "dbg.value"
        | "dbg.declare"
        | "dbg.label"
        | "dbg.assign"
        | "dbg.addr"
        | "donothing"
        | "sideeffect"
        | "experimental.noalias.scope.decl"
        | "experimental.convergence.entry"
        | "experimental.convergence.anchor"
        | "experimental.convergence.loop"
        | "prefetch"
        | "fake.use"
        | "var.annotation"
        | "debugtrap" => Builtin::IGNORED,
        _ => return None,
    })
}

pub fn instruction(name: &str) -> Option<Opcode> {
    Some(match name {
        "smin" => Opcode::Smin,
        "smax" => Opcode::Smax,
        "umin" => Opcode::Umin,
        "umax" => Opcode::Umax,
        "uadd.sat" => Opcode::UaddSat,
        "sadd.sat" => Opcode::SaddSat,
        "usub.sat" => Opcode::UsubSat,
        "ssub.sat" => Opcode::SsubSat,
        "fshl" => Opcode::FunnelLeft,
        "fshr" => Opcode::FunnelRight,
        "ctpop" => Opcode::Popcnt,
        "bitreverse" => Opcode::Bitrev,
        "bswap" => Opcode::Bswap,
        "sqrt" => Opcode::Sqrt,
        "fma" => Opcode::Fma,
        "fmuladd" => Opcode::Fmuladd,
        "fabs" => Opcode::Fabs,
        "copysign" => Opcode::Fcopysign,
        "minnum" => Opcode::Fmin,
        "maxnum" => Opcode::Fmax,
        "minimum" => Opcode::Fminimum,
        "maximum" => Opcode::Fmaximum,
        "canonicalize" => Opcode::Canonicalize,
        "floor" => Opcode::Floor,
        "ceil" => Opcode::Ceil,
        "trunc" => Opcode::Trunc,
        "rint" | "nearbyint" | "roundeven" => Opcode::Nearest,
        "round" => Opcode::Round,
        "fptosi.sat" => Opcode::FcvtToSintSat,
        "fptoui.sat" => Opcode::FcvtToUintSat,
        _ => return None,
    })
}

/// The operation in the name of a reduction.
pub fn reduction(name: &str) -> Option<Combine> {
    let found = Combine::ALL[crate::llvm::instructions::position(Combine::WORDS, name.as_bytes())?];
    let is_for_memory = matches!(
        found,
        Combine::Swap
            | Combine::Nand
            | Combine::Inc
            | Combine::Dec
            | Combine::SubCond
            | Combine::SubSat
            | Combine::Sub
            | Combine::Fsub
    );
    (!is_for_memory).then_some(found)
}

impl Reader<'_> {
    /// A function of the math library, or what the flags allow in its place.
    pub(super) fn math(
        &mut self,
        name: &str,
        ty: Type,
        flags: Flags,
        operands: &[Value],
    ) -> Result<Value> {
        let (&[x], false) = (operands, ty.lane() == Type::F64) else {
            return self.library_call(name, ty, operands);
        };
        let approximate = flags.contains(Flags::APPROXIMATE) && ty.lane() == Type::F32;
        let scale = |this: &mut Self, x, factor| {
            let factor = this.float_constant(ty, factor);
            this.apply_flagged(Opcode::Fmul, flags, [x, factor])
        };
        Ok(match name {
            "exp2" => self.apply_flagged(Opcode::Exp2, flags, [x]),
            "log2" => self.apply_flagged(Opcode::Log2, flags, [x]),
            "exp" | "exp10" if approximate => {
                let power = scale(self, x, if name == "exp" { LOG2_E } else { LOG2_10 });
                self.apply_flagged(Opcode::Exp2, flags, [power])
            }
            "log" | "log10" if approximate => {
                let logarithm = self.apply_flagged(Opcode::Log2, flags, [x]);
                scale(self, logarithm, if name == "log" { LN_2 } else { LOG10_2 })
            }
            "sin" | "cos" if approximate => {
                let turns = scale(self, x, FRAC_1_PI / 2.0);
                self.apply(if name == "sin" { Opcode::SinTurns } else { Opcode::CosTurns }, [turns])
            }
            _ => self.library_call(name, ty, operands)?,
        })
    }

    /// Both have the sign of `x`, and an infinity is whole.
    fn fraction_and_whole(&mut self, x: Value) -> [Value; 2] {
        let ty = self.type_of(x);
        let whole = self.apply(Opcode::Trunc, [x]);
        let difference = self.apply(Opcode::Fsub, [x, whole]);
        let is_whole = self.compare_floats(FloatCC::Oeq, x, whole);
        let zero = self.constant(ty, 0);
        let magnitude = self.select(is_whole, zero, difference);
        [self.apply(Opcode::Fcopysign, [magnitude, x]), whole]
    }
}

fn count_zeros(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, never_zero] = call.exactly()?;
    let flags = if reader.switch_setting(never_zero)? { Flags::NON_ZERO } else { Flags::NONE };
    Ok(reader.apply_flagged(call.builtin.opcode, flags, [x]).into())
}

fn with_overflow(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let operands: [Value; 2] = call.exactly()?;
    let operation = match call.builtin.opcode {
        Opcode::UaddOverflows | Opcode::SaddOverflows => Opcode::Iadd,
        Opcode::UmulOverflows | Opcode::SmulOverflows => Opcode::Imul,
        _ => Opcode::Isub,
    };
    let result = reader.apply(operation, operands);
    let ty = reader.type_of(result).with_lane(Type::I1);
    let overflows = reader.emit_with(call.builtin.opcode, call.builtin.bits, ty, &operands);
    reader.aggregate(&[result, overflows])
}

/// A shift has overflowed if the shift back gives another number.
fn saturating_shift(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, amount] = call.exactly()?;
    let ty = reader.type_of(x);
    let shifted = reader.apply(Opcode::Ishl, [x, amount]);
    let restored = reader.apply(call.builtin.opcode, [shifted, amount]);
    let fits = reader.compare(IntCC::Eq, restored, x);
    let mut limit = reader.constant(ty, u64::MAX);
    if call.builtin.opcode == Opcode::Sshr {
        let greatest = reader.apply_constant(Opcode::Ushr, limit, 1);
        let sign = reader.apply_constant(Opcode::Sshr, x, u64::from(ty.lane_bits() - 1));
        limit = reader.apply(Opcode::Bxor, [greatest, sign]);
    }
    Ok(reader.select(fits, shifted, limit).into())
}

fn three_way(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x, y], ty) = (call.exactly()?, call.ty()?);
    let less = reader.compare(call.immediate(), x, y);
    let greater = reader.compare(call.immediate(), y, x);
    let (minus_one, rest) =
        (reader.constant(ty, u64::MAX), reader.resize(greater, ty, Opcode::Uextend));
    Ok(reader.select(less, minus_one, rest).into())
}

/// The instruction, with signalling NaNs taken as quiet ones.
fn quieted(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let operands = call.exactly::<2>()?.map(|x| reader.apply(Opcode::Canonicalize, [x]));
    Ok(reader.instruction_for(call, &operands)?.into())
}

fn round_to_integer(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let rounded = reader.apply(call.builtin.opcode, call.exactly::<1>()?);
    Ok(reader.emit(Opcode::FcvtToSint, call.ty()?, &[rounded]).into())
}

pub fn ldexp(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x, mut exponent] = call.exactly()?;
    if reader.type_of(exponent).lane_bits() > 32 {
        exponent = reader.apply_constant(Opcode::Smin, exponent, i32::MAX as u64);
        exponent = reader.apply_constant(Opcode::Smax, exponent, i32::MIN as u64);
    }
    let exponent = reader.resize(exponent, Type::I32, Opcode::Sextend);
    let exponent = reader.splat(exponent, reader.type_of(x));
    Ok(reader.apply_flagged(Opcode::Ldexp, call.flags, [x, exponent]).into())
}

fn frexp(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [x] = call.exactly()?;
    let Some(Ty::Plain(ty)) = reader.types.field(call.result, 1).map(|field| field.ty) else {
        return Err(super::wrong_result());
    };
    let mantissa = reader.apply(Opcode::FrexpMantissa, [x]);
    let exponent = reader.emit(Opcode::FrexpExponent, ty.with_lane(Type::I32), &[x]);
    let exponent = reader.resize(exponent, ty, Opcode::Sextend);
    reader.aggregate(&[mantissa, exponent])
}

fn reduce(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let (ty, operation) = (call.ty()?, call.immediate::<Combine>());
    if let Combine::Fadd | Combine::Fmul = operation {
        let [mut total, x] = call.exactly()?;
        let opcode = if operation == Combine::Fadd { Opcode::Fadd } else { Opcode::Fmul };
        for index in 0..reader.type_of(x).lanes() {
            let lane = reader.lane(x, index);
            total = reader.apply_flagged(opcode, call.flags, [total, lane]);
        }
        return Ok(total.into());
    }
    let [x] = call.exactly()?;
    let is_vector = reader.type_of(x).is_vector();
    Ok(if is_vector { reader.emit_with(Opcode::ReduceLanes, operation, ty, &[x]) } else { x }
        .into())
}

fn bulk_memory(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [to, source, bytes, volatile] = call.exactly()?;
    let (align, volatile) = (call.align.unwrap_or(0), reader.switch_setting(volatile)?);
    let access = Access { align, volatile, ..Access::default() };
    Ok(reader.emit_access(call.builtin.opcode, access, Type::VOID, &[to, source, bytes]).into())
}

impl Reader<'_> {
    /// The access to one lane of a masked load or store, whose alignment is an argument up to
    /// LLVM 21 and an attribute after.
    fn masked_access(&self, call: &Call<'_>, align: &[Value], lane: Type) -> Result<Access> {
        let align = match *align {
            [] => call.align.unwrap_or(0),
            [bytes] => self.setting(bytes, 32)?.max(1).trailing_zeros() as u8,
            _ => return Err(call.wrong_count()),
        };
        if !lane.bits().is_multiple_of(8) {
            return Err(unsupported("a masked access to lanes that are not whole bytes"));
        }
        Ok(Access { align: align.min(lane.bytes().trailing_zeros() as u8), ..Access::default() })
    }

    fn lane_address(&mut self, address: Value, lane: Type, index: u32) -> Value {
        if self.type_of(address).is_vector() {
            return self.lane(address, index);
        }
        let offset = self.constant(self.type_of(address).as_int(), (index * lane.bytes()).into());
        self.apply(Opcode::PtrAdd, [address, offset])
    }

    /// Runs what `write` emits only if `condition` holds, and gives its value or else `otherwise`.
    pub(super) fn only_if(
        &mut self,
        condition: Value,
        otherwise: Option<Value>,
        write: impl FnOnce(&mut Self) -> Value,
    ) -> Option<Value> {
        let (guarded, after) = (self.function.make_block(), self.function.make_block());
        let edges = [
            self.function.make_edge(guarded, &[]),
            self.function.make_edge(after, otherwise.as_slice()),
        ];
        self.emit(Opcode::Brif, Type::VOID, &[condition]);
        self.function.set_edges(self.block, &edges);
        self.block = guarded;
        let value = write(self);
        let edge = self.function.make_edge(after, otherwise.and(Some(value)).as_slice());
        self.emit(Opcode::Jump, Type::VOID, &[]);
        self.function.set_edges(guarded, &[edge]);
        self.block = after;
        otherwise.map(|value| self.function.append_param(after, self.type_of(value)))
    }
}

fn masked_load(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [address, ref align @ .., mask, otherwise] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let ty = call.ty()?;
    let access = reader.masked_access(call, align, ty.lane())?;
    let mut lanes = crate::llvm::Values::new();
    for index in 0..ty.lanes() {
        let (wanted, otherwise) = (reader.lane(mask, index), reader.lane(otherwise, index));
        lanes.extend(reader.only_if(wanted, Some(otherwise), |reader| {
            let address = reader.lane_address(address, ty.lane(), index);
            reader.emit_access(Opcode::Load, access, ty.lane(), &[address])
        }));
    }
    Ok(reader.vector(ty, &lanes).into())
}

fn masked_store(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [value, address, ref align @ .., mask] = *call.arguments else {
        return Err(call.wrong_count());
    };
    let ty = reader.type_of(value);
    let access = reader.masked_access(call, align, ty.lane())?;
    for index in 0..ty.lanes() {
        let wanted = reader.lane(mask, index);
        reader.only_if(wanted, None, |reader| {
            let operands =
                [reader.lane(value, index), reader.lane_address(address, ty.lane(), index)];
            reader.emit_access(Opcode::Store, access, Type::VOID, &operands)
        });
    }
    Ok(Local::Nothing)
}

/// Stays a sum on the pointer, so that its object and address space can still be traced.
fn mask_pointer(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [pointer, mask] = call.exactly()?;
    let ty = reader.type_of(pointer).as_int();
    let (bits, mask) = (reader.bitcast(pointer, ty), reader.resize(mask, ty, Opcode::Uextend));
    let masked = reader.apply(Opcode::Band, [bits, mask]);
    let change = reader.apply(Opcode::Isub, [masked, bits]);
    Ok(reader.apply(Opcode::PtrAdd, [pointer, change]).into())
}

/// Ends the block with the instruction. What follows goes to a block that nothing reaches.
pub fn stop(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    reader.instruction_for(call, &[])?;
    reader.block = reader.function.make_block();
    Ok(Local::Nothing)
}
