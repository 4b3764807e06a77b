//! Moves between lanes and between registers: DPP, permutes, swizzles, swaps and indexed moves.

use super::{Core, unsupported};
use crate::descriptor::bits;
use crate::isa::{Field, Form, Inst, Op, Operand};
use crate::sim::registers::set_bits;
use crate::sim::step::Step;
use crate::target::Generation;
use crate::{Error, Result};

/// The lane that a DPP16 control has a lane read, unless that is past the end of its row.
fn dpp_source(control: u32, lane: usize, lanes: usize) -> Result<Option<usize>> {
    let (row, at, amount) = (lane & !15, lane & 15, control as usize & 15);
    let in_row = |at: usize| (at < 16).then(|| row + at);
    Ok(match control {
        0..=0xff => Some(lane & !3 | bits(control, 2 * (lane as u32 & 3), 2) as usize),
        0x101..=0x10f => in_row(at + amount),
        0x111..=0x11f => in_row(at.wrapping_sub(amount)),
        0x121..0x130 => in_row((at + 16 - amount) % 16),
        0x130 => Some(lane + 1).filter(|&next| next < lanes),
        0x134 => Some((lane + 1) % lanes),
        0x138 => lane.checked_sub(1),
        0x13c => Some((lane + lanes - 1) % lanes),
        0x140 => Some(lane ^ 15),
        0x141 => Some(lane ^ 7),
        0x142 => row.checked_sub(1),
        0x143 => (lane >= 32).then_some(31),
        0x150..0x160 => in_row(amount),
        0x160..0x170 => Some(lane ^ amount),
        _ => return Err(Error::new(format!("{control:#x} is no DPP control"))),
    })
}

/// Permutes a source, and returns the lanes that the instruction may write.
pub(super) fn apply_dpp(inst: &Inst, values: &mut [u64], exec: u64) -> Result<u64> {
    let mut before = [0; 64];
    before[..values.len()].copy_from_slice(values);
    let readable = if inst.get(Field::FETCH_INACTIVE) != 0 { u64::MAX } else { exec };
    let (control, lanes, mut written) = (inst.imm as u32, values.len(), 0);
    let eight = matches!(inst.form, Form::Dpp8 | Form::FullDpp8);
    for (lane, value) in values.iter_mut().enumerate() {
        let source = match eight {
            true => Some(lane & !7 | bits(control, 3 * (lane as u32 & 7), 3) as usize),
            false => dpp_source(control, lane, lanes)?,
        };
        let source = source.filter(|source| readable >> source & 1 != 0);
        *value = source.map_or(0, |source| before[source]);
        let unmasked =
            inst.get(Field::ROW_MASK) >> (lane / 16) & inst.get(Field::BANK_MASK) >> (lane / 4 % 4);
        let valid = source.is_some() || inst.get(Field::BOUND_CTRL) != 0;
        written |= u64::from(eight || unmasked & 1 != 0 && valid) << lane;
    }
    Ok(written)
}

/// The lane that `ds_swizzle` has a lane read.
fn swizzle_source(pattern: u32, lane: u32, generation: Generation) -> u32 {
    let (low, mask) = (lane & 31, pattern & 31);
    let within = match pattern >> 12 {
        14.. if generation >= Generation::Gfx9 => {
            (low.reverse_bits() >> 27 >> mask.count_ones()) | low & mask
        }
        12.. if generation >= Generation::Gfx9 => {
            let step = bits(pattern, 5, 5);
            let step = if bits(pattern, 10, 1) != 0 { 32 - step } else { step };
            low & mask | (low + step) & !mask
        }
        8.. => low & !3 | bits(pattern, 2 * (lane & 3), 2),
        _ => (low & mask | bits(pattern, 5, 5)) ^ bits(pattern, 10, 5),
    };
    lane & 32 | within & 31
}

