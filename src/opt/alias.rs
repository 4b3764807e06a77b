//! Which accesses may touch the same memory.

use cranelift_entity::EntityRef;

use super::facts::Facts;
use crate::ir::loops::Loops;
use crate::ir::{
    Access, AddressSpace, BufferAccess, Function, FunctionKind, Global, GlobalData, Immediate,
    Opcode, Ordering, StackSlot, Traits, Type, Value,
};

/// What kernel parameters without `no_alias`, global variables and dynamic workgroup memory share.
const SHARED_OBJECT: u8 = 1;

/// Objects take the remaining numbers in turn. Two that get the same one just seem to overlap.
fn nth_object(index: usize) -> u8 {
    (index % 62) as u8 + 2
}

/// The object behind a pointer parameter of the function.
pub(super) fn parameter_object(func: &Function, index: usize) -> u8 {
    // In a called function, other pointers may lead to the variables that have their own numbers.
    let in_global = func[func.params(func.entry())[index]].ty.space() == Some(AddressSpace::Global);
    match func.parameters.get(index) {
        Some(parameter) if parameter.no_alias => nth_object(index),
        _ if func.attributes.kind == FunctionKind::Kernel && in_global => SHARED_OBJECT,
        _ => 0,
    }
}

pub(super) fn global_object(global: Global, data: &GlobalData) -> u8 {
    match data.space == AddressSpace::Workgroup && !data.dynamic {
        true => nth_object(global.index() + 32),
        false => SHARED_OBJECT,
    }
}

pub(super) fn slot_object(slot: StackSlot) -> u8 {
    nth_object(slot.index() + 48)
}

/// The position of the address among the operands of an instruction that has an [`Access`] to it.
#[inline]
pub(super) fn address_index(opcode: Opcode) -> Option<usize> {
    match opcode {
        Opcode::Load => Some(0),
        Opcode::Store | Opcode::AtomicRmw | Opcode::AtomicCas => Some(1),
        _ => None,
    }
}

fn has_buffer_access(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(opcode, BufferLoad | BufferStore | BufferRmw | BufferCas | ConstantBufferLoad)
}

/// The instruction's immediate without an object's number, which means nothing in another function.
pub(super) fn without_object(data: &crate::ir::InstData) -> u64 {
    if has_buffer_access(data.opcode) {
        BufferAccess { object: 0, ..data.immediate() }.to_bits()
    } else if address_index(data.opcode).is_some() {
        Access { object: 0, ..data.immediate() }.to_bits()
    } else {
        data.bits
    }
}

/// Whether a `load` or `store` is neither volatile nor atomic.
#[inline]
fn is_plain(func: &Function, inst: Value) -> bool {
    let access: Access = func[inst].immediate();
    !access.volatile && access.order == Ordering::Plain
}

/// The bytes that a plain `load` or `store` touches.
#[derive(Clone, Copy, Debug)]
pub(super) struct Place {
    pub address: Value,
    pub offset: i64,
    pub bytes: u32,
    pub space: AddressSpace,
    pub object: u8,
}

impl Place {
    /// `None` for any other instruction, and for a volatile or atomic access.
    #[inline]
    pub fn of(func: &Function, facts: &Facts, inst: Value) -> Option<Self> {
        let (data, address) = match (func[inst].opcode, func.operands(inst)) {
            (Opcode::Load, &[address]) => (inst, address),
            (Opcode::Store, &[value, address]) => (value, address),
            _ => return None,
        };
        let access: Access = func[inst].immediate();
        is_plain(func, inst).then_some(Self {
            address,
            offset: access.offset.into(),
            bytes: func[data].ty.bytes(),
            space: func[address].ty.space()?,
            object: facts.of(address).object,
        })
    }

    #[inline]
    pub fn end(&self) -> i64 {
        self.offset + i64::from(self.bytes)
    }

    /// Whether a lane may touch one byte through both.
    #[inline]
    pub fn may_overlap(&self, other: &Self) -> bool {
        if self.address == other.address {
            return self.offset < other.end() && other.offset < self.end();
        }
        let generic = self.space == AddressSpace::Generic || other.space == AddressSpace::Generic;
        (generic || self.space == other.space)
            && (self.object == other.object || self.object == 0 || other.object == 0)
    }
}

