//! Assembly files in LLVM's syntax, to code objects and back. `docs/assembly.md` has the syntax.

mod directives;
mod disassemble;
mod file;
mod link;
mod symbols;

pub use disassemble::{disassemble, disassemble_raw};
use file::Assembler;

use crate::object::Object;
use crate::{Error, Result, Target};

/// Assembles a file into a code object that is ready to load.
///
/// A kernel's `.amdhsa_wavefront_size32` overrides the target's wave size for its code.
pub fn assemble(text: &str, target: &Target) -> Result<Vec<u8>> {
    let object = Assembler::read(text, target)?.link()?;
    // Well-formed YAML may still say something that no loader can use.
    Object::read(&object).map_err(|error| {
        let place = text.lines().position(|line| line.trim().starts_with(".amdgpu_metadata"));
        error.at_line(place.unwrap_or(0) as u32 + 1)
    })?;
    Ok(object)
}

/// Assembles a file into the bytes of its code alone.
///
/// ```
/// let target = "gfx1100".parse()?;
/// let code = wavelift::assembler::assemble_raw("s_endpgm", &target)?;
/// assert_eq!(code, [0x00, 0x00, 0xb0, 0xbf]);
/// # Ok::<(), wavelift::Error>(())
/// ```
pub fn assemble_raw(text: &str, target: &Target) -> Result<Vec<u8>> {
    Assembler::read(text, target)?.into_code()
}

/// The target that a file names with `.amdgcn_target`.
pub fn declared_target(text: &str) -> Result<Target> {
    match file::directives_named(text, ".amdgcn_target").next() {
        Some(mut cursor) => directives::target(&mut cursor),
        None => Err(Error::new("the file has no `.amdgcn_target`").with_help("name a target")),
    }
}
