//! A client that asks for grants, and sends by itself.

use std::ffi::c_int;

use ::fairwire_client::{Closed, Grants, Reply, Request, SendError};

use crate::client::{Sender, Session, Tally, fairwire_client, with};
use crate::packet::{FAIRWIRE_ECN_CAPABLE, FAIRWIRE_ECN_MARKED, fairwire_cause};
use crate::pointer::{array, places};
use crate::status::Failure;

/// A request to send one packet.
#[repr(C)]
pub struct fairwire_request {
    /// Your own number for it, up to 8,388,607. It comes back in one reply.
    pub handle: u32,
    /// The length of its Ethernet frame without the checksum. The daemon adds the link's overhead.
    pub len: u32,
    /// A hash of its flow, for a class with flow queues.
    pub flow: u32,
    /// FAIRWIRE_ECN_CAPABLE, or 0.
    pub flags: u32,
}

/// What became of a request.
#[repr(C)]
pub struct fairwire_reply {
    /// The handle that it came with.
    pub handle: u32,
    /// The bytes charged.
    pub len: u32,
    /// FAIRWIRE_GRANTED if the packet is to be sent now, or else why it is not to be sent.
    pub cause: fairwire_cause,
    /// FAIRWIRE_ECN_MARKED, or 0.
    pub flags: u32,
}

impl fairwire_request {
    #[inline]
    fn read(&self) -> Result<Request, impl std::error::Error> {
        let ecn = self.flags & FAIRWIRE_ECN_CAPABLE != 0;
        Request::new(self.handle, self.len).map(|request| request.with_flow(self.flow, ecn))
    }
}

impl From<Reply> for fairwire_reply {
    #[inline]
    fn from(reply: Reply) -> Self {
        match reply {
            Ok(grant) => Self {
                handle: grant.handle,
                len: grant.len,
                cause: fairwire_cause::FAIRWIRE_GRANTED,
                flags: if grant.marked { FAIRWIRE_ECN_MARKED } else { 0 },
            },
            Err(dropped) => Self {
                handle: dropped.handle,
                len: dropped.len,
                cause: dropped.cause.into(),
                flags: 0,
            },
        }
    }
}

#[inline]
fn parts(session: &mut Session) -> Result<(&mut Grants, &mut Tally), Failure> {
    match &mut session.sender {
        Sender::Grants(grants) => Ok((grants, &mut session.tally)),
        Sender::Frames(_) => Err(Failure::invalid(
            "this client hands over frames, and gets no grants",
        )),
    }
}

/// Puts requests in the mailbox, in order, and returns how many it took: 0 if it is full. It never
/// waits. It stops at a request that is out of range, and fails only if that is the first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_request(
    client: *mut fairwire_client,
    requests: *const fairwire_request,
    count: usize,
) -> c_int {
    let body = |session: &mut Session| {
        let (sender, tally) = parts(session)?;
        // SAFETY: the crate's contract.
        let requests = unsafe { array(requests, count, "requests") }?;
        if let Some(Err(error)) = requests.first().map(fairwire_request::read) {
            return Err(Failure::invalid(error));
        }
        match sender.send_batch(requests.iter().map_while(|request| request.read().ok())) {
            Ok(receipt) => Ok(tally.count(receipt)),
            Err(SendError::Full) => Ok(0),
            Err(SendError::Closed) => Err(Closed.into()),
        }
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}

/// Fills `replies` with up to `max`, and returns how many. It never waits, and reports a daemon
/// that has gone only once no reply is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn fairwire_client_receive(
    client: *mut fairwire_client,
    replies: *mut fairwire_reply,
    max: usize,
) -> c_int {
    let body = |session: &mut Session| {
        // SAFETY: the crate's contract.
        let mut replies = unsafe { places(replies, max, "replies") }?.iter_mut();
        let received = parts(session)?.0.receive(max, move |reply| {
            if let Some(place) = replies.next() {
                place.write(reply.into());
            }
        });
        Ok(received?)
    };
    // SAFETY: the crate's contract.
    unsafe { with(client, body) }
}
