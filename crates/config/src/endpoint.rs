//! What stands at one end of the link: an entry of `between`.

use std::fmt;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::str::FromStr;

use crate::source::is_unprintable;
use crate::spelling;

/// What fits in a Unix socket's address.
pub(crate) const LONGEST_PATH: usize = 107;
const LONGEST_DEVICE: usize = 1024;
const MEMIF_QUEUES: RangeInclusive<u32> = 1..=16;

/// One end of the link. It is displayed as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Endpoint {
    /// `eth0`: an interface that exists already.
    Interface(String),
    /// `udp:LOCAL,REMOTE`: a frame in each datagram.
    Udp {
        /// Where to receive.
        local: SocketAddr,
        /// Where to send, and the only source that is accepted.
        remote: SocketAddr,
    },
    /// `tap:NAME`: the far side of a TAP interface.
    Tap(String),
    /// `memif:PATH`, and then options: rings in shared memory.
    Memif(Memif),
    /// `dpdk:DEVICE`: a PCI address or a virtual device, with its arguments as DPDK spells them.
    Dpdk(String),
}

/// Where and how to meet a memif peer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Memif {
    /// The control socket. A leading `@` makes it abstract.
    pub path: PathBuf,
    /// Whether to connect instead of listening.
    pub is_client: bool,
    /// The number that both ends give the interface.
    pub id: u32,
    /// The most rings each way.
    pub queues: u16,
}

impl Endpoint {
    /// Whether both would open the same thing.
    pub(crate) fn collides_with(&self, other: &Self) -> bool {
        use Endpoint::{Dpdk, Interface, Memif, Tap, Udp};
        match (self, other) {
            (Interface(a) | Tap(a), Interface(b) | Tap(b)) => a == b,
            (Udp { local: a, .. }, Udp { local: b, .. }) => a == b,
            (Memif(a), Memif(b)) => {
                a.path == b.path && (a.id == b.id || !a.is_client || !b.is_client)
            }
            (Dpdk(a), Dpdk(b)) => a.split(',').next() == b.split(',').next(),
            _ => false,
        }
    }
}

impl FromStr for Endpoint {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        type Read = fn(&str) -> Result<Endpoint, String>;
        const KINDS: [(&str, Read); 4] = [
            ("udp", udp),
            ("tap", |name| interface(name).map(Endpoint::Tap)),
            ("memif", |text| memif(text).map(Endpoint::Memif)),
            ("dpdk", dpdk),
        ];
        // Linux allows no colon in an interface's name.
        match text.split_once(':') {
            Some((kind, rest)) => spelling::choose("kind of port", kind, &KINDS)?(rest.trim()),
            None => interface(text).map(Self::Interface),
        }
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interface(name) => f.write_str(name),
            Self::Udp { local, remote } => write!(f, "udp:{local},{remote}"),
            Self::Tap(name) => write!(f, "tap:{name}"),
            Self::Dpdk(device) => write!(f, "dpdk:{device}"),
            Self::Memif(memif) => {
                write!(f, "memif:{}", memif.path.display())?;
                if memif.is_client {
                    f.write_str(",role=client")?;
                }
                if memif.id != 0 {
                    write!(f, ",id={}", memif.id)?;
                }
                if memif.queues != 1 {
                    write!(f, ",queues={}", memif.queues)?;
                }
                Ok(())
            }
        }
    }
}

/// Reads the name of an interface.
pub(crate) fn interface(name: &str) -> Result<String, String> {
    let forbidden = |c: char| c == '/' || c == ':' || c.is_whitespace() || is_unprintable(c);
    if !(1..=15).contains(&name.len()) || name.contains(forbidden) {
        return Err(format!(
            "`{name}` cannot name an interface: that takes 1 to 15 bytes, with no space or slash"
        ));
    }
    Ok(name.to_owned())
}

fn udp(text: &str) -> Result<Endpoint, String> {
    let address = |text: &str| text.trim().parse::<SocketAddr>().ok();
    let (local, remote) = (text.split_once(','))
        .and_then(|(local, remote)| address(local).zip(address(remote)))
        .filter(|(local, remote)| local.port() != 0 && remote.port() != 0)
        .ok_or(
            "a UDP port takes its own address and then its peer's, \
             as in \"udp:10.0.0.1:5000,10.0.0.2:5000\"",
        )?;
    if local.is_ipv4() != remote.is_ipv4() {
        return Err("a UDP port's addresses must both be IPv4, or both IPv6".into());
    }
    if remote.ip().is_unspecified() || remote.ip().is_multicast() || remote == local {
        return Err(format!(
            "{remote} cannot be the peer: name one other socket"
        ));
    }
    Ok(Endpoint::Udp { local, remote })
}

fn memif(text: &str) -> Result<Memif, String> {
    type Set = fn(&mut Memif, &str) -> Result<(), String>;
    const ROLES: [(&str, bool); 2] = [("server", false), ("client", true)];
    const OPTIONS: [(&str, Set); 3] = [
        ("role", |memif, text| {
            spelling::choose("role", text, &ROLES).map(|role| memif.is_client = role)
        }),
        ("id", |memif, text| {
            number("id", text, 0..=u32::MAX).map(|id| memif.id = id)
        }),
        ("queues", |memif, text| {
            number("queues", text, MEMIF_QUEUES).map(|queues| memif.queues = queues as u16)
        }),
    ];
    let mut parts = text.split(',').map(str::trim);
    let path = parts.next().unwrap_or_default();
    if !(1..=LONGEST_PATH).contains(&path.len()) || path.contains(is_unprintable) {
        return Err(format!(
            "a memif port takes its socket's path, of up to {LONGEST_PATH} bytes, \
             as in \"memif:/run/wan.sock\""
        ));
    }
    let mut memif = Memif {
        path: path.into(),
        is_client: false,
        id: 0,
        queues: 1,
    };
    for option in parts {
        let (key, value) = option
            .split_once('=')
            .ok_or("a memif option is a key and a value, as in `role=client`")?;
        spelling::choose("memif option", key, &OPTIONS)?(&mut memif, value)?;
    }
    Ok(memif)
}

fn number(key: &str, text: &str, range: RangeInclusive<u32>) -> Result<u32, String> {
    (text.trim().parse().ok())
        .filter(|number| range.contains(number))
        .ok_or_else(|| format!("`{key}` must be from {} to {}", range.start(), range.end()))
}

fn dpdk(device: &str) -> Result<Endpoint, String> {
    if !(1..=LONGEST_DEVICE).contains(&device.len()) || device.contains(is_unprintable) {
        return Err("a DPDK port takes a device, \
                    as in \"dpdk:0000:03:00.0\" or \"dpdk:net_tap0,iface=wan0\""
            .into());
    }
    Ok(Endpoint::Dpdk(device.to_owned()))
}
