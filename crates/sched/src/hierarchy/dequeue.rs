//! Packets out of the tree. A class keeps its turn for as many bytes as its algorithm gives it, so
//! the levels above a small packet's class are not visited for each one.

use super::node::{Body, Lone};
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
        self.room > 0 && self.link.is_free(self.now) && !timers.any_due(self.link.free_at())
    }
}

/// What a class did with its turn.
#[derive(Default)]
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
                // An algorithm that counts packets must hear of each drop before it picks again.
                let known = release.dropped.len();
                self.serve_family(
                    ROOT,
                    if self.counts_packets { 0 } else { u32::MAX / 2 },
                    &mut release,
                );
                if self.counts_packets {
                    for packet in &release.dropped[known..] {
                        self.tell_ancestors(packet.class, Any::withdrawn);
                    }
                }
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
            let position = family.busy.trailing_zeros();
            let seated = family.bands + position;
            let mut band = &mut self.bands[seated as usize];
            let Some((class, Turn { flow, bytes: turn })) = band.pick() else {
                family.busy &= !(1 << position);
                continue;
            };

            let mut node = &mut self.nodes[class.index()];
            let borrows = node.seat.band == seated;
            // A minimum is checked after each packet.
            let turn = if borrows {
                turn.min(allowed - bytes)
            } else {
                0
            };
            let start = release.link.free_at();
            let fits = |release: &Release<_, _>, turn: u32, sent: u32, next: u32| {
                sent + next <= turn && release.goes_on(&self.timers)
            };

            let service = if !node.ready {
                Service::default()
            } else if let Some(Lone { packet, len, .. }) = node.lone.take() {
                self.pool.count_out(len.get());
                release.send(packet.0, class, len.get(), false);
                node.vacant = true;
                Service {
                    bytes: len.get(),
                    next: None,
                    emptied: true,
                }
            } else {
                let turn = node.max.grants(start, turn);
                match &mut self.details[class.index()].body {
                    Body::Fifo { packets, .. } => {
                        let mut state = (&mut *release, 0);
                        let next = packets.pop_while(
                            &mut self.pool,
                            &mut state,
                            #[inline(always)]
                            |(release, sent), stamped, len| {
                                release.send(stamped.0, class, len, false);
                                *sent += len;
                            },
                            |(release, sent), next| fits(release, turn, *sent, next),
                        );
                        node.vacant = next.is_none();
                        Service {
                            bytes: state.1,
                            next,
                            emptied: node.vacant,
                        }
                    }
                    Body::Flows(flows) => {
                        let mut sent = 0;
                        while let Some(head) =
                            flows.pop(&mut self.pool, &mut self.flows, Some(release.now))
                        {
                            let (handle, len) = (head.handle, head.len);
                            if head.congested && !head.ecn {
                                release.dropped.push(Dropped {
                                    handle,
                                    class,
                                    len,
                                    cause: Cause::Codel,
                                });
                                continue;
                            }
                            release.send(handle, class, len, head.congested);
                            sent += len;
                            if flows.size.is_empty() || !fits(release, turn, sent, len) {
                                break;
                            }
                        }
                        let emptied = flows.size.is_empty();
                        node.vacant = emptied;
                        Service {
                            bytes: sent,
                            next: (!emptied).then_some(release.last),
                            emptied,
                        }
                    }
                    &mut Body::Family(below) => {
                        let service = self.serve_family(below, turn, release);
                        (band, node) = (
                            &mut self.bands[seated as usize],
                            &mut self.nodes[class.index()],
                        );
                        service
                    }
                    Body::Removed => Service::default(),
                }
            };
            bytes += service.bytes;

            let now = release.link.free_at();
            let mut next = service.next;
            if !node.max.is_none() {
                node.max.charge(start, service.bytes);
                // With nothing to send it needs no timer: its maximum is checked when it rises.
                if let Some(head) = next
                    && let Some(due) = node.max.spent_until(now)
                {
                    self.timers.set(due, Event::Max(class));
                    (self.details[class.index()].head, next) = (head, None);
                }
            }
            let was_ready = std::mem::replace(&mut node.ready, next.is_some());
            if borrows {
                node.seat.taken = node.ready;
                band.served(flow, service.bytes, next);
            } else {
                self.served_under_minimum(class, (service.bytes, next), (start, now));
            }
            if !was_ready {
                continue;
            }

            let family = &mut self.families[index as usize];
            family.ready -= u32::from(next.is_none());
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

    /// Ends a turn that a class had for its minimum, from `start` to `now`.
    #[inline(never)]
    fn served_under_minimum(
        &mut self,
        class: ClassId,
        (bytes, next): (u32, Option<u32>),
        (start, now): (Nanos, Nanos),
    ) {
        let node = &self.nodes[class.index()];
        if self.counts_packets && bytes > 0 {
            self.bands[node.seat.band as usize]
                .algorithm
                .withdrawn(node.seat.flow);
        }
        let guarantee = &mut self.guarantees[class.index()];
        guarantee.meter.charge(start, bytes);
        let next = next.filter(|_| guarantee.allows(class, now, &mut self.timers));
        guarantee.seat.taken = next.is_some();
        self.bands[guarantee.seat.band as usize].served(guarantee.seat.flow, bytes, next);
    }
}
