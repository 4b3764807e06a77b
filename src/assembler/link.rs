//! Fills in what needed later lines, and hands the sections to the object writer.

use super::directives::fits;
use super::file::{Assembler, DROPPED, MUTABLE, Pending, SECTIONS, TEXT, Use};
use super::symbols::Entry;
use crate::isa::{Cursor, Half, Value};
use crate::object::{Object, ObjectWriter, Reference, ReferenceKind, Symbol};
use crate::{Error, Result};

/// How many times a chain of `.set` may turn from later names to earlier ones and back.
const MAX_ROUNDS: usize = 64;

impl<'a> Assembler<'a> {
    /// The value of an expression that was put off, and a cursor just after it.
    fn evaluate(&mut self, pending: &Pending) -> Result<(Value, Cursor<'a>)> {
        let (section, offset) = pending.here;
        self.symbols.here = Value::Address { section, offset: offset.into(), half: None };
        let mut cursor = Cursor::new(self.text, pending.position);
        Ok((cursor.expression(&self.symbols)?, cursor))
    }

    /// Evaluates everything that was put off, but for kernels.
    pub fn resolve(&mut self) -> Result<()> {
        self.symbols.is_complete = true;
        let data = self.sections[usize::from(MUTABLE)].size;
        self.symbols.first_pointer = data.next_multiple_of(8) as i64;
        let all = std::mem::take(&mut self.pending).into_iter();
        let (sets, others): (Vec<_>, Vec<_>) = all.partition(|it| matches!(it.usage, Use::Set(_)));
        self.resolve_sets(sets)?;
        for pending in others {
            if matches!(pending.usage, Use::Kernel) {
                self.pending.push(pending);
                continue;
            }
            let (value, cursor) = self.evaluate(&pending)?;
            self.apply(&pending, value).map_err(|it| cursor.error_from(pending.position, it))?;
        }
        self.add_pointers()
    }

    /// Writes the global offset table.
    fn add_pointers(&mut self) -> Result<()> {
        let mut pointers: Vec<_> = self.symbols.pointers.take().into_iter().collect();
        pointers.sort_unstable_by_key(|&(_, number)| number);
        let data = &mut self.sections[usize::from(MUTABLE)];
        for ((section, addend), number) in pointers {
            if section == DROPPED {
                return Err(Error::new("`@gotpcrel32` names a label that is not loaded"));
            }
            let (offset, kind) = (self.symbols.first_pointer + 8 * number, ReferenceKind::Absolute);
            let symbol = section.into();
            data.references.push(Reference { offset: offset as u32, kind, symbol, addend });
            (data.size, data.align) = (offset as u64 + 8, data.align.max(8));
            data.bytes.resize(data.size as usize, 0);
        }
        Ok(())
    }

    fn resolve_sets(&mut self, mut sets: Vec<Pending>) -> Result<()> {
        for _ in 0..MAX_ROUNDS {
            let mut unknown = Vec::new();
            for pending in sets.into_iter().rev() {
                match (self.evaluate(&pending)?.0, &pending.usage) {
                    (Value::Unknown, _) => unknown.push(pending),
                    (value, Use::Set(name)) => {
                        self.entry(name).into_iter().for_each(|it| it.value = Some(value))
                    }
                    _ => {}
                }
            }
            sets = unknown;
        }
        let Some(first) = sets.first() else { return Ok(()) };
        let cursor = self.evaluate(first)?.1;
        Err(cursor.error_from(first.position, "this value depends on itself"))
    }

    fn entry(&mut self, name: &str) -> Option<&mut Entry> {
        self.symbols.entries.get_mut(name)
    }

