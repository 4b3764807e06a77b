//! List scheduling, from the top of a block, under a limit on registers.
//!
//! The pressure at each place of a starting order is known. The first node of that order that has
//! not run can always go next. A later one may rise above it only if the pressure stays within the
//! limit at every place that it passes. So the schedule never runs out of registers half way.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::graph::{Graph, NONE, Node, Pressure, SCALAR, VECTOR};
use super::order::Readers;

/// The most places that a node may rise.
const WINDOW: u32 = 512;
/// A copy whose source is this near needs no turn of its own.
const SHORT_WAIT: u32 = 2;
/// What a scalar load gains in height.
const SCALAR_LOAD_LEAD: u32 = 1 << 12;
/// Pressures are kept in 16 bits, to compare many at once. Beyond this they are all alike.
const HIGHEST: i32 = 8192;

/// A block to schedule.
pub struct Job<'a> {
    pub first: u32,
    pub order: &'a [u32],
    pub values: &'a Range<u32>,
    pub on_entry: Pressure,
    /// In the starting order.
    pub peak: Pressure,
    pub limit: Pressure,
    /// In sixteenths, how much the starting order counts against the longest path.
    pub inertia: u32,
}

/// How long a block takes.
#[derive(Clone, Copy, Default)]
pub struct Estimate {
    pub cycles: u32,
    /// A lower bound, if more registers would let loads start earlier; otherwise `cycles`.
    pub least: u32,
    /// The most vector dwords that may be live.
    pub vgprs: i32,
}

#[derive(Clone, Copy)]
struct State {
    /// Its place in the starting order.
    place: u32,
    /// The edges that it still waits for; [`NONE`] once it has run.
    needs: u32,
    /// The cycle in which its operands are ready.
    ready: u32,
    /// The cycles from its start to the end of the block, if its successors keep their places.
    height: u32,
    /// Whether it is a load or leads to one.
    is_urgent: bool,
    /// The next node that is held back until the same place.
    next_held: u32,
}

#[derive(Default)]
pub struct List {
    states: Vec<State>,
    /// For each file and place, the pressure once the starting order has run through that place.
    profile: [Vec<i16>; 2],
    /// Which files could go over their limit.
    is_tight: [bool; 2],
    /// For each value, the place of its last reader.
    last_place: Vec<u32>,
    /// For each place, the first node that may not rise until it has run.
    held: Vec<u32>,
    /// Nodes whose operands are ready: by height, then earliest place.
    available: BinaryHeap<u64>,
    /// The same for those that also need the matrix unit.
    matrices: BinaryHeap<u64>,
    /// Nodes that wait for time to pass: by cycle and place.
    pending: BinaryHeap<Reverse<u64>>,
    /// Copies that cost nothing, and so need no turn.
    instant: Vec<u32>,
    /// The first place that has not run.
    cursor: u32,
    live: Pressure,
    most_vgprs: i32,
    now: u32,
    matrix_free: u32,
    /// Whether the limit held a load back.
    is_starved: bool,
    /// The place of the first load that is held back, and the place that it waits for.
    first_held: Option<(u32, u32)>,
    loads_left: u32,
}

/// The limit for nodes that lead to no load. The rest is kept for those that do.
fn soft(limit: i32) -> i32 {
    limit - limit / 5
}

impl List {
    /// Fills `schedule` with the nodes in their new order.
    pub fn run(
        &mut self,
        graph: &Graph,
        job: &Job,
        readers: &mut Readers,
        schedule: &mut [u32],
    ) -> Estimate {
        self.prepare(graph, job, readers);
        for &node in job.order {
            if self.states[(node - job.first) as usize].needs == 0 {
                self.release(graph, job, node);
            }
        }
        let mut done = 0;
        while let Some(node) = self.next(graph, job) {
            let index = (node - job.first) as usize;
            let place = self.states[index].place;
            if let Some(blocker) = self.blocker(graph, job, node, place, readers) {
                if graph.nodes[node as usize].timing.is_load && place <= self.cursor + WINDOW {
                    self.note_held_load(place, blocker);
                }
                self.states[index].next_held =
                    std::mem::replace(&mut self.held[blocker as usize], node);
                continue;
            }
            schedule[done] = node;
            done += 1;
            self.count(graph, node, place, readers);
            self.issue(graph, job, node);
        }
        let least = if self.is_starved { self.lower_bound(graph, job) } else { self.now };
        Estimate { cycles: self.now, least: least.min(self.now), vgprs: self.most_vgprs }
    }

    fn note_held_load(&mut self, place: u32, blocker: u32) {
        self.is_starved = true;
        if self.first_held.is_none_or(|(first, until)| place < first || until < self.cursor) {
            self.first_held = Some((place, blocker));
        }
    }

