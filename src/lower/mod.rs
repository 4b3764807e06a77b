//! Selects machine instructions.
