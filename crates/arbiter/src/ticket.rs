//! Whose a packet is, and where it goes when it leaves the scheduler.

use std::num::NonZeroU64;

/// A client's number. Numbers are used again once a client's last packet has gone.
pub(crate) type ClientId = usize;

/// The number under which [`Arbiter::scan_with`](crate::Arbiter::scan_with) queues packets.
pub(crate) const HOLDER: ClientId = 0;

/// From the low end: 32 bits of handle, three flags and the client's number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Ticket(NonZeroU64);

impl Ticket {
    const PRESENT: NonZeroU64 = NonZeroU64::new(1 << 32).unwrap();
    /// The packet goes back to its client, and not to the sink.
    const GRANT: u64 = 1 << 33;
    /// The handle is the number of a bundle.
    const BUNDLE: u64 = 1 << 34;
    const CLIENT_SHIFT: u32 = 35;

    /// A client's ticket before it has a handle.
    #[inline]
    pub fn blank(client: ClientId, grants: bool) -> Self {
        let grant = u64::from(grants) * Self::GRANT;
        Self(Self::PRESENT | grant | (client as u64) << Self::CLIENT_SHIFT)
    }

    /// Fills in a blank ticket for one packet.
    #[inline]
    pub fn for_packet(self, handle: u32) -> Self {
        Self(self.0 | u64::from(handle))
    }

    /// The ticket of the bundle that this ticket's packet begins.
    pub fn for_bundle(self, bundle: u32) -> Self {
        let blank = Self::blank(self.client(), self.is_grant());
        Self(blank.for_packet(bundle).0 | Self::BUNDLE)
    }

    #[inline]
    pub fn handle(self) -> u32 {
        self.0.get() as u32
    }

    #[inline]
    pub fn client(self) -> ClientId {
        (self.0.get() >> Self::CLIENT_SHIFT) as ClientId
    }

    #[inline]
    pub fn is_grant(self) -> bool {
        self.0.get() & Self::GRANT != 0
    }

    #[inline]
    pub fn is_bundle(self) -> bool {
        self.0.get() & Self::BUNDLE != 0
    }
}
