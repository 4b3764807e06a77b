//! Dot and matrix products. Floats are small, so that the order of rounding does not matter.

use super::{Generator, Reader};
use crate::Target;
use crate::ir::{Element, MatrixUnit, Opcode, Product, Type, Value, eval};
use crate::isa::{self, MatrixShape, Op};
use crate::legalize::emit::Emit;
use crate::target::Generation;

use Opcode::*;

/// The IR's name for the elements of a factor.
fn factor_element(element: isa::Element) -> Option<Element> {
    use isa::Element as Isa;
    Some(match element {
        Isa::F64 => Element::F64,
        Isa::F32 => Element::F32,
        Isa::Xf32 => Element::Xf32,
        Isa::F16 => Element::F16,
        Isa::Bf16 => Element::Bf16,
        Isa::Fp8 => Element::Fp8,
        Isa::Bf8 => Element::Bf8,
        Isa::I8 | Isa::Iu8 => Element::I8,
        Isa::Iu4 => Element::I4,
        Isa::F8f6f4 | Isa::I32 => return None,
    })
}

/// The target's matrix instructions that the IR can ask for.
pub(super) fn instructions(target: &Target) -> Vec<MatrixShape> {
    static ALL: std::sync::LazyLock<Vec<Op>> = std::sync::LazyLock::new(|| {
        Op::ALL.iter().copied().filter(|op| op.matrix().is_some()).collect()
    });
    let shapes = ALL.iter().filter(|op| op.exists_on(target)).filter_map(|op| op.matrix());
    shapes.filter(|shape| !shape.sparse && factor_element(shape.a).is_some()).collect()
}

impl Generator<'_, '_> {
    /// Keeps each byte between 1/4 and 2 in magnitude, in any 8-bit format.
    fn modest_bytes(&mut self, words: Value) -> Value {
        let varying = self.binary_constant(Band, words, 0x8484_8484);
        self.binary_constant(Bor, varying, 0x3838_3838)
    }

    pub(super) fn product(&mut self) {
        use Element::*;
        let bytes = [Fp8, Bf8].into_iter().filter(|_| self.has(Op::VDot4F32Fp8Fp8));
        let elements: Vec<_> = [F16, Bf16, I16, I8, I4].into_iter().chain(bytes).collect();
        let element = self.choices.pick(&elements);
        let k = (32 / eval::element_bits(element)) as u8;
        let mut product = Product { k, a: element, b: element, ..Product::default() };
        let operands = match element {
            F16 | Bf16 => {
                let lane = if element == F16 { Type::F16 } else { Type::BF16 };
                let (pair, ty) =
                    (Type::F16X2.with_lane(lane), self.choices.pick(&[Type::F32, lane]));
                product.clamp = ty == Type::F32 && self.choices.percent(25);
                [self.tame(pair), self.tame(pair), self.tame(ty)]
            }
            Fp8 | Bf8 => {
                product.b = self.choices.pick(&[Fp8, Bf8]);
                let [a, b] = [(); 2].map(|()| self.value(Type::I32));
                [self.modest_bytes(a), self.modest_bytes(b), self.tame(Type::F32)]
            }
            _ => {
                [product.unsigned_a, product.unsigned_b, product.clamp] =
                    [(); 3].map(|()| self.choices.percent(40));
                [(); 3].map(|()| self.operand(Type::I32))
            }
        };
        let ty = self.ty(operands[2]);
        let sum = self.with(Dot, ty, product, &operands);
        let sum = if ty.is_float() { self.unsigned_zero(sum) } else { sum };
        self.offer(sum);
    }

    /// One lane's share of a matrix.
    fn fragment(&mut self, element: isa::Element, dwords: u8, reader: Reader) -> Value {
        use isa::Element as Isa;
        let lane = match element {
            Isa::F64 => Type::F64,
            Isa::F32 | Isa::Xf32 => Type::F32,
            Isa::F16 => Type::F16,
            Isa::Bf16 => Type::BF16,
            _ => Type::I32,
        };
        let ty = lane.by(u32::from(dwords) * 32 / lane.bits()).unwrap_or(lane);
        let words = self.table_load(ty.with_lane(Type::I32), reader);
        match element {
            Isa::Fp8 | Isa::Bf8 => self.modest_bytes(words),
            _ if ty.is_float() => self.tame_from(ty, words),
            _ => words,
        }
    }

    /// Products that add to one sum, with other work between them.
    pub(super) fn matrix_product(&mut self) {
        let target = self.program.target;
        let shape = self.choices.pick(&instructions(&target));
        let MatrixShape { m, n, k, .. } = shape;
        let (Some(a), Some(b)) = (factor_element(shape.a), factor_element(shape.b)) else { return };
        let (unit, reader) = match target.generation() {
            Generation::Gfx11 => (MatrixUnit::Rdna3, Reader::Column),
            Generation::Gfx12 => (MatrixUnit::Rdna4, Reader::Lane),
            _ => (MatrixUnit::Cdna, Reader::Lane),
        };
        let mut product = Product { unit, m, n, k, a, b, ..Product::default() };
        if matches!(shape.a, isa::Element::Iu8 | isa::Element::Iu4) {
            [product.unsigned_a, product.unsigned_b, product.clamp] =
                [(); 3].map(|()| self.choices.percent(40));
        } else if unit == MatrixUnit::Rdna3 {
            product.high = shape.accumulator.bits() == 16 && self.choices.percent(50);
        } else if shape.blocks > 1 && a != Element::F64 && self.choices.percent(30) {
            (product.cbsz, product.abid) = (1, self.choices.between(0, 1) as u8);
            product.blgp = self.choices.between(0, 7) as u8;
        }
        let mut sum =
            self.fragment(shape.accumulator, shape.accumulator_dwords(&target), Reader::Lane);
        let ty = self.ty(sum);
        sum = if self.choices.percent(30) { self.constant(ty, 0) } else { sum };
        let a = self.fragment(shape.a, shape.a_dwords(&target), reader);
        let b = self.fragment(shape.b, shape.b_dwords(&target), reader);
        for _ in 0..self.choices.between(1, 2) {
            sum = self.with(MatrixMultiply, ty, product, &[a, b, sum]);
            if self.choices.percent(30) {
                self.operation();
            }
        }
        // On gfx11, every other lane of a 16-bit sum is unspecified.
        let index = self.choices.between(0, ty.lanes() - 1) & !1 | u32::from(product.high);
        let lane = self.lane(sum, index);
        self.offer(lane);
        if self.choices.percent(70) {
            self.observe(sum);
        }
        // They take long to run.
        self.budget /= 2;
    }
}
