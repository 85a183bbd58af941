//! A capture's packets, offered to a lane in virtual time.

use std::io::Read;
use std::ops::ControlFlow;

use anyhow::{Context, ensure};
use fairwire_config::Policy;
use fairwire_daemon::Simulation;
use fairwire_daemon::lane::Counters;
use fairwire_port::capture::{Reader, Record};
use fairwire_sched::{ClassId, Nanos, Rate};

use super::clock::Clock;
use super::merged::Merged;
use super::output::{Origin, Output};
use super::recorder::Recorder;

/// If fewer frames than this have left when the capture ends, it was one burst, too short to
/// measure rates over.
const FEW_FRAMES: u64 = 100;

pub struct Replay<'a> {
    policy: &'a Policy,
    simulation: Simulation<Recorder>,
    clock: Clock,
    merged: Merged,
    frames: u64,
    last_arrival: u64,
    scratch: Vec<u8>,
}

/// What a replay found. Times are in nanoseconds since the first frame.
pub struct Outcome {
    pub recorder: Recorder,
    /// Each leaf's counters.
    pub counters: Vec<Counters>,
    /// The time that rates are measured over, and the bytes that each leaf sent in it.
    pub window_ns: u64,
    pub window_bytes: Vec<u64>,
    pub last_arrival_ns: u64,
    pub end_ns: u64,
    /// How many frames were read, how many of them were merged, and how many moved in time.
    pub frames: u64,
    pub merged: u64,
    pub moved: u64,
}

impl<'a> Replay<'a> {
    pub fn new(policy: &'a Policy, recorder: Recorder, mtu: Option<u16>) -> anyhow::Result<Self> {
        Ok(Self {
            policy,
            simulation: Simulation::new(policy, recorder)?,
            clock: Clock::default(),
            merged: Merged::new(mtu),
            frames: 0,
            last_arrival: 0,
            scratch: Vec::new(),
        })
    }

    /// Offers every packet. After an error, those before it still count.
    pub fn read(&mut self, capture: Reader<impl Read>) -> anyhow::Result<()> {
        let end = capture.for_each(|record| match self.offer(record) {
            Ok(()) if !self.cannot_write() => ControlFlow::Continue(()),
            outcome => ControlFlow::Break(outcome),
        })?;
        end.break_value().unwrap_or(Ok(()))
    }

    fn cannot_write(&mut self) -> bool {
        let output = self.simulation.watcher().output.as_ref();
        output.is_some_and(Output::has_failed)
    }

    #[inline]
    fn offer(&mut self, record: Record<'_>) -> anyhow::Result<()> {
        let number = self.frames + 1;
        let (bytes, len) = record.as_ethernet(&mut self.scratch);
        ensure!(
            len as usize <= fairwire_buffer::MAX_FRAME,
            "packet {number}: as Ethernet it is longer than 512 KiB"
        );
        let frame = self.simulation.cache().alloc(len as usize);
        let mut frame = frame.with_context(|| format!("packet {number}: out of buffers"))?;
        let (captured, lost) = frame.split_at_mut(bytes.len());
        captured.copy_from_slice(bytes);
        lost.fill(0);

        let arrival = self.clock.arrival(record.time);
        let segments = self.merged.recognise(&mut frame);
        let lengths = (bytes.len() as u32, len);
        let recorder = self.simulation.watcher();
        recorder.epoch = self.clock.epoch();
        let origin = Origin::new(arrival, record.link_header(), lengths, segments);
        recorder.expect(&mut frame, origin);
        self.simulation.offer(Nanos(arrival), frame);
        (self.frames, self.last_arrival) = (number, arrival);
        Ok(())
    }

    /// Lets the queues empty.
    ///
    /// Rates are measured while the capture lasts. After it, classes empty one by one and leave
    /// the link to the others, which says nothing about the traffic.
    pub fn finish(mut self) -> Outcome {
        let tree = &self.policy.tree;
        let during = (self.free_at(|_| tree.rate), self.counters());
        self.simulation.drain();
        self.simulation.watcher().flush();
        if let Some(inspection) = self.simulation.outlet().inspection() {
            fairwire_daemon::crew::warn_of_shedding(&inspection.stats());
        }
        let counters = self.counters();
        let (window_ns, window) = match during.1.iter().map(|class| class.packets).sum() {
            FEW_FRAMES.. => (during.0, &during.1),
            _ => (self.free_at(|id| tree.ceilings()[id.0 as usize]), &counters),
        };
        Outcome {
            window_ns,
            window_bytes: window.iter().map(|class| class.bytes).collect(),
            counters,
            last_arrival_ns: self.last_arrival,
            end_ns: self.free_at(|_| tree.rate),
            frames: self.frames,
            merged: self.merged.count,
            moved: self.clock.moved,
            recorder: self.simulation.into_watcher(),
        }
    }

    /// When the last frame to leave so far is gone, at its class's `rate`, and the capture is over.
    fn free_at(&mut self, rate: impl Fn(ClassId) -> Rate) -> u64 {
        let last = self.simulation.watcher().last;
        let gone = last.map(|last| last.at.0 + rate(last.class).time_for(last.len.into()).0);
        gone.unwrap_or(0).max(self.last_arrival)
    }

    fn counters(&self) -> Vec<Counters> {
        let classes = 0..self.policy.tree.classes.len() as u32;
        let outlet = self.simulation.outlet();
        classes.map(|id| outlet.counters(ClassId(id))).collect()
    }
}
