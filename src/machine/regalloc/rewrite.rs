//! Writes the final instructions, with physical registers and no allocator's pseudo-instructions.

use super::calls::{self, SaveArea, Saves};
use super::file::File;
use super::liveness::effective_runs;
use super::moves::Mover;
use super::reload::part;
use super::webs::Webs;
use crate::isa::{Inst, Op, Operand};
use crate::machine::code::Code;

#[derive(Default)]
pub struct Rewriter {
    /// For each virtual register, its first physical one.
    physical: Vec<u32>,
    /// The registers whose inactive lanes this function must keep for its caller.
    pub callers_registers: Vec<Operand>,
}

impl Rewriter {
    pub fn prepare(&mut self, code: &Code, webs: &Webs, registers: &[u32]) {
        self.physical.clear();
        self.physical.extend((0..).zip(&code.registers).map(|(number, register)| {
            let home = webs.locate(Operand::new(register.kind, number, 1));
            home.map_or(0, |(web, offset)| registers[web] + offset)
        }));
        self.callers_registers.clear();
    }

    /// Notes that the function writes every lane of these registers.
    pub fn keep_for_caller(&mut self, operands: impl Iterator<Item = Operand>) {
        for mut operand in operands {
            self.make_physical(&mut operand);
            let singles = (0..operand.dwords).map(|dword| operand.slice(dword, 1));
            self.callers_registers.extend(singles);
        }
        self.callers_registers.sort_unstable_by_key(|operand| (operand.kind as u8, operand.value));
        self.callers_registers.dedup();
    }

    #[inline]
    fn make_physical(&self, operand: &mut Operand) {
        if operand.is_virtual()
            && let Some(file) = File::of(operand.kind)
        {
            operand.value = self.physical[operand.value as usize] + u32::from(operand.first);
            (operand.kind, operand.first) = (file.physical(), 0);
        }
    }

    /// Leaves the new instructions in the mover, and their ranges in the blocks.
    pub fn run(&self, code: &mut Code, mover: &mut Mover, saves: &Saves, area: SaveArea) {
        let (mut call, mut start) = (0, 0);
        calls::keep_callers_lanes(mover, &self.callers_registers, area, true);
        for block in &mut code.blocks {
            for inst in &mut code.insts[block.insts.start as usize..block.insts.end as usize] {
                inst.operands.iter_mut().for_each(|operand| self.make_physical(operand));
                match inst.op {
                    Op::PUndef | Op::PSchedBarrier => {}
                    Op::PCopy => copy(mover, inst),
                    Op::PCall => {
                        calls::call(mover, saves, call, area, inst.operands[1], inst.location);
                        call += 1;
                    }
                    Op::PReturn if inst.operands[0].is_none() => {}
                    Op::PReturn => {
                        calls::keep_callers_lanes(mover, &self.callers_registers, area, false);
                        mover.push(Op::SSetpcB64, &[inst.operands[0]]);
                        mover.locate_last(inst.location);
                    }
                    _ => mover.out.push(*inst),
                }
            }
            block.insts = start..mover.out.len() as u32;
            start = block.insts.end;
            mover.forget();
        }
    }
}

#[inline]
fn copy(mover: &mut Mover, inst: &Inst) {
    let [to, from, ..] = inst.operands;
    if (to.kind, to.value) == (from.kind, from.value) {
        return;
    }
    if inst.fields == 0 {
        return mover.copy(to, from);
    }
    let mut runs: smallvec::SmallVec<[(u8, u8); 16]> = effective_runs(inst).collect();
    if to.kind == from.kind && to.value > from.value {
        runs.reverse();
    }
    for (first, dwords) in runs {
        mover.copy(to.slice(first, dwords), part(from, first, dwords));
    }
}
