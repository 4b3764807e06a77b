//! Launches kernels.
