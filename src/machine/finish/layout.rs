//! Encodes the steps, and settles how far each branch goes.

use super::branches::inverse;
use super::clauses::clause_length;
use super::dependencies::depctr;
use super::expand::{Program, relative_address};
use super::step::{Class, Filler, Step};
use super::{Finished, Options};
use crate::isa::{self, Depctr, Form, Inst, Op, Operand, sgpr};
use crate::object::{FunctionCode, Reference, ReferenceKind};
use crate::target::{Generation, Isa};
use crate::{Error, Result, Target};

/// How a branch is written.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    Short,
    /// Followed by `s_nop`, because gfx1010 mishandles an offset of 0x3f.
    Padded,
    /// A computed jump.
    Long,
}

/// Where a block and its branch lie.
#[derive(Clone, Copy)]
struct Placement {
    start: u32,
    shape: Shape,
    /// What the branch's offset counts from.
    base: u32,
    /// Where the offset is stored.
    field: u32,
}

/// No branch grows by more bytes than this.
const MAX_GROWTH: i64 = 48;

/// The pass's memory.
#[derive(Default)]
pub struct Layout {
    words: Vec<u32>,
    placements: Vec<Placement>,
    /// For each block, a count of the branches or pads after its start.
    tally: Vec<u32>,
}

impl Layout {
    /// Replaces the contents of `out`.
    pub fn run(
        &mut self,
        program: &Program,
        insts: &[Inst],
        target: &Target,
        options: &Options,
        out: &mut FunctionCode,
    ) -> Result<Finished> {
        let pair = Operand::sgpr(options.first_free_sgpr.next_multiple_of(2), 2);
        let (words, locations) = (std::mem::take(&mut self.words), options.locations);
        let mut writer = Writer { insts, target, locations, pair, words, out, pc: 0 };
        self.placements.clear();
        let placement = Placement { start: 0, shape: Shape::Short, base: 0, field: 0 };
        self.placements.resize(program.blocks.len(), placement);
        writer.write(program, &mut self.placements)?;
        let long = i64::from(writer.offset()) + MAX_GROWTH * program.blocks.len() as i64 > 1 << 17
            && self.lengthen(program);
        if long {
            writer.write(program, &mut self.placements)?;
        }
        if target.isa() == Isa::Gfx1010 && self.pad(program) {
            writer.write(program, &mut self.placements)?;
        }
        self.words = writer.words;
        if self.words.len() > i32::MAX as usize / 4 {
            return Err(Error::new("the function's code exceeds 2 GiB"));
        }
        for (block, placement) in program.blocks.iter().zip(&self.placements) {
            let Some(to) = block.target else { continue };
            let distance = self.placements[to as usize].start as i32 - placement.base as i32;
            let word = &mut self.words[placement.field as usize / 4];
            match placement.shape {
                Shape::Long => *word = distance as u32,
                _ => *word |= u32::from((distance / 4) as u16),
            }
        }
        out.bytes.resize(4 * self.words.len(), 0);
        for (bytes, word) in out.bytes.as_chunks_mut().0.iter_mut().zip(&self.words) {
            *bytes = word.to_le_bytes();
        }
        Ok(Finished { sgprs: if long { pair.value + 2 } else { options.first_free_sgpr } })
    }

    fn distance(&self, from: usize, to: u32) -> i64 {
        i64::from(self.placements[to as usize].start) - i64::from(self.placements[from].base)
    }

    /// Makes long each branch that might not reach if all those on its way grew.
    fn lengthen(&mut self, program: &Program) -> bool {
        let branches =
            || program.blocks.iter().enumerate().filter_map(|(at, b)| Some((at, b.target?)));
        let reaches = |distance: i64| distance < 4 * i64::from(i16::MAX);
        // Pads alone add four bytes to a branch.
        let padded = |(from, to): (usize, u32)| {
            self.distance(from, to).abs() + 4 * (from.abs_diff(to as usize) as i64 + 1)
        };
        if branches().map(padded).all(reaches) {
            return false;
        }
        // Only a branch that goes far can grow.
        let is_far =
            |this: &Self, from, to| !reaches(this.distance(from, to).abs() * MAX_GROWTH / 4);
        self.tally.clear();
        self.tally.resize(program.blocks.len() + 1, 0);
        for (at, block) in program.blocks.iter().enumerate().rev() {
            let growth = match block.target {
                Some(to) if is_far(self, at, to) => MAX_GROWTH as u32,
                Some(_) => 4,
                None => 0,
            };
            self.tally[at] = self.tally[at + 1] + growth;
        }
        for (from, to) in branches() {
            let growth = self.tally[from].abs_diff(self.tally[to as usize]);
            if !reaches(self.distance(from, to).abs() + i64::from(growth) + MAX_GROWTH) {
                self.placements[from].shape = Shape::Long;
            }
        }
        true
    }

