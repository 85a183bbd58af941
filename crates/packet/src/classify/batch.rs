//! The search for many packets at once, so that their cache misses overlap.
//!
//! A prefetch holds up all behind it until its page is found. Only in a loop that does little else
//! are enough of them in flight.

use prefetch_index::prefetch_index;

use super::index::{Group, Hit, Step, Subject, View};
use crate::summary::Summary;

/// The most packets in a batch.
pub(super) const BATCH: usize = 64;

/// Some of a batch's packets. Keeping one takes no branch, which mixed traffic would mispredict.
struct Selection {
    packets: [u8; BATCH],
    count: usize,
}

impl Selection {
    fn first(count: usize) -> Self {
        let packets = std::array::from_fn(|packet| packet as u8);
        Self { packets, count }
    }

    #[inline(always)]
    fn iter(&self) -> impl Iterator<Item = usize> {
        let packets = self.packets[..self.count].iter();
        packets.map(|&packet| usize::from(packet) % BATCH)
    }

    #[inline(always)]
    fn filter(&self, mut keep: impl FnMut(usize) -> bool) -> Self {
        let (mut packets, mut count) = ([0; BATCH], 0);
        for packet in self.iter() {
            packets[count % BATCH] = packet as u8;
            count += usize::from(keep(packet));
        }
        Self { packets, count }
    }
}

/// Writes the leaf of each of up to [`BATCH`] packets.
pub(super) fn descend(view: View<'_>, root: u32, summaries: &[Summary], leaves: &mut [u32]) {
    let mut pending = Selection::first(summaries.len());
    let mut hits = best_at(view, root, summaries);
    loop {
        pending = pending.filter(|packet| match hits[packet].next.step() {
            Step::Leaf(leaf) => {
                leaves[packet] = leaf;
                false
            }
            Step::Level(node) | Step::Node(node) => {
                prefetch_index(view.groups, node as usize);
                leaves[packet] = node;
                true
            }
        });
        if pending.count == 0 {
            return;
        }
        for packet in pending.iter() {
            approach(view, leaves[packet], &summaries[packet]);
        }
        for packet in pending.iter() {
            hits[packet] = view.best(leaves[packet], &summaries[packet]);
        }
    }
}

/// Like [`View::best`] for packets that are all at one node, which is read a group at a time.
#[inline(always)]
fn best_at(view: View<'_>, node: u32, summaries: &[Summary]) -> [Hit; BATCH] {
    let mut best = [Hit::default(); BATCH];
    let mut pending = Selection::first(summaries.len());
    let present = summaries.iter().fold(0, |all, it| all | it.present());
    let mut has_changed = false;
    for group in &view.groups[node as usize..] {
        if present & group.needs == group.needs {
            if has_changed {
                pending = pending.filter(|packet| best[packet].rank < group.rank);
            }
            if pending.count == 0 {
                break;
            }
            has_changed |= improve(view, *group, &pending, summaries, &mut best);
        }
        if group.last {
            break;
        }
    }
    best
}

/// Tries one group. Returns whether any packet was within its span.
#[inline(never)]
fn improve(
    view: View<'_>,
    group: Group,
    pending: &Selection,
    summaries: &[Summary],
    best: &mut [Hit; BATCH],
) -> bool {
    let mut keys = [0; BATCH];
    let within = pending.filter(|packet| {
        let (key, is_within) = view.test(&group, &summaries[packet]);
        keys[packet] = key;
        is_within
    });
    let mut homes = [0; BATCH];
    if group.is_table() {
        within
            .iter()
            .for_each(|it| homes[it] = group.home(keys[it]));
        within
            .iter()
            .for_each(|it| prefetch_index(view.slots, homes[it]));
    }
    for packet in within.iter() {
        let hit = match group.is_table() {
            true => view.probe(homes[packet], keys[packet]),
            false => group.hit(),
        };
        best[packet] = view.follow(hit, &summaries[packet], best[packet]);
    }
    within.count > 0
}

/// Fetches the slots that [`View::best`] is likely to read.
#[inline(always)]
fn approach(view: View<'_>, node: u32, summary: &Summary) {
    let groups = view.groups[node as usize..].iter();
    for group in groups.take_while(|group| group.is_table()) {
        if let (key, true) = view.test(group, summary) {
            prefetch_index(view.slots, group.home(key));
        }
        if group.last {
            break;
        }
    }
}
