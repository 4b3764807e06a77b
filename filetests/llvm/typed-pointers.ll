; The spellings of LLVM 15: typed pointers, constant expressions, old intrinsics, and version 4.
; test: run
; target: gfx1100 gfx942

%list = type { i32, %list addrspace(1)* }

@lengths = internal addrspace(4) constant [3 x i32] [i32 5, i32 6, i32 7]
@counter = internal addrspace(3) global i32 undef

define internal i32 @twice(i32 %0) #0 {
  %2 = shl i32 %0, 1
  ret i32 %2
}

define amdgpu_kernel void @old(i32 addrspace(1)* nocapture %0, %list addrspace(1)* %1) #0 {
  %3 = getelementptr inbounds %list, %list addrspace(1)* %1, i64 0, i32 0
  %4 = load i32, i32 addrspace(1)* %3, align 4
  store i32 %4, i32 addrspace(3)* @counter
  %5 = call i32 @llvm.amdgcn.atomic.inc.i32.p3i32(i32 addrspace(3)* @counter, i32 100, i32 2, i32 0, i1 false)
  %6 = load i32, i32 addrspace(3)* @counter
  %7 = call i32 (i32) bitcast (i32 (i32)* @twice to i32 (i32)*)(i32 %6)
  %8 = load i32, i32 addrspace(4)* getelementptr inbounds ([3 x i32], [3 x i32] addrspace(4)* @lengths, i64 0, i64 2)
  %9 = add i32 %7, select (i1 icmp ne (i32 1, i32 2), i32 zext (i8 200 to i32), i32 0)
  %10 = add i32 %9, %8
  call void @llvm.dbg.value(metadata i32 %10, metadata !1, metadata !DIExpression())
  store i32 %10, i32 addrspace(1)* %0
  ret void
}
; run: %old(out i32[1], i32[9, 0, 0, 0]) == [227]

attributes #0 = { argmemonly nounwind "amdgpu-flat-work-group-size"="1,256" }
!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdgpu_code_object_version", i32 400}
!1 = !{}
