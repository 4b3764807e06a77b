//! Wait states on gfx7 to gfx9. A wait state is any instruction between two others.

use std::collections::VecDeque;

use super::{Hazard, mfma};
use crate::isa::{Form, Kind, Op, sgpr};
use crate::sim::dispatch::Context;
use crate::sim::registers::Registers;
use crate::sim::step::{Step, Traits, Unit};
use crate::target::{Generation, Isa};

/// The most wait states that any rule asks for, after a matrix instruction and after others.
const REACH: [u64; 2] = [20, 5];

/// The strictest rule found so far for a pair of instructions.
#[derive(Default)]
pub struct Need {
    states: u32,
    rule: &'static str,
}

impl Need {
    #[inline]
    pub fn when(&mut self, applies: bool, states: u32, rule: &'static str) {
        if applies && states > self.states {
            *self = Self { states, rule };
        }
    }
}

#[derive(Default)]
pub struct WaitStates<'p> {
    /// Wait states since the wave began.
    clock: u64,
    /// Instructions that may still be the first of a pair, each with the clock just after it.
    recent: VecDeque<(u64, &'p Step)>,
    previous: Option<&'p Step>,
    /// The instruction since which `vccz` may not agree with `vcc`.
    stale_vccz: Option<&'p Step>,
    /// The SGPRs below 128 that the wave has used, and whether it has used `flat_scratch`.
    used: u128,
    uses_flat_scratch: bool,
}

impl<'p> WaitStates<'p> {
    #[inline]
    pub fn check(
        &mut self,
        step: &'p Step,
        cx: &Context,
        scalar_load_pending: bool,
    ) -> Result<(), Hazard<'p>> {
        let clock = self.clock;
        while self.recent.front().is_some_and(|&(after, first)| clock - after >= reach(first)) {
            self.recent.pop_front();
        }
        for &(after, first) in &self.recent {
            if clock - after >= reach(first)
                || !first.traits.has(Traits::BINDS_OTHERS) && !first.writes.meets(&step.touched)
            {
                continue;
            }
            let mut need = Need::default();
            pair(first, step, cx, &mut need);
            mfma::pair(first, self.previous, step, cx.target.isa(), &mut need);
            if clock - after < need.states.into() {
                let Need { states, rule } = need;
                let rule =
                    format!("{rule}: that needs {states} wait states and has {}", clock - after);
                return Err(Hazard { rule, first: Some(first) });
            }
        }
        self.check_vccz(step, cx, scalar_load_pending)?;
        self.check_special_registers(step, cx)?;
        check_wide_shift(step, cx)?;
        let nop_mask = if cx.target.generation() == Generation::Gfx7 { 7 } else { 15 };
        self.clock +=
            1 + if step.inst.op == Op::SNop { step.inst.imm as u64 & nop_mask } else { 0 };
        if step.unit != Unit::Control {
            self.recent.push_back((self.clock, step));
        }
        self.previous = Some(step);
        Ok(())
    }

    /// `vcc` and `flat_scratch` are kept in the last of the SGPRs that the descriptor grants.
    #[inline]
    fn check_special_registers(&mut self, step: &Step, cx: &Context) -> Result<(), Hazard<'p>> {
        let flat_scratch = step.touched.contains(sgpr::FLAT_SCRATCH as usize);
        if step.touched.scalars() & !self.used == 0 && !flat_scratch {
            return Ok(());
        }
        self.used |= step.touched.scalars();
        self.uses_flat_scratch |= flat_scratch;
        let uses_vcc = self.used & Registers::VCC.scalars() != 0;
        let special = cx.target.extra_sgprs(uses_vcc, self.uses_flat_scratch);
        let needed = 128 - (self.used & ((1 << sgpr::VCC) - 1)).leading_zeros() + special;
        match cx.kernel.descriptor.sgprs(&cx.target) {
            Some(granted) if needed > granted => {
                let rule = format!(
                    "with its special registers the wave uses {needed} SGPRs, beyond its {granted}"
                );
                Err(Hazard { rule, first: None })
            }
            _ => Ok(()),
        }
    }

    #[inline]
    fn check_vccz(
        &mut self,
        step: &'p Step,
        cx: &Context,
        scalar_load_pending: bool,
    ) -> Result<(), Hazard<'p>> {
        let loads_corrupt = cx.target.generation() == Generation::Gfx7;
        let written = |half| step.writes.contains(sgpr::VCC as usize + half);
        let halves = [written(0), written(1)];
        if halves[0] != halves[1] || loads_corrupt && step.unit == Unit::Smem && step.results != 0 {
            self.stale_vccz = Some(step);
        } else if halves[0] && !(loads_corrupt && scalar_load_pending) {
            self.stale_vccz = None;
        }
        if self.stale_vccz.is_some() && matches!(step.inst.op, Op::SCbranchVccz | Op::SCbranchVccnz)
        {
            let rule = "vccz may be stale until all of vcc is written".into();
            return Err(Hazard { rule, first: self.stale_vccz });
        }
        Ok(())
    }
}

#[inline]
fn reach(first: &Step) -> u64 {
    match first.unit {
        Unit::Valu if first.matrix().is_some() => REACH[0],
        Unit::Valu if first.traits.has(Traits::WRITES_SCALAR) => REACH[1],
        Unit::Valu => 3,
        _ => 2,
    }
}

