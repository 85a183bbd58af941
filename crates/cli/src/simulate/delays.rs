//! A histogram of delays for each class, in memory that suits a million classes.
//!
//! Buckets are log-linear: each power of two, an octave, is split evenly. A class pays only for
//! the octaves that its delays fall in, and an idle class for none.

use std::collections::HashMap;

/// Trees with more classes than this get coarser buckets.
const FEW_CLASSES: usize = 4096;
/// Delays of 2 to the power of this many nanoseconds and more, over a day, share the last bucket.
const OCTAVES: usize = 47;

pub struct Delays {
    /// An octave has two to this power buckets.
    precision: u32,
    classes: Vec<Option<Box<Histogram>>>,
    /// The buckets of every class, an octave at a time. The first octave is unused.
    counts: Vec<u32>,
    /// How often a bucket has wrapped around.
    carries: HashMap<usize, u64>,
}

#[derive(Clone)]
struct Histogram {
    samples: u64,
    zeros: u64,
    max: u64,
    /// Which octave of `counts` holds each of ours; zero if none.
    octaves: [u32; OCTAVES],
}

const EMPTY: Histogram = Histogram {
    samples: 0,
    zeros: 0,
    max: 0,
    octaves: [0; OCTAVES],
};

impl Delays {
    pub fn new(classes: usize) -> Self {
        let precision = if classes <= FEW_CLASSES { 7 } else { 4 };
        Self {
            precision,
            classes: vec![None; classes],
            counts: vec![0; 1 << precision],
            carries: HashMap::new(),
        }
    }

    #[inline]
    pub fn record(&mut self, class: usize, nanos: u64) {
        self.add(class, nanos, 1);
    }

    #[inline]
    fn add(&mut self, class: usize, nanos: u64, samples: u64) {
        let histogram = self.classes[class].get_or_insert_with(|| Box::new(EMPTY));
        histogram.samples += samples;
        if nanos == 0 {
            histogram.zeros += samples;
            return;
        }
        histogram.max = histogram.max.max(nanos);
        let nanos = nanos.min((1 << OCTAVES) - 1);
        let octave = nanos.ilog2();
        let place = &mut histogram.octaves[octave as usize];
        if *place == 0 {
            *place = (self.counts.len() >> self.precision) as u32;
            let len = self.counts.len() + (1 << self.precision);
            self.counts.resize(len, 0);
        }
        let step = ((nanos - (1 << octave)) << self.precision) >> octave;
        let bucket = ((*place as usize) << self.precision) + step as usize;
        let sum = u64::from(self.counts[bucket]) + samples;
        self.counts[bucket] = sum as u32;
        if sum >> 32 != 0 {
            *self.carries.entry(bucket).or_default() += sum >> 32;
        }
    }

    /// The middle and the count of each bucket in use, shortest delay first.
    fn buckets(&self, histogram: &Histogram) -> impl Iterator<Item = (u64, u64)> {
        let used = (0..OCTAVES).filter(|&octave| histogram.octaves[octave] != 0);
        let buckets = used.flat_map(move |octave| {
            let first = (histogram.octaves[octave] as usize) << self.precision;
            (0..1 << self.precision).map(move |step| {
                let above = ((2 * step as u64 + 1) << octave) >> (self.precision + 1);
                let carries = self.carries.get(&(first + step)).unwrap_or(&0);
                let count = u64::from(self.counts[first + step]) + (carries << 32);
                (((1 << octave) + above).min(histogram.max), count)
            })
        });
        let all = [(0, histogram.zeros)].into_iter().chain(buckets);
        all.filter(|&(_, count)| count != 0)
    }

    /// Counts the delays of class `from` in class `into` as well.
    pub fn merge(&mut self, from: usize, into: usize) {
        let Some(histogram) = &self.classes[from] else {
            return;
        };
        let (max, buckets) = (histogram.max, self.buckets(histogram).collect::<Vec<_>>());
        for (nanos, count) in buckets {
            self.add(into, nanos, count);
        }
        self.add(into, max, 0);
    }

    /// The least delay that `percent` of the class's delays do not exceed. At 100 it is exact.
    pub fn percentile(&self, class: usize, percent: u64) -> Option<u64> {
        let histogram = self.classes[class].as_ref()?;
        let rank = (histogram.samples * percent).div_ceil(100);
        if rank == histogram.samples {
            return Some(histogram.max);
        }
        let mut seen = 0;
        self.buckets(histogram).find_map(|(nanos, count)| {
            seen += count;
            (seen >= rank).then_some(nanos)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_within_half_a_bucket_of_the_sorted_delays() {
        let mut random = fastrand::Rng::with_seed(7);
        for (classes, tolerance) in [(3, 256), (100_000, 32)] {
            let mut delays = Delays::new(classes);
            let mut sorted: Vec<u64> = (0..5000)
                .map(|_| random.u64(..) >> random.u32(24..64))
                .collect();
            for (index, &nanos) in sorted.iter().enumerate() {
                delays.record(1 + index % 2, nanos);
            }
            assert_eq!(delays.percentile(0, 50), None);
            delays.merge(1, 0);
            delays.merge(2, 0);
            sorted.sort_unstable();
            for percent in 1..100 {
                let wanted = sorted[50 * percent as usize - 1];
                let found = delays.percentile(0, percent).unwrap();
                assert!(found.abs_diff(wanted) <= wanted / tolerance, "{percent}%");
            }
            assert_eq!(delays.percentile(0, 100), sorted.last().copied());
        }
    }

    #[test]
    fn a_bucket_counts_past_32_bits() {
        let mut delays = Delays::new(1);
        delays.add(0, 5, 1 << 32);
        delays.add(0, 9, 1 << 20);
        assert_eq!(delays.percentile(0, 99), Some(5));
    }
}
