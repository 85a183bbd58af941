//! One call of `dequeue`: the link's clock, and the packets that leave a queue in one turn.

use super::timers::Timers;
use super::{Event, Service};
use crate::pace::Pace;
use crate::queue::{Fifo, FlowQueue, FlowTable, Pool, Stamped};
use crate::{Cause, ClassId, Departure, Dropped, Nanos};

pub(super) struct Release<'a, H, F> {
    pub link: Pace,
    pub now: Nanos,
    /// How many more packets the caller takes.
    pub room: usize,
    /// The length of the last one, as a guess at the next.
    pub last: u32,
    pub dropped: &'a mut Vec<Dropped<H>>,
    pub send: F,
}

impl<H, F: FnMut(Departure<H>)> Release<'_, H, F> {
    #[inline(always)]
    pub fn send(&mut self, handle: H, class: ClassId, len: u32, marked: bool) {
        (self.send)(Departure {
            handle,
            class,
            len,
            at: self.link.free_at(),
            marked,
        });
        self.link.send(len);
        (self.room, self.last) = (self.room - 1, len);
    }

    /// The last time at which a turn may go on. A timer ends it, as the class that it frees may
    /// go first.
    #[inline(always)]
    pub fn horizon(&self, timers: &Timers<Event>) -> Nanos {
        self.now.min(timers.quiet_until())
    }

    #[inline(always)]
    pub fn goes_on(&self, horizon: Nanos) -> bool {
        self.room > 0 && self.link.is_free(horizon)
    }

    /// Sends a FIFO's first packet, and more while all fit in `turn` bytes.
    #[inline(always)]
    pub fn send_from_fifo(
        &mut self,
        (packets, pool): (&mut Fifo, &mut Pool<Stamped<H>>),
        (turn, horizon): (u32, Nanos),
        mut class_of: impl FnMut(&Stamped<H>) -> ClassId,
    ) -> Service {
        // Copies stay in registers, whatever the caller's function writes.
        let mut progress = (self.link, self.room, 0, 0);
        let next = packets.pop_while(
            pool,
            &mut progress,
            #[inline(always)]
            |(link, room, sent, last), stamped, len| {
                (self.send)(Departure {
                    class: class_of(&stamped),
                    handle: stamped.0,
                    len,
                    at: link.free_at(),
                    marked: false,
                });
                link.send(len);
                (*room, *sent, *last) = (*room - 1, *sent + len, len);
            },
            |&(link, room, sent, _), next| sent + next <= turn && room > 0 && link.is_free(horizon),
        );
        let bytes;
        (self.link, self.room, bytes, self.last) = progress;
        Service::of_queue(bytes, next)
    }

    /// The same for a class's flow queues, which guess that each packet is like the last.
    #[inline(always)]
    pub fn send_from_flows(
        &mut self,
        (flows, pool, table): (&mut FlowQueue, &mut Pool<Stamped<H>>, &mut FlowTable),
        (turn, horizon): (u32, Nanos),
        class: ClassId,
    ) -> Service {
        let mut sent = 0;
        while let Some(head) = flows.pop(pool, table, Some(self.now)) {
            let (handle, len) = (head.handle, head.len);
            if head.congested && !head.ecn {
                self.dropped.push(Dropped {
                    handle,
                    class,
                    len,
                    cause: Cause::Codel,
                });
                continue;
            }
            self.send(handle, class, len, head.congested);
            sent += len;
            if flows.size.is_empty() || sent + len > turn || !self.goes_on(horizon) {
                break;
            }
        }
        Service::of_queue(sent, (!flows.size.is_empty()).then_some(self.last))
    }
}
