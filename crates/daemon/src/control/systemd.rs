//! What a service manager is told, if one started the process.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::{env, io, thread};

use sd_notify::NotifyState;

use crate::live::Shaper;

/// The library's own `notify` takes every address for a path, even an abstract one.
fn notify(states: &[NotifyState]) {
    let Some(name) = env::var_os("NOTIFY_SOCKET") else {
        return;
    };
    let address = match name.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name),
        None => SocketAddr::from_pathname(&name),
    };
    let message = String::from_iter(states.iter().map(|state| format!("{state}\n")));
    let send = |address| UnixDatagram::unbound()?.send_to_addr(message.as_bytes(), &address);
    if let Err(error) = address.and_then(send) {
        tracing::debug!("cannot notify the service manager: {error}");
    }
}

/// After the start, and after each reload, with why that was refused if it was.
pub(super) fn ready(refusal: Option<&str>) {
    // A line break would start another assignment.
    let status = match refusal.and_then(|reason| reason.lines().next()) {
        Some(reason) => format!("Shaping by the old configuration: {reason}"),
        None => "Shaping".into(),
    };
    notify(&[NotifyState::Ready, NotifyState::Status(&status)]);
}

pub(super) fn reloading() {
    if let Ok(time) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, time]);
    }
}

pub(super) fn stopping() {
    notify(&[NotifyState::Stopping]);
}

/// Vouches for the process for as long as every relay polls. It has a thread of its own, so that a
/// long reload is not taken for a hang. Dropping it ends that.
pub(super) struct Watchdog {
    _alive: Sender<()>,
}

impl Watchdog {
    /// `None` if the service manager asks for none.
    pub fn start(shaper: &Shaper) -> io::Result<Option<Self>> {
        let Some(timeout) = sd_notify::watchdog_enabled().filter(|it| !it.is_zero()) else {
            return Ok(None);
        };
        let ((alive, end), mut relays) = (mpsc::channel(), shaper.roll_call());
        let watch = move || {
            while end.recv_timeout(timeout / 4) == Err(RecvTimeoutError::Timeout) {
                if relays.is_answered() {
                    notify(&[NotifyState::Watchdog]);
                }
            }
        };
        thread::Builder::new()
            .name("watchdog".into())
            .spawn(watch)?;
        Ok(Some(Self { _alive: alive }))
    }
}
