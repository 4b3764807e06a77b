//! The hazards of RDNA, where the hardware's own checks miss a dependency.
//!
//! Most are cured by `s_waitcnt_depctr` (`s_wait_alu` on gfx12), placed where LLVM places it.

use smallvec::SmallVec;

use super::flow::{Facts, Flow, WaveBlock, unite};
use super::step::{Class, Filler, Span, Step};
use crate::Target;
use crate::isa::{Inst, Op, Operand, sgpr};
use crate::target::{Features, Generation, Isa};

/// The fields of `s_waitcnt_depctr`. A set bit here is a field that must reach zero.
pub mod depctr {
    use crate::isa::Depctr;

    /// Vector ALU writes of VGPRs.
    pub const VA_VDST: u16 = Depctr::VA_VDST.0 as u16;
    /// Vector ALU writes of SGPRs.
    pub const VA_SDST: u16 = Depctr::VA_SDST.0 as u16;
    /// Vector memory reads of their sources.
    pub const VM_VSRC: u16 = Depctr::VM_VSRC.0 as u16;
    /// Vector ALU writes of `vcc`.
    pub const VA_VCC: u16 = Depctr::VA_VCC.0 as u16;
    /// Scalar ALU writes.
    pub const SA_SDST: u16 = Depctr::SA_SDST.0 as u16;
}

/// A bit for each scalar register.
type Sgprs = u128;

const VCC: Sgprs = Span::VCC.sgprs();
const EXEC: Sgprs = Span::EXEC.sgprs();
const TRAP_TEMPORARIES: Sgprs = 0xffff << sgpr::TTMP0;
/// `exec` and `m0` are forwarded by other means.
const GENERAL: Sgprs = !(EXEC | Span::M0.sgprs());

#[inline]
fn sgprs(spans: &[Span]) -> Sgprs {
    spans.iter().fold(0, |set, span| set | span.sgprs())
}

/// Runs the passes that the target needs.
#[derive(Default)]
pub struct Dependencies {
    rdna1: Flow<Rdna1>,
    vector: Flow<VectorResults>,
    masks: Flow<MaskReads>,
    scalar: Flow<ScalarWrites>,
}

impl Dependencies {
    /// Adds cures to the steps. `present` is the union of their classes.
    pub fn run(
        &mut self,
        steps: &mut [Step],
        insts: &[Inst],
        blocks: &[WaveBlock],
        present: Class,
        (target, callee): (&Target, bool),
    ) {
        let generation = target.generation();
        let wave64 = generation == Generation::Gfx11 && target.wave_size() == 64;
        if target.isa() == Isa::Gfx1010 {
            solve(&mut self.rdna1, steps, blocks, callee, Rdna1::walk);
        }
        let trans = target.has(Features::TRANS_USE_HAZARD) && present.intersects(Class::TRANS);
        let matrix = present.intersects(Class::MATRIX);
        let permutes = present.intersects(Class::COMPARES_TO_EXEC) && target.isa() != Isa::Gfx1030;
        if trans || matrix || permutes || wave64 {
            solve(&mut self.vector, steps, blocks, callee, |state, step| {
                state.walk(step, &insts[step.inst as usize], trans, wave64);
            });
        }
        if wave64 {
            solve(&mut self.masks, steps, blocks, callee, |state, step| {
                state.walk(step, &insts[step.inst as usize]);
            });
            blocks.iter().for_each(|block| gather_cures(&mut steps[block.steps.clone()], insts));
        }
        if generation == Generation::Gfx12 {
            solve(&mut self.scalar, steps, blocks, callee, ScalarWrites::walk);
        }
        if generation == Generation::Gfx10 && present.intersects(Class::FIXED) {
            // A float atomic may still be reading the mode.
            steps
                .iter_mut()
                .filter(|step| step.op == Op::SDenormMode)
                .for_each(|step| step.nops = 3);
        }
    }
}

/// The facts of one family of hazards. Calls and returns cure what they can, so the default holds
/// at a kernel's start, and [`Self::unknown`] wherever other code ran before.
trait Hazards: Facts {
    /// What no call or return can cure.
    fn unknown() -> Self;
    /// Every hazard at once.
    fn worst() -> Self;
}

fn solve<H: Hazards>(
    flow: &mut Flow<H>,
    steps: &mut [Step],
    blocks: &[WaveBlock],
    callee: bool,
    walk: impl Fn(&mut H, &mut Step),
) {
    let entry = if callee { H::unknown() } else { H::default() };
    flow.solve(
        blocks,
        entry,
        || Some(H::worst()),
        |range, state| {
            for step in &mut steps[range] {
                walk(state, step);
                if step.is(Class::BOUNDARY) {
                    *state = H::unknown();
                }
            }
        },
    );
}

