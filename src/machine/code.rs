//! The machine code of one function, from selection to encoding.
//!
//! The code is not in SSA form. Most virtual registers are written once, but block parameters,
//! lane masks and tuples are written many times or a few dwords at a time.
//!
//! Two graphs share the blocks. The *wave* follows the branch instructions; SGPRs, waits and
//! hazards live on that graph. A *lane* follows [`Block::lane_successors`]; VGPRs live on that one.
//!
//! Before allocation, physical registers appear only as follows. `exec`, `m0`, `vcc`, `null`, the
//! other special registers and those below [`Frame::reserved_sgprs`] may appear anywhere; `vcc`,
//! `m0` and SCC are never live across blocks, but for an `m0` that is set once on entry. Others are
//! read by the copies that open the function or follow a call, or are written by the copies that
//! precede a call or a return.
//!
//! Pseudo-instructions, each with its operands and the stage that removes it:
//!
//! - `PCopy` (dst, src), until allocation. Copies a register run of any width, but never vector to
//!   scalar; or a 32-bit `Literal` to one register; or, to a pair, a sign-extended `Literal`. Keeps
//!   SCC.
//! - `PUndef` (dst), until allocation. Starts a live range with an unspecified value.
//! - `PCall` (VGPR results; callee, VGPR arguments, SGPR arguments), until allocation. Calls the
//!   address in an SGPR pair. Destroys SCC and all registers that are not reserved, or just the
//!   [`Clobbers`](super::clobbers::Clobbers) in `imm`, and keeps `exec`.
//! - `PReturn` (address or none, VGPR results, SGPR results), until allocation. Returns to the
//!   caller. A shader has no address, and just ends.
//! - `PSchedBarrier`, until allocation. Nothing moves across it.
//! - `PWait` (`imm`: [`wait`] bits), until waits. Waits until those counters are 0, if they may not
//!   be.
//! - `PAddress` (SGPR pair; `imm`: symbol; a `Literal` addend), until encoding. The address of a
//!   symbol of the object. Destroys SCC.

use std::ops::Range;

use crate::isa::{Inst, Kind, Operand};

/// What a `PWait` waits for.
pub mod wait {
    pub const VMEM_LOADS: i32 = 1;
    pub const VMEM_STORES: i32 = 2;
    pub const LDS: i32 = 4;
    pub const SCALAR_LOADS: i32 = 8;
}

/// The calling convention. Every register that is not reserved belongs to the callee.
pub mod convention {
    /// Where the return address arrives.
    pub const RETURN_ADDRESS: u32 = 30;
    /// The first SGPR that carries an argument; VGPR arguments and results start at `v0`.
    pub const FIRST_SGPR_ARGUMENT: u32 = 8;
}

/// Fills an unused entry of [`Block::lane_successors`].
pub const NO_BLOCK: u32 = u32::MAX;

/// A run of instructions that only branch at the end, and fall through to the next block.
#[derive(Clone, Debug)]
pub struct Block {
    /// Its part of [`Code::insts`].
    pub insts: Range<u32>,
    /// Where a lane goes next. A block that only changes `exec` is on no lane's path: it has no
    /// lane edges, in or out, and touches no VGPR.
    pub lane_successors: [u32; 2],
    /// How many loops contain it. The blocks of a loop are contiguous, with the header first.
    pub loop_depth: u16,
    /// Whether lanes of the wave may be waiting elsewhere while it runs.
    pub divergent: bool,
}

impl Block {
    /// A guess at how often it runs.
    pub fn frequency(&self) -> f32 {
        (1u32 << (3 * self.loop_depth.min(8))) as f32
    }
}

/// The file and width of a virtual register.
#[derive(Clone, Copy, Debug)]
pub struct VirtualRegister {
    pub kind: Kind,
    pub dwords: u8,
}

/// How a function reaches its part of scratch memory.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Scratch {
    /// It was not set up, so VGPRs cannot be spilled.
    #[default]
    Absent,
    /// By `scratch_*` instructions.
    Flat,
    /// By buffer instructions, with the descriptor in `s[0:3]` and the wave's offset added in.
    Buffer,
}

/// A function's scratch memory, and the registers that it must leave alone.
#[derive(Clone, Copy, Debug, Default)]
pub struct Frame {
    pub scratch: Scratch,
    /// Bytes for each lane. Allocation adds spill slots after the stack slots.
    pub size: u32,
    /// The reserved SGPR that holds where the frame starts, in bytes for each lane. `PCall` moves
    /// it past the frame for the length of the call. Without one, the frame starts at 0.
    pub base: Option<u32>,
    /// SGPRs below this number are not allocated.
    pub reserved_sgprs: u32,
    /// Whether the function has a caller, whose inactive lanes it must keep in every VGPR.
    pub is_callee: bool,
}

/// The machine code of one function.
#[derive(Clone, Debug, Default)]
pub struct Code {
    pub insts: Vec<Inst>,
    /// In the order of their instructions, which is their final order. The first is the entry.
    pub blocks: Vec<Block>,
    /// Indexed by the `value` of a virtual operand.
    pub registers: Vec<VirtualRegister>,
    pub frame: Frame,
    /// Whether a flat access goes through a generic pointer, and so may reach LDS.
    pub has_generic_accesses: bool,
}

impl Code {
    /// Empties it and keeps its memory.
    pub fn clear(&mut self) {
        self.insts.clear();
        self.blocks.clear();
        self.registers.clear();
        self.frame = Frame::default();
        self.has_generic_accesses = false;
    }

    /// The whole of a new virtual register.
    pub fn new_register(&mut self, kind: Kind, dwords: u8) -> Operand {
        self.registers.push(VirtualRegister { kind, dwords });
        Operand::new(kind, self.registers.len() as u32 - 1, dwords)
    }

    /// The instructions of a block.
    pub fn block_insts(&self, block: usize) -> &[Inst] {
        let Range { start, end } = self.blocks[block].insts;
        &self.insts[start as usize..end as usize]
    }
}

/// The most registers that a function may use.
#[derive(Clone, Copy, Debug)]
pub struct Budget {
    pub sgprs: u32,
    /// With a unified file, VGPRs and AGPRs together.
    pub vgprs: u32,
    /// The most waves that can share a SIMD whatever the registers. Saving more gains nothing.
    pub waves: u32,
    /// The VGPRs that the scheduler meant to stay within, if it has some to give back.
    pub aim: Option<u32>,
}
