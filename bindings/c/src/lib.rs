//! The C interface. The comments on public items are those of `include/wavelift.h`.
//!
//! Every pointer is null, or valid for what its comment says; that is each function's safety rule.
#![expect(clippy::missing_safety_doc)]

mod boundary;
pub mod compile;
pub mod error;
pub mod runtime;
