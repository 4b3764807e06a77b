; test: compile
; target: gfx803 gfx942 gfx1100 gfx1201

define amdgpu_kernel void @time(ptr addrspace(1) %out) {
  %now = call i64 @llvm.readsteadycounter()
  store i64 %now, ptr addrspace(1) %out
  ret void
}