/// gfx1010 lets a write overtake an earlier read by another unit.
#[derive(Clone, Default)]
struct Rdna1 {
    read_by_vector_memory: Sgprs,
    read_by_scalar_memory: Sgprs,
    /// Whether something other than the vector ALU has read `exec`.
    exec_read: bool,
    /// [`LDS`] or [`VMEM`] if that was the last kind of access; shifted by 2 once a branch follows.
    accesses: u8,
}

const LDS: u8 = 1;
const VMEM: u8 = 2;

impl Facts for Rdna1 {
    fn join(&mut self, other: &Self) -> bool {
        unite(&mut self.read_by_vector_memory, other.read_by_vector_memory)
            | unite(&mut self.read_by_scalar_memory, other.read_by_scalar_memory)
            | unite(&mut self.exec_read, other.exec_read)
            | unite(&mut self.accesses, other.accesses)
    }
}

impl Hazards for Rdna1 {
    fn unknown() -> Self {
        Self { exec_read: true, accesses: (LDS | VMEM) << 2, ..Self::default() }
    }

    fn worst() -> Self {
        Self { read_by_vector_memory: !0, read_by_scalar_memory: !0, exec_read: true, accesses: 15 }
    }
}

impl Rdna1 {
    fn walk(&mut self, step: &mut Step) {
        let written = if step.is(Class::BOUNDARY) { !0 } else { sgprs(&step.writes) };
        if step.waits.drains_scalar_loads() {
            self.read_by_scalar_memory = 0;
        }
        if step.is(Class::VALU) {
            if written & self.read_by_scalar_memory != 0 {
                step.filler = Filler::ScalarMove;
                self.read_by_scalar_memory = 0;
            }
            if written & EXEC != 0 && self.exec_read {
                step.depctr_before |= depctr::SA_SDST;
            }
            self.exec_read &= written == 0;
            self.read_by_vector_memory = 0;
            return;
        }
        let read = sgprs(step.reads());
        if written & self.read_by_vector_memory != 0 {
            step.depctr_before |= depctr::VM_VSRC;
            self.read_by_vector_memory = 0;
        }
        if step.waits.drains_stores() {
            self.accesses = 0;
        }
        if step.is(Class::VMEM | Class::LDS) {
            let kind = if step.is(Class::LDS) { LDS } else { VMEM };
            let kind = if step.is(Class::TO_LDS) { LDS | VMEM } else { kind };
            let others = if kind == LDS | VMEM { kind } else { kind ^ (LDS | VMEM) };
            if self.accesses >> 2 & others != 0 {
                step.waits.drain_stores();
                self.accesses = 0;
            }
            // A flat access may go either way, so it hides no earlier one.
            self.accesses = self.accesses & if step.is(Class::FLAT) { !0 } else { !others } | kind;
            self.read_by_vector_memory |= read | EXEC;
            self.exec_read = true;
        } else if step.is(Class::BRANCH) {
            self.accesses |= (self.accesses & (LDS | VMEM)) << 2;
        } else if step.is(Class::SMEM) {
            self.read_by_scalar_memory |= read;
        } else if !step.is(Class::FIXED | Class::EMPTY) {
            self.read_by_scalar_memory = 0;
        }
        self.exec_read |= read & EXEC != 0;
    }
}

/// What wrote a recent vector result.
#[derive(Clone, Copy, PartialEq)]
enum Writer {
    /// With the number of transcendental instructions since.
    Trans(u8),
    Matrix,
    /// A comparison that wrote `exec`.
    Compare,
    /// Any vector instruction in wave64, and how often the scalar unit has written `exec` since.
    Half {
        exec_changes: u8,
    },
}

/// Changes of `exec` are counted no further.
const MANY_CHANGES: u8 = 3;

#[derive(Clone, Copy, PartialEq)]
struct VectorResult {
    span: Span,
    writer: Writer,
    /// The fewest vector ALU instructions since.
    elapsed: u8,
}

/// The results that the next few vector instructions may read too early.
#[derive(Clone, Default)]
struct VectorResults(SmallVec<[VectorResult; 8]>);

/// Where more results than this meet, they are all assumed to be in every register.
const MAX_RESULTS: usize = 32;

impl Facts for VectorResults {
    fn join(&mut self, other: &Self) -> bool {
        let mut grew = false;
        for new in &other.0 {
            let span = if self.0.len() < MAX_RESULTS { new.span } else { Span::ALL };
            let same = |known: &&mut VectorResult| (known.span, known.writer) == (span, new.writer);
            match self.0.iter_mut().find(same) {
                Some(known) if known.elapsed <= new.elapsed => continue,
                Some(known) => known.elapsed = new.elapsed,
                None => self.0.push(VectorResult { span, ..*new }),
            }
            grew = true;
        }
        grew
    }
}

