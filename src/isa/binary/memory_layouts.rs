//! Where each generation keeps the parts of its memory instructions, and what it calls them.

use super::bits::{Bits, Words, bit, bits};
use crate::Target;
use crate::isa::{Field, Flags, Format, Inst};
use crate::target::Isa;

/// A field that is copied between an instruction and its encoding, and written after the operands.
#[derive(Clone, Copy)]
pub struct Modifier {
    pub name: &'static str,
    pub field: Field,
    /// Absent for `offset`, which only marks where the offset is written.
    place: Bits,
}

impl Modifier {
    /// The bits of `Inst::fields` that the encoding has room for.
    pub fn mask(&self) -> u32 {
        self.field.mask() & self.place.max() << self.field.mask().trailing_zeros().min(31)
    }
}

const fn at(name: &'static str, field: Field, low: u8) -> Modifier {
    Modifier { name, field, place: bits(low + field.max().ilog2() as u8, low) }
}

const OFFSET: Modifier = Modifier { name: "offset", field: Field::new(0, 0), place: Bits::ABSENT };

/// A list of modifiers in the order of assembly text. A name that is not the field's own is given.
macro_rules! modifiers {
    ($($name:ident $(= $field:ident)? $(@ $low:literal)?),* $(,)?) => {
        &[$(modifiers!(one $name $($field)? $($low)?)),*]
    };
    (one offset) => { OFFSET };
    (one $name:ident $field:ident $low:literal) => { at(stringify!($name), Field::$field, $low) };
}

/// The cache policy of scalar memory instructions.
pub fn scalar_modifiers(target: &Target) -> &'static [Modifier] {
    const GFX8: &[Modifier] = modifiers![glc = GLC @ 16];
    const GFX10: &[Modifier] = modifiers![glc = GLC @ 16, dlc = DLC @ 14];
    const GFX11: &[Modifier] = modifiers![glc = GLC @ 14, dlc = DLC @ 13];
    const GFX12: &[Modifier] = &[
        Modifier { name: "th", field: Field::TH, place: bits(24, 23) },
        at("scope", Field::SCOPE, 21),
    ];
    match target.isa() {
        Isa::Gfx700 => &[],
        Isa::Gfx1010 | Isa::Gfx1030 => GFX10,
        Isa::Gfx1100 | Isa::Gfx1150 => GFX11,
        Isa::Gfx1200 => GFX12,
        _ => GFX8,
    }
}

impl Words {
    /// Encodes the modifiers, with the bit that makes an atomic return its old value.
    #[inline]
    pub fn put_modifiers(&mut self, inst: &Inst, modifiers: &[Modifier]) {
        let inst = inst.with_return_bit();
        if inst.fields != 0 {
            modifiers.iter().for_each(|it| self.put(it.place, inst.get(it.field)));
        }
    }

    /// Decodes the modifiers, and says whether this is an atomic that returns its old value.
    pub fn get_modifiers(&self, inst: &mut Inst, modifiers: &[Modifier]) -> bool {
        for modifier in modifiers {
            inst.set(modifier.field, self.get(modifier.place));
        }
        inst.take_return_bit()
    }
}

impl Inst {
    #[inline]
    fn has_return_bit(&self) -> bool {
        self.op.has(Flags::ATOMIC) && self.op.format() != Format::Ds
    }

    /// The instruction with its cache policy as it is encoded and written.
    #[inline]
    pub(in crate::isa) fn with_return_bit(mut self) -> Self {
        if self.has_return_bit() {
            self.set(Field::GLC, (!self.operands[0].is_none()).into());
        }
        self
    }

    /// Clears the bit of the cache policy that makes an atomic return, and says what it was.
    pub(in crate::isa) fn take_return_bit(&mut self) -> bool {
        let returns = self.has_return_bit() && self.get(Field::GLC) != 0;
        self.fields &= !(u32::from(returns) * Field::GLC.mask());
        returns
    }
}

/// The layout of DS, flat, buffer or image instructions.
#[derive(Clone, Copy)]
pub struct MemoryLayout {
    /// The top six bits.
    pub(super) prefix: u32,
    pub(super) dwords: u8,
    pub(super) opcode: Bits,
    /// A bit of the opcode that did not fit its field.
    pub(super) opcode_top: Bits,
    pub(super) result: Bits,
    pub(super) address: Bits,
    pub(super) data: Bits,
    /// The second data of DS, the soffset of a buffer, or a sampler.
    pub(super) other: Bits,
    /// The saddr, or the descriptor.
    pub(super) base: Bits,
    pub(super) offset: Bits,
    /// Set if the data are in AGPRs.
    pub(super) agpr: Bits,
    /// Tells flat, scratch and global apart.
    pub(super) segment: Bits,
    /// Set if a scratch address has a VGPR.
    pub(super) has_vaddr: Bits,
    /// How many dwords of scattered addresses follow.
    pub(super) address_dwords: Bits,
    pub modifiers: &'static [Modifier],
}

