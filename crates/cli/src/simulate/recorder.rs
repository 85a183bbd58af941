//! What is kept of each frame as it leaves: its delay, its place in the plot, its bytes.

use fairwire_buffer::Frame;
use fairwire_daemon::lane::Watcher;
use fairwire_sched::{Departure, Dropped};

use super::delays::Delays;
use super::output::{Origin, Output};
use super::timeline::Timeline;

/// Departures are counted this many at a time, so that the cache misses of a large tree overlap.
const BATCH: usize = 256;

pub struct Recorder {
    pub delays: Delays,
    pub timeline: Option<Timeline>,
    pub output: Option<Output>,
    pub last: Option<Departure<u32>>,
    /// The capture's first timestamp.
    pub epoch: u64,
    /// Departures not yet counted, each with its delay.
    pending: Vec<(Departure<u32>, u64)>,
}

impl Recorder {
    pub fn new(classes: usize, output: Option<Output>, plots: bool) -> Self {
        Self {
            delays: Delays::new(classes),
            timeline: plots.then(|| Timeline::new(classes)),
            output,
            last: None,
            epoch: 0,
            pending: Vec::with_capacity(BATCH),
        }
    }

    /// Notes a frame that is about to enter the lane. With no output, its stamp is its arrival.
    #[inline]
    pub fn expect(&mut self, frame: &mut Frame, origin: Origin) {
        match &mut self.output {
            Some(output) => output.expect(frame, origin),
            None => frame.set_stamp(origin.arrival),
        }
    }

    /// Brings the delays and the timeline up to date.
    pub fn flush(&mut self) {
        for (sent, delay) in &self.pending {
            self.delays.record(sent.class.index(), *delay);
        }
        if let Some(timeline) = &mut self.timeline {
            for (sent, delay) in &self.pending {
                timeline.record(sent.class.index(), sent.at.0, sent.len, *delay);
            }
        }
        self.pending.clear();
    }
}

impl Watcher for Recorder {
    #[inline]
    fn sent(&mut self, departure: &Departure<u32>, frame: &Frame) {
        let mut arrival = frame.stamp();
        if let Some(output) = &mut self.output {
            let origin = output.settle(frame);
            output.write(self.epoch + departure.at.0, &origin, frame);
            arrival = origin.arrival;
        }
        self.last = Some(*departure);
        let delay = departure.at.0.saturating_sub(arrival);
        self.pending.push((*departure, delay));
        if self.pending.len() == BATCH {
            self.flush();
        }
    }

    #[inline]
    fn dropped(&mut self, _: &Dropped<u32>, frame: &Frame) {
        if let Some(output) = &mut self.output {
            output.settle(frame);
        }
    }
}
