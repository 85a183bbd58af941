//! Each class's bytes and worst delay over time, in a few hundred bins however long the run is.

/// When the run outgrows this many bins, neighbours are joined.
const MAX_BINS: u64 = 400;

/// What a class sent during one bin.
#[derive(Clone, Copy)]
pub struct Bin {
    pub index: u32,
    pub worst_delay_ns: f32,
    pub bytes: u64,
}

pub struct Timeline {
    /// A bin lasts two to this power nanoseconds.
    scale: u32,
    /// Each class's bins in order of time, without the empty ones.
    classes: Vec<Vec<Bin>>,
}

impl Timeline {
    pub fn new(classes: usize) -> Self {
        Self {
            scale: 0,
            classes: vec![Vec::new(); classes],
        }
    }

    /// Counts a frame that left `elapsed` nanoseconds into the run.
    #[inline]
    pub fn record(&mut self, class: usize, elapsed: u64, bytes: u32, delay_ns: u64) {
        if elapsed >> self.scale >= MAX_BINS {
            self.widen_to(elapsed / MAX_BINS + 1);
        }
        let bin = Bin {
            index: (elapsed >> self.scale) as u32,
            worst_delay_ns: delay_ns as f32,
            bytes: bytes.into(),
        };
        let bins = &mut self.classes[class];
        if !bins.last_mut().is_some_and(|last| last.absorb(&bin)) {
            bins.push(bin);
        }
    }

    /// Joins bins until each lasts at least `nanos`.
    pub fn widen_to(&mut self, nanos: u64) {
        let scale = nanos.next_power_of_two().ilog2().max(self.scale);
        for bins in &mut self.classes {
            for bin in bins.iter_mut() {
                bin.index = bin.index.unbounded_shr(scale - self.scale);
            }
            bins.dedup_by(|bin, last| last.absorb(bin));
        }
        self.scale = scale;
    }

    pub fn bin_ns(&self) -> u64 {
        1 << self.scale
    }

    pub fn classes(&self) -> &[Vec<Bin>] {
        &self.classes
    }
}

impl Bin {
    /// Adds `other`, if it covers the same time.
    #[inline]
    pub fn absorb(&mut self, other: &Self) -> bool {
        let same = self.index == other.index;
        if same {
            self.bytes += other.bytes;
            self.worst_delay_ns = self.worst_delay_ns.max(other.worst_delay_ns);
        }
        same
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_run_keeps_every_byte_in_its_own_bin() {
        let mut timeline = Timeline::new(1);
        let times: Vec<u64> = (0..3000).map(|step: u64| step.pow(5)).collect();
        for &time in &times {
            timeline.record(0, time, 100, time % 1000);
        }
        let bins = &timeline.classes()[0];
        assert!((200..=400).contains(&bins.len()));
        for bin in bins {
            let within = |time: &&u64| *time / timeline.bin_ns() == u64::from(bin.index);
            let delays = times.iter().filter(within).map(|time| time % 1000);
            assert_eq!(bin.bytes, 100 * delays.clone().count() as u64);
            assert_eq!(Some(bin.worst_delay_ns as u64), delays.max());
        }
        assert_eq!(bins.iter().map(|bin| bin.bytes).sum::<u64>(), 300_000);
    }
}