const NONE: Bits = Bits::ABSENT;

const GFX7_DS: MemoryLayout = MemoryLayout {
    prefix: 0x36,
    dwords: 2,
    opcode: bits(25, 18),
    opcode_top: NONE,
    result: bits(63, 56),
    address: bits(39, 32),
    data: bits(47, 40),
    other: bits(55, 48),
    base: NONE,
    offset: bits(15, 0),
    agpr: NONE,
    segment: NONE,
    has_vaddr: NONE,
    address_dwords: NONE,
    modifiers: modifiers![offset, gds = GDS @ 17],
};
const GFX8_DS: MemoryLayout =
    MemoryLayout { opcode: bits(24, 17), modifiers: modifiers![offset, gds = GDS @ 16], ..GFX7_DS };
const GFX90A_DS: MemoryLayout = MemoryLayout { agpr: bit(25), ..GFX8_DS };
const GFX12_DS: MemoryLayout = MemoryLayout { modifiers: modifiers![offset], ..GFX7_DS };

const GFX7_FLAT: MemoryLayout = MemoryLayout {
    prefix: 0x37,
    opcode: bits(24, 18),
    other: NONE,
    offset: NONE,
    modifiers: modifiers![offset, glc = GLC @ 16, slc = SLC @ 17],
    ..GFX7_DS
};
const GFX9_FLAT: MemoryLayout = MemoryLayout {
    base: bits(54, 48),
    offset: bits(12, 0),
    segment: bits(15, 14),
    modifiers: modifiers![offset, glc = GLC @ 16, slc = SLC @ 17, lds = LDS @ 13],
    ..GFX7_FLAT
};
const GFX90A_FLAT: MemoryLayout = MemoryLayout {
    agpr: bit(55),
    modifiers: modifiers![offset, glc = GLC @ 16, slc = SLC @ 17, scc = SCC @ 25, lds = LDS @ 13],
    ..GFX9_FLAT
};
const GFX942_FLAT: MemoryLayout = MemoryLayout {
    has_vaddr: bit(13),
    modifiers: modifiers![offset, sc0 = GLC @ 16, nt = SLC @ 17, sc1 = SCC @ 25],
    ..GFX90A_FLAT
};
const GFX10_FLAT: MemoryLayout = MemoryLayout {
    offset: bits(11, 0),
    modifiers: modifiers![offset, glc = GLC @ 16, slc = SLC @ 17, dlc = DLC @ 12, lds = LDS @ 13],
    ..GFX9_FLAT
};
const GFX11_FLAT: MemoryLayout = MemoryLayout {
    segment: bits(17, 16),
    has_vaddr: bit(55),
    modifiers: modifiers![offset, glc = GLC @ 14, slc = SLC @ 15, dlc = DLC @ 13],
    ..GFX9_FLAT
};
const GFX12_FLAT: MemoryLayout = MemoryLayout {
    prefix: 0x3b,
    dwords: 3,
    opcode: bits(21, 14),
    result: bits(39, 32),
    address: bits(71, 64),
    data: bits(62, 55),
    base: bits(6, 0),
    offset: bits(95, 72),
    segment: bits(25, 24),
    has_vaddr: bit(49),
    modifiers: modifiers![offset, th = TH @ 52, scope = SCOPE @ 50],
    ..GFX7_FLAT
};

const GFX7_BUFFER: MemoryLayout = MemoryLayout {
    prefix: 0x38,
    opcode: bits(24, 18),
    result: bits(47, 40),
    other: bits(63, 56),
    base: bits(52, 48),
    offset: bits(11, 0),
    modifiers: modifiers![
        idxen = IDXEN @ 13, offen = OFFEN @ 12, addr64 = ADDR64 @ 15, offset,
        glc = GLC @ 14, slc = SLC @ 54, lds = LDS @ 16, tfe = TFE @ 55,
    ],
    ..GFX7_DS
};
const GFX8_BUFFER: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 17, lds = LDS @ 16, tfe = TFE @ 55,
    ],
    ..GFX7_BUFFER
};
const GFX90A_BUFFER: MemoryLayout = MemoryLayout {
    agpr: bit(55),
    modifiers: modifiers![
        idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 17, scc = SCC @ 15, lds = LDS @ 16,
    ],
    ..GFX7_BUFFER
};
const GFX942_BUFFER: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        sc0 = GLC @ 14, nt = SLC @ 17, sc1 = SCC @ 15, lds = LDS @ 16,
    ],
    ..GFX90A_BUFFER
};
const GFX10_BUFFER: MemoryLayout = MemoryLayout {
    opcode: bits(25, 18),
    modifiers: modifiers![
        idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 54, dlc = DLC @ 15, lds = LDS @ 16, tfe = TFE @ 55,
    ],
    ..GFX7_BUFFER
};
const GFX11_BUFFER: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        idxen = IDXEN @ 55, offen = OFFEN @ 54, offset,
        glc = GLC @ 14, slc = SLC @ 12, dlc = DLC @ 13, tfe = TFE @ 53,
    ],
    ..GFX10_BUFFER
};
const GFX12_BUFFER: MemoryLayout = MemoryLayout {
    prefix: 0x31,
    dwords: 3,
    opcode: bits(20, 14),
    result: bits(39, 32),
    address: bits(71, 64),
    data: bits(39, 32),
    other: bits(6, 0),
    base: bits(47, 43),
    offset: bits(95, 72),
    modifiers: modifiers![
        idxen = IDXEN @ 63, offen = OFFEN @ 62, offset,
        th = TH @ 52, scope = SCOPE @ 50, tfe = TFE @ 22,
    ],
    ..GFX7_BUFFER
};

