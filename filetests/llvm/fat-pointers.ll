; Address space 7: what is out of the buffer's range reads as 0, and is not written.
; test: run
; target: gfx1100 gfx1201 gfx942

define amdgpu_kernel void @sum(ptr addrspace(8) %to, ptr addrspace(8) %from, i32 %count) {
entry:
  %first = addrspacecast ptr addrspace(8) %from to ptr addrspace(7)
  %out = addrspacecast ptr addrspace(8) %to to ptr addrspace(7)
  br label %loop
loop:
  %at = phi ptr addrspace(7) [ %first, %entry ], [ %next, %loop ]
  %i = phi i32 [ 0, %entry ], [ %done, %loop ]
  %pair = load { i16, i16 }, ptr addrspace(7) %at
  %high = extractvalue { i16, i16 } %pair, 1
  %wide = zext i16 %high to i32
  %old = atomicrmw add ptr addrspace(7) %out, i32 %wide syncscope("agent") acq_rel
  %done = add i32 %i, 1
  %place = getelementptr i32, ptr addrspace(7) %out, i32 %done
  store i32 %old, ptr addrspace(7) %place
  %next = getelementptr i8, ptr addrspace(7) %at, i64 4
  %more = icmp ult i32 %done, %count
  br i1 %more, label %loop, label %exit
exit:
  %swapped = cmpxchg ptr addrspace(7) %out, i32 60, i32 61 monotonic monotonic
  ret void
}
; run: %sum(out i32[5] as buffer, i16[1, 10, 2, 20, 3, 30] as buffer, 6) == [61, 0, 10, 30, 60]
