//! Natural loops.
