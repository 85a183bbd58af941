//! What `bpf/egress.c` tells of each frame, in the frame itself.

use fairwire_buffer::Frame;

/// The length of two addresses, and of `struct preamble`.
const PREAMBLE: usize = 12;
const TAG: usize = 4;

// `enum kind`.
const IN_PLACE: u8 = 1;
const AHEAD: u8 = 3;
const AHEAD_OF_TAG: u8 = 5;

pub(super) struct Note {
    pub mark: u32,
    /// The sending socket, if it may be held back.
    pub socket: Option<u32>,
}

impl Note {
    /// Leaves the frame as it was sent on the interface that has `address`. `None` if it has no
    /// note, because the host sent it on the TAP itself.
    #[inline]
    pub fn remove(frame: &mut Frame, address: [u8; 6]) -> Option<Self> {
        let [a, b, c, d, _, _, kind, may_flood, socket @ ..] = *frame.first_chunk::<PREAMBLE>()?;
        let socket = (may_flood != 0).then_some(u32::from_ne_bytes(socket));
        match kind {
            IN_PLACE => {
                frame[address.len()..PREAMBLE].copy_from_slice(&address);
                return Some(Self { mark: 0, socket });
            }
            AHEAD => {}
            AHEAD_OF_TAG => frame
                .get_mut(PREAMBLE..2 * PREAMBLE + TAG)?
                .rotate_left(TAG),
            _ => return None,
        }
        frame.trim_front(PREAMBLE);
        let mut offload = frame.offload();
        if let Some(checksum) = &mut offload.checksum {
            checksum.start = checksum.start.checked_sub(PREAMBLE as u16)?;
        }
        frame.set_offload(offload);
        let mark = u32::from_ne_bytes([a, b, c, d]);
        Some(Self { mark, socket })
    }
}
