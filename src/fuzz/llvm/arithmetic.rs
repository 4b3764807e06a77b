//! Instructions that only compute.

use super::{Term, Writer, constant, shaped, spell, truth, word};
use crate::ir::{
    ByteFloat, Combine, Element, Flags, FloatCC, InstData, IntCC, Opcode, Product, Traits, Type,
    eval,
};
use crate::isa::Op;
use crate::target::Generation;

use Opcode::*;

const FLAGS: [(Flags, &str); 12] = [
    (Flags::NUW, " nuw"),
    (Flags::NSW, " nsw"),
    (Flags::EXACT, " exact"),
    (Flags::DISJOINT, " disjoint"),
    (Flags::NON_NEGATIVE, " nneg"),
    (Flags::NO_NAN, " nnan"),
    (Flags::NO_INFINITY, " ninf"),
    (Flags::NO_SIGNED_ZERO, " nsz"),
    (Flags::RECIPROCAL, " arcp"),
    (Flags::CONTRACT, " contract"),
    (Flags::APPROXIMATE, " afn"),
    (Flags::REASSOCIATE, " reassoc"),
];

/// LLVM's name for an instruction.
fn instruction(opcode: Opcode) -> Option<&'static str> {
    Some(match opcode {
        Iadd | Isub | Imul | Band | Bor | Bxor | Ishl => &opcode.info().name[1..],
        Udiv | Sdiv | Urem | Srem | Fadd | Fsub | Fmul | Fdiv | Fneg | Freeze => opcode.info().name,
        Ushr => "lshr",
        Sshr => "ashr",
        Uextend => "zext",
        Sextend => "sext",
        Ireduce => "trunc",
        Fpromote => "fpext",
        Fdemote => "fptrunc",
        FcvtToSint => "fptosi",
        FcvtToUint => "fptoui",
        FcvtFromSint => "sitofp",
        FcvtFromUint => "uitofp",
        SpaceCast => "addrspacecast",
        _ => return None,
    })
}

/// The intrinsic that takes the same operands, of any type.
fn intrinsic(opcode: Opcode) -> Option<String> {
    let name = match opcode {
        Smin | Smax | Umin | Umax | UaddSat | SaddSat | UsubSat | SsubSat | Bswap | Sqrt | Fma
        | Fmuladd | Fabs | Canonicalize | Floor | Ceil | Trunc | Round | Ldexp | Exp2 | Log2 => {
            opcode.info().name
        }
        Fcopysign | Fminimum | Fmaximum => &opcode.info().name[1..],
        FunnelLeft => "fshl",
        FunnelRight => "fshr",
        Popcnt => "ctpop",
        Bitrev => "bitreverse",
        Fmin => "minnum",
        Fmax => "maxnum",
        Nearest => "roundeven",
        FcvtToSintSat => "fptosi.sat",
        FcvtToUintSat => "fptoui.sat",
        _ => return None,
    };
    Some(name.replace('_', ".") + ".")
}

/// The intrinsic for one of the hardware's operations on a scalar float.
fn hardware_intrinsic(opcode: Opcode) -> Option<&'static str> {
    Some(match opcode {
        RcpApprox => "amdgcn.rcp.",
        RsqApprox => "amdgcn.rsq.",
        SqrtApprox => "amdgcn.sqrt.",
        Exp2Approx => "amdgcn.exp2.",
        Log2Approx => "amdgcn.log.",
        SinTurns => "amdgcn.sin.",
        CosTurns => "amdgcn.cos.",
        Fract => "amdgcn.fract.",
        Fmedian => "amdgcn.fmed3.",
        IsClass => "amdgcn.class.",
        DivFixup => "amdgcn.div.fixup.",
        FrexpMantissa => "amdgcn.frexp.mant.",
        FrexpExponent => "amdgcn.frexp.exp.",
        _ => return None,
    })
}

