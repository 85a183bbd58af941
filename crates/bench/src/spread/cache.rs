//! Counting cache misses, and causing them.

use std::hint::black_box;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, thread};

use perf_event::events::{Cache, CacheId, CacheOp, CacheResult, Event};
use perf_event::{Builder, Counter};

use crate::{Error, cores};

const LINE: usize = 64;
const LAST_LEVEL: &str = "/sys/devices/system/cpu/cpu0/cache/index3/size";

/// Counts an event in this thread and those that it starts from now on, if the machine can.
pub struct Tally(Option<Counter>);

impl Tally {
    /// The misses of the first level of data cache, and of the last level.
    pub fn misses() -> [Self; 2] {
        [CacheId::L1D, CacheId::LL].map(|which| {
            Self::start(Cache {
                which,
                operation: CacheOp::READ,
                result: CacheResult::MISS,
            })
        })
    }

    fn start(event: impl Event) -> Self {
        Self(Builder::new(event).inherit(true).enabled(true).build().ok())
    }

    pub fn read(self) -> Option<u64> {
        self.0?.read().ok()
    }
}

/// Half of the third level of cache, in bytes.
pub fn half_of_last_level() -> Result<usize, Error> {
    let kib = fs::read_to_string(LAST_LEVEL).ok();
    let kib = kib.and_then(|text| text.trim().strip_suffix('K')?.parse::<usize>().ok());
    Ok(kib.ok_or(format!("cannot read the cache's size from {LAST_LEVEL}"))? * 512)
}

/// Runs `work` while a thread on the first CPU reads a byte of each line of `bytes`, over and over.
pub fn clobbered<T>(
    bytes: usize,
    work: impl FnOnce() -> Result<T, Error> + Send,
) -> Result<T, Error>
where
    T: Send,
{
    let (memory, done) = (vec![1u8; bytes], AtomicBool::new(false));
    thread::scope(|scope| {
        let clobberer = scope.spawn(|| {
            cores::on_one(|| {
                while !done.load(Relaxed) {
                    black_box(
                        black_box(&memory)
                            .iter()
                            .step_by(LINE)
                            .fold(0, |a, b| a ^ b),
                    );
                }
            })
        });
        // A panic in the work must stop the clobbering too.
        let result = scope.spawn(work).join();
        done.store(true, Relaxed);
        cores::join(clobberer)?;
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
