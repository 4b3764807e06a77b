//! What a program that embeds the compiler needs beside it.

use std::cell::Cell;

use crate::{CodeObject, Compiler, Options, Result};

/// The crate's version and a hash of its source. With the input and the options, it makes a key for
/// a cache of code objects.
pub const VERSION: &str = concat!(env!("CARGO_PKG_VERSION"), "+", env!("WAVELIFT_SOURCE_HASH"));

thread_local! {
    static COMPILER: Cell<Option<Box<Compiler>>> = const { Cell::new(None) };
}

/// Compiles `.wlir` or LLVM IR text with a [`Compiler`] that the calling thread keeps warm.
///
/// ```
/// let options = wavelift::Options::new("gfx942".parse()?);
/// let object = wavelift::compile("kernel %nothing() {\n return\n}", &options)?;
/// assert_eq!(object.kernels[0].name, "nothing");
/// # Ok::<(), wavelift::Error>(())
/// ```
pub fn compile(text: &str, options: &Options) -> Result<CodeObject> {
    // It is taken out, so that a panic drops it and leaves no half-changed state behind. A thread
    // that is ending may have no slot left, and then keeps nothing.
    let mut compiler = COMPILER.try_with(Cell::take).ok().flatten().unwrap_or_default();
    let compiled = compiler.compile_text(text, options);
    COMPILER.try_with(|slot| slot.set(Some(compiler))).ok();
    compiled
}
