//! How long instructions take.
