//! Buffer and image descriptors.
