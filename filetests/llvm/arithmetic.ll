; Intrinsics that the importer spells out, and those that come from the library.
; test: run
; target: gfx1100 gfx1201 gfx942

define amdgpu_kernel void @fixed(ptr addrspace(1) %out, i32 %x, i32 %y) {
  %product = call i32 @llvm.smul.fix.i32(i32 %x, i32 %y, i32 4)
  %clamped = call i32 @llvm.smul.fix.sat.i32(i32 %x, i32 2147483647, i32 1)
  %quotient = call i32 @llvm.udiv.fix.i32(i32 %y, i32 16, i32 8)
  %carryless = call i32 @llvm.clmul.i32(i32 %y, i32 3)
  %order = call i32 @llvm.scmp.i32.i32(i32 %x, i32 %y)
  %a = insertvalue [5 x i32] poison, i32 %product, 0
  %b = insertvalue [5 x i32] %a, i32 %clamped, 1
  %c = insertvalue [5 x i32] %b, i32 %quotient, 2
  %d = insertvalue [5 x i32] %c, i32 %carryless, 3
  %e = insertvalue [5 x i32] %d, i32 %order, 4
  store [5 x i32] %e, ptr addrspace(1) %out
  ret void
}
; run: %fixed(out i32[5], -40, 24) == [-60, -2147483648, 384, 40, -1]

define amdgpu_kernel void @directed(ptr addrspace(1) %out, float %x) {
  %up = call half @llvm.fptrunc.round.f16.f32(float %x, metadata !"round.upward")
  %down = call half @__ocml_cvtrtn_f16_f32(float %x)
  %inward = call half @_Z16convert_half_rtzf(float %x)
  %a = insertvalue [3 x half] poison, half %up, 0
  %b = insertvalue [3 x half] %a, half %down, 1
  %c = insertvalue [3 x half] %b, half %inward, 2
  store [3 x half] %c, ptr addrspace(1) %out
  ret void
}
; run: %directed(out f16[3], 2049.5) == [2050, 2048, 2048]
; run: %directed(out f16[3], -2048.5) == [-2048, -2050, -2048]
; run: %directed(out f16[3], 1e9) == [inf, 65504, 65504]
; run: %directed(out i16[3], -1e-20) == [0x8000, 0x8001, 0x8000]

define amdgpu_kernel void @from_integer(ptr addrspace(1) %out, i32 %x) {
  %up = call float @_Z17convert_float_rtpi(i32 %x)
  %inward = call float @_Z17convert_float_rtzj(i32 %x)
  %a = insertvalue [2 x float] poison, float %up, 0
  %b = insertvalue [2 x float] %a, float %inward, 1
  store [2 x float] %b, ptr addrspace(1) %out
  ret void
}
; run: %from_integer(out f32[2], 16777217) == [16777218, 16777216]
; run: %from_integer(out f32[2], -1) == [-1, 4294967040]

define amdgpu_kernel void @bytes(ptr addrspace(1) %out, i32 %x, i32 %y, float %z) {
  %sad = call i32 @llvm.amdgcn.sad.u8(i32 %x, i32 %y, i32 100)
  %masked = call i32 @llvm.amdgcn.msad.u8(i32 %x, i32 %y, i32 100)
  %mean = call i32 @llvm.amdgcn.lerp(i32 %x, i32 %y, i32 1)
  %norm = call <2 x i16> @llvm.amdgcn.cvt.pknorm.i16(float %z, float -3.0)
  %bits = bitcast <2 x i16> %norm to i32
  %a = insertvalue [4 x i32] poison, i32 %sad, 0
  %b = insertvalue [4 x i32] %a, i32 %masked, 1
  %c = insertvalue [4 x i32] %b, i32 %mean, 2
  %d = insertvalue [4 x i32] %c, i32 %bits, 3
  store [4 x i32] %d, ptr addrspace(1) %out
  ret void
}
; run: %bytes(out i32[4], 0x0a141e28, 0x0000ff01, 0.25) == [394, 364, 0x050a8e15, 0x80012000]

; The first 53 bits of 2 / pi, and the next.
define amdgpu_kernel void @two_over_pi(ptr addrspace(1) %out, double %x, i32 %segment) {
  %bits = call double @llvm.amdgcn.trig.preop.f64(double %x, i32 %segment)
  store double %bits, ptr addrspace(1) %out
  ret void
}
; run: %two_over_pi(out i64[1], 1.0, 0) == [0x3fe45f306dc9c882]
; run: %two_over_pi(out i64[1], 1.0, 1) == [0x3c94a7f09d5f47d4]

define amdgpu_kernel void @library(ptr addrspace(1) %out, float %x) {
  %power = call float @llvm.pow.f32(float %x, float 3.0)
  %rest = frem float 11.0, %x
  %length = call float @__ocml_len3_f32(float %x, float 4.0, float 12.0)
  %scaled = call float @__ocml_scalb_f32(float %x, float -2.0)
  %a = insertvalue [4 x float] poison, float %power, 0
  %b = insertvalue [4 x float] %a, float %rest, 1
  %c = insertvalue [4 x float] %b, float %length, 2
  %d = insertvalue [4 x float] %c, float %scaled, 3
  store [4 x float] %d, ptr addrspace(1) %out
  ret void
}
; run: %library(out f32[4], 3.0) ulp=2 == [27, 2, 13, 0.75]
