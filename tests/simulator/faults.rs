//! Each kind of fault but hazards, on code that has it and on a twin that does not.

use super::{run, twins};

const MODERN: &str = "gfx900 gfx90a gfx942 gfx1030 gfx1100 gfx1100/64";

#[test]
fn a_register_read_before_its_wait() {
    let body = "global_load_dword v2, v1, s[4:5]
                <<|s_waitcnt vmcnt(0)>>
                v_mov_b32 v3, v2";
    twins(MODERN, 1, body, "missing wait: v2 is read before vmcnt");
    let body = "ds_load_b32 v2, v1
                <<s_wait_kmcnt 0|s_wait_dscnt 0>>
                v_mov_b32 v3, v2";
    twins("gfx1201", 1, body, "v2 is read before dscnt");
}

#[test]
fn a_wait_that_counts_one_too_many() {
    let body = "global_load_dword v2, v1, s[4:5]
                global_load_dword v3, v1, s[4:5]
                s_waitcnt <<vmcnt(2)|vmcnt(1)>>
                v_mov_b32 v4, v2";
    twins(MODERN, 1, body, "v2 is read");
}

#[test]
fn a_counted_wait_for_what_returns_out_of_order() {
    let body = "ds_read_b32 v2, v1
                s_load_dword s6, s[4:5], 0
                s_waitcnt <<lgkmcnt(1)|lgkmcnt(0)>>
                v_mov_b32 v3, v2";
    twins(MODERN, 1, body, "v2 is read before lgkmcnt");
}

#[test]
fn a_register_overwritten_before_its_wait() {
    let body = "global_load_dword v2, v1, s[4:5]
                <<|s_waitcnt vmcnt(0)>>
                v_mov_b32 v2, 0";
    twins(MODERN, 1, body, "v2 is overwritten");
    let body = "global_load_b32 v2, v1, s[4:5]
                <<|s_wait_loadcnt 0>>
                global_load_b32 v2, v1, s[4:5]";
    twins("gfx1201", 1, body, "v2 is overwritten");
}

#[test]
fn a_store_that_overtakes_a_scalar_load() {
    let body = "s_load_dword s6, s[4:5], 0
                <<s_nop 0|s_waitcnt lgkmcnt(0)>>
                global_store_dword v1, v0, s[4:5]";
    twins(MODERN, 1, body, "lane 0 has a missing wait");
}

#[test]
fn a_scalar_load_of_what_a_vector_store_wrote() {
    let body = "global_store_dword v1, v0, s[4:5]
                s_waitcnt vmcnt(0)
                s_load_dword s6, s[4:5], <<8|512>>";
    twins(MODERN, 1, body, "stale read");
}

#[test]
fn a_read_of_lds_before_the_load_that_fills_it() {
    let body = "s_mov_b32 m0, 0
                s_nop 0
                global_load_lds_dword v1, s[4:5]
                <<|s_waitcnt vmcnt(0)>>
                ds_read_b32 v2, v1";
    twins("gfx942", 1, body, "offset 0 of LDS is read before vmcnt");
}

#[test]
fn a_register_beyond_the_declared_count() {
    twins("gfx803 gfx1100 gfx1201", 1, "v_mov_b32 <<v96|v95>>, 0", "v96 is beyond");
    twins("gfx700 gfx900", 1, "s_mov_b32 <<s96|s79>>, 0", "s96 is beyond");
    twins(
        "gfx803",
        1,
        "s_mov_b64 vcc, 0\ns_mov_b32 <<s86|s85>>, 0",
        "uses 89 SGPRs, beyond its 88",
    );
    twins("gfx942", 1, "v_accvgpr_write_b32 <<a16|a15>>, 0", "a16 is beyond");
    let body = "s_mov_b32 m0, <<94|93>>\nv_movreld_b32 v2, v0";
    twins("gfx1100", 1, body, "v96 is beyond");
}

#[test]
fn an_access_outside_a_buffer() {
    let body = "global_load_dword v2, v1, s[4:5] offset:<<900|768>>";
    twins(MODERN, 1, body, "lane 31 reads 4 bytes");
    let body = "global_store_dword v1, v0, s[4:5] offset:<<-4|0>>";
    twins(MODERN, 1, body, "outside a buffer: that is offset -4 and it has 1024 bytes");
    twins(MODERN, 1, "global_load_dword v2, v1, <<s[8:9]|s[4:5]>>", "uninitialised");
    twins(MODERN, 1, "s_load_dword s6, s[4:5], <<1024|1020>>", "the scalar unit reads 4 bytes");
    twins(MODERN, 1, "global_store_byte v0, v0, <<s[0:1]|s[4:5]>>", "a read-only part");
}

