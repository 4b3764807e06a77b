//! Sets of positions, as binary tries that share their unchanged parts.
//!
//! Each step's set differs little from its neighbours', so an operation takes time and space for
//! the difference alone. The recursion is at most as deep as a position has bits.

use smallvec::SmallVec;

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

#[derive(Clone, Copy)]
struct Node {
    least: u32,
    /// The highest bit in which the members differ, or 0 if there are not two.
    bit: u32,
    /// The members without that bit, and those with it.
    halves: [Set; 2],
}

impl Node {
    fn single(member: u32) -> Self {
        Self { least: member, bit: 0, halves: [Set::EMPTY; 2] }
    }

    /// The half that a position would be in.
    fn side(&self, position: u32) -> usize {
        usize::from(position & self.bit != 0)
    }
}

/// The storage of sets.
#[derive(Default)]
pub struct Sets {
    nodes: Vec<Node>,
}

impl Sets {
    pub fn clear(&mut self) {
        self.nodes.clear();
        self.nodes.push(Node::single(NOWHERE));
    }

    /// The least member, or [`NOWHERE`].
    pub fn first(&self, set: Set) -> u32 {
        self.node(set).least
    }

    /// All but the least member.
    pub fn rest(&mut self, set: Set) -> Set {
        let Node { bit, halves: [low, high], .. } = self.node(set);
        if self.node(low).bit == 0 {
            return high;
        }
        let low = self.rest(low);
        self.fork(bit, [low, high])
    }

    pub fn contains(&self, set: Set, member: u32) -> bool {
        self.first(self.descend(set, Node::single(member))) == member
    }

    pub fn with(&mut self, set: Set, member: u32) -> Set {
        let single = self.add(Node::single(member));
        self.union(set, single)
    }

    /// The union, which is `a` itself if `b` adds nothing.
    #[inline]
    pub fn union(&mut self, a: Set, b: Set) -> Set {
        match (a, b) {
            _ if a == b => a,
            (only, Set::EMPTY) | (Set::EMPTY, only) => only,
            _ => self.merge(a, b),
        }
    }

    fn merge(&mut self, a: Set, b: Set) -> Set {
        let (x, y) = (self.node(a), self.node(b));
        let apart = (x.least ^ y.least).checked_ilog2().map_or(0, |log| 1 << log);
        let bit = x.bit.max(y.bit);
        if apart > bit {
            return self.fork(apart, if x.least < y.least { [a, b] } else { [b, a] });
        }
        let [left, right] = [(a, x), (b, y)].map(|(set, node)| match node.least & bit {
            _ if node.bit == bit => node.halves,
            0 => [set, Set::EMPTY],
            _ => [Set::EMPTY, set],
        });
        match [0, 1].map(|side| self.union(left[side], right[side])) {
            halves if halves == x.halves => a,
            halves if halves == y.halves => b,
            halves => self.fork(bit, halves),
        }
    }

    /// The members of `a` that `b` lacks, in order.
    pub fn difference(&self, a: Set, b: Set) -> SmallVec<[u32; 8]> {
        let mut members = SmallVec::new();
        self.list_difference(a, b, &mut members);
        members
    }

    fn list_difference(&self, a: Set, b: Set, members: &mut SmallVec<[u32; 8]>) {
        let (node, b) = (self.node(a), self.descend(b, self.node(a)));
        if a.is_empty() || a == b {
            return;
        }
        if node.bit != 0 {
            node.halves.into_iter().for_each(|half| self.list_difference(half, b, members));
        } else if node.least != self.first(b) {
            members.push(node.least);
        }
    }

    /// The only part of a set that could hold the members of `sought`.
    fn descend(&self, mut set: Set, sought: Node) -> Set {
        while let node = self.node(set)
            && node.bit > sought.bit
        {
            set = node.halves[node.side(sought.least)];
        }
        set
    }

    fn node(&self, set: Set) -> Node {
        self.nodes[set.0 as usize]
    }

    fn fork(&mut self, bit: u32, halves: [Set; 2]) -> Set {
        self.add(Node { least: self.first(halves[0]), bit, halves })
    }

    fn add(&mut self, node: Node) -> Set {
        self.nodes.push(node);
        Set(self.nodes.len() as u32 - 1)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn sets_behave_as_sets() {
        let (mut sets, mut random) = (Sets::default(), fastrand::Rng::with_seed(1));
        sets.clear();
        let mut known = vec![(Set::EMPTY, BTreeSet::new())];
        for _ in 0..3000 {
            let [(a, x), (b, y)] = [(); 2].map(|()| known[random.usize(..known.len())].clone());
            let member = random.u32(..70);
            assert_eq!(sets.contains(a, member), x.contains(&member));
            assert_eq!(sets.first(a), x.first().copied().unwrap_or(NOWHERE));
            assert!(sets.difference(a, b).iter().eq(x.difference(&y)));
            assert_eq!(sets.union(a, b) == a, y.is_subset(&x));
            known.push(match random.u8(..4) {
                0 => (sets.rest(a), x.into_iter().skip(1).collect()),
                1 => (sets.union(a, b), &x | &y),
                _ => (sets.with(a, member), x.into_iter().chain([member]).collect()),
            });
        }
    }

    #[test]
    fn a_growing_set_shares_its_storage() {
        let mut sets = Sets::default();
        sets.clear();
        (0..4096).fold(Set::EMPTY, |set, member| sets.with(set, member));
        assert!(sets.nodes.len() < 4096 * 12);
    }
}
