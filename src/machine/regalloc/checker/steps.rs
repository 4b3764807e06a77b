//! Pairs the instructions before allocation with those after it, and works out what the added ones
//! do. Whatever can be checked of one instruction alone is checked here.

use std::collections::{BTreeMap, BTreeSet};

use crate::Target;
use crate::isa::{Field, Flags, Format, Inst, Kind, Op, Operand, Type, offset_range, sgpr};
use crate::machine::clobbers::Clobbers;
use crate::machine::code::{Code, Scratch};
use crate::machine::regalloc::Allocation;
use crate::target::{Features, Isa};

/// Something that holds a dword.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Store {
    Sgpr(u32),
    Vgpr(u32),
    Agpr(u32),
    /// By byte offset in the frame.
    Scratch(u32),
    Constant(u32),
    /// It holds nothing of use.
    Lost,
}

/// A store, or one lane of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub store: Store,
    pub lane: Option<u32>,
}

impl Place {
    pub const LOST: Self = Self::whole(Store::Lost);

    pub const fn whole(store: Store) -> Self {
        Self { store, lane: None }
    }
}

/// A dword of the input.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Virtual { register: u32, dword: u8, is_vector: bool },
    Physical(Store),
}

/// That a place holds a name's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Claim {
    pub name: Name,
    pub place: Place,
}

impl Claim {
    /// Whether it is about what a lane does, and not what the wave does.
    pub fn follows_lanes(&self) -> bool {
        match self.name {
            Name::Virtual { is_vector, .. } => is_vector,
            Name::Physical(store) => matches!(store, Store::Vgpr(_) | Store::Agpr(_)),
        }
    }
}

pub enum Step {
    /// A copy in the input: destination, and source unless that is undefined.
    Copy(Vec<(Name, Option<Name>)>),
    /// A move in the output: destination and source.
    Move(Vec<(Place, Place)>),
    /// An instruction of both. A call has `kept_sgprs`.
    Run {
        inst: usize,
        reads: Vec<Claim>,
        writes: Vec<Claim>,
        kept_sgprs: Option<u32>,
        in_all_lanes: bool,
    },
}

fn store(operand: Operand, dword: u8) -> Store {
    let number = operand.value.wrapping_add(dword.into());
    match operand.kind {
        Kind::Sgpr => Store::Sgpr(number),
        Kind::Vgpr => Store::Vgpr(number),
        Kind::Agpr => Store::Agpr(number),
        _ if dword == 0 => operand
            .constant_bits(Type::B32)
            .map_or(Store::Lost, |bits| Store::Constant(bits as u32)),
        _ => operand
            .constant_bits(Type::I64)
            .map_or(Store::Lost, |bits| Store::Constant((bits >> 32) as u32)),
    }
}

fn name(operand: Operand, dword: u8) -> Name {
    match operand.is_virtual() {
        true => Name::Virtual {
            register: operand.value,
            dword: operand.first + dword,
            is_vector: operand.is_vector(),
        },
        false => Name::Physical(store(operand, dword)),
    }
}

fn claims(before: Operand, after: Operand) -> impl Iterator<Item = Claim> {
    let dwords = if before.is_scalar() || before.is_vector() { before.dwords } else { 0 };
    (0..dwords).map(move |dword| Claim {
        name: name(before, dword),
        place: Place::whole(store(after, dword)),
    })
}

fn overlap(a: Operand, b: Operand) -> bool {
    (a.is_scalar() || a.is_vector())
        && a.kind == b.kind
        && a.value < b.value + u32::from(b.dwords)
        && b.value < a.value + u32::from(a.dwords)
}

fn require(holds: bool, fault: &str, inst: &Inst) -> Result<(), String> {
    if holds { Ok(()) } else { Err(format!("{fault}: {inst:?}")) }
}

/// So many times the frame's base, plus a constant.
type Address = (u32, u32);

