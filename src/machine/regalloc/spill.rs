//! Chooses the webs that leave a register file, and where each goes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::facts;
use super::file::File;
use super::liveness::{Liveness, read_point};
use super::packing::Room;
use super::pieces::SHORT_GAP;
use super::webs::{Span, Web, Webs};
use crate::Target;
use crate::isa::{Flags, Inst, Kind, Op, Operand};
use crate::machine::code::Code;

/// What becomes of a web.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Stays,
    /// It is to be spilled, and has no home yet.
    Chosen,
    /// It always holds this constant, which is made again for each use.
    Constant(Operand),
    /// It lives in this slot or virtual AGPR.
    Moved(Operand),
}

/// What is known of a web's references.
#[derive(Clone, Copy, Default)]
struct References {
    /// The moves that spilling it would add, weighted by loop depth.
    cost: f32,
    /// Whether it is more than the short lives that earlier spills left behind.
    can_spill: bool,
    constant: Option<Operand>,
    varies: bool,
    /// The point after the latest of them.
    latest: Option<u32>,
}

#[derive(Default)]
pub struct Spiller {
    pub fates: Vec<Fate>,
    /// Slots handed out so far: lanes, and dwords of scratch memory.
    pub lanes: u32,
    pub scratch_dwords: u32,
    /// For each virtual register, whether it only carries a spilled value to or from one
    /// instruction.
    pub is_minimal: Vec<bool>,
    references: Vec<References>,
    /// For each point, the change in the number of live dwords.
    changes: Vec<i32>,
    /// For each point, how many before it have too many live dwords.
    crowded: Vec<u32>,
    /// The start, end and web of each span that could be spilled.
    spans: Vec<(u32, u32, u32)>,
    /// The spans that have started: cheapest web first, then web and end.
    candidates: BinaryHeap<(Reverse<u32>, u32, u32)>,
    set_aside: Vec<(Reverse<u32>, u32, u32)>,
    /// The slots in use: end, first dword and width.
    busy_slots: BinaryHeap<Reverse<(u32, u32, u8)>>,
    /// For each width, slots that are free again.
    free_slots: Vec<Vec<u32>>,
}

impl Spiller {
    pub fn reset(&mut self) {
        (self.lanes, self.scratch_dwords) = (0, 0);
        self.is_minimal.clear();
    }

    /// The most dwords of a file that are live at once.
    pub fn pressure(&mut self, webs: &Webs, liveness: &Liveness, file: File, reserved: u32) -> u32 {
        self.changes.clear();
        self.changes.resize(liveness.points as usize + 1, 0);
        let mut add = |start: u32, end: u32| {
            self.changes[start as usize] += 1;
            self.changes[end as usize] -= 1;
        };
        for (index, _) in webs.webs.iter().enumerate().filter(|(_, web)| web.file == file) {
            webs.spans(index).iter().for_each(|span| add(span.start, span.end));
        }
        let counts = |register| register >= reserved && !file.is_special(register);
        for fixed in liveness.fixed.iter().filter(|at| at.file == file && counts(at.register)) {
            add(fixed.start, fixed.end);
        }
        let (_, most) = self
            .changes
            .iter()
            .fold((0, 0), |(live, most), change| (live + change, most.max(live + change)));
        most as u32
    }

    /// After [`Self::choose`] or [`Self::choose_all`], finds the pressure of the webs that stay.
    pub fn sum_pressure(&mut self, webs: &Webs, liveness: &Liveness, room: &Room) {
        self.pressure(webs, liveness, room.file, room.registers.start);
        for web in (0..webs.webs.len()).filter(|&web| self.fates[web] != Fate::Stays) {
            for span in webs.spans(web) {
                self.changes[span.start as usize] -= 1;
                self.changes[span.end as usize] += 1;
            }
        }
        let mut live = 0;
        for change in &mut self.changes {
            live += *change;
            *change = live;
        }
    }

    /// After [`Self::sum_pressure`], the pressure at the instruction that reads at a point.
    #[inline]
    pub fn pressure_at(&self, point: u32) -> u32 {
        self.changes[point as usize].max(self.changes[point as usize + 1]) as u32
    }

