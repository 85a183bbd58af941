//! Writing a nanosecond pcap file.

use std::io::{self, BufWriter, Write};

use pcap_file::Endianness;
use pcap_file::pcap::{PcapHeader, PcapTsResolution};

use super::record::{ETHERNET_HEADER, NANOS_PER_SECOND};
use super::{LinkHeader, LinkType};

/// The snap length that tcpdump and Wireshark give a file whose packets are whole.
const SNAP_LEN: u32 = 256 << 10;
const BUFFER: usize = 256 << 10;

/// Writes Ethernet frames to a pcap stream with nanosecond timestamps.
pub struct Writer<W: Write> {
    output: BufWriter<W>,
    link: LinkType,
}

impl<W: Write> Writer<W> {
    /// Starts a file. Ethernet suits any frames; another `link` must be the one that all of them
    /// were captured in (see [`sole_link_type`](super::sole_link_type)).
    pub fn new(output: W, link: LinkType) -> io::Result<Self> {
        let mut output = BufWriter::with_capacity(BUFFER, output);
        let header = PcapHeader {
            snaplen: SNAP_LEN,
            datalink: (link as u32).into(),
            ts_resolution: PcapTsResolution::NanoSecond,
            endianness: Endianness::Little,
            ..PcapHeader::default()
        };
        header.write_to(&mut output).map_err(io::Error::other)?;
        Ok(Self { output, link })
    }

    /// Adds the captured bytes of an Ethernet `frame` whose whole length is `len`, at `time`
    /// nanoseconds since 1970. In a file of another link type, `original` replaces its header.
    pub fn write(
        &mut self,
        time: u64,
        original: &LinkHeader,
        frame: &[u8],
        len: u32,
    ) -> io::Result<()> {
        let seconds = u32::try_from(time / NANOS_PER_SECOND)
            .map_err(|_| io::Error::other("a pcap file cannot hold a time after the year 2106"))?;
        let (header, replaced) = match self.link {
            LinkType::Ethernet => (&[][..], 0),
            _ => (original.bytes(), ETHERNET_HEADER.min(frame.len())),
        };
        let lost = len.saturating_sub(frame.len() as u32);
        let rest = &frame[replaced..];
        let captured = header.len() + rest.len();
        let fields = [
            seconds,
            (time % NANOS_PER_SECOND) as u32,
            captured as u32,
            captured as u32 + lost,
        ];
        let fields = fields.map(u32::to_le_bytes);
        self.output.write_all(fields.as_flattened())?;
        self.output.write_all(header)?;
        self.output.write_all(rest)
    }

    /// Writes what is still buffered.
    pub fn finish(mut self) -> io::Result<()> {
        self.output.flush()
    }
}
