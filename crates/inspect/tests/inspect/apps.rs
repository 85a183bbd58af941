//! Applications are known by content, and never by port.

use fairwire_inspect::App;

use crate::traffic::*;

const STUN: &[u8] = b"\0\x01\0\0\x21\x12\xa4\x42twelve bytes";
const INVITE: &[u8] = b"INVITE sip:bob@example.com SIP/2.0\r\n\r\n";
const HANDSHAKE: &[u8] = b"\x13BitTorrent protocol\0\0\0\0\0\0\0\0";

fn padded(start: &[u8], len: usize) -> Vec<u8> {
    let mut bytes = start.to_vec();
    bytes.resize(len, 0xa5);
    bytes
}

fn rtp(source: u8, sequence: u8) -> Vec<u8> {
    padded(&[0x80, 96, 0, sequence, 0, 0, 0, 0, 1, 2, 3, source], 172)
}

fn app_of(datagrams: &[Vec<u8>]) -> Option<App> {
    let frames: Vec<_> = datagrams.iter().map(|bytes| ends().udp(bytes)).collect();
    name(&frames).0
}

#[test]
fn streams_are_recognised_however_they_are_cut() {
    for (stream, app) in [
        (&b"SSH-2.0-OpenSSH_9.2\r\n"[..], Some(App::Ssh)),
        (HANDSHAKE, Some(App::BitTorrent)),
        (INVITE, Some(App::Sip)),
        (b"OPTIONS sip:example.com SIP/2.0\r\n", Some(App::Sip)),
        (STUN, Some(App::Stun)),
        (&counted(2, STUN), Some(App::Stun)),
        (b"HTTP/1.1 200 OK\r\n", Some(App::Http)),
        (b"\x17\x03\x03\x00\x04data", Some(App::Tls)),
        (b"OPTIONS * RTSP/1.0\r\nCSeq: 1\r\n\r\n", None),
        (b"220 mail.example.com ESMTP\r\n", None),
    ] {
        for size in [1, 3, 1460] {
            let found = name(&ends().segments(stream, size));
            assert_eq!(found, (app, None), "{} by {size}", stream.escape_ascii());
        }
    }
}

#[test]
fn datagrams_are_recognised() {
    let ntp = padded(&[0x23, 0, 6, 0xec, 0, 0, 0, 0, 0, 1, 0, 0], 48);
    let wireguard = |counter| padded(&[4, 0, 0, 0, 9, 9, 9, 9, counter, 0, 0, 0, 0, 0, 0, 0], 96);
    let dht = b"d1:ad2:id20:abcdefghij0123456789e1:q4:ping1:t2:aa1:y1:qe".to_vec();
    let dtls = padded(&[23, 0xfe, 0xfd, 0, 1, 0, 0, 0, 0, 0, 1, 0, 20], 33);
    let two_sources = (0..6).map(|index| rtp(index % 2, index / 2)).collect();
    for (datagrams, app) in [
        (vec![STUN.to_vec()], Some(App::Stun)),
        (vec![STUN.to_vec(), dtls], Some(App::Dtls)),
        (vec![INVITE.to_vec()], Some(App::Sip)),
        (vec![dht], Some(App::BitTorrent)),
        (
            vec![[&padded(&[1, 0], 20), HANDSHAKE].concat()],
            Some(App::BitTorrent),
        ),
        (vec![padded(&[1, 0, 0, 0], 148)], Some(App::WireGuard)),
        (vec![wireguard(7), wireguard(8)], Some(App::WireGuard)),
        (vec![ntp], Some(App::Ntp)),
        (two_sources, Some(App::Rtp)),
        (vec![rtp(1, 5); 8], None),
        (vec![dns_query(&"EB".repeat(16))], None),
        (
            vec![b"NOTIFY * HTTP/1.1\r\nHOST: 239.255.255.250\r\n\r\n".to_vec()],
            None,
        ),
    ] {
        assert_eq!(app_of(&datagrams), app, "{}", datagrams[0].escape_ascii());
    }
}

#[test]
fn encrypted_utp_shows_in_its_answer() {
    let utp = |kind, sent, acknowledged| {
        [
            &[kind, 0, 0x30, 0x39],
            &[7; 12][..],
            &[0x11, sent, 0x11, acknowledged],
        ]
        .concat()
    };
    let frames = [
        ends().udp(&utp(0x41, 1, 0)),
        ends().back().udp(&utp(0x21, 90, 1)),
    ];
    assert_eq!(name(&frames).0, Some(App::BitTorrent));
}

#[test]
fn noise_on_well_known_ports_is_nothing() {
    let (mut random, mut frames) = (fastrand::Rng::with_seed(1), Vec::new());
    for number in 0..3000 {
        let mut ends = Ends::numbered(number);
        ends.1
            .set_port([22, 53, 80, 123, 443, 3478, 5060, 6881, 51820][number as usize % 9]);
        let mut noise = vec![0; 8 * 148];
        random.fill(&mut noise);
        let size = [48, 92, 148][random.usize(..3)];
        for ends in [ends, ends.back()] {
            frames.extend(ends.segments(&noise, size));
            frames.extend(noise.chunks(size).map(|bytes| ends.udp(bytes)));
        }
    }
    let flows = flows(&frames);
    assert_eq!(flows.len(), 6000);
    assert_eq!(flows.iter().find_map(|flow| flow.app()), None);
}
