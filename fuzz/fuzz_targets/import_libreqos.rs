//! LibreQoS's devices, and after a form feed its network.
#![no_main]

use fairwire_config::{Source, import};
use fairwire_fuzz::check_import;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    let mut files = text
        .split('\u{c}')
        .map(|text| Source::new("file", text.into()).unwrap());
    let (devices, network) = (files.next().unwrap(), files.next());
    check_import(import::libreqos(&devices, network.as_ref(), None));
});
