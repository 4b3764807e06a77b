//! Which points each physical register of one file is taken at.

use std::ops::Range;

use super::webs::Span;

/// One bit for each register and point. A row holds 64 points of every register, so that a search
/// across the file stays within a few cache lines.
#[derive(Default)]
pub struct Occupancy {
    words: Vec<u64>,
    registers: usize,
}

impl Occupancy {
    pub fn reset(&mut self, registers: u32, points: u32) {
        self.registers = registers as usize;
        self.words.clear();
        self.words.resize(self.registers * (points as usize / 64 + 1), 0);
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.words.clone_from(&other.words);
        self.registers = other.registers;
    }

    #[inline]
    pub fn take(&mut self, register: u32, start: u32, end: u32) {
        self.update(register, start, end, |word, bits| word | bits);
    }

    pub fn release(&mut self, register: u32, start: u32, end: u32) {
        self.update(register, start, end, |word, bits| word & !bits);
    }

    #[inline]
    fn update(&mut self, register: u32, start: u32, end: u32, apply: impl Fn(u64, u64) -> u64) {
        let mut index = start as usize / 64 * self.registers + register as usize;
        let mut bits = !0 << (start % 64);
        for _ in start / 64..end / 64 {
            self.words[index] = apply(self.words[index], bits);
            (index, bits) = (index + self.registers, !0);
        }
        self.words[index] = apply(self.words[index], bits & !(!0 << (end % 64)));
    }

    /// The first point of `start..end` from which a run of registers is free up to `end`.
    #[inline]
    pub fn free_since(&self, register: u32, dwords: u32, start: u32, end: u32) -> u32 {
        let mut wanted = !(!0 << (end % 64));
        for row in (start / 64..=end / 64).rev() {
            let first = row as usize * self.registers + register as usize;
            let taken = self.words[first..first + dwords as usize].iter().fold(0, |a, b| a | b);
            if taken & wanted != 0 {
                return start.max(row * 64 + (taken & wanted).ilog2() + 1);
            }
            wanted = !0;
        }
        start
    }

    /// The last of some registers that is free at both of two points.
    #[inline]
    pub fn last_free(&self, registers: Range<u32>, points: [u32; 2]) -> Option<u32> {
        let [a, b] = points.map(|point| {
            let row = point as usize / 64 * self.registers;
            &self.words[row + registers.start as usize..row + registers.end as usize]
        });
        let [in_a, in_b] = points.map(|point| 1 << (point % 64));
        let found = a.iter().zip(b).rposition(|(a, b)| a & in_a | b & in_b == 0)?;
        Some(registers.start + found as u32)
    }

    /// The first point in `start..end` at which the run of registers is wholly free (if `FREE`)
    /// or is not; failing that, `end`.
    #[inline]
    pub fn next<const FREE: bool>(&self, register: u32, dwords: u32, start: u32, end: u32) -> u32 {
        let (mut row, mut wanted) = (start / 64, !0 << (start % 64));
        while row * 64 < end {
            let first = row as usize * self.registers + register as usize;
            let taken = self.words[first..first + dwords as usize].iter().fold(0, |a, b| a | b);
            let found = wanted & if FREE { !taken } else { taken };
            if found != 0 {
                return end.min(row * 64 + found.trailing_zeros());
            }
            (row, wanted) = (row + 1, !0);
        }
        end
    }

    /// The first register from which a web would find the start of this span free.
    #[inline]
    pub fn first_candidate(&self, registers: Range<u32>, span: &Span) -> Option<u32> {
        let row = span.start as usize / 64 * self.registers + span.dword as usize;
        let length = (span.end - span.start).min(64);
        let wanted = !0u64 >> (64 - length) << (span.start % 64);
        let words = self.words.get(row + registers.start as usize..row + registers.end as usize)?;
        words.iter().position(|word| word & wanted == 0).map(|index| registers.start + index as u32)
    }

    /// Whether a web can start at `register`, dword by dword.
    #[inline]
    pub fn fits(&self, register: u32, spans: &[Span]) -> bool {
        spans.iter().all(|span| {
            self.next::<false>(register + span.dword, 1, span.start, span.end) == span.end
        })
    }
}
