//! The encodings of DS, flat, buffer and image instructions.

use super::bits::{Bits, Words, bits, source_code};
use super::memory_layouts::{
    GFX12_FORMAT, GFX12_IS_TYPED, MemoryLayout, memory_layout, memory_layouts,
};
use super::{Reader, append};
use crate::Target;
use crate::isa::encoding::{Encoding, Layout, Options};
use crate::isa::{Field, Flags, Form, Format, Inst, Kind, Operand, Slot, sgpr};
use crate::target::{Generation, Isa};

/// The layouts that `MemoryLayout::segment` numbers.
const SEGMENTS: [Layout; 3] = [Layout::Flat, Layout::Scratch, Layout::Global];
/// A saddr that names no register, before `null` took that job.
const NO_SADDR: u32 = 0x7f;
/// The address fields of a gfx12 image instruction. With a sampler, there is no fifth.
const GFX12_ADDRESSES: [Bits; 5] =
    [bits(71, 64), bits(79, 72), bits(87, 80), bits(95, 88), bits(63, 56)];

impl Inst {
    /// How many fields an image instruction has for scattered addresses. If it has more addresses,
    /// the last field starts a run.
    pub(in crate::isa) fn address_fields(&self, target: &Target) -> usize {
        match target.isa() {
            Isa::Gfx1030 => 13,
            Isa::Gfx1200 if self.op.has(Flags::SAMPLER | Flags::GATHER) => 4,
            _ => 5,
        }
    }
}

fn null_code(target: &Target) -> u32 {
    source_code(Operand::sgpr(sgpr::NULL, 1), target)
}

#[inline(never)]
pub fn encode(inst: &Inst, encoding: &Encoding, target: &Target, out: &mut Vec<u32>) {
    let (row, layout) = (inst.op.row(), memory_layout(inst, target));
    let mut words = Words::starting(layout.prefix << 26);
    let opcode = u32::from(encoding.opcode);
    words.put(layout.opcode, opcode);
    words.put(layout.opcode_top, opcode >> layout.opcode.max().count_ones());
    words.put(layout.offset, inst.imm as u32);
    words.put_modifiers(&inst.with_implied_fields(), layout.modifiers);

    let result = inst.results().first().copied().unwrap_or_default();
    let source = |index: usize| inst.sources().get(index).copied().unwrap_or_default();
    let code = |index: usize| source_code(source(index), target);
    let data = match row.format {
        Format::Ds => {
            words.put(layout.other, source(2).value);
            source(1)
        }
        Format::Mubuf | Format::Mtbuf => {
            let is_gfx12 = target.generation() == Generation::Gfx12;
            let zero = if is_gfx12 { null_code(target) } else { 128 * u32::from(row.sources != 0) };
            words.put(layout.base, code(1) / 4);
            words.put(layout.other, if source(2).is_none() { zero } else { code(2) });
            if is_gfx12 {
                words.put(
                    if row.format == Format::Mtbuf { GFX12_IS_TYPED } else { GFX12_FORMAT },
                    1,
                );
            }
            source(3)
        }
        Format::Mimg => {
            words.put(layout.base, code(1) / 4);
            if row.flags.contains(Flags::SAMPLER) {
                words.put(layout.other, code(2) / 4);
            }
            if source(2).is_vector() { source(2) } else { Operand::NONE }
        }
        _ => {
            let segment = SEGMENTS.iter().position(|&it| it == encoding.layout).unwrap_or(0);
            let has_vaddr = !source(0).is_none();
            words.put(layout.segment, segment as u32);
            words.put(layout.has_vaddr, (row.format == Format::Scratch && has_vaddr).into());
            let saddr = match target.generation() {
                _ if !source(1).is_none() => code(1),
                Generation::Gfx9 if row.format == Format::Flat => 0,
                Generation::Gfx9 => NO_SADDR,
                Generation::Gfx10 if row.format == Format::Scratch && !has_vaddr => NO_SADDR,
                _ => null_code(target),
            };
            words.put(layout.base, saddr);
            source(2)
        }
    };
    words.put(layout.address, source(0).value);
    words.put(layout.result, result.value);
    words.put(layout.data, data.value);
    words.put(layout.agpr, (result.kind == Kind::Agpr || data.kind == Kind::Agpr).into());
    if row.format == Format::Mimg {
        append_image(words, inst, layout, target, out);
    } else {
        append(words, layout.dwords.into(), out);
    }
}

fn append_image(
    mut words: Words,
    inst: &Inst,
    layout: &MemoryLayout,
    target: &Target,
    out: &mut Vec<u32>,
) {
    let addresses = inst.image_addresses().take(inst.address_fields(target));
    let mut rest = [0; 12];
    let mut rest_dwords = 0;
    if target.generation() == Generation::Gfx12 {
        addresses.zip(GFX12_ADDRESSES).for_each(|(vgpr, place)| words.put(place, vgpr));
    } else if inst.form == Form::Scattered {
        for (at, vgpr) in addresses.skip(1).enumerate() {
            (rest[at], rest_dwords) = (vgpr as u8, at / 4 + 1);
        }
        words.put(layout.address_dwords, rest_dwords as u32);
    }
    append(words, layout.dwords.into(), out);
    out.extend(rest.as_chunks().0[..rest_dwords].iter().map(|&bytes| u32::from_le_bytes(bytes)));
}

