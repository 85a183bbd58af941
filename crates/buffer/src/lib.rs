//! The packet pool and its descriptors.
