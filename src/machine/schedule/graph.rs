//! The dependence graph of each block. A node is an instruction, by its index in the function.

use std::ops::Range;

use super::memory::Accesses;
use super::timing::{Timing, Timings};
use crate::Target;
use crate::isa::{Flags, Inst, Kind, Op, Operand, sgpr};
use crate::machine::code::Code;
use crate::machine::regalloc::Liveness;

pub const NONE: u32 = u32::MAX;
/// Physical registers take the first cells: this many for each file.
const FILE_CELLS: usize = 256;

/// A count of dwords for each of [`VECTOR`] and [`SCALAR`].
pub type Pressure = [i32; 2];
pub const VECTOR: usize = 0;
pub const SCALAR: usize = 1;

#[derive(Clone, Copy)]
pub struct Node {
    pub timing: Timing,
    /// The cycle in which loads of earlier blocks bring its operands.
    pub earliest: u16,
    /// The heads of its lists of edges.
    pub successors: u32,
    pub predecessors: u32,
    /// How many edges lead to it.
    pub needs: u32,
    /// The dwords that it writes and something reads.
    pub defines: [u8; 2],
    /// Where its entries in [`Graph::reads`] start; they end where the next node's do.
    first_read: u32,
}

#[derive(Clone, Copy)]
pub struct Edge {
    pub from: u32,
    pub to: u32,
    pub latency: u32,
    pub next_successor: u32,
    pub next_predecessor: u32,
}

/// What one dword of a register holds, between two writes and within one block.
#[derive(Clone, Copy)]
pub struct Value {
    pub writer: u32,
    /// The value that it is a copy of, or itself. Copies should share a register, so only originals count towards pressure.
    original: u32,
    /// How many nodes read it or a copy of it, and how many of those leave the block.
    pub readers: u32,
    last_read: u32,
    cell: u32,
    /// [`VECTOR`] or [`SCALAR`].
    pub file: u8,
    /// The cycle in which a load of an earlier block brings it.
    arrives: u16,
    leaves: bool,
}

#[derive(Clone, Copy)]
pub struct Read {
    /// The original.
    pub value: u32,
    node: u32,
    /// The read of the same value before this one.
    previous: u32,
}

#[derive(Clone, Copy)]
struct Cell {
    value: u32,
    /// For the carrier of a loop's parameter, the parameter's cell.
    parameter: u32,
}

#[derive(Default)]
pub struct Graph {
    pub nodes: Vec<Node>,
    pub edges: Vec<Edge>,
    pub values: Vec<Value>,
    reads: Vec<Read>,
    cells: Vec<Cell>,
    first_cell: Vec<u32>,
    /// The first value and node of the block in hand.
    first_value: u32,
    first_node: u32,
    /// The last node that nothing may cross, and the first after it.
    barrier: u32,
    after_barrier: u32,
    /// The nodes that wrote SCC since it was last read, and those that then read it.
    scc_writers: Vec<u32>,
    scc_readers: Vec<u32>,
    scc_source: u32,
    accesses: Accesses,
    timings: Timings,
}

/// Whether nothing may move across an instruction.
fn is_barrier(inst: &Inst) -> bool {
    let fixed = Flags::WRITES_EXEC | Flags::BRANCH | Flags::CALL | Flags::ENDS_FLOW;
    // Moving a copy of an argument or result would keep its register taken for longer.
    let is_pinned =
        |at: &Operand| at.kind == Kind::Vgpr || at.kind == Kind::Sgpr && at.value < sgpr::VCC;
    let is_exec = |at: &Operand| at.kind == Kind::Sgpr && at.value & !1 == sgpr::EXEC;
    inst.op.has(fixed)
        || inst.op.has(Flags::SIDE_EFFECTS) && !Accesses::is_fence(inst)
        || inst.results().iter().any(is_exec)
        || inst.op == Op::PCopy && inst.operands[..2].iter().any(is_pinned)
}

