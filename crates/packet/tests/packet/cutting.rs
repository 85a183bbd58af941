use fairwire_packet::build::Frame;
use fairwire_packet::{Checksum, Segments, checksum};

use crate::samples::{assert_well_formed, extend, field, fragment, parse, socket, udp4, udp6};

fn cut(frame: &[u8], size: u16, n: u32, checksum: Checksum) -> Vec<Vec<u8>> {
    let segments = Segments::new(frame, &parse(frame), size).unwrap();
    let piece = |first| {
        let mut piece = vec![0; segments.piece_len(first, n) as usize];
        assert_eq!(
            segments.write_piece(frame, first, n, checksum, &mut piece),
            piece.len()
        );
        piece
    };
    (0..segments.count())
        .step_by(n as usize)
        .map(piece)
        .collect()
}

fn tcp4() -> Frame {
    Frame::tcp(socket("192.0.2.1:1"), socket("192.0.2.2:2"))
}

fn tcp6() -> Frame {
    Frame::tcp(socket("[2001:db8::1]:1"), socket("[2001:db8::2]:2"))
}

#[test]
fn pieces_are_well_formed_and_add_up_to_the_frame() {
    let mut rng = fastrand::Rng::with_seed(2);
    for _ in 0..400 {
        let payload: Vec<u8> = (0..rng.usize(..20_000)).map(|_| rng.u8(..)).collect();
        let frame = rng
            .choice([tcp4(), tcp6(), udp4(), udp6()])
            .unwrap()
            .payload(&payload);
        let frame = rng
            .choice([frame.clone().vlan(1).pppoe(), frame.clone().mpls(9), frame])
            .unwrap()
            .build();
        let (size, n) = (rng.u16(100..3000), rng.u32(1..6));
        let segments = Segments::new(&frame, &parse(&frame), size).unwrap();
        assert_eq!(
            segments.count() as usize,
            payload.len().div_ceil(size.into()).max(1)
        );

        let pieces = cut(&frame, size, n, Checksum::Complete);
        let bodies: Vec<&[u8]> = pieces
            .iter()
            .map(|piece| &piece[segments.header_len()..])
            .collect();
        assert_eq!(bodies.concat(), payload);
        for (piece, mut partial) in pieces.iter().zip(cut(&frame, size, n, Checksum::Partial)) {
            assert_well_formed(piece);
            if field(piece, 16) == 0x8864 && field(piece, 12) == 0x8100 {
                assert_eq!(field(piece, 22), piece.len() - 24, "PPPoE length");
            }
            assert!(checksum::finish(
                &mut partial,
                segments.transport_offset(),
                segments.checksum_offset()
            ));
            assert_eq!(&partial, piece);
        }
        // Cutting a piece again, as a card does, gives the frame's own segments.
        let again = pieces
            .iter()
            .flat_map(|piece| cut(piece, size, 1, Checksum::Complete));
        assert_eq!(
            again.collect::<Vec<_>>(),
            cut(&frame, size, 1, Checksum::Complete)
        );
    }
}

#[test]
fn tcp_pieces_count_on_and_share_out_the_flags() {
    let (cwr, ack, psh_fin) = (0x80, 0x10, 0x09);
    let mut frame = tcp4().payload(&[7; 5000]).build();
    frame[18..20].copy_from_slice(&[0xff, 0xff]);
    frame[38..42].copy_from_slice(&(u32::MAX - 999).to_be_bytes());
    frame[47] = cwr | ack | psh_fin;
    let pieces = cut(&frame, 1000, 2, Checksum::Complete);
    let headers = pieces.iter().map(|piece| {
        (
            field(piece, 18),
            field(piece, 38) << 16 | field(piece, 40),
            piece[47],
        )
    });
    let expected = [
        (0xffff, u32::MAX as usize - 999, cwr | ack),
        (1, 1000, ack),
        (3, 3000, ack | psh_fin),
    ];
    assert_eq!(headers.collect::<Vec<_>>(), expected);
}

#[test]
fn a_frame_over_64_kb_is_cut_whole_and_loses_its_jumbo_header() {
    let payload = vec![3; 200_000];
    let plain = tcp6().payload(&payload).build();
    let mut jumbo = plain.clone();
    extend(&mut jumbo, 0, &[0, 0xc2, 4, 0, 3, 0x0d, 0x5c]);
    assert_eq!(
        cut(&jumbo, 1428, 8, Checksum::Complete),
        cut(&plain, 1428, 8, Checksum::Complete)
    );
    for (frame, headers) in [(tcp4().payload(&payload).build(), 54), (jumbo, 74)] {
        let pieces = cut(&frame, 1428, 8, Checksum::Complete);
        pieces.iter().for_each(|piece| assert_well_formed(piece));
        assert_eq!(
            pieces
                .iter()
                .map(|piece| piece.len() - headers)
                .sum::<usize>(),
            payload.len()
        );
    }
}

#[test]
fn what_cutting_would_break_is_refused() {
    let mut authenticated = tcp6().len(3000).build();
    extend(&mut authenticated, 51, &[0; 7]);
    let icmp = Frame::new(socket("192.0.2.1:0"), socket("192.0.2.2:0"), 1)
        .len(3000)
        .build();
    let short = tcp4().build()[..50].to_vec();
    for frame in [
        authenticated,
        icmp,
        short,
        fragment(&udp4().len(3000), 1, 0, true),
    ] {
        assert!(Segments::new(&frame, &parse(&frame), 1000).is_none());
    }
}

#[test]
fn finishing_never_leaves_udp_without_a_checksum_or_writes_outside() {
    let mut frame = [0, 0, 0, 0, 0xff, 0xff, 0, 0];
    assert!(checksum::finish(&mut frame, 0, 6));
    assert_eq!(frame[6..], [0xff, 0xff]);
    for (start, offset) in [(0, 7), (9, 0), (usize::MAX, 1), (1, usize::MAX)] {
        assert!(!checksum::finish(&mut frame, start, offset));
    }
}
