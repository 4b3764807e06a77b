//! Tables of the names in a text. They hold spans, so they outlive the text and can be reused.
//!
//! Nearly every token is a name, so this is a plain table of its own and not a general hash map.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use rustc_hash::FxBuildHasher;

use super::cursor::Span;

/// A name's position in its table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct NameId(u32);

struct Entry<T> {
    /// A name of up to 7 bytes is its own key. Another has a hash, marked by [`HASHED`].
    key: u64,
    span: Span,
    meaning: T,
}

/// What each name stands for.
pub struct Names<T> {
    /// Positions in `entries`, placed by linear probing. At most a quarter are in use.
    slots: Vec<u32>,
    entries: Vec<Entry<T>>,
}

const HASHED: u64 = 1 << 63;
const EMPTY: u32 = u32::MAX;
const FEWEST_SLOTS: usize = 64;

impl<T> Default for Names<T> {
    fn default() -> Self {
        Self { slots: vec![EMPTY; FEWEST_SLOTS], entries: Vec::new() }
    }
}

impl<T: Default> Names<T> {
    /// Empties it, with room for about `expected` names.
    pub fn clear(&mut self, expected: usize) {
        self.slots.clear();
        self.slots.resize((4 * expected).next_power_of_two().max(FEWEST_SLOTS), EMPTY);
        self.entries.clear();
    }

    /// What the name of these up to 7 bytes stands for, if it is known.
    #[inline(always)]
    pub fn get_short(&self, name: u64) -> Option<&T> {
        let mut slot = home(name, self.slots.len());
        loop {
            let entry = self.entries.get(*self.slots.get(slot)? as usize)?;
            if entry.key == name {
                return Some(&entry.meaning);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
    }

    /// Finds a name, or adds it with the default meaning.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn intern(&mut self, text: &[u8], name: Span) -> NameId {
        let (start, length) = (name.start as usize, name.end - name.start);
        match text.get(start..start + 8).and_then(<[u8]>::first_chunk) {
            Some(&window) if length < 8 => {
                self.intern_key(short_key(window, length), name, |_| true)
            }
            _ => self.intern_slowly(text, name),
        }
    }

    #[inline(never)]
    fn intern_slowly(&mut self, text: &[u8], name: Span) -> NameId {
        let bytes = &text[name.range()];
        if bytes.len() < 8 {
            let window = std::array::from_fn(|index| bytes.get(index).copied().unwrap_or(0));
            return self.intern_key(short_key(window, bytes.len() as u32), name, |_| true);
        }
        let key = FxBuildHasher.hash_one(bytes) | HASHED;
        self.intern_key(key, name, |other| text[other.range()] == *bytes)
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
        self.intern_key(key, Span::default(), |_| true)
    }

    #[inline(always)]
    fn intern_key(&mut self, key: u64, span: Span, is_same: impl Fn(Span) -> bool) -> NameId {
        let mut slot = home(key, self.slots.len());
        while let Some(entry) = self.entries.get(self.slots[slot] as usize) {
            if entry.key == key && is_same(entry.span) {
                return NameId(self.slots[slot]);
            }
            slot = (slot + 1) & (self.slots.len() - 1);
        }
        let id = self.entries.len() as u32;
        self.slots[slot] = id;
        self.entries.push(Entry { key, span, meaning: T::default() });
        if 4 * self.entries.len() > self.slots.len() {
            self.grow();
        }
        NameId(id)
    }

    #[cold]
    fn grow(&mut self) {
        let count = 2 * self.slots.len();
        self.slots.clear();
        self.slots.resize(count, EMPTY);
        for (id, entry) in (0..).zip(&self.entries) {
            let mut slot = home(entry.key, count);
            while self.slots[slot] != EMPTY {
                slot = (slot + 1) & (count - 1);
            }
            self.slots[slot] = id;
        }
    }

    /// Where the name first appears.
    pub fn span(&self, id: NameId) -> Span {
        self.entries[id.0 as usize].span
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Where the first name with such a meaning appears.
    pub fn find(&self, is_wanted: impl Fn(&T) -> bool) -> Option<Span> {
        self.entries.iter().find(|entry| is_wanted(&entry.meaning)).map(|entry| entry.span)
    }
}

/// Fibonacci hashing, which takes the product's highest bits.
#[inline(always)]
fn home(key: u64, slots: usize) -> usize {
    ((u128::from(key.wrapping_mul(0x9e37_79b9_7f4a_7c15)) * slots as u128) >> 64) as usize
}

#[inline(always)]
fn short_key(window: [u8; 8], length: u32) -> u64 {
    u64::from_le_bytes(window) & ((1 << (8 * length)) - 1)
}

impl<T> Index<NameId> for Names<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: NameId) -> &T {
        &self.entries[id.0 as usize].meaning
    }
}

impl<T> IndexMut<NameId> for Names<T> {
    #[inline]
    fn index_mut(&mut self, id: NameId) -> &mut T {
        &mut self.entries[id.0 as usize].meaning
    }
}
