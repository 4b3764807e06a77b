//! The intermediate representation: typed SSA with block parameters, written for one lane.

#[macro_use]
pub(crate) mod patterns;

mod append;
mod builder;
pub mod cfg;
mod entities;
pub mod eval;
mod function;
pub mod interpret;
pub mod limits;
pub mod loops;
mod module;
mod opcodes;
mod shapes;
pub(crate) mod text;
mod types;
mod verify;

pub use builder::{FunctionBuilder, InstBuilder, Operand, Variable};
pub use entities::*;
pub use function::*;
pub use module::*;
pub use opcodes::*;
pub use text::{Literal, parse};
pub use types::Type;
pub use verify::{Verifier, verify};
