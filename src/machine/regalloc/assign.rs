//! Gives each web its registers.
//!
//! Webs that are copied to or from a physical register, and lane masks, are pinned first. The rest
//! go to regalloc2, widest first. What it leaves over is fitted into the holes of other webs.

use super::batch::{Batch, GROUP, Interval, Offered, Window};
use super::file::File;
use super::liveness::Liveness;
use super::packing::{Packing, Room, Usage};
use super::segments::NONE;
use super::webs::{Web, Webs};
use crate::{Result, Target};

/// Webs that follow one another go to regalloc2 as one interval, of about this many points.
const LONGEST_CHAIN: u32 = 512;
/// The most points between two webs of a chain.
const LONGEST_GAP: u32 = 64;

pub struct Assignment {
    /// For each web, its first register.
    pub registers: Vec<u32>,
    /// For each web, where regalloc2 put it.
    proposals: Vec<Option<u32>>,
    /// How many webs were offered to it.
    pub free_webs: u32,
    pub files: [Packing; 3],
    chains: Chains,
    batch: Batch,
    /// For each file, the registers that the batch may yet take.
    offered: [Offered; 3],
    /// The first web of each interval in the batch.
    waiting: Vec<u32>,
    answers: Vec<u32>,
    left_over: Vec<u32>,
}

impl Default for Assignment {
    fn default() -> Self {
        Self {
            registers: Vec::new(),
            proposals: Vec::new(),
            free_webs: 0,
            files: Default::default(),
            chains: Chains::default(),
            batch: Batch::default(),
            offered: [[false; _]; 3],
            waiting: Vec::new(),
            answers: Vec::new(),
            left_over: Vec::new(),
        }
    }
}

impl Assignment {
    /// Places the webs of the files that have a room, and says how each file turned out.
    pub fn assign(
        &mut self,
        webs: &Webs,
        liveness: &Liveness,
        rooms: &[Room],
        target: &Target,
    ) -> Result<[Usage; 3]> {
        self.registers.clear();
        self.registers.resize(webs.webs.len(), NONE);
        self.chains.next.resize(webs.webs.len(), NONE);
        self.proposals.clear();
        self.proposals.resize(webs.webs.len(), None);
        self.free_webs = 0;
        self.start_batch();
        for room in rooms {
            let packing = &mut self.files[room.file as usize];
            packing.room = room.clone();
            packing.pin(webs, liveness, &mut self.registers, true);
            let order = std::mem::take(&mut packing.order);
            self.free_webs += order.len() as u32;
            let mut classes = order.chunk_by(|a, b| a.0 >> 32 == b.0 >> 32);
            classes.try_for_each(|class| self.place_class(webs, class, room))?;
            self.files[room.file as usize].order = order;
        }
        self.finish_batch(webs)?;
        let mut usages = [Usage::default(); 3];
        for file in rooms.iter().map(|room| room.file as usize) {
            self.files[file].tighten(webs, liveness, &mut self.registers, target);
            usages[file] = self.files[file].usage;
        }
        Ok(usages)
    }

    /// How many webs are where regalloc2 put them.
    pub fn placed_by_regalloc2(&self) -> u32 {
        let pairs = self.proposals.iter().zip(&self.registers);
        pairs.filter(|&(&proposal, &register)| proposal == Some(register)).count() as u32
    }

    /// Places the webs of one width and alignment.
    fn place_class(&mut self, webs: &Webs, class: &[(u64, u32)], room: &Room) -> Result<()> {
        let Web { dwords, starts, file, .. } = webs.webs[class[0].1 as usize];
        let window = Window {
            first: room.registers.start,
            end: room.harmless,
            dwords: dwords.into(),
            starts,
        };
        // Groups that share a batch cannot share registers. A few more are a fair price for that.
        let has_room = 3 * room.pressure <= 2 * room.harmless;
        let spread = if file == File::Scalar {
            room.harmless
        } else {
            room.pressure + room.pressure / 4 + 4
        };
        let spread = if has_room { spread } else { room.pressure + 4 };
        let shared = Window { end: spread.min(room.harmless), ..window };
        self.chains.build(webs, class);
        for first in (0..self.chains.intervals.len()).step_by(GROUP) {
            let group = first..self.chains.intervals.len().min(first + GROUP);
            let add = |this: &mut Self, window, only_if_enough| {
                let (occupancy, offered) =
                    (&this.files[file as usize].occupancy, &mut this.offered[file as usize]);
                this.batch.add(
                    &this.chains.intervals[group.clone()],
                    window,
                    occupancy,
                    offered,
                    only_if_enough,
                )
            };
            let is_alone =
                self.waiting.last().is_none_or(|&web| webs.webs[web as usize].file != file);
            if is_alone || first != 0 || !add(self, shared, true) {
                if !is_alone {
                    self.finish_batch(webs)?;
                }
                add(self, window, false);
            }
            self.waiting.extend(&self.chains.heads[group]);
        }
        Ok(())
    }

    fn start_batch(&mut self) {
        self.batch.clear();
        self.waiting.clear();
        self.offered = [[false; _]; 3];
    }

    fn finish_batch(&mut self, webs: &Webs) -> Result<()> {
        self.batch.place(&mut self.answers)?;
        for (&head, &register) in self.waiting.iter().zip(&self.answers) {
            let packing = &mut self.files[webs.webs[head as usize].file as usize];
            let mut web = head;
            while web != NONE {
                // Correctness does not rest on how regalloc2 treats the made-up function.
                if register == NONE
                    || !packing.try_place(webs, web as usize, register, &mut self.registers)
                {
                    self.left_over.push(web);
                } else {
                    self.proposals[web as usize] = Some(register);
                }
                web = self.chains.next[web as usize];
            }
        }
        for web in self.left_over.drain(..).map(|web| web as usize) {
            self.files[webs.webs[web].file as usize].fit_first(webs, web, &mut self.registers);
        }
        self.start_batch();
        Ok(())
    }
}

/// Short webs of one class strung together, each after the one that ended last before it.
#[derive(Default)]
struct Chains {
    intervals: Vec<Interval>,
    /// For each interval, its first web; for each web, the next in its chain.
    heads: Vec<u32>,
    next: Vec<u32>,
    /// The chains that can still grow, by falling end: end, interval and last web.
    open: Vec<(u32, u32, u32)>,
}

impl Chains {
    fn build(&mut self, webs: &Webs, class: &[(u64, u32)]) {
        self.intervals.clear();
        self.heads.clear();
        self.open.clear();
        for &(_, web) in class {
            let Web { start, end, .. } = webs.webs[web as usize];
            self.next[web as usize] = NONE;
            while self.open.pop_if(|chain| chain.0 + LONGEST_GAP < start).is_some() {}
            let mut ended = self.open.len();
            while ended > 0 && self.open[ended - 1].0 <= start {
                ended -= 1;
            }
            let interval = match self.open.get(ended) {
                Some(&(_, interval, last)) if end - start < LONGEST_CHAIN => {
                    self.open.remove(ended);
                    self.next[last as usize] = web;
                    self.intervals[interval as usize].end = end;
                    interval
                }
                _ => {
                    self.intervals.push(Interval { start, end });
                    self.heads.push(web);
                    self.heads.len() as u32 - 1
                }
            };
            if end - self.intervals[interval as usize].start < LONGEST_CHAIN {
                while ended > 0 && self.open[ended - 1].0 < end {
                    ended -= 1;
                }
                self.open.insert(ended, (end, interval, web));
            }
        }
    }
}
