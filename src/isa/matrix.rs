//! The shapes of matrix instructions, and the registers that they fill.

use crate::Target;
use crate::target::Generation;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Element {
    F64,
    F32,
    /// An `f32` of which the product uses ten bits of the fraction.
    Xf32,
    F16,
    Bf16,
    Fp8,
    Bf8,
    /// A float of 8, 6 or 4 bits, as `CBSZ` says for A and `BLGP` for B.
    F8f6f4,
    I32,
    I8,
    /// Signed if the operand has `Operand::NEG`.
    Iu8,
    /// Signed if the operand has `Operand::NEG`.
    Iu4,
}

impl Element {
    /// The width of an element; for `F8f6f4`, the largest.
    pub const fn bits(self) -> u32 {
        match self {
            Self::F64 => 64,
            Self::F32 | Self::Xf32 | Self::I32 => 32,
            Self::F16 | Self::Bf16 => 16,
            Self::Fp8 | Self::Bf8 | Self::F8f6f4 | Self::I8 | Self::Iu8 => 8,
            Self::Iu4 => 4,
        }
    }
}

/// `blocks` products of an `m` by `k` matrix A and a `k` by `n` matrix B.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MatrixShape {
    pub m: u8,
    pub n: u8,
    pub k: u8,
    pub blocks: u8,
    pub a: Element,
    pub b: Element,
    pub accumulator: Element,
    /// A holds two of every four elements, the third source says which, and the result is also
    /// the accumulator.
    pub sparse: bool,
}

impl MatrixShape {
    /// The registers that hold A.
    pub fn a_dwords(&self, target: &Target) -> u8 {
        self.factor_dwords(self.m, self.a.bits() >> u32::from(self.sparse), target)
    }

    /// The registers that hold B.
    pub fn b_dwords(&self, target: &Target) -> u8 {
        self.factor_dwords(self.n, self.b.bits(), target)
    }

    /// The registers that hold the accumulator, or the result.
    pub fn accumulator_dwords(&self, target: &Target) -> u8 {
        // gfx11 gives every element a whole register.
        let is_gfx11 = target.generation() == Generation::Gfx11;
        let bits = if is_gfx11 { 32 } else { self.accumulator.bits() };
        let elements = u32::from(self.m) * u32::from(self.n) * u32::from(self.blocks);
        (elements * bits / 32 / target.wave_size()) as u8
    }

    fn factor_dwords(&self, lines: u8, bits: u32, target: &Target) -> u8 {
        // On gfx11 each group of 16 lanes holds a whole copy.
        let lanes = if target.generation() == Generation::Gfx11 { 16 } else { target.wave_size() };
        let elements = u32::from(lines) * u32::from(self.k) * u32::from(self.blocks);
        (elements * bits).div_ceil(32 * lanes) as u8
    }
}