/// Whether the instruction may change memory, or let another thread's changes be seen.
#[inline]
pub(super) fn may_write(func: &Function, inst: Value) -> bool {
    match func[inst].opcode {
        Opcode::Load => !is_plain(func, inst),
        Opcode::BufferLoad => {
            let access: BufferAccess = func[inst].immediate();
            access.volatile || access.atomic
        }
        Opcode::ImageLoad => func[inst].immediate::<crate::ir::ImageAccess>().volatile,
        opcode => opcode.is(Traits::WRITES),
    }
}

/// One bit for each object in global memory that the instruction itself may write.
fn objects_written(func: &Function, facts: &Facts, inst: Value) -> u64 {
    use Opcode::*;
    match func[inst].opcode {
        Store | AtomicRmw | AtomicCas => {
            let address = func.operands(inst)[1];
            match func[address].ty.space() {
                Some(AddressSpace::Workgroup | AddressSpace::Private) => 0,
                _ => object_bits(facts, address),
            }
        }
        BufferStore | BufferRmw | BufferCas | ImageStore | Call | CallIndirect => u64::MAX,
        _ => 0,
    }
}

fn object_bits(facts: &Facts, address: Value) -> u64 {
    match facts.of(address).object {
        0 => u64::MAX,
        object => 1 << object,
    }
}

/// Records in each access its object, and whether anything can have written what a load reads.
#[derive(Debug, Default)]
pub(super) struct Annotator {
    /// Each access, with the objects that may have been written before it.
    accesses: Vec<(Value, u64)>,
}

impl Annotator {
    pub fn run(&mut self, func: &mut Function, loops: &Loops, facts: &Facts) {
        self.accesses.clear();
        // Numbers that the caller chose would clash with ours.
        let mut numbered = false;
        let (mut written, mut synchronised, mut nest_start) = (0, false, 0);
        for &block in loops.order() {
            if loops.block_depth(block) == 0 {
                let earlier = if synchronised { u64::MAX } else { written };
                self.accesses[nest_start..].iter_mut().for_each(|access| access.1 = earlier);
            }
            for inst in func.insts(block) {
                let opcode = func[inst].opcode;
                if !opcode.is(Traits::READS.with(Traits::WRITES)) {
                    continue;
                }
                if may_write(func, inst) {
                    written |= objects_written(func, facts, inst);
                    synchronised |= opcode != Opcode::Store || !is_plain(func, inst);
                }
                if address_index(opcode).is_some() {
                    numbered |= func[inst].immediate::<Access>().object != 0;
                    self.accesses.push((inst, if synchronised { u64::MAX } else { written }));
                } else if has_buffer_access(opcode) {
                    numbered |= func[inst].immediate::<BufferAccess>().object != 0;
                }
            }
            if loops.block_depth(block) == 0 {
                nest_start = self.accesses.len();
            }
        }
        // What comes later in a loop also comes before.
        self.accesses[nest_start..].iter_mut().for_each(|access| access.1 = u64::MAX);

        let is_kernel = func.attributes.kind == FunctionKind::Kernel;
        written &= !read_only_objects(func);
        for &(inst, earlier) in &self.accesses {
            let address = func.operands(inst)[usize::from(func[inst].opcode != Opcode::Load)];
            let mut access: Access = func[inst].immediate();
            if !numbered {
                access.object = facts.of(address).object;
            }
            let is_global = func[address].ty == Type::PTR_GLOBAL;
            if is_kernel && is_global && func[inst].opcode == Opcode::Load && is_plain(func, inst) {
                let writers = written & object_bits(facts, address);
                access.invariant |= writers == 0;
                access.unclobbered |= writers != 0 && writers & earlier == 0;
            }
            func[inst].bits = access.to_bits();
        }
    }
}

/// The objects that only a `no_alias` and `read_only` parameter reaches.
fn read_only_objects(func: &Function) -> u64 {
    // Beyond this, numbers may be shared with other objects.
    let unique = if func.parameters.len() <= 62 { func.parameters.len() } else { 0 };
    let parameters = func.parameters[..unique].iter().enumerate();
    let read_only = parameters.filter(|(_, parameter)| parameter.no_alias && parameter.read_only);
    read_only.fold(0, |bits, (index, _)| bits | 1 << nth_object(index))
}
