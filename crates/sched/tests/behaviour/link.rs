//! Drives a scheduler in virtual time.

use fairwire_sched::{
    Class, ClassId, Departure, Dropped, Kind, Nanos, Packet, Rate, Scheduler, Tree, Weight,
};
use proptest::test_runner::{Config, RngSeed};

pub const MS: u64 = 1_000_000;
pub const SECOND: u64 = 1000 * MS;
pub const FRAME: u32 = 1538;
pub const WEIGHTED: [Kind; 4] = [Kind::Drr, Kind::Wf2qPlus, Kind::Qfq, Kind::QfqPlus];

/// The same cases on every run, unless PROPTEST_CASES asks for more.
pub fn seeded(cases: u32) -> Config {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |n| n.parse().unwrap());
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        max_shrink_iters: 100,
        ..Config::default()
    }
}

pub fn rate(bits: u64) -> Rate {
    Rate::from_bits_per_second(bits).unwrap()
}

pub fn weighted(weight: u32) -> Class {
    Class {
        weight: Weight::new(weight).unwrap(),
        ..Class::default()
    }
}

pub fn flat(algorithm: Kind, bits: u64, weights: &[u32]) -> Tree {
    let classes = weights.iter().map(|&weight| weighted(weight)).collect();
    Tree {
        algorithm,
        classes,
        ..Tree::new(rate(bits))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Arrival {
    pub at: u64,
    pub class: ClassId,
    pub len: u32,
}

/// A scheduler whose handles count the packets offered.
pub struct Link {
    pub scheduler: Scheduler<usize>,
    pub now: u64,
    pub offered: Vec<Arrival>,
    pub sent: Vec<Departure<usize>>,
    pub dropped: Vec<Dropped<usize>>,
}

impl Link {
    pub fn new(tree: &Tree) -> Self {
        Self {
            scheduler: Scheduler::new(tree).unwrap(),
            now: 0,
            offered: vec![],
            sent: vec![],
            dropped: vec![],
        }
    }

    /// Runs `arrivals`, which are in order of time, to the end.
    pub fn replay(tree: &Tree, arrivals: &[Arrival]) -> Self {
        let mut link = Self::new(tree);
        for arrival in arrivals {
            link.run_until(arrival.at);
            link.offer(arrival.class, arrival.len, 1);
        }
        link.finish();
        link
    }

    pub fn offer(&mut self, class: ClassId, len: u32, count: usize) {
        (0..count).for_each(|_| self.offer_flow(class, len, 0, false));
    }

    pub fn offer_flow(&mut self, class: ClassId, len: u32, flow: u32, ecn: bool) {
        let packet = Packet {
            handle: self.offered.len(),
            class,
            len,
            flow,
            ecn,
        };
        self.offered.push(Arrival {
            at: self.now,
            class,
            len,
        });
        self.scheduler
            .enqueue(Nanos(self.now), [packet], &mut self.dropped);
    }

    /// Dequeues at the present time, however late that is.
    pub fn wake(&mut self, max: usize) -> usize {
        self.scheduler
            .dequeue(Nanos(self.now), max, &mut self.dropped, |p| {
                self.sent.push(p)
            })
    }

    /// Sends the next packet, if it starts before `end`.
    pub fn step(&mut self, end: u64) -> Option<Departure<usize>> {
        loop {
            self.now = self.now.max(
                self.scheduler
                    .next_departure()
                    .filter(|next| next.0 < end)?
                    .0,
            );
            if self.wake(1) == 1 {
                return self.sent.last().copied();
            }
            assert!(
                self.scheduler.next_departure() > Some(Nanos(self.now)),
                "the link is stuck"
            );
        }
    }

    /// Sends what starts before `end` in bursts, as a caller that sleeps for 1 ms would.
    fn send_bursts(&mut self, end: u64) {
        while let Some(next) = self.scheduler.next_departure().filter(|next| next.0 < end) {
            self.now = self.now.max((next.0 + MS).min(end - 1));
            self.wake(usize::MAX);
        }
    }

    pub fn run_until(&mut self, end: u64) {
        self.send_bursts(end);
        self.now = end;
    }

    /// Sends `count` packets, each replaced by its like. Returns the bytes of each class.
    pub fn saturate(&mut self, count: usize) -> Vec<u64> {
        let mut bytes = Vec::new();
        for _ in 0..count {
            let packet = self.step(u64::MAX).unwrap();
            bytes.resize(bytes.len().max(packet.class.index() + 1), 0);
            bytes[packet.class.index()] += u64::from(packet.len);
            self.offer(packet.class, packet.len, 1);
        }
        bytes
    }

    /// Empties the scheduler, and checks that every packet came back once.
    pub fn finish(&mut self) {
        self.send_bursts(u64::MAX);
        let sent = self.sent.iter().map(|p| p.handle);
        let mut handles: Vec<_> = sent.chain(self.dropped.iter().map(|p| p.handle)).collect();
        handles.sort_unstable();
        assert!(handles.into_iter().eq(0..self.offered.len()));
    }

    pub fn delay(&self, packet: &Departure<usize>) -> u64 {
        packet.at.0 - self.offered[packet.handle].at
    }

    /// For each packet sent: its class, and how much later it finished than it would have at its
    /// class's rate in `bits`, given the backlog that it found. This is the T-WFI.
    pub fn lags(&self, link_bits: u64, bits: &[f64]) -> Vec<(ClassId, f64)> {
        let mut backlog = vec![0; bits.len()];
        let mut found = Vec::new();
        let (mut gone, mut on_wire) = (self.sent.iter().peekable(), None);
        for arrival in &self.offered {
            while let Some(packet) = gone.next_if(|packet| packet.at.0 < arrival.at) {
                backlog[packet.class.index()] -= u64::from(packet.len);
                on_wire = Some(packet);
            }
            let unsent = on_wire
                .filter(|packet| packet.class == arrival.class)
                .map_or(0, |packet| {
                    u64::from(packet.len).saturating_sub(
                        (arrival.at - packet.at.0).saturating_mul(link_bits) / (8 * SECOND),
                    )
                });
            backlog[arrival.class.index()] += u64::from(arrival.len);
            found.push(backlog[arrival.class.index()] + unsent);
        }
        let lag = |packet: &Departure<usize>| {
            let took = self.delay(packet) as f64 + nanos(packet.len.into(), link_bits as f64);
            (
                packet.class,
                took - nanos(found[packet.handle], bits[packet.class.index()]),
            )
        };
        self.sent.iter().map(lag).collect()
    }
}

pub fn nanos(bytes: u64, bits_per_second: f64) -> f64 {
    bytes as f64 * 8e9 / bits_per_second
}

/// Bursts for random classes, which offer about 1.2 times the link's rate.
pub fn bursts(seed: u64, classes: &[ClassId], link_bits: u64, largest: u32) -> Vec<Arrival> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let (mut arrivals, mut at) = (Vec::new(), 0);
    while arrivals.len() < 1500 {
        let class = *rng.choice(classes).unwrap();
        let (longest, sizes) = (*rng.choice(&[1, 3, 40]).unwrap(), rng.u8(0..3));
        let mut bytes = 0;
        for _ in 0..rng.u32(1..=longest) {
            let len = [largest, rng.u32(1..=largest), rng.u32(1..=100)][usize::from(sizes)];
            arrivals.push(Arrival { at, class, len });
            bytes += u64::from(len);
        }
        at += (nanos(bytes, link_bits as f64) * rng.f64().powi(3) * 3.3) as u64;
    }
    arrivals
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual / expected - 1.0).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}
