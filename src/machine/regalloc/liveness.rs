//! Liveness for each dword, from one walk over the instructions.
//!
//! Instruction `i` of block `b` reads at point `2 * (i + b)` and writes at the next one. The two
//! spare points after each block tell a value that leaves the block from one that is never read.

use super::facts::{self, Role};
use super::file::File;
use super::flow::Flow;
use super::segments::{List, NONE, Segments};
use crate::Target;
use crate::isa::{Flags, Inst, Kind, Op, Operand, sgpr};
use crate::machine::clobbers::Clobbers;
use crate::machine::code::Code;

/// The point at which an instruction reads.
pub const fn read_point(inst: u32, block: u32) -> u32 {
    2 * (inst + block)
}

/// The points of a block.
pub fn block_points(code: &Code, block: u32) -> (u32, u32) {
    let insts = &code.blocks[block as usize].insts;
    (read_point(insts.start, block), read_point(insts.end + 1, block))
}

/// The runs of a `PCopy` or `PUndef` that have any effect, as first dword and length. Liveness
/// marks the other dwords in the instruction's `fields`.
pub fn effective_runs(inst: &Inst) -> impl Iterator<Item = (u8, u8)> + use<> {
    let (idle, dwords, mut next) = (inst.fields, inst.operands[0].dwords, 0);
    let is_idle = move |dword: &u8| idle.checked_shr((*dword).into()).unwrap_or(0) & 1 != 0;
    std::iter::from_fn(move || {
        let first = (next..dwords).find(|dword| !is_idle(dword))?;
        next = (first..dwords).find(is_idle).unwrap_or(dwords);
        Some((first, next - first))
    })
}

/// A stretch over which the code itself names a physical register.
#[derive(Clone, Copy)]
pub struct Fixed {
    pub file: File,
    pub register: u32,
    pub start: u32,
    pub end: u32,
}

/// A `PCopy` or `PUndef` of a virtual register.
#[derive(Clone, Copy)]
pub struct Move {
    pub inst: u32,
    /// The segment that its first dword starts; those of the others follow.
    segment: u32,
    pub loop_depth: u16,
}

/// How a cell is written.
#[derive(Clone, Copy)]
pub struct Writes {
    /// The segment of the first write.
    pub first: u32,
    pub several: bool,
    /// The first point at which a block reads it before writing it.
    pub first_exposed: u32,
    has_empty_segment: bool,
}

/// What the instructions ask of the registers that they get.
#[derive(Default)]
pub struct Wishes {
    pub moves: Vec<Move>,
    /// A result and a source that should share a register.
    pub accumulators: Vec<(Operand, Operand)>,
    /// The same for matrices, with the read point. These may not overlap in any other way.
    pub matrices: Vec<(Operand, Operand, u32)>,
    /// A virtual register, and a physical one that it is copied to or from.
    pub hints: Vec<(Operand, u32)>,
    /// Operands that a short encoding wants in `vcc`.
    pub masks: Vec<Operand>,
    /// Operands that may not be the last of eight VGPRs.
    pub shift_amounts: Vec<Operand>,
    /// The read point of each call.
    pub calls: Vec<u32>,
    /// Whether they destroy only a few registers, which the code is then taken to name.
    pub calls_are_modest: bool,
    /// The blocks that write the VGPRs of lanes that wait elsewhere.
    pub trampling_blocks: Vec<u32>,
    /// Results that are written in inactive lanes too.
    pub whole_wave_results: Vec<Operand>,
}

impl Wishes {
    fn clear(&mut self) {
        self.moves.clear();
        self.accumulators.clear();
        self.matrices.clear();
        self.hints.clear();
        self.masks.clear();
        self.shift_amounts.clear();
        self.calls.clear();
        self.trampling_blocks.clear();
        self.whole_wave_results.clear();
    }
}

