//! How a scan reads a guest's mailbox, which may hold anything.

use fairwire_mailbox::Buffers;
use fairwire_sched::{Cells, Nanos, Overhead, Packet};

use super::Shape;
use crate::Sink;
use crate::bell::Bell;
use crate::request::{FlowSlot, Slot};
use crate::seat::{Queues, Seat};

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
    way: Way,
}

enum Way {
    Frames { buffers: Buffers, bell: Bell },
    Grants { max_len: u32, overhead: Overhead },
}

impl Visit {
    pub fn with_frames(buffers: Buffers, bell: Bell) -> Self {
        Self::new(Way::Frames { buffers, bell })
    }

    pub fn with_grants(max_len: u32, overhead: Overhead) -> Self {
        Self::new(Way::Grants { max_len, overhead })
    }

    fn new(way: Way) -> Self {
        Self {
            allowance: usize::MAX,
            way,
        }
    }

    /// Moves up to `max` of the seat's requests to the scheduler, and returns how many.
    pub fn collect(
        &mut self,
        seat: &mut Seat,
        now: Nanos,
        max: usize,
        queues: &mut Queues,
        sink: &mut dyn Sink,
    ) -> usize {
        let (read, queued) = match self.way {
            Way::Frames {
                ref buffers,
                ref bell,
            } => {
                let most = seat.capacity().min(self.allowance);
                let read = adopt(seat, buffers, now, (most, max), queues, sink);
                if read > 0 {
                    bell.ring_if_parked();
                }
                (read, seat.enqueue_staged(now, queues))
            }
            Way::Grants { max_len, overhead } => {
                let max = max.min(queues.budget).min(self.allowance);
                let count = ask(seat, now, max, (max_len, overhead), queues);
                queues.budget -= count;
                (count, count)
            }
        };
        if self.allowance != usize::MAX {
            self.allowance -= read;
        }
        queued
    }
}

/// Queues requests for grants. A length out of range becomes zero, which the scheduler refuses.
fn ask(
    seat: &mut Seat,
    now: Nanos,
    max: usize,
    (max_len, overhead): (u32, Overhead),
    queues: &mut Queues,
) -> usize {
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

/// Reads up to `most` slots, until the sink has copied `room` frames. Stages those, and returns how
/// many slots it read. A slot is freed after its frame is copied, and that frees the buffer too.
fn adopt(
    seat: &mut Seat,
    buffers: &Buffers,
    now: Nanos,
    (most, room): (usize, usize),
    queues: &mut Queues,
    sink: &mut dyn Sink,
) -> usize {
    let (class, ticket) = (seat.class(), seat.ticket());
    let Queues { staged, budget, .. } = queues;
    let mut read = 0;
    while *budget > 0 {
        let wanted = STEP.min(most - read).min(room - staged.len());
        let count = seat.mailbox.take(wanted, |words| {
            for slot in words.map(Slot) {
                let frame = buffers.parcel(slot.handle() as usize, slot.len() as usize);
                let frame = frame.filter(|frame| frame.size() >= SHORTEST as usize);
                let bytes = frame.as_ref().map_or(0, |frame| frame.size());
                *budget = budget.saturating_sub(FRAME_COST + bytes / BYTES_FOR_ONE);
                if let Some(request) = frame.and_then(|frame| sink.adopt(frame, class, now)) {
                    let (slot, flow) = (Slot(request.slot.get()), FlowSlot(request.flow.get()));
                    let packet = Packet::new(ticket.for_packet(slot.handle()), class, slot.len());
                    staged.push(flow.onto(packet));
                }
            }
        });
        read += count;
        if count == 0 {
            break;
        }
    }
    if read > staged.len() {
        seat.report_drops((read - staged.len()) as u64);
    }
    read
}
