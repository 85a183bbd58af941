//! Which clients a scan reads. A client costs a scan nothing unless it is *polled*.
//!
//! | state | when | polled again |
//! |---|---|---|
//! | polled | it has sent lately | |
//! | parked | it has been quiet for a sweep or two | when it rings |
//! | held | it feeds one class, and the scheduler has a mailbox's worth of its packets | when half have gone |

mod departures;
mod membership;

use fairwire_mailbox::Fences;
use fairwire_sched::{Nanos, Tree};

use crate::guest::BUDGET;
use crate::lobby::Door;
use crate::seat::{Queues, Seat};
use crate::ticket::ClientId;
use crate::{Clients, Sink};

/// How often quiet clients are parked, in nanoseconds. A sweep that parks any costs a system call.
const SWEEP: u64 = 1_000_000;
/// How many clients ahead of the one being read a mailbox is prefetched.
const FETCH_AHEAD: usize = 12;

/// A countdown that can neither run out nor overflow, for packets that are not all counted.
const UNCOUNTED: u64 = 1 << 63;

/// What a scan does about polling.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub(crate) enum Polling {
    /// More scans are coming: poll the clients that ring, and park those that have gone quiet.
    Continue,
    /// The next scan may be far off: every client must ring.
    Stop,
}

struct Entry {
    seat: Seat,
    polled: bool,
    /// It has sent since the last sweep.
    heard: bool,
    /// It has replies that have not been posted.
    answered: bool,
    /// While it is held, how many of its packets the scheduler has when the hold ends.
    held_until: Option<u64>,
    /// Its packets changed trees and lost their flows on the way, so later ones must wait for them.
    moved: bool,
}

pub(crate) struct Roster {
    door: Door,
    entries: Vec<Option<Entry>>,
    /// For each client, how many of its packets must go before it is recalled. This is all that a
    /// departure touches, so it has an array of its own. Unless the client is held, it is one
    /// more than the client's packets in the scheduler, and so never reaches zero.
    countdowns: Vec<u64>,
    polled: Vec<ClientId>,
    /// Clients to poll from the next scan on.
    recalled: Vec<ClientId>,
    answered: Vec<ClientId>,
    /// The last scan left a guest's mailbox unread, for want of budget.
    behind: bool,
    held: usize,
    /// No held client can run out of packets in this many departures after its recall.
    margin: usize,
    next_sweep: Nanos,
}

impl Roster {
    pub fn new(tree: &Tree) -> Self {
        Self {
            door: Door::new(tree),
            entries: vec![None],
            countdowns: vec![UNCOUNTED],
            polled: Vec::new(),
            recalled: Vec::new(),
            answered: Vec::new(),
            behind: false,
            held: 0,
            margin: usize::MAX,
            next_sweep: Nanos(0),
        }
    }

    pub fn clients(&self) -> Clients {
        Clients(self.door.lobby.clone())
    }

    pub fn polled(&self) -> usize {
        self.polled.len() + self.recalled.len()
    }

    /// Whether a client that was held or passed over may have requests that the next decisions must see.
    #[inline]
    pub fn has_recalls(&self) -> bool {
        !self.recalled.is_empty() || self.behind
    }

    /// How many decisions may be made between two looks at [`has_recalls`](Self::has_recalls).
    #[inline]
    pub fn margin(&self) -> usize {
        self.margin
    }

    /// Moves every waiting request to the scheduler, and returns how many.
    #[inline]
    pub fn collect(
        &mut self,
        now: Nanos,
        polling: Polling,
        queues: &mut Queues,
        sink: &mut impl Sink,
    ) -> usize {
        if self.door.lobby.doorbell.is_ringing() || self.has_recalls() {
            self.attend(polling, queues);
        }
        if self.polled.is_empty() {
            return 0;
        }
        if polling == Polling::Stop || now >= self.next_sweep {
            self.sweep(now, polling, queues);
        }
        self.read_polled(now, queues, sink)
    }

    /// Starts to poll the clients that have rung or been recalled.
    fn attend(&mut self, polling: Polling, queues: &mut Queues) {
        let mut rung = std::mem::take(&mut self.recalled);
        for id in rung.drain(..) {
            self.end_hold(id);
            self.poll(id);
            self.claim_class(id, queues);
        }
        self.behind = false;
        self.door.lobby.doorbell.answer(|id| rung.push(id));
        for id in rung.drain(..) {
            if self.entries.get(id).is_none_or(Option::is_none) {
                self.admit(queues);
            }
            // A client's last ring may be answered after it has been retired.
            let Some(Some(entry)) = self.entries.get_mut(id) else {
                continue;
            };
            entry.seat.check_presence();
            if entry.held_until.is_none() {
                if polling == Polling::Continue {
                    entry.seat.set_parked(false);
                }
                self.poll(id);
                self.claim_class(id, queues);
            }
        }
        self.recalled = rung;
    }

