//! Generates code from the tables in `tables/` and the rules in `isle/`.

mod coverage;
mod ir;
mod isa;
mod rules;

use std::path::PathBuf;

fn main() {
    let out = PathBuf::from(std::env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    println!("cargo::rerun-if-changed=tables");
    println!("cargo::rerun-if-changed=isle");
    rules::generate(&out, &ir::generate(&out), &isa::generate(&out));
    coverage::instrument(&out);
}
