//! Reads LLVM IR text.