    fn poll(&mut self, id: ClientId) {
        let entry = seated(&mut self.entries, id);
        entry.heard = true;
        if !std::mem::replace(&mut entry.polled, true) {
            self.polled.push(id);
        }
    }

    /// Parks clients. Each is read once more, in this scan, before it leaves the list.
    fn sweep(&mut self, now: Nanos, polling: Polling, queues: &mut Queues) {
        let (mut threads, mut processes) = (None, None);
        for index in 0..self.polled.len() {
            let id = self.polled[index];
            self.claim_class(id, queues);
            let entry = seated(&mut self.entries, id);
            let heard = std::mem::take(&mut entry.heard);
            if !entry.seat.is_parked() && (!heard || polling == Polling::Stop) {
                entry.seat.set_parked(true);
                let kind = match entry.seat.is_guest() {
                    true => &mut processes,
                    false => &mut threads,
                };
                *kind = Some(entry.seat.fences());
            }
        }
        threads
            .into_iter()
            .chain(processes)
            .for_each(Fences::settle);
        self.next_sweep = Nanos(now.0.saturating_add(SWEEP));
    }

    fn read_polled(&mut self, now: Nanos, queues: &mut Queues, sink: &mut impl Sink) -> usize {
        let (mut collected, mut kept, mut served) = (0, 0, 0);
        queues.budget = BUDGET;
        for &id in self.polled.iter().take(FETCH_AHEAD) {
            seated(&mut self.entries, id).seat.prefetch();
        }
        for index in 0..self.polled.len() {
            if let Some(&ahead) = self.polled.get(index + FETCH_AHEAD) {
                seated(&mut self.entries, ahead).seat.prefetch();
            }
            let id = self.polled[index];
            let had_budget = queues.budget > 0;
            let (count, stays) = self.read(id, now, queues, sink);
            collected += count;
            self.polled[kept] = id;
            kept += usize::from(stays);
            if had_budget {
                served = kept;
            }
        }
        self.polled.truncate(kept);
        if self.behind {
            self.polled.rotate_left(served);
        }
        collected
    }

    /// Returns how many requests a polled client had, and whether it is still polled.
    #[inline]
    fn read(
        &mut self,
        id: ClientId,
        now: Nanos,
        queues: &mut Queues,
        sink: &mut impl Sink,
    ) -> (usize, bool) {
        let entry = seated(&mut self.entries, id);
        if entry.moved {
            entry.moved = false;
            if self.countdowns[id] > 1 {
                self.hold(id, 0);
                return (0, false);
            }
        }
        let seat = &mut entry.seat;
        let (capacity, queued) = (seat.capacity(), self.countdowns[id] - 1);
        let room = match seat.is_one_class() {
            true => capacity - queued as usize,
            false => capacity,
        };
        let count = if seat.is_backed_up() {
            0
        } else {
            seat.collect(now, room, queues, sink)
        };
        self.countdowns[id] += count as u64;
        entry.heard |= count > 0;
        if seat.is_one_class() && count == room {
            self.margin = self.margin.min(capacity / 2);
            self.hold(id, capacity as u64 / 2);
        } else if queues.budget == 0 && seat.is_guest() {
            self.behind = true;
            return (count, true);
        } else if seat.leaving && seat.is_counted() && self.countdowns[id] > 1 {
            self.hold(id, 0);
        } else if seat.leaving {
            self.retire(id, queues);
        } else {
            entry.polled = !seat.is_parked();
            return (count, entry.polled);
        }
        (count, false)
    }

    /// Leaves a client alone until the scheduler has only `until` of its packets.
    fn hold(&mut self, id: ClientId, until: u64) {
        let entry = seated(&mut self.entries, id);
        entry.seat.set_parked(false);
        (entry.polled, entry.held_until) = (false, Some(until));
        self.countdowns[id] -= until + 1;
        self.held += 1;
    }

    fn end_hold(&mut self, id: ClientId) {
        let entry = seated(&mut self.entries, id);
        if let Some(until) = entry.held_until.take() {
            // Packets that went after the recall took the countdown below zero.
            self.countdowns[id] = self.countdowns[id].wrapping_add(until + 1);
            self.held -= 1;
            if self.held == 0 {
                self.margin = usize::MAX;
            }
        }
    }
}

#[inline]
fn seated(entries: &mut [Option<Entry>], id: ClientId) -> &mut Entry {
    entries[id]
        .as_mut()
        .expect("a client keeps its seat while it is polled or has packets")
}
