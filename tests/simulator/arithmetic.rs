//! Modifiers, modes and lane movement, against values worked out from AMD's descriptions.

use super::run;

/// What each lane of `v2` holds after the body, which starts with the operands in `v3` and up.
#[track_caller]
fn lanes(target: &str, operands: &[u32], body: &str) -> Vec<u32> {
    let moves = operands.iter().zip(3..).map(|(bits, at)| format!("v_mov_b32 v{at}, {bits:#x}\n"));
    let body = body.replace('\n', "\ns_nop 4\n");
    let text = format!(
        "{}v_mov_b32 v2, 0x55555555\ns_nop 4\n{body}\ns_nop 4\nglobal_store_dword v1, v2, s[4:5]",
        moves.collect::<String>()
    );
    run(target, 1, &text).unwrap()
}

#[track_caller]
fn check(targets: &str, operands: &[u32], body: &str, expected: u32) {
    for target in targets.split(' ') {
        let found = lanes(target, operands, body)[0];
        assert!(found == expected, "{target}: `{body}` gives {found:#x}, not {expected:#x}");
    }
}

const ONE: u32 = 1f32.to_bits();

fn mode(first: u32, bits: u32, value: u32) -> String {
    format!("s_setreg_imm32_b32 hwreg(HW_REG_MODE, {first}, {bits}), {value}\n")
}

#[test]
fn each_rounding_mode() {
    let (tiny, minus) = (1e-30f32.to_bits(), 1 << 31);
    // To nearest, up, down and towards zero.
    for (rounding, [above, below, zero, half, huge, double]) in (0..).zip([
        [ONE, ONE, 0, 0x3c01, 0x7c00, 0],
        [ONE + 1, ONE, 0, 0x3c01, 0x7c00, 1],
        [ONE, ONE - 1, minus, 0x3c00, 0x7bff, 0],
        [ONE, ONE - 1, 0, 0x3c00, 0x7bff, 0],
    ]) {
        let check = |operands: &[u32], body: &str, expected| {
            check("gfx900", operands, &(mode(0, 4, rounding * 5) + body), expected);
        };
        check(&[ONE, tiny], "v_add_f32 v2, v3, v4", above);
        check(&[ONE, tiny], "v_fma_f32 v2, -v4, v4, v3", below);
        check(&[ONE], "v_sub_f32 v2, v3, v3", zero);
        check(&[ONE + 0x1800], "v_cvt_f16_f32 v2, v3", half);
        check(&[1e6f32.to_bits()], "v_cvt_f16_f32 v2, v3", huge);
        check(&[0, 0, 0x1000_0000], "v_add_f64 v[2:3], 1.0, v[4:5]", double);
    }
}

#[test]
fn denormals_follow_the_mode() {
    let multiply = |value| mode(4, 2, value) + "v_mul_f32 v2, v3, v4";
    let (half, least_normal) = (0.5f32.to_bits(), 0x0080_0000);
    for (denormals, result, source) in [(0, 0, 0), (1, 0, 1), (2, 1, 0), (3, 1, 1)] {
        check("gfx900 gfx1100", &[least_normal, half], &multiply(denormals), result << 22);
        check("gfx900 gfx1100", &[1 << 22, 2f32.to_bits()], &multiply(denormals), source << 23);
    }
}

#[test]
fn small_floats_saturate_on_request() {
    let (huge, saturate) = ([1e6f32.to_bits(), f32::INFINITY.to_bits()], mode(23, 1, 1));
    check("gfx942", &huge, &format!("{saturate}v_cvt_f16_f32 v2, v3"), 0x7bff);
    check("gfx942", &huge, &format!("{saturate}v_cvt_f16_f32 v2, v4"), 0x7c00);
    check("gfx942", &huge, "v_cvt_pk_fp8_f32 v2, v3, v3", 0x5555_8080);
    check("gfx942", &huge, &format!("{saturate}v_cvt_pk_fp8_f32 v2, v3, -v3"), 0x5555_ff7f);
    check("gfx1201", &huge, &format!("{saturate}v_cvt_pk_fp8_f32 v2, v3, -v3"), 0x5555_fe7e);
    check("gfx1201", &huge, &format!("{saturate}v_cvt_pk_bf8_f32 v2, v3, v4"), 0x5555_7c7b);
}

#[test]
fn scaled_conversions() {
    let operands = [0x0038_4000, 6f32.to_bits(), 8f32.to_bits()];
    check("gfx950", &operands, "v_cvt_scalef32_f32_fp8 v2, v3, v4 op_sel:[1,0,0]", operands[2]);
    check("gfx950", &operands, "v_cvt_scalef32_pk_f16_fp8 v2, v3, v4", 0x4800_0000);
    check("gfx950", &operands, "v_cvt_scalef32_pk_fp8_f32 v2, v5, v4, v4", 0x5555_3c40);
}

