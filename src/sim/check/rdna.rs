//! Hazards from gfx10 on, where a missing interlock is cured by a particular instruction.

use std::collections::VecDeque;

use super::Hazard;
use super::waits::Counter;
use crate::isa::{Depctr, Flags, Op, sgpr};
use crate::sim::dispatch::Context;
use crate::sim::registers::{Register, Registers, span};
use crate::sim::step::{Step, Traits, Unit};
use crate::target::{Features, Generation, Isa};

type Checked<'p> = Result<(), Hazard<'p>>;

#[inline]
fn forbid<'p>(applies: bool, rule: &str, first: Option<&'p Step>) -> Checked<'p> {
    if applies { Err(Hazard { rule: rule.into(), first }) } else { Ok(()) }
}

#[derive(Default)]
pub struct Interlocks<'p> {
    previous: Option<&'p Step>,
    /// The last vector ALU instruction, and the last that was not `v_nop`.
    last_valu: Option<&'p Step>,
    last_real_valu: Option<&'p Step>,
    /// A float atomic, and the wait states since.
    float_atomic: Option<(&'p Step, i32)>,
    rdna1: Rdna1<'p>,
    forwarding: Forwarding<'p>,
    scalar_writes: ScalarWrites<'p>,
}

impl<'p> Interlocks<'p> {
    #[inline]
    pub fn check(&mut self, step: &'p Step, cx: &Context) -> Checked<'p> {
        let target = &cx.target;
        match target.generation() {
            Generation::Gfx10 => {
                self.check_denorm_mode(step)?;
                if target.isa() == Isa::Gfx1010 {
                    self.rdna1.check(step, cx)?;
                }
            }
            Generation::Gfx11 if target.wave_size() == 64 => {
                self.forwarding.check(step, cx)?;
                self.scalar_writes.check(step, cx)?;
            }
            Generation::Gfx11 if target.has(Features::TRANS_USE_HAZARD) => {
                self.forwarding.check(step, cx)?;
            }
            Generation::Gfx12 => self.scalar_writes.check(step, cx)?,
            _ => {}
        }
        if step.unit == Unit::Valu {
            self.check_valu(step, cx)?;
        } else if step.releases_vgprs(target) {
            let after_nop = self.previous.is_some_and(|previous| previous.inst.op == Op::SNop);
            forbid(
                !after_nop,
                "the message that releases the VGPRs needs an s_nop before it",
                None,
            )?;
        }
        self.previous = Some(step);
        Ok(())
    }

    #[inline]
    fn check_valu(&mut self, step: &'p Step, cx: &Context) -> Checked<'p> {
        if step.traits.has(Traits::PERMLANE) && cx.target.isa() != Isa::Gfx1030 {
            let first = self.last_real_valu;
            let fresh = first.is_some_and(|first| first.writes.meets(&Registers::EXEC));
            forbid(fresh, "v_permlane needs a vector instruction between it and v_cmpx", first)?;
        }
        if let (Some(_), Some(first)) = (step.matrix(), self.last_valu) {
            let as_factor = (0..2).any(|index| first.writes.meets_operand(step.source(index)));
            let rule = "a WMMA result is the next one's A or B, with no vector instruction between";
            forbid(first.matrix().is_some() && as_factor, rule, Some(first))?;
        }
        self.last_valu = Some(step);
        if step.inst.op != Op::VNop {
            self.last_real_valu = Some(step);
        }
        Ok(())
    }

    #[inline]
    fn check_denorm_mode(&mut self, step: &'p Step) -> Checked<'p> {
        if let Some((first, states)) = self.float_atomic {
            let rule = "s_denorm_mode needs 3 wait states after a float atomic";
            forbid(step.inst.op == Op::SDenormMode, rule, Some(first))?;
            let states = states + 1 + if step.inst.op == Op::SNop { step.inst.imm } else { 0 };
            let cured = states >= 3 || step.unit == Unit::Valu || step.limits().is_some();
            self.float_atomic = (!cured).then_some((first, states));
        }
        if step.unit.is_vmem() && step.traits.has(Traits::FLOAT_ATOMIC) {
            self.float_atomic = Some((step, 0));
        }
        Ok(())
    }
}

/// The hazards of gfx1010 alone.
#[derive(Default)]
struct Rdna1<'p> {
    read_by_vector_memory: Registers,
    read_by_scalar_memory: Registers,
    exec_reader: Option<&'p Step>,
    /// The last LDS or vector memory instruction, and whether a branch has followed it.
    memory: Option<(&'p Step, bool)>,
}

impl<'p> Rdna1<'p> {
    fn check(&mut self, step: &'p Step, cx: &Context) -> Checked<'p> {
        let limits = step.limits();
        let drains = |counter: Counter| limits.is_some_and(|limits| limits[counter as usize] == 0);
        match step.unit {
            Unit::Valu => {
                let rule = "the VALU overwrites an SGPR that a scalar load may still be reading";
                forbid(step.writes.meets(&self.read_by_scalar_memory), rule, None)?;
                let rule = "v_cmpx overwrites exec while another unit may still be reading it";
                let writes_exec = step.writes.meets(&Registers::EXEC);
                forbid(writes_exec && self.exec_reader.is_some(), rule, self.exec_reader)?;
                self.read_by_vector_memory = Registers::default();
                if step.traits.has(Traits::WRITES_SCALAR) || step.has_mask_result() {
                    self.exec_reader = None;
                }
            }
            Unit::Salu | Unit::Smem => {
                // LLVM overlooks the exec that `s_and_saveexec` and its kin write.
                let named = if step.results == 0 {
                    Registers::default()
                } else {
                    Registers::of(step.result(0))
                };
                let written = if cx.options.mesa_rules { step.writes } else { named };
                let rule = "an SGPR is overwritten while a memory instruction may still read it";
                forbid(written.meets(&self.read_by_vector_memory), rule, self.last_memory())?;
                self.read_by_scalar_memory = match step.unit {
                    Unit::Smem => self.read_by_scalar_memory | step.reads,
                    _ => Registers::default(),
                };
            }
            Unit::Control => {
                let branch = step.traits.has(Traits::BRANCH);
                forbid(branch && step.inst.imm == 0x3f, "a branch's offset field is 0x3f", None)?;
                let prefetch = step.inst.op == Op::SSetInstPrefetchDistance;
                forbid(prefetch && cx.options.mesa_rules, "s_inst_prefetch can hang", None)?;
                self.memory = self.memory.map(|(first, branched)| (first, branched || branch));
            }
            _ => {
                if let Some((first, true)) = self.memory {
                    let rule =
                        "LDS and vector memory on two sides of a branch need vscnt(0) between";
                    let alternates = (first.unit == Unit::Lds) != (step.unit == Unit::Lds);
                    forbid(alternates && step.unit != Unit::Flat, rule, Some(first))?;
                }
                self.memory = Some((step, false)).filter(|_| step.unit != Unit::Flat);
                self.read_by_vector_memory =
                    self.read_by_vector_memory | step.reads & Registers::SCALAR;
            }
        }
        if step.unit != Unit::Valu && step.reads.meets(&Registers::EXEC) {
            self.exec_reader = Some(step);
        }
        if step.drains(Depctr::SA_SDST) {
            self.exec_reader = None;
        }
        if step.drains(Depctr::VM_VSRC) || drains(Counter::Load) && drains(Counter::Lds) {
            self.read_by_vector_memory = Registers::default();
        }
        if drains(Counter::Lds) {
            self.read_by_scalar_memory = Registers::default();
        }
        if drains(Counter::Store) {
            self.memory = None;
        }
        Ok(())
    }

    fn last_memory(&self) -> Option<&'p Step> {
        self.memory.map(|(step, _)| step)
    }
}

const TRANS_WINDOW: usize = 6;

/// gfx11: vector results that are forwarded wrongly while still in the pipeline.
#[derive(Default)]
struct Forwarding<'p> {
    /// The latest vector instructions first, each with whether a scalar write of exec followed it.
    recent: VecDeque<(&'p Step, bool)>,
    /// How many more of them are near enough to the last transcendental one to matter.
    trans_window: usize,
}

impl<'p> Forwarding<'p> {
    #[inline]
    fn check(&mut self, step: &'p Step, cx: &Context) -> Checked<'p> {
        match step.unit {
            Unit::Valu => {
                if self.trans_window > 0 {
                    self.check_trans_use(step)?;
                    self.trans_window -= 1;
                }
                if step.traits.has(Traits::TRANS) && cx.target.has(Features::TRANS_USE_HAZARD) {
                    self.trans_window = TRANS_WINDOW;
                }
                if cx.target.wave_size() == 64 {
                    self.check_partial_forwarding(step)?;
                }
                self.recent.truncate(8);
                self.recent.push_front((step, false));
            }
            Unit::Salu if step.writes.meets(&Registers::EXEC) => {
                self.recent.iter_mut().take(1).for_each(|(_, exec_follows)| *exec_follows = true);
            }
            Unit::Salu | Unit::Smem => {}
            Unit::Control if !step.drains(Depctr::VA_VDST) => {}
            _ => self.recent.clear(),
        }
        Ok(())
    }

    fn check_trans_use(&self, step: &'p Step) -> Checked<'p> {
        let recent = self.recent.iter().take(TRANS_WINDOW).map(|&(first, _)| first);
        for first in recent.filter(|first| first.traits.has(Traits::TRANS)).take(2) {
            let rule = "a transcendental result is read too soon, with no va_vdst(0)";
            forbid(step.reads_result_of(first), rule, Some(first))?;
        }
        Ok(())
    }

    /// A VGPR from before a change of exec, and one from after it, are read together.
    fn check_partial_forwarding(&self, step: &'p Step) -> Checked<'p> {
        if !self.recent.iter().any(|&(_, exec_follows)| exec_follows) {
            return Ok(());
        }
        let mut unseen = step.reads & Registers::VECTOR;
        let (mut newer, mut crossed) = (None, false);
        for (age, &(first, exec_follows)) in self.recent.iter().enumerate() {
            crossed |= exec_follows && newer.is_some();
            if !first.writes.meets(&unseen) || !step.reads_result_of(first) {
                continue;
            }
            // A tuple counts as one source.
            for source in step.sources().filter(|&source| first.writes.meets_operand(source)) {
                unseen.remove(span(source));
            }
            let newer = *newer.get_or_insert(age);
            let rule =
                "VGPRs written on both sides of a change of exec are read, with no va_vdst(0)";
            forbid(crossed && newer <= 4 && age - newer <= 3, rule, Some(first))?;
        }
        Ok(())
    }
}

/// An SGPR that the VALU has read is written again, and read before the write has settled. On
/// gfx11 this concerns lane masks in wave64; on gfx12, every aligned pair.
#[derive(Default)]
struct ScalarWrites<'p> {
    /// These three have a bit for each SGPR.
    watched: u128,
    /// Unsettled writes by the scalar and by the vector unit.
    by_salu: u128,
    by_valu: u128,
    writer: Option<&'p Step>,
    ds_nops: u32,
}

const VCC: u128 = Registers::VCC.scalars();
const GENERAL: u128 = Registers::GENERAL_SCALAR.scalars();

impl<'p> ScalarWrites<'p> {
    #[inline]
    fn check(&mut self, step: &'p Step, cx: &Context) -> Checked<'p> {
        let gfx12 = cx.target.generation() == Generation::Gfx12;
        self.ds_nops = if step.inst.op == Op::DsNop { self.ds_nops + 1 } else { 0 };
        if gfx12 && self.ds_nops >= cx.target.wave_size() / 8 {
            self.watched = 0;
        }
        match step.unit {
            Unit::Smem | Unit::Buffer | Unit::Image if gfx12 => {
                (self.by_salu, self.by_valu) = (0, 0);
            }
            Unit::Control if step.inst.op == Op::SWaitcntDepctr => self.settle(step),
            Unit::Valu | Unit::Salu | Unit::Control => self.check_alu(step, gfx12)?,
            _ if !gfx12 => self.watched &= !step.writes.scalars(),
            _ => {}
        }
        Ok(())
    }

    fn settle(&mut self, wait: &Step) {
        if wait.drains(Depctr::SA_SDST) {
            self.by_salu = 0;
        }
        if wait.drains(Depctr::VA_SDST) {
            self.by_valu &= VCC;
        }
        if wait.drains(Depctr::VA_VCC) {
            self.by_valu &= !VCC;
        }
    }

    #[inline]
    fn check_alu(&mut self, step: &'p Step, gfx12: bool) -> Checked<'p> {
        let valu = step.unit == Unit::Valu;
        let reads = step.reads.scalars() & GENERAL;
        if !valu && gfx12 {
            // The scalar unit itself waits for the vector unit's writes.
            if reads & VCC != 0 {
                self.by_valu &= !VCC;
            }
            if reads & !VCC != 0 {
                self.by_valu &= VCC;
            }
        }
        let unsettled = reads & if valu { self.by_salu | self.by_valu } else { self.by_salu };
        if unsettled != 0 {
            return Err(self.hazard(unsettled.trailing_zeros()));
        }
        if valu && gfx12 {
            const EVEN: u128 = u128::MAX / 3;
            self.watched |= ((reads | reads >> 1) & EVEN) * 3;
        }
        let written = step.writes.scalars() & self.watched;
        // The jump of a call outlasts its write of the return address.
        if written != 0 && !step.inst.op.has(Flags::CALL) {
            self.writer = Some(step);
            if valu {
                self.by_valu |= written;
                self.by_salu &= !(written & VCC);
            } else {
                self.by_salu |= written;
                self.by_valu &= !(written & VCC);
            }
        }
        if !gfx12 {
            let mask = Registers::of(step.mask_source()).scalars() & GENERAL;
            self.watched = self.watched & !written | mask;
        }
        Ok(())
    }

    #[cold]
    fn hazard(&self, number: u32) -> Hazard<'p> {
        let cure = match number {
            _ if self.by_salu >> number & 1 != 0 => "sa_sdst",
            sgpr::VCC.. => "va_vcc",
            _ => "va_sdst",
        };
        let register = Register(number as usize);
        let rule =
            format!("{register} was read by the VALU, then written, and is read with no {cure}(0)");
        Hazard { rule, first: self.writer.filter(|writer| writer.writes.contains(register.0)) }
    }
}
