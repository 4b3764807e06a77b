//! Reads a file once, line by line. What needs a later line is noted, and filled in by `link`.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use super::symbols::SymbolTable;
use crate::ir::limits;
use crate::isa::{Cursor, Deferred, Value, assemble_instruction};
use crate::object::{Reference, Section, Version};
use crate::{Result, Target};

/// The sections that are kept, in the order of their numbers in a [`Value`].
pub const SECTIONS: [Section; 4] =
    [Section::Text, Section::ReadOnly, Section::Mutable, Section::Zeroed];
pub const TEXT: u8 = 0;
pub const READ_ONLY: u8 = 1;
pub const MUTABLE: u8 = 2;
pub const ZEROED: u8 = 3;
/// Any section that is not loaded, such as debugging information.
pub const DROPPED: u8 = 4;

#[derive(Default)]
pub struct Contents {
    /// Empty for [`ZEROED`] and [`DROPPED`].
    pub bytes: Vec<u8>,
    pub size: u64,
    pub align: u32,
    /// Their symbols are the numbers of sections, until linking.
    pub references: Vec<Reference>,
}

/// What to do with an expression once every name has its value.
pub enum Use<'a> {
    Branch,
    /// Store so many bytes at this offset.
    Data {
        offset: u32,
        bytes: u8,
    },
    Set(Cow<'a, str>),
    Size(Cow<'a, str>),
    /// It is not an expression but the name after `.amdhsa_kernel`.
    Kernel,
}

pub struct Pending<'a> {
    /// Where the expression stands in the text.
    pub position: usize,
    /// The section and offset of its line.
    pub here: (u8, u32),
    pub usage: Use<'a>,
}

pub struct Assembler<'a> {
    pub text: &'a str,
    /// With the wave size of the kernel that is being read.
    pub target: Target,
    pub version: Version,
    pub sections: [Contents; 5],
    pub section: u8,
    pub symbols: SymbolTable<'a>,
    pub pending: Vec<Pending<'a>>,
    pub metadata: Option<Vec<u8>>,
    wave_sizes: FxHashMap<Cow<'a, str>, Target>,
    words: Vec<u32>,
}

/// A cursor after each use of a directive that starts a line.
pub fn directives_named<'a>(text: &'a str, name: &'a str) -> impl Iterator<Item = Cursor<'a>> {
    memchr::memmem::find_iter(text.as_bytes(), name).filter_map(move |at| {
        let before = text[..at].trim_end_matches([' ', '\t', '\u{feff}']);
        let mut cursor = Cursor::new(text, at);
        ((before.is_empty() || before.ends_with('\n')) && cursor.word() == name).then_some(cursor)
    })
}

impl<'a> Assembler<'a> {
    pub fn read(text: &'a str, target: &Target) -> Result<Self> {
        limits::check_text(text)?;
        let symbols = SymbolTable {
            entries: FxHashMap::default(),
            here: Value::Unknown,
            is_complete: false,
            first_pointer: 0,
            pointers: Default::default(),
            target: *target,
        };
        let mut assembler = Self {
            text,
            target: *target,
            version: Version::default(),
            sections: Default::default(),
            section: TEXT,
            symbols,
            pending: Vec::new(),
            metadata: None,
            wave_sizes: FxHashMap::default(),
            words: Vec::new(),
        };
        assembler.find_wave_sizes();
        let mut cursor = Cursor::new(text, text.len() - text.trim_start_matches('\u{feff}').len());
        loop {
            assembler.line(&mut cursor)?;
            if !cursor.next_line() {
                return assembler.resolve().map(|()| assembler);
            }
        }
    }

    /// A kernel's wave size is declared after its code, which depends on it.
    fn find_wave_sizes(&mut self) {
        let mut kernels = directives_named(self.text, ".amdhsa_kernel").peekable();
        for mut flag in directives_named(self.text, ".amdhsa_wavefront_size32") {
            let is_before = |kernel: &Cursor| kernel.position() < flag.position();
            let kernel = std::iter::from_fn(|| kernels.next_if(is_before)).last();
            // Whatever is wrong here is reported when its line is read.
            let name = kernel.and_then(|mut kernel| kernel.symbol().ok());
            let lanes = flag.integer(0..=1, &self.symbols).map(|is_32| 64 >> is_32);
            if let (Some(name), Ok(target)) =
                (name, lanes.and_then(|it| self.target.with_wave_size(it)))
            {
                if self.wave_sizes.is_empty() {
                    self.target = target;
                }
                self.wave_sizes.insert(name, target);
            }
        }
    }

    pub fn here(&self) -> (u8, u32) {
        (self.section, self.sections[usize::from(self.section)].size as u32)
    }

