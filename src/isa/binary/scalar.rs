//! The encodings of scalar ALU and scalar memory instructions.

use super::bits::{Bits, LITERAL, Words, bit, bits, source_code};
use super::memory_layouts::scalar_modifiers;
use super::{Reader, append, literal_of};
use crate::Target;
use crate::isa::encoding::{Encoding, Layout};
use crate::isa::{
    Accepts, Field, Flags, Format, Immediate, Inst, Kind, Op, Operand, Row, Type, sgpr,
};
use crate::target::Generation;

const SDST: Bits = bits(22, 16);
const SSRC: [Bits; 2] = [bits(7, 0), bits(15, 8)];
const SIMM16: Bits = bits(15, 0);

/// The fixed bits of a layout, and its opcode field.
#[inline]
const fn frame(layout: Layout) -> (u32, Bits) {
    match layout {
        Layout::Sop1 => const { (0x17d << 23, bits(15, 8)) },
        Layout::Sopc => const { (0x17e << 23, bits(22, 16)) },
        Layout::Sopp => const { (0x17f << 23, bits(22, 16)) },
        Layout::Sopk => const { (0xb << 28, bits(27, 23)) },
        _ => const { (2 << 30, bits(29, 23)) },
    }
}

/// Calls `visit` with each operand that has a field, and returns the field of the immediate.
#[inline]
fn places(row: &Row, mut visit: impl FnMut(usize, Bits)) -> Bits {
    let mut sources = 0;
    for (index, slot) in row.slots[..row.source_range().end].iter().enumerate() {
        if slot.ty == Type::Label || slot.accepts == Accepts::LITERAL {
            continue;
        }
        if index < row.results.into() || row.format == Format::Sopk {
            visit(index, SDST);
        } else {
            visit(index, SSRC[sources % 2]);
            sources += 1;
        }
    }
    match (row.format, row.immediate) {
        (Format::Sopk | Format::Sopp, _) => SIMM16,
        (_, Immediate::None) => Bits::ABSENT,
        _ => SSRC[sources % 2],
    }
}

#[inline]
pub fn encode(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let (fixed, opcode) = frame(encoding.layout);
    let mut words = Words::starting(fixed);
    words.put(opcode, encoding.opcode.into());
    let immediate = places(inst.op.row(), |index, place| {
        words.put(place, source_code(inst.operands[index], target));
    });
    words.put(immediate, inst.imm as u32);
    out.push(words.0[0]);
    if let Some(literal) = literal_of(inst) {
        out.push(literal);
    }
}

/// The dword of a SOPP instruction, whose only operand is 16 bits; `None` for any other.
#[inline]
pub fn encode_control(op: Op, immediate: u16, target: &Target) -> Option<u32> {
    let encoding = op.encoding(target).filter(|encoding| encoding.layout == Layout::Sopp)?;
    let (fixed, opcode) = frame(Layout::Sopp);
    let mut words = Words::starting(fixed);
    words.put(opcode, encoding.opcode.into());
    words.put(SIMM16, immediate.into());
    Some(words.0[0])
}

/// Where a generation keeps the parts of a scalar memory instruction.
struct MemoryLayout {
    fixed: u32,
    opcode: Bits,
    data: Bits,
    base: Bits,
    offset: Bits,
    /// When this is clear, `offset` names a register.
    has_offset: Bits,
    soffset: Bits,
    /// Where there is no such bit, `null` in `soffset` means none.
    has_soffset: Bits,
}

const GFX7: MemoryLayout = MemoryLayout {
    fixed: 0x18 << 27,
    opcode: bits(26, 22),
    data: bits(21, 15),
    base: bits(14, 9),
    offset: bits(7, 0),
    has_offset: bit(8),
    soffset: Bits::ABSENT,
    has_soffset: Bits::ABSENT,
};
const GFX8: MemoryLayout = MemoryLayout {
    opcode: bits(25, 18),
    data: bits(12, 6),
    base: bits(5, 0),
    offset: bits(52, 32),
    has_offset: bit(17),
    ..GFX7
};
const GFX9: MemoryLayout = MemoryLayout { soffset: bits(63, 57), has_soffset: bit(14), ..GFX8 };
const GFX10: MemoryLayout =
    MemoryLayout { fixed: 0x3d << 26, has_offset: Bits::ABSENT, soffset: bits(63, 57), ..GFX8 };
const GFX12: MemoryLayout = MemoryLayout { opcode: bits(18, 13), offset: bits(55, 32), ..GFX10 };

fn memory_layout(target: &Target) -> &'static MemoryLayout {
    match target.generation() {
        Generation::Gfx7 => &GFX7,
        Generation::Gfx8 => &GFX8,
        Generation::Gfx9 => &GFX9,
        Generation::Gfx10 | Generation::Gfx11 => &GFX10,
        Generation::Gfx12 => &GFX12,
    }
}