/// On gfx12, the bit that tells typed buffer instructions from untyped ones.
pub(super) const GFX12_IS_TYPED: Bits = bit(21);
/// On gfx12, the format of an untyped buffer instruction, which is 1.
pub(super) const GFX12_FORMAT: Bits = bits(61, 55);

const GFX7_TYPED: MemoryLayout = MemoryLayout {
    prefix: 0x3a,
    opcode: bits(18, 16),
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 13, offen = OFFEN @ 12, addr64 = ADDR64 @ 15, offset,
        glc = GLC @ 14, slc = SLC @ 54,
    ],
    ..GFX7_BUFFER
};
const GFX8_TYPED: MemoryLayout = MemoryLayout {
    opcode: bits(18, 15),
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 54,
    ],
    ..GFX7_TYPED
};
const GFX90A_TYPED: MemoryLayout = MemoryLayout {
    agpr: bit(55),
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 54, scc = SCC @ 53,
    ],
    ..GFX8_TYPED
};
const GFX942_TYPED: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        sc0 = GLC @ 14, nt = SLC @ 54, sc1 = SCC @ 53,
    ],
    ..GFX90A_TYPED
};
const GFX10_TYPED: MemoryLayout = MemoryLayout {
    opcode_top: bit(53),
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 13, offen = OFFEN @ 12, offset,
        glc = GLC @ 14, slc = SLC @ 54, dlc = DLC @ 15,
    ],
    ..GFX7_TYPED
};
const GFX11_TYPED: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        format = FORMAT @ 19, idxen = IDXEN @ 55, offen = OFFEN @ 54, offset,
        glc = GLC @ 14, slc = SLC @ 12, dlc = DLC @ 13,
    ],
    ..GFX8_TYPED
};
const GFX12_TYPED: MemoryLayout = MemoryLayout {
    opcode: bits(17, 14),
    modifiers: modifiers![
        format = FORMAT @ 55, idxen = IDXEN @ 63, offen = OFFEN @ 62, offset,
        th = TH @ 52, scope = SCOPE @ 50,
    ],
    ..GFX12_BUFFER
};

