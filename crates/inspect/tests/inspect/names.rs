//! Server names, however their bytes are cut, ordered and repeated.

use fairwire_inspect::{App, Options};
use ring::{aead, hmac};

use crate::traffic::*;

const HOST: &str = "www.example.com";

#[test]
fn a_client_hello_cut_at_any_byte_gives_the_same_name() {
    let hello = hello("WWW.Example.com", 40, None);
    let whole = record(&hello);
    for cut in 1..whole.len() {
        let first = ends().tcp(0, &whole[..cut]).build();
        let second = ends().tcp(cut, &whole[cut..]).build();
        for frames in [
            vec![ends().syn(), first.clone(), second.clone()],
            vec![ends().syn(), second.clone(), first.clone()],
            vec![first.clone(), second.clone()],
            vec![second, first],
        ] {
            assert_eq!(name(&frames), named(App::Tls, HOST), "segment cut at {cut}");
        }
    }
    for cut in 1..hello.len() {
        let records = [record(&hello[..cut]), record(&hello[cut..])].concat();
        for size in [1, 7, 1460] {
            let frames = ends().segments(&records, size);
            assert_eq!(name(&frames), named(App::Tls, HOST), "record cut at {cut}");
        }
    }
}

#[test]
fn reordered_overlapping_and_repeated_segments_give_the_name_in_any_order_of_jobs() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let hello = hello(HOST, random.usize(..3000), None);
        let stream: Vec<u8> = hello
            .chunks(random.usize(1..2000))
            .flat_map(record)
            .collect();
        let mut frames = ends().segments(&stream, random.usize(40..1500));
        for _ in 0..5 {
            let at = random.usize(..stream.len());
            frames.push(
                ends()
                    .tcp(at, &stream[at..random.usize(at..=stream.len())])
                    .build(),
            );
        }
        random.shuffle(&mut frames);
        let mut probe = Probe::new(Options::default());
        probe.add(&ends().syn());
        let mut job = |frame: &Vec<u8>| {
            let job = probe.tracker.track(0, frame, 0)?.job?;
            Some(job.map(<[u8]>::to_vec))
        };
        let mut jobs: Vec<_> = frames.iter().filter_map(&mut job).collect();
        random.shuffle(&mut jobs);
        for job in jobs {
            probe.worker.inspect(&mut probe.shard, &job);
        }
        assert_eq!(probe.finish()[0].host(), Some(HOST), "seed {seed}");
    }
}

#[test]
fn a_named_flow_makes_no_more_jobs() {
    let stream = [record(&hello(HOST, 0, None)), vec![0x55; 100_000]].concat();
    let mut probe = Probe::new(Options::default());
    probe.add_all(&ends().segments(&stream, 1000));
    probe.add_all(&ends().back().segments(&stream, 1000));
    assert_eq!((probe.jobs, probe.inspector.stats().memory), (1, 0));
}

#[test]
fn tls_is_found_after_a_plain_start() {
    let stream = [b"STARTTLS\r\n".to_vec(), record(&hello(HOST, 0, None))];
    let frames = [
        ends().tcp(0, &stream[0]).build(),
        ends().tcp(10, &stream[1]).build(),
    ];
    assert_eq!(name(&frames), named(App::Tls, HOST));
}

#[test]
fn an_http_host_is_lower_case_and_has_no_port_or_final_dot() {
    let long = format!(
        "GET /{0} HTTP/1.1\r\nCookie: {0}\r\nHost: a.example\r\n",
        "x".repeat(3000)
    );
    for (request, host) in [
        (
            "GET / HTTP/1.1\r\nHost: A.Example:8080\r\n\r\n",
            Some("a.example"),
        ),
        (
            "POST /x HTTP/1.0\nX-Host: b\nhOsT:\ta.example. \n\n",
            Some("a.example"),
        ),
        (
            "PROPFIND / HTTP/1.1\r\nHost: [2001:DB8::1]:80\r\n\r\n",
            Some("2001:db8::1"),
        ),
        ("CONNECT a.example:443 HTTP/1.0\r\n\r\n", Some("a.example")),
        (
            "GET http://me@a.example:81/x HTTP/1.0\r\n\r\n",
            Some("a.example"),
        ),
        (
            "GET http://a.example#x HTTP/1.1\r\nHost: b.example\r\n\r\n",
            Some("a.example"),
        ),
        (
            "\r\nVERSION-CONTROL / HTTP/1.1\r\nHost: a.example\r\n\r\n",
            Some("a.example"),
        ),
        (&long, Some("a.example")),
        ("GET / HTTP/1.0\r\n\r\n", None),
        ("GET / HTTP/1.1\r\nHost: \x1b[2J\r\n\r\n", None),
    ] {
        for size in [1, 5, 1460] {
            let found = name(&ends().segments(request.as_bytes(), size));
            assert_eq!(found, (Some(App::Http), host.map(Into::into)), "{request}");
        }
    }
}

#[test]
fn dns_gives_its_question_over_udp_and_tcp() {
    let query = dns_query("WWW.example.COM");
    assert_eq!(name(&[ends().udp(&query)]), named(App::Dns, HOST));
    for size in 1..40 {
        let frames = ends().segments(&counted(2, &query), size);
        assert_eq!(name(&frames), named(App::Dns, HOST), "{size}");
    }
}

