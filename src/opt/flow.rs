//! Simplifies the graph.

use crate::ir::{Block, Edge, Function, Opcode};

/// Makes the block's terminator a jump along this edge.
pub(super) fn make_jump(func: &mut Function, block: Block, edge: Edge) {
    if let Some(terminator) = func.last_inst(block) {
        func[terminator].opcode = Opcode::Jump;
        func.set_operands(terminator, &[]);
        func.set_edges(block, &[edge]);
    }
}