/// gfx90a reads the amount of a 64-bit shift as a register pair.
#[inline]
fn check_wide_shift<'p>(step: &'p Step, cx: &Context) -> Result<(), Hazard<'p>> {
    let amount = step.source(0);
    if cx.target.isa() == Isa::Gfx90a
        && matches!(step.inst.op, Op::VLshlrevB64 | Op::VLshrrevB64 | Op::VAshrrevI64)
        && amount.kind == Kind::Vgpr
        && amount.value % 8 == 7
        && amount.value as usize + 1 >= cx.vgprs
    {
        let rule = "a 64-bit shift's amount is in the last VGPR of the last block of eight".into();
        return Err(Hazard { rule, first: None });
    }
    Ok(())
}

fn pair(first: &Step, second: &Step, cx: &Context, need: &mut Need) {
    let (generation, isa) = (cx.target.generation(), cx.target.isa());
    let cdna3 = matches!(isa, Isa::Gfx942 | Isa::Gfx950);
    let flows = first.writes & second.reads;
    let vector_flows = flows.meets(&Registers::VECTOR);
    let dpp = second.inst.form == Form::Dpp;
    need.when(dpp && vector_flows, 2, "a DPP instruction reads a VGPR just written");
    match first.unit {
        Unit::Valu => after_valu(first, second, &flows, cx, need),
        Unit::Salu if first.sets_hardware_register() => {
            let same = (first.inst.imm ^ second.inst.imm) & 63 == 0;
            let rule = "a hardware register is used just after s_setreg";
            need.when(same && second.inst.op == Op::SGetregB32, 2, rule);
            let states = if generation == Generation::Gfx7 { 1 } else { 2 };
            need.when(same && second.sets_hardware_register(), states, rule);
        }
        Unit::Salu if flows.meets(&Registers::M0) => {
            let message = matches!(second.inst.op, Op::SSendmsg | Op::SSendmsghalt);
            let indexed = second.traits.has(Traits::ADDRESSES_BY_M0);
            let applies = message && generation >= Generation::Gfx8
                || indexed && generation == Generation::Gfx9;
            need.when(applies, 1, "m0 is used just after the scalar unit wrote it");
        }
        Unit::Buffer | Unit::Flat | Unit::Global | Unit::Scratch if second.unit == Unit::Valu => {
            let data = first.store_data();
            let slow = first.unit == Unit::Buffer && first.source(2).kind == Kind::Sgpr;
            let applies = data.dwords > 2 && !slow && second.writes.meets_operand(data);
            let rule = "the data of a wide store is overwritten";
            need.when(applies, if cdna3 { 2 } else { 1 }, rule);
        }
        _ => {}
    }
}

fn after_valu(first: &Step, second: &Step, flows: &Registers, cx: &Context, need: &mut Need) {
    let (op, isa) = (second.inst.op, cx.target.isa());
    let vector_flows = flows.meets(&Registers::VECTOR);
    let overwrites = (first.writes & second.writes).meets(&Registers::VECTOR);
    let cdna3 = matches!(isa, Isa::Gfx942 | Isa::Gfx950) && second.unit == Unit::Valu;
    let lane_read = matches!(op, Op::VReadlaneB32 | Op::VReadfirstlaneB32);
    let swap = matches!(op, Op::VPermlane16SwapB32 | Op::VPermlane32SwapB32);
    if first.traits.has(Traits::WRITES_SCALAR) {
        let exec = first.writes.meets(&Registers::EXEC);
        let checked = cx.target.generation() > Generation::Gfx7 || cx.options.mesa_rules;
        let rule = "a vector memory instruction reads an SGPR that the VALU wrote";
        need.when(checked && second.unit.is_vmem() && flows.meets(&Registers::SCALAR), 5, rule);
        let selects = matches!(op, Op::VReadlaneB32 | Op::VWritelaneB32)
            && first.writes.meets_operand(second.source(1));
        need.when(selects, 4, "a lane is selected by an SGPR that the VALU wrote");
        let fmas = matches!(op, Op::VDivFmasF32 | Op::VDivFmasF64) && flows.meets(&Registers::VCC);
        need.when(fmas, 4, "v_div_fmas reads a vcc that the VALU wrote");
        let rule = "an instruction that crosses lanes follows a VALU write of exec";
        need.when(exec && second.inst.form == Form::Dpp, 5, rule);
        need.when(exec && cdna3 && (lane_read || swap || op == Op::VWritelaneB32), 4, rule);
        let rule = "the VALU reads an SGPR that it wrote";
        need.when(cdna3 && flows.meets(&Registers::GENERAL_SCALAR), 2, rule);
    }
    if cdna3 {
        let trans = first.traits.has(Traits::TRANS) && !second.traits.has(Traits::TRANS);
        need.when(trans && vector_flows, 1, "a transcendental result is read");
        let partial = first.traits.has(Traits::PARTIAL) && (vector_flows || overwrites);
        need.when(partial, 1, "a VGPR is used after a partial write");
        need.when(lane_read && vector_flows, 1, "a lane is read from a VGPR just written");
        need.when(swap && vector_flows, 2, "v_permlane_swap reads a VGPR just written");
    }
    if first.traits.has(Traits::DOT) && isa >= Isa::Gfx90a && second.matrix().is_none() {
        let as_factor = (0..2).any(|index| first.writes.meets_operand(second.source(index)));
        let applies = if op == first.inst.op { as_factor } else { vector_flows || overwrites };
        need.when(applies, 3, "a dot product's result is used");
    }
}
