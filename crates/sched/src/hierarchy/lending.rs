//! Lending through classes that delegate, as HTB lends to leaves.
//!
//! Such a class has a seat at each precedence found below it. That seat leads to a ring of its
//! own children, and the class keeps its turn for one round of that ring. So the lender's round
//! visits every borrower below it once, and still skips a class at its maximum in one step. Each
//! lender has its own rings: if they shared one, a class would lose turns to its own lending.

use super::band::Band;
use super::node::{Lent, Seat};
use super::{Hierarchy, Service};
use crate::packet::FULL_FRAME;
use crate::rivals::{Contests, MINIMUMS};
use crate::tree::family;
use crate::{Class, ClassId, Kind, Nanos, Weight};

/// The first member of a ring, which stands for the end of a round. It is active while any other
/// is, and has the lender's smallest weight, which gives all of the lender's rings one quantum.
const MARKER: ClassId = ClassId(u32::MAX);
const MARKER_FLOW: u32 = 0;

/// The marker and a class that delegates are charged nothing, or a whole quantum to end their turn.
const TURN_ENDS: u32 = FULL_FRAME;
const ANY_HEAD: u32 = 1;

impl Band {
    /// Sends the marker, which has just been picked, to the back.
    pub(super) fn end_round(&mut self) {
        self.served(MARKER_FLOW, TURN_ENDS, Some(ANY_HEAD));
    }
}

impl<H> Hierarchy<H> {
    /// Seats a class in the rings below its parent and, if it delegates, in its family's bands.
    /// `band_of` gives those by precedence.
    pub(super) fn add_lent_seats(
        &mut self,
        (id, class): (ClassId, &Class),
        own_family: u32,
        contests: &Contests,
        band_of: impl Fn(usize) -> u32,
    ) {
        let first = self.lent.len() as u32;
        let above = class.parent.and_then(|it| self.terms.get(it.index()));
        let rings = (above.map_or(0..0, |terms| terms.lent.clone())).filter_map(|index| {
            let lent = &self.lent[index as usize];
            Some((lent.ring?, lent.precedence.into(), lent.smallest, true))
        });
        let mut places: Vec<(u32, usize, Weight, bool)> = rings.collect();
        if class.delegates {
            let below = &contests[family(Some(id))];
            let rivals = contests[family(class.parent)].iter().enumerate();
            for (precedence, rivals) in rivals.filter(|&(at, it)| at != MINIMUMS && it.count > 0) {
                let smallest = Weight::new(rivals.smallest as u32).unwrap_or_default();
                places.push((band_of(precedence), precedence, smallest, false));
            }
            places.retain(|&(_, precedence, ..)| below[precedence].count > 0);
        } else {
            places.retain(|&(_, precedence, ..)| precedence == class.precedence());
        }
        for (band, precedence, smallest, is_in_ring) in places {
            let ring = class.delegates.then(|| {
                let mut ring = Band::new(Kind::Drr, own_family);
                ring.add(MARKER, smallest);
                self.bands.push(ring);
                self.bands.len() as u32 - 1
            });
            let seat = self.add_seat(band, id, ring.map_or(class.weight, |_| smallest));
            self.lent.push(Lent {
                seat,
                is_in_ring,
                ring,
                precedence: precedence as u8,
                smallest,
            });
        }
        let seats = first..self.lent.len() as u32;
        if !seats.is_empty() {
            self.terms_of(id).lent = seats;
        }
    }

    /// Takes every such seat from a class up to its lenders. One that leads nowhere, or whose
    /// class is held back, is given up when it is picked.
    #[inline(never)]
    pub(super) fn take_lent_seats(&mut self, mut class: ClassId, head: u32) {
        loop {
            let band = self.nodes[class.index()].seat.band;
            let family = &mut self.families[self.bands[band as usize].family as usize];
            let mut goes_on = false;
            for index in self.terms[class.index()].lent.clone() {
                let lent = &mut self.lent[index as usize];
                let head = lent.ring.map_or(head, |_| ANY_HEAD);
                let Seat { band, flow, taken } = lent.seat;
                let band = &mut self.bands[band as usize];
                goes_on |= lent.is_in_ring;
                if !lent.is_in_ring {
                    lent.seat.take(class, family, band, head);
                } else if !taken {
                    lent.seat.taken = true;
                    let was_idle = band.is_idle();
                    band.activate(class, flow, head);
                    if was_idle {
                        band.activate(MARKER, MARKER_FLOW, ANY_HEAD);
                    }
                }
            }
            match family.parent {
                Some(parent) if goes_on => class = parent,
                _ => return,
            }
        }
    }

    /// Which of `lent` is a class's seat in `band`, if any.
    #[inline]
    pub(super) fn lent_seat(&self, class: ClassId, band: u32) -> Option<usize> {
        let mut seats = self.terms[class.index()].lent.clone().map(|at| at as usize);
        seats.find(|&index| self.lent[index].seat.band == band)
    }

    /// Of the bytes that a class sent by one of these seats, charges to its minimum those that a
    /// minimum at or below it allowed, and returns how many. Otherwise a child could borrow its way
    /// to its maximum, and leave its minimum for the parent to lend to others.
    #[inline]
    pub(super) fn assure(
        &mut self,
        class: ClassId,
        (index, before): (usize, u32),
        bytes: u32,
        start: Nanos,
    ) -> u32 {
        let guarantee = self.terms[class.index()].guarantee.as_mut();
        let meter = guarantee.map(|it| &mut it.meter);
        let assured = match (self.lent[index].ring, &meter) {
            (Some(_), _) => self.assured.wrapping_sub(before),
            (None, Some(meter)) if meter.allows(start) => {
                meter.grants(start, bytes).max(FULL_FRAME).min(bytes)
            }
            _ => 0,
        };
        if let Some(meter) = meter.filter(|_| assured > 0) {
            meter.charge(start, assured);
        }
        self.assured = before.wrapping_add(assured);
        assured
    }

    /// Ends a turn that was had by one of these seats. The `assured` bytes were not borrowed.
    #[inline(never)]
    pub(super) fn served_on_loan(&mut self, index: usize, service: Service, assured: u32) {
        let lent = &mut self.lent[index];
        let (bytes, next) = match lent.ring {
            None => (service.bytes - assured, service.next),
            Some(ring) => {
                let stays = service.next.is_some() && !self.bands[ring as usize].is_idle();
                let bytes = if service.ends_round { TURN_ENDS } else { 0 };
                (bytes, stays.then_some(ANY_HEAD))
            }
        };
        lent.seat.taken = next.is_some();
        let band = &mut self.bands[lent.seat.band as usize];
        band.served(lent.seat.flow, bytes, next);
        if lent.is_in_ring && band.active() == 1 {
            band.pick();
            band.served(MARKER_FLOW, 0, None);
        }
    }
}