    /// The longest path, or the time that issue or the matrix unit needs.
    fn lower_bound(&mut self, graph: &Graph, job: &Job) -> u32 {
        let (mut path, mut issue, mut matrix) = (0, 0, 0);
        for index in (0..job.order.len()).rev() {
            let node = job.first + index as u32;
            let through = graph
                .successors(node)
                .map(|edge| edge.latency + self.states[(edge.to - job.first) as usize].height);
            self.states[index].height = through.fold(0, u32::max);
            path = path.max(self.states[index].height);
            let timing = graph.nodes[node as usize].timing;
            issue += u32::from(timing.issue);
            matrix += u32::from(timing.matrix_busy);
        }
        path.max(issue).max(matrix)
    }

    fn prepare(&mut self, graph: &Graph, job: &Job, readers: &mut Readers) {
        let nodes = &graph.nodes[job.first as usize..][..job.order.len()];
        self.states.clear();
        let mut most = job.on_entry;
        self.states.extend(nodes.iter().map(|node| {
            most = [0, 1].map(|file| most[file] + i32::from(node.defines[file]));
            let (needs, ready, is_urgent) = (node.needs, node.earliest.into(), node.timing.is_load);
            State { place: 0, needs, ready, height: 0, is_urgent, next_held: NONE }
        }));
        let mut left = 0;
        self.loads_left = 0;
        for (place, &node) in job.order.iter().enumerate().rev() {
            let Node { timing, defines, .. } = graph.nodes[node as usize];
            left += u32::from(timing.issue.max(timing.matrix_busy));
            // Nothing waits for a result that nothing reads, such as a store's.
            let mut height =
                left * job.inertia / 16 + if defines == [0; 2] { 0 } else { timing.latency.into() };
            let mut is_urgent = timing.is_load;
            self.loads_left += u32::from(timing.is_load);
            for edge in graph.successors(node) {
                let later = &self.states[(edge.to - job.first) as usize];
                height = height.max(edge.latency + later.height);
                is_urgent |= later.is_urgent && edge.latency != 0;
            }
            // A wait for one scalar load is a wait for all, so they should start together.
            if timing.is_load && defines[SCALAR] != 0 {
                height += SCALAR_LOAD_LEAD;
            }
            let state = &mut self.states[(node - job.first) as usize];
            (state.place, state.height, state.is_urgent) = (place as u32, height, is_urgent);
        }
        (self.is_starved, self.first_held) = (false, None);
        self.held.clear();
        self.held.resize(nodes.len(), NONE);
        (self.cursor, self.now, self.matrix_free, self.live) = (0, 0, 0, job.on_entry);
        self.is_tight = [0, 1].map(|file| most[file] > soft(job.limit[file]));
        self.most_vgprs = if self.is_tight[VECTOR] { 0 } else { most[VECTOR] };
        if self.is_tight != [false; 2] {
            self.draw_profile(graph, job, readers);
        }
    }

    fn draw_profile(&mut self, graph: &Graph, job: &Job, readers: &mut Readers) {
        readers.reset(graph, job.values);
        self.last_place.resize(graph.values.len(), 0);
        self.profile.iter_mut().for_each(Vec::clear);
        let mut live = job.on_entry;
        for (place, &node) in (0..).zip(job.order) {
            readers.run(graph, node, |value, file| {
                self.last_place[value as usize] = place;
                live[file] -= 1;
            });
            for (file, live) in live.iter_mut().enumerate() {
                *live += i32::from(graph.nodes[node as usize].defines[file]);
                self.profile[file].push(HIGHEST.min(*live) as i16);
            }
        }
        readers.reset(graph, job.values);
    }

    /// Queues a node whose predecessors have all run.
    #[inline]
    fn release(&mut self, graph: &Graph, job: &Job, node: u32) {
        let State { place, ready, height, .. } = self.states[(node - job.first) as usize];
        // A copy may turn out to be a move, which would wait for its source.
        let is_free =
            graph.nodes[node as usize].timing.issue == 0 && ready <= self.now + SHORT_WAIT;
        if is_free && place < self.cursor + WINDOW {
            self.instant.push(node);
        } else if ready <= self.now {
            self.offer(graph, node, height, place);
        } else {
            self.pending.push(Reverse(u64::from(ready) << 32 | u64::from(place)));
        }
    }

    #[inline]
    fn offer(&mut self, graph: &Graph, node: u32, height: u32, place: u32) {
        let is_matrix = graph.nodes[node as usize].timing.matrix_busy != 0;
        let queue = if is_matrix { &mut self.matrices } else { &mut self.available };
        queue.push(u64::from(height) << 32 | u64::from(!place));
    }

