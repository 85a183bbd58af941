//! The mailbox against a plain queue and between threads, or under loom with `--cfg loom`.

#[cfg(loom)]
mod models;
#[cfg(not(loom))]
mod reference;
#[cfg(not(loom))]
mod threads;

fn word(value: u64) -> std::num::NonZeroU64 {
    value.try_into().unwrap()
}
