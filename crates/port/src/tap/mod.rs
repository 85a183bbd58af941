//! The TAP back end: the far side of a virtual interface, with offloads on.

pub(crate) mod device;
mod reader;

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use fairwire_buffer::{Cache, Frame};
use rustix::io::Errno;

pub(crate) use self::device::Device;
pub(crate) use self::reader::Reader;
use crate::error::Setup;
use crate::exclusive::Exclusive;
use crate::packet::LINEAR;
use crate::{Error, Losses, Port};

/// What a TAP's queue holds unless `txqueuelen` was changed.
const QUEUE: usize = 1000;

/// Up to this length, a copy and a plain `write` cost less than `writev`.
const SHORT: usize = 2048;

/// A TAP interface. The port receives what is sent on the interface, and what the port sends
/// arrives there. Each frame takes a system call, but may be a merged one of up to 512 KiB.
pub struct TapPort {
    device: Device,
    reader: Exclusive<Reader>,
    drops_before: u64,
    writer: Exclusive<Writer>,
}

#[derive(Default)]
struct Writer {
    /// A short frame behind its header.
    joined: Vec<u8>,
    lost: u64,
}

impl Writer {
    fn write(&mut self, queue: &OwnedFd, frame: &Frame) -> Result<usize, Errno> {
        let virtio = frame.offload().to_virtio(LINEAR.min(frame.len()) as u16);
        if frame.len() > SHORT {
            return rustix::io::writev(queue, &[IoSlice::new(&virtio), IoSlice::new(frame)]);
        }
        self.joined.clear();
        self.joined.extend_from_slice(&virtio);
        self.joined.extend_from_slice(frame);
        rustix::io::write(queue, &self.joined)
    }
}

impl TapPort {
    /// Makes the interface `name` in the calling thread's network namespace, and brings it up. It
    /// lasts as long as the port. A TAP that exists already is used instead, and stays.
    pub fn open(name: &str) -> Result<Self, Error> {
        let setup = Setup {
            name,
            capabilities: "cap_net_admin",
        };
        let explain = |error: io::Error| match error.raw_os_error() {
            Some(libc::EBUSY) => io::Error::other(
                "another program has it open; to shape that program's traffic, leave out `tap:`",
            ),
            Some(libc::EINVAL) => io::Error::other("it exists, and is not a TAP with one queue"),
            _ => error,
        };
        let device = setup.step("open a TAP", Device::open(name, 0, 1).map_err(explain))?;
        if !device.interface.is_up {
            setup.step("bring the TAP up", device.bring_up())?;
        }
        Ok(Self {
            drops_before: device.drops()[1],
            device,
            reader: Exclusive::new(Reader::new()),
            writer: Exclusive::new(Writer::default()),
        })
    }
}

impl Port for TapPort {
    fn queues(&self) -> usize {
        self.device.queues.len()
    }

    fn descriptors(&self) -> usize {
        QUEUE
    }

    fn receive(
        &self,
        queue: usize,
        cache: &mut Cache,
        frames: &mut Vec<Frame>,
        max: usize,
    ) -> io::Result<usize> {
        let mut reader = self.reader.enter();
        for count in 0..max {
            match reader.read(&self.device.queues[queue], cache)? {
                Some(frame) => frames.push(frame),
                None => return Ok(count),
            }
        }
        Ok(max)
    }

    fn send(&self, queue: usize, cache: &mut Cache, frames: &mut Vec<Frame>) -> io::Result<usize> {
        let (mut writer, mut taken) = (self.writer.enter(), 0);
        for frame in &*frames {
            match writer.write(&self.device.queues[queue], frame) {
                Ok(_) => {}
                Err(Errno::AGAIN | Errno::INTR) => break,
                // The interface is down, or cannot take a frame like this one.
                Err(Errno::IO | Errno::INVAL | Errno::MSGSIZE | Errno::NOMEM | Errno::NOBUFS) => {
                    writer.lost += 1;
                }
                Err(error) => return Err(error.into()),
            }
            taken += 1;
        }
        frames.drain(..taken).for_each(|frame| cache.free(frame));
        Ok(taken)
    }

    fn wake_fd(&self, queue: usize) -> Option<BorrowedFd<'_>> {
        Some(self.device.queues[queue].as_fd())
    }

    fn arm(&self, _queue: usize) -> bool {
        true
    }

    fn losses(&self) -> Losses {
        let overflowed = self.device.drops()[1].saturating_sub(self.drops_before);
        Losses {
            receive: overflowed + self.reader.enter().lost,
            send: self.writer.enter().lost,
        }
    }
}