impl Graph {
    pub fn reset(&mut self, code: &Code, target: &Target) {
        self.timings.choose_target(target);
        self.nodes.clear();
        self.edges.clear();
        self.values.clear();
        self.reads.clear();
        let mut cells = 3 * FILE_CELLS as u32;
        self.first_cell.clear();
        self.first_cell.extend(code.registers.iter().map(|register| {
            cells += u32::from(register.dwords);
            cells - u32::from(register.dwords)
        }));
        self.cells.clear();
        self.cells.resize(cells as usize, Cell { value: NONE, parameter: NONE });
    }

    /// Adds the next block. Returns its values, and how many of those that leave it are doubles of
    /// others. A function of one block needs no liveness.
    pub fn add_block(
        &mut self,
        code: &Code,
        block: usize,
        mut liveness: Option<&mut Liveness>,
        target: &Target,
    ) -> (Range<u32>, Pressure) {
        self.first_value = self.values.len() as u32;
        let insts = code.blocks[block].insts.clone();
        (self.barrier, self.after_barrier, self.scc_source) = (NONE, insts.start, NONE);
        self.first_node = insts.start;
        self.scc_writers.clear();
        self.scc_readers.clear();
        self.accesses.clear();
        for (node, inst) in insts.zip(code.block_insts(block)) {
            self.add(node, inst, target);
        }
        let values = self.first_value..self.values.len() as u32;
        let mut doubles = [0; 2];
        // Copies come after their originals.
        for index in values.clone().rev() {
            let Value { original, cell, file, writer, .. } = self.values[index as usize];
            let Some(virtual_cell) = (cell as usize).checked_sub(3 * FILE_CELLS) else { continue };
            let original = &mut self.values[original as usize];
            if let Some(liveness) = &mut liveness
                && self.cells[cell as usize].value == index
                && liveness.leaves_block(code, virtual_cell, block)
            {
                original.readers += 1;
                doubles[usize::from(file)] +=
                    i32::from(std::mem::replace(&mut original.leaves, true));
            }
            if let Some(writer) = self.nodes.get_mut(writer as usize) {
                writer.defines[usize::from(file)] +=
                    u8::from(self.values[index as usize].readers != 0);
            }
        }
        (values, doubles)
    }

    /// The values that a node reads, each once.
    #[inline]
    pub fn reads(&self, node: u32) -> &[Read] {
        let end = self
            .nodes
            .get(node as usize + 1)
            .map_or(self.reads.len(), |next| next.first_read as usize);
        &self.reads[self.nodes[node as usize].first_read as usize..end]
    }

    #[inline]
    pub fn successors(&self, node: u32) -> impl Iterator<Item = &Edge> {
        let first = self.edges.get(self.nodes[node as usize].successors as usize);
        std::iter::successors(first, |edge| self.edges.get(edge.next_successor as usize))
    }

    #[inline]
    pub fn predecessors(&self, node: u32) -> impl Iterator<Item = &Edge> {
        let first = self.edges.get(self.nodes[node as usize].predecessors as usize);
        std::iter::successors(first, |edge| self.edges.get(edge.next_predecessor as usize))
    }

