//! Small sets of positions, as sorted lists that share their tails.
//!
//! Nested branches add and remove the least position, which takes constant time and space here.

use super::NOWHERE;

/// A set in [`Sets`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Set(u32);

impl Set {
    pub const EMPTY: Self = Self(0);

    pub fn is_empty(self) -> bool {
        self == Self::EMPTY
    }
}

/// The storage of sets.
#[derive(Default)]
pub struct Sets {
    nodes: Vec<(u32, Set)>,
    prefix: Vec<u32>,
}

impl Sets {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.push((NOWHERE, Set::EMPTY));
    }

    /// The least member, or [`NOWHERE`].
    pub fn first(&self, set: Set) -> u32 {
        self.nodes[set.0 as usize].0
    }

    /// All but the least member.
    pub fn rest(&self, set: Set) -> Set {
        self.nodes[set.0 as usize].1
    }

    pub fn contains(&self, mut set: Set, member: u32) -> bool {
        while self.first(set) < member {
            set = self.rest(set);
        }
        self.first(set) == member
    }

    pub fn with(&mut self, set: Set, member: u32) -> Set {
        let single = self.prepend(member, Set::EMPTY);
        self.union(set, single)
    }

    /// The union, which is `a` itself if `b` adds nothing.
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        let (mut left, mut right, mut grew) = (a, b, false);
        self.prefix.clear();
        while left != right && !left.is_empty() && !right.is_empty() {
            let least = self.first(left).min(self.first(right));
            self.prefix.push(least);
            if self.first(right) == least {
                right = self.rest(right);
            }
            if self.first(left) == least {
                left = self.rest(left);
            } else {
                grew = true;
            }
        }
        let mut set = if left.is_empty() { right } else { left };
        if !grew && set == left {
            return a;
        }
        while let Some(member) = self.prefix.pop() {
            set = self.prepend(member, set);
        }
        set
    }

    /// The members of `a` that `b` lacks.
    pub fn difference(&self, mut a: Set, mut b: Set) -> impl Iterator<Item = u32> {
        std::iter::from_fn(move || {
            while a != b && !a.is_empty() {
                let (left, right) = (self.first(a), self.first(b));
                if right <= left {
                    b = self.rest(b);
                }
                if left <= right {
                    a = self.rest(a);
                }
                if left < right {
                    return Some(left);
                }
            }
            None
        })
    }

    fn prepend(&mut self, member: u32, rest: Set) -> Set {
        self.nodes.push((member, rest));
        Set(self.nodes.len() as u32 - 1)
    }
}
