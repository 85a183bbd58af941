//! Rates that other shapers get wrong.

use fairwire_buffer::{MAX_FRAME, Pool};
use fairwire_config::{Config, Direction};
use fairwire_daemon::lane::{self, Intake, Outlet};
use fairwire_packet::FlowHasher;
use fairwire_sched::Nanos;

use crate::link::*;

/// Class `a` held to `rate` in both ways: by the link, and by its own maximum.
fn limited_to(rate: u64, link: &str) -> [String; 2] {
    let config =
        |rate, max: &str| format!("[link]\nrate = '{rate}bit'\n{link}\n{}", class("a", 1, max));
    [
        config(rate, ""),
        config(rate * 4, &format!("max = '{rate}bit'")),
    ]
}

pub fn lane(config: &str) -> (Outlet, Pool) {
    let config = Config::parse(config).unwrap();
    let policy = config.policy(Direction::Down);
    let pool = Pool::new(lane::capacity(policy.tree.limits, 4)).unwrap();
    let outlet = Outlet::new(policy, &pool, FlowHasher::new(1)).unwrap();
    (outlet, pool)
}

pub fn accept(intake: &mut Intake, now: u64, bytes: &[u8], copies: usize) {
    let copy = |_| intake.cache().copy(bytes).unwrap();
    let mut frames = (0..copies).map(copy).collect();
    intake.accept(Nanos(now), &mut frames);
}

#[test]
fn an_idle_class_starts_without_a_hidden_burst() {
    for config in limited_to(10_000_000, "") {
        let mut link = Link::new(&config);
        link.offer(0, &udp(1, 1514));
        link.flood(&[udp(1, 1514)], 40e6, 60 * SECOND..62 * SECOND);
        let first_second = link.sent()[1..].iter().filter(|sent| sent.at < 61 * SECOND);
        let bytes: u32 = first_second.map(|sent| sent.charged).sum();
        assert_near(f64::from(bytes) * 8.0, 10e6, 0.05);
    }
}

#[test]
fn a_burst_on_a_slow_link_is_paced() {
    for config in limited_to(500_000, "overhead = 'none'") {
        let mut link = Link::new(&format!("{config}queue = 'fifo'"));
        (0..20).for_each(|_| link.offer(SECOND, &udp(1, 1500)));
        let sent = link.sent();
        assert_eq!(sent.len(), 20);
        // The last frame starts to leave one frame's time, 24 ms, before the end.
        let lasted = sent[19].at - SECOND + 24 * MILLISECOND;
        assert_near(lasted as f64, 0.48e9, 0.05);

        let mut link = Link::new(&config);
        (0..20).for_each(|_| link.offer(SECOND, &udp(1, 1500)));
        assert_near(link.rate("a", 0..u64::MAX), 500e3, 0.05);
    }
}

#[test]
fn late_wake_ups_lose_no_rate_and_the_catch_up_is_bounded() {
    for config in limited_to(100_000_000, "") {
        let (mut outlet, _pool) = lane(&format!("{config}queue = 'fifo'"));
        let mut intake = outlet.intake().unwrap();
        let mut wake = |outlet: &mut Outlet, now| {
            accept(&mut intake, now, &udp(1, 1514), 900 - outlet.queued());
            let released = outlet.scan_with(Nanos(now), &mut intake, usize::MAX);
            outlet.take(&mut Vec::new());
            released
        };
        let mut now = 0;
        wake(&mut outlet, now);
        while now < 2 * SECOND {
            now = outlet.next_departure().unwrap().0 + MILLISECOND;
            // A millisecond is 8.1 frames.
            assert!(wake(&mut outlet, now) <= 10);
        }
        assert_near(outlet.totals().bytes as f64 * 8e9 / now as f64, 100e6, 0.01);
        assert_eq!(outlet.totals().drops, 0);

        let after_a_stall = wake(&mut outlet, now + 60 * SECOND);
        assert!(after_a_stall < 890, "{after_a_stall} frames left at once");
    }
}

