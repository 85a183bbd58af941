//! Who gets in, with how much, and for how long.

use std::fs::{self, Permissions};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::thread;

use fairwire_client::protocol::{self, Answer};
use fairwire_client::{Closed, Frames};
use fairwire_testbed::skip;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{self, RecvFlags, SendFlags, Shutdown, SocketAddrUnix, SocketFlags};
use rustix::process::{Uid, geteuid};

use super::*;

const HELLO: [u8; 23] = *b"fwc1H\0\x01\0\x10\0\0\0\0\0\0\0default";

/// Connects in a thread of another user.
fn connect_as<T: Send>(user: u32, options: &Options, connect: fn(&Options) -> T) -> T {
    let change = || {
        rustix::thread::set_thread_uid(Uid::from_raw(user)).unwrap();
        connect(options)
    };
    thread::scope(|scope| scope.spawn(change).join().unwrap())
}

/// A daemon whose directory other users can enter, if this process can act as them.
fn public(rest: &str) -> Option<Daemon> {
    let may_change = || rustix::thread::set_thread_uid(Uid::from_raw(1001)).is_ok();
    if !geteuid().is_root() || !thread::spawn(may_change).join().unwrap() {
        skip("acting as another user needs root");
        return None;
    }
    let daemon = Daemon::start(rest);
    fs::set_permissions(&daemon.directory, Permissions::from_mode(0o755)).unwrap();
    Some(daemon)
}

fn dial(daemon: &Daemon) -> OwnedFd {
    let socket = protocol::socket(SocketFlags::empty()).unwrap();
    net::connect(&socket, &SocketAddrUnix::new(daemon.socket()).unwrap()).unwrap();
    socket
}

#[test]
fn by_default_only_the_daemon_s_user_connects() {
    let Some(daemon) = public("") else { return };
    let options = daemon.options("default");
    assert!(Grants::connect(&options).is_ok());
    assert!(matches!(
        connect_as(1001, &options, Grants::connect),
        Err(ConnectError::Unreachable { .. })
    ));
    fs::set_permissions(daemon.socket(), Permissions::from_mode(0o666)).unwrap();
    assert_refused(
        connect_as(1001, &options, Grants::connect),
        Reason::Forbidden,
        "user 1001 may not connect",
    );
}

#[test]
fn a_user_has_only_the_classes_and_modes_that_are_listed_and_its_own_limits() {
    let Some(daemon) = public(&format!(
        "max_clients = 4
        allow = [
            {{ user = 1001, classes = 'office' }},
            {{ user = [1002, 'root'], classes = 'backup', modes = 'grants' }},
        ]
        {CLASSES}"
    )) else {
        return;
    };
    let grants = |user, class| connect_as(user, &daemon.options(class), Grants::connect);
    let frames = |user, class| connect_as(user, &daemon.options(class), Frames::connect);
    for (user, class) in [
        (1001, "backup"),
        (1001, "default"),
        (1002, "calls"),
        (0, "office"),
    ] {
        assert_refused(grants(user, class), Reason::Forbidden, "there is no class");
    }
    assert_refused(
        frames(1002, "backup"),
        Reason::Forbidden,
        "may not hand over frames",
    );
    assert_refused(grants(1003, "backup"), Reason::Forbidden, "may not connect");

    let _held =
        ["office", "calls", "office/default", "calls"].map(|class| frames(1001, class).unwrap());
    assert_refused(grants(1001, "calls"), Reason::Limit, "`max_clients` of 4");
    assert!(ask(&mut grants(1002, "backup").unwrap(), 100).is_ok());
}

#[test]
fn what_cannot_be_served_is_refused_with_its_reason() {
    let daemon = Daemon::start(
        "max_frame = 2000\n[[class]]\nname = 'a'\n[[class]]\nname = 'b'\nparent = 'a'",
    );
    for class in ["(control)", "a", "nothing", "", "\u{1b}[2J"] {
        let printed = class.replace('\u{1b}', "?");
        assert_refused(
            Grants::connect(&daemon.options(class)),
            Reason::Forbidden,
            &format!("`{printed}`"),
        );
    }
    for (options, words) in [
        (daemon.options("b").max_len(2001), "`max_frame` of 2000"),
        (daemon.options("b").max_len(0), "from 14 to 65535"),
        (daemon.options("b").capacity(4097), "from 1 to 4096"),
        (daemon.options(&"b".repeat(5000)), "too long"),
    ] {
        assert_refused(Frames::connect(&options), Reason::Invalid, words);
    }
    daemon.await_empty();
}

#[test]
fn memory_is_limited_and_comes_back() {
    let daemon = Daemon::start("max_memory = '2MiB'");
    let connect = || Frames::connect(&daemon.options("default"));
    let clients = [connect().unwrap(), connect().unwrap()];
    assert_eq!(daemon.shaper.clients().unwrap().bytes, 2 * (808 << 10));
    assert_refused(connect(), Reason::Limit, "`max_memory` of 2097152");
    drop(clients);
    daemon.await_empty();
    assert!(connect().is_ok());
}

