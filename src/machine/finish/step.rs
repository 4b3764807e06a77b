//! The summary of an instruction that the finishing passes work on.

use std::ops::Range;

use super::waits::Waits;
use crate::Target;
use crate::isa::{Alias, Field, Flags, Form, Format, Inst, Kind, Op, Operand, sgpr};
use crate::machine::code::wait;
use crate::target::{Features, Generation, bit_set};

const FIRST_VGPR: u16 = 128;
const FIRST_AGPR: u16 = FIRST_VGPR + 256;
/// One number for each register of each file, and a last one that stands for LDS.
pub const UNITS: usize = FIRST_AGPR as usize + 256 + 1;

/// A run of register units.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(align(4))]
pub struct Span {
    start: u16,
    end: u16,
}

impl Span {
    pub const EMPTY: Self = Self::new(0, 0);
    pub const ALL: Self = Self::new(0, UNITS as u16);
    pub const VCC: Self = Self::new(sgpr::VCC as u16, 2);
    pub const M0: Self = Self::new(sgpr::M0 as u16, 1);
    pub const EXEC: Self = Self::new(sgpr::EXEC as u16, 2);
    /// Whatever a vector load can write.
    pub const LOADABLE: Self = Self::new(FIRST_VGPR, UNITS as u16 - FIRST_VGPR);
    /// What a load into LDS writes.
    pub const LDS: Self = Self::new(UNITS as u16 - 1, 1);

    #[inline]
    const fn new(start: u16, length: u16) -> Self {
        Self { start, end: start + length }
    }

    /// Empty for a constant, for `null`, and for registers that no wait or hazard concerns.
    #[inline]
    pub fn of(operand: Operand) -> Self {
        let first = match operand.kind {
            Kind::Vgpr => FIRST_VGPR,
            Kind::Sgpr if operand.value < FIRST_VGPR.into() && operand.value != sgpr::NULL => 0,
            Kind::Agpr => FIRST_AGPR,
            _ => return Self::EMPTY,
        };
        Self::new(first + operand.value as u16, operand.dwords.into())
    }

    #[inline]
    pub fn is_empty(self) -> bool {
        self.end == 0
    }

    #[inline]
    pub fn is_vector(self) -> bool {
        self.start >= FIRST_VGPR
    }

    #[inline]
    pub fn overlaps(self, other: Self) -> bool {
        (self.start < other.end) & (other.start < self.end)
    }

    #[inline]
    pub fn units(self) -> Range<usize> {
        self.start.into()..self.end.into()
    }

    /// Visits each unit of a span that is not empty. Most have one, for which a range is slower.
    #[inline(always)]
    pub fn for_each_unit(self, mut visit: impl FnMut(usize)) {
        let mut unit = usize::from(self.start);
        loop {
            visit(unit);
            unit += 1;
            if unit >= self.end.into() {
                return;
            }
        }
    }

    /// A bit for each of its scalar registers.
    #[inline]
    pub const fn sgprs(self) -> u128 {
        if self.start >= FIRST_VGPR {
            0
        } else {
            ((1u128 << (self.end - self.start)) - 1) << self.start
        }
    }
}

bit_set! {
    /// What kind of instruction a step is.
    pub Class(u32):
    VALU,
    SALU,
    SMEM,
    LDS,
    /// A buffer or image instruction.
    BUFFER,
    /// A global or scratch instruction.
    GLOBAL,
    /// An access that may reach LDS as well as memory.
    FLAT,
    IMAGE,
    SAMPLER,
    /// An atomic is both this and `STORE`.
    LOAD,
    STORE,
    TO_LDS,
    /// A message, which the scalar loads' counter counts.
    MESSAGE,
    TRANS,
    DOT,
    MATRIX,
    /// A move to or from an accumulation register.
    ACC_MOVE,
    DPP,
    CROSS_LANE,
    /// One of the `v_permlane` instructions.
    PERMUTE,
    COMPARES_TO_EXEC,
    READS_SGPR,
    WRITES_SGPR,
    BRANCH,
    /// A call or a return.
    BOUNDARY,
    /// Nothing may move across it.
    FIXED,
    /// One of the two additions that complete the address of a symbol.
    ADDRESS,
    /// It only holds waits, and has no instruction.
    EMPTY,
    /// An empty step that a loop follows.
    PREHEADER,
}

impl Class {
    pub const NONE: Self = Self(0);
    pub const ALL: Self = Self(!0);
    pub const VMEM: Self = Self(Self::BUFFER.0 | Self::GLOBAL.0 | Self::FLAT.0);
    /// What may change a wait counter.
    pub const COUNTED: Self =
        Self(Self::VMEM.0 | Self::SMEM.0 | Self::LDS.0 | Self::MESSAGE.0 | Self::BOUNDARY.0);

    pub fn only(self, these: Self) -> Self {
        Self(self.0 & these.0)
    }

