//! What the tracker keeps of one flow.

use std::net::{IpAddr, Ipv6Addr};
use std::sync::Arc;

use fairwire_packet::protocol;

use super::key::FlowKey;
use super::payload::{Payload, tcp};
use crate::App;
use crate::session::{BOTH_SIDES, Job, Session};

const SECOND: u64 = 1_000_000_000;
/// A little over the two hours after which TCP sends a keep-alive, as RFC 5382 asks of a NAT.
const OPEN_TCP: u64 = 124 * 60 * SECOND;
const CLOSED_TCP: u64 = 120 * SECOND;
const OTHER: u64 = 300 * SECOND;

/// Both directions of a conversation, with a `T` of the caller's.
pub struct Flow<T = ()> {
    pub(super) key: FlowKey,
    pub(crate) session: Option<Arc<Session>>,
    serial: u64,
    pub(super) last_seen: u64,
    packets: u64,
    bytes: u64,
    /// The sequence number of each side's first byte, where the handshake was seen.
    origins: [Option<u32>; 2],
    /// The side that began.
    source: u8,
    /// A bit for each side whose packets were still wanted at the last look.
    wanted: u8,
    /// A bit for each side that has finished sending.
    closed: u8,
    /// The caller's own.
    pub data: T,
}

impl<T> Flow<T> {
    pub(super) fn new(key: FlowKey, side: usize, serial: u64, data: T) -> Self {
        let readable = matches!(key.protocol, protocol::TCP | protocol::UDP) && key.ports.is_some();
        Self {
            key,
            session: None,
            serial,
            last_seen: 0,
            packets: 0,
            bytes: 0,
            origins: [None; 2],
            source: side as u8,
            wanted: if readable { BOTH_SIDES } else { 0 },
            closed: 0,
            data,
        }
    }

    /// Its identity.
    pub fn key(&self) -> FlowKey {
        self.key
    }

    /// A hash of its two addresses, the same both ways. Its key is the process's own.
    pub fn pair_hash(&self) -> u32 {
        self.key.pair_hash()
    }

    /// How many flows its tracker saw begin before it.
    pub fn serial(&self) -> u64 {
        self.serial
    }

    /// The address and port of the end that began, and of the other.
    pub fn ends(&self) -> [(IpAddr, Option<u16>); 2] {
        [self.source, 1 - self.source].map(|side| {
            let address = Ipv6Addr::from_bits(self.key.addresses[usize::from(side)]);
            let port = self.key.ports.map(|ports| ports[usize::from(side)]);
            (address.to_canonical(), port)
        })
    }

    /// Its IP protocol.
    pub fn protocol(&self) -> u8 {
        self.key.protocol
    }

    /// Its frames, both ways. Each fragment is one.
    pub fn packets(&self) -> u64 {
        self.packets
    }

    /// The lengths of those frames, with all their headers.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its application, if a worker has recognised one.
    pub fn app(&self) -> Option<App> {
        self.session.as_ref()?.app()
    }

    /// Its first server name, in lower case and without a port. It is printable ASCII.
    pub fn host(&self) -> Option<&str> {
        self.session.as_ref()?.host()
    }

    /// The indexes of the patterns that were found in it, in order.
    pub fn matches(&self) -> Vec<usize> {
        (self.session.as_ref()).map_or_else(Vec::new, |session| session.matches())
    }

    /// Whether its inspection is over, so that [`app`](Self::app) and [`host`](Self::host) are
    /// final. This turns true at the first packet after that.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.wanted == 0
    }

    /// When it ends, unless another packet comes.
    #[inline]
    pub(super) fn deadline(&self) -> u64 {
        let timeout = match self.key.protocol {
            protocol::TCP if self.closed == BOTH_SIDES => CLOSED_TCP,
            protocol::TCP if self.session.is_some() => OPEN_TCP,
            _ => OTHER,
        };
        self.last_seen.saturating_add(timeout)
    }

    /// Whether `payload` opens another connection between the same ports.
    #[inline]
    pub(super) fn is_replaced_by(&self, side: usize, payload: &Payload) -> bool {
        payload.flags & (tcp::SYN | tcp::ACK) == tcp::SYN
            && match self.origins[side] {
                Some(origin) => origin != payload.sequence,
                None => self.session.is_some() || self.closed != 0,
            }
    }

    #[inline]
    pub(super) fn count(&mut self, now: u64, packets: u64, bytes: u64) {
        self.last_seen = self.last_seen.max(now);
        self.packets += packets;
        self.bytes += bytes;
    }

    /// Follows TCP's handshake and close, and makes a job of `payload` if it is wanted.
    #[inline]
    pub(super) fn follow<'a>(
        &mut self,
        side: usize,
        payload: &Payload<'a>,
    ) -> Option<Job<&'a [u8]>> {
        if payload.flags & (tcp::SYN | tcp::FIN | tcp::RST) != 0 {
            self.change_state(side, payload);
        }
        if self.wanted == 0 {
            return None;
        }
        if let Some(session) = &self.session {
            self.wanted = session.wanted();
        }
        if self.wanted >> side & 1 == 0 || payload.bytes.is_empty() {
            return None;
        }
        let key = &self.key;
        let begin = || Arc::new(Session::new(key.protocol == protocol::TCP, key.pair_hash()));
        Some(Job {
            session: self.session.get_or_insert_with(begin).clone(),
            payload: payload.bytes,
            side: side as u8,
            sequence: payload.sequence,
            origin: self.origins[side],
            missing: payload.missing,
        })
    }

    fn change_state(&mut self, side: usize, payload: &Payload) {
        if payload.flags & tcp::SYN != 0 {
            self.origins[side] = Some(payload.sequence);
            if payload.flags & tcp::ACK != 0 {
                self.origins[1 - side].get_or_insert(payload.acknowledged);
                self.source = 1 - side as u8;
            }
        } else if payload.flags & tcp::RST != 0 {
            self.closed = BOTH_SIDES;
        } else {
            self.closed |= 1 << side;
        }
    }
}
