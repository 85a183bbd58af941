//! A class's flow queues (RFC 8290): sparse flows first, the rest by deficit round robin.
//!
//! All classes draw flows from one table, and give them back as they empty, so a class costs
//! nothing for the flows that it might have. Flows share a queue only if all 32 bits of their
//! hashes are the same.

use super::codel::{Codel, Stamp, Target};
use super::pool::{Pool, Size};
use super::{END, Fifo};
use crate::packet::FULL_FRAME;
use crate::{ClassId, Limits, Nanos, Rate};

const QUANTUM: i32 = FULL_FRAME.cast_signed();

/// A packet's handle, with its arrival time and, in the lowest bit, whether it may be marked.
/// Where CoDel has no say and classes share a list, it has its class instead.
pub(crate) struct Stamped<H>(pub H, u32);

impl<H> Stamped<H> {
    #[inline]
    pub fn new(handle: H, now: Nanos, ecn: bool) -> Self {
        Self(handle, Stamp::new(now).0 | u32::from(ecn))
    }

    #[inline]
    pub fn of_class(handle: H, class: ClassId) -> Self {
        Self(handle, class.0)
    }

    #[inline]
    pub fn class(&self) -> ClassId {
        ClassId(self.1)
    }
}

#[derive(Clone, Copy, Default)]
#[repr(align(64))]
struct Flow {
    packets: Fifo,
    codel: Codel,
    hash: u32,
    class: ClassId,
    deficit: i32,
    /// The next flow in its class's list.
    next: u32,
    /// The next flow in its chain of the table, plus 1.
    chain: u32,
}

/// The flows of every class.
pub(crate) struct FlowTable {
    flows: Vec<Flow>,
    free: Vec<u32>,
    /// The first flow of each chain, plus 1: zeroed memory costs nothing until it is used.
    chains: Vec<u32>,
    /// Flows that are listed but empty, and how many of those there may be.
    lingering: u32,
    most_lingering: u32,
}

impl FlowTable {
    pub fn new(limits: Limits) -> Self {
        let most_lingering = limits.packets / 4 + 1;
        let most = (limits.packets + most_lingering) as usize;
        Self {
            flows: Vec::with_capacity(most),
            free: Vec::with_capacity(most),
            chains: vec![0; limits.packets.next_power_of_two() as usize],
            lingering: 0,
            most_lingering,
        }
    }

    #[inline]
    fn chain_of(&self, class: ClassId, hash: u32) -> usize {
        let key = u64::from(class.0) << 32 | u64::from(hash);
        let mixed = (key ^ key >> 29).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        (((mixed >> 32) * self.chains.len() as u64) >> 32) as usize
    }

    #[inline]
    fn find(&self, class: ClassId, hash: u32) -> Option<u32> {
        let mut link = self.chains[self.chain_of(class, hash)];
        loop {
            let index = link.checked_sub(1)?;
            let flow = &self.flows[index as usize];
            if flow.hash == hash && flow.class == class {
                return Some(index);
            }
            link = flow.chain;
        }
    }

    #[inline]
    fn create(&mut self, class: ClassId, hash: u32) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.flows.push(Flow::default());
            self.flows.len() as u32 - 1
        });
        self.flows[index as usize] = Flow {
            hash,
            class,
            deficit: QUANTUM,
            ..Flow::default()
        };
        index
    }

    fn link(&mut self, index: u32) {
        let Flow { class, hash, .. } = self.flows[index as usize];
        let chain = self.chain_of(class, hash);
        self.flows[index as usize].chain = std::mem::replace(&mut self.chains[chain], index + 1);
    }

    fn unlink(&mut self, index: u32) {
        let Flow {
            class,
            hash,
            chain: rest,
            ..
        } = self.flows[index as usize];
        let chain = self.chain_of(class, hash);
        let mut link = &mut self.chains[chain];
        while *link != index + 1 {
            let before = *link as usize - 1;
            link = &mut self.flows[before].chain;
        }
        *link = rest;
    }

    #[inline]
    fn bytes(&self, index: u32) -> u64 {
        self.flows
            .get(index as usize)
            .map_or(0, |flow| flow.packets.size.bytes())
    }
}

#[derive(Clone, Copy)]
struct List {
    first: u32,
    last: u32,
}

impl List {
    const EMPTY: Self = Self {
        first: END,
        last: END,
    };

    #[inline]
    fn push(&mut self, table: &mut FlowTable, index: u32) {
        table.flows[index as usize].next = END;
        if self.first == END {
            self.first = index;
        } else {
            table.flows[self.last as usize].next = index;
        }
        self.last = index;
    }
}

/// A packet at the head of the flow whose turn it is.
pub(crate) struct Head<H> {
    pub handle: H,
    pub len: u32,
    /// Whether CoDel wants it marked or, if it cannot be, dropped.
    pub congested: bool,
    pub ecn: bool,
}

