//! Plans where spilled webs are in registers.
//!
//! A *piece* is a stretch of a spilled web's life that it spends in a register of its own. It is
//! loaded before its first reference and stored after its last write. Where there is room, a piece
//! serves many references.

use smallvec::SmallVec;

use super::facts;
use super::file::{File, slot_of};
use super::liveness::read_point;
use super::regions::Regions;
use super::segments::NONE;
use super::spill::{Fate, Spiller};
use super::webs::Webs;
use crate::Target;
use crate::isa::{Flags, Inst, Kind, Op, Operand};
use crate::machine::code::Code;
use crate::target::Features;

/// The most instructions between two references of a piece; and how many count as close.
const LONGEST_GAP: u32 = 512;
pub const SHORT_GAP: u32 = 8;

#[derive(Clone, Copy)]
pub struct Piece {
    pub web: u32,
    /// The dwords of the web that it has room for.
    pub first: u8,
    pub end: u8,
    /// Sets of the web's dwords.
    pub loads: u32,
    pub stores: u32,
    /// Its first reference, before which it is loaded; and the instruction after which it is stored.
    pub start: u32,
    pub stored_at: u32,
    /// Its last reference, and its last write.
    last: u32,
    last_write: u32,
    /// The last instruction after which it may be stored.
    ceiling: u32,
    /// Whether it could be neither shorter nor narrower.
    pub is_minimal: bool,
}

impl Piece {
    pub fn dwords(&self) -> u8 {
        self.end - self.first
    }
}

/// An operand of a spilled web.
#[derive(Clone, Copy)]
pub struct Reference {
    pub inst: u32,
    pub slot: u8,
    /// Its first dword in the web.
    pub first: u8,
    pub web: u32,
    /// [`NONE`] if the instruction uses the web's home itself.
    pub piece: u32,
}

impl Reference {
    /// Operands that start at one dword must stay together: an atomic's data and result, or a
    /// scalar that takes the constant bus once. A matrix factor stays apart from the addend, which
    /// can then become the result.
    fn group(&self, inst: &Inst) -> u8 {
        let is_factor = inst.op.has(Flags::MATRIX) && matches!(self.slot, 1 | 2);
        self.first + 64 * u8::from(is_factor)
    }
}

#[derive(Default)]
pub struct Pieces {
    /// In order of their first references.
    pub pieces: Vec<Piece>,
    /// In order of instruction.
    pub references: Vec<Reference>,
    regions: Regions,
    /// For each web, the piece that may still grow.
    open: Vec<u32>,
    /// For each instruction, the dwords in registers.
    live: Vec<i16>,
}

/// What planning reads.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    pub code: &'a Code,
    pub webs: &'a Webs,
    pub spiller: &'a Spiller,
    pub target: &'a Target,
    pub file: File,
    /// The pressure up to which pieces may grow. Without one, each serves a single instruction.
    pub limit: Option<u32>,
}

fn is_in_memory(fate: Fate) -> bool {
    matches!(fate, Fate::Moved(home) if home.is_vector() && slot_of(home).is_some())
}

impl Pieces {
    /// The spiller's pressure must be that of the webs that stay.
    pub fn plan(&mut self, setting: &Setting) {
        self.pieces.clear();
        self.references.clear();
        self.open.clear();
        self.open.resize(setting.webs.webs.len(), NONE);
        self.regions.find(setting.code);
        self.live.clear();
        self.live.extend((0..).zip(&self.regions.sites).map(|(at, site)| {
            setting.spiller.pressure_at(read_point(at, site.block)).min(i16::MAX as u32 / 2) as i16
        }));
        for (at, inst) in (0..).zip(&setting.code.insts) {
            self.visit(setting, at, inst);
        }
        self.drop_dead_stores(setting.webs);
    }

