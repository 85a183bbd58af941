//! How long frames wait: sampled, and kept in 32 bytes a class.

use std::sync::atomic::{AtomicU8, Ordering::Relaxed};

use fairwire_sched::{ClassId, Nanos};
use prefetch_index::prefetch_index;

const BUCKETS: usize = 32;

/// Where each bucket ends, in microseconds. The last also takes all that is longer.
const BOUNDS: [u32; BUCKETS] = [
    8, 16, 32, 64, 128, 256, 360, 512, 720, 1_000, 1_400, 2_000, 2_800, 4_000, 5_600, 8_000,
    11_000, 16_000, 22_000, 32_000, 45_000, 64_000, 90_000, 128_000, 180_000, 256_000, 360_000,
    512_000, 1_000_000, 2_000_000, 4_000_000, 16_000_000,
];

/// A lane takes about one sample in this many nanoseconds, at most.
const SPACING: u64 = 8_000;
/// How often it looks at its rate of frames.
const WINDOW: u64 = 1_000_000;

/// Counts of delays. All are halved when one is full, so they tell of the last several hundred.
pub type Histogram = [AtomicU8; BUCKETS];

/// The shares of some frames that fall in each bucket, up to a common factor.
#[derive(Clone, Copy, Debug, Default)]
pub struct Delays([f32; BUCKETS]);

impl Delays {
    /// Those of one class, scaled to add up to `weight` unless there are none.
    pub fn read(histogram: &Histogram, weight: f32) -> Self {
        let counts = histogram.each_ref().map(|it| f32::from(it.load(Relaxed)));
        let scale = weight / counts.iter().sum::<f32>().max(1.0);
        Self(counts.map(|count| count * scale))
    }

    /// Adds the frames of `other`.
    pub fn merge(&mut self, other: &Self) {
        (self.0.iter_mut().zip(other.0)).for_each(|(own, other)| *own += other);
    }

    /// The delay in microseconds that each of `fractions` of the frames stayed within.
    pub fn percentiles<const N: usize>(&self, fractions: [f32; N]) -> Option<[u32; N]> {
        let last = self.0.iter().rposition(|&share| share > 0.0)?;
        let total: f32 = self.0.iter().sum();
        Some(fractions.map(|fraction| {
            let (mut bucket, mut left) = (0, fraction * total);
            while bucket < last && left >= self.0[bucket] {
                left -= self.0[bucket];
                bucket += 1;
            }
            let start = bucket.checked_sub(1).map_or(0, |before| BOUNDS[before]);
            start + ((BOUNDS[bucket] - start) as f32 * (left / self.0[bucket]).min(1.0)) as u32
        }))
    }
}

/// Chooses the frames whose delays are recorded: all of a few, and of many a random few.
pub(super) struct Sampler {
    /// Frames to pass before the next sample.
    skip: usize,
    /// The mean of that.
    gap: usize,
    /// When the window began, and how many frames it has had.
    window: (Nanos, usize),
    /// A sample waits for the next, while its histogram is fetched.
    pending: Option<(ClassId, u64)>,
    rng: fastrand::Rng,
}

impl Sampler {
    pub fn new() -> Self {
        Self {
            skip: 0,
            gap: 0,
            window: (Nanos(0), 0),
            pending: None,
            rng: fastrand::Rng::with_seed(0),
        }
    }

    /// Samples a batch of `count` frames. `frame` gives the class and the time of arrival of one,
    /// or zero for a time that is not known.
    #[inline]
    pub fn sample(
        &mut self,
        (now, count): (Nanos, usize),
        histograms: &[Histogram],
        frame: impl Fn(usize) -> (ClassId, u64),
    ) {
        self.window.1 += count;
        let elapsed = now.0.saturating_sub(self.window.0.0);
        if elapsed >= WINDOW {
            self.gap = (self.window.1 as u64 * SPACING / elapsed) as usize;
            self.skip = self.skip.min(2 * self.gap);
            self.window = (now, 0);
        }
        while self.skip < count {
            if let (class, arrival @ 1..) = frame(self.skip) {
                prefetch_index(histograms, class.index());
                self.settle(histograms);
                self.pending = Some((class, now.0.saturating_sub(arrival)));
            }
            self.skip += 1 + self.rng.usize(..=2 * self.gap);
        }
        self.skip -= count;
        if self.gap == 0 {
            self.settle(histograms);
        }
    }

    fn settle(&mut self, histograms: &[Histogram]) {
        let Some((class, delay)) = self.pending.take() else {
            return;
        };
        let histogram = &histograms[class.index()];
        let bucket = BOUNDS[..BUCKETS - 1].partition_point(|&end| u64::from(end) * 1000 <= delay);
        if histogram[bucket].load(Relaxed) == u8::MAX {
            // Rounding down would wipe out the rare long delays.
            for count in histogram {
                let old = count.load(Relaxed);
                count.store(old / 2 + (old & u8::from(self.rng.bool())), Relaxed);
            }
        }
        histogram[bucket].store(histogram[bucket].load(Relaxed) + 1, Relaxed);
    }
}

pub(super) fn copy(from: &Histogram, to: &Histogram) {
    for (from, to) in from.iter().zip(to) {
        if let count @ 1.. = from.load(Relaxed) {
            to.store(count, Relaxed);
        }
    }
}
