//! One arbiter that schedules the packets of many clients.
