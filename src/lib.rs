//! A compiler from SSA IR to AMDGPU code objects.

#[macro_use]
pub mod ir;

pub mod assembler;
mod compiler;
pub mod coverage;
pub mod descriptor;
mod embed;
mod error;
#[cfg(feature = "cli")]
pub mod filetest;
#[cfg(feature = "cli")]
pub mod fuzz;
pub mod isa;
pub mod legalize;
#[cfg(feature = "llvm")]
pub mod llvm;
pub mod lower;
pub mod machine;
pub mod mathlib;
pub mod object;
pub mod opt;
#[cfg(feature = "sim")]
pub mod report;
#[cfg(feature = "sim")]
pub mod runtime;
#[cfg(feature = "sim")]
pub mod sim;
pub mod target;

pub use compiler::{CodeObject, Compiler, Options, Statistics};
pub use embed::{VERSION, compile};
pub use error::{Error, ErrorDetails, Result};
pub use target::Target;
