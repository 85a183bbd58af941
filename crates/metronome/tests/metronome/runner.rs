//! The runner on real threads. These tests wait for events and set no bound on how soon they come,
//! beyond a patience that only a lost wake-up exhausts.

use std::io::{ErrorKind, Read, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::net::UnixStream;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use fairwire_metronome::{Polled, Queue, Runner, Settings, Wait, allowed_cpus, clock};
use fairwire_testbed::{skip, take_turn};

const PATIENCE: Duration = Duration::from_secs(20);

fn settings(wait: Wait, threads: usize) -> Settings {
    Settings {
        wait,
        threads: Some(threads),
        ..Settings::default()
    }
}

#[track_caller]
fn wait_until(mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < PATIENCE, "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}

/// A queue whose packets are the bytes of a socket.
struct Bytes {
    socket: UnixStream,
    seen: Vec<u8>,
    last_poll: u64,
    deadline: Option<u64>,
    /// Told the time of the first poll past the deadline.
    alarm: Option<mpsc::Sender<u64>>,
}

fn bytes() -> (UnixStream, Bytes) {
    let (sender, socket) = UnixStream::pair().unwrap();
    socket.set_nonblocking(true).unwrap();
    (
        sender,
        Bytes {
            socket,
            seen: Vec::new(),
            last_poll: 0,
            deadline: None,
            alarm: None,
        },
    )
}

impl Queue for Bytes {
    fn poll(&mut self, now: u64) -> Polled {
        assert!(
            now >= std::mem::replace(&mut self.last_poll, now),
            "time ran backwards"
        );
        if self.deadline.take_if(|deadline| *deadline <= now).is_some() {
            self.alarm.take().unwrap().send(now).unwrap();
        }
        let mut burst = [0; 32];
        let count = match self.socket.read(&mut burst) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => 0,
            read => read.unwrap(),
        };
        self.seen.extend(&burst[..count]);
        Polled::burst(count, burst.len())
    }

    fn deadline(&self) -> Option<u64> {
        self.deadline
    }

    fn capacity(&self) -> Option<usize> {
        Some(4096)
    }

    fn wakers(&self) -> Vec<BorrowedFd<'_>> {
        vec![self.socket.as_fd()]
    }
}

/// A queue that is a closure, and has a small ring but no wake-up.
struct Calls(Box<dyn FnMut() -> Polled + Send>);

fn calls(poll: impl FnMut() -> Polled + Send + 'static) -> Calls {
    Calls(Box::new(poll))
}

impl Queue for Calls {
    fn poll(&mut self, _: u64) -> Polled {
        self.0()
    }

    fn capacity(&self) -> Option<usize> {
        Some(256)
    }
}

#[test]
fn every_queue_stays_in_order_whichever_thread_serves_it() {
    let _turn = take_turn();
    let mut rng = fastrand::Rng::with_seed(7);
    let sent: Vec<_> = (0..50_000).map(|_| rng.u8(..)).collect();
    for (wait, threads) in Wait::ALL
        .into_iter()
        .flat_map(|wait| [(wait, 1), (wait, 2), (wait, 5)])
    {
        let (mut senders, queues): (Vec<_>, Vec<_>) = (0..3).map(|_| bytes()).unzip();
        let runner = Runner::start(queues, &settings(wait, threads)).unwrap();
        for piece in sent.chunks(500) {
            senders
                .iter_mut()
                .for_each(|sender| sender.write_all(piece).unwrap());
            thread::sleep(Duration::from_micros(rng.u64(..200)));
        }
        wait_until(|| {
            runner
                .stats()
                .iter()
                .all(|stats| stats.packets == sent.len() as u64)
        });
        assert!(
            runner.stop().iter().all(|queue| queue.seen == sent),
            "{wait}, {threads} threads"
        );
    }
}

#[test]
fn a_queue_that_never_drains_starves_no_other() {
    let _turn = take_turn();
    for wait in Wait::ALL {
        let queues = vec![
            calls(|| Polled::burst(32, 32)),
            calls(|| Polled::burst(1, 32)),
        ];
        let runner = Runner::start(queues, &settings(wait, 1)).unwrap();
        wait_until(|| runner.stats().iter().all(|stats| stats.turns > 100));
    }
}

#[test]
fn an_idle_runner_takes_no_turns_and_a_stop_wakes_it() {
    let _turn = take_turn();
    for wait in [Wait::Adaptive, Wait::Block] {
        let (mut sender, queue) = bytes();
        let runner = Runner::start(vec![queue], &settings(wait, 3)).unwrap();
        sender.write_all(&[0; 100_000]).unwrap();
        wait_until(|| runner.stats()[0].packets == 100_000);
        wait_until(|| {
            let before = (runner.stats(), runner.cpu_time());
            thread::sleep(Duration::from_millis(50));
            before == (runner.stats(), runner.cpu_time())
        });
        runner.stop();
    }
}