    fn apply(&mut self, pending: &Pending, value: Value) -> Result<(), &'static str> {
        let (section, here) = pending.here;
        let (offset, bytes, number) = match (&pending.usage, value) {
            (Use::Branch, Value::Address { section: TEXT, offset, half: None })
                if offset % 4 == 0 =>
            {
                let distance = i16::try_from(offset / 4 - i64::from(here / 4) - 1);
                (here, 2, distance.map_err(|_| "a branch reaches 128 KiB at most")?.into())
            }
            (Use::Branch, Value::Number(number)) if fits(number, 2) => (here, 2, number),
            (Use::Branch, _) => return Err("expected a label in the code"),
            (&Use::Data { offset, bytes }, Value::Number(number)) if fits(number, bytes) => {
                (offset, bytes, number)
            }
            (Use::Data { .. }, Value::Number(_)) => return Err("this value does not fit"),
            (
                &Use::Data { offset, bytes },
                Value::Address { section: to, offset: addend, half },
            ) => {
                let kind = match (bytes, half) {
                    _ if to == DROPPED => {
                        return Err("this label is in a section that is not loaded");
                    }
                    (4, Some(Half::Low)) => ReferenceKind::RelativeLow,
                    (4, Some(Half::High)) => ReferenceKind::RelativeHigh,
                    (8, None) => ReferenceKind::Absolute,
                    _ => {
                        return Err(
                            "an address needs `.quad`, or 32 bits and `@rel32@lo` or `@rel32@hi`",
                        );
                    }
                };
                let reference = Reference { offset, kind, symbol: to.into(), addend };
                self.sections[usize::from(section)].references.push(reference);
                return Ok(());
            }
            (Use::Size(name), Value::Number(size @ 0..)) => {
                self.entry(name).into_iter().for_each(|entry| entry.size = Some(size as u64));
                return Ok(());
            }
            _ => return Err("expected a size"),
        };
        let stored = &mut self.sections[usize::from(section)].bytes[offset as usize..];
        stored[..bytes.into()].copy_from_slice(&number.to_le_bytes()[..bytes.into()]);
        Ok(())
    }

    /// The bytes of `.text`.
    pub fn into_code(mut self) -> Result<Vec<u8>> {
        let text = &mut self.sections[usize::from(TEXT)];
        if text.references.is_empty() && self.pending.is_empty() {
            return Ok(std::mem::take(&mut text.bytes));
        }
        let size = text.size;
        let object = Object::read(&self.link()?)?;
        Ok(object.bytes(object.text.start, size).unwrap_or_default().to_vec())
    }

    /// The symbols of the ELF file, by section and offset.
    fn listed_symbols(&self) -> Vec<(u8, u32, &str, &Entry)> {
        let entries = self.symbols.entries.iter();
        let listed = entries.filter_map(|(name, entry)| match entry.value? {
            Value::Address { section, offset, half: None } if section != DROPPED => {
                let is_variable = entry.is_label && section != TEXT && !name.starts_with(".L");
                let is_inside =
                    (0..=self.sections[usize::from(section)].size as i64).contains(&offset);
                ((entry.is_listed || is_variable) && is_inside).then_some((
                    section,
                    offset as u32,
                    &**name,
                    entry,
                ))
            }
            _ => None,
        });
        let mut listed: Vec<_> = listed.collect();
        listed.sort_unstable_by_key(|&(section, offset, name, _)| (section, offset, name));
        listed
    }

    pub fn link(self) -> Result<Vec<u8>> {
        let mut writer = ObjectWriter::default();
        for (contents, section) in self.sections.iter().zip(SECTIONS) {
            writer.append(section, contents.align, &contents.bytes)?;
            writer.append_zeros(section, contents.size - contents.bytes.len() as u64)?;
        }
        // A reference counts from some symbol of the section that it points into.
        let mut anchors = [None; SECTIONS.len()];
        let listed = self.listed_symbols();
        for (number, &(section, offset, name, entry)) in listed.iter().enumerate() {
            let next = listed.get(number + 1).filter(|next| next.0 == section);
            let end = next.map_or(self.sections[usize::from(section)].size, |next| next.1.into());
            let symbol = Symbol { number: number as u32, name, exported: entry.exported };
            let size = entry.size.unwrap_or(end - u64::from(offset));
            writer.define(symbol, SECTIONS[usize::from(section)], offset, size)?;
            anchors[usize::from(section)].get_or_insert((symbol.number, offset));
        }
        for (contents, section) in self.sections.iter().zip(SECTIONS) {
            for reference in &contents.references {
                let to = reference.symbol as usize;
                let spare = (listed.len() + to) as u32;
                if anchors[to].is_none() {
                    let name = [".Ltext", ".Lrodata", ".Ldata", ".Lbss"][to];
                    writer.define(
                        Symbol { number: spare, name, exported: false },
                        SECTIONS[to],
                        0,
                        0,
                    )?;
                }
                let (symbol, offset) = *anchors[to].get_or_insert((spare, 0));
                let addend = reference.addend.wrapping_sub(offset.into());
                writer.add_references(section, 0, &[Reference { symbol, addend, ..*reference }]);
            }
        }
        self.add_kernels(&listed, &mut writer)?;
        self.metadata.iter().for_each(|note| writer.set_metadata(note.clone()));
        writer.finish(&self.symbols.target, self.version)
    }

    fn add_kernels(
        &self,
        listed: &[(u8, u32, &str, &Entry)],
        writer: &mut ObjectWriter,
    ) -> Result<()> {
        let mut functions: rustc_hash::FxHashMap<&str, u32> =
            listed.iter().zip(0..).filter(|it| it.0.0 == TEXT).map(|(it, at)| (it.2, at)).collect();
        for &Pending { position, .. } in &self.pending {
            let mut cursor = Cursor::new(self.text, position);
            let name = cursor.symbol()?;
            let span = cursor.span_from(position);
            let missing = || {
                cursor
                    .error_from(position, "expected a label in `.text` that has no descriptor yet")
            };
            let number = functions.remove(&*name).ok_or_else(missing)?;
            let descriptor = self.descriptor(&mut cursor)?;
            writer
                .add_descriptor(number, &descriptor)
                .map_err(|error| cursor.blame(error, span))?;
        }
        Ok(())
    }
}
