//! The order in which assembly text lists an instruction's operands.

use smallvec::SmallVec;

use crate::Target;
use crate::isa::{Accepts, Flags, Form, Format, Immediate, Inst, Slot, Type};

/// What stands between two commas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// An index of `Inst::operands`.
    Operand(u8),
    Immediate,
    /// The soffset at this index if there is one, or else the offset.
    ScalarOffset(u8),
}

/// The pieces of an instruction. Of its operands, only whether it has a result matters.
pub fn pieces(inst: &Inst, target: &Target) -> SmallVec<[Piece; 8]> {
    let row = inst.op.row();
    let (first, end) = (row.results, row.results + row.sources);
    let has_result = first != 0 && !inst.operands[0].is_none();
    let mut all = SmallVec::new();
    let mut add = |indices: &[u8]| {
        for &index in indices {
            if index < end && row.slots[usize::from(index)] != Slot::EMPTY {
                all.push(Piece::Operand(index));
            }
        }
    };
    // One register field holds what is loaded and what is stored.
    let shared = |data: u8| if data < end || !has_result { data } else { 0 };
    match row.format {
        Format::Flat | Format::Global | Format::Scratch => {
            add(&[0, first, first + 2, first + 1][usize::from(!has_result)..]);
        }
        Format::Mubuf | Format::Mtbuf if row.flags.contains(Flags::FROM_LDS) => add(&[1, 2]),
        Format::Mubuf | Format::Mtbuf => add(&[shared(first + 3), first, first + 1, first + 2]),
        Format::Mimg if row.flags.contains(Flags::SAMPLER) => add(&[0, 1, 2, 3]),
        Format::Mimg => add(&[shared(first + 2), first, first + 1]),
        Format::Smem if row.flags.contains(Flags::PREFETCH) => {
            add(&[0]);
            all.extend([Piece::Immediate, Piece::Operand(1), Piece::Operand(2)]);
        }
        Format::Smem => {
            add(&[shared(first + 2), first]);
            all.extend((row.sources != 0).then_some(Piece::ScalarOffset(first + 1)));
        }
        _ => {
            let is_dual = matches!(inst.form, Form::DualX | Form::DualY);
            for index in u8::from(inst.op.omits_operand(0, target))..end {
                let slot = row.slots[usize::from(index)];
                if slot.accepts != Accepts::NOTHING && !(is_dual && slot.ty == Type::Mask) {
                    all.push(Piece::Operand(index));
                }
            }
            match row.immediate {
                Immediate::Hwreg if first == 0 => all.insert(0, Piece::Immediate),
                Immediate::None => {}
                _ if row.format.is_valu() || row.format == Format::Ds => {}
                _ => all.push(Piece::Immediate),
            }
        }
    }
    all
}
