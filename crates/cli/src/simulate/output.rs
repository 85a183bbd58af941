//! The output capture, and what it must remember of each frame until the frame leaves.

use std::fs::File;
use std::io;

use fairwire_buffer::Frame;
use fairwire_packet::Segments;
use fairwire_port::capture::{LinkHeader, Writer};

/// What the capture said of a frame that is in the lane. The frame's stamp is its index.
#[derive(Clone, Copy)]
pub struct Origin {
    pub arrival: u64,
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

pub struct Output {
    writer: Writer<File>,
    failure: Option<io::Error>,
    origins: Vec<Origin>,
    vacant: Vec<usize>,
}

impl Output {
    pub fn new(writer: Writer<File>) -> Self {
        Self {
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
    pub fn settle(&mut self, frame: &Frame) -> Origin {
        let index = frame.stamp() as usize;
        let origin = &mut self.origins[index];
        let payload = frame.len() as u32 - origin.repeated;
        origin.unsettled = origin.unsettled.saturating_sub(payload);
        if origin.unsettled == 0 {
            self.vacant.push(index);
        }
        *origin
    }

    /// Writes a frame that leaves at `time`, unless an earlier one could not be written.
    #[inline]
    pub fn write(&mut self, time: u64, origin: &Origin, frame: &[u8]) {
        if self.failure.is_none() {
            let (header, known) = (&origin.link_header, origin.known(frame));
            let written = self.writer.write(time, header, known, frame.len() as u32);
            self.failure = written.err();
        }
    }

    pub fn has_failed(&self) -> bool {
        self.failure.is_some()
    }

    /// Completes the file, or tells why it could not be written.
    pub fn finish(self) -> io::Result<()> {
        self.failure.map_or_else(|| self.writer.finish(), Err)
    }
}
