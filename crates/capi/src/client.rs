//! A connection to the daemon, of either kind.

use std::ffi::{OsStr, c_char, c_int};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::ffi::OsStrExt;
use std::time::Duration;

use ::fairwire_client::{Direction, Frames, Grants, Options, Receipt};

use crate::object::Object;
use crate::pointer::{cradle, given, one, place, text};
use crate::status::{Failure, call};

/// Where a client connects, and what it asks for.
#[repr(C)]
pub struct fairwire_client_options {
    /// The name of its class in the daemon's configuration. It is required.
    pub class_name: *const c_char,
    /// The daemon's socket. The default is /run/fairwire/clients.sock.
    pub socket: *const c_char,
    /// Whether it asks for grants and sends by itself. By default it hands over frames.
    pub grants: bool,
    /// Whether it sends down the link. By default it sends up.
    pub down: bool,
    /// Its longest packet. The default is the daemon's `max_frame`, and for frames 1,522 at most.
    pub max_len: u32,
    /// How many packets its mailbox holds, up to 4,096. As many again can wait in the class.
    pub capacity: usize,
    /// How long each step of connecting may take. The default is 10 s.
    pub timeout: u64,
}

/// What a client was given, and has lost.
#[repr(C)]
pub struct fairwire_client_info {
    /// How many packets its mailbox holds.
    pub capacity: usize,
    /// Its longest packet.
    pub max_len: usize,
    /// How many of its packets the daemon had dropped, when it last sent one.
    pub dropped: u64,
    /// The descriptor to poll after fairwire_client_arm(). Reconnecting changes it.
    pub fd: c_int,
}

/// Sends through a daemon, with no system call for a packet. It serves one thread at a time.
pub struct fairwire_client(Object<Session>);

pub(crate) struct Session {
    pub sender: Sender,
    pub tally: Tally,
}

pub(crate) enum Sender {
    Frames(Frames),
    Grants(Grants),
}

/// The drops that receipts have reported.
#[derive(Default)]
pub(crate) struct Tally(u64);

impl Tally {
    /// Returns how many packets were taken.
    #[inline]
    pub fn count(&mut self, receipt: Receipt) -> usize {
        self.0 = self.0.wrapping_add(receipt.dropped);
        receipt.accepted
    }
}

/// Evaluates `$body` for a sender of either kind.
macro_rules! either {
    ($session:expr, $sender:ident => $body:expr) => {
        match &mut $session.sender {
            Sender::Frames($sender) => $body,
            Sender::Grants($sender) => $body,
        }
    };
}

/// The body of a C function on a client, which must be NULL or valid.
#[inline]
pub(crate) unsafe fn with(
    client: *const fairwire_client,
    body: impl FnOnce(&mut Session) -> Result<usize, Failure>,
) -> c_int {
    // SAFETY: the caller's promise.
    call(|| unsafe { one(client, "client") }?.0.with(body))
}

impl fairwire_client_options {
    /// Its pointers must be NULL or valid.
    unsafe fn read(&self) -> Result<Options, Failure> {
        // SAFETY: the caller's promise.
        let (class, socket) = unsafe { (text(self.class_name), text(self.socket)) };
        let class = (class.and_then(|class| class.to_str().ok()))
            .ok_or_else(|| Failure::invalid("`class_name` must name a class, in UTF-8"))?;
        let mut options = Options::new(class);
        if let Some(socket) = socket {
            options = options.socket(OsStr::from_bytes(socket.to_bytes()));
        }
        if self.down {
            options = options.direction(Direction::Down);
        }
        if let Some(max_len) = given(self.max_len) {
            options = options.max_len(max_len);
        }
        if let Some(timeout) = given(self.timeout) {
            options = options.timeout(Duration::from_nanos(timeout));
        }
        Ok(options.capacity(given(self.capacity).unwrap_or(Options::DEFAULT_CAPACITY)))
    }
}

/// Connects to a daemon.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_connect(
    options: *const fairwire_client_options,
    client: *mut *mut fairwire_client,
) -> c_int {
    // SAFETY: the crate's contract.
    call(|| unsafe {
        let (made, options) = (cradle(client, "client")?, one(options, "options")?);
        let sender = match options.grants {
            true => Sender::Grants(Grants::connect(&options.read()?)?),
            false => Sender::Frames(Frames::connect(&options.read()?)?),
        };
        let tally = Tally::default();
        *made = Box::into_raw(Box::new(fairwire_client(Object::new(Session {
            sender,
            tally,
        }))));
        Ok(0)
    })
}

/// Connects anew with the same options, as after FAIRWIRE_ERROR_CLOSED. No earlier request is
/// answered after that. On failure nothing changes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_reconnect(client: *mut fairwire_client) -> c_int {
    let body = |session: &mut Session| {
        either!(session, sender => sender.reconnect())?;
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// Disconnects, and frees the client. Frames that it handed over still go out. NULL is allowed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_close(client: *mut fairwire_client) -> c_int {
    call(|| {
        if !client.is_null() {
            // SAFETY: `fairwire_client_connect` boxed it, and the caller gives it up.
            drop(unsafe { Box::from_raw(client) });
        }
        Ok(0)
    })
}

/// Waits for a reply, or with frames for room in the mailbox, for `timeout` at most. It spins
/// briefly, then blocks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_wait(client: *mut fairwire_client, timeout: u64) -> c_int {
    let body = |session: &mut Session| {
        either!(session, sender => sender.wait(Duration::from_nanos(timeout)))?;
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// For an event loop, each time before it blocks: has the client's descriptor become readable when
/// fairwire_client_wait() would return. Returns 1, or 0 if that is so already: then don't block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_arm(client: *mut fairwire_client) -> c_int {
    let body = |session: &mut Session| Ok(either!(session, sender => sender.arm()).into());
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// Reads a client's limits, drops and descriptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_describe(
    client: *const fairwire_client,
    info: *mut fairwire_client_info,
) -> c_int {
    let body = |session: &mut Session| {
        let described = either!(session, sender => fairwire_client_info {
            capacity: sender.capacity(),
            max_len: sender.max_len(),
            dropped: session.tally.0,
            fd: sender.as_fd().as_raw_fd(),
        });
        // SAFETY: the crate's contract.
        unsafe { place(info, "info") }?.write(described);
        Ok(0)
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}
