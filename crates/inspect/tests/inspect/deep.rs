//! Patterns, across packets and through HTTP's framing and compression.

use std::io::Write;

use fairwire_inspect::{Inspector, Options, Pattern};
use flate2::Compression;
use flate2::write::{DeflateEncoder, GzEncoder, ZlibEncoder};

use crate::traffic::*;

pub fn looking_for(literals: &[&str], regexes: &[&str]) -> Options {
    let literals = literals.iter().map(|&text| Pattern::Literal(text.into()));
    let regexes = regexes.iter().map(|&text| Pattern::Regex(text.into()));
    Options {
        patterns: literals.chain(regexes).collect(),
        ..Options::default()
    }
}

macro_rules! compressed {
    ($encoder:ident, $bytes:expr) => {{
        let mut encoder = $encoder::new(Vec::new(), Compression::default());
        encoder.write_all($bytes).unwrap();
        encoder.finish().unwrap()
    }};
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    compressed!(GzEncoder, bytes)
}

pub fn response(coding: &str, body: &[u8], chunk: Option<usize>) -> Vec<u8> {
    let mut bytes = format!("HTTP/1.1 200 OK\r\nContent-Encoding: {coding}\r\n").into_bytes();
    let Some(size) = chunk else {
        write!(bytes, "Content-Length: {}\r\n\r\n", body.len()).unwrap();
        return [&bytes, body].concat();
    };
    bytes.extend(b"Transfer-Encoding: chunked\r\n\r\n");
    for chunk in body.chunks(size) {
        write!(bytes, "{:X};note=1\r\n", chunk.len()).unwrap();
        bytes.extend([chunk, b"\r\n"].concat());
    }
    [&bytes[..], b"0\r\nTrailer: 1\r\n\r\n"].concat()
}

fn matches(options: Options, frames: &[Vec<u8>]) -> Vec<usize> {
    Probe::new(options).add_all(frames).finish()[0].matches()
}

#[test]
fn bodies_are_matched_decoded_however_they_are_framed() {
    let text = |word: &str| format!("{0}{word}{0}", "some filler; ".repeat(60)).into_bytes();
    let members = [gzip(b"two mem"), gzip(b"bers")].concat();
    let options = looking_for(
        &[
            "plain word",
            "zipped word",
            "two members",
            "absent",
            "note=1",
        ],
        &[r"card \d{4}-\d{4}", "(?i)RAW +word", "never[0-9]"],
    );
    let mut probe = Probe::new(options);
    for chunk in [None, Some(1), Some(7), Some(4096)] {
        let stream = [
            response("identity", &text("plain word"), chunk),
            response("GZIP", &gzip(&text("zipped word")), chunk),
            b"HTTP/1.1 304 Not Modified\r\nContent-Length: 50\r\n\r\n".to_vec(),
            response(
                "deflate",
                &compressed!(ZlibEncoder, &text("card 1234-5678")),
                chunk,
            ),
            response(
                "deflate",
                &compressed!(DeflateEncoder, &text("raw  word")),
                chunk,
            ),
            response("gzip", &members, chunk),
        ];
        for size in [1, 13, 1460] {
            let mut frames = ends().segments(&stream.concat(), size);
            frames[1..].chunks_mut(5).for_each(<[_]>::reverse);
            let found = probe.add_all(&frames).finish()[0].matches();
            assert_eq!(
                found,
                [0, 1, 2, 5, 6],
                "chunks of {chunk:?}, segments of {size}"
            );
        }
    }
}

#[test]
fn the_response_to_head_has_no_body() {
    let requests = b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\nGET / HTTP/1.1\r\nHost: a\r\n\r\n";
    let head = b"HTTP/1.1 200 OK\r\nContent-Length: 9000\r\n\r\n".to_vec();
    let responses = [head, response("gzip", &gzip(&b"needle".repeat(9)), None)].concat();
    let frames = [
        ends().segments(requests, 99),
        ends().back().segments(&responses, 99),
    ];
    assert_eq!(
        matches(looking_for(&["needleneedle"], &[]), &frames.concat()),
        [0]
    );
}

