//! Branches, waits, barriers, messages and hardware registers.

use super::{Core, unsupported};
use crate::descriptor::bits;
use crate::isa::{Op, sgpr};
use crate::sim::alu::Mode;
use crate::sim::check::waits::Counter;
use crate::sim::memory::{PRIVATE_APERTURE, SHARED_APERTURE};
use crate::sim::step::{Step, Unit};
use crate::sim::wave::Status;
use crate::target::Features;
use crate::{Error, Result};

/// Numbers of hardware registers.
mod hwreg {
    pub const MODE: u32 = 1;
    /// The registers that say where a wave runs, on one generation or another.
    pub const PLACES: [u32; 3] = [4, 23, 24];
    pub const MEMORY_BASES: u32 = 15;
    pub const FLAT_SCRATCH_LO: u32 = 20;
    pub const FLAT_SCRATCH_HI: u32 = 21;
    pub const CYCLES_LO: u32 = 29;
    pub const CYCLES_HI: u32 = 30;
}

const DEBUG_TRAP: i32 = 3;
const MESSAGE_REAL_TIME: i32 = 131;

impl<'p> Core<'_, 'p> {
    pub(super) fn control(&mut self, step: &'p Step) -> Result<()> {
        use Op::*;
        let (op, imm, m0) = (step.inst.op, step.inst.imm, self.wave.m0());
        let (next, source) = (self.wave.pc, self.wave.scalar(step.source(0)));
        let relative = next.wrapping_add_signed(4 * i64::from(imm as i16));
        match op {
            SNop
            | SDelayAlu
            | SClause
            | SWaitcntDepctr
            | SSetprio
            | SSleep
            | SSleepVar
            | SWakeup
            | SSetInstPrefetchDistance
            | SIcacheInv
            | SVersion
            | SIncperflevel
            | SDecperflevel
            | STtracedata
            | STtracedataImm
            | SCbranchCdbgsys
            | SCbranchCdbguser
            | SCbranchCdbgsysOrUser
            | SCbranchCdbgsysAndUser => {}
            SEndpgm | SEndpgmSaved => self.wave.status = Status::Ended,
            SCodeEnd => return Err(Error::new("the wave ran past the end of the code")),
            STrap if imm == DEBUG_TRAP => {}
            STrap => return Err(Error::new("the kernel trapped")),
            SBranch => self.jump(step, true, relative),
            SCbranchScc0 => self.jump(step, !self.wave.scc(), relative),
            SCbranchScc1 => self.jump(step, self.wave.scc(), relative),
            SCbranchVccz => self.jump(step, self.wave.mask(sgpr::VCC) == 0, relative),
            SCbranchVccnz => self.jump(step, self.wave.mask(sgpr::VCC) != 0, relative),
            SCbranchExecz => self.jump(step, self.wave.exec() == 0, relative),
            SCbranchExecnz => self.jump(step, self.wave.exec() != 0, relative),
            SGetpcB64 | SSetpcB64 | SSwappcB64 | SCallB64 => {
                self.wave.set_scalar(step.result(0), next);
                self.jump(step, op != SGetpcB64, if op == SCallB64 { relative } else { source });
            }
            SBarrier | SBarrierSignal | SBarrierSignalIsfirst | SBarrierWait => {
                self.barrier(step)?
            }
            SSendmsg | SSendmsgRtnB32 | SSendmsgRtnB64 => self.send_message(step)?,
            SGetregB32 | SSetregB32 | SSetregImm32B32 => self.use_hardware_register(step)?,
            SRoundMode => self.wave.mode.0 = self.wave.mode.0 & !0xf | imm as u32 & 0xf,
            SDenormMode => self.wave.mode.0 = self.wave.mode.0 & !0xf0 | (imm as u32 & 0xf) << 4,
            SMovreldB32 | SMovreldB64 => self.move_indexed(step, [m0, 0])?,
            SMovrelsB32 | SMovrelsB64 => self.move_indexed(step, [0, m0])?,
            SMovrelsd2B32 => self.move_indexed(step, [bits(m0, 16, 10), bits(m0, 0, 10)])?,
            SSetGprIdxOff => self.wave.mode.0 &= !Mode::INDEXED_VGPRS,
            SSetGprIdxOn | SSetGprIdxIdx | SSetGprIdxMode => {
                let index = if op == SSetGprIdxMode { m0 } else { source as u32 };
                let operands = if op == SSetGprIdxIdx { m0 } else { (imm as u32) << 12 };
                self.wave.scalars[sgpr::M0 as usize] =
                    m0 & !0xf0ff | index & 0xff | operands & 0xf000;
                self.wave.mode.0 |= if op == SSetGprIdxOn { Mode::INDEXED_VGPRS } else { 0 };
            }
            _ => return Err(unsupported("this instruction")),
        }
        Ok(())
    }

    fn jump(&mut self, step: &Step, taken: bool, to: u64) {
        if taken {
            self.wave.pc = to;
            self.wave.clock.now += u64::from(step.timing.latency) - 1;
        }
    }

    fn barrier(&mut self, step: &Step) -> Result<()> {
        let (op, target) = (step.inst.op, &self.cx.target);
        let number = match op {
            Op::SBarrier => -1,
            Op::SBarrierWait => step.inst.imm as i16,
            _ => self.wave.scalar(step.source(0)) as i16,
        };
        if number != -1 {
            return Err(unsupported("named barriers"));
        }
        if !target.has(Features::BACK_OFF_BARRIER) {
            self.wave.counters.forbid("the barrier is reached", target, |_| true)?;
        }
        if op == Op::SBarrierSignalIsfirst {
            self.wave.scalars[sgpr::SCC as usize] = (!self.group.signalled).into();
        }
        if op != Op::SBarrierWait {
            self.wave.signals += 1;
            self.wave.lds_signalled = self.wave.lds_issued;
            self.wave.lds_finished = self.wave.counters.finished_lds(self.wave.lds_issued);
            self.group.signalled = true;
            self.group.last_signal = self.group.last_signal.max(self.wave.clock.now);
        }
        if matches!(op, Op::SBarrier | Op::SBarrierWait) {
            self.wave.waits += 1;
            if self.wave.waits > self.group.barriers {
                self.wave.status = Status::AtBarrier;
            } else {
                self.wave.clock.stall_until(self.group.released);
            }
        }
        Ok(())
    }

    fn send_message(&mut self, step: &'p Step) -> Result<()> {
        let target = &self.cx.target;
        if step.releases_vgprs(target) {
            return self.wave.counters.forbid("the VGPRs are released", target, |pending| {
                pending.step.unit == Unit::Scratch && pending.step.stores()
            });
        }
        let answer = if step.inst.imm == MESSAGE_REAL_TIME { self.wave.clock.now } else { 0 };
        self.wave.set_scalar(step.result(0), answer);
        self.count(step, Counter::Scalar, |pending| pending.unordered = true);
        Ok(())
    }

    fn use_hardware_register(&mut self, step: &Step) -> Result<()> {
        let imm = step.inst.imm as u32;
        let (number, low) = (bits(imm, 0, 6), bits(imm, 6, 5));
        let field = bits(u32::MAX, 0, bits(imm, 11, 5) + 1) << low;
        let (value, now) = (self.wave.scalar(step.source(0)) as u32, self.wave.clock.now);
        let mut constant = match number {
            hwreg::MEMORY_BASES => SHARED_APERTURE | PRIVATE_APERTURE >> 16,
            hwreg::CYCLES_HI => (now >> 32) as u32,
            hwreg::CYCLES_LO => now as u32,
            _ => 0,
        };
        let register = match number {
            hwreg::MODE => &mut self.wave.mode.0,
            hwreg::FLAT_SCRATCH_LO | hwreg::FLAT_SCRATCH_HI => {
                &mut self.wave.scalars[(sgpr::FLAT_SCRATCH + number % 2) as usize]
            }
            hwreg::MEMORY_BASES | hwreg::CYCLES_LO | hwreg::CYCLES_HI => &mut constant,
            _ if hwreg::PLACES.contains(&number) && step.inst.op == Op::SGetregB32 => &mut constant,
            _ => return Err(unsupported("this hardware register")),
        };
        let old = *register;
        if step.inst.op == Op::SGetregB32 {
            self.wave.set_word(step.result(0), 0, (old & field) >> low);
        } else {
            *register = old & !field | value << low & field;
        }
        Ok(())
    }

    /// The memory instructions that move no data. Memory here is coherent, so they only count.
    pub(super) fn control_cache(&mut self, step: &'p Step) -> Result<()> {
        use Op::*;
        match step.inst.op {
            BufferGl0Inv | BufferGl1Inv | BufferInv | BufferInvl2 | BufferWbinvl1
            | BufferWbinvl1Vol | SPrefetchData | SPrefetchDataPcRel | SPrefetchInst
            | SPrefetchInstPcRel | SBufferPrefetchData => {}
            GlobalInv => self.count(step, Counter::Load, |_| {}),
            BufferWbl2 | GlobalWb | GlobalWbinv => self.count(step, Counter::Store, |_| {}),
            SGetWaveidInWorkgroup => {
                self.wave.set_scalar(step.result(0), self.wave.index as u64);
                self.count(step, Counter::Scalar, |pending| pending.unordered = true);
            }
            SDcacheInv | SDcacheInvVol | SDcacheWb | SDcacheWbVol | SGl1Inv | SAtcProbe
            | SAtcProbeBuffer | SMemtime | SMemrealtime => {
                if matches!(step.inst.op, SDcacheInv | SDcacheInvVol) {
                    self.wave.stored.clear();
                    self.group.stored.clear();
                }
                self.wave.set_scalar(step.result(0), self.wave.clock.now);
                self.count(step, Counter::Scalar, |pending| pending.unordered = true);
            }
            _ => return Err(unsupported("this instruction")),
        }
        Ok(())
    }
}
