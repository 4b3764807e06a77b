//! Runs everything under `filetests/`. `wavelift test --bless filetests` rewrites the listings.
//!
//! A whole run also fails if some ISLE rule fires in no filetest.

use std::process::ExitCode;

use wavelift::coverage::{self, RULES};

fn main() -> ExitCode {
    let trials = wavelift::filetest::trials(&["filetests".into()], false, None).unwrap();
    let count = trials.len() as u64;
    let conclusion = libtest_mimic::run(&libtest_mimic::Arguments::from_args(), trials);
    let unfired: Vec<_> = coverage::unfired().map(|rule| &RULES[rule]).collect();
    if !coverage::ENABLED || conclusion.num_passed < count || unfired.is_empty() {
        return conclusion.exit_code();
    }
    for rule in unfired {
        eprintln!("{rule}: no filetest fires this rule\n{}\n", rule.text);
    }
    eprintln!("`wavelift fuzz --rule FILE:LINE` looks for a filetest that does");
    ExitCode::FAILURE
}
