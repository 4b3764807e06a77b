//! The directives for sections, symbols, data, kernels and metadata.

use super::file::{Assembler, DROPPED, MUTABLE, READ_ONLY, TEXT, Use, ZEROED};
use crate::isa::{Cursor, Value};
use crate::object::{Directives, KernelDescriptor, Version, metadata_from_yaml};
use crate::target::Setting;
use crate::{Error, Result, Target};

const S_NOP: u64 = 0xbf80_0000;
const MAX_ALIGN_LOG2: i64 = 16;

/// Reads the argument of `.amdgcn_target`.
pub fn target(cursor: &mut Cursor) -> Result<Target> {
    let start = cursor.position();
    let id = cursor.string()?;
    String::from_utf8_lossy(&id)
        .parse()
        .map_err(|error| cursor.blame(error, cursor.span_from(start)))
}

/// Whether a number can be stored in so many bytes, signed or not.
pub fn fits(number: i64, bytes: u8) -> bool {
    let bits = 8 * u32::from(bytes);
    bits == 64 || (-1 << (bits - 1)..1 << bits).contains(&number)
}

impl<'a> Assembler<'a> {
    pub fn directive(&mut self, name: &str, cursor: &mut Cursor<'a>, start: usize) -> Result<()> {
        match name {
            ".text" => self.section = TEXT,
            ".rodata" => self.section = READ_ONLY,
            ".data" => self.section = MUTABLE,
            ".bss" => self.section = ZEROED,
            ".section" => self.section = section(cursor)?,
            ".amdgcn_target" => self.declare_target(cursor)?,
            ".amdhsa_code_object_version" => {
                let is_newer = cursor.integer(5..=6, &self.symbols)? == 6;
                self.version = if is_newer { Version::V6 } else { Version::V5 };
            }
            ".amdhsa_kernel" => self.skip_kernel(cursor, start)?,
            ".amdgpu_metadata" => self.read_metadata(cursor, start)?,
            ".set" | ".equ" => {
                let symbol = cursor.symbol()?;
                cursor.expect(b',')?;
                self.set(symbol, cursor)?;
            }
            ".globl" | ".global" | ".weak" | ".local" | ".hidden" | ".protected" | ".type" => {
                self.describe_symbols(name, cursor)?;
            }
            ".size" => {
                let symbol = cursor.symbol()?;
                cursor.expect(b',')?;
                self.defer(cursor.position(), Use::Size(symbol));
                cursor.expression(&self.symbols)?;
            }
            ".file" | ".loc" | ".ident" | ".addrsig" | ".addrsig_sym" => cursor.skip_line(),
            _ if name.starts_with(".cfi_") || self.section == DROPPED => cursor.skip_line(),
            _ => self.data_directive(name, cursor, start)?,
        }
        Ok(())
    }

    fn data_directive(&mut self, name: &str, cursor: &mut Cursor, start: usize) -> Result<()> {
        match name {
            ".byte" => self.numbers(1, cursor),
            ".short" | ".hword" | ".2byte" => self.numbers(2, cursor),
            ".long" | ".int" | ".4byte" => self.numbers(4, cursor),
            ".quad" | ".8byte" => self.numbers(8, cursor),
            ".float" | ".single" => self.floats(|it| (it as f32).to_bits().into(), 4, cursor),
            ".double" => self.floats(f64::to_bits, 8, cursor),
            ".ascii" | ".asciz" | ".string" => loop {
                let mut bytes = cursor.string()?;
                bytes.extend((name != ".ascii").then_some(0));
                self.fill(&bytes, bytes.len() as u64, cursor, start)?;
                if !cursor.eat(b',') {
                    return Ok(());
                }
            },
            ".zero" | ".space" | ".skip" | ".fill" => {
                let count = cursor.integer(0..=u32::MAX.into(), &self.symbols)? as u64;
                let has_size = name == ".fill" && cursor.eat(b',');
                let size = if has_size { cursor.integer(1..=8, &self.symbols)? as u8 } else { 1 };
                let value = self.filler(size.min(4), cursor)?.unwrap_or(0);
                self.fill(
                    &value.to_le_bytes()[..size.into()],
                    count * u64::from(size),
                    cursor,
                    start,
                )
            }
            ".p2align" | ".p2alignl" => {
                let bytes = 1 << cursor.integer(0..=MAX_ALIGN_LOG2, &self.symbols)?;
                self.align(bytes, if name == ".p2align" { 1 } else { 4 }, cursor, start)
            }
            ".align" | ".balign" => {
                let bytes = cursor.integer(1..=1 << MAX_ALIGN_LOG2, &self.symbols)? as u32;
                if !bytes.is_power_of_two() {
                    return Err(cursor.error_from(start, "an alignment is a power of two"));
                }
                self.align(bytes, 1, cursor, start)
            }
            _ => Err(cursor.error_from(start, format!("the directive `{name}` is not supported"))),
        }
    }

