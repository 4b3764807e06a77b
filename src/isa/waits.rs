//! The immediates of `s_waitcnt`, `s_waitcnt_depctr` and `s_delay_alu`.

use crate::Target;
use crate::target::{Generation, Isa};

/// How many operations `s_waitcnt` lets stay outstanding. A counter's maximum means no wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waitcnt {
    pub vm: u8,
    pub exp: u8,
    pub lgkm: u8,
}

impl Waitcnt {
    /// Each counter's maximum.
    #[inline]
    pub fn none(target: &Target) -> Self {
        Self::unpack(0xffff, target)
    }

    /// The immediate. A count beyond its field becomes the maximum.
    #[inline]
    pub fn pack(self, target: &Target) -> i32 {
        let most = Self::none(target);
        let vm = i32::from(self.vm.min(most.vm));
        let exp = i32::from(self.exp.min(most.exp));
        let lgkm = i32::from(self.lgkm.min(most.lgkm));
        if target.generation() >= Generation::Gfx11 {
            exp | lgkm << 4 | vm << 10
        } else {
            vm & 15 | exp << 4 | lgkm << 8 | vm >> 4 << 14
        }
    }

    #[inline]
    pub fn unpack(imm: i32, target: &Target) -> Self {
        let bits = |shift: u32, width: u32| (imm >> shift & ((1 << width) - 1)) as u8;
        let (low_vm, exp) = (bits(0, 4), bits(4, 3));
        let vm = low_vm | bits(14, 2) << 4;
        match target.generation() {
            Generation::Gfx7 | Generation::Gfx8 => Self { vm: low_vm, exp, lgkm: bits(8, 4) },
            Generation::Gfx9 => Self { vm, exp, lgkm: bits(8, 4) },
            Generation::Gfx10 => Self { vm, exp, lgkm: bits(8, 6) },
            _ => Self { vm: bits(10, 6), exp: bits(0, 3), lgkm: bits(4, 6) },
        }
    }
}

/// A counter of `s_waitcnt_depctr`, as its bits in the immediate. All ones means no wait.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Depctr(pub i32);

impl Depctr {
    pub const SA_SDST: Self = Self(0x0001);
    pub const VA_VCC: Self = Self(0x0002);
    pub const VM_VSRC: Self = Self(0x001c);
    pub const HOLD_CNT: Self = Self(0x0080);
    pub const VA_SSRC: Self = Self(0x0100);
    pub const VA_SDST: Self = Self(0x0e00);
    pub const VA_VDST: Self = Self(0xf000);

    /// The immediate that waits for nothing.
    #[inline]
    pub fn none(target: &Target) -> i32 {
        if target.isa() == Isa::Gfx1010 { 0xff1f } else { 0xff9f }
    }

    /// This counter's value in an immediate.
    #[inline]
    pub const fn get(self, imm: i32) -> u32 {
        ((imm & self.0) >> self.0.trailing_zeros()) as u32
    }

    /// The immediate with this counter's value replaced.
    #[inline]
    pub const fn set(self, imm: i32, value: u32) -> i32 {
        imm & !self.0 | (value as i32) << self.0.trailing_zeros() & self.0
    }
}

/// What an instruction after `s_delay_alu` depends on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delay {
    None,
    /// The vector instruction so many back, from 1 to 4.
    Valu(u8),
    /// The transcendental instruction so many back, from 1 to 3.
    Trans(u8),
    /// One cycle of an FMA's accumulator.
    FmaAccumulator,
    /// So many cycles of a scalar instruction, from 1 to 3.
    Salu(u8),
}

impl Delay {
    const fn code(self) -> i32 {
        match self {
            Self::None => 0,
            Self::Valu(back) => back as i32,
            Self::Trans(back) => 4 + back as i32,
            Self::FmaAccumulator => 8,
            Self::Salu(cycles) => 8 + cycles as i32,
        }
    }

    const fn from_code(code: u8) -> Self {
        match code {
            1..=4 => Self::Valu(code),
            5..=7 => Self::Trans(code - 4),
            8 => Self::FmaAccumulator,
            9..=11 => Self::Salu(code - 8),
            _ => Self::None,
        }
    }
}

/// The immediate of `s_delay_alu`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DelayAlu {
    /// For the next instruction.
    pub first: Delay,
    /// How many instructions after that one `second` is for, from 0 to 5.
    pub skip: u8,
    pub second: Delay,
}

impl DelayAlu {
    #[inline]
    pub const fn pack(self) -> i32 {
        self.first.code() | (self.skip as i32) << 4 | self.second.code() << 7
    }

    #[inline]
    pub const fn unpack(imm: i32) -> Self {
        Self {
            first: Delay::from_code((imm & 15) as u8),
            skip: (imm >> 4 & 7) as u8,
            second: Delay::from_code((imm >> 7 & 15) as u8),
        }
    }
}
