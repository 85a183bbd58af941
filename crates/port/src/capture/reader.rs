//! Reading a capture of either format from start to end.

use std::io::{Chain, Cursor, Read};
use std::ops::ControlFlow;

use pcap_file::pcap::{PcapReader, PcapTsResolution};
use pcap_file::pcapng::PcapNgReader;

use super::record::{Framing, NANOS_PER_SECOND};
use super::{Error, Fault, LinkType, Record, pcapng};

/// Holds any one packet, and stays in the processor's cache.
const PCAP_BUFFER: usize = 1 << 20;
/// Blocks of names or keys can be far longer than any packet. Wireshark and libpcap stop here too.
const PCAPNG_BUFFER: usize = 16 << 20;
/// The most that one system call reads, so that the bytes are still in the cache when parsed.
const READ: usize = 256 << 10;

/// A pcap or pcapng stream, told apart by content, in either byte order.
pub struct Reader<R: Read>(Format<R>);

enum Format<R: Read> {
    Pcap(PcapReader<Input<R>>),
    PcapNg(PcapNgReader<Input<R>>),
}

/// The stream, with its magic number put back.
struct Input<R>(Chain<Cursor<Vec<u8>>, R>);

impl<R: Read> Read for Input<R> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = buffer.len().min(READ);
        self.0.read(&mut buffer[..len])
    }
}

impl<R: Read> Reader<R> {
    /// Reads the file's header. `input` needs no buffer of its own, and may be a pipe.
    pub fn new(input: R) -> Result<Self, Error> {
        Format::detect(input).map(Self).map_err(|fault| Error {
            packet: 0,
            offset: 0,
            fault,
        })
    }

    /// Gives every packet to `visit`, in the file's order, until it breaks.
    pub fn for_each<B>(
        self,
        visit: impl FnMut(Record<'_>) -> ControlFlow<B>,
    ) -> Result<ControlFlow<B>, Error> {
        match self.0 {
            Format::Pcap(reader) => for_each_in_pcap(reader, visit),
            Format::PcapNg(reader) => pcapng::for_each(reader, visit),
        }
    }
}

impl<R: Read> Format<R> {
    fn detect(mut input: R) -> Result<Self, Fault> {
        let mut magic = Vec::new();
        let read = input.by_ref().take(4).read_to_end(&mut magic);
        read.map_err(Fault::Io)?;
        let input = Input(Cursor::new(magic.clone()).chain(input));
        match magic[..] {
            [] => Err(Fault::Empty),
            [0x0a, 0x0d, 0x0d, 0x0a] => PcapNgReader::with_capacity(input, PCAPNG_BUFFER)
                .map(Self::PcapNg)
                .map_err(|error| Fault::of(&error)),
            [0xa1, 0xb2, _, _] | [_, _, 0xb2, 0xa1] => {
                PcapReader::with_capacity(input, PCAP_BUFFER)
                    .map(Self::Pcap)
                    .map_err(|error| Fault::of(&error))
            }
            [0x1f, 0x8b, ..] => Err(Fault::Compressed("gzip")),
            [0x28, 0xb5, 0x2f, 0xfd] => Err(Fault::Compressed("zstd")),
            [0xfd, b'7', b'z', b'X'] => Err(Fault::Compressed("xz")),
            _ => Err(Fault::Format),
        }
    }
}

/// The link type that every packet of the capture has, or Ethernet if they differ or there are
/// none. It reads no further than it must.
pub fn sole_link_type(input: impl Read) -> Result<LinkType, Error> {
    let reader = Reader::new(input)?;
    let may_mix = matches!(reader.0, Format::PcapNg(_));
    let mut sole = None;
    let _ = reader.for_each(|record| {
        if *sole.get_or_insert(record.link) != record.link {
            sole = Some(LinkType::Ethernet);
        }
        if may_mix && sole != Some(LinkType::Ethernet) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    })?;
    Ok(sole.unwrap_or(LinkType::Ethernet))
}

fn for_each_in_pcap<B>(
    mut reader: PcapReader<impl Read>,
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<B>,
) -> Result<ControlFlow<B>, Error> {
    const FILE_HEADER: u64 = 24;
    const RECORD_HEADER: u64 = 16;
    const HAS_CHECKSUM: u32 = 1 << 26;

    let header = reader.header();
    let tick = match header.ts_resolution {
        PcapTsResolution::MicroSecond => 1000,
        PcapTsResolution::NanoSecond => 1,
    };
    // The top four bits of the link type count the checksum's 16-bit words.
    let link = u32::from(header.datalink);
    let framing = Framing {
        link: link as u16,
        checksum: (link >> 28) * 2 * u32::from(link & HAS_CHECKSUM != 0),
    };
    let (mut packet, mut offset) = (1, FILE_HEADER);
    // Raw records, because real files break rules that don't matter, such as their snap length.
    while let Some(raw) = reader.next_raw_packet() {
        let here = |fault| Error {
            packet,
            offset,
            fault,
        };
        let raw = raw.map_err(|error| here(Fault::of(&error)))?;
        // A file that was being written at a crash can end in any number of zeros.
        if [raw.ts_sec, raw.incl_len, raw.orig_len] == [0; 3] {
            return Err(here(Fault::Damaged(
                "there are zeros in place of a packet".into(),
            )));
        }
        let time = u64::from(raw.ts_sec) * NANOS_PER_SECOND + u64::from(raw.ts_frac) * tick;
        let record = Record::new(time, framing, &raw.data, raw.orig_len).map_err(here)?;
        if let ControlFlow::Break(value) = visit(record) {
            return Ok(ControlFlow::Break(value));
        }
        packet += 1;
        offset += RECORD_HEADER + u64::from(raw.incl_len);
    }
    Ok(ControlFlow::Continue(()))
}
