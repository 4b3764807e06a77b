//! A function: flat tables of instructions, blocks and edges.

use std::ops::{Index, IndexMut};

use cranelift_entity::packed_option::{PackedOption, ReservedValue};
use cranelift_entity::{EntityList, ListPool, PrimaryMap};

use super::{
    Attributes, Block, Flags, FuncRef, Immediate, Location, Opcode, Parameter, SlotData, StackSlot,
    Traits, Type, Value,
};

/// A list of values in [`Function::lists`].
pub type ValueList = EntityList<Value>;

const INLINE_OPERANDS: usize = 3;

/// An instruction, in 32 bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstData {
    pub opcode: Opcode,
    pub flags: Flags,
    /// The result's type.
    pub ty: Type,
    operand_count: u16,
    /// The operands, or if they do not fit then their position in `long_operands`.
    inline: [Value; INLINE_OPERANDS],
    pub location: Location,
    /// The immediate. A constant is zero-extended from its type; a parameter holds its position.
    pub bits: u64,
}

impl InstData {
    /// The immediate, as the type that the opcode declares.
    #[inline]
    pub fn immediate<T: Immediate>(&self) -> T {
        T::from_bits(self.bits)
    }
}

/// A way from a block's terminator to another block.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub target: Block,
    /// One value for each parameter of the target.
    pub arguments: ValueList,
    /// For a `switch`'s edges after the first, the value that selects it, as a constant's bits.
    pub case: u64,
}

#[derive(Clone, Copy, Debug, Default)]
struct BlockData {
    first: PackedOption<Value>,
    last: PackedOption<Value>,
    params: ValueList,
    first_edge: u32,
    edge_count: u32,
}

#[derive(Clone, Copy, Debug, Default)]
struct Links {
    previous: PackedOption<Value>,
    next: PackedOption<Value>,
    block: PackedOption<Block>,
}

/// A kernel, or a function that kernels call.
///
/// Blocks have no order: only their edges relate them, and one that the entry does not reach is
/// ignored. Constants and `undef` are in no block, and can be used anywhere.
#[derive(Clone, Debug, Default)]
pub struct Function {
    pub name: String,
    pub attributes: Attributes,
    /// What is known of each parameter of the entry block.
    pub parameters: Vec<Parameter>,
    pub results: Vec<Type>,
    pub stack_slots: PrimaryMap<StackSlot, SlotData>,
    /// Where it is defined.
    pub location: Location,
    /// The storage of block parameters and edge arguments.
    pub lists: ListPool<Value>,
    insts: PrimaryMap<Value, InstData>,
    links: Vec<Links>,
    long_operands: Vec<Value>,
    blocks: PrimaryMap<Block, BlockData>,
    edges: Vec<Edge>,
}

impl Index<Value> for Function {
    type Output = InstData;

    #[inline]
    fn index(&self, value: Value) -> &InstData {
        &self.insts[value]
    }
}

impl IndexMut<Value> for Function {
    #[inline]
    fn index_mut(&mut self, value: Value) -> &mut InstData {
        &mut self.insts[value]
    }
}

