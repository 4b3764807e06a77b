//! Which lane and register hold each element of a matrix, and the product `A * B + C`.

use half::{bf16, f16};

use super::{Float8, bits, round_to_bf16, round_to_f16, signed};
use crate::Target;
use crate::target::Generation;

/// The type of a matrix's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    /// A signed integer of 4, 8 or 32 bits.
    Signed(u32),
    /// An unsigned integer of 4 or 8 bits.
    Unsigned(u32),
    /// An 8-bit float.
    Float8(Float8),
    /// An IEEE half.
    F16,
    /// The high half of an `f32`.
    Bf16,
    /// An `f32` of which ten mantissa bits count.
    Xf32,
    /// An IEEE single.
    F32,
    /// An IEEE double.
    F64,
}

impl Element {
    /// The width.
    #[inline]
    pub fn bits(self) -> u32 {
        match self {
            Self::Signed(width) | Self::Unsigned(width) => width,
            Self::Float8(_) => 8,
            Self::F16 | Self::Bf16 => 16,
            Self::Xf32 | Self::F32 => 32,
            Self::F64 => 64,
        }
    }

    /// The element at bit `at` of the dwords that `dword` gives.
    pub fn read(self, at: u32, dword: impl Fn(usize) -> u32) -> f64 {
        let index = at as usize / 32;
        let raw = bits(dword(index), at % 32, self.bits().min(32));
        match self {
            Self::Signed(width) => signed(raw, width).into(),
            Self::Unsigned(_) => raw.into(),
            Self::Float8(format) => format.decode(raw as u8),
            Self::F16 => f16::from_bits(raw as u16).into(),
            Self::Bf16 => bf16::from_bits(raw as u16).into(),
            Self::Xf32 => f32::from_bits(raw & !0x1fff).into(),
            Self::F32 => f32::from_bits(raw).into(),
            Self::F64 => f64::from_bits(u64::from(raw) | u64::from(dword(index + 1)) << 32),
        }
    }
}

/// The way that a family of instructions spreads matrices over a wave.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MatrixLayout {
    /// MFMA.
    Cdna,
    /// WMMA on gfx11: every 16 lanes hold all of A and B, and a 16-bit result takes a dword.
    Rdna3,
    /// WMMA on gfx12.
    Rdna4,
}

impl MatrixLayout {
    /// The layout of a target's matrix instructions.
    pub fn of(target: &Target) -> Self {
        match target.generation() {
            Generation::Gfx11 => Self::Rdna3,
            Generation::Gfx12 => Self::Rdna4,
            _ => Self::Cdna,
        }
    }
}

/// Gives an operand's dword, by lane and by the dword's number in the operand.
pub type MatrixInput<'a> = &'a dyn Fn(usize, usize) -> u32;

/// A dense matrix instruction. A is `size` by `depth`, and B is `depth` by `size`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MatrixProduct {
    /// The family.
    pub layout: MatrixLayout,
    /// Lanes in the wave.
    pub lanes: usize,
    /// M and N.
    pub size: usize,
    /// K.
    pub depth: usize,
    /// Independent products in one instruction.
    pub blocks: usize,
    /// The types of A, of B, and of C and the result.
    pub elements: [Element; 3],
    /// On gfx11, 16-bit elements of C and the result are in the high halves.
    pub high_half: bool,
    /// An integer result saturates.
    pub clamp: bool,
    /// MFMA: groups of `1 << cbsz` blocks share the A of their block number `abid`.
    pub cbsz: u32,
    /// See `cbsz`.
    pub abid: u32,
    /// MFMA: the permutation of B's lanes. For doubles, it negates A (1), B (2) and C (4).
    pub blgp: u32,
}

impl MatrixProduct {
    /// The lane and the bit in it of an element of A (`outer` is the row) or B (the column).
    fn input_place(&self, block: usize, outer: usize, k: usize) -> (usize, u32) {
        let width = self.elements[0].bits();
        let spread = self.depth * self.size * self.blocks / self.lanes;
        let per_lane = match self.layout {
            MatrixLayout::Cdna => spread,
            MatrixLayout::Rdna3 => self.depth,
            MatrixLayout::Rdna4 => spread.max(32 / width as usize),
        };
        (outer + self.size * (block + self.blocks * (k / per_lane)), (k % per_lane) as u32 * width)
    }

