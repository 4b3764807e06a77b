//! Vectors: operations become those of lanes, pairs or dwords, and indices become constants.

use super::emit::{Emit, Values};
use super::rules::Expander;
use crate::ir::eval::{Mode, element_bits, float_element};
use crate::ir::{Combine, Element, InstData, IntCC, Opcode, Product, Type, Value};
use crate::isa::Op;

/// Whether registers hold the type's lanes packed, as memory does.
pub(super) fn is_packed(ty: Type) -> bool {
    let bits = ty.lane_bits();
    if ty.is_vector() { bits >= 8 && bits.is_power_of_two() } else { bits > 1 }
}

/// The dwords of a vector that has several lanes in each.
fn as_dwords(ty: Type) -> Option<Type> {
    let fills_dwords = matches!(ty.lane_bits(), 8 | 16) && ty.bits().is_multiple_of(32);
    Type::I32.by(ty.bits() / 32).filter(|_| fills_dwords)
}

/// Cuts the bits of some scalars into scalars of other types, padding the last with zeros.
pub(super) fn regroup(
    e: &mut impl Emit,
    sources: &[Value],
    types: impl Iterator<Item = Type>,
) -> Values {
    let (mut sources, mut used) = (sources.iter().peekable(), 0);
    let mut gather = |ty: Type| {
        let (mut gathered, mut filled) = (e.constant(ty.as_int(), 0), 0);
        while filled < ty.bits()
            && let Some(&&source) = sources.peek()
        {
            let from = e.ty(source).as_int();
            let piece = e.bitcast(from, source);
            let piece = e.binary_constant(Opcode::Ushr, piece, used.into());
            let piece = e.resize(ty.as_int(), piece);
            let piece = e.binary_constant(Opcode::Ishl, piece, filled.into());
            gathered = e.binary(Opcode::Bor, gathered, piece);
            let taken = (from.bits() - used).min(ty.bits() - filled);
            (filled, used) = (filled + taken, (used + taken) % from.bits());
            sources.next_if(|_| used == 0);
        }
        e.bitcast(ty, gathered)
    };
    types.map(&mut gather).collect()
}

/// A value of the type, from the bits of some scalars.
pub(super) fn assemble(e: &mut impl Emit, sources: &[Value], ty: Type) -> Value {
    let lanes = regroup(e, sources, (0..ty.lanes()).map(|_| ty.lane()));
    e.vector(&lanes)
}

impl Expander<'_, '_> {
    /// Whether one instruction does the operation on two lanes.
    fn has_pairs(&self, opcode: Opcode, lane: Type) -> bool {
        use Opcode::*;
        match (lane, opcode) {
            (Type::F32, Fadd | Fsub | Fmul | Fma | Fmuladd | Fneg) => self.exists(Op::VPkFmaF32),
            (Type::F16, Fadd | Fsub | Fmul | Fma | Fmuladd | Fneg | Fmin | Fmax)
            | (Type::I16, Iadd | Isub | Imul | Ishl | Ushr | Sshr | Smin | Smax | Umin | Umax)
            | (Type::I16, UaddSat | SaddSat | UsubSat | SsubSat) => self.exists(Op::VPkFmaF16),
            _ => false,
        }
    }

    pub(super) fn expand_lanewise(&mut self, inst: Value) -> Option<Value> {
        let InstData { opcode, ty, bits, flags, .. } = self.func()[inst];
        let operands = Values::from_slice(self.func().operands(inst));
        let paired = self.has_pairs(opcode, ty.lane());
        if paired && ty.lanes() == 2 || !self.ty(operands[0]).is_vector() {
            return None;
        }
        let bitwise = matches!(opcode, Opcode::Band | Opcode::Bor | Opcode::Bxor);
        if let Some(dwords) = as_dwords(ty).filter(|_| paired || bitwise) {
            let part = if paired { ty.lane().by(2)? } else { Type::I32 };
            let results: Values = (0..dwords.lanes())
                .map(|index| {
                    let parts: Values =
                        operands.iter().map(|&x| self.dword(x, dwords, index, part)).collect();
                    let result = self.flagged(opcode, part, bits, &parts, flags);
                    self.bitcast(Type::I32, result)
                })
                .collect();
            let joined = self.vector(&results);
            return Some(self.bitcast(ty, joined));
        }
        let step = 1 + u32::from(paired);
        let mut results = Values::new();
        for start in (0..ty.lanes()).step_by(step as usize) {
            let count = step.min(ty.lanes() - start);
            let parts: Values = operands.iter().map(|&x| self.slice(x, start, count)).collect();
            let result = self.flagged(opcode, ty.lane().by(count)?, bits, &parts, flags);
            results.extend((0..count).map(|index| self.lane(result, index)));
        }
        Some(self.vector(&results))
    }

