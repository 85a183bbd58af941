//! Joins IP fragments, and tells each its flow from the first one's headers.

use std::collections::{HashMap, VecDeque};

use fairwire_packet::Fragment;

use super::key::FlowKey;
use super::tunnel::Layer;
use crate::inspector::Ledger;
use crate::reassembly::Reassembly;

/// As RFC 1122 and RFC 8200 ask.
const TIMEOUT: u64 = 60_000_000_000;
const MAX_DATAGRAMS: usize = 4096;
const MAX_MEMORY: usize = 8 << 20;
const MAX_PAYLOAD: usize = 65_535;

/// Source, destination, identification and, for IPv4, protocol.
type Name = ([u128; 2], u32, Option<u8>);

/// Packets that count to a flow.
#[derive(Clone, Copy)]
pub struct Credit {
    pub key: FlowKey,
    pub side: usize,
    pub packets: u64,
    pub bytes: u64,
}

struct Datagram {
    serial: u64,
    /// Until the first fragment comes, a flow without ports, and the packets not yet counted.
    credit: Credit,
    /// Empty until the first fragment comes.
    packet: Vec<u8>,
    payload: Reassembly,
    len: Option<u64>,
    /// Its fragments contradict each other, so its receiver will discard it.
    is_void: bool,
}

impl Datagram {
    fn memory(&self) -> usize {
        self.packet.capacity() + self.payload.memory()
    }
}

#[derive(Default)]
pub struct Defragmenter {
    datagrams: HashMap<Name, Datagram, foldhash::fast::RandomState>,
    /// Deadline, serial number and name, oldest first. Some have since become whole.
    ages: VecDeque<(u64, u64, Name)>,
    serial: u64,
    memory: usize,
    /// Fragments whose first never came.
    pub strays: Vec<Credit>,
}

impl Defragmenter {
    /// Takes a fragment that stands for `packets` and `bytes`. Returns what can now be counted,
    /// and the datagram if it is now whole.
    pub fn add(
        &mut self,
        now: u64,
        layer: &Layer,
        (packets, bytes): (u64, u64),
    ) -> Option<(Option<Credit>, Option<Vec<u8>>)> {
        let summary = &layer.summary;
        let (fragment, (key, side)) = (summary.fragment_in(layer.bytes)?, FlowKey::of(summary)?);
        let protocol = summary.src()?.is_ipv4().then_some(key.protocol);
        let name = (summary.addresses()?, fragment.id, protocol);
        let datagram = self.datagrams.entry(name).or_insert_with(|| {
            self.serial += 1;
            (self.ages).push_back((now.saturating_add(TIMEOUT), self.serial, name));
            Datagram {
                serial: self.serial,
                credit: Credit {
                    key,
                    side,
                    packets: 0,
                    bytes: 0,
                },
                packet: Vec::new(),
                payload: Reassembly::default(),
                len: None,
                is_void: false,
            }
        });
        self.memory -= datagram.memory();
        datagram.add(layer, &fragment);
        datagram.credit.packets += packets;
        datagram.credit.bytes += bytes;
        let credit = (!datagram.packet.is_empty()).then_some(datagram.credit);
        if credit.is_some() {
            (datagram.credit.packets, datagram.credit.bytes) = (0, 0);
        }
        if datagram.is_void || datagram.len != Some(datagram.payload.next()) {
            self.memory += datagram.memory();
            return Some((credit, None));
        }
        Some((credit, Some(self.datagrams.remove(&name)?.packet)))
    }

    /// Gives up on the datagrams that are too old at `now`, and on the oldest of too many.
    pub fn expire(&mut self, now: u64, ledger: &Ledger) {
        while let Some(&(deadline, serial, name)) = self.ages.front() {
            if deadline > now && self.ages.len() < MAX_DATAGRAMS && self.memory < MAX_MEMORY {
                break;
            }
            self.ages.pop_front();
            let current = self.datagrams.get(&name);
            if let Some(datagram) = current.filter(|datagram| datagram.serial == serial) {
                ledger.broken_datagrams.count();
                self.memory -= datagram.memory();
                let uncounted = Some(datagram.credit).filter(|credit| credit.packets > 0);
                self.strays.extend(uncounted);
                self.datagrams.remove(&name);
            }
        }
    }
}

impl Datagram {
    fn add(&mut self, layer: &Layer, fragment: &Fragment) {
        if fragment.offset == 0 && self.packet.is_empty() {
            fragment.write_whole_header(layer.bytes, &mut self.packet);
            let mut inner = *layer;
            inner.descend_fragment();
            if let Some(flow) = FlowKey::of(&inner.summary) {
                (self.credit.key, self.credit.side) = flow;
            }
        }
        let end = fragment.offset + fragment.data.len();
        if end > MAX_PAYLOAD {
            return;
        }
        if !fragment.more {
            self.is_void |= *self.len.get_or_insert(end as u64) != end as u64;
        }
        let captured = fragment.data.start..fragment.data.end.min(layer.bytes.len());
        let data = layer.bytes.get(captured).unwrap_or_default();
        let append = |bytes: &[u8]| self.packet.extend_from_slice(bytes);
        let new = self.payload.push(fragment.offset as u64, data, append);
        // IPv6 allows a fragment to be repeated, but not to overlap another (RFC 8200, 4.5).
        let is_ipv6 = layer.summary.src().is_some_and(|src| src.is_ipv6());
        self.is_void |= is_ipv6 && new != 0 && new != data.len();
    }
}
