//! What the cycle model charges for, beyond the arithmetic that `cycle_model` holds against LLVM.

use super::{support, target};

/// The cycles that the body adds to a wave that has loaded the buffer's address.
fn cycles(name: &str, waves: u32, body: &str) -> u64 {
    let total = |body: &str| {
        let text = format!("s_load_dwordx2 s[4:5], s[0:1], 0\ns_waitcnt lgkmcnt(0)\n{body}");
        support::run_with(&text, &target(name), waves, Default::default()).unwrap().1.cycles
    };
    total(body) - total("")
}

#[test]
fn a_load_costs_its_latency_only_where_it_is_awaited() {
    let load = "global_load_ubyte v2, v0, s[4:5]\n";
    let work = "s_nop 9\n";
    for (name, latency) in [("gfx900", 80), ("gfx1100", 320)] {
        assert_eq!(cycles(name, 1, load), 1);
        assert_eq!(cycles(name, 1, &format!("{load}{work}s_waitcnt vmcnt(0)")), latency);
        assert_eq!(cycles(name, 1, &format!("{load}s_waitcnt vmcnt(0)\n{work}")), latency + 10);
        let second = "global_load_ubyte v3, v0, s[4:5]";
        let counted = format!("{load}{work}{second}\ns_waitcnt vmcnt(1)");
        assert_eq!(cycles(name, 1, &counted), latency);
    }
}

#[test]
fn wide_accesses_queue_for_their_unit() {
    let loads = "ds_load_b128 v[4:7], v0\nds_load_b128 v[8:11], v0\ns_waitcnt lgkmcnt(0)";
    assert_eq!(cycles("gfx1100", 1, loads), 20 + 2 * 4 - 1);
}

#[test]
fn a_pair_issues_as_one_and_a_wide_wave_as_two() {
    let pair = "v_dual_mov_b32 v2, v0 :: v_dual_mov_b32 v3, 0\n";
    let singles = "v_mov_b32 v2, v0\nv_mov_b32 v3, 0\n";
    let rate = |name, text: &str| cycles(name, 1, &text.repeat(11)) - cycles(name, 1, text);
    assert_eq!(rate("gfx1100", pair), 10);
    assert_eq!(rate("gfx1100", singles), 20);
    assert_eq!(rate("gfx1100/64", singles), 40);
}

#[test]
fn only_a_taken_branch_is_slow() {
    assert_eq!(cycles("gfx1100", 1, "s_cbranch_execz next\nnext:"), 1);
    assert_eq!(cycles("gfx1100", 1, "s_cbranch_execnz next\nnext:"), 32);
}

#[test]
fn waves_leave_a_barrier_together() {
    let uneven = "v_cmp_eq_u32 vcc, 0, v0\ns_cbranch_vccz next\ns_nop 15\ns_nop 15\nnext:\n";
    let with = |last: &str| cycles("gfx900", 2, &format!("{uneven}{last}"));
    // The first wave runs 33 cycles of branch and nops where the second runs 8.
    assert_eq!(with("s_barrier") - with("s_nop 0"), 33 - 8);
}
