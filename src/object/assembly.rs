//! A code object as assembly text. The instructions are decoded from the finished bytes, so the
//! text cannot disagree with them.

use std::borrow::Cow;
use std::fmt::{self, Write};

use super::elf::version_for;
use super::writer::{Definition, ENTRY_ALIGN, text_padding};
use super::{
    KernelDescriptor, ObjectWriter, Reference, ReferenceKind, Section, Version, metadata_to_yaml,
};
use crate::isa::{self, Flags, Format};
use crate::target::{Features, Generation};
use crate::{Error, Result, Target};

impl From<fmt::Error> for Error {
    fn from(_: fmt::Error) -> Self {
        Self::new("a value could not be written as text")
    }
}

impl ObjectWriter {
    /// The whole object in LLVM's assembly syntax.
    pub fn assembly(&self, target: &Target, version: Version) -> Result<String> {
        let mut printer = Printer::new(self, target);
        let needs_true16 = printer.half_suffixes && target.generation() == Generation::Gfx12;
        let is_wide = target.has(Features::WAVE32) && target.wave_size() == 64;
        for (feature, is_needed) in [("real-true16", needs_true16), ("wavefrontsize64", is_wide)] {
            if is_needed {
                writeln!(printer.out, "; llvm-mc needs -mattr=+{feature}")?;
            }
        }
        writeln!(printer.out, "\t.amdgcn_target \"{}\"", target.full_id())?;
        let version = version_for(target, version) as u8;
        writeln!(printer.out, "\t.amdhsa_code_object_version {version}")?;
        printer.functions()?;
        printer.descriptors()?;
        printer.variables()?;
        let mut note = Vec::new();
        self.write_note(target, &mut note);
        let yaml = metadata_to_yaml(&note)?;
        write!(printer.out, "\n\t.amdgpu_metadata\n{yaml}\t.end_amdgpu_metadata\n")?;
        Ok(printer.out)
    }

    /// Only the functions' names, labels and instructions.
    pub fn listing(&self, target: &Target) -> Result<String> {
        let mut printer = Printer::new(self, target);
        for (number, function) in self.definitions_in(Section::Text).enumerate() {
            writeln!(printer.out, "{}:", self.spelling(function)?)?;
            printer.instructions(number, function)?;
        }
        Ok(printer.out)
    }

    /// A symbol as assembly text names it.
    fn spelling(&self, definition: &Definition) -> Result<Cow<'_, str>> {
        let name = self.name(definition);
        // Assemblers keep names with a leading dot for themselves, and have no escape for controls.
        if name.is_empty() || name.starts_with('.') || name.contains(char::is_control) {
            if definition.exported {
                return Err(Error::new(format!("assembly text cannot hold the name {name:?}")));
            }
            return Ok(format!("__unnamed.{}", definition.name.start).into());
        }
        Ok(quote_symbol(name))
    }

    /// The references that lie within a definition.
    fn references_in(&self, definition: &Definition) -> &[Reference] {
        let all = &self.sections[definition.section as usize].references;
        let before = |end| all.partition_point(|reference| u64::from(reference.offset) < end);
        &all[before(definition.offset)..before(definition.offset + definition.size)]
    }

    fn bytes_of(&self, definition: &Definition) -> &[u8] {
        let bytes = &self.sections[definition.section as usize].bytes;
        let range = definition.offset as usize..(definition.offset + definition.size) as usize;
        bytes.get(range).unwrap_or_default()
    }
}

/// A symbol's name, in quotes unless it can only be read as an identifier.
pub fn quote_symbol(name: &str) -> Cow<'_, str> {
    let is_identifier = name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.$".contains(&byte));
    if is_identifier && !isa::resembles_register(name) {
        return name.into();
    }
    format!("\"{}\"", name.replace('\\', "\\\\").replace('"', "\\\"")).into()
}

struct Printer<'a> {
    object: &'a ObjectWriter,
    target: &'a Target,
    half_suffixes: bool,
    out: String,
}

fn words_of(bytes: &[u8]) -> Vec<u32> {
    bytes.as_chunks().0.iter().map(|&word| u32::from_le_bytes(word)).collect()
}

impl<'a> Printer<'a> {
    fn new(object: &'a ObjectWriter, target: &'a Target) -> Self {
        // For gfx12, LLVM reads a file in which every half has a suffix, or by default none.
        let half_suffixes = target.generation() != Generation::Gfx12 || {
            let words = words_of(&object.sections[Section::Text as usize].bytes);
            let mut all = isa::decode_all(&words, target).filter_map(|(_, decoded)| decoded);
            all.any(|decoded| decoded.inst.needs_half_suffixes(target))
        };
        Self { object, target, half_suffixes, out: String::new() }
    }

    fn functions(&mut self) -> Result<()> {
        self.out.push_str("\n\t.text\n");
        for (number, function) in self.object.definitions_in(Section::Text).enumerate() {
            let align = if function.exported { ENTRY_ALIGN } else { 4 };
            self.open(function, "function", align.into())?;
            self.instructions(number, function)?;
            writeln!(self.out, "\t.size {}, {}\n", self.object.spelling(function)?, function.size)?;
        }
        if let Some((word, align, length)) = text_padding(self.target) {
            writeln!(self.out, "\t.p2alignl {}, {word:#x}", align.ilog2())?;
            writeln!(self.out, "\t.fill {}, 4, {word:#x}", length / 4)?;
        }
        Ok(())
    }

