//! The DPDK forwarder, between virtual devices that read and write captures.

use std::fs::{self, File};

use fairwire_testbed::{Process, Signal, eventually, skip};

use crate::installed::{Installed, SHARED, figure};

const FILE_HEADER: usize = 24;
const RECORD_HEADER: usize = 16;
const FRAME: usize = 64;
const FRAMES: [u32; 2] = [5000, 333];

/// Different frames for each port.
fn frames(port: usize) -> Vec<Vec<u8>> {
    let frame = |serial: u32| (serial << 1 | port as u32).to_be_bytes().repeat(FRAME / 4);
    (0..FRAMES[port]).map(frame).collect()
}

fn capture(frames: &[Vec<u8>]) -> Vec<u8> {
    let words = |words: &[u32]| words.iter().flat_map(|it| it.to_le_bytes()).collect();
    let mut file: Vec<u8> = words(&[0xa1b2_c3d4, 0x0004_0002, 0, 0, 65535, 1]);
    for frame in frames {
        file.extend(words(&[0, 0, FRAME as u32, FRAME as u32]));
        file.extend(frame);
    }
    file
}

#[test]
fn the_forwarder_carries_every_frame_both_ways_in_order() {
    let Some(installed) = Installed::new() else {
        return;
    };
    let found = installed.shell("pkg-config --exists libdpdk").status();
    if !found.unwrap().success() {
        return skip("libdpdk-dev is not installed");
    }
    let flags = format!("{SHARED} $(pkg-config --cflags --libs libdpdk)");
    installed.build("examples/dpdk_forwarder.c", &flags);

    let mut line = "exec ./program --no-huge --no-pci --no-shconf --no-telemetry -m 128".to_owned();
    for port in 0..2 {
        fs::write(installed.path(&format!("in{port}")), capture(&frames(port))).unwrap();
        line += &format!(" --vdev net_pcap{port},rx_pcap=in{port},tx_pcap=out{port}");
    }
    let mut command = installed.shell(&line);
    // Where DPDK keeps its files.
    command.env("RUNTIME_DIRECTORY", installed.path(""));
    command.stdout(File::create(installed.path("report")).unwrap());
    let mut forwarder = Process(command.spawn().unwrap());

    let forwarded = |from: usize| -> Vec<Vec<u8>> {
        let file = fs::read(installed.path(&format!("out{}", 1 - from))).unwrap_or_default();
        let records = file.get(FILE_HEADER..).unwrap_or_default();
        (records.chunks_exact(RECORD_HEADER + FRAME))
            .map(|record| record[RECORD_HEADER..].to_vec())
            .collect()
    };
    eventually("DPDK opens its ports", || {
        assert_eq!(forwarder.0.try_wait().unwrap(), None);
        installed.path("out1").exists()
    });
    for (from, count) in FRAMES.into_iter().enumerate() {
        eventually("the frames cross", || {
            forwarded(from).len() == count as usize
        });
        assert_eq!(forwarded(from), frames(from));
    }
    forwarder.signal(Signal::TERM).unwrap();
    assert!(forwarder.0.wait().unwrap().success());
    let report = fs::read_to_string(installed.path("report")).unwrap();
    assert_eq!(figure(&report, "from port 0 sent"), f64::from(FRAMES[0]));
    assert_eq!(figure(&report, "from port 1 sent"), f64::from(FRAMES[1]));
}
