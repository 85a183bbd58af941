//! Pieces at any offset, against an array in which the first write wins.
#![no_main]

#[allow(dead_code)]
#[path = "../../crates/inspect/src/reassembly.rs"]
mod reassembly;

use reassembly::Reassembly;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut reassembly, mut delivered) = (Reassembly::default(), Vec::new());
    let (mut model, mut expected, mut next) = ([None; 512], Vec::new(), 0);
    for (&[at, len], byte) in input.as_chunks().0.iter().zip((0..=u8::MAX).cycle()) {
        let (at, deliver) = (usize::from(at), |bytes: &[u8]| {
            delivered.extend_from_slice(bytes)
        });
        if len == u8::MAX {
            reassembly.skip_to(at as u64, deliver);
            expected.extend(model[next..at.max(next)].iter().flatten());
            next = next.max(at);
        } else {
            let piece: Vec<u8> = (0..len).map(|index| index ^ byte).collect();
            reassembly.push(at as u64, &piece, deliver);
            for (cell, &byte) in model[at..].iter_mut().zip(&piece) {
                cell.get_or_insert(byte);
            }
        }
        while let Some(byte) = model[next] {
            expected.push(byte);
            next += 1;
        }
        assert_eq!((reassembly.next(), &delivered), (next as u64, &expected));
        assert_eq!(reassembly.memory() == 0, reassembly.after_hole().is_none());
    }
});
