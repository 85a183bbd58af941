//! No simulation exceeds the bounds of its tree.

use std::collections::VecDeque;
use std::fmt::Write;

use fairwire_config::Direction;
use fairwire_sched::ClassId;
use fastrand::Rng;

use crate::link::*;

const ALGORITHMS: [&str; 4] = ["qfq+", "qfq", "wf2q+", "drr"];
const LARGEST: u32 = 1538;

/// A 100 Mbit/s link with up to twelve classes, each for the port that is its number.
fn random_tree(random: &mut Rng) -> (String, u16) {
    let algorithm = ALGORITHMS[random.usize(..4)];
    let mut text = format!("[link]\nrate = '100mbit'\nalgorithm = '{algorithm}'\n");
    text += "queue = 'fifo'\nlimit = 30000\n";
    let classes = random.u16(2..=12);
    let is_flat = random.u8(..4) == 0;
    let parents: Vec<Option<u16>> = (0..classes)
        .map(|index| (index > 0 && !is_flat && random.bool()).then(|| random.u16(..index)))
        .collect();
    for (index, parent) in (0..).zip(&parents) {
        let weight = [1, 1, 2, 5, 30][random.usize(..5)];
        writeln!(text, "[[class]]\nname = 'c{index}'\nweight = {weight}").unwrap();
        if let Some(parent) = parent {
            writeln!(text, "parent = 'c{parent}'").unwrap();
        }
        if parents.contains(&Some(index)) {
            writeln!(text, "algorithm = '{}'", ALGORITHMS[random.usize(..4)]).unwrap();
        } else {
            writeln!(text, "match = [{{ dst_port = {} }}]", index + 1).unwrap();
        }
        for (key, values) in [("min", 1..20), ("max", 20..80), ("priority", 2..6)] {
            if !is_flat && random.u8(..4) == 0 {
                let unit = if key == "priority" { "" } else { "mbit" };
                let value = format!("{}{unit}", random.u8(values));
                let quote = if unit.is_empty() { "" } else { "'" };
                writeln!(text, "{key} = {quote}{value}{quote}").unwrap();
            }
        }
    }
    (text, classes)
}

/// Bursts of every size, in every class and of control traffic, at one and a half times the link.
fn offer_bursts(link: &mut Link, classes: u16, random: &mut Rng) {
    let mut now = 0;
    while now < SECOND / 4 {
        let port = random.u16(..=classes + 1);
        let len = [60, 1514, random.usize(60..1515)][random.usize(..3)];
        let mut frame = udp(port, len);
        if port == 0 {
            frame[12..14].copy_from_slice(&[0x08, 0x06]);
        }
        let burst = 1 << random.u32(..7);
        (0..burst).for_each(|_| link.offer(now, &frame));
        now += random.u64(..=burst * (len as u64 + 24) * 107);
    }
}

#[test]
fn a_class_sends_what_it_holds_within_its_guaranteed_rate_and_lag() {
    let mut closest: f64 = 0.0;
    for seed in 0..200 {
        let mut random = Rng::with_seed(seed);
        let (text, classes) = random_tree(&mut random);
        let mut link = Link::new(&text);
        offer_bursts(&mut link, classes, &mut random);
        let policy = link.config.policy(Direction::Down).clone();
        let bounds = policy.tree.bounds(LARGEST);
        for leaf in policy.leaves() {
            let bound = bounds[leaf.index()];
            let Some(lag) = bound.lag else { continue };
            let worst = worst_lag(link.sent(), leaf, bound.rate as f64);
            let name = link.config.names.get(leaf);
            assert!(
                worst <= lag.0 as f64 + 1.0,
                "seed {seed}: {name} lags {worst} ns, past {bound:?}, in\n{text}"
            );
            closest = closest.max(worst / lag.0 as f64);
        }
    }
    assert!(closest > 0.5, "the traffic strains no bound: {closest}");
}

/// The most by which a frame ends later than the class's backlog at its arrival takes at `rate`.
fn worst_lag(sent: &[Sent], class: ClassId, rate: f64) -> f64 {
    let end = |sent: &Sent| sent.at + u64::from(sent.charged) * 80;
    let (mut held, mut bytes, mut worst) = (VecDeque::<&Sent>::new(), 0, 0.0_f64);
    for frame in sent.iter().filter(|sent| sent.class == class) {
        while let Some(gone) = held.pop_front_if(|ahead| end(ahead) <= frame.arrival) {
            bytes -= gone.charged;
        }
        held.push_back(frame);
        bytes += frame.charged;
        worst = worst.max((end(frame) - frame.arrival) as f64 - f64::from(bytes) * 8e9 / rate);
    }
    worst
}
