//! What becomes of clients' packets.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Instant;

use fairwire_client::{Cause, Closed, FrameError, Frames, SendError};

use super::*;
use crate::link::udp;

fn numbered(number: u32) -> Vec<u8> {
    [
        udp(1, 60 + number as usize % 1400),
        number.to_be_bytes().to_vec(),
    ]
    .concat()
}

fn send(client: &mut Frames, frame: &[u8]) {
    while let Err(error) = client.send(frame) {
        assert_eq!(error, FrameError::Full);
        let start = Instant::now();
        client.wait(LOST).unwrap();
        assert!(start.elapsed() < LOST);
    }
}

#[test]
fn frames_leave_whole_and_in_order_in_the_client_s_class_whatever_they_match() {
    let daemon = Daemon::start(CLASSES);
    let ways = [
        fairwire_client::Direction::Down,
        fairwire_client::Direction::Up,
    ];
    for (way, direction) in ways.into_iter().zip(Direction::BOTH) {
        let options = daemon.options("backup").direction(way).capacity(64);
        let mut client = Frames::connect(&options).unwrap();
        let mut frames = Vec::from_iter((0..3000).map(numbered));
        frames.iter().for_each(|frame| send(&mut client, frame));

        let arp = [&[0xff; 12][..], &[8, 6], &[0; 46]].concat();
        eventually("there is room", || client.buffer().is_ok());
        client.buffer().unwrap()[..60].copy_from_slice(&arp);
        client.send_buffer(60).unwrap();
        frames.push(arp);
        for len in [0, 13, 1523] {
            assert_eq!(client.send(&vec![0; len]), Err(FrameError::Length(len)));
        }
        drop(client);

        assert!(receive(&daemon.ends[direction as usize], &daemon.pool, frames.len()) == frames);
        let counters = daemon.counters(direction, "backup");
        let bytes = frames.iter().map(|frame| frame.len() as u64 + 24).sum();
        assert_eq!(
            (counters.packets, counters.bytes, counters.drops),
            (3001, bytes, 0)
        );
    }
    daemon.await_empty();
}

#[test]
fn grants_are_charged_and_accounted_for_after_pauses_of_any_length() {
    for wait in ["adaptive", "block", "metronome"] {
        let link = format!("{FAST}\nwait = '{wait}'");
        let daemon = Daemon::start_in(TempDir::new().unwrap(), &link, CLASSES);
        let mut client = Grants::connect(&daemon.options("office")).unwrap();
        let mut rng = fastrand::Rng::with_seed(0);
        for _ in 0..200 {
            // Around the time after which a client is parked.
            thread::sleep(Duration::from_micros(rng.u64(..3000)));
            assert_eq!(ask(&mut client, 1000).unwrap().len, 1024);
        }
        assert_eq!(client.max_len(), 9216);
        assert_eq!(ask(&mut client, 9217).unwrap_err().cause, Cause::Invalid);

        let (account, _) = daemon.shaper.queues(Direction::Up).unwrap();
        assert_eq!(
            (account.entered, account.sent, account.dropped),
            (201, 200, 1)
        );
        let counters = daemon.counters(Direction::Up, "office/default");
        assert_eq!(
            (counters.packets, counters.bytes, counters.drops),
            (200, 200 * 1024, 1)
        );
    }
}

#[test]
fn a_frame_that_finds_no_buffer_is_counted_as_dropped() {
    let daemon = Daemon::start(CLASSES);
    let mut client = Frames::connect(&daemon.options("backup")).unwrap();
    let mut cache = daemon.pool.cache();
    let hoard = Vec::from_iter(std::iter::from_fn(|| cache.alloc(1000)));
    (0..1000).for_each(|_| send(&mut client, &udp(1, 1000)));
    let account = || daemon.shaper.queues(Direction::Up).unwrap().0;
    eventually("every frame is accounted for", || {
        let account = account();
        (account.entered, account.sent + account.dropped) == (1000, 1000)
    });
    let (lost, counters) = (account().dropped, daemon.counters(Direction::Up, "backup"));
    assert!(lost > 0);
    assert_eq!(
        (counters.causes, counters.dropped_bytes),
        ([0, 0, lost, 0], lost * 1024)
    );
    drop(hoard);
    assert_eq!(client.send(&udp(1, 1000)).map(|it| it.accepted), Ok(1));
}