    /// Chooses webs until no more than `limit` dwords are live, where that can be done. Follows
    /// [`Self::pressure`] for the same file. Returns whether it chose any.
    pub fn choose(
        &mut self,
        code: &Code,
        webs: &Webs,
        file: File,
        limit: u32,
        accumulators: Option<&Target>,
    ) -> bool {
        let (mut live, mut crowded) = (0, 0);
        self.crowded.clear();
        self.crowded.extend(self.changes.iter().map(|change| {
            live += change;
            let before = crowded;
            crowded += u32::from(live > limit as i32);
            before
        }));
        self.weigh(code, webs, file, accumulators);
        self.fates.clear();
        self.fates.resize(webs.webs.len(), Fate::Stays);
        self.spans.clear();
        for (index, web) in webs.webs.iter().enumerate() {
            let references = &mut self.references[index];
            if web.file == file && references.can_spill {
                let (mut relief, mut latest) = (0.1, 0..0);
                for &Span { start, end, .. } in webs.spans(index) {
                    let crowded = self.crowded[end as usize] - self.crowded[start as usize];
                    relief += crowded as f32;
                    // The dwords of a tuple are mostly live together.
                    if crowded != 0 && !(latest.start <= start && end <= latest.end) {
                        self.spans.push((start, end, index as u32));
                        latest = start..end;
                    }
                }
                references.cost /= relief;
            }
        }
        self.spans.sort_unstable_by_key(|&(start, ..)| !start);
        self.candidates.clear();
        let (mut live, mut next_point) = (0, 0);
        for (block, contents) in (0..).zip(&code.blocks) {
            for at in contents.insts.clone() {
                let inst = &code.insts[at as usize];
                let reads = read_point(at, block);
                for point in reads..reads + 2 {
                    if self.crowded[point as usize] == self.crowded[point as usize + 1] {
                        continue;
                    }
                    live += self.changes[next_point..=point as usize].iter().sum::<i32>();
                    next_point = point as usize + 1;
                    while let Some((_, end, web)) = self.spans.pop_if(|span| span.0 <= point) {
                        let cost = self.references[web as usize].cost.to_bits();
                        if end > point {
                            self.candidates.push((Reverse(cost), web, end));
                        }
                    }
                    self.relieve(webs, inst, point, file, &mut live, limit);
                }
            }
        }
        self.fates.contains(&Fate::Chosen)
    }

    /// Chooses every web of a file that can be spilled: the last resort.
    pub fn choose_all(&mut self, webs: &Webs, file: File) -> bool {
        for ((fate, web), references) in self.fates.iter_mut().zip(&webs.webs).zip(&self.references)
        {
            if web.file == file && references.can_spill {
                *fate = Fate::Chosen;
            }
        }
        self.fates.contains(&Fate::Chosen)
    }

    /// Spills the cheapest webs that are live at a point, but not referred to there.
    fn relieve(
        &mut self,
        webs: &Webs,
        inst: &Inst,
        point: u32,
        file: File,
        live: &mut i32,
        limit: u32,
    ) {
        let operands = if point.is_multiple_of(2) { inst.sources() } else { inst.results() };
        let web_of = |operand: &Operand| {
            let in_file = operand.is_virtual() && File::of(operand.kind) == Some(file);
            in_file.then(|| webs.locate(*operand)).flatten().map(|(web, _)| web)
        };
        let spilled =
            |operand: &&Operand| web_of(operand).is_some_and(|web| self.fates[web] != Fate::Stays);
        let temporaries: i32 = match inst.op {
            Op::PCopy | Op::PUndef => 0,
            _ => operands.iter().filter(spilled).map(|operand| i32::from(operand.dwords)).sum(),
        };
        while *live + temporaries > limit as i32
            && let Some(candidate @ (_, web, end)) = self.candidates.pop()
        {
            let web = web as usize;
            if end <= point || self.fates[web] != Fate::Stays {
                continue;
            }
            let is_needed = |operand: &Operand| {
                web_of(operand) == Some(web) && operand.dwords == webs.webs[web].dwords
            };
            if inst.op != Op::PCopy && operands.iter().any(is_needed) {
                self.set_aside.push(candidate);
                continue;
            }
            self.fates[web] = Fate::Chosen;
            for span in webs.spans(web).iter().filter(|span| span.end > point) {
                self.changes[span.end as usize] += 1;
                match span.start <= point {
                    true => *live -= 1,
                    false => self.changes[span.start as usize] -= 1,
                }
            }
        }
        self.candidates.extend(self.set_aside.drain(..));
    }

