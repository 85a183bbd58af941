//! The sender's side.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, Release};
use std::time::Duration;

use fairwire_mailbox::{Producer, Wire};

use crate::bell::Sleeper;
use crate::lobby::Lobby;
use crate::reply::Inbox;
use crate::status::Status;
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

/// How a client calls an arbiter that does not poll it.
pub(crate) enum Link {
    Lobby(Arc<Lobby>, ClientId),
    Wire(Arc<Wire>),
}

/// One sender's mailbox. Dropping it leaves the arbiter, and what it has sent still goes out.
pub struct Client {
    mailbox: Producer,
    /// Whether a second word, with the flow, follows each request.
    with_flows: bool,
    drops_reported: u64,
    pub(crate) status: Status,
    link: Link,
    replies: Option<Inbox>,
    pub(crate) sleeper: Option<Sleeper>,
}

impl Client {
    pub(crate) fn new(
        link: Link,
        (mailbox, with_flows): (Producer, bool),
        status: Status,
        replies: Option<Inbox>,
        sleeper: Option<Sleeper>,
    ) -> Self {
        Self {
            mailbox,
            with_flows,
            drops_reported: 0,
            status,
            link,
            replies,
            sleeper,
        }
    }

    /// Asks to send one packet. It never waits.
    ///
    /// If the arbiter's thread is asleep and no other client is at work, this runs the scan, and so
    /// the sink, in the calling thread.
    #[inline(always)]
    pub fn send(&mut self, request: Request) -> Result<Receipt, SendError> {
        self.ready()?;
        self.write(request);
        self.announce(1)
    }

    /// Asks to send as many packets as the mailbox has room for, and takes no more than those from
    /// the iterator. It fails only if none is accepted. While the arbiter closes, the last of those
    /// taken may be refused.
    #[inline]
    pub fn send_batch(
        &mut self,
        requests: impl IntoIterator<Item = Request>,
    ) -> Result<Receipt, SendError> {
        self.ready()?;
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
        self.announce(accepted)
    }

    /// Fails as a send would.
    #[inline(always)]
    pub fn ready(&mut self) -> Result<(), SendError> {
        if self.is_closed() {
            Err(SendError::Closed)
        } else if self.mailbox.has_room() {
            Ok(())
        } else {
            Err(SendError::Full)
        }
    }

    /// Whether the arbiter is known to take no more requests.
    #[inline(always)]
    pub fn is_closed(&self) -> bool {
        !self.status.is_open()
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
    fn announce(&mut self, mut accepted: usize) -> Result<Receipt, SendError> {
        if accepted > 0 && self.status.parked.must_call() {
            accepted = self.call(accepted).ok_or(SendError::Closed)?;
        }
        let drops = self.status.drops.load(Relaxed);
        let dropped = drops.saturating_sub(std::mem::replace(&mut self.drops_reported, drops));
        Ok(Receipt { accepted, dropped })
    }

    /// Rings, and returns how many of the last `sent` requests the arbiter has seen or will see.
    ///
    /// An arbiter that closes parks every client first, so a send that it may miss comes here.
    #[cold]
    fn call(&self, sent: usize) -> Option<usize> {
        let unseen = match &self.link {
            Link::Wire(wire) if wire.raise() => return Some(sent),
            Link::Wire(_) => sent,
            Link::Lobby(lobby, id) => {
                lobby.ring(*id);
                if !lobby.is_closed() {
                    return Some(sent);
                }
                drop(lobby.closing());
                let taken = self.status.taken.load(Relaxed) as usize;
                let words = self.mailbox.position().wrapping_sub(taken);
                words.div_ceil(1 + usize::from(self.with_flows))
            }
        };
        self.status.close();
        sent.checked_sub(unseen).filter(|&seen| seen > 0)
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
        if count > 0 && self.status.parked.must_call() && self.status.backed_up.load(Relaxed) != 0 {
            self.call(0);
        }
        count
    }

    /// Waits for something to [`receive`](Self::receive), for `timeout` at most: it spins briefly,
    /// then blocks. Returns false if nothing can ever come.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        let Some(sleeper) = &mut self.sleeper else {
            return false;
        };
        let is_remote = matches!(self.link, Link::Wire(_));
        let (status, mailbox, replies) = (&self.status, &mut self.mailbox, self.replies.as_ref());
        let progress = replies.map_or(mailbox.position(), Inbox::position);
        if !sleeper.wait(timeout, progress, || {
            is_remote && !status.is_open() || has_come(replies, mailbox)
        }) {
            status.close();
        }
        match replies {
            Some(replies) if !is_remote => !replies.is_finished(),
            _ => status.is_open() || replies.is_some_and(|replies| !replies.is_empty()),
        }
    }

    /// Whether a guest's wait would end at once.
    pub(crate) fn has_news(&mut self) -> bool {
        self.is_closed() || has_come(self.replies.as_ref(), &mut self.mailbox)
    }
}

/// A client that takes grants waits for replies, and one that hands over frames for room.
#[inline]
fn has_come(replies: Option<&Inbox>, mailbox: &mut Producer) -> bool {
    replies.map_or_else(|| mailbox.has_room(), Inbox::has_news)
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Link::Lobby(lobby, id) = &self.link {
            self.status.gone.store(Status::LEFT, Release);
            lobby.ring(*id);
        }
    }
}
