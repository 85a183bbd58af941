//! The card's work on a frame, for ports that have no card to leave it to.

use std::io;

use fairwire_buffer::{Cache, Frame};
use fairwire_packet::{Checksum, Framing, Segments, Summary, checksum};

/// No more frames are cut while this many pieces wait.
const PIECES: usize = 64;

/// Cuts merged frames and completes checksums on the way out.
#[derive(Default)]
pub(crate) struct Finisher {
    /// Taken from the caller, and refused by the port so far.
    pieces: Vec<Frame>,
    pub lost: u64,
}

impl Finisher {
    pub fn is_flushed(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Does [`Port::send`](crate::Port::send) by way of `put`, which is given only finished frames,
    /// and removes from the front those that it takes.
    #[inline]
    pub fn send(
        &mut self,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        mut put: impl FnMut(&mut Cache, &mut Vec<Frame>) -> io::Result<()>,
    ) -> io::Result<usize> {
        let offered = frames.len();
        loop {
            if !self.pieces.is_empty() {
                put(cache, &mut self.pieces)?;
            }
            if !self.pieces.is_empty() || frames.is_empty() {
                break;
            }
            if frames.iter().all(is_finished) {
                put(cache, frames)?;
                break;
            }
            self.take(cache, frames);
        }
        Ok(offered - frames.len())
    }

    /// Turns frames from the front into a batch of pieces.
    fn take(&mut self, cache: &mut Cache, frames: &mut Vec<Frame>) {
        let mut expected = 0;
        let batch = frames.iter().take_while(|frame| {
            let has_room = expected < PIECES;
            expected += match frame.offload().segment_size {
                0 => 1,
                size => frame.len().div_ceil(size.into()),
            };
            has_room
        });
        for mut frame in frames.drain(..batch.count()) {
            let offload = frame.offload();
            if offload.segmentation.is_some() {
                self.lost += u64::from(self.cut(&frame, cache).is_none());
            } else if (offload.checksum)
                .is_none_or(|sum| checksum::finish(&mut frame, sum.start.into(), sum.offset.into()))
            {
                self.pieces.push(frame);
                continue;
            } else {
                self.lost += 1;
            }
            cache.free(frame);
        }
    }

    fn cut(&mut self, frame: &Frame, cache: &mut Cache) -> Option<()> {
        let segments = segments(frame)?;
        for index in 0..segments.count() {
            let mut piece = cache.alloc(segments.piece_len(index, 1) as usize)?;
            segments.write_piece(frame, index, 1, Checksum::Complete, &mut piece);
            self.pieces.push(piece);
        }
        Some(())
    }
}

/// The segments that a merged frame stands for; `None` if its offload does not fit its headers.
pub fn segments(frame: &Frame) -> Option<Segments> {
    let (offload, summary) = (frame.offload(), Summary::parse(frame, Framing::Ethernet));
    // In a tunnel, the offload describes the inner packet.
    let transport = offload.checksum.map(|sum| usize::from(sum.start));
    match transport.filter(|&at| Some(at) != summary.transport_offset()) {
        Some(inner) => Segments::in_tunnel(frame, &summary, offload.segment_size)
            .filter(|segments| segments.transport_offset() == inner),
        None => Segments::new(frame, &summary, offload.segment_size),
    }
}

#[inline]
fn is_finished(frame: &Frame) -> bool {
    let offload = frame.offload();
    offload.checksum.is_none() && offload.segmentation.is_none()
}