    #[inline]
    fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

/// An instruction whose only purpose is to stand between two others.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Filler {
    None,
    ScalarMove,
    VectorNop,
    /// A register moved onto itself, where `v_nop` would be discarded.
    VectorMove,
}

/// One instruction or dual-issue pair, and what must be issued around it.
#[derive(Clone, Copy, Debug)]
pub struct Step {
    /// An index into `Code::insts`.
    pub inst: u32,
    /// The second half, if `inst` is the first of a pair; the symbol, for [`Class::ADDRESS`].
    pub partner: u32,
    pub class: Class,
    /// Empty spans come last.
    pub writes: [Span; 2],
    reads: [Span; 7],
    read_count: u8,
    pub op: Op,
    pub alias: Alias,
    /// The [`wait`] bits of the counters that must be zero before it.
    pub demands: u8,

    pub waits: Waits,
    pub depctr_before: u16,
    pub filler: Filler,
    /// Wait states to add.
    pub nops: u8,
    /// The operand of `s_delay_alu`, or 0.
    pub delay: u16,
    pub depctr_after: u16,
}

const ALL_LOADS: i32 = wait::VMEM_LOADS | wait::LDS | wait::SCALAR_LOADS;

impl Step {
    /// A step with no instruction, which waits for those counters.
    #[inline]
    pub const fn waiting(demands: u8) -> Self {
        Self {
            inst: 0,
            partner: 0,
            class: Class(Class::EMPTY.0 | Class::FIXED.0),
            writes: [Span::EMPTY; 2],
            reads: [Span::EMPTY; 7],
            read_count: 0,
            op: Op::PWait,
            alias: Alias::UNKNOWN,
            demands,
            waits: Waits::NONE,
            depctr_before: 0,
            filler: Filler::None,
            nops: 0,
            delay: 0,
            depctr_after: 0,
        }
    }

    /// Fills in a step that [`Self::waiting`] made.
    #[inline]
    pub fn describe(
        &mut self,
        index: u32,
        inst: &Inst,
        has_generic_accesses: bool,
        target: &Target,
    ) {
        let row = inst.op.row();
        (self.inst, self.op, self.alias) = (index, inst.op, inst.alias);
        self.class = match row.format {
            Format::Vop | Format::Vopc | Format::Vop3p => Class::VALU,
            Format::Smem => Class::SMEM,
            Format::Ds => Class::LDS,
            // Before gfx9, global memory takes flat instructions too. Nothing in LDS is invariant.
            Format::Flat
                if target.generation() < Generation::Gfx9
                    && (!has_generic_accesses || inst.alias == Alias::INVARIANT) =>
            {
                Class::GLOBAL
            }
            Format::Flat => Class::FLAT,
            Format::Global | Format::Scratch => Class::GLOBAL,
            Format::Mubuf | Format::Mtbuf => Class::BUFFER,
            Format::Mimg => Class::BUFFER | Class::IMAGE,
            _ => Class::SALU,
        };
        for &operand in inst.sources() {
            self.read(Span::of(operand));
        }
        if row.results != 0 {
            self.write(Span::of(inst.operands[0]));
            if row.results > 1 {
                self.write(Span::of(inst.operands[1]));
            }
            if inst.reads_destination() {
                self.read(self.writes[0]);
                self.read(self.writes[1]);
            }
        }
        let rare = Flags::WRITES_EXEC
            | Flags::READS_VCC
            | Flags::READS_M0
            | Flags::BRANCH
            | Flags::CALL
            | Flags::SIDE_EFFECTS
            | Flags::TRANS
            | Flags::DOT
            | Flags::MATRIX
            | Flags::CROSS_LANE;
        let plain = matches!(inst.form, Form::Full | Form::Short) && !target.has(Features::AGPRS);
        if self.is(Class::VALU) && !plain {
            let dpp = matches!(inst.form, Form::Dpp | Form::Dpp8 | Form::FullDpp | Form::FullDpp8);
            let moves = matches!(inst.op, Op::VAccvgprReadB32 | Op::VAccvgprWriteB32);
            self.class = self.class | Class::DPP.when(dpp) | Class::ACC_MOVE.when(moves);
        }
        if !self.is(Class::VALU | Class::SALU) {
            self.describe_access(inst, target);
        }
        if row.flags.intersects(rare) {
            self.describe_rare(inst, target);
        }
    }

    #[inline(never)]
    fn describe_access(&mut self, inst: &Inst, target: &Target) {
        let has = |flags| inst.op.has(flags);
        let loads = has(Flags::LOAD | Flags::ATOMIC);
        let to_lds = self.is(Class::VMEM)
            && (has(Flags::TO_LDS) || loads && !self.is(Class::IMAGE) && inst.get(Field::LDS) != 0);
        self.class = self.class
            | Class::LOAD.when(loads)
            | Class::STORE.when(has(Flags::STORE | Flags::ATOMIC))
            | Class::SAMPLER.when(has(Flags::SAMPLER) || inst.op == Op::ImageMsaaLoad)
            | Class::TO_LDS.when(to_lds);
        // A compare-and-swap returns half of its data, but LLVM's checks take all to be written.
        if self.is(Class::BUFFER) && has(Flags::ATOMIC) && !self.writes[0].is_empty() {
            let data = inst.sources().last().map_or(Span::EMPTY, |&data| Span::of(data));
            self.writes[0] = self.writes[0].max(data);
        }
        if inst.reads_m0(target) && !has(Flags::READS_M0) {
            self.read(Span::M0);
        }
    }

