//! The `TPACKET_V2` rings. A slot's status word says whether the kernel or this process owns it.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};

use fairwire_buffer::{Frame, Offload};
use libc::{c_int, sockaddr_ll, tpacket2_hdr};
use memmap2::{MmapOptions, MmapRaw};

use crate::{Interface, sys};

/// The slot's header, padded. The sender's address follows it on receipt, and the frame on sending.
const HEADER: usize = size_of::<tpacket2_hdr>().next_multiple_of(libc::TPACKET_ALIGNMENT);

/// What a received slot holds before its frame, at most.
const PREAMBLE: usize = 96;

/// A multiple of every slot size and page size.
const BLOCK: usize = 64 << 10;

struct Ring {
    memory: MmapRaw,
    slot_size: usize,
    /// The slot that the kernel and this process deal with next.
    head: usize,
}

impl Ring {
    fn new(socket: &OwnedFd, side: c_int, interface: &Interface, slots: usize) -> io::Result<Self> {
        let slot_size = (interface.longest_frame() + PREAMBLE).next_power_of_two();
        let slot_size = slot_size.clamp(2 << 10, 16 << 10);
        let request = libc::tpacket_req {
            tp_block_size: BLOCK as u32,
            tp_block_nr: (slots * slot_size / BLOCK) as u32,
            tp_frame_size: slot_size as u32,
            tp_frame_nr: slots as u32,
        };
        let version = libc::tpacket_versions::TPACKET_V2 as c_int;
        sys::set_packet_option(socket, libc::PACKET_VERSION, version)?;
        sys::set_packet_option(socket, side, request)?;
        assert!(slots.is_power_of_two());
        let memory = MmapOptions::new()
            .len(slots * slot_size)
            .populate()
            .map_raw(socket)?;
        Ok(Self {
            memory,
            slot_size,
            head: 0,
        })
    }

    fn slot(&self, ahead: usize) -> *mut u8 {
        let offset = self.head.wrapping_add(ahead).wrapping_mul(self.slot_size);
        self.memory
            .as_mut_ptr()
            .wrapping_add(offset & (self.memory.len() - 1))
    }

    fn status(&self, ahead: usize) -> &AtomicU32 {
        // SAFETY: every slot starts with an aligned status word, which both sides use atomically.
        unsafe { AtomicU32::from_ptr(self.slot(ahead).cast()) }
    }

    fn advance(&mut self, count: usize) {
        self.head = self.head.wrapping_add(count);
    }
}

/// A received frame, in its slot.
pub(super) struct Arrival<'a> {
    /// As much of the frame as fits the slot.
    pub bytes: &'a [u8],
    pub len: usize,
    pub offload: Offload,
    /// The VLAN tag that the kernel took out of the frame.
    pub tag: Option<[u8; 4]>,
    /// The whole frame waits in the socket's queue.
    pub is_in_socket: bool,
    /// This host sent the frame.
    pub is_outgoing: bool,
}

pub(super) struct ReceiveRing(Ring);

impl ReceiveRing {
    pub fn new(socket: &OwnedFd, interface: &Interface, slots: usize) -> io::Result<Self> {
        Ring::new(socket, libc::PACKET_RX_RING, interface, slots).map(Self)
    }

    /// The oldest frame, if one has arrived.
    #[inline]
    pub fn peek(&self) -> Option<Arrival<'_>> {
        let status = self.0.status(0).load(Ordering::Acquire);
        if status & libc::TP_STATUS_USER == 0 {
            return None;
        }
        let start = self.0.slot(0);
        // SAFETY: the kernel has filled the slot, and leaves it alone until `release`.
        let (slot, header, address) = unsafe {
            (
                slice::from_raw_parts(start, self.0.slot_size),
                start.cast::<tpacket2_hdr>().read(),
                start.add(HEADER).cast::<sockaddr_ll>().read(),
            )
        };
        let (before, frame) = slot.split_at(header.tp_mac.into());
        let ([a, b], [c, d]) = (
            header.tp_vlan_tpid.to_be_bytes(),
            header.tp_vlan_tci.to_be_bytes(),
        );
        Some(Arrival {
            bytes: &frame[..header.tp_snaplen as usize],
            len: header.tp_len as usize,
            offload: before
                .last_chunk()
                .map(Offload::from_virtio)
                .unwrap_or_default(),
            tag: (status & libc::TP_STATUS_VLAN_VALID != 0).then_some([a, b, c, d]),
            is_in_socket: status & libc::TP_STATUS_COPY != 0,
            is_outgoing: address.sll_pkttype == libc::PACKET_OUTGOING,
        })
    }

    /// Gives the oldest frame's slot back to the kernel.
    #[inline]
    pub fn release(&mut self) {
        self.0
            .status(0)
            .store(libc::TP_STATUS_KERNEL, Ordering::Release);
        self.0.advance(1);
    }
}

/// The kernel reads this ring only during a `send` call on its socket.
pub(super) struct SendRing(Ring);

impl SendRing {
    /// The bits of the status that say who owns the slot.
    const OWNER: u32 =
        libc::TP_STATUS_SEND_REQUEST | libc::TP_STATUS_SENDING | libc::TP_STATUS_WRONG_FORMAT;

    pub fn new(socket: &OwnedFd, interface: &Interface, slots: usize) -> io::Result<Self> {
        Ring::new(socket, libc::PACKET_TX_RING, interface, slots).map(Self)
    }

    /// The longest frame that fits a slot.
    pub fn longest_frame(&self) -> usize {
        self.0.slot_size - PREAMBLE
    }

    fn owner(&self, ahead: usize) -> u32 {
        self.0.status(ahead).load(Ordering::Acquire) & Self::OWNER
    }

    /// Copies frames into free slots, and returns how many.
    pub fn offer(&mut self, frames: &[Frame]) -> usize {
        for (ahead, frame) in frames.iter().enumerate() {
            if self.owner(ahead) != libc::TP_STATUS_AVAILABLE {
                return ahead;
            }
            let start = self.0.slot(ahead);
            // SAFETY: the slot is this process's until its status changes below.
            let body = unsafe {
                let len = (Offload::VIRTIO_LEN + frame.len()) as u32;
                (*start.cast::<tpacket2_hdr>()).tp_len = len;
                slice::from_raw_parts_mut(start.add(HEADER), self.0.slot_size - HEADER)
            };
            let (virtio, bytes) = body.split_at_mut(Offload::VIRTIO_LEN);
            // The kernel copies this much as the header. What it does not copy now, a virtual
            // interface copies later, into a page of its own.
            virtio.copy_from_slice(&frame.offload().to_virtio(frame.len() as u16));
            bytes[..frame.len()].copy_from_slice(frame);
            self.0
                .status(ahead)
                .store(libc::TP_STATUS_SEND_REQUEST, Ordering::Release);
        }
        frames.len()
    }

    /// Withdraws those of the `offered` frames that the kernel left, and returns how many it took.
    pub fn settle(&mut self, offered: usize) -> usize {
        let is_left = libc::TP_STATUS_SEND_REQUEST | libc::TP_STATUS_WRONG_FORMAT;
        let taken = (0..offered)
            .rev()
            .find(|&ahead| self.owner(ahead) & is_left == 0);
        let taken = taken.map_or(0, |last| last + 1);
        for ahead in taken..offered {
            self.0
                .status(ahead)
                .store(libc::TP_STATUS_AVAILABLE, Ordering::Release);
        }
        self.0.advance(taken);
        taken
    }
}
