//! Reads the instruction table.

use std::path::Path;

/// What the rule compiler needs to know of a row.
pub struct Signature {
    /// The row's name, such as `v_add_nc_u32`.
    pub name: String,
    /// How many source slots it has.
    pub sources: usize,
}

/// Writes the table as Rust.
pub fn generate(_out: &Path) -> Vec<Signature> {
    Vec::new()
}