#[derive(Default)]
pub struct Liveness {
    pub segments: Segments,
    pub fixed: Vec<Fixed>,
    pub wishes: Wishes,
    /// One past the last point.
    pub points: u32,
    /// For each virtual register, its first cell.
    first_cell: Vec<u32>,
    writes: Vec<Writes>,
    /// The cells that cross blocks, and whether each is scalar.
    exposed: Vec<(u32, bool)>,
    /// For each physical register, its last entry in `fixed`. Stale entries are told by content.
    latest_fixed: Vec<u32>,
    to_prune: Vec<u32>,
    flow: Flow,
    block: u32,
    block_start: u32,
    reserved_sgprs: u32,
}

impl Liveness {
    pub fn compute(&mut self, code: &mut Code, target: &Target) {
        self.reset(code);
        for (index, block) in code.blocks.iter().enumerate() {
            self.block = index as u32;
            self.block_start = read_point(block.insts.start, self.block);
            for (at, inst) in block.insts.clone().zip(code.block_insts(index)) {
                let point = read_point(at, self.block);
                if matches!(inst.op, Op::PCopy | Op::PUndef) {
                    self.visit_move(inst, at, point, block.loop_depth);
                } else {
                    self.visit(inst, point, block.divergent, target);
                }
            }
        }
        if !self.exposed.is_empty() {
            let trampling = &self.wishes.trampling_blocks;
            self.flow.prepare(code, trampling);
            for &(cell, is_scalar) in &self.exposed {
                let writes = self.writes[cell as usize];
                self.flow.extend(
                    code,
                    &mut self.segments,
                    cell as usize,
                    writes,
                    is_scalar,
                    trampling,
                );
            }
        }
        self.drop_idle_moves(code);
        // A segment takes its value from an earlier one, so one pass reaches the origins.
        let arena = &mut self.segments.arena;
        for index in 0..arena.len() {
            arena[index].value = arena[arena[index].value as usize].value;
        }
    }

    /// Whether a cell is live at the end of a block.
    #[inline]
    pub fn leaves_block(&mut self, code: &Code, cell: usize, block: usize) -> bool {
        self.writes[cell].first_exposed != NONE
            && self.segments.covers(cell, block_points(code, block as u32).1 - 1)
    }

    /// Counts the vector and the scalar dwords that are live at the end of each block.
    pub fn count_leaving(&self, code: &Code, counts: &mut Vec<[i32; 2]>) {
        // First the changes for each pair of points, by the later point of the pair.
        counts.clear();
        counts.resize(self.points as usize / 2 + 1, [0; 2]);
        for &(cell, is_scalar) in &self.exposed {
            for segment in self.segments.iter(cell as usize) {
                counts[segment.start as usize / 2][usize::from(is_scalar)] += 1;
                counts[segment.end as usize / 2][usize::from(is_scalar)] -= 1;
            }
        }
        let mut live = [0; 2];
        for block in 0..code.blocks.len() {
            let (start, end) = block_points(code, block as u32);
            for change in &counts[start as usize / 2..end as usize / 2] {
                live = [live[0] + change[0], live[1] + change[1]];
            }
            counts[block] = live;
        }
    }

    /// The first cell of a virtual operand.
    #[inline]
    pub fn cell(&self, operand: Operand) -> usize {
        self.first_cell[operand.value as usize] as usize + usize::from(operand.first)
    }

    /// The first cell of a virtual register.
    #[inline]
    pub fn first_cell(&self, register: u32) -> usize {
        self.first_cell[register as usize] as usize
    }

    fn reset(&mut self, code: &Code) {
        let mut cells = 0;
        self.first_cell.clear();
        self.first_cell.extend(code.registers.iter().map(|register| {
            cells += u32::from(register.dwords);
            cells - u32::from(register.dwords)
        }));
        self.segments.arena.clear();
        self.segments.cells.clear();
        self.segments.cells.resize(cells as usize, List::EMPTY);
        self.writes.clear();
        let unwritten =
            Writes { first: NONE, several: false, first_exposed: NONE, has_empty_segment: false };
        self.writes.resize(cells as usize, unwritten);
        self.latest_fixed.resize(File::ALL.len() * File::MOST_REGISTERS as usize, NONE);
        self.exposed.clear();
        self.fixed.clear();
        self.wishes.clear();
        self.reserved_sgprs = code.frame.reserved_sgprs;
        self.points = read_point(code.insts.len() as u32, code.blocks.len() as u32);
    }

