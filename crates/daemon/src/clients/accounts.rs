//! What each user holds, and how it comes back.

use std::collections::HashMap;
use std::os::fd::{AsFd, OwnedFd};
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use fairwire_arbiter::guest::Lease;
use fairwire_client::{Reason, Refusal};

use super::listener::has_unread;

/// How often to look whether the packets of clients that have gone have left.
const RECLAIM_EVERY: Duration = Duration::from_millis(10);

/// What clients hold. One that has gone counts until its last packet has left.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub struct Usage {
    /// Connections, whether or not they have said hello.
    pub clients: usize,
    /// Their shared memory.
    pub bytes: u64,
}

#[derive(Default)]
struct Books {
    users: HashMap<u32, Usage>,
    total: Usage,
}

impl Books {
    fn change(&mut self, user: u32, change: impl Fn(&mut Usage)) {
        change(self.users.entry(user).or_default());
        change(&mut self.total);
    }

    fn of(&self, user: u32) -> Usage {
        self.users.get(&user).copied().unwrap_or_default()
    }
}

#[derive(Clone, Default)]
pub(super) struct Accounts(Arc<Mutex<Books>>);

/// One client's part of its user's account, until it is dropped.
pub(super) struct Charge {
    accounts: Accounts,
    pub user: u32,
    bytes: u64,
}

impl Accounts {
    fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn total(&self) -> Usage {
        self.books().total
    }

    /// Counts one more client, unless the user has `most` or the daemon has `most_of_all`.
    pub fn open(&self, user: u32, most: usize, most_of_all: usize) -> Result<Charge, Refusal> {
        let mut books = self.books();
        if books.of(user).clients >= most {
            return Err(Reason::Limit.because(format!(
                "user {user} has reached the daemon's `max_clients` of {most}"
            )));
        }
        if books.total.clients >= most_of_all {
            return Err(Reason::Limit.because(format!(
                "the daemon has room for only {most_of_all} clients"
            )));
        }
        books.change(user, |usage| usage.clients += 1);
        Ok(Charge {
            accounts: self.clone(),
            user,
            bytes: 0,
        })
    }
}

impl Charge {
    /// Counts the client's memory, unless its user would have more than `most`.
    pub fn add(&mut self, bytes: u64, most: u64) -> Result<(), Refusal> {
        let (mut books, user) = (self.accounts.books(), self.user);
        let held = books.of(user).bytes;
        if held + bytes > most {
            return Err(Reason::Limit.because(format!(
                "user {user} has {held} bytes of shared memory, and {bytes} more would exceed the daemon's `max_memory` of {most}"
            )));
        }
        books.change(user, |usage| usage.bytes += bytes);
        self.bytes += bytes;
        Ok(())
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.accounts.books().change(self.user, |usage| {
            usage.clients -= 1;
            usage.bytes -= self.bytes;
        });
    }
}

/// What a client that has gone still holds. It is freed before it stops counting.
pub(super) type Estate = (Remains, Charge);

pub(super) enum Remains {
    /// The arbiter has yet to finish with its memory.
    Memory(Lease),
    /// The file of its memory waits in its end of this socket.
    Offer(Arc<OwnedFd>),
}

impl Remains {
    fn is_held(&self) -> bool {
        match self {
            Self::Memory(lease) => !lease.is_over(),
            Self::Offer(socket) => has_unread(socket.as_fd()),
        }
    }
}

/// Frees each estate once nothing holds it, until no more can come.
pub(super) fn reclaim(estates: &Receiver<Estate>) {
    while let Ok(first) = estates.recv() {
        let mut held = vec![first];
        while !held.is_empty() {
            let next = Instant::now() + RECLAIM_EVERY;
            while let Some(left) = next.checked_duration_since(Instant::now()) {
                match estates.recv_timeout(left) {
                    Ok(estate) => held.push(estate),
                    Err(RecvTimeoutError::Timeout) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                }
            }
            held.retain(|(remains, _)| remains.is_held());
        }
    }
}
