//! The work that a frame leaves to the network card: the virtio-net header.

const NEEDS_CHECKSUM: u8 = 1;
const GSO_TCP4: u8 = 1;
const GSO_TCP6: u8 = 4;
const GSO_UDP: u8 = 5;
const GSO_ECN: u8 = 0x80;

/// A checksum that is still to be computed. Its field holds the pseudo-header's sum.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Checksum {
    /// Where the sum starts, from the start of the frame.
    pub start: u16,
    /// Where the result goes, from `start`.
    pub offset: u16,
}

/// How a merged frame is to be cut.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Segmentation {
    /// Into TCP segments over IPv4.
    Tcp4,
    /// Into TCP segments over IPv6.
    Tcp6,
    /// Into UDP datagrams.
    Udp,
}

/// The work still to be done on a frame. The default is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Offload {
    /// The checksum to finish.
    pub checksum: Option<Checksum>,
    /// How to cut the frame, if it stands for several.
    pub segmentation: Option<Segmentation>,
    /// The payload of each segment, in bytes.
    pub segment_size: u16,
    /// TCP's CWR flag is set, and belongs to the first segment alone.
    pub ecn: bool,
}

impl Offload {
    /// The length of `struct virtio_net_hdr`.
    pub const VIRTIO_LEN: usize = 10;

    /// Reads a virtio-net header in the host's byte order.
    #[inline]
    pub fn from_virtio(header: &[u8; Self::VIRTIO_LEN]) -> Self {
        let word = |at: usize| u16::from_ne_bytes([header[at], header[at + 1]]);
        Self {
            checksum: (header[0] & NEEDS_CHECKSUM != 0).then(|| Checksum {
                start: word(6),
                offset: word(8),
            }),
            segmentation: match header[1] & !GSO_ECN {
                GSO_TCP4 => Some(Segmentation::Tcp4),
                GSO_TCP6 => Some(Segmentation::Tcp6),
                GSO_UDP => Some(Segmentation::Udp),
                _ => None,
            },
            segment_size: word(4),
            ecn: header[1] & GSO_ECN != 0,
        }
    }

    /// Writes a virtio-net header in the host's byte order. The kernel keeps the frame's first
    /// `header_len` bytes in one piece.
    #[inline]
    pub fn to_virtio(&self, header_len: u16) -> [u8; Self::VIRTIO_LEN] {
        let mut header = [0; Self::VIRTIO_LEN];
        header[2..4].copy_from_slice(&header_len.to_ne_bytes());
        if let Some(checksum) = self.checksum {
            header[0] = NEEDS_CHECKSUM;
            header[6..8].copy_from_slice(&checksum.start.to_ne_bytes());
            header[8..10].copy_from_slice(&checksum.offset.to_ne_bytes());
        }
        if let Some(segmentation) = self.segmentation {
            let kind = match segmentation {
                Segmentation::Tcp4 => GSO_TCP4,
                Segmentation::Tcp6 => GSO_TCP6,
                Segmentation::Udp => GSO_UDP,
            };
            header[1] = if self.ecn { kind | GSO_ECN } else { kind };
            header[4..6].copy_from_slice(&self.segment_size.to_ne_bytes());
        }
        header
    }
}
