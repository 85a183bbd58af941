//! What the arbiter keeps for one client, and how it reads that client's mailbox.

use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicU64};

use fairwire_mailbox::{Consumer, LINE, Parked};
use fairwire_sched::{ClassId, Dropped, Nanos, Packet, Scheduler};

use crate::Options;
use crate::bundle::Bundles;
use crate::options::Feeds;
use crate::reply::Outbox;
use crate::request::{FlowSlot, Slot};
use crate::ticket::{ClientId, Ticket};
use crate::token::{Token, Tokens, renamed};

/// The cache line that a client reads at each send. It is written only when something changes.
#[repr(align(64))]
pub(crate) struct Status {
    pub parked: Parked,
    pub drops: AtomicU64,
    /// Replies are waiting for room, so a parked client must ring when it has read some.
    pub backed_up: AtomicBool,
    pub left: AtomicBool,
}

impl Status {
    pub fn new() -> Self {
        Self {
            parked: Parked::new(true),
            drops: AtomicU64::new(0),
            backed_up: AtomicBool::new(false),
            left: AtomicBool::new(false),
        }
    }
}

/// The scheduler, and what goes with it when requests are collected.
pub(crate) struct Queues {
    pub scheduler: Scheduler<Token>,
    pub dropped: Vec<Dropped<Token>>,
    pub tokens: Tokens,
    pub bundles: Bundles,
    /// Requests on their way from a mailbox, if they can't go straight to the scheduler.
    pub staged: Vec<Packet<Ticket>>,
}

/// Turns a client's slots into packets with no branch: a class is `(named & mask) | fixed`.
#[derive(Clone, Copy)]
struct Decoder {
    mask: u32,
    fixed: u32,
}

impl Decoder {
    #[inline(always)]
    fn packet<H>(self, slot: Slot, handle: H) -> Packet<H> {
        let class = ClassId(slot.class().0 & self.mask | self.fixed);
        Packet::new(handle, class, slot.len())
    }
}

pub(crate) struct Seat {
    mailbox: Consumer,
    decoder: Decoder,
    ticket: Ticket,
    /// The client's blank token, unless each of its tickets must be stored.
    token: Option<Token>,
    with_flows: bool,
    /// The first word of a pair whose second was not there yet.
    half: Option<Slot>,
    /// How many words the last read found.
    expected: usize,
    options: Options,
    status: Arc<Status>,
    parked: bool,
    pub replies: Option<Box<Outbox>>,
    pub leaving: bool,
}

impl Seat {
    pub fn new(
        id: ClientId,
        options: Options,
        (mailbox, with_flows): (Consumer, bool),
        replies: Option<Outbox>,
        status: Arc<Status>,
    ) -> Self {
        let (mask, ClassId(fixed)) = match options.feeds {
            Feeds::OwnClass(_) => (0, Slot::NO_CLASS),
            Feeds::Class(class) => (0, class),
            Feeds::ManyClasses => (u32::MAX, ClassId(0)),
        };
        Self {
            mailbox,
            decoder: Decoder { mask, fixed },
            ticket: Ticket::blank(id, options.grants),
            token: None,
            with_flows,
            half: None,
            expected: 0,
            options,
            status,
            parked: true,
            replies: replies.map(Box::new),
            leaving: false,
        }
    }

    pub fn id(&self) -> ClientId {
        self.ticket.client()
    }

    /// Adds the client's own class, if it has one. If the tree is full, the client is left with no
    /// class, and its packets are dropped as invalid.
    pub fn open(&mut self, queues: &mut Queues) {
        let Queues {
            scheduler, tokens, ..
        } = queues;
        if let Feeds::OwnClass(weight) = self.options.feeds {
            self.decoder.fixed = scheduler.add_class(weight).unwrap_or(Slot::NO_CLASS).0;
        }
        self.token = match self.options.feeds {
            _ if self.options.aggregate > 0 => None,
            Feeds::ManyClasses => tokens.route(self.ticket, scheduler.is_empty()),
            _ => tokens.own(self.ticket, ClassId(self.decoder.fixed)),
        };
    }

