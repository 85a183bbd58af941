//! The system's virtual time and the flows' timestamps, for WF2Q+, QFQ and QFQ+.
//!
//! Virtual time counts bytes served for each unit of weight. It is not divided by the sum of the
//! weights, so a flow that joins changes nobody else's timestamps.

use crate::Weight;

/// A byte at weight 1 lasts 2³⁶ tags. The largest packet then lasts 2⁵⁶, which leaves room for a
/// ring of 32 buckets within half the range, and a weight of 10⁶ is exact to 15 parts in 10⁶.
const BYTE: u64 = 1 << 36;
/// The system's time keeps this many more bits, as the weights may add up to 2⁴¹.
const EXTRA: u32 = 24;

/// A virtual time that wraps. Those in use are always within 2⁶² of the system's.
#[derive(Clone, Copy, Debug, Default, Eq, PartialEq)]
pub(super) struct Tag(pub u64);

impl Tag {
    #[inline]
    pub fn is_after(self, other: Self) -> bool {
        self.since(other).cast_signed() > 0
    }

    #[inline]
    pub fn since(self, earlier: Self) -> u64 {
        self.0.wrapping_sub(earlier.0)
    }

    #[inline]
    pub fn plus(self, span: u64) -> Self {
        Self(self.0.wrapping_add(span))
    }
}

/// The tags that one byte lasts at `weight`. It is rounded up: timestamps that run a little fast
/// are caught up by a jump, while slow ones would fall behind without limit.
pub(super) fn byte_span(weight: Weight) -> u64 {
    BYTE.div_ceil(weight.get().into())
}

/// How many bytes at `weight` last `span` tags, which is a slot at most.
#[inline]
pub(super) fn bytes_in(span: u64, weight: Weight) -> u32 {
    (span * u64::from(weight.get()) / BYTE) as u32
}

/// The system's virtual time.
#[derive(Default)]
pub(super) struct VirtualTime {
    time: u128,
    byte: u64,
    weights: u64,
}

/// Counts quarter turns of [`Tag`], to tell a recent timestamp from one that has been lapped.
#[derive(Clone, Copy, Default)]
pub(super) struct Epoch(u32);

impl VirtualTime {
    /// Replaces one flow's weight in the sum.
    pub fn reweigh(&mut self, old: Option<Weight>, new: Option<Weight>) {
        let value = |weight: Option<Weight>| u64::from(weight.map_or(0, Weight::get));
        self.weights = self.weights + value(new) - value(old);
        self.byte = (BYTE << EXTRA) / self.weights.max(1);
    }

    #[inline]
    pub fn now(&self) -> Tag {
        Tag((self.time >> EXTRA) as u64)
    }

    #[inline]
    pub fn epoch(&self) -> Epoch {
        Epoch((self.time >> (EXTRA + 61)) as u32)
    }

    #[inline]
    pub fn serve(&mut self, bytes: u32) {
        self.time = self
            .time
            .wrapping_add(u128::from(bytes) * u128::from(self.byte));
    }

    /// Jumps to `tag`, unless it has passed.
    #[inline]
    pub fn reach(&mut self, tag: Tag) {
        if tag.is_after(self.now()) {
            self.time = self
                .time
                .wrapping_add(u128::from(tag.since(self.now())) << EXTRA);
        }
    }

    /// Whether a timestamp from `epoch` can still be compared with the present.
    #[inline]
    pub fn is_recent(&self, epoch: Epoch) -> bool {
        self.epoch().0.wrapping_sub(epoch.0) <= 1
    }
}
