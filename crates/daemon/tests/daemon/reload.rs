//! A lane whose configuration changes while it has a backlog.

use fairwire_buffer::Pool;
use fairwire_config::{Config, Direction};
use fairwire_daemon::Simulation;
use fairwire_daemon::lane::{self, Credits, Delays, Handover, Lineage, Outlet};
use fairwire_packet::FlowHasher;
use fairwire_sched::Nanos;

use crate::link::*;
use crate::rates::{accept, lane};

const FLOWS: u16 = 12;

/// A frame of 1,000 bytes as charged, that ends in its flow's port and its number in the flow.
fn numbered(port: u16, number: u32) -> Vec<u8> {
    let tail = [&port.to_be_bytes()[..], &number.to_be_bytes()].concat();
    [udp(port, 970), tail].concat()
}

fn numbers(frame: &[u8]) -> (u16, u32) {
    let [high, low, number @ ..] = *frame.last_chunk::<6>().unwrap();
    (u16::from_be_bytes([high, low]), u32::from_be_bytes(number))
}

/// Some of six classes, in any order and nesting, with the flows dealt among them anew.
fn any_config(random: &mut fastrand::Rng, queues: &[&str]) -> Config {
    let algorithm = random
        .choice(["qfq+", "qfq", "wf2q+", "drr", "fifo"])
        .unwrap();
    let mut text = format!(
        "[link]\nrate = '100mbit'\nalgorithm = '{algorithm}'\n{}\n",
        queues[0]
    );
    let mut names = ["a", "b", "c", "d", "e", "f"];
    random.shuffle(&mut names);
    for (index, name) in names.iter().enumerate().take(random.usize(..=6)) {
        let (first, queue) = (random.u16(..FLOWS), random.choice(queues).unwrap());
        let (min, max) = (random.u32(..5), random.u32(5..60));
        text += &format!(
            "[[class]]\nname = '{name}'\nmin = '{min}mbit'\nmax = '{max}mbit'\n{queue}
            match = [{{ dst_port = '{first}-{}' }}]\n",
            first + 3
        );
        if index > 0 && random.bool() {
            text += &format!("parent = '{}'\n", names[random.usize(..index)]);
        }
    }
    Config::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

/// Returns how many frames were dropped.
fn reload_under_load(seed: u64, reloads: usize, queues: &[&str]) -> u64 {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut config = any_config(&mut random, queues);
    let policy = config.policy(Direction::Down);
    let pool = Pool::new(lane::capacity(policy.tree.limits, 3)).unwrap();
    let mut outlet = Outlet::new(policy, &pool, FlowHasher::new(seed)).unwrap();
    let mut intakes = [(); 3].map(|()| outlet.intake().unwrap());
    let (mut offered, mut expected) = ([0; FLOWS as usize], [0; FLOWS as usize]);
    let (mut now, mut frames, mut sent, mut deepest) = (0, Vec::new(), 0, 0);

    // One intake receives a few frames of its own flows, and then posts or scans.
    let mut step = |outlet: &mut Outlet, random: &mut fastrand::Rng, most: u32| {
        now += random.u64(..400_000);
        let index = random.usize(..intakes.len());
        let intake = &mut intakes[index];
        for _ in 0..random.u32(..=most) {
            let flow = index + 3 * random.usize(..4);
            let mut frame = (intake.cache().copy(&numbered(flow as u16, offered[flow]))).unwrap();
            frame.set_stamp(now);
            intake.accept(Nanos(now), &mut vec![frame]);
            offered[flow] += 1;
        }
        if random.bool() {
            intake.post();
        } else {
            outlet.scan_with(Nanos(now), intake, 64);
        }
        outlet.take(&mut frames);
        for frame in frames.drain(..) {
            let (flow, number) = numbers(&frame);
            let expected = std::mem::replace(&mut expected[usize::from(flow)], number + 1);
            assert!(number >= expected, "seed {seed}: flow {flow} is reordered");
            sent += 1;
        }
        let account = outlet.account();
        assert_eq!(account.entered, sent + account.dropped + account.queued);
        assert_eq!(account.sent, sent);
        Nanos(now)
    };

    for _ in 0..reloads {
        let most = if outlet.queued() < 1000 { 40 } else { 2 };
        let now = (0..5).map(|_| step(&mut outlet, &mut random, most)).last();
        deepest = deepest.max(outlet.queued());
        let next = any_config(&mut random, queues);
        let lineage = Lineage::new(&config, &next);
        let (foundation, ledger) = (outlet.foundation(), outlet.ledger());
        let handover = Handover::new(&foundation, &ledger, (&lineage, Direction::Down), None);
        outlet.begin_reload(now.unwrap(), handover.unwrap());
        let mut credits: Credits = loop {
            step(&mut outlet, &mut random, 4);
            if let Some(old) = outlet.end_reload() {
                break old.finish(&lineage);
            }
        };
        while !outlet.carry(&mut credits) {}
        config = next;
    }
    let mut idle = 0;
    while idle < 200 {
        step(&mut outlet, &mut random, 0);
        idle = if outlet.queued() == 0 { idle + 1 } else { 0 };
    }

    let (account, totals) = (outlet.account(), outlet.totals());
    assert!(deepest > 500, "a backlog takes several scans to move");
    assert_eq!(account.entered, u64::from(offered.iter().sum::<u32>()));
    assert_eq!((totals.packets, totals.drops), (sent, account.dropped));
    assert_eq!(totals.bytes, 1000 * sent);
    drop((outlet, intakes));
    assert_eq!(pool.in_use(), 0);
    account.dropped
}

const ROOMY: &str = "queue = 'fifo'\nlimit = 30000";

#[test]
fn a_thousand_reloads_under_load_lose_and_reorder_nothing() {
    assert_eq!(reload_under_load(1, 1000, &[ROOMY]), 0);
}

#[test]
fn queues_that_drop_keep_order_and_accounts_across_reloads() {
    let queues = [ROOMY, "queue = 'fifo'\nlimit = 20", "queue = 'fq-codel'"];
    assert!((0..10).all(|seed| reload_under_load(seed, 50, &queues) > 0));
}

#[test]
fn a_deleted_class_drains_whatever_the_queue_that_takes_its_frames() {
    for queue in ["", "queue = 'fifo'\nlimit = 5"] {
        let bare = format!("[link]\nrate = '2mbit'\n{queue}\n");
        let slow = class("slow", 1, "max = '100kbit'\nqueue = 'fifo'\nlimit = 900");
        let mut link = Link::new(&format!("{bare}{slow}"));
        (0..900).for_each(|number| link.offer(1, &numbered(1, number)));
        link.reload(SECOND, &bare);
        let sent = link.sent();
        assert!(sent.iter().map(|it| numbers(&it.bytes).1).eq(0..900));
        assert_near(sent[899].at as f64, 1e9 + 886.0 * 4e6, 0.01);
        assert_eq!(link.outlet().totals().packets, 900);
    }
}

#[test]
fn a_new_rate_holds_for_the_backlog_and_the_link_never_runs_ahead() {
    let config = |max: &str| {
        let only = class("a", 1, &format!("max = '{max}'\n{ROOMY}"));
        format!("[link]\nrate = '80mbit'\n{only}")
    };
    let mut link = Link::new(&config("8mbit"));
    (0..20_000).for_each(|number| link.offer(1, &numbered(1, number)));
    link.reload(SECOND, &config("40mbit"));
    (0..1000).for_each(|n| link.reload(2 * SECOND + n * 33_333, &config("80mbit")));
    assert_near(link.rate("a", SECOND..2 * SECOND), 40e6, 0.001);
    assert!((link.sent().windows(2)).all(|pair| pair[1].at - pair[0].at >= 100_000));
}

#[test]
fn counters_follow_names_when_classes_move_and_go() {
    let head = "[link]\nrate = '1gbit'\n";
    let fifo = "queue = 'fifo'\nlimit = 2";
    let (a, b) = (class("a", 1, fifo), class("b", 2, ""));
    let mut link = Link::new(&format!("{head}{a}{b}"));
    (0..10).for_each(|number| link.offer(1, &numbered(1, number)));
    (0..5).for_each(|number| link.offer(SECOND, &numbered(2, number)));
    let before = link.counters("a");
    assert_eq!((before.packets, before.causes), (3, [0, 7, 0, 0]));

    link.reload(2 * SECOND, &format!("{head}{}{a}", class("c", 2, "")));
    assert_eq!(link.counters("a"), before);
    link.offer(3 * SECOND, &numbered(1, 0));
    link.offer(3 * SECOND, &numbered(2, 0));
    assert_eq!(["a", "c"].map(|it| link.counters(it).packets), [4, 1]);
    assert_eq!(link.outlet().totals().packets, 10);
}

#[test]
fn delays_are_near_the_truth_whether_sampled_or_not() {
    // The frames are all there at the start, and a queue of them lasts 100 ms.
    for (rate, count) in [("16mbit", 200), ("2gbit", 25_000)] {
        let mut link = Link::new(&format!("[link]\nrate = '{rate}'\n{ROOMY}"));
        for round in 1..3 {
            (0..count).for_each(|n| link.offer(round * SECOND, &numbered(1, n)));
            link.offer(round * SECOND + SECOND / 2, &numbered(1, 0));
        }
        let (ledger, class) = (link.outlet().ledger(), link.id("default"));
        let delays = Delays::read(&ledger.delays()[class.index()], 1.0);
        let [median, high] = delays.percentiles([0.5, 0.99]).unwrap().map(f64::from);
        assert_near(high, 99e3, 0.3);
        // Of many frames, it remembers only the last.
        assert_near(median, if count == 200 { 50e3 } else { 99e3 }, 0.2);
    }
}

#[test]
fn a_discarded_backlog_is_counted_and_holds_nothing_up() {
    let slow = class("a", 1, "min = '100kbit'\nmax = '800kbit'\nqueue = 'fifo'");
    let (mut outlet, _pool) = lane(&format!("[link]\nrate = '8mbit'\n{slow}"));
    let mut intake = outlet.intake().unwrap();
    for now in [SECOND, SECOND + MILLISECOND] {
        accept(&mut intake, now, &numbered(1, 0), 500);
        assert_eq!(outlet.scan_with(Nanos(now), &mut intake, 64), 1);
        accept(&mut intake, now, &numbered(1, 0), 100);
        assert!(intake.post());
        outlet.discard_backlog(Nanos(now));
        assert_eq!((outlet.queued(), outlet.ready().len()), (0, 0));
    }
    assert_eq!(outlet.account().dropped, 1200);
    assert_eq!(outlet.totals().causes, [0, 0, 0, 1198]);
}

#[test]
fn queued_fragments_keep_the_class_of_a_first_that_has_left() {
    let text = "[link]\nrate = '1mbit'\n[[class]]\nname = 'a'\nmatch = [{ dst_port = 7 }]";
    let config = Config::parse(text).unwrap();
    let mut simulation = Simulation::new(config.policy(Direction::Down), ()).unwrap();
    for offset in 0..10 {
        const MORE: u16 = 0x2000;
        let mut bytes = udp(7, 1000);
        bytes[20..22].copy_from_slice(&(MORE | (offset * 128)).to_be_bytes());
        bytes[34..]
            .iter_mut()
            .for_each(|it| *it *= u8::from(offset == 0));
        let frame = simulation.cache().copy(&bytes).unwrap();
        simulation.offer(Nanos(0), frame);
    }
    assert_eq!(simulation.outlet().queued(), 9);
    let lineage = Lineage::new(&config, &config);
    simulation.reload(&lineage, Direction::Down).unwrap();
    simulation.drain();
    let class = config.names.find("a").unwrap();
    assert_eq!(simulation.outlet().counters(class).packets, 10);
}
