//! One numbering for all registers, and sets of them.

use std::fmt;
use std::ops::Range;

use crate::isa::{Kind, Operand, sgpr};

pub const FIRST_VGPR: usize = 256;
pub const FIRST_AGPR: usize = 512;
pub const REGISTERS: usize = 768;

/// The registers that an operand covers: none for a constant or `null`.
#[inline]
pub fn span(operand: Operand) -> Range<usize> {
    let first = operand.value as usize
        + match operand.kind {
            Kind::Sgpr if operand.value == sgpr::NULL => return 0..0,
            Kind::Sgpr => 0,
            Kind::Vgpr => FIRST_VGPR,
            Kind::Agpr => FIRST_AGPR,
            _ => return 0..0,
        };
    first.min(REGISTERS)..(first + usize::from(operand.dwords)).min(REGISTERS)
}

/// A register's number, displayed as its name.
#[derive(Clone, Copy)]
pub struct Register(pub usize);

impl fmt::Display for Register {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let half = ["lo", "hi"][self.0 % 2];
        match self.0 as u32 {
            _ if self.0 >= FIRST_AGPR => write!(f, "a{}", self.0 - FIRST_AGPR),
            _ if self.0 >= FIRST_VGPR => write!(f, "v{}", self.0 - FIRST_VGPR),
            sgpr::M0 => f.write_str("m0"),
            sgpr::SCC => f.write_str("scc"),
            number if number & !1 == sgpr::VCC => write!(f, "vcc_{half}"),
            number if number & !1 == sgpr::EXEC => write!(f, "exec_{half}"),
            number if number & !1 == sgpr::FLAT_SCRATCH => write!(f, "flat_scratch_{half}"),
            number @ sgpr::TTMP0..sgpr::M0 => write!(f, "ttmp{}", number - sgpr::TTMP0),
            number => write!(f, "s{number}"),
        }
    }
}

/// A set of registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Registers([u64; WORDS]);

const WORDS: usize = REGISTERS / 64;

impl Registers {
    pub const NONE: Self = Self([0; WORDS]);
    pub const SCALAR: Self = Self::range(0, sgpr::SHARED_BASE as usize);
    /// The numbered SGPRs and VCC.
    pub const GENERAL_SCALAR: Self = Self::range(0, sgpr::TTMP0 as usize);
    pub const VECTOR: Self = Self::range(FIRST_VGPR, REGISTERS);
    pub const VCC: Self = Self::range(sgpr::VCC as usize, sgpr::VCC as usize + 2);
    pub const EXEC: Self = Self::range(sgpr::EXEC as usize, sgpr::EXEC as usize + 2);
    pub const M0: Self = Self::range(sgpr::M0 as usize, sgpr::M0 as usize + 1);

    pub const fn range(mut start: usize, end: usize) -> Self {
        let mut words = [0; WORDS];
        while start < end {
            let room = 64 - start % 64;
            let count = if end - start < room { end - start } else { room };
            words[start / 64] = (u64::MAX >> (64 - count)) << (start % 64);
            start += count;
        }
        Self(words)
    }

    pub fn of(operand: Operand) -> Self {
        let Range { start, end } = span(operand);
        Self::range(start, end)
    }

    pub fn insert(&mut self, registers: Range<usize>) {
        registers.for_each(|register| self.0[register / 64] |= 1 << (register % 64));
    }

    pub fn remove(&mut self, registers: Range<usize>) {
        registers.for_each(|register| self.0[register / 64] &= !(1 << (register % 64)));
    }

    #[inline]
    pub fn contains(&self, register: usize) -> bool {
        self.0[register / 64] >> (register % 64) & 1 != 0
    }

    #[inline]
    pub fn meets(&self, other: &Self) -> bool {
        let mut common = 0;
        for word in 0..WORDS {
            common |= self.0[word] & other.0[word];
        }
        common != 0
    }

    /// Whether the operand covers one of these registers.
    #[inline]
    pub fn meets_operand(&self, operand: Operand) -> bool {
        span(operand).any(|register| self.contains(register))
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        !self.meets(self)
    }

    pub fn len(&self) -> u32 {
        self.0.iter().map(|word| word.count_ones()).sum()
    }

    /// A bit for each of the scalar registers below 128.
    #[inline]
    pub const fn scalars(&self) -> u128 {
        self.0[0] as u128 | (self.0[1] as u128) << 64
    }

    /// The registers, from the lowest.
    #[inline]
    pub fn iter(mut self) -> impl Iterator<Item = Register> {
        let mut word = 0;
        std::iter::from_fn(move || {
            while *self.0.get(word)? == 0 {
                word += 1;
            }
            let bit = self.0[word].trailing_zeros() as usize;
            self.0[word] &= self.0[word] - 1;
            Some(Register(word * 64 + bit))
        })
    }

    #[inline]
    fn combine(mut self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        for word in 0..WORDS {
            self.0[word] = operation(self.0[word], other.0[word]);
        }
        self
    }
}

impl std::ops::BitOr for Registers {
    type Output = Self;

    #[inline]
    fn bitor(self, other: Self) -> Self {
        self.combine(&other, |a, b| a | b)
    }
}

impl std::ops::BitAnd for Registers {
    type Output = Self;

    #[inline]
    fn bitand(self, other: Self) -> Self {
        self.combine(&other, |a, b| a & b)
    }
}

/// The positions of the ones in `mask`, from the lowest: the active lanes, for example.
#[inline]
pub fn set_bits(mut mask: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let bit = (mask != 0).then(|| mask.trailing_zeros() as usize % 64);
        mask &= mask.wrapping_sub(1);
        bit
    })
}