struct Reader<'a> {
    before: &'a Code,
    after: &'a Code,
    target: &'a Target,
    allocation: Allocation,
    steps: Vec<Step>,
    /// What added code has put in SGPRs, in this block.
    addresses: BTreeMap<u32, Address>,
    saved_scc: Option<u32>,
    scc_is_lost: bool,
    exec_is_inverted: bool,
    /// For each store that was written with `exec` inverted, whose inactive lanes it holds.
    inactive: BTreeMap<Store, Store>,
    written_in_all_lanes: BTreeSet<Store>,
}

pub fn of_function(
    before: &Code,
    after: &Code,
    target: &Target,
    allocation: Allocation,
) -> Result<Vec<Vec<Step>>, String> {
    let mut reader = Reader {
        before,
        after,
        target,
        allocation,
        steps: Vec::new(),
        addresses: BTreeMap::new(),
        saved_scc: None,
        scc_is_lost: false,
        exec_is_inverted: false,
        inactive: BTreeMap::new(),
        written_in_all_lanes: BTreeSet::new(),
    };
    let steps =
        (0..before.blocks.len()).map(|block| reader.block(block)).collect::<Result<_, _>>()?;
    let is_saved = |register: &&Store| {
        reader
            .inactive
            .iter()
            .any(|(at, held)| matches!(at, Store::Scratch(_)) && held == *register)
    };
    let unsaved = reader.written_in_all_lanes.iter().find(|register| !is_saved(register));
    match unsaved.filter(|_| before.frame.is_callee) {
        Some(register) => Err(format!("the caller loses its inactive lanes of {register:?}")),
        None => Ok(steps),
    }
}

