//! Packets out of the tree. A class keeps its turn for as many bytes as its algorithm gives it, so
//! the levels above a small packet's class are not visited for each one.

use super::node::Body;
use super::timers::Timers;
use super::{Event, Hierarchy, ROOT};
use crate::algorithm::{Algorithm, Any, Turn};
use crate::pace::Pace;
use crate::{Cause, ClassId, Departure, Dropped, Nanos};

/// One call of `dequeue`.
struct Release<'a, H, F> {
    link: Pace,
    now: Nanos,
    /// How many more packets the caller takes.
    room: usize,
    /// The length of the last one, as a guess at the next.
    last: u32,
    dropped: &'a mut Vec<Dropped<H>>,
    send: F,
}

impl<H, F: FnMut(Departure<H>)> Release<'_, H, F> {
    #[inline(always)]
    fn send(&mut self, handle: H, class: ClassId, len: u32, marked: bool) {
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

    /// Whether a turn may go on. A timer ends it, as the class that it frees may go first.
    #[inline(always)]
    fn goes_on(&self, timers: &Timers<Event>) -> bool {
        self.room > 0 && self.link.free_at() <= self.now && !timers.any_due(self.link.free_at())
    }
}

/// What a class did with its turn.
struct Service {
    bytes: u32,
    /// The length of its next packet, or a guess, if the maximums below it allow one.
    next: Option<u32>,
    emptied: bool,
}

impl<H> Hierarchy<H> {
    #[inline]
    pub fn dequeue(
        &mut self,
        link: &mut Pace,
        (now, max): (Nanos, usize),
        dropped: &mut Vec<Dropped<H>>,
        send: impl FnMut(Departure<H>),
    ) -> usize {
        let mut release = Release {
            link: *link,
            now,
            room: max,
            last: 0,
            dropped,
            send,
        };
        while release.room > 0 && release.link.is_free(now) {
            if self.timers.any_due(release.link.free_at()) {
                self.fire(release.link.free_at());
            }
            if self.families[ROOT as usize].ready > 0 {
                self.serve_family(ROOT, u32::MAX / 2, &mut release);
            } else if let Some(due) = self.timers.earliest().filter(|&due| due <= now) {
                release.link.idle_until(due);
            } else {
                break;
            }
        }
        *link = release.link;
        max - release.room
    }

    /// Gives turns to the children of a ready family: one, and more while they fit in `allowed`.
    #[inline(never)]
    fn serve_family(
        &mut self,
        index: u32,
        allowed: u32,
        release: &mut Release<H, impl FnMut(Departure<H>)>,
    ) -> Service {
        let mut bytes = 0;
        loop {
            let family = &mut self.families[index as usize];
            assert!(
                family.busy != 0,
                "an algorithm picks a flow while any is active"
            );
            let position = family.busy.trailing_zeros() as u8;
            let band = family.band(position);
            let Some(Turn { flow, bytes: turn }) = self.bands[band].algorithm.pick() else {
                family.busy &= !(1 << position);
                continue;
            };
            let class = self.bands[band].members[flow as usize];
            let node = &mut self.nodes[class.index()];
            let borrows = node.seat.band == position;
            if !node.ready {
                self.bands[band].algorithm.served(flow, 0, None);
                if borrows {
                    node.seat.taken = false;
                } else {
                    self.guarantees[node.guarantee as usize].seat.taken = false;
                }
                continue;
            }

            // A rate that could run out within the turn is checked after each packet.
            let start = release.link.free_at();
            let turn = turn.min(allowed - bytes);
            let free = borrows && node.max.as_ref().is_none_or(|max| max.covers(start, turn));
            let service = self.serve_class(class, if free { turn } else { 0 }, release);
            bytes += service.bytes;

            let now = release.link.free_at();
            let (node, family) = (
                &mut self.nodes[class.index()],
                &mut self.families[index as usize],
            );
            let mut ready = service.next.is_some();
            if let Some(max) = &mut node.max {
                max.charge(start, service.bytes);
                // With nothing to send it needs no timer: its maximum is checked when it rises.
                if ready && let Some(due) = max.spent_until(now) {
                    self.timers.set(due, Event::Max(class));
                    ready = false;
                }
            }
            (node.ready, node.head) = (ready, service.next.unwrap_or(0));
            let mut stays = ready;
            if borrows {
                node.seat.taken = stays;
            } else {
                if self.counts_packets {
                    self.bands[family.band(node.seat.band)]
                        .algorithm
                        .withdrawn(node.seat.flow);
                }
                let guarantee = &mut self.guarantees[node.guarantee as usize];
                guarantee.meter.charge(start, service.bytes);
                stays = ready && guarantee.allows(class, now, &mut self.timers);
                guarantee.seat.taken = stays;
            }
            self.bands[band]
                .algorithm
                .served(flow, service.bytes, service.next.filter(|_| stays));
            family.ready -= u32::from(!ready);
            family.backlogged -= u32::from(service.emptied);

            if family.ready == 0 || bytes + release.last > allowed || !release.goes_on(&self.timers)
            {
                let next = (family.ready > 0).then_some(release.last);
                return Service {
                    bytes,
                    next,
                    emptied: family.backlogged == 0,
                };
            }
        }
    }

    /// Sends one packet from a ready class, and more while they fit in `allowed`.
    #[inline(always)]
    fn serve_class(
        &mut self,
        class: ClassId,
        allowed: u32,
        release: &mut Release<H, impl FnMut(Departure<H>)>,
    ) -> Service {
        let mut bytes = 0;
        let next = loop {
            match &mut self.nodes[class.index()].body {
                &mut Body::Family(below) => return self.serve_family(below, allowed, release),
                Body::Fifo { packets, .. } => {
                    break packets.pop_while(
                        &mut self.pool,
                        &mut (&mut *release, &mut bytes),
                        #[inline(always)]
                        |(release, bytes), stamped, len| {
                            release.send(stamped.0, class, len, false);
                            **bytes += len;
                        },
                        |(release, bytes), next| {
                            **bytes + next <= allowed && release.goes_on(&self.timers)
                        },
                    );
                }
                Body::Flows(flows) => {
                    let Some(head) = flows.pop(&mut self.pool, &mut self.flows, Some(release.now))
                    else {
                        break None;
                    };
                    let (handle, len) = (head.handle, head.len);
                    if head.congested && !head.ecn {
                        release.dropped.push(Dropped {
                            handle,
                            class,
                            len,
                            cause: Cause::Codel,
                        });
                        if self.counts_packets {
                            self.tell_ancestors(class, Any::withdrawn);
                        }
                        continue;
                    }
                    release.send(handle, class, len, head.congested);
                    bytes += len;
                    if flows.size.is_empty()
                        || bytes + len > allowed
                        || !release.goes_on(&self.timers)
                    {
                        break (!flows.size.is_empty()).then_some(len);
                    }
                }
                Body::Removed => break None,
            }
        };
        Service {
            bytes,
            next,
            emptied: next.is_none(),
        }
    }
}
