//! Races between the waves of a workgroup in LDS.
//!
//! Each wave numbers its LDS instructions. A barrier publishes those that the wave has waited for,
//! and no others, as a barrier orders no memory. An access races with another wave's unpublished
//! access to the same byte, unless both read, both are atomic, or a store changes nothing.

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

/// The latest accesses to each byte.
#[derive(Default)]
pub struct Races {
    bytes: Vec<History>,
    published: [u32; WAVES],
}

impl Races {
    pub fn reset(&mut self) {
        self.bytes.clear();
        self.published = [0; WAVES];
    }

    /// Orders a wave's instructions up to `number` before whatever other waves do next.
    pub fn publish(&mut self, wave: usize, number: u32) {
        self.published[wave] = self.published[wave].max(number);
    }

    /// Notes an access. `unchanged` tells, by index, the bytes that a store leaves as they are.
    #[inline]
    pub fn visit(
        &mut self,
        visit: Visit,
        touch: Touch,
        range: std::ops::Range<usize>,
        unchanged: impl Fn(usize) -> bool,
    ) -> Result<(), Rival> {
        if self.bytes.len() < range.end {
            self.bytes.resize(range.end, History::default());
        }
        let published = &self.published;
        let races = |other: Visit| {
            other.wave != visit.wave
                && other.number > published[usize::from(other.wave) % WAVES]
                && !(other.atomic && visit.atomic)
        };
        for (index, history) in self.bytes[range.clone()].iter_mut().enumerate() {
            let rival = |other: Visit, wrote| {
                Err(Rival { address: range.start + index, wave: other.wave, wrote })
            };
            if touch == Touch::Write && unchanged(index) {
                continue;
            }
            if races(history.write) {
                return rival(history.write, true);
            }
            if touch == Touch::Read {
                if history.reads[0].wave != visit.wave {
                    history.reads[1] = history.reads[0];
                }
                history.reads[0] = visit;
            } else if let Some(&read) = history.reads.iter().find(|&&read| races(read)) {
                return rival(read, false);
            } else {
                history.write = visit;
            }
        }
        Ok(())
    }
}
