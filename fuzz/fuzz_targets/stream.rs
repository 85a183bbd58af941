//! One TCP stream, whose server's name must not depend on how it is cut or ordered.
#![no_main]

use fairwire_fuzz::{ends, inspect};
use fairwire_inspect::App;
use fairwire_packet::build::Frame;

const SYN: u8 = 0x02;
const ACK: u8 = 0x10;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, size, stream @ ..] = input else {
        return;
    };
    let read = |size: usize, shuffled: usize| {
        let [client, server] = ends();
        let segment = |at: usize, flags| {
            Frame::tcp(client, server).segment((at as u32).wrapping_sub(9), 1, flags)
        };
        let pieces = (1..).step_by(size).zip(stream.chunks(size));
        let mut frames: Vec<_> = pieces
            .map(|(at, piece)| segment(at, ACK).payload(piece).build())
            .collect();
        frames.chunks_mut(shuffled).for_each(<[_]>::reverse);
        let frames = [segment(0, SYN).build()].into_iter().chain(frames);
        let flow = inspect(mode & 1 == 1, frames.map(|frame| (0, frame))).remove(0);
        (flow.app(), flow.host().map(str::to_owned))
    };
    let whole = read(60_000, 1);
    let cut = read(
        usize::from(*size).max(stream.len() / 200) + 1,
        usize::from(mode >> 5) + 1,
    );
    if let (Some(App::Tls | App::Http), Some(_)) = whole {
        assert_eq!(cut, whole);
    }
});