#[test]
fn a_body_ends_where_its_receiver_would_end_it() {
    let (zipped, ok) = (gzip(&b"needle".repeat(9)), "HTTP/1.1 200 OK\r\n");
    let len = zipped.len();
    for (request, head) in [
        (
            "GET /",
            format!("{ok}Transfer-Encoding: gzip\r\nContent-Length: 1"),
        ),
        ("GET /", format!("{ok}Content-Encoding: chunked, gzip")),
        (
            "GET /",
            format!("PUT / HTTP/1.1\r\nContent-Encoding: gzip\r\nContent-Length: {len}, {len}"),
        ),
        ("CONNECT a:1", format!("{ok}Transfer-Encoding: chunked")),
    ] {
        let body = if request == "GET /" {
            &zipped[..]
        } else {
            b"needleneedle"
        };
        let frames = [
            ends().segments(format!("{request} HTTP/1.1\r\n\r\n").as_bytes(), 99),
            ends()
                .back()
                .segments(&[head.as_bytes(), b"\r\n\r\n", body].concat(), 99),
        ];
        let options = looking_for(&["needleneedle"], &[]);
        assert_eq!(matches(options, &frames.concat()), [0], "{head}");
    }
}

#[test]
fn a_datagram_ends_at_its_own_length_and_not_its_packets() {
    let mut frame = ends().udp(b"dataoptions");
    frame[39] = 8 + 4;
    assert_eq!(
        matches(looking_for(&["options"], &["data$"]), &[frame]),
        [1]
    );
}

#[test]
fn matches_are_those_of_a_plain_search_of_the_whole_stream() {
    let literals = ["abcab", "bcabc", "cccabba", "abcabcabc"];
    let mut probe = Probe::new(looking_for(&literals, &["aab[bc]ca", "bbac+bb"]));
    let mut seen = std::collections::HashSet::new();
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut stream = String::new();
        for _ in 0..8 {
            stream.extend((0..random.usize(..60)).map(|_| random.char('a'..='c')));
            stream.push_str(&".".repeat(random.usize(..200)));
        }
        let has = |text: &str| stream.contains(text);
        let runs = (1..60).any(|len| has(&format!("bba{}bb", "c".repeat(len))));
        let truth = literals
            .map(has)
            .into_iter()
            .chain([has("aabbca") || has("aabcca"), runs]);
        let expected: Vec<_> = (0..)
            .zip(truth)
            .filter_map(|(index, is)| is.then_some(index))
            .collect();
        let frames = ends().segments(stream.as_bytes(), random.usize(1..400));
        assert_eq!(
            probe.add_all(&frames).finish()[0].matches(),
            expected,
            "seed {seed}"
        );
        seen.extend(expected);
    }
    assert_eq!(seen.len(), 6);
}

#[test]
fn a_packet_boundary_is_not_the_end_of_a_text_but_a_gap_is() {
    let options = || looking_for(&["twothree", "four"], &["one$", r"\btwo", "four$"]);
    let frames = ends().segments(b"onetwo?threefour", 1);
    let with_gap = [&frames[..6], &frames[7..]].concat();
    assert_eq!(matches(options(), &with_gap), [1, 4]);
    let datagrams = [&b"one"[..], b"two", b"three"].map(|bytes| ends().udp(bytes));
    assert_eq!(matches(options(), &datagrams), [2, 3]);
}

#[test]
fn many_patterns_are_all_found() {
    let literals: Vec<_> = (0..3000)
        .map(|number| format!("<literal {number}>"))
        .collect();
    let regexes: Vec<_> = (0..40).map(|number| format!("<r{number}x+>")).collect();
    let [literals, regexes] =
        [&literals, &regexes].map(|texts| texts.iter().map(String::as_str).collect::<Vec<_>>());
    let frames = ends().segments(b"<literal 2999> <r39xx> <r0x>", 4);
    assert_eq!(
        matches(looking_for(&literals, &regexes), &frames),
        [2999, 3000, 3039]
    );
}

#[test]
fn a_pattern_that_cannot_be_used_is_named() {
    for (regex, reason) in [
        ("(a", "unclosed group"),
        ("[ab]*a[ab]{30}", "limit"),
        ("", "empty"),
    ] {
        let error = Inspector::new(looking_for(&[], &["fine", regex]))
            .err()
            .unwrap()
            .to_string();
        assert!(error.contains(regex) && error.contains(reason), "{error}");
    }
}
