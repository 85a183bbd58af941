//! A guest, as the arbiter's process holds it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use fairwire_mailbox::{Fences, Memory, Porter, Wire};
use fairwire_sched::{ClassId, Overhead};

use super::layout::Header;
use super::{Layout, Mode, Shape, Visit};
use crate::bell::{Bell, Pull};
use crate::lobby::Lobby;
use crate::reply::Outbox;
use crate::seat::Seat;
use crate::status::Status;
use crate::ticket::ClientId;
use crate::{Clients, Error, Options};

/// What the other process needs to [`attach`](super::Remote::attach).
#[derive(Clone, Debug)]
pub struct Offer {
    /// How the memory is laid out.
    pub layout: Layout,
    /// The memory's file.
    pub file: Arc<OwnedFd>,
}

/// The memory of a guest that has no seat yet.
pub struct Invitation {
    offer: Offer,
    memory: Memory,
}

impl Invitation {
    /// What to pass on to the guest's process.
    pub fn offer(&self) -> Offer {
        self.offer.clone()
    }
}

/// A client in another process. Dropping it closes the client: the frames that are in its mailbox
/// still go out.
pub struct Guest {
    id: ClientId,
    lobby: Arc<Lobby>,
    status: Status,
    wire: Wire,
    memory: Arc<Memory>,
    parting: u64,
}

/// Keeps a guest's memory, so that the arbiter's thread never has to unmap it.
pub struct Lease(Arc<Memory>);

impl Clients {
    /// Makes the memory for a guest in a leaf of the tree.
    pub fn invite(&self, class: ClassId, shape: Shape) -> Result<Invitation, Error> {
        let has_flows = self.0.has_flow_queues(Options::class(class))?;
        let layout = Layout {
            shape,
            with_flows: has_flows && shape.mode() == Mode::Grants,
            remote_fences: Fences::to_processes() == Fences::Processes,
        };
        let (memory, file) = Memory::create(shape.bytes()).map_err(Error::Memory)?;
        let file = file.into();
        Ok(Invitation {
            offer: Offer { layout, file },
            memory,
        })
    }

    /// Seats a guest that has attached, in its leaf as the tree now numbers it. `socket` is
    /// connected to its process, and keeps message boundaries. A request for a grant is charged its
    /// length with `overhead`.
    pub fn host(
        &self,
        Invitation { offer, mut memory }: Invitation,
        class: ClassId,
        overhead: Overhead,
        socket: Arc<OwnedFd>,
    ) -> Result<Guest, Error> {
        let (lobby, layout, shape) = (&self.0, offer.layout, offer.layout.shape);
        let mut options = Options::class(class);
        options.grants = shape.mode() == Mode::Grants;
        lobby.has_flow_queues(options)?;
        memory.secure(offer.file.as_fd()).map_err(Error::Memory)?;
        let Header {
            mut status,
            wire,
            asleep,
        } = Header::cut(&mut memory, Fences::to_processes(), socket, true);
        // Only this process may say whether the guest has gone.
        [status.gone] = Memory::private(Memory::for_words(1)).words();
        status.start();
        let bell = Bell::new(asleep, Pull::Process(self.porter()?.knocker(&wire)));
        let mailbox = (memory.consumer(layout.request_slots()), layout.with_flows);
        let (outbox, frames) = match shape.mode() {
            Mode::Frames => {
                let buffers = memory.buffers(shape.capacity(), shape.max_len() as usize);
                (None, Some((buffers, bell)))
            }
            Mode::Grants => {
                let replies = memory.producer(layout.reply_slots());
                (Some(Outbox::new(replies, bell)), None)
            }
        };
        let visit = Visit::new(shape.max_len(), overhead, frames);
        let seat = |id| Seat::new(id, options, mailbox, outbox, status.clone()).for_guest(visit);
        Ok(Guest {
            id: lobby.seat(seat)?,
            lobby: lobby.clone(),
            status,
            wire,
            memory: Arc::new(memory),
            parting: Status::LEFT,
        })
    }

    fn porter(&self) -> Result<&Porter, Error> {
        if let Some(porter) = self.0.porter.get() {
            return Ok(porter);
        }
        let porter = Porter::start().map_err(Error::Porter)?;
        Ok(self.0.porter.get_or_init(|| porter))
    }
}

impl Guest {
    /// Passes on the guest's call for a scan. False if its process has closed the socket.
    pub fn answer(&self) -> bool {
        let is_there = self.wire.clear();
        self.lobby.ring(self.id);
        is_there
    }

    /// Closes the client, and reads nothing more from its mailbox.
    pub fn expel(mut self) {
        self.parting = Status::EXPELLED;
    }

    /// A hold on the guest's memory.
    pub fn lease(&self) -> Lease {
        Lease(self.memory.clone())
    }
}

impl AsFd for Guest {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wire.as_fd()
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.status.close();
        self.wire.cut();
        self.status.gone.store(self.parting, Release);
        self.lobby.ring(self.id);
    }
}

impl Lease {
    /// Whether the guest has been dropped and its last packet has gone, so that dropping the lease
    /// unmaps the memory.
    pub fn is_over(&self) -> bool {
        !self.0.is_in_use()
    }
}
