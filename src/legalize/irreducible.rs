//! Gives each cycle one entry, without copying code.
//!
//! Every edge to an entry of a strongly connected component that has several goes to a new block
//! instead, with the entry's number, and that block branches on it. Then the same is done for the
//! cycles that avoid the entries. No definition stops dominating a use: each entry could already be
//! reached from outside without passing any other block of the component.
//!
//! It is better to keep the edges that lead forwards within the component, so that a lane passes
//! several entries in one trip. That may leave an inner cycle with two entries, for a second try.

use cranelift_entity::SecondaryMap;

use super::cursor::Cursor;
use super::emit::Values;
use super::switch;
use crate::ir::cfg::{Cfg, Predecessor};
use crate::ir::{Block, Edge, Function, Opcode, Type};

/// An entry of a cycle, and the edges to it that are to go through the new block.
type Entry = (Block, Vec<Predecessor>);

/// The entries of each cycle that has more than one, by Kosaraju's algorithm.
fn find_entries(func: &Function, cfg: &Cfg, keep_forward_edges: bool) -> Vec<Vec<Entry>> {
    // Each step of the search marks its blocks with a new number.
    let (mut marks, mut last_mark) = (SecondaryMap::<Block, u32>::new(), 0);
    let mut fresh = || {
        last_mark += 1;
        last_mark
    };
    let (mut found, mut regions) = (Vec::new(), vec![cfg.order().to_vec()]);
    while let Some(region) = regions.pop() {
        let (unseen, seen) = (fresh(), fresh());
        region.iter().for_each(|&block| marks[block] = unseen);
        let mut postorder = Vec::with_capacity(region.len());
        let mut path: Vec<_> = region.into_iter().map(|block| (block, false)).collect();
        while let Some((block, finished)) = path.pop() {
            if finished {
                postorder.push(block);
            } else if marks[block] == unseen {
                marks[block] = seen;
                path.push((block, true));
                path.extend(func.edges(block).iter().map(|edge| (edge.target, false)));
            }
        }
        for root in postorder.into_iter().rev() {
            if marks[root] != seen {
                continue;
            }
            let member = fresh();
            marks[root] = member;
            let (mut component, mut next) = (vec![root], 0);
            while let Some(&block) = component.get(next) {
                next += 1;
                for edge in cfg.predecessors(block) {
                    if marks[edge.block] == seen {
                        marks[edge.block] = member;
                        component.push(edge.block);
                    }
                }
            }
            if component.len() > 1 {
                let (entries, inner): (Vec<_>, Vec<_>) =
                    component.into_iter().partition(|&block| {
                        cfg.predecessors(block).iter().any(|edge| marks[edge.block] != member)
                    });
                let with_edges = |&entry: &Block| {
                    let is_kept =
                        |from| marks[from] == member && cfg.position(from) < cfg.position(entry);
                    let edges = cfg.predecessors(entry).iter().copied();
                    (
                        entry,
                        edges.filter(|edge| !(keep_forward_edges && is_kept(edge.block))).collect(),
                    )
                };
                found.extend((entries.len() > 1).then(|| entries.iter().map(with_edges).collect()));
                regions.push(inner);
            }
        }
    }
    found
}

/// Adds a block through which all of the entries are reached.
fn add_dispatch(func: &mut Function, entries: &[Entry]) {
    let dispatch = func.make_block();
    let selector = func.append_param(dispatch, Type::I32);
    // The entries share the parameters that pass their arguments on.
    let mut cases = Vec::new();
    for (case, &(entry, _)) in (0..).zip(entries) {
        let mut free = Values::from_slice(&func.params(dispatch)[1..]);
        let mut carriers = Values::from_slice(func.params(entry));
        for carrier in &mut carriers {
            let ty = func[*carrier].ty;
            *carrier = match free.iter().position(|&param| func[param].ty == ty) {
                Some(position) => free.remove(position),
                None => func.append_param(dispatch, ty),
            };
        }
        cases.push(Edge { case, ..func.make_edge(entry, &carriers) });
    }
    let params = Values::from_slice(func.params(dispatch));
    let unused: Values =
        params.iter().map(|&x| func.make(Opcode::Undef, func[x].ty, 0, &[])).collect();
    for (case, (_, sources)) in cases.iter().zip(entries) {
        let number = func.make_constant(Type::I32, case.case);
        for source in sources {
            let mut arguments = unused.clone();
            arguments[0] = number;
            let given = func.arguments(&func.edges(source.block)[source.edge as usize]);
            for (&carrier, &argument) in func.arguments(case).iter().zip(given) {
                arguments[func[carrier].bits as usize] = argument;
            }
            let edge = func.make_edge(dispatch, &arguments);
            func.edges_mut(source.block).0[source.edge as usize] = edge;
        }
    }
    Cursor::reopen(func, dispatch).terminate(Opcode::Switch, &[selector], &cases);
    switch::expand(func, dispatch, selector, &mut Vec::new());
}

/// Makes the graph reducible; with `keep_forward_edges`, only in most cases.
pub(super) fn reduce(func: &mut Function, cfg: &Cfg, keep_forward_edges: bool) {
    for entries in find_entries(func, cfg, keep_forward_edges) {
        add_dispatch(func, &entries);
    }
}
