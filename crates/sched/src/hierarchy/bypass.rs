//! A short FIFO in front of a band's algorithm, for as long as there is nothing to decide.
//!
//! On a fast link, most packets find their class empty and within its rates, and no sibling with a
//! backlog. Such a packet is charged to its class's rates as it comes, and waits in order of
//! arrival. Only so much may enter before the bypass is next empty, or a short standing queue would
//! escape the weights for ever. The first packet past that goes to the algorithm, and none takes the
//! bypass again until the algorithm is idle. The bypass is served first, so every class stays in order.

use std::vec::Drain;

use super::Hierarchy;
use super::band::Band;
use super::node::{Guarantee, Node, State, Terms};
use crate::algorithm::AGGREGATE;
use crate::packet::FULL_FRAME;
use crate::queue::{Pool, Stamped};
use crate::tree::family;
use crate::{ClassId, Kind, Nanos, Packet, Rate, Tree};

/// As much as one round of a QFQ+ aggregate may put ahead of any packet.
const MOST_BYTES: u64 = (AGGREGATE * FULL_FRAME) as u64;
/// A bypass lasts no longer than this at the tightest maximum above it.
const LONGEST: Nanos = Nanos(100_000);

impl Tree {
    /// For each family, the bytes that the bypass of each of its bands holds.
    pub(crate) fn bypasses(&self) -> Vec<u32> {
        let (kinds, ceilings) = (self.algorithms(), self.ceilings());
        let has_none = self.is_flat() || kinds.iter().any(|kind| kind.counts_packets());
        let ceilings = std::iter::once(self.rate).chain(ceilings);
        let size = |(kind, ceiling): (&Kind, Rate)| match kind {
            // The others are chosen for their tight lag.
            Kind::QfqPlus | Kind::Drr if !has_none => ceiling.bytes_in(LONGEST).min(MOST_BYTES),
            _ => 0,
        };
        let mut sizes: Vec<_> = kinds
            .iter()
            .zip(ceilings)
            .map(|it| size(it) as u32)
            .collect();
        // Elsewhere a class could be served from a band that does not wait for its bypass.
        for (id, class) in self.ids().zip(&self.classes) {
            if class.delegates {
                sizes[family(Some(id))] = 0;
            } else if class.express && class.min.is_some() {
                sizes[family(class.parent)] = 0;
            }
        }
        sizes
    }
}

/// Why [`pass`] stopped.
enum Stop<H> {
    /// The packet needs its class's queue.
    Refused(Packet<H>),
    /// The bypass of this band was empty, and now has a packet of this length.
    Opened(u32, u32),
    End,
}

// A function of its own, so that its arguments are known not to overlap.
#[inline(never)]
fn pass<H>(
    nodes: &mut [Node<H>],
    terms: &mut [Terms],
    bands: &mut [Band],
    pool: &mut Pool<Stamped<H>>,
    packets: &mut Drain<'_, Packet<H>>,
    now: Nanos,
) -> Stop<H> {
    for packet in packets {
        let (class, len) = (packet.class, packet.len);
        let Some(node) = nodes.get_mut(class.index()) else {
            return Stop::Refused(packet);
        };
        // Nothing is evicted from a bypass, so it keeps to the pool's first half.
        if !(node.state == State::Vacant
            && node.max.allows(now)
            && packet.fits(FULL_FRAME)
            && pool.is_roomy(len))
        {
            return Stop::Refused(packet);
        }
        let seated = if node.has_terms {
            pass_under_minimum(&mut terms[class.index()], bands, len, now)
        } else {
            Some(node.seat.band).filter(|&band| bands[band as usize].lets_by(len))
        };
        let Some(seated) = seated else {
            return Stop::Refused(packet);
        };
        node.max.pass(now, len);
        node.passing += 1;
        let band = &mut bands[seated as usize];
        band.bypassed.add(len);
        if (band.bypass).push(pool, Stamped::of_class(packet.handle, class), class, len) {
            return Stop::Opened(seated, len);
        }
    }
    Stop::End
}

/// The band of a class's minimum, if that allows a packet and has been charged it. A packet that
/// waited to borrow instead could not go ahead once the minimum does allow it.
#[inline(always)]
fn pass_under_minimum(terms: &mut Terms, bands: &[Band], len: u32, now: Nanos) -> Option<u32> {
    let Guarantee { meter, seat, .. } = terms.guarantee.as_mut()?;
    (meter.allows(now) && bands[seat.band as usize].lets_by(len)).then(|| {
        meter.pass(now, len);
        seat.band
    })
}

impl<H> Hierarchy<H> {
    /// Puts packets in bypasses, up to one that none takes, and returns that one.
    #[inline(always)]
    pub(super) fn bypass(
        &mut self,
        packets: &mut Drain<'_, Packet<H>>,
        now: Nanos,
    ) -> Option<Packet<H>> {
        loop {
            let (nodes, terms, bands) = (&mut self.nodes, &mut self.terms, &mut self.bands);
            match pass(nodes, terms, bands, &mut self.pool, packets, now) {
                Stop::Refused(packet) => return Some(packet),
                Stop::Opened(band, head) => self.offer_bypass(band, head, now),
                Stop::End => return None,
            }
        }
    }

    /// Whether [`bypass`](Self::bypass) is worth trying for a class.
    #[inline(always)]
    pub(super) fn may_bypass(&self, class: ClassId) -> bool {
        self.nodes.get(class.index()).is_some_and(|node| {
            node.state == State::Vacant
                && (node.has_terms || self.bands[node.seat.band as usize].lets_by(1))
        })
    }

    /// A bypass with packets counts as one more child of its family, which is always ready.
    #[inline(never)]
    fn offer_bypass(&mut self, band: u32, head: u32, now: Nanos) {
        let family = &mut self.families[self.bands[band as usize].family as usize];
        family.busy |= 1 << (band - family.bands);
        family.ready += 1;
        family.backlogged += 1;
        let (woke, offered) = (family.backlogged == 1, family.ready == 1);
        if let Some(parent) = family.parent.filter(|_| woke || offered) {
            self.rise(parent, head, now, (woke, offered));
        }
    }
}
