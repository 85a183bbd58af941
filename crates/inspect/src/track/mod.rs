//! The stage that sees every frame: tunnels, fragments, then the flow table.

mod defragment;
mod flow;
mod key;
mod payload;
mod table;
mod tunnel;

use fairwire_packet::Framing;

use crate::{Inspector, Job};
use defragment::{Credit, Defragmenter};
pub use flow::Flow;
pub use key::FlowKey;
use payload::Payload;
use table::Table;
use tunnel::Layer;

/// A sweep for ended flows starts this often, and each frame takes it a few places further.
const SWEEP_PERIOD: u64 = 30_000_000_000;
const SWEEP_STEP: usize = 4;

/// A bounded table of flows, which turns frames into [`Job`]s.
///
/// Flows that end wait in it until [`ended`](Self::ended) takes them, so call that often.
pub struct Tracker<T = ()> {
    flows: Flows<T>,
    defragmenter: Defragmenter,
    /// The datagram that the last frame completed.
    whole: Vec<u8>,
    next_sweep: u64,
    /// How many places the current sweep has yet to visit.
    unswept: usize,
}

struct Flows<T> {
    inspector: Inspector,
    table: Table<T>,
    begun: u64,
}

/// A frame's flow.
pub struct Seen<'a, T> {
    /// The flow, with the frame counted.
    pub flow: &'a mut Flow<T>,
    /// Where [`Tracker::flow_at`] finds the flow until it ends.
    pub place: usize,
    /// Which of the flow's two ends sent the frame: 0 or 1.
    pub side: usize,
    /// The frame's payload, if that is still wanted.
    pub job: Option<Job<&'a [u8]>>,
}

impl<T: Default> Tracker<T> {
    pub(crate) fn new(inspector: Inspector) -> Self {
        Self {
            flows: Flows {
                table: Table::new(inspector.options.max_flows),
                inspector,
                begun: 0,
            },
            defragmenter: Defragmenter::default(),
            whole: Vec::new(),
            next_sweep: 0,
            unswept: 0,
        }
    }

    /// Counts an Ethernet frame, which was `len` bytes long before any truncation, at `now` in
    /// nanoseconds.
    ///
    /// `None` if it has no flow: it is not IP, or the table has no room, or it is a fragment that
    /// overtook the first of its datagram and will be counted with that.
    #[inline]
    pub fn track<'a>(&'a mut self, now: u64, frame: &'a [u8], len: u32) -> Option<Seen<'a, T>> {
        if self.unswept > 0 || now >= self.next_sweep {
            self.sweep(now);
        }
        let mut layer = Layer::parse(frame, Framing::Ethernet);
        layer.descend();
        if layer.summary.is_fragment() {
            return self.track_fragment(now, &layer, len);
        }
        self.flows.see(now, &layer, (1, len.into()))
    }

