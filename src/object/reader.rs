//! Reads linked code objects, from this compiler or any other.

use std::ops::Range;

use ::object::read::elf::{FileHeader, ProgramHeader, Rela, SectionHeader, SectionTable, Sym};
use ::object::{LittleEndian as LE, SymbolIndex, elf};
use rustc_hash::FxHashMap;

use super::elf::{NOTE_NAME, NT_AMDGPU_METADATA, OS_ABI_AMDHSA, R_AMDGPU_RELATIVE64};
use super::{KernelDescriptor, KernelMetadata, SourceLine, lines, metadata};

use crate::{Error, Result, Target};

type Header = elf::FileHeader64<LE>;
type Sections<'a> = SectionTable<'a, Header>;

/// The largest image that is loaded.
const MAX_IMAGE_SIZE: u64 = 1 << 32;

/// A code object that has been read. Addresses count from the start of its image.
#[derive(Clone, Debug)]
pub struct Object {
    /// The processor and its settings. Each kernel has a wave size of its own.
    pub target: Target,
    /// The version of the code object format.
    pub version: u32,
    /// The kernels, by the rising address of their descriptors.
    pub kernels: Vec<Kernel>,
    /// The functions, variables and descriptors, by rising address.
    pub symbols: Vec<LoadedSymbol>,
    /// What the loader must patch, by rising address.
    pub relocations: Vec<Relocation>,
    /// The segments: where each lies, and whether it may be written.
    pub segments: Vec<(Range<u64>, bool)>,
    /// Where `.text` lies.
    pub text: Range<u64>,
    /// The MessagePack note; empty if there is none.
    pub metadata: Vec<u8>,
    /// For each segment, its bytes in the file.
    stored: Vec<Range<usize>>,
    file: Vec<u8>,
}

/// A kernel of an [`Object`].
#[derive(Clone, Debug)]
pub struct Kernel {
    /// Its descriptor's symbol, without `.kd`.
    pub name: String,
    /// The object's target with this kernel's wave size.
    pub target: Target,
    /// Where its descriptor lies.
    pub descriptor_address: u64,
    /// Where its first instruction lies.
    pub entry: u64,
    /// Its descriptor.
    pub descriptor: KernelDescriptor,
    /// What the metadata says of it, if anything.
    pub metadata: Option<KernelMetadata>,
}

/// A named part of an [`Object`].
#[derive(Clone, Debug)]
pub struct LoadedSymbol {
    /// Its name.
    pub name: String,
    /// Where it lies.
    pub address: u64,
    /// Its size in bytes.
    pub size: u64,
    /// Whether it is code.
    pub is_function: bool,
    /// Whether a runtime can look it up.
    pub exported: bool,
}

/// Bytes of the image that hold an address, and so depend on where it is loaded.
#[derive(Clone, Debug)]
pub struct Relocation {
    /// Where the bytes go.
    pub at: u64,
    /// The address that they hold.
    pub to: u64,
    /// Which of its eight bytes are stored.
    pub bytes: Range<usize>,
}

fn malformed(cause: impl std::fmt::Display) -> Error {
    Error::new(format!("the code object is malformed: {cause}"))
}

impl Object {
    /// Reads a code object.
    pub fn read(file: &[u8]) -> Result<Self> {
        let header =
            Header::parse(file).ok().filter(|header| header.e_machine(LE) == elf::EM_AMDGPU);
        let header = header.ok_or_else(|| Error::new("the file is not an AMDGPU code object"))?;
        if header.e_type(LE) != elf::ET_DYN {
            let error = Error::new("the code object is not linked");
            return Err(error.with_help("link it with `ld.lld -shared`"));
        }
        let version = u32::from(header.e_ident.abi_version) + 2;
        if header.e_ident.os_abi != OS_ABI_AMDHSA || !(4..=6).contains(&version) {
            return Err(Error::new("only HSA code objects of versions 4 to 6 can be read"));
        }
        let mut object = Self {
            target: Target::from_elf_flags(header.e_flags(LE).0)?,
            version,
            kernels: Vec::new(),
            symbols: Vec::new(),
            relocations: Vec::new(),
            segments: Vec::new(),
            text: 0..0,
            metadata: Vec::new(),
            stored: Vec::new(),
            file: file.to_vec(),
        };
        let sections = header.sections(LE, file).map_err(malformed)?;
        object.read_segments(header, file)?;
        object.read_symbols(&sections, file)?;
        object.read_relocations(&sections, file)?;
        object.relocations.sort_by_key(|relocation| relocation.at);
        object.read_note(&sections, file).map_err(malformed)?;
        object.read_kernels()?;
        if let Some((_, text)) = sections.section_by_name(LE, b".text") {
            object.text = text.sh_addr(LE)..text.sh_addr(LE).saturating_add(text.sh_size(LE));
        }
        Ok(object)
    }

