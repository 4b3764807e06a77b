//! Runs the plans of ALU instructions on a wave's registers.

use rustc_apfloat::Round;

use super::{Core, lanes, unsupported};
use crate::Result;
use crate::descriptor::bits;
use crate::isa::{Flags, Operand, sgpr};
use crate::sim::alu::{Formula, Mode, Path, Plan, Rest, Source};
use crate::sim::step::Step;
use crate::target::Generation;

impl Core<'_, '_> {
    pub(super) fn scalar_alu(&mut self, plan: &Plan) -> Result<()> {
        self.compute(plan, 1)?;
        let (op, value) = (plan.inst.op, self.batch.results[0]);
        if op.has(Flags::WRITES_SCC) {
            self.wave.scalars[sgpr::SCC as usize] =
                self.batch.flags.unwrap_or((value != 0).into()) as u32;
        }
        if op.has(Flags::WRITES_EXEC) {
            let exec = Operand::sgpr(sgpr::EXEC, plan.result.dwords);
            let saved = if plan.saves_exec { self.wave.scalar(exec) } else { value };
            self.wave.set_scalar(plan.result, saved);
            self.wave.set_scalar(exec, value);
        } else {
            self.wave.set_scalar(plan.result, value);
        }
        Ok(())
    }

    pub(super) fn vector_alu(&mut self, plan: &Plan) -> Result<()> {
        if plan.result.is_scalar() {
            return self.scalar_alu(plan);
        }
        let written = self.compute(plan, self.wave.lanes)? & self.wave.exec();
        self.write_result(plan, written);
        let flags = self.batch.flags.unwrap_or(0) & written;
        self.wave.set_scalar(plan.flags, flags);
        if plan.inst.op.has(Flags::WRITES_EXEC) {
            self.wave.set_scalar(Operand::sgpr(sgpr::EXEC, self.cx.target.mask_dwords()), flags);
        }
        Ok(())
    }

    /// Both halves read their sources before either writes.
    pub(super) fn dual_alu(&mut self, [first, second]: &[Plan; 2]) -> Result<()> {
        if self.wave.lanes != 32 {
            return Err(crate::Error::new("dual issue needs waves of 32 lanes"));
        }
        self.compute(first, 32)?;
        let results = self.batch.results;
        self.vector_alu(second)?;
        self.wave.update(first.result, 0, self.wave.exec(), |lane, _| results[lane] as u32);
        Ok(())
    }

    /// After `s_set_gpr_idx_on`, `m0` holds an index and says which operands it moves.
    pub(super) fn indexed_alu(&mut self, step: &Step, plan: &Plan) -> Result<()> {
        let (mut plan, m0) = (plan.clone(), self.wave.m0());
        let sources = plan.sources.iter_mut().map(|source| &mut source.operand).zip(12..15);
        for (operand, bit) in sources.chain([(&mut plan.result, 15)]) {
            if bits(m0, bit, 1) != 0 && operand.is_vector() {
                *operand = self.indexed(step, *operand, bits(m0, 0, 8))?;
            }
        }
        self.vector_alu(&plan)
    }

    /// Leaves the results in the batch, and returns the lanes that DPP lets be written.
    fn compute(&mut self, plan: &Plan, lanes: usize) -> Result<u64> {
        let (mode, batch) = (self.wave.mode, &mut *self.batch);
        let mut formula = plan.formula;
        batch.rounding = Round::NearestTiesToEven;
        if plan.on_floats && mode.rounding(plan.result_type) != batch.rounding {
            let directed = plan.directed_formula();
            let follows_mode;
            (formula, follows_mode) =
                directed.ok_or_else(|| unsupported("this instruction in this rounding mode"))?;
            if follows_mode {
                batch.rounding = mode.rounding(plan.result_type);
            }
        }
        (batch.lanes, batch.flags) = (lanes, None);
        batch.condition =
            if plan.condition.is_none() { 0 } else { self.wave.scalar(plan.condition) };
        (batch.source_type, batch.result_type) = (plan.sources[0].element, plan.result_type);
        (batch.parameter, batch.clamp) = (plan.parameter, plan.clamp);
        batch.ieee = mode.has(Mode::IEEE) && self.cx.target.generation() < Generation::Gfx12;
        if plan.high_sources.is_empty() {
            return self.compute_element(plan, formula, &plan.sources);
        }
        self.compute_element(plan, formula, &plan.high_sources)?;
        let high = self.batch.results;
        let written = self.compute_element(plan, formula, &plan.sources)?;
        let width = plan.result_type.bits();
        for (lane, low) in self.batch.results[..lanes].iter_mut().enumerate() {
            *low |= high[lane] << width;
        }
        Ok(written)
    }

    fn compute_element(
        &mut self,
        plan: &Plan,
        formula: Formula,
        sources: &[Source],
    ) -> Result<u64> {
        let (wave, lanes, mut written) = (&*self.wave, self.batch.lanes, u64::MAX);
        for (index, source) in sources.iter().enumerate() {
            let (operand, values) = (source.operand, &mut self.batch.sources[index][..lanes]);
            if !operand.is_vector() {
                let mut value = [wave.scalar_as(operand, source.element)];
                plan.prepare(source, &mut value, wave.mode);
                values.fill(value[0]);
            } else if source.path != Path::General {
                plan.prepare_row(source, wave.row(operand, 0), values, wave.mode);
            } else {
                wave.read_lanes(operand, values);
                if source.permuted {
                    written = lanes::apply_dpp(&plan.inst, values, wave.exec())?;
                }
                plan.prepare(source, values, wave.mode);
            }
        }
        formula(self.batch);
        if !plan.result.is_none() || plan.flags.is_none() {
            plan.finish(self.batch, wave.mode);
        }
        Ok(written)
    }

    fn write_result(&mut self, plan: &Plan, lanes: u64) {
        let results = &self.batch.results;
        if plan.width >= 32 || plan.result.is_none() {
            for dword in 0..usize::from(plan.result.dwords.min(2)) {
                self.wave.update(plan.result, dword, lanes, |lane, _| {
                    (results[lane] >> (32 * dword)) as u32
                });
            }
            return;
        }
        let (field, above) = (bits(u32::MAX, 0, plan.width) << plan.shift, 32 - plan.width);
        let kept = if plan.rest == Rest::Keep { !field } else { 0 };
        self.wave.update(plan.result, 0, lanes, |lane, old| match plan.rest {
            Rest::Sign => ((((results[lane] as i32) << above) >> above) << plan.shift) as u32,
            _ => (results[lane] as u32) << plan.shift & field | old & kept,
        });
    }
}
