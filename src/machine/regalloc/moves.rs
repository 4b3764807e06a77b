//! Turns copies between registers, constants and spill slots into instructions. None of them
//! changes SCC.

use super::facts;
use super::file::slot_of;
use super::reload::part;
use crate::Target;
use crate::isa::{Field, Form, Inst, Kind, Op, Operand, Type, offset_range, sgpr};
use crate::machine::code::{Frame, Scratch};
use crate::target::Features;

/// The registers and memory that allocation keeps for itself.
#[derive(Clone, Copy)]
pub struct Reserves {
    /// An aligned pair, for scratch addresses. With paging, the next pair keeps `exec`.
    pub sgpr_pair: u32,
    /// Where AGPRs are not first-class, the VGPR that their values pass through.
    pub vgpr: u32,
    /// The first of the VGPRs whose lanes hold SGPRs.
    pub lane_vgprs: u32,
    /// Whether each SGPR fills the active lanes of a VGPR instead. A callee that saves just a few
    /// across its calls then leaves its caller's inactive lanes alone.
    pub spreads_sgprs: bool,
    /// The byte offset of scratch slot 0 in the frame.
    pub slots: u32,
    pub paging: Paging,
}

/// Lane slots that have no VGPR of their own. They live in scratch memory, in pages of one dword
/// for each lane, and are brought into the first lane VGPR to be used.
#[derive(Clone, Copy, Default)]
pub struct Paging {
    pub first_lane: u32,
    pub lanes: u32,
    /// The scratch slot of the first page.
    pub slot: u32,
}

pub struct Mover<'a> {
    pub out: &'a mut Vec<Inst>,
    pub target: &'a Target,
    pub frame: Frame,
    pub reserves: Reserves,
    pub used_sgpr_pair: bool,
    /// The frame offset that the reserved SGPR is known to point at.
    address: Option<u32>,
    /// The page that the first lane VGPR holds, and whether it has been written since.
    page: Option<(u32, bool)>,
    /// The length of `out` when it ended in a move of one dword, which the next might join.
    joinable: usize,
}

impl<'a> Mover<'a> {
    pub fn new(
        out: &'a mut Vec<Inst>,
        target: &'a Target,
        frame: Frame,
        reserves: Reserves,
    ) -> Self {
        Self {
            out,
            target,
            frame,
            reserves,
            used_sgpr_pair: false,
            address: None,
            page: None,
            joinable: 0,
        }
    }

    /// Forgets what earlier instructions left behind: at a label, or after a call.
    pub fn forget(&mut self) {
        (self.address, self.page, self.joinable) = (None, None, 0);
    }

    pub fn push(&mut self, op: Op, operands: &[Operand]) {
        self.out.push(Inst::new(op, operands));
    }

    /// Says where in the input the last instruction came from. Moves come from nowhere.
    pub fn locate_last(&mut self, location: u32) {
        self.out.last_mut().into_iter().for_each(|inst| inst.location = location);
    }

    /// A 32-bit constant in its shortest form.
    pub fn constant(&self, bits: u32) -> Operand {
        Operand::inline(bits.into(), Type::B32, self.target).unwrap_or(Operand::literal(bits))
    }

    /// Copies a run, in an order that is safe if the two sides overlap.
    pub fn copy(&mut self, to: Operand, from: Operand) {
        match (slot_of(to), slot_of(from)) {
            _ if (to.kind, to.value) == (from.kind, from.value) => {}
            (Some(slot), _) if to.is_vector() => self.access_scratch(from, slot, true),
            (_, Some(slot)) if from.is_vector() => self.access_scratch(to, slot, false),
            // The halves of an aperture, or of `null`, have no numbers of their own.
            _ if to.kind == Kind::Sgpr && to.dwords == 2 && is_indivisible(from) => {
                self.push(Op::SMovB64, &[to, from]);
            }
            _ => {
                let downwards = to.kind == from.kind && to.value > from.value;
                for step in 0..to.dwords {
                    let dword = if downwards { to.dwords - 1 - step } else { step };
                    self.copy_dword(to.slice(dword, 1), part(from, dword, 1));
                }
                self.write_back();
            }
        }
    }

