//! The messages of memif 2.0's control socket. Numbers are packed, in the host's byte order.

pub(super) const LEN: usize = 128;
pub(super) const VERSION: u16 = 0x0200;

const NAME: &[u8; 32] = b"fairwire\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0";
const REASON: usize = 96;
const TO_SERVER: u16 = 1;
const ETHERNET: u8 = 0;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Message {
    Ack,
    Hello(Hello),
    Init {
        version: u16,
        id: u32,
        is_ethernet: bool,
    },
    /// Comes with the memory's descriptor.
    AddRegion {
        index: u16,
        size: u64,
    },
    /// Comes with an eventfd, by which the sender wakes the receiver.
    AddRing(Place),
    Connect,
    Connected,
    Disconnect(String),
}

/// What a server accepts. Regions and rings are given by their highest index.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Hello {
    pub versions: [u16; 2],
    pub last_region: u16,
    pub last_ring_to_client: u16,
    pub last_ring_to_server: u16,
    pub log2_slots: u8,
}

/// Which ring is where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Place {
    pub to_server: bool,
    pub index: u16,
    pub region: u16,
    pub offset: u32,
    pub log2_slots: u8,
}

impl Message {
    pub fn encode(&self) -> [u8; LEN] {
        let (mut bytes, mut at) = ([0; LEN], 2);
        let mut put = |field: &[u8]| {
            bytes[at..][..field.len()].copy_from_slice(field);
            at += field.len();
        };
        let kind: u16 = match self {
            Self::Ack => 1,
            Self::Hello(hello) => {
                put(NAME);
                let rings = [hello.last_ring_to_client, hello.last_ring_to_server];
                let numbers = hello.versions.into_iter().chain([hello.last_region]);
                numbers.chain(rings).for_each(|it| put(&it.to_ne_bytes()));
                put(&[hello.log2_slots]);
                2
            }
            Self::Init {
                version,
                id,
                is_ethernet,
            } => {
                put(&version.to_ne_bytes());
                put(&id.to_ne_bytes());
                put(&[ETHERNET + u8::from(!is_ethernet)]);
                // No secret.
                put(&[0; 24]);
                put(NAME);
                3
            }
            Self::AddRegion { index, size } => {
                put(&index.to_ne_bytes());
                put(&size.to_ne_bytes());
                4
            }
            Self::AddRing(place) => {
                let flags = if place.to_server { TO_SERVER } else { 0 };
                for number in [flags, place.index, place.region] {
                    put(&number.to_ne_bytes());
                }
                put(&place.offset.to_ne_bytes());
                put(&[place.log2_slots]);
                5
            }
            Self::Connect => {
                put(NAME);
                6
            }
            Self::Connected => {
                put(NAME);
                7
            }
            Self::Disconnect(reason) => {
                put(&0u32.to_ne_bytes());
                put(&reason.as_bytes()[..reason.len().min(REASON - 1)]);
                8
            }
        };
        bytes[..2].copy_from_slice(&kind.to_ne_bytes());
        bytes
    }

    /// `None` for a message of an unknown kind, or a ring with private headers.
    pub fn decode(bytes: &[u8; LEN]) -> Option<Self> {
        fn field<const N: usize>(bytes: &[u8; LEN], at: usize) -> [u8; N] {
            std::array::from_fn(|index| bytes[at + index])
        }
        let short = |at| u16::from_ne_bytes(field(bytes, at));
        let long = |at| u32::from_ne_bytes(field(bytes, at));
        Some(match short(0) {
            1 => Self::Ack,
            2 => Self::Hello(Hello {
                versions: [short(34), short(36)],
                last_region: short(38),
                last_ring_to_client: short(40),
                last_ring_to_server: short(42),
                log2_slots: bytes[44],
            }),
            3 => Self::Init {
                version: short(2),
                id: long(4),
                is_ethernet: bytes[8] == ETHERNET,
            },
            4 => Self::AddRegion {
                index: short(2),
                size: u64::from_ne_bytes(field(bytes, 4)),
            },
            5 if short(13) == 0 => Self::AddRing(Place {
                to_server: short(2) & TO_SERVER != 0,
                index: short(4),
                region: short(6),
                offset: long(8),
                log2_slots: bytes[12],
            }),
            6 => Self::Connect,
            7 => Self::Connected,
            8 => {
                let reason = bytes[6..][..REASON].split(|&byte| byte == 0).next()?;
                Self::Disconnect(String::from_utf8_lossy(reason).into_owned())
            }
            _ => return None,
        })
    }
}