impl Hazards for VectorResults {
    fn unknown() -> Self {
        Self::default()
    }

    fn worst() -> Self {
        let halves = [0, MANY_CHANGES].map(|exec_changes| Writer::Half { exec_changes });
        let writers = [Writer::Trans(0), Writer::Trans(1), Writer::Matrix, Writer::Compare];
        let result = |writer| VectorResult { span: Span::ALL, writer, elapsed: 0 };
        Self(writers.into_iter().chain(halves).map(result).collect())
    }
}

impl VectorResults {
    #[inline]
    fn walk(&mut self, step: &mut Step, inst: &Inst, trans: bool, wave64: bool) {
        if !self.0.is_empty() {
            self.cure(step, inst);
        }
        if !step.is(Class::VALU) {
            return;
        }
        let mut push = |span, writer| self.0.push(VectorResult { span, writer, elapsed: 0 });
        if trans && step.is(Class::TRANS) {
            push(step.writes[0], Writer::Trans(0));
        } else if step.is(Class::MATRIX) {
            push(step.writes[0], Writer::Matrix);
        } else if step.is(Class::COMPARES_TO_EXEC) {
            push(Span::EXEC, Writer::Compare);
        }
        if wave64 {
            let results = step.writes.into_iter().filter(|span| span.is_vector());
            results.for_each(|span| push(span, Writer::Half { exec_changes: 0 }));
        }
    }

    fn cure(&mut self, step: &mut Step, inst: &Inst) {
        let (valu, boundary) = (step.is(Class::VALU), step.is(Class::BOUNDARY));
        // Of the results that it reads: the most changes of `exec` that any has seen, the fewest
        // that a recent one has, and how many have seen too many to tell apart.
        let (mut most, mut fewest, mut uncounted) = (None, u8::MAX, 0);
        for result in self.0.iter().filter(|_| valu || boundary) {
            let read = boundary || step.reads_any(result.span);
            match result.writer {
                Writer::Trans(_) if read => step.depctr_before |= depctr::VA_VDST,
                Writer::Half { exec_changes } if read => {
                    most = most.max(Some(exec_changes));
                    fewest = if result.elapsed <= 4 { fewest.min(exec_changes) } else { fewest };
                    uncounted += u32::from(exec_changes == MANY_CHANGES);
                }
                Writer::Compare if boundary || step.is(Class::PERMUTE) => {
                    step.filler = Filler::VectorMove;
                }
                Writer::Matrix if boundary => step.filler = step.filler.max(Filler::VectorNop),
                Writer::Matrix if step.is(Class::MATRIX) => {
                    // A sparse instruction has an index where others have the accumulator.
                    let factors = &inst.operands[1..3 + usize::from(inst.reads_destination())];
                    if factors.iter().any(|&factor| Span::of(factor).overlaps(result.span)) {
                        step.filler = Filler::VectorNop;
                    }
                }
                _ => {}
            }
        }
        let straddles = Some(fewest) < most || fewest == MANY_CHANGES && uncounted > 1;
        if straddles || boundary && (most > Some(0) || fewest == 0) {
            step.depctr_before |= depctr::VA_VDST;
        }
        // Memory instructions wait for every vector result.
        let drained =
            step.depctr_before & depctr::VA_VDST != 0 || step.is(Class::VMEM | Class::LDS);
        let changes_exec = step.is(Class::SALU) && step.writes(Span::EXEC);
        self.0.retain(|result| {
            result.elapsed += u8::from(valu);
            match &mut result.writer {
                Writer::Trans(since) => {
                    *since += u8::from(step.is(Class::TRANS));
                    !drained && result.elapsed <= 5 && *since <= 1
                }
                Writer::Half { exec_changes } => {
                    *exec_changes = MANY_CHANGES.min(*exec_changes + u8::from(changes_exec));
                    !drained && result.elapsed <= 7
                }
                Writer::Matrix => !valu,
                Writer::Compare => !valu || step.op == Op::VNop,
            }
        });
    }
}

/// On gfx11 in wave64, the SGPRs that a vector instruction may still be reading as a lane mask.
#[derive(Clone, Default)]
struct MaskReads(Sgprs);

impl Facts for MaskReads {
    fn join(&mut self, other: &Self) -> bool {
        unite(&mut self.0, other.0)
    }
}

impl Hazards for MaskReads {
    fn unknown() -> Self {
        Self(GENERAL)
    }

    fn worst() -> Self {
        Self(GENERAL)
    }
}