#[test]
fn a_deadline_is_met_with_no_arrival() {
    let _turn = take_turn();
    for wait in Wait::ALL {
        let (_sender, mut queue) = bytes();
        let (alarm, rang) = mpsc::channel();
        (queue.deadline, queue.alarm) = (Some(clock::now() + 20_000_000), Some(alarm));
        let _runner = Runner::start(vec![queue], &settings(wait, 1)).unwrap();
        rang.recv_timeout(PATIENCE).unwrap();
    }
}

#[test]
fn a_wake_up_that_is_stuck_on_does_not_make_it_spin() {
    let _turn = take_turn();
    let (sender, queue) = bytes();
    drop(sender);
    let start = Instant::now();
    let runner = Runner::start(vec![queue], &Settings::default()).unwrap();
    wait_until(|| runner.stats()[0].turns > 500);
    assert!(start.elapsed() > Settings::DEFAULT_LATENCY * 50);
}

#[test]
fn a_backup_stands_in_for_a_late_primary_and_then_gives_way() {
    let _turn = take_turn();
    let [first, second, ..] = allowed_cpus().unwrap()[..] else {
        return skip("it needs two CPUs");
    };
    let (tell, servers) = mpsc::channel();
    let queue = calls(move || {
        let is_primary = allowed_cpus().unwrap() == [first];
        if is_primary {
            // A slack this long makes each of the primary's sleeps end late.
            clock::set_timer_slack(Duration::from_millis(20));
        }
        Polled::burst(tell.send(is_primary).map_or(0, |()| 31), 32)
    });
    let settings = Settings {
        cpus: vec![first, second],
        ..Settings::default()
    };
    let _runner = Runner::start(vec![queue], &settings).unwrap();
    for is_primary in [true, false, true, false] {
        wait_until(|| servers.try_iter().any(|server| server == is_primary));
    }
}

#[test]
fn by_the_papers_rule_a_loser_sleeps_for_the_long_timeout() {
    let _turn = take_turn();
    let (release, held) = mpsc::channel::<()>();
    let queue = calls(move || Polled::burst(held.recv().iter().count(), 2));
    let long_timeout = Duration::from_millis(5);
    let start = Instant::now();
    let runner = Runner::start(
        vec![queue],
        &Settings {
            long_timeout,
            ..settings(Wait::Metronome, 2)
        },
    );
    let runner = runner.unwrap();
    wait_until(|| runner.stats()[0].failed_locks > 10);
    drop(release);
    assert!(start.elapsed() >= 10 * long_timeout);
}

#[test]
fn threads_run_on_the_cpus_named() {
    let cpu = *allowed_cpus().unwrap().last().unwrap();
    let (tell, told) = mpsc::channel();
    let queue = calls(move || Polled::burst(tell.send(allowed_cpus().unwrap()).is_ok().into(), 2));
    let settings = Settings {
        cpus: vec![cpu],
        ..Settings::default()
    };
    let runner = Runner::start(vec![queue], &settings).unwrap();
    assert_eq!((runner.threads(), told.recv().unwrap()), (1, vec![cpu]));
}

#[test]
#[should_panic(expected = "a broken queue")]
fn a_panic_stops_every_thread_and_reaches_the_caller() {
    let queues = vec![calls(Polled::default), calls(|| panic!("a broken queue"))];
    let runner = Runner::start(queues, &settings(Wait::Adaptive, 3)).unwrap();
    wait_until(|| !runner.is_running());
    runner.stop();
}

#[test]
fn bad_settings_are_named() {
    let refusal = |queues, settings| Runner::start(queues, &settings).err().unwrap().to_string();
    let queue = || vec![calls(Polled::default)];
    let hasty = Settings {
        latency: Duration::ZERO,
        ..Settings::default()
    };
    assert_eq!(
        refusal(queue(), hasty),
        "a latency of 0ns is out of range: use 1us to 100ms"
    );
    assert!(refusal(queue(), settings(Wait::Busy, 0)).starts_with("0 threads"));
    assert_eq!(
        refusal(Vec::new(), Settings::default()),
        "there is no queue to serve"
    );
    assert_eq!(" Busy ".parse::<Wait>().unwrap(), Wait::Busy);
    assert!(
        "nap"
            .parse::<Wait>()
            .unwrap_err()
            .to_string()
            .contains("adaptive, metronome")
    );
}