    #[inline]
    fn visit(&mut self, setting: &Setting, at: u32, inst: &Inst) {
        let start = self.references.len();
        for (slot, &operand) in (0..).zip(&inst.operands).filter(|(_, it)| it.is_virtual()) {
            if let Some((web, first)) = setting.webs.locate(operand)
                && setting.spiller.fates[web] != Fate::Stays
            {
                let (web, first) = (web as u32, first as u8);
                self.references.push(Reference { inst: at, slot, first, web, piece: NONE });
            }
        }
        match self.references[start..] {
            [] => {}
            // Coalescing has done away with this copy.
            [to, from] if inst.op == Op::PCopy && (to.web, to.first) == (from.web, from.first) => {}
            _ => {
                self.references[start..].sort_unstable_by_key(|it| (it.web, it.group(inst)));
                let mut next = start;
                while let Some(&Reference { web, .. }) = self.references.get(next) {
                    let count = self.references[next..].partition_point(|it| it.web == web);
                    self.serve(setting, inst, start, next..next + count);
                    next += count;
                }
            }
        }
    }

    /// Finds pieces for an instruction's references to one web. All its references begin at `start`.
    fn serve(&mut self, setting: &Setting, inst: &Inst, start: usize, own: std::ops::Range<usize>) {
        let Reference { inst: at, web, .. } = self.references[own.start];
        let in_pieces: SmallVec<[usize; 6]> = own
            .clone()
            .filter(|&index| !uses_home(setting, inst, &self.references[start..], index - start))
            .collect();

        let [low, high] = [own.start, own.end - 1].map(|index| self.references[index].group(inst));
        if in_pieces.len() == own.len() && setting.limit.is_some() && high - low <= 8 {
            return self.add(setting, inst, &in_pieces);
        }

        let mut rest = &in_pieces[..];
        while let Some(&leader) = rest.first() {
            let group = self.references[leader].group(inst);
            let (together, others) = rest.split_at(
                rest.partition_point(|&index| self.references[index].group(inst) == group),
            );
            self.close(web, at);
            self.add(setting, inst, together);
            rest = others;
        }
        self.close(web, at);
    }

    /// Ends a web's open piece, whose store must then come before an instruction.
    fn close(&mut self, web: u32, before: u32) {
        let open = std::mem::replace(&mut self.open[web as usize], NONE);
        if let Some(piece) = self.pieces.get_mut(open as usize) {
            piece.ceiling = piece.ceiling.min(before.saturating_sub(1));
        }
    }

    /// Puts references of one instruction into the web's open piece, or into a new one.
    fn add(&mut self, setting: &Setting, inst: &Inst, references: &[usize]) {
        let Reference { inst: at, web, first, .. } = self.references[references[0]];
        let (mut reads, mut writes, mut extent) = (0, 0, (first, first));
        for &index in references {
            let Reference { slot, first, .. } = self.references[index];
            let dwords = inst.operands[usize::from(slot)].dwords;
            let set = u32::MAX >> (32 - dwords) << first;
            let is_result = slot < inst.op.row().results;
            reads |= if !is_result || inst.reads_destination() { set } else { 0 };
            writes |= if is_result { set } else { 0 };
            extent = unite(setting, extent, (first, first + dwords));
        }
        if !self.extend(setting, web, at, extent, writes != 0) {
            self.close(web, at);
            self.open[web as usize] = self.pieces.len() as u32;
            self.live[at as usize] += i16::from(extent.1 - extent.0);
            self.pieces.push(Piece {
                web,
                first: extent.0,
                end: extent.1,
                loads: 0,
                stores: 0,

                stored_at: at,
                start: at,
                last: at,
                last_write: at,
                is_minimal: references.iter().all(|&index| self.references[index].first == first),

                ceiling: self.regions.sites[at as usize].last,
            });
        }
        let open = self.open[web as usize];
        let piece = &mut self.pieces[open as usize];
        piece.loads |= reads & !piece.stores;
        piece.stores |= writes;
        piece.last_write = if writes != 0 { at } else { piece.last_write };
        references.iter().for_each(|&index| self.references[index].piece = open);
    }