fn assert_met(rate: u64, len: usize) {
    for config in limited_to(rate, "") {
        let mut link = Link::new(&config);
        // A class may run 256 ns ahead of its maximum, so the run must be much longer.
        let end = (20_000 * (len as u64 + 24) * 8 * SECOND / rate).max(MILLISECOND / 2);
        link.flood(&[udp(1, len)], rate as f64 * 1.1, 0..end);
        assert_near(link.rate("a", 0..end), rate as f64, 0.001);
    }
}

#[test]
fn every_rate_from_64_kbit_to_10_gbit_is_met() {
    for rate in [64, 777, 1000, 33_333, 100_000, 941_000, 10_000_000] {
        assert_met(rate * 1000, 1514);
    }
}

#[test]
fn the_shortest_frames_meet_100_and_400_gbit() {
    assert_met(100_000_000_000, 60);
    assert_met(400_000_000_000, 60);
}

#[test]
fn minimums_that_exceed_their_parent_shrink_in_proportion() {
    let mut link = Link::new(&format!(
        "[link]\nrate = '1gbit'\n[[class]]\nname = 'site'\nmax = '30mbit'\n{}{}",
        class("a", 1, "parent = 'site'\nmin = '40mbit'"),
        class("b", 2, "parent = 'site'\nmin = '20mbit'\nweight = 100"),
    ));
    link.flood(&[udp(1, 1514), udp(2, 1514)], 50e6, 0..3 * SECOND);
    let rates = ["a", "b"].map(|class| link.rate(class, 0..3 * SECOND));
    assert_near(rates[0], 20e6, 0.005);
    assert_near(rates[1], 10e6, 0.005);
    assert_near(rates[0] + rates[1], 30e6, 0.001);

    let mut warnings = link.config.warnings.iter().map(ToString::to_string);
    assert!(warnings.any(|warning| warning.contains("site") && warning.contains("minimum")));
}

#[test]
fn a_class_has_one_limit_however_many_queues_feed_it() {
    let (mut outlet, _pool) = lane(&limited_to(20_000_000, "")[1]);
    let mut intakes: Vec<Intake> = (0..4).map(|_| outlet.intake().unwrap()).collect();
    // Each intake alone brings more than the limit.
    for now in (0..4000).map(|step| step * MILLISECOND / 2) {
        for (queue, intake) in intakes.iter_mut().enumerate() {
            let frame = udp_to(&format!("10.0.0.{queue}:1")).len(1514).build();
            accept(intake, now, &frame, 1);
            assert!(intake.post());
        }
        outlet.scan(Nanos(now), usize::MAX);
        outlet.take(&mut Vec::new());
    }
    assert_near(outlet.totals().bytes as f64 * 8.0 / 2.0, 20e6, 0.005);
}

#[test]
fn short_frames_are_charged_the_links_minimum() {
    for (len, charged) in [(1, 84), (42, 84), (60, 84), (61, 85)] {
        let mut link = Link::new("[link]\nrate = '1mbit'");
        (0..2).for_each(|_| link.offer(0, &udp(1, 100)[..len]));
        let sent = link.sent();
        assert_eq!((sent[0].charged, sent[0].bytes.len()), (charged, len));
        assert_eq!(sent[1].at, u64::from(charged) * 8000);
    }
}

