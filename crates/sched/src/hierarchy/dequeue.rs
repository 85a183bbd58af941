//! Packets out of the tree. A class keeps its turn for as many bytes as its algorithm gives it, so
//! the levels above a small packet's class are not visited for each one.

use super::node::{Body, Lone, State};
use super::release::Release;
use super::{Event, Hierarchy, ROOT, Service};
use crate::algorithm::{Algorithm, Any, Turn};
use crate::pace::Pace;
use crate::queue::Size;
use crate::{ClassId, Departure, Dropped, Nanos};

/// Which of its seats a class was picked from.
#[derive(Clone, Copy)]
enum Seating {
    Own,
    Minimum,
    /// An index of `Hierarchy::lent`, and `Hierarchy::assured` as the turn began.
    Lent(usize, u32),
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
        // An algorithm that counts packets must hear of each drop before it picks again.
        let allowed = if self.counts_packets { 0 } else { u32::MAX / 2 };
        while release.goes_on(now) {
            if self.timers.any_due(release.link.free_at()) {
                self.fire(release.link.free_at());
            }
            if self.families[ROOT as usize].ready > 0 {
                let known = release.dropped.len();
                self.serve_family((ROOT, None), allowed, &mut release);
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
    /// With a lender's `ring`, only its members have them, and only to the end of its round.
    #[inline(never)]
    fn serve_family(
        &mut self,
        (index, ring): (u32, Option<u32>),
        allowed: u32,
        release: &mut Release<H, impl FnMut(Departure<H>)>,
    ) -> Service {
        let (mut bytes, mut ends_round) = (0, false);
        loop {
            let family = &mut self.families[index as usize];
            assert!(family.busy != 0, "a ready family has a seat taken");
            let position = family.busy.trailing_zeros();
            let seated = ring.unwrap_or(family.bands + position);
            let band = &mut self.bands[seated as usize];
            let service = if !band.bypass.size.is_empty() {
                let turn = (allowed - bytes, release.horizon(&self.timers));
                let nodes = self.nodes.as_mut_slice();
                let queue = (&mut band.bypass, &mut self.pool);
                let service = release.send_from_fifo(queue, turn, |packet| {
                    nodes[packet.class().index()].passing -= 1;
                    packet.class()
                });
                if service.emptied {
                    band.bypassed = Size::default();
                }
                service
            } else if let Some((class, turn)) = band.pick() {
                let Some(node) = self.nodes.get(class.index()) else {
                    band.end_round();
                    ends_round = true;
                    break;
                };
                let (place, left) = ((seated, turn), allowed - bytes);
                let service = match node.seat.band == seated {
                    true => self.serve_class(class, Seating::Own, place, left, release),
                    false => self.serve_on_terms(class, place, left, release),
                };
                match service {
                    Some(service) => service,
                    None => continue,
                }
            } else if ring.is_some() {
                break;
            } else {
                family.busy &= !(1 << position);
                continue;
            };
            bytes += service.bytes;

            let family = &mut self.families[index as usize];
            family.ready -= u32::from(service.next.is_none());
            family.backlogged -= u32::from(service.emptied);
            if family.ready == 0
                || bytes > 0 && bytes + release.last > allowed
                || !release.goes_on(release.horizon(&self.timers))
            {
                break;
            }
        }
        let family = &self.families[index as usize];
        Service {
            bytes,
            next: (family.ready > 0).then_some(release.last),
            emptied: family.backlogged == 0,
            ends_round,
        }
    }

    /// Keeps the code for a class's other seats out of the usual loop.
    #[inline(never)]
    fn serve_on_terms(
        &mut self,
        class: ClassId,
        place: (u32, Turn),
        allowed: u32,
        release: &mut Release<H, impl FnMut(Departure<H>)>,
    ) -> Option<Service> {
        // A minimum is checked after each packet.
        let (seating, allowed) = match self.lent_seat(class, place.0) {
            Some(index) => (Seating::Lent(index, self.assured), allowed),
            None => (Seating::Minimum, 0),
        };
        self.serve_class(class, seating, place, allowed, release)
    }

    /// Gives a class the turn that it won in the band `seated`. `None` if it was not ready, and
    /// only gave up the seat.
    #[inline(always)]
    fn serve_class(
        &mut self,
        class: ClassId,
        seating: Seating,
        (seated, Turn { flow, bytes: turn }): (u32, Turn),
        allowed: u32,
        release: &mut Release<H, impl FnMut(Departure<H>)>,
    ) -> Option<Service> {
        let start = release.link.free_at();

        let mut node = &mut self.nodes[class.index()];
        let was_ready = node.state == State::Ready;
        let mut rest = State::Vacant;
        let mut service = if !was_ready {
            rest = node.state;
            Service::default()
        } else if let Some(Lone { packet, len, .. }) = node.lone.take() {
            self.pool.count_out(len.get());
            release.send(packet.0, class, len.get(), false);
            Service::of_queue(len.get(), None)
        } else {
            let turn = (
                node.max.grants(start, turn.min(allowed)),
                release.horizon(&self.timers),
            );
            match &mut self.details[class.index()].body {
                Body::Fifo { packets, .. } => {
                    release.send_from_fifo((packets, &mut self.pool), turn, |_| class)
                }
                Body::Flows(flows) => {
                    release.send_from_flows((flows, &mut self.pool, &mut self.flows), turn, class)
                }
                &mut Body::Family(below) => {
                    let ring = match seating {
                        Seating::Lent(index, _) => self.lent[index].ring,
                        _ => None,
                    };
                    let service = self.serve_family((below, ring), turn.0, release);
                    (node, rest) = (&mut self.nodes[class.index()], State::Blocked);
                    service
                }
                Body::Removed => unreachable!("such a class is never ready"),
            }
        };

        let now = release.link.free_at();
        if !node.max.is_none() && was_ready {
            node.max.charge(start, service.bytes);
            // With nothing to send it needs no timer: its maximum is checked when it rises.
            if let Some(head) = service.next
                && let Some(due) = node.max.spent_until(now)
            {
                self.timers.set(due, Event::Max(class));
                self.details[class.index()].head = head;
                (service.next, rest) = (None, State::Blocked);
            }
        }
        node.state = service.next.map_or(rest, |_| State::Ready);
        match seating {
            Seating::Own => {
                node.seat.taken = service.next.is_some();
                self.bands[seated as usize].served(flow, service.bytes, service.next);
            }
            Seating::Minimum => self.served_under_minimum(class, service, (start, now)),
            Seating::Lent(index, before) => {
                let assured = self.assure(class, (index, before), service.bytes, start);
                self.served_on_loan(index, service, assured);
            }
        }
        was_ready.then_some(service)
    }

    /// Ends a turn that a class had for its minimum, from `start` to `now`.
    #[inline]
    fn served_under_minimum(
        &mut self,
        class: ClassId,
        Service { bytes, next, .. }: Service,
        (start, now): (Nanos, Nanos),
    ) {
        let node = &self.nodes[class.index()];
        if self.counts_packets && bytes > 0 {
            self.bands[node.seat.band as usize]
                .algorithm
                .withdrawn(node.seat.flow);
        }
        let Some(guarantee) = &mut self.terms[class.index()].guarantee else {
            unreachable!("its only other seat is that of a minimum")
        };
        guarantee.meter.charge(start, bytes);
        let next = next.filter(|_| guarantee.allows(class, now, &mut self.timers));
        guarantee.seat.taken = next.is_some();
        self.bands[guarantee.seat.band as usize].served(guarantee.seat.flow, bytes, next);
    }
}
