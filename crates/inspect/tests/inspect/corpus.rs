//! Public captures, whole and damaged.

use std::fs::{self, File};
use std::ops::ControlFlow;

use fairwire_port::capture::Reader;

use crate::deep::looking_for;
use crate::traffic::Probe;

#[test]
fn damaged_frames_never_panic_or_leak() {
    let Some(folder) = fairwire_testbed::corpus("captures") else {
        return;
    };
    let (mut random, mut scratch, mut flows) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
    let mut paths: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| {
        path.extension()
            .is_some_and(|end| end == "pcap" || end == "pcapng")
    });
    paths.sort();
    for path in paths {
        let mut frames = Vec::new();
        let read = Reader::new(File::open(path).unwrap())
            .unwrap()
            .for_each(|record| {
                frames.push(record.as_ethernet(&mut scratch).0.to_vec());
                ControlFlow::<()>::Continue(())
            });
        assert!(read.is_ok());
        frames.truncate(400);
        for options in [Default::default(), looking_for(&["GET"], &["a.c"])] {
            let mut probe = Probe::new(options);
            for round in 0..60 {
                for mut frame in frames.iter().cloned() {
                    let reach = frame.len().min([60, 120, 2000][round % 3]);
                    for _ in 0..random.usize(..4) {
                        frame[random.usize(..reach)] = [0, 0xff, random.u8(..)][random.usize(..3)];
                    }
                    if random.u8(..8) == 0 {
                        frame.truncate(random.usize(..reach));
                    }
                    probe.add(&frame);
                }
                flows += probe.finish().len();
            }
        }
    }
    assert!(flows > 1000);
}
