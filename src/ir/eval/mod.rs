//! What pure instructions compute.
