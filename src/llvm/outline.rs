//! The first pass, which notes where things are defined without parsing them.

use super::MAX_VALUES;
use super::builtins::Builtin;
use super::cursor::{Cursor, Mark};
use super::names::{NameId, Names};
use super::types::{Named, Types};
use crate::ir::{FuncRef, FunctionKind, Global, limits};
use crate::{Error, Result};

/// A function's text.
#[derive(Clone, Copy)]
pub struct Definition {
    /// The first word after `define`.
    pub start: Mark,
    pub lines: u32,
    pub kind: FunctionKind,
}

/// What a name that starts with `@` stands for.
#[derive(Clone, Copy, Default)]
pub enum Symbol {
    /// At most declared.
    #[default]
    Undefined,
    Function(Definition, Option<FuncRef>),
    /// A variable or an alias, from the first word after `=`.
    Variable(Mark, Option<Global>),
    Builtin(Builtin),
}

/// Definitions that are known by number.
#[derive(Default)]
pub struct Numbered(Vec<(u64, Mark)>);

impl Numbered {
    pub fn find(&self, number: u64) -> Option<Mark> {
        let index = self.0.binary_search_by_key(&number, |entry| entry.0).ok()?;
        Some(self.0[index].1)
    }

    fn note(&mut self, cursor: &mut Cursor<'_>, number: u64) -> Result<()> {
        cursor.expect(b'=')?;
        self.0.push((number, cursor.mark()));
        cursor.skip_line()
    }
}

/// Where everything in the text is.
#[derive(Default)]
pub struct Outline {
    pub symbols: Names<Symbol>,
    pub kernels: Vec<NameId>,
    pub variables: Vec<NameId>,
    /// The functions and variables that are in the module, in the order that they are read.
    pub wanted: Vec<NameId>,
    /// The functions of the math library that are called.
    pub library: Vec<FuncRef>,
    /// Room for putting such a function's name together.
    pub library_name: String,
    /// The workgroup memory of OpenCL's collective functions, once one is called.
    pub cells: Option<Global>,
    /// A variable at the start of dynamic workgroup memory, once its address is asked for.
    pub dynamic_start: Option<Global>,
    /// The text is for a code object version below 5.
    pub has_old_hidden_arguments: bool,
    pub attribute_groups: Numbered,
    pub metadata: Numbered,
    pub module_flags: Option<Mark>,
    /// For each scope of debug information that was met, its file's index in the module.
    pub scope_files: rustc_hash::FxHashMap<u64, Option<u32>>,
}

impl Outline {
    pub fn read(&mut self, text: &str, types: &mut Types) -> Result<()> {
        self.symbols.clear(0);
        self.kernels.clear();
        self.variables.clear();
        self.wanted.clear();
        self.library.clear();
        self.attribute_groups.0.clear();
        self.metadata.0.clear();
        (self.module_flags, self.cells, self.dynamic_start) = (None, None, None);
        self.has_old_hidden_arguments = false;
        self.scope_files.clear();

        let mut cursor = Cursor::new(text);
        // The rest of bitcode's signature is not UTF-8, so it arrives replaced or not at all.
        if text.starts_with("BC") {
            let error = cursor.error("this is LLVM bitcode, not text");
            return Err(error.with_help("convert it with `llvm-dis`"));
        }
        let mut items = 0;
        while !cursor.at_end() {
            if items == MAX_VALUES {
                return Err(
                    cursor.error(format!("the text has more than {MAX_VALUES} definitions"))
                );
            }
            self.note_item(&mut cursor, types)?;
            items += 1;
        }
        if self.kernels.is_empty() {
            let error = cursor.error("the text defines no kernel");
            return Err(error.with_help("a kernel starts with `define amdgpu_kernel void`"));
        }
        self.attribute_groups.0.sort_unstable_by_key(|entry| entry.0);
        self.metadata.0.sort_unstable_by_key(|entry| entry.0);
        Ok(())
    }

