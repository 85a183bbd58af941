//! Clients of a real daemon: on real interfaces, and in processes that misbehave or die.

use std::fs;
use std::io::{BufRead, BufReader};
use std::net::UdpSocket;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, iter, thread};

use fairwire_client::protocol::{self, Answer, Hello, Mode};
use fairwire_client::{Closed, ConnectError, Direction, FrameError, Frames, Grants, Options};
use fairwire_client::{Request, SendError};
use fairwire_mailbox::Memory;
use fairwire_testbed::{Process, Signal, eventually};
use rustix::net::{self, SendFlags, SocketAddrUnix, SocketFlags};
use tempfile::TempDir;

use super::rig::{BACK_ENDS, Daemon, Rig, Tap, config, numbered, total};

/// Only a lost wake-up takes this long.
const LOST: Duration = Duration::from_secs(60);

struct Socket(TempDir);

impl Socket {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self) -> PathBuf {
        self.0.path().join("clients")
    }

    /// The rest of a configuration, after the keys of `[link]` that say where it is.
    fn rest(&self) -> String {
        format!(
            "rate = '20mbit'\nqueue = 'fifo'\n[clients]\nsocket = {:?}
            [[class]]\nname = 'rogue'\nmax = '200kbit'",
            self.path()
        )
    }

    fn options(&self) -> Options {
        Options::new("default").socket(self.path()).timeout(LOST)
    }

    fn start_for_grants(&self, rig: &Rig) -> Daemon {
        let daemon = rig.spawn("", &format!("[link]\n{}", self.rest()));
        eventually("the daemon listens", || {
            Grants::connect(&self.options()).is_ok()
        });
        daemon
    }
}

fn send_all(client: &mut Frames, frames: &[Vec<u8>]) {
    for frame in frames {
        while let Err(error) = client.send(frame) {
            assert_eq!(error, FrameError::Full);
            client.wait(LOST).unwrap();
        }
    }
}

#[test]
fn frames_leave_by_each_kind_of_interface() {
    let configs = BACK_ENDS.map(|io| config(io, ""));
    for link in configs
        .iter()
        .map(String::as_str)
        .chain(["[link]\negress = 'wan0'\n"])
    {
        let Some(rig) = Rig::new("") else { return };
        let (socket, mut tap) = (Socket::new(), Tap::open(&rig.left, "eth0"));
        let daemon = rig.start_with(&format!("{link}{}", socket.rest()));
        let frames = numbered(9, 300, 500);
        send_all(
            &mut Frames::connect(&socket.options().capacity(32)).unwrap(),
            &frames,
        );
        assert!(tap.receive(300) == frames, "{link}");

        let grants = Grants::connect(&socket.options());
        let down = Frames::connect(&socket.options().direction(Direction::Down));
        for outcome in [grants.map(drop), down.map(drop)] {
            assert_eq!(
                matches!(outcome, Err(ConnectError::Refused(_))),
                link.contains("egress")
            );
        }
        assert_eq!(total(&daemon.stop(Signal::TERM), "packets"), 300, "{link}");
    }
}

#[test]
fn grants_pace_a_client_s_own_socket() {
    let Some(rig) = Rig::new("") else { return };
    let socket = Socket::new();
    let daemon = socket.start_for_grants(&rig);
    rig.left.run("ip link set lo up");
    let own = rig.left.enter(|| UdpSocket::bind("127.0.0.1:0")).unwrap();
    own.connect(own.local_addr().unwrap()).unwrap();

    let (mut client, start) = (Grants::connect(&socket.options()).unwrap(), Instant::now());
    // With its headers and Ethernet's overhead, each lasts half a millisecond.
    let requests = (0..=200).map(|handle| Request::new(handle, 1184 + 42).unwrap());
    assert_eq!(client.send_batch(requests).unwrap().accepted, 201);
    for handle in 0..=200 {
        client.wait(LOST).unwrap();
        let send =
            |reply: fairwire_client::Reply| _ = own.send(&[reply.unwrap().handle as u8; 1184]);
        assert_eq!(client.receive(1, send), Ok(1));
        let mut first = [0];
        own.recv(&mut first).unwrap();
        assert_eq!(first, [handle]);
    }
    assert!(start.elapsed() >= Duration::from_millis(100));
    assert_eq!(total(&daemon.stop(Signal::TERM), "bytes"), 201 * 1250);
}

