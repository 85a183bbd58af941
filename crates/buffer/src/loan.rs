//! Loans: frames whose bytes stay in memory that is not the pool's, such as DPDK's.
//!
//! Freeing a frame calls no lender, so it costs no more than for any other. The loan stays in the
//! free descriptor, and is handed back when that is next borrowed into. So a lender never has more
//! than [`LOANS`](crate::LOANS) buffers out with one pool.
#![allow(unsafe_code)]

use std::mem;
use std::ptr::{self, NonNull};

use crate::layout::LOANED;
use crate::{Cache, Frame};

impl Cache {
    /// A frame of the `len` bytes that lie `start` bytes after `loan`, and any earlier loan whose
    /// frame has been freed. `None` if the pool has all the loans that it can hold.
    ///
    /// # Safety
    ///
    /// The bytes are initialised, and are the pool's alone until `loan` comes back from here or is
    /// [settled](Self::settle). A process has one lender: it takes every loan for its own.
    #[inline]
    pub unsafe fn borrow(
        &mut self,
        loan: NonNull<u8>,
        start: u32,
        len: u32,
    ) -> Option<(Frame, Option<NonNull<u8>>)> {
        let mut frame = self.take(LOANED, len as usize)?;
        let descriptor = frame.descriptor_mut();
        descriptor.start = start;
        let earlier = mem::replace(&mut descriptor.data, loan.as_ptr());
        Some((frame, NonNull::new(earlier)))
    }

    /// Frees a frame whose [loan](Frame::loan), if it has one, the lender has taken back.
    #[inline]
    pub fn settle(&mut self, mut frame: Frame) {
        if frame.loan().is_some() {
            frame.descriptor_mut().data = ptr::null_mut();
        }
        self.free(frame);
    }
}

impl Frame {
    /// The address under which the frame's bytes were lent, if they were.
    #[inline]
    pub fn loan(&self) -> Option<NonNull<u8>> {
        let descriptor = self.descriptor();
        NonNull::new(descriptor.data).filter(|_| usize::from(descriptor.shelf) == LOANED)
    }
}
