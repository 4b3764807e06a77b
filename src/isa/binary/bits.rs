//! Runs of bits in an encoded instruction, and the codes of source operands.

use crate::Target;
use crate::isa::{Kind, Operand, sgpr};
use crate::target::{Features, Generation};

/// The source code that stands for a literal.
pub const LITERAL: u32 = 255;
/// The source code of `v0`.
pub const FIRST_VGPR: u32 = 256;

/// The dwords of an instruction, without its literal.
#[derive(Clone, Copy, Default)]
pub struct Words(pub [u32; 4]);

/// A run of bits within one dword of an instruction.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Bits {
    low: u8,
    width: u8,
}

/// Bits `high` down to `low`, as AMD's manuals number them.
#[inline]
pub const fn bits(high: u8, low: u8) -> Bits {
    assert!(high / 32 == low / 32 && high - low < 31);
    Bits { low, width: high - low + 1 }
}

#[inline]
pub const fn bit(at: u8) -> Bits {
    bits(at, at)
}

impl Bits {
    /// Reads as 0, and ignores what is put there.
    pub const ABSENT: Self = Self { low: 0, width: 0 };

    #[inline]
    pub const fn max(self) -> u32 {
        (1 << self.width) - 1
    }
}

impl Words {
    #[inline]
    pub const fn starting(first: u32) -> Self {
        Self([first, 0, 0, 0])
    }

    #[inline]
    pub const fn get(&self, bits: Bits) -> u32 {
        self.0[bits.low as usize / 32 % 4] >> (bits.low % 32) & bits.max()
    }

    #[inline]
    pub const fn get_signed(&self, bits: Bits) -> i32 {
        let unused = 32 - bits.width as u32;
        (self.get(bits) as i32).wrapping_shl(unused).wrapping_shr(unused)
    }

    #[inline]
    pub const fn has(&self, bits: Bits) -> bool {
        self.get(bits) != 0
    }

    /// Fills bits that are still 0 with the low bits of `value`.
    #[inline]
    pub const fn put(&mut self, bits: Bits, value: u32) {
        self.0[bits.low as usize / 32 % 4] |= (value & bits.max()) << (bits.low % 32);
    }
}

/// The code of a scalar register on a target, if it has that register.
#[inline]
pub fn scalar_code(number: u32, target: &Target) -> Option<u32> {
    if number < 102 || number & !1 == sgpr::VCC {
        Some(number)
    } else {
        special_code(number, target)
    }
}

fn special_code(number: u32, target: &Target) -> Option<u32> {
    use Generation::{Gfx7, Gfx8, Gfx9, Gfx10, Gfx11, Gfx12};
    Some(match (number, target.generation()) {
        (126 | 127 | sgpr::SCC, _)
        | (102 | 103, Gfx7)
        | (102..=105, Gfx10 | Gfx11 | Gfx12)
        | (sgpr::TTMP0..sgpr::M0, Gfx9 | Gfx10 | Gfx11 | Gfx12)
        | (sgpr::M0, Gfx7 | Gfx8 | Gfx9 | Gfx10)
        | (sgpr::NULL, Gfx10)
        | (sgpr::SHARED_BASE..=sgpr::PRIVATE_LIMIT, Gfx9 | Gfx10 | Gfx11 | Gfx12)
        | (sgpr::POPS_EXITING_WAVE_ID, Gfx9 | Gfx10)
        | (sgpr::VCCZ | sgpr::EXECZ, Gfx7 | Gfx8 | Gfx9 | Gfx10) => number,
        (sgpr::M0 | sgpr::NULL, Gfx11 | Gfx12) => number ^ 1,
        (sgpr::TTMP0..120, Gfx7 | Gfx8) => number + 4,
        (sgpr::TBA..136, Gfx7 | Gfx8) => number - sgpr::TBA + 108,
        (sgpr::FLAT_SCRATCH..130, Gfx7) => number - sgpr::FLAT_SCRATCH + 104,
        (sgpr::FLAT_SCRATCH..130, Gfx8 | Gfx9) => number - sgpr::FLAT_SCRATCH + 102,
        (sgpr::XNACK_MASK..132, Gfx8 | Gfx9) if target.has(Features::XNACK) => {
            number - sgpr::XNACK_MASK + 104
        }
        _ => return None,
    })
}

/// The nine-bit source code of an operand that has passed the checks.
#[inline(always)]
pub fn source_code(operand: Operand, target: &Target) -> u32 {
    if operand.kind == Kind::Vgpr {
        return FIRST_VGPR + operand.value;
    }
    match operand.kind {
        Kind::Agpr => FIRST_VGPR + operand.value,
        Kind::Sgpr => scalar_code(operand.value, target).unwrap_or(0),
        Kind::Inline => operand.value,
        Kind::Literal => LITERAL,
        _ => 0,
    }
}

/// The operand that a source code names, one dword wide; a literal's value is still to be read.
#[inline]
pub fn source_operand(code: u32, target: &Target) -> Option<Operand> {
    match code {
        0..102 | 106 | 107 => Some(Operand::sgpr(code, 1)),
        128..=208 | 240..=248 => Some(Operand::new(Kind::Inline, code, 1)),
        LITERAL => Some(Operand::literal(0)),
        FIRST_VGPR.. => Some(Operand::vgpr(code - FIRST_VGPR, 1)),
        // The distances by which `special_code` moves a register.
        _ => [code, code ^ 1, code - 4, code + 24, code + 26]
            .into_iter()
            .find(|&number| special_code(number, target) == Some(code))
            .map(|number| Operand::sgpr(number, 1)),
    }
}