#[test]
fn when_the_daemon_is_killed_clients_get_an_error_and_can_reconnect() {
    let Some(rig) = Rig::new("") else { return };
    let socket = Socket::new();
    let start = || rig.start(BACK_ENDS[0], &socket.rest());
    let mut daemon = start();
    let slow = Options::new("rogue").socket(socket.path()).capacity(16);
    let [mut waits, mut receives, mut sends, mut idles] =
        [(); 4].map(|()| Grants::connect(&slow).unwrap());
    let mut frames = Frames::connect(&slow).unwrap();
    let (request, frame) = (Request::new(0, 1500).unwrap(), numbered(9, 1, 1500));
    // These two are held with a full mailbox, so they never have to call the daemon.
    for _ in 0..40 {
        eventually("there is room", || sends.send(request).is_ok());
    }
    send_all(&mut frames, &vec![frame[0].clone(); 40]);

    thread::scope(|scope| {
        let waiter = scope.spawn(|| waits.wait(LOST));
        daemon.process.signal(Signal::KILL).unwrap();
        daemon.await_exit();
        assert_eq!(waiter.join().unwrap(), Err(Closed));
    });
    assert_eq!(idles.send(request), Err(SendError::Closed));
    eventually("receiving fails", || {
        receives.receive(1, drop) == Err(Closed)
    });
    eventually("asking fails", || {
        sends.send(request) == Err(SendError::Closed)
    });
    eventually("sending fails", || {
        frames.send(&frame[0]) == Err(FrameError::Closed)
    });
    assert!(matches!(
        frames.reconnect(),
        Err(ConnectError::Unreachable { .. })
    ));

    let (_daemon, mut tap) = (start(), Tap::open(&rig.left, "eth0"));
    waits.reconnect().unwrap();
    waits.send(request).unwrap();
    waits.wait(LOST).unwrap();
    assert_eq!(waits.receive(9, |reply| assert!(reply.is_ok())), Ok(1));
    frames.reconnect().unwrap();
    frames.send(&frame[0]).unwrap();
    assert!(tap.receive(1) == frame);
}

/// Starts [`rogue`] in a process of its own, and waits until it is at work.
fn start_rogue(socket: &Socket, role: &str) -> Process {
    let mut command = Command::new(env::current_exe().unwrap());
    command.args(["--exact", "run::clients::rogue", "--ignored", "--nocapture"]);
    command
        .env("ROGUE_SOCKET", socket.path())
        .env("ROGUE_ROLE", role);
    let mut process = Process(command.stdout(Stdio::piped()).spawn().unwrap());
    let mut lines = BufReader::new(process.0.stdout.as_mut().unwrap()).lines();
    assert!(
        lines.any(|line| line.unwrap().ends_with("at work")),
        "{role}"
    );
    process
}

