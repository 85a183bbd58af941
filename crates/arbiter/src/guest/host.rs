//! A guest, as the arbiter's process holds it.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::Release;

use fairwire_mailbox::{Fences, Memory, Wire};
use fairwire_sched::{ClassId, Overhead};

use super::layout::Header;
use super::{Layout, Mode, Shape, Visit};
use crate::lobby::Lobby;
use crate::reply::Outbox;
use crate::seat::Seat;
use crate::status::Status;
use crate::ticket::ClientId;
use crate::{Clients, Error, Options};

/// What the other process needs to [`attach`](super::Remote::attach).
#[derive(Debug)]
pub struct Offer {
    /// How the memory is laid out.
    pub layout: Layout,
    /// The memory's sealed file.
    pub file: OwnedFd,
}

/// A client in another process. Dropping it closes the client: the frames that are in its mailbox
/// still go out.
pub struct Guest {
    id: ClientId,
    lobby: Arc<Lobby>,
    status: Status,
    wire: Arc<Wire>,
    memory: Arc<Memory>,
    parting: u64,
}

/// Keeps a guest's memory, so that the arbiter's thread never has to free it.
pub struct Lease(Arc<Memory>);

impl Clients {
    /// Seats a guest in a leaf of the tree. `socket` is connected to its process, and keeps message
    /// boundaries. A request for a grant is charged its length with `overhead`.
    pub fn host(
        &self,
        class: ClassId,
        shape: Shape,
        overhead: Overhead,
        socket: Arc<OwnedFd>,
    ) -> Result<(Guest, Offer), Error> {
        let lobby = &self.0;
        let mut options = Options::class(class);
        options.grants = shape.mode() == Mode::Grants;
        let fences = Fences::to_processes();
        let layout = Layout {
            shape,
            with_flows: lobby.has_flow_queues(options)? && options.grants,
            remote_fences: fences == Fences::Processes,
        };
        let (mut memory, file) = Memory::create(shape.bytes()).map_err(Error::Memory)?;
        let Header {
            mut status,
            wire,
            bell,
        } = Header::cut(&mut memory, fences, socket, true);
        // Only this process may say whether the guest has gone.
        [status.gone] = Memory::private(Memory::for_words(1)).words();
        status.start();
        let mailbox = (memory.consumer(layout.request_slots()), layout.with_flows);
        let (outbox, visit) = match shape.mode() {
            Mode::Frames => {
                let buffers = memory.buffers(shape.capacity(), shape.max_len() as usize);
                (None, Visit::with_frames(buffers, bell))
            }
            Mode::Grants => {
                let outbox = Outbox::new(memory.producer(layout.reply_slots()), bell);
                (Some(outbox), Visit::with_grants(shape.max_len(), overhead))
            }
        };
        let seat = |id| Seat::new(id, options, mailbox, outbox, status.clone()).for_guest(visit);
        let guest = Guest {
            id: lobby.seat(seat)?,
            lobby: lobby.clone(),
            status,
            wire,
            memory: Arc::new(memory),
            parting: Status::LEFT,
        };
        Ok((guest, Offer { layout, file }))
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
    /// frees the memory.
    pub fn is_over(&self) -> bool {
        !self.0.is_in_use()
    }
}
