//! Passes over loops.

mod body;
mod cloner;
pub mod hoist;
pub mod induction;
pub mod rotate;
pub mod unroll;