#[test]
fn source_and_output_modifiers() {
    let all = "gfx900 gfx1030 gfx1201";
    check(all, &[3f32.to_bits()], "v_add_f32 v2, -|v3|, 1.0", (-2f32).to_bits());
    check(all, &[3f32.to_bits()], "v_add_f32 v2, v3, 1.0 clamp", ONE);
    check(all, &[f32::NAN.to_bits()], "v_add_f32 v2, v3, 1.0 clamp", 0);
    let halved = mode(4, 6, 0) + "v_add_f32 v2, v3, 1.0 div:2";
    check("gfx900 gfx1030", &[3f32.to_bits()], &halved, 2f32.to_bits());
    check("gfx1030 gfx1201", &[!1], "v_add_nc_u32 v2, v3, 5 clamp", !0);
    check("gfx1030 gfx1201", &[1 << 31], "v_sub_nc_i32 v2, v3, 5 clamp", 1 << 31);
}

#[test]
fn parts_of_registers() {
    let add = "v_add_u32_sdwa v2, sext(v3), v4 src0_sel:BYTE_1 src1_sel:WORD_1";
    let operands = [0xf000, 0x0003_0000];
    check("gfx900", &operands, add, -13i32 as u32);
    let steered = |rest| add.replace("src0", &format!("dst_sel:BYTE_2 dst_unused:{rest} src0"));
    check("gfx900", &operands, &steered("UNUSED_PAD"), 0x00f3_0000);
    check("gfx900", &operands, &steered("UNUSED_SEXT"), 0xfff3_0000);
    check("gfx900", &operands, &steered("UNUSED_PRESERVE"), 0x55f3_5555);
    let halves = [0x4000_3c00, 0x4400_4200];
    let crossed = "v_pk_add_f16 v2, v3, v4 op_sel:[1,0] op_sel_hi:[0,1] neg_hi:[1,0]";
    check("gfx900 gfx1100", &halves, crossed, 0x4200_4500);
    let mixed = "v_fma_mix_f32 v2, v3, v4, 1.0 op_sel:[1,0,0] op_sel_hi:[1,1,0]";
    check("gfx906 gfx1100", &halves, mixed, 7f32.to_bits());
    check("gfx900", &halves, "v_add_f16 v2, v3, v4", 0x4400);
    check("gfx1030", &halves, "v_add_f16 v2, v3, v4", 0x5555_4400);
    check("gfx1100", &halves, "v_add_f16 v2.h, v3.h, v4.l", 0x4500_5555);
}

#[test]
fn signalling_nans_pass_a_minimum_in_ieee_mode() {
    let operands = [0x7f80_0001, ONE];
    check("gfx900 gfx1100", &operands, "v_min_f32 v2, v3, v4", 0x7fc0_0001);
    check("gfx900 gfx1100", &operands, &(mode(9, 1, 0) + "v_min_f32 v2, v3, v4"), ONE);
    check("gfx1201", &operands, "v_min_num_f32 v2, v3, v4", ONE);
}

#[test]
fn both_halves_of_a_pair_read_before_either_writes() {
    let swap = "v_dual_mov_b32 v3, v2 :: v_dual_mov_b32 v2, v3";
    check("gfx1100", &[7], swap, 7);
    check("gfx1100", &[7], &format!("{swap}\nv_mov_b32 v2, v3"), 0x5555_5555);
}

#[test]
fn lanes_read_their_neighbours() {
    const OLD: u32 = 0x5555_5555;
    let dpp =
        |target, control: &str| lanes(target, &[], &format!("v_mov_b32_dpp v2, v0 {control}"));
    assert_eq!(dpp("gfx900", "row_shr:1")[15..18], [14, OLD, 16]);
    assert_eq!(dpp("gfx900", "row_shr:1 bound_ctrl:1")[15..18], [14, 0, 16]);
    assert_eq!(dpp("gfx900", "row_ror:1 bank_mask:0x1")[..5], [15, 0, 1, 2, OLD]);
    assert_eq!(dpp("gfx900", "row_bcast:15 row_mask:0xa")[31..33], [15, OLD]);
    assert_eq!(dpp("gfx900", "wave_shl:1")[62..64], [63, OLD]);
    assert_eq!(dpp("gfx1100", "quad_perm:[3,2,1,0]")[4..8], [7, 6, 5, 4]);
    assert_eq!(dpp("gfx1100/64", "row_xmask:3")[60..64], [63, 62, 61, 60]);
    assert_eq!(dpp("gfx1100", "dpp8:[1,1,7,0,0,0,0,0]")[8..11], [9, 9, 15]);
    let across = "v_xor_b32 v3, 132, v1\nds_bpermute_b32 v2, v3, v0\ns_waitcnt lgkmcnt(0)";
    for (target, lane) in [("gfx900", 33), ("gfx1100/64", 1), ("gfx1201/64", 33)] {
        assert_eq!(lanes(target, &[], across)[0], lane, "{target}");
    }
}
