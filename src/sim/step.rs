//! An instruction, decoded once, with all that the checks and the cycle model ask about it.

use smallvec::SmallVec;

use super::alu::{Plan, Rest};
use super::check::waits;
use super::execute::{self, Kind as TransferKind, Transfer};
use super::registers::{FIRST_VGPR, Registers, span};
use crate::descriptor::MatrixProduct;
use crate::isa::latency::{Timing, timing, transfer_cycles};
use crate::isa::{self, Depctr, Flags, Form, Format, Inst, Op, Operand, Type, sgpr};
use crate::target::{Features, Generation};
use crate::{Error, Result, Target};

/// The part of the hardware that runs an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// Branches, waits and the like, which write no register.
    Control,
    Salu,
    Valu,
    Smem,
    Lds,
    Buffer,
    Image,
    Flat,
    Global,
    Scratch,
}

impl Unit {
    fn of(op: Op) -> Self {
        match op.format() {
            Format::Sopk if op.name().starts_with("s_waitcnt") => Self::Control,
            Format::Sopp | Format::Pseudo => Self::Control,
            Format::Sop1 | Format::Sop2 | Format::Sopk | Format::Sopc => Self::Salu,
            Format::Vop | Format::Vopc | Format::Vop3p => Self::Valu,
            Format::Smem => Self::Smem,
            Format::Ds => Self::Lds,
            Format::Mubuf | Format::Mtbuf => Self::Buffer,
            Format::Mimg => Self::Image,
            Format::Flat => Self::Flat,
            Format::Global => Self::Global,
            Format::Scratch => Self::Scratch,
        }
    }

    #[inline]
    pub fn is_vmem(self) -> bool {
        matches!(self, Self::Buffer | Self::Image | Self::Flat | Self::Global | Self::Scratch)
    }
}

/// The classes that hazard rules speak of.
#[derive(Clone, Copy, Debug, Default)]
pub struct Traits(u16);

impl Traits {
    pub const TRANS: Self = Self(1);
    pub const DOT: Self = Self(2);
    pub const PERMLANE: Self = Self(4);
    /// It writes part of a VGPR: a d16 load, or a result that is steered within its register.
    pub const PARTIAL: Self = Self(8);
    pub const WRITES_SCALAR: Self = Self(16);
    pub const ADDRESSES_BY_M0: Self = Self(32);
    pub const FLOAT_ATOMIC: Self = Self(64);
    pub const BRANCH: Self = Self(128);
    /// A wait, a nop or a hint, which the statistics leave out.
    pub const HINT: Self = Self(256);
    /// Up to gfx9, it can need wait states before an instruction that uses nothing that it writes.
    pub const BINDS_OTHERS: Self = Self(512);

    #[inline]
    pub fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 != 0
    }
}

/// How an instruction is run.
#[expect(clippy::large_enum_variant, reason = "most instructions are of the large kind")]
pub enum Action {
    Alu(Plan),
    /// A dual-issue pair.
    Dual(Box<[Plan; 2]>),
    Transfer(Transfer),
    Matrix(MatrixProduct),
    /// A wait, with how many operations it lets stay unfinished on each counter.
    Wait([u32; 5]),
    /// By its opcode.
    Other,
}

pub struct Step {
    pub inst: Inst,
    /// The second half of a dual-issue pair.
    pub partner: Option<Inst>,
    /// Its address in the code object, and its size.
    pub address: u64,
    pub size: u64,
    pub unit: Unit,
    pub traits: Traits,
    pub action: Action,
    /// How many result slots it has.
    pub results: usize,
    /// Explicit and implicit registers alike.
    pub reads: Registers,
    pub writes: Registers,
    pub touched: Registers,
    pub timing: Timing,
    /// How long its data takes to pass through LDS or the vector cache.
    pub transfer_cycles: u8,
    /// The same registers as lists.
    pub read: SmallVec<[u16; 8]>,
    pub written: SmallVec<[u16; 8]>,
}

impl Step {
    /// Decodes the instruction that `bytes` start with.
    pub fn decode(bytes: &[u8], address: u64, target: &Target) -> Result<Box<Self>> {
        let (mut words, count) = ([0; 8], 8.min(bytes.len() / 4));
        for (index, &word) in bytes.as_chunks().0[..count].iter().enumerate() {
            words[index] = u32::from_le_bytes(word);
        }
        let decoded = isa::decode(&words[..count], target)?;
        let (inst, partner) = (decoded.inst, decoded.second);
        let unit = Unit::of(inst.op);
        let plan = |inst: &Inst| Plan::new(inst, target);
        let action = match unit {
            Unit::Control => waits::limits(&inst, target).map(Action::Wait),
            _ if inst.op.has(Flags::MATRIX) => {
                execute::matrix_product(&inst, target).map(Action::Matrix)
            }
            Unit::Salu | Unit::Valu => match &partner {
                Some(second) => {
                    plan(&inst).zip(plan(second)).map(|p| Action::Dual(Box::new(p.into())))
                }
                None => plan(&inst).map(Action::Alu),
            },
            _ => Transfer::of(&inst).map(Action::Transfer),
        };
        let (mut reads, mut writes) = (Registers::default(), Registers::default());
        for half in std::iter::once(&inst).chain(&partner) {
            collect_registers(half, target, &mut reads, &mut writes);
        }
        let list = |set: Registers| set.iter().map(|register| register.0 as u16).collect();
        let mut step = Box::new(Self {
            inst,
            partner,
            address,
            size: 4 * decoded.dwords as u64,
            unit,
            traits: Traits::default(),
            action: action.unwrap_or(Action::Other),
            results: inst.results().len(),
            reads,
            writes,
            touched: reads | writes,
            timing: timing(inst.op, target),
            transfer_cycles: transfer_cycles(&inst, target),
            read: list(reads),
            written: list(writes),
        });
        step.traits = step.find_traits(target);
        Ok(step)
    }

