//! Collects code, data and kernels, to be linked into one code object.

use std::ops::Range;

use rmp::encode::ByteBuf;

use super::directives::max_prefetch_size;
use super::{DescriptorField, KernelDescriptor, KernelInfo, SourceLine, elf, metadata};
use crate::target::{Features, Generation};
use crate::{Error, Result, Target};

/// The version of the code object format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Version {
    /// The older of the two, which more runtimes load. Generic targets get version 6 anyway.
    #[default]
    V5 = 5,
    /// Adds generic targets.
    V6 = 6,
}

/// A part of the loaded image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Section {
    /// Kernel descriptors. They open `.rodata`, where tinygrad's loader looks for one.
    Descriptors,
    /// The rest of `.rodata`.
    ReadOnly,
    /// `.text`.
    Text,
    /// `.data`.
    Mutable,
    /// `.bss`, which takes no room in the file.
    Zeroed,
}

/// How a [`Reference`] is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReferenceKind {
    /// The low half of the distance from the reference to the symbol, plus the addend.
    RelativeLow,
    /// The high half of that.
    RelativeHigh,
    /// All 64 bits of that.
    Relative,
    /// The 64-bit address plus the addend, which the loader fills in.
    Absolute,
}

/// Bytes that depend on where a symbol lies.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// Where the bytes start in their function, variable or section.
    pub offset: u32,
    /// What goes there.
    pub kind: ReferenceKind,
    /// The caller's number for the symbol.
    pub symbol: u32,
    /// Added to the symbol's address.
    pub addend: i64,
}

/// The finished machine code of one function.
#[derive(Clone, Debug, Default)]
pub struct FunctionCode {
    /// The instructions.
    pub bytes: Vec<u8>,
    /// Its uses of symbols, by rising offset.
    pub references: Vec<Reference>,
    /// The offsets at which `Inst::location` changes, with its new value; empty unless asked for.
    pub locations: Vec<(u32, u32)>,
    /// The offset of each image instruction and the registers in its address, which the bytes do
    /// not tell before gfx10.
    pub address_widths: Vec<(u32, u8)>,
}

/// A symbol as the caller names it.
#[derive(Clone, Copy, Debug)]
pub struct Symbol<'a> {
    /// What references call it. Numbers index a table, so they should be dense.
    pub number: u32,
    /// What the ELF file calls it.
    pub name: &'a str,
    /// Whether a runtime can look it up.
    pub exported: bool,
}

/// A global variable.
#[derive(Clone, Copy, Debug, Default)]
pub struct Variable<'a> {
    /// Its size in bytes.
    pub size: u64,
    /// A power of two.
    pub align: u32,
    /// Whether anything may write to it.
    pub mutable: bool,
    /// Its first bytes; the rest are zero.
    pub initializer: &'a [u8],
    /// The pointers in its initial value, by rising offset.
    pub references: &'a [Reference],
}

/// A symbol and its place.
#[derive(Clone, Debug)]
pub(super) struct Definition {
    /// Its part of [`ObjectWriter::names`].
    pub name: Range<usize>,
    pub section: Section,
    pub offset: u64,
    pub size: u64,
    pub align: u32,
    pub exported: bool,
}

/// What a section holds so far.
#[derive(Clone, Debug, Default)]
pub(super) struct Contents {
    /// Empty for [`Section::Zeroed`].
    pub bytes: Vec<u8>,
    pub size: u64,
    pub align: u64,
    pub references: Vec<Reference>,
}

/// The most bytes in a section: pc-relative addends and section offsets have 32 bits.
const MAX_SECTION_SIZE: u64 = 1 << 31;
const MAX_ALIGN: u32 = 1 << 16;
/// The alignment of a kernel's first instruction.
pub(super) const ENTRY_ALIGN: u32 = 256;
const UNDEFINED: u32 = u32::MAX;

/// Builds code objects, one after another, in memory that it keeps.
#[derive(Clone, Debug, Default)]
pub struct ObjectWriter {
    pub(super) sections: [Contents; 5],
    pub(super) definitions: Vec<Definition>,
    /// For each of the caller's numbers, an index into `definitions`.
    numbered: Vec<u32>,
    /// Every symbol's name, each after a zero byte.
    pub(super) names: String,
    /// The entries of `amdhsa.kernels`.
    kernels: ByteBuf,
    kernel_count: u32,
    /// The whole note, if the caller has given one.
    note: Option<Vec<u8>>,
    /// As [`FunctionCode::locations`], with offsets into the text section.
    pub(super) locations: Vec<(u32, u32)>,
    /// Likewise [`FunctionCode::address_widths`].
    pub(super) address_widths: Vec<(u32, u8)>,
}

