//! The metadata that changes code, and debug locations.

use super::cursor::{Cursor, unescape_text};
use super::{Reader, unsupported};
use crate::Result;
use crate::ir::{Access, Flags, Origin, Type};

/// What the metadata after an instruction says.
#[derive(Default)]
pub struct Attachments {
    /// Only the hints are set.
    pub access: Access,
    pub flags: Flags,
}

impl Reader<'_> {
    /// Reads the metadata after an instruction, if there is any.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn attachments(&mut self) -> Result<Attachments> {
        let mut all = Attachments::default();
        if self.cursor.peek() == b',' && (self.debug_info || !self.cursor.skip_debug_location()) {
            self.read_attachments(&mut all)?;
        }
        Ok(all)
    }

    #[inline(never)]
    fn read_attachments(&mut self, all: &mut Attachments) -> Result<()> {
        while self.cursor.eat(b',') {
            self.attachment(all)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn attachment(&mut self, all: &mut Attachments) -> Result<()> {
        let name = self.cursor.name(b'!')?;
        match self.cursor.bytes(name) {
            b"dbg" => return self.debug_location(),
            b"invariant.load" => all.access.invariant = true,
            b"nontemporal" => all.access.nontemporal = true,
            b"amdgpu.noclobber" => all.access.unclobbered = true,
            b"amdgpu.no.fine.grained.memory" => all.access.coarse = true,
            b"amdgpu.no.remote.memory" => all.access.local = true,
            b"amdgpu.ignore.denormal.mode" => all.access.may_flush = true,
            b"fpmath" => {
                let ulps = self.tuple(|this| {
                    this.cursor.expect_word(b"float")?;
                    this.float_literal(Type::F32)
                })?;
                if f32::from_bits(ulps as u32) >= 2.5 {
                    all.flags = Flags::RELAXED;
                }
                return Ok(());
            }
            _ => {}
        }
        self.skip_node()
    }

    /// Reads one piece of metadata in a function's header.
    pub(super) fn function_metadata(&mut self) -> Result<()> {
        let name = self.cursor.name(b'!')?;
        match self.cursor.bytes(name) {
            b"dbg" => self.debug_location(),
            b"reqd_work_group_size" => {
                let mut size = [0; 3];
                self.tuple(|this| {
                    size.iter_mut().try_for_each(|length| {
                        this.cursor.eat(b',');
                        this.plain_type()?;
                        *length = this.cursor.number()?.try_into().unwrap_or(u32::MAX);
                        Ok(())
                    })
                })?;
                self.function.attributes.workgroup_size = Some(size);
                Ok(())
            }
            _ => self.skip_node(),
        }
    }

    /// Passes a reference to a node, or a node that is written in place.
    #[inline]
    fn skip_node(&mut self) -> Result<()> {
        if self.cursor.peek() == b'!' && self.cursor.short_number(1).is_some() {
            return Ok(());
        }
        self.cursor.expect(b'!')?;
        self.cursor.word();
        self.cursor.skip()
    }

    /// Passes a node, and runs `read` on its definition, from just after the `!`.
    fn node<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let mut start = self.cursor;
        self.skip_node()?;
        let number = { start }.short_number(1);
        let mark = match number {
            Some(number) => self.outline.metadata.find(number),
            None => Some(start.mark()),
        };
        let mark = mark.ok_or_else(|| start.error("this metadata is not defined"))?;
        start.seek(mark);
        start.eat_word(b"distinct");
        start.expect(b'!')?;
        self.visit(start.mark(), read)
    }

    /// Passes a node of the form `!{...}`, and runs `read` from its first element.
    fn tuple<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.node(|this| {
            this.cursor.expect(b'{')?;
            read(this)
        })
    }

    pub(super) fn read_module_flags(&mut self) -> Result<()> {
        let Some(mark) = self.outline.module_flags else { return Ok(()) };
        self.cursor.seek(mark);
        self.tuple(|this| {
            while this.cursor.peek() != b'}' {
                this.tuple(Self::module_flag)?;
                this.cursor.eat(b',');
            }
            Ok(())
        })
    }

    fn module_flag(&mut self) -> Result<()> {
        self.cursor.expect_word(b"i32")?;
        self.cursor.number()?;
        self.cursor.expect(b',')?;
        let name = self.cursor.name(b'!')?;
        if let b"amdhsa_code_object_version" | b"amdgpu_code_object_version" =
            self.cursor.bytes(name)
        {
            self.cursor.expect(b',')?;
            self.cursor.expect_word(b"i32")?;
            let line = self.cursor.line;
            self.module.code_object_version = match self.cursor.number()? / 100 {
                version @ (5 | 6) => Some(version as u32),
                // The code is the same in a later version, unless it reads hidden arguments.
                ..5 => {
                    self.outline.has_old_hidden_arguments = true;
                    None
                }
                version => {
                    let error = unsupported(format_args!("code object version {version}"));
                    return Err(error.at_line(line).with_help("pass `-mcode-object-version=5`"));
                }
            };
        }
        Ok(())
    }

    /// Reads the node after `!dbg`, which gives the origin of the current line.
    #[inline]
    fn debug_location(&mut self) -> Result<()> {
        if self.debug_info { self.note_origin() } else { self.skip_node() }
    }

    fn note_origin(&mut self) -> Result<()> {
        let number = { self.cursor }.short_number(1);
        // Neighbouring instructions mostly share one location.
        if number.is_some() && number == self.latest_origin.0 {
            self.skip_node()?;
        } else {
            let fields = self.node(Self::debug_fields)?;
            let file = self.file_of(&fields)?.filter(|_| fields.line != 0);
            let origin = file.map(|file| Origin { file, line: fields.line, column: fields.column });
            self.latest_origin = (number, origin);
        }
        self.module.origins.extend(self.latest_origin.1.map(|origin| (self.line, origin)));
        Ok(())
    }
}

