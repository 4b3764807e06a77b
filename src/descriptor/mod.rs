//! How the hardware lays data out: buffer and image descriptors, texel formats, small floats and
//! the lanes of a matrix.
//!
//! The host builds descriptors with these types. The interpreter and the simulator read them back
//! through the same pure functions.

mod buffer;
mod format;
mod image;
mod matrix;
mod small_float;

pub use buffer::{BufferAccess, BufferDescriptor, RangeCheck, Swizzle};
pub use format::{Format, Number, Select};
pub use image::{Dimension, ImageDescriptor};
pub use matrix::{Element, MatrixInput, MatrixLayout, MatrixProduct};
pub use small_float::{Float8, round_to_bf16, round_to_f16};

/// The `width` bits of `word` that start at bit `low`.
pub(crate) const fn bits(word: u32, low: u32, width: u32) -> u32 {
    (word >> low) & (u32::MAX >> (32 - width))
}

/// The low `width` bits of `word` as a signed number.
pub(crate) const fn signed(word: u32, width: u32) -> i32 {
    ((word << (32 - width)) as i32) >> (32 - width)
}