    #[inline]
    fn visit(&mut self, inst: &Inst, point: u32, divergent: bool, target: &Target) {
        let (results, sources) = (inst.results(), inst.sources());
        let role = facts::role(inst, target);
        let clobbers_early = facts::clobbers_early(inst, target);
        for (index, &source) in sources.iter().enumerate() {
            // A source that lives through the write cannot share a register with the result.
            let outlives = clobbers_early && Some(index + 1) != facts::addend_slot(inst);
            self.read(source, point + 1 + u32::from(outlives));
        }
        if inst.reads_destination() {
            results.iter().for_each(|&result| self.read(result, point + 1));
        }
        if inst.op.has(Flags::READS_VCC) {
            self.read(Operand::sgpr(sgpr::VCC, target.mask_dwords()), point + 1);
        }
        for &result in results {
            self.write(result, point + 1);
        }
        if role != Role::Plain {
            self.note_wishes(inst, role, point, divergent);
        }
    }

    fn note_wishes(&mut self, inst: &Inst, role: Role, point: u32, divergent: bool) {
        let (wishes, result, sources) = (&mut self.wishes, inst.operands[0], inst.sources());
        let ties = |source: Operand| result.is_virtual() && source.kind == result.kind;
        match role {
            Role::Accumulates if ties(sources[2]) && sources[2].modifiers == 0 => {
                wishes.accumulators.push((result, sources[2]));
            }
            Role::Matrix if facts::addend_slot(inst).is_some() && ties(sources[2]) => {
                wishes.matrices.push((result, sources[2], point));
            }
            Role::Masks => wishes.masks.extend(facts::masks(inst).filter(|mask| mask.is_virtual())),
            Role::WideShift if sources[0].kind == Kind::VirtualVgpr => {
                wishes.shift_amounts.push(sources[0]);
            }
            Role::Call => return self.note_call(inst, point),
            _ => {}
        }
        if matches!(role, Role::Matrix | Role::WritesAnyLane) {
            wishes.whole_wave_results.push(result);
            if divergent && wishes.trampling_blocks.last() != Some(&self.block) {
                wishes.trampling_blocks.push(self.block);
            }
        }
    }

    fn note_call(&mut self, call: &Inst, point: u32) {
        self.wishes.calls.push(point);
        self.wishes.calls_are_modest = Clobbers::of(call).is_some();
        let clobbers = Clobbers::of(call).unwrap_or_default();
        for register in clobbers.besides(self.reserved_sgprs, call.operands[0]) {
            self.write(register, point + 1);
        }
    }

    #[inline]
    fn visit_move(&mut self, inst: &Inst, at: u32, point: u32, loop_depth: u16) {
        let [to, from, ..] = inst.operands;
        self.read(from, point + 1);
        let segment = self.segments.arena.len() as u32;
        if to.is_virtual() && to.kind == from.kind {
            // All dwords are read before any is written: the two runs may overlap.
            let source = self.cell(from);
            for cell in source..source + usize::from(to.dwords) {
                let new = self.segments.create(point + 1, point + 2, self.block);
                self.segments.arena[new as usize].value = self.segments.cells[cell].finger;
            }
            for dword in 0..to.dwords {
                self.append_write(self.cell(to) + usize::from(dword), segment + u32::from(dword));
            }
        } else {
            self.write(to, point + 1);
            if to.is_virtual() != from.is_virtual() && File::of(to.kind) == File::of(from.kind) {
                let hint = if to.is_virtual() { (to, from.value) } else { (from, to.value) };
                self.wishes.hints.push(hint);
            }
        }
        if to.is_virtual() {
            self.wishes.moves.push(Move { inst: at, segment, loop_depth });
        }
    }