/// What is needed from a `DILocation`, a scope or a `DIFile`.
#[derive(Default)]
struct DebugFields<'a> {
    line: u32,
    column: u32,
    file: Option<Cursor<'a>>,
    scope: Option<Cursor<'a>>,
    filename: Option<&'a str>,
    directory: &'a str,
}

impl<'a> Reader<'a> {
    fn debug_fields(&mut self) -> Result<DebugFields<'a>> {
        let cursor = &mut self.cursor;
        let mut fields = DebugFields::default();
        cursor.word();
        cursor.expect(b'(')?;
        while !cursor.eat(b')') {
            let name = cursor.word();
            cursor.expect(b':')?;
            match name {
                b"line" => fields.line = cursor.number()? as u32,
                b"column" => fields.column = cursor.number()? as u32,
                b"file" if cursor.peek() == b'!' => fields.file = Some(*cursor),
                b"scope" if cursor.peek() == b'!' => fields.scope = Some(*cursor),
                b"filename" => fields.filename = Some(cursor.string().map(|s| cursor.str(s))?),
                b"directory" => fields.directory = cursor.string().map(|s| cursor.str(s))?,
                _ => {}
            }
            while !cursor.eat(b',') && cursor.peek() != b')' {
                cursor.skip()?;
            }
        }
        Ok(fields)
    }

    /// The index of the file that a node belongs to.
    fn file_of(&mut self, fields: &DebugFields<'a>) -> Result<Option<u32>> {
        if let Some(name) = fields.filename {
            let (directory, name) = (unescape_text(fields.directory), unescape_text(name));
            let directory = std::path::Path::new(if directory == "." { "" } else { &directory });
            self.module.files.push(directory.join(&*name).to_string_lossy().into_owned());
            return Ok(Some(self.module.files.len() as u32 - 1));
        }
        let Some(mut outer) = fields.file.or(fields.scope) else { return Ok(None) };
        let mark = outer.mark();
        let number = outer.short_number(1);
        if let Some(&file) = number.and_then(|number| self.outline.scope_files.get(&number)) {
            return Ok(file);
        }
        let file = self.visit(mark, |this| {
            let fields = this.node(Self::debug_fields)?;
            this.file_of(&fields)
        })?;
        self.outline.scope_files.extend(number.map(|number| (number, file)));
        Ok(file)
    }
}
