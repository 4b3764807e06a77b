//! What a call destroys, when that is known to be less than everything.

use super::code::Code;
use super::code::convention::RETURN_ADDRESS;
use crate::isa::{Inst, Op, Operand};

/// The registers from 0 up that a function and its callees write, `vcc` aside. A `PCall` keeps them
/// in its `imm`, where 0 stands for all registers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Clobbers {
    pub sgprs: u8,
    pub vgprs: u8,
}

impl Clobbers {
    pub fn of(call: &Inst) -> Option<Self> {
        let [sgprs, vgprs, ..] = call.imm.to_le_bytes();
        (call.imm != 0).then_some(Self { sgprs, vgprs })
    }

    /// Promises that no call of the code destroys more than this.
    pub fn limit_calls(self, code: &mut Code) {
        let sgprs = self.sgprs.max(RETURN_ADDRESS as u8 + 2);
        for call in code.insts.iter_mut().filter(|inst| inst.op == Op::PCall) {
            call.imm = i32::from_le_bytes([sgprs, self.vgprs, 0, 0]);
        }
    }

    /// Each of the registers, but for the reserved SGPRs and the call's results.
    pub fn besides(self, reserved_sgprs: u32, results: Operand) -> impl Iterator<Item = Operand> {
        let sgprs = (reserved_sgprs..self.sgprs.into()).map(|number| Operand::sgpr(number, 1));
        sgprs.chain((results.dwords..self.vgprs).map(|number| Operand::vgpr(number.into(), 1)))
    }
}
