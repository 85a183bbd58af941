//! The receiving side of one queue.

use std::hint::black_box;
use std::io;

use fairwire_buffer::{CHUNK, Cache, Frame};
use fairwire_packet::checksum;
use rustix::net::RecvFlags;
use rustix::net::xdp::{XdpDesc, XdpDescOptions};

use super::first_chunk;
use super::ring::{Consumer, Producer};
use super::socket::Handle;
use crate::Interface;

/// This many chunks are always with the kernel: each one that comes back is replaced at once.
pub(super) const SLOTS: usize = 4096;

pub(super) struct Receiver {
    socket: Handle,
    fill: Producer<u64>,
    ring: Consumer<XdpDesc>,
    /// The start of a frame that spans chunks.
    gathered: Vec<u8>,
    /// A veth passes on checksums that were left to the card, and XDP is not told which.
    finishes_checksums: bool,
    pub lost: u64,
}

impl Receiver {
    pub fn new(
        socket: Handle,
        mut fill: Producer<u64>,
        ring: Consumer<XdpDesc>,
        interface: &Interface,
    ) -> io::Result<Self> {
        let mut cache = socket.umem.pool().cache();
        for _ in 0..SLOTS {
            fill.push(socket.umem.lend(first_chunk(&mut cache)?));
        }
        fill.publish();
        let (gathered, finishes_checksums) = (Vec::new(), interface.is_veth);
        Ok(Self {
            socket,
            fill,
            ring,
            gathered,
            finishes_checksums,
            lost: 0,
        })
    }

    pub fn is_empty(&self) -> bool {
        self.ring.is_empty()
    }

    pub fn receive(
        &mut self,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let before = frames.len();
        if !self.ring.is_empty() {
            while frames.len() - before < max {
                let Some(descriptor) = self.ring.pop() else {
                    break;
                };
                frames.extend(self.take(descriptor, cache)?);
            }
            self.ring.release();
            self.fill.publish();
        }
        if self.fill.needs_wakeup() {
            // Only the wake-up matters. It fails while the link is down.
            let _ = rustix::net::recv(&self.socket.fd, &mut [0; 0], RecvFlags::DONTWAIT);
        }
        if self.finishes_checksums {
            // The kernel wrote the frames on another core. A short pass lets the misses overlap.
            let ends = |frame: &Frame| [frame.first(), frame.last()].map(Option::<&u8>::copied);
            for frame in &frames[before..] {
                black_box(ends(frame));
            }
            for frame in &mut frames[before..] {
                checksum::finish_if_partial(frame);
            }
        }
        Ok(frames.len() - before)
    }

    /// The frame that `descriptor` completes, if any.
    fn take(&mut self, descriptor: XdpDesc, cache: &mut Cache) -> io::Result<Option<Frame>> {
        let mut chunk = self.socket.reclaim(descriptor.addr)?;
        let start = descriptor.addr as usize % CHUNK;
        let is_last = !descriptor.options.contains(XdpDescOptions::XDP_PKT_CONTD);
        if is_last
            && self.gathered.is_empty()
            && let Some(spare) = cache.alloc_chunk()
        {
            self.fill.push(self.socket.umem.lend(spare));
            chunk.trim_front(start);
            chunk.truncate(descriptor.len as usize);
            return Ok(Some(chunk));
        }
        self.gathered
            .extend_from_slice(&chunk[start..][..descriptor.len as usize]);
        self.fill.push(self.socket.umem.lend(chunk));
        if !is_last {
            return Ok(None);
        }
        let frame = cache.copy(&self.gathered);
        self.gathered.clear();
        self.lost += u64::from(frame.is_none());
        Ok(frame)
    }
}
