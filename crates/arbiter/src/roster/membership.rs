//! How clients come, change classes and go.

use fairwire_mailbox::Fences;

use super::{Entry, Roster, UNCOUNTED, seated};
use crate::Heirs;
use crate::lobby::Leaves;
use crate::seat::{Queues, Seat};
use crate::ticket::ClientId;

impl Roster {
    /// Makes a client the owner of its class, if the present one is idle.
    #[inline]
    pub(super) fn claim_class(&mut self, id: ClientId, queues: &mut Queues) {
        let seat = &seated(&mut self.entries, id).seat;
        if !seat.would_own() {
            return;
        }
        if let Some(owner) = queues.tokens.find_owner(seat.class()) {
            let entry = seated(&mut self.entries, owner);
            if entry.polled || entry.held_until.is_some() || self.countdowns[owner] > 1 {
                return;
            }
            entry.seat.disown(queues);
        }
        seated(&mut self.entries, id).seat.own(queues);
    }

    /// Seats every client that has joined.
    pub fn admit(&mut self, queues: &mut Queues) {
        for mut seat in self.door.arrivals.try_iter() {
            let id = seat.id();
            if id >= self.entries.len() {
                self.entries.resize_with(id + 1, || None);
                self.countdowns.resize(id + 1, UNCOUNTED);
            }
            seat.open(queues);
            self.countdowns[id] = if seat.is_counted() { 1 } else { UNCOUNTED };
            self.entries[id] = Some(Entry {
                seat,
                polled: false,
                heard: false,
                answered: false,
                held_until: None,
                moved: false,
            });
        }
    }

    /// Points every client, and all who join from now on, at a new tree.
    pub fn reseat(&mut self, heirs: &Heirs, leaves: &mut Leaves, queues: &mut Queues) {
        std::mem::swap(&mut *self.door.lobby.leaves(), leaves);
        for entry in self.entries.iter_mut().flatten() {
            if entry.seat.is_one_class() {
                entry.seat.follow(heirs, queues);
                entry.moved = true;
            }
        }
    }

    pub(super) fn retire(&mut self, id: ClientId, queues: &mut Queues) {
        if let Some(entry) = self.entries[id].take() {
            entry.seat.close(queues);
            // The lobby is the receiver, and the door keeps it alive.
            let _ = self.door.departures.send(id);
        }
    }

    /// Refuses all later requests, and stages those that are still in the mailboxes of threads.
    pub fn close(&mut self, queues: &mut Queues) {
        let lobby = self.door.lobby.clone();
        let _closing = lobby.closing();
        if !lobby.close() {
            return;
        }
        self.seats().for_each(Seat::refuse);
        // After this, a send is either in its mailbox, or finds the lobby closed.
        Fences::among_threads().settle();
        self.admit(queues);
        for seat in self.seats() {
            if !seat.is_guest() {
                seat.stage(seat.capacity(), &mut queues.staged, std::convert::identity);
            }
            seat.sign_off();
        }
    }

    fn seats(&mut self) -> impl Iterator<Item = &mut Seat> {
        self.entries
            .iter_mut()
            .flatten()
            .map(|entry| &mut entry.seat)
    }

    /// Forgets every client. No packet of theirs may be left.
    pub fn clear(&mut self) {
        self.entries.fill_with(|| None);
        self.polled.clear();
        self.recalled.clear();
        self.behind = false;
    }
}

impl Drop for Roster {
    fn drop(&mut self) {
        let lobby = self.door.lobby.clone();
        let _closing = lobby.closing();
        lobby.close();
        self.seats().for_each(|seat| seat.sign_off());
        self.door
            .arrivals
            .try_iter()
            .for_each(|seat| seat.sign_off());
    }
}