    fn line(&mut self, cursor: &mut Cursor<'a>) -> Result<()> {
        while !cursor.at_line_end() && cursor.peek(0) != b'#' {
            let (section, offset) = self.here();
            self.symbols.here = Value::Address { section, offset: offset.into(), half: None };
            let (start, before) = (cursor.position(), *cursor);
            let name = cursor
                .symbol()
                .map_err(|_| before.expected("an instruction, a directive or a label"))?;
            self.check_size(cursor)?;
            if cursor.eat(b':') {
                self.label(name, cursor, start)?;
                continue;
            } else if cursor.eat(b'=') {
                self.set(name, cursor)?;
            } else if name.starts_with('.') {
                self.directive(&name, cursor, start)?;
            } else {
                *cursor = before;
                self.instruction(cursor)?;
            }
            if !cursor.at_line_end() {
                return Err(cursor.expected("the end of the line"));
            }
        }
        Ok(())
    }

    /// Refuses a file with too many names, or too many expressions that wait for a later line.
    pub fn check_size(&self, cursor: &Cursor) -> Result<()> {
        let count = self.symbols.entries.len() + self.pending.len();
        limits::check_count("a file", count, limits::VALUES, "names and references")
            .map_err(|error| cursor.blame(error, cursor.span_from(cursor.position())))
    }

    fn label(&mut self, name: Cow<'a, str>, cursor: &Cursor, start: usize) -> Result<()> {
        if let Some(&target) = self.wave_sizes.get(&name) {
            self.target = target;
        }
        let entry = self.symbols.entries.entry(name).or_default();
        if entry.value.is_some() {
            return Err(cursor.error_from(start, "this name is already defined"));
        }
        (entry.value, entry.is_label) = (Some(self.symbols.here), true);
        Ok(())
    }

    /// Gives a name the value of the expression that follows.
    pub fn set(&mut self, name: Cow<'a, str>, cursor: &mut Cursor) -> Result<()> {
        let position = cursor.position();
        let value = cursor.expression(&self.symbols)?;
        if value == Value::Unknown {
            self.defer(position, Use::Set(name.clone()));
        }
        let entry = self.symbols.entries.entry(name).or_default();
        // An earlier use may still be waiting for the value that it had then.
        if entry.is_label || entry.value == Some(Value::Unknown) {
            return Err(cursor.error_from(position, "this name cannot be given another value"));
        }
        entry.value = Some(value);
        Ok(())
    }

    pub fn defer(&mut self, position: usize, usage: Use<'a>) {
        self.pending.push(Pending { position, here: self.here(), usage });
    }

    fn instruction(&mut self, cursor: &mut Cursor) -> Result<()> {
        let (section, offset) = self.here();
        if section != TEXT || offset % 4 != 0 {
            return Err(cursor.error("an instruction must be in `.text`, at a multiple of 4 bytes"));
        }
        self.words.clear();
        match assemble_instruction(cursor, &self.target, &self.symbols, &mut self.words)? {
            Some(Deferred::Branch(position)) => self.defer(position, Use::Branch),
            Some(Deferred::Literal(position, is_half)) => {
                let offset = offset + 4 * (self.words.len() as u32 - 1);
                self.defer(position, Use::Data { offset, bytes: if is_half { 2 } else { 4 } });
            }
            None => {}
        }
        let text = &mut self.sections[usize::from(TEXT)];
        self.words.iter().for_each(|word| text.bytes.extend_from_slice(&word.to_le_bytes()));
        text.size = text.bytes.len() as u64;
        Ok(())
    }

    /// Appends `length` bytes, which repeat a pattern.
    pub fn fill(
        &mut self,
        pattern: &[u8],
        length: u64,
        cursor: &Cursor,
        start: usize,
    ) -> Result<()> {
        if self.section < ZEROED {
            let stored: u64 = self.sections.iter().map(|it| it.bytes.len() as u64).sum();
            limits::check_data(stored + length)
                .map_err(|error| cursor.blame(error, cursor.span_from(start)))?;
        }
        let contents = &mut self.sections[usize::from(self.section)];
        if contents.size + length > limits::GLOBAL_BYTES {
            return Err(cursor.error_from(start, "a section may hold 1 GiB"));
        }
        if self.section == ZEROED && pattern.iter().any(|&byte| byte != 0) {
            return Err(cursor.error_from(start, "`.bss` holds only zeros"));
        }
        contents.size += length;
        if self.section < ZEROED {
            let (first, end) = (contents.bytes.len(), contents.size as usize);
            contents.bytes.extend_from_slice(&pattern[..pattern.len().min(end - first)]);
            while contents.bytes.len() < end {
                let written = contents.bytes.len();
                contents.bytes.extend_from_within(first..written.min(first + end - written));
            }
        }
        Ok(())
    }
}
