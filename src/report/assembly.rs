//! A function's finished code, line by line.

use super::pressure::{self, Live};
use crate::Target;
use crate::isa::{Decoded, Flags, Inst, Op, decode_all};
use crate::machine::code::Code;
use crate::object::FunctionCode;

/// The location of spill code.
const SPILL: u32 = u32::MAX;

/// What an instruction of spill code does.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Spill {
    /// It stores VGPRs.
    ToScratch,
    /// It loads them again.
    FromScratch,
    /// It keeps an SGPR in a lane of a VGPR.
    ToLane,
    /// It takes that back.
    FromLane,
}

impl Spill {
    fn of(inst: &Inst) -> Option<Self> {
        match inst.op {
            Op::VWritelaneB32 => Some(Self::ToLane),
            Op::VReadlaneB32 => Some(Self::FromLane),
            op if op.format().is_vmem() && op.has(Flags::STORE) => Some(Self::ToScratch),
            op if op.format().is_vmem() && op.has(Flags::LOAD) => Some(Self::FromScratch),
            _ => None,
        }
    }
}

/// Labels the spill code: the accesses that come from no instruction of the IR.
pub fn mark_spills(code: &mut Code) {
    let added =
        code.insts.iter_mut().filter(|inst| inst.location == 0 && Spill::of(inst).is_some());
    added.for_each(|inst| inst.location = SPILL);
}

/// An instruction or a label.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct AssemblyLine {
    /// In LLVM's syntax, with a tab before an instruction.
    pub text: String,
    /// The line of the IR that it came from, counted from 1; or 0.
    pub ir_line: u32,
    /// What it does, if it is spill code.
    pub spill: Option<Spill>,
    /// The registers in use.
    pub live: Live,
}

/// A line for each instruction, with no text yet.
pub fn decode(code: &FunctionCode, target: &Target) -> Vec<AssemblyLine> {
    let words: Vec<_> = code.bytes.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
    let insts: Vec<(usize, Decoded)> =
        decode_all(&words, target).filter_map(|(at, decoded)| Some((at, decoded?))).collect();
    let line = |(&(at, Decoded { inst, .. }), live): (&(usize, Decoded), _)| {
        let known = code.locations.partition_point(|&(offset, _)| offset as usize <= 4 * at);
        let (ir_line, spill) = match code.locations[..known].last() {
            Some(&(_, SPILL)) => (0, Spill::of(&inst)),
            found => (found.map_or(0, |&(_, label)| label), None),
        };
        AssemblyLine { text: String::new(), ir_line, spill, live }
    };
    insts.iter().zip(pressure::live_registers(&insts)).map(line).collect()
}

/// Joins the instructions with the function's listing, which also has its labels.
pub fn with_text(insts: Vec<AssemblyLine>, listing: &[&str]) -> Vec<AssemblyLine> {
    let mut insts = insts.into_iter().peekable();
    let line = |&text: &&str| {
        let live = insts.peek().map(|next| next.live).unwrap_or_default();
        let inst = insts.next_if(|_| text.starts_with('\t')).unwrap_or_default();
        AssemblyLine { text: text.into(), live, ..inst }
    };
    listing.iter().map(line).collect()
}
