//! Error codes, their messages, and the net that catches panics.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::{CString, c_char, c_int};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

use fairwire_client::{Closed, ConnectError, Reason};

/// An argument is NULL or out of range. Nothing has changed.
pub const FAIRWIRE_ERROR_INVALID: c_int = -1;
/// There is no such class or queue.
pub const FAIRWIRE_ERROR_NOT_FOUND: c_int = -2;
/// A class still has packets or children, or a callback called the object that called it.
pub const FAIRWIRE_ERROR_BUSY: c_int = -3;
/// The system refused a thread, memory or a descriptor.
pub const FAIRWIRE_ERROR_SYSTEM: c_int = -4;
/// A bug in fairwire. The object can only be freed.
pub const FAIRWIRE_ERROR_INTERNAL: c_int = -5;
/// No daemon of this version answers on the socket, or this user may not open it.
pub const FAIRWIRE_ERROR_UNREACHABLE: c_int = -6;
/// The daemon does not let this user connect so, or has no such class.
pub const FAIRWIRE_ERROR_FORBIDDEN: c_int = -7;
/// The user or the daemon has too many clients, or too much memory. Later may do.
pub const FAIRWIRE_ERROR_LIMIT: c_int = -8;
/// The daemon has stopped, died or dismissed the client. See fairwire_client_reconnect().
pub const FAIRWIRE_ERROR_CLOSED: c_int = -9;

thread_local! {
    static LAST: RefCell<CString> = RefCell::default();
}

/// Why this thread's last failed call failed, or "". It lasts until the thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn fairwire_last_error() -> *const c_char {
    LAST.try_with(|last| last.borrow().as_ptr())
        .unwrap_or(c"".as_ptr())
}

/// A code, whose message has been left for `fairwire_last_error`.
pub(crate) struct Failure(c_int);

impl Failure {
    #[cold]
    pub fn new(code: c_int, message: impl Display) -> Self {
        let message = CString::new(message.to_string().replace('\0', "\\0")).unwrap_or_default();
        // A thread that is ending has nowhere to keep it.
        let _ = LAST.try_with(|last| last.replace(message));
        Self(code)
    }

    pub fn invalid(message: impl Display) -> Self {
        Self::new(FAIRWIRE_ERROR_INVALID, message)
    }

    fn panicked(payload: &(dyn Any + Send)) -> Self {
        let text = (payload.downcast_ref::<String>().map(String::as_str))
            .or(payload.downcast_ref::<&str>().copied())
            .unwrap_or("a panic");
        Self::new(
            FAIRWIRE_ERROR_INTERNAL,
            format_args!("a bug in fairwire: {text}"),
        )
    }
}

impl From<fairwire_sched::Error> for Failure {
    fn from(error: fairwire_sched::Error) -> Self {
        let code = match error {
            fairwire_sched::Error::Unknown(_) => FAIRWIRE_ERROR_NOT_FOUND,
            fairwire_sched::Error::InUse(_) => FAIRWIRE_ERROR_BUSY,
            _ => FAIRWIRE_ERROR_INVALID,
        };
        Self::new(code, error)
    }
}

impl From<fairwire_metronome::Error> for Failure {
    fn from(error: fairwire_metronome::Error) -> Self {
        let code = match error {
            fairwire_metronome::Error::System(_) => FAIRWIRE_ERROR_SYSTEM,
            _ => FAIRWIRE_ERROR_INVALID,
        };
        Self::new(code, error)
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        let code = match &error {
            ConnectError::Unreachable { .. } | ConnectError::Protocol => FAIRWIRE_ERROR_UNREACHABLE,
            ConnectError::Memory(_) => FAIRWIRE_ERROR_SYSTEM,
            ConnectError::Refused(refusal) => match refusal.reason {
                Reason::Invalid => FAIRWIRE_ERROR_INVALID,
                Reason::Forbidden => FAIRWIRE_ERROR_FORBIDDEN,
                Reason::Limit => FAIRWIRE_ERROR_LIMIT,
            },
        };
        Self::new(code, error)
    }
}

impl From<Closed> for Failure {
    fn from(closed: Closed) -> Self {
        Self::new(FAIRWIRE_ERROR_CLOSED, closed)
    }
}

/// Runs the body of a C function, and returns its count or its code.
#[inline]
pub(crate) fn call(body: impl FnOnce() -> Result<usize, Failure>) -> c_int {
    // An `Object` that a panic left half changed refuses to be used again.
    let outcome = catch_unwind(AssertUnwindSafe(body));
    match outcome.unwrap_or_else(|payload| Err(Failure::panicked(&*payload))) {
        Ok(count) => count.try_into().unwrap_or(c_int::MAX),
        Err(Failure(code)) => code,
    }
}
