//! Turns allocated code into steps: the instructions that will be encoded, in their final order.

use super::branches::{Labels, label};
use super::dual::Pairer;
use super::flow::WaveBlock;
use super::shorten::shorten;
use super::step::{Class, Span, Step};
use crate::isa::{Flags, Format, Inst, Kind, Op, Operand, Type, sgpr};
use crate::machine::code::{Code, wait};
use crate::target::{Features, Generation, Isa};
use crate::{Error, Result, Target};

/// The steps of one function.
#[derive(Default)]
pub struct Program {
    pub steps: Vec<Step>,
    pub blocks: Vec<WaveBlock>,
    /// The union of the steps' classes.
    pub present: Class,
    labels: Labels,
    /// For each block of the code that a branch goes to, its place in `blocks`.
    places: Vec<u32>,
    pairer: Pairer,
    pairs: bool,
    has_generic_accesses: bool,
    /// The first step of the block that is being built.
    block_start: usize,
    /// The waits that the next step must do.
    demands: u8,
}

/// The instructions that put into `pair` the address of the second of them, plus two literals.
pub fn relative_address(
    pair: Operand,
    offset: [Operand; 2],
    target: &Target,
) -> impl Iterator<Item = Inst> + use<> {
    let (low, high) = (pair.slice(0, 1), pair.slice(1, 1));
    // gfx12 gives 48 bits without their sign.
    let extends = target.generation() >= Generation::Gfx12;
    let insts = [
        Some(Inst::new(Op::SGetpcB64, &[pair])),
        extends.then(|| Inst::new(Op::SSextI32I16, &[high, high])),
        Some(Inst::new(Op::SAddU32, &[low, low, offset[0]])),
        Some(Inst::new(Op::SAddcU32, &[high, high, offset[1]])),
    ];
    insts.into_iter().flatten()
}

impl Program {
    /// Builds the steps. Instructions that it adds go to the end of `code.insts`.
    pub fn build(&mut self, code: &mut Code, target: &Target) -> Result<()> {
        self.steps.clear();
        self.steps.reserve(code.insts.len());
        self.blocks.clear();
        self.pairer.clear();
        self.has_generic_accesses = code.has_generic_accesses;
        self.pairs = target.has(Features::DUAL_ISSUE) && target.wave_size() == 32;
        (self.present, self.block_start, self.demands) = (Class::NONE, 0, 0);
        self.labels.simplify(code);
        self.places.resize(code.blocks.len() + 1, 0);
        let (mut depth, mut used_vgprs) = (0, None);
        for number in 0..code.blocks.len() {
            let block = code.blocks[number].clone();
            if self.labels.is_target(number) {
                // While a scalar load is pending, every wait for LDS in the loop would be for all.
                if block.loop_depth > depth {
                    let demands = std::mem::take(&mut self.demands) | wait::SCALAR_LOADS as u8;
                    let step = self.steps.push_mut(Step::waiting(demands));
                    step.class = step.class | Class::PREHEADER;
                }
                self.end_block(None, true);
                self.places[number] = self.blocks.len() as u32;
            }
            depth = if block.insts.is_empty() { depth } else { block.loop_depth };
            for index in block.insts {
                let inst = &mut code.insts[index as usize];
                let row = inst.op.row();
                if row.format == Format::Pseudo {
                    self.expand_pseudo(*inst, &mut code.insts, target)?;
                } else if row.flags.intersects(Flags::BRANCH | Flags::ENDS_FLOW) {
                    self.add_exit(index, &mut code.insts, target);
                } else if row.flags.intersects(Flags::SHIFT64) && target.isa() == Isa::Gfx90a {
                    let used = used_vgprs.get_or_insert_with(|| vgprs_in(&code.insts));
                    self.add_shift(index, &mut code.insts, used, target);
                } else {
                    shorten(inst, target);
                    self.add(index, &mut code.insts, target);
                }
            }
        }
        // A last block that is empty cannot be reached, but a label may still name it.
        let ends = self.blocks.last().is_some_and(|last| !last.falls_through);
        let named = self.labels.is_target(code.blocks.len());
        if named || !ends || self.block_start != self.steps.len() {
            self.end_block(None, true);
            self.places[code.blocks.len()] = self.blocks.len() as u32;
            self.add_new(Inst::new(Op::SEndpgm, &[]), &mut code.insts, target);
            self.end_block(None, false);
        }
        for target in self.blocks.iter_mut().filter_map(|block| block.target.as_mut()) {
            *target = self.places[self.labels.landing(*target as usize)];
        }
        Ok(())
    }

    #[inline]
    fn add(&mut self, index: u32, insts: &mut [Inst], target: &Target) {
        let step = self.steps.push_mut(Step::waiting(std::mem::take(&mut self.demands)));
        step.describe(index, &insts[index as usize], self.has_generic_accesses, target);
        self.present = self.present | step.class;
        if self.pairs {
            self.pairer.offer(&mut self.steps, insts, target);
        }
    }

