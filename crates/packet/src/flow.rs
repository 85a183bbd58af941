//! A keyed hash of a frame's flow.

use std::hash::{BuildHasher, RandomState};

use crate::summary::{DST, PORT_MASK, SRC, Summary, flag, shift, word};

/// The odd number nearest 2^64 over the golden ratio.
pub(crate) const GOLDEN: u64 = 0x9e37_79b9_7f4a_7c15;

/// Hashes addresses, protocol and ports, or the MAC addresses of a frame that is not IP.
///
/// The key keeps a sender from choosing flows that collide with another's. It is no
/// cryptographic hash.
#[derive(Clone, Copy, Debug)]
pub struct FlowHasher {
    key: [u64; 5],
}

impl FlowHasher {
    /// The same seed gives the same hashes, for runs that must repeat.
    pub fn new(seed: u64) -> Self {
        let mut state = seed;
        let key = std::array::from_fn(|_| {
            state = state.wrapping_add(GOLDEN);
            fold(fold(state, GOLDEN) ^ state, GOLDEN)
        });
        Self { key }
    }

    /// A hasher with a key from the system's randomness.
    pub fn random() -> Self {
        Self::new(RandomState::new().hash_one(()))
    }

    /// The flow's hash. All 32 bits are mixed.
    #[inline]
    pub fn hash(&self, summary: &Summary) -> u32 {
        let mask = if summary.has(flag::IP) { PORT_MASK } else { !0 };
        let end = |end: usize| summary.words[word::MAC_PORT + end] & mask;
        let protocol = summary.words[word::SHARED] >> shift::PROTOCOL & 0xff;
        self.mix(
            summary,
            end(SRC) ^ end(DST).rotate_left(24) ^ protocol << 16,
        ) as u32
    }

    /// Names the datagram of a fragment. The protocol is part of its identity only in IPv4.
    pub(crate) fn datagram(&self, fragment: &Summary) -> u64 {
        let protocol = fragment.protocol().filter(|_| fragment.has(flag::V4));
        let vlan = fragment.vlan().unwrap_or(0);
        let scope = u64::from(protocol.unwrap_or(0)) << 16 | u64::from(vlan);
        self.mix(fragment, scope << 32 | u64::from(fragment.datagram))
    }

    #[inline]
    fn mix(&self, summary: &Summary, rest: u64) -> u64 {
        let keyed = |index: usize| summary.words[index] ^ self.key[index];
        let address = |end| fold(keyed(word::HIGH + end), keyed(word::LOW + end));
        let mixed = fold(address(SRC) ^ rest, address(DST) ^ self.key[4]);
        fold(mixed, GOLDEN)
    }
}

/// The two halves of the full product, folded together.
#[inline]
pub(crate) fn fold(a: u64, b: u64) -> u64 {
    let product = u128::from(a) * u128::from(b);
    (product >> 64) as u64 ^ product as u64
}
