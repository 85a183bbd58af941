//! A flow's identity, which is the same in both directions.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::LazyLock;

use fairwire_packet::Summary;
use foldhash::quality::RandomState;

/// Two ends and a protocol. Tags, labels, extension headers and tunnels are no part of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FlowKey {
    /// The lesser end first, by address and then by port.
    pub(super) addresses: [u128; 2],
    pub(super) ports: Option<[u16; 2]>,
    pub(super) protocol: u8,
}

impl FlowKey {
    /// The key, and which of its ends sent the packet.
    #[inline]
    pub(super) fn of(summary: &Summary) -> Option<(Self, usize)> {
        let [src, dst] = summary.addresses()?;
        let ports = summary.ports();
        let (from, to) = ports.unwrap_or_default();
        let swapped = (src, from) > (dst, to);
        let key = Self {
            addresses: if swapped { [dst, src] } else { [src, dst] },
            ports: ports.map(|_| if swapped { [to, from] } else { [from, to] }),
            protocol: summary.protocol()?,
        };
        Some((key, swapped.into()))
    }

    /// A hash of the two addresses alone. Each process has its own key, so that a sender can't
    /// choose addresses that wait for a worker in another's bundle.
    pub(super) fn pair_hash(&self) -> u32 {
        static KEY: LazyLock<RandomState> = LazyLock::new(RandomState::default);
        KEY.hash_one(self.addresses) as u32
    }
}

impl Hash for FlowKey {
    #[inline]
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        let [low, high] = self.ports.unwrap_or_default().map(u64::from);
        hasher.write_u128(self.addresses[0]);
        hasher.write_u128(self.addresses[1]);
        hasher.write_u64(low << 24 | high << 8 | u64::from(self.protocol));
    }
}
