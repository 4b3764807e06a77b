//! A compiler from SSA IR to AMDGPU code objects, with no LLVM, assembler or linker.
//!
//! Build a module with [`ir::FunctionBuilder`] and give it to a [`Compiler`], or [`compile`] text:
//!
//! ```
//! let text = "kernel %one(out: ptr.global) {
//!     store 1:i32, out
//!     return
//! }";
//! let object = wavelift::compile(text, &wavelift::Options::new("gfx1100".parse()?))?;
//! assert!(object.bytes.starts_with(b"\x7fELF"));
//! # Ok::<(), wavelift::Error>(())
//! ```
//!
//! | Feature | Adds |
//! |---|---|
//! | `llvm` | Reading LLVM IR text |
//! | `sim` | `runtime`, which launches kernels on the simulator, and `sim` itself |
//! | `hip` | Launching on a GPU |
//! | `cli` (default) | All of those, and the `wavelift` command |

#[macro_use]
pub mod ir;

pub mod assembler;
pub mod descriptor;
pub mod object;
#[cfg(feature = "sim")]
pub mod runtime;
#[cfg(feature = "sim")]
pub mod sim;
pub mod target;

mod compiler;
mod embed;
mod error;
mod legalize;
mod lower;
mod mathlib;
mod opt;

// These are for the command line, the tests and the fuzz targets, and may change at any time.
#[doc(hidden)]
pub mod coverage;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod filetest;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod fuzz;
#[doc(hidden)]
pub mod isa;
#[cfg(feature = "llvm")]
#[doc(hidden)]
pub mod llvm;
#[doc(hidden)]
pub mod machine;
#[cfg(feature = "sim")]
#[doc(hidden)]
pub mod report;

pub use compiler::{CodeObject, Compiler, Options, Statistics};
pub use embed::{VERSION, compile};
pub use error::{Error, ErrorDetails, Result};
pub use target::Target;