impl<'p> Core<'_, 'p> {
    /// The vector instructions that have no formula.
    pub(super) fn move_lanes(&mut self, step: &Step) -> Result<()> {
        let [result, first, second, third, ..] = step.inst.operands;
        let (op, exec, m0) = (step.inst.op, self.wave.exec(), self.wave.m0());
        let source = *self.wave.row(first, 0);
        let selected = self.wave.scalar(second) as usize % self.wave.lanes;
        match op {
            Op::VNop | Op::VPipeflush | Op::VClrexcp => {}
            Op::VReadfirstlaneB32 => {
                self.wave.set_word(result, 0, source[set_bits(exec).next().unwrap_or(0)]);
            }
            Op::VReadlaneB32 => self.wave.set_word(result, 0, source[selected]),
            Op::VWritelaneB32 => {
                self.wave.row_mut(result, 0)[selected] = self.wave.scalar(first) as u32
            }
            Op::VPermlane16B32 | Op::VPermlanex16B32 => {
                let selectors = self.wave.scalar(second) | self.wave.scalar(third) << 32;
                self.permute_rows(step, |lane| selectors >> (4 * (lane % 16)));
            }
            Op::VPermlane16VarB32 | Op::VPermlanex16VarB32 => {
                let selectors = *self.wave.row(second, 0);
                self.permute_rows(step, |lane| selectors[lane].into());
            }
            Op::VPermlane64B32 if self.wave.lanes == 32 => {}
            Op::VPermlane64B32 => self.wave.update(result, 0, exec, |lane, _| source[lane ^ 32]),
            Op::VPermlane16SwapB32 | Op::VPermlane32SwapB32 => {
                let bit = if op == Op::VPermlane16SwapB32 { 16 } else { 32 };
                let other = *self.wave.row(result, 0);
                let upper =
                    (0..64).filter(|lane| lane & bit != 0).map(|lane| 1 << lane).sum::<u64>();
                self.wave.update(result, 0, exec & upper, |lane, _| source[lane ^ bit]);
                self.wave.update(first, 0, exec & !upper, |lane, _| other[lane ^ bit]);
            }
            Op::VSwapB32 => self.swap([result, first], [0, 0], 32),
            Op::VSwapB16 => {
                let shifts = [3, 0].map(|bit| 16 * bits(step.inst.get(Field::OP_SEL), bit, 1));
                self.swap([result, first], shifts, 16);
            }
            Op::VSwaprelB32 => {
                let to = self.indexed(step, result, bits(m0, 16, 10))?;
                self.swap([to, self.indexed(step, first, bits(m0, 0, 10))?], [0, 0], 32);
            }
            Op::VMovreldB32 => self.move_indexed(step, [m0, 0])?,
            Op::VMovrelsB32 => self.move_indexed(step, [0, m0])?,
            Op::VMovrelsdB32 => self.move_indexed(step, [m0, m0])?,
            Op::VMovrelsd2B32 => self.move_indexed(step, [bits(m0, 16, 10), bits(m0, 0, 10)])?,
            _ => return Err(unsupported("this instruction")),
        }
        Ok(())
    }

    /// A move whose destination and source are each moved by an index.
    pub(super) fn move_indexed(&mut self, step: &Step, indices: [u32; 2]) -> Result<()> {
        let [to, from, ..] = step.inst.operands;
        let to = self.indexed(step, to, indices[0])?;
        let from = if indices[1] == 0 { from } else { self.indexed(step, from, indices[1])? };
        if to.is_scalar() {
            self.wave.set_scalar(to, self.wave.scalar(from));
        } else {
            let constant = [self.wave.scalar(from) as u32; 64];
            let values = if from.is_vector() { *self.wave.row(from, 0) } else { constant };
            self.wave.update(to, 0, self.wave.exec(), |lane, _| values[lane]);
        }
        Ok(())
    }

    fn swap(&mut self, operands: [Operand; 2], shifts: [u32; 2], width: u32) {
        let rows = operands.map(|operand| *self.wave.row(operand, 0));
        for (to, from) in [(0, 1), (1, 0)] {
            let field = bits(u32::MAX, 0, width) << shifts[to];
            self.wave.update(operands[to], 0, self.wave.exec(), |lane, old| {
                old & !field | bits(rows[from][lane], shifts[from], width) << shifts[to]
            });
        }
    }

    /// `v_permlane16` and its kin, whose `op_sel` holds fetch-inactive and bound control.
    fn permute_rows(&mut self, step: &Step, selector: impl Fn(usize) -> u64) {
        let (source, exec) = (*self.wave.row(step.source(0), 0), self.wave.exec());
        let [any_lane, zeroes] = [0, 1].map(|bit| bits(step.inst.get(Field::OP_SEL), bit, 1) != 0);
        let across = matches!(step.inst.op, Op::VPermlanex16B32 | Op::VPermlanex16VarB32);
        self.wave.update(step.result(0), 0, exec, |lane, old| {
            let from = (lane & !15 | selector(lane) as usize & 15) ^ (16 * usize::from(across));
            let otherwise = if zeroes { 0 } else { old };
            if any_lane || exec >> from & 1 != 0 { source[from] } else { otherwise }
        });
    }

    /// The LDS instructions that use its crossbar but none of its memory.
    pub(super) fn shuffle(&mut self, step: &'p Step) -> Result<()> {
        let (op, exec, generation) = (step.inst.op, self.wave.exec(), self.cx.target.generation());
        let [first, second] = [0, 1].map(|index| *self.wave.row(step.source(index), 0));
        // On gfx10 and gfx11 each half of a wave of 64 is permuted by itself.
        let halves = matches!(generation, Generation::Gfx10 | Generation::Gfx11);
        let (span, offset) = (if halves { 32 } else { self.wave.lanes }, step.inst.imm as u32);
        let addressed =
            |lane: usize| lane / span * span + first[lane].wrapping_add(offset) as usize / 4 % span;
        let active =
            |values: &[u32], lane: usize| if exec >> lane & 1 != 0 { values[lane] } else { 0 };
        let mut results = [0; 64];
        for lane in set_bits(exec) {
            match op {
                Op::DsBpermuteB32 => results[lane] = active(&second, addressed(lane)),
                Op::DsBpermuteFiB32 => results[lane] = second[addressed(lane)],
                Op::DsPermuteB32 => results[addressed(lane)] = second[lane],
                Op::DsSwizzleB32 => {
                    let from = swizzle_source(offset, lane as u32, generation);
                    results[lane] = active(&first, from as usize);
                }
                Op::DsNop => return Ok(()),
                _ => return Err(unsupported("this instruction")),
            }
        }
        self.wave.update(step.result(0), 0, exec, |lane, _| results[lane]);
        self.count(step, crate::sim::check::waits::Counter::Lds, |_| {});
        Ok(())
    }
}
