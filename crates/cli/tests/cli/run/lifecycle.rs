//! Signals, and interfaces that come and go.

use fairwire_testbed::{Signal, has_programs};

use super::rig::{BACK_ENDS, Rig, numbered, total};

#[test]
fn stopping_drains_the_queues_and_restores_the_interfaces() {
    let Some(rig) = Rig::new("").filter(|_| has_programs(&["ethtool"])) else {
        return;
    };
    let state =
        || ["ip -d link", "ethtool -k wan0", "ethtool -k lan0"].map(|it| rig.middle.run(it));
    let before = state();
    for (io, signal) in BACK_ENDS.into_iter().zip([Signal::INT, Signal::TERM]) {
        let daemon = rig.start(io, "rate = '2mbit'\nqueue = 'fifo'");
        assert_ne!(state(), before);
        let [mut left, mut right] = rig.taps();
        let backlog = numbered(9, 100, 1_000);
        left.send(&backlog);
        let summary = daemon.stop(signal);
        assert!(right.receive(backlog.len()) == backlog);
        assert_eq!(
            [total(&summary, "bytes"), total(&summary, "drops")],
            [100 * 1_024, 0]
        );
        assert_eq!(state(), before);
    }
}

#[test]
fn a_second_signal_cuts_the_drain_short() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start("af-packet", "rate = '100kbit'\nqueue = 'fifo'");
    rig.taps()[0].send(&numbered(9, 50, 1_000));
    daemon.process.signal(Signal::INT).unwrap();
    daemon.await_log("draining");
    let summary = daemon.stop(Signal::INT);
    assert!(total(&summary, "drops") > 0);
    assert_eq!(total(&summary, "packets") + total(&summary, "drops"), 50);
}

#[test]
fn a_killed_daemon_can_be_started_again() {
    let Some(rig) = Rig::new("") else { return };
    let before = rig.middle.run("ip -d link");
    for io in BACK_ENDS {
        drop(rig.start(io, "rate = '1gbit'"));
        let daemon = rig.start(io, "rate = '1gbit'");
        assert_crosses(&rig);
        daemon.stop(Signal::TERM);
        assert_eq!(rig.middle.run("ip -d link"), before);
    }
}

fn assert_crosses(rig: &Rig) {
    let (mut taps, frames) = (rig.taps(), numbered(7, 10, 100));
    for (from, to) in [(0, 1), (1, 0)] {
        taps[from].send(&frames);
        let mut arrived = Vec::new();
        while !arrived.ends_with(&frames) {
            arrived.extend(taps[to].receive(1));
        }
    }
}

#[test]
fn a_link_that_goes_down_and_comes_back_is_survived() {
    for io in BACK_ENDS {
        // The daemon's own interface, and then the far end of its cable.
        for own in [true, false] {
            let Some(rig) = Rig::new("") else { return };
            let daemon = rig.start(io, "rate = '1gbit'");
            let (host, name, warning) = match own {
                true => (&rig.middle, "lan0", "lan0 is down"),
                false => (&rig.right, "eth0", "lan0 has no link"),
            };
            host.run(&format!("ip link set {name} down"));
            rig.taps()[0].send(&numbered(9, 3_000, 100));
            daemon.await_log(warning);
            if own {
                daemon.await_log("frames could not leave");
            }
            host.run(&format!("ip link set {name} up"));
            daemon.await_log("lan0 is up");
            assert_crosses(&rig);
            daemon.stop(Signal::TERM);
        }
    }
}

#[test]
fn an_interface_that_starts_down_is_waited_for() {
    for io in BACK_ENDS {
        let Some(rig) = Rig::new("") else { return };
        rig.middle.run("ip link set wan0 down");
        let daemon = rig.start(io, "rate = '1gbit'");
        daemon.await_log("ip link set wan0 up");
        rig.middle.run("ip link set wan0 up");
        daemon.await_log("wan0 is up");
        assert_crosses(&rig);
    }
}

#[test]
fn a_removed_interface_ends_the_run() {
    for io in BACK_ENDS {
        let Some(rig) = Rig::new("") else { return };
        let mut daemon = rig.start(io, "rate = '1gbit'");
        rig.middle.run("ip link delete lan0");
        assert_eq!(daemon.await_exit().code(), Some(1));
        assert!(
            daemon.log().contains("lan0 was removed"),
            "{}",
            daemon.log()
        );
    }
}
