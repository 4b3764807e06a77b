//! Generates code from the tables in `tables/` and the rules in `isle/`, and the version string.

mod coverage;
mod ir;
mod isa;
mod rules;
mod version;

use std::path::PathBuf;

fn main() {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    rules::generate(&out, &ir::generate(&out), &isa::generate(&out));
    coverage::instrument(&out);
    version::export();
}
