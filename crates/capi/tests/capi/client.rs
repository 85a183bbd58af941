//! C clients of a daemon that runs in this process, between ports in memory.

use std::io::{BufRead, BufReader, Write};
use std::net::UdpSocket;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use fairwire_buffer::Pool;
use fairwire_config::Config;
use fairwire_daemon::live::{self, Shaper};
use fairwire_port::{MemoryPort, Port};
use fairwire_testbed::{Process, eventually};

use crate::installed::{Installed, SHARED, figure, output};

struct Daemon {
    shaper: Shaper,
    pool: Pool,
    /// The far ends of its two ports.
    ends: [MemoryPort; 2],
}

impl Daemon {
    fn start(installed: &Installed) -> Self {
        let config = format!(
            "[link]\nrate = '1gbit'\n[clients]\nsocket = {:?}\n[[class]]\nname = 'bulk'\nqueue = 'fifo'",
            installed.path("socket")
        );
        let config = Config::parse(&config).unwrap();
        let pool = live::pool(&config, 0).unwrap();
        let [(first, wan), (second, lan)] = [(); 2].map(|()| MemoryPort::pair(1, 512).unwrap());
        Self {
            shaper: Shaper::over(&config, [Arc::new(wan), Arc::new(lan)], &pool).unwrap(),
            pool,
            ends: [first, second],
        }
    }

    fn expect_numbered_frames_down(&self) {
        let (mut cache, mut frames) = (self.pool.cache(), Vec::new());
        eventually("the client's frames leave", || {
            self.ends[1]
                .receive(0, &mut cache, &mut frames, 64)
                .unwrap();
            frames.len() >= 300
        });
        assert_eq!(frames.len(), 300);
        for (number, frame) in frames.iter().enumerate() {
            assert_eq!(frame[14..], [number as u8; 86]);
        }
    }
}

#[test]
fn the_client_from_c() {
    let Some(installed) = Installed::new() else {
        return;
    };
    installed.build("tests/c/client.c", SHARED);
    let mut daemon = Some(Daemon::start(&installed));
    let mut command = installed.shell("exec timeout 120 ./program");
    let command = command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut client = Process(command.spawn().unwrap());
    for wish in BufReader::new(client.0.stdout.take().unwrap()).lines() {
        match wish.unwrap().as_str() {
            "frames" => daemon.as_ref().unwrap().expect_numbered_frames_down(),
            "stop" => drop(daemon.take().unwrap().shaper.stop(|| false).unwrap()),
            "start" => daemon = Some(Daemon::start(&installed)),
            other => panic!("{other}"),
        }
        writeln!(client.0.stdin.as_ref().unwrap()).unwrap();
    }
    assert!(client.0.wait().unwrap().success());
}

#[test]
fn the_example_sends_a_datagram_for_each_grant() {
    let Some(installed) = Installed::new() else {
        return;
    };
    installed.build("examples/client.c", SHARED);
    let _daemon = Daemon::start(&installed);
    let receiver = UdpSocket::bind("127.0.0.1:0").unwrap();
    let port = receiver.local_addr().unwrap().port();
    // Few enough for the socket's buffer, and more than the mailbox holds.
    let line = format!("timeout 120 ./program socket bulk {port} 40");
    assert_eq!(figure(&output(&mut installed.shell(&line)), "sent"), 40.0);
    let patience = Some(Duration::from_secs(10));
    receiver.set_read_timeout(patience).unwrap();
    for _ in 0..40 {
        assert_eq!(receiver.recv(&mut [0; 2000]).unwrap(), 1000);
    }
}