    fn add_new(&mut self, mut inst: Inst, insts: &mut Vec<Inst>, target: &Target) {
        if inst.op.format().is_valu() {
            shorten(&mut inst, target);
        }
        insts.push(inst);
        self.add(insts.len() as u32 - 1, insts, target);
    }

    fn end_block(&mut self, target: Option<u32>, falls_through: bool) {
        if self.demands != 0 {
            self.steps.push(Step::waiting(std::mem::take(&mut self.demands)));
        }
        if self.block_start != self.steps.len() {
            let steps = self.block_start..self.steps.len();
            self.blocks.push(WaveBlock { steps, target, falls_through });
            self.block_start = self.steps.len();
        }
        self.pairer.reset();
    }

    fn expand_pseudo(&mut self, inst: Inst, insts: &mut Vec<Inst>, target: &Target) -> Result<()> {
        match inst.op {
            Op::PWait => self.demands |= inst.imm as u8,
            Op::PAddress => {
                let addend = inst.operands[1].constant_bits(Type::B32).unwrap_or(0);
                let addend = Operand::literal(addend as u32);
                for part in relative_address(inst.operands[0], [addend; 2], target) {
                    let adds = part.op.format() == Format::Sop2;
                    self.add_new(Inst { location: inst.location, ..part }, insts, target);
                    if let (true, Some(step)) = (adds, self.steps.last_mut()) {
                        step.class = step.class | Class::ADDRESS;
                        step.partner = inst.imm as u32;
                    }
                }
            }
            op => return Err(Error::new(format!("`{op}` is left after register allocation"))),
        }
        Ok(())
    }

    /// Adds an instruction that ends a block.
    fn add_exit(&mut self, index: u32, insts: &mut Vec<Inst>, target: &Target) {
        let inst = insts[index as usize];
        if inst.op.has(Flags::READS_VCC) && self.vccz_may_be_stale(target) {
            if target.generation() == Generation::Gfx7 {
                self.demands |= wait::SCALAR_LOADS as u8;
            }
            let vcc = Operand::sgpr(sgpr::VCC, 2);
            self.add_new(Inst::new(Op::SMovB64, &[vcc, vcc]), insts, target);
        }
        self.add(index, insts, target);
        self.end_block(label(&inst).map(|to| to as u32), !inst.op.has(Flags::ENDS_FLOW));
    }

    /// Before gfx10 the bit that says whether `vcc` is zero follows only whole writes by an ALU,
    /// and on gfx7 any scalar load can corrupt it.
    fn vccz_may_be_stale(&self, target: &Target) -> bool {
        let writer = || self.steps[self.block_start..].iter().rfind(|step| step.writes(Span::VCC));
        let is_whole = |step: &Step| step.writes.contains(&Span::VCC) && !step.is(Class::SMEM);
        match target.generation() {
            Generation::Gfx7 => true,
            Generation::Gfx8 | Generation::Gfx9 => !writer().is_some_and(is_whole),
            _ => false,
        }
    }

    /// gfx90a misreads a 64-bit shift's amount from the last VGPR that the wave owns.
    fn add_shift(&mut self, index: u32, insts: &mut Vec<Inst>, used: &[bool], target: &Target) {
        let shift = insts[index as usize];
        let [result, amount, value, ..] = shift.operands;
        let next = amount.value as usize + 1;
        if amount.kind != Kind::Vgpr || !next.is_multiple_of(8) || used.get(next) == Some(&true) {
            return self.add(index, insts, target);
        }
        if !Span::of(result).overlaps(Span::of(value)) {
            let low = result.slice(0, 1);
            insts[index as usize].operands[1] = low;
            self.add_new(Inst::new(Op::VMovB32, &[low, amount]), insts, target);
            return self.add(index, insts, target);
        }
        // The amount's aligned pair trades places with `v[0:1]` for the length of the shift.
        let pair = amount.value - 1;
        for operand in &mut insts[index as usize].operands {
            if operand.kind == Kind::Vgpr && [0, pair].contains(&(operand.value & !1)) {
                operand.value ^= pair;
            }
        }
        let swap = |half| [Operand::vgpr(half, 1), Operand::vgpr(pair + half, 1)];
        let swaps = [0, 1].map(|half| Inst::new(Op::VSwapB32, &swap(half)));
        swaps.iter().for_each(|&swap| self.add_new(swap, insts, target));
        self.add(index, insts, target);
        swaps.iter().for_each(|&swap| self.add_new(swap, insts, target));
    }
}

/// Which VGPRs the instructions name.
fn vgprs_in(insts: &[Inst]) -> [bool; 256] {
    let mut used = [false; 256];
    let operands = insts.iter().flat_map(|inst| &inst.operands);
    for operand in operands.filter(|operand| operand.kind == Kind::Vgpr) {
        used[operand.value as usize..][..operand.dwords.into()].fill(true);
    }
    used
}