impl Writer<'_> {
    pub(super) fn arithmetic(&mut self, data: InstData, of: &[Term]) -> Option<Term> {
        let (InstData { opcode, ty, .. }, x) = (data, of.first()?);
        if self.trips_llvm(opcode, x.ty.lane(), ty.lane()) {
            return None;
        }
        let flags = FLAGS.iter().filter(|(flag, _)| data.flags.contains(*flag));
        let flags: String = flags.map(|(_, word)| *word).collect();
        if let Some(name) = instruction(opcode) {
            let name = format!("{name}{flags}");
            return Some(match of {
                [_, amount]
                    if matches!((opcode, ty.lane_bits()), (Ishl | Ushr | Sshr, 32 | 64)) =>
                {
                    let mask = constant(ty, (ty.lane_bits() - 1).into());
                    let amount = self.binary("and", amount, &mask);
                    self.binary(&name, x, &amount)
                }
                [_, y] => self.binary(&name, x, y),
                _ if matches!(opcode, Fneg | Freeze) => self.emit(ty, format_args!("{name} {x}")),
                _ => self.cast(&name, x, ty),
            });
        }
        if let Some(name) = intrinsic(opcode) {
            (opcode != Bswap || ty.lane_bits().is_multiple_of(16)).then_some(())?;
            let call = self.call_text(&spell(ty), ty, &name, of);
            return Some(self.emit(ty, format_args!("call{flags} {call}")));
        }
        if let Some(name) = hardware_intrinsic(opcode) {
            let lane = |index| {
                let operands: Vec<_> = of.iter().map(|x| self.lane(x, index)).collect();
                self.on_hardware(opcode, name, ty.lane(), &operands)
            };
            let lanes: Vec<_> = (0..ty.lanes()).map(lane).collect::<Option<_>>()?;
            return Some(self.vector(ty, &lanes));
        }
        Some(match opcode {
            Select => self.select(x, &of[1], &of[2]),
            Bitcast if ty.is_ptr() => self.cast("inttoptr", x, ty),
            Bitcast => self.cast(if x.ty.is_ptr() { "ptrtoint" } else { "bitcast" }, x, ty),
            Icmp => self.compare(&format!("icmp {}", IntCC::WORDS[data.bits as usize]), x, &of[1]),
            Fcmp => {
                let condition = FloatCC::WORDS[data.bits as usize];
                self.compare(&format!("fcmp{flags} {condition}"), x, &of[1])
            }
            Iabs | Clz | Ctz => {
                let name = if opcode == Iabs {
                    "abs."
                } else if opcode == Clz {
                    "ctlz."
                } else {
                    "cttz."
                };
                self.call(ty, name, &[x.clone(), truth(data.flags.contains(Flags::NON_ZERO))])
            }
            Umulhi | Smulhi => self.high_product(opcode == Smulhi, x, &of[1]),
            UaddOverflows | SaddOverflows | SsubOverflows | UmulOverflows | SmulOverflows => {
                let both = format!("{{{}, {}}}", spell(x.ty), spell(ty));
                let name = format!("{}.with.overflow.", &opcode.info().name[..4]);
                let call = self.call_text(&both, Type::VOID, &name, of);
                let result = self.named(format_args!("call {call}"));
                self.emit(ty, format_args!("extractvalue {both} {result}, 1"))
            }
            BytePermute if self.has(Op::VPermB32) => self.call(ty, "amdgcn.perm", of),
            PackTruncated => self.call(ty, "amdgcn.cvt.pkrtz", of),
            FromByteFloat | ToByteFloats => {
                let ByteFloat { format, position } = data.immediate();
                let format = Element::WORDS[format as usize];
                let (name, position) = match opcode {
                    FromByteFloat => (format!("amdgcn.cvt.f32.{format}"), word(position)),
                    _ => (format!("amdgcn.cvt.pk.{format}.f32"), truth(position == 1)),
                };
                self.call(ty, &name, &[of, &[position]].concat())
            }
            Vector => self.vector(ty, of),
            ExtractLane => self.emit(ty, format_args!("extractelement {x}, {}", of[1])),
            InsertLane => self.emit(ty, format_args!("insertelement {x}, {}, {}", of[1], of[2])),
            ReduceLanes => {
                let how: Combine = data.immediate();
                let name = format!("vector.reduce.{}.", Combine::WORDS[how as usize]);
                let start = [(Combine::Fadd, -0.0), (Combine::Fmul, 1.0)].into_iter();
                let start = start.filter(|start| start.0 == how).map(|start| float(ty, start.1));
                self.call(ty, &name, &start.chain([x.clone()]).collect::<Vec<_>>())
            }
            Dot => self.dot(data.immediate(), of)?,
            _ => return None,
        })
    }

    /// Whether LLVM 22 is known to crash on an operation or to get it wrong.
    fn trips_llvm(&self, opcode: Opcode, from: Type, to: Type) -> bool {
        let is_gfx7 = self.target.generation() == Generation::Gfx7;
        match opcode {
            // It crashes.
            FcvtToSintSat | FcvtToUintSat => to.bits() > 64,
            FcvtToSint | FcvtToUint => to == Type::I1,
            FunnelLeft | FunnelRight => to.bits() > 64 && to != Type::I128,
            Fmin | Fmax | Fminimum | Fmaximum => to == Type::BF16,
            // It gives the wrong answer.
            UaddOverflows | SaddOverflows | SsubOverflows | SmulOverflows | Smulhi => {
                from == Type::I1
            }
            Clz | Ctz if is_gfx7 && from.bits() > 32 => true,
            // It keeps an `f16` in `f32`, and does not round it.
            Ldexp | Fma | Fmul | Fadd | Fsub | Fdiv | Sqrt if is_gfx7 && to == Type::F16 => true,
            // It rounds twice.
            Fma => to == Type::BF16,
            FcvtFromSint | FcvtFromUint if to == Type::BF16 && from.bits() > 24 => true,
            // It rounds to `bf16` towards zero.
            _ => is_gfx7 && to == Type::BF16 && opcode.is(Traits::LANEWISE) && opcode != Select,
        }
    }

    pub(super) fn has(&self, op: Op) -> bool {
        op.exists_on(&self.target)
    }

    /// Notes an integer's width, and spells it.
    pub(super) fn integer(&mut self, bits: u32) -> String {
        self.text.has_wide_integers |= Type::int(bits).is_none();
        format!("i{bits}")
    }

    fn high_product(&mut self, is_signed: bool, x: &Term, y: &Term) -> Term {
        let (ty, width) = (x.ty, x.ty.lane_bits());
        let (lane, extend) = (self.integer(2 * width), if is_signed { "sext" } else { "zext" });
        let wide = shaped(ty, &lane);
        let [x, y] = [x, y].map(|x| self.named(format_args!("{extend} {x} to {wide}")));
        let product = self.named(format_args!("mul {wide} {x}, {y}"));
        let amount =
            if ty.is_vector() { format!("splat ({lane} {width})") } else { width.to_string() };
        let high = self.named(format_args!("lshr {wide} {product}, {amount}"));
        self.emit(ty, format_args!("trunc {wide} {high} to {}", spell(ty)))
    }

    /// Calls an intrinsic, in `f32` if the target lacks it for a narrower type.
    fn on_hardware(&mut self, opcode: Opcode, name: &str, ty: Type, of: &[Term]) -> Option<Term> {
        let operand = of[0].ty;
        let is_native = match operand {
            Type::F16 => self.has(Op::VAddF16) && !matches!(opcode, Fmedian | FrexpExponent),
            Type::F64 => opcode != Fmedian,
            _ => operand == Type::F32,
        };
        if is_native {
            return Some(self.call(ty, name, of));
        } else if operand == Type::F64 || matches!(opcode, Fract | IsClass | DivFixup) {
            return None;
        }
        let wide: Vec<_> = of.iter().map(|x| self.cast("fpext", x, Type::F32)).collect();
        let result = self.call(if ty.is_float() { Type::F32 } else { ty }, name, &wide);
        Some(self.cast("fptrunc", &result, ty))
    }

    fn dot(&mut self, product: Product, of: &[Term]) -> Option<Term> {
        let Product { a, unsigned_a, unsigned_b, clamp, .. } = product;
        let (mut arguments, ty) = (of.to_vec(), of[2].ty);
        let (op, name) = match (a, unsigned_a, unsigned_b) {
            (Element::F16, ..) if ty == Type::F32 => (Op::VDot2F32F16, "fdot2"),
            (Element::I16, false, false) => (Op::VDot2I32I16, "sdot2"),
            (Element::I16, true, true) => (Op::VDot2U32U16, "udot2"),
            (Element::I8, true, true) => (Op::VDot4U32U8, "udot4"),
            (Element::I4, true, true) => (Op::VDot8U32U4, "udot8"),
            (Element::I8, ..) if self.has(Op::VDot4I32Iu8) => (Op::VDot4I32Iu8, "sudot4"),
            (Element::I4, ..) if self.has(Op::VDot8I32Iu4) => (Op::VDot8I32Iu4, "sudot8"),
            (Element::I8, false, false) => (Op::VDot4I32I8, "sdot4"),
            (Element::I4, false, false) => (Op::VDot8I32I4, "sdot8"),
            _ => return None,
        };
        if a == Element::I16 {
            arguments[..2].iter_mut().for_each(|x| *x = self.cast("bitcast", x, Type::I16X2));
        } else if name.starts_with("su") {
            arguments.insert(1, truth(!unsigned_b));
            arguments.insert(0, truth(!unsigned_a));
        }
        arguments.push(truth(clamp));
        self.has(op).then(|| self.call(ty, &format!("amdgcn.{name}"), &arguments))
    }
}

fn float(ty: Type, value: f64) -> Term {
    constant(ty, eval::from_f64(ty, value) as u64)
}