    fn weigh(&mut self, code: &Code, webs: &Webs, file: File, accumulators: Option<&Target>) {
        self.is_minimal.resize(code.registers.len(), false);
        self.references.clear();
        self.references.resize(webs.webs.len(), References::default());
        let kind = file.of_virtuals();
        let locate =
            |operand: Operand| (operand.kind == kind).then(|| webs.locate(operand)).flatten();
        for (index, block) in (0..).zip(&code.blocks) {
            let block_start = read_point(block.insts.start, index);
            for at in block.insts.clone() {
                let (inst, point) = (&code.insts[at as usize], read_point(at, index));
                let is_copy = inst.op == Op::PCopy;
                let is_free = inst.op == Op::PUndef
                    || is_copy && locate(inst.operands[0]) == locate(inst.operands[1]);
                // Near the end of a block, nothing can cover the wait before a loaded value's store.
                let stalls = inst.op.has(Flags::LOAD) && at + 2 * SHORT_GAP > block.insts.end;
                for (slot, &operand) in inst.operands.iter().enumerate() {
                    let Some((web, _)) = locate(operand) else { continue };
                    let references = &mut self.references[web];
                    references.can_spill |= !self.is_minimal[operand.value as usize];
                    if is_free {
                        continue;
                    }
                    let shares_piece = references.latest.replace(point).is_some_and(|latest| {
                        let is_roomy =
                            self.crowded[latest as usize] == self.crowded[point as usize];
                        latest >= block_start && (is_roomy || point - latest <= 2 * SHORT_GAP)
                    });
                    let in_place =
                        accumulators.is_some_and(|target| facts::takes_agpr(inst, slot, target));
                    let price = match () {
                        () if in_place => 1.0 / 64.0,
                        () if stalls && slot == 0 => 8.0,
                        () if shares_piece => 1.0 / 8.0,
                        () => 1.0,
                    };
                    references.cost += block.frequency() * price * f32::from(operand.dwords + 1);
                    if slot < inst.results().len() {
                        let source = inst.operands[1];
                        let is_whole = operand.dwords == webs.webs[web].dwords;
                        references.varies |= !(is_copy && source.is_constant() && is_whole)
                            || references.constant.replace(source).is_some_and(|old| old != source);
                    }
                }
            }
        }
        for references in &mut self.references {
            references.constant = references.constant.filter(|_| !references.varies);
            if references.constant.is_some() {
                references.cost /= 256.0;
            }
        }
    }

    /// Finds a home for each chosen web: nowhere for a constant, else an AGPR or a slot.
    pub fn house(&mut self, code: &mut Code, webs: &Webs, to_accumulators: bool) {
        self.spans.clear();
        for (index, web) in webs.webs.iter().enumerate() {
            if self.fates[index] != Fate::Chosen {
                continue;
            }
            if let Some(constant) = self.references[index].constant {
                self.fates[index] = Fate::Constant(constant);
            } else if to_accumulators {
                self.fates[index] = Fate::Moved(code.new_register(Kind::VirtualAgpr, web.dwords));
                self.is_minimal.push(false);
            } else {
                self.spans.push((web.start, web.end, index as u32));
            }
        }
        self.spans.sort_unstable();
        self.busy_slots.clear();
        self.free_slots.resize(usize::from(u8::MAX) + 1, Vec::new());
        self.free_slots.iter_mut().for_each(Vec::clear);
        for &(start, end, web) in &self.spans {
            while let Some(&Reverse((free_from, slot, dwords))) = self.busy_slots.peek()
                && free_from < start
            {
                self.busy_slots.pop();
                self.free_slots[usize::from(dwords)].push(slot);
            }
            let Web { file, dwords, .. } = webs.webs[web as usize];
            let (kind, used) = match file {
                File::Scalar => (Kind::Sgpr, &mut self.lanes),
                _ => (Kind::Vgpr, &mut self.scratch_dwords),
            };
            let slot = self.free_slots[usize::from(dwords)].pop().unwrap_or_else(|| {
                *used += u32::from(dwords);
                *used - u32::from(dwords)
            });
            self.busy_slots.push(Reverse((end, slot, dwords)));
            self.fates[web as usize] =
                Fate::Moved(Operand::new(kind, File::FIRST_SLOT + slot, dwords));
        }
    }
}
