//! The values that a launch provides, which a kernel hands on to the functions that it calls.

use crate::Target;
use crate::ir::{AddressSpace, Axis, Function, Opcode, Value};
use crate::isa::Operand;
use crate::target::Features;

/// Something that a function cannot compute for itself. The scalar ones come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Need {
    Arguments,
    HiddenArguments,
    Dispatch,
    Queue,
    DispatchId,
    /// The address of the workgroup memory whose size the launch gives.
    DynamicMemory,
    GroupX,
    GroupY,
    GroupZ,
    ItemX,
    ItemY,
    ItemZ,
}

/// Where each [`Need`] is.
pub type Provided = [Operand; Need::ALL.len()];

impl Need {
    const ALL: [Self; 12] = [
        Self::Arguments,
        Self::HiddenArguments,
        Self::Dispatch,
        Self::Queue,
        Self::DispatchId,
        Self::DynamicMemory,
        Self::GroupX,
        Self::GroupY,
        Self::GroupZ,
        Self::ItemX,
        Self::ItemY,
        Self::ItemZ,
    ];

    /// What an instruction needs, dynamic workgroup memory aside.
    pub fn of(func: &Function, inst: Value, target: &Target) -> Option<Self> {
        let along = |x: Self| Self::ALL[x as usize + func[inst].immediate::<Axis>() as usize];
        let needs_aperture = match func[inst].opcode {
            Opcode::WorkitemId => return Some(along(Self::ItemX)),
            Opcode::WorkgroupId => return Some(along(Self::GroupX)),
            Opcode::ArgumentsAddr => return Some(Self::Arguments),
            Opcode::HiddenArgumentsAddr | Opcode::WorkgroupSize | Opcode::WorkgroupCount => {
                return Some(Self::HiddenArguments);
            }
            Opcode::DispatchAddr => return Some(Self::Dispatch),
            Opcode::QueueAddr => return Some(Self::Queue),
            Opcode::DispatchId => return Some(Self::DispatchId),
            Opcode::IsInSpace => true,
            Opcode::SpaceCast => {
                let from = func[func.operands(inst)[0]].ty.space();
                matches!(from, Some(AddressSpace::Workgroup | AddressSpace::Private))
            }
            _ => false,
        };
        (needs_aperture && !target.has(Features::APERTURE_REGISTERS))
            .then_some(Self::HiddenArguments)
    }

    pub fn is_scalar(self) -> bool {
        self < Self::ItemX
    }

    pub fn dwords(self) -> u8 {
        if self <= Self::DispatchId { 2 } else { 1 }
    }
}

/// A set of needs.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs(u16);

impl Needs {
    pub fn insert(&mut self, need: Need) {
        self.0 |= 1 << need as u16;
    }

    pub fn extend(&mut self, other: Self) {
        self.0 |= other.0;
    }

    pub fn contains(self, need: Need) -> bool {
        self.0 >> need as u16 & 1 != 0
    }

    pub fn iter(self) -> impl Iterator<Item = Need> {
        Need::ALL.into_iter().filter(move |&need| self.contains(need))
    }
}

/// Whether an instruction has a bearing on how its function is entered.
pub fn may_need_inputs(opcode: Opcode) -> bool {
    use Opcode as O;
    matches!(
        opcode,
        O::WorkitemId
            | O::WorkgroupId
            | O::ArgumentsAddr
            | O::HiddenArgumentsAddr
            | O::DispatchAddr
            | O::QueueAddr
            | O::DispatchId
            | O::IsInSpace
            | O::SpaceCast
            | O::GlobalAddr
            | O::StackAddr
            | O::Call
            | O::CallIndirect
    )
}