    fn copy_dword(&mut self, to: Operand, mut from: Operand) {
        if from.kind == Kind::Literal {
            from = self.constant(from.value);
        }
        if let Some(slot) = slot_of(to).or(slot_of(from)).filter(|_| self.reserves.spreads_sgprs) {
            let vgpr = Operand::vgpr(self.reserves.lane_vgprs + slot, 1);
            return match slot_of(to) {
                Some(_) => self.push(Op::VMovB32, &[vgpr, from]),
                None => self.push(Op::VReadfirstlaneB32, &[to, vgpr]),
            };
        }
        if let Some(slot) = slot_of(to) {
            let (vgpr, lane) = self.lane(slot, true);
            return self.push(Op::VWritelaneB32, &[vgpr, from, lane]);
        }
        if let Some(slot) = slot_of(from) {
            let (vgpr, lane) = self.lane(slot, false);
            return self.push(Op::VReadlaneB32, &[to, vgpr, lane]);
        }
        let unified = self.target.has(Features::UNIFIED_AGPRS);
        match (to.kind, from.kind) {
            (Kind::Vgpr, Kind::Agpr) => self.push(Op::VAccvgprReadB32, &[to, from]),
            (Kind::Agpr, Kind::Agpr) if unified => self.push(Op::VAccvgprMovB32, &[to, from]),
            (Kind::Agpr, Kind::Vgpr | Kind::Inline) => self.push(Op::VAccvgprWriteB32, &[to, from]),
            (Kind::Agpr, Kind::Sgpr) if unified => self.push(Op::VAccvgprWriteB32, &[to, from]),
            (Kind::Agpr, _) => {
                let between = self.reserved_vgpr();
                self.copy_dword(between, from);
                self.copy_dword(to, between);
            }
            _ => self.move_dword(to, from),
        }
    }

    fn move_dword(&mut self, to: Operand, from: Operand) {
        if self.joinable == self.out.len()
            && let Some(last) = self.out.last_mut()
            && let Some(pair) = join([last.operands[0], last.operands[1]], [to, from], self.target)
        {
            *last = pair;
            self.joinable = 0;
            return;
        }
        self.out.push(match to.kind {
            Kind::Sgpr => Inst::new(Op::SMovB32, &[to, from]),
            _ if from.kind == Kind::Literal => {
                Inst { form: Form::Short, ..Inst::new(Op::VMovB32, &[to, from]) }
            }
            _ => Inst::new(Op::VMovB32, &[to, from]),
        });
        self.joinable = self.out.len();
    }

    /// The VGPR and lane of a lane slot.
    fn lane(&mut self, slot: u32, is_written: bool) -> (Operand, Operand) {
        let (Paging { first_lane, lanes: paged, .. }, lanes) =
            (self.reserves.paging, self.target.wave_size());
        let resident = match slot.checked_sub(first_lane) {
            _ if paged == 0 => slot,
            None => lanes + slot,
            Some(offset) if offset >= paged => lanes + slot - paged,
            Some(offset) => {
                let page = offset / lanes;
                if self.page.is_none_or(|(held, _)| held != page) {
                    self.write_back();
                    self.move_page(page, false);
                }
                self.page = Some((page, is_written));
                offset % lanes
            }
        };
        (
            Operand::vgpr(self.reserves.lane_vgprs + resident / lanes, 1),
            self.constant(resident % lanes),
        )
    }

    fn write_back(&mut self) {
        if let Some((page, true)) = self.page {
            self.move_page(page, true);
            self.page = Some((page, false));
        }
    }

    fn move_page(&mut self, page: u32, is_store: bool) {
        let exec = Operand::sgpr(sgpr::EXEC, self.target.mask_dwords());
        let saved = Operand::sgpr(self.reserves.sgpr_pair + 2, exec.dwords);
        let op = if exec.dwords == 1 { Op::SMovB32 } else { Op::SMovB64 };
        self.push(op, &[saved, exec]);
        self.push(op, &[exec, self.constant(u32::MAX)]);
        let window = Operand::vgpr(self.reserves.lane_vgprs, 1);
        self.access_scratch(window, self.reserves.paging.slot + page, is_store);
        self.push(op, &[exec, saved]);
    }

    fn reserved_vgpr(&self) -> Operand {
        Operand::vgpr(self.reserves.vgpr, 1)
    }

    fn access_scratch(&mut self, registers: Operand, slot: u32, is_store: bool) {
        let indirect = registers.kind == Kind::Agpr && !self.target.has(Features::UNIFIED_AGPRS);
        let aligned = self.target.has(Features::ALIGNED_VGPRS);
        let mut done = 0;
        while done < registers.dwords {
            let is_odd = aligned && (registers.value + u32::from(done)) % 2 == 1;
            let one_at_a_time = indirect || is_odd || self.frame.scratch == Scratch::Buffer;
            let dwords = if one_at_a_time { 1 } else { (registers.dwords - done).min(4) };
            let piece = registers.slice(done, dwords);
            let data = if indirect { self.reserved_vgpr() } else { piece };
            if indirect && is_store {
                self.copy_dword(data, piece);
            }
            self.access(data, self.reserves.slots + 4 * (slot + u32::from(done)), is_store);
            if indirect && !is_store {
                self.copy_dword(piece, data);
            }
            done += dwords;
        }
    }

