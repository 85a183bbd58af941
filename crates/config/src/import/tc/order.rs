//! Where the first match and the longest prefix disagree.
//!
//! Numbered rules beat all others, in their order. So it is enough to number the list up to the last
//! entry that a later one, of another class, could take a packet from.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::net::IpAddr;

use fairwire_packet::Prefix;

use super::flatten::Entry;
use super::region::{DST, SRC};

/// An entry is compared with this many later ones. With more rivals than that it is numbered, which
/// is never wrong.
const MAX_RIVALS: usize = 256;

/// How many of the first entries need an `order`.
pub(super) fn count_numbered(entries: &[Entry]) -> usize {
    // Later entries, under the end and the first address of their longest prefix.
    let mut later = BTreeSet::new();
    for (index, entry) in entries.iter().enumerate().rev() {
        // A rival's longest prefix is as long as any of this entry's, so it lies within them.
        let within = |end: usize| {
            let (first, last) = entry.region.ends[end].map_or((0, u128::MAX), span);
            later.range((Some(end), first, 0)..=(Some(end), last, usize::MAX))
        };
        let without = later
            .range(..(Some(SRC), 0, 0))
            .take_while(|_| longest(entry).is_none());
        let mut rivals = within(SRC).chain(within(DST)).chain(without);
        let beats = |&(.., rival): &(_, _, usize)| can_beat(&entries[rival], entry);
        if rivals.by_ref().take(MAX_RIVALS).any(beats) || rivals.next().is_some() {
            return index + 1;
        }
        let place = longest(entry).map(|(end, prefix)| (Some(end), span(prefix).0));
        let (end, address) = place.unwrap_or_default();
        later.insert((end, address, index));
    }
    0
}

fn can_beat(later: &Entry, earlier: &Entry) -> bool {
    let wins = |favoured| rank(later, favoured) > rank(earlier, favoured);
    // A MAC address matches at either end, so two that differ can both hold.
    let region = |entry: &Entry| super::region::Region {
        macs: [None; 2],
        ..entry.region
    };
    later.node != earlier.node
        && (wins(SRC) || wins(DST))
        && region(later).meet(&region(earlier)).is_some()
}

/// The longest prefix, then whether it is at the favoured end, then the class that is written first.
fn rank(entry: &Entry, favoured: usize) -> ((u8, bool), Reverse<usize>) {
    let reach = |end: usize| Some((entry.region.ends[end]?.length(), end == favoured));
    (
        reach(SRC).max(reach(DST)).unwrap_or((0, true)),
        Reverse(entry.node),
    )
}

fn longest(entry: &Entry) -> Option<(usize, Prefix)> {
    let ends = [SRC, DST]
        .into_iter()
        .filter_map(|end| Some((end, entry.region.ends[end]?)));
    ends.max_by_key(|(_, prefix)| prefix.length())
}

/// The first and last address. IPv4 takes the place that IPv6 keeps for it.
fn span(prefix: Prefix) -> (u128, u128) {
    let (first, length) = match prefix.network() {
        IpAddr::V4(address) => (address.to_ipv6_mapped(), prefix.length() + 96),
        IpAddr::V6(address) => (address, prefix.length()),
    };
    (
        first.to_bits(),
        first.to_bits() | u128::MAX.unbounded_shr(length.into()),
    )
}
