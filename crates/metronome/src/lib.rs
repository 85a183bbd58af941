//! When to poll, sleep or block, and the race for a queue.
