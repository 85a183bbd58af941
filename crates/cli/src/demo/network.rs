//! Three private network namespaces in a row: sender, shaper, receiver.
//!
//! Each namespace belongs to a thread of this process and has no name, so the kernel removes it,
//! with its interfaces, however the process ends.

use std::io;
use std::net::Ipv4Addr;
use std::sync::mpsc::{self, Sender};
use std::thread;

use anyhow::Context;
use rustix::io::Errno;
use rustix::thread::UnshareFlags;

use fairwire_port::veth;

pub const SENDER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 1);
pub const RECEIVER: Ipv4Addr = Ipv4Addr::new(192, 0, 2, 2);
/// The shaper's interfaces: towards the sender, and towards the receiver.
pub const INTERFACES: [&str; 2] = ["wan0", "lan0"];

/// The hosts on either side of the calling thread's namespace.
pub struct Network {
    pub sender: Host,
    pub receiver: Host,
}

impl Network {
    /// Moves the calling thread into a new namespace that holds [`INTERFACES`].
    /// Without root, it must be the process's only thread.
    pub fn enter() -> anyhow::Result<Self> {
        match unshare(UnshareFlags::NEWNET) {
            Err(Errno::PERM) => unshare(UnshareFlags::NEWUSER | UnshareFlags::NEWNET),
            outcome => outcome,
        }
        .map_err(|error| match error {
            Errno::NOSPC => io::Error::other("a limit in /proc/sys/user allows no more"),
            error => error.into(),
        })
        .context("this system forbids private network namespaces")?;
        let wire = |address, interface| {
            Host::new(address, interface)
                .context("this system forbids veth pairs in private network namespaces")
        };
        Ok(Self {
            sender: wire(SENDER, INTERFACES[0])?,
            receiver: wire(RECEIVER, INTERFACES[1])?,
        })
    }
}

type Job = Box<dyn FnOnce() + Send>;

/// A namespace with one address, at the far end of a veth pair.
pub struct Host(Sender<Job>);

impl Host {
    fn new(address: Ipv4Addr, peer: &'static str) -> io::Result<Self> {
        // Linux reports a veth's carrier at once only if its index differs from its peer's.
        const INDEX: u32 = 100;
        let shaper = rustix::thread::gettid().as_raw_pid() as u32;
        let (jobs, queue) = mpsc::channel::<Job>();
        thread::Builder::new().spawn(|| queue.into_iter().for_each(|job| job()))?;
        let host = Self(jobs);
        host.run(move || {
            unshare(UnshareFlags::NEWNET)?;
            veth::add("eth0", INDEX, peer, shaper)?;
            veth::add_address(INDEX, address, 24)?;
            veth::set_up("eth0")
        })?;
        veth::set_up(peer)?;
        Ok(host)
    }

    /// Runs `job` in the host's namespace, where the sockets and threads that it makes stay.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce() -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let (result, outcome) = mpsc::channel();
        // If the host's thread is gone, so is the job, and the wait below fails.
        let _ = self.0.send(Box::new(move || drop(result.send(job()))));
        outcome.recv().map_err(io::Error::other)?
    }
}

#[allow(unsafe_code)]
fn unshare(flags: UnshareFlags) -> Result<(), Errno> {
    // SAFETY: only unsharing the table of file descriptors is unsafe, and no caller asks for that.
    unsafe { rustix::thread::unshare_unsafe(flags) }
}
