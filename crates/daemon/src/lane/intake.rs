//! The half of a lane that each retrieving thread has to itself.

use std::sync::{Arc, Mutex, PoisonError};

use fairwire_arbiter::{Client, Request};
use fairwire_buffer::{Cache, Frame};
use fairwire_config::Policy;
use fairwire_packet::{Classifier, FlowHasher, Framing, Label, Parser, Summary};
use fairwire_sched::{ClassId, Nanos, Overhead, Packet, Policer};

use super::inspection::{Inspection, Sighting};
use super::moving::{Holding, Turnstile};
use super::offloaded::Cutter;

/// Frames are classified this many at a time, so that their look-ups overlap.
const BATCH: usize = 64;

/// What every intake of a lane goes by.
pub(super) struct Rules {
    classifier: Classifier,
    overhead: Overhead,
    cutter: Cutter,
    /// `None` when no class queues by flow.
    hasher: Option<FlowHasher>,
    control: ClassId,
    /// One cap for the link, however many intakes it has.
    policer: Mutex<Policer>,
}

impl Rules {
    pub fn new(policy: &Policy, hasher: FlowHasher) -> Self {
        let control = &policy.control;
        Self {
            classifier: policy.classifier.clone(),
            overhead: policy.overhead,
            cutter: Cutter::new(&policy.tree, policy.overhead),
            hasher: policy.has_flow_queues().then_some(hasher),
            control: control.class,
            policer: Mutex::new(Policer::new(control.rate, control.burst)),
        }
    }

    /// Adds a frame to `packets` with its charge, in pieces if it has to be cut.
    #[inline(always)]
    fn charge(
        &self,
        frame: Frame,
        summary: &Summary,
        class: u32,
        cache: &mut Cache,
        pieces: &mut Vec<(Frame, u32)>,
        packets: &mut Vec<Packet<u32>>,
    ) {
        let flow = self.hasher.map_or(0, |hasher| hasher.hash(summary));
        let packet = |frame: Frame, len| Packet {
            handle: frame.into_handle(),
            class: ClassId(class),
            len,
            flow,
            ecn: summary.is_ecn_capable(),
        };
        if frame.offload().segmentation.is_none() {
            let len = self.overhead.charge(frame.len() as u32);
            packets.push(packet(frame, len));
        } else {
            self.cutter.cut(frame, summary, class, cache, pieces);
            packets.extend(pieces.drain(..).map(|(piece, len)| packet(piece, len)));
        }
    }

    /// Changes the classes of the frames that have a mark.
    fn apply_marks(&self, frames: &[Frame], summaries: &[Summary], classes: &mut [u32]) {
        for ((frame, summary), class) in frames.iter().zip(summaries).zip(classes) {
            if let mark @ 1.. = frame.origin().mark {
                *class = (self.classifier).classify_marked(summary, Label::default(), mark);
            }
        }
    }

    /// Moves control frames to the express class while its cap lasts.
    #[cold]
    fn police(&self, now: Nanos, frames: &[Frame], summaries: &[Summary], classes: &mut [u32]) {
        let mut policer = self.policer.lock().unwrap_or_else(PoisonError::into_inner);
        for ((frame, summary), class) in frames.iter().zip(summaries).zip(classes) {
            if summary.is_control() && policer.admit(now, self.overhead.charge(frame.len() as u32))
            {
                *class = self.control.0;
            }
        }
    }
}

/// Turns received frames into requests to a lane's arbiter. [`Outlet::intake`] makes one.
///
/// [`Outlet::intake`]: super::Outlet::intake
pub struct Intake {
    rules: Arc<Rules>,
    pub(super) parser: Parser,
    /// `None` for one that only classifies.
    client: Option<Client>,
    /// Its leave to post. The outlet takes that away during a reload, and sees when none is out.
    pub(super) permit: Option<Arc<()>>,
    cache: Cache,
    summaries: Box<[Summary; BATCH]>,
    pieces: Vec<(Frame, u32)>,
    /// Classified and charged, and not yet with the arbiter.
    pub(super) waiting: Vec<Packet<u32>>,
    /// `None` when no rule asks for an application or a host.
    naming: Option<Box<Naming>>,
}

/// Whether the inspection has yet to see some frames.
#[derive(Clone, Copy)]
enum Meeting {
    First,
    Again,
}

struct Naming {
    inspection: Inspection,
    holding: Holding,
    sightings: [Option<Sighting>; BATCH],
    /// One frame's packets.
    packets: Vec<Packet<u32>>,
}

impl Intake {
    pub(super) fn new(
        rules: Arc<Rules>,
        client: Option<Client>,
        cache: Cache,
        inspection: Option<(Inspection, Arc<Turnstile>)>,
    ) -> Self {
        Self {
            rules,
            parser: Parser::new(Framing::Ethernet),
            client,
            permit: None,
            cache,
            summaries: Box::new([Summary::default(); BATCH]),
            pieces: Vec::new(),
            waiting: Vec::new(),
            naming: inspection.map(Naming::new),
        }
    }

    /// The buffers to receive into.
    #[inline]
    pub fn cache(&mut self) -> &mut Cache {
        &mut self.cache
    }

    /// Takes all of `frames`, which must be of the lane's pool. They wait here, in order, for
    /// [`post`](Self::post) or [`Outlet::scan_with`](super::Outlet::scan_with).
    pub fn accept(&mut self, now: Nanos, frames: &mut Vec<Frame>) {
        self.sort(now, frames, Meeting::First);
    }

