//! Runs jobs, and holds each flow to its limits.

use std::ops::Deref;
use std::sync::atomic::Ordering;

use super::datagrams::Datagrams;
use super::reading::{Reading, Side};
use super::stream::{Segment, Streams};
use super::{BOTH_SIDES, Job, Progress, Session};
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
            lease: None,
        }
    }

    fn memory(&self) -> usize {
        let buffers = match &self.transport {
            Transport::Tcp(streams) => streams.memory(),
            Transport::Udp(datagrams) => datagrams.memory(),
        };
        let scans = self.sides.iter().map(|side| side.scan.memory());
        size_of::<Self>() + buffers + scans.sum::<usize>()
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
    pub fn inspect(&mut self, job: &Job<impl Deref<Target = [u8]>>) {
        let segment = Segment {
            bytes: &job.payload,
            sequence: job.sequence,
            origin: job.origin,
            missing: job.missing,
        };
        self.read(&job.session, job.side.into(), &segment);
    }

    fn read(&mut self, session: &Session, side: usize, segment: &Segment) {
        let Progress { state, matches } = &mut *session.lock();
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
        let (transport, mut reading) = self.open(session, side, held, matches);
        match transport {
            Transport::Tcp(streams) => streams.push(segment, &mut reading),
            Transport::Udp(datagrams) => datagrams.push(segment, &mut reading),
        }
        reading.side.jobs = reading.side.jobs.saturating_add(1);
        if reading.side.jobs == NAMING_JOBS {
            reading.give_up();
        }

        let options = &*self.inspector.options;
        let mut wanted = if options.deep {
            BOTH_SIDES
        } else {
            held.naming
        };
        if wanted != 0 {
            let memory = held.memory() + matches.capacity() * size_of::<usize>();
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

    /// Reads what an ended flow still holds behind gaps, and ends its texts. Its jobs must have
    /// run. Without this, a match in its very last byte or after a lost packet can be missed.
    pub fn finish<T>(&mut self, flow: &Flow<T>) {
        let Some(session) = &flow.session else {
            return;
        };
        let Progress { state, matches } = &mut *session.lock();
        if let Some(mut state) = state.take() {
            for side in 0..2 {
                if let (Transport::Tcp(streams), mut reading) =
                    self.open(session, side, &mut state, matches)
                {
                    streams.finish(&mut reading);
                }
            }
        }
        session.wanted.store(0, Ordering::Release);
    }

    fn open<'a>(
        &'a mut self,
        session: &'a Session,
        index: usize,
        state: &'a mut State,
        matches: &'a mut Vec<usize>,
    ) -> (&'a mut Transport, Reading<'a>) {
        let reading = Reading {
            inspector: &self.inspector,
            scratch: &mut self.scratch,
            session,
            index,
            side: &mut state.sides[index],
            naming: &mut state.naming,
            matches,
        };
        (&mut state.transport, reading)
    }
}