/// One class's flows.
#[derive(Clone, Copy)]
pub(crate) struct FlowQueue {
    pub size: Size,
    new: List,
    old: List,
    /// One flow is found from here and is in no chain, so that a class with one flow at a time
    /// never touches the chains.
    direct: u32,
    /// The longest flow that has been seen to grow.
    longest: u32,
    target: Target,
}

impl FlowQueue {
    /// Flow queues for a class that can send at `ceiling` at most.
    pub fn new(ceiling: Rate) -> Self {
        Self {
            size: Size::default(),
            new: List::EMPTY,
            old: List::EMPTY,
            direct: END,
            longest: END,
            target: Target::at(ceiling),
        }
    }

    /// The pool must have room.
    #[inline(always)]
    pub fn push<H>(
        &mut self,
        pool: &mut Pool<Stamped<H>>,
        table: &mut FlowTable,
        packet: Stamped<H>,
        (class, hash): (ClassId, u32),
        len: u32,
    ) {
        let found = match table.flows.get(self.direct as usize) {
            Some(flow) if flow.hash == hash => Some(self.direct),
            _ if self.size.packets() == 0 => None,
            _ => table.find(class, hash),
        };
        let index = if let Some(index) = found {
            table.lingering -= u32::from(table.bytes(index) == 0);
            index
        } else {
            let index = table.create(class, hash);
            self.new.push(table, index);
            if self.direct == END {
                self.direct = index;
            } else {
                table.link(index);
            }
            index
        };
        self.size.add(len);

        table.flows[index as usize]
            .packets
            .push(pool, packet, class, len);
        if table.bytes(index) > table.bytes(self.longest) {
            self.longest = index;
        }
    }

    /// Takes the next packet, which CoDel judges if it leaves `now`. The last one in the class is
    /// never `congested`.
    #[inline(always)]
    pub fn pop<H>(
        &mut self,
        pool: &mut Pool<Stamped<H>>,
        table: &mut FlowTable,
        now: Option<Nanos>,
    ) -> Option<Head<H>> {
        loop {
            let is_new = self.new.first != END;
            let list = if is_new { &mut self.new } else { &mut self.old };
            let index = list.first;
            let flow = table.flows.get_mut(index as usize)?;
            if flow.deficit <= 0 {
                flow.deficit += QUANTUM;
            } else if let Some((Stamped(handle, note), len)) = flow.packets.pop(pool) {
                self.size.remove(len);
                let (arrival, ecn) = (Stamp(note & !1), note & 1 != 0);
                let congested = now.is_some_and(|now| {
                    flow.codel
                        .signals(Stamp::new(now), arrival, self.size.bytes(), self.target)
                });
                if ecn || !congested {
                    flow.deficit -= len.cast_signed();
                }
                if flow.packets.size.packets() == 0 {
                    table.lingering += 1;
                    if self.size.packets() == 0 {
                        self.release_all(table);
                    } else if table.lingering > table.most_lingering {
                        list.first = flow.next;
                        self.release(table, index);
                    }
                }
                return Some(Head {
                    handle,
                    len,
                    congested,
                    ecn,
                });
            } else if !is_new {
                list.first = flow.next;
                self.release(table, index);
                continue;
            }
            // A new flow that has emptied goes round once as an old one too, or it could come
            // back as new for ever and starve the rest.
            list.first = flow.next;
            self.old.push(table, index);
        }
    }

    /// Takes the oldest packet of the longest flow, from a class with at least two packets.
    pub fn evict<H>(
        &mut self,
        pool: &mut Pool<Stamped<H>>,
        table: &mut FlowTable,
    ) -> Option<(H, u32)> {
        for list in [self.new, self.old] {
            if table.bytes(list.first) > table.bytes(self.longest) {
                self.longest = list.first;
            }
        }
        match table.flows.get_mut(self.longest as usize) {
            Some(flow) if flow.packets.size.packets() > 1 => {
                let (Stamped(handle, _), len) = flow.packets.pop(pool)?;
                self.size.remove(len);
                Some((handle, len))
            }
            // No flow stands out, so the next in turn pays, and leaves its list as usual.
            _ => self
                .pop(pool, table, None)
                .map(|head| (head.handle, head.len)),
        }
    }

    /// Gives back an empty flow that has left its list.
    #[inline]
    fn release(&mut self, table: &mut FlowTable, index: u32) {
        if self.direct == index {
            self.direct = END;
        } else {
            table.unlink(index);
        }
        if self.longest == index {
            self.longest = END;
        }
        table.lingering -= 1;
        table.free.push(index);
    }

    /// In an empty class there is nobody for a flow to starve.
    #[inline]
    fn release_all(&mut self, table: &mut FlowTable) {
        for mut index in [self.new.first, self.old.first] {
            while let Some(&Flow { next, .. }) = table.flows.get(index as usize) {
                self.release(table, index);
                index = next;
            }
        }
        (self.new, self.old) = (List::EMPTY, List::EMPTY);
    }
}
