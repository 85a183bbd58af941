//! The caller's end of the control socket: finding a daemon, and asking it.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;
use std::{fs, io};

use fairwire_config::printable;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::geteuid;

use super::door::{Line, PATIENCE};
use super::wire::{self, Greeting, PREFIX, Question, VERSION};
use super::{Reloaded, Status, Summary};
use crate::clients::peer_user;

/// An answer may have to wait for the reload of a very large file.
const LONGEST_WAIT: Duration = Duration::from_secs(120);
const LONGEST_CLASSES: usize = 1 << 30;

/// Which daemon is meant, if several run in the network namespace.
#[derive(Clone, Debug, Default)]
pub struct Choice {
    /// One of its two ends, as its file names it.
    pub interface: Option<String>,
    /// Its process id.
    pub process: Option<u32>,
}

/// Why a daemon gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum RemoteError {
    /// There is none.
    #[error("no fairwire is running in this network namespace")]
    NotRunning,
    /// There is none that this user may ask.
    #[error("fairwire is running as another user: only that user and root may ask it")]
    Forbidden,
    /// The choice fits none of those listed.
    #[error("no such fairwire is running here, only {0}")]
    NoMatch(String),
    /// It fits all of those listed.
    #[error("several are running, so choose one with --interface or --pid: {0}")]
    Several(String),
    /// The daemon is of this other version.
    #[error("the running fairwire is version {0}, and this is {VERSION}: restart it")]
    Version(String),
    /// The daemon would not reload, for this reason.
    #[error("not reloaded, and the old configuration still runs: {0}")]
    Refused(String),
    /// The daemon is stopping, suspended or too busy.
    #[error("fairwire does not answer")]
    Silent(#[from] io::Error),
}

/// A connection to a daemon, good for one question.
pub struct Remote(Line);

impl Remote {
    /// Finds the daemon in the calling thread's network namespace. Another user's counts only for
    /// root, and only if root has none that fits, as anyone can pass for a daemon.
    pub fn connect(choice: &Choice) -> Result<Self, RemoteError> {
        let me = geteuid().as_raw();
        let sockets = listed()?.into_iter().filter_map(|name| dial(&name).ok());
        let (own, others): (Vec<_>, Vec<_>) = sockets.partition(|&(_, user)| user == me);
        match choose(own, choice) {
            Err(RemoteError::NotRunning | RemoteError::NoMatch(_)) if !others.is_empty() => {
                match me {
                    0 => choose(others, choice),
                    _ => Err(RemoteError::Forbidden),
                }
            }
            outcome => outcome,
        }
    }

    /// A reading, whose text is safe to print.
    pub fn status(mut self) -> Result<Status, RemoteError> {
        self.ask(Question::Status)?;
        let mut summary: Summary = wire::receive(&mut self.0)?;
        let ports = summary.ports.iter_mut().map(|port| &mut port.interface);
        let threads = summary.threads.iter_mut().map(|thread| &mut thread.name);
        let names = ports.chain(threads).chain([&mut summary.file]);
        names.for_each(|name| *name = printable(name));
        summary.refusal = summary.refusal.as_deref().map(printable_lines);

        let classes = wire::receive_bytes(&mut self.0, LONGEST_CLASSES)?;
        let status = Status { summary, classes };
        let plain = status.classes().try_fold(0, |count, class| {
            (!class.name.contains(char::is_control)).then_some(count + 1)
        });
        if plain != Some(status.summary.classes) {
            return Err(wire::garbled("its classes cannot be read").into());
        }
        Ok(status)
    }

    /// Has the daemon read its file again, and waits until that is in force.
    pub fn reload(mut self) -> Result<Reloaded, RemoteError> {
        self.ask(Question::Reload)?;
        let outcome: Result<Reloaded, String> = wire::receive(&mut self.0)?;
        let mut reloaded = outcome.map_err(|why| RemoteError::Refused(printable_lines(&why)))?;
        (reloaded.warnings.iter_mut()).for_each(|it| *it = printable_lines(it));
        Ok(reloaded)
    }

    fn ask(&mut self, question: Question) -> io::Result<()> {
        self.0.allow(LONGEST_WAIT);
        wire::send(&mut self.0, &question)
    }
}

/// The names of the control sockets. The kernel lists one again for each of its connections.
fn listed() -> io::Result<BTreeSet<Vec<u8>>> {
    let table = fs::read("/proc/thread-self/net/unix")?;
    let words = table.split(u8::is_ascii_whitespace);
    let names = words.filter_map(|word| word.strip_prefix(b"@"));
    let names = names.filter(|name| name.starts_with(PREFIX.as_bytes()));
    Ok(names.map(<[u8]>::to_vec).collect())
}

/// Connects without waiting for room in the listener's queue, and says whose it is.
fn dial(name: &[u8]) -> io::Result<(OwnedFd, u32)> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket = net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None)?;
    net::connect(&socket, &SocketAddrUnix::new_abstract_name(name)?)?;
    rustix::io::ioctl_fionbio(&socket, false)?;
    let user = peer_user(socket.as_fd())?;
    Ok((socket, user))
}

fn choose(sockets: Vec<(OwnedFd, u32)>, choice: &Choice) -> Result<Remote, RemoteError> {
    // Their deadlines run together.
    let lines = Vec::from_iter((sockets.into_iter()).map(|it| Line::new(it.0, PATIENCE / 2)));
    let (mut fitting, mut others, mut silence) = (Vec::new(), Vec::new(), None);
    for mut line in lines {
        match wire::receive::<Greeting>(&mut line) {
            Ok(greeting) if choice.fits(&greeting) => fitting.push((greeting, line)),
            Ok(greeting) => others.push((greeting, line)),
            Err(error) => silence = Some(error),
        }
    }
    let list = |daemons: &[(Greeting, Line)]| {
        let describe =
            |(Greeting { process, ports, .. }, _): &(Greeting, Line)| match ports.is_empty() {
                true => format!("process {process}, for clients only"),
                false => printable(&format!("process {process} on {}", ports.join(" and "))),
            };
        Vec::from_iter(daemons.iter().map(describe)).join("; ")
    };
    if fitting.len() > 1 {
        return Err(RemoteError::Several(list(&fitting)));
    }
    let is_open = choice.interface.is_none() && choice.process.is_none();
    match (fitting.pop(), silence) {
        // The silent one may be the one that is meant.
        (found, Some(error)) if found.is_none() || is_open => Err(error.into()),
        (Some((greeting, line)), _) if greeting.version == VERSION => Ok(Remote(line)),
        (Some((greeting, _)), _) => Err(RemoteError::Version(printable(&greeting.version))),
        (None, _) if others.is_empty() => Err(RemoteError::NotRunning),
        (None, _) => Err(RemoteError::NoMatch(list(&others))),
    }
}

impl Choice {
    fn fits(&self, daemon: &Greeting) -> bool {
        self.process.is_none_or(|process| process == daemon.process)
            && (self.interface.as_ref()).is_none_or(|name| daemon.ports.contains(name))
    }
}

fn printable_lines(text: &str) -> String {
    Vec::from_iter(text.lines().map(printable)).join("\n")
}
