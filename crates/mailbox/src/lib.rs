//! A lock-free mailbox and doorbell.
