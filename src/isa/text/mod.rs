//! Instructions as text, in LLVM's syntax.

mod cursor;
mod expression;
mod immediates;
mod mnemonic;
mod modifiers;
mod names;
mod operands;
mod parse;
mod print;
mod syntax;

pub(crate) use cursor::Cursor;
pub(crate) use expression::{Half, Symbols, Value};
pub(crate) use names::resembles_register;
pub(super) use names::{dpp_control_name, is_known_hint};
pub(crate) use parse::{Deferred, assemble_instruction};
pub use print::Text;