    /// Tries to keep a web's open piece in its registers up to an instruction.
    fn extend(
        &mut self,
        setting: &Setting,
        web: u32,
        at: u32,
        extent: (u8, u8),
        writes: bool,
    ) -> bool {
        let open = self.open[web as usize];
        let (Some(limit), Some(piece)) = (setting.limit, self.pieces.get_mut(open as usize)) else {
            return false;
        };
        let (first, end) = unite(setting, (piece.first, piece.end), extent);
        let (dwords, growth) = (end - first, end - first - piece.dwords());
        let gap = at - piece.last;
        if gap > LONGEST_GAP || growth != 0 && at - piece.start > LONGEST_GAP {
            return false;
        }
        let may_cross = !writes && setting.file != File::Scalar && at - piece.start <= LONGEST_GAP;
        let is_reached = self.regions.are_together(piece.start, at)
            || may_cross && self.regions.leads_to(piece.start, at);
        let limit = if gap <= SHORT_GAP { limit + limit / 32 } else { limit };
        let from = if growth == 0 { piece.last + 1 } else { piece.start };
        let (old, new) =
            self.live[from as usize..=at as usize].split_at_mut((piece.last + 1 - from) as usize);
        let fits = |live: &[i16], dwords: u8| {
            live.iter().fold(i16::MIN, |most, &live| most.max(live)) + i16::from(dwords)
                <= limit as i16
        };
        if !(is_reached && fits(old, growth) && fits(new, dwords)) {
            return false;
        }
        old.iter_mut().for_each(|live| *live += i16::from(growth));
        new.iter_mut().for_each(|live| *live += i16::from(dwords));
        (piece.first, piece.end, piece.last, piece.is_minimal) = (first, end, at, false);
        true
    }

    /// Puts each store as late as costs no register, and keeps only the dwords that are live there.
    fn drop_dead_stores(&mut self, webs: &Webs) {
        for piece in self.pieces.iter_mut().filter(|piece| piece.stores != 0) {
            piece.stored_at = piece.last.min(piece.ceiling).max(piece.last_write);
            let block = self.regions.sites[piece.stored_at as usize].block;
            let after = read_point(piece.stored_at + 1, block);
            for dword in u32::from(piece.first)..piece.end.into() {
                piece.stores &=
                    !(u32::from(!webs.is_live(piece.web as usize, dword, after)) << dword);
            }
        }
    }
}

/// The dwords that hold two runs, each as aligned as it is in the web.
fn unite(setting: &Setting, a: (u8, u8), b: (u8, u8)) -> (u8, u8) {
    let alignment = match setting.file {
        _ if a.0 == b.0 => 1,
        File::Scalar => 4,
        _ => 1 + u8::from(setting.target.has(Features::ALIGNED_VGPRS)),
    };
    (a.0.min(b.0) / alignment * alignment, a.1.max(b.1))
}

/// Whether one of an instruction's references can do without a piece.
fn uses_home(setting: &Setting, inst: &Inst, references: &[Reference], index: usize) -> bool {
    let fate = |reference: &Reference| setting.spiller.fates[reference.web as usize];
    if matches!(inst.op, Op::PCopy | Op::PUndef) {
        // Narrow copies gain from being loaded early and stored together.
        let is_ordinary = inst.op == Op::PCopy
            && setting.limit.is_some()
            && setting.file == File::Vector
            && inst.fields == 0
            && inst.operands[0].dwords <= 4
            && references.iter().all(|reference| is_in_memory(fate(reference)))
            && !matches!(references, [to, from] if to.web == from.web);
        return !is_ordinary;
    }
    let is_accumulator = |slot: usize| {
        let mut there = references.iter().filter(|reference| usize::from(reference.slot) == slot);
        there.any(|it| matches!(fate(it), Fate::Moved(Operand { kind: Kind::VirtualAgpr, .. })))
    };
    // One bit says whether both a matrix result and its addend are AGPRs.
    let slot = references[index].slot.into();
    is_accumulator(slot)
        && facts::takes_agpr(inst, slot, setting.target)
        && facts::shares_file_with(inst, slot).is_none_or(is_accumulator)
}