    #[inline]
    fn next(&mut self, graph: &Graph, job: &Job) -> Option<u32> {
        if let Some(node) = self.instant.pop() {
            return Some(node);
        }
        loop {
            while let Some(&Reverse(entry)) = self.pending.peek()
                && (entry >> 32) as u32 <= self.now
            {
                self.pending.pop();
                let node = job.order[entry as u32 as usize];
                self.offer(
                    graph,
                    node,
                    self.states[(node - job.first) as usize].height,
                    entry as u32,
                );
            }
            let is_matrix =
                self.matrix_free <= self.now && self.matrices.peek() > self.available.peek();
            let queue = if is_matrix { &mut self.matrices } else { &mut self.available };
            if let Some(entry) = queue.pop() {
                return Some(job.order[!(entry as u32) as usize]);
            }
            let arrival = self.pending.peek().map(|entry| (entry.0 >> 32) as u32);
            let vacancy = self.matrices.peek().map(|_| self.matrix_free);
            self.now = arrival.into_iter().chain(vacancy).min()?;
        }
    }

    /// The last place that must run before a node may, if there is one.
    #[inline]
    fn blocker(
        &self,
        graph: &Graph,
        job: &Job,
        node: u32,
        place: u32,
        readers: &Readers,
    ) -> Option<u32> {
        if place > self.cursor + WINDOW {
            return Some(place - WINDOW);
        }
        if place == self.cursor || self.is_tight == [false; 2] {
            return None;
        }
        let change = readers.change(graph, node);
        // Later nodes must not take the registers that a load is waiting for.
        if let Some((first, until)) = self.first_held
            && first < place
            && until >= self.cursor
            && change[VECTOR] > 0
        {
            return Some(until);
        }
        let files = (0..2).filter(|&file| self.is_tight[file] && change[file] > 0);
        let blockers = files.filter_map(|file| {
            let is_urgent = self.states[(node - job.first) as usize].is_urgent;
            let limit = match self.loads_left {
                _ if is_urgent => job.limit[file],
                // Arithmetic gains little from the last few registers, and packing does.
                0 => (job.limit[file] - job.limit[file] / 10)
                    .max(job.peak[file] + 4)
                    .min(job.limit[file]),
                _ => soft(job.limit[file]),
            };
            let room = (limit - change[file]) as i16;
            let passed = &self.profile[file][self.cursor as usize..place as usize];
            if passed.iter().fold(i16::MIN, |most, &live| most.max(live)) <= room {
                return (self.live[file] > room.into()).then_some(self.cursor);
            }
            passed.iter().rposition(|&live| live > room).map(|at| self.cursor + at as u32)
        });
        blockers.max()
    }

    /// Brings the pressures up to date for a node that runs now.
    #[inline]
    fn count(&mut self, graph: &Graph, node: u32, place: u32, readers: &mut Readers) {
        if self.is_tight == [false; 2] {
            return;
        }
        let add = |profile: &mut [i16], from: u32, to: u32, dwords: i32| {
            let part = &mut profile[from as usize..to as usize];
            part.iter_mut().for_each(|live| *live = live.saturating_add(dwords as i16));
        };
        let mut change = graph.nodes[node as usize].defines.map(i32::from);
        readers.run(graph, node, |value, file| {
            change[file] -= 1;
            // Its last reader in the starting order has already risen.
            let last = self.last_place[value as usize];
            if last > place && self.is_tight[file] {
                add(&mut self.profile[file], place, last, -1);
            }
        });
        for (file, change) in change.into_iter().enumerate() {
            self.live[file] += change;
            if change != 0 && self.is_tight[file] {
                add(&mut self.profile[file], self.cursor, place, change);
            }
        }
        self.most_vgprs = self.most_vgprs.max(self.live[VECTOR]);
    }

    /// Lets time pass for a node, and releases what waited for it.
    #[inline]
    fn issue(&mut self, graph: &Graph, job: &Job, node: u32) {
        let timing = graph.nodes[node as usize].timing;
        let state = &mut self.states[(node - job.first) as usize];
        state.needs = NONE;
        // A copy that vanishes passes on the time of its source.
        let start = if timing.issue == 0 { state.ready } else { self.now };
        self.now += u32::from(timing.issue);
        self.loads_left -= u32::from(timing.is_load);
        if timing.matrix_busy != 0 {
            self.matrix_free = start + u32::from(timing.matrix_busy);
        }
        while let Some(&first) = job.order.get(self.cursor as usize)
            && self.states[(first - job.first) as usize].needs == NONE
        {
            let mut held = self.held[self.cursor as usize];
            self.cursor += 1;
            while held != NONE {
                self.release(graph, job, held);
                held = self.states[(held - job.first) as usize].next_held;
            }
        }
        for edge in graph.successors(node) {
            let later = &mut self.states[(edge.to - job.first) as usize];
            later.ready = later.ready.max(start + edge.latency);
            later.needs -= 1;
            if later.needs == 0 {
                self.release(graph, job, edge.to);
            }
        }
    }
}
