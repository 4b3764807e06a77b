; The intrinsics that rearrange or mask lanes.
; test: run
; target: gfx1100 gfx942

define amdgpu_kernel void @rearrange(ptr addrspace(1) %out, <4 x i32> %x, <4 x i32> %y) {
  %reversed = call <4 x i32> @llvm.vector.reverse.v4i32(<4 x i32> %x)
  %spliced = call <4 x i32> @llvm.vector.splice.right.v4i32(<4 x i32> %x, <4 x i32> %y, i32 1)
  %woven = call <8 x i32> @llvm.vector.interleave2.v8i32(<4 x i32> %x, <4 x i32> %y)
  %middle = call <4 x i32> @llvm.vector.extract.v4i32.v8i32(<8 x i32> %woven, i64 4)
  %halves = call { <2 x i32>, <2 x i32> } @llvm.vector.deinterleave2.v4i32(<4 x i32> %y)
  %odd = extractvalue { <2 x i32>, <2 x i32> } %halves, 1
  %steps = call <4 x i32> @llvm.stepvector.v4i32()
  %patched = call <4 x i32> @llvm.vector.insert.v4i32.v2i32(<4 x i32> %steps, <2 x i32> %odd, i64 2)
  %a = insertvalue [4 x <4 x i32>] poison, <4 x i32> %reversed, 0
  %b = insertvalue [4 x <4 x i32>] %a, <4 x i32> %spliced, 1
  %c = insertvalue [4 x <4 x i32>] %b, <4 x i32> %middle, 2
  %d = insertvalue [4 x <4 x i32>] %c, <4 x i32> %patched, 3
  store [4 x <4 x i32>] %d, ptr addrspace(1) %out
  ret void
}
; run: %rearrange(out i32[16], [1, 2, 3, 4], [5, 6, 7, 8]) ==
;     [4, 3, 2, 1, 4, 5, 6, 7, 3, 7, 4, 8, 0, 1, 6, 8]

define amdgpu_kernel void @masks(ptr addrspace(1) %out, ptr addrspace(1) %in, i32 %count) {
  %inside = call <4 x i1> @llvm.get.active.lane.mask.v4i1.i32(i32 0, i32 %count)
  %x = call <4 x i32> @llvm.masked.load.v4i32.p1(ptr addrspace(1) align 4 %in, <4 x i1> %inside, <4 x i32> splat (i32 9))
  %is_odd = trunc <4 x i32> %x to <4 x i1>
  call void @llvm.masked.compressstore.v4i32(<4 x i32> %x, ptr addrspace(1) %out, <4 x i1> %is_odd)
  %y = call <4 x i32> @llvm.masked.expandload.v4i32(ptr addrspace(1) %in, <4 x i1> %is_odd, <4 x i32> zeroinitializer)
  %places = getelementptr i32, ptr addrspace(1) %out, <4 x i32> <i32 7, i32 6, i32 5, i32 4>
  call void @llvm.masked.scatter.v4i32.v4p1(<4 x i32> %y, <4 x ptr addrspace(1)> %places, i32 4, <4 x i1> splat (i1 true))
  ret void
}
; run: %masks(out i32[8], i32[1, 2, 3], 3) == [1, 3, 9, 0, 3, 2, 0, 1]
