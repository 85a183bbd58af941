//! Frames with any virtio header through a whole lane, which must account for each.
//!
//! A lane takes long to make, so one serves every input. It is drained after each.
#![no_main]

use std::cell::RefCell;

use fairwire_buffer::Offload;
use fairwire_config::{Config, Direction};
use fairwire_daemon::Simulation;
use fairwire_fuzz::records;
use fairwire_sched::{Limits, Nanos};

/// Long enough for the queues to empty.
const PAUSE_NANOS: u64 = 100 * 1_000_000_000;

thread_local! {
    static LANE: RefCell<(Simulation<()>, u64)> = (lane(), 0).into();
}

/// Its pool is so small that an input can fill it.
fn lane() -> Simulation<()> {
    let config = Config::parse(include_str!("../seeds/config/rules.toml")).unwrap();
    let mut policy = config.policy(Direction::Down).clone();
    policy.tree.limits = Limits {
        packets: 64,
        bytes: 1 << 16,
    };
    Simulation::new(&policy, ()).unwrap()
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    LANE.with_borrow_mut(|(lane, now)| {
        let mut offered = lane.outlet().account().entered;
        for ([gap, header @ ..], bytes) in records::<{ 1 + Offload::VIRTIO_LEN }>(input) {
            // A buffer that leaked would show here, sooner or later.
            let mut frame = lane.cache().copy(bytes).unwrap();
            frame.set_offload(Offload::from_virtio(&header));
            *now += u64::from(gap).pow(4);
            lane.offer(Nanos(*now), frame);
            offered += 1;
        }
        *now += PAUSE_NANOS;
        lane.run_until(Nanos(*now));
        let account = lane.outlet().account();
        assert_eq!(
            (account.entered, account.queued),
            (account.sent + account.dropped, 0)
        );
        assert!(account.entered >= offered);
    });
});
