//! The hazards of each generation, with too little between two instructions and with just enough.

use super::twins;

/// Two instructions that need so many wait states.
#[track_caller]
fn apart(targets: &str, first: &str, states: u32, second: &str) {
    let nops = |count| "s_nop 0\n".repeat(count as usize);
    let body = format!("{first}\n<<{}|{}>>{second}", nops(states - 1), nops(states));
    twins(targets, 1, &body, &format!("needs {states} wait states and has {}", states - 1));
}

/// Two instructions that need the cure between them.
#[track_caller]
fn cured(targets: &str, first: &str, cure: &str, second: &str, words: &str) {
    twins(targets, 1, &format!("{first}\n<<|{cure}>>\n{second}"), words);
}

const GCN: &str = "gfx700 gfx803 gfx900 gfx908 gfx90a gfx942 gfx950";
const CDNA3: &str = "gfx942 gfx950";

#[test]
fn wait_states_up_to_gfx9() {
    let no_records = "s_mov_b64 s[8:9], 0\ns_mov_b64 s[10:11], 0\n";
    let first = format!("{no_records}v_readfirstlane_b32 s6, v0");
    apart(GCN, &first, 5, "buffer_load_dword v2, off, s[8:11], s6");
    apart(GCN, "v_readfirstlane_b32 s6, v0", 4, "v_readlane_b32 s7, v0, s6");
    apart(GCN, "v_cmp_eq_u32 vcc, v0, v1", 4, "v_div_fmas_f32 v2, v0, v0, v0");
    apart(GCN, "s_setreg_imm32_b32 hwreg(HW_REG_MODE, 0, 2), 0", 2, "s_getreg_b32 s6, hwreg(1)");
    let dpp = "v_mov_b32_dpp v3, v2 row_shr:1 row_mask:0xf bank_mask:0xf";
    apart("gfx803 gfx900 gfx942", "v_mov_b32 v2, v0", 2, dpp);
    apart("gfx803 gfx900 gfx942", "v_cmpx_eq_u32 vcc, v0, v0", 5, dpp);
    let store = "global_store_dwordx4 v1, v[4:7], s[4:5]";
    apart("gfx900 gfx90a", store, 1, "v_mov_b32 v5, 0");
    apart(CDNA3, store, 2, "v_mov_b32 v5, 0");
    apart("gfx900", "s_mov_b32 m0, 1", 1, "s_movrels_b32 s6, s4");
}

#[test]
fn wait_states_of_cdna3() {
    apart(CDNA3, "v_rcp_f32 v2, v0", 1, "v_mov_b32 v3, v2");
    apart(CDNA3, "v_cmp_eq_u32 vcc, v0, v1", 2, "v_cndmask_b32 v2, v0, v1, vcc");
    apart(CDNA3, "v_mov_b32 v2, v0", 1, "v_readfirstlane_b32 s6, v2");
    apart(CDNA3, "v_cmpx_eq_u32 vcc, v0, v0", 4, "v_readlane_b32 s6, v0, 1");
    apart(CDNA3, "v_mov_b32_sdwa v2, v0 dst_sel:WORD_1", 1, "v_mov_b32 v3, v2");
    apart("gfx950", "v_mov_b32 v2, v0", 2, "v_permlane16_swap_b32 v2, v3");
    apart("gfx90a gfx942", "v_dot2_f32_f16 v2, v0, v0, v0", 3, "v_mov_b32 v3, v2");
}

#[test]
fn wait_states_around_mfma() {
    let product = "v_mfma_f32_32x32x8f16 a[0:15], v[2:3], v[4:5], a[0:15]";
    for (target, states) in [("gfx908", 18), ("gfx90a", 19), ("gfx942", 11), ("gfx950", 12)] {
        apart(target, product, states, "v_accvgpr_read_b32 v6, a3");
        apart(target, "v_mov_b32 v2, 0", 2, product);
        apart(target, "v_cmpx_eq_u32 vcc, v0, v0", 4, product);
    }
    let small = "v_mfma_f32_16x16x16f16 v[8:11], v[2:3], v[4:5], v[12:15]";
    apart("gfx942", small, 3, "v_mov_b32 v12, 0");
    apart("gfx942", small, 7, "v_mfma_f32_16x16x16f16 v[16:19], v[8:9], v[4:5], 0");
    apart("gfx942", small, 5, "v_mfma_f32_16x16x16f16 v[16:19], v[2:3], v[4:5], v[10:13]");
    apart("gfx908", "v_accvgpr_write_b32 a0, v0", 3, "v_accvgpr_read_b32 v2, a0");
    let double = "v_mfma_f64_16x16x4f64 v[8:15], v[2:3], v[4:5], 0";
    apart("gfx90a gfx942", double, 11, "v_mov_b32 v2, v8");
    apart("gfx90a gfx942", double, 18, "global_store_dword v1, v8, s[4:5]");
}

