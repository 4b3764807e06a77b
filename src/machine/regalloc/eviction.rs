//! Makes room for the few webs that did not fit, by moving cheaper ones out of their way.

use super::packing::Packing;
use super::segments::NONE;
use super::webs::{Span, Webs};

/// The steps that evictions may take for each web of the file: about what packing it again costs.
const EFFORT: usize = 48;
const MOST_SPANS: usize = 64;
/// Evictions that leave this many more webs without registers are going nowhere.
const MOST_LOST_GROUND: usize = 8;

#[derive(Default)]
pub struct Evictor {
    /// The webs that have no registers.
    homeless: Vec<u32>,
    /// For each web, whether it has evicted others. Moving it again would go round in circles.
    is_settled: Vec<bool>,
    /// For each first register, the weight of the webs in the way.
    costs: Vec<u64>,
    /// Each web that is in the way of some first register, and that register.
    conflicts: Vec<(u32, u32)>,
    steps_left: usize,
}

impl Evictor {
    /// Tries to bring all webs of a file below `end`. On failure, some are left with no registers.
    pub fn run(
        &mut self,
        packing: &mut Packing,
        webs: &Webs,
        registers: &mut [u32],
        end: u32,
    ) -> bool {
        self.homeless.clear();
        self.is_settled.clear();
        self.is_settled.resize(webs.webs.len(), false);
        self.steps_left = EFFORT * packing.order.len();
        for index in 0..packing.order.len() {
            let web = packing.order[index].1;
            let register = registers[web as usize];
            if register.saturating_add(webs.webs[web as usize].dwords.into()) > end {
                packing.remove(webs, web as usize, registers);
                self.homeless.push(web);
            }
        }
        // The widest come first in the packing's order, and should here.
        self.homeless.reverse();
        let most_homeless = self.homeless.len() + MOST_LOST_GROUND;
        while let Some(web) = self.homeless.pop() {
            if packing.fit_below(webs, web as usize, registers, end) {
                continue;
            }
            let is_hopeless = self.steps_left == 0
                || self.homeless.len() > most_homeless
                || webs.spans(web as usize).len() > MOST_SPANS;
            if is_hopeless || !self.evict_for(web, packing, webs, registers, end) {
                return false;
            }
        }
        true
    }

    fn evict_for(
        &mut self,
        web: u32,
        packing: &mut Packing,
        webs: &Webs,
        registers: &mut [u32],
        end: u32,
    ) -> bool {
        let (shape, spans) = (webs.webs[web as usize], webs.spans(web as usize));
        self.costs.clear();
        self.costs.resize((end + 1).saturating_sub(shape.dwords.into()) as usize, 0);
        self.conflicts.clear();
        let mut steps = webs.webs.len() / 2;
        for (index, (other, &register)) in (0..).zip(webs.webs.iter().zip(&*registers)) {
            if other.end <= shape.start
                || shape.end <= other.start
                || other.file != shape.file
                || register == NONE
            {
                continue;
            }
            // Long and wide webs are the hardest to place again.
            let weight = match self.is_settled[index as usize] {
                true => u32::MAX.into(),
                false => {
                    u64::from(other.end - other.start).pow(2).min(1 << 24)
                        * u64::from(other.dwords).pow(2)
                }
            };
            for theirs in webs.spans(index as usize) {
                steps += spans.len();
                let meets = |ours: &&Span| ours.start < theirs.end && theirs.start < ours.end;
                for ours in spans.iter().filter(meets) {
                    let first = (register + theirs.dword).wrapping_sub(ours.dword);
                    if let Some(cost) = self.costs.get_mut(first as usize) {
                        *cost += weight;
                        self.conflicts.push((index, first));
                    }
                }
            }
        }
        self.steps_left = self.steps_left.saturating_sub(steps);
        // Where no web is in the way, a register that the code names is.
        let options = (packing.room.registers.start..self.costs.len() as u32)
            .filter(|&first| shape.starts.allows(first) && self.costs[first as usize] != 0);
        let Some(first) = options.min_by_key(|&first| self.costs[first as usize]) else {
            return false;
        };
        for &(victim, _) in self.conflicts.iter().filter(|conflict| conflict.1 == first) {
            if registers[victim as usize] != NONE {
                packing.remove(webs, victim as usize, registers);
                self.homeless.push(victim);
            }
        }
        self.is_settled[web as usize] = true;
        packing.try_place(webs, web as usize, first, registers)
    }
}
