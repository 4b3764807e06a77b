//! Assembles whole files.
