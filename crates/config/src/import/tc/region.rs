//! The packets that a filter matches, in the terms of our rules.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use fairwire_packet::{Ports, Prefix};

use super::arguments::Arguments;
use crate::fields;
use crate::import::plan::{self, one_or_list};
use crate::source::Problem;

pub(super) const SRC: usize = 0;
pub(super) const DST: usize = 1;

/// For a match that no rule can express.
pub(super) const ADVICE: &str = "rules match addresses, ports, protocol, DSCP, VLAN, MAC and mark";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Family {
    V4,
    V6,
}

impl Family {
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "ip" | "ipv4" | "0x0800" | "0x800" => Some(Self::V4),
            "ip6" | "ipv6" | "0x86dd" => Some(Self::V6),
            _ => None,
        }
    }

    pub fn everything(self) -> Prefix {
        let any: IpAddr = match self {
            Self::V4 => Ipv4Addr::UNSPECIFIED.into(),
            Self::V6 => Ipv6Addr::UNSPECIFIED.into(),
        };
        Prefix::new(any, 0).expect("every address has no bits")
    }
}

/// Conditions that must all hold. The default has none.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Region {
    pub family: Option<Family>,
    /// The source's and the destination's, longer than /0 and of `family`.
    pub ends: [Option<Prefix>; 2],
    pub ports: [Option<Ports>; 2],
    pub macs: [Option<[u8; 6]>; 2],
    pub protocol: Option<u8>,
    /// A bit for each code point that does not match.
    pub other_dscps: u64,
    /// The outer tag and the inner.
    pub vlans: [Option<u16>; 2],
    /// A value and a mask.
    pub mark: (u32, u32),
}

impl Region {
    /// The packets in both, if there are any.
    pub fn meet(&self, other: &Self) -> Option<Self> {
        fn both<T: Copy>(
            a: Option<T>,
            b: Option<T>,
            meet: impl Fn(T, T) -> Option<T>,
        ) -> Option<Option<T>> {
            a.zip(b)
                .map_or(Some(a.or(b)), |(a, b)| meet(a, b).map(Some))
        }
        fn same<T: PartialEq>(a: T, b: T) -> Option<T> {
            (a == b).then_some(a)
        }
        let narrower = |a: Prefix, b: Prefix| {
            let (wide, narrow) = if a.length() < b.length() {
                (a, b)
            } else {
                (b, a)
            };
            (Prefix::new(narrow.network(), wide.length()) == Some(wide)).then_some(narrow)
        };
        let overlap = |a: Ports, b: Ports| {
            let (a, b) = (a.range(), b.range());
            Ports::new(*a.start().max(b.start()), *a.end().min(b.end()))
        };
        let [(value, mask), (other_value, other_mask)] = [self.mark, other.mark];
        let mut region = Self {
            family: both(self.family, other.family, same)?,
            protocol: both(self.protocol, other.protocol, same)?,
            other_dscps: self.other_dscps | other.other_dscps,
            mark: (value | other_value, mask | other_mask),
            ..*self
        };
        for end in [SRC, DST] {
            region.ends[end] = both(self.ends[end], other.ends[end], narrower)?;
            region.ports[end] = both(self.ports[end], other.ports[end], overlap)?;
            region.macs[end] = both(self.macs[end], other.macs[end], same)?;
            region.vlans[end] = both(self.vlans[end], other.vlans[end], same)?;
        }
        let marks_agree = (value ^ other_value) & mask & other_mask == 0
            && value & !mask == 0
            && other_value & !other_mask == 0;
        (marks_agree && region.other_dscps != u64::MAX && !region.asks_for_absent_ports())
            .then_some(region)
    }

    pub fn asks_for_absent_ports(&self) -> bool {
        self.ports != [None; 2]
            && self
                .protocol
                .is_some_and(|protocol| !fairwire_packet::protocol::has_ports(protocol))
    }

    /// Matches IP's type of service. `None` if that asks for an ECN mark.
    pub fn restrict_class(&mut self, value: u8, mask: u8) -> Option<()> {
        let others = (0..64).filter(|dscp| (dscp << 2 ^ value) & mask & !3 != 0);
        self.other_dscps |= others.fold(0, |bits, dscp| bits | 1 << dscp);
        (value & mask & 3 == 0).then_some(())
    }

    pub fn read_mac(
        &mut self,
        is_destination: bool,
        arguments: &mut Arguments<'_>,
    ) -> Result<(), Problem> {
        let mac = arguments.parse("a MAC address without a mask", |text| {
            fields::mac(text).ok()
        })?;
        arguments.note("a rule's `mac` matches at either end");
        self.macs[usize::from(is_destination)] = Some(mac);
        Ok(())
    }

    /// Equal for regions that fix the same bits, to whatever values.
    pub fn mask(&self) -> [u64; 4] {
        let end = |end: usize| {
            let ports = self.ports[end].map_or(0, |ports| ports.range().len().min(2) as u8);
            let length = self.ends[end].map_or(0, |prefix| prefix.length());
            let (mac, vlan) = (self.macs[end].is_some(), self.vlans[end].is_some());
            u32::from_le_bytes([length, ports, mac.into(), vlan.into()]).into()
        };
        [
            end(SRC),
            end(DST),
            self.protocol.is_some().into(),
            self.other_dscps.count_ones().into(),
        ]
    }

    /// The keys of a rule.
    pub fn rule(&self, order: Option<usize>) -> Result<String, &'static str> {
        let mut keys = Vec::new();
        keys.extend(order.map(|order| format!("order = {order}")));
        if let (Some(family), [None, None]) = (self.family, self.ends) {
            keys.push(format!("address = \"{}\"", family.everything()));
        }
        for (name, prefix) in ["src", "dst"].into_iter().zip(self.ends) {
            keys.extend(prefix.map(|prefix| format!("{name} = {}", plan::prefix(prefix))));
        }
        keys.extend(
            self.protocol
                .map(|number| match fields::protocol_name(number) {
                    name if name.starts_with(char::is_numeric) => format!("protocol = {name}"),
                    name => format!("protocol = \"{name}\""),
                }),
        );
        for (name, ports) in ["src_port", "dst_port"].into_iter().zip(self.ports) {
            keys.extend(ports.map(|ports| match ports.range().into_inner() {
                (first, last) if first == last => format!("{name} = {first}"),
                (first, last) => format!("{name} = \"{first}-{last}\""),
            }));
        }
        if self.other_dscps != 0 {
            let dscps: Vec<u8> = (0..64)
                .filter(|dscp| self.other_dscps >> dscp & 1 == 0)
                .collect();
            keys.push(format!("dscp = {}", one_or_list(&dscps)));
        }
        keys.extend(match self.vlans {
            [None, None] => None,
            [Some(outer), None] => Some(format!("vlan = {outer}")),
            [Some(outer), Some(inner)] => Some(format!("vlan = \"{outer}.{inner}\"")),
            [None, Some(inner)] => Some(format!("vlan = \"*.{inner}\"")),
        });
        if self.macs.iter().all(Option::is_some) {
            return Err("this filter can't be carried over: a rule has only one MAC address");
        }
        keys.extend(self.macs[SRC].or(self.macs[DST]).map(|mac| {
            format!(
                "mac = \"{}\"",
                mac.map(|byte| format!("{byte:02x}")).join(":")
            )
        }));
        keys.extend(match self.mark {
            (_, 0) => None,
            (value, u32::MAX) => Some(format!("mark = {value}")),
            (value, mask) => Some(format!("mark = \"{value:#x}/{mask:#x}\"")),
        });
        Ok(keys.join(", "))
    }
}