impl MaskReads {
    fn walk(&mut self, step: &mut Step, inst: &Inst) {
        let written = sgprs(&step.writes) & self.0;
        if written != 0 && step.is(Class::VALU | Class::SALU) {
            step.depctr_after = field_for(written, step.is(Class::VALU));
        }
        // An instruction may rewrite its own mask freely, but the next write must still wait.
        self.0 &= !written;
        self.0 |= match step.op {
            Op::VCndmaskB32 | Op::VCndmaskB16 => Span::of(inst.operands[3]).sgprs() & GENERAL,
            Op::VAddCoCiU32 | Op::VSubCoCiU32 | Op::VSubrevCoCiU32 => {
                Span::of(inst.operands[4]).sgprs() & GENERAL
            }
            Op::VDivFmasF32 | Op::VDivFmasF64 => VCC,
            _ => 0,
        };
    }
}

/// Moves the wait after one write on to the next write, if nothing reads an SGPR on the way.
fn gather_cures(steps: &mut [Step], insts: &[Inst]) {
    let is_aperture = |source: &Operand| source.is_scalar() && source.value >= sgpr::SHARED_BASE;
    let mut open: Option<usize> = None;
    for index in 0..steps.len() {
        let step = &steps[index];
        // LLVM counts a read of an aperture too, and its checks pass only with its placement.
        if sgprs(step.reads()) & GENERAL != 0
            || insts[step.inst as usize].sources().iter().any(is_aperture)
        {
            open = None;
        }
        if step.depctr_after != 0
            && let Some(earlier) = open.replace(index)
        {
            steps[index].depctr_after |= std::mem::take(&mut steps[earlier].depctr_after);
        }
    }
}

/// The fields that cover writes of those registers.
fn field_for(written: Sgprs, by_vector_unit: bool) -> u16 {
    let field = |registers: Sgprs, field| if written & registers != 0 { field } else { 0 };
    match by_vector_unit {
        true => field(VCC, depctr::VA_VCC) | field(!VCC, depctr::VA_SDST),
        false => field(!0, depctr::SA_SDST),
    }
}

/// On gfx12, an SGPR pair that the vector unit has ever read may give stale values after a write.
#[derive(Clone, Default)]
struct ScalarWrites {
    /// Whole aligned pairs.
    read_by_vector_unit: Sgprs,
    by_scalar_unit: Sgprs,
    by_vector_unit: Sgprs,
}

impl Facts for ScalarWrites {
    fn join(&mut self, other: &Self) -> bool {
        unite(&mut self.read_by_vector_unit, other.read_by_vector_unit)
            | unite(&mut self.by_scalar_unit, other.by_scalar_unit)
            | unite(&mut self.by_vector_unit, other.by_vector_unit)
    }
}

impl Hazards for ScalarWrites {
    fn unknown() -> Self {
        // The call itself writes the return address.
        let by_scalar_unit = GENERAL & !VCC;
        Self { read_by_vector_unit: GENERAL, by_scalar_unit, by_vector_unit: 0 }
    }

    fn worst() -> Self {
        Self { read_by_vector_unit: GENERAL, by_scalar_unit: GENERAL, by_vector_unit: GENERAL }
    }
}

impl ScalarWrites {
    #[inline]
    fn walk(&mut self, step: &mut Step) {
        if step.is(Class::SMEM | Class::BUFFER) {
            (self.by_scalar_unit, self.by_vector_unit) = (0, 0);
        }
        let (valu, boundary) = (step.is(Class::VALU), step.is(Class::BOUNDARY));
        if !step.is(Class::READS_SGPR | Class::WRITES_SGPR) || !valu && !step.is(Class::SALU) {
            return;
        }
        let read = if boundary { GENERAL } else { sgprs(step.reads()) & GENERAL };
        // LLVM files every trap temporary under `s0`; so that its checks pass, they count as both.
        let read = read | Sgprs::from(read & TRAP_TEMPORARIES != 0);
        let mut fields = field_for(read & self.by_scalar_unit, false);
        if valu || boundary {
            fields |= field_for(read & self.by_vector_unit, true);
            const EVEN: Sgprs = Sgprs::MAX / 3;
            self.read_by_vector_unit |= read | (read & EVEN) << 1 | read >> 1 & EVEN;
        }
        step.depctr_before |= fields;
        let cured = |field, registers| if fields & field != 0 { registers } else { 0 };
        self.by_scalar_unit &= !cured(depctr::SA_SDST, !0);
        self.by_vector_unit &= !(cured(depctr::VA_VCC, VCC) | cured(depctr::VA_SDST, !VCC));
        let written = sgprs(&step.writes) & self.read_by_vector_unit;
        *if valu { &mut self.by_vector_unit } else { &mut self.by_scalar_unit } |= written;
    }
}
