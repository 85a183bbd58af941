use std::ops::ControlFlow;

use super::*;

type Owned = (u64, LinkType, Vec<u8>, u32);

fn read(file: &[u8]) -> Result<Vec<Owned>, Error> {
    let mut records = Vec::new();
    let _ = Reader::new(file)?.for_each(|record| {
        records.push((record.time, record.link, record.data.to_vec(), record.len));
        ControlFlow::<()>::Continue(())
    })?;
    Ok(records)
}

/// Lays out files in one byte order.
#[derive(Clone, Copy)]
struct Order {
    big: bool,
}

const ORDERS: [Order; 2] = [Order { big: false }, Order { big: true }];

impl Order {
    /// Each field is a value and its width in bytes.
    fn fields(self, fields: &[(u64, usize)]) -> Vec<u8> {
        let bytes = |&(value, width): &(u64, usize)| match self.big {
            true => value.to_be_bytes()[8 - width..].to_vec(),
            false => value.to_le_bytes()[..width].to_vec(),
        };
        fields.iter().flat_map(bytes).collect()
    }

    fn words(self, words: &[u64]) -> Vec<u8> {
        self.fields(&words.iter().map(|&word| (word, 4)).collect::<Vec<_>>())
    }

    fn pcap(self, magic: u64, link: u64, data: &[u8], len: u64) -> Vec<u8> {
        let header = self.fields(&[(magic, 4), (2, 2), (4, 2), (0, 8), (8, 4), (link, 4)]);
        let record = self.words(&[7, 250, data.len() as u64, len]);
        [&header, &record, data].concat()
    }

    fn block(self, kind: u64, mut body: Vec<u8>) -> Vec<u8> {
        body.resize(body.len().next_multiple_of(4), 0);
        let len = body.len() as u64 + 12;
        [self.words(&[kind, len]), body, self.words(&[len])].concat()
    }

    fn section(self) -> Vec<u8> {
        let body = self.fields(&[(0x1a2b_3c4d, 4), (1, 2), (0, 2), (u64::MAX, 8)]);
        self.block(0x0a0d_0d0a, body)
    }

    /// Each option is a code, a value and its width.
    fn interface(self, link: u64, snaplen: u64, options: &[(u64, u64, usize)]) -> Vec<u8> {
        let mut body = self.fields(&[(link, 2), (0, 2), (snaplen, 4)]);
        for &(code, value, width) in options {
            body.extend(self.fields(&[(code, 2), (width as u64, 2), (value, width)]));
            body.resize(body.len().next_multiple_of(4), 0);
        }
        body.extend([0; 4]);
        self.block(1, body)
    }

    fn packet(self, interface: u64, ticks: u64, data: &[u8], len: u64) -> Vec<u8> {
        let words = self.words(&[interface, ticks >> 32, ticks, data.len() as u64, len]);
        self.block(6, [&words, data].concat())
    }
}

const RESOLUTION: u64 = 9;
const CHECKSUM: u64 = 13;
const OFFSET: u64 = 14;

#[test]
fn pcap_in_either_order_and_resolution_keeps_the_original_length() {
    for order in ORDERS {
        for (magic, time) in [(0xa1b2_c3d4, 7_000_250_000), (0xa1b2_3c4d, 7_000_000_250)] {
            let records = read(&order.pcap(magic, 1, &[5; 20], 1514)).unwrap();
            assert_eq!(records, [(time, LinkType::Ethernet, vec![5; 20], 1514)]);
        }
    }
}

#[test]
fn a_declared_frame_check_sequence_is_not_part_of_the_frame() {
    let order = ORDERS[0];
    let pcapng = |fcs| {
        let interface = order.interface(1, 0, &[(CHECKSUM, fcs, 1)]);
        [order.section(), interface, order.packet(0, 0, &[5; 64], 64)].concat()
    };
    let pcap = order.pcap(0xa1b2_c3d4, 0x2400_0001, &[5; 64], 64);
    for file in [pcap, pcapng(4), pcapng(32)] {
        let (_, _, data, len) = &read(&file).unwrap()[0];
        assert_eq!((data.len(), *len), (60, 60));
    }
}

fn mixed_pcapng(order: Order) -> Vec<u8> {
    let obsolete = order.fields(&[(1, 2), (9, 2), (0, 4), (512, 4), (1, 4), (1, 4), (8, 1)]);
    let other = Order { big: !order.big };
    [
        order.section(),
        order.interface(1, 3, &[]),
        order.interface(101, 0, &[(RESOLUTION, 0x8a, 1), (OFFSET, 100, 8)]),
        order.block(0xbad, vec![1; 9]),
        order.packet(0, 1 << 32, &[1; 3], 60),
        order.packet(1, 1536, &[2; 5], 5),
        order.block(3, [order.words(&[70]), vec![3; 3]].concat()),
        order.block(2, obsolete),
        other.section(),
        other.interface(113, 0, &[(RESOLUTION, 9, 1)]),
        other.packet(0, 42, &[4; 16], 16),
    ]
    .concat()
}

#[test]
fn each_pcapng_interface_and_section_has_its_own_link_and_clock() {
    for order in ORDERS {
        let wanted = [
            (1000 << 32, LinkType::Ethernet, vec![1; 3], 60),
            (101_500_000_000, LinkType::Raw, vec![2; 5], 5),
            (101_500_000_000, LinkType::Ethernet, vec![3; 3], 70),
            (100_500_000_000, LinkType::Raw, vec![8], 1),
            (42, LinkType::LinuxSll, vec![4; 16], 16),
        ];
        assert_eq!(read(&mixed_pcapng(order)).unwrap(), wanted);
    }
}

