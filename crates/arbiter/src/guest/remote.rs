//! A guest, as its own process holds it.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::Arc;

use fairwire_mailbox::{Buffers, Fences, Memory, Wire};

use super::layout::Header;
use super::{Mode, Offer};
use crate::Client;
use crate::bell::{Bed, Sleeper};
use crate::client::Link;
use crate::reply::Inbox;

/// The client's end of a guest's memory and socket.
pub struct Remote {
    /// It sends and receives as a client in the arbiter's process does. If it hands over frames, a
    /// handle is the number of a buffer, and [`wait`](Client::wait) waits for room.
    pub client: Client,
    wire: Arc<Wire>,
}

impl Remote {
    /// Maps and seals the memory. The client may be used once the arbiter's process has seated it.
    ///
    /// A guest that hands over frames also gets a buffer for each slot of its mailbox. If it uses
    /// them in turn, the next is free whenever the mailbox has room.
    pub fn attach(offer: &Offer, socket: OwnedFd) -> io::Result<(Self, Option<Buffers>)> {
        let (layout, shape) = (offer.layout, offer.layout.shape);
        let mut memory = Memory::open(offer.file.as_fd(), shape.bytes())?;
        Memory::seal(offer.file.as_fd())?;
        let fences = match layout.remote_fences {
            true => Fences::from_process(),
            false => Fences::Own,
        };
        let Header {
            status,
            wire,
            asleep,
        } = Header::cut(&mut memory, fences, socket.into(), false);
        let mailbox = (memory.producer(layout.request_slots()), layout.with_flows);
        let (replies, buffers) = match shape.mode() {
            Mode::Frames => (
                None,
                Some(memory.buffers(shape.capacity(), shape.max_len() as usize)),
            ),
            Mode::Grants => (
                Some(Inbox::new(memory.consumer(layout.reply_slots()))),
                None,
            ),
        };
        let wire = Arc::new(wire);
        let sleeper = Some(Sleeper::new(asleep, Bed::Process(wire.clone())));
        let client = Client::new(Link::Wire(wire.clone()), mailbox, status, replies, sleeper);
        Ok((Self { client, wire }, buffers))
    }

    /// Asks the system whether the arbiter's process is still there. Once this, a send or a wait has
    /// found it gone, the client is closed.
    pub fn probe(&mut self) {
        if self.wire.is_cut() {
            self.client.status.close();
        }
    }

    /// For an event loop, before it blocks on the socket: asks to be woken for what
    /// [`wait`](Client::wait) waits for. False if that has come already, or the client is closed.
    pub fn arm(&mut self) -> bool {
        self.client.sleeper.iter_mut().for_each(Sleeper::park);
        if !self.wire.clear() {
            self.client.status.close();
        }
        !self.client.has_news()
    }
}

impl AsFd for Remote {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.wire.as_fd()
    }
}
