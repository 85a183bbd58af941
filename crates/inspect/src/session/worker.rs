//! Runs jobs, and holds each flow to its limits.

use std::ops::Deref;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::datagrams::Datagrams;
use super::reading::{Reading, Side};
use super::stream::{Segment, Streams};
use super::{BOTH_SIDES, Job, Session, Shard};
use crate::inspector::Lease;
use crate::{Flow, Inspector};

/// A side that has not named its flow in this many packets never will. A ClientHello of several
/// kilobytes fits even at a byte a packet.
const NAMING_JOBS: u16 = 8192;

/// One thread's means to inspect. [`Inspector::worker`] makes one.
pub struct Worker {
    inspector: Inspector,
    scratch: Vec<u8>,
    /// The state of a flow that was done with, to spare the next an allocation.
    spare: Option<Box<State>>,
}

pub(super) struct State {
    transport: Transport,
    sides: [Side; 2],
    naming: u8,
    /// The session shows a copy.
    matches: Vec<usize>,
    lease: Option<Lease>,
}

enum Transport {
    Tcp(Streams),
    Udp(Datagrams),
}

impl State {
    fn new(is_tcp: bool) -> Self {
        Self {
            transport: if is_tcp {
                Transport::Tcp(Streams::default())
            } else {
                Transport::Udp(Datagrams::default())
            },
            sides: Default::default(),
            naming: BOTH_SIDES,
            matches: Vec::new(),
            lease: None,
        }
    }

    fn memory(&self) -> usize {
        let buffers = match &self.transport {
            Transport::Tcp(streams) => streams.memory(),
            Transport::Udp(datagrams) => datagrams.memory(),
        };
        let scans = self.sides.iter().map(|side| side.scan.memory());
        let matches = (self.matches.capacity() + self.matches.len()) * size_of::<usize>();
        size_of::<Self>() + buffers + scans.sum::<usize>() + matches
    }

    /// Shows the matches in `session`, if there are more than the `shown` that it has.
    fn show_matches(&self, session: &Session, shown: usize) {
        if self.matches.len() > shown {
            *session.lock_matches() = self.matches.clone();
        }
    }
}

impl Worker {
    pub(crate) fn new(inspector: Inspector) -> Self {
        Self {
            inspector,
            scratch: Vec::new(),
            spare: None,
        }
    }

    /// Inspects one payload. What it finds shows in the job's [`Flow`].
    ///
    /// # Panics
    /// If an earlier job of the flow ran with another shard.
    pub fn inspect(&mut self, shard: &mut Shard, job: &Job<impl Deref<Target = [u8]>>) {
        let segment = Segment {
            bytes: &job.payload,
            sequence: job.sequence,
            origin: job.origin,
            missing: job.missing,
        };
        self.read(shard, &job.session, job.side.into(), &segment);
    }

    fn read(&mut self, shard: &mut Shard, session: &Session, side: usize, segment: &Segment) {
        let state = session.progress.open(shard);
        let was_wanted = session.wanted();
        if was_wanted >> side & 1 == 0 {
            return;
        }
        let held = state.get_or_insert_with(|| match self.spare.take() {
            Some(mut spare) => {
                *spare = State::new(session.is_tcp);
                spare
            }
            None => Box::new(State::new(session.is_tcp)),
        });
        let shown = held.matches.len();
        let (transport, mut reading) = self.open(session, side, held);
        match transport {
            Transport::Tcp(streams) => streams.push(segment, &mut reading),
            Transport::Udp(datagrams) => datagrams.push(segment, &mut reading),
        }
        reading.side.jobs = reading.side.jobs.saturating_add(1);
        if reading.side.jobs == NAMING_JOBS {
            reading.give_up();
        }
        held.show_matches(session, shown);

        let options = &*self.inspector.options;
        let mut wanted = if options.deep {
            BOTH_SIDES
        } else {
            held.naming
        };
        if wanted != 0 {
            let memory = held.memory();
            let lease = (held.lease).get_or_insert_with(|| Lease::new(&self.inspector));
            if !lease.resize(memory, options) {
                self.inspector.ledger.shed_flows.count();
                wanted = 0;
            }
        }
        if wanted != was_wanted {
            session.wanted.store(wanted, Ordering::Release);
        }
        if wanted == 0 {
            held.lease = None;
            self.spare = state.take();
        }
    }

    /// Reads what an ended flow still holds behind gaps, and ends its texts. Without this, a
    /// match in its very last byte or after a lost packet can be missed.
    ///
    /// It needs no shard, but the flow's jobs must have been dropped: while one is left, this only
    /// stops the inspection.
    pub fn finish<T>(&mut self, flow: &mut Flow<T>) {
        let Some(session) = &mut flow.session else {
            return;
        };
        if let Some(mut state) = Arc::get_mut(session).and_then(|alone| alone.progress.take()) {
            let shown = state.matches.len();
            for side in 0..2 {
                if let (Transport::Tcp(streams), mut reading) = self.open(session, side, &mut state)
                {
                    streams.finish(&mut reading);
                }
            }
            state.show_matches(session, shown);
        }
        session.wanted.store(0, Ordering::Release);
    }

    fn open<'a>(
        &'a mut self,
        session: &'a Session,
        index: usize,
        state: &'a mut State,
    ) -> (&'a mut Transport, Reading<'a>) {
        let reading = Reading {
            inspector: &self.inspector,
            scratch: &mut self.scratch,
            session,
            index,
            side: &mut state.sides[index],
            naming: &mut state.naming,
            matches: &mut state.matches,
        };
        (&mut state.transport, reading)
    }
}
