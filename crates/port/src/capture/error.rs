//! What can be wrong with a capture, and where.

use std::{io, iter};

use super::MAX_PACKET;

/// A capture that cannot be read any further.
#[derive(Debug, thiserror::Error)]
#[error("{}{fault}", self.place())]
pub struct Error {
    /// The packet being read, counted from 1 as Wireshark does; 0 in the file's header.
    pub packet: u64,
    /// Where its record starts in the file.
    pub offset: u64,
    /// What is wrong.
    pub fault: Fault,
}

impl Error {
    fn place(&self) -> String {
        match self.packet {
            0 => String::new(),
            packet => format!("packet {packet}, at byte {}: ", self.offset),
        }
    }
}

/// The cause of an [`Error`].
#[derive(Debug, thiserror::Error)]
pub enum Fault {
    /// The system could not read the file.
    #[error("{0}")]
    Io(io::Error),
    /// There is not a byte in the file.
    #[error("the file is empty")]
    Empty,
    /// The file has neither format's magic number.
    #[error("this is neither a pcap nor a pcapng file")]
    Format,
    /// The file is compressed, by the named program.
    #[error("the file is compressed with {0}; unpack it, or pipe it through `{0} -dc`")]
    Compressed(&'static str),
    /// A record runs past the end of the file.
    #[error(
        "the file is cut short, or a length in it is damaged or past the limit; `editcap IN OUT` saves the packets before this point"
    )]
    CutShort,
    /// A record contradicts itself or the format.
    #[error("the file is damaged: {0}")]
    Damaged(String),
    /// A packet has a link type that [`LinkType`](super::LinkType) lacks.
    #[error(
        "link type {0} is not supported; Ethernet, raw IP, BSD loopback and Linux cooked captures are"
    )]
    LinkType(u16),
    /// A packet is longer than [`MAX_PACKET`].
    #[error("a length of {0} bytes is more than the limit of {MAX_PACKET}")]
    TooLong(u32),
    /// A pcapng section describes more interfaces than any machine has.
    #[error("the descriptions of its interfaces pass the limit of 4 MiB")]
    Interfaces,
    /// A timestamp that a pcap file could not hold.
    #[error("the timestamp is outside the years 1970 to 2106")]
    Time,
}

impl Fault {
    /// Sorts an error of the parser by the chain of its causes.
    pub(super) fn of(error: &(dyn std::error::Error + 'static)) -> Self {
        let root = iter::successors(Some(error), |error| error.source())
            .last()
            .unwrap_or(error);
        match root.downcast_ref::<io::Error>() {
            Some(error) if error.kind() == io::ErrorKind::UnexpectedEof => Self::CutShort,
            Some(error) => Self::Io(io::Error::new(error.kind(), error.to_string())),
            None => Self::Damaged(root.to_string()),
        }
    }
}
