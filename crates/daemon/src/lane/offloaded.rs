//! Frames that stand for several segments: what they cost, and cutting them into pieces.

use std::sync::Arc;

use fairwire_buffer::{Cache, Frame, Offload, Segmentation};
use fairwire_packet::{Checksum, Segments, Summary};
use fairwire_sched::{MAX_LEN, Overhead, Rate, Tree};

/// A piece holds its class's tightest maximum for no more than a second over this: 100 µs.
const PIECES_PER_SECOND: u64 = 10_000;
/// A piece's length must fit its IP header.
const LONGEST_PIECE: u32 = u16::MAX as u32;

/// Cuts offloaded frames, so that none holds up other traffic for long.
#[derive(Clone)]
pub(super) struct Cutter {
    overhead: Overhead,
    /// The most that one frame of each class may be charged before it is cut.
    allowances: Arc<[u32]>,
}

impl Cutter {
    pub fn new(tree: &Tree, overhead: Overhead) -> Self {
        let allowance = |ceiling: Rate| {
            (ceiling.bits_per_second() / 8 / PIECES_PER_SECOND).min(MAX_LEN.into()) as u32
        };
        Self {
            overhead,
            allowances: tree.ceilings().into_iter().map(allowance).collect(),
        }
    }

    /// Appends the frame, or its pieces, to `pieces`, each with its charge.
    ///
    /// A frame stays whole if it is short enough, or if the pool has no room for its pieces. It is
    /// charged for every segment all the same. A tunnel's frame is always cut into single segments:
    /// its offload describes only the inner packet, so a card would cut it wrongly.
    pub fn cut(
        &self,
        frame: Frame,
        summary: &Summary,
        class: u32,
        cache: &mut Cache,
        pieces: &mut Vec<(Frame, u32)>,
    ) {
        let offload = frame.offload();
        let transport = offload.checksum.map(|checksum| usize::from(checksum.start));
        let transport = transport.or(summary.transport_offset());
        let shape = Shape {
            header: header_len(&frame, transport),
            segment: offload.segment_size.into(),
        };
        let charge = shape.charge(frame.len(), self.overhead);
        let allowance = self.allowances[class as usize];
        let is_tunnel = transport != summary.transport_offset();
        let segments = if is_tunnel {
            Segments::in_tunnel(&frame, summary, offload.segment_size)
                .filter(|segments| transport == Some(segments.transport_offset()))
        } else if charge > allowance.into() {
            Segments::new(&frame, summary, offload.segment_size).filter(|it| it.count() > 1)
        } else {
            None
        };
        if let Some(segments) = segments {
            let shape = Shape {
                header: segments.header_len() as u32,
                ..shape
            };
            let left = if is_tunnel {
                Offload::default()
            } else {
                offload
            };
            let by_time = allowance / self.overhead.charge(shape.header + shape.segment);
            let by_length = LONGEST_PIECE.saturating_sub(shape.header) / shape.segment;
            let step = if is_tunnel {
                1
            } else {
                by_time.min(by_length).max(1)
            };
            let start = pieces.len();
            let all = (0..segments.count()).step_by(step as usize).all(|first| {
                let piece = piece(&frame, left, &segments, first, step, cache);
                piece.is_some_and(|piece| {
                    let charge = shape.charge(piece.len(), self.overhead);
                    pieces.push((piece, charge as u32));
                    true
                })
            });
            if all {
                return cache.free(frame);
            }
            for (piece, _) in pieces.drain(start..) {
                cache.free(piece);
            }
        }
        pieces.push((frame, charge.min(MAX_LEN.into()) as u32));
    }
}

/// What each segment of a frame repeats, and what it carries at most, in bytes.
#[derive(Clone, Copy)]
struct Shape {
    header: u32,
    segment: u32,
}

impl Shape {
    fn charge(self, frame_len: usize, overhead: Overhead) -> u64 {
        let payload = (frame_len as u32).saturating_sub(self.header);
        if payload <= self.segment || self.segment == 0 {
            return overhead.charge(frame_len as u32).into();
        }
        let full = (payload - 1) / self.segment;
        let last = payload - full * self.segment;
        u64::from(full) * u64::from(overhead.charge(self.header + self.segment))
            + u64::from(overhead.charge(self.header + last))
    }
}

/// The length of every header up to the payload, which in a tunnel is the inner one.
fn header_len(frame: &Frame, transport: Option<usize>) -> u32 {
    const USUAL_TRANSPORT: usize = 14 + 20;
    const UDP_HEADER: usize = 8;
    const TCP_HEADER: usize = 20;
    let transport = transport.unwrap_or(USUAL_TRANSPORT);
    let words = |byte: &u8| usize::from(byte >> 4);
    let header = match frame.offload().segmentation {
        Some(Segmentation::Udp) => UDP_HEADER,
        _ => TCP_HEADER.max(4 * frame.get(transport + 12).map_or(0, words)),
    };
    (transport + header) as u32
}

/// Up to `count` segments from `first` on, leaving to the card what `whole` leaves of the frame.
fn piece(
    frame: &Frame,
    mut whole: Offload,
    segments: &Segments,
    first: u32,
    count: u32,
    cache: &mut Cache,
) -> Option<Frame> {
    let checksum = match &mut whole.checksum {
        Some(partial) => {
            // A piece has no jumbo header.
            partial.start = segments.transport_offset() as u16;
            Checksum::Partial
        }
        None => Checksum::Complete,
    };
    let mut piece = cache.alloc(segments.piece_len(first, count) as usize)?;
    segments.write_piece(frame, first, count, checksum, &mut piece);
    piece.set_stamp(frame.stamp());
    piece.set_origin(frame.origin());
    piece.set_offload(if count.min(segments.count() - first) == 1 {
        Offload {
            checksum: whole.checksum,
            ..Offload::default()
        }
    } else {
        Offload {
            ecn: whole.ecn && first == 0,
            ..whole
        }
    });
    Some(piece)
}
