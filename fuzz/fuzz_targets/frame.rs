//! One frame: parsed, classified, marked, given its checksum, and cut.
#![no_main]

use std::sync::LazyLock;

use fairwire_config::{Config, Direction};
use fairwire_packet::{
    Checksum, FlowHasher, Framing, Parser, Segments, Summary, checksum, mark_congestion,
};

static CONFIG: LazyLock<Config> =
    LazyLock::new(|| Config::parse(include_str!("../seeds/config/rules.toml")).unwrap());

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [options, size, frame @ ..] = input else {
        return;
    };
    let framing = [Framing::Ethernet, Framing::Ip][usize::from(options & 1)];
    let summary = Summary::parse(frame, framing);
    assert!(summary.network_offset() <= Some(frame.len()));
    for direction in Direction::BOTH {
        let classifier = &CONFIG.policy(direction).classifier;
        let (mut summaries, mut leaves) = ([summary], [0]);
        classifier.classify_frames(
            &mut Parser::new(framing),
            &[frame],
            &mut summaries,
            &mut leaves,
        );
        assert_eq!(leaves[0], classifier.classify(&summaries[0]));
    }

    let mut changed = frame.to_vec();
    if !mark_congestion(&mut changed, framing) {
        assert_eq!(changed, frame);
    }
    assert_eq!(flow(&changed, framing), flow(frame, framing));
    checksum::finish_if_partial(&mut changed);

    let size = u16::from(*size) << (options >> 5);
    let kind = [Checksum::Partial, Checksum::Complete][usize::from(options >> 1 & 1)];
    let plain =
        Segments::new(frame, &summary, size).map(|it| (it, u32::from(options >> 2 & 7) + 1));
    let tunnelled = Segments::in_tunnel(frame, &summary, size).map(|it| (it, 1));
    for (segments, step) in plain.into_iter().chain(tunnelled) {
        let mut payload = Vec::new();
        for first in (0..segments.count()).step_by(step as usize) {
            let mut piece = vec![0; segments.piece_len(first, step) as usize];
            assert_eq!(
                segments.write_piece(frame, first, step, kind, &mut piece),
                piece.len()
            );
            let of_piece = Summary::parse(&piece, framing);
            assert_eq!(
                (of_piece.src(), of_piece.dst()),
                (summary.src(), summary.dst())
            );
            payload.extend_from_slice(&piece[segments.header_len()..]);
        }
        // A piece lacks the eight bytes of any jumbo header.
        let headers = frame.strip_suffix(&payload[..]).unwrap();
        assert!([0, 8].contains(&(headers.len() - segments.header_len())));
    }
});

fn flow(frame: &[u8], framing: Framing) -> u32 {
    FlowHasher::new(0).hash(&Summary::parse(frame, framing))
}
