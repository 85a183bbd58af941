//! Clients of a running shaper, through its socket, with ports in memory.

mod admission;
mod traffic;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use fairwire_buffer::Pool;
use fairwire_client::{ConnectError, Grants, Options, Reason, Reply, Request};
use fairwire_config::{Config, Direction};
use fairwire_daemon::clients::Usage;
use fairwire_daemon::lane::{Counters, Lineage};
use fairwire_daemon::live::{self, Error, Shaper};
use fairwire_port::{MemoryPort, Port};
use fairwire_testbed::eventually;
use tempfile::TempDir;

/// Only a lost wake-up takes this long.
const LOST: Duration = Duration::from_secs(60);

const CLASSES: &str = "
[[class]]
name = 'office'
match = [{ port = 1 }]
[[class]]
name = 'calls'
parent = 'office'
[[class]]
name = 'backup'
";

struct Daemon {
    shaper: Shaper,
    config: Config,
    /// What receives each direction's frames.
    ends: [MemoryPort; 2],
    pool: Pool,
    directory: TempDir,
}

/// `rest` follows the key `socket` of `[clients]`.
fn config(directory: &TempDir, link: &str, rest: &str) -> Config {
    let socket = directory.path().join("socket");
    let text = format!("[link]\n{link}\n[clients]\nsocket = {socket:?}\n{rest}");
    Config::parse(&text).unwrap_or_else(|error| panic!("{error}"))
}

const FAST: &str = "rate = '10gbit'\nqueue = 'fifo'";

impl Daemon {
    fn start(rest: &str) -> Self {
        Self::start_in(TempDir::new().unwrap(), FAST, rest)
    }

    fn start_in(directory: TempDir, link: &str, rest: &str) -> Self {
        let config = config(&directory, link, rest);
        let pool = live::pool(&config, 0).unwrap();
        let [(first, up), (second, down)] = [(); 2].map(|()| MemoryPort::pair(1, 1 << 15).unwrap());
        Self {
            shaper: Shaper::over(&config, [Arc::new(first), Arc::new(second)], &pool).unwrap(),
            config,
            ends: [down, up],
            pool,
            directory,
        }
    }

    fn socket(&self) -> PathBuf {
        self.directory.path().join("socket")
    }

    fn options(&self, class: &str) -> Options {
        Options::new(class).socket(self.socket()).timeout(LOST)
    }

    fn reload(&mut self, new: Config) -> Result<(), Error> {
        let lineage = Lineage::new(&self.config, &new);
        self.shaper.reload(self.shaper.prepare(&lineage)?)?;
        self.config = new;
        Ok(())
    }

    fn counters(&self, direction: Direction, class: &str) -> Counters {
        self.shaper
            .counters(direction, self.config.names.find(class).unwrap())
    }

    fn await_empty(&self) {
        eventually("every client's resources are back", || {
            self.shaper.clients() == Some(Usage::default())
        });
    }
}

/// All that has arrived at a port, once that is at least `count` frames.
fn receive(port: &MemoryPort, pool: &Pool, count: usize) -> Vec<Vec<u8>> {
    let mut frames = Vec::new();
    eventually(&format!("{count} frames arrive"), || {
        port.receive(0, &mut pool.cache(), &mut frames, 1 << 15)
            .unwrap();
        frames.len() >= count
    });
    frames.iter().map(|frame| frame.to_vec()).collect()
}

/// Asks for one grant, and waits for the reply.
fn ask(client: &mut Grants, len: u32) -> Reply {
    client.send(Request::new(5, len).unwrap()).unwrap();
    client.wait(LOST).unwrap();
    let mut reply = None;
    client.receive(1, |one| reply = Some(one)).unwrap();
    reply.expect("a wake-up was lost")
}

#[track_caller]
fn assert_refused<T>(outcome: Result<T, ConnectError>, reason: Reason, words: &str) {
    match outcome {
        Err(ConnectError::Refused(refusal)) => {
            assert!(
                refusal.reason == reason && refusal.message.contains(words),
                "{refusal:?}"
            );
        }
        other => panic!("not refused: {:?}", other.map(drop)),
    }
}
