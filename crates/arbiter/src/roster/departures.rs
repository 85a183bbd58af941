//! What a client is owed when its packets leave the scheduler.

use super::{Roster, seated};
use crate::reply::Outbox;
use crate::ticket::{ClientId, HOLDER, Ticket};

impl Roster {
    /// Counts packets of one client out of the scheduler.
    #[inline(always)]
    pub fn count_out(&mut self, ticket: Ticket, packets: u64) {
        let countdown = &mut self.countdowns[ticket.client()];
        let before = std::mem::replace(countdown, countdown.wrapping_sub(packets));
        if (1..=packets).contains(&before) {
            self.recall(ticket.client());
        }
    }

    #[cold]
    fn recall(&mut self, id: ClientId) {
        self.recalled.push(id);
    }

    /// Tells a client, at its next send, that it has lost a packet.
    pub fn report_drop(&mut self, ticket: Ticket) {
        if ticket.client() != HOLDER {
            let entry = seated(&mut self.entries, ticket.client());
            entry.seat.report_drop();
        }
    }

    /// Where a client that takes grants gets its packets back, unless it has left.
    #[inline]
    pub fn outbox(&mut self, ticket: Ticket) -> Option<&mut Outbox> {
        let entry = self.entries[ticket.client()].as_mut()?;
        if !std::mem::replace(&mut entry.answered, true) {
            self.answered.push(ticket.client());
        }
        entry.seat.replies.as_deref_mut()
    }

    /// Ends a batch of replies.
    #[inline]
    pub fn post_replies(&mut self) {
        while let Some(id) = self.answered.pop() {
            let entry = seated(&mut self.entries, id);
            entry.answered = false;
            // Parking it anew makes sure that it rings when it has made room.
            if entry.seat.is_backed_up() && entry.held_until.is_none() {
                entry.seat.set_parked(false);
                self.poll(id);
            }
        }
    }
}
