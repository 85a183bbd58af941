//! The messages that open a connection, for whoever writes a daemon or another library.
//!
//! 1. The client sends a [`Hello`], and the daemon [`Answer`]s with an offer and the memory's file.
//! 2. The client maps all of the memory, seals it with `F_SEAL_FUTURE_WRITE`, and sends one byte.
//! 3. The daemon answers with a welcome. Any later message, either way, is one byte that wakes.
//!
//! Either answer may be a refusal. The socket is a `SOCK_SEQPACKET`. The hello and the answers start
//! with the same 16 bytes, and text fills the rest. Numbers are little-endian. A welcome has `W` in
//! byte 4, and zeros after it.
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

/// What the daemon says.
#[derive(Debug)]
pub enum Answer {
    /// The client is to map and seal this memory.
    Offer(Offer),
    /// The client has its seat.
    Welcome,
    /// The connection ends here.
    Refusal(Refusal),
}

impl Answer {
    /// Sends it. It never blocks.
    pub fn send(&self, socket: BorrowedFd<'_>) -> io::Result<()> {
        let (message, file) = self.message();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let mut control = SendAncillaryBuffer::new(&mut space);
        if file.is_some() {
            control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
        }
        let (bytes, flags) = (message.encode(), SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
        net::sendmsg(socket, &[IoSlice::new(&bytes)], &mut control, flags)?;
        Ok(())
    }

    fn message(&self) -> (Message<'_>, Option<BorrowedFd<'_>>) {
        let plain = |kind, first, text| Message {
            kind,
            small: [first, 0, 0],
            large: [0; 2],
            text,
        };
        match self {
            Self::Offer(Offer { layout, file }) => {
                let shape = layout.shape;
                let offer = Message {
                    kind: b'O',
                    small: [
                        shape.mode() as u8,
                        layout.with_flows.into(),
                        layout.remote_fences.into(),
                    ],
                    large: [shape.capacity() as u32, shape.max_len()],
                    text: "",
                };
                (offer, Some(file.as_fd()))
            }
            Self::Welcome => (plain(b'W', 0, ""), None),
            Self::Refusal(no) => (plain(b'R', no.reason as u8, &no.message), None),
        }
    }
}

/// Waits for the daemon's answer. `None` if it cannot be understood.
pub fn await_answer(socket: BorrowedFd<'_>) -> io::Result<Option<Answer>> {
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

fn read_answer(bytes: &[u8], file: Option<OwnedFd>) -> Option<Answer> {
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
            let file = file?.into();
            Some(Answer::Offer(Offer { layout, file }))
        }
        b'W' => Some(Answer::Welcome),
        b'R' => Some(Answer::Refusal(
            REASONS.get(usize::from(first))?.because(message.text),
        )),
        _ => None,
    }
}