    /// The kernel of that name.
    pub fn kernel(&self, name: &str) -> Option<&Kernel> {
        self.kernels.iter().find(|kernel| kernel.name == name)
    }

    /// The size of the loaded image.
    pub fn image_size(&self) -> u64 {
        self.segments.last().map_or(0, |(range, _)| range.end)
    }

    /// The image as it is once loaded at `base`.
    pub fn load(&self, base: u64) -> Vec<u8> {
        let mut image = vec![0; self.image_size() as usize];
        self.load_into(&mut image, base);
        image
    }

    /// Fills in a zeroed image. It leaves the zeros alone, so large ones take no real memory.
    pub(crate) fn load_into(&self, image: &mut [u8], base: u64) {
        for ((range, _), stored) in self.segments.iter().zip(&self.stored) {
            image[range.start as usize..][..stored.len()]
                .copy_from_slice(&self.file[stored.clone()]);
        }
        for Relocation { at, to, bytes } in &self.relocations {
            let address = base.wrapping_add(*to).to_le_bytes();
            image[*at as usize..][..bytes.len()].copy_from_slice(&address[bytes.clone()]);
        }
    }

    /// The bytes at an address before relocation, if the file holds them all.
    pub fn bytes(&self, address: u64, size: u64) -> Option<&[u8]> {
        let index = self.segments.partition_point(|(range, _)| range.start <= address);
        let index = index.checked_sub(1)?;
        let start = usize::try_from(address - self.segments[index].0.start).ok()?;
        self.file[self.stored[index].clone()].get(start..)?.get(..usize::try_from(size).ok()?)
    }

    /// The function that holds an address.
    pub fn function_at(&self, address: u64) -> Option<&LoadedSymbol> {
        let before = &self.symbols[..self.symbols.partition_point(|s| s.address <= address)];
        before.iter().rfind(|symbol| symbol.is_function && address - symbol.address < symbol.size)
    }

