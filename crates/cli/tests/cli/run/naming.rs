//! Flows named on real interfaces: by `run`, for its rules, and by `inspect`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use fairwire_packet::build::Frame;
use fairwire_testbed::{Namespace, Process, Signal};
use serde_json::Value;

use super::rig::{BACK_ENDS, Rig};

const RULES: &str = "rate = '200mbit'
    [[class]]\nname = 'default'\nmax = '20mbit'
    [[class]]\nname = 'site'\nmatch = [{ host = '*.example.com' }]
    [[class]]\nname = 'peers'\nmatch = [{ app = 'bittorrent' }]";
const DOWNLOAD: usize = 1 << 20;

/// Real TCP: the client names `host`, and the server answers with [`DOWNLOAD`] bytes.
fn download(client: &Namespace, server: &Namespace, address: &str, host: &str) {
    let listener = server.enter(|| TcpListener::bind((address, 0))).unwrap();
    let address = listener.local_addr().unwrap();
    let patience = Duration::from_secs(10);
    let mut stream = client
        .enter(|| TcpStream::connect_timeout(&address, patience))
        .unwrap();
    stream.set_read_timeout(Some(patience)).unwrap();
    let request = format!("GET / HTTP/1.1\r\nHost: {host}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let server = thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        stream.read_exact(&mut vec![0; request.len()]).unwrap();
        stream.write_all(&vec![7; DOWNLOAD]).unwrap();
    });
    assert_eq!(stream.read_to_end(&mut Vec::new()).unwrap(), DOWNLOAD);
    server.join().unwrap();
}

fn counter(summary: &[Value], direction: &str, class: &str, field: &str) -> usize {
    let is_it = |row: &&Value| row["direction"] == direction && row["class"] == class;
    summary
        .iter()
        .find(is_it)
        .map_or(0, |row| row[field].as_u64().unwrap() as usize)
}

#[test]
fn a_download_goes_to_the_class_of_the_host_that_was_asked_for() {
    for io in BACK_ENDS {
        let Some(rig) = Rig::new("") else { return };
        let daemon = rig.start(io, RULES);
        download(&rig.right, &rig.left, "10.0.0.1", "www.example.com");
        download(&rig.right, &rig.left, "10.0.0.1", "www.example.org");
        let summary = daemon.stop(Signal::TERM);
        let [site, default] =
            ["site", "default"].map(|class| counter(&summary, "down", class, "bytes"));
        assert!(
            (DOWNLOAD / 2..DOWNLOAD * 3 / 2).contains(&site),
            "{io}: {summary:?}"
        );
        assert!(default > DOWNLOAD, "{io}: {summary:?}");
    }
}

#[test]
fn a_flow_that_moves_out_of_a_backlog_stays_in_order() {
    let Some(rig) = Rig::new("") else { return };
    let daemon = rig.start(
        BACK_ENDS[0],
        &RULES.replace("'20mbit'", "'1mbit'\nqueue = 'fifo'"),
    );
    let [mut left, mut right] = rig.taps();
    let frame = |number: u32| {
        let start: &[u8] = if number < 10 {
            b"unknown"
        } else {
            b"d1:ad2:id20:"
        };
        let payload = [start, &[0xee; 1000], &number.to_be_bytes(), b"e"].concat();
        let frame = Frame::udp(([192, 0, 2, 1], 1).into(), ([192, 0, 2, 2], 2).into());
        frame.payload(&payload).build()
    };
    let frames: Vec<_> = (0..200).map(frame).collect();
    for burst in frames.chunks(20) {
        left.send(burst);
        thread::sleep(Duration::from_millis(20));
    }
    assert!(right.receive(frames.len()) == frames);
    let summary = daemon.stop(Signal::TERM);
    assert!(
        counter(&summary, "down", "peers", "packets") > 0,
        "{summary:?}"
    );
}

#[test]
fn inspect_sees_both_directions_of_an_interface_and_each_frame_once() {
    let Some(rig) = Rig::new("") else { return };
    rig.middle.run("ip address add 10.0.0.3/24 dev wan0");
    rig.left.run("ip link set lo up");
    for (interface, server, address) in [
        ("eth0", &rig.middle, "10.0.0.3"),
        ("lo", &rig.left, "127.0.0.1"),
    ] {
        let mut command = rig.left.command("");
        command.args([
            env!("CARGO_BIN_EXE_fairwire"),
            "inspect",
            "--json",
            "--interface",
            interface,
        ]);
        let mut watcher = Process(
            command
                .stdout(Stdio::piped())
                .stderr(Stdio::piped())
                .spawn()
                .unwrap(),
        );
        let mut log = BufReader::new(watcher.0.stderr.take().unwrap()).lines();
        assert!(log.next().unwrap().unwrap().contains("watching"));
        download(&rig.left, server, address, "Live.example");
        watcher.signal(Signal::INT).unwrap();
        let row: Value = serde_json::from_reader(watcher.0.stdout.take().unwrap()).unwrap();
        assert!(watcher.0.wait().unwrap().success());
        assert!(
            row["host"] == "live.example" && row["dst"] == address,
            "{row}"
        );
        let bytes = row["bytes"].as_u64().unwrap() as usize;
        assert!((DOWNLOAD..DOWNLOAD * 3 / 2).contains(&bytes), "{row}");
    }
}