    fn slice(&mut self, x: Value, start: u32, count: u32) -> Value {
        let lanes: Values = (start..start + count).map(|index| self.lane(x, index)).collect();
        self.vector(&lanes)
    }

    /// One dword of a vector of narrow lanes, as the type `part`.
    fn dword(&mut self, x: Value, dwords: Type, index: u32, part: Type) -> Value {
        let piece = if self.func()[x].opcode == Opcode::Vector {
            let count = self.ty(x).lanes() / dwords.lanes();
            self.slice(x, index * count, count)
        } else {
            let whole = self.bitcast(dwords, x);
            self.lane(whole, index)
        };
        self.bitcast(part, piece)
    }

    pub(super) fn expand_bitcast(&mut self, inst: Value) -> Option<Value> {
        let (ty, x) = (self.ty(inst), self.func().operands(inst)[0]);
        if is_packed(ty) && is_packed(self.ty(x)) {
            return None;
        }
        let lanes = self.lanes(x);
        Some(assemble(self, &lanes, ty))
    }

    pub(super) fn expand_extract(&mut self, inst: Value) -> Option<Value> {
        let &[x, index] = self.func().operands(inst) else { return None };
        let ty = self.ty(x);
        if let Some(index) = self.func().constant(index) {
            return (index >= ty.lanes().into()).then(|| self.undef(ty.lane()));
        }
        let Some(dwords) = as_dwords(ty) else {
            let lanes = self.lanes(x);
            return Some(self.pick(lanes, index));
        };
        let (position, shift) = self.locate(ty, index);
        let whole = self.bitcast(dwords, x);
        let candidates = self.lanes(whole);
        let dword = self.pick(candidates, position);
        let moved = self.binary(Opcode::Ushr, dword, shift);
        let lane = self.resize(ty.lane().as_int(), moved);
        Some(self.bitcast(ty.lane(), lane))
    }

    /// The dword that holds a narrow lane, and a shift amount that reaches the lane within it.
    fn locate(&mut self, ty: Type, index: Value) -> (Value, Value) {
        let shift = self.binary_constant(Opcode::Ishl, index, ty.lane_bits().ilog2().into());
        (self.binary_constant(Opcode::Ushr, shift, 5), shift)
    }

    /// One of the candidates. Each bit of the index halves their number.
    fn pick(&mut self, mut candidates: Values, index: Value) -> Value {
        let mut bit = 1;
        while candidates.len() > 1 {
            let masked = self.binary_constant(Opcode::Band, index, bit);
            let odd = self.compare_constant(IntCC::Ne, masked, 0);
            let choose = |pair: &[Value]| self.select(odd, pair[pair.len() - 1], pair[0]);
            candidates = candidates.chunks(2).map(choose).collect();
            bit *= 2;
        }
        candidates[0]
    }

    pub(super) fn expand_insert(&mut self, inst: Value) -> Value {
        let [x, lane, index] = std::array::from_fn(|at| self.func().operands(inst)[at]);
        let ty = self.ty(x);
        if let Some(index) = self.func().constant(index) {
            let lanes: Values = (0..ty.lanes())
                .map(|at| if index == u64::from(at) { lane } else { self.lane(x, at) })
                .collect();
            return self.vector(&lanes);
        }
        let Some(dwords) = as_dwords(ty) else {
            return self.replace(x, index, |_, _| lane);
        };
        let (position, shift) = self.locate(ty, index);
        let mask = self.constant(Type::I32, ty.lane_mask());
        let mask = self.binary(Opcode::Ishl, mask, shift);
        let kept = self.binary_constant(Opcode::Bxor, mask, u64::MAX);
        let field = self.bitcast(ty.lane().as_int(), lane);
        let field = self.resize(Type::I32, field);
        let field = self.binary(Opcode::Ishl, field, shift);
        let whole = self.bitcast(dwords, x);
        let replaced = self.replace(whole, position, |e, old| {
            let rest = e.binary(Opcode::Band, old, kept);
            e.binary(Opcode::Bor, rest, field)
        });
        self.bitcast(ty, replaced)
    }

    /// `x` with the lane at the index changed.
    fn replace(
        &mut self,
        x: Value,
        index: Value,
        new: impl Fn(&mut Self, Value) -> Value,
    ) -> Value {
        if !self.ty(x).is_vector() {
            return new(self, x);
        }
        let mut lanes = self.lanes(x);
        for (at, lane) in (0..).zip(&mut lanes) {
            let (here, changed) = (self.compare_constant(IntCC::Eq, index, at), new(self, *lane));
            *lane = self.select(here, changed, *lane);
        }
        self.vector(&lanes)
    }

    pub(super) fn expand_reduction(&mut self, inst: Value) -> Value {
        let how: Combine = self.func()[inst].immediate();
        let lanes = self.lanes(self.func().operands(inst)[0]);
        lanes[1..].iter().fold(lanes[0], |total, &lane| self.combine(how, total, lane))
    }

