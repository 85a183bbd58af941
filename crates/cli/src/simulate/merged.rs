//! Recognising the frames of a capture that offload had merged from several TCP segments.
//!
//! A capture doesn't keep the kernel's word on that, and a long frame may be a real jumbo frame.
//! Its connection's handshake tells them apart.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use fairwire_buffer::{Frame, Offload, Segmentation};
use fairwire_packet::{Framing, Segments, Summary, protocol};

const USUAL_MTU: usize = 1500;
/// No Ethernet equipment in common use carries a longer IP packet.
const JUMBO_MTU: usize = 9216;
const IPV6_HEADER: usize = 40;
const TCP_HEADER: usize = 20;
/// No segment is taken to carry less, whatever a handshake claims.
const LEAST_SEGMENT: usize = 48;
/// Handshakes are remembered in this many places, where a newer one displaces an older.
const CONNECTIONS: usize = 1 << 18;

pub struct Merged {
    /// The user's word, which comes before any handshake's.
    mtu: Option<usize>,
    /// Part of each connection's hash, and the smaller of its ends' maximum segment sizes.
    handshakes: Vec<(u32, u16)>,
    /// How many frames were merged ones.
    pub count: u64,
}

impl Merged {
    pub fn new(mtu: Option<u16>) -> Self {
        Self {
            mtu: mtu.map(usize::from),
            handshakes: vec![(0, 0); CONNECTIONS],
            count: 0,
        }
    }

    /// If `frame` is a merged one, says so in its offload, and returns its segments.
    #[inline]
    pub fn recognise(&mut self, frame: &mut Frame) -> Option<Segments> {
        const SYN: u8 = 0x02;
        let summary = Summary::parse(frame, Framing::Ethernet);
        if summary.protocol() != Some(protocol::TCP) {
            return None;
        }
        let (network, transport) = (summary.network_offset()?, summary.transport_offset()?);
        let header_len = usize::from(frame.get(transport + 12)? >> 4) * 4;
        let options = frame.get(transport + TCP_HEADER..transport + header_len)?;
        if frame[transport + 13] & SYN != 0 {
            self.remember(&summary, maximum_segment_size(options)?);
            return None;
        }
        let packet_len = frame.len() - network;
        if packet_len <= self.mtu.unwrap_or(USUAL_MTU) {
            return None;
        }

        // A trailer, such as a checksum that the file doesn't declare, shows a frame off the wire.
        let is_ipv4 = summary.src()?.is_ipv4();
        let (field, uncounted) = if is_ipv4 { (2, 0) } else { (4, IPV6_HEADER) };
        let stated = u16::from_be_bytes(*frame[network + field..].first_chunk()?);
        if stated != 0 && usize::from(stated) + uncounted < packet_len {
            return None;
        }

        let by_mtu = |mtu: usize| mtu.saturating_sub(transport - network + header_len);
        let size = match (self.mtu, self.recall(&summary)) {
            (Some(mtu), _) => by_mtu(mtu),
            (None, Some(mss)) => usize::from(mss).saturating_sub(options.len()),
            (None, None) if packet_len > JUMBO_MTU => by_mtu(USUAL_MTU),
            (None, None) => return None,
        };
        let segment_size = size.max(LEAST_SEGMENT) as u16;
        let segments =
            Segments::new(frame, &summary, segment_size).filter(|all| all.count() > 1)?;
        frame.set_offload(Offload {
            segmentation: Some(match is_ipv4 {
                true => Segmentation::Tcp4,
                false => Segmentation::Tcp6,
            }),
            segment_size,
            ..Offload::default()
        });
        self.count += 1;
        Some(segments)
    }

    fn remember(&mut self, summary: &Summary, mss: u16) {
        let mss = self.recall(summary).map_or(mss, |other| other.min(mss));
        let (place, tag) = connection(summary);
        self.handshakes[place] = (tag, mss);
    }

    fn recall(&self, summary: &Summary) -> Option<u16> {
        let (place, tag) = connection(summary);
        let (found, mss) = self.handshakes[place];
        (found == tag).then_some(mss)
    }
}

/// A place and a tag that is never zero, the same in both directions and on every run.
fn connection(summary: &Summary) -> (usize, u32) {
    let (src, dst) = summary.ports().unwrap_or_default();
    let mut ends = [(summary.src(), src), (summary.dst(), dst)];
    ends.sort_unstable();
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(ends);
    (hash as usize % CONNECTIONS, (hash >> 32) as u32 | 1)
}

fn maximum_segment_size(mut options: &[u8]) -> Option<u16> {
    loop {
        options = match *options {
            [2, 4, high, low, ..] => return Some(u16::from_be_bytes([high, low])),
            [1, ref rest @ ..] => rest,
            [2..=255, len @ 2..=255, ..] => options.get(len.into()..)?,
            _ => return None,
        };
    }
}
