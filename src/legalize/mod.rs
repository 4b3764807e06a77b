//! Rewrites the IR into the part of it that has instructions on the target.