    fn open(&mut self, definition: &Definition, kind: &str, align: u64) -> Result<()> {
        let name = self.object.spelling(definition)?;
        if definition.exported {
            writeln!(self.out, "\t.globl {name}\n\t.protected {name}")?;
        }
        Ok(writeln!(self.out, "\t.p2align {}\n\t.type {name},@{kind}\n{name}:", align.ilog2())?)
    }

    fn instructions(&mut self, number: usize, function: &Definition) -> Result<()> {
        let words = words_of(self.object.bytes_of(function));
        // Each instruction, with where it starts and where it may jump to.
        let mut insts = Vec::new();
        let mut at = 0;
        while at < words.len() {
            let mut decoded = isa::decode(&words[at..], self.target)?;
            let widths = &self.object.address_widths;
            let offset = function.offset as u32 + 4 * at as u32;
            if let Ok(found) = widths.binary_search_by_key(&offset, |width| width.0) {
                decoded.inst.sources_mut()[0].dwords = widths[found].1;
            }
            let (op, next) = (decoded.inst.op, at + decoded.dwords);
            let jumps = op.has(Flags::BRANCH) && op.format() == Format::Sopp;
            let to = jumps.then(|| next.wrapping_add_signed((decoded.inst.imm as i16).into()));
            insts.push((at, decoded, to));
            at = next;
        }
        let mut labels: Vec<usize> = insts.iter().filter_map(|&(_, _, to)| to).collect();
        labels.sort_unstable();
        labels.dedup();
        let label = |at| labels.binary_search(&at).ok().map(|index| format!(".L{number}_{index}"));
        let mut references = self.object.references_in(function).iter().peekable();
        for (at, decoded, to) in insts {
            if let Some(label) = label(at) {
                writeln!(self.out, "{label}:")?;
            }
            let end = function.offset + 4 * (at + decoded.dwords) as u64;
            let text = decoded.display(self.target).with_half_suffixes(self.half_suffixes);
            if let Some(label) = to.and_then(label) {
                writeln!(self.out, "\t{}", text.with_label(&label))?;
            } else if let Some(found) = references.next_if(|next| u64::from(next.offset) < end) {
                let expression = self.expression(found)?;
                writeln!(self.out, "\t{}", text.with_literal(&expression))?;
            } else {
                writeln!(self.out, "\t{text}")?;
            }
        }
        Ok(())
    }

    fn expression(&self, reference: &Reference) -> Result<String> {
        let name = self.object.spelling(self.object.definition(reference.symbol)?)?;
        let suffix = match reference.kind {
            ReferenceKind::RelativeLow => "@rel32@lo",
            ReferenceKind::RelativeHigh => "@rel32@hi",
            ReferenceKind::Relative => "@rel64",
            ReferenceKind::Absolute => "",
        };
        Ok(format!("{name}{suffix}{:+}", reference.addend))
    }

    fn descriptors(&mut self) -> Result<()> {
        for definition in self.object.definitions_in(Section::Descriptors) {
            let bytes = self.object.bytes_of(definition).first_chunk();
            let (Some(bytes), [entry]) = (bytes, self.object.references_in(definition)) else {
                continue;
            };
            let name = self.object.spelling(self.object.definition(entry.symbol)?)?;
            writeln!(self.out, "\n\t.section .rodata\n\t.p2align 6\n\t.amdhsa_kernel {name}")?;
            KernelDescriptor::from_bytes(bytes).write_directives(self.target, &mut self.out)?;
            self.out.push_str("\t.end_amdhsa_kernel\n");
        }
        Ok(())
    }

    fn variables(&mut self) -> Result<()> {
        let sections =
            [(Section::ReadOnly, "rodata"), (Section::Mutable, "data"), (Section::Zeroed, "bss")];
        for (section, name) in sections {
            for variable in self.object.definitions_in(section) {
                writeln!(self.out, "\n\t.section .{name}")?;
                self.open(variable, "object", variable.align.into())?;
                self.contents(variable)?;
                writeln!(
                    self.out,
                    "\t.size {}, {}",
                    self.object.spelling(variable)?,
                    variable.size
                )?;
            }
        }
        Ok(())
    }

    fn contents(&mut self, variable: &Definition) -> Result<()> {
        let bytes = self.object.bytes_of(variable);
        let mut done = 0;
        for pointer in self.object.references_in(variable) {
            let at = (u64::from(pointer.offset) - variable.offset) as usize;
            self.bytes(bytes.get(done..at).unwrap_or_default())?;
            let expression = self.expression(pointer)?;
            writeln!(self.out, "\t.quad {expression}")?;
            done = at + 8;
        }
        let rest = bytes.get(done..).unwrap_or_default();
        let stored = rest.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        self.bytes(&rest[..stored])?;
        let zeros = variable.size.max(1).saturating_sub((done + stored) as u64);
        if zeros != 0 {
            writeln!(self.out, "\t.zero {zeros}")?;
        }
        Ok(())
    }

    fn bytes(&mut self, bytes: &[u8]) -> fmt::Result {
        for line in bytes.chunks(16) {
            for (index, byte) in line.iter().enumerate() {
                write!(self.out, "{}{byte:#04x}", if index == 0 { "\t.byte " } else { ", " })?;
            }
            self.out.push('\n');
        }
        Ok(())
    }
}
