//! Calls and returns. The caller saves what is live across a call, in its active lanes. The callee
//! keeps the inactive lanes of every VGPR, so it saves those of the few that it writes whole.
//! Nothing is saved where the callees are known to use few registers: the caller avoids those.

use smallvec::SmallVec;

use super::file::File;
use super::liveness::Liveness;
use super::moves::Mover;
use super::webs::Webs;
use crate::isa::{Kind, Op, Operand, sgpr};
use crate::machine::code::convention::RETURN_ADDRESS;

/// Frames that are followed by another are a multiple of this size.
pub const FRAME_ALIGNMENT: u32 = 16;

/// The registers that are live across each call.
#[derive(Default)]
pub struct Saves {
    /// The call's number, the file, the web and the dword of it.
    crossings: Vec<(u32, File, u32, u32)>,
    /// The call's number, the file and the register, in that order.
    entries: Vec<(u32, File, u32)>,
    /// For each file, the most registers that one call saves.
    pub most: [u32; 3],
    is_needed: bool,
}

impl Saves {
    pub fn find(&mut self, webs: &Webs, liveness: &Liveness) {
        self.crossings.clear();
        self.most = [0; 3];
        let calls = &liveness.wishes.calls;
        self.is_needed = !calls.is_empty() && !liveness.wishes.calls_are_modest;
        if !self.is_needed {
            return;
        }
        for (index, web) in webs.webs.iter().enumerate() {
            for span in webs.spans(index) {
                let first = calls.partition_point(|&call| call < span.start);
                let crossed = (first..calls.len()).take_while(|&call| calls[call] + 1 < span.end);
                self.crossings
                    .extend(crossed.map(|call| (call as u32, web.file, index as u32, span.dword)));
            }
        }
        self.crossings.sort_unstable();
        for group in self.crossings.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let most = &mut self.most[group[0].1 as usize];
            *most = (group.len() as u32).max(*most);
        }
    }

    /// Learns where the webs were placed.
    pub fn resolve(&mut self, registers: &[u32]) {
        self.entries.clear();
        self.entries.extend(
            self.crossings
                .iter()
                .map(|&(call, file, web, dword)| (call, file, registers[web as usize] + dword)),
        );
        self.entries.sort_unstable();
    }

    fn of(&self, call: u32) -> &[(u32, File, u32)] {
        let [start, end] =
            [call, call + 1].map(|call| self.entries.partition_point(|at| at.0 < call));
        &self.entries[start..end]
    }
}

/// Where saved registers go, and what else a call must know of the frame.
#[derive(Clone, Copy)]
pub struct SaveArea {
    /// The first lane slot and scratch slot for calls.
    pub lane: u32,
    pub slot: u32,
    /// How many VGPRs hold lane slots.
    pub lane_vgprs: u32,
    /// The first scratch slot for the caller's inactive lanes.
    pub callers_slot: u32,
}

/// Calls the function whose address is in `callee`.
pub fn call(
    mover: &mut Mover,
    saves: &Saves,
    number: u32,
    area: SaveArea,
    callee: Operand,
    location: u32,
) {
    let entries = saves.of(number);
    let (scalars, vectors) = entries.split_at(entries.partition_point(|at| at.1 == File::Scalar));
    let lane_vgprs = mover.reserves.lane_vgprs..mover.reserves.lane_vgprs + area.lane_vgprs;
    let lanes = lane_vgprs.filter(|_| saves.is_needed).map(|at| (number, File::Vector, at));
    let vectors: SmallVec<[_; 32]> = vectors.iter().copied().chain(lanes).collect();
    let [scalars, vectors] = [scalars, &vectors].map(|entries| {
        let runs =
            entries.chunk_by(|a, b| (a.1, a.2 + 1) == (b.1, b.2)).flat_map(|run| run.chunks(4));
        runs.map(|run| Operand::new(run[0].1.physical(), run[0].2, run.len() as u8))
            .collect::<SmallVec<[_; 16]>>()
    });

    transfer(mover, &scalars, Kind::Sgpr, area.lane, true);
    transfer(mover, &vectors, Kind::Vgpr, area.slot, true);
    move_frame(mover, Op::SAddU32);
    mover.push(Op::SSwappcB64, &[Operand::sgpr(RETURN_ADDRESS, 2), callee]);
    mover.locate_last(location);
    mover.forget();
    move_frame(mover, Op::SSubU32);
    transfer(mover, &vectors, Kind::Vgpr, area.slot, false);
    transfer(mover, &scalars, Kind::Sgpr, area.lane, false);
}

/// Saves or restores the inactive lanes of registers. It destroys SCC.
pub fn keep_callers_lanes(mover: &mut Mover, registers: &[Operand], area: SaveArea, is_save: bool) {
    if registers.is_empty() {
        return;
    }
    let exec = Operand::sgpr(sgpr::EXEC, mover.target.mask_dwords());
    let invert = if exec.dwords == 1 { Op::SNotB32 } else { Op::SNotB64 };
    mover.push(invert, &[exec, exec]);
    // VGPRs come first, and so are saved first and restored last: AGPRs may pass through one.
    let (vgprs, agprs) = registers.split_at(registers.partition_point(|at| at.kind == Kind::Vgpr));
    let mut parts = [(vgprs, area.callers_slot), (agprs, area.callers_slot + vgprs.len() as u32)];
    if !is_save {
        parts.reverse();
    }
    for (part, slot) in parts {
        transfer(mover, part, Kind::Vgpr, slot, is_save);
    }
    mover.push(invert, &[exec, exec]);
}

fn transfer(mover: &mut Mover, registers: &[Operand], kind: Kind, mut slot: u32, is_save: bool) {
    for &run in registers {
        let home = Operand::new(kind, File::FIRST_SLOT + slot, run.dwords);
        if is_save {
            mover.copy(home, run)
        } else {
            mover.copy(run, home)
        }
        slot += u32::from(run.dwords);
    }
}

fn move_frame(mover: &mut Mover, op: Op) {
    if let Some(base) = mover.frame.base.filter(|_| mover.frame.size != 0) {
        let base = Operand::sgpr(base, 1);
        mover.push(op, &[base, base, mover.constant(mover.frame.size)]);
    }
}
