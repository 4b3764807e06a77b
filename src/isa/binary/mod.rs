//! Instructions to dwords and back. Each family's file holds its bit positions and both directions.

mod bits;
pub(super) mod memory_layouts;
mod scalar;
mod vector;
mod vector_memory;

pub(super) use bits::scalar_code;
use bits::{Words, source_operand};
pub use scalar::encode_control;
pub(super) use vector::{modifier_bits, short_sources};

use super::check::{check, check_pair};
use super::encoding::{Encoding, Layout};
use super::{Flags, Form, Format, Inst, Kind, Op, Operand};
use crate::{Error, Result, Target};

/// Appends an instruction's dwords, or says why hardware would not run it.
pub fn encode(inst: &Inst, target: &Target, out: &mut Vec<u32>) -> Result<()> {
    let encoding = check(inst, target).map_err(|fault| fault.in_context(inst, target))?;
    encode_checked(inst, encoding, target, out);
    Ok(())
}

/// Appends a dual-issue pair, whatever the forms of its halves say.
pub fn encode_pair(x: &Inst, y: &Inst, target: &Target, out: &mut Vec<u32>) -> Result<()> {
    let encodings =
        check_pair(x, y, target).map_err(|(half, fault)| fault.in_context([x, y][half], target))?;
    vector::encode_pair([x, y], encodings, target, out);
    Ok(())
}

#[inline]
pub(super) fn encode_checked(
    inst: &Inst,
    encoding: &Encoding,
    target: &Target,
    out: &mut Vec<u32>,
) {
    match inst.op.format() {
        Format::Vop | Format::Vopc | Format::Vop3p => vector::encode(inst, encoding, target, out),
        Format::Smem => scalar::encode_memory(inst, encoding, target, out),
        format if format.is_salu() => scalar::encode(inst, encoding, target, out),
        _ => vector_memory::encode(inst, encoding, target, out),
    }
}

/// The literal of an instruction that has passed the checks.
#[inline]
fn literal_of(inst: &Inst) -> Option<u32> {
    inst.sources().iter().find(|source| source.kind == Kind::Literal).map(|source| source.value)
}

/// Appends the first `count` of `words`.
#[inline]
fn append(words: Words, count: usize, out: &mut Vec<u32>) {
    // A copy of fixed length needs no call.
    out.extend_from_slice(&words.0);
    out.truncate(out.len() - words.0.len() + count);
}

/// What some dwords mean.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decoded {
    pub inst: Inst,
    /// The second half of a dual-issue pair.
    pub second: Option<Inst>,
    /// How many dwords it took.
    pub dwords: usize,
}

/// Decodes the instruction that `code` starts with.
///
/// Bits that mean nothing are ignored, and the rules that [`encode`] enforces between operands are
/// not checked; every register in the result exists on the target.
pub fn decode(code: &[u32], target: &Target) -> Result<Decoded> {
    let words = Words([0, 1, 2, 3].map(|at| code.get(at).copied().unwrap_or(0)));
    let mut reader = Reader { code, words, target, dwords: 1, second: None };
    match reader.instruction() {
        _ if reader.dwords > code.len() => Err(Error::new("the code ends inside an instruction")),
        Some(inst) => Ok(Decoded { inst, second: reader.second, dwords: reader.dwords }),
        None => Err(Error::new(format!(
            "{:#010x} starts no instruction of {}",
            words.0[0],
            target.processor().name
        ))),
    }
}

/// Each instruction's first dword, and what starts there. After `None` comes the next dword.
pub fn decode_all<'a>(
    code: &'a [u32],
    target: &'a Target,
) -> impl Iterator<Item = (usize, Option<Decoded>)> + 'a {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (at, rest) = (next, code.get(next..).filter(|rest| !rest.is_empty())?);
        let decoded = decode(rest, target).ok();
        next += decoded.as_ref().map_or(1, |decoded| decoded.dwords);
        Some((at, decoded))
    })
}

/// The state of decoding one instruction.
struct Reader<'a> {
    code: &'a [u32],
    words: Words,
    target: &'a Target,
    /// The instruction's length, as far as it is known.
    dwords: usize,
    second: Option<Inst>,
}

impl Reader<'_> {
    fn instruction(&mut self) -> Option<Inst> {
        let first = self.words.0[0];
        let mut inst = match first >> 30 {
            0 | 1 => self.short_vector()?,
            2 => self.scalar()?,
            _ => (self.long_vector())
                .or_else(|| self.scalar_memory())
                .or_else(|| self.vector_memory())?,
        };
        let mut has_literal = self.finish_operands(&mut inst)?;
        if let Some(mut second) = self.second {
            has_literal |= self.finish_operands(&mut second)?;
            self.second = Some(second);
        }
        self.dwords += usize::from(has_literal);
        Some(inst)
    }

    /// Starts the instruction with this opcode.
    fn start(&self, layout: Layout, opcode: u32) -> Option<(Inst, &'static Encoding)> {
        let op = Op::with_opcode(layout, opcode, self.target)?;
        Some((Inst::new(op, &[]), op.encoding(self.target)?))
    }

    fn source(&self, code: u32) -> Option<Operand> {
        source_operand(code, self.target)
    }

    /// Gives each register its width and each literal its value. Says whether there is a literal.
    fn finish_operands(&self, inst: &mut Inst) -> Option<bool> {
        let row = inst.op.row();
        let mut has_literal = false;
        for index in 0..row.source_range().end {
            let is_single = row.slots[index].dwords == 1 && !row.format.is_vmem();
            let dwords = if is_single { 1 } else { inst.operand_dwords(index, self.target) };
            let is_scattered = inst.form == Form::Scattered && index == row.source_range().start;
            let operand = &mut inst.operands[index];
            match operand.kind {
                Kind::Literal if row.format != Format::Smem => {
                    operand.value = self.code.get(self.dwords).copied().unwrap_or(0);
                    has_literal = true;
                }
                Kind::Sgpr | Kind::Vgpr | Kind::Agpr => operand.dwords = dwords,
                _ => {}
            }
            if !is_scattered
                && !super::check::exists(*operand, row.slots[index], self.target)
                && !super::check::is_far_offset(inst, index, self.target)
            {
                return None;
            }
        }
        (!row.flags.contains(Flags::MATRIX) || !has_literal).then_some(has_literal)
    }
}
