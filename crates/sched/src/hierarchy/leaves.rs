//! Packets into and out of the classes at the bottom of the tree.

use super::Hierarchy;
use super::node::Body;
use crate::algorithm::{Algorithm, Any};
use crate::queue::{Pool, Queues, Size};
use crate::{Cause, ClassId, Departure, Dropped, Nanos, Packet};

impl Hierarchy {
    /// `None` if there is no such class.
    pub fn backlog(&self, class: ClassId) -> Option<u32> {
        let body = &self.nodes.get(class.index())?.body;
        (!matches!(body, Body::Removed)).then(|| body.size().packets)
    }

    /// Queues or drops a packet. Returns whether its class has stopped being empty.
    #[inline]
    pub(super) fn push<H>(
        &mut self,
        pool: &mut Pool<H>,
        packet: Packet<H>,
        now: Nanos,
        dropped: &mut Vec<Dropped<H>>,
    ) -> bool {
        let class = packet.class;
        let refusal = match self.nodes.get(class.index()).map(|node| &node.body) {
            None | Some(Body::Family(_) | Body::Removed) => Some(Cause::Invalid),
            _ if !packet.has_valid_len() => Some(Cause::Invalid),
            Some(Body::Fifo { packets, limit }) if packets.size.packets >= *limit => {
                Some(Cause::Limit)
            }
            _ if pool.has_room(packet.len) => None,
            _ => {
                let mut overflow = std::mem::take(&mut self.overflow);
                let fits = overflow.make_room(pool, self, (class, packet.len), dropped);
                self.overflow = overflow;
                (!fits).then_some(Cause::Full)
            }
        };
        if let Some(cause) = refusal {
            dropped.push(packet.dropped(cause));
            return false;
        }
        if self.counts_packets {
            self.tell_ancestors(class, Any::arrived);
        }
        match &mut self.nodes[class.index()].body {
            Body::Fifo { packets, .. } => {
                packets.push(pool, packet, 0);
                packets.size.packets == 1
            }
            Body::Flows(flows) => {
                flows.push(pool, &mut self.flows, packet, now);
                flows.size.packets == 1
            }
            Body::Family(_) | Body::Removed => unreachable!("refused above"),
        }
    }

    /// Takes the packet that a backlogged class sends `at` that time on the link. Returns with it
    /// the length of the next one, or a guess.
    #[inline]
    pub(super) fn pop<H>(
        &mut self,
        pool: &mut Pool<H>,
        class: ClassId,
        (now, at): (Nanos, Nanos),
        dropped: &mut Vec<Dropped<H>>,
    ) -> (Departure<H>, Option<u32>) {
        const BACKLOGGED: &str = "a ready class has a packet";
        loop {
            match &mut self.nodes[class.index()].body {
                Body::Fifo { packets, .. } => {
                    let (handle, len) = packets.pop(pool).expect(BACKLOGGED);
                    return (
                        Departure {
                            handle,
                            class,
                            len,
                            at,
                            marked: false,
                        },
                        packets.head_len(pool),
                    );
                }
                Body::Flows(flows) => {
                    let head = flows
                        .pop(pool, &mut self.flows, Some(now))
                        .expect(BACKLOGGED);
                    let (handle, len, marked) = (head.handle, head.len, head.congested);
                    if head.ecn || !head.congested {
                        let next = (flows.size.packets > 0).then_some(len);
                        return (
                            Departure {
                                handle,
                                class,
                                len,
                                at,
                                marked,
                            },
                            next,
                        );
                    }
                    dropped.push(Dropped {
                        handle,
                        class,
                        len,
                        cause: Cause::Codel,
                    });
                    if self.counts_packets {
                        self.tell_ancestors(class, Any::withdrawn);
                    }
                }
                Body::Family(_) | Body::Removed => unreachable!("{BACKLOGGED}"),
            }
        }
    }

    /// Reports one packet of `class` to the algorithm that it borrows from, at each level.
    fn tell_ancestors(&mut self, class: ClassId, tell: fn(&mut Any, u32)) {
        let mut next = Some(class);
        while let Some(class) = next {
            let node = &self.nodes[class.index()];
            let family = &self.families[node.family as usize];
            tell(
                &mut self.bands[family.band(node.seat.band)].algorithm,
                node.seat.flow,
            );
            next = family.parent;
        }
    }
}

impl<H> Queues<H> for Hierarchy {
    fn size(&self, class: ClassId) -> Size {
        self.nodes[class.index()].body.size()
    }

    fn separates_flows(&self, class: ClassId) -> bool {
        matches!(self.nodes[class.index()].body, Body::Flows(_))
    }

    fn evict(&mut self, pool: &mut Pool<H>, class: ClassId) -> Option<(H, u32)> {
        if self.counts_packets {
            self.tell_ancestors(class, Any::withdrawn);
        }
        match &mut self.nodes[class.index()].body {
            Body::Fifo { packets, .. } => packets.pop(pool),
            Body::Flows(flows) => flows.evict(pool, &mut self.flows),
            Body::Family(_) | Body::Removed => None,
        }
    }
}
