//! Any frames, through tunnels, defragmentation, the flow table and every protocol's reader.
#![no_main]

use fairwire_fuzz::{inspect, records};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [mode, input @ ..] = input else { return };
    let frames = records(input).scan(0, |now, ([gap], frame)| {
        *now += u64::from(gap).pow(5);
        Some((*now, frame))
    });
    inspect(mode & 1 == 1, frames);
});
