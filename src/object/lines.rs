//! DWARF line tables, which map addresses to source lines.

use std::borrow::Cow;

use gimli::write::{
    Address, AttributeValue, DwarfUnit, EndianVec, LineProgram, LineString, Sections,
};
use gimli::{EndianSlice, LittleEndian};
use rustc_hash::FxHashMap;

use super::{ObjectWriter, Section};
use crate::{Error, Result};

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceLine<'a> {
    /// The file's path.
    pub file: Cow<'a, str>,
    /// Counted from 1.
    pub line: u32,
    /// Counted from 1; 0 if it is not known.
    pub column: u32,
}

/// Says what an `Inst::location` stands for.
pub(super) type Source<'s, 'a> = &'s dyn Fn(u32) -> Option<SourceLine<'a>>;

const ENCODING: gimli::Encoding =
    gimli::Encoding { format: gimli::Format::Dwarf32, version: 5, address_size: 8 };

/// DWARF strings end at a zero byte, and a file needs a name.
fn path_bytes(path: &str) -> Vec<u8> {
    if path.is_empty() { b"<unknown>".to_vec() } else { path.replace('\0', "\u{fffd}").into() }
}

/// The debug sections, by name, of an object whose text starts at `text`.
pub(super) fn write(
    object: &ObjectWriter,
    text: u64,
    source: Source,
) -> Result<Vec<(&'static str, Vec<u8>)>> {
    let first = object.locations.iter().find_map(|&(_, location)| source(location));
    let main_file = path_bytes(first.as_ref().map_or("", |first| &first.file));
    let mut program = LineProgram::new(
        ENCODING,
        gimli::LineEncoding::default(),
        LineString::String(b".".to_vec()),
        None,
        LineString::String(main_file.clone()),
        None,
    );
    let name = LineString::String(main_file.clone());
    let main_id = program.add_file(name, program.default_directory(), None);
    let mut dwarf = DwarfUnit::new(ENCODING);
    let root = dwarf.unit.root();
    let mut files = FxHashMap::default();
    let mut locations = object.locations.iter().peekable();
    for function in object.definitions_in(Section::Text) {
        let start = Address::Constant(text + function.offset);
        let entry = dwarf.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = dwarf.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::String(object.name(function).into()));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(start));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(function.size));

        program.begin_sequence(Some(start));
        // A sequence starts in file 1, which DWARF 5 lacks if there is only one file.
        program.row().file = main_id;
        let end = function.offset + function.size;
        while let Some(&(at, location)) = locations.next_if(|&&(at, _)| u64::from(at) < end) {
            // Line 0 marks code that comes from no line.
            (program.row().line, program.row().column) = (0, 0);
            if let Some(SourceLine { file, line, column }) = source(location) {
                let file = *files.entry(file).or_insert_with_key(|path| {
                    let name = LineString::String(path_bytes(path));
                    program.add_file(name, program.default_directory(), None)
                });
                let row = program.row();
                (row.file, row.line, row.column) = (file, line.into(), column.into());
            }
            program.row().address_offset = u64::from(at).saturating_sub(function.offset);
            program.generate_row();
        }
        program.end_sequence(function.size);
    }
    dwarf.unit.line_program = program;

    let unit = dwarf.unit.get_mut(root);
    let producer = concat!("wavelift ", env!("CARGO_PKG_VERSION"));
    let size = object.sections[Section::Text as usize].size;
    unit.set(gimli::DW_AT_producer, AttributeValue::String(producer.into()));
    unit.set(gimli::DW_AT_name, AttributeValue::String(main_file));
    unit.set(gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(text)));
    unit.set(gimli::DW_AT_high_pc, AttributeValue::Udata(size));

    let mut sections = Sections::new(EndianVec::new(LittleEndian));
    let mut written = Vec::new();
    let result = dwarf.write(&mut sections).and_then(|()| {
        sections.for_each_mut(|id, bytes| {
            written.extend(Some((id.name(), bytes.take())).filter(|found| !found.1.is_empty()));
            Ok(())
        })
    });
    result.map_err(|error| Error::new(format!("cannot write the line table: {error}")))?;
    Ok(written)
}

/// The line that an address comes from. `section` gives a debug section's bytes by name.
pub(super) fn find<'a>(
    section: impl Fn(&str) -> &'a [u8],
    address: u64,
) -> gimli::Result<Option<SourceLine<'static>>> {
    let load = |id: gimli::SectionId| Ok(EndianSlice::new(section(id.name()), LittleEndian));
    let dwarf = gimli::Dwarf::load::<_, gimli::Error>(load)?;
    let mut units = dwarf.units();
    while let Some(header) = units.next()? {
        let unit = dwarf.unit(header)?;
        let Some(program) = unit.line_program.clone() else { continue };
        let mut rows = program.rows();
        let mut previous: Option<gimli::LineRow> = None;
        while let Some((header, &row)) = rows.next_row()? {
            let covering = previous.filter(|at| (at.address()..row.address()).contains(&address));
            previous = (!row.end_sequence()).then_some(row);
            let Some(row) = covering else { continue };
            let (Some(line), Some(file)) = (row.line(), row.file(header)) else { return Ok(None) };
            let text = |value| dwarf.attr_string(&unit, value).map(|text| text.to_string_lossy());
            let mut path = text(file.path_name())?.into_owned();
            // Directory 0 is where the compiler ran, and paths are shown relative to it.
            if let Some(directory) = file.directory(header)
                && file.directory_index() != 0
                && !path.starts_with('/')
            {
                path = format!("{}/{path}", text(directory)?);
            }
            let column = match row.column() {
                gimli::ColumnType::LeftEdge => 0,
                gimli::ColumnType::Column(column) => column.get() as u32,
            };
            return Ok(Some(SourceLine { file: path.into(), line: line.get() as u32, column }));
        }
    }
    Ok(None)
}
