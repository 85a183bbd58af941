//! The flows that both directions of a link share, for rules that ask for `app` or `host`.

use std::num::NonZeroU32;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use fairwire_buffer::Frame;
use fairwire_config::Policy;
use fairwire_inspect::{Flow, Inspector, Options, Stats, Tracker};
use fairwire_packet::{Classifier, Label};
use fairwire_sched::Nanos;

use crate::crew::{self, Crew};

/// Names the flows of one link. Clones share them: a name seen going up classifies what comes down.
#[derive(Clone)]
pub struct Inspection {
    shared: Arc<Shared>,
    classifier: Classifier,
    /// Counts reloads. A label means something only to the rules that made it.
    edition: NonZeroU32,
}

struct Shared {
    inspector: Inspector,
    /// Intakes take turns at it, a batch at a time. No worker ever holds it.
    flows: Mutex<Flows>,
}

/// A flow's label, once that can no longer change.
type Final = Option<(NonZeroU32, Label)>;

struct Flows {
    tracker: Tracker<Final>,
    crew: Crew,
}

/// What is known of one frame's flow.
#[derive(Clone, Copy)]
pub(super) struct Sighting {
    pub label: Label,
    /// Numbers the flow's side, below [`Inspection::sides`].
    pub side: u32,
    /// Whether the label can no longer change.
    pub is_final: bool,
}

impl Inspection {
    /// Inspects on the intake's own thread, so that the same frames always get the same classes.
    /// `None` if no rule of `policy` asks for it.
    pub fn inline(policy: &Policy) -> Option<Self> {
        let inspector = policy.classifier.reads_labels().then(Inspector::default)?;
        let crew = Crew::inline(&inspector);
        Some(Self::new(policy, inspector, crew))
    }

    /// Inspects on worker threads, which forwarding never waits for. `None` likewise.
    pub fn spread(
        policy: &Policy,
        options: &fairwire_spread::Options,
    ) -> Result<Option<Self>, crew::Error> {
        if !policy.classifier.reads_labels() {
            return Ok(None);
        }
        let inspector = Inspector::default();
        let crew = Crew::spread(&inspector, options)?;
        Ok(Some(Self::new(policy, inspector, crew)))
    }

    fn new(policy: &Policy, inspector: Inspector, crew: Crew) -> Self {
        let tracker = inspector.tracker();
        let flows = Mutex::new(Flows { tracker, crew });
        Self {
            shared: Arc::new(Shared { inspector, flows }),
            classifier: policy.classifier.clone(),
            edition: NonZeroU32::MIN,
        }
    }

    /// The same flows, with their names, for the policy that follows. `None` if it asks for none.
    pub(crate) fn continued(&self, policy: &Policy) -> Option<Self> {
        policy.classifier.reads_labels().then(|| Self {
            shared: self.shared.clone(),
            classifier: policy.classifier.clone(),
            edition: self.edition.checked_add(1).unwrap_or(NonZeroU32::MIN),
        })
    }

    /// What was left uninspected so far.
    pub fn stats(&self) -> Stats {
        self.shared.inspector.stats()
    }

    /// False once a worker has panicked.
    pub fn is_running(&self) -> bool {
        self.flows().crew.is_running()
    }

    pub(super) fn sides() -> usize {
        2 * Options::default().max_flows
    }

    /// Tracks each frame, has its payload inspected if that is wanted, and says what is known.
    pub(super) fn sight(&self, now: Nanos, frames: &[Frame], sightings: &mut [Option<Sighting>]) {
        let Flows { tracker, crew } = &mut *self.flows();
        for (frame, sighting) in frames.iter().zip(sightings) {
            *sighting = tracker.track(now.0, frame, frame.len() as u32).map(|seen| {
                if let Some(job) = seen.job {
                    crew.offer(job);
                }
                self.sighting(seen.flow, seen.place, seen.side)
            });
        }
        crew.flush();
        drop(tracker.ended());
    }

    /// Says what is known of frames that were sighted before.
    pub(super) fn recall(&self, frames: &[Frame], sightings: &mut [Option<Sighting>]) {
        let tracker = &mut self.flows().tracker;
        for (frame, sighting) in frames.iter().zip(sightings) {
            let seen = tracker.find(frame);
            *sighting = seen.map(|seen| self.sighting(seen.flow, seen.place, seen.side));
        }
    }

    #[inline]
    fn sighting(&self, flow: &mut Flow<Final>, place: usize, side: usize) -> Sighting {
        Sighting {
            label: match flow.data {
                Some((edition, label)) if edition == self.edition => label,
                _ => self.label(flow),
            },
            side: (2 * place + side) as u32,
            is_final: flow.data.is_some(),
        }
    }

    fn label(&self, flow: &mut Flow<Final>) -> Label {
        let host = flow.host();
        let label = self.classifier.label(flow.app(), host);
        // A flow has only one host, and its application does not change after that.
        flow.data = (flow.is_settled() || host.is_some()).then_some((self.edition, label));
        label
    }

    fn flows(&self) -> MutexGuard<'_, Flows> {
        (self.shared.flows.lock()).unwrap_or_else(PoisonError::into_inner)
    }
}
