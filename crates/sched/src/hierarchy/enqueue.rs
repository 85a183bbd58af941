//! Packets into the classes at the bottom of the tree.

use prefetch_index::prefetch_index;

use super::node::Body;
use super::{Hierarchy, STAGE};
use crate::algorithm::{Algorithm, Any};
use crate::packet::planned_len;
use crate::queue::{Overflow, Pool, Queues, Size, Stamped};
use crate::{Cause, ClassId, Dropped, MAX_LEN, Nanos, Packet};

impl<H> Hierarchy<H> {
    #[inline]
    pub fn enqueue(
        &mut self,
        times: (Nanos, Nanos),
        mut packets: impl Iterator<Item = Packet<H>>,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        loop {
            self.arriving.extend(packets.by_ref().take(STAGE));
            let more = self.arriving.len() == STAGE;
            self.queue_arriving(times, dropped);
            if !more {
                return;
            }
        }
    }

    fn queue_arriving(&mut self, (now, link_time): (Nanos, Nanos), dropped: &mut Vec<Dropped<H>>) {
        let mut arriving = std::mem::take(&mut self.arriving);
        if arriving.len() > 1 {
            self.prefetch(&arriving);
        }
        for packet in arriving.drain(..) {
            self.push(packet, now, link_time, dropped);
        }
        self.arriving = arriving;
    }

    /// Short loops that write nothing let the cache misses of all the packets overlap.
    fn prefetch(&self, packets: &[Packet<H>]) {
        for packet in packets {
            prefetch_index(&self.nodes, packet.class.index());
            prefetch_index(&self.nodes, packet.class.index() + 1);
        }
        for node in packets
            .iter()
            .filter_map(|packet| self.nodes.get(packet.class.index()))
        {
            if !node.seat.taken {
                self.bands[node.seat.band as usize]
                    .algorithm
                    .prefetch(node.seat.flow);
            }
        }
    }

    #[inline(always)]
    fn push(
        &mut self,
        packet: Packet<H>,
        now: Nanos,
        link_time: Nanos,
        dropped: &mut Vec<Dropped<H>>,
    ) {
        let (class, len) = (packet.class, packet.len);
        let usual = self.nodes.get(class.index()).is_some_and(|node| {
            packet.fits(node.largest) && node.body.accepts() && self.pool.has_room(len)
        });
        if !usual && let Err(cause) = self.prepare(class, len, dropped) {
            return dropped.push(packet.dropped(cause));
        }
        if self.counts_packets {
            self.tell_ancestors(class, Any::arrived);
        }
        let woke = match &mut self.nodes[class.index()].body {
            Body::Fifo { packets, .. } => packets.push(
                &mut self.pool,
                Stamped::new(packet.handle, now, false),
                class,
                len,
            ),
            Body::Flows(flows) => {
                flows.push(&mut self.pool, &mut self.flows, packet, now);
                flows.size.packets() == 1
            }
            Body::Family(_) | Body::Removed => unreachable!("such a class accepts nothing"),
        };
        if woke {
            self.rise(class, len, link_time, true);
        }
    }

    /// Gets ready for a packet that cannot simply be queued, or says why it must be dropped.
    #[cold]
    fn prepare(
        &mut self,
        class: ClassId,
        len: u32,
        dropped: &mut Vec<Dropped<H>>,
    ) -> Result<(), Cause> {
        match self.nodes.get(class.index()).map(|node| &node.body) {
            None | Some(Body::Family(_) | Body::Removed) => return Err(Cause::Invalid),
            _ if !(1..=MAX_LEN).contains(&len) => return Err(Cause::Invalid),
            Some(body) if !body.accepts() => return Err(Cause::Limit),
            _ => {}
        }
        let mut next = Some(class);
        while let Some(node) = next.map(|class| &mut self.nodes[class.index()])
            && node.largest < len
        {
            node.largest = planned_len(len);
            let family = &self.families[node.family as usize];
            let guarantee = self.guarantees.get(node.guarantee as usize);
            for seat in guarantee
                .map(|guarantee| guarantee.seat)
                .into_iter()
                .chain([node.seat])
            {
                self.bands[seat.band as usize]
                    .algorithm
                    .set_largest(seat.flow, node.largest);
            }
            next = family.parent;
        }
        Overflow::make_room(self, (class, len), dropped)
            .then_some(())
            .ok_or(Cause::Full)
    }
}

impl<H> Queues<Stamped<H>> for Hierarchy<H> {
    type Handle = H;

    fn pool(&self) -> &Pool<Stamped<H>> {
        &self.pool
    }

    fn overflow(&mut self) -> &mut Overflow {
        &mut self.overflow
    }

    fn size(&self, class: ClassId) -> Size {
        self.nodes[class.index()].body.size()
    }

    fn separates_flows(&self, class: ClassId) -> bool {
        matches!(self.nodes[class.index()].body, Body::Flows(_))
    }

    fn evict(&mut self, class: ClassId) -> Option<(H, u32)> {
        if self.counts_packets {
            self.tell_ancestors(class, Any::withdrawn);
        }
        match &mut self.nodes[class.index()].body {
            Body::Fifo { packets, .. } => packets
                .pop(&mut self.pool)
                .map(|(stamped, len)| (stamped.0, len)),
            Body::Flows(flows) => flows.evict(&mut self.pool, &mut self.flows),
            Body::Family(_) | Body::Removed => None,
        }
    }
}
