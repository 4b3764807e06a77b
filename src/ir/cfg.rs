//! Predecessors, order and dominators.
