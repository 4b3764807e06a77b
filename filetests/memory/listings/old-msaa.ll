; The first spelling of `image.msaa.load`, with typed pointers and the old mangling.
; test: compile precise-output
; target: gfx1030 gfx1100

define amdgpu_ps <4 x float> @no_samples(<8 x i32> inreg %r, i32 addrspace(1)* inreg %out, i32 %x) {
  %both = call { <4 x float>, i32 } @llvm.amdgcn.image.msaa.load.1d.v4f32i32.i32(i32 15, i32 %x, <8 x i32> %r, i32 1, i32 0)
  %texel = extractvalue { <4 x float>, i32 } %both, 0
  %status = extractvalue { <4 x float>, i32 } %both, 1
  store i32 %status, i32 addrspace(1)* %out
  ret <4 x float> %texel
}
;| == gfx1030
;|     v_mov_b32_e32 v5, 0
;|     v_mov_b32_e32 v6, 0
;|     v_mov_b32_e32 v7, 0
;|     v_mov_b32_e32 v8, 0
;|     v_mov_b32_e32 v9, 0
;|     v_mov_b32_e32 v1, 0
;|     image_load v[5:9], v0, s[0:7] dmask:0xf dim:SQ_RSRC_IMG_1D unorm tfe
;|     s_waitcnt vmcnt(0)
;|     global_store_dword v1, v9, s[8:9]
;|     v_mov_b32_e32 v0, v5
;|     v_mov_b32_e32 v1, v6
;|     v_mov_b32_e32 v2, v7
;|     v_mov_b32_e32 v3, v8
;|     s_endpgm
;| == gfx1100
;|     v_dual_mov_b32 v5, 0 :: v_dual_mov_b32 v6, 0
;|     v_dual_mov_b32 v7, 0 :: v_dual_mov_b32 v8, 0
;|     v_mov_b32_e32 v9, 0
;|     v_mov_b32_e32 v1, 0
;|     image_load v[5:9], v0, s[0:7] dmask:0xf dim:SQ_RSRC_IMG_1D unorm tfe
;|     s_waitcnt vmcnt(0)
;|     global_store_b32 v1, v9, s[8:9]
;|     v_dual_mov_b32 v0, v5 :: v_dual_mov_b32 v1, v6
;|     v_dual_mov_b32 v2, v7 :: v_dual_mov_b32 v3, v8
;|     s_endpgm

define amdgpu_ps <4 x float> @all_channels(<8 x i32> inreg %r, i32 %x, i32 %y, i32 %sample) {
  %texel = call <4 x float> @llvm.amdgcn.image.msaa.load.2dmsaa.v4f32.i32(i32 15, i32 %x, i32 %y, i32 %sample, <8 x i32> %r, i32 0, i32 0)
  ret <4 x float> %texel
}
;| == gfx1030
;|     image_msaa_load v[0:3], v[0:2], s[0:7] dmask:0xf dim:SQ_RSRC_IMG_2D_MSAA unorm
;|     s_endpgm
;| == gfx1100
;|     image_load v[0:3], v[0:2], s[0:7] dmask:0xf dim:SQ_RSRC_IMG_2D_MSAA unorm
;|     s_endpgm

define amdgpu_ps <4 x float> @one_channel(<8 x i32> inreg %r, i32 %x, i32 %y, i32 %sample) {
  %texel = call <4 x float> @llvm.amdgcn.image.msaa.load.2dmsaa.v4f32.i32(i32 2, i32 %x, i32 %y, i32 %sample, <8 x i32> %r, i32 0, i32 0)
  ret <4 x float> %texel
}
;| == gfx1030
;|     image_msaa_load v0, v[0:2], s[0:7] dmask:0x2 dim:SQ_RSRC_IMG_2D_MSAA unorm
;|     v_mov_b32_e32 v3, 0
;|     v_mov_b32_e32 v1, v3
;|     v_mov_b32_e32 v2, v3
;|     s_endpgm
;| == gfx1100
;|     image_msaa_load v[0:3], v[0:2], s[0:7] dmask:0x2 dim:SQ_RSRC_IMG_2D_MSAA unorm
;|     s_endpgm
