//! Forward data flow over the blocks that a wave runs.

use std::ops::Range;

/// A run of steps that is entered at the top, and has at most one branch, at the end.
#[derive(Clone, Debug)]
pub struct WaveBlock {
    pub steps: Range<usize>,
    /// The block that its branch goes to.
    pub target: Option<u32>,
    pub falls_through: bool,
}

/// What may be true on entry to a block. It only ever grows.
pub trait Facts: Clone + Default {
    /// Adds the facts of another path, and says whether any was new.
    fn join(&mut self, other: &Self) -> bool;
}

/// Sweeps before loop headers are given the worst facts. Only deep nests need more than three.
const MAX_SWEEPS: u32 = 8;

#[derive(Clone, Copy, Default, PartialEq)]
enum Status {
    #[default]
    Unreached,
    Stale,
    Walked,
}

/// The solver's memory.
#[derive(Default)]
pub struct Flow<F> {
    entries: Vec<(Status, F)>,
}

impl<F: Facts> Flow<F> {
    /// Walks blocks until their facts settle. The last walk of each block sees all that can reach
    /// it, so `walk` should decide afresh each time. Facts that fade by themselves need no `worst`.
    pub fn solve(
        &mut self,
        blocks: &[WaveBlock],
        entry: F,
        worst: impl Fn() -> Option<F>,
        mut walk: impl FnMut(Range<usize>, &mut F),
    ) {
        if let [WaveBlock { steps, target: None, .. }] = blocks {
            return walk(steps.clone(), &mut { entry });
        }
        self.entries.clear();
        self.entries.resize_with(blocks.len(), Default::default);
        self.reach(0, &entry);
        let (mut first, mut sweeps) = (0, 0);
        while first < blocks.len() {
            sweeps += 1;
            if sweeps == MAX_SWEEPS
                && let Some(worst) = worst()
            {
                for (index, block) in blocks.iter().enumerate() {
                    if let Some(header) = block.target.filter(|&to| to as usize <= index) {
                        self.reach(header as usize, &worst);
                        first = first.min(header as usize);
                    }
                }
            }
            let start = std::mem::replace(&mut first, blocks.len());
            for (index, block) in blocks.iter().enumerate().skip(start) {
                let (status @ Status::Stale, facts) = &mut self.entries[index] else { continue };
                *status = Status::Walked;
                let mut facts = facts.clone();
                walk(block.steps.clone(), &mut facts);
                if block.falls_through {
                    self.reach(index + 1, &facts);
                }
                if let Some(to) = block.target.map(|to| to as usize)
                    && self.reach(to, &facts)
                    && to <= index
                {
                    first = first.min(to);
                }
            }
        }
    }

    fn reach(&mut self, block: usize, facts: &F) -> bool {
        let Some((status, known)) = self.entries.get_mut(block) else { return false };
        if *status == Status::Unreached {
            known.clone_from(facts);
        } else if !known.join(facts) {
            return false;
        }
        *status = Status::Stale;
        true
    }
}

/// Adds the bits of `more` to `set`, and says whether any was new.
pub fn unite<T: Copy + PartialEq + std::ops::BitOr<Output = T>>(set: &mut T, more: T) -> bool {
    let before = *set;
    *set = before | more;
    *set != before
}
