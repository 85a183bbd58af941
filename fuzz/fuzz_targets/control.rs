//! Callers of a running daemon: on its control socket, its metrics port and its clients' socket.
#![no_main]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::fd::OwnedFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};
use std::path::PathBuf;
use std::sync::{LazyLock, mpsc};
use std::{fs, thread};

use fairwire_config::Config;
use fairwire_daemon::control::{self, Daemon, Handle};
use fairwire_daemon::live::Shaper;
use fairwire_fuzz::{assert_alone, control_sockets};
use rustix::net::{self, Shutdown, SocketAddrUnix, SocketFlags, sockopt};

const METRICS: &str = "127.0.0.1:9100";

static DAEMON: LazyLock<(Handle, SocketAddr)> = LazyLock::new(|| {
    assert_alone();
    let (path, socket) = (file("toml"), file("sock"));
    let text = format!(
        "[link]\nrate = '1mbit'\n[metrics]\nlisten = '{METRICS}'\n[clients]\nsocket = {socket:?}\n"
    );
    fs::write(&path, text).unwrap();
    let ((handle, inbox), (started, start)) = (control::channel(), mpsc::channel());
    thread::spawn(move || {
        let config = Config::load(&path).unwrap();
        let mut daemon = Daemon::new(Shaper::open(&config).unwrap(), config, &path, inbox).unwrap();
        started.send(()).unwrap();
        daemon.serve().unwrap();
    });
    start.recv().unwrap();
    (
        handle,
        SocketAddr::from_abstract_name(&control_sockets()[0]).unwrap(),
    )
});

/// Beside this program.
fn file(extension: &str) -> PathBuf {
    std::env::current_exe().unwrap().with_extension(extension)
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [door, request @ ..] = input else { return };
    let (daemon, control) = &*DAEMON;
    let socket: OwnedFd = match door % 3 {
        0 => UnixStream::connect_addr(control).unwrap().into(),
        1 => TcpStream::connect(METRICS).unwrap().into(),
        _ => {
            let socket = fairwire_client::protocol::socket(SocketFlags::empty()).unwrap();
            net::connect(&socket, &SocketAddrUnix::new(file("sock")).unwrap()).unwrap();
            socket
        }
    };
    // Closing then leaves no TCP port in waiting.
    sockopt::set_socket_linger(&socket, Some(Default::default())).unwrap();
    let mut line = fs::File::from(socket);
    let _ = line.write(request);
    let _ = net::shutdown(&line, Shutdown::Write);
    let _ = line.read_to_end(&mut Vec::new());
    assert_eq!(daemon.status().unwrap().summary.refused_reloads, 0);
});
