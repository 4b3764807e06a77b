//! Lays a code object out as a shared library, as a linker would.
//!
//! An address is also an offset in the file. The sections come in this order, with the section
//! headers last, since loaders infer the file's size from them:
//!
//! | Segment | Sections |
//! |---|---|
//! | read | `.note`, `.rodata`, `.dynsym`, `.hash`, `.dynstr`, `.rela.dyn` |
//! | read, execute | `.text` |
//! | read, write | `.dynamic`, `.data`, `.bss` |
//! | not loaded | `.debug_*`, `.symtab`, `.strtab`, `.shstrtab` |

use ::object::write::elf::{
    Encoder, FileHeader, FileHeaderLayout, ProgramHeader, Rel, SectionHeader, Sym,
};
use ::object::{LittleEndian, elf};
use smallvec::SmallVec;

use super::lines::{self, Source};
use super::writer::{Definition, ENTRY_ALIGN};
use super::{ObjectWriter, ReferenceKind, Section, Version};
use crate::target::Features;
use crate::{Error, Result, Target};

pub(super) const NOTE_NAME: &[u8] = b"AMDGPU";
pub(super) const NT_AMDGPU_METADATA: elf::NoteType = elf::NoteType(32);
pub(super) const R_AMDGPU_RELATIVE64: elf::RelocationType = elf::RelocationType(13);
pub(super) const OS_ABI_AMDHSA: elf::OsAbi = elf::OsAbi(64);

const SEGMENTS: u32 = 5;
const SECTIONS: [Section; 5] =
    [Section::Descriptors, Section::ReadOnly, Section::Text, Section::Mutable, Section::Zeroed];
/// Sections that every object has, by their place in the table.
const DYNSYM: u32 = 3;
const DYNSTR: u32 = 5;

struct Linker<'a> {
    object: &'a ObjectWriter,
    encoder: Encoder<LittleEndian>,
    out: Vec<u8>,
    /// Without the null header that opens the table.
    headers: SmallVec<[SectionHeader; 16]>,
    section_names: SmallVec<[u8; 192]>,
    /// For each [`Section`], its address and its place in the section table.
    places: [(u64, u32); 5],
}

pub(super) fn link(
    object: &ObjectWriter,
    target: &Target,
    version: Version,
    source: Option<Source>,
) -> Result<Vec<u8>> {
    check_names(object)?;
    let stored: usize = object.sections.iter().map(|contents| contents.bytes.len()).sum();
    let mut linker = Linker {
        object,
        encoder: Encoder::new(LittleEndian, true, elf::EM_AMDGPU),
        out: Vec::with_capacity(stored + 4096 + 256 * object.definitions.len()),
        headers: SmallVec::new(),
        section_names: SmallVec::from_slice(&[0]),
        places: [(0, 0); 5],
    };
    let segments = linker.write_image(target)?;
    if let Some(source) = source {
        for (name, bytes) in lines::write(object, linker.address(Section::Text), source)? {
            let header = SectionHeader { sh_addralign: 1, ..progbits(elf::SectionFlags(0)) };
            linker.section(name, header, |linker| linker.out.extend_from_slice(&bytes));
        }
    }
    linker.write_tables(target, version, &segments)?;
    Ok(linker.out)
}

/// A loader refuses an object that exports a name twice.
fn check_names(object: &ObjectWriter) -> Result<()> {
    let mut names: SmallVec<[&str; 8]> = exported(object).map(|found| object.name(found)).collect();
    names.sort_unstable();
    match names.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::new(format!("two symbols are named `{}`", pair[0]))),
        None => Ok(()),
    }
}

fn exported(object: &ObjectWriter) -> impl Iterator<Item = &Definition> {
    object.definitions.iter().filter(|definition| definition.exported)
}

fn progbits(sh_flags: elf::SectionFlags) -> SectionHeader {
    SectionHeader { sh_type: elf::SHT_PROGBITS, sh_flags, ..SectionHeader::default() }
}

fn loaded(header: SectionHeader) -> SectionHeader {
    SectionHeader { sh_flags: header.sh_flags | elf::SHF_ALLOC, ..header }
}