#[test]
fn an_offloaded_frame_on_a_slow_link_is_charged_and_sent_by_the_segment() {
    let mut link = Link::new("[link]\nrate = '10mbit'");
    let payload = noise(64_000);
    let (frame, offload) = merged_tcp(&payload);
    link.offer_offloaded(0, &frame, offload);
    link.offer(5 * MILLISECOND, &udp(2, 100));

    let is_light = |sent: &&Sent| sent.arrival > 0;
    let (light, pieces): (Vec<&Sent>, Vec<&Sent>) = link.sent().iter().partition(is_light);
    let segment_time = 1538 * 800;
    assert!(light[0].at - light[0].arrival <= segment_time);
    assert_eq!(pieces.len(), 44);
    let charged: u32 = pieces.iter().map(|piece| piece.charged).sum();
    assert_eq!(charged as usize, 64_000 + 44 * (TCP_HEADERS + 24));
    let carried = pieces.iter().flat_map(|piece| &piece.bytes[TCP_HEADERS..]);
    assert!(carried.eq(&payload));
    for piece in pieces {
        assert_eq!(piece.offload.segmentation, None);
        assert_eq!(piece.offload.checksum, offload.checksum);
    }
}

#[test]
fn a_frame_merged_past_64_kb_is_never_truncated() {
    let payload = noise(MAX_FRAME - TCP_HEADERS);
    let (frame, offload) = merged_tcp(&payload);
    for (rate, stays_whole) in [("100gbit", true), ("10gbit", false), ("1gbit", false)] {
        let mut link = Link::new(&format!("[link]\nrate = '{rate}'"));
        link.offer_offloaded(0, &frame, offload);
        let sent = link.sent();
        assert_eq!(sent[0].bytes == frame, stays_whole);
        let carried = sent.iter().flat_map(|piece| &piece.bytes[TCP_HEADERS..]);
        assert!(carried.eq(&payload));
        let charged: u32 = sent.iter().map(|piece| piece.charged).sum();
        assert_eq!(charged as usize, payload.len() + 360 * (TCP_HEADERS + 24));
    }
}

#[test]
fn extreme_weights_and_lengths_neither_stall_nor_starve() {
    for algorithm in ["qfq+", "qfq", "wf2q+", "drr"] {
        // Frames too short to have a port go to `default`.
        for (named, default) in [(1, 1_000_000), (1_000_000, 1)] {
            let mut link = Link::new(&format!(
                "[link]\nrate = '10gbit'\noverhead = 'none'\nalgorithm = '{algorithm}'\n\
                 [[class]]\nname = 'default'\nweight = {default}\nqueue = 'fifo'\n{}",
                class("a", 1, &format!("weight = {named}\nqueue = 'fifo'")),
            ));
            let lengths = [1, 2, 64, 1500, 9000, 65_536, MAX_FRAME];
            for len in lengths.into_iter().cycle().take(28) {
                link.offer(0, &udp(2, len.max(64))[..len]);
                link.offer(0, &udp(1, len.max(64)));
            }
            assert_eq!(link.counters("a").packets, 28);
            assert_eq!(link.counters("default").packets, 28);
            let mut busy = 0.0;
            for sent in link.sent() {
                assert!((sent.at as f64 - busy).abs() <= 1.0, "{algorithm} idled");
                busy += f64::from(sent.charged) * 0.8;
            }
        }
    }
}

#[test]
fn a_millionth_of_the_link_still_comes_beside_a_class_that_is_never_empty() {
    for algorithm in ["qfq+", "qfq", "wf2q+", "drr"] {
        let (mut outlet, _pool) = lane(&format!(
            "[link]\nrate = '10gbit'\noverhead = 'none'\nqueue = 'fifo'\n\
             algorithm = '{algorithm}'\n{}",
            class("heavy", 1, "weight = 1000000"),
        ));
        let mut intake = outlet.intake().unwrap();
        accept(&mut intake, 0, &udp(1, MAX_FRAME), 8);
        accept(&mut intake, 0, &[0], 3);
        let (mut now, mut frames, mut light) = (Nanos(0), Vec::new(), 0);
        while light < 3 {
            // By then the light class's share is two of the largest frames.
            assert!(outlet.totals().packets < 2_000_000, "{algorithm} starves");
            outlet.scan_with(now, &mut intake, 1);
            outlet.take(&mut frames);
            light += frames.extract_if(.., |frame| frame.len() == 1).count();
            intake.accept(now, &mut frames);
            now = outlet.next_departure().unwrap();
        }
    }
}
