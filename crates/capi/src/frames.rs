//! A client that hands over frames.

use std::ffi::{c_int, c_void};

use ::fairwire_client::{Closed, FrameError, Frames};

use crate::client::{Sender, Session, Tally, fairwire_client, with};
use crate::pointer::{array, cradle};
use crate::status::Failure;

/// An Ethernet frame, without its checksum.
#[repr(C)]
pub struct fairwire_frame {
    /// Its first byte.
    pub data: *const c_void,
    /// From 14 to the client's `max_len`.
    pub len: usize,
}

#[inline]
fn parts(session: &mut Session) -> Result<(&mut Frames, &mut Tally), Failure> {
    match &mut session.sender {
        Sender::Frames(frames) => Ok((frames, &mut session.tally)),
        Sender::Grants(_) => Err(Failure::invalid(
            "this client asks for grants, and takes no frames",
        )),
    }
}

/// A full mailbox is no failure: it takes nothing.
#[cold]
fn nothing_taken(error: FrameError) -> Result<usize, Failure> {
    match error {
        FrameError::Full => Ok(0),
        FrameError::Closed => Err(Closed.into()),
        FrameError::Length(_) => Err(Failure::invalid(error)),
    }
}

/// Copies frames into the mailbox, in order, and returns how many it took: 0 if it is full. It
/// never waits. It stops at a frame that it cannot take, and fails only if that is the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_send(
    client: *mut fairwire_client,
    frames: *const fairwire_frame,
    count: usize,
) -> c_int {
    let body = |session: &mut Session| {
        let (sender, tally) = parts(session)?;
        // SAFETY: the crate's contract.
        for (index, frame) in unsafe { array(frames, count, "frames") }?
            .iter()
            .enumerate()
        {
            // SAFETY: the crate's contract.
            let bytes = unsafe { array(frame.data.cast::<u8>(), frame.len, "data") };
            let taken = bytes.and_then(|bytes| {
                (sender.send(bytes)).map_or_else(nothing_taken, |receipt| Ok(tally.count(receipt)))
            });
            match taken {
                Ok(1..) => {}
                _ if index > 0 => return Ok(index),
                _ => return taken,
            }
        }
        Ok(count)
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// Points `buffer` at the next frame's, to build it with no copy, and returns its size: 0 if the
/// mailbox is full. It is yours until the next call that sends, reconnects or closes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_buffer(
    client: *mut fairwire_client,
    buffer: *mut *mut c_void,
) -> c_int {
    let body = |session: &mut Session| {
        // SAFETY: the crate's contract.
        let start = unsafe { cradle(buffer, "buffer") }?;
        parts(session)?
            .0
            .buffer()
            .map_or_else(nothing_taken, |bytes| {
                *start = bytes.as_mut_ptr().cast();
                Ok(bytes.len())
            })
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// Hands over the first `len` bytes of that buffer. Returns 1, or 0 if the mailbox is full.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_send_buffer(
    client: *mut fairwire_client,
    len: usize,
) -> c_int {
    let body = |session: &mut Session| {
        let (sender, tally) = parts(session)?;
        (sender.send_buffer(len)).map_or_else(nothing_taken, |receipt| Ok(tally.count(receipt)))
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}
