//! The thread that looks after a shaper.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use fairwire_config::Config;

use super::door::Door;
use super::inbox::Request;
use super::rates::Rates;
use super::systemd::{self, Watchdog};
use super::{Error, Inbox, Status, heap, http, socket};
use crate::live::{Shaper, Totals};

const SUPERVISE_EVERY: Duration = Duration::from_millis(500);

/// Nothing new crosses while the queues drain, so a long backlog is not worth its wait.
const LONGEST_DRAIN: Duration = Duration::from_secs(5);

/// A reading serves all who ask within a time that grows with the tree, so that no number of
/// readers costs forwarding more than a few thousandths of its time.
const KEEP: Duration = Duration::from_millis(5);
const KEEP_FOR_EACH_CLASS: Duration = Duration::from_micros(9);

/// A running shaper, the file that it came from, and the sockets that serve it.
pub struct Daemon {
    /// These come first, so that they close before forwarding ends.
    doors: Vec<Door>,
    watchdog: Option<Watchdog>,
    inbox: Inbox,
    pub(super) shaper: Shaper,
    pub(super) config: Config,
    pub(super) path: PathBuf,
    pub(super) started: Instant,
    pub(super) rates: Rates,
    pub(super) history: History,
    /// The last reading, and when it is too old.
    pub(super) reading: Option<(Arc<Status>, Instant)>,
}

/// What has come of reloads.
#[derive(Default)]
pub(super) struct History {
    pub done: u64,
    pub refused: u64,
    /// Why the last was refused, if it was.
    pub refusal: Option<String>,
}

impl Daemon {
    /// Opens the sockets for a shaper that runs `config`, which was read from `path`. They answer
    /// once it [serves](Self::serve), and it starts no thread until then.
    pub fn new(shaper: Shaper, config: Config, path: &Path, inbox: Inbox) -> Result<Self, Error> {
        heap::map_large_blocks();
        let ports = config.link.names().map(Vec::from).unwrap_or_default();
        let mut doors = vec![socket::open(ports, inbox.handle.clone()).map_err(Error::Control)?];
        if let Some(metrics) = config.metrics {
            let door = http::open(metrics.listen, inbox.handle.clone());
            doors.push(door.map_err(|cause| Error::Metrics(metrics.listen, cause))?);
        }
        Ok(Self {
            doors,
            watchdog: None,
            inbox,
            rates: Rates::new(&shaper),
            shaper,
            config,
            path: std::path::absolute(path).unwrap_or_else(|_| path.into()),
            started: Instant::now(),
            history: History::default(),
            reading: None,
        })
    }

    /// The configuration in force.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Tells systemd that it is ready, and answers requests until one is to stop.
    pub fn serve(&mut self) -> Result<(), Error> {
        (self.doors.iter_mut().try_for_each(Door::start)).map_err(Error::Control)?;
        self.watchdog = Watchdog::start(&self.shaper).map_err(Error::Control)?;
        systemd::ready(None);
        let mut due = Instant::now() + SUPERVISE_EVERY;
        loop {
            match self.inbox.next(due) {
                Some(Request::Stop) => return Ok(()),
                Some(Request::HangUp) => drop(self.reload()?),
                Some(Request::Reload(reply)) => drop(reply.send(self.reload()?)),
                Some(Request::Status(reply)) => drop(reply.send(self.status()?)),
                None => {}
            }
            if Instant::now() >= due {
                self.shaper.supervise()?;
                self.rates.update(&self.shaper);
                self.reading.take_if(|(_, until)| *until <= Instant::now());
                due = Instant::now() + SUPERVISE_EVERY;
            }
        }
    }

    /// Drains the queues until they are empty, time is up or another request to stop comes.
    pub fn stop(self) -> Result<(Totals, Config), Error> {
        systemd::stopping();
        drop((self.doors, self.watchdog));
        let (start, inbox) = (Instant::now(), self.inbox);
        let may_drain = || start.elapsed() < LONGEST_DRAIN && !inbox.has_stop();
        Ok((self.shaper.stop(may_drain)?, self.config))
    }

    fn status(&mut self) -> Result<Arc<Status>, Error> {
        let now = Instant::now();
        if let Some((status, _)) = self.reading.as_ref().filter(|(_, until)| now < *until) {
            return Ok(status.clone());
        }
        let _aside = self.shaper.step_aside();
        let status = Arc::new(self.gather()?);
        let keep = KEEP + KEEP_FOR_EACH_CLASS * status.summary.classes;
        self.reading = Some((status.clone(), now + keep));
        Ok(status)
    }
}