#[test]
fn a_standing_queue_of_a_client_s_frames_is_marked() {
    let daemon = Daemon::start_in(TempDir::new().unwrap(), "rate = '10mbit'", "");
    let mut client = Frames::connect(&daemon.options("default")).unwrap();
    let datagram =
        fairwire_packet::build::Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into());
    let frame = datagram.ecn(2).len(1400).build();
    eventually("a frame is marked", || {
        while client.send(&frame).is_ok() {}
        let frames = receive(&daemon.ends[1], &daemon.pool, 0);
        frames.iter().any(|frame| frame[15] & 3 == 3)
    });
}

#[test]
fn a_thousand_clients_are_served_and_then_cost_nothing() {
    let daemon = Daemon::start("");
    let connect = |_| Grants::connect(&daemon.options("default").capacity(16)).unwrap();
    let mut clients = Vec::from_iter((0..1000).map(connect));
    for client in &mut clients {
        client.send(Request::new(0, 100).unwrap()).unwrap();
    }
    for client in &mut clients {
        client.wait(LOST).unwrap();
        assert_eq!(client.receive(9, |reply| assert!(reply.is_ok())), Ok(1));
    }
    eventually("the relays block", || {
        let before = daemon.shaper.cpu_times();
        thread::sleep(Duration::from_millis(20));
        daemon.shaper.cpu_times() == before
    });
    drop(clients);
    daemon.await_empty();
}

#[test]
fn stopping_closes_the_clients_and_sends_what_they_had_handed_over() {
    let daemon = Daemon::start_in(
        TempDir::new().unwrap(),
        "rate = '20mbit'\nqueue = 'fifo'",
        "",
    );
    let options = daemon.options("default").capacity(64);
    let (mut frames, mut grants) = (
        Frames::connect(&options).unwrap(),
        Grants::connect(&options).unwrap(),
    );
    (0..300).for_each(|_| send(&mut frames, &udp(1, 1000)));
    let socket = daemon.socket();
    daemon.shaper.stop(|| true).unwrap();
    assert_eq!(receive(&daemon.ends[1], &daemon.pool, 0).len(), 300);
    assert_eq!(frames.send(&udp(1, 100)), Err(FrameError::Closed));
    assert_eq!(
        grants.send(Request::new(0, 100).unwrap()),
        Err(SendError::Closed)
    );
    assert_eq!(
        (grants.wait(LOST), grants.receive(1, drop)),
        (Err(Closed), Err(Closed))
    );
    assert!(!socket.exists());
    assert!(matches!(
        grants.reconnect(),
        Err(ConnectError::Unreachable { .. })
    ));

    let _daemon = Daemon::start_in(daemon.directory, FAST, "");
    grants.reconnect().unwrap();
    assert!(ask(&mut grants, 100).is_ok());
}

#[test]
fn clients_keep_their_classes_and_lose_no_frame_while_reloads_renumber_them() {
    let link = "rate = '200mbit'\nqueue = 'fifo'";
    let mut daemon = Daemon::start_in(TempDir::new().unwrap(), link, CLASSES);
    let options = daemon.options("backup").capacity(64);
    let is_done = AtomicBool::new(false);
    let (frames, grants) = thread::scope(|scope| {
        let frames = scope.spawn(|| {
            let mut client = Frames::connect(&options).unwrap();
            (0..10_000).for_each(|number| send(&mut client, &numbered(number)));
            is_done.store(true, Relaxed);
            10_000
        });
        let grants = scope.spawn(|| {
            let mut newcomers = 0;
            // Fewer than a user may have, however late their seats are freed.
            while newcomers < 1000 && !is_done.load(Relaxed) {
                ask(&mut Grants::connect(&options).unwrap(), 100).unwrap();
                newcomers += 1;
            }
            newcomers
        });
        for round in (0..).take_while(|_| !frames.is_finished()) {
            let others = (0..round % 4).map(|index| format!("[[class]]\nname = 'c{index}'\n"));
            let rest = others.collect::<String>() + CLASSES;
            daemon
                .reload(config(&daemon.directory, link, &rest))
                .unwrap();
            thread::sleep(Duration::from_millis(5));
        }
        is_done.store(true, Relaxed);
        (frames.join().unwrap(), grants.join().unwrap())
    });
    let arrived = receive(&daemon.ends[1], &daemon.pool, frames);
    assert!(arrived.into_iter().eq((0..10_000).map(numbered)));
    daemon.await_empty();
    assert_eq!(
        daemon.counters(Direction::Up, "backup").packets,
        (frames + grants) as u64
    );
}