#[test]
#[ignore = "it is the program that another test runs"]
fn rogue() {
    let (Some(path), Ok(role)) = (env::var_os("ROGUE_SOCKET"), env::var("ROGUE_ROLE")) else {
        return;
    };
    let options = Options::new("rogue").socket(&path).capacity(16);
    let end = Instant::now() + LOST;
    let go_on = || {
        thread::sleep(Duration::from_micros(100));
        Instant::now() < end
    };
    match &*role {
        "floods" => {
            let mut client = Grants::connect(&options).unwrap();
            let request = Request::new(0, 60).unwrap();
            client.send(request).unwrap();
            println!("at work");
            while go_on() {
                let _ = client.send_batch(iter::repeat(request));
                let _ = client.receive(16, drop);
            }
        }
        "breaks off" => {
            let mut client = Frames::connect(&options).unwrap();
            let frames = numbered(7, 4, 100);
            send_all(&mut client, &frames[..3]);
            client.buffer().unwrap()[..50].copy_from_slice(&frames[3][..50]);
            println!("at work");
            while go_on() {}
        }
        _ => {
            let socket = protocol::socket(SocketFlags::empty()).unwrap();
            net::connect(&socket, &SocketAddrUnix::new(path).unwrap()).unwrap();
            let hello = Hello {
                mode: if role.ends_with("frames") {
                    Mode::Frames
                } else {
                    Mode::Grants
                },
                direction: Direction::Up,
                capacity: 16,
                max_len: Some(64),
                class: "rogue",
            };
            net::send(&socket, &hello.encode(), SendFlags::empty()).unwrap();
            let answer = || protocol::await_answer(socket.as_fd()).unwrap();
            let Some(Answer::Offer(offer)) = answer() else {
                panic!("no offer came");
            };
            let memory = Memory::open(offer.file.as_fd(), offer.layout.shape.bytes());
            let (mut memory, mut rng) = (
                memory.unwrap().buffers(1, 4032),
                fastrand::Rng::with_seed(0),
            );
            Memory::seal(offer.file.as_fd()).unwrap();
            net::send(&socket, &[1], SendFlags::empty()).unwrap();
            assert!(matches!(answer(), Some(Answer::Welcome)));
            println!("at work");
            while go_on() {
                // Half of the words are requests for short packets in another class.
                let word = |_| {
                    rng.u64(..)
                        & if rng.bool() {
                            u64::MAX
                        } else {
                            15 | 63 << 23 | 1 << 43
                        }
                };
                let noise = Vec::from_iter((0..504).map(word).flat_map(u64::to_ne_bytes));
                memory.get_mut(0).unwrap().copy_from_slice(&noise);
                let _ = net::send(&socket, &noise[..9], SendFlags::DONTWAIT);
            }
        }
    }
}

#[test]
fn clients_that_scribble_stop_or_are_killed_harm_nobody_and_leave_nothing_behind() {
    let Some(rig) = Rig::new("") else { return };
    let (socket, mut tap) = (Socket::new(), Tap::open(&rig.left, "eth0"));
    let daemon = rig.start(BACK_ENDS[0], &socket.rest());
    let mut honest = Frames::connect(&socket.options().capacity(16)).unwrap();
    let process = format!("/proc/{}", daemon.process.0.id());
    let mappings = || {
        fs::read_to_string(format!("{process}/maps"))
            .unwrap()
            .matches("fairwire-mailbox")
            .count()
    };
    let descriptors = || fs::read_dir(format!("{process}/fd")).unwrap().count();
    let before = descriptors();

    let roles = [
        "floods",
        "breaks off",
        "scribbles frames",
        "scribbles grants",
    ];
    let rogues = roles.map(|role| start_rogue(&socket, role));
    assert_eq!(mappings(), 5);
    rogues[0].signal(Signal::STOP).unwrap();
    let (frames, mut arrived) = (numbered(9, 1000, 1000), Vec::new());
    for some in frames.chunks(50) {
        send_all(&mut honest, some);
        arrived.extend(tap.receive(0));
    }
    drop(rogues);
    eventually("the rogues' memory is freed", || mappings() == 1);
    eventually("their sockets are closed", || descriptors() <= before);

    let of_len =
        |all: &[Vec<u8>], len| Vec::from_iter(all.iter().filter(|it| it.len() == len).cloned());
    eventually("the honest frames arrive", || {
        arrived.extend(tap.receive(0));
        of_len(&arrived, 1000).len() >= 1000 && of_len(&arrived, 100).len() >= 3
    });
    assert!(of_len(&arrived, 1000) == frames);
    assert!(of_len(&arrived, 100) == numbered(7, 3, 100));
    let summary = daemon.stop(Signal::TERM);
    let default = summary
        .iter()
        .find(|row| row["class"] == "default")
        .unwrap();
    assert_eq!(
        (default["packets"].as_u64(), default["drops"].as_u64()),
        (Some(1000), Some(0))
    );
    assert!(total(&summary, "packets") > 1003);
}
