//! Where a frame from another process's memory becomes one of the pool's.

use fairwire_arbiter::Request;
use fairwire_arbiter::guest::Parcel;
use fairwire_buffer::Cache;
use fairwire_config::Policy;
use fairwire_packet::{FlowHasher, Framing, Summary};
use fairwire_sched::{Nanos, Overhead};

pub(super) struct Customs {
    overhead: Overhead,
    /// `None` when no class queues by flow.
    hasher: Option<FlowHasher>,
}

impl Customs {
    pub fn new(policy: &Policy, hasher: FlowHasher) -> Self {
        Self {
            overhead: policy.overhead,
            hasher: policy.has_flow_queues().then_some(hasher),
        }
    }

    /// Copies a frame, and reads nothing but the copy.
    #[inline]
    pub fn clear(&self, parcel: Parcel<'_>, now: Nanos, cache: &mut Cache) -> Option<Request> {
        let len = self.overhead.charge(parcel.size() as u32);
        let mut frame = cache.alloc(parcel.size())?;
        parcel.copy_to(&mut frame);
        frame.set_stamp(now.0);
        let (flow, ecn) = self.hasher.map_or((0, false), |hasher| {
            let summary = Summary::parse(&frame, Framing::Ethernet);
            (hasher.hash(&summary), summary.is_ecn_capable())
        });
        let request = Request::new(frame.into_handle(), len);
        Some(
            request
                .expect("every handle and charge fits a request")
                .with_flow(flow, ecn),
        )
    }
}
