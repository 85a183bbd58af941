//! A TCP connection: each side's segments are put in order, and go to the reader for its content.

use super::Reading;
use crate::protocols::{Reader, Requests};
use crate::reassembly::Reassembly;

/// What a side may hold behind a hole while only its name is sought.
const NAMING_WINDOW: usize = 128 << 10;
/// Where the handshake was missed, a segment that belongs before the first one seen starts the
/// stream again. This much is kept for that.
const REPLAY: usize = 8 << 10;

pub struct Segment<'a> {
    pub bytes: &'a [u8],
    pub sequence: u32,
    /// The sequence number of the side's first byte.
    pub origin: Option<u32>,
    pub missing: u32,
}

#[derive(Default)]
pub struct Streams {
    sides: [Option<Stream>; 2],
    requests: Requests,
}

struct Stream {
    /// The low 32 bits of its offsets are sequence numbers.
    order: Reassembly,
    content: Content,
}

struct Content {
    reader: Reader,
    /// All the bytes so far, while they may turn out not to be the first.
    replay: Option<Vec<u8>>,
}

impl Streams {
    pub fn push(&mut self, segment: &Segment, reading: &mut Reading) {
        let stream = self.sides[reading.index].get_or_insert_with(|| {
            let start = 1 << 32 | u64::from(segment.origin.unwrap_or(segment.sequence));
            Stream {
                order: Reassembly::starting_at(start),
                content: Content {
                    reader: Reader::default(),
                    replay: segment.origin.is_none().then(Vec::new),
                },
            }
        });
        stream.push(segment, &mut self.requests, reading);
    }

    pub fn finish(&mut self, reading: &mut Reading) {
        if let Some(stream) = &mut self.sides[reading.index] {
            while let Some(at) = stream.order.after_hole() {
                stream.skip_to(at, &mut self.requests, reading);
            }
            stream.content.reader.interrupt(reading);
        }
    }

    pub fn memory(&self) -> usize {
        let memory = |Stream { order, content }: &Stream| {
            let replay = content.replay.as_ref().map_or(0, Vec::capacity);
            order.memory() + content.reader.memory() + replay
        };
        self.sides.iter().flatten().map(memory).sum()
    }
}

impl Stream {
    fn push(&mut self, segment: &Segment, requests: &mut Requests, reading: &mut Reading) {
        let next = self.order.next();
        let distance = segment.sequence.wrapping_sub(next as u32) as i32;
        let at = next.saturating_add_signed(distance.into());
        if let Some(replay) = &self.content.replay {
            let first = next - replay.len() as u64;
            if (1..=REPLAY as u64).contains(&first.saturating_sub(at)) {
                self.order.rewind(at, first, replay);
                self.content.replay = Some(Vec::new());
                self.content.reader.interrupt(reading);
            }
        }
        let read = |bytes: &[u8]| self.content.read(bytes, requests, reading);
        self.order.push(at, segment.bytes, read);

        let end = at + segment.bytes.len() as u64;
        if segment.missing > 0 && self.order.next() == end {
            self.skip_to(end + u64::from(segment.missing), requests, reading);
        }
        let mut window = reading.inspector.options.flow_memory / 4;
        if !reading.is_deep() {
            window = window.min(NAMING_WINDOW);
        }
        while self.order.memory() > window
            && let Some(at) = self.order.after_hole()
        {
            self.skip_to(at, requests, reading);
        }
    }

    fn skip_to(&mut self, at: u64, requests: &mut Requests, reading: &mut Reading) {
        self.content.replay = None;
        self.content.reader.interrupt(reading);
        let read = |bytes: &[u8]| self.content.read(bytes, requests, reading);
        self.order.skip_to(at, read);
    }
}

impl Content {
    fn read(&mut self, bytes: &[u8], requests: &mut Requests, reading: &mut Reading) {
        if !reading.is_wanted() {
            return;
        }
        self.reader.read(bytes, requests, reading);
        match &mut self.replay {
            Some(replay) if reading.is_naming() && replay.len() + bytes.len() <= REPLAY => {
                replay.extend_from_slice(bytes);
            }
            replay => *replay = None,
        }
    }
}
