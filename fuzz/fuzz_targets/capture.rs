//! Capture files. What is read must be written, and read again, unchanged.
#![no_main]

use std::ops::ControlFlow;

use fairwire_port::capture::{Reader, Writer, sole_link_type};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (Ok(link), Ok(reader)) = (sole_link_type(input), Reader::new(input)) else {
        return;
    };
    let (mut file, mut scratch, mut written) = (Vec::new(), Vec::new(), Vec::new());
    let mut writer = Writer::new(&mut file, link).unwrap();
    let _ = reader.for_each(|record| {
        let (frame, len) = record.as_ethernet(&mut scratch);
        assert!(frame.len() <= len as usize);
        if writer
            .write(record.time, &record.link_header(), frame, len)
            .is_ok()
        {
            written.push((record.time, frame.to_vec(), len));
        }
        ControlFlow::<()>::Continue(())
    });
    writer.finish().unwrap();

    let mut read = Vec::new();
    let outcome = Reader::new(&file[..]).unwrap().for_each(|record| {
        let (frame, len) = record.as_ethernet(&mut scratch);
        read.push((record.time, frame.to_vec(), len));
        ControlFlow::<()>::Continue(())
    });
    assert!(outcome.is_ok() && read == written, "{outcome:?}");
});
