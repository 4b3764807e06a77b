//! Machine code, and the passes between selection and encoding.

pub mod clobbers;
pub mod code;
pub mod finish;
pub mod regalloc;
pub mod schedule;
