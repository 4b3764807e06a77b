//! The order that scheduling starts from: the input's, or one that needs fewer registers.

use std::ops::Range;

use super::graph::{Graph, NONE, Pressure, VECTOR};

/// How many readers each value has yet to meet, as the nodes of a block run in some order.
#[derive(Default)]
pub struct Readers {
    remaining: Vec<u32>,
}

impl Readers {
    pub fn reset(&mut self, graph: &Graph, values: &Range<u32>) {
        let values = values.start as usize..values.end as usize;
        self.remaining.resize(graph.values.len(), 0);
        for (remaining, value) in
            self.remaining[values.clone()].iter_mut().zip(&graph.values[values])
        {
            *remaining = value.readers;
        }
    }

    /// What running a node now would add to the pressure.
    #[inline]
    pub fn change(&self, graph: &Graph, node: u32) -> Pressure {
        let mut change = graph.nodes[node as usize].defines.map(i32::from);
        for read in graph.reads(node) {
            let file = usize::from(graph.values[read.value as usize].file & 1);
            change[file] -= i32::from(self.remaining[read.value as usize] == 1);
        }
        change
    }

    /// Runs a node, and reports each value that dies, with its file.
    #[inline]
    pub fn run(&mut self, graph: &Graph, node: u32, mut dies: impl FnMut(u32, usize)) {
        for read in graph.reads(node) {
            let remaining = &mut self.remaining[read.value as usize];
            *remaining -= 1;
            if *remaining == 0 {
                dies(read.value, usize::from(graph.values[read.value as usize].file & 1));
            }
        }
    }

    /// Runs a whole order, and returns the highest pressure and the last, from a start of 0.
    pub fn peak(
        &mut self,
        graph: &Graph,
        values: &Range<u32>,
        order: &[u32],
    ) -> (Pressure, Pressure) {
        self.reset(graph, values);
        let (mut peak, mut live) = ([0; 2], [0; 2]);
        for &node in order {
            self.run(graph, node, |_, file| live[file] -= 1);
            for file in 0..2 {
                live[file] += i32::from(graph.nodes[node as usize].defines[file]);
                peak[file] = peak[file].max(live[file]);
            }
        }
        (peak, live)
    }
}

/// The nodes that keep their order and pull in what they need, beside those that nothing follows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lead {
    /// Those that read vector values from two others.
    Combiners,
    /// The same, but the first of each chain of them before any second: a product goes by its inner index.
    Levels,
    Matrices,
}

/// Orders a block for few registers.
///
/// Producers often put all loads, or all address arithmetic, first. Here a node that does not
/// lead waits until it is needed, and one that costs no register runs as soon as it can.
#[derive(Default)]
pub struct Thrifty {
    pub order: Vec<u32>,
    /// For each node of the block, the edges that it still waits for; [`NONE`] once it has run.
    needs: Vec<u32>,
    first: u32,
    /// The nodes being pulled in, each with whether its predecessors have been.
    pulled: Vec<(u32, bool)>,
    ready: Vec<u32>,
    /// For each node, the most combining nodes on a path to it; and those nodes, after their levels.
    levels: Vec<u32>,
    leaders: Vec<(u32, u32)>,
}

impl Thrifty {
    pub fn run(
        &mut self,
        graph: &Graph,
        nodes: Range<u32>,
        values: &Range<u32>,
        readers: &mut Readers,
        lead: Lead,
    ) {
        readers.reset(graph, values);
        self.first = nodes.start;
        self.order.clear();
        self.needs.clear();
        self.needs.extend(nodes.clone().map(|node| graph.nodes[node as usize].needs));
        if lead == Lead::Levels {
            self.pull_by_level(graph, nodes.clone(), readers);
        }
        for node in nodes {
            let needs = self.needs[(node - self.first) as usize];
            let is_wanted = || {
                graph.nodes[node as usize].successors == NONE
                    || match lead {
                        Lead::Combiners => combines(graph, node),
                        Lead::Levels => false,
                        Lead::Matrices => graph.nodes[node as usize].timing.matrix_busy != 0,
                    }
                    || needs == 0 && is_free(readers.change(graph, node))
            };
            if needs != NONE && is_wanted() {
                self.pull(graph, node, readers);
            }
        }
    }

    fn pull_by_level(&mut self, graph: &Graph, nodes: Range<u32>, readers: &mut Readers) {
        self.levels.clear();
        self.leaders.clear();
        for node in nodes {
            let before =
                graph.predecessors(node).map(|edge| self.levels[(edge.from - self.first) as usize]);
            let (level, leads) = (before.max().unwrap_or(0), combines(graph, node));
            self.levels.push(level + u32::from(leads));
            self.leaders.extend(leads.then_some((level, node)));
        }
        self.leaders.sort_unstable();
        for index in 0..self.leaders.len() {
            self.pull(graph, self.leaders[index].1, readers);
        }
    }

    fn pull(&mut self, graph: &Graph, root: u32, readers: &mut Readers) {
        self.pulled.push((root, false));
        while let Some((node, is_expanded)) = self.pulled.pop() {
            match self.needs[(node - self.first) as usize] {
                NONE => {}
                needs if needs == 0 || is_expanded => self.place(graph, node, readers),
                _ => {
                    self.pulled.push((node, true));
                    let start = self.pulled.len();
                    self.pulled.extend(graph.predecessors(node).map(|edge| (edge.from, false)));
                    self.pulled[start..].sort_unstable_by_key(|&(node, _)| !node);
                }
            }
        }
    }

    fn place(&mut self, graph: &Graph, first: u32, readers: &mut Readers) {
        self.ready.push(first);
        while let Some(node) = self.ready.pop() {
            if node != first && !is_free(readers.change(graph, node)) {
                continue;
            }
            self.order.push(node);
            self.needs[(node - self.first) as usize] = NONE;
            readers.run(graph, node, |_, _| {});
            for edge in graph.successors(node) {
                let needs = &mut self.needs[(edge.to - self.first) as usize];
                *needs -= 1;
                self.ready.extend((*needs == 0).then_some(edge.to));
            }
        }
    }
}

fn is_free(change: Pressure) -> bool {
    change.iter().all(|&dwords| dwords <= 0)
}

/// Whether a node reads vector values that two other nodes of the block wrote.
fn combines(graph: &Graph, node: u32) -> bool {
    let values = graph.reads(node).iter().map(|read| graph.values[read.value as usize]);
    let is_local =
        |value: &super::graph::Value| usize::from(value.file) == VECTOR && value.writer != NONE;
    let mut writers = values.filter(is_local).map(|value| value.writer);
    writers.next().is_some_and(|first| writers.any(|writer| writer != first))
}
