//! The shape of the control-flow graph: exits, preheaders and latches.

use super::cursor::Cursor;
use super::emit::{Emit, Values};
use crate::ir::cfg::{Cfg, Predecessor};
use crate::ir::loops::Loops;
use crate::ir::{Block, Function, Opcode, Traits};

fn ends_in(func: &Function, block: Block, opcode: Opcode) -> bool {
    func.terminator(block).is_some_and(|inst| func[inst].opcode == opcode)
}

/// Whether no lane ever enters the block. One with effects may be left through a call that traps.
pub(super) fn is_dead_end(func: &Function, block: Block) -> bool {
    ends_in(func, block, Opcode::Unreachable)
        && func.insts(block).all(|inst| !func[inst].opcode.is(Traits::WRITES))
}

/// Turns each `brif` that has a dead end on one side into a jump to the other.
pub(super) fn drop_dead_ends(func: &mut Function) {
    let dead: Vec<_> = func.blocks().map(|block| is_dead_end(func, block)).collect();
    for block in func.blocks() {
        if let &[first, second] = func.edges(block)
            && ends_in(func, block, Opcode::Brif)
            && let Some(position) =
                [first, second].iter().position(|edge| dead[edge.target.as_u32() as usize])
        {
            Cursor::reopen(func, block).terminate(Opcode::Jump, &[], &[[second, first][position]]);
        }
    }
}

/// Sends edges that share a target through one new block.
fn funnel(func: &mut Function, target: Block, edges: impl Iterator<Item = Predecessor>) {
    let block = func.make_block();
    for Predecessor { block: source, edge } in edges {
        func.edges_mut(source).0[edge as usize].target = block;
    }
    let mut arguments = Values::from_slice(func.params(target));
    arguments.iter_mut().for_each(|param| *param = func.append_param(block, func[*param].ty));
    Cursor::reopen(func, block).jump(target, &arguments);
}

/// Sends one edge through a new block, which takes over its arguments.
fn split_edge(func: &mut Function, Predecessor { block: source, edge }: Predecessor) {
    let block = func.make_block();
    let direct = func.make_edge(block, &[]);
    let original = std::mem::replace(&mut func.edges_mut(source).0[edge as usize], direct);
    Cursor::reopen(func, block).terminate(Opcode::Jump, &[], &[original]);
}

/// Gives each loop one preheader, and one latch that is in no inner loop.
pub(super) fn shape_loops(func: &mut Function, cfg: &Cfg, loops: &Loops) {
    for id in loops.iter() {
        let header = loops.header(id);
        for inside in [false, true] {
            let edges = cfg.predecessors(header).iter().copied();
            let edges = edges.filter(|edge| loops.contains(id, edge.block) == inside);
            let mut counted = edges.clone();
            match (counted.next(), counted.next()) {
                (Some(only), None) if inside && loops.innermost(only.block) == Some(id) => {}
                (Some(only), None) if !inside && func.edges(only.block).len() == 1 => {}
                (Some(only), None) => split_edge(func, only),
                _ => funnel(func, header, edges),
            }
        }
    }
}

/// Parts the edges of each `brif` that leads to one block both ways.
pub(super) fn part_edges(func: &mut Function, cfg: &Cfg) {
    for &block in cfg.order() {
        if matches!(func.edges(block), [first, second] if first.target == second.target) {
            split_edge(func, Predecessor { block, edge: 0 });
        }
    }
}

/// Leaves at most one `return`, which also stands for `unreachable`.
pub(super) fn merge_exits(func: &mut Function, cfg: &Cfg) {
    let is_exit = |func: &Function, block| {
        ends_in(func, block, Opcode::Return) || ends_in(func, block, Opcode::Unreachable)
    };
    let mut exits = cfg.order().iter().filter(|&&block| is_exit(func, block));
    let exit = match (exits.next(), exits.next()) {
        (None, _) => return,
        (Some(&only), None) if ends_in(func, only, Opcode::Return) => return,
        _ => func.make_block(),
    };
    let mut results = Values::new();
    for index in 0..func.results.len() {
        results.push(func.append_param(exit, func.results[index]));
    }
    Cursor::reopen(func, exit).terminate(Opcode::Return, &results, &[]);
    for &block in cfg.order() {
        if let Some(terminator) = func.terminator(block).filter(|_| is_exit(func, block)) {
            let mut arguments = Values::from_slice(func.operands(terminator));
            let mut c = Cursor::reopen(func, block);
            let missing = &results[arguments.len()..];
            arguments.extend(missing.iter().map(|&result| c.undef(c.ty(result))));
            c.jump(exit, &arguments);
        }
    }
}
