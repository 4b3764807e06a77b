; Triton starts each kernel that makes 8-bit floats by turning on the clamping of overflows.
; test: run
; target: gfx942 gfx1201

define amdgpu_kernel void @clamped(ptr addrspace(1) %half, ptr addrspace(1) %bytes, float %x) {
  call void @llvm.amdgcn.s.setreg(i32 1473, i32 1)
  %narrow = fptrunc float %x to half
  store half %narrow, ptr addrspace(1) %half
  %packed = call i32 @llvm.amdgcn.cvt.pk.bf8.f32(float %x, float 0.0, i32 0, i1 false)
  %back = call float @llvm.amdgcn.cvt.f32.bf8(i32 %packed, i32 0)
  store float %back, ptr addrspace(1) %bytes
  ret void
}
; run: %clamped(out f16[1], out f32[1], -1e9) == [-65504], [-57344]
