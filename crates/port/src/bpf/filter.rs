//! A program as a `tc` filter, for kernels without tcx.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};

use netlink_packet_core::{NLM_F_CREATE, NLM_F_REPLACE};
use netlink_packet_route::RouteNetlinkMessage::{DelTrafficFilter, NewTrafficFilter};
use netlink_packet_route::tc::{
    TcAttribute, TcBpfFlags, TcFilterBpfOption, TcHandle, TcMessage, TcOption,
};

use super::Side;
use crate::netlink::Netlink;
use crate::{Interface, qdisc};

/// Tells this filter from others of its priority, so that the next run replaces one left behind.
const HANDLE: u32 = u32::from_be_bytes(*b"fwir");

const CLSACT: u32 = 0xffff_0000;

/// Removed when it is dropped. Its qdisc stays: removing one stops the interface for a moment.
pub(crate) struct Filter {
    netlink: Netlink,
    interface: Interface,
    side: Side,
    priority: u16,
}

impl Filter {
    pub(super) fn add(program: &OwnedFd, interface: &Interface, side: Side) -> io::Result<Self> {
        let netlink = Netlink::open()?;
        ensure_clsact(&netlink, interface)?;
        let mut filter = Self {
            netlink,
            interface: interface.clone(),
            side,
            priority: 1,
        };
        // All filters of one priority must be of one kind and protocol.
        while let Err(error) = filter.place(program) {
            if error.raw_os_error() != Some(libc::EINVAL) || filter.priority == u8::MAX.into() {
                return Err(error);
            }
            filter.priority += 1;
        }
        if filter.priority > 1 {
            tracing::warn!(
                "{}: filters below priority {} run ahead of fairwire's, and frames that they \
                 accept are not shaped; give them higher numbers",
                interface.name,
                filter.priority
            );
        }
        Ok(filter)
    }

    fn place(&self, program: &OwnedFd) -> io::Result<()> {
        let options = [
            TcFilterBpfOption::ProgFd(program.as_raw_fd() as u32),
            TcFilterBpfOption::ProgName("fairwire".into()),
            TcFilterBpfOption::Flags(TcBpfFlags::DirectAction),
        ];
        let mut message = self.message();
        (message.attributes).push(TcAttribute::Options(options.map(TcOption::Bpf).into()));
        let flags = NLM_F_CREATE | NLM_F_REPLACE;
        (self.netlink.request(NewTrafficFilter(message), flags)).map(drop)
    }

    fn message(&self) -> TcMessage {
        let mut message = qdisc::message(self.interface.index, parent(self.side), HANDLE, "bpf");
        let protocol = (libc::ETH_P_ALL as u16).to_be();
        message.header.info = u32::from(self.priority) << 16 | u32::from(protocol);
        message
    }
}

impl Drop for Filter {
    fn drop(&mut self) {
        match self.netlink.request(DelTrafficFilter(self.message()), 0) {
            Err(error) if error.raw_os_error() != Some(libc::ENODEV) => {
                tracing::warn!("{}: cannot remove its filter: {error}", self.interface.name);
            }
            _ => {}
        }
    }
}

fn parent(side: Side) -> TcHandle {
    TcHandle {
        minor: [TcHandle::MIN_INGRESS, TcHandle::MIN_EGRESS][side as usize],
        ..TcHandle::CLSACT
    }
}

/// Gives the interface the qdisc that holds filters.
fn ensure_clsact(netlink: &Netlink, interface: &Interface) -> io::Result<()> {
    let clsact = qdisc::message(interface.index, TcHandle::CLSACT, CLSACT, "clsact");
    match qdisc::add(netlink, clsact) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
        added => return added,
    }
    // The older `ingress` qdisc has the same place, and would run the filter on arriving frames.
    let present = qdisc::describe(netlink, interface.index, TcHandle::CLSACT)?;
    if !present.contains(&TcAttribute::Kind("clsact".into())) {
        return Err(io::Error::other(
            "it has an `ingress` qdisc; replace that with `clsact`, which takes the same filters",
        ));
    }
    Ok(())
}
