//! QUIC's frames, sealed into Initial packets so that they get past decryption (RFC 9001).
#![no_main]

use fairwire_fuzz::{ends, inspect, records};
use fairwire_inspect::App;
use fairwire_packet::build::Frame;
use ring::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey, quic};
use ring::hmac;

const SALT: &[u8] =
    b"\x38\x76\x2c\xf7\xf5\x59\x34\xb3\x4d\x17\x9a\xe6\xa4\xc8\x0c\xad\xcc\xbb\x7f\x0a";

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut datagrams: Vec<Vec<u8>> = Vec::new();
    for ([id, joins], frames) in records(input).take(16) {
        match datagrams.last_mut().filter(|_| joins & 1 == 1) {
            Some(datagram) => datagram.extend(initial(id, frames)),
            None => datagrams.push(initial(id, frames)),
        }
    }
    let [client, server] = ends();
    let frame = |datagram: &Vec<u8>| (0, Frame::udp(client, server).payload(datagram).build());
    for flow in inspect(false, datagrams.iter().map(frame)) {
        assert_eq!(flow.app(), Some(App::Quic));
    }
});

fn initial(id: u8, frames: &[u8]) -> Vec<u8> {
    let sign = |key: &[u8], text: &[u8]| hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), text);
    let expand = |secret: &[u8], label: &str, len: u8| {
        let info = [
            &[0, len, 6 + label.len() as u8],
            &b"tls13 "[..],
            label.as_bytes(),
            &[0, 1],
        ];
        sign(secret, &info.concat()).as_ref()[..len.into()].to_vec()
    };
    let secret = expand(sign(SALT, &[id; 8]).as_ref(), "client in", 32);
    // Header protection takes its sample from the fourth byte on.
    let mut payload = frames[..frames.len().min(2000)].to_vec();
    payload.resize(payload.len().max(3), 0);
    let len = (0x4000 | (1 + payload.len() + 16) as u16).to_be_bytes();
    let mut header = [&[0xc0, 0, 0, 0, 1, 8][..], &[id; 8], &[0, 0], &len, &[0]].concat();

    let key = UnboundKey::new(&aead::AES_128_GCM, &expand(&secret, "quic key", 16)).unwrap();
    let nonce = Nonce::try_assume_unique_for_key(&expand(&secret, "quic iv", 12)).unwrap();
    (LessSafeKey::new(key).seal_in_place_append_tag(nonce, Aad::from(&header), &mut payload))
        .unwrap();
    let hider = quic::HeaderProtectionKey::new(&quic::AES_128, &expand(&secret, "quic hp", 16));
    let mask = hider.unwrap().new_mask(&payload[3..19]).unwrap();
    header[0] ^= mask[0] & 0x0f;
    *header.last_mut().unwrap() ^= mask[1];
    [header, payload].concat()
}
