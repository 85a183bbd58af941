//! One huge flow among many small ones.

use fairwire_spread::Policy;

use crate::rig::{COST, Rig, options};

const HUGE: u32 = 0;

struct Fate {
    /// The longest that a packet of a small flow was outstanding, in nanoseconds.
    worst_wait: u64,
    small_shed: usize,
    huge_served: usize,
}

/// For 100 ms the huge flow brings twice what the one worker can do, and the small ones a fifth.
fn overload(policy: Policy) -> Fate {
    let mut rig = Rig::new(options(policy, 1)).warmed();
    let (mut worst_wait, mut small_shed, mut huge_served) = (0, 0, 0);
    let mut small = (1..1000).cycle();
    let mut next = rig.now();
    let end = next + 100_000_000;
    while next < end || rig.dispatcher.outstanding() > 0 {
        while next <= rig.now() && next < end {
            rig.send([HUGE; 10]);
            small_shed += 1 - rig.send(small.next());
            next += 5 * COST;
        }
        rig.step(0);
        let now = rig.now();
        rig.dispatcher.collect(|(packet, _)| match packet.flow {
            HUGE => huge_served += usize::from(now <= end),
            _ => worst_wait = worst_wait.max(now - packet.sent),
        });
    }
    Fate {
        worst_wait,
        small_shed,
        huge_served,
    }
}

#[test]
fn small_flows_are_neither_kept_waiting_nor_shed() {
    let fate = overload(Policy::BoundedBundle);
    assert!(fate.worst_wait < 250_000, "{} ns", fate.worst_wait);
    assert_eq!(fate.small_shed, 0);
    // The worker has time for 20,000 packets, of which the small flows need 4,000.
    assert!(fate.huge_served > 15_900, "{}", fate.huge_served);
}

#[test]
fn the_same_load_starves_them_under_the_policies_of_the_paper() {
    for policy in [
        Policy::DirectHash,
        Policy::PacketHandoff,
        Policy::LastFlowBundle,
    ] {
        let fate = overload(policy);
        assert!(fate.worst_wait > 10_000_000, "{policy}");
        assert!(fate.small_shed > 1000, "{policy}");
    }
}
