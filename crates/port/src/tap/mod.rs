//! The TAP back end: the far side of a virtual interface, with offloads on.

pub(crate) mod device;
mod reader;

use std::io::{self, IoSlice};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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

/// A TAP interface. The port receives what is sent on the interface, and what the port sends
/// arrives there. Each frame takes a system call, but may be a merged one of up to 512 KiB.
pub struct TapPort {
    device: Device,
    reader: Exclusive<Reader>,
    drops_before: u64,
    unsent: AtomicU64,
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
            unsent: AtomicU64::new(0),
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
        let mut taken = 0;
        for frame in &*frames {
            let virtio = frame.offload().to_virtio(LINEAR.min(frame.len()) as u16);
            let parts = [IoSlice::new(&virtio), IoSlice::new(frame)];
            match rustix::io::writev(&self.device.queues[queue], &parts) {
                Ok(_) => {}
                Err(Errno::AGAIN | Errno::INTR) => break,
                // The interface is down, or cannot take a frame like this one.
                Err(Errno::IO | Errno::INVAL | Errno::MSGSIZE | Errno::NOMEM | Errno::NOBUFS) => {
                    self.unsent.fetch_add(1, Relaxed);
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
            send: self.unsent.load(Relaxed),
        }
    }
}