    #[inline]
    fn add(&mut self, node: u32, inst: &Inst, target: &Target) {
        self.nodes.push(Node {
            timing: self.timings.of(inst, target),
            earliest: 0,
            successors: NONE,
            predecessors: NONE,
            needs: 0,
            defines: [0; 2],
            first_read: self.reads.len() as u32,
        });
        let row = inst.op.row();
        let first_read = if inst.reads_destination() { 0 } else { row.results.into() };
        for slot in first_read..usize::from(row.results + row.sources) {
            // A matrix instruction takes its addend straight from the one before.
            let is_addend = row.flags.contains(Flags::MATRIX) && slot % 3 == 0;
            self.read(node, inst.operands[slot], is_addend);
        }
        if row.flags.contains(Flags::READS_VCC) {
            self.read(node, Operand::sgpr(sgpr::VCC, 2), false);
        }
        if inst.reads_m0(target) {
            self.read(node, Operand::sgpr(sgpr::M0, 1), false);
        }
        if row.flags.intersects(Flags::READS_SCC | Flags::WRITES_SCC) {
            self.order_scc(node, row.flags);
        }
        if Accesses::concerns(inst) {
            let mut accesses = std::mem::take(&mut self.accesses);
            accesses.add(self, node, inst);
            self.accesses = accesses;
        }
        match inst.operands {
            [to, from, ..] if inst.op == Op::PCopy && to.is_virtual() && to.kind == from.kind => {
                self.copy(node, to, from);
            }
            [to, from, ..] if inst.op == Op::PCopy && from.is_constant() && to.first != 0 => {
                // Alone, the constant would keep a whole tuple from use, so it waits for its neighbour.
                if let Some(below) = self.value_in(self.cells_of(to).start - 1) {
                    self.order(self.values[below as usize].writer, node, 0);
                }
                self.write(node, to);
            }
            _ => inst.results().iter().for_each(|&result| self.write(node, result)),
        }
        if row.flags.contains(Flags::WRITES_M0) {
            self.write(node, Operand::sgpr(sgpr::M0, 1));
        }
        if is_barrier(inst) {
            for earlier in self.after_barrier..node {
                if self.nodes[earlier as usize].successors == NONE {
                    self.order(earlier, node, 0);
                }
            }
            self.order(self.barrier, node, 0);
            (self.barrier, self.after_barrier) = (node, node + 1);
        } else if self.barrier != NONE
            && self.predecessors(node).all(|edge| edge.from < self.barrier)
        {
            self.order(self.barrier, node, 0);
        }
    }

    /// Makes `to` start at least `latency` cycles after `from`, if there is one.
    #[inline]
    pub fn order(&mut self, from: u32, to: u32, latency: u32) {
        if from >= to {
            return;
        }
        let next_successor = self.nodes[from as usize].successors;
        match self.edges.get_mut(next_successor as usize) {
            Some(last) if last.to == to => last.latency = last.latency.max(latency),
            _ => {
                let index = self.edges.len() as u32;
                self.nodes[from as usize].successors = index;
                let later = &mut self.nodes[to as usize];
                let next_predecessor = std::mem::replace(&mut later.predecessors, index);
                later.needs += 1;
                self.edges.push(Edge { from, to, latency, next_successor, next_predecessor });
            }
        }
    }

    #[inline]
    fn cells_of(&self, operand: Operand) -> Range<usize> {
        let first = match operand.kind {
            _ if operand.is_virtual() => {
                self.first_cell[operand.value as usize] as usize + usize::from(operand.first)
            }
            Kind::Sgpr if operand.value != sgpr::NULL => operand.value as usize,
            Kind::Vgpr => FILE_CELLS + operand.value as usize,
            Kind::Agpr => 2 * FILE_CELLS + operand.value as usize,
            _ => return 0..0,
        };
        first..first + usize::from(operand.dwords)
    }

    /// A cell's value, if this block has met it.
    #[inline]
    fn value_in(&self, cell: usize) -> Option<u32> {
        Some(self.cells[cell].value).filter(|&value| value >= self.first_value && value != NONE)
    }

    /// What tells the contents of an operand that was just read from any other's.
    pub fn identity(&self, operand: Operand) -> [u32; 2] {
        let cells = self.cells_of(operand);
        let values = || cells.clone().map(|cell| self.cells[cell].value);
        values().next().zip(values().max()).map_or([NONE, operand.value], Into::into)
    }

    #[inline]
    fn new_value(&mut self, cell: usize, writer: u32, operand: Operand) -> u32 {
        let file = if operand.is_scalar() { SCALAR } else { VECTOR } as u8;
        let (index, cell) = (self.values.len() as u32, cell as u32);
        self.cells[cell as usize].value = index;
        self.values.push(Value {
            writer,
            original: index,
            leaves: false,
            readers: 0,
            last_read: NONE,
            cell,
            file,
            arrives: 0,
        });
        index
    }

