//! Scheduling algorithms, the class tree and the link clock.
