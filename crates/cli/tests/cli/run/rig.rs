//! Three namespaces in a row, with the daemon in the middle one:
//!
//! left (eth0, 10.0.0.1) --- (wan0) middle (lan0) --- (eth0, 10.0.0.2) right

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::ExitStatus;

use fairwire_buffer::{Cache, Capacity, Pool};
use fairwire_packet::build::Frame;
use fairwire_port::{PacketPort, Port};
use fairwire_testbed::{Namespace, Process, Signal, Turn, eventually, take_turn, veth};
use serde_json::Value;
use tempfile::TempDir;

pub const BACK_ENDS: [&str; 2] = ["af-packet", "af-xdp"];

pub struct Rig {
    pub left: Namespace,
    pub middle: Namespace,
    pub right: Namespace,
    _turn: Turn,
}

impl Rig {
    /// `options` are those of `ip link add`.
    pub fn new(options: &str) -> Option<Self> {
        let _turn = take_turn();
        let (left, middle, right) = (Namespace::new()?, Namespace::new()?, Namespace::new()?);
        for (end, name, host) in [(&left, "wan0", 1), (&right, "lan0", 2)] {
            veth((&middle, name), (end, "eth0"), options);
            end.run(&format!("ip address add 10.0.0.{host}/24 dev eth0"));
        }
        Some(Self {
            left,
            middle,
            right,
            _turn,
        })
    }

    /// Gives the ends the addresses fd00::1 and fd00::2. They are then no longer silent.
    pub fn add_ipv6(&self) {
        for (end, host) in [(&self.left, 1), (&self.right, 2)] {
            end.enter(|| fs::write("/proc/sys/net/ipv6/conf/eth0/disable_ipv6", "0"))
                .unwrap();
            end.run(&format!("ip address add fd00::{host}/64 dev eth0 nodad"));
        }
    }

    /// Runs the daemon on a whole configuration, under the command `wrapper` if there is one.
    pub fn spawn(&self, wrapper: &str, config: &str) -> Daemon {
        let files = TempDir::new().unwrap();
        fs::write(files.path().join("config"), config).unwrap();
        let mut command = self.middle.command(wrapper);
        command.args([env!("CARGO_BIN_EXE_fairwire"), "run", "--json"]);
        command.arg(files.path().join("config"));
        command.stdout(File::create(files.path().join("out")).unwrap());
        command.stderr(File::create(files.path().join("log")).unwrap());
        Daemon {
            process: Process(command.spawn().unwrap()),
            files,
        }
    }

    /// Starts the daemon, with `rest` after the first keys of `[link]`, and waits until it forwards.
    pub fn start(&self, io: &str, rest: &str) -> Daemon {
        self.start_with(&config(io, rest))
    }

    /// Starts the daemon on a whole configuration, and waits until it forwards.
    pub fn start_with(&self, config: &str) -> Daemon {
        self.start_under("", config)
    }

    /// As [`spawn`](Self::spawn), and waits until the daemon forwards.
    pub fn start_under(&self, wrapper: &str, config: &str) -> Daemon {
        let mut daemon = self.spawn(wrapper, config);
        eventually("the daemon starts", || {
            assert!(
                daemon.process.0.try_wait().unwrap().is_none(),
                "{}",
                daemon.log()
            );
            daemon.log().contains("shaping")
        });
        daemon
    }

    /// Runs a command beside the daemon, and returns its rows or else its message.
    pub fn ask(&self, line: &str) -> Result<Vec<Value>, String> {
        let mut command = self.middle.command("");
        command.args([env!("CARGO_BIN_EXE_fairwire"), "--json"]);
        let output = command.args(line.split_whitespace()).output().unwrap();
        if !output.status.success() {
            return Err(String::from_utf8(output.stderr).unwrap());
        }
        let rows = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
        Ok(rows.map(Result::unwrap).collect())
    }

    /// The two ends, for raw frames.
    pub fn taps(&self) -> [Tap; 2] {
        [&self.left, &self.right].map(|end| Tap::open(end, "eth0"))
    }
}

pub fn config(io: &str, rest: &str) -> String {
    format!("[link]\nbetween = ['wan0', 'lan0']\nio = '{io}'\n{rest}")
}

pub struct Daemon {
    pub process: Process,
    files: TempDir,
}

impl Daemon {
    pub fn file(&self) -> PathBuf {
        self.files.path().join("config")
    }

    pub fn rewrite(&self, config: &str) {
        fs::write(self.file(), config).unwrap();
    }

    pub fn log(&self) -> String {
        fs::read_to_string(self.files.path().join("log")).unwrap()
    }

    pub fn await_log(&self, text: &str) {
        eventually(&format!("the daemon logs {text:?}"), || {
            self.log().contains(text)
        });
    }

    pub fn await_exit(&mut self) -> ExitStatus {
        eventually("the daemon exits", || {
            self.process.0.try_wait().unwrap().is_some()
        });
        self.process.0.wait().unwrap()
    }

    /// Stops the daemon, and returns the rows of its summary.
    pub fn stop(mut self, signal: Signal) -> Vec<Value> {
        self.process.signal(signal).unwrap();
        assert!(self.await_exit().success(), "{}", self.log());
        let out = fs::read_to_string(self.files.path().join("out")).unwrap();
        out.lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

/// The sum of one field over a summary.
pub fn total(summary: &[Value], field: &str) -> usize {
    summary
        .iter()
        .filter_map(|row| row[field].as_u64())
        .sum::<u64>() as usize
}

pub struct Tap {
    port: Box<dyn Port>,
    cache: Cache,
}

impl Tap {
    pub fn open(namespace: &Namespace, interface: &str) -> Self {
        Self::over(namespace.enter(|| PacketPort::open(interface)).unwrap())
    }

    pub fn over(port: impl Port + 'static) -> Self {
        let capacity = Capacity {
            frames: 10_000,
            bytes: 1 << 26,
        };
        Self {
            port: Box::new(port),
            cache: Pool::new(capacity).unwrap().cache(),
        }
    }

    pub fn send(&mut self, frames: &[Vec<u8>]) {
        let mut frames: Vec<_> = frames
            .iter()
            .map(|it| self.cache.copy(it).unwrap())
            .collect();
        eventually("the frames are sent", || {
            self.port.send(0, &mut self.cache, &mut frames).unwrap();
            frames.is_empty()
        });
    }

    /// All that has arrived, once that is at least `count` frames.
    pub fn receive(&mut self, count: usize) -> Vec<Vec<u8>> {
        let mut frames = Vec::new();
        eventually(&format!("{count} frames arrive"), || {
            self.port
                .receive(0, &mut self.cache, &mut frames, usize::MAX)
                .unwrap();
            frames.len() >= count
        });
        frames.iter().map(|frame| frame.to_vec()).collect()
    }
}

/// A datagram between hosts that do not exist, so that nothing answers it.
pub fn datagram(port: u16) -> Frame {
    Frame::udp(([192, 0, 2, 1], 4000).into(), ([192, 0, 2, 2], port).into())
}

/// `count` different frames of one flow, each `len` bytes long.
pub fn numbered(port: u16, count: u32, len: usize) -> Vec<Vec<u8>> {
    let frame = |serial: u32| {
        let mut payload = serial.to_be_bytes().to_vec();
        payload.resize(len - 42, 0);
        datagram(port).payload(&payload).build()
    };
    (0..count).map(frame).collect()
}
