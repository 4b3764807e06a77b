//! Small changes that several passes make.

use smallvec::SmallVec;

use crate::ir::cfg::Cfg;
use crate::ir::{Block, Edge, Flags, Function, Opcode, Type, Value};

/// Values in a list that is nearly always short.
pub(super) type Values = SmallVec<[Value; 16]>;

/// A new instruction before `next`, with its location.
pub(super) fn insert(
    func: &mut Function,
    next: Value,
    opcode: Opcode,
    ty: Type,
    operands: &[Value],
) -> Value {
    let inst = func.make(opcode, ty, 0, operands);
    func[inst].location = func[next].location;
    func.insert_before(next, inst);
    inst
}

/// A new `extract_lane` before `next`.
pub(super) fn extract(func: &mut Function, next: Value, vector: Value, lane: u32) -> Value {
    let index = func.make_constant(Type::I32, lane.into());
    insert(func, next, Opcode::ExtractLane, func[vector].ty.lane(), &[vector, index])
}

/// The value's bits as another type, by a new instruction before `next` if one is needed.
pub(super) fn cast(func: &mut Function, next: Value, value: Value, ty: Type) -> Value {
    if func[value].ty == ty { value } else { insert(func, next, Opcode::Bitcast, ty, &[value]) }
}

/// Turns an instruction into another of the same type.
pub(super) fn rewrite(func: &mut Function, inst: Value, opcode: Opcode, operands: &[Value]) {
    (func[inst].opcode, func[inst].bits, func[inst].flags) = (opcode, 0, Flags::NONE);
    func.set_operands(inst, operands);
}

/// Turns an instruction or a detached parameter into a copy of another value: a `bitcast` to its
/// own type. This replaces all of its uses without finding them.
pub(super) fn make_copy(func: &mut Function, inst: Value, source: Value) {
    rewrite(func, inst, Opcode::Bitcast, &[source]);
}

/// The value that this one is a copy of.
#[inline]
pub(super) fn copied(func: &Function, value: Value) -> Option<Value> {
    let source = (func[value].opcode == Opcode::Bitcast).then(|| func.operands(value)[0])?;
    (func[source].ty == func[value].ty).then_some(source)
}

/// The value behind any copies. Shortens the way for next time.
#[inline]
pub(super) fn original(func: &mut Function, mut value: Value) -> Value {
    while let Some(source) = copied(func, value) {
        let further = copied(func, source).unwrap_or(source);
        func.operands_mut(value)[0] = further;
        value = further;
    }
    value
}

/// The last instruction of a reachable block.
#[inline]
pub(super) fn terminator(func: &Function, block: Block) -> Value {
    func.last_inst(block).expect("a verified block has a terminator")
}

/// The condition of the block's `brif`.
#[inline]
pub(super) fn branch_condition(func: &Function, block: Block) -> Option<Value> {
    let branch = func.last_inst(block).filter(|&last| func[last].opcode == Opcode::Brif)?;
    Some(func.operands(branch)[0])
}

/// Makes the block's terminator a jump along this edge.
pub(super) fn make_jump(func: &mut Function, block: Block, edge: Edge) {
    rewrite(func, terminator(func, block), Opcode::Jump, &[]);
    func.set_edges(block, &[edge]);
}

/// Ends a block that has no terminator.
pub(super) fn append_jump(func: &mut Function, block: Block, target: Block, arguments: &[Value]) {
    let (jump, edge) =
        (func.make(Opcode::Jump, Type::VOID, 0, &[]), func.make_edge(target, arguments));
    func.append(block, jump);
    func.set_edges(block, &[edge]);
}

/// Moves the instructions from `first` on, and the edges, to the end of another block.
pub(super) fn move_tail(func: &mut Function, from: Block, first: Option<Value>, to: Block) {
    if let Some(first) = first {
        func.move_to_end(first, to);
    }
    let edges: SmallVec<[Edge; 2]> = func.edges(from).into();
    func.set_edges(to, &edges);
    func.set_edges(from, &[]);
}

