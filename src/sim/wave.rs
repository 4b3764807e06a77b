//! The state of one wave, and access to its registers.

use super::alu::{Mode, constant, fill};
use super::check::Hazards;
use super::check::scalar_cache::Stored;
use super::check::waits::Counters;
use super::cycles::Clock;
use super::memory::{POISON, PRIVATE_APERTURE, SHARED_APERTURE};
use super::registers::set_bits;
use super::step::Step;
use crate::descriptor::Element;
use crate::isa::{Kind, Operand, sgpr};

/// One vector register.
pub type Row = [u32; 64];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Running,
    AtBarrier,
    Ended,
}

pub struct Wave<'p> {
    /// Its number in its workgroup.
    pub index: usize,
    pub status: Status,
    pub pc: u64,
    pub lanes: usize,
    pub mode: Mode,
    /// The scalar registers, special ones included.
    pub scalars: [u32; 256],
    /// The VGPRs, the AGPRs, and a last row that stands in for an absent operand.
    vectors: Vec<Row>,
    first_agpr: usize,
    /// Its scratch memory as far as it has been touched, interleaved by dwords.
    pub scratch: Vec<u8>,
    /// The address of that.
    pub scratch_start: u64,
    /// What it has stored to global memory since the last barrier.
    pub stored: Stored,
    /// Barriers that it has signalled, and barriers that it has waited at.
    pub signals: u64,
    pub waits: u64,
    /// LDS instructions that it has issued; and at its last signal, those issued and finished.
    pub lds_issued: u32,
    pub lds_signalled: u32,
    pub lds_finished: u32,
    /// Whether it has ever loaded straight to LDS.
    pub loads_to_lds: bool,
    /// The last instruction that it has begun.
    pub last: Option<&'p Step>,
    pub counters: Counters<'p>,
    pub hazards: Hazards<'p>,
    pub clock: Clock,
}

impl Wave<'_> {
    /// A wave with poison in every register.
    pub fn new(index: usize, lanes: usize, vgprs: usize, agprs: usize) -> Self {
        Self {
            index,
            status: Status::Running,
            pc: 0,
            lanes,
            mode: Mode::default(),
            scalars: [POISON; 256],
            vectors: vec![[POISON; 64]; vgprs + agprs + 1],
            first_agpr: vgprs,
            scratch: Vec::new(),
            scratch_start: 0,
            stored: Stored::default(),
            signals: 0,
            waits: 0,
            lds_issued: 0,
            lds_signalled: 0,
            lds_finished: 0,
            loads_to_lds: false,
            last: None,
            counters: Counters::default(),
            hazards: Hazards::default(),
            clock: Clock::default(),
        }
    }

    #[inline]
    pub fn all_lanes(&self) -> u64 {
        u64::MAX >> (64 - self.lanes)
    }

    /// The lane mask that starts at a scalar register.
    #[inline]
    pub fn mask(&self, first: u32) -> u64 {
        self.pair(first) & self.all_lanes()
    }

    /// Two scalar registers.
    #[inline]
    pub fn pair(&self, first: u32) -> u64 {
        let half = |half: u32| u64::from(self.scalars[(first + half) as usize % 256]);
        half(0) | half(1) << 32
    }

    #[inline]
    pub fn exec(&self) -> u64 {
        self.mask(sgpr::EXEC)
    }

    #[inline]
    pub fn m0(&self) -> u32 {
        self.scalars[sgpr::M0 as usize]
    }

    #[inline]
    pub fn scc(&self) -> bool {
        self.scalars[sgpr::SCC as usize] & 1 != 0
    }

    /// Up to 64 bits of an operand that is not a vector register; 0 for an absent one.
    #[inline]
    pub fn scalar_as(&self, operand: Operand, element: Element) -> u64 {
        if operand.kind != Kind::Sgpr {
            return constant(operand, element);
        }
        let limit = u64::from(u32::MAX);
        let value = match operand.value {
            sgpr::NULL => 0,
            sgpr::SCC => self.scc().into(),
            sgpr::VCCZ => (self.mask(sgpr::VCC) == 0).into(),
            sgpr::EXECZ => (self.exec() == 0).into(),
            sgpr::SHARED_BASE => u64::from(SHARED_APERTURE) << 32,
            sgpr::SHARED_LIMIT => u64::from(SHARED_APERTURE) << 32 | limit,
            sgpr::PRIVATE_BASE => u64::from(PRIVATE_APERTURE) << 32,
            sgpr::PRIVATE_LIMIT => u64::from(PRIVATE_APERTURE) << 32 | limit,
            _ => self.pair(operand.value),
        };
        if operand.dwords > 1 { value } else { value & limit }
    }

    /// The same for an integer of the operand's own width.
    #[inline]
    pub fn scalar(&self, operand: Operand) -> u64 {
        self.scalar_as(operand, Element::Unsigned(if operand.dwords > 1 { 64 } else { 32 }))
    }

    /// The SGPRs that start at an operand.
    #[inline]
    pub fn words<const N: usize>(&self, operand: Operand) -> [u32; N] {
        std::array::from_fn(|index| self.scalars[(operand.value as usize + index) % 256])
    }

    /// Writes one SGPR of an operand.
    #[inline]
    pub fn set_word(&mut self, operand: Operand, index: usize, value: u32) {
        if operand.kind == Kind::Sgpr
            && operand.value != sgpr::NULL
            && index < operand.dwords.into()
        {
            self.scalars[(operand.value as usize + index) % 256] = value;
        }
    }

    #[inline]
    pub fn set_scalar(&mut self, operand: Operand, value: u64) {
        self.set_word(operand, 0, value as u32);
        self.set_word(operand, 1, (value >> 32) as u32);
    }

    #[inline]
    fn row_index(&self, operand: Operand, dword: usize) -> usize {
        let absent = self.vectors.len() - 1;
        let first = match operand.kind {
            _ if dword >= operand.dwords.into() => absent,
            Kind::Vgpr => 0,
            Kind::Agpr => self.first_agpr,
            _ => absent,
        };
        absent.min(first + operand.value as usize + dword)
    }

    /// One register of a vector operand.
    #[inline]
    pub fn row(&self, operand: Operand, dword: usize) -> &Row {
        &self.vectors[self.row_index(operand, dword)]
    }

    #[inline]
    pub fn row_mut(&mut self, operand: Operand, dword: usize) -> &mut Row {
        let index = self.row_index(operand, dword);
        &mut self.vectors[index]
    }

    /// Up to 64 bits of a vector operand in each lane; 0 for an absent one.
    #[inline]
    pub fn read_lanes(&self, operand: Operand, values: &mut [u64]) {
        let (low, high) = (self.row(operand, 0), self.row(operand, 1));
        match operand.dwords {
            0 => values.fill(0),
            1 => fill(values, |lane| low[lane].into()),
            _ => fill(values, |lane| u64::from(low[lane]) | u64::from(high[lane]) << 32),
        }
    }

    /// Writes the lanes of `mask` in one register, from each lane's number and old value.
    #[inline]
    pub fn update(
        &mut self,
        operand: Operand,
        dword: usize,
        mask: u64,
        new: impl Fn(usize, u32) -> u32,
    ) {
        let (lanes, all) = (self.lanes, mask == self.all_lanes());
        let row = self.row_mut(operand, dword);
        if all {
            for (lane, old) in row[..lanes].iter_mut().enumerate() {
                *old = new(lane, *old);
            }
        } else {
            for lane in set_bits(mask) {
                row[lane] = new(lane, row[lane]);
            }
        }
    }
}
