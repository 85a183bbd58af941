//! Traffic outlives the daemon: in a bridge on both back ends, and at a host's egress.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use fairwire_testbed::{Signal, eventually};

use super::bridge::{bridged, introduce, station};
use super::rig::{Daemon, Rig, Tap, config, numbered, total};

const SECOND: Duration = Duration::from_secs(1);

/// Ways to shape what goes from the left to the right. The frames of `introduce` count in each.
const MODES: [&str; 3] = ["af-packet", "af-xdp", "egress"];

fn start(rig: &Rig, mode: &str, rate: &str) -> (Daemon, [Tap; 2]) {
    let rest = format!("rate = '{rate}'\nqueue = 'fifo'\nlimit = 10000\nthreads = 4");
    let daemon = rig.start_with(&match mode {
        "egress" => format!("[link]\negress = 'lan0'\n{rest}"),
        io => config(io, &rest),
    });
    let mut taps = rig.taps();
    introduce(&mut taps);
    (daemon, taps)
}

/// As `numbered`, between the stations that were introduced.
fn frames(port: u16, count: u32) -> Vec<Vec<u8>> {
    let mut frames = numbered(port, count, 1_000);
    for frame in &mut frames {
        frame[..12].copy_from_slice([station(1), station(0)].as_flattened());
    }
    frames
}

fn hang(daemon: &Daemon) {
    daemon.process.signal(Signal::STOP).unwrap();
    let threads = format!("/proc/{}/task", daemon.process.0.id());
    eventually("every thread has stopped", || {
        let state = |thread: fs::DirEntry| fs::read_to_string(thread.path().join("status"));
        let mut states = fs::read_dir(&threads).unwrap().flatten().flat_map(state);
        states.all(|state| state.contains("(stopped)"))
    });
}

#[test]
fn traffic_flows_within_a_second_of_a_kill() {
    for mode in MODES {
        let Some(rig) = bridged("") else { return };
        let (mut daemon, [mut left, mut right]) = start(&rig, mode, "100kbit");
        daemon.process.signal(Signal::KILL).unwrap();
        thread::sleep(SECOND);
        // At the daemon's rate, these would take longer than the test waits.
        let sent = frames(1, 200);
        left.send(&sent);
        assert!(right.receive(sent.len()) == sent, "{mode}");
        daemon.await_exit();
        assert!(!rig.middle.run("ip link").contains(": fairwire"));
        let (daemon, _) = start(&rig, mode, "1gbit");
        assert!(total(&daemon.stop(Signal::TERM), "packets") > 0, "{mode}");
    }
}

#[test]
fn traffic_flows_within_a_second_of_a_hang_and_is_shaped_again_without_stale_frames() {
    for mode in MODES {
        let Some(rig) = bridged("") else { return };
        let (daemon, [mut left, mut right]) = start(&rig, mode, "100kbit");
        let (queued, unread) = (frames(1, 200), frames(2, 20));
        left.send(&queued);
        right.receive(1);
        hang(&daemon);
        left.send(&unread);
        thread::sleep(SECOND);
        right.receive(0);

        let unshaped = frames(3, 200);
        left.send(&unshaped);
        assert!(right.receive(unshaped.len()) == unshaped, "{mode}");

        daemon.process.signal(Signal::CONT).unwrap();
        let direction = if mode == "egress" { "up" } else { "down" };
        daemon.await_log(&format!("shaping {direction} has resumed"));
        let shaped = frames(4, 3);
        left.send(&shaped);
        let summary = daemon.stop(Signal::TERM);
        // The daemon may have stopped with a frame in its hand.
        let arrived = right.receive(shaped.len());
        assert!(
            arrived.ends_with(&shaped) && arrived.len() <= 4,
            "{mode}: {}",
            arrived.len()
        );
        let (sent, dropped) = (total(&summary, "packets"), total(&summary, "drops"));
        // Those that found it stopped were its own, unless this test was slow to send them.
        assert!(
            dropped > 100 && (204..=225).contains(&(sent + dropped)),
            "{mode}: {summary:?}"
        );
    }
}

#[test]
fn an_idle_daemon_keeps_the_traffic() {
    for mode in MODES {
        let Some(rig) = bridged("") else { return };
        let (daemon, [mut left, mut right]) = start(&rig, mode, "1gbit");
        thread::sleep(SECOND);
        left.send(&frames(1, 50));
        right.receive(50);
        assert!(total(&daemon.stop(Signal::TERM), "packets") > 50, "{mode}");
    }
}

#[test]
fn stopping_under_load_loses_and_doubles_nothing() {
    for mode in MODES {
        let Some(rig) = bridged("") else { return };
        let (mut daemon, [mut left, mut right]) = start(&rig, mode, "2mbit");
        let (all, has_stopped) = (frames(1, 4_000), AtomicBool::new(false));
        let (sent, mut arrived) = thread::scope(|scope| {
            let sender = scope.spawn(|| {
                let running = all.chunks(1).take_while(|_| !has_stopped.load(Relaxed));
                let send = |frame| {
                    left.send(frame);
                    thread::sleep(Duration::from_micros(500));
                };
                running.map(send).count()
            });
            let mut arrived = right.receive(50);
            daemon.process.signal(Signal::TERM).unwrap();
            // A driver may lose frames when its XDP program goes, which is after the drain.
            if mode == "af-xdp" {
                daemon.await_log("draining");
                arrived.extend(right.receive(50));
                has_stopped.store(true, Relaxed);
            }
            assert!(daemon.await_exit().success());
            has_stopped.store(true, Relaxed);
            (sender.join().unwrap(), arrived)
        });
        arrived.extend(right.receive(sent - arrived.len()));
        // New frames overtook the backlog, so there was one.
        assert!(arrived != all[..sent], "{mode}");
        arrived.sort_by_key(|frame| frame[42..46].to_vec());
        assert!(arrived == all[..sent], "{mode}");
    }
}
