//! A packet scheduler that shares one link exactly among many senders.

fn main() {}