fn segment(
    p_type: elf::ProgramType,
    p_flags: elf::ProgramFlags,
    bytes: std::ops::Range<u64>,
    p_align: u64,
) -> ProgramHeader {
    let (at, size) = (bytes.start, bytes.end - bytes.start);
    ProgramHeader {
        p_type,
        p_flags,
        p_offset: at,
        p_vaddr: at,
        p_paddr: at,
        p_filesz: size,
        p_memsz: size,
        p_align,
    }
}

/// The version that can name the target.
pub(super) fn version_for(target: &Target, asked: Version) -> Version {
    if target.has(Features::GENERIC) { Version::V6 } else { asked }
}

impl Linker<'_> {
    /// Writes all that is loaded, and gives the program headers.
    fn write_image(&mut self, target: &Target) -> Result<[ProgramHeader; SEGMENTS as usize]> {
        let (object, encoder) = (self.object, self.encoder);
        let contents = |section: Section| &object.sections[section as usize];
        let headers = encoder.file_header_size() + encoder.program_header_size() * SEGMENTS as u64;
        self.out.resize(headers as usize, 0);

        let header =
            SectionHeader { sh_type: elf::SHT_NOTE, sh_addralign: 4, ..Default::default() };
        let note = self.section(".note", loaded(header), |linker| linker.write_note(target));
        let sh_addralign = contents(Section::ReadOnly).align.max(64);
        let header = SectionHeader { sh_addralign, ..progbits(elf::SHF_ALLOC) };
        self.section(".rodata", header, |linker| {
            linker.place(Section::Descriptors);
            linker.place(Section::ReadOnly);
        });

        // The symbols and relocations hold addresses that are not known yet, so they wait.
        let symbols = exported(object).count() as u64 + 1;
        let header = encoder.dynsym_section_header(DYNSTR, 1);
        let dynsym = self.reserve(".dynsym", header, symbols * encoder.sym_size());
        let hash = self.section(".hash", encoder.hash_section_header(DYNSYM), Self::write_hash);
        let dynstr = self.section(".dynstr", encoder.dynstr_section_header(), Self::write_names);
        let references = object.sections.iter().flat_map(|contents| &contents.references);
        let pointers = references.filter(|found| found.kind == ReferenceKind::Absolute).count();
        // tinygrad's loader refuses this section, so it is left out when it would be empty.
        let rela = (pointers != 0).then(|| {
            let header =
                SectionHeader { sh_link: DYNSYM, ..encoder.relocation_section_header(true) };
            self.reserve(".rela.dyn", loaded(header), pointers as u64 * encoder.rel_size(true))
        });
        let read_only = 0..self.out.len() as u64;

        let align = contents(Section::Text).align.max(ENTRY_ALIGN.into());
        let flags = elf::SHF_ALLOC | elf::SHF_EXECINSTR;
        let header = SectionHeader { sh_addralign: align, ..progbits(flags) };
        let text = self.section(".text", header, |linker| linker.place(Section::Text));

        let mut tags = SmallVec::<[_; 10]>::from_slice(&[
            (elf::DT_SYMTAB, dynsym.start),
            (elf::DT_SYMENT, encoder.sym_size()),
            (elf::DT_STRTAB, dynstr.start),
            (elf::DT_STRSZ, dynstr.end - dynstr.start),
            (elf::DT_HASH, hash.start),
        ]);
        if let Some(rela) = &rela {
            tags.push((elf::DT_RELA, rela.start));
            tags.push((elf::DT_RELASZ, rela.end - rela.start));
            tags.push((elf::DT_RELAENT, encoder.rel_size(true)));
        }
        tags.push((elf::DT_NULL, 0));
        let dynamic = self.section(".dynamic", encoder.dynamic_section_header(DYNSTR), |linker| {
            // Only a 32-bit file can overflow.
            tags.iter().for_each(|&(tag, value)| _ = encoder.dynamic(&mut linker.out, tag, value));
        });
        let writable = self.write_variables(dynamic.start);

        self.overwrite(dynsym.start, |linker| linker.write_symbols(exported(object)));
        let relocations = self.resolve_references()?;
        if let Some(rela) = rela {
            self.overwrite(rela.start, |linker| linker.out.extend_from_slice(&relocations));
        }
        Ok([
            segment(elf::PT_LOAD, elf::PF_R, read_only, sh_addralign),
            segment(elf::PT_LOAD, elf::PF_R | elf::PF_X, text, align),
            writable,
            segment(elf::PT_DYNAMIC, elf::PF_R | elf::PF_W, dynamic, 8),
            segment(elf::PT_NOTE, elf::PF_R, note, 4),
        ])
    }

    /// Writes `.data` and `.bss`, and gives the segment that ends with them.
    fn write_variables(&mut self, start: u64) -> ProgramHeader {
        let mut zeros = 0;
        for (section, name, sh_type) in [
            (Section::Mutable, ".data", elf::SHT_PROGBITS),
            (Section::Zeroed, ".bss", elf::SHT_NOBITS),
        ] {
            let contents = &self.object.sections[section as usize];
            if contents.size == 0 {
                continue;
            }
            let flags = elf::SHF_ALLOC | elf::SHF_WRITE;
            let header = SectionHeader { sh_type, sh_addralign: contents.align, ..progbits(flags) };
            self.section(name, header, |linker| linker.place(section));
            if let (Section::Zeroed, Some(header)) = (section, self.headers.last_mut()) {
                (header.sh_size, zeros) = (contents.size, contents.size);
            }
        }
        let stored = segment(elf::PT_LOAD, elf::PF_R | elf::PF_W, start..self.out.len() as u64, 8);
        ProgramHeader { p_memsz: stored.p_memsz + zeros, ..stored }
    }

    /// Writes the symbol table, the section table and the headers at the front.
    fn write_tables(
        &mut self,
        target: &Target,
        version: Version,
        segments: &[ProgramHeader],
    ) -> Result<()> {
        let (object, encoder) = (self.object, self.encoder);
        let locals = || object.definitions.iter().filter(|definition| !definition.exported);
        let strtab = self.headers.len() as u32 + 2;
        let header = encoder.symtab_section_header(strtab, locals().count() as u32 + 1);
        self.section(".symtab", header, |linker| {
            linker.write_symbols(locals().chain(exported(object)));
        });
        self.section(".strtab", encoder.strtab_section_header(), Self::write_names);
        self.section(".shstrtab", encoder.strtab_section_header(), |linker| {
            linker.out.extend_from_slice(&linker.section_names);
        });

        self.align(8);
        let layout = FileHeaderLayout {
            e_phoff: encoder.file_header_size(),
            segment_num: SEGMENTS,
            e_shoff: self.out.len() as u64,
            section_num: self.headers.len() as u32 + 1,
            shstrtab_index: self.headers.len() as u32,
        };
        encoder.null_section_header(&mut self.out, &layout);
        self.headers.iter().for_each(|header| encoder.section_header(&mut self.out, header));

        let header = FileHeader {
            os_abi: OS_ABI_AMDHSA,
            abi_version: version_for(target, version) as u8 - 2,
            e_type: elf::ET_DYN,
            e_machine: elf::EM_AMDGPU,
            e_entry: 0,
            e_flags: elf::FileFlags(target.elf_flags()),
        };
        let written = self.overwrite(0, |linker| {
            let written = encoder.file_header(&mut linker.out, &header, &layout);
            segments.iter().for_each(|segment| encoder.program_header(&mut linker.out, segment));
            written
        });
        written.map_err(|error| Error::new(format!("cannot write the ELF header: {error}")))
    }

    fn write_note(&mut self, target: &Target) {
        let start = self.out.len();
        for word in [NOTE_NAME.len() as u32 + 1, 0, NT_AMDGPU_METADATA.0] {
            self.out.extend_from_slice(&word.to_le_bytes());
        }
        self.out.extend_from_slice(NOTE_NAME);
        self.align(4);
        let contents = self.out.len();
        self.object.write_note(target, &mut self.out);
        let size = (self.out.len() - contents) as u32;
        self.out[start + 4..start + 8].copy_from_slice(&size.to_le_bytes());
        self.align(4);
    }

    fn write_hash(&mut self) {
        let names = exported(self.object).map(|found| self.object.name(found));
        let hashes: SmallVec<[u32; 8]> = names.map(|name| elf::hash(name.as_bytes())).collect();
        let count = hashes.len() as u32 + 1;
        let hash = |index: u32| Some(hashes[index.checked_sub(1)? as usize]);
        self.encoder.hash_table(&mut self.out, count, count, hash);
    }

    fn write_names(&mut self) {
        self.out.extend_from_slice(self.object.names.as_bytes());
        self.out.push(0);
    }

    fn write_symbols<'a>(&mut self, definitions: impl Iterator<Item = &'a Definition>) {
        self.encoder.null_symbol(&mut self.out);
        for definition in definitions {
            let (address, index) = self.places[definition.section as usize];
            let is_code = definition.section == Section::Text;
            let (binding, visibility) = match definition.exported {
                true => (elf::STB_GLOBAL, elf::STV_PROTECTED),
                false => (elf::STB_LOCAL, elf::STV_DEFAULT),
            };
            let kind = if is_code { elf::STT_FUNC } else { elf::STT_OBJECT };
            let symbol = Sym {
                section: Some(index),
                st_name: definition.name.start as u32,
                st_info: elf::SymbolInfo::new(binding, kind),
                st_other: elf::SymbolOther(visibility.0),
                st_shndx: elf::SymbolSection::new(index),
                st_value: address + definition.offset,
                st_size: definition.size,
            };
            self.encoder.symbol(&mut self.out, &symbol);
        }
    }

    /// Fills in the relative references, and gives the relocations for the absolute ones.
    fn resolve_references(&mut self) -> Result<Vec<u8>> {
        let mut relocations = Vec::new();
        for section in SECTIONS {
            let contents = &self.object.sections[section as usize];
            for reference in &contents.references {
                let symbol = self.object.definition(reference.symbol)?;
                let to = (self.address(symbol.section) + symbol.offset) as i64;
                let to = to.wrapping_add(reference.addend);
                let at = self.address(section) + u64::from(reference.offset);
                let distance = to.wrapping_sub(at as i64).to_le_bytes();
                let bytes = match reference.kind {
                    ReferenceKind::RelativeLow => &distance[..4],
                    ReferenceKind::RelativeHigh => &distance[4..],
                    ReferenceKind::Relative => &distance,
                    ReferenceKind::Absolute => {
                        let r_type = R_AMDGPU_RELATIVE64;
                        let relocation = Rel { r_offset: at, r_sym: 0, r_type, r_addend: to };
                        self.encoder.relocation(&mut relocations, true, &relocation);
                        &[0; 8]
                    }
                };
                if reference.offset as usize + bytes.len() > contents.bytes.len() {
                    return Err(Error::new("a reference to a symbol lies outside its section"));
                }
                self.out[at as usize..][..bytes.len()].copy_from_slice(bytes);
            }
        }
        Ok(relocations)
    }

    /// Adds a section with what `write` appends, and gives its place in the file.
    fn section(
        &mut self,
        name: &str,
        mut header: SectionHeader,
        write: impl FnOnce(&mut Self),
    ) -> std::ops::Range<u64> {
        header.sh_name = self.section_names.len() as u32;
        self.section_names.extend_from_slice(name.as_bytes());
        self.section_names.push(0);
        self.align(header.sh_addralign);
        let start = self.out.len() as u64;
        write(self);
        let end = self.out.len() as u64;
        (header.sh_offset, header.sh_size) = (start, end - start);
        header.sh_addr = if header.sh_flags.0 & elf::SHF_ALLOC.0 != 0 { start } else { 0 };
        self.headers.push(header);
        start..end
    }

    fn reserve(&mut self, name: &str, header: SectionHeader, size: u64) -> std::ops::Range<u64> {
        self.section(name, header, |linker| linker.out.resize(linker.out.len() + size as usize, 0))
    }

    /// Moves what `write` appends back to `at`.
    fn overwrite<T>(&mut self, at: u64, write: impl FnOnce(&mut Self) -> T) -> T {
        let end = self.out.len();
        let result = write(self);
        self.out.copy_within(end.., at as usize);
        self.out.truncate(end);
        result
    }

    /// Copies the contents of `section` into the ELF section that is being written.
    fn place(&mut self, section: Section) {
        let contents = &self.object.sections[section as usize];
        self.align(contents.align);
        self.places[section as usize] = (self.out.len() as u64, self.headers.len() as u32 + 1);
        self.out.extend_from_slice(&contents.bytes);
    }

    fn address(&self, section: Section) -> u64 {
        self.places[section as usize].0
    }

    fn align(&mut self, align: u64) {
        self.out.resize(self.out.len().next_multiple_of(align.max(1) as usize), 0);
    }
}
