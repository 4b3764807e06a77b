//! WMMA and MFMA.

use super::Core;
use crate::Target;
use crate::descriptor::{Element, Float8, MatrixLayout, MatrixProduct};
use crate::isa::{self, Field, Inst, Operand};
use crate::sim::step::Step;

/// The product that a dense matrix instruction computes.
pub fn matrix_product(inst: &Inst, target: &Target) -> Option<MatrixProduct> {
    let shape = inst.op.matrix().filter(|shape| !shape.sparse)?;
    let element = |element, index: usize| {
        let signed = inst.sources()[index].modifiers & Operand::NEG != 0;
        let integer = if signed { Element::Signed } else { Element::Unsigned };
        Some(match element {
            isa::Element::F64 => Element::F64,
            isa::Element::F32 => Element::F32,
            isa::Element::Xf32 => Element::Xf32,
            isa::Element::F16 => Element::F16,
            isa::Element::Bf16 => Element::Bf16,
            isa::Element::Fp8 => Element::Float8(Float8::fp8(target)),
            isa::Element::Bf8 => Element::Float8(Float8::bf8(target)),
            isa::Element::I32 | isa::Element::I8 => Element::Signed(element.bits()),
            isa::Element::Iu8 | isa::Element::Iu4 => integer(element.bits()),
            isa::Element::F8f6f4 => return None,
        })
    };
    let layout = MatrixLayout::of(target);
    let mfma = |field| if layout == MatrixLayout::Cdna { inst.get(field) } else { 0 };
    Some(MatrixProduct {
        layout,
        lanes: target.wave_size() as usize,
        size: shape.m.into(),
        depth: shape.k.into(),
        blocks: shape.blocks.into(),
        elements: [element(shape.a, 0)?, element(shape.b, 1)?, element(shape.accumulator, 2)?],
        high_half: shape.accumulator.bits() == 16 && inst.get(Field::OP_SEL) & 4 != 0,
        clamp: inst.get(Field::CLAMP) != 0,
        cbsz: mfma(Field::CBSZ),
        abid: mfma(Field::ABID),
        blgp: mfma(Field::BLGP),
    })
}

/// The bits of each dword of a WMMA operand that its modifiers clear, and those that they flip.
fn modifier_masks(operand: Operand, element: Element, accumulator: bool) -> (u32, u32) {
    let bit = |modifier, signs: u32| if operand.modifiers & modifier != 0 { signs } else { 0 };
    let signs = match element {
        Element::F16 | Element::Bf16 => 0x8000_8000,
        Element::F32 => 0x8000_0000,
        _ => 0,
    };
    if accumulator {
        (bit(Operand::NEG_HI, signs), bit(Operand::NEG, signs))
    } else {
        (0, bit(Operand::NEG, signs & 0xffff) | bit(Operand::NEG_HI, signs & !0xffff))
    }
}

impl Core<'_, '_> {
    /// Matrix instructions ignore `exec`.
    pub(super) fn multiply_matrices(&mut self, step: &Step, product: &MatrixProduct) {
        let wave = &*self.wave;
        let [a, b, c] = [0, 1, 2].map(|index| {
            let (operand, element) = (step.source(index), product.elements[index]);
            let (cleared, flipped) = modifier_masks(operand, element, index == 2);
            let constant = match wave.scalar_as(operand, element) {
                wide if element.bits() == 64 => wide,
                half if element.bits() == 16 => (half & 0xffff) * 0x0001_0001_0001_0001,
                single => single << 32 | single,
            };
            move |lane: usize, dword: usize| {
                let bits = match operand.is_vector() {
                    true => wave.row(operand, dword)[lane],
                    false => (constant >> (dword % 2 * 32)) as u32,
                };
                (bits & !cleared) ^ flipped
            }
        });
        let result = step.result(0);
        let mut rows: Vec<_> =
            (0..result.dwords.into()).map(|dword| *wave.row(result, dword)).collect();
        product.multiply([&a, &b, &c], |lane, dword, mask, bits| {
            rows[dword][lane] = rows[dword][lane] & !mask | bits;
        });
        rows.into_iter()
            .enumerate()
            .for_each(|(dword, row)| *self.wave.row_mut(result, dword) = row);
    }
}