    #[inline(never)]
    fn describe_rare(&mut self, inst: &Inst, target: &Target) {
        let has = |flags| inst.op.has(flags);
        if has(Flags::WRITES_EXEC) {
            self.write(Span::EXEC);
        }
        for (flag, span) in [(Flags::READS_VCC, Span::VCC), (Flags::READS_M0, Span::M0)] {
            if has(flag) {
                self.read(span);
            }
        }
        if has(Flags::READS_EXEC) && self.is(Class::SALU) {
            self.read(Span::EXEC);
        }
        let op = inst.op;
        let crosses = has(Flags::CROSS_LANE) && self.is(Class::VALU);
        let by_lane = matches!(op, Op::VReadlaneB32 | Op::VWritelaneB32 | Op::VReadfirstlaneB32);
        let sends = matches!(op, Op::SSendmsg | Op::SSendmsgRtnB32 | Op::SSendmsgRtnB64);
        let boundary = has(Flags::CALL) || op == Op::SSetpcB64;
        self.class = self.class
            | Class::TRANS.when(has(Flags::TRANS))
            | Class::DOT.when(has(Flags::DOT))
            | Class::MATRIX.when(has(Flags::MATRIX))
            | Class::CROSS_LANE.when(crosses)
            | Class::PERMUTE.when(crosses && !by_lane)
            | Class::COMPARES_TO_EXEC.when(has(Flags::WRITES_EXEC) && self.is(Class::VALU))
            | Class::MESSAGE.when(sends)
            | Class::BRANCH.when(has(Flags::BRANCH))
            | Class::BOUNDARY.when(boundary)
            | Class::FIXED.when(has(Flags::SIDE_EFFECTS | Flags::BRANCH) || boundary);
        self.demands |= match op {
            // A return leaves vector loads in flight, to overlap with the caller's reloads.
            Op::SSetpcB64 => wait::LDS | wait::SCALAR_LOADS,
            _ if boundary => ALL_LOADS,
            Op::SBarrier | Op::SBarrierSignal => barrier_demands(target),
            Op::BufferWbinvl1 | Op::BufferWbinvl1Vol | Op::BufferGl0Inv | Op::BufferGl1Inv => {
                wait::VMEM_LOADS
            }
            _ => 0,
        } as u8;
    }

    #[inline]
    fn read(&mut self, span: Span) {
        if !span.is_empty() {
            self.reads[usize::from(self.read_count)] = span;
            self.read_count += 1;
            self.class = self.class | Class::READS_SGPR.when(!span.is_vector());
        }
    }

    #[inline]
    fn write(&mut self, span: Span) {
        if !span.is_empty() {
            self.writes[usize::from(!self.writes[0].is_empty())] = span;
            self.class = self.class | Class::WRITES_SGPR.when(!span.is_vector());
        }
    }

    /// Takes in the registers of the other half of a dual-issue pair.
    pub fn absorb(&mut self, other: &Self) {
        other.reads().iter().for_each(|&span| self.read(span));
        self.write(other.writes[0]);
        self.class = self.class | other.class;
    }

    /// Whether it is of any of these kinds.
    #[inline]
    pub fn is(&self, class: Class) -> bool {
        self.class.intersects(class)
    }

    /// What it reads. The `exec` of a vector instruction is left out.
    #[inline]
    pub fn reads(&self) -> &[Span] {
        &self.reads[..self.read_count.into()]
    }

    #[inline]
    pub fn reads_any(&self, span: Span) -> bool {
        self.reads().iter().any(|read| read.overlaps(span))
    }

    #[inline]
    pub fn writes(&self, span: Span) -> bool {
        self.writes[0].overlaps(span) | self.writes[1].overlaps(span)
    }

    /// Whether a wait or a cure stands before it.
    #[inline]
    pub fn has_prefix(&self) -> bool {
        (self.waits != Waits::NONE)
            | (self.depctr_before != 0)
            | (self.filler != Filler::None)
            | (self.nops != 0)
    }
}

/// A barrier orders no memory by itself, so each gets the waits of a workgroup's release fence.
/// Without back-off, the hardware needs every counter at zero.
fn barrier_demands(target: &Target) -> i32 {
    match target.generation() {
        Generation::Gfx9 if target.has(Features::BACK_OFF_BARRIER) => {
            wait::LDS | wait::SCALAR_LOADS
        }
        Generation::Gfx12 => wait::VMEM_LOADS | wait::VMEM_STORES | wait::LDS,
        _ => ALL_LOADS | wait::VMEM_STORES,
    }
}
