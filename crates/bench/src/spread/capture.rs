//! A capture in memory, parsed into the jobs that workers run.

use std::borrow::Cow;
use std::convert::Infallible;
use std::fs::File;
use std::ops::ControlFlow;
use std::path::Path;

use fairwire_inspect::{Inspector, Seen, Tracker};
use fairwire_port::capture::{LinkHeader, LinkType, Reader, Writer};

use crate::Error;

/// An Ethernet frame. Its bytes stay to the end of the process, so that workers can borrow them.
pub struct Frame {
    /// Nanoseconds since the first frame.
    pub time: u64,
    pub len: u32,
    pub bytes: &'static [u8],
}

impl Frame {
    pub fn new(time: u64, len: u32, bytes: Vec<u8>) -> Self {
        let bytes = Box::leak(bytes.into_boxed_slice());
        Self { time, len, bytes }
    }
}

/// Reads a capture file. A frame stamped before the one ahead of it gets that one's time.
pub fn read(path: &Path) -> Result<Vec<Frame>, Error> {
    let (mut frames, mut scratch) = (Vec::new(), Vec::new());
    let (mut first, mut latest) = (None, 0);
    Reader::new(File::open(path)?)?
        .for_each(|record| {
            let (bytes, len) = record.as_ethernet(&mut scratch);
            latest = record.time.max(latest);
            let time = latest - *first.get_or_insert(latest);
            frames.push(Frame::new(time, len, bytes.to_vec()));
            ControlFlow::<Infallible>::Continue(())
        })
        .map(|_| frames)
        .map_err(Error::from)
}

/// Writes a pcap file, which must not exist yet.
pub fn write(frames: &[Frame], path: &Path) -> Result<(), Error> {
    let mut writer = Writer::new(File::create_new(path)?, LinkType::Ethernet)?;
    for frame in frames {
        writer.write(frame.time, &LinkHeader::default(), frame.bytes, frame.len)?;
    }
    Ok(writer.finish()?)
}

pub type Job = fairwire_inspect::Job<Cow<'static, [u8]>>;

/// What is known of a job before it runs. A frame with no payload makes no job.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub time: u64,
    pub hash: u32,
    /// The serial number of its connection.
    pub connection: usize,
    /// Its connection has less than a hundredth of the capture's packets.
    pub is_small: bool,
}

pub struct Capture {
    pub frames: Vec<Frame>,
    pub inspector: Inspector,
    /// One for each job.
    pub arrivals: Vec<Arrival>,
    /// The connection of each frame that has one.
    pub connections: Vec<usize>,
    /// The packets of each connection.
    pub packets: Vec<usize>,
}

impl Capture {
    pub fn new(frames: Vec<Frame>, inspector: Inspector) -> Result<Self, Error> {
        let (mut arrivals, mut connections, mut packets) = (Vec::new(), Vec::new(), Vec::new());
        track(&frames, &inspector, |frame, seen| {
            let connection = seen.flow.serial() as usize;
            connections.push(connection);
            packets.resize(packets.len().max(connection + 1), 0);
            packets[connection] += 1;
            arrivals.extend(seen.job.map(|job| Arrival {
                time: frame.time,
                hash: job.pair_hash(),
                connection,
                is_small: false,
            }));
        });
        if arrivals.is_empty() {
            return Err("the capture has no TCP or UDP payload to inspect".into());
        }
        for arrival in &mut arrivals {
            arrival.is_small = packets[arrival.connection] * 100 < frames.len();
        }
        Ok(Self {
            frames,
            inspector,
            arrivals,
            connections,
            packets,
        })
    }

    pub fn bits(&self) -> f64 {
        self.frames.iter().map(|f| f64::from(f.len) * 8.0).sum()
    }

    /// Nanoseconds from the first frame to the last.
    pub fn duration(&self) -> u64 {
        self.frames.last().map_or(0, |frame| frame.time)
    }

    /// A job for each arrival, of flows that no worker has seen yet, and the table of those flows.
    pub fn jobs(&self) -> (Vec<Job>, Tracker) {
        let mut jobs = Vec::with_capacity(self.arrivals.len());
        let tracker = track(&self.frames, &self.inspector, |frame, seen| {
            // Only a datagram that was put together from fragments lies outside its frame.
            let hold = |payload: &[u8]| match (payload.first())
                .and_then(|byte| frame.bytes.element_offset(byte))
            {
                Some(start) => Cow::Borrowed(&frame.bytes[start..start + payload.len()]),
                None => Cow::Owned(payload.to_vec()),
            };
            jobs.extend(seen.job.map(|job| job.map(hold)));
        });
        (jobs, tracker)
    }
}

fn track(
    frames: &[Frame],
    inspector: &Inspector,
    mut each: impl FnMut(&Frame, Seen<'_, ()>),
) -> Tracker {
    let mut tracker = inspector.tracker();
    for frame in frames {
        if let Some(seen) = tracker.track(frame.time, frame.bytes, frame.len) {
            each(frame, seen);
        }
    }
    tracker
}
