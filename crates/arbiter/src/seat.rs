//! What the arbiter keeps for one client.

mod reading;

use std::sync::atomic::Ordering::{Acquire, Relaxed};

use fairwire_mailbox::{Consumer, Fences};
use fairwire_sched::{ClassId, Dropped, Packet, Scheduler};

use crate::bundle::Bundles;
use crate::guest::Visit;
use crate::options::Feeds;
use crate::reply::Outbox;
use crate::request::Slot;
use crate::status::Status;
use crate::ticket::{ClientId, Ticket};
use crate::token::{Token, Tokens};
use crate::{Heirs, Options};

/// The scheduler, and what goes with it when requests are collected.
pub(crate) struct Queues {
    pub scheduler: Scheduler<Token>,
    pub dropped: Vec<Dropped<Token>>,
    pub tokens: Tokens,
    pub bundles: Bundles,
    /// Requests on their way from a mailbox, if they can't go straight to the scheduler.
    pub staged: Vec<Packet<Ticket>>,
    /// What is left of this scan's work for guests.
    pub budget: usize,
}

pub(crate) struct Seat {
    pub mailbox: Consumer,
    /// Unless each request names its own.
    class: ClassId,
    ticket: Ticket,
    /// The client's blank token, unless each of its tickets must be stored.
    token: Option<Token>,
    with_flows: bool,
    /// The first word of a pair whose second was not there yet.
    half: Option<Slot>,
    /// How many words the last read found.
    expected: usize,
    options: Options,
    status: Box<Status>,
    drops: u64,
    guest: Option<Box<Visit>>,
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
        status: Status,
    ) -> Self {
        let class = match options.feeds {
            Feeds::Class(class) => class,
            Feeds::OwnClass(_) | Feeds::ManyClasses => Slot::NO_CLASS,
        };
        Self {
            mailbox,
            class,
            ticket: Ticket::blank(id, options.grants),
            token: None,
            with_flows,
            half: None,
            expected: 0,
            options,
            status: Box::new(status),
            drops: 0,
            guest: None,
            parked: true,
            replies: replies.map(Box::new),
            leaving: false,
        }
    }

    pub fn for_guest(self, visit: Visit) -> Self {
        Self {
            guest: Some(Box::new(visit)),
            ..self
        }
    }

    #[inline]
    pub fn is_guest(&self) -> bool {
        self.guest.is_some()
    }

    pub fn ticket(&self) -> Ticket {
        self.ticket
    }

    /// The class of a client of one class.
    pub fn class(&self) -> ClassId {
        self.class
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
            self.class = scheduler.add_class(weight).unwrap_or(Slot::NO_CLASS);
        }
        self.token = match self.options.feeds {
            _ if self.options.aggregate > 0 => None,
            Feeds::ManyClasses => tokens.route(self.ticket, scheduler.is_empty()),
            _ => tokens.own(self.ticket, self.class),
        };
    }

    /// Whether the client would be served faster as the owner of its class.
    #[inline]
    pub fn would_own(&self) -> bool {
        self.token.is_none() && self.is_one_class() && self.options.aggregate == 0
    }

    /// Takes the class, if it has no owner.
    pub fn own(&mut self, queues: &mut Queues) {
        self.token = queues.tokens.own(self.ticket, self.class());
    }

    /// Gives back the client's blank token. If it owns its class, it must have no packets there.
    pub fn disown(&mut self, queues: &mut Queues) {
        if let Some(token) = self.token.take() {
            queues.tokens.revoke(token, self.class());
        }
    }

    /// Moves a client of one class to a new tree. No packet may carry its blank token.
    pub fn follow(&mut self, heirs: &Heirs, queues: &mut Queues) {
        self.disown(queues);
        self.class = match self.options.feeds {
            Feeds::OwnClass(weight) => queues.scheduler.add_class(weight).unwrap_or(Slot::NO_CLASS),
            _ => heirs.of(self.class()),
        };
    }

    /// Removes the client's own class. It stays only if a client of many classes has used it.
    pub fn close(mut self, queues: &mut Queues) {
        self.disown(queues);
        if let Feeds::OwnClass(_) = self.options.feeds {
            let _ = queues.scheduler.remove_class(self.class());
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
        !matches!(self.options.feeds, Feeds::ManyClasses)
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

    /// What must be settled once the client has been parked.
    pub fn fences(&self) -> Fences {
        self.status.parked.fences()
    }

    /// Learns whether the client has gone. If it has, its last request can now be read.
    pub fn check_presence(&mut self) {
        let gone = self.status.gone.load(Acquire);
        if gone == 0 || self.leaving {
            return;
        }
        let has_frames = gone == Status::LEFT && !self.options.grants;
        let allowance = if has_frames { self.capacity() } else { 0 };
        if let Some(guest) = &mut self.guest {
            guest.allowance = allowance;
        }
        (self.leaving, self.replies) = (true, None);
    }

    /// Refuses later sends, and has one that is under way call.
    pub fn refuse(&mut self) {
        self.status.close();
        self.set_parked(true);
    }

    /// Tells a client that has been refused where the arbiter stopped reading.
    pub fn sign_off(&self) {
        self.status.close();
        (self.status.taken).store(self.mailbox.position() as u64, Relaxed);
    }

    pub fn report_drop(&mut self) {
        self.drops += 1;
        self.status.drops.store(self.drops, Relaxed);
    }

    /// Posts the client's replies, and says whether some found no room.
    #[inline]
    pub fn is_backed_up(&mut self) -> bool {
        let Some(replies) = self.replies.as_mut().filter(|one| one.has_pending()) else {
            return false;
        };
        let backed_up = replies.post() > 0;
        if self.status.backed_up.load(Relaxed) != u64::from(backed_up) {
            self.status.backed_up.store(backed_up.into(), Relaxed);
        }
        backed_up
    }
}
