//! The HIP device.