#[test]
fn only_a_link_type_that_all_packets_share_is_sole() {
    let order = ORDERS[0];
    let packet = |interface| order.packet(interface, 0, &[0x45; 20], 20);
    let interfaces = [order.interface(101, 0, &[]), order.interface(0, 0, &[])].concat();
    let mut file = [order.section(), interfaces, packet(0), packet(0)].concat();
    assert_eq!(sole_link_type(&file[..]).unwrap(), LinkType::Raw);
    file.extend(packet(1));
    assert_eq!(sole_link_type(&file[..]).unwrap(), LinkType::Ethernet);
}

#[test]
fn errors_name_the_cause_and_the_place() {
    let order = ORDERS[0];
    let pcap = |link, len| order.pcap(0xa1b2_c3d4, link, &[0; 60], len);
    let start = [order.section(), order.interface(1, 0, &[])].concat();
    let pcapng = |block: Vec<u8>| [start.clone(), block].concat();
    for (file, wanted) in [
        (vec![], "the file is empty"),
        (b"[link]\n".to_vec(), "this is neither a pcap nor"),
        (vec![0x1f, 0x8b, 8, 0], "the file is compressed with gzip"),
        (pcap(1, 60)[..10].to_vec(), "the file is cut short"),
        (
            [pcap(1, 60), vec![0; 9]].concat(),
            "packet 2, at byte 100: the file is cut short",
        ),
        (pcap(105, 60), "packet 1, at byte 24: link type 105 is"),
        (pcap(1, 1 << 30), "a length of 1073741824 bytes"),
        (
            pcapng(order.packet(3, 0, &[], 0)),
            "packet 1, at byte 52: the file is damaged: interface 3",
        ),
        (
            pcapng(order.block(6, order.words(&[0, 0, 0, 99, 99]))),
            "longer than its block",
        ),
        (pcapng(order.packet(0, u64::MAX, &[], 0)), "timestamp"),
    ] {
        let message = read(&file).unwrap_err().to_string();
        assert!(message.contains(wanted), "{message:?} lacks {wanted:?}");
    }
}

#[test]
fn no_damage_makes_a_record_longer_than_its_length_or_the_limit() {
    let mut random = fastrand::Rng::with_seed(1);
    let files = [
        mixed_pcapng(ORDERS[0]),
        ORDERS[1].pcap(0xa1b2_c3d4, 276, &[6; 24], 24),
    ];
    for file in files.iter().cycle().take(2000) {
        let mut file = file.clone();
        for _ in 0..random.usize(1..4) {
            let at = random.usize(..file.len());
            file[at] = random.u8(..);
        }
        for (time, link, data, len) in read(&file).unwrap_or_default() {
            assert!(len <= MAX_PACKET);
            let data = &data;
            let record = Record {
                time,
                link,
                data,
                len,
            };
            let mut scratch = Vec::new();
            let (frame, len) = record.as_ethernet(&mut scratch);
            assert!(frame.len() <= len as usize);
        }
    }
}

#[test]
fn every_link_type_becomes_ethernet_and_is_written_back_as_it_was() {
    let mac = [2, 0, 0, 0, 0, 9];
    let sll = [&[0, 0, 0, 1, 0, 6][..], &mac, &[0, 0, 0x86, 0xdd]].concat();
    let sll2 = [
        &[0x86, 0xdd, 0, 0, 0, 0, 0, 2, 0, 1, 0, 6][..],
        &mac,
        &[0, 0],
    ]
    .concat();
    let ethernet = |source: [u8; 6]| [&[0; 6][..], &source, &[0x86, 0xdd]].concat();
    let packet = [0x60; 40];
    for (link, header, source) in [
        (LinkType::Null, vec![30, 0, 0, 0], [0; 6]),
        (LinkType::Loop, vec![0, 0, 0, 24], [0; 6]),
        (LinkType::Raw, vec![], [0; 6]),
        (LinkType::Ipv6, vec![], [0; 6]),
        (LinkType::LinuxSll, sll, mac),
        (LinkType::LinuxSll2, sll2, mac),
        (LinkType::Ethernet, ethernet(mac), mac),
    ] {
        let data = [&header[..], &packet].concat();
        let (time, len) = (1_700_000_000_123_456_789, header.len() as u32 + 1000);
        let record = Record {
            time,
            link,
            data: &data,
            len,
        };
        let mut scratch = Vec::new();
        let (frame, frame_len) = record.as_ethernet(&mut scratch);
        assert_eq!(frame, [&ethernet(source)[..], &packet].concat());
        assert_eq!(frame_len, 1014);

        let written = |link| {
            let mut file = Vec::new();
            let mut writer = Writer::new(&mut file, link).unwrap();
            let original = record.link_header();
            writer.write(time, &original, frame, frame_len).unwrap();
            writer.finish().unwrap();
            read(&file).unwrap()
        };
        assert_eq!(written(link), [(time, link, data.clone(), len)]);
        let converted = (time, LinkType::Ethernet, frame.to_vec(), 1014);
        assert_eq!(written(LinkType::Ethernet), [converted]);
    }
}

#[test]
fn an_empty_packet_at_time_zero_can_be_written_and_read_again() {
    let framing = super::record::Framing {
        link: LinkType::Ethernet as u16,
        checksum: 0,
    };
    let empty = Record::new(0, framing, &[], 0).unwrap();
    let mut file = Vec::new();
    let mut writer = Writer::new(&mut file, empty.link).unwrap();
    (writer.write(0, &empty.link_header(), empty.data, empty.len)).unwrap();
    writer.finish().unwrap();
    let reader = Reader::new(&file[..]).unwrap();
    let first = reader.for_each(|record| ControlFlow::Break(record == empty));
    assert_eq!(first.unwrap(), ControlFlow::Break(true));
}
