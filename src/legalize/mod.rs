//! Rewrites the IR into the part of it that has instructions on the target.
//!
//! Lowering takes only *legal* IR, which is as follows.
//!
//! **Graph.** It is reducible and has no `switch`. The two edges of a `brif` lead to different
//! blocks. A loop's header has two predecessors: one latch, and one preheader that ends in `jump`.
//! At most one block ends in `return`; none ends in `unreachable` unless it is the only block.
//!
//! **Any type** may be moved: parameters, `undef`, `freeze`, `bitcast`, `select` on a scalar
//! condition, calls, `return`, `vector`, and `extract_lane` at a constant index. The lanes of a
//! vector have 8, 16, 32, 64 or 128 bits, or are `i1`; `i1` and its vectors are never bitcast.
//! In registers, the bits above a narrow integer are unspecified.
//!
//! **Integers.** `iadd`, `isub`, `imul`, `band`, `bor`, `bxor`, `uextend`, `sextend` and `ireduce`
//! take any scalar of up to 64 bits, except that `i1` has no arithmetic. `i32` and `i64` have
//! shifts and `icmp` (pointers too). `i32` has `umulhi`, `smulhi`, minimum, maximum, `iabs`,
//! `uadd_overflows`, `funnel_right`, `popcnt`, `clz`, `ctz` and `bitrev`; and where the target has
//! the instruction, `byte_permute` and saturating arithmetic.
//!
//! **Floats.** `f32`, `f64` and (where the target has `v_add_f16`) `f16` have `fadd`, `fsub`,
//! `fmul`, `fma`, `fmuladd`, `fmin`, `fmax`, `canonicalize`, `floor`, `ceil`, `trunc`, `nearest`,
//! `fract`, both halves of `frexp`, `fcmp`, `is_class` and the hardware approximations. `f32` and
//! `f64` also have `ldexp` and a correctly rounded `fdiv`; `f32` has `fmedian`, and `fminimum` and
//! `fmaximum` where the target does. Every scalar float has `fneg`, `fabs` and `fcopysign`.
//!
//! **Conversions** go between `f32` and `f16` or `f64`, and between `i32` and `f32` or `f64`.
//!
//! **Packed math**, where the target has the `v_pk_` instruction: `fadd`, `fsub`, `fmul`, `fma`,
//! `fmuladd` and `fneg` on `f16x2` and `f32x2`; `fmin` and `fmax` on `f16x2`; `iadd`, `isub`,
//! `imul`, shifts, minimum, maximum and saturating arithmetic on `i16x2`.
//!
//! **Memory.** A `load` or `store` moves 1 or 2 bytes or whole dwords, and no `i1`. Lowering splits
//! it by width; but on gfx7 and gfx8, accesses to `workgroup`, `private` and `generic` memory are
//! aligned to the lesser of their size and 4. An `atomic_rmw` is one that the target has for that
//! type, space and scope, as `lower::has_atomic` reports; the others become `atomic_cas` loops.
//! Atomics have 32 or 64 bits, except for loads and stores, and are never `private`. `memcpy`,
//! `memmove` and `memset` are gone.
//!
//! **The rest.** `workgroup_size`, `workgroup_count`, `lane_id`, `wave_size` and `reduce_wave` are
//! gone. Wave operations move no `i1`. Lowering takes the other instructions as they are, and
//! refuses those that the target lacks.
