; A kernel with source locations that calls a function.
target triple = "amdgcn-amd-amdhsa"

define amdgpu_kernel void @scale(ptr addrspace(1) %data, float %by) !dbg !4 {
  %i = call i32 @llvm.amdgcn.workitem.id.x(), !dbg !6
  %at = getelementptr float, ptr addrspace(1) %data, i32 %i, !dbg !6
  %x = load float, ptr addrspace(1) %at, !dbg !7
  %y = call float @times(float %x, float %by), !dbg !7
  store float %y, ptr addrspace(1) %at, !dbg !8
  ret void, !dbg !8
}

define internal float @times(float %a, float %b) noinline {
  %product = fmul float %a, %b
  ret float %product
}

declare i32 @llvm.amdgcn.workitem.id.x()

!llvm.dbg.cu = !{!0}
!llvm.module.flags = !{!2, !3}
!0 = distinct !DICompileUnit(language: DW_LANG_OpenCL, file: !1, emissionKind: LineTablesOnly)
!1 = !DIFile(filename: "scale.cl", directory: "")
!2 = !{i32 2, !"Debug Info Version", i32 3}
!3 = !{i32 1, !"amdhsa_code_object_version", i32 500}
!4 = distinct !DISubprogram(name: "scale", file: !1, line: 5, type: !5, spFlags: DISPFlagDefinition, unit: !0)
!5 = !DISubroutineType(types: !{})
!6 = !DILocation(line: 6, column: 9, scope: !4)
!7 = !DILocation(line: 7, column: 12, scope: !4)
!8 = !DILocation(line: 8, column: 5, scope: !4)