/// Instructions.
impl Function {
    /// The most operands of one instruction.
    pub const MAX_OPERANDS: usize = u16::MAX as usize;

    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.name.clear();
        self.attributes = Attributes::default();
        self.parameters.clear();
        self.results.clear();
        self.stack_slots.clear();
        self.location = 0;
        self.lists.clear();
        self.insts.clear();
        self.links.clear();
        self.long_operands.clear();
        self.blocks.clear();
        self.edges.clear();
    }

    /// One more than the highest value's number.
    #[inline]
    pub fn value_count(&self) -> usize {
        self.insts.len()
    }

    /// The operands of all instructions that have more than fit in their own record.
    pub(super) fn long_operand_count(&self) -> usize {
        self.long_operands.len()
    }

    /// A new instruction that is in no block yet.
    #[inline]
    pub fn make(&mut self, opcode: Opcode, ty: Type, bits: u64, operands: &[Value]) -> Value {
        let inline = [Value::reserved_value(); INLINE_OPERANDS];
        let flags = Flags::NONE;
        let data = InstData { opcode, flags, ty, operand_count: 0, inline, location: 0, bits };
        let value = self.insts.push(data);
        self.links.push(Links::default());
        self.set_operands(value, operands);
        value
    }

    /// A new instruction like another, in no block yet.
    #[inline]
    pub fn duplicate(&mut self, inst: Value) -> Value {
        let mut data = self.insts[inst];
        if usize::from(data.operand_count) > INLINE_OPERANDS {
            let start = data.inline[0].as_u32() as usize;
            data.inline[0] = Value::from_u32(self.long_operands.len() as u32);
            self.long_operands.extend_from_within(start..start + usize::from(data.operand_count));
        }
        self.links.push(Links::default());
        self.insts.push(data)
    }

    /// A new scalar constant.
    #[inline]
    pub fn make_constant(&mut self, ty: Type, bits: u64) -> Value {
        self.make(Opcode::Constant, ty, bits & ty.lane_mask(), &[])
    }

    /// The value's bits, if it is a constant.
    #[inline]
    pub fn constant(&self, value: Value) -> Option<u64> {
        (self[value].opcode == Opcode::Constant).then_some(self[value].bits)
    }

    /// The function that the instruction calls or takes the address of.
    pub fn referenced_function(&self, inst: Value) -> Option<FuncRef> {
        matches!(self[inst].opcode, Opcode::Call | Opcode::FuncAddr).then(|| self[inst].immediate())
    }

    #[inline]
    pub fn operands(&self, inst: Value) -> &[Value] {
        let data = &self.insts[inst];
        let count = data.operand_count as usize;
        match data.inline.get(..count) {
            Some(operands) => operands,
            None => &self.long_operands[data.inline[0].as_u32() as usize..][..count],
        }
    }

    #[inline]
    pub fn operands_mut(&mut self, inst: Value) -> &mut [Value] {
        let data = &mut self.insts[inst];
        let count = data.operand_count as usize;
        if count <= INLINE_OPERANDS {
            &mut data.inline[..count]
        } else {
            &mut self.long_operands[data.inline[0].as_u32() as usize..][..count]
        }
    }

    /// Replaces the operands, of which there may be up to [`Self::MAX_OPERANDS`].
    #[inline]
    pub fn set_operands(&mut self, inst: Value, operands: &[Value]) {
        let data = &mut self.insts[inst];
        data.operand_count = operands.len() as u16;
        if operands.len() <= INLINE_OPERANDS {
            data.inline = std::array::from_fn(|index| {
                operands.get(index).copied().unwrap_or(Value::reserved_value())
            });
        } else {
            data.inline[0] = Value::from_u32(self.long_operands.len() as u32);
            self.long_operands.extend_from_slice(operands);
        }
    }
}

/// The order of instructions within blocks.
impl Function {
    /// The block that holds the instruction or parameter.
    #[inline]
    pub fn block_of(&self, value: Value) -> Option<Block> {
        self.links[value.as_u32() as usize].block.expand()
    }

    #[inline]
    pub fn first_inst(&self, block: Block) -> Option<Value> {
        self.blocks[block].first.expand()
    }

    #[inline]
    pub fn last_inst(&self, block: Block) -> Option<Value> {
        self.blocks[block].last.expand()
    }

    /// The last instruction, if it is a terminator.
    #[inline]
    pub fn terminator(&self, block: Block) -> Option<Value> {
        self.last_inst(block).filter(|&last| self[last].opcode.is(Traits::TERMINATOR))
    }

    #[inline]
    pub fn next_inst(&self, inst: Value) -> Option<Value> {
        self.links[inst.as_u32() as usize].next.expand()
    }

    #[inline]
    pub fn previous_inst(&self, inst: Value) -> Option<Value> {
        self.links[inst.as_u32() as usize].previous.expand()
    }

    /// The block's instructions, first to last.
    #[inline]
    pub fn insts(&self, block: Block) -> impl Iterator<Item = Value> {
        std::iter::successors(self.first_inst(block), |&inst| self.next_inst(inst))
    }

    /// Puts an instruction that is in no block at the end of one.
    #[inline]
    pub fn append(&mut self, block: Block, inst: Value) {
        self.link(block, self.last_inst(block), inst, None);
    }

    /// Puts an instruction that is in no block before one that is.
    #[inline]
    pub fn insert_before(&mut self, next: Value, inst: Value) {
        let Links { previous, block, .. } = self.links[next.as_u32() as usize];
        self.link(block.expect("`next` is in a block"), previous.expand(), inst, Some(next));
    }

    /// Takes an instruction out of its block, if it is in one.
    #[inline]
    pub fn remove(&mut self, inst: Value) {
        let links = std::mem::take(&mut self.links[inst.as_u32() as usize]);
        if let Some(block) = links.block.expand() {
            self.join(block, links.previous.expand(), links.next.expand());
        }
    }

