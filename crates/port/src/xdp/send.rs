//! The sending side of one queue.

use std::collections::VecDeque;
use std::io;

use fairwire_buffer::{CHUNK, Cache, Frame};
use fairwire_packet::checksum;
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::net::xdp::{XdpDesc, XdpDescOptions};

use super::first_chunk;
use super::ring::{Consumer, Producer};
use super::socket::Handle;
use crate::port::SHORTEST_FRAME;
use crate::{Interface, sys};

pub(super) const SLOTS: usize = 2048;

/// Chunks kept for frames that are not in one, so that these leave even if a backlog has the rest.
pub(super) const RESERVE: usize = 1024;

/// The most frames that one call sends in copy mode.
const PER_CALL: usize = 32;

pub(super) struct Sender {
    socket: Handle,
    ring: Producer<XdpDesc>,
    completion: Consumer<u64>,
    reserve: Vec<Frame>,
    /// The length in each chunk that the kernel has not finished with, and their sum.
    in_flight: VecDeque<u32>,
    bytes_in_flight: usize,
    buffer: usize,
    longest_frame: usize,
    is_down: bool,
    pub lost: u64,
}

impl Sender {
    pub fn new(
        socket: Handle,
        ring: Producer<XdpDesc>,
        completion: Consumer<u64>,
        interface: &Interface,
        buffer: usize,
    ) -> io::Result<Self> {
        sys::set_send_buffer(&socket.fd, buffer)?;
        let mut cache = socket.umem.pool().cache();
        Ok(Self {
            socket,
            ring,
            completion,
            reserve: (0..RESERVE)
                .map(|_| first_chunk(&mut cache))
                .collect::<Result<_, _>>()?,
            in_flight: VecDeque::with_capacity(SLOTS),
            bytes_in_flight: 0,
            buffer,
            longest_frame: interface.longest_frame(),
            is_down: false,
            lost: 0,
        })
    }

    pub fn is_flushed(&self) -> bool {
        self.is_down || self.ring.len() == 0
    }

    pub fn send(&mut self, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        if self.is_down {
            self.wake()?;
        }
        self.collect(cache)?;
        let taken = self.admit(frames);
        for frame in frames.drain(..taken) {
            self.queue(frame, cache);
        }
        self.ring.publish();
        // Older kernels say how far they have read only once they have emptied the ring.
        let mut left = self.ring.len();
        while left > 0 && !self.is_down && self.ring.needs_wakeup() {
            left = left.saturating_sub(self.wake()?);
        }
        Ok(taken)
    }

    fn can_leave(&self, frame: &Frame) -> bool {
        !self.is_down && (SHORTEST_FRAME..=self.longest_frame).contains(&frame.len())
    }

    fn is_in_chunk(&self, frame: &Frame) -> bool {
        self.socket.umem.pool().chunk_address(frame).is_some()
    }

    /// How many frames from the front there is room for.
    fn admit(&self, frames: &[Frame]) -> usize {
        let (mut chunks, mut copies) = (self.in_flight.len(), 0);
        let mut bytes = self.bytes_in_flight;
        let fits = |frame: &&Frame| {
            if !self.can_leave(frame) {
                return true;
            }
            let has_room = bytes < self.buffer;
            bytes += frame.len();
            chunks += frame.len().div_ceil(CHUNK);
            if !self.is_in_chunk(frame) {
                copies += frame.len().div_ceil(CHUNK);
            }
            has_room && chunks <= SLOTS && copies <= self.reserve.len()
        };
        frames.iter().take_while(fits).count()
    }

    /// Puts an admitted frame on the ring, or loses it.
    fn queue(&mut self, mut frame: Frame, cache: &mut Cache) {
        if !self.can_leave(&frame) {
            self.lost += 1;
            return cache.free(frame);
        }
        if let Some(partial) = frame.offload().checksum {
            checksum::finish(&mut frame, partial.start.into(), partial.offset.into());
        }
        if self.is_in_chunk(&frame) {
            return self.push(frame, false);
        }
        let mut parts = frame.chunks(CHUNK).peekable();
        while let Some(part) = parts.next() {
            let mut chunk = self.reserve.pop().expect("the frame was admitted");
            chunk.truncate(part.len());
            chunk.copy_from_slice(part);
            self.push(chunk, parts.peek().is_some());
        }
        cache.free(frame);
    }

    fn push(&mut self, chunk: Frame, continues: bool) {
        let len = chunk.len() as u32;
        let mut options = XdpDescOptions::empty();
        options.set(XdpDescOptions::XDP_PKT_CONTD, continues);
        self.ring.push(XdpDesc {
            addr: self.socket.umem.lend(chunk),
            len,
            options,
        });
        self.in_flight.push_back(len);
        self.bytes_in_flight += len as usize;
    }

    /// Takes back the chunks that have been sent.
    fn collect(&mut self, cache: &mut Cache) -> io::Result<()> {
        while let Some(address) = self.completion.pop() {
            let chunk = self.socket.reclaim(address)?;
            self.bytes_in_flight -= self.in_flight.pop_front().unwrap_or(0) as usize;
            match self.reserve.len() < RESERVE {
                true => self.reserve.push(chunk),
                false => cache.free(chunk),
            }
        }
        self.completion.release();
        Ok(())
    }

    /// Has the kernel look at the ring, and returns how many entries need no further call.
    fn wake(&mut self) -> io::Result<usize> {
        self.is_down = false;
        match rustix::net::send(&self.socket.fd, &[], SendFlags::DONTWAIT) {
            Ok(_) | Err(Errno::NOBUFS | Errno::NOMEM | Errno::INTR) => {}
            Err(Errno::AGAIN) => return Ok(PER_CALL),
            // The driver dropped a frame, which ends the call.
            Err(Errno::BUSY) => {
                self.lost += 1;
                return Ok(1);
            }
            Err(Errno::NETDOWN | Errno::NXIO) => self.is_down = true,
            Err(error) => return Err(error.into()),
        }
        Ok(SLOTS)
    }
}
