//! The intrinsics that all targets share.

use std::f64::consts::{FRAC_1_PI, LN_2, LOG2_10, LOG2_E, LOG10_2};

use super::device::conversions::rounding;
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
    let answer = |bits: u64| {
        Builtin::new(|reader, call| Ok(reader.constant(call.ty()?, call.immediate()).into()))
            .with(bits)
    };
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
        "sincos" | "sincospi" => Builtin::new(|reader, call| {
            let [x] = call.exactly()?;
            let names = if call.immediate() { ["sinpi", "cospi"] } else { ["sin", "cos"] };
            let [sine, cosine] =
                names.map(|name| reader.math(name, reader.type_of(x), call.flags, &[x]));
            reader.aggregate(&[sine?, cosine?])
        })
        .with(name == "sincospi"),
        "fptrunc.round" => Builtin::new(|reader, call| {
            let ([x], mode) = (call.exactly()?, reader.cursor.str(call.metadata));
            let direction = rounding(mode).ok_or_else(|| unsupported("this rounding mode"))?;
            Ok(reader.round_to_float(x, false, call.ty()?, direction).into())
        }),
        "umul.fix" | "umul.fix.sat" => Builtin::new(fixed_point).of(Opcode::Imul).with(false),
        "smul.fix" | "smul.fix.sat" => Builtin::new(fixed_point).of(Opcode::Imul).with(true),
        "udiv.fix" | "udiv.fix.sat" => Builtin::new(fixed_point).of(Opcode::Udiv).with(false),
        "sdiv.fix" | "sdiv.fix.sat" => Builtin::new(fixed_point).of(Opcode::Sdiv).with(true),
        "clmul" => Builtin::new(carryless_product),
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
        "ptrmask" => Builtin::new(mask_pointer),
        "expect"
        | "expect.with.probability"
        | "launder.invariant.group"
        | "strip.invariant.group"
        | "annotation"
        | "ptr.annotation"
        | "preserve.static.offset"
        | "ssa.copy" => Builtin::new(|_, call| {
            call.arguments.first().map(|&x| x.into()).ok_or_else(|| call.wrong_count())
        }),
        "arithmetic.fence" => Builtin::plain(Opcode::Freeze),
        "is.constant" | "stacksave" => answer(0),
        "allow.ubsan.check" | "allow.runtime.check" | "public.type.test" => answer(1),
        // To nearest, ties to even.
        "get.rounding" | "flt.rounds" => answer(1),
        "objectsize" => Builtin::new(|reader, call| {
            let [_, wants_least, _, _] = call.exactly()?;
            let unknown = if reader.switch_setting(wants_least)? { 0 } else { u64::MAX };
            Ok(reader.constant(call.ty()?, unknown).into())
        }),
        "invariant.start" => Builtin::new(|reader, call| Ok(reader.undef(call.ty()?).into())),
        "readcyclecounter" => Builtin::plain(Opcode::Clock),
        "readsteadycounter" => Builtin::plain(Opcode::WallClock),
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
        | "stackrestore"
        | "pseudoprobe"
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

/// A product or a quotient of numbers that have some bits after the point.
fn fixed_point(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x, y, scale], ty, signed) = (call.exactly()?, call.ty()?, call.immediate());
    let wide = Type::int(2 * ty.lane_bits()).ok_or_else(|| unsupported("this type"))?;
    let scale = reader.setting(scale, 7)?.into();
    let (extend, shift) =
        if signed { (Opcode::Sextend, Opcode::Sshr) } else { (Opcode::Uextend, Opcode::Ushr) };
    let [x, y] = [x, y].map(|x| reader.resize(x, wide, extend));
    let exact = if call.builtin.opcode == Opcode::Imul {
        let product = reader.apply(Opcode::Imul, [x, y]);
        reader.apply_constant(shift, product, scale)
    } else {
        let raised = reader.apply_constant(Opcode::Ishl, x, scale);
        reader.apply(call.builtin.opcode, [raised, y])
    };
    Ok(match reader.cursor.str(call.name).contains(".sat") {
        true => reader.saturate(exact, signed, ty, signed),
        false => reader.resize(exact, ty, extend),
    }
    .into())
}

fn carryless_product(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let ([x, y], ty) = (call.exactly()?, call.ty()?);
    let mut sum = reader.constant(ty, 0);
    for bit in 0..u64::from(ty.lane_bits()) {
        let lowered = reader.apply_constant(Opcode::Ushr, y, bit);
        let digit = reader.apply_constant(Opcode::Band, lowered, 1);
        let raised = reader.apply_constant(Opcode::Ishl, x, bit);
        let term = reader.apply(Opcode::Imul, [raised, digit]);
        sum = reader.apply(Opcode::Bxor, [sum, term]);
    }
    Ok(sum.into())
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

fn bulk_memory(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [to, source, bytes, volatile] = call.exactly()?;
    let (align, volatile) = (call.align.unwrap_or(0), reader.switch_setting(volatile)?);
    let access = Access { align, volatile, ..Access::default() };
    Ok(reader.emit_access(call.builtin.opcode, access, Type::VOID, &[to, source, bytes]).into())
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
