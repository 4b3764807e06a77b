//! Forms of memory access that the compiler's own tests do not reach.

use wavelift::descriptor::{BufferDescriptor, Dimension, Format, ImageDescriptor, Swizzle};

use super::{run, target};

/// Puts a descriptor that was built for address 0 in `s8` and up.
fn describe(words: &[u32]) -> String {
    words.iter().zip(8..).map(|(word, at)| format!("s_mov_b32 s{at}, {word:#x}\n")).collect()
}

#[test]
fn an_unaligned_access_follows_the_swizzle() {
    let swizzle = Some(Swizzle { element_bytes: 4, index_stride: 64 });
    let buffer = BufferDescriptor { swizzle, add_lane: true, ..BufferDescriptor::raw(0, !0) };
    let body = describe(&buffer.encode(target("gfx900").generation()))
        + "s_or_b64 s[8:9], s[8:9], s[4:5]
           v_mov_b32 v2, 0x44332211
           buffer_store_dword v2, off, s[8:11], 0 offset:1";
    let words = run("gfx900", 1, &body).unwrap();
    assert_eq!([words[5], words[64 + 5]], [0x3322_1100, 0x44]);
}

#[test]
fn images_have_atomics_and_one_mip_level() {
    let image = ImageDescriptor::new(0, Dimension::D1, Format::F32, &[16]).unwrap();
    let start = describe(&image.encode(target("gfx1100").generation()))
        + "s_lshr_b64 s[6:7], s[4:5], 8\ns_or_b64 s[8:9], s[8:9], s[6:7]\n";
    let fields = "s[8:15] dmask:0x1 dim:SQ_RSRC_IMG_1D unorm";
    let run = |body: String| run("gfx1100", 1, &format!("{start}{body} {fields}")).unwrap();
    let sums = run("v_and_b32 v2, 17, v0\nimage_atomic_add v0, v2,".into());
    assert_eq!(sums[..3], [56, 64, 0]);
    let levels = run("v_mov_b32 v2, v0\nv_and_b32 v3, 1, v0\nimage_store_mip v1, v[2:3],".into());
    assert_eq!(levels[..5], [0, 0, 8, 0, 16]);
}

#[test]
fn append_and_consume_count_the_active_lanes() {
    let body = "v_mov_b32 v2, 8
                ds_store_b32 v2, v2
                s_mov_b32 m0, 8
                ds_append v3
                s_mov_b32 exec_lo, 7
                ds_consume v4
                ds_load_b32 v5, v2
                s_waitcnt lgkmcnt(0)
                global_store_b96 v2, v[3:5], s[4:5]";
    assert_eq!(run("gfx1100", 1, body).unwrap()[2..5], [8, 40, 37]);
}

#[test]
fn a_scalar_load_on_gfx7_reaches_past_4_gib() {
    // It reads the kernel's argument again, from 12 GiB below.
    let body = "s_sub_u32 s9, s1, 3
                s_mov_b32 s8, s0
                s_load_dword s6, s[8:9], 0xc0000000
                s_waitcnt lgkmcnt(0)
                s_cmp_eq_u32 s6, s4
                s_cselect_b32 s6, 2, 1
                v_mov_b32 v2, s6
                v_mov_b32 v0, s4
                v_mov_b32 v1, s5
                flat_store_dword v[0:1], v2";
    assert_eq!(run("gfx700", 1, body).unwrap()[0], 2);
}