impl ObjectWriter {
    /// Starts another object.
    pub fn clear(&mut self) {
        for contents in &mut self.sections {
            contents.bytes.clear();
            contents.references.clear();
            (contents.size, contents.align) = (0, 0);
        }
        self.definitions.clear();
        self.numbered.clear();
        self.names.clear();
        self.kernels.as_mut_vec().clear();
        self.kernel_count = 0;
        self.note = None;
        self.locations.clear();
        self.address_widths.clear();
    }

    /// Adds the code of a kernel or a plain function. A kernel's symbol must be exported.
    pub fn add_function(&mut self, symbol: Symbol, code: &FunctionCode) -> Result<()> {
        let align = if symbol.exported { ENTRY_ALIGN } else { 4 };
        let start = self.append(Section::Text, align, &code.bytes)?;
        self.add_references(Section::Text, start, &code.references);
        self.locations.extend(code.locations.iter().map(|&(at, location)| (start + at, location)));
        let widths = code.address_widths.iter().map(|&(at, dwords)| (start + at, dwords));
        self.address_widths.extend(widths);
        self.define(symbol, Section::Text, start, code.bytes.len() as u64)
    }

    /// Adds the descriptor and metadata that make a kernel of a function that was added before.
    pub fn add_kernel(&mut self, target: &Target, symbol: u32, kernel: &KernelInfo) -> Result<()> {
        let mut descriptor =
            KernelDescriptor::new(target, &kernel.resources, kernel.inputs, kernel.modes);
        descriptor.set(DescriptorField::KERNARG_BYTES, kernel.kernarg_size);
        if target.generation() >= Generation::Gfx11 {
            let lines = self.definition(symbol)?.size.div_ceil(128) as u32;
            descriptor.set(DescriptorField::PREFETCH_SIZE, lines.min(max_prefetch_size(target)));
        }
        let name = self.define_descriptor(symbol, &descriptor)?;
        metadata::write_kernel(&mut self.kernels, target, &self.names[name], kernel);
        self.kernel_count += 1;
        Ok(())
    }

    /// Adds a global variable.
    pub fn add_variable(&mut self, symbol: Symbol, variable: &Variable) -> Result<()> {
        let is_zero = || variable.initializer.iter().all(|&byte| byte == 0);
        let (section, bytes) = match variable.mutable {
            true if variable.references.is_empty() && is_zero() => (Section::Zeroed, &[][..]),
            true => (Section::Mutable, variable.initializer),
            false => (Section::ReadOnly, variable.initializer),
        };
        let start = self.append(section, variable.align, bytes)?;
        // An empty variable still needs an address of its own, inside a segment.
        self.append_zeros(section, variable.size.max(1).saturating_sub(bytes.len() as u64))?;
        self.add_references(section, start, variable.references);
        self.define(symbol, section, start, variable.size)?;
        self.definitions.last_mut().into_iter().for_each(|last| last.align = variable.align.max(1));
        Ok(())
    }

    /// Adds bytes to a section, and says where they start. Of [`Section::Zeroed`], only the size
    /// grows.
    pub fn append(&mut self, section: Section, align: u32, bytes: &[u8]) -> Result<u32> {
        if align > MAX_ALIGN || !align.max(1).is_power_of_two() {
            let message = format!("alignment {align} is not a power of two up to {MAX_ALIGN}");
            return Err(Error::new(message));
        }
        let contents = &mut self.sections[section as usize];
        contents.align = contents.align.max(align.into());
        let (end, start) = (contents.size, contents.size.next_multiple_of(align.max(1).into()));
        self.append_zeros(section, start - end + bytes.len() as u64)?;
        let stored = &mut self.sections[section as usize].bytes;
        if section == Section::Text {
            fill(&mut stored[end as usize..start as usize], S_NOP);
        }
        if section != Section::Zeroed {
            stored[start as usize..].copy_from_slice(bytes);
        }
        Ok(start as u32)
    }

    /// Adds zeros to a section.
    pub fn append_zeros(&mut self, section: Section, count: u64) -> Result<()> {
        let contents = &mut self.sections[section as usize];
        if count > MAX_SECTION_SIZE - contents.size {
            return Err(Error::new("a section of the code object would exceed 2 GiB"));
        }
        contents.size += count;
        if section != Section::Zeroed {
            contents.bytes.resize(contents.size as usize, 0);
        }
        Ok(())
    }

    /// Records references whose offsets count from `start` in a section.
    pub fn add_references(&mut self, section: Section, start: u32, references: &[Reference]) {
        let moved = |r: &Reference| Reference { offset: start.saturating_add(r.offset), ..*r };
        self.sections[section as usize].references.extend(references.iter().map(moved));
    }

    /// Names a place in a section. In the text section it is a function, elsewhere an object.
    pub fn define(&mut self, symbol: Symbol, section: Section, at: u32, size: u64) -> Result<()> {
        if symbol.name.contains('\0') {
            return Err(Error::new(format!("the name {:?} holds a zero byte", symbol.name)));
        }
        let number = symbol.number as usize;
        if self.numbered.len() <= number {
            self.numbered.resize(number + 1, UNDEFINED);
        }
        self.numbered[number] = self.definitions.len() as u32;
        self.names.push('\0');
        let name = self.names.len()..self.names.len() + symbol.name.len();
        self.names.push_str(symbol.name);
        let (offset, exported) = (at.into(), symbol.exported);
        self.definitions.push(Definition { name, section, offset, size, align: 1, exported });
        Ok(())
    }

