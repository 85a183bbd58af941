//! What a rule may ask of a packet.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;

use super::Host;
use crate::App;

/// Conditions that must all hold. The default has none, and matches every frame.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Rule {
    /// The address of either end.
    pub address: Option<Prefix>,
    /// The source address.
    pub src: Option<Prefix>,
    /// The destination address.
    pub dst: Option<Prefix>,
    /// The port of either end.
    pub port: Option<Ports>,
    /// The source port.
    pub src_port: Option<Ports>,
    /// The destination port.
    pub dst_port: Option<Ports>,
    /// The IP protocol.
    pub protocol: Option<u8>,
    /// The differentiated services code point, below 64.
    pub dscp: Option<u8>,
    /// The VLAN tags.
    pub vlan: Option<Vlan>,
    /// The MAC address of either end.
    pub mac: Option<[u8; 6]>,
    /// The mark that the sending host gave the packet.
    pub mark: Option<Mark>,
    /// The flow's application.
    pub app: Option<App>,
    /// The flow's server name.
    pub host: Option<Host>,
}

/// The addresses that share their first bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Prefix {
    network: IpAddr,
    length: u8,
}

impl Prefix {
    /// The first `length` bits of `address`. `None` if it has fewer.
    pub fn new(address: IpAddr, length: u8) -> Option<Self> {
        let mask = !u128::MAX.unbounded_shr(length.into());
        let network = match address {
            IpAddr::V4(address) if length <= 32 => {
                Ipv4Addr::from_bits(address.to_bits() & (mask >> 96) as u32).into()
            }
            IpAddr::V6(address) if length <= 128 => {
                Ipv6Addr::from_bits(address.to_bits() & mask).into()
            }
            _ => return None,
        };
        Some(Self { network, length })
    }

    /// The lowest address.
    pub fn network(&self) -> IpAddr {
        self.network
    }

    /// How many bits are fixed.
    pub fn length(&self) -> u8 {
        self.length
    }
}

impl From<IpAddr> for Prefix {
    fn from(network: IpAddr) -> Self {
        let length = if network.is_ipv4() { 32 } else { 128 };
        Self { network, length }
    }
}

impl fmt::Display for Prefix {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.network, self.length)
    }
}

/// A range of ports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Ports {
    first: u16,
    last: u16,
}

impl Ports {
    /// From `first` to `last`, both included. `None` if that is no port at all.
    pub fn new(first: u16, last: u16) -> Option<Self> {
        (first <= last).then_some(Self { first, last })
    }

    /// The ports.
    pub fn range(self) -> RangeInclusive<u16> {
        self.first..=self.last
    }
}

/// VLAN ids, below 4,096.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vlan {
    /// The outermost tag, whether or not another follows.
    Outer(u16),
    /// The second tag, under any first.
    Inner(u16),
    /// The first tag and the second.
    Both(u16, u16),
}

/// The marks that have `value` in the bits of `mask`. A packet without a mark has zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// What those bits must be.
    pub value: u32,
    /// The bits that count.
    pub mask: u32,
}