    /// The value after a comma, if there is one.
    fn filler(&self, bytes: u8, cursor: &mut Cursor) -> Result<Option<u64>> {
        let most = (1 << (8 * bytes)) - 1;
        let value = cursor.eat(b',').then(|| cursor.integer(-most / 2 - 1..=most, &self.symbols));
        Ok(value.transpose()?.map(|value| (value & most) as u64))
    }

    fn align(&mut self, bytes: u32, unit: u8, cursor: &mut Cursor, start: usize) -> Result<()> {
        let (value, unit) = match self.filler(unit, cursor)? {
            None | Some(0) if self.section == TEXT && unit == 1 => (S_NOP, 4),
            value => (value.unwrap_or(0), unit),
        };
        let contents = &mut self.sections[usize::from(self.section)];
        contents.align = contents.align.max(bytes);
        let length = contents.size.next_multiple_of(bytes.into()) - contents.size;
        let odd = length % u64::from(unit);
        self.fill(&[0], odd, cursor, start)?;
        self.fill(&value.to_le_bytes()[..unit.into()], length - odd, cursor, start)
    }

    fn numbers(&mut self, bytes: u8, cursor: &mut Cursor) -> Result<()> {
        loop {
            let start = cursor.position();
            let number = match cursor.expression(&self.symbols)? {
                Value::Number(number) if fits(number, bytes) => number,
                _ => {
                    self.defer(start, Use::Data { offset: self.here().1, bytes });
                    self.check_size(cursor)?;
                    (self.section == ZEROED).into()
                }
            };
            self.fill(&number.to_le_bytes()[..bytes.into()], bytes.into(), cursor, start)?;
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn floats(&mut self, bits: fn(f64) -> u64, bytes: u8, cursor: &mut Cursor) -> Result<()> {
        loop {
            let start = cursor.position();
            let value = match cursor.float() {
                Some(value) => value,
                None => cursor.integer(i64::MIN..=i64::MAX, &self.symbols)? as f64,
            };
            self.fill(&bits(value).to_le_bytes()[..bytes.into()], bytes.into(), cursor, start)?;
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    fn describe_symbols(&mut self, directive: &str, cursor: &mut Cursor<'a>) -> Result<()> {
        loop {
            self.check_size(cursor)?;
            let entry = self.symbols.entries.entry(cursor.symbol()?).or_default();
            entry.is_listed = true;
            match directive {
                ".globl" | ".global" | ".weak" => entry.exported = true,
                ".local" => entry.exported = false,
                // The section already says whether it is a function.
                ".type" => cursor.skip_line(),
                _ => {}
            }
            if !cursor.eat(b',') {
                return Ok(());
            }
        }
    }

    /// The file may settle what the caller's target leaves open, but not contradict it.
    fn declare_target(&mut self, cursor: &mut Cursor) -> Result<()> {
        let start = cursor.position();
        let (declared, given) = (target(cursor)?, self.symbols.target);
        let agrees = |setting: fn(&Target) -> Setting| {
            [setting(&declared), Setting::Any].contains(&setting(&given))
        };
        if declared.processor() != given.processor()
            || !agrees(Target::xnack)
            || !agrees(Target::sramecc)
        {
            return Err(
                cursor.error_from(start, format!("the file is for {declared}, not {given}"))
            );
        }
        self.symbols.target = declared.with_wave_size(given.wave_size())?;
        Ok(())
    }

    /// Moves past the directive that ends a block, and says where that starts.
    fn skip_block(cursor: &mut Cursor, end: &str, start: usize) -> Result<usize> {
        let opening = *cursor;
        loop {
            if !cursor.next_line() {
                return Err(opening.error_from(start, format!("this has no `{end}`")));
            }
            let position = cursor.position();
            if cursor.word() == end {
                return Ok(position);
            }
        }
    }

    /// A kernel's directives may use names that are set after it, so they are read last.
    fn skip_kernel(&mut self, cursor: &mut Cursor<'a>, start: usize) -> Result<()> {
        self.defer(cursor.position(), Use::Kernel);
        self.symbols.entries.entry(cursor.symbol()?).or_default().is_listed = true;
        Self::skip_block(cursor, ".end_amdhsa_kernel", start).map(drop)
    }

    /// Reads from after a kernel's name to `.end_amdhsa_kernel`.
    pub fn descriptor(&self, cursor: &mut Cursor) -> Result<KernelDescriptor> {
        let mut directives = Directives::new(&self.symbols.target);
        loop {
            if !cursor.at_line_end() {
                return Err(cursor.expected("the end of the line"));
            }
            cursor.next_line();
            let start = cursor.position();
            let blame =
                |error: Error, cursor: &Cursor| cursor.blame(error, cursor.span_from(start));
            match cursor.word() {
                "" => {}
                ".end_amdhsa_kernel" => return directives.finish().map_err(|it| blame(it, cursor)),
                name => {
                    let value = cursor.integer(i64::MIN..=i64::MAX, &self.symbols)?;
                    directives.set(name, value).map_err(|it| blame(it, cursor))?;
                }
            }
        }
    }

    fn read_metadata(&mut self, cursor: &mut Cursor, start: usize) -> Result<()> {
        if self.metadata.is_some() {
            return Err(cursor.error_from(start, "a file has one `.amdgpu_metadata`"));
        }
        let opening = cursor.error_from(start, "");
        let first = cursor.position() + cursor.rest().find('\n').unwrap_or(0);
        let end = Self::skip_block(cursor, ".end_amdgpu_metadata", start)?;
        let note = metadata_from_yaml(self.text[first..end].trim_end()).map_err(|error| {
            let line = opening.line.unwrap_or(1) + error.line.map_or(0, |line| line - 1);
            Error::new(error.message.clone()).at_line(line)
        })?;
        self.metadata = Some(note);
        Ok(())
    }
}

/// Reads the arguments of `.section`.
fn section(cursor: &mut Cursor) -> Result<u8> {
    let start = cursor.position();
    let name = cursor.symbol()?;
    let kept = [(".text", TEXT), (".rodata", READ_ONLY), (".data", MUTABLE), (".bss", ZEROED)];
    let is_kind =
        |kind: &str| name.strip_prefix(kind).is_some_and(|it| it.is_empty() || it.starts_with('.'));
    let section = kept.into_iter().find(|it| is_kind(it.0)).map_or(DROPPED, |it| it.1);
    let flags =
        if cursor.eat(b',') && cursor.peek(0) == b'"' { cursor.string()? } else { Vec::new() };
    if section == DROPPED && flags.contains(&b'a') {
        let message = "a section that is loaded must be `.text`, `.rodata`, `.data` or `.bss`";
        return Err(cursor.error_from(start, message));
    }
    cursor.skip_line();
    Ok(section)
}
