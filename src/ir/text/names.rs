//! A table of the names in a function's body.

use std::hash::{Hash, Hasher};

use rustc_hash::FxHashMap;

/// Most names are short, and are compared and hashed as one number.
#[derive(Clone, Copy)]
struct Key<'a> {
    /// The last eight bytes. No name has a zero byte, so a shorter one is whole.
    tail: u64,
    name: &'a str,
}

impl<'a> Key<'a> {
    #[inline]
    fn of(name: &'a str) -> Self {
        Self { tail: name.bytes().fold(0, |tail, byte| tail << 8 | u64::from(byte)), name }
    }

    #[inline]
    fn is_short(&self) -> bool {
        self.name.len() < 8
    }
}

impl PartialEq for Key<'_> {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        self.tail == other.tail && (self.is_short() || self.name == other.name)
    }
}

impl Eq for Key<'_> {}

impl Hash for Key<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        if self.is_short() { state.write_u64(self.tail) } else { self.name.hash(state) }
    }
}

pub(super) struct Names<'a, T>(FxHashMap<Key<'a>, T>);

impl<'a, T: Copy> Names<'a, T> {
    pub fn with_capacity(count: usize) -> Self {
        Self(FxHashMap::with_capacity_and_hasher(count, Default::default()))
    }

    #[inline]
    pub fn get(&self, name: &'a str) -> Option<T> {
        self.0.get(&Key::of(name)).copied()
    }

    /// Gives what the name stood for before, if anything.
    #[inline]
    pub fn insert(&mut self, name: &'a str, meaning: T) -> Option<T> {
        self.0.insert(Key::of(name), meaning)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(|key| key.name)
    }
}