    fn find_traits(&self, target: &Target) -> Traits {
        let (inst, op, name) = (&self.inst, self.inst.op, self.inst.op.name());
        let (partial, float_atomic, by_m0) = match &self.action {
            Action::Alu(plan) => {
                let steered = inst.form == Form::Sdwa && plan.width < 32
                    || plan.rest == Rest::Keep && plan.shift != 0 && !op.has(Flags::MIX);
                (steered && plan.result.is_vector(), false, false)
            }
            Action::Transfer(transfer) => {
                let float =
                    matches!(transfer.kind, TransferKind::Atomic(atomic) if atomic.is_float());
                (transfer.half.is_some(), float, transfer.to_lds || transfer.adds_lane)
            }
            _ => (false, false, name.starts_with("s_movrel")),
        };
        let hint = self.unit == Unit::Control && name.starts_with("s_wait")
            || matches!(op, Op::SNop | Op::SDelayAlu | Op::SClause | Op::SSetInstPrefetchDistance)
            || self.releases_vgprs(target);
        let binds_others = op.has(Flags::MATRIX)
            || self.sets_hardware_register()
            || self.unit.is_vmem() && self.store_data().dwords > 2
            || self.unit == Unit::Valu && self.writes.meets(&Registers::EXEC);
        let traits = [
            (Traits::TRANS, op.has(Flags::TRANS)),
            (Traits::DOT, op.has(Flags::DOT)),
            (Traits::PERMLANE, op.has(Flags::CROSS_LANE) && name.starts_with("v_permlane")),
            (Traits::PARTIAL, partial),
            (Traits::WRITES_SCALAR, self.writes.meets(&Registers::SCALAR)),
            (Traits::ADDRESSES_BY_M0, by_m0),
            (Traits::FLOAT_ATOMIC, float_atomic),
            (Traits::BRANCH, op.has(Flags::BRANCH)),
            (Traits::HINT, hint),
            (Traits::BINDS_OTHERS, binds_others),
        ];
        Traits(traits.iter().fold(0, |all, &(bit, has)| all | (bit.0 * u16::from(has))))
    }

    /// Fails on operands that the encoding can hold but the hardware cannot take.
    pub fn check_operands(&self, target: &Target) -> Result<()> {
        let (op, result) = (self.inst.op, self.result(0));
        let refuse = |what: &str| Err(Error::new(format!("illegal operands: {what}")));
        let tuples = self.inst.results().iter().copied().chain(self.sources());
        for operand in tuples.filter(|operand| operand.dwords > 1) {
            let alignment = match operand.is_vector() {
                true if target.has(Features::ALIGNED_VGPRS) => 2,
                false if operand.is_scalar() && operand.value < sgpr::VCC => {
                    if operand.dwords == 2 { 2 } else { 4 }
                }
                _ => 1,
            };
            if operand.value % alignment != 0 {
                return refuse("a tuple of registers is misaligned");
            }
        }
        let overlaps = |operand| Registers::of(result).meets_operand(operand);
        let clobbers = op.has(Flags::EARLY_CLOBBER)
            || op.has(Flags::MAD64) && target.has(Features::MAD64_OVERLAP_BUG);
        let factors_count = self.matrix().is_none() || target.generation() >= Generation::Gfx11;
        let addend = self.source(2);
        let partly = self.matrix().is_some() && overlaps(addend) && addend.value != result.value;
        if clobbers && (partly || factors_count && (0..2).any(|index| overlaps(self.source(index))))
        {
            return refuse("the destination overlaps a source");
        }
        if self.unit == Unit::Valu && self.partner.is_none() && op != Op::VWritelaneB32 {
            let mut values: SmallVec<[_; 4]> = SmallVec::new();
            let scalar = |source: &Operand| {
                source.kind == isa::Kind::Literal
                    || source.is_scalar() && source.value != sgpr::NULL
            };
            for source in self.sources().filter(scalar) {
                values.retain(|seen| *seen != (source.kind, source.value));
                values.push((source.kind, source.value));
            }
            if values.len() > isa::constant_bus_limit(op, target) as usize {
                return refuse("it reads too many scalar values");
            }
        }
        Ok(())
    }

    /// The instruction in assembly syntax.
    pub fn text(&self, target: &Target) -> String {
        isa::Decoded { inst: self.inst, second: self.partner, dwords: self.size as usize / 4 }
            .display(target)
            .to_string()
    }

