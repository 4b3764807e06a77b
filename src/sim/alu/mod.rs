//! Arithmetic, for the scalar and the vector unit alike.
//!
//! An instruction is decoded once into a [`Plan`]: where each source's bits lie, their type, and a
//! formula. Running it widens the sources of all lanes to `i64` or `f64`, applies the formula, and
//! narrows the result. So one formula serves every width, and the packed forms too.

mod batch;
mod division;
mod float;
mod integer;
mod plan;
mod rounding;
mod stage;

pub use batch::{Batch, Formula, Mode, fill};
pub use float::{max_number, min_number};
pub use plan::{Path, Plan, Rest, Source};
pub use stage::{constant, narrow, widen};