impl Reader<'_> {
    fn block(&mut self, block: usize) -> Result<Vec<Step>, String> {
        self.addresses = self.before.frame.base.map(|base| (base, (1, 0))).into_iter().collect();
        let mut output = self.after.block_insts(block).iter().peekable();
        // Copies to special registers count even if no operand names the register again.
        let mut specials = Vec::new();
        for (index, old) in
            self.before.blocks[block].insts.clone().zip(self.before.block_insts(block))
        {
            let [to, from, ..] = old.operands;
            match old.op {
                Op::PSchedBarrier => continue,
                Op::PCopy | Op::PUndef => {
                    let source = |dword| (old.op == Op::PCopy).then(|| name(from, dword));
                    self.steps.push(Step::Copy(
                        (0..to.dwords).map(|at| (name(to, at), source(at))).collect(),
                    ));
                    if to.kind == Kind::Sgpr
                        && (to.value >= sgpr::TTMP0 || to.value < self.before.frame.reserved_sgprs)
                    {
                        specials.extend(claims(to, to));
                    }
                    continue;
                }
                _ => {}
            }
            while let Some(added) = output.next_if(|inst| inst.location == 0) {
                self.added(added)?;
            }
            let is_silent = old.op == Op::PReturn && to.is_none();
            let new = if is_silent {
                Some(old)
            } else {
                output.next().filter(|new| new.location == index + 1)
            };
            let new = new.ok_or_else(|| format!("instruction {index} is missing"))?;
            self.kept(index as usize, old, new, std::mem::take(&mut specials))?;
        }
        for added in output {
            require(added.location == 0, "an instruction is out of place", added)?;
            self.added(added)?;
        }
        let inst = self.before.blocks[block].insts.end as usize;
        self.steps.push(Step::Run {
            inst,
            reads: specials,
            writes: Vec::new(),
            kept_sgprs: None,
            in_all_lanes: false,
        });
        Ok(std::mem::take(&mut self.steps))
    }

    /// An instruction of the input, and what it became.
    fn kept(
        &mut self,
        inst: usize,
        old: &Inst,
        new: &Inst,
        mut reads: Vec<Claim>,
    ) -> Result<(), String> {
        self.legal(new)?;
        require(!self.exec_is_inverted, "exec is inverted", new)?;
        require(!(self.scc_is_lost && old.op.has(Flags::READS_SCC)), "SCC was overwritten", new)?;
        self.scc_is_lost &= !old.op.has(Flags::WRITES_SCC);
        let mut operands = new.operands;
        if let Some(base) = self.before.frame.base {
            let moved = if old.op == Op::PCall { self.after.frame.size } else { 0 };
            let address = self.addresses.get(&base);
            require(address == Some(&(1, moved)), "the frame's base is wrong", new)?;
        }
        match old.op {
            Op::PCall => {
                require(new.op == Op::SSwappcB64, "a call is missing", new)?;
                operands = old.operands;
                operands[1] = new.operands[1];
                self.addresses.retain(|&register, _| Some(register) == self.before.frame.base);
            }
            Op::PReturn => {
                for (at, held) in
                    self.inactive.iter_mut().filter(|(at, _)| !matches!(at, Store::Scratch(_)))
                {
                    require(
                        std::mem::replace(held, Store::Lost) == *at,
                        "inactive lanes are lost",
                        new,
                    )?;
                }
                operands = old.operands;
                operands[0] = new.operands[0];
            }
            _ => self.unchanged(old, new)?,
        }
        let results = old.results().len();
        let pairs = || old.operands.into_iter().zip(operands);
        let mut writes: Vec<_> =
            pairs().take(results).flat_map(|(old, new)| claims(old, new)).collect();
        let first_read = if old.reads_destination() { 0 } else { results };
        reads.extend(pairs().skip(first_read).flat_map(|(old, new)| claims(old, new)));
        if old.op.has(Flags::READS_VCC) {
            let vcc = Operand::sgpr(sgpr::VCC, self.target.mask_dwords());
            reads.extend(claims(vcc, vcc));
        }
        let in_all_lanes = old.op.has(Flags::MATRIX) || old.op == Op::VWritelaneB32;
        for write in &writes {
            if in_all_lanes && self.before.frame.is_callee {
                self.inactive.insert(write.place.store, Store::Lost);
            }
            match write.place.store {
                Store::Sgpr(number) if Some(number) != self.before.frame.base => {
                    _ = self.addresses.remove(&number)
                }
                store if in_all_lanes => _ = self.written_in_all_lanes.insert(store),
                _ => {}
            }
        }
        let mut kept_sgprs = (old.op == Op::PCall).then_some(self.before.frame.reserved_sgprs);
        if let Some((reserved, clobbers)) = kept_sgprs.zip(Clobbers::of(old)) {
            let lost = clobbers.besides(reserved, old.operands[0]);
            let lost = lost.chain([Operand::sgpr(sgpr::VCC, 2)]);
            writes.extend(lost.flat_map(|register| claims(register, register)));
            kept_sgprs = None;
        }
        self.steps.push(Step::Run { inst, reads, writes, kept_sgprs, in_all_lanes });
        Ok(())
    }

    /// Checks that only registers changed, and that they overlap as the instruction allows.
    fn unchanged(&self, old: &Inst, new: &Inst) -> Result<(), String> {
        require(
            *old == Inst { operands: old.operands, location: old.location, ..*new },
            "it changed",
            new,
        )?;
        for (was, is) in old.operands.into_iter().zip(new.operands) {
            let is_alike = (was.dwords, was.modifiers, was.is_scalar())
                == (is.dwords, is.modifiers, is.is_scalar());
            require(
                if was.is_virtual() { is_alike } else { was == is },
                "an operand changed",
                new,
            )?;
            let is_reserved =
                was.kind == Kind::VirtualSgpr && is.value < self.before.frame.reserved_sgprs;
            require(!is_reserved, "a reserved register was allocated", new)?;
        }
        let [result, first, _, third, ..] = new.operands;
        let is_matrix = new.op.has(Flags::MATRIX) && !new.reads_destination();
        if new.op.is_early_clobber(self.target)
            || new.op.format() == Format::Smem && self.target.may_replay()
        {
            for (index, &source) in new.sources().iter().enumerate() {
                let is_own_addend = is_matrix && index == 2 && source.value == result.value;
                let overlaps = !new.results().is_empty() && overlap(result, source);
                require(is_own_addend || !overlaps, "the result overlaps a source", new)?;
            }
        }
        require(
            !(is_matrix && third.is_vector()) || third.kind == result.kind,
            "the files differ",
            new,
        )?;
        let is_bad_shift = new.op.has(Flags::SHIFT64)
            && self.target.isa() == Isa::Gfx90a
            && old.operands[1].kind == Kind::VirtualVgpr
            && first.value % 8 == 7;
        require(!is_bad_shift, "the shift amount ends a group of eight", new)
    }

    /// Checks that the operands are aligned physical registers, and are counted.
    fn legal(&self, inst: &Inst) -> Result<(), String> {
        require(
            inst.op.format() == Format::Pseudo || inst.op.exists_on(self.target),
            "no such instruction",
            inst,
        )?;
        for operand in inst.operands {
            let vector_alignment = if self.target.has(Features::ALIGNED_VGPRS) { 2 } else { 1 };
            let (count, alignment) = match operand.kind {
                _ if operand.is_virtual() => (0, 1),
                Kind::Sgpr if operand.value >= sgpr::TTMP0 => continue,
                Kind::Sgpr if operand.value >= sgpr::VCC => {
                    (u32::from(self.allocation.uses_vcc) * sgpr::TTMP0, 2)
                }
                Kind::Sgpr => (self.allocation.sgprs, operand.dwords.next_power_of_two().min(4)),
                Kind::Vgpr => (self.allocation.vgprs, vector_alignment),
                Kind::Agpr => (self.allocation.agprs, vector_alignment),
                _ => continue,
            };
            require(
                operand.value + u32::from(operand.dwords) <= count,
                "a register is not counted",
                inst,
            )?;
            let is_aligned = operand.dwords == 1 || operand.value % u32::from(alignment) == 0;
            require(is_aligned || inst.op == Op::PReturn, "a tuple is not aligned", inst)?;
        }
        Ok(())
    }

    /// An instruction that the allocator added.
    fn added(&mut self, inst: &Inst) -> Result<(), String> {
        self.legal(inst)?;
        let [to, from, second, ..] = inst.operands;
        let whole = |operand, dword| Place::whole(store(operand, dword));
        let lane = |register| Place {
            lane: second.as_small_integer().map(|lane| lane as u32),
            ..whole(register, 0)
        };
        let lost = || vec![(whole(to, 0), Place::LOST)];
        let (left, right) = (self.address(from), self.address(second));
        let both =
            |combine: fn(Address, Address) -> Address| left.zip(right).map(|(a, b)| combine(a, b));
        let mut address = None;
        self.scc_is_lost |= inst.op.has(Flags::WRITES_SCC);
        let pairs = match inst.op {
            _ if inst.op.format().is_vmem() => return self.access(inst),
            Op::SMovB32
            | Op::SMovB64
            | Op::VMovB32
            | Op::VMovB64
            | Op::VAccvgprReadB32
            | Op::VAccvgprWriteB32
            | Op::VAccvgprMovB32 => {
                address = left.filter(|_| inst.op == Op::SMovB32);
                (0..to.dwords).map(|dword| (whole(to, dword), whole(from, dword))).collect()
            }
            Op::VPkMovB32 => {
                let half = |source: u32| (inst.get(Field::OP_SEL) >> source & 1) as u8;
                vec![(whole(to, 0), whole(from, half(0))), (whole(to, 1), whole(second, half(1)))]
            }
            Op::VReadfirstlaneB32 => vec![(whole(to, 0), whole(from, 0))],
            Op::VReadlaneB32 => vec![(whole(to, 0), lane(from))],
            Op::VWritelaneB32 => {
                self.written_in_all_lanes.insert(store(to, 0));
                self.inactive
                    .extend(self.before.frame.is_callee.then_some((store(to, 0), Store::Lost)));
                vec![(lane(to), whole(from, 0))]
            }
            Op::SNotB32 | Op::SNotB64 if to == from && to.value == sgpr::EXEC => {
                self.exec_is_inverted ^= true;
                return Ok(());
            }
            Op::SCselectB32
                if (left, right) == (Some((0, 1)), Some((0, 0))) && !self.scc_is_lost =>
            {
                self.saved_scc = Some(to.value);
                lost()
            }
            Op::SCmpLgU32 => {
                self.scc_is_lost = self.saved_scc.take() != Some(to.value) || left != Some((0, 0));
                return Ok(());
            }
            Op::SAddU32 | Op::SSubU32 | Op::SMulI32 | Op::SCselectB32 => {
                address = match inst.op {
                    Op::SAddU32 => both(|a, b| (a.0 + b.0, a.1.wrapping_add(b.1))),
                    Op::SSubU32 => both(|a, b| (a.0.wrapping_sub(b.0), a.1.wrapping_sub(b.1))),
                    Op::SMulI32 => both(|a, b| (a.0 * b.1, a.1.wrapping_mul(b.1))),
                    _ => None,
                };
                if Some(to.value) == self.before.frame.base { Vec::new() } else { lost() }
            }
            _ => return require(false, "an unknown instruction was added", inst),
        };
        if to.kind == Kind::Sgpr
            && !(inst.op == Op::SMovB32 && Some(to.value) == self.before.frame.base)
        {
            (0..to.dwords)
                .for_each(|dword| _ = self.addresses.remove(&(to.value + u32::from(dword))));
            self.addresses.extend(address.map(|address| (to.value, address)));
        }
        self.moved(pairs);
        Ok(())
    }

    fn moved(&mut self, pairs: Vec<(Place, Place)>) {
        match pairs[..] {
            [(to, from)] if self.exec_is_inverted && !matches!(to.store, Store::Sgpr(_)) => {
                let held = self.inactive.get(&from.store).copied().unwrap_or(from.store);
                self.inactive.insert(to.store, held);
            }
            _ => self.steps.push(Step::Move(pairs)),
        }
    }

    fn address(&self, operand: Operand) -> Option<Address> {
        match store(operand, 0) {
            Store::Sgpr(number) => self.addresses.get(&number).copied(),
            Store::Constant(bits) => Some((0, bits)),
            _ => operand.is_none().then_some((0, 0)),
        }
    }

    /// A spill or a reload.
    fn access(&mut self, inst: &Inst) -> Result<(), String> {
        let frame = self.before.frame;
        let is_store = inst.op.has(Flags::STORE);
        let sources = inst.sources();
        let data = if is_store { sources[sources.len() - 1] } else { inst.operands[0] };
        let (base, scale) = match (frame.scratch, inst.op.format()) {
            (Scratch::Buffer, Format::Mubuf) if sources[1] == Operand::sgpr(0, 4) => {
                (sources[2], self.target.wave_size())
            }
            (Scratch::Flat, Format::Scratch) => (sources[1], 1),
            _ => return require(false, "scratch memory is not set up for this", inst),
        };
        let address =
            self.address(base).filter(|at| at.0 == scale * u32::from(frame.base.is_some()));
        let first = address.map_or(u32::MAX / 2, |(_, offset)| offset / scale + inst.imm as u32);
        let is_inside =
            first >= frame.size && first + 4 * u32::from(data.dwords) <= self.after.frame.size;
        let is_encodable =
            offset_range(inst.op, self.target).contains(&inst.imm) && sources[0].is_none();
        require(is_inside && is_encodable, "the address is wrong", inst)?;
        for dword in 0..data.dwords {
            let (register, offset) = (store(data, dword), first + 4 * u32::from(dword));
            let is_callers = self.inactive.contains_key(&Store::Scratch(offset));
            require(!(is_store && is_callers), "the caller's lanes are overwritten", inst)?;
            let [register_place, memory] = [register, Store::Scratch(offset)].map(Place::whole);
            self.moved(vec![if is_store {
                (memory, register_place)
            } else {
                (register_place, memory)
            }]);
        }
        Ok(())
    }
}