    /// Moves the instructions from `first` to the end of its block, to the end of another block.
    pub fn move_to_end(&mut self, first: Value, to: Block) {
        let Links { previous, block, .. } = self.links[first.as_u32() as usize];
        let from = block.expect("`first` is in a block");
        let last = self.blocks[from].last;
        self.join(from, previous.expand(), None);
        self.join(to, self.last_inst(to), Some(first));
        self.blocks[to].last = last;
        let mut next = Some(first);
        while let Some(inst) = next {
            let links = &mut self.links[inst.as_u32() as usize];
            (links.block, next) = (to.into(), links.next.expand());
        }
    }

    #[inline]
    fn link(&mut self, block: Block, previous: Option<Value>, inst: Value, next: Option<Value>) {
        self.links[inst.as_u32() as usize].block = block.into();
        self.join(block, previous, Some(inst));
        self.join(block, Some(inst), next);
    }

    #[inline]
    fn join(&mut self, block: Block, previous: Option<Value>, next: Option<Value>) {
        match previous {
            Some(previous) => self.links[previous.as_u32() as usize].next = next.into(),
            None => self.blocks[block].first = next.into(),
        }
        match next {
            Some(next) => self.links[next.as_u32() as usize].previous = previous.into(),
            None => self.blocks[block].last = previous.into(),
        }
    }
}

/// Blocks and edges.
impl Function {
    /// The first block that was made. No edge leads to it.
    #[inline]
    pub fn entry(&self) -> Block {
        Block::from_u32(0)
    }

    /// One more than the highest block's number. A function with no blocks is only declared.
    #[inline]
    pub fn block_count(&self) -> usize {
        self.blocks.len()
    }

    /// Every block, reachable or not.
    pub fn blocks(&self) -> cranelift_entity::Keys<Block> {
        self.blocks.keys()
    }

    pub fn make_block(&mut self) -> Block {
        self.blocks.push(BlockData::default())
    }

    #[inline]
    pub fn params(&self, block: Block) -> &[Value] {
        self.blocks[block].params.as_slice(&self.lists)
    }

    /// Adds a parameter. The edges to the block are the caller's to extend.
    pub fn append_param(&mut self, block: Block, ty: Type) -> Value {
        let param = self.make(Opcode::Param, ty, 0, &[]);
        self.attach_param(block, param);
        param
    }

    /// Turns a value that is in no block into a block's next parameter.
    pub fn attach_param(&mut self, block: Block, param: Value) {
        let position = self.blocks[block].params.push(param, &mut self.lists);
        self.links[param.as_u32() as usize].block = block.into();
        self.set_operands(param, &[]);
        (self[param].opcode, self[param].bits) = (Opcode::Param, position as u64);
    }

    /// Drops the parameters that `keep` refuses. The edges to the block are the caller's to trim.
    pub fn retain_params(&mut self, block: Block, mut keep: impl FnMut(Value) -> bool) {
        let list = &mut self.blocks[block].params;
        let params = list.as_mut_slice(&mut self.lists);
        let mut kept = 0;
        for position in 0..params.len() {
            let param = params[position];
            if keep(param) {
                params[kept] = param;
                self.insts[param].bits = kept as u64;
                kept += 1;
            } else {
                self.links[param.as_u32() as usize].block = None.into();
            }
        }
        list.truncate(kept, &mut self.lists);
    }

    /// Where the block's terminator leads.
    #[inline]
    pub fn edges(&self, block: Block) -> &[Edge] {
        let data = &self.blocks[block];
        &self.edges[data.first_edge as usize..][..data.edge_count as usize]
    }

    /// The block's edges, with the storage of their arguments.
    #[inline]
    pub fn edges_mut(&mut self, block: Block) -> (&mut [Edge], &mut ListPool<Value>) {
        let data = &self.blocks[block];
        (&mut self.edges[data.first_edge as usize..][..data.edge_count as usize], &mut self.lists)
    }

    /// An edge that belongs to no block yet.
    pub fn make_edge(&mut self, target: Block, arguments: &[Value]) -> Edge {
        Edge { target, arguments: ValueList::from_slice(arguments, &mut self.lists), case: 0 }
    }

    /// Replaces the block's edges. No two edges may share one list of arguments.
    pub fn set_edges(&mut self, block: Block, edges: &[Edge]) {
        let data = &mut self.blocks[block];
        if edges.len() <= data.edge_count as usize {
            self.edges[data.first_edge as usize..][..edges.len()].copy_from_slice(edges);
        } else {
            data.first_edge = self.edges.len() as u32;
            self.edges.extend_from_slice(edges);
        }
        data.edge_count = edges.len() as u32;
    }

    #[inline]
    pub fn arguments(&self, edge: &Edge) -> &[Value] {
        edge.arguments.as_slice(&self.lists)
    }
}
