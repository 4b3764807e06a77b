//! Tables of the names in a text. They hold spans, so they outlive the text and can be reused.

use std::collections::hash_map::Entry;
use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::cursor::Span;

/// A name's position in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameId(u32);

/// What each name stands for.
pub struct Names<T> {
    ids: FxHashMap<u64, NameId>,
    entries: Vec<(Span, T)>,
}

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self { ids: FxHashMap::default(), entries: Vec::new() }
    }
}

/// Marks the keys that are hashes. A name of up to 7 bytes is its own key.
const HASHED: u64 = 1 << 63;

impl<T: Default> Names<T> {
    pub fn clear(&mut self) {
        // Clearing costs as much as the capacity, which one large function must not set for all.
        if self.ids.capacity() > 4096 + 16 * self.ids.len() {
            self.ids = FxHashMap::default();
        }
        self.ids.clear();
        self.entries.clear();
    }

    /// Finds a name, or adds it with the default meaning.
    #[inline(always)]
    pub fn intern(&mut self, text: &[u8], name: Span) -> NameId {
        let length = name.end - name.start;
        match text.get(name.start as usize..).and_then(<[u8]>::first_chunk) {
            Some(&window) if length < 8 => {
                let key = short_key(window, length);
                self.ids.get(&key).copied().unwrap_or_else(|| self.add(key, name))
            }
            _ => self.intern_slowly(text, name),
        }
    }

    fn add(&mut self, key: u64, name: Span) -> NameId {
        let id = NameId(self.entries.len() as u32);
        self.entries.push((name, T::default()));
        self.ids.insert(key, id);
        id
    }

    fn intern_slowly(&mut self, text: &[u8], name: Span) -> NameId {
        let bytes = &text[name.range()];
        let mut key = if bytes.len() < 8 {
            let window = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
            short_key(window, bytes.len() as u32)
        } else {
            FxBuildHasher.hash_one(bytes) | HASHED
        };
        while let Entry::Occupied(entry) = self.ids.entry(key) {
            let id = *entry.get();
            if text[self.entries[id.0 as usize].0.range()] == *bytes {
                return id;
            }
            key = key.wrapping_add(1) | HASHED;
        }
        self.add(key, name)
    }

    /// Finds or adds the name that is this number in decimal.
    pub fn intern_number(&mut self, number: u32) -> NameId {
        let length = number.checked_ilog10().unwrap_or(0) + 1;
        let digit = |index: usize| {
            let power = (length - 1).saturating_sub(index as u32);
            b'0' + (number / 10u32.pow(power) % 10) as u8
        };
        // No function within the limits has numbers of 8 digits.
        let key = short_key(std::array::from_fn(digit), length.min(7));
        self.ids.get(&key).copied().unwrap_or_else(|| self.add(key, Span::default()))
    }

    /// Where the name first appears.
    pub fn span(&self, id: NameId) -> Span {
        self.entries[id.0 as usize].0
    }

    pub fn iter(&self) -> impl Iterator<Item = &(Span, T)> {
        self.entries.iter()
    }
}

#[inline(always)]
fn short_key(window: [u8; 8], length: u32) -> u64 {
    u64::from_le_bytes(window) & ((1 << (8 * length)) - 1)
}

impl<T> Index<NameId> for Names<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: NameId) -> &T {
        &self.entries[id.0 as usize].1
    }
}

impl<T> IndexMut<NameId> for Names<T> {
    #[inline]
    fn index_mut(&mut self, id: NameId) -> &mut T {
        &mut self.entries[id.0 as usize].1
    }
}