const GFX7_IMAGE: MemoryLayout = MemoryLayout {
    prefix: 0x3c,
    other: bits(57, 53),
    offset: NONE,
    modifiers: modifiers![
        dmask = DMASK @ 8, unorm = UNORM @ 12, glc = GLC @ 13, slc = SLC @ 25, r128 = R128 @ 15,
        tfe = TFE @ 16, lwe = LWE @ 17, da = DA @ 14, d16 = D16 @ 63,
    ],
    ..GFX7_BUFFER
};
const GFX9_IMAGE: MemoryLayout = MemoryLayout {
    modifiers: modifiers![
        dmask = DMASK @ 8, unorm = UNORM @ 12, glc = GLC @ 13, slc = SLC @ 25, a16 = A16 @ 15,
        tfe = TFE @ 16, lwe = LWE @ 17, da = DA @ 14, d16 = D16 @ 63,
    ],
    ..GFX7_IMAGE
};
const GFX90A_IMAGE: MemoryLayout = MemoryLayout {
    agpr: bit(16),
    modifiers: modifiers![
        dmask = DMASK @ 8, unorm = UNORM @ 12, glc = GLC @ 13, slc = SLC @ 25, scc = SCC @ 7,
        a16 = A16 @ 15, lwe = LWE @ 17, da = DA @ 14, d16 = D16 @ 63,
    ],
    ..GFX7_IMAGE
};
const GFX10_IMAGE: MemoryLayout = MemoryLayout {
    opcode_top: bit(0),
    address_dwords: bits(2, 1),
    modifiers: modifiers![
        dmask = DMASK @ 8, dim = DIM @ 3, unorm = UNORM @ 12, glc = GLC @ 13, slc = SLC @ 25,
        dlc = DLC @ 7, r128 = R128 @ 15, a16 = A16 @ 62, tfe = TFE @ 16, lwe = LWE @ 17,
        d16 = D16 @ 63,
    ],
    ..GFX7_IMAGE
};
const GFX11_IMAGE: MemoryLayout = MemoryLayout {
    opcode: bits(25, 18),
    other: bits(62, 58),
    address_dwords: bit(0),
    modifiers: modifiers![
        dmask = DMASK @ 8, dim = DIM @ 2, unorm = UNORM @ 7, glc = GLC @ 14, slc = SLC @ 12,
        dlc = DLC @ 13, r128 = R128 @ 15, a16 = A16 @ 16, tfe = TFE @ 53, lwe = LWE @ 54,
        d16 = D16 @ 17,
    ],
    ..GFX7_IMAGE
};
const GFX12_IMAGE: MemoryLayout = MemoryLayout {
    prefix: 0x34,
    opcode: bits(21, 14),
    other: NONE,
    offset: NONE,
    modifiers: modifiers![
        dmask = DMASK @ 22, dim = DIM @ 0, th = TH @ 52, scope = SCOPE @ 50, r128 = R128 @ 4,
        a16 = A16 @ 6, tfe = TFE @ 55, d16 = D16 @ 5,
    ],
    ..GFX12_BUFFER
};
const GFX12_SAMPLE: MemoryLayout = MemoryLayout {
    prefix: 0x39,
    other: bits(61, 57),
    modifiers: modifiers![
        dmask = DMASK @ 22, dim = DIM @ 0, unorm = UNORM @ 13, th = TH @ 52, scope = SCOPE @ 50,
        r128 = R128 @ 4, a16 = A16 @ 6, tfe = TFE @ 3, lwe = LWE @ 40, d16 = D16 @ 5,
    ],
    ..GFX12_IMAGE
};

/// The layouts of DS, flat, untyped, typed, image and sampling instructions.
#[inline]
pub(super) fn memory_layouts(target: &Target) -> &'static [MemoryLayout; 6] {
    match target.isa() {
        Isa::Gfx700 => &[GFX7_DS, GFX7_FLAT, GFX7_BUFFER, GFX7_TYPED, GFX7_IMAGE, GFX7_IMAGE],
        Isa::Gfx803 => &[GFX8_DS, GFX7_FLAT, GFX8_BUFFER, GFX8_TYPED, GFX7_IMAGE, GFX7_IMAGE],
        Isa::Gfx900 | Isa::Gfx906 | Isa::Gfx908 => {
            &[GFX8_DS, GFX9_FLAT, GFX8_BUFFER, GFX8_TYPED, GFX9_IMAGE, GFX9_IMAGE]
        }
        Isa::Gfx90a => {
            &[GFX90A_DS, GFX90A_FLAT, GFX90A_BUFFER, GFX90A_TYPED, GFX90A_IMAGE, GFX90A_IMAGE]
        }
        Isa::Gfx942 | Isa::Gfx950 => {
            &[GFX90A_DS, GFX942_FLAT, GFX942_BUFFER, GFX942_TYPED, GFX90A_IMAGE, GFX90A_IMAGE]
        }
        Isa::Gfx1010 | Isa::Gfx1030 => {
            &[GFX7_DS, GFX10_FLAT, GFX10_BUFFER, GFX10_TYPED, GFX10_IMAGE, GFX10_IMAGE]
        }
        Isa::Gfx1100 | Isa::Gfx1150 => {
            &[GFX7_DS, GFX11_FLAT, GFX11_BUFFER, GFX11_TYPED, GFX11_IMAGE, GFX11_IMAGE]
        }
        Isa::Gfx1200 => {
            &[GFX12_DS, GFX12_FLAT, GFX12_BUFFER, GFX12_TYPED, GFX12_IMAGE, GFX12_SAMPLE]
        }
    }
}

/// The layout of a DS or vector memory instruction.
#[inline]
pub fn memory_layout(inst: &Inst, target: &Target) -> &'static MemoryLayout {
    &memory_layouts(target)[match inst.op.format() {
        Format::Ds => 0,
        Format::Mubuf => 2,
        Format::Mtbuf => 3,
        Format::Mimg => 4 + usize::from(inst.op.has(Flags::SAMPLER | Flags::GATHER)),
        _ => 1,
    }]
}

/// The modifiers of any memory instruction.
pub fn memory_modifiers(inst: &Inst, target: &Target) -> &'static [Modifier] {
    match inst.op.format() {
        Format::Smem => scalar_modifiers(target),
        _ => memory_layout(inst, target).modifiers,
    }
}
