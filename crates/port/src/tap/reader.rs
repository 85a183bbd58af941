//! Reading frames whose length is not known beforehand.

use std::io::{self, IoSliceMut};
use std::os::fd::OwnedFd;

use fairwire_buffer::{Cache, Frame, MAX_FRAME, Offload};
use rustix::io::Errno;

/// Most merged frames nearly fill this.
const SPARE: usize = 64 << 10;

/// A TAP has no ring and reads one frame to a call. A frame goes straight into a buffer that suits
/// a merged one, and is copied out of that only if it belongs in another size.
pub(crate) struct Reader {
    spare: Option<Frame>,
    overflow: Box<[u8]>,
    /// Frames that the pool had no room for.
    pub lost: u64,
}

impl Reader {
    pub fn new() -> Self {
        Self {
            spare: None,
            overflow: vec![0; MAX_FRAME].into(),
            lost: 0,
        }
    }

    /// The next frame. `None` if the queue is empty.
    #[inline]
    pub fn read(&mut self, queue: &OwnedFd, cache: &mut Cache) -> io::Result<Option<Frame>> {
        loop {
            self.spare = self.spare.take().or_else(|| cache.alloc(SPARE));
            let spare = self.spare.as_deref_mut().unwrap_or_default();
            let mut virtio = [0; Offload::VIRTIO_LEN];
            let parts = [&mut virtio[..], spare, &mut self.overflow];
            let len = match rustix::io::readv(queue, &mut parts.map(IoSliceMut::new)) {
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
            frame.set_offload(Offload::from_virtio(&virtio));
            return Ok(Some(frame));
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
        rest.copy_from_slice(&self.overflow[..rest.len()]);
        Some(frame)
    }
}