    /// The lane and the bit in it of an element of C or the result.
    pub fn result_place(&self, block: usize, row: usize, column: usize) -> (usize, u32) {
        let (size, width) = (self.size, self.elements[2].bits());
        let groups = self.lanes / size;
        let (group, item) = match self.layout {
            MatrixLayout::Rdna3 => {
                let bit = (row / groups) as u32 * 32 + u32::from(self.high_half) * 16;
                return (column + size * (row % groups), bit);
            }
            MatrixLayout::Rdna4 if groups == 2 => (row / 8, row % 8),
            MatrixLayout::Rdna4 => (row / 8 + row / 4 % 2 * 2, row % 4),
            MatrixLayout::Cdna if width == 64 && size == 4 => (row * 4 + block, 0),
            MatrixLayout::Cdna if width == 64 => (row % 4, row / 4),
            MatrixLayout::Cdna => {
                let quad = (block * size + row) / 4;
                (quad % groups, quad / groups * 4 + row % 4)
            }
        };
        (column + size * group, item as u32 * width)
    }

    fn permuted_lane_of_b(&self, lane: usize) -> usize {
        match self.blgp as usize {
            _ if self.elements[2] == Element::F64 => lane,
            0 => lane,
            half @ (1 | 2) => lane % 32 + (half - 1) * 32,
            3 => (lane + 16) % 64,
            quarter => lane % 16 + quarter % 4 * 16,
        }
    }

    /// Computes the product. `result` takes a lane, a dword's number, the mask of the bits to
    /// replace in that dword, and those bits.
    ///
    /// Singles and doubles are summed by fused steps. Narrower products are summed in a double and
    /// rounded once, as the hardware's order is not documented.
    pub fn multiply(
        &self,
        [a, b, c]: [MatrixInput; 3],
        mut result: impl FnMut(usize, usize, u32, u32),
    ) {
        let [a_type, b_type, c_type] = self.elements;
        let (size, depth) = (self.size, self.depth);
        let sign = |bit| if c_type == Element::F64 && self.blgp & bit != 0 { -1.0 } else { 1.0 };
        let shared = if c_type == Element::F64 { 0 } else { (1 << self.cbsz) - 1 };
        let (mut rows, mut columns) = (vec![0.0; size * depth], vec![0.0; size * depth]);
        for block in 0..self.blocks {
            let a_block = (block & !shared | self.abid as usize & shared) % self.blocks;
            for (index, (row, column)) in rows.iter_mut().zip(&mut columns).enumerate() {
                let (lane, bit) = self.input_place(a_block, index / depth, index % depth);
                *row = sign(1) * a_type.read(bit, |dword| a(lane, dword));
                let (lane, bit) = self.input_place(block, index / depth, index % depth);
                *column = sign(2) * b_type.read(bit, |n| b(self.permuted_lane_of_b(lane), n));
            }
            for (i, row) in rows.chunks_exact(depth).enumerate() {
                for (j, column) in columns.chunks_exact(depth).enumerate() {
                    let (lane, bit) = self.result_place(block, i, j);
                    let start = sign(4) * c_type.read(bit, |dword| c(lane, dword));
                    let (sum, dword) = (self.sum(start, row, column), bit as usize / 32);
                    let mask = bits(u32::MAX, 0, c_type.bits().min(32)) << (bit % 32);
                    result(lane, dword, mask, (sum as u32) << (bit % 32));
                    if c_type == Element::F64 {
                        result(lane, dword + 1, mask, (sum >> 32) as u32);
                    }
                }
            }
        }
    }

    /// The bits of one element of the result.
    fn sum(&self, start: f64, row: &[f64], column: &[f64]) -> u64 {
        let pairs = row.iter().zip(column);
        let sum = match self.elements[0] {
            Element::F64 => pairs.fold(start, |sum, (a, &b)| a.mul_add(b, sum)),
            Element::F32 => {
                pairs.fold(start as f32, |sum, (&a, &b)| (a as f32).mul_add(b as f32, sum)).into()
            }
            _ => pairs.fold(start, |sum, (a, b)| sum + a * b),
        };
        match self.elements[2] {
            Element::F64 => sum.to_bits(),
            Element::F16 => round_to_f16(sum).into(),
            Element::Bf16 => round_to_bf16(sum).into(),
            Element::Signed(_) if self.clamp => (sum as i32 as u32).into(),
            Element::Signed(_) => (sum as i64 as u32).into(),
            _ => (sum as f32).to_bits().into(),
        }
    }
}