    /// The flow of a frame that was tracked earlier, if it still lasts. Nothing is counted.
    pub fn find(&mut self, frame: &[u8]) -> Option<Seen<'_, T>> {
        let mut layer = Layer::parse(frame, Framing::Ethernet);
        layer.descend();
        let (key, side) = FlowKey::of(&layer.summary)?;
        let (place, _) = self.flows.table.find(&key)?;
        Some(Seen {
            flow: self.flows.table.get(place)?,
            place,
            side,
            job: None,
        })
    }

    #[cold]
    fn track_fragment(&mut self, now: u64, layer: &Layer, len: u32) -> Option<Seen<'_, T>> {
        self.expire_fragments(now, now);
        let (mut credit, mut whole) = self.defragmenter.add(now, layer, (1, len.into()))?;
        // A tunnel's datagram may itself carry a fragment. Each round takes off a header.
        while let Some(packet) = whole.take() {
            let counts = credit.map_or((0, 0), |credit| (credit.packets, credit.bytes));
            let mut layer = Layer::parse(&packet, Framing::Ip);
            layer.descend();
            if layer.summary.is_fragment() {
                (credit, whole) = self.defragmenter.add(now, &layer, counts)?;
                continue;
            }
            self.whole = packet;
            let mut layer = Layer::parse(&self.whole, Framing::Ip);
            layer.descend();
            return self.flows.see(now, &layer, counts);
        }
        self.flows.credit(now, credit?, &Payload::default())
    }

    fn expire_fragments(&mut self, now: u64, until: u64) {
        (self.defragmenter).expire(until, &self.flows.inspector.ledger);
        for stray in self.defragmenter.strays.drain(..) {
            self.flows.credit(now, stray, &Payload::default());
        }
    }

    fn sweep(&mut self, now: u64) {
        if self.unswept == 0 {
            self.next_sweep = now.saturating_add(SWEEP_PERIOD);
            self.unswept = self.flows.table.places();
            self.expire_fragments(now, now);
        }
        for _ in 0..SWEEP_STEP.min(self.unswept) {
            self.unswept -= 1;
            self.flows.table.expire(self.unswept, now);
        }
    }

    /// Ends every flow that has been idle too long at `now`. Frames do this too, bit by bit.
    pub fn expire(&mut self, now: u64) {
        self.expire_fragments(now, now);
        let table = &mut self.flows.table;
        (0..table.places()).for_each(|place| table.expire(place, now));
    }

    /// Ends every flow and takes them all, as at the end of a capture.
    pub fn end_all(&mut self) -> impl Iterator<Item = Flow<T>> + use<T> {
        self.expire_fragments(0, u64::MAX);
        self.unswept = 0;
        let empty = Table::new(self.flows.inspector.options.max_flows);
        std::mem::replace(&mut self.flows.table, empty).into_flows()
    }

    /// Whether [`ended`](Self::ended) has any flow to give.
    #[inline]
    pub fn has_ended(&self) -> bool {
        !self.flows.table.ended.is_empty()
    }

    /// Takes the flows that have ended.
    #[inline]
    pub fn ended(&mut self) -> impl ExactSizeIterator<Item = Flow<T>> {
        self.flows.table.ended.drain(..)
    }

    /// The flow that is now at [`Seen::place`].
    #[inline]
    pub fn flow_at(&mut self, place: usize) -> Option<&mut Flow<T>> {
        self.flows.table.get(place)
    }
}

impl<T: Default> Flows<T> {
    #[inline(always)]
    fn see<'a>(
        &'a mut self,
        now: u64,
        layer: &Layer<'a>,
        (packets, bytes): (u64, u64),
    ) -> Option<Seen<'a, T>> {
        let (key, side) = FlowKey::of(&layer.summary)?;
        let credit = Credit {
            key,
            side,
            packets,
            bytes,
        };
        self.credit(now, credit, &Payload::of(layer).unwrap_or_default())
    }

    #[inline(always)]
    fn credit<'a>(
        &'a mut self,
        now: u64,
        credit: Credit,
        payload: &Payload<'a>,
    ) -> Option<Seen<'a, T>> {
        let side = credit.side;
        let place = match self.table.find(&credit.key) {
            Some((place, flow)) if now < flow.deadline() && !flow.is_replaced_by(side, payload) => {
                place
            }
            over => self.begin(now, credit.key, side, over.map(|(place, _)| place))?,
        };
        let flow = self.table.get(place)?;
        flow.count(now, credit.packets, credit.bytes);
        let job = flow.follow(side, payload);
        Some(Seen {
            flow,
            place,
            side,
            job,
        })
    }

    /// Starts a flow, after ending the one at `over` that had the same key.
    #[inline(never)]
    fn begin(&mut self, now: u64, key: FlowKey, side: usize, over: Option<usize>) -> Option<usize> {
        if let Some(place) = over {
            self.table.end(place);
        }
        if self.table.is_full() {
            if !self.table.evict(now) {
                self.inspector.count_shed();
                return None;
            }
            self.inspector.ledger.evicted_flows.count();
        }
        let flow = Flow::new(key, side, self.begun, T::default());
        self.begun += 1;
        Some(self.table.insert(flow))
    }
}
