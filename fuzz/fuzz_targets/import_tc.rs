//! Shell scripts of tc commands.
#![no_main]

use fairwire_config::import::{self, TcOptions};
use fairwire_config::{Source, units};
use fairwire_fuzz::check_import;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let options = TcOptions {
        rate: units::rate("1gbit")
            .ok()
            .filter(|_| input.len().is_multiple_of(2)),
        ..TcOptions::default()
    };
    let script = Source::new("script", String::from_utf8_lossy(input).into()).unwrap();
    check_import(import::tc(&script, &options));
});
