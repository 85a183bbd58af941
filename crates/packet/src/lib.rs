//! Frame parsing, flow keys and classification.
