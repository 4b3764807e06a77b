//! The values that hardware puts in registers before a kernel's first instruction.

use crate::Target;
use crate::isa::{Operand, sgpr};
use crate::target::Features;

/// A value that a kernel can ask for. The scalar ones arrive in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Input {
    /// The buffer descriptor of scratch memory.
    ScratchBuffer,
    /// The address of the dispatch packet.
    DispatchPointer,
    /// The address of the queue.
    QueuePointer,
    /// The address of the arguments.
    KernargPointer,
    /// The number of the dispatch packet in its queue.
    DispatchId,
    /// What the prologue needs to set `flat_scratch`.
    FlatScratchInit,
    /// The bytes of scratch memory for each lane.
    ScratchSize,
    WorkgroupIdX,
    WorkgroupIdY,
    WorkgroupIdZ,
    /// The wave's place in its workgroup.
    WorkgroupInfo,
    /// Turns scratch memory on. Unless it is architected, the wave's byte offset arrives too.
    ScratchWaveOffset,
    /// Always arrives.
    WorkitemIdX,
    WorkitemIdY,
    /// Brings [`Self::WorkitemIdY`] with it.
    WorkitemIdZ,
}

impl Input {
    /// Every input, in order.
    pub const ALL: [Self; 15] = [
        Self::ScratchBuffer,
        Self::DispatchPointer,
        Self::QueuePointer,
        Self::KernargPointer,
        Self::DispatchId,
        Self::FlatScratchInit,
        Self::ScratchSize,
        Self::WorkgroupIdX,
        Self::WorkgroupIdY,
        Self::WorkgroupIdZ,
        Self::WorkgroupInfo,
        Self::ScratchWaveOffset,
        Self::WorkitemIdX,
        Self::WorkitemIdY,
        Self::WorkitemIdZ,
    ];

    /// How many numbered SGPRs it takes.
    #[inline]
    fn sgprs(self, target: &Target) -> u32 {
        match self {
            Self::ScratchBuffer => 4,
            Self::ScratchSize | Self::WorkgroupInfo => 1,
            Self::WorkgroupIdX | Self::WorkgroupIdY | Self::WorkgroupIdZ => {
                (!target.has(Features::WORKGROUP_IDS_IN_TTMP)).into()
            }
            Self::ScratchWaveOffset => (!target.has(Features::ARCHITECTED_SCRATCH)).into(),
            Self::WorkitemIdX | Self::WorkitemIdY | Self::WorkitemIdZ => 0,
            _ => 2,
        }
    }
}

/// Where an input arrives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    /// The physical registers.
    pub register: Operand,
    /// The input's lowest bit and its width, if other inputs share the register.
    pub bits: Option<(u8, u8)>,
}

/// The inputs that a kernel asks for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inputs(u16);

impl Inputs {
    /// Asks for an input.
    pub fn insert(&mut self, input: Input) {
        self.0 |= 1 << input as u16;
    }

    /// Whether an input arrives.
    #[inline]
    pub fn contains(self, input: Input) -> bool {
        let asked = |input| self.0 >> input as u16 & 1 != 0;
        match input {
            Input::WorkitemIdX => true,
            Input::WorkitemIdY => asked(input) || asked(Input::WorkitemIdZ),
            _ => asked(input),
        }
    }

    /// Where an input arrives, or `None` if it was not asked for or takes no register. The answer
    /// depends on the other inputs, so the set must be complete.
    pub fn place(self, target: &Target, input: Input) -> Option<Place> {
        self.place_after(target, self.user_sgprs(target), input)
    }

    /// The descriptor's count of user SGPRs, padding included.
    pub fn user_sgprs(self, target: &Target) -> u32 {
        let used = self.unpadded_user_sgprs(target);
        if !target.has(Features::USER_SGPR_INIT_BUG) || target.wave_size() != 32 {
            return used;
        }
        used.max(16 - self.sgprs_between(target, Input::WorkgroupIdX, Input::ScratchWaveOffset))
    }

    /// The user SGPRs that hold inputs. Preloaded arguments follow them.
    pub fn unpadded_user_sgprs(self, target: &Target) -> u32 {
        self.sgprs_between(target, Input::ScratchBuffer, Input::WorkgroupIdX)
    }

    /// How many SGPRs the hardware writes.
    pub fn sgprs(self, target: &Target) -> u32 {
        self.user_sgprs(target)
            + self.sgprs_between(target, Input::WorkgroupIdX, Input::WorkitemIdX)
    }

    /// How many VGPRs the hardware writes.
    pub fn vgprs(self, target: &Target) -> u32 {
        if target.has(Features::PACKED_WORKITEM_IDS) { 1 } else { self.last_workitem_axis() + 1 }
    }

    pub(super) fn last_workitem_axis(self) -> u32 {
        u32::from(self.contains(Input::WorkitemIdY)) + u32::from(self.contains(Input::WorkitemIdZ))
    }

    pub(super) fn place_after(self, target: &Target, user: u32, input: Input) -> Option<Place> {
        if !self.contains(input) {
            return None;
        }
        let in_ttmp = target.has(Features::WORKGROUP_IDS_IN_TTMP);
        let ttmp = |number| Operand::sgpr(sgpr::TTMP0 + number, 1);
        let (register, bits) = match input {
            Input::WorkitemIdX | Input::WorkitemIdY | Input::WorkitemIdZ => {
                let axis = input as u8 - Input::WorkitemIdX as u8;
                if target.has(Features::PACKED_WORKITEM_IDS) {
                    let shared = self.contains(Input::WorkitemIdY);
                    (Operand::vgpr(0, 1), shared.then_some((10 * axis, 10)))
                } else {
                    (Operand::vgpr(axis.into(), 1), None)
                }
            }
            Input::WorkgroupIdX if in_ttmp => (ttmp(9), None),
            Input::WorkgroupIdY if in_ttmp => {
                (ttmp(7), self.contains(Input::WorkgroupIdZ).then_some((0, 16)))
            }
            Input::WorkgroupIdZ if in_ttmp => (ttmp(7), Some((16, 16))),
            _ => {
                let number = if input < Input::WorkgroupIdX {
                    self.sgprs_between(target, Input::ScratchBuffer, input)
                } else {
                    user + self.sgprs_between(target, Input::WorkgroupIdX, input)
                };
                (Operand::sgpr(number, input.sgprs(target) as u8), None)
            }
        };
        (register.dwords != 0).then_some(Place { register, bits })
    }

    fn sgprs_between(self, target: &Target, first: Input, end: Input) -> u32 {
        let (mut asked, mut count) = (self.0 & ((1 << end as u16) - (1 << first as u16)), 0);
        while asked != 0 {
            count += Input::ALL[asked.trailing_zeros() as usize].sgprs(target);
            asked &= asked - 1;
        }
        count
    }
}

impl FromIterator<Input> for Inputs {
    fn from_iter<I: IntoIterator<Item = Input>>(inputs: I) -> Self {
        let mut set = Self::default();
        inputs.into_iter().for_each(|input| set.insert(input));
        set
    }
}
