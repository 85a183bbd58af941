//! The applications that inspection can tell apart, and rules can ask for.

use std::fmt;

/// What a flow carries, by its content.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum App {
    /// BitTorrent's peer protocol over TCP or uTP, its DHT, and UDP trackers.
    BitTorrent,
    /// DNS over UDP or TCP, with multicast DNS and LLMNR.
    Dns,
    /// TLS over datagrams.
    Dtls,
    /// HTTP/1.0 and HTTP/1.1 in the clear.
    Http,
    /// The Network Time Protocol.
    Ntp,
    /// QUIC, and so HTTP/3.
    Quic,
    /// Real-time media, encrypted or not.
    Rtp,
    /// The Session Initiation Protocol.
    Sip,
    /// Secure Shell.
    Ssh,
    /// STUN and TURN.
    Stun,
    /// TLS over TCP, and so HTTPS.
    Tls,
    /// The WireGuard tunnel.
    WireGuard,
}

impl App {
    /// Every application, each at the index of its own number.
    pub const ALL: [Self; 12] = [
        Self::BitTorrent,
        Self::Dns,
        Self::Dtls,
        Self::Http,
        Self::Ntp,
        Self::Quic,
        Self::Rtp,
        Self::Sip,
        Self::Ssh,
        Self::Stun,
        Self::Tls,
        Self::WireGuard,
    ];

    /// Its name in rules and reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::BitTorrent => "bittorrent",
            Self::Dns => "dns",
            Self::Dtls => "dtls",
            Self::Http => "http",
            Self::Ntp => "ntp",
            Self::Quic => "quic",
            Self::Rtp => "rtp",
            Self::Sip => "sip",
            Self::Ssh => "ssh",
            Self::Stun => "stun",
            Self::Tls => "tls",
            Self::WireGuard => "wireguard",
        }
    }
}

impl fmt::Display for App {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(self.name())
    }
}