impl Reader<'_> {
    pub(super) fn vector_memory(&mut self) -> Option<Inst> {
        let (words, target) = (self.words, self.target);
        let layouts = memory_layouts(target);
        let mut family = layouts.iter().position(|it| it.prefix == words.0[0] >> 26)?;
        if family == 2 && layouts[3].prefix == layouts[2].prefix && words.has(GFX12_IS_TYPED) {
            family = 3;
        }
        let layout = &layouts[family];
        let kind = match family {
            0 => Layout::Ds,
            1 => *SEGMENTS.get(words.get(layout.segment) as usize)?,
            2 => Layout::Mubuf,
            3 => Layout::Mtbuf,
            _ => Layout::Mimg,
        };
        let top = words.get(layout.opcode_top) << layout.opcode.max().count_ones();
        let (mut inst, encoding) = self.start(kind, words.get(layout.opcode) | top)?;
        (memory_layout(&inst, target).prefix == layout.prefix).then_some(())?;
        self.dwords = layout.dwords.into();
        let returns = words.get_modifiers(&mut inst, layout.modifiers);
        inst.fields &= inst.memory_field_mask(encoding, target);

        let row = inst.op.row();
        let file = if words.has(layout.agpr) { Kind::Agpr } else { Kind::Vgpr };
        let data = |place| Operand::new(file, words.get(place), 1);
        let is_lds_load = encoding.has(Options::LDS) && inst.get(Field::LDS) != 0;
        let is_plain = kind == Layout::Ds || !row.flags.contains(Flags::ATOMIC);
        if row.results != 0 && !is_lds_load && (returns || is_plain) {
            inst.operands[0] = data(layout.result);
        }
        let address = Operand::vgpr(words.get(layout.address), 1);
        let descriptor = |place| self.source(words.get(place) * 4);
        let sources: &[Operand] = match kind {
            _ if row.sources == 0 => &[],
            Layout::Ds => &[address, data(layout.data), data(layout.other)],
            Layout::Mubuf | Layout::Mtbuf => {
                let has_vaddr = inst.operand_dwords(row.results.into(), target) != 0;
                let soffset = self.source(words.get(layout.other))?;
                let is_zero =
                    target.generation() == Generation::Gfx12 && soffset.value == sgpr::NULL;
                let [address, soffset] = [(address, has_vaddr), (soffset, !is_zero)].map(only_if);
                &[address, descriptor(layout.base)?, soffset, data(layout.data)]
            }
            Layout::Mimg if row.flags.contains(Flags::SAMPLER) => {
                &[address, descriptor(layout.base)?, descriptor(layout.other)?]
            }
            Layout::Mimg => &[address, descriptor(layout.base)?, data(layout.data)],
            _ => {
                let (has_vaddr, saddr) = self.flat_address(kind, layout)?;
                &[only_if((address, has_vaddr)), saddr, data(layout.data)]
            }
        };
        for (index, &source) in row.source_range().zip(sources) {
            inst.operands[index] = only_if((source, row.slots[index] != Slot::EMPTY));
        }
        if inst.has_offset() {
            let is_signed = row.format.is_flat() && kind != Layout::Flat || layout.dwords == 3;
            let signed = words.get_signed(layout.offset);
            inst.imm = if is_signed { signed } else { words.get(layout.offset) as i32 };
        }
        if kind == Layout::Mimg {
            self.scattered_addresses(&mut inst, layout)?;
        }
        Some(inst)
    }

    /// Whether a flat, global or scratch instruction has a vaddr, and its saddr.
    fn flat_address(&self, kind: Layout, layout: &MemoryLayout) -> Option<(bool, Operand)> {
        let code = self.words.get(layout.base);
        let is_null =
            self.target.generation() >= Generation::Gfx10 && code == null_code(self.target);
        let is_off = code == NO_SADDR && self.target.generation() <= Generation::Gfx10;
        let has_saddr = kind != Layout::Flat && !is_null && !is_off;
        let has_vaddr = match self.target.generation() {
            _ if kind != Layout::Scratch => true,
            _ if layout.has_vaddr != Bits::ABSENT => self.words.has(layout.has_vaddr),
            Generation::Gfx10 => is_null,
            _ => is_off,
        };
        Some((has_vaddr, if has_saddr { self.source(code)? } else { Operand::NONE }))
    }

    fn scattered_addresses(&mut self, inst: &mut Inst, layout: &MemoryLayout) -> Option<()> {
        let is_gfx12 = self.target.generation() == Generation::Gfx12;
        let rest_dwords = self.words.get(layout.address_dwords) as usize;
        if !is_gfx12 && rest_dwords == 0 {
            return Some(());
        }
        self.dwords += rest_dwords;
        let mut vgprs = [self.words.get(layout.address) as u8; 13];
        let mut fields = 1 + 4 * rest_dwords;
        if is_gfx12 {
            fields = inst.address_fields(self.target);
            vgprs
                .iter_mut()
                .zip(GFX12_ADDRESSES)
                .for_each(|(it, at)| *it = self.words.get(at) as u8);
        }
        let rest = self.code.get(2..2 + rest_dwords)?.iter().flat_map(|word| word.to_le_bytes());
        vgprs[1..].iter_mut().zip(rest).for_each(|(vgpr, byte)| *vgpr = byte);
        let count = inst.operand_dwords(inst.op.row().results.into(), self.target).into();
        for at in fields..count {
            vgprs[at] = vgprs[at - 1].checked_add(1)?;
        }
        let is_run = vgprs[..count].windows(2).all(|it| it[0].checked_add(1) == Some(it[1]));
        if !(is_gfx12 && is_run) {
            inst.scatter_image_addresses(&vgprs[..count]);
        }
        Some(())
    }
}

fn only_if((operand, is_present): (Operand, bool)) -> Operand {
    if is_present { operand } else { Operand::NONE }
}
