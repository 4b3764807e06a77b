//! The instruction table, and the encoder, decoder, printer and assembler that it drives.

mod constant;
mod encoding;
mod image;
mod inst;
pub mod latency;
mod limits;
mod matrix;
mod operand;
mod row;
mod table;
mod waits;

pub use inst::{Alias, Field, Form, Inst};
pub use limits::{constant_bus_limit, offset_range};
pub use matrix::{Element, MatrixShape};
pub use operand::{Kind, Operand, sgpr};
pub use row::{Accepts, Flags, Format, Immediate, Row, Slot, Type};
pub(crate) use table::Column;
pub use table::Op;
pub use waits::{Delay, DelayAlu, Depctr, Waitcnt};
