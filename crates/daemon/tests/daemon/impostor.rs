//! Anyone can pass for a daemon, so what one answers is checked before it is printed.

use std::io::Write;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};
use std::thread;

use fairwire_daemon::control::{Choice, Class, Remote, Summary};
use fairwire_testbed::Namespace;
use serde::Serialize;

fn encoded(message: &impl Serialize) -> Vec<u8> {
    postcard::to_extend(message, Vec::new()).unwrap()
}

/// Whether a status that announces one class, and has these, is accepted.
fn is_accepted(names: &[&str]) -> bool {
    let greeting = (env!("CARGO_PKG_VERSION"), 1_u32, Vec::<String>::new());
    let nothing: Summary = postcard::from_bytes(&[0; 64]).unwrap();
    let summary = Summary {
        classes: 1,
        ..nothing
    };
    let class = |&name| {
        let nothing: Class = postcard::from_bytes(&[0; 64]).unwrap();
        encoded(&Class { name, ..nothing })
    };
    let classes = names.iter().flat_map(class).collect();
    let address = SocketAddr::from_abstract_name("fairwire/control/impostor").unwrap();
    let listener = UnixListener::bind_addr(&address).unwrap();
    thread::scope(|scope| {
        let _line = scope.spawn(|| {
            let (mut line, _) = listener.accept().unwrap();
            for message in [encoded(&greeting), encoded(&summary), classes] {
                let len = (message.len() as u32).to_le_bytes();
                line.write_all(&[&len, &message[..]].concat()).unwrap();
            }
            line
        });
        Remote::connect(&Choice::default())
            .unwrap()
            .status()
            .is_ok()
    })
}

#[test]
fn a_class_past_the_announced_number_cannot_bring_an_escape_to_the_terminal() {
    let Some(namespace) = Namespace::new() else {
        return;
    };
    namespace.enter(|| {
        assert!(is_accepted(&["plain"]));
        assert!(!is_accepted(&["\u{1b}[2J"]));
        assert!(!is_accepted(&["plain", "\u{1b}[2J"]));
    });
}