    /// A pad moves only the targets of earlier branches, so one backward walk finds them all.
    fn pad(&mut self, program: &Program) -> bool {
        self.tally.clear();
        self.tally.resize(program.blocks.len() + 1, 0);
        for (from, block) in program.blocks.iter().enumerate().rev() {
            self.tally[from] = self.tally[from + 1];
            if let Some(to) = block.target.filter(|&to| to as usize > from) {
                let pads = self.tally[from] - self.tally[to as usize];
                let is_short = self.placements[from].shape == Shape::Short;
                if is_short && self.distance(from, to) / 4 + i64::from(pads) == 0x3f {
                    self.placements[from].shape = Shape::Padded;
                    self.tally[from] += 1;
                }
            }
        }
        self.tally[0] != 0
    }
}

struct Writer<'a> {
    insts: &'a [Inst],
    target: &'a Target,
    locations: bool,
    /// The registers of a long branch.
    pair: Operand,
    words: Vec<u32>,
    out: &'a mut FunctionCode,
    /// What the last `s_getpc_b64` gave, as an offset.
    pc: u32,
}

impl Writer<'_> {
    fn write(&mut self, program: &Program, placements: &mut [Placement]) -> Result<()> {
        self.words.clear();
        self.words.reserve(program.steps.len() * 5 / 2);
        self.out.references.clear();
        self.out.locations.clear();
        self.out.address_widths.clear();
        let has_clauses = self.target.generation() >= Generation::Gfx10;
        for (number, block) in program.blocks.iter().enumerate() {
            let placement = &mut placements[number];
            placement.start = self.offset();
            let steps = &program.steps[block.steps.clone()];
            let mut clause_end = 0;
            for (index, step) in steps.iter().enumerate() {
                let inst = &self.insts[step.inst as usize];
                if self.locations && !step.is(Class::EMPTY) {
                    self.note_location(inst.location);
                }
                if step.has_prefix() {
                    self.write_prefix(step, inst)?;
                }
                if step.delay != 0 {
                    self.hint(Op::SDelayAlu, step.delay.into())?;
                }
                if step.is(Class::VMEM | Class::SMEM) && has_clauses && index >= clause_end {
                    let length = clause_length(&steps[index..], self.target);
                    clause_end = index + length;
                    if length > 1 {
                        self.hint(Op::SClause, length as i32 - 1)?;
                    }
                }
                if step.is(Class::IMAGE) {
                    let width = (self.offset(), inst.sources()[0].dwords);
                    self.out.address_widths.push(width);
                }
                if inst.form == Form::DualX && step.is(Class::VALU) {
                    self.pair(inst, &self.insts[step.partner as usize])?;
                } else if !step.is(Class::FIXED | Class::ADDRESS) {
                    self.inst(inst)?;
                } else if let (Some(to), true) = (block.target, step.is(Class::BRANCH)) {
                    self.write_branch(inst.op, to as usize <= number, placement)?;
                } else if !step.is(Class::EMPTY) {
                    self.write_special(step, inst)?;
                }
                if step.depctr_after != 0 {
                    self.depctr(step.depctr_after)?;
                }
            }
        }
        Ok(())
    }

    fn note_location(&mut self, location: u32) {
        // What has no location belongs to the line before it.
        if location != 0 && self.out.locations.last().is_none_or(|last| last.1 != location) {
            let offset = if self.out.locations.is_empty() { 0 } else { self.offset() };
            self.out.locations.push((offset, location));
        }
    }

    fn write_prefix(&mut self, step: &Step, inst: &Inst) -> Result<()> {
        let target = self.target;
        step.waits.instructions(target, |op, imm| match op {
            Op::SWaitcntVscnt => self.inst(&Inst::new(op, &[Operand::sgpr(sgpr::NULL, 1)])),
            _ => self.hint(op, imm),
        })?;
        if step.depctr_before != 0 {
            self.depctr(step.depctr_before)?;
        }
        match step.filler {
            Filler::None => {}
            Filler::ScalarMove => {
                let zero = Operand::small_integer(0).unwrap_or_default();
                self.inst(&Inst::new(Op::SMovB32, &[Operand::sgpr(sgpr::NULL, 1), zero]))?;
            }
            Filler::VectorNop => self.short(Op::VNop, &[])?,
            Filler::VectorMove => {
                // A source of the instruction has no load pending, and nothing has at a call.
                let source = inst.sources().iter().find(|source| source.is_vector());
                let register = Operand::vgpr(source.map_or(0, |source| source.value), 1);
                self.short(Op::VMovB32, &[register, register])?;
            }
        }
        let most = if target.generation() == Generation::Gfx7 { 8 } else { 16 };
        let mut left = step.nops;
        while left != 0 {
            self.hint(Op::SNop, i32::from(left.min(most)) - 1)?;
            left = left.saturating_sub(most);
        }
        Ok(())
    }

    fn write_special(&mut self, step: &Step, inst: &Inst) -> Result<()> {
        self.inst(inst)?;
        if inst.op == Op::SGetpcB64 {
            self.pc = self.offset();
        } else if step.is(Class::ADDRESS) {
            let offset = self.offset() - 4;
            let is_low = inst.op == Op::SAddU32;
            self.out.references.push(Reference {
                offset,
                kind: if is_low { ReferenceKind::RelativeLow } else { ReferenceKind::RelativeHigh },
                symbol: step.partner,
                addend: i64::from(inst.operands[2].value as i32) + i64::from(offset - self.pc),
            });
        }
        Ok(())
    }

    /// Writes a branch whose offset is filled in later.
    fn write_branch(&mut self, op: Op, backward: bool, placement: &mut Placement) -> Result<()> {
        let start = self.offset();
        if placement.shape != Shape::Long {
            self.hint(op, 0)?;
            (placement.field, placement.base) = (start, start + 4);
            return if placement.shape == Shape::Padded { self.hint(Op::SNop, 0) } else { Ok(()) };
        }
        // The jump destroys SCC, which is never live into a block.
        let skip = inverse(op);
        skip.map_or(Ok(()), |skip| self.hint(skip, 0))?;
        let high = Operand::small_integer(-i64::from(backward)).unwrap_or_default();
        let address =
            relative_address(self.pair, [Operand::literal(u32::MAX / 2), high], self.target);
        for inst in address.chain([Inst::new(Op::SSetpcB64, &[self.pair])]) {
            // The hazard passes have not seen these, so each gets the cure that it might need.
            match (self.target.generation(), inst.op == Op::SGetpcB64) {
                (Generation::Gfx10, true) => self.depctr(depctr::VM_VSRC)?,
                (Generation::Gfx11 | Generation::Gfx12, false) => self.depctr(depctr::SA_SDST)?,
                _ => {}
            }
            self.inst(&inst)?;
            match inst.op {
                Op::SGetpcB64 => placement.base = self.offset(),
                Op::SAddU32 => placement.field = self.offset() - 4,
                _ => {}
            }
        }
        if skip.is_some() {
            self.words[start as usize / 4] |= (self.offset() - start) / 4 - 1;
        }
        Ok(())
    }

    fn offset(&self) -> u32 {
        (4 * self.words.len()) as u32
    }

    #[inline]
    fn inst(&mut self, inst: &Inst) -> Result<()> {
        isa::encode(inst, self.target, &mut self.words)
    }

    fn pair(&mut self, x: &Inst, y: &Inst) -> Result<()> {
        isa::encode_pair(x, y, self.target, &mut self.words)
    }

    fn short(&mut self, op: Op, operands: &[Operand]) -> Result<()> {
        self.inst(&Inst { form: Form::Short, ..Inst::new(op, operands) })
    }

    #[inline]
    fn hint(&mut self, op: Op, imm: i32) -> Result<()> {
        let word = isa::encode_control(op, imm as u16, self.target);
        self.words.push(word.ok_or_else(|| Error::new(format!("cannot encode `{op}`")))?);
        Ok(())
    }

    fn depctr(&mut self, fields: u16) -> Result<()> {
        self.hint(Op::SWaitcntDepctr, Depctr::none(self.target) & !i32::from(fields))
    }
}
