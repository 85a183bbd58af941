//! What an arbiter shares with all its clients, and how they join.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{Arc, OnceLock, PoisonError};
#[cfg(not(loom))]
use std::sync::{Mutex, MutexGuard, atomic::AtomicBool};

use fairwire_mailbox::{Doorbell, Porter, mailbox};
use fairwire_sched::{Queue, Tree};
#[cfg(loom)]
use loom::sync::{Mutex, MutexGuard, atomic::AtomicBool};

use crate::client::Link;
use crate::options::Feeds;
use crate::seat::Seat;
use crate::status::Status;
use crate::ticket::{ClientId, HOLDER};
use crate::{Client, Error, Options, reply};

/// The most clients that one arbiter serves at once.
pub const MAX_CLIENTS: usize = if cfg!(loom) { 3 } else { (1 << 18) - 1 };

/// The arbiter's thread, as a client that has rung sees it.
pub(crate) trait Attendant: Send + Sync {
    /// Makes sure that a scan answers the doorbell.
    fn summon(&self);
}

pub(crate) struct Lobby {
    pub doorbell: Doorbell,
    pub attendant: OnceLock<Arc<dyn Attendant>>,
    /// Wakes the guests, once there has been one.
    pub porter: OnceLock<Porter>,
    closed: AtomicBool,
    closing: Mutex<()>,
    leaves: Mutex<Leaves>,
    arrivals: Sender<Seat>,
    numbers: Mutex<Numbers>,
}

pub(crate) struct Leaves {
    /// For each class that is a leaf, whether it has flow queues.
    by_class: Vec<Option<bool>>,
    any_flow_queues: bool,
}

impl Leaves {
    pub fn new(tree: &Tree) -> Self {
        let queues = tree.classes.iter().map(|class| class.queue);
        let mut by_class = Vec::from_iter(queues.map(|queue| Some(queue == Queue::FlowCodel)));
        for parent in tree.classes.iter().filter_map(|class| class.parent) {
            by_class[parent.index()] = None;
        }
        Self {
            any_flow_queues: by_class.contains(&Some(true)),
            by_class,
        }
    }
}

struct Numbers {
    highest: ClientId,
    returned: Receiver<ClientId>,
}

/// The arbiter's side of the lobby. Nothing that it does waits for a client.
pub(crate) struct Door {
    pub lobby: Arc<Lobby>,
    pub arrivals: Receiver<Seat>,
    pub departures: Sender<ClientId>,
}

impl Door {
    pub fn new(tree: &Tree) -> Self {
        let (arrive, arrivals) = mpsc::channel();
        let (departures, returned) = mpsc::channel();
        let lobby = Arc::new(Lobby {
            doorbell: Doorbell::new(MAX_CLIENTS + 1),
            attendant: OnceLock::new(),
            porter: OnceLock::new(),
            closed: AtomicBool::new(false),
            closing: Mutex::new(()),
            leaves: Mutex::new(Leaves::new(tree)),
            arrivals: arrive,
            numbers: Mutex::new(Numbers {
                highest: HOLDER,
                returned,
            }),
        });
        Self {
            lobby,
            arrivals,
            departures,
        }
    }
}

impl Lobby {
    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    /// Refuses all later clients. False if it did already.
    pub fn close(&self) -> bool {
        !self.closed.swap(true, Relaxed)
    }

    /// The arbiter holds this from before it closes until it has said what it took from each client.
    pub fn closing(&self) -> MutexGuard<'_, ()> {
        self.closing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn leaves(&self) -> MutexGuard<'_, Leaves> {
        self.leaves.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether a client with these options feeds flow queues.
    pub fn has_flow_queues(&self, options: Options) -> Result<bool, Error> {
        let leaves = self.leaves();
        let has_flows = match options.feeds {
            Feeds::OwnClass(_) => false,
            Feeds::Class(class) => {
                let leaf = leaves.by_class.get(class.index()).copied().flatten();
                leaf.ok_or(Error::Class(class))?
            }
            Feeds::ManyClasses => leaves.any_flow_queues,
        };
        Ok(has_flows || options.flows)
    }

    /// Numbers a new seat, and passes it to the arbiter.
    pub fn seat(&self, seat: impl FnOnce(ClientId) -> Seat) -> Result<ClientId, Error> {
        if self.is_closed() {
            return Err(Error::Closed);
        }
        let id = self.take_number()?;
        self.arrivals.send(seat(id)).map_err(|_| Error::Closed)?;
        Ok(id)
    }

    /// Has the arbiter look at a client that it does not poll.
    #[cold]
    pub fn ring(&self, client: ClientId) {
        self.doorbell.ring(client);
        if let Some(attendant) = self.attendant.get() {
            attendant.summon();
        }
    }

    fn take_number(&self) -> Result<ClientId, Error> {
        let mut numbers = self.numbers.lock().unwrap_or_else(PoisonError::into_inner);
        if let Ok(number) = numbers.returned.try_recv() {
            return Ok(number);
        }
        if numbers.highest == MAX_CLIENTS {
            return Err(Error::TooManyClients);
        }
        numbers.highest += 1;
        Ok(numbers.highest)
    }
}

/// Lets any thread join an arbiter, while it runs.
#[derive(Clone)]
pub struct Clients(pub(crate) Arc<Lobby>);

impl Clients {
    /// Makes a client. It costs the arbiter nothing until it sends, and leaves when it is dropped.
    pub fn join(&self, options: Options) -> Result<Client, Error> {
        let lobby = &self.0;
        if !(1..=Options::MAX_CAPACITY).contains(&options.capacity) {
            return Err(Error::Capacity(options.capacity));
        }
        let with_flows = lobby.has_flow_queues(options)?;
        let capacity = options.capacity.max(2 * fairwire_mailbox::LINE);
        let (producer, consumer) = mailbox(capacity << usize::from(with_flows));
        // The arbiter holds a mailbox of requests, and the client may have sent as many again.
        let (outbox, reader) = options.grants.then(|| reply::channel(2 * capacity)).unzip();
        let ((inbox, sleeper), status) = (reader.unzip(), Status::private());
        let seat = |id| Seat::new(id, options, (consumer, with_flows), outbox, status.clone());
        let link = Link::Lobby(lobby.clone(), lobby.seat(seat)?);
        Ok(Client::new(
            link,
            (producer, with_flows),
            status,
            inbox,
            sleeper,
        ))
    }
}
