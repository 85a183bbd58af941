//! The packets in a pcapng file's blocks.
//!
//! Only the fixed fields of packet blocks are read, so that an option or a block that we have no
//! use for can neither cost an allocation nor make the file unreadable.

use std::io::Read;
use std::ops::ControlFlow;

use pcap_file::Endianness;
use pcap_file::pcapng::blocks::interface_description::{
    InterfaceDescriptionBlock, InterfaceDescriptionOption,
};
use pcap_file::pcapng::blocks::{
    ENHANCED_PACKET_BLOCK, INTERFACE_DESCRIPTION_BLOCK, PACKET_BLOCK, SECTION_HEADER_BLOCK,
    SIMPLE_PACKET_BLOCK,
};
use pcap_file::pcapng::{PcapNgReader, PcapNgState};

use super::record::Framing;
use super::{Error, Fault, Record};

/// The descriptions of one section's interfaces all stay in memory.
const MOST_DESCRIBED: usize = 4 << 20;

pub(super) fn for_each<B>(
    mut reader: PcapNgReader<impl Read>,
    mut visit: impl FnMut(Record<'_>) -> ControlFlow<B>,
) -> Result<ControlFlow<B>, Error> {
    let (mut packet, mut offset, mut time) = (1, reader.bytes_parsed(), 0);
    let (mut framings, mut described) = (Vec::new(), 0);
    while let Some(next) = reader.next_raw_block() {
        let here = move |fault| Error {
            packet,
            offset,
            fault,
        };
        let (raw, state) = next.map_err(|error| here(Fault::of(&error)))?;
        offset += u64::from(raw.initial_len);
        let block = Block {
            body: &raw.body,
            state,
            framings: &framings,
        };
        let record = match raw.type_ {
            ENHANCED_PACKET_BLOCK => block.word(0).and_then(|interface| block.packet(interface)),
            PACKET_BLOCK => block
                .half_word()
                .and_then(|interface| block.packet(interface)),
            SIMPLE_PACKET_BLOCK => block.simple_packet(time),
            SECTION_HEADER_BLOCK => {
                (framings, described) = (Vec::new(), 0);
                continue;
            }
            INTERFACE_DESCRIPTION_BLOCK => {
                described += raw.initial_len as usize;
                if described > MOST_DESCRIBED {
                    return Err(here(Fault::Interfaces));
                }
                framings.extend(state.interfaces().last().map(framing));
                continue;
            }
            _ => continue,
        }
        .map_err(here)?;
        time = record.time;
        if let ControlFlow::Break(value) = visit(record) {
            return Ok(ControlFlow::Break(value));
        }
        packet += 1;
    }
    Ok(ControlFlow::Continue(()))
}

struct Block<'a> {
    body: &'a [u8],
    state: &'a PcapNgState,
    /// Of each interface, found once however many options it has.
    framings: &'a [Framing],
}

impl<'a> Block<'a> {
    fn packet(&self, interface: u32) -> Result<Record<'a>, Fault> {
        let (_, framing) = self.interface(interface)?;
        let time = self
            .state
            .decode_timestamp(interface, self.word(4)?, self.word(8)?)
            .ok()
            .filter(|time| time.as_secs() <= u32::MAX.into())
            .ok_or(Fault::Time)?;
        let data = self.bytes(20, self.word(12)?)?;
        Record::new(time.as_nanos() as u64, framing, data, self.word(16)?)
    }

    /// A simple packet has no timestamp, so it takes that of the packet before.
    fn simple_packet(&self, time: u64) -> Result<Record<'a>, Fault> {
        let (interface, framing) = self.interface(0)?;
        let len = self.word(0)?;
        let captured = match interface.snaplen {
            0 => len,
            snaplen => len.min(snaplen),
        };
        Record::new(time, framing, self.bytes(4, captured)?, len)
    }

    fn interface(
        &self,
        id: u32,
    ) -> Result<(&'a InterfaceDescriptionBlock<'static>, Framing), Fault> {
        let interface = self.state.interfaces().get(id as usize);
        let interface = interface.zip(self.framings.get(id as usize).copied());
        interface.ok_or_else(|| Fault::Damaged(format!("interface {id} is not described")))
    }

    fn bytes(&self, at: usize, len: u32) -> Result<&'a [u8], Fault> {
        let bytes = self.body.get(at..at + len as usize);
        bytes.ok_or_else(|| Fault::Damaged("the packet is longer than its block".into()))
    }

    fn word(&self, at: usize) -> Result<u32, Fault> {
        let bytes = self.bytes(at, 4)?;
        let bytes = [bytes[0], bytes[1], bytes[2], bytes[3]];
        Ok(match self.state.endianness() {
            Endianness::Big => u32::from_be_bytes(bytes),
            Endianness::Little => u32::from_le_bytes(bytes),
        })
    }

    /// The block's first 16 bits.
    fn half_word(&self) -> Result<u32, Fault> {
        self.word(0).map(|word| match self.state.endianness() {
            Endianness::Big => word >> 16,
            Endianness::Little => word & 0xffff,
        })
    }
}

fn framing(interface: &InterfaceDescriptionBlock<'_>) -> Framing {
    let checksum = interface.options.iter().find_map(|option| match *option {
        // The format counts bits, yet its own example counts bytes, and files follow either.
        InterfaceDescriptionOption::IfFcsLen(bytes @ ..8) => Some(bytes),
        InterfaceDescriptionOption::IfFcsLen(bits) => Some(bits / 8),
        _ => None,
    });
    Framing {
        link: u32::from(interface.linktype) as u16,
        checksum: checksum.unwrap_or(0).into(),
    }
}
