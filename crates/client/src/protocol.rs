//! The two messages that open a connection, for whoever writes a daemon or another library.
//!
//! The socket is a `SOCK_SEQPACKET`. Each message starts with the same 16 bytes, and text fills the
//! rest. Numbers are little-endian.
//!
//! | bytes | the client's [`Hello`] | the daemon's offer | the daemon's refusal |
//! |---|---|---|---|
//! | 0 to 3 | `fwc1` | `fwc1` | `fwc1` |
//! | 4 | `H` | `O` | `R` |
//! | 5 | 0 for frames, 1 for grants | the same | the [`Reason`] |
//! | 6 | 0 for down, 1 for up | whether requests carry flows | |
//! | 7 | | whether the daemon runs the client's fences | |
//! | 8 to 11 | the mailbox's capacity | the same, rounded | |
//! | 12 to 15 | the longest packet, or 0 for the default | the longest packet | |
//! | text | the class | | the message |
//!
//! The memory's file comes with the offer. Any later message, either way, is one byte that wakes.

use std::io::{self, IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

pub use fairwire_arbiter::guest::{Mode, Offer};

use fairwire_arbiter::guest::{Layout, Shape};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, SocketFlags, SocketType};

use crate::{Direction, Reason, Refusal};

/// The longest message.
pub const MAX_MESSAGE: usize = 4096;

const MAGIC: [u8; 4] = *b"fwc1";
const HEAD: usize = 16;
const MODES: [Mode; 2] = [Mode::Frames, Mode::Grants];
const DIRECTIONS: [Direction; 2] = [Direction::Down, Direction::Up];
const REASONS: [Reason; 3] = [Reason::Invalid, Reason::Forbidden, Reason::Limit];

/// A socket of the right kind, not yet bound or connected.
pub fn socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    Ok(net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        flags,
        None,
    )?)
}

struct Message<'a> {
    kind: u8,
    small: [u8; 3],
    large: [u32; 2],
    text: &'a str,
}

impl<'a> Message<'a> {
    fn encode(&self) -> Vec<u8> {
        let [first, second] = self.large.map(u32::to_le_bytes);
        let text = &self.text[..self.text.floor_char_boundary(MAX_MESSAGE - HEAD)];
        [
            &MAGIC[..],
            &[self.kind],
            &self.small,
            &first,
            &second,
            text.as_bytes(),
        ]
        .concat()
    }

    fn decode(bytes: &'a [u8]) -> Option<Self> {
        let (&[kind, small @ ..], rest) = bytes.strip_prefix(&MAGIC)?.split_first_chunk::<4>()?;
        let (&first, rest) = rest.split_first_chunk()?;
        let (&second, text) = rest.split_first_chunk()?;
        Some(Self {
            kind,
            small,
            large: [first, second].map(u32::from_le_bytes),
            text: str::from_utf8(text).ok()?,
        })
    }
}

/// What a client asks for.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub struct Hello<'a> {
    /// Who sends.
    pub mode: Mode,
    /// Which way.
    pub direction: Direction,
    /// How many packets the mailbox is to hold.
    pub capacity: u32,
    /// The longest packet, unless that is left to the daemon.
    pub max_len: Option<u32>,
    /// The name of the class.
    pub class: &'a str,
}

impl<'a> Hello<'a> {
    /// The longest name of a class.
    pub const MAX_CLASS: usize = MAX_MESSAGE - HEAD;

    /// The message.
    pub fn encode(&self) -> Vec<u8> {
        let message = Message {
            kind: b'H',
            small: [self.mode as u8, self.direction as u8, 0],
            large: [self.capacity, self.max_len.unwrap_or(0)],
            text: self.class,
        };
        message.encode()
    }

    /// Reads a message, which may be anything.
    pub fn decode(bytes: &'a [u8]) -> Option<Self> {
        let message = Message::decode(bytes).filter(|message| message.kind == b'H')?;
        let ([mode, direction, _], [capacity, max_len]) = (message.small, message.large);
        Some(Self {
            mode: *MODES.get(usize::from(mode))?,
            direction: *DIRECTIONS.get(usize::from(direction))?,
            capacity,
            max_len: Some(max_len).filter(|&len| len > 0),
            class: message.text,
        })
    }
}

/// Sends the daemon's answer. It never blocks.
pub fn answer(socket: BorrowedFd<'_>, answer: Result<&Offer, &Refusal>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let files = answer.ok().map(|offer| offer.file.as_fd());
    let mut control = SendAncillaryBuffer::new(&mut space);
    let message = match answer {
        Ok(&Offer { layout, .. }) => {
            control.push(SendAncillaryMessage::ScmRights(files.as_slice()));
            let shape = layout.shape;
            Message {
                kind: b'O',
                small: [
                    shape.mode() as u8,
                    layout.with_flows.into(),
                    layout.remote_fences.into(),
                ],
                large: [shape.capacity() as u32, shape.max_len()],
                text: "",
            }
        }
        Err(refusal) => Message {
            kind: b'R',
            small: [refusal.reason as u8, 0, 0],
            large: [0; 2],
            text: &refusal.message,
        },
    };
    let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
    net::sendmsg(
        socket,
        &[IoSlice::new(&message.encode())],
        &mut control,
        flags,
    )?;
    Ok(())
}

/// Waits for the daemon's answer. `None` if it cannot be understood.
pub fn await_answer(socket: BorrowedFd<'_>) -> io::Result<Option<Result<Offer, Refusal>>> {
    let mut bytes = [0; MAX_MESSAGE];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received = loop {
        let buffers = &mut [IoSliceMut::new(&mut bytes)];
        match net::recvmsg(socket, buffers, &mut control, RecvFlags::CMSG_CLOEXEC) {
            // A daemon that refuses a user reads no hello. The reset comes once, before its answer.
            Err(Errno::INTR | Errno::CONNRESET) => {}
            Err(Errno::AGAIN) => return Err(io::ErrorKind::TimedOut.into()),
            received => break received?,
        }
    };
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    match received.bytes {
        0 => Err(io::ErrorKind::ConnectionAborted.into()),
        // The kernel had no room in this process for the file.
        _ if received.flags.contains(net::ReturnFlags::CTRUNC) => Err(Errno::MFILE.into()),
        len => Ok(read_answer(&bytes[..len], file)),
    }
}

fn read_answer(bytes: &[u8], file: Option<OwnedFd>) -> Option<Result<Offer, Refusal>> {
    let message = Message::decode(bytes)?;
    let ([first, with_flows, remote_fences], [capacity, max_len]) = (message.small, message.large);
    match message.kind {
        b'O' => {
            let mode = *MODES.get(usize::from(first))?;
            let layout = Layout {
                shape: Shape::new(mode, capacity as usize, max_len).ok()?,
                with_flows: with_flows != 0 && mode == Mode::Grants,
                remote_fences: remote_fences != 0,
            };
            Some(Ok(Offer {
                layout,
                file: file?,
            }))
        }
        b'R' => Some(Err(REASONS.get(usize::from(first))?.because(message.text))),
        _ => None,
    }
}
