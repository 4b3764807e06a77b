//! How large a module may be. Each limit is far above what real kernels need.

use crate::{Error, Result};

/// Bytes of text: `.wlir`, LLVM IR or assembly.
pub const TEXT_BYTES: usize = 64 << 20;
/// Functions and variables in a module, and its source files.
pub const SYMBOLS: usize = 1 << 18;
/// Instructions, parameters, constants and stack slots, in one function and in one text.
pub const VALUES: usize = 1 << 21;
/// Operands of the instructions that have more than three, in one function and in one text.
pub const OPERANDS: usize = 1 << 24;
/// Blocks in one function.
pub const BLOCKS: usize = 1 << 19;
/// Ways out of one block.
pub const EDGES: usize = 1 << 19;
/// Parameters of a function, and results of a function.
pub const PARAMETERS: usize = 1 << 12;
/// Work-items in a workgroup.
pub const WORKGROUP: u32 = 1024;
/// Bytes in all the stack slots of one function, and in an argument passed by reference.
pub const STACK_BYTES: u64 = 1 << 24;
/// Bytes in one global.
pub const GLOBAL_BYTES: u64 = 1 << 30;
/// Bytes of all that a code object must spell out: variables that are constant or have a value.
pub const DATA_BYTES: u64 = 256 << 20;
/// The base-2 logarithm of an alignment.
pub const ALIGN: u8 = 16;

/// Refuses a text that no reader should start on.
pub(crate) fn check_text(text: &str) -> Result<()> {
    if text.len() > TEXT_BYTES {
        let error = Error::new(format!("the text is over {} MiB long", TEXT_BYTES >> 20));
        return Err(error.at_span(text, TEXT_BYTES..TEXT_BYTES));
    }
    // A comment would swallow such a file whole.
    if !text.contains('\n') && text.trim_end().contains('\r') {
        let error = Error::new("the lines end in a carriage return alone");
        return Err(error.at_line(1).with_help("save the file with LF or CRLF line ends"));
    }
    Ok(())
}

/// Refuses a count that is past its limit. The message reads "`owner` has at most `most` `things`".
#[inline]
pub(crate) fn check_count(owner: &str, count: usize, most: usize, things: &str) -> Result<()> {
    if count <= most { Ok(()) } else { Err(too_many(owner, most, things)) }
}

#[cold]
fn too_many(owner: &str, most: usize, things: &str) -> Error {
    Error::new(format!("{owner} has at most {most} {things}"))
}

/// Refuses more than [`DATA_BYTES`].
pub(crate) fn check_data(bytes: u64) -> Result<()> {
    match bytes {
        ..=DATA_BYTES => Ok(()),
        _ => Err(Error::new(format!("the data takes more than {} MiB", DATA_BYTES >> 20))),
    }
}