#[test]
fn a_stale_vccz() {
    let branch = "s_cbranch_vccz next\nnext:";
    cured(GCN, "s_mov_b32 vcc_lo, 1", "s_mov_b64 vcc, vcc", branch, "vccz may be stale");
}

#[test]
fn a_replayed_run_of_loads() {
    let loads = ["s_load_dword s6, s[4:5], 0", "s_load_dword s4, s[0:1], 0"];
    cured("gfx900 gfx942 gfx1010", loads[0], "s_nop 0", loads[1], "reads and writes s4");
    let (load, store) = ("global_load_dword v2, v1, s[4:5]", "global_store_dword v1, v0, s[4:5]");
    cured("gfx900 gfx942", load, "s_nop 0", store, "a store may not follow a load");
}

#[test]
fn hazards_of_gfx10() {
    let (load, compare) = ("global_load_dword v2, v1, s[4:5]", "v_cmpx_eq_u32 v0, v0");
    cured("gfx1010", load, "v_nop", "s_mov_b32 s4, 0", "may still read it");
    cured("gfx1010", load, "v_nop", "s_and_saveexec_b32 s6, -1", "may still read it");
    let (scalar_load, write) = ("s_load_dword s6, s[4:5], 0", "v_readfirstlane_b32 s4, v0");
    cured("gfx1010", scalar_load, "s_mov_b32 null, 0", write, "may still be reading");
    cured("gfx1010", "s_mov_b32 s6, exec_lo", "s_waitcnt_depctr 0xfffe", compare, "v_cmpx");
    let branch = "ds_read_b32 v3, v1\ns_branch next\nnext:";
    cured("gfx1010", branch, "s_waitcnt_vscnt null, 0", load, "two sides of a branch");
    let (atomic, mode) = ("global_atomic_fmax v1, v0, s[4:5]", "s_denorm_mode 0");
    cured("gfx1010 gfx1030", atomic, "s_nop 2", mode, "after a float atomic");
    let permute = "v_permlane16_b32 v2, v0, s4, s5";
    cured("gfx1010 gfx1100 gfx1201", compare, "v_mov_b32 v0, v0", permute, "v_permlane");
}

#[test]
fn hazards_of_gfx11() {
    let drain = "s_waitcnt_depctr 0xfff";
    let moves = |count| "v_mov_b32 v4, v0\n".repeat(count);
    let first = format!("v_rcp_f32 v2, v0\n{}", moves(5));
    cured("gfx1100", &first, drain, "v_mov_b32 v3, v2", "transcendental result");
    cured("gfx1100", &first, &moves(1), "v_mov_b32 v3, v2", "transcendental result");
    let across = "v_mov_b32 v2, 0\ns_mov_b64 exec, -1\nv_mov_b32 v3, 0";
    cured("gfx1100/64 gfx1151/64", across, drain, "v_add_f32 v4, v2, v3", "change of exec");
    let mask = "v_cndmask_b32 v2, v0, v1, s[6:7]\ns_mov_b64 s[6:7], 0";
    cured("gfx1100/64", mask, "s_waitcnt_depctr 0xfffe", "s_mov_b32 s8, s6", "sa_sdst");
    let wmma = |to, from| format!("v_wmma_f32_16x16x16_f16 v[{to}], v[{from}], v[8:15], 0");
    cured("gfx1100", &wmma("16:23", "8:15"), "v_nop", &wmma("24:31", "16:23"), "WMMA result");
    cured("gfx1100", "v_nop", "s_nop 0", "s_sendmsg sendmsg(MSG_DEALLOC_VGPRS)", "needs an s_nop");
}

#[test]
fn hazards_of_gfx12() {
    let by_salu = "v_mov_b32 v2, s7\ns_mov_b32 s6, 0";
    cured("gfx1201 gfx1201/64", by_salu, "s_wait_alu 0xfffe", "s_mov_b32 s8, s6", "sa_sdst");
    let (by_valu, read) = ("v_mov_b32 v2, s6\nv_readfirstlane_b32 s6, v0", "v_mov_b32 v3, s6");
    cured("gfx1201", by_valu, "s_wait_alu 0xf1ff", read, "va_sdst");
    cured("gfx1201", by_valu, "s_mov_b32 s10, s20", read, "va_sdst");
    let select = "v_cndmask_b32 v2, v0, v1, vcc_lo";
    let compare = format!("{select}\nv_cmp_eq_u32 vcc_lo, v0, v1");
    cured("gfx1201", &compare, "s_wait_alu 0xfffd", select, "va_vcc");
}
