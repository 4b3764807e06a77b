; Structures and arrays as values, in memory, and across calls.
; test: run
; target: gfx1100 gfx1201 gfx942

%pair = type { i8, i64 }
%packed = type <{ i8, i32, i16 }>
%node = type { i32, ptr addrspace(1) }

@first = internal addrspace(1) constant %node { i32 10, ptr addrspace(1) @second }
@second = internal addrspace(1) constant %node { i32 20, ptr addrspace(1) @first }
@odd = internal addrspace(4) constant [2 x %packed] [%packed <{ i8 1, i32 2, i16 3 }>, %packed zeroinitializer]
@text = private addrspace(4) constant [4 x i8] c"a\\\FF\00"
@tail = internal alias i8, getelementptr (i8, ptr addrspace(4) @text, i64 2)

define internal { i64, [2 x i8] } @swap(%pair %p) noinline {
  %small = extractvalue %pair %p, 0
  %large = extractvalue %pair %p, 1
  %a = insertvalue { i64, [2 x i8] } { i64 poison, [2 x i8] c"\05\06" }, i64 %large, 0
  %b = insertvalue { i64, [2 x i8] } %a, i8 %small, 1, 1
  ret { i64, [2 x i8] } %b
}

define internal void @bump(ptr addrspace(5) sret(i64) %out, ptr addrspace(5) byval(%pair) %p) noinline {
  %at = getelementptr %pair, ptr addrspace(5) %p, i32 0, i32 1
  %old = load i64, ptr addrspace(5) %at
  %new = add i64 %old, 1
  store i64 %new, ptr addrspace(5) %at
  store i64 %new, ptr addrspace(5) %out
  ret void
}

define amdgpu_kernel void @calls(ptr addrspace(1) %out, %pair %given) {
  %copy = alloca %pair, addrspace(5)
  %result = alloca i64, addrspace(5)
  store %pair %given, ptr addrspace(5) %copy
  call void @bump(ptr addrspace(5) sret(i64) %result, ptr addrspace(5) byval(%pair) %copy)
  %kept = load %pair, ptr addrspace(5) %copy
  %swapped = call { i64, [2 x i8] } @swap(%pair %kept)
  store { i64, [2 x i8] } %swapped, ptr addrspace(1) %out
  %bumped = load i64, ptr addrspace(5) %result
  %third = getelementptr i64, ptr addrspace(1) %out, i64 2
  store i64 %bumped, ptr addrspace(1) %third
  ret void
}
; run: %calls(out i64[3], i64[7, 100]) == [100, 0x0705, 101]

define amdgpu_kernel void @tables(ptr addrspace(1) %out, i32 %steps) {
entry:
  br label %walk
walk:
  %node = phi %node [ { i32 0, ptr addrspace(1) @first }, %entry ], [ %next, %walk ]
  %done = phi i32 [ 0, %entry ], [ %count, %walk ]
  %link = extractvalue %node %node, 1
  %next = load %node, ptr addrspace(1) %link
  %count = add i32 %done, 1
  %more = icmp ult i32 %count, %steps
  br i1 %more, label %walk, label %exit
exit:
  %value = extractvalue %node %next, 0
  %word = load i32, ptr addrspace(4) getelementptr ([2 x %packed], ptr addrspace(4) @odd, i32 0, i32 0, i32 1), align 1
  %byte = load i8, ptr addrspace(4) @tail
  %wide = sext i8 %byte to i32
  %a = insertvalue [3 x i32] undef, i32 %value, 0
  %b = insertvalue [3 x i32] %a, i32 %word, 1
  %c = insertvalue [3 x i32] %b, i32 %wide, 2
  store [3 x i32] %c, ptr addrspace(1) %out
  ret void
}
; run: %tables(out i32[3], 3) == [10, 2, -1]
; run: %tables(out i32[3], 4) == [20, 2, -1]
