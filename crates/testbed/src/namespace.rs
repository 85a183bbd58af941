//! Private network namespaces, joined by veth pairs.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, AsRawFd};
use std::process::{self, Child, Command, Stdio};
use std::time::{Duration, Instant};
use std::{panic, thread};

use rustix::process::{Pid, Signal, kill_process};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::{has_programs, skip};

/// A network namespace with no name. It lasts while this value, or a process in it, does.
///
/// IPv6 starts turned off in it, so that interfaces stay silent.
#[derive(Debug)]
pub struct Namespace(File);

impl Namespace {
    /// A new namespace. Without the right to make one, the test is [skipped](skip).
    #[track_caller]
    pub fn new() -> Option<Self> {
        if !has_programs(&["unshare", "nsenter", "ip"]) {
            return None;
        }
        // The shell says when it is inside, and stays until its input closes.
        let script = "echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6; echo; read -r _";
        let mut founder = Command::new("unshare")
            .args(["--net", "sh", "-c", script])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .expect("unshare starts");
        let inside = founder
            .stdout
            .take()
            .expect("it was piped")
            .read_exact(&mut [0]);
        let file = inside.and_then(|()| File::open(format!("/proc/{}/ns/net", founder.id())));
        founder.wait().expect("unshare ends");
        if file.is_err() {
            skip("making a network namespace needs root");
        }
        file.ok().map(Self)
    }

    fn path(&self) -> String {
        format!("/proc/{}/fd/{}", process::id(), self.0.as_raw_fd())
    }

    /// A command that runs in the namespace: a program and its arguments, separated by spaces.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("nsenter");
        command
            .arg(format!("--net={}", self.path()))
            .args(line.split_whitespace());
        command
    }

    /// Runs a [command](Self::command) and returns what it printed. Panics if it fails.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        let output = self.command(line).output().expect("nsenter starts");
        let [out, err] = [&output.stdout, &output.stderr].map(|text| String::from_utf8_lossy(text));
        assert!(output.status.success(), "`{line}` failed: {out}{err}");
        out.into_owned()
    }

    /// Calls `work` on a thread in the namespace. Sockets that it opens stay there.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            move_into_link_name_space(self.0.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("the namespace can be entered");
            work()
        };
        thread::scope(|scope| scope.spawn(inside).join())
            .unwrap_or_else(|p| panic::resume_unwind(p))
    }
}

/// Joins two namespaces by a veth pair with the given names, and brings it up.
///
/// `options`, such as `mtu 9000`, go to `ip link add` for both ends.
pub fn veth(a: (&Namespace, &str), b: (&Namespace, &str), options: &str) {
    let peer = format!("peer name {} {options} netns {}", b.1, b.0.path());
    a.0.run(&format!("ip link add {} {options} type veth {peer}", a.1));
    for (namespace, name) in [a, b] {
        namespace.run(&format!("ip link set {name} up"));
    }
    for (namespace, name) in [a, b] {
        let show = format!("ip link show {name}");
        eventually("the veth pair is up", || {
            namespace.run(&show).contains("state UP")
        });
    }
}

/// Waits until `condition` holds. Panics, naming `what`, after ten seconds.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(
            start.elapsed() < Duration::from_secs(10),
            "timed out waiting until {what}"
        );
        thread::sleep(Duration::from_millis(2));
    }
}

/// A child process that is killed, if it still runs, when this is dropped.
#[derive(Debug)]
pub struct Process(pub Child);

impl Process {
    /// Sends the process a signal.
    pub fn signal(&self, signal: Signal) -> io::Result<()> {
        Ok(kill_process(Pid::from_child(&self.0), signal)?)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