#[test]
fn a_dtls_hello_may_come_in_fragments_and_out_of_order() {
    let hello = hello(HOST, 300, Some(b"cookie"));
    let (header, body) = hello.split_at(4);
    let fragment = |(index, piece): (usize, &[u8])| {
        let at = &(100 * index as u32).to_be_bytes()[1..];
        let message = [header, &[0, 0], at, &counted(3, piece)].concat();
        ends().udp(&[&[22, 0xfe, 0xfd], &[0; 8][..], &counted(2, &message)].concat())
    };
    let frames: Vec<_> = body.chunks(100).enumerate().map(fragment).rev().collect();
    assert_eq!(name(&frames), named(App::Dtls, HOST));
}

fn hmac(key: &[u8], text: &[u8]) -> Vec<u8> {
    let key = hmac::Key::new(hmac::HMAC_SHA256, key);
    hmac::sign(&key, text).as_ref().to_vec()
}

fn expand(secret: &[u8], label: &str, len: u8) -> Vec<u8> {
    let label = counted(1, format!("tls13 {label}").as_bytes());
    hmac(secret, &[&[0, len], &label[..], &[0, 1]].concat())[..len.into()].to_vec()
}

/// A client's Initial to `destination`, under the keys of the connection id `first`. Only
/// the low byte of its number is sent.
fn initial(version: u8, first: &[u8], destination: &[u8], number: u16, frames: &[u8]) -> Vec<u8> {
    let (start, salt, label) = match version {
        1 => (
            [0xc0, 0, 0, 0, 1],
            "38762cf7f55934b34d179ae6a4c80cadccbb7f0a",
            "quic",
        ),
        _ => (
            [0xd0, 0x6b, 0x33, 0x43, 0xcf],
            "0dede3def700a6db819381be6e269dcbf9bd2ed9",
            "quicv2",
        ),
    };
    let byte = |index: usize| u8::from_str_radix(&salt[2 * index..][..2], 16).unwrap();
    let secret = expand(
        &hmac(&(0..20).map(byte).collect::<Vec<_>>(), first),
        "client in",
        32,
    );
    let key = |name: &str, len| expand(&secret, &format!("{label} {name}"), len);

    let mut payload = [frames, &[0; 20]].concat();
    let len = (0x4000 | (1 + payload.len() + 16) as u16).to_be_bytes();
    let mut header = [
        &start[..],
        &counted(1, destination),
        &[0, 0],
        &len,
        &[number as u8],
    ]
    .concat();
    let mut nonce: [u8; 12] = key("iv", 12).try_into().unwrap();
    nonce[10] ^= (number >> 8) as u8;
    nonce[11] ^= number as u8;
    let sealer = aead::UnboundKey::new(&aead::AES_128_GCM, &key("key", 16)).unwrap();
    let (nonce, aad) = (
        aead::Nonce::assume_unique_for_key(nonce),
        aead::Aad::from(&header),
    );
    (aead::LessSafeKey::new(sealer).seal_in_place_append_tag(nonce, aad, &mut payload)).unwrap();
    let hider = aead::quic::HeaderProtectionKey::new(&aead::quic::AES_128, &key("hp", 16));
    let mask = hider.unwrap().new_mask(&payload[3..19]).unwrap();
    header[0] ^= mask[0] & 0x0f;
    *header.last_mut().unwrap() ^= mask[1];
    [header, payload].concat()
}

#[test]
fn a_quic_hello_may_span_initials_in_any_order() {
    let hello = hello(HOST, 200, None);
    let crypto = |at: usize, bytes: &[u8]| {
        let [at, len] = [at, bytes.len()].map(|number| (0x4000 | number as u16).to_be_bytes());
        // A ping, padding and an acknowledgement come first.
        [&[1, 0, 0, 2, 0, 0, 0, 0, 6], &at[..], &len, bytes].concat()
    };
    for (version, cut) in (1..hello.len()).flat_map(|cut| [(1, cut), (2, cut)]) {
        let (head, tail) = (crypto(0, &hello[..cut]), crypto(cut, &hello[cut..]));
        let packet = |to: &[u8], number, frames| initial(version, b"original", to, number, frames);
        let (first, second) = (packet(b"original", 0, &head), packet(b"original", 1, &tail));
        let retried = initial(version, b"retry", b"retry", 2, &tail);
        let early = [&[0xc0 | version << 4], &first[1..5], &[0, 0, 1, 0]].concat();
        for datagrams in [
            vec![second.clone(), first.clone()],
            vec![[&first[..], &second].concat()],
            vec![first.clone(), packet(b"server's choice", 1, &tail)],
            // The number outgrows the byte that is sent of it.
            vec![
                packet(b"original", 250, &head),
                packet(b"original", 260, &tail),
            ],
            // Early data, and then a packet that no key opens, come first in the datagram.
            vec![
                first.clone(),
                [&early[..], &initial(version, b"a", b"b", 0, &[]), &second].concat(),
            ],
            vec![first, retried],
        ] {
            let frames: Vec<_> = datagrams.iter().map(|bytes| ends().udp(bytes)).collect();
            assert_eq!(
                name(&frames),
                named(App::Quic, HOST),
                "version {version}, cut at {cut}"
            );
        }
    }
}

#[test]
fn the_host_is_found_among_names_of_other_types() {
    let mut hello = hello("xxxxa.example", 0, None);
    let at = hello.windows(4).position(|it| it == b"xxxx").unwrap();
    hello[at - 3..at + 4].copy_from_slice(&[9, 0, 1, b'x', 0, 0, 9]);
    assert_eq!(
        name(&ends().segments(&record(&hello), 1460)),
        named(App::Tls, "a.example")
    );
}
