; Shuffles and OpenCL's collective functions.
; test: run
; target: gfx1100 gfx1201 gfx942 gfx700
; target: gfx1100 gfx1201 wave64

@shared = internal addrspace(3) global [80 x i32] poison

define internal void @put(ptr addrspace(1) %out, i32 %value) {
  %id = call i64 @_Z12get_local_idj(i32 0)
  %at = getelementptr i32, ptr addrspace(1) %out, i64 %id
  store i32 %value, ptr addrspace(1) %at
  ret void
}

; Each lane reads the one at the other end of its wave.
define amdgpu_kernel void @mirror(ptr addrspace(1) %out) {
  %lane = call i32 @_Z22get_sub_group_local_idv()
  %source = xor i32 %lane, -1
  %other = call i32 @llvm.amdgcn.wave.shuffle.i32(i32 %lane, i32 %source)
  %size = call i32 @llvm.amdgcn.wavefrontsize()
  %sum = add i32 %lane, %other
  %gap = sub i32 %size, %sum
  call void @put(ptr addrspace(1) %out, i32 %gap)
  ret void
}
; run: %mirror(out i32[64]) workgroup(64) == [1 * 64]

define amdgpu_kernel void @count(ptr addrspace(1) %before, ptr addrspace(1) %total, ptr addrspace(1) %chosen) {
  %rank = call i32 @_Z29work_group_scan_exclusive_addi(i32 1)
  call void @put(ptr addrspace(1) %before, i32 %rank)
  %most = call i32 @_Z21work_group_reduce_maxi(i32 %rank)
  call void @put(ptr addrspace(1) %total, i32 %most)
  %one = call i32 @_Z20work_group_broadcastim(i32 %rank, i64 65)
  call void @put(ptr addrspace(1) %chosen, i32 %one)
  ret void
}
; run: %count(out i32[70], out i32[70], out i32[70]) workgroup(70) == [0..70], [69 * 70], [65 * 70]

define amdgpu_kernel void @copy(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %events = alloca ptr, addrspace(5)
  %first = call ptr @_Z29async_work_group_strided_copyPU3AS3iPU3AS1Kimm9ocl_event(ptr addrspace(3) @shared, ptr addrspace(1) %in, i64 5, i64 2, ptr null)
  call void @_Z17wait_group_eventsiPU3AS59ocl_event(i32 1, ptr addrspace(5) %events)
  %second = call ptr @_Z21async_work_group_copyPU3AS1iPU3AS3Kim9ocl_event(ptr addrspace(1) %out, ptr addrspace(3) @shared, i64 5, ptr null)
  ret void
}
; run: %copy(out i32[6], i32[1..10]) workgroup(2) == [1, 3, 5, 7, 9, 0]

define amdgpu_kernel void @direct(ptr addrspace(1) %out, ptr addrspace(1) %in) {
  %id = call i32 @llvm.amdgcn.workitem.id.x()
  %from = getelementptr i32, ptr addrspace(1) %in, i32 %id
  call void @llvm.amdgcn.global.load.lds(ptr addrspace(1) %from, ptr addrspace(3) @shared, i32 4, i32 4, i32 0)
  call void asm sideeffect "s_waitcnt vmcnt(0) ; the load\0A\09s_barrier", "~{memory}"()
  %place = sub i32 4, %id
  %same = call i32 asm "", "=v,0"(i32 %place)
  %at = getelementptr i32, ptr addrspace(3) @shared, i32 %same
  %value = load i32, ptr addrspace(3) %at
  call void @put(ptr addrspace(1) %out, i32 %value)
  ret void
}
; run: %direct(out i32[4], i32[10..15]) workgroup(4) == [14, 13, 12, 11]