#[test]
fn a_lost_carry_between_the_halves_of_an_address() {
    let body = "s_add_u32 s4, s4, 512
                <<|s_addc_u32 s5, s5, 0>>
                global_load_dword v2, v1, s[4:5]";
    twins(MODERN, 1, body, "outside a buffer");
}

#[test]
fn an_access_outside_lds() {
    let body = "ds_write_b32 v1, v0 offset:<<132|0>>";
    twins(MODERN, 1, body, "lane 31 writes 4 bytes at offset 256, outside the workgroup's 256");
    twins("gfx700 gfx803", 1, "<<|s_mov_b32 m0, -1>>\nds_read_b32 v2, v1", "m0, which bounds LDS");
}

#[test]
fn an_access_outside_scratch() {
    let body = "v_mov_b32 v2, <<16|12>>\nscratch_store_dword v2, v0, off";
    twins("gfx942 gfx1100 gfx1201", 1, body, "at offset 16, outside its 16 bytes of scratch");
}

#[test]
fn a_misaligned_access() {
    let body = "global_atomic_add v1, v0, s[4:5] offset:<<2|4>>";
    twins(MODERN, 1, body, "must be aligned to 4 bytes");
    let body = "s_mov_b32 m0, -1\nv_mov_b32 v2, <<4|8>>\nds_read_b64 v[4:5], v2";
    twins("gfx803", 1, body, "must be aligned to 8 bytes");
}

#[test]
fn a_race_in_lds() {
    let exchange = |between: &str| {
        format!("ds_store_b32 v1, v0\n{between}\nv_xor_b32 v2, 128, v1\nds_load_b32 v3, v2")
    };
    let race = "in a race: wave";
    twins("gfx1100", 2, &exchange("s_waitcnt lgkmcnt(0)\n<<|s_barrier>>"), race);
    twins("gfx1100", 2, &exchange("<<|s_waitcnt lgkmcnt(0)>>\ns_barrier"), race);
    let split = "<<|s_wait_dscnt 0>>\ns_barrier_signal -1\ns_wait_dscnt 0\ns_barrier_wait -1";
    twins("gfx1201", 2, &exchange(split), race);
}

#[test]
fn waves_may_share_a_dword_of_lds_but_not_a_byte() {
    let body = "v_lshrrev_b32 v2, <<6|5>>, v0\nds_store_b8 v2, v0";
    twins("gfx1100", 2, body, "in a race: wave 0 wrote byte 0");
}

#[test]
fn a_read_races_with_an_atomic_only_across_a_barrier() {
    let body = "v_mov_b32 v2, 0\nds_add_u32 v2, v0\n<<s_barrier|>>\nds_load_b32 v3, v2";
    twins("gfx1100", 2, body, "in a race");
}

#[test]
fn a_barrier_that_cannot_complete() {
    twins("gfx1201", 2, "<<|s_barrier_signal -1>>\ns_barrier_wait -1", "cannot complete");
}

#[test]
fn an_old_barrier_reached_with_a_load_pending() {
    let body = "global_load_dword v2, v1, s[4:5]\n<<|s_waitcnt vmcnt(0)>>\ns_barrier";
    twins("gfx900 gfx908", 2, body, "the barrier is reached before vmcnt");
}

#[test]
fn a_loop_that_never_ends() {
    let body = "s_mov_b32 s6, 100
                again: s_sub_u32 s6, s6, <<0|1>>
                s_cbranch_scc0 again";
    twins(MODERN, 2, body, "step limit of 10000");
}

#[test]
fn a_wave_that_traps_or_leaves_the_code() {
    twins(MODERN, 1, "s_trap <<2|3>>", "the kernel trapped");
    twins(MODERN, 1, "<<s_setpc_b64 s[4:5]|>>", "outside the code");
}

#[test]
fn a_fault_names_its_place() {
    let error = run("gfx1100", 2, "global_store_b32 v1, v0, s[4:5] offset:880").unwrap_err();
    assert_eq!(error.function.as_deref(), Some("k"));
    let (instruction, rest) = error.message.split_once(" at 0x").unwrap();
    assert_eq!(instruction, "`global_store_b32 v1, v0, s[4:5] offset:880`");
    assert!(rest.contains("14, in wave 1 of workgroup (0, 0, 0): lane 4 writes 4 bytes"), "{rest}");
}