    fn note_item(&mut self, cursor: &mut Cursor<'_>, types: &mut Types) -> Result<()> {
        match cursor.peek() {
            b'!' => {
                if let Some(number) = cursor.short_number(1) {
                    return self.metadata.note(cursor, number);
                }
                if cursor.eat_word(b"!llvm.module.flags") {
                    cursor.expect(b'=')?;
                    self.module_flags = Some(cursor.mark());
                }
            }
            b'@' => {
                let id = self.new_symbol(cursor)?;
                cursor.expect(b'=')?;
                self.symbols[id] = Symbol::Variable(cursor.mark(), None);
                self.variables.push(id);
            }
            b'%' => {
                let id = types.named.intern(cursor.text(), cursor.name(b'%')?);
                cursor.expect(b'=')?;
                cursor.expect_word(b"type")?;
                types.named[id] = Named::Unread(cursor.mark());
            }
            b'$' | b'^' => {}
            _ if cursor.eat_word(b"define") => return self.note_function(cursor),
            _ if cursor.eat_word(b"attributes") => {
                let number = cursor.numbered(b'#')?;
                return self.attribute_groups.note(cursor, number);
            }
            _ if cursor.eat_word(b"target") => return check_target(cursor),
            _ => match cursor.peek_word() {
                b"declare" | b"source_filename" | b"uselistorder" | b"uselistorder_bb" => {}
                b"module" => return Err(cursor.error("`module asm` is not supported")),
                _ => return Err(cursor.expected("a definition or a declaration")),
            },
        }
        cursor.skip_line()
    }

    fn new_symbol(&mut self, cursor: &mut Cursor<'_>) -> Result<NameId> {
        let name = cursor.name(b'@')?;
        let id = self.symbols.intern(cursor.text(), name);
        if !matches!(self.symbols[id], Symbol::Undefined) {
            let error = Error::new(format!("`@{}` is defined twice", cursor.str(name)));
            return Err(cursor.place(error, name));
        }
        limits::check_count(
            "a module",
            self.symbols.len(),
            limits::SYMBOLS,
            "functions and variables",
        )
        .map_err(|error| cursor.place(error, name))?;
        Ok(id)
    }

    fn note_function(&mut self, cursor: &mut Cursor<'_>) -> Result<()> {
        let start = cursor.mark();
        let mut kind = FunctionKind::Function;
        while cursor.peek() != b'@' {
            match cursor.peek_word() {
                b"amdgpu_kernel" | b"spir_kernel" => kind = FunctionKind::Kernel,
                b"amdgpu_ps" | b"amdgpu_cs" => kind = FunctionKind::Shader,
                b"amdgpu_vs" | b"amdgpu_gs" | b"amdgpu_hs" | b"amdgpu_ls" | b"amdgpu_es"
                | b"amdgpu_cs_chain" | b"ptx_kernel" => {
                    return Err(cursor.unsupported("the calling convention"));
                }
                _ => {}
            }
            cursor.skip()?;
        }
        let id = self.new_symbol(cursor)?;
        if kind != FunctionKind::Function {
            self.kernels.push(id);
        }
        cursor.skip_header()?;
        cursor.skip_braces()?;
        let lines = cursor.line - start.line;
        self.symbols[id] = Symbol::Function(Definition { start, lines, kind }, None);
        Ok(())
    }
}

/// Code for another machine has other sizes and calls, so it would be misread.
fn check_target(cursor: &mut Cursor<'_>) -> Result<()> {
    let is_triple = cursor.word() == b"triple";
    cursor.expect(b'=')?;
    let span = cursor.string()?;
    let triple = cursor.str(span);
    if is_triple && !triple.is_empty() && !triple.starts_with("amdg") {
        let error = Error::new(format!("this code is for `{triple}`, not for an AMD GPU"));
        return Err(cursor.place(error, span).with_help("generate it for `amdgcn-amd-amdhsa`"));
    }
    Ok(())
}
