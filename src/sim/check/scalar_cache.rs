//! The scalar cache does not see vector stores, so a scalar load may miss what one has written.

use rustc_hash::FxHashMap;

/// A set of bytes in global memory.
#[derive(Default)]
pub struct Stored {
    /// A bit for each byte, by the number of a line of 64.
    lines: FxHashMap<u64, u64>,
    /// The line that was added to last, which is kept out of the map until another follows.
    open: (u64, u64),
}

impl Stored {
    /// Adds from 1 to 16 bytes.
    #[inline]
    pub fn insert(&mut self, address: u64, length: usize) {
        let bytes = ((1u128 << length) - 1) << (address % 64);
        self.insert_line(address / 64, bytes as u64);
        if bytes >> 64 != 0 {
            self.insert_line(address / 64 + 1, (bytes >> 64) as u64);
        }
    }

    #[inline]
    fn insert_line(&mut self, line: u64, bytes: u64) {
        if self.open.0 != line {
            self.close();
        }
        self.open = (line, self.open.1 | bytes);
    }

    fn close(&mut self) {
        let (line, bytes) = std::mem::take(&mut self.open);
        if bytes != 0 {
            *self.lines.entry(line).or_default() |= bytes;
        }
    }

    /// A bit for each of the bytes from `address` to the end of its line that is in the set.
    pub fn from(&self, address: u64) -> u64 {
        let open = if self.open.0 == address / 64 { self.open.1 } else { 0 };
        (open | self.lines.get(&(address / 64)).unwrap_or(&0)) >> (address % 64)
    }

    /// Moves the bytes of `other` here.
    pub fn take(&mut self, other: &mut Self) {
        other.close();
        for (line, bytes) in other.lines.drain() {
            self.insert_line(line, bytes);
        }
    }

    pub fn clear(&mut self) {
        self.lines.clear();
        self.open = (0, 0);
    }
}
