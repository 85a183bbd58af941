//! Reading frames whose length is not known beforehand.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;

use fairwire_buffer::{Cache, Frame, MAX_FRAME, Offload};
use rustix::io::Errno;

/// Most merged frames nearly fill this.
const SPARE: usize = 64 << 10;

/// After this many short frames in a row, the next is taken to be short too.
const SHORT_RUN: u32 = 64;

/// Reads a frame to a call, which costs the kernel less than a batch of them by io_uring or AIO.
///
/// While merged frames come, each frame goes straight into a buffer that suits one, and is copied
/// out of that only if it belongs in another size. Otherwise a plain `read` is cheaper.
pub(crate) struct Reader {
    spare: Option<Frame>,
    short_run: u32,
    /// The virtio header, and what the spare buffer has no room for.
    rest: Box<[u8]>,
    /// Frames that the pool had no room for.
    pub lost: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            spare: None,
            short_run: 0,
            rest: vec![0; Offload::VIRTIO_LEN + MAX_FRAME].into(),
            lost: 0,
        }
    }

    /// The next frame. `None` if the queue is empty.
    #[inline]
    pub fn read(&mut self, queue: &OwnedFd, cache: &mut Cache) -> io::Result<Option<Frame>> {
        loop {
            let read = match &mut self.spare {
                Some(spare) => {
                    let (virtio, overflow) = self.rest.split_at_mut(Offload::VIRTIO_LEN);
                    rustix::io::readv(queue, &mut [virtio, spare, overflow].map(IoSliceMut::new))
                }
                None => rustix::io::read(queue, &mut self.rest[..]),
            };
            let len = match read {
                Ok(len) => len.saturating_sub(Offload::VIRTIO_LEN),
                Err(Errno::AGAIN) => return Ok(None),
                // The frame was merged in a way that the header cannot describe.
                Err(Errno::INVAL) => 0,
                Err(Errno::BADFD) => return Err(io::Error::other("its TAP was removed")),
                Err(error) => return Err(error.into()),
            };
            let Some(mut frame) = (len > 0).then(|| self.take(len, cache)).flatten() else {
                self.lost += 1;
                continue;
            };
            let virtio = self.rest.first_chunk();
            frame.set_offload(virtio.map(Offload::from_virtio).unwrap_or_default());
            self.expect_after(len, cache);
            return Ok(Some(frame));
        }
    }

    #[inline]
    fn expect_after(&mut self, len: usize, cache: &mut Cache) {
        if len > SPARE / 2 {
            self.spare = self.spare.take().or_else(|| cache.alloc(SPARE));
            self.short_run = 0;
        } else if self.spare.is_some() {
            self.short_run += 1;
            if let Some(spare) = self.spare.take_if(|_| self.short_run == SHORT_RUN) {
                cache.free(spare);
            }
        }
    }

    /// The `len` bytes just read, in a buffer of the size that the pool counts on for them.
    #[inline]
    fn take(&mut self, len: usize, cache: &mut Cache) -> Option<Frame> {
        if let Some(mut frame) = (self.spare).take_if(|_| (SPARE / 2 + 1..=SPARE).contains(&len)) {
            frame.truncate(len);
            return Some(frame);
        }
        let spare = self.spare.as_deref().unwrap_or_default();
        let mut frame = cache.alloc(len)?;
        let (start, rest) = frame.split_at_mut(len.min(spare.len()));
        start.copy_from_slice(&spare[..start.len()]);
        rest.copy_from_slice(&self.rest[Offload::VIRTIO_LEN..][..rest.len()]);
        Some(frame)
    }
}
