//! The daemon, on threads of this process.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fs, process};

use fairwire_config::{Config, Direction};
use fairwire_daemon::control::{self, Choice, Daemon, Handle, Remote};
use fairwire_daemon::live::{self, Shaper};
use fairwire_port::Port;
use tempfile::NamedTempFile;

use super::Args;
use super::ports::{End, Gauge};
use crate::Error;
use crate::subscribers::provider::{Load, Provider, Traffic};

/// Long enough for the backlog to form, and for its memory to be touched.
const WARM_UP: Duration = Duration::from_secs(1);

pub struct Rig {
    pub gauge: Arc<Gauge>,
    file: NamedTempFile,
    text: String,
    handle: Handle,
    daemon: JoinHandle<Result<(), control::Error>>,
}

impl Rig {
    /// Starts on a link of `rate`, with frames of `len` bytes.
    pub fn start(args: &Args, (rate, len): (&str, usize)) -> Result<Self, Error> {
        let provider = Provider::new(args.subscribers, Load::LineRate);
        let link = format!("\"{rate}\"\nthreads = 1");
        let text = provider.to_string().replacen("\"10gbit\"", &link, 1);
        let (file, config) = (NamedTempFile::new()?, Config::parse(&text)?);

        let gauge = Arc::new(Gauge::default());
        gauge.backlog.store(args.backlog, Relaxed);
        let traffic = Traffic::new(&provider, Direction::Down, 0);
        let ports = [Some(traffic), None].map(|traffic| {
            Arc::new(End::new(gauge.clone(), traffic, args.subscribers, len)) as Arc<dyn Port>
        });
        let shaper = Shaper::over(&config, ports, &live::pool(&config, 0)?)?;
        let (handle, inbox) = control::channel();
        let mut daemon = Daemon::new(shaper, config, file.path(), inbox)?;
        let daemon = thread::spawn(move || daemon.serve().and_then(|()| daemon.stop()).map(drop));
        thread::sleep(WARM_UP);
        Ok(Self {
            gauge,
            file,
            text,
            handle,
            daemon,
        })
    }

    pub fn remote(&self) -> Result<Remote, Error> {
        let choice = Choice {
            process: Some(process::id()),
            ..Choice::default()
        };
        Ok(Remote::connect(&choice)?)
    }

    /// Writes the file. If `changed`, every class gets another id, and every site another maximum.
    pub fn rewrite(&self, changed: bool) -> Result<(), Error> {
        let mut text = self.text.clone();
        if changed {
            let first = "[[class]]\nname = \"new\"\nmatch = [{ dscp = \"ef\" }]\n[[class]]";
            text = (text.replacen("[[class]]", first, 1)).replace("\"2gbit\"", "\"3gbit\"");
        }
        Ok(fs::write(&self.file, text)?)
    }

    /// Drains the queues, and fails unless every frame has left, in its subscriber's order.
    pub fn finish(self) -> Result<(), Error> {
        self.gauge.backlog.store(0, Relaxed);
        self.handle.stop();
        self.daemon.join().map_err(|_| "the daemon panicked")??;
        let lost = self.gauge.offered.load(Relaxed) - self.gauge.sent();
        match (lost, self.gauge.misplaced.load(Relaxed)) {
            (0, 0) => Ok(()),
            (_, misplaced) => Err(format!("{lost} frames lost, {misplaced} out of place").into()),
        }
    }
}
