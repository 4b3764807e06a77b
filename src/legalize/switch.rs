//! Switches, as balanced trees of comparisons.

use super::cursor::Cursor;
use super::emit::{Emit, Values};
use super::graph::is_dead_end;
use crate::ir::{Block, Edge, Function, IntCC, Opcode, Type, Value};

/// So few ranges are tested one after another.
const CHAIN: usize = 3;

/// Neighbouring cases that go the same way: from `edge.case` to `last`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    last: u64,
    edge: Edge,
}

/// Replaces the `switch` that ends a block.
pub(super) fn expand(func: &mut Function, block: Block, x: Value, ranges: &mut Vec<Range>) {
    let same_way =
        |a: &Edge, b: &Edge| a.target == b.target && func.arguments(a) == func.arguments(b);
    let mut default = func.edges(block)[0];
    let cases = func.edges(block)[1..].iter().filter(|edge| !same_way(edge, &default));
    ranges.clear();
    ranges.extend(cases.map(|&edge| Range { last: edge.case, edge }));
    ranges.sort_by_key(|range| range.last);
    ranges.dedup_by(|next, range| {
        // In a type wider than 64 bits, the top bit of a case is its sign.
        let joins = range.last.checked_add(1) == Some(next.last)
            && next.last != 1 << 63
            && same_way(&range.edge, &next.edge);
        range.last += u64::from(joins);
        joins
    });
    if is_dead_end(func, default.target) {
        default = ranges.pop().map_or(default, |range| range.edge);
    }

    let mut c = Cursor::reopen(func, block);
    let x = if c.ty(x).bits() < 32 { c.resize(Type::I32, x) } else { x };
    let arguments = Values::from_slice(c.func.arguments(&default));
    let fallback = c.func.make_block();
    decide(&mut c, x, ranges, fallback);
    c.block = fallback;
    c.jump(default.target, &arguments);
}

/// Recurses to the logarithm of the number of ranges.
fn decide(c: &mut Cursor<'_>, x: Value, ranges: &[Range], fallback: Block) {
    if ranges.len() > CHAIN {
        let (lower, upper) = ranges.split_at(ranges.len() / 2);
        let is_lower = c.compare_constant(IntCC::Ult, x, upper[0].edge.case);
        let blocks = [(); 2].map(|()| c.func.make_block());
        c.branch(is_lower, blocks.map(|block| (block, &[][..])));
        for (block, half) in blocks.into_iter().zip([lower, upper]) {
            c.block = block;
            decide(c, x, half, fallback);
        }
        return;
    }
    let Some((&Range { last, edge }, others)) = ranges.split_first() else {
        return c.jump(fallback, &[]);
    };
    let matches = if last == edge.case {
        c.compare_constant(IntCC::Eq, x, last)
    } else {
        let distance = c.binary_constant(Opcode::Isub, x, edge.case);
        c.compare_constant(IntCC::Ule, distance, last - edge.case)
    };
    let next = if others.is_empty() { fallback } else { c.func.make_block() };
    let edges = [Edge { case: 0, ..edge }, c.func.make_edge(next, &[])];
    c.terminate(Opcode::Brif, &[matches], &edges);
    if !others.is_empty() {
        c.block = next;
        decide(c, x, others, fallback);
    }
}
