//! The instruction table, and the encoder, decoder, printer and assembler that it drives.

mod binary;
mod check;
mod constant;
mod encoding;
mod hash;
mod image;
mod inst;
pub mod latency;
mod limits;
mod matrix;
mod operand;
mod row;
mod table;
mod text;
mod waits;

pub use binary::{Decoded, decode, decode_all, encode, encode_control, encode_pair};
pub use check::can_pair;
pub use inst::{Alias, Field, Form, Inst};
pub use limits::{constant_bus_limit, offset_range};
pub use matrix::{Element, MatrixShape};
pub use operand::{Kind, Operand, sgpr};
pub use row::{Accepts, Flags, Format, Immediate, Row, Slot, Type};
pub(crate) use table::Column;
pub use table::Op;
pub use text::Text;
pub(crate) use text::{
    Cursor, Deferred, Half, Symbols, Value, assemble_instruction, resembles_register,
};
pub use waits::{Delay, DelayAlu, Depctr, Waitcnt};