    fn access(&mut self, data: Operand, offset: u32, is_store: bool) {
        const LOADS: [Op; 4] =
            [Op::ScratchLoadB32, Op::ScratchLoadB64, Op::ScratchLoadB96, Op::ScratchLoadB128];
        const STORES: [Op; 4] =
            [Op::ScratchStoreB32, Op::ScratchStoreB64, Op::ScratchStoreB96, Op::ScratchStoreB128];
        let op = if self.frame.scratch == Scratch::Buffer { Op::BufferLoadB32 } else { LOADS[0] };
        let immediate = offset % (*offset_range(op, self.target).end() as u32 + 1);
        let base = self.scratch_base(offset - immediate);
        let (none, resource) = (Operand::NONE, Operand::sgpr(0, 4));
        let width = usize::from(data.dwords) - 1;
        let inst = match (self.frame.scratch, is_store) {
            (Scratch::Buffer, true) => Inst::new(Op::BufferStoreB32, &[none, resource, base, data]),
            (Scratch::Buffer, false) => Inst::new(Op::BufferLoadB32, &[data, none, resource, base]),
            (_, true) => Inst::new(STORES[width], &[none, base, data]),
            (_, false) => Inst::new(LOADS[width], &[data, none, base]),
        };
        self.out.push(inst.with_imm(immediate as i32));
    }

    /// The scalar operand that points `offset` bytes into the frame.
    fn scratch_base(&mut self, offset: u32) -> Operand {
        let is_buffer = self.frame.scratch == Scratch::Buffer;
        let base = self.frame.base.map(|base| Operand::sgpr(base, 1));
        match base {
            None if offset == 0 && is_buffer => return self.constant(0),
            None if offset == 0 && facts::scratch_needs_no_register(self.target) => {
                return Operand::NONE;
            }
            Some(base) if offset == 0 && !is_buffer => return base,
            _ => {}
        }
        let [address, saved_scc] =
            [0, 1].map(|half| Operand::sgpr(self.reserves.sgpr_pair + half, 1));
        if self.address.replace(offset) == Some(offset) {
            return address;
        }
        self.used_sgpr_pair = true;
        // A buffer's scalar offset counts the bytes of the whole wave.
        let scale = if is_buffer { self.target.wave_size() } else { 1 };
        let Some(mut base) = base else {
            self.push(Op::SMovB32, &[address, self.constant(offset * scale)]);
            return address;
        };
        if offset != 0 {
            self.push(Op::SCselectB32, &[saved_scc, self.constant(1), self.constant(0)]);
            self.push(Op::SAddU32, &[address, base, self.constant(offset)]);
            self.push(Op::SCmpLgU32, &[saved_scc, self.constant(0)]);
            base = address;
        }
        if is_buffer {
            self.push(Op::SMulI32, &[address, base, self.constant(scale)]);
        }
        address
    }
}

fn is_indivisible(operand: Operand) -> bool {
    operand.kind == Kind::Sgpr
        && (operand.value == sgpr::NULL || (sgpr::SHARED_BASE..=sgpr::SCC).contains(&operand.value))
}

/// One move that does the work of two, each given as destination and source.
fn join(a: [Operand; 2], b: [Operand; 2], target: &Target) -> Option<Inst> {
    let [low, high] = if a[0].value < b[0].value { [a, b] } else { [b, a] };
    let is_pair = |low: Operand, high: Operand| {
        low.kind == high.kind
            && low.value.is_multiple_of(2)
            && high.value == low.value + 1
            && (low.kind, low.value) != (Kind::Sgpr, sgpr::M0)
    };
    let from = match (low[1].as_small_integer(), high[1].as_small_integer()) {
        (Some(low_half), Some(high_half)) if low_half >> 31 == high_half => low[1],
        _ if !low[1].is_constant() && !is_indivisible(low[1]) && is_pair(low[1], high[1]) => {
            Operand { dwords: 2, ..low[1] }
        }
        _ => return None,
    };
    let to = Operand { dwords: 2, ..low[0] };
    match to.kind {
        _ if !is_pair(low[0], high[0]) => None,
        Kind::Sgpr => Some(Inst::new(Op::SMovB64, &[to, from])),
        _ if Op::VMovB64.exists_on(target) => Some(Inst::new(Op::VMovB64, &[to, from])),
        // The result's low half comes from the first source, and its high half from the second.
        _ if Op::VPkMovB32.exists_on(target) && !from.is_constant() => {
            let inst = Inst::new(Op::VPkMovB32, &[to, from, from]);
            Some(inst.with(Field::OP_SEL, 0b10).with(Field::OP_SEL_HI, 0b111))
        }
        _ => None,
    }
}
