//! Rewrites the IR into the part of it that has instructions on the target.
//!
//! Lowering takes only *legal* IR, which is as follows.
//!
//! **Graph.** It is reducible and has no `switch`. The two edges of a `brif` lead to different
//! blocks. A loop's header has two predecessors: one latch, which is in no inner loop, and one
//! preheader that ends in `jump`.
//! At most one block ends in `return`; none ends in `unreachable` unless it is the only block.
//!
//! **Any type** may be moved: parameters, `undef`, `freeze`, `bitcast`, `select` on a scalar
//! condition, calls, `return`, `vector`, and `extract_lane` at a constant index. `i1`, and vectors
//! whose lanes do not have 8, 16, 32, 64 or 128 bits, are never bitcast, loaded or stored.
//! In registers, the bits above a narrow integer are unspecified.
//!
//! **Integers.** `iadd`, `isub`, `imul`, `band`, `bor`, `bxor`, `uextend`, `sextend` and `ireduce`
//! take any scalar of up to 64 bits, except that `i1` has no arithmetic. `i32` and `i64` have
//! shifts and `icmp` (pointers too). `i32` has `umulhi`, `smulhi`, minimum, maximum, `iabs`,
//! `uadd_overflows`, `funnel_right`, `popcnt`, `clz`, `ctz` and `bitrev`; and where the target has
//! the instruction, `byte_permute` and saturating arithmetic. `uextend` and `ireduce` also go between
//! any two types of over 64 bits. Where the target has `v_max_i16`, `i16` has minimum, maximum and
//! shifts.
//!
//! **Floats.** `f32`, `f64` and (where the target has `v_add_f16`) `f16` have `fadd`, `fsub`,
//! `fmul`, `fma`, `fmuladd`, `fmin`, `fmax`, `canonicalize`, `floor`, `ceil`, `trunc`, `nearest`,
//! `fract`, both halves of `frexp`, `fcmp`, `is_class` and the hardware approximations. `f32` and
//! `f64` also have `ldexp` and a correctly rounded `fdiv`; `f32` has `fmedian`, and `fminimum` and
//! `fmaximum` where the target does. Every scalar float has `fneg`, `fabs` and `fcopysign`.
//!
//! **Conversions** go between `f32` and `f16` or `f64`, and between `i32` and `f32` or `f64`,
//! with or without saturation.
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
//! **The rest.** `workgroup_size`, `workgroup_count`, `lane_id`, `wave_size`, `reduce_wave` and
//! `shuffle_lane` are gone. Wave operations move no `i1`. Lowering takes the other instructions as
//! they are, and refuses those that the target lacks.
//!
//! The work has three parts. [`Legalizer::before`] expands what needs new blocks, early enough for
//! the optimiser to clean up. [`expand`] is called by the optimiser's last walk on each instruction.
//! [`Legalizer::after`] shapes the graph.

mod access;
mod atomics;
mod bulk;
mod combine;
mod cursor;
pub(crate) mod emit;
mod graph;
mod irreducible;
mod reduce;
mod rules;
mod switch;
mod vectors;

use crate::Target;
use crate::ir::cfg::Cfg;
use crate::ir::loops::Loops;
use crate::ir::{Function, Opcode, Value};
use crate::opt::Simplifier;

use cursor::Cursor;

/// Builds what replaces an instruction, unless it is legal.
#[inline]
pub(crate) fn expand(simplifier: &mut Simplifier<'_>, inst: Value) -> Option<Value> {
    rules::Expander(simplifier).expand(inst)
}

/// The parts of legalisation that change the graph, and their scratch memory.
#[derive(Default)]
pub(crate) struct Legalizer {
    cfg: Cfg,
    ranges: Vec<switch::Range>,
}

/// Whether the instruction's expansion may need new blocks.
#[inline]
fn needs_blocks(func: &Function, inst: Value, target: &Target) -> bool {
    use Opcode::*;
    match func[inst].opcode {
        Memcpy | Memmove | Memset | ReduceWave | ShuffleLane | Switch | Unreachable => true,
        AtomicRmw | AtomicCas | BufferRmw => {
            !atomics::is_legal(func, inst, target) || combine::suits(func, inst, target)
        }
        _ => false,
    }
}

impl Legalizer {
    /// Expands switches, bulk copies, wave reductions and missing atomics, and drops branches that
    /// cannot be taken. What it builds may be illegal. Says whether it found any of those.
    pub(crate) fn before(&mut self, func: &mut Function, target: &Target) -> bool {
        let mut values = (0..func.value_count() as u32).map(Value::from_u32);
        if !values.any(|inst| needs_blocks(func, inst, target) && func.block_of(inst).is_some()) {
            return false;
        }
        self.cfg.compute(func);
        let mut used = None;
        for &block in self.cfg.order() {
            // Going backwards, each split of the block moves few instructions.
            let mut previous = func.last_inst(block);
            while let Some(inst) = previous {
                previous = func.previous_inst(inst);
                if !needs_blocks(func, inst, target) {
                    continue;
                }
                let opcode = func[inst].opcode;
                if opcode == Opcode::Switch {
                    switch::expand(func, block, func.operands(inst)[0], &mut self.ranges);
                } else if opcode != Opcode::Unreachable {
                    let combines = combine::suits(func, inst, target)
                        && !used.get_or_insert_with(|| combine::used_values(func)).contains(inst);
                    let mut c = Cursor::replacing(func, block, inst);
                    let result = match opcode {
                        _ if combines => {
                            combine::expand(&mut c, inst, target);
                            None
                        }
                        Opcode::ShuffleLane => Some(reduce::shuffle(&mut c, inst, target)),
                        Opcode::ReduceWave => Some(reduce::expand(&mut c, inst, target)),
                        Opcode::Memcpy | Opcode::Memmove | Opcode::Memset => {
                            bulk::expand(&mut c, inst);
                            None
                        }
                        _ => Some(atomics::expand(&mut c, inst, target)),
                    };
                    c.finish(inst, result);
                }
            }
        }
        graph::drop_dead_ends(func);
        true
    }

    /// Gives the graph its legal shape. The analyses must be up to date, and stay so unless it
    /// adds blocks.
    pub(crate) fn after(func: &mut Function, cfg: &mut Cfg, loops: &mut Loops) {
        if func.edges(func.entry()).is_empty() {
            return;
        }
        for keep_forward_edges in [true, false] {
            if loops.is_irreducible() {
                irreducible::reduce(func, cfg, keep_forward_edges);
                cfg.compute(func);
                loops.compute(cfg);
            }
        }
        graph::shape_loops(func, cfg, loops);
        graph::part_edges(func, cfg);
        graph::merge_exits(func, cfg);
    }
}
