; What is not supported is refused by name, on its line.
; test: compile

define amdgpu_kernel void @k() {
  %x = call i32 asm "v_mov_b32 $0, 1", "=v"() ; error: inline assembly (`v_mov_b32`)
  ret void
}
; ---
define amdgpu_kernel void @k(ptr addrspace(4) %format) {
  %n = call i32 (ptr addrspace(4), ...) @printf(ptr addrspace(4) %format) ; error: printing (`printf`)
  ret void
}
; ---
define amdgpu_kernel void @k() {
  %d = call i64 @__ockl_printf_begin(i64 0) ; error: printing (`__ockl_printf_begin`)
  ret void
}
; ---
define amdgpu_kernel void @k(i32 %n) {
  %p = alloca i32, i32 %n, addrspace(5) ; error: `alloca` of variable size
  ret void
}
; ---
define amdgpu_kernel void @k(i256 %x) { ; error: the type `i256`
  ret void
}
; ---
define amdgpu_kernel void @k() {
  call void @llvm.amdgcn.s.setreg(i32 2049, i32 3) ; error: writing a hardware register
  ret void
}
; ---
define amdgpu_kernel void @k() {
  %p = call ptr addrspace(4) @llvm.amdgcn.implicitarg.ptr() ; error: before code object version 5
  ret void
}
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdgpu_code_object_version", i32 400}
; ---
define amdgpu_kernel void @k() {
  %x = call float @__ocml_add_rtz_f32(float 1.0, float 2.0) ; error: has no `__ocml_add_rtz_f32`
  ret void
}
; ---
define amdgpu_kernel void @k() {
  %x = add i32 %y, 1 ; error: `%y` is not defined
  ret void
}
; ---
target triple = "x86_64-unknown-linux-gnu" ; error: not for an AMD GPU
