//! The sender's side.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use fairwire_mailbox::Producer;

use crate::lobby::Lobby;
use crate::reply::Inbox;
use crate::seat::Status;
use crate::ticket::ClientId;
use crate::{Reply, Request, SendError};

/// What a send achieved, and news of the ones before it.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Receipt {
    /// How many requests the mailbox took.
    pub accepted: usize,
    /// How many of this client's packets the scheduler has dropped since the last receipt.
    pub dropped: u64,
}

/// One sender's mailbox. Dropping it leaves the arbiter, and what it has sent still goes out.
pub struct Client {
    mailbox: Producer,
    /// Whether a second word, with the flow, follows each request.
    with_flows: bool,
    drops_reported: u64,
    status: Arc<Status>,
    lobby: Arc<Lobby>,
    id: ClientId,
    replies: Option<Inbox>,
}

impl Client {
    pub(crate) fn new(
        id: ClientId,
        lobby: Arc<Lobby>,
        (mailbox, with_flows): (Producer, bool),
        replies: Option<Inbox>,
        status: Arc<Status>,
    ) -> Self {
        Self {
            mailbox,
            with_flows,
            drops_reported: 0,
            status,
            lobby,
            id,
            replies,
        }
    }

    /// Asks to send one packet. It never waits.
    ///
    /// If the arbiter's thread is asleep and no other client is at work, this runs the scan, and so
    /// the sink, in the calling thread.
    #[inline(always)]
    pub fn send(&mut self, request: Request) -> Result<Receipt, SendError> {
        self.admit()?;
        self.write(request);
        Ok(self.announce(1))
    }

    /// Asks to send as many packets as the mailbox has room for, and takes no more than those from
    /// the iterator. It fails only if there is room for none.
    #[inline]
    pub fn send_batch(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Receipt, SendError> {
        self.admit()?;
        let mut requests = requests.into_iter();
        let mut accepted = 0;
        if self.with_flows {
            while self.mailbox.has_room()
                && let Some(request) = requests.next()
            {
                self.write(request);
                accepted += 1;
            }
        } else {
            accepted = self.mailbox.extend(requests.map(|request| request.slot));
        }
        Ok(self.announce(accepted))
    }

    #[inline(always)]
    fn admit(&mut self) -> Result<(), SendError> {
        if self.lobby.is_closed() {
            Err(SendError::Closed)
        } else if self.mailbox.has_room() {
            Ok(())
        } else {
            Err(SendError::Full)
        }
    }

    /// Room comes in whole cache lines, so where one word of a pair fits, both do.
    #[inline(always)]
    fn write(&mut self, request: Request) {
        let mut written = self.mailbox.push(request.slot);
        if self.with_flows {
            written = self.mailbox.push(request.flow);
        }
        debug_assert!(written.is_ok());
    }

    #[inline(always)]
    fn announce(&mut self, accepted: usize) -> Receipt {
        if accepted > 0 && self.status.parked.must_call() {
            self.lobby.ring(self.id);
        }
        let drops = self.status.drops.load(Relaxed);
        let dropped = drops - std::mem::replace(&mut self.drops_reported, drops);
        Receipt { accepted, dropped }
    }

    /// Passes up to `max` grants and drops to `receive`, and returns how many. Only a client that
    /// joined with [`Options::grants`](crate::Options::grants) gets any.
    ///
    /// The link moves on whether or not a grant is used. A client that leaves its grants unread
    /// only has its own mailbox fill.
    #[inline]
    pub fn receive(&mut self, max: usize, receive: impl FnMut(Reply)) -> usize {
        let Some(replies) = &mut self.replies else {
            return 0;
        };
        let count = replies.receive(max, receive);
        if count > 0 && self.status.parked.must_call() && self.status.backed_up.load(Relaxed) {
            self.lobby.ring(self.id);
        }
        count
    }

    /// Waits for something to [`receive`](Self::receive), for `timeout` at most: it spins briefly,
    /// then blocks. Returns false if nothing can ever come.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        self.replies.as_mut().is_some_and(|replies| {
            replies.wait(timeout);
            !replies.is_finished()
        })
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.status.left.store(true, Release);
        self.lobby.ring(self.id);
    }
}
