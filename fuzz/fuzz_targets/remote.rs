//! Whatever passes for a daemon, answering `status` or `reload`. No text may act on a terminal.
#![no_main]

use std::io::{self, Write};
use std::net::Shutdown;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::sync::LazyLock;
use std::sync::mpsc::{self, Sender};
use std::thread;

use fairwire_daemon::control::{Choice, Remote};
use fairwire_fuzz::{assert_alone, assert_printable, records};

/// Takes the bytes that the next caller is to get.
static IMPOSTOR: LazyLock<Sender<Vec<u8>>> = LazyLock::new(|| {
    assert_alone();
    let address = SocketAddr::from_abstract_name("fairwire/control/impostor").unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    let (sender, answers) = mpsc::channel::<Vec<u8>>();
    thread::spawn(move || {
        for answer in answers {
            let (mut line, _) = listener.accept().unwrap();
            let _ = line.write_all(&answer);
            let _ = line.shutdown(Shutdown::Write);
            let _ = io::copy(&mut line, &mut io::sink());
        }
    });
    sender
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [question, input @ ..] = input else {
        return;
    };
    let framed = |([slip], message): ([u8; 1], &[u8])| {
        [
            &(message.len() as u32 ^ u32::from(slip)).to_le_bytes(),
            message,
        ]
        .concat()
    };
    IMPOSTOR
        .send(records(input).flat_map(framed).collect())
        .unwrap();
    let texts = Remote::connect(&Choice::default()).and_then(|remote| match question & 1 {
        0 => remote.reload().map(|reloaded| reloaded.warnings),
        _ => remote.status().map(|status| {
            let classes = status.classes().map(|class| class.name.to_owned());
            let summary = status.summary.clone();
            let ports = summary.ports.into_iter().map(|port| port.interface);
            let threads = summary.threads.into_iter().map(|thread| thread.name);
            (classes
                .chain(ports)
                .chain(threads)
                .chain(summary.refusal)
                .chain([summary.file]))
            .collect()
        }),
    });
    assert_printable(&texts.map_or_else(|error| error.to_string(), |texts| texts.concat()));
});