    /// Takes frames that earlier rules had accepted, and holds none of them back.
    pub(super) fn readmit(&mut self, now: Nanos, frames: &mut Vec<Frame>) {
        self.sort(now, frames, Meeting::Again);
        self.stop_holding();
    }

    pub(super) fn follows(&self, rules: &Arc<Rules>) -> bool {
        Arc::ptr_eq(&self.rules, rules)
    }

    /// Takes up other rules, for the frames that wait here too.
    pub(super) fn renew(
        &mut self,
        now: Nanos,
        rules: Arc<Rules>,
        inspection: Option<(Inspection, Arc<Turnstile>)>,
    ) {
        self.stop_holding();
        let (waiting, pool) = (self.waiting.drain(..), self.cache.pool());
        let mut frames = Vec::from_iter(waiting.filter_map(|packet| pool.claim(packet.handle)));
        (self.rules, self.naming) = (rules, inspection.map(Naming::new));
        self.readmit(now, &mut frames);
    }

    fn stop_holding(&mut self) {
        if let Some(naming) = &mut self.naming {
            naming.holding.empty(&mut self.waiting);
        }
    }

    fn sort(&mut self, now: Nanos, frames: &mut Vec<Frame>, meeting: Meeting) {
        let mut classes = [0; BATCH];
        let mut frames = frames.drain(..);
        while frames.len() > 0 {
            let count = frames.len().min(BATCH);
            let batch = &frames.as_slice()[..count];
            let (summaries, classes) = (&mut self.summaries[..count], &mut classes[..count]);
            let rules = &*self.rules;
            (rules.classifier).classify_frames(&mut self.parser, batch, summaries, classes);
            if rules.classifier.reads_marks() {
                rules.apply_marks(batch, summaries, classes);
            }
            if let Some(naming) = &mut self.naming {
                match meeting {
                    Meeting::First => naming.inspection.sight(now, batch, &mut naming.sightings),
                    Meeting::Again => naming.inspection.recall(batch, &mut naming.sightings),
                }
                naming.reclassify(&rules.classifier, batch, summaries, classes);
            }
            if summaries.iter().any(Summary::is_control) {
                rules.police(now, batch, summaries, classes);
            }

            let (cache, pieces) = (&mut self.cache, &mut self.pieces);
            let classified = summaries.iter().zip(&*classes).zip(&mut frames);
            let Some(naming) = &mut self.naming else {
                for ((summary, &class), frame) in classified {
                    rules.charge(frame, summary, class, cache, pieces, &mut self.waiting);
                }
                continue;
            };
            for (((summary, &class), frame), &sighting) in classified.zip(&naming.sightings) {
                rules.charge(frame, summary, class, cache, pieces, &mut naming.packets);
                for packet in naming.packets.drain(..) {
                    match sighting {
                        Some(sighting) => naming.holding.pass(packet, sighting, &mut self.waiting),
                        None => self.waiting.push(packet),
                    }
                }
            }
        }
    }

    /// Lets flows that have left their old class into their new one. True if any frame now waits.
    #[inline]
    pub(super) fn release_moved(&mut self) -> bool {
        self.naming.as_mut().is_some_and(|naming| {
            naming.holding.release(&mut self.waiting);
            !self.waiting.is_empty()
        })
    }

    /// Whether it holds frames of a flow that is moving to another class. They go on at a
    /// [`scan_with`](super::Outlet::scan_with), once the flow's earlier frames have left.
    #[inline]
    pub(crate) fn is_holding(&self) -> bool {
        (self.naming.as_ref()).is_some_and(|naming| !naming.holding.is_empty())
    }

    /// How many frames are not yet with the arbiter.
    #[inline]
    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Moves waiting frames into the mailbox, for whichever thread scans next.
    ///
    /// False if some still wait, because it is full or the lane is reloading: accept no more
    /// until a scan has taken them.
    pub fn post(&mut self) -> bool {
        // Handles, classes and charges are all bounded to fit a request.
        let requests = (self.waiting.iter()).map_while(|&packet| Request::try_from(packet).ok());
        if let (Some(client), Some(_)) = (&mut self.client, &self.permit)
            && let Ok(receipt) = client.send_batch(requests)
        {
            self.waiting.drain(..receipt.accepted);
        }
        self.waiting.is_empty()
    }
}

impl Naming {
    fn new((inspection, turnstile): (Inspection, Arc<Turnstile>)) -> Box<Self> {
        Box::new(Self {
            inspection,
            holding: Holding::new(turnstile),
            sightings: [None; BATCH],
            packets: Vec::new(),
        })
    }

    /// Changes the classes of the frames whose flows have a name.
    fn reclassify(
        &mut self,
        classifier: &Classifier,
        frames: &[Frame],
        summaries: &[Summary],
        classes: &mut [u32],
    ) {
        let sighted = self.sightings.iter_mut().zip(frames);
        for (((sighting, frame), summary), class) in sighted.zip(summaries).zip(classes) {
            if let Some(Sighting { label, .. }) = *sighting
                && label != Label::default()
            {
                *class = classifier.classify_marked(summary, label, frame.origin().mark);
            }
            // Control traffic is meant to overtake.
            sighting.take_if(|_| summary.is_control());
        }
    }
}

impl Drop for Intake {
    fn drop(&mut self) {
        if self.naming.is_some() {
            self.stop_holding();
            self.post();
        }
        for packet in &self.waiting {
            drop(self.cache.pool().claim(packet.handle));
        }
    }
}
