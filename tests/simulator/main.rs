//! The simulator on handwritten assembly, and `wavelift run`.

mod arithmetic;
mod command;
mod faults;
mod hazards;
mod memory;
mod rows;
mod support;
mod timing;

use wavelift::{Result, Target, sim};

/// A processor's name, with `/64` after it for waves of 64 lanes.
fn target(name: &str) -> Target {
    match name.strip_suffix("/64") {
        Some(name) => target(name).with_wave_size(64).unwrap(),
        None => name.parse().unwrap(),
    }
}

/// Runs a body that finds the buffer's address in `s[4:5]`, and four times its work-item's number
/// in `v1`.
fn run(name: &str, waves: u32, body: &str) -> Result<Vec<u32>> {
    let wait = if name.starts_with("gfx12") { "s_wait_kmcnt 0" } else { "s_waitcnt lgkmcnt(0)" };
    let start =
        format!("s_load_dwordx2 s[4:5], s[0:1], 0\nv_lshlrev_b32 v1, 2, v0\n{wait}\ns_nop 4");
    let options = sim::Options { mesa_rules: true, step_limit: 10_000, ..Default::default() };
    Ok(support::run_with(&format!("{start}\n{body}"), &target(name), waves, options)?.0)
}

/// The body has a part `<<wrong|right>>`. With the first it must stop with a message that has the
/// words in it, and with the second it must run.
#[track_caller]
fn twins(targets: &str, waves: u32, body: &str, words: &str) {
    let (before, rest) = body.split_once("<<").unwrap();
    let (choices, after) = rest.split_once(">>").unwrap();
    let (wrong, right) = choices.split_once('|').unwrap();
    for name in targets.split(' ') {
        match run(name, waves, &format!("{before}{wrong}{after}")) {
            Ok(_) => panic!("{name} runs with `{wrong}`:\n{body}"),
            Err(error) => assert!(error.message.contains(words), "{name}: {error}\n{body}"),
        }
        if let Err(error) = run(name, waves, &format!("{before}{right}{after}")) {
            panic!("{name} stops with `{right}`: {error}\n{body}");
        }
    }
}
