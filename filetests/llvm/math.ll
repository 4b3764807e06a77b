; The math functions whose shapes `tests/math` does not cover.
; test: run
; target: gfx1100 gfx942

define amdgpu_kernel void @second_results(ptr addrspace(1) %first, ptr addrspace(1) %second, ptr addrspace(1) %numbers, float %x) {
  %second1 = getelementptr float, ptr addrspace(1) %second, i32 1
  %second2 = getelementptr float, ptr addrspace(1) %second, i32 2
  %numbers1 = getelementptr i32, ptr addrspace(1) %numbers, i32 1
  %numbers2 = getelementptr i32, ptr addrspace(1) %numbers, i32 2
  %sine = call float @_Z6sincosfPU3AS1f(float %x, ptr addrspace(1) %second)
  %part = call float @_Z4modffPU3AS1f(float %x, ptr addrspace(1) %second1)
  %fraction = call float @_Z5fractfPU3AS1f(float %x, ptr addrspace(1) %second2)
  %mantissa = call float @_Z5frexpfPU3AS1i(float %x, ptr addrspace(1) %numbers)
  %rest = call float @_Z6remquoffPU3AS1i(float %x, float 1.0, ptr addrspace(1) %numbers1)
  %log = call float @_Z8lgamma_rfPU3AS1i(float %x, ptr addrspace(1) %numbers2)
  %a = insertvalue [6 x float] poison, float %sine, 0
  %b = insertvalue [6 x float] %a, float %part, 1
  %c = insertvalue [6 x float] %b, float %fraction, 2
  %d = insertvalue [6 x float] %c, float %mantissa, 3
  %e = insertvalue [6 x float] %d, float %rest, 4
  %f = insertvalue [6 x float] %e, float %log, 5
  store [6 x float] %f, ptr addrspace(1) %first
  ret void
}
; run: %second_results(out f32[6], out f32[3], out i32[3], -2.75) within=1e-6 ==
;     [-0.381661, -0.75, 0.25, -0.6875, 0.25, 0.00448790], [-0.9243024, -2, -3], [2, -3, -1]

define amdgpu_kernel void @neighbours(ptr addrspace(1) %out, double %x, double %y) {
  %next = call double @__ocml_nextafter_f64(double %x, double %y)
  %larger = call double @__ocml_maxmag_f64(double %x, double %y)
  %smaller = call double @__ocml_minmag_f64(double %x, double %y)
  %inverse = call double @__ocml_rlen4_f64(double %y, double %y, double %y, double %y)
  %a = insertvalue [4 x double] poison, double %next, 0
  %b = insertvalue [4 x double] %a, double %larger, 1
  %c = insertvalue [4 x double] %b, double %smaller, 2
  %d = insertvalue [4 x double] %c, double %inverse, 3
  store [4 x double] %d, ptr addrspace(1) %out
  ret void
}
; run: %neighbours(out f64[4], 1.0, -2.0) == [0.9999999999999999, -2, 1, 0.25]
; run: %neighbours(out f64[4], 0.0, inf) == [5e-324, inf, 0, 0]

define amdgpu_kernel void @classes(ptr addrspace(1) %out, half %x) {
  %class = call i32 @__ocml_fpclassify_f16(half %x)
  %exponent = call i32 @__ocml_ilogb_f16(half %x)
  %sign = call i32 @__ocml_signbit_f16(half %x)
  %finite = call i32 @__ocml_isfinite_f16(half %x)
  %a = insertvalue [4 x i32] poison, i32 %class, 0
  %b = insertvalue [4 x i32] %a, i32 %exponent, 1
  %c = insertvalue [4 x i32] %b, i32 %sign, 2
  %d = insertvalue [4 x i32] %c, i32 %finite, 3
  store [4 x i32] %d, ptr addrspace(1) %out
  ret void
}
; run: %classes(out i32[4], 10.0) == [4, 3, 0, 1]
; run: %classes(out i32[4], -1e-6) == [3, -20, 1, 1]
; run: %classes(out i32[4], -inf) == [1, 2147483647, 1, 0]
; run: %classes(out i32[4], 0.0) == [2, -2147483648, 0, 1]

; AMD's own library defines its functions in terms of intrinsics that need ours.
define internal float @__ocml_exp_f32(float %x) noinline {
  %power = call float @llvm.exp.f32(float %x)
  %marked = fadd float %power, 100.0
  ret float %marked
}

define amdgpu_kernel void @own_definition(ptr addrspace(1) %out, float %x) {
  %y = call float @__ocml_exp_f32(float %x)
  store float %y, ptr addrspace(1) %out
  ret void
}
; run: %own_definition(out f32[1], 0.0) ulp=1 == [101]
