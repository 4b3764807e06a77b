//! Races between the waves of a workgroup in LDS.
//!
//! Each wave numbers its LDS instructions. A barrier publishes those that the wave has waited for,
//! and no others, as a barrier orders no memory. An access races with another wave's unpublished
//! access to the same byte, unless both read, both are atomic, or a store changes nothing. An
//! atomic load is a plain read in the code, so a read races with an atomic only across a barrier.

/// The most waves that a workgroup can have.
const WAVES: usize = 32;

/// What an instruction does to memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Touch {
    Read,
    Write,
    Atomic,
}

/// One wave's LDS instruction.
#[derive(Clone, Copy, Default)]
pub struct Visit {
    /// Its number among the wave's, from 1; 0 stands for no access.
    pub number: u32,
    pub wave: u8,
    pub atomic: bool,
}

#[derive(Clone, Copy, Default)]
struct History {
    write: Visit,
    /// The last read, and the last by any other wave.
    reads: [Visit; 2],
}

/// The earlier half of a race.
pub struct Rival {
    pub address: usize,
    pub wave: u8,
    pub wrote: bool,
}

/// How far a wave's instructions are ordered before whatever other waves do next.
#[derive(Clone, Copy, Default)]
struct Progress {
    published: u32,
    /// The last that it issued before a barrier that has completed.
    before_barrier: u32,
}

/// The latest accesses to each dword; to each byte, once an access has covered part of a dword.
#[derive(Default)]
pub struct Races {
    cells: Vec<History>,
    by_bytes: bool,
    waves: [Progress; WAVES],
}

impl Races {
    pub fn reset(&mut self) {
        self.cells.clear();
        self.waves = [Progress::default(); WAVES];
    }

    /// Orders a wave's instructions up to `number` before whatever other waves do next.
    pub fn publish(&mut self, wave: usize, number: u32) {
        self.waves[wave].published = self.waves[wave].published.max(number);
    }

    /// Notes a barrier, before which a wave had issued and had finished so many instructions.
    pub fn pass_barrier(&mut self, wave: usize, issued: u32, finished: u32) {
        self.waves[wave].before_barrier = issued;
        self.publish(wave, finished);
    }

    /// Notes an access at `address` to the bytes `old`, which a store replaces by `new`.
    #[inline]
    pub fn visit(
        &mut self,
        visit: Visit,
        touch: Touch,
        address: usize,
        [old, new]: [&[u8]; 2],
    ) -> Result<(), Rival> {
        if !self.by_bytes && !(address | old.len()).is_multiple_of(4) {
            self.cells = self.cells.iter().flat_map(|&cell| [cell; 4]).collect();
            self.by_bytes = true;
        }
        let shift = if self.by_bytes { 0 } else { 2 };
        let (first, count) = (address >> shift, old.len() >> shift);
        if self.cells.len() < first + count {
            self.cells.resize(first + count, History::default());
        }
        let waves = &self.waves;
        let races = |other: Visit, one_reads: bool| {
            let progress = waves[usize::from(other.wave) % WAVES];
            other.wave != visit.wave
                && other.number > progress.published
                && match (other.atomic, visit.atomic) {
                    (true, true) => false,
                    (false, false) => true,
                    _ => !one_reads || other.number <= progress.before_barrier,
                }
        };
        for index in 0..count {
            let (history, at) = (&mut self.cells[first + index], index << shift);
            let rival =
                |other: Visit, wrote| Err(Rival { address: address + at, wave: other.wave, wrote });
            if touch == Touch::Write && (at..at + (1 << shift)).all(|at| old[at] == new[at]) {
                continue;
            }
            if races(history.write, touch == Touch::Read) {
                return rival(history.write, true);
            }
            if touch == Touch::Read {
                if history.reads[0].wave != visit.wave {
                    history.reads[1] = history.reads[0];
                }
                history.reads[0] = visit;
            } else if let Some(&read) = history.reads.iter().find(|&&read| races(read, true)) {
                return rival(read, false);
            } else {
                history.write = visit;
            }
        }
        Ok(())
    }
}