#[test]
fn silence_and_nonsense_on_the_socket_hold_nobody_up() {
    let daemon = Daemon::start("");
    let silent = dial(&daemon);
    let mut rng = fastrand::Rng::with_seed(0);
    for round in 0..300 {
        let mut hello = HELLO;
        let (place, value) = (rng.usize(..hello.len()), rng.u8(..));
        hello[place] = value;
        let socket = dial(&daemon);
        let len = if round % 3 == 0 {
            rng.usize(1..hello.len())
        } else {
            hello.len()
        };
        net::send(&socket, &hello[..len], SendFlags::empty()).unwrap();
        let answer = protocol::await_answer(socket.as_fd()).unwrap().unwrap();
        assert!(
            matches!(answer, Answer::Refusal(_))
                || len == hello.len() && hello.starts_with(b"fwc1H") && hello.ends_with(b"default")
        );
        let _ = net::send(&socket, &[value; 5000], SendFlags::NOSIGNAL);
    }
    assert!(
        ask(
            &mut Grants::connect(&daemon.options("default")).unwrap(),
            100
        )
        .is_ok()
    );
    drop(silent);
    daemon.await_empty();
}

/// Each such offer is a descriptor in flight, and Linux lets the daemon have only so many.
#[test]
fn an_offer_that_is_never_received_counts_against_its_user_until_the_socket_is_closed() {
    let daemon = Daemon::start("max_clients = 2");
    let sockets = [false, true].map(|claims_to_be_ready| {
        let socket = dial(&daemon);
        net::send(&socket, &HELLO, SendFlags::empty()).unwrap();
        net::recv(&socket, &mut [0; 16], RecvFlags::PEEK).unwrap();
        match claims_to_be_ready {
            true => _ = net::send(&socket, &[1], SendFlags::empty()).unwrap(),
            false => net::shutdown(&socket, Shutdown::Write).unwrap(),
        }
        poll(&mut [PollFd::new(&socket, PollFlags::RDHUP)], None).unwrap();
        socket
    });
    // Long enough for whatever could be reclaimed to be so.
    thread::sleep(Duration::from_millis(50));
    let connect = || Grants::connect(&daemon.options("default"));
    assert_refused(connect(), Reason::Limit, "`max_clients` of 2");
    drop(sockets);
    daemon.await_empty();
    assert!(connect().is_ok());
}

#[test]
fn a_client_that_does_not_seal_its_memory_gets_no_seat() {
    let daemon = Daemon::start("");
    let socket = dial(&daemon);
    let answers = [&HELLO[..], &[1]].map(|message| {
        net::send(&socket, message, SendFlags::empty()).unwrap();
        protocol::await_answer(socket.as_fd()).unwrap().unwrap()
    });
    assert!(
        matches!(&answers, [Answer::Offer(_), Answer::Refusal(no)] if no.message.contains("sealed")),
        "{answers:?}"
    );
    daemon.await_empty();
}

#[test]
fn a_reload_closes_only_the_clients_that_it_must() {
    let mut daemon = Daemon::start(CLASSES);
    let connect = |class| Grants::connect(&daemon.options(class).max_len(1500)).unwrap();
    let [mut stays, mut deleted, mut barred] = ["calls", "backup", "default"].map(connect);
    let mut long = Frames::connect(&daemon.options("calls").max_len(9000)).unwrap();
    let mut short = Frames::connect(&daemon.options("calls")).unwrap();

    let user = geteuid().as_raw();
    let rest = format!(
        "max_frame = 2000\nallow = [{{ user = {user}, classes = 'calls' }}]\n[[class]]\nname = 'calls'"
    );
    daemon
        .reload(config(&daemon.directory, FAST, &rest))
        .unwrap();
    assert_eq!(
        [deleted.wait(LOST), barred.wait(LOST), long.wait(LOST)],
        [Err(Closed); 3]
    );
    assert_refused(barred.reconnect(), Reason::Forbidden, "no class `default`");
    assert_eq!(ask(&mut stays, 100).unwrap().len, 124);

    let bare = format!("{FAST}\noverhead = 'none'");
    daemon
        .reload(config(&daemon.directory, &bare, &rest))
        .unwrap();
    assert_eq!(stays.wait(LOST), Err(Closed));
    stays.reconnect().unwrap();
    assert_eq!(ask(&mut stays, 100).unwrap().len, 100);
    short.send(&[0; 100]).unwrap();
    receive(&daemon.ends[1], &daemon.pool, 1);
    assert_eq!(
        daemon.counters(Direction::Up, "calls").bytes,
        124 + 100 + 100
    );

    let nobody = "allow = [{ user = 'no-such-user', classes = 'default' }]";
    for (new, words) in [
        (config(&daemon.directory, FAST, nobody), "`no-such-user`"),
        (
            config(&TempDir::new().unwrap(), FAST, ""),
            "needs a restart",
        ),
        (
            Config::parse("link.rate = '1gbit'").unwrap(),
            "needs a restart",
        ),
    ] {
        assert!(daemon.reload(new).unwrap_err().to_string().contains(words));
    }
    assert!(ask(&mut stays, 100).is_ok());
}

#[test]
fn only_a_dead_socket_is_replaced() {
    let directory = TempDir::new().unwrap();
    let (config, path) = (
        config(&directory, FAST, ""),
        directory.path().join("socket"),
    );
    let failure = || Shaper::open(&config).map(drop).unwrap_err().to_string();
    fs::write(&path, "precious").unwrap();
    assert!(failure().contains("not a socket"));
    assert_eq!(fs::read(&path).unwrap(), b"precious");

    fs::remove_file(&path).unwrap();
    let listener = UnixListener::bind(&path).unwrap();
    assert!(failure().contains("another process listens"));
    drop(listener);
    let _shaper = Shaper::open(&config).unwrap();
    assert!(failure().contains("another process listens"));

    let options = Options::new("default").socket(&path).timeout(LOST);
    assert!(ask(&mut Grants::connect(&options).unwrap(), 100).is_ok());
    assert_refused(Frames::connect(&options), Reason::Invalid, "no interface");
}
