//! The measurements behind fairwire bench.
