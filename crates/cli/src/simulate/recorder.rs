//! What is kept of each frame as it leaves: its delay, its place in the plot, its bytes.

use std::fs::File;
use std::io;

use fairwire_buffer::Frame;
use fairwire_daemon::lane::Watcher;
use fairwire_packet::Segments;
use fairwire_port::capture::{LinkHeader, Writer};
use fairwire_sched::{Departure, Dropped};

use super::delays::Delays;
use super::timeline::Timeline;

/// What the capture said of a frame that is in the lane. The frame's stamp is its index.
#[derive(Clone, Copy)]
pub struct Origin {
    arrival: u64,
    link_header: LinkHeader,
    len: u32,
    /// How much of the frame was captured. The rest is zeros.
    captured: u32,
    /// If the frame is cut: what each piece repeats, and the payload that is still in the lane.
    repeated: u32,
    unsettled: u32,
}

impl Origin {
    #[inline]
    pub fn new(
        arrival: u64,
        link_header: LinkHeader,
        (captured, len): (u32, u32),
        segments: Option<Segments>,
    ) -> Self {
        let repeated = segments.map_or(0, |segments| segments.header_len() as u32);
        Self {
            arrival,
            link_header,
            len,
            captured,
            repeated,
            unsettled: segments.map_or(len, |all| all.piece_len(0, u32::MAX)) - repeated,
        }
    }

    /// The bytes of the frame, or of a piece of it, that the capture vouches for.
    fn known<'a>(&self, frame: &'a [u8]) -> &'a [u8] {
        if self.captured == self.len {
            frame
        } else if frame.len() == self.len as usize {
            &frame[..self.captured as usize]
        } else {
            &frame[..self.repeated.min(self.captured) as usize]
        }
    }
}

pub struct Recorder {
    pub delays: Delays,
    pub timeline: Option<Timeline>,
    pub last: Option<Departure<u32>>,
    /// The capture's first timestamp.
    pub epoch: u64,
    writer: Option<Writer<File>>,
    failure: Option<io::Error>,
    origins: Vec<Origin>,
    vacant: Vec<usize>,
}

impl Recorder {
    pub fn new(classes: usize, writer: Option<Writer<File>>, plots: bool) -> Self {
        Self {
            delays: Delays::new(classes),
            timeline: plots.then(|| Timeline::new(classes)),
            last: None,
            epoch: 0,
            writer,
            failure: None,
            origins: Vec::new(),
            vacant: Vec::new(),
        }
    }

    /// Notes a frame that is about to enter the lane.
    #[inline]
    pub fn expect(&mut self, frame: &mut Frame, origin: Origin) {
        let index = self.vacant.pop().unwrap_or(self.origins.len());
        match self.origins.get_mut(index) {
            Some(place) => *place = origin,
            None => self.origins.push(origin),
        }
        frame.set_stamp(index as u64);
    }

    /// Forgets a frame's origin once the frame, or the last of its pieces, has left the lane.
    #[inline]
    fn settle(&mut self, frame: &Frame) -> Origin {
        let index = frame.stamp() as usize;
        let origin = &mut self.origins[index];
        let payload = frame.len() as u32 - origin.repeated;
        origin.unsettled = origin.unsettled.saturating_sub(payload);
        if origin.unsettled == 0 {
            self.vacant.push(index);
        }
        *origin
    }

    pub fn cannot_write(&self) -> bool {
        self.failure.is_some()
    }

    /// Completes the output capture, or tells why it could not be written.
    pub fn finish_writing(&mut self) -> io::Result<()> {
        self.failure.take().map_or(Ok(()), Err)?;
        self.writer.take().map_or(Ok(()), Writer::finish)
    }
}

impl Watcher for Recorder {
    #[inline]
    fn sent(&mut self, departure: &Departure<u32>, frame: &Frame) {
        let origin = self.settle(frame);
        let (class, at) = (departure.class.0 as usize, departure.at.0);
        let delay = at.saturating_sub(origin.arrival);
        self.delays.record(class, delay);
        self.last = Some(*departure);
        if let Some(timeline) = &mut self.timeline {
            timeline.record(class, at, departure.len, delay);
        }
        if let Some(writer) = &mut self.writer {
            let (known, len) = (origin.known(frame), frame.len() as u32);
            if let Err(error) = writer.write(self.epoch + at, &origin.link_header, known, len) {
                self.failure = Some(error);
                self.writer = None;
            }
        }
    }

    #[inline]
    fn dropped(&mut self, _: &Dropped<u32>, frame: &Frame) {
        self.settle(frame);
    }
}
