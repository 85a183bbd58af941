//! The classifier's semantics, written as they are stated: every rule tried, level by level.

use std::cmp::Reverse;
use std::net::{IpAddr, SocketAddr};

use fairwire_packet::build::Frame;
use fairwire_packet::{Branch, Direction, Ports, Prefix, Rule, Ruleset, Vlan};

/// A ruleset whose rules can be read back.
pub struct Written {
    pub classes: Vec<Branch>,
    pub rules: Vec<(u32, Rule)>,
    pub default: u32,
}

impl Written {
    pub fn ruleset(&self) -> Ruleset {
        Ruleset {
            classes: self.classes.clone(),
            rules: self.rules.iter().copied().collect(),
            default: self.default,
        }
    }
}

/// A packet as its maker knows it. Pairs are source, then destination.
#[derive(Clone, Debug)]
pub struct Packet {
    pub is_ip: bool,
    pub ends: [SocketAddr; 2],
    pub protocol: u8,
    pub dscp: u8,
    pub vlans: Vec<u16>,
    pub macs: [[u8; 6]; 2],
    pub mark: u32,
}

impl Packet {
    pub fn frame(&self) -> Vec<u8> {
        let frame = Frame::new(self.ends[0], self.ends[1], self.protocol);
        let frame = frame.dscp(self.dscp).macs(self.macs[0], self.macs[1]);
        let mut frame = self
            .vlans
            .iter()
            .fold(frame, |frame, &id| frame.vlan(id))
            .build();
        if !self.is_ip {
            frame[12 + 4 * self.vlans.len()] = 0x77;
        }
        frame
    }

    fn within(&self, prefix: Prefix, end: usize) -> bool {
        let bits = |address| match address {
            IpAddr::V4(address) => (4, u128::from(address.to_bits()) << 96),
            IpAddr::V6(address) => (6, address.to_bits()),
        };
        let (ours, theirs) = (bits(self.ends[end].ip()), bits(prefix.network()));
        self.is_ip
            && ours.0 == theirs.0
            && (ours.1 ^ theirs.1).leading_zeros() >= prefix.length().into()
    }

    fn uses(&self, ports: Ports, end: usize) -> bool {
        self.is_ip
            && matches!(self.protocol, 6 | 17)
            && ports.range().contains(&self.ends[end].port())
    }

    /// If the rule matches: its longest prefix, and whether that is at the `favoured` end.
    fn reach(&self, rule: &Rule, favoured: usize) -> Option<(u8, bool)> {
        let holds = rule
            .port
            .is_none_or(|ports| self.uses(ports, 0) || self.uses(ports, 1))
            && rule.src_port.is_none_or(|ports| self.uses(ports, 0))
            && rule.dst_port.is_none_or(|ports| self.uses(ports, 1))
            && rule
                .protocol
                .is_none_or(|protocol| self.is_ip && protocol == self.protocol)
            && rule.dscp.is_none_or(|dscp| self.is_ip && dscp == self.dscp)
            && rule.mac.is_none_or(|mac| self.macs.contains(&mac))
            && rule
                .mark
                .is_none_or(|mark| (self.mark ^ mark.value) & mark.mask == 0)
            && rule.vlan.is_none_or(|vlan| match vlan {
                Vlan::Outer(outer) => self.vlans.first() == Some(&outer),
                Vlan::Inner(inner) => self.vlans.get(1) == Some(&inner),
                Vlan::Both(outer, inner) => self.vlans.starts_with(&[outer, inner]),
            });
        let mut best = None;
        for (prefix, ends) in [
            (rule.address, &[0, 1][..]),
            (rule.src, &[0]),
            (rule.dst, &[1]),
        ] {
            if let Some(prefix) = prefix {
                let matched = ends.iter().filter(|&&end| self.within(prefix, end));
                best = best.max(Some(
                    matched
                        .map(|&end| (prefix.length(), end == favoured))
                        .max()?,
                ));
            }
        }
        holds.then_some(best.unwrap_or((0, true)))
    }
}

/// The packet's leaf, and the rule that won at each level.
pub fn classify(ruleset: &Written, packet: &Packet, direction: Direction) -> (u32, Vec<usize>) {
    let has_rules = |class: u32| ruleset.rules.iter().any(|&(owner, _)| owner == class);
    let parent = |class: &u32| ruleset.classes[*class as usize].parent;
    let level =
        |class| std::iter::successors(parent(&class), parent).find(|&above| has_rules(above));
    let favoured = usize::from(direction == Direction::Down);
    let (mut here, mut path) = (None, Vec::new());
    loop {
        let matching = ruleset
            .rules
            .iter()
            .enumerate()
            .filter_map(|(index, (class, rule))| {
                let reach = packet.reach(rule, favoured)?;
                (level(*class) == here).then_some((reach, Reverse(index), *class))
            });
        let Some((_, Reverse(index), class)) = matching.max() else {
            return (
                here.map_or(ruleset.default, |class| {
                    ruleset.classes[class as usize].leaf
                }),
                path,
            );
        };
        path.push(index);
        here = Some(class);
    }
}
