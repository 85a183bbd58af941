//! The threads that serve the socket.

use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use fairwire_metronome::Event;
use rustix::event::epoll::{self, CreateFlags, EventData, EventFlags};
use rustix::process::{Resource, getrlimit, setrlimit};

use super::hall::{Hall, LISTENER};
use super::listener::Listener;
use super::{Error, Gate, Rules, Usage, accounts};

const STOP: u64 = LISTENER - 1;

/// Each client takes a mapping, and Linux gives a process 65,530 by default.
const MOST_CLIENTS: u64 = 32_768;
/// Descriptors that clients leave to the rest of the daemon.
const SPARE_DESCRIPTORS: u64 = 256;

/// How long to leave a connection that the system has no resources for.
const RETRY: Duration = Duration::from_millis(1);

/// Accepts clients on a Unix socket, and seats them in arbiters.
///
/// Dropping it closes every client. The frames that they have handed over stay queued.
pub struct Server {
    hall: Arc<Mutex<Hall>>,
    socket: PathBuf,
    stop: Event,
    thread: Option<JoinHandle<()>>,
}

impl Server {
    /// Starts to listen. `gates` are for down and for up, whose arbiters must have the classes of
    /// the configuration behind `rules`. It raises the process's soft limit on descriptors.
    pub fn start(rules: Rules, gates: [Option<Gate>; 2]) -> Result<Self, Error> {
        let listener = Listener::bind(rules.socket())?;
        Ok(Self::serve(listener, rules, gates)?)
    }

    fn serve(listener: Listener, rules: Rules, gates: [Option<Gate>; 2]) -> io::Result<Self> {
        let socket = rules.socket().to_owned();
        let epoll = Arc::new(epoll::create(CreateFlags::CLOEXEC)?);
        let stop = Event::new()?;
        epoll::add(&epoll, &stop, EventData::new_u64(STOP), EventFlags::IN)?;
        let (bequeath, estates) = mpsc::channel();
        let hall = Hall::new((listener, epoll.clone()), rules, gates, bequeath, room())?;
        let hall = Arc::new(Mutex::new(hall));
        let named = |name: &str| thread::Builder::new().name(name.into());
        named("clients-reclaim").spawn(move || accounts::reclaim(&estates))?;
        let shared = hall.clone();
        let thread = named("clients").spawn(move || watch(&epoll, &shared))?;
        Ok(Self {
            hall,
            socket,
            stop,
            thread: Some(thread),
        })
    }

    /// Where it listens. Other rules don't change that.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// What all clients hold.
    pub fn usage(&self) -> Usage {
        lock(&self.hall).accounts.total()
    }

    /// False if its thread has panicked.
    pub fn is_running(&self) -> bool {
        self.thread.iter().all(|thread| !thread.is_finished())
    }

    /// Takes the rules of a new configuration, and seats nobody until [`resume`](Self::resume), so
    /// that the arbiters can renumber their classes. New clients wait, and seated ones go on.
    ///
    /// It closes each client whose class or permission has gone, whose packets may be longer than
    /// `max_frame`, or whose grants would be charged another overhead. Lower limits on a user's
    /// clients and memory hold only for new ones.
    pub fn pause_for(&self, rules: Rules) {
        if let Err(cause) = lock(&self.hall).pause_for(rules) {
            tracing::warn!("cannot set who may open {}: {cause}", self.socket.display());
        }
    }

    /// Seats clients again, once the arbiters have the new configuration's classes.
    pub fn resume(&self) {
        lock(&self.hall).resume();
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop.raise();
        // A panic has been printed, and `is_running` has told of it.
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

fn lock(hall: &Mutex<Hall>) -> MutexGuard<'_, Hall> {
    hall.lock().unwrap_or_else(PoisonError::into_inner)
}

fn watch(epoll: &OwnedFd, hall: &Mutex<Hall>) {
    let mut space = [MaybeUninit::uninit(); 64];
    loop {
        // Only a signal can make it fail.
        let Ok((events, _)) = epoll::wait(epoll, &mut space, None) else {
            continue;
        };
        for key in events.iter().map(|event| event.data.u64()) {
            if key == STOP {
                return;
            }
            let attended = lock(hall).attend(key);
            if let Err(cause) = attended {
                tracing::debug!("cannot accept a client: {cause}");
                thread::sleep(RETRY);
            }
        }
    }
}

/// Takes all the descriptors that the process may have, and says how many clients they are for.
fn room() -> usize {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    // If this is refused, the old limit holds.
    let _ = setrlimit(Resource::Nofile, limit);
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    // A client has a socket, and while it connects also the file of its memory.
    (descriptors.saturating_sub(SPARE_DESCRIPTORS) / 2).min(MOST_CLIENTS) as usize
}