    /// Keeps an operand live up to `end`.
    #[inline]
    fn read(&mut self, operand: Operand, end: u32) {
        if operand.is_virtual() {
            let first = self.cell(operand);
            for cell in first..first + usize::from(operand.dwords) {
                match self.segments.arena.get_mut(self.segments.cells[cell].finger as usize) {
                    Some(last) if last.block == self.block => last.end = last.end.max(end),
                    _ => self.read_on_entry(cell, end, operand.is_scalar()),
                }
            }
        } else if let Some(file) = File::of_allocatable(operand) {
            self.touch_fixed(file, operand, None, end);
        }
    }

    fn read_on_entry(&mut self, cell: usize, end: u32, is_scalar: bool) {
        let segment = self.segments.create(self.block_start, end, self.block);
        self.segments.link(cell, self.segments.cells[cell].finger, segment);
        self.segments.cells[cell].finger = segment;
        if self.writes[cell].first_exposed == NONE {
            self.writes[cell].first_exposed = (end - 1) & !1;
            self.exposed.push((cell as u32, is_scalar));
        }
    }

    #[inline]
    fn write(&mut self, operand: Operand, point: u32) {
        if operand.is_virtual() {
            let first = self.cell(operand);
            for cell in first..first + usize::from(operand.dwords) {
                let segment = self.segments.create(point, point + 1, self.block);
                self.append_write(cell, segment);
            }
        } else if let Some(file) = File::of_allocatable(operand) {
            self.touch_fixed(file, operand, Some(point), point + 1);
        }
    }

    #[inline]
    fn append_write(&mut self, cell: usize, segment: u32) {
        let start = self.segments.arena[segment as usize].start;
        let list = &mut self.segments.cells[cell];
        match self.segments.arena.get_mut(list.finger as usize) {
            Some(last) => (last.next, last.end) = (segment, last.end.min(start)),
            None => list.head = segment,
        }
        list.finger = segment;
        let writes = &mut self.writes[cell];
        writes.several = writes.first != NONE;
        writes.first = writes.first.min(segment);
    }

    /// Physical registers that could be allocated are only ever live within a block.
    fn touch_fixed(&mut self, file: File, operand: Operand, written: Option<u32>, end: u32) {
        for register in operand.value..operand.value + u32::from(operand.dwords) {
            let latest = &mut self.latest_fixed[file.index(register)];
            match self.fixed.get_mut(*latest as usize) {
                Some(last)
                    if written.is_none()
                        && (last.file, last.register) == (file, register)
                        && last.start >= self.block_start =>
                {
                    last.end = last.end.max(end);
                }
                _ => {
                    *latest = self.fixed.len() as u32;
                    let start = written.unwrap_or(self.block_start);
                    self.fixed.push(Fixed { file, register, start, end });
                }
            }
        }
    }

    /// Marks the dwords of moves that nothing reads, or whose source is never written.
    fn drop_idle_moves(&mut self, code: &mut Code) {
        for index in 0..self.wishes.moves.len() {
            let Move { inst, segment, .. } = self.wishes.moves[index];
            let inst = &mut code.insts[inst as usize];
            let [to, from, ..] = inst.operands;
            inst.fields = 0;
            for dword in 0..usize::from(to.dwords).min(u32::BITS as usize) {
                let cell = self.cell(to) + dword;
                let undefined =
                    from.is_virtual() && self.writes[self.cell(from) + dword].first == NONE;
                let segment = &mut self.segments.arena[segment as usize + dword];
                let unread = segment.end == segment.start + 1;
                inst.fields |= u32::from(unread || undefined) << dword;
                if unread {
                    segment.end = segment.start;
                    if !std::mem::replace(&mut self.writes[cell].has_empty_segment, true) {
                        self.to_prune.push(cell as u32);
                    }
                }
            }
        }
        for cell in self.to_prune.drain(..) {
            self.segments.prune(cell as usize);
        }
    }
}
