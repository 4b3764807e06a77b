//! Reads LLVM IR text into a [`Module`].
//!
//! One quick pass outlines the file: where each function, variable, type and metadata node is.
//! Then the kernels are parsed, straight into IR, and whatever they mention is parsed in turn.
//! The rest of the text is never looked at again.
//!
//! Where a token has a quick path for the way that LLVM prints it, a general one stands behind it.
//! Inlining is not forced in unoptimised builds where it would make the recursive readers' frames
//! too large for a small stack.

mod assembly;
mod attributes;
mod body;
mod builtins;
mod calls;
mod constants;
mod cursor;
mod emit;
mod fat_pointers;
mod floats;
mod functions;
mod globals;
mod instructions;
mod keywords;
mod memory;
mod metadata;
mod names;
mod outline;
mod types;

use smallvec::SmallVec;

use self::attributes::Promises;
use self::body::Body;
use self::cursor::Cursor;
use self::outline::Outline;
use self::types::Types;
use crate::ir::{Block, Function, Location, Module, Origin, Value, limits};
use crate::{Error, Result};

/// How deeply types and constants may nest. A level of a constant expression counts as three.
pub const MAX_NESTING: u32 = 64;
/// The most scalars and vectors in a structure or array that is used as a value.
pub const MAX_MEMBERS: u64 = 4096;
/// The most values, names and edges in a module; also the most definitions, and parts of types.
pub const MAX_VALUES: usize = 2 * limits::VALUES;
/// How many times the text, plus 1 MiB, may be read again through references to aliases, attribute
/// groups and metadata.
pub const MAX_REREADING: usize = 16;

/// The members of an aggregate, or the arguments of a call.
type Values = SmallVec<[Value; 16]>;

/// Reads LLVM IR text. It keeps its working memory from one import to the next.
#[derive(Default)]
pub struct Importer {
    outline: Outline,
    types: Types,
    body: Body,
}

impl Importer {
    /// Replaces `module` with the kernels of `text` and all that they use. With `debug_info`,
    /// `!dbg` locations go into [`Module::origins`]. The result is not yet verified.
    pub fn import(&mut self, text: &str, debug_info: bool, module: &mut Module) -> Result<()> {
        module.clear();
        limits::check_text(text)?;
        self.types.clear();
        self.outline.read(text, &mut self.types)?;
        Reader {
            cursor: Cursor::new(text),
            outline: &mut self.outline,
            types: &mut self.types,
            body: &mut self.body,
            module,
            function: Function::default(),
            block: Block::from_u32(0),
            line: 0,
            promises: Promises::default(),
            depth: 0,
            values_left: MAX_VALUES,
            data_bytes: 0,
            rereading_left: MAX_REREADING * (text.len() + (1 << 20)),
            debug_info,
            latest_origin: (None, None),
        }
        .read_module()
    }
}

/// The state of one import.
struct Reader<'a> {
    cursor: Cursor<'a>,
    outline: &'a mut Outline,
    types: &'a mut Types,
    body: &'a mut Body,
    module: &'a mut Module,
    /// The function being read, which is out of the module until it is whole.
    function: Function,
    /// Where instructions go.
    block: Block,
    /// The line on which the current instruction starts.
    line: Location,
    promises: Promises,
    depth: u32,
    values_left: usize,
    /// The bytes of initial values so far, without the zeros that end a variable.
    data_bytes: u64,
    /// How many more bytes [`Self::visit`] may pass over.
    rereading_left: usize,
    debug_info: bool,
    /// The number of the `!dbg` node that was read last, and what it said.
    latest_origin: (Option<u64>, Option<Origin>),
}

impl Reader<'_> {
    fn read_module(&mut self) -> Result<()> {
        self.read_module_flags()?;
        self.declare_roots()?;
        let mut done = 0;
        while let Some(&symbol) = self.outline.wanted.get(done) {
            self.read_symbol(symbol)?;
            done += 1;
        }
        self.module.origins.sort_by_key(|entry| entry.0);
        self.module.origins.dedup_by_key(|entry| entry.0);
        Ok(())
    }

    /// Runs `read` one level of nesting down.
    fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_NESTING {
            let message = format!("types or constants nest more than {MAX_NESTING} deep");
            return Err(self.cursor.error(message));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Runs `read` on another part of the text, and comes back.
    fn visit<T>(
        &mut self,
        mark: cursor::Mark,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let here = self.cursor.mark();
        self.cursor.seek(mark);
        let result = self.nested(read);
        let length = self.cursor.bytes_since(mark);
        self.cursor.seek(here);
        self.rereading_left = (self.rereading_left.checked_sub(length + 1)).ok_or_else(|| {
            self.cursor.error("aliases, attributes or metadata are repeated too often")
        })?;
        result
    }
}

#[cold]
fn unsupported(what: impl std::fmt::Display) -> Error {
    Error::new(format!("{what} is not supported"))
}
