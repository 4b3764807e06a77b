//! The instruction table, and the encoder, decoder, printer and assembler that it drives.

mod inst;
mod operand;

pub use inst::{Alias, Field, Form, Inst};
pub use operand::{Kind, Operand, sgpr};

/// An instruction of the table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u16)]
pub enum Op {
    SEndpgm,
}