    fn has_dot(&self, product: Product, result: Type) -> bool {
        let signs = (product.unsigned_a, product.unsigned_b);
        let by_signs = |signed, unsigned, mixed: Option<Op>| match signs {
            _ if mixed.is_some_and(|op| self.exists(op)) => true,
            (false, false) => self.exists(signed),
            (true, true) => self.exists(unsigned),
            _ => false,
        };
        match (product.a, result) {
            (Element::Fp8 | Element::Bf8, _) => self.exists(Op::VDot4F32Fp8Fp8),
            (Element::F16, Type::F32) => self.exists(Op::VDot2F32F16),
            (Element::Bf16, Type::F32) => self.exists(Op::VDot2F32Bf16),
            (Element::F16, _) => self.exists(Op::VDot2F16F16),
            (Element::Bf16, _) => self.exists(Op::VDot2Bf16Bf16),
            (Element::I16, _) => by_signs(Op::VDot2I32I16, Op::VDot2U32U16, None),
            (Element::I8, _) => by_signs(Op::VDot4I32I8, Op::VDot4U32U8, Some(Op::VDot4I32Iu8)),
            (Element::I4, _) => by_signs(Op::VDot8I32I4, Op::VDot8U32U4, Some(Op::VDot8I32Iu4)),
            (Element::F32 | Element::F64 | Element::Xf32, _) => true,
        }
    }

    pub(super) fn expand_dot(&mut self, inst: Value) -> Option<Value> {
        let (ty, product) = (self.ty(inst), self.func()[inst].immediate::<Product>());
        let &[a, b, c] = self.func().operands(inst) else { return None };
        let width = element_bits(product.a);
        let fits = |element| float_element(element, Mode::default(), 0).is_some() == ty.is_float();
        let sum_fits = matches!(ty, Type::I32 | Type::F32 | Type::F16 | Type::BF16);
        let regular = self.ty(a).bits() == 32 && element_bits(product.b) == width && sum_fits;
        // Lowering refuses the forms that no target has.
        if self.has_dot(product, ty) || !(regular && fits(product.a) && fits(product.b)) {
            return None;
        }
        let [a, b] = [a, b].map(|x| self.bitcast(Type::I32, x));
        let count = 32 / width;
        if ty.is_float() {
            let mut sum =
                if ty == Type::F32 { c } else { self.op(Opcode::Fpromote, Type::F32, &[c]) };
            for index in 0..count {
                let x = self.float_element(a, product.a, index)?;
                let y = self.float_element(b, product.b, index)?;
                sum = self.op(Opcode::Fma, Type::F32, &[x, y, sum]);
            }
            if product.clamp {
                let [zero, one] = [0.0, 1.0].map(|bound| self.float_constant(Type::F32, bound));
                sum = self.binary(Opcode::Fmax, sum, zero);
                sum = self.binary(Opcode::Fmin, sum, one);
            }
            return Some(if ty == Type::F32 { sum } else { self.op(Opcode::Fdemote, ty, &[sum]) });
        }
        // The sum is exact until it is clamped.
        let wide = if product.clamp { Type::I64 } else { Type::I32 };
        let element = Type::int(width)?;
        let extend = |e: &mut Self, x: Value, unsigned: bool| {
            if unsigned || e.ty(x) == wide {
                e.resize(wide, x)
            } else {
                e.op(Opcode::Sextend, wide, &[x])
            }
        };
        let unsigned = product.unsigned_a && product.unsigned_b;
        let mut sum = extend(self, c, unsigned);
        let [a, b] = [a, b].map(|x| regroup(self, &[x], (0..count).map(|_| element)));
        for (x, y) in a.into_iter().zip(b) {
            let (x, y) = (extend(self, x, product.unsigned_a), extend(self, y, product.unsigned_b));
            let term = self.binary(Opcode::Imul, x, y);
            sum = self.binary(Opcode::Iadd, sum, term);
        }
        if product.clamp && unsigned {
            sum = self.binary_constant(Opcode::Umin, sum, u32::MAX.into());
        } else if product.clamp {
            sum = self.binary_constant(Opcode::Smin, sum, i32::MAX as u64);
            sum = self.binary_constant(Opcode::Smax, sum, i32::MIN as u64);
        }
        Some(self.resize(ty, sum))
    }

    fn float_element(&mut self, word: Value, element: Element, index: u32) -> Option<Value> {
        let lane = match element {
            Element::F16 => Type::F16,
            Element::Bf16 => Type::BF16,
            format => {
                let byte = crate::ir::ByteFloat { format, position: index as u8 };
                return Some(self.with(Opcode::FromByteFloat, Type::F32, byte, &[word]));
            }
        };
        let pair = self.bitcast(lane.by(2)?, word);
        let narrow = self.lane(pair, index);
        Some(self.op(Opcode::Fpromote, Type::F32, &[narrow]))
    }
}