pub fn encode_memory(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let layout = memory_layout(target);
    let generation = target.generation();
    let mut words = Words::starting(layout.fixed);
    words.put(layout.opcode, encoding.opcode.into());
    words.put_modifiers(inst, scalar_modifiers(target));
    let code = |operand: Operand| source_code(operand, target);
    if let Some(&data) = inst.sources().get(2).or(inst.results().first()) {
        words.put(layout.data, if data.kind == Kind::Literal { data.value } else { code(data) });
    }
    let mut count = if generation == Generation::Gfx7 { 1 } else { 2 };
    if let [base, soffset, ..] = *inst.sources() {
        words.put(layout.base, code(base) / 2);
        let offset = if generation == Generation::Gfx7 { inst.imm / 4 } else { inst.imm } as u32;
        if generation >= Generation::Gfx10 {
            let null = Operand::sgpr(sgpr::NULL, 1);
            words.put(layout.soffset, code(if soffset.is_none() { null } else { soffset }));
            words.put(layout.offset, offset);
        } else if soffset.kind == Kind::Literal {
            words.put(layout.offset, LITERAL);
            (words.0[1], count) = (soffset.value, 2);
        } else if !soffset.is_none() && offset == 0 && inst.get(Field::ZERO_OFFSET) == 0 {
            words.put(layout.offset, code(soffset));
        } else if generation == Generation::Gfx7 && offset > layout.offset.max() {
            words.put(layout.offset, LITERAL);
            (words.0[1], count) = (offset, 2);
        } else {
            words.put(layout.has_offset, 1);
            words.put(layout.offset, offset);
            words.put(layout.has_soffset, (!soffset.is_none()).into());
            words.put(layout.soffset, code(soffset));
        }
    }
    append(words, count, out);
}

impl Reader<'_> {
    pub(super) fn scalar(&mut self) -> Option<Inst> {
        let words = self.words;
        let layout = match words.0[0] >> 23 {
            0x17d => Layout::Sop1,
            0x17e => Layout::Sopc,
            0x17f => Layout::Sopp,
            0x160.. => Layout::Sopk,
            _ => Layout::Sop2,
        };
        let (mut inst, _) = self.start(layout, words.get(frame(layout).1))?;
        let row = inst.op.row();
        let mut is_valid = true;
        let immediate = places(row, |index, place| match self.source(words.get(place)) {
            Some(operand) => inst.operands[index] = operand,
            None => is_valid = false,
        });
        let is_branch = row.slots.iter().any(|slot| slot.ty == Type::Label);
        inst.imm = match row.immediate {
            Immediate::None if !is_branch => 0,
            Immediate::None | Immediate::Signed => words.get_signed(immediate),
            _ => words.get(immediate) as i32,
        };
        super::vector::add_fixed_literal(&mut inst);
        is_valid.then_some(inst)
    }

    pub(super) fn scalar_memory(&mut self) -> Option<Inst> {
        let (words, layout) = (self.words, memory_layout(self.target));
        let is_gfx7 = self.target.generation() == Generation::Gfx7;
        if (words.0[0] ^ layout.fixed) >> if is_gfx7 { 27 } else { 26 } != 0 {
            return None;
        }
        let (mut inst, _) = self.start(Layout::Smem, words.get(layout.opcode))?;
        self.dwords = if is_gfx7 { 1 } else { 2 };
        let row = inst.op.row();
        let returns = words.get_modifiers(&mut inst, scalar_modifiers(self.target));
        let data = words.get(layout.data);
        if row.results != 0 && (returns || !row.flags.contains(Flags::ATOMIC)) {
            inst.operands[0] = self.source(data)?;
        }
        let first = row.source_range().start;
        if row.sources == 3 {
            let is_count = row.slots[first + 2].accepts == Accepts::LITERAL;
            inst.operands[first + 2] =
                if is_count { Operand::literal(data) } else { self.source(data)? };
        }
        if row.sources != 0 {
            if row.slots[first].dwords != 0 {
                inst.operands[first] = self.source(words.get(layout.base) * 2)?;
            }
            self.scalar_offsets(&mut inst, layout)?;
        }
        Some(inst)
    }

    fn scalar_offsets(&mut self, inst: &mut Inst, layout: &MemoryLayout) -> Option<()> {
        let (words, generation) = (self.words, self.target.generation());
        let offset = words.get(layout.offset);
        let has_offset = generation >= Generation::Gfx10 || words.has(layout.has_offset);
        let mut soffset = None;
        if generation >= Generation::Gfx10 || words.has(layout.has_soffset) {
            soffset = Some(words.get(layout.soffset));
        }
        match (generation, has_offset) {
            (Generation::Gfx7, true) => inst.imm = offset as i32 * 4,
            (Generation::Gfx7, false) if offset == LITERAL => {
                self.dwords = 2;
                match i32::try_from(4 * u64::from(words.0[1])) {
                    Ok(bytes) => inst.imm = bytes,
                    Err(_) => *inst.sources_mut().get_mut(1)? = Operand::literal(words.0[1]),
                }
            }
            (Generation::Gfx8, true) => inst.imm = offset as i32 & 0xf_ffff,
            (_, true) => inst.imm = words.get_signed(layout.offset),
            (_, false) => soffset = soffset.or(Some(offset & 0x7f)),
        }
        if let Some(code) = soffset {
            let operand = self.source(code).filter(|operand| operand.kind == Kind::Sgpr)?;
            if operand.value != sgpr::NULL {
                inst.sources_mut()[1] = operand;
                let is_explicit = generation == Generation::Gfx9 && has_offset && inst.imm == 0;
                inst.set(Field::ZERO_OFFSET, is_explicit.into());
            }
        }
        Some(())
    }
}
