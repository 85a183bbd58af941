//! A [`Ticket`] in four bytes, which is what the scheduler holds.
//!
//! With handles that small, twice as many queued packets fit the processor's nearest cache. A token
//! has 23 bits for the caller's handle, and finds the rest of its ticket in one of three ways:
//!
//! | kind | for | the rest is found |
//! |---|---|---|
//! | routed | up to 63 clients of many classes | by a short number in the token |
//! | owned | one client of one class in each class | by the packet's class |
//! | stored | every other client, aggregates, and large handles | in a table with an entry a packet |

use fairwire_sched::{ClassId, Departure, Packet};

use crate::Request;
use crate::request::Slot;
use crate::ticket::{ClientId, HOLDER, Ticket};

const ROUTES: usize = 64;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Token(u32);

impl Token {
    const GRANT: u32 = (ROUTES as u32) << Slot::HANDLE_BITS;
    const OWNED: u32 = Self::GRANT << 1;
    const STORED: u32 = Self::OWNED << 1;

    /// Fills in a blank token for one packet. The handle must fit a slot.
    #[inline(always)]
    pub fn for_packet(self, handle: u32) -> Self {
        Self(self.0 | handle)
    }

    /// Whether the packet goes to the sink with nothing to be counted or looked up.
    #[inline(always)]
    pub fn is_plain(self) -> bool {
        self.0 < Self::GRANT
    }

    /// Whether the packet goes to the sink, and counts against the owner of its class.
    #[inline(always)]
    pub fn is_owned_for_sink(self) -> bool {
        self.0 >> Slot::HANDLE_BITS == Self::OWNED >> Slot::HANDLE_BITS
    }

    /// Whether the packet goes back to its client. A stored token doesn't say.
    #[inline(always)]
    pub fn is_grant(self) -> bool {
        self.0 & (Self::STORED | Self::GRANT) == Self::GRANT
    }

    /// Whether two packets with tokens that are not stored surely have one sender.
    #[inline(always)]
    pub fn is_kin(self, other: Self, same_class: bool) -> bool {
        (self.0 ^ other.0) <= Request::MAX_HANDLE && (same_class || self.is_routed())
    }

    /// A routed client's packets are not counted out of the scheduler.
    pub fn is_routed(self) -> bool {
        self.0 < Self::OWNED
    }

    /// The caller's handle, unless the token is stored.
    #[inline(always)]
    pub fn handle(self) -> u32 {
        self.0 & Request::MAX_HANDLE
    }

    fn grant_flag(ticket: Ticket) -> u32 {
        u32::from(ticket.is_grant()) * Self::GRANT
    }

    #[inline(always)]
    fn route(self) -> usize {
        (self.0 >> Slot::HANDLE_BITS) as usize % ROUTES
    }
}

/// What tokens stand for.
pub(crate) struct Tokens {
    /// Blank tickets. Route 0 is the holder's.
    routes: [Ticket; ROUTES],
    free_routes: Vec<usize>,
    /// Routes of clients that have left, and that packets in the scheduler may still carry.
    stale_routes: Vec<usize>,
    /// For each class, the blank ticket of its owner.
    owners: Vec<Option<Ticket>>,
    stored: Vec<Ticket>,
    vacant: Vec<u32>,
}

impl Tokens {
    pub fn new() -> Self {
        Self {
            routes: [Ticket::blank(HOLDER, false); ROUTES],
            free_routes: (1..ROUTES).collect(),
            stale_routes: Vec::new(),
            owners: Vec::new(),
            stored: Vec::new(),
            vacant: Vec::new(),
        }
    }

    /// A blank token for a client of many classes, if there is a route left.
    pub fn route(&mut self, blank: Ticket, is_scheduler_empty: bool) -> Option<Token> {
        if is_scheduler_empty {
            self.free_routes.append(&mut self.stale_routes);
        }
        let route = self.free_routes.pop()?;
        self.routes[route] = blank;
        Some(Token(
            (route as u32) << Slot::HANDLE_BITS | Token::grant_flag(blank),
        ))
    }

    /// A blank token for a client of `class`, unless the class has an owner.
    pub fn own(&mut self, blank: Ticket, class: ClassId) -> Option<Token> {
        if class.index() >= self.owners.len() {
            self.owners.resize(class.index() + 1, None);
        }
        let owner = &mut self.owners[class.index()];
        owner.is_none().then(|| {
            *owner = Some(blank);
            Token(Token::OWNED | Token::grant_flag(blank))
        })
    }

    /// The client that owns a class.
    pub fn find_owner(&self, class: ClassId) -> Option<ClientId> {
        (self.owners.get(class.index()).copied().flatten()).map(Ticket::client)
    }

    /// Takes back a client's blank token. Packets that still carry its route become the holder's.
    pub fn revoke(&mut self, blank: Token, class: ClassId) {
        if blank.is_routed() {
            let route = &mut self.routes[blank.route()];
            *route = Ticket::blank(HOLDER, route.is_grant());
            self.stale_routes.push(blank.route());
        } else {
            self.owners[class.index()] = None;
        }
    }

    /// Gives the holder's packets their tokens.
    #[inline(always)]
    pub fn issue(
        &mut self,
        packets: impl IntoIterator<Item = Packet<u32>>,
    ) -> impl Iterator<Item = Packet<Token>> {
        (packets.into_iter()).map(move |packet| renamed(packet, self.of_holder(packet.handle)))
    }

    #[inline(always)]
    fn of_holder(&mut self, handle: u32) -> Token {
        if handle <= Request::MAX_HANDLE {
            return Token(handle);
        }
        std::hint::cold_path();
        self.store(Ticket::blank(HOLDER, false).for_packet(handle))
    }

    pub fn store(&mut self, ticket: Ticket) -> Token {
        let index = self.vacant.pop().unwrap_or_else(|| {
            self.stored.push(ticket);
            self.stored.len() as u32 - 1
        });
        self.stored[index as usize] = ticket;
        Token(Token::STORED | index)
    }

    /// The ticket of a packet that has come out of the scheduler. Each token is redeemed once.
    #[inline(always)]
    pub fn redeem(&mut self, token: Token, class: ClassId) -> Ticket {
        if token.is_routed() {
            self.routes[token.route()].for_packet(token.handle())
        } else if token.0 < Token::STORED {
            self.owner(class).for_packet(token.handle())
        } else {
            self.take(token.0 - Token::STORED)
        }
    }

    /// The blank ticket behind an owned token.
    #[inline(always)]
    pub fn owner(&self, class: ClassId) -> Ticket {
        self.owners[class.index()].expect("an owner stays while it has packets")
    }

    #[inline(never)]
    fn take(&mut self, index: u32) -> Ticket {
        self.vacant.push(index);
        self.stored[index as usize]
    }
}

/// The same packet under another name.
#[inline(always)]
pub(crate) fn renamed<A, B>(packet: Packet<A>, handle: B) -> Packet<B> {
    Packet {
        flow: packet.flow,
        ecn: packet.ecn,
        ..Packet::new(handle, packet.class, packet.len)
    }
}

/// A departure under the caller's own handle.
#[inline(always)]
pub(crate) fn departure(packet: Departure<Token>, handle: u32) -> Departure<u32> {
    Departure {
        handle,
        class: packet.class,
        len: packet.len,
        at: packet.at,
        marked: packet.marked,
    }
}
