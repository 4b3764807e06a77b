//! Executes code objects on the CPU.
