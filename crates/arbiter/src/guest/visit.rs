//! How a scan reads a guest's mailbox, which may hold anything.

use fairwire_mailbox::Buffers;
use fairwire_sched::{Cause, Cells, Dropped, Nanos, Overhead, Packet};

use super::Shape;
use crate::Sink;
use crate::bell::Bell;
use crate::request::{FlowSlot, Slot};
use crate::seat::{Queues, Seat};
use crate::ticket::Ticket;

/// The work that one scan does for all guests, in requests for grants. However many guests fill
/// their mailboxes, and with whatever, the link is served in between.
pub(crate) const BUDGET: usize = 8192;
/// What a frame takes of the budget, and how many of its bytes take one more.
const FRAME_COST: usize = 16;
const BYTES_FOR_ONE: usize = 128;
/// Frames between two looks at the budget.
const STEP: usize = 16;

const SHORTEST: u32 = *Shape::LENGTHS.start();

/// What a seat keeps for a guest.
pub(crate) struct Visit {
    /// How many more requests may be read. A guest that has left could otherwise write on for ever.
    pub allowance: usize,
    max_len: u32,
    overhead: Overhead,
    /// If it hands over frames: their buffers, and how to tell it of room.
    frames: Option<(Buffers, Bell)>,
}

impl Visit {
    pub fn new(max_len: u32, overhead: Overhead, frames: Option<(Buffers, Bell)>) -> Self {
        Self {
            allowance: usize::MAX,
            max_len,
            overhead,
            frames,
        }
    }

    /// Takes up to `max` of the seat's requests, and returns how many. Each is queued or dropped.
    pub fn collect(
        &mut self,
        seat: &mut Seat,
        (now, max): (Nanos, usize),
        queues: &mut Queues,
        sink: &mut dyn Sink,
    ) -> usize {
        let max = max.min(self.allowance);
        let count = match &self.frames {
            Some((buffers, bell)) => {
                let count = self.adopt(seat, buffers, (now, max), queues, sink);
                if count > 0 {
                    bell.ring_if_parked();
                }
                seat.enqueue_staged(now, queues);
                count
            }
            None => {
                let count = self.ask(seat, (now, max.min(queues.budget)), queues);
                queues.budget -= count;
                count
            }
        };
        if self.allowance != usize::MAX {
            self.allowance -= count;
        }
        count
    }

    /// Queues requests for grants. A length out of range becomes zero, which the scheduler refuses.
    fn ask(&self, seat: &mut Seat, (now, max): (Nanos, usize), queues: &mut Queues) -> usize {
        let (max_len, overhead) = (self.max_len, self.overhead);
        let is_valid = move |len: u32| len.wrapping_sub(1) < max_len;
        if overhead.cells != Cells::None {
            return seat.collect_charging(now, max, queues, move |len| match is_valid(len) {
                true => overhead.charge(len.max(SHORTEST)),
                false => 0,
            });
        }
        let least = overhead.charge(SHORTEST) as i32;
        seat.collect_charging(now, max, queues, move |len| {
            let charge = (len as i32).wrapping_add(overhead.bytes).max(least);
            std::hint::select_unpredictable(is_valid(len), charge as u32, 0)
        })
    }

    /// Has the sink copy frames, and stages the copies. A slot is freed after its frame is copied,
    /// and that frees the buffer too.
    fn adopt(
        &self,
        seat: &mut Seat,
        buffers: &Buffers,
        (now, max): (Nanos, usize),
        queues: &mut Queues,
        sink: &mut dyn Sink,
    ) -> usize {
        let (class, ticket) = (seat.class(), seat.ticket());
        let mut adopt = |slot: Slot, queues: &mut Queues| {
            let frame = buffers.parcel(slot.handle() as usize, slot.len() as usize);
            let frame = frame.filter(|frame| frame.size() >= SHORTEST as usize);
            let bytes = frame.as_ref().map_or(0, |frame| frame.size());
            queues.budget = (queues.budget).saturating_sub(FRAME_COST + bytes / BYTES_FOR_ONE);
            let (len, cause) = match frame.map(|frame| sink.adopt(frame, class, now)) {
                Some(Some(request)) => {
                    let (slot, flow) = (Slot(request.slot.get()), FlowSlot(request.flow.get()));
                    let packet = Packet::new(ticket.for_packet(slot.handle()), class, slot.len());
                    return queues.staged.push(flow.onto(packet));
                }
                Some(None) => (self.overhead.charge(slot.len()), Cause::Full),
                None => (0, Cause::Invalid),
            };
            // The sink has no copy to free, so it is told as it is of a grant that was refused.
            let ticket = Ticket::blank(ticket.client(), true).for_packet(slot.handle());
            queues.dropped.push(Dropped {
                handle: queues.tokens.store(ticket),
                class,
                len,
                cause,
            });
        };
        let mut read = 0;
        while queues.budget > 0
            && let count @ 1.. = seat.mailbox.take(STEP.min(max - read), |words| {
                words.for_each(|word| adopt(Slot(word), queues));
            })
        {
            read += count;
        }
        read
    }
}