/// Moves all but the terminator of a block to before an instruction.
pub(super) fn hoist_body(func: &mut Function, block: Block, next: Value) {
    while let Some(inst) = func.first_inst(block).filter(|&inst| func.next_inst(inst).is_some()) {
        func.remove(inst);
        func.insert_before(next, inst);
    }
}

/// Replaces each operand of an instruction.
#[inline]
pub(super) fn map_operands(
    func: &mut Function,
    inst: Value,
    mut map: impl FnMut(&mut Function, Value) -> Value,
) {
    for index in 0..func.operands(inst).len() {
        let operand = map(func, func.operands(inst)[index]);
        func.operands_mut(inst)[index] = operand;
    }
}

/// Replaces one argument of an edge.
#[inline]
pub(super) fn set_argument(
    func: &mut Function,
    block: Block,
    edge: usize,
    index: usize,
    value: Value,
) {
    let (edges, lists) = func.edges_mut(block);
    edges[edge].arguments.as_mut_slice(lists)[index] = value;
}

/// Adds an argument to an edge.
#[inline]
pub(super) fn push_argument(func: &mut Function, block: Block, edge: usize, value: Value) {
    let (edges, lists) = func.edges_mut(block);
    edges[edge].arguments.push(value, lists);
}

/// Drops the parameters that `keep` refuses, and their arguments.
pub(super) fn retain_params(
    func: &mut Function,
    cfg: &Cfg,
    block: Block,
    keep: impl Fn(Value) -> bool,
) {
    for from in cfg.predecessors(block) {
        let mut list = func.edges(from.block)[from.edge as usize].arguments;
        let mut kept = 0;
        for index in 0..func.params(block).len() {
            let stays = keep(func.params(block)[index]);
            let arguments = list.as_mut_slice(&mut func.lists);
            arguments[kept] = arguments[index];
            kept += usize::from(stays);
        }
        list.truncate(kept, &mut func.lists);
        func.edges_mut(from.block).0[from.edge as usize].arguments = list;
    }
    func.retain_params(block, keep);
}

/// Puts a new block on an edge, and returns it.
pub(super) fn split_edge(func: &mut Function, block: Block, edge: usize) -> Block {
    let (target, middle) = (func.edges(block)[edge].target, func.make_block());
    let params: Values = (0..func.params(target).len())
        .map(|index| func.append_param(middle, func[func.params(target)[index]].ty))
        .collect();
    append_jump(func, middle, target, &params);
    func.edges_mut(block).0[edge].target = middle;
    middle
}

/// Replaces each argument of a block's edges.
#[inline]
pub(super) fn map_arguments(
    func: &mut Function,
    block: Block,
    mut map: impl FnMut(&mut Function, Value) -> Value,
) {
    for edge in 0..func.edges(block).len() {
        let data = func.edges(block)[edge];
        for index in 0..func.arguments(&data).len() {
            let value = map(func, func.arguments(&data)[index]);
            set_argument(func, block, edge, index, value);
        }
    }
}

/// The value's bits in lanes of this type.
pub(super) fn split(func: &mut Function, next: Value, value: Value, lane: Type) -> Values {
    if func[value].opcode == Opcode::Vector && func[value].ty.lane() == lane {
        return func.operands(value).into();
    }
    let count = func[value].ty.bits() / lane.bits();
    let whole = cast(func, next, value, lane.by(count).unwrap_or(lane));
    (0..count)
        .map(|index| if count == 1 { whole } else { extract(func, next, whole, index) })
        .collect()
}

/// A vector of the lanes, or the only one.
pub(super) fn join(func: &mut Function, next: Value, lanes: &[Value]) -> Value {
    match func[lanes[0]].ty.by(lanes.len() as u32) {
        Some(ty) if ty.is_vector() => insert(func, next, Opcode::Vector, ty, lanes),
        _ => lanes[0],
    }
}
