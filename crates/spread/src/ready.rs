//! The bundles that wait for a worker: the paper's receive queue, split by how heavy they are.

use std::collections::VecDeque;

const RANKS: usize = 16;
/// What a bundle has been served counts half as much after each 2¹⁴ packets of its desk.
const HALF_LIFE_LOG2: u32 = 14;
/// Bundles with less than one part in this many of their desk's recent packets are all equally
/// light. They are served in order of arrival, which keeps the longest of their waits short.
const LIGHT: u64 = 100;
/// So are those with fewer packets than this, at a desk that has served few.
const FEW: u64 = 32;

/// How many packets a bundle has been served lately.
#[derive(Clone, Copy, Default)]
pub(crate) struct Weight {
    packets: u16,
    epoch: u16,
}

impl Weight {
    /// `served` counts the packets of the whole desk.
    #[inline]
    pub fn add(&mut self, packets: u16, served: u64) {
        let epoch = (served >> HALF_LIFE_LOG2) as u16;
        let left = (self.packets).unbounded_shr(epoch.wrapping_sub(self.epoch).into());
        *self = Self {
            packets: left.saturating_add(packets),
            epoch,
        };
    }

    /// Zero for the lightest, and one more for each doubling.
    #[inline]
    pub fn rank(mut self, served: u64) -> usize {
        self.add(0, served);
        // The halvings leave one whole half-life of the desk's packets, and the present one so far.
        let half_life = 1 << HALF_LIFE_LOG2;
        let recent = served.min(half_life + served % half_life);
        let light = (recent / LIGHT).max(FEW) as u16;
        (u16::BITS - (self.packets / light).leading_zeros()) as usize
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Pick {
    /// The bundle that has waited longest.
    Eldest,
    /// The same, among those of the lowest rank.
    Lightest,
}

#[derive(Default)]
pub(crate) struct Ready {
    /// For each rank, its bundles with their tickets.
    lines: [VecDeque<(u64, usize)>; RANKS],
    /// A bit for each line that is not empty.
    occupied: u16,
    tickets: u64,
}

impl Ready {
    pub fn is_empty(&self) -> bool {
        self.occupied == 0
    }

    #[inline]
    pub fn push(&mut self, bundle: usize, rank: usize) {
        self.lines[rank].push_back((self.tickets, bundle));
        self.occupied |= 1 << rank;
        self.tickets += 1;
    }

    #[inline]
    pub fn pop(&mut self, pick: Pick) -> Option<usize> {
        let lowest = self.occupied.trailing_zeros() as usize;
        let rank = match pick {
            Pick::Lightest => lowest,
            Pick::Eldest => {
                let end = (u16::BITS - self.occupied.leading_zeros()) as usize;
                let heads = (lowest..end).filter_map(|r| Some((self.lines[r].front()?.0, r)));
                heads.min()?.1
            }
        };
        let line = self.lines.get_mut(rank)?;
        let (_, bundle) = line.pop_front()?;
        if line.is_empty() {
            self.occupied &= !(1 << rank);
        }
        Some(bundle)
    }
}