    /// The source line of the instruction at an address, if there is a line table that has one.
    pub fn source_line(&self, address: u64) -> Option<SourceLine<'static>> {
        let file = &self.file[..];
        let sections = Header::parse(file).ok()?.sections(LE, file).ok()?;
        let section = |name: &str| {
            let found = sections.section_by_name(LE, name.as_bytes());
            found.and_then(|(_, header)| header.data(LE, file).ok()).unwrap_or_default()
        };
        lines::find(section, address).ok()?
    }

    fn read_segments(&mut self, header: &Header, file: &[u8]) -> Result<()> {
        let segments = header.program_headers(LE, file).map_err(malformed)?;
        for segment in segments.iter().filter(|segment| segment.p_type(LE) == elf::PT_LOAD) {
            let (start, size) = (segment.p_vaddr(LE), segment.p_memsz(LE));
            let data = segment.data(LE, file).map_err(|()| malformed("a segment is cut short"))?;
            if start < self.image_size() || data.len() as u64 > size {
                return Err(malformed("its segments overlap"));
            }
            if start.saturating_add(size) > MAX_IMAGE_SIZE {
                return Err(Error::new("the code object's image exceeds 4 GiB"));
            }
            let offset = if data.is_empty() { 0 } else { segment.p_offset(LE) as usize };
            self.stored.push(offset..offset + data.len());
            self.segments.push((start..start + size, segment.p_flags(LE).0 & elf::PF_W.0 != 0));
        }
        Ok(())
    }

    fn read_symbols(&mut self, sections: &Sections, file: &[u8]) -> Result<()> {
        let mut table = sections.symbols(LE, file, elf::SHT_SYMTAB).map_err(malformed)?;
        if table.is_empty() {
            table = sections.symbols(LE, file, elf::SHT_DYNSYM).map_err(malformed)?;
        }
        for symbol in table.iter().filter(|symbol| !symbol.is_undefined(LE)) {
            let is_function = symbol.st_type() == elf::STT_FUNC;
            if is_function || symbol.st_type() == elf::STT_OBJECT {
                let name = table.symbol_name(LE, symbol).map_err(malformed)?;
                self.symbols.push(LoadedSymbol {
                    name: String::from_utf8_lossy(name).into_owned(),
                    address: symbol.st_value(LE),
                    size: symbol.st_size(LE),
                    is_function,
                    exported: !symbol.is_local(),
                });
            }
        }
        self.symbols.sort_by_key(|symbol| symbol.address);
        Ok(())
    }

    fn read_relocations(&mut self, sections: &Sections, file: &[u8]) -> Result<()> {
        for section in sections.iter().filter(|section| section.sh_info(LE) == 0) {
            let Some((entries, link)) = section.rela(LE, file).map_err(malformed)? else {
                continue;
            };
            let table = sections.symbol_table_by_index(LE, file, link).map_err(malformed)?;
            for entry in entries {
                let kind = entry.r_type(LE, false);
                let bytes = match kind.0 {
                    // R_AMDGPU_ABS32_LO and R_AMDGPU_ABS32, R_AMDGPU_ABS32_HI, R_AMDGPU_ABS64.
                    1 | 6 => 0..4,
                    2 => 4..8,
                    3 => 0..8,
                    _ if kind == R_AMDGPU_RELATIVE64 => 0..8,
                    other => {
                        return Err(malformed(format!("no loader applies relocation {other}")));
                    }
                };
                let mut to = entry.r_addend(LE) as u64;
                if kind != R_AMDGPU_RELATIVE64 {
                    let index = SymbolIndex(entry.r_sym(LE, false) as usize);
                    let symbol = table.symbol(index).map_err(malformed)?;
                    if symbol.is_undefined(LE) {
                        let name = table.symbol_name(LE, symbol).map_err(malformed)?.escape_ascii();
                        return Err(Error::new(format!(
                            "the code object does not define `{name}`"
                        )));
                    }
                    to = to.wrapping_add(symbol.st_value(LE));
                }
                let at = entry.r_offset(LE);
                if at.saturating_add(bytes.len() as u64) > self.image_size() {
                    return Err(malformed("a relocation lies outside the image"));
                }
                self.relocations.push(Relocation { at, to, bytes });
            }
        }
        Ok(())
    }

    fn read_note(&mut self, sections: &Sections, file: &[u8]) -> ::object::Result<()> {
        for section in sections.iter() {
            let Some(mut notes) = section.notes(LE, file)? else { continue };
            while let Some(note) = notes.next()? {
                if note.name() == NOTE_NAME && note.n_type(LE) == NT_AMDGPU_METADATA {
                    self.metadata = note.desc().to_vec();
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    fn read_kernels(&mut self) -> Result<()> {
        let mut described = FxHashMap::default();
        if !self.metadata.is_empty() {
            let kernels = metadata::read_kernels(&self.metadata)?.into_iter();
            described.extend(kernels.map(|kernel| (kernel.symbol.clone(), kernel)));
        }
        for symbol in self.symbols.iter().filter(|symbol| symbol.exported && !symbol.is_function) {
            let Some(name) = symbol.name.strip_suffix(".kd") else { continue };
            let fault = |cause| malformed(cause).in_function(name);
            let bytes = self.bytes(symbol.address, KernelDescriptor::SIZE as u64);
            let bytes = bytes.and_then(|bytes| bytes.try_into().ok());
            let descriptor = bytes.map(KernelDescriptor::from_bytes);
            let descriptor = descriptor.ok_or_else(|| fault("the descriptor is not loaded"))?;
            let entry = symbol.address.wrapping_add_signed(descriptor.entry_offset());
            self.bytes(entry, 4).ok_or_else(|| fault("the entry point is not loaded"))?;
            self.kernels.push(Kernel {
                name: name.to_owned(),
                target: self.target.with_wave_size(descriptor.wave_size())?,
                descriptor_address: symbol.address,
                entry,
                descriptor,
                metadata: described.remove(&symbol.name),
            });
        }
        Ok(())
    }
}
