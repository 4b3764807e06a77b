//! Where each dword of each virtual register is live, as sorted linked lists in one arena.

/// Ends a list.
pub const NONE: u32 = u32::MAX;

/// A stretch of points over which a cell holds one value.
#[derive(Clone, Copy)]
pub struct Segment {
    pub start: u32,
    pub end: u32,
    /// The segment that first held the value. Copies pass it on.
    pub value: u32,
    pub next: u32,
    pub block: u32,
}

/// The segments of one cell, in order and disjoint.
#[derive(Clone, Copy)]
pub struct List {
    pub head: u32,
    /// Where the last operation left off. Work goes in program order, so searches start here.
    pub finger: u32,
}

impl List {
    pub const EMPTY: Self = Self { head: NONE, finger: NONE };
}

/// A *cell* is one dword of a virtual register.
#[derive(Default)]
pub struct Segments {
    pub arena: Vec<Segment>,
    pub cells: Vec<List>,
}

impl Segments {
    /// A segment with a value of its own, in no list yet.
    #[inline]
    pub fn create(&mut self, start: u32, end: u32, block: u32) -> u32 {
        let index = self.arena.len() as u32;
        self.arena.push(Segment { start, end, value: index, next: NONE, block });
        index
    }

    /// Makes `segment` follow `previous`, or head the list if there is no `previous`.
    #[inline]
    pub fn link(&mut self, cell: usize, previous: u32, segment: u32) {
        match self.arena.get_mut(previous as usize) {
            Some(previous) => previous.next = segment,
            None => self.cells[cell].head = segment,
        }
    }

    #[inline]
    pub fn iter(&self, cell: usize) -> impl Iterator<Item = &Segment> {
        let first = self.arena.get(self.cells[cell].head as usize);
        std::iter::successors(first, |segment| self.arena.get(segment.next as usize))
    }

    /// The last segment that ends by `point`, and the one after it.
    #[inline]
    fn seek(&mut self, cell: usize, point: u32) -> (u32, u32) {
        let List { head, finger } = self.cells[cell];
        let (mut previous, mut current) = match self.arena.get(finger as usize) {
            Some(segment) if segment.end <= point => (finger, segment.next),
            _ => (NONE, head),
        };
        while let Some(segment) = self.arena.get(current as usize)
            && segment.end <= point
        {
            (previous, current) = (current, segment.next);
        }
        self.cells[cell].finger = previous;
        (previous, current)
    }

    /// Whether a cell is live at a point.
    pub fn covers(&mut self, cell: usize, point: u32) -> bool {
        let (_, current) = self.seek(cell, point);
        self.arena.get(current as usize).is_some_and(|segment| segment.start <= point)
    }

    fn start(&self, cell: usize) -> Option<u32> {
        self.arena.get(self.cells[cell].head as usize).map(|segment| segment.start)
    }

    /// Whether two cells are ever live at once with different values.
    pub fn interfere(&mut self, a: usize, b: usize) -> bool {
        let (Some(a_start), Some(b_start)) = (self.start(a), self.start(b)) else { return false };
        let (mut a, mut b) = (self.seek(a, b_start).1, self.seek(b, a_start).1);
        while let (Some(x), Some(y)) = (self.arena.get(a as usize), self.arena.get(b as usize)) {
            if x.start < y.end && y.start < x.end && x.value != y.value {
                return true;
            }
            if x.end <= y.end { a = x.next } else { b = y.next }
        }
        false
    }

    /// Moves the segments of `from` to `into`. The two must not interfere.
    pub fn merge(&mut self, into: usize, from: usize) {
        let Some(mut from_start) = self.start(from) else { return };
        if let Some(start) = self.start(into).filter(|&start| start > from_start) {
            self.cells.swap(into, from);
            from_start = start;
        }
        let (mut tail, mut a) = self.seek(into, from_start);
        let mut b = std::mem::replace(&mut self.cells[from], List::EMPTY).head;
        loop {
            let start = |index: u32| self.arena.get(index as usize).map_or(NONE, |s| s.start);
            if start(b) < start(a) {
                std::mem::swap(&mut a, &mut b);
            }
            let Some(&taken) = self.arena.get(a as usize) else {
                return self.link(into, tail, NONE);
            };
            match self.arena.get_mut(tail as usize) {
                Some(last) if taken.start <= last.end && taken.value == last.value => {
                    last.end = last.end.max(taken.end);
                }
                _ => {
                    self.link(into, tail, a);
                    if b == NONE {
                        return;
                    }
                    tail = a;
                }
            }
            a = taken.next;
        }
    }

    /// Makes a cell live over all of `start..end`, with new values where it was dead.
    pub fn fill(&mut self, cell: usize, mut start: u32, end: u32) {
        let (mut previous, mut current) = self.seek(cell, start);
        while start < end {
            let following = self.arena.get(current as usize).copied();
            let gap_end = following.map_or(end, |segment| segment.start.min(end));
            if start < gap_end {
                let filler = self.create(start, gap_end, NONE);
                self.arena[filler as usize].next = current;
                self.link(cell, previous, filler);
            }
            let Some(following) = following else { return };
            (previous, current, start) = (current, following.next, following.end);
        }
    }

    /// Takes the empty segments out of a list.
    pub fn prune(&mut self, cell: usize) {
        let (mut previous, mut current) = (NONE, self.cells[cell].head);
        while let Some(&segment) = self.arena.get(current as usize) {
            if segment.start == segment.end {
                self.link(cell, previous, segment.next);
            } else {
                previous = current;
            }
            current = segment.next;
        }
        self.cells[cell].finger = NONE;
    }
}
