//! Packets into the classes at the bottom of the tree.

use std::num::NonZeroU32;

use prefetch_index::prefetch_index;

use super::Hierarchy;
use super::node::{Body, Lone, State};
use crate::algorithm::{Algorithm, Any};
use crate::packet::{FULL_FRAME, STAGE, planned_len};
use crate::queue::{Overflow, Pool, Queues, Size, Stamped};
use crate::{Cause, ClassId, Dropped, MAX_LEN, Nanos, Packet};

/// A tree of up to this many classes is not worth prefetching.
const CACHED_CLASSES: usize = 256;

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
        // Short loops that write nothing let the cache misses of all the packets overlap.
        if self.nodes.len() > CACHED_CLASSES {
            for packet in &arriving {
                prefetch_index(&self.nodes, packet.class.index());
            }
            if !self.terms.is_empty() {
                for packet in &arriving {
                    prefetch_index(&self.terms, packet.class.index());
                }
            }
            if self.is_clear {
                for node in arriving
                    .iter()
                    .filter_map(|it| self.nodes.get(it.class.index()))
                {
                    prefetch_index(&self.bands, node.seat.band as usize);
                }
            } else {
                self.prefetch_queues(&arriving);
            }
        }
        let (count, mut queued) = (arriving.len(), 0);
        let mut packets = arriving.drain(..);
        while let Some(next) = packets.as_slice().first() {
            let packet = match self.may_bypass(next.class) {
                true => self.bypass(&mut packets, link_time),
                false => packets.next(),
            };
            if let Some(packet) = packet {
                self.push(packet, now, link_time, dropped);
                queued += 1;
            }
        }
        drop(packets);
        self.is_clear = queued <= count / 8;
        self.arriving = arriving;
    }

    fn prefetch_queues(&self, packets: &[Packet<H>]) {
        for index in packets.iter().map(|packet| packet.class.index()) {
            let Some(node) = self.nodes.get(index) else {
                continue;
            };
            if node.state != State::Vacant {
                prefetch_index(&self.details, index);
                continue;
            }
            self.bands[node.seat.band as usize].prefetch(node.seat.flow);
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
            Some(node) if node.state == State::Vacant => (true, packet.fits(FULL_FRAME)),
            Some(node) if node.lone.is_none() => {
                let detail = &self.details[class.index()];
                let fits = detail.has_room(node.passing) && packet.fits(detail.largest);
                (false, fits)
            }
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
        self.nodes[class.index()].lone = NonZeroU32::new(len).map(|len| Lone { packet, flow, len });
        self.pool.count_in(len);
        self.rise(class, len, link_time, (true, true));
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
        let passing = node.passing;
        if let Some(Lone { packet, flow, len }) = node.lone.take() {
            self.pool.count_out(len.get());
            self.append(class, packet, flow, len.get());
        }
        let detail = &self.details[class.index()];
        if matches!(detail.body, Body::Family(_) | Body::Removed) || !(1..=MAX_LEN).contains(&len) {
            return Err(Cause::Invalid);
        }
        if !detail.has_room(passing) && !self.ignores_limits {
            return Err(Cause::Limit);
        }
        let mut next = Some(class);
        while let Some(index) = next.map(ClassId::index)
            && self.details[index].largest < len
        {
            let (node, largest) = (&self.nodes[index], planned_len(len));
            self.details[index].largest = largest;
            let minimum = self.terms.get(index).and_then(|terms| terms.guarantee);
            for seat in minimum.map(|it| it.seat).into_iter().chain([node.seat]) {
                self.bands[seat.band as usize]
                    .algorithm
                    .set_largest(seat.flow, largest);
            }
            next = self.parent(ClassId(index as u32));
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
