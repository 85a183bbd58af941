//! Packets into the classes at the bottom of the tree.

use std::num::NonZeroU32;

use prefetch_index::prefetch_index;

use super::node::{Body, Lone, Node};
use super::{Hierarchy, STAGE};
use crate::algorithm::{Algorithm, Any};
use crate::packet::{FULL_FRAME, planned_len};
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
        }
        for index in packets.iter().map(|packet| packet.class.index()) {
            let Some(node) = self.nodes.get(index) else {
                continue;
            };
            if !node.vacant {
                prefetch_index(&self.details, index);
                continue;
            }
            self.bands[node.seat.band as usize].prefetch(node.seat.flow);
            if node.has_minimum {
                prefetch_index(&self.guarantees, index);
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
        let (vacant, fits) = match self.nodes.get(class.index()) {
            Some(node) if node.vacant => (true, packet.fits(FULL_FRAME)),
            Some(Node { lone: None, .. }) => (false, self.details[class.index()].takes(&packet)),
            _ => (false, false),
        };
        let usual = fits && self.pool.has_room(len);
        if !usual && let Err(cause) = self.prepare(class, len, dropped) {
            return dropped.push(packet.dropped(cause));
        }
        if self.counts_packets {
            self.tell_ancestors(class, Any::arrived);
        }
        let (flow, packet) = (packet.flow, Stamped::new(packet.handle, now, packet.ecn));
        if !vacant {
            return self.append(class, packet, flow, len);
        }
        let node = &mut self.nodes[class.index()];
        (node.vacant, node.lone) = (
            false,
            NonZeroU32::new(len).map(|len| Lone { packet, flow, len }),
        );
        self.pool.count_in(len);
        self.rise(class, len, link_time, true);
    }

    /// Puts a packet in the queue of a class that takes packets.
    #[inline(always)]
    fn append(&mut self, class: ClassId, packet: Stamped<H>, flow: u32, len: u32) {
        match &mut self.details[class.index()].body {
            Body::Fifo { packets, .. } => _ = packets.push(&mut self.pool, packet, class, len),
            Body::Flows(flows) => {
                flows.push(&mut self.pool, &mut self.flows, packet, (class, flow), len)
            }
            Body::Family(_) | Body::Removed => unreachable!("such a class accepts nothing"),
        }
    }

    /// Gets a class ready for another packet, or says why it must be dropped.
    #[inline(never)]
    fn prepare(
        &mut self,
        class: ClassId,
        len: u32,
        dropped: &mut Vec<Dropped<H>>,
    ) -> Result<(), Cause> {
        let node = self.nodes.get_mut(class.index()).ok_or(Cause::Invalid)?;
        if let Some(Lone { packet, flow, len }) = node.lone.take() {
            self.pool.count_out(len.get());
            self.append(class, packet, flow, len.get());
        }
        match &self.details[class.index()].body {
            Body::Family(_) | Body::Removed => return Err(Cause::Invalid),
            _ if !(1..=MAX_LEN).contains(&len) => return Err(Cause::Invalid),
            Body::Fifo { packets, limit }
                if packets.size.packets() >= *limit && !self.ignores_limits =>
            {
                return Err(Cause::Limit);
            }
            _ => {}
        }
        let mut next = Some(class);
        while let Some(index) = next.map(ClassId::index)
            && self.details[index].largest < len
        {
            let (node, largest) = (&self.nodes[index], planned_len(len));
            self.details[index].largest = largest;
            let minimum = node.has_minimum.then(|| self.guarantees[index].seat);
            for seat in minimum.into_iter().chain([node.seat]) {
                self.bands[seat.band as usize]
                    .algorithm
                    .set_largest(seat.flow, largest);
            }
            next = self.families[node.family as usize].parent;
        }
        let fits = self.pool.has_room(len) || Overflow::make_room(self, (class, len), dropped);
        fits.then_some(()).ok_or(Cause::Full)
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
        self.details[class.index()].body.size()
    }

    fn separates_flows(&self, class: ClassId) -> bool {
        matches!(self.details[class.index()].body, Body::Flows(_))
    }

    fn evict(&mut self, class: ClassId) -> Option<(H, u32)> {
        if self.counts_packets {
            self.tell_ancestors(class, Any::withdrawn);
        }
        match &mut self.details[class.index()].body {
            Body::Fifo { packets, .. } => packets
                .pop(&mut self.pool)
                .map(|(stamped, len)| (stamped.0, len)),
            Body::Flows(flows) => flows.evict(&mut self.pool, &mut self.flows),
            Body::Family(_) | Body::Removed => None,
        }
    }
}
