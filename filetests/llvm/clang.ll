; The style of clang and rustc: attributes, debug records, a switch, overflow checks and odd widths.
; test: run
; target: gfx1100 gfx1201 gfx942
source_filename = "sum.cl"
target triple = "amdgcn-amd-amdhsa"

$sum = comdat any

@weights = internal unnamed_addr addrspace(4) constant [2 x double] [double 5.000000e-01, double 0x4000000000000000], align 8

; Function Attrs: convergent nounwind
define protected amdgpu_kernel void @checked_sum(ptr addrspace(1) noundef writeonly align 8 captures(none) %out, ptr addrspace(1) noalias noundef readonly %in, i32 noundef %count) local_unnamed_addr #0 !dbg !2 !reqd_work_group_size !6 {
entry:
    #dbg_value(i32 %count, !5, !DIExpression(), !4)
  br label %for.body, !dbg !4

for.body:                                         ; preds = %entry, %for.inc
  %sum = phi i24 [ 0, %entry ], [ %next, %for.inc ]
  %i = phi i32 [ 0, %entry ], [ %inc, %for.inc ]
  %0 = zext nneg i32 %i to i64, !dbg !4
  %1 = getelementptr inbounds nuw i8, ptr addrspace(1) %in, i64 %0, !dbg !4
  %2 = load i8, ptr addrspace(1) %1, align 1, !dbg !4, !tbaa !5
  switch i8 %2, label %other [
    i8 0, label %for.inc
    i8 1, label %for.inc
    i8 -1, label %never
  ], !dbg !4

other:
  %3 = zext i8 %2 to i24
  %4 = shl nuw i24 %3, 16
  %5 = tail call { i24, i1 } @llvm.uadd.with.overflow.i24(i24 %sum, i24 %4) #1, !dbg !4
  %6 = extractvalue { i24, i1 } %5, 0
  %7 = extractvalue { i24, i1 } %5, 1
  br i1 %7, label %exit, label %for.inc, !prof !5

never:
  unreachable

for.inc:
  %next = phi i24 [ %sum, %for.body ], [ %sum, %for.body ], [ %6, %other ]
  %inc = add nuw nsw i32 %i, 1
  %more = icmp samesign ult i32 %inc, %count
  br i1 %more, label %for.body, label %exit, !llvm.loop !5

exit:
  %total = phi i24 [ -1, %other ], [ %next, %for.inc ]
  %wide = zext i24 %total to i128
  %product = mul i128 %wide, 36893488147419103232
  %high = lshr i128 %product, 64
  %real = uitofp i128 %high to double
  %weight = load double, ptr addrspace(4) @weights, align 8
  %result = fmul contract double %real, %weight
  store double %result, ptr addrspace(1) %out, align 8, !dbg !4
  ret void
}
; run: %checked_sum(out f64[1], i8[2, 0, 3, 1], 4) == [327680]
; run: %checked_sum(out f64[1], i8[127, 127, 2, 0], 4) == [16777215]

; rustc leaves these to `core` and to the C library.
define amdgpu_kernel void @runtime(ptr %out, ptr %in, i64 %count) {
  %fits = icmp ule i64 %count, 3
  br i1 %fits, label %compare, label %panic
panic:
  call void @_ZN4core9panicking18panic_bounds_check17h0123456789abcdefE(i64 %count, i64 3, ptr null) #1
  unreachable
compare:
  %other = getelementptr i8, ptr %in, i64 3
  %order = call i32 @memcmp(ptr %in, ptr %other, i64 %count)
  %real = sitofp i32 %order to float
  %root = call float @cbrtf(float %real)
  store float %root, ptr %out
  ret void
}
; run: %runtime(out f32[1], i8[5, 1, 9, 5, 9, 0], 3) ulp=2 == [-2]
; run: %runtime(out f32[1], i8[5, 1, 9, 5, 9, 0], 1) == [0]
; run: %runtime(out f32[1], i8[5, 1, 9, 5, 9, 0], 4) fails "trap"

declare { i24, i1 } @llvm.uadd.with.overflow.i24(i24, i24) #1

attributes #0 = { convergent nounwind memory(argmem: readwrite) "amdgpu-flat-work-group-size"="1,1" "uniform-work-group-size"="true" }
attributes #1 = { nounwind }

!llvm.module.flags = !{!0}
!0 = !{i32 1, !"amdhsa_code_object_version", i32 600}
!1 = !DIFile(filename: "sum.cl", directory: "/src")
!2 = distinct !DISubprogram(name: "checked_sum", scope: !1, file: !1, line: 1)
!3 = distinct !DILexicalBlock(scope: !2, file: !1, line: 2, column: 3)
!4 = !DILocation(line: 3, column: 5, scope: !3)
!5 = !{}
!6 = !{i32 1, i32 1, i32 1}