    /// Adds a descriptor, named `NAME.kd`, for a function that is already defined.
    pub fn add_descriptor(&mut self, symbol: u32, descriptor: &KernelDescriptor) -> Result<()> {
        self.define_descriptor(symbol, descriptor).map(drop)
    }

    fn define_descriptor(&mut self, symbol: u32, kd: &KernelDescriptor) -> Result<Range<usize>> {
        let entry = self.definition(symbol)?.clone();
        if entry.section != Section::Text || entry.offset % u64::from(ENTRY_ALIGN) != 0 {
            let error = Error::new(format!("a kernel must start at a multiple of {ENTRY_ALIGN}"));
            return Err(error.in_function(self.name(&entry)));
        }
        let (section, size) = (Section::Descriptors, KernelDescriptor::SIZE as u64);
        let start = self.append(section, size as u32, &kd.to_bytes())?;
        let offset = KernelDescriptor::ENTRY_FIELD;
        let kind = ReferenceKind::Relative;
        let reference = Reference { offset, kind, symbol, addend: offset.into() };
        self.add_references(section, start, &[reference]);
        self.names.push('\0');
        let first = self.names.len();
        self.names.extend_from_within(entry.name);
        self.names.push_str(".kd");
        let (name, offset) = (first..self.names.len(), start.into());
        self.definitions.push(Definition { name, section, offset, size, align: 1, exported: true });
        Ok(first..self.names.len())
    }

    /// Gives the whole MessagePack note, in place of the one that [`Self::add_kernel`] builds.
    pub fn set_metadata(&mut self, note: Vec<u8>) {
        self.note = Some(note);
    }

    /// Adds the padding that keeps instruction prefetch inside the image, after the last function.
    pub fn pad_text(&mut self, target: &Target) -> Result<()> {
        let Some((word, align, length)) = text_padding(target) else { return Ok(()) };
        let end = self.sections[Section::Text as usize].size;
        self.append_zeros(Section::Text, end.next_multiple_of(align) - end + length)?;
        fill(&mut self.sections[Section::Text as usize].bytes[end as usize..], word);
        Ok(())
    }

    /// Links what was added into an ELF file.
    pub fn finish(&self, target: &Target, version: Version) -> Result<Vec<u8>> {
        elf::link(self, target, version, None)
    }

    /// The same with a DWARF line table; `source` says what each `Inst::location` stands for.
    pub fn finish_with_lines<'a>(
        &self,
        target: &Target,
        version: Version,
        source: impl Fn(u32) -> Option<SourceLine<'a>>,
    ) -> Result<Vec<u8>> {
        elf::link(self, target, version, Some(&source))
    }

    /// Appends the metadata note's contents.
    pub(super) fn write_note(&self, target: &Target, out: &mut Vec<u8>) {
        if let Some(note) = &self.note {
            return out.extend_from_slice(note);
        }
        let mut buffer = ByteBuf::from_vec(std::mem::take(out));
        metadata::write_head(&mut buffer, target, self.kernel_count);
        *out = buffer.into_vec();
        out.extend_from_slice(self.kernels.as_slice());
    }

    pub(super) fn definition(&self, symbol: u32) -> Result<&Definition> {
        let index = self.numbered.get(symbol as usize);
        let found = index.and_then(|&index| self.definitions.get(index as usize));
        found.ok_or_else(|| Error::new(format!("symbol {symbol} is used but not defined")))
    }

    pub(super) fn definitions_in(&self, section: Section) -> impl Iterator<Item = &Definition> {
        self.definitions.iter().filter(move |definition| definition.section == section)
    }

    pub(super) fn name(&self, definition: &Definition) -> &str {
        &self.names[definition.name.clone()]
    }
}

const S_NOP: u32 = 0xbf80_0000;
const S_CODE_END: u32 = 0xbf9f_0000;

/// The word that pads the end of the code, the alignment that it fills to, and the bytes after.
pub(super) fn text_padding(target: &Target) -> Option<(u32, u64, u64)> {
    match target.generation() {
        Generation::Gfx11 | Generation::Gfx12 => Some((S_CODE_END, 128, 384)),
        Generation::Gfx10 => Some((S_CODE_END, 64, 192)),
        _ => target.has(Features::UNIFIED_AGPRS).then_some((S_NOP, 64, 1024)),
    }
}

/// Fills the whole words at the end of `bytes`.
fn fill(bytes: &mut [u8], word: u32) {
    bytes.as_rchunks_mut().1.fill(word.to_le_bytes());
}