    /// The value that a cell has when the block starts.
    fn enter(&mut self, cell: usize, operand: Operand) -> u32 {
        let old = self.values.get(self.cells[cell].value as usize);
        let origin = old.map_or(NONE, |old| self.values[old.original as usize].writer);
        let value = self.new_value(cell, NONE, operand);
        if let Some(Node { timing, .. }) = self.nodes.get(origin as usize) {
            let arrives = u32::from(timing.latency).saturating_sub(self.first_node - origin);
            self.values[value as usize].arrives = arrives as u16;
        }
        value
    }

    #[inline]
    fn read(&mut self, node: u32, operand: Operand, is_addend: bool) {
        for cell in self.cells_of(operand) {
            let index = self.value_in(cell).unwrap_or_else(|| self.enter(cell, operand));
            let value = &mut self.values[index as usize];
            if self.reads.get(value.last_read as usize).is_some_and(|last| last.node == node) {
                continue;
            }
            let previous = std::mem::replace(&mut value.last_read, self.reads.len() as u32);
            let Value { writer, arrives, original, .. } = *value;
            self.reads.push(Read { value: original, node, previous });
            // Physical registers are not counted: one more reader keeps them from ever dying.
            self.values[original as usize].readers += 1 + u32::from(!operand.is_virtual());
            if let Some(Node { timing, .. }) = self.nodes.get(writer as usize) {
                let is_chained = is_addend && timing.matrix_busy != 0;
                let latency = if is_chained { timing.matrix_busy.into() } else { timing.latency };
                self.order(writer, node, latency.into());
            } else {
                let earliest = &mut self.nodes[node as usize].earliest;
                *earliest = arrives.max(*earliest);
            }
        }
    }

    #[inline]
    fn write(&mut self, node: u32, operand: Operand) {
        for cell in self.cells_of(operand) {
            if let Some(old) = self.value_in(cell) {
                self.order(self.values[old as usize].writer, node, 0);
                self.order_after_readers(old, node);
            }
            self.new_value(cell, node, operand);
        }
    }

    fn order_after_readers(&mut self, value: u32, node: u32) {
        let mut next = self.values[value as usize].last_read;
        while let Some(&read) = self.reads.get(next as usize) {
            self.order(read.node, node, 0);
            next = read.previous;
        }
    }

    /// A copy within a file, which coalescing should remove.
    fn copy(&mut self, node: u32, to: Operand, from: Operand) {
        let first = self.values.len();
        self.write(node, to);
        for (value, (to, from)) in (first..).zip(self.cells_of(to).zip(self.cells_of(from))) {
            let Value { writer, original, .. } = self.values[self.cells[from].value as usize];
            let origin = self.values[original as usize].writer;
            self.values[value].original = original;
            if writer == NONE {
                self.cells[from].parameter = to as u32;
            }
            // A parameter's next value can take its register only once it has been read.
            let parameter = self.cells[to].parameter;
            if parameter != NONE
                && origin != NONE
                && origin >= self.after_barrier
                && let Some(old) = self.value_in(parameter as usize)
            {
                self.order_after_readers(old, origin);
            }
        }
    }

    /// Most writes of SCC are never read, and need only stay out from between one that is and its
    /// readers.
    fn order_scc(&mut self, node: u32, flags: Flags) {
        if flags.contains(Flags::READS_SCC) {
            if let Some(source) = self.scc_writers.pop() {
                while let Some(unread) = self.scc_writers.pop() {
                    self.order(unread, source, 0);
                }
                self.scc_readers.clear();
                self.scc_source = source;
            }
            if let Some(source) = self.nodes.get(self.scc_source as usize) {
                self.order(self.scc_source, node, source.timing.latency.into());
            }
            self.scc_readers.push(node);
        }
        if flags.contains(Flags::WRITES_SCC) {
            for index in 0..self.scc_readers.len() {
                self.order(self.scc_readers[index], node, 0);
            }
            // Later writers follow this one, if following every reader would be much work.
            if self.scc_readers.len() > 4 {
                self.scc_readers.clear();
                self.scc_readers.push(node);
            }
            self.scc_writers.push(node);
        }
    }
}
