//! The text of a trace.

use std::fmt::Write;

use super::registers::{FIRST_AGPR, FIRST_VGPR};
use super::step::Step;
use super::wave::Wave;
use crate::Target;
use crate::isa::{Kind, Operand};

/// An instruction that has just run, with each register that it wrote. Equal lanes are shown
/// once, and inactive ones as dots.
pub fn describe(step: &Step, wave: &Wave, exec: u64, target: &Target) -> String {
    let mut text = format!("{:#06x}  {}", step.address, step.text(target));
    for register in step.writes.iter() {
        let operand = match register.0 {
            number @ FIRST_AGPR.. => Operand::new(Kind::Agpr, (number - FIRST_AGPR) as u32, 1),
            number @ FIRST_VGPR.. => Operand::vgpr((number - FIRST_VGPR) as u32, 1),
            number => {
                let _ = write!(text, "  {register}={:x}", wave.scalars[number]);
                continue;
            }
        };
        let row = &wave.row(operand, 0)[..wave.lanes];
        let _ = write!(text, "\n        {register} =");
        let shown =
            if exec == wave.all_lanes() && row.iter().all(|&lane| lane == row[0]) { 1 } else { 64 };
        for (lane, value) in row.iter().enumerate().take(shown) {
            let _ =
                if exec >> lane & 1 != 0 { write!(text, " {value:x}") } else { write!(text, " .") };
        }
    }
    text
}