    pub fn describe(&self, target: &Target) -> String {
        format!("`{}` at {:#x}", self.text(target), self.address)
    }

    #[inline]
    pub fn result(&self, index: usize) -> Operand {
        self.inst.results().get(index).copied().unwrap_or_default()
    }

    #[inline]
    pub fn source(&self, index: usize) -> Operand {
        self.inst.sources().get(index).copied().unwrap_or_default()
    }

    pub fn sources(&self) -> impl Iterator<Item = Operand> {
        std::iter::once(&self.inst).chain(&self.partner).flat_map(Inst::sources).copied()
    }

    /// What a buffer, flat or image instruction stores.
    #[inline]
    pub fn store_data(&self) -> Operand {
        self.source(if self.unit == Unit::Buffer { 3 } else { 2 })
    }

    #[inline]
    pub fn stores(&self) -> bool {
        self.inst.op.has(Flags::STORE) || self.inst.op.has(Flags::ATOMIC)
    }

    #[inline]
    pub fn matrix(&self) -> Option<&MatrixProduct> {
        if let Action::Matrix(product) = &self.action { Some(product) } else { None }
    }

    /// For a wait, how many operations it lets stay unfinished on each counter.
    #[inline]
    pub fn limits(&self) -> Option<&[u32; 5]> {
        if let Action::Wait(limits) = &self.action { Some(limits) } else { None }
    }

    pub fn sets_hardware_register(&self) -> bool {
        matches!(self.inst.op, Op::SSetregB32 | Op::SSetregImm32B32)
    }

    fn plan(&self) -> Option<&Plan> {
        if let Action::Alu(plan) = &self.action { Some(plan) } else { None }
    }

    /// The lane mask that a vector instruction reads.
    pub fn mask_source(&self) -> Operand {
        self.plan().filter(|_| self.unit == Unit::Valu).map_or(Operand::NONE, |plan| plan.condition)
    }

    pub fn has_mask_result(&self) -> bool {
        self.plan().is_some_and(|plan| !plan.flags.is_none())
    }

    /// Whether this reads a VGPR that `first` wrote, telling the halves of a register apart.
    pub fn reads_result_of(&self, first: &Self) -> bool {
        let halves = first.plan().filter(|plan| plan.width == 16).zip(self.plan());
        (first.writes & self.reads).meets(&Registers::VECTOR)
            && halves.is_none_or(|(writer, reader)| {
                reader.sources.iter().chain(&reader.high_sources).any(|source| {
                    let meets = source.width > 16 || source.shift / 16 == writer.shift / 16;
                    first.writes.meets_operand(source.operand) && meets
                })
            })
    }

    /// Whether this is an `s_waitcnt_depctr` with a zero in the field.
    #[inline]
    pub fn drains(&self, counter: Depctr) -> bool {
        self.inst.op == Op::SWaitcntDepctr && counter.get(self.inst.imm) == 0
    }

    #[inline]
    pub fn releases_vgprs(&self, target: &Target) -> bool {
        self.inst.op == Op::SSendmsg
            && self.inst.imm == 3
            && target.generation() >= Generation::Gfx11
    }
}

fn collect_registers(inst: &Inst, target: &Target, reads: &mut Registers, writes: &mut Registers) {
    let (op, row) = (inst.op, inst.op.row());
    let mask = |first: u32| first as usize..first as usize + usize::from(target.mask_dwords());
    let one = |register: u32| register as usize..register as usize + 1;
    // A write to part of a register depends on nothing, although it keeps the rest.
    let partial = op.has(Flags::LOAD) || op.has(Flags::MIX) || op == Op::VWritelaneB32;
    for (&result, slot) in inst.results().iter().zip(row.result_slots()) {
        writes.insert(span(result));
        if op.has(Flags::READS_DESTINATION) && !partial && slot.ty != Type::Mask {
            reads.insert(span(result));
        }
    }
    let is_image = row.format == Format::Mimg;
    inst.sources().iter().skip(is_image.into()).for_each(|&source| reads.insert(span(source)));
    if is_image {
        inst.image_addresses().for_each(|vgpr| reads.insert(one(FIRST_VGPR as u32 + vgpr)));
    }

    let implicit_reads = [
        (op.has(Flags::READS_SCC), one(sgpr::SCC)),
        (op.has(Flags::READS_EXEC), mask(sgpr::EXEC)),
        (op.has(Flags::READS_VCC), mask(sgpr::VCC)),
        (inst.reads_m0(target), one(sgpr::M0)),
    ];
    let implicit_writes = [
        (op.has(Flags::WRITES_SCC), one(sgpr::SCC)),
        (op.has(Flags::WRITES_EXEC), mask(sgpr::EXEC)),
        (op.has(Flags::WRITES_M0), one(sgpr::M0)),
    ];
    for (set, implicit) in [(reads, &implicit_reads[..]), (writes, &implicit_writes[..])] {
        implicit.iter().filter(|(has, _)| *has).for_each(|(_, range)| set.insert(range.clone()));
    }
}
