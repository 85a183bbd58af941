//! The receiving side of one queue.

use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use fairwire_buffer::{Cache, Frame};
use rustix::io::Errno;
use rustix::net::{RecvFlags, sockopt};

use super::batch::{self, BATCH, TAG_OFFSET};
use super::ring::{Arrival, ReceiveRing};
use crate::{Interface, sys};

pub(super) const SLOTS: usize = 4096;

/// Room for merged frames, which wait in the socket's queue. The kernel doubles the figure.
const RECEIVE_BUFFER: usize = 16 << 20;

pub(super) struct Receiver {
    socket: OwnedFd,
    ring: ReceiveRing,
    /// Frames of this batch whose bytes are still in the socket: their place, and their tag's length.
    unfilled: Vec<(usize, usize)>,
    received_since_arming: bool,
    /// Whether frames that this host sends are received too.
    sees_outgoing: bool,
    pub lost: u64,
}

impl Receiver {
    /// Receivers that share the interface's frames by flow.
    pub fn open_group(interface: &Interface, count: usize) -> io::Result<Vec<Self>> {
        let mut receivers = Vec::with_capacity(count);
        // The mode is the high half, and the group's number the low.
        let mode = libc::PACKET_FANOUT_HASH << 16;
        let mut group = mode | libc::PACKET_FANOUT_FLAG_UNIQUEID << 16;
        for _ in 0..count {
            let mut receiver = Self::open(interface)?;
            if count > 1 {
                match sys::set_packet_option(&receiver.socket, libc::PACKET_FANOUT, group) {
                    // Older kernels make a group only on an interface that is up.
                    Err(error)
                        if error.raw_os_error() == Some(libc::EINVAL) && !interface.is_up =>
                    {
                        tracing::warn!(
                            "{} is down, so one thread will receive from it until a restart",
                            interface.name
                        );
                        return Ok(vec![receiver]);
                    }
                    joined => joined?,
                }
                let [joined] = sys::packet_option(&receiver.socket, libc::PACKET_FANOUT)?;
                group = mode | joined & 0xffff;
                // Until it joined, the socket got copies of the others' frames.
                for _ in 0..SLOTS {
                    receiver.discard()?;
                }
            }
            receivers.push(receiver);
        }
        Ok(receivers)
    }

    fn open(interface: &Interface) -> io::Result<Self> {
        let socket = super::virtio_socket()?;
        sys::set_packet_option(&socket, libc::PACKET_IGNORE_OUTGOING, 1)?;
        sys::set_packet_option(&socket, libc::PACKET_COPY_THRESH, 1)?;
        sys::set_receive_buffer(&socket, RECEIVE_BUFFER)?;
        let ring = ReceiveRing::new(&socket, interface, SLOTS)?;
        sys::bind_packet(&socket, interface.index, libc::ETH_P_ALL as u16)?;
        Ok(Self {
            socket,
            ring,
            unfilled: Vec::with_capacity(BATCH),
            received_since_arming: false,
            sees_outgoing: false,
            lost: 0,
        })
    }

    pub fn see_outgoing(&mut self) -> io::Result<()> {
        self.sees_outgoing = true;
        sys::set_packet_option(&self.socket, libc::PACKET_IGNORE_OUTGOING, 0)
    }

    pub fn socket(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }

    pub fn receive(
        &mut self,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let before = frames.len();
        while frames.len() - before < max {
            let Some(arrival) = self.ring.peek() else {
                break;
            };
            self.received_since_arming = true;
            let is_wanted = !arrival.is_outgoing || self.sees_outgoing;
            let Some(frame) = is_wanted.then(|| copy_out(&arrival, cache)).flatten() else {
                self.lost += u64::from(is_wanted);
                if arrival.is_in_socket {
                    self.fill(frames)?;
                }
                self.discard()?;
                continue;
            };
            if arrival.is_in_socket {
                self.unfilled
                    .push((frames.len(), frame.len() - arrival.len));
            }
            frames.push(frame);
            self.ring.release();
            if self.unfilled.len() == BATCH {
                self.fill(frames)?;
            }
        }
        self.fill(frames)?;
        Ok(frames.len() - before)
    }

    /// Reads the unfilled frames' bytes, which the socket holds in the same order.
    fn fill(&mut self, frames: &mut [Frame]) -> io::Result<()> {
        while !self.unfilled.is_empty() {
            let mut wanted = self.unfilled.iter().peekable();
            let targets = frames.iter_mut().enumerate().filter_map(|(place, frame)| {
                wanted
                    .next_if(|next| next.0 == place)
                    .map(|&(_, tag_len)| (frame, tag_len))
            });
            match batch::receive(&self.socket, targets) {
                Ok(filled) => drop(self.unfilled.drain(..filled)),
                // The socket reports once that the link went down, and keeps its frames.
                Err(Errno::NETDOWN) => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    }

    /// Passes over the oldest frame, if there is one.
    fn discard(&mut self) -> io::Result<()> {
        let Some(arrival) = self.ring.peek() else {
            return Ok(());
        };
        if arrival.is_in_socket {
            let read = || rustix::net::recv(&self.socket, &mut [0; 16], RecvFlags::empty());
            read().or_else(|error| {
                if error == Errno::NETDOWN {
                    read()
                } else {
                    Err(error)
                }
            })?;
        }
        self.ring.release();
        Ok(())
    }

    pub fn arm(&mut self) -> bool {
        // After the link goes down, the socket polls as ready until its error is read.
        if !std::mem::take(&mut self.received_since_arming) {
            let _ = sockopt::socket_error(&self.socket);
        }
        self.ring.peek().is_none()
    }
}

/// The arrival as it was on the wire, but for bytes that wait in the socket. `None` if it was
/// cut short, or if the pool has no room.
#[inline]
fn copy_out(arrival: &Arrival, cache: &mut Cache) -> Option<Frame> {
    let is_cut_short = arrival.bytes.len() < arrival.len && !arrival.is_in_socket;
    if is_cut_short {
        return None;
    }
    let bytes = if arrival.is_in_socket {
        &arrival.bytes[..TAG_OFFSET]
    } else {
        arrival.bytes
    };
    let mut offload = arrival.offload;
    let mut frame = cache.alloc(arrival.len + arrival.tag.map_or(0, |tag| tag.len()))?;
    if let Some(tag) = arrival.tag {
        let (addresses, rest) = bytes.split_at_checked(TAG_OFFSET)?;
        frame[..TAG_OFFSET].copy_from_slice(addresses);
        frame[TAG_OFFSET..][..tag.len()].copy_from_slice(&tag);
        frame[TAG_OFFSET + tag.len()..][..rest.len()].copy_from_slice(rest);
        if let Some(checksum) = &mut offload.checksum {
            checksum.start = checksum.start.checked_add(tag.len() as u16)?;
        }
    } else {
        frame[..bytes.len()].copy_from_slice(bytes);
    }
    frame.set_offload(offload);
    Some(frame)
}