    /// Removes the client's own class. It stays only if a client of many classes has used it.
    pub fn close(self, queues: &mut Queues) {
        let class = ClassId(self.decoder.fixed);
        if let Some(token) = self.token {
            queues.tokens.revoke(token, class);
        }
        if let Feeds::OwnClass(_) = self.options.feeds {
            let _ = queues.scheduler.remove_class(class);
        }
    }

    /// Whether every packet of the client is counted out of the scheduler.
    pub fn is_counted(&self) -> bool {
        !self.token.is_some_and(Token::is_routed)
    }

    /// How many requests the mailbox holds.
    #[inline]
    pub fn capacity(&self) -> usize {
        self.mailbox.capacity() >> usize::from(self.with_flows)
    }

    /// Whether requests may be left in the mailbox without holding up another class.
    #[inline]
    pub fn is_one_class(&self) -> bool {
        self.decoder.mask == 0
    }

    #[inline]
    pub fn is_parked(&self) -> bool {
        self.parked
    }

    pub fn set_parked(&mut self, parked: bool) {
        if self.parked != parked {
            self.parked = parked;
            self.status.parked.set(parked);
        }
    }

    /// Learns whether the client has gone. If it has, its last request can now be read.
    pub fn check_presence(&mut self) {
        if self.status.left.load(Acquire) {
            (self.leaving, self.replies) = (true, None);
        }
    }

    pub fn report_drop(&self) {
        let drops = &self.status.drops;
        drops.store(drops.load(Relaxed) + 1, Relaxed);
    }

    /// Posts the client's replies, and says whether some found no room.
    #[inline]
    pub fn is_backed_up(&mut self) -> bool {
        let Some(replies) = self.replies.as_mut().filter(|one| one.has_pending()) else {
            return false;
        };
        let backed_up = replies.post() > 0;
        if self.status.backed_up.load(Relaxed) != backed_up {
            self.status.backed_up.store(backed_up, Relaxed);
        }
        backed_up
    }

    /// Starts to fetch as much of the mailbox as was filled last time, and a little more.
    #[inline]
    pub fn prefetch(&self) {
        self.mailbox.prefetch(if self.expected == 0 {
            1
        } else {
            self.expected + LINE
        });
    }

    /// Moves up to `max` requests from the mailbox to the scheduler, and returns how many.
    #[inline]
    pub fn collect(&mut self, now: Nanos, max: usize, queues: &mut Queues) -> usize {
        let (Some(token), false) = (self.token, self.with_flows) else {
            return self.collect_in_stages(now, max, queues);
        };
        let decoder = self.decoder;
        self.expected = self.mailbox.take(max, |words| {
            let packet = move |slot: Slot| decoder.packet(slot, token.for_packet(slot.handle()));
            (queues.scheduler).enqueue(now, words.map(Slot).map(packet), &mut queues.dropped);
        });
        self.expected
    }

    fn collect_in_stages(&mut self, now: Nanos, max: usize, queues: &mut Queues) -> usize {
        let count = self.stage(max, &mut queues.staged);
        if count == 0 {
            return 0;
        }
        if self.options.aggregate > 0 {
            (queues.bundles).merge(&mut queues.staged, self.options.aggregate);
        }
        let packets = queues.staged.drain(..).map(|packet| match self.token {
            Some(token) => renamed(packet, token.for_packet(packet.handle.handle())),
            None => renamed(packet, queues.tokens.store(packet.handle)),
        });
        queues.scheduler.enqueue(now, packets, &mut queues.dropped);
        count
    }

    /// Moves up to `max` requests from the mailbox to `staged`, and returns how many.
    pub fn stage(&mut self, max: usize, staged: &mut Vec<Packet<Ticket>>) -> usize {
        let (before, decoder, ticket) = (staged.len(), self.decoder, self.ticket);
        let packet = |slot: Slot| decoder.packet(slot, ticket.for_packet(slot.handle()));
        let words = max << usize::from(self.with_flows);
        self.expected = self.mailbox.take(words, |words| {
            if !self.with_flows {
                return staged.extend(words.map(Slot).map(packet));
            }
            for word in words {
                match self.half.take() {
                    None => self.half = Some(Slot(word)),
                    Some(slot) => staged.push(Packet {
                        flow: FlowSlot(word).flow(),
                        ecn: FlowSlot(word).ecn(),
                        ..packet(slot)
                    }),
                }
            }
        });
        staged.len() - before
    }
}
