//! The kernel's queueing disciplines.

use std::io;

use netlink_packet_core::{DefaultNla, NLM_F_CREATE, NLM_F_ECHO, NLM_F_EXCL};
use netlink_packet_route::RouteNetlinkMessage::{GetQueueDiscipline, NewQueueDiscipline};
use netlink_packet_route::tc::{TcAttribute, TcHandle, TcMessage};

use crate::netlink::Netlink;

const TCA_OPTIONS: u16 = 2;

/// A message about a qdisc or a filter of this `kind`.
pub(crate) fn message(interface: u32, parent: TcHandle, handle: u32, kind: &str) -> TcMessage {
    let mut message = TcMessage::with_index(interface as i32);
    (message.header.parent, message.header.handle) = (parent, handle.into());
    message.attributes.push(TcAttribute::Kind(kind.into()));
    message
}

pub(crate) fn add(netlink: &Netlink, qdisc: TcMessage) -> io::Result<()> {
    let flags = NLM_F_CREATE | NLM_F_EXCL;
    netlink.request(NewQueueDiscipline(qdisc), flags).map(drop)
}

/// What the kernel says of the qdisc under `parent`.
pub(crate) fn describe(
    netlink: &Netlink,
    interface: u32,
    parent: TcHandle,
) -> io::Result<Vec<TcAttribute>> {
    let mut question = TcMessage::with_index(interface as i32);
    question.header.parent = parent;
    let mut answers = netlink.request(GetQueueDiscipline(question), NLM_F_ECHO)?;
    Ok(match answers.pop() {
        Some(NewQueueDiscipline(qdisc)) => qdisc.attributes,
        _ => Vec::new(),
    })
}

/// Puts a FIFO of `limit` frames before each of an interface's queues, whatever the system's default.
pub(crate) fn add_fifos(
    netlink: &Netlink,
    interface: u32,
    queues: u16,
    limit: u32,
) -> io::Result<()> {
    add(netlink, message(interface, TcHandle::ROOT, 1 << 16, "mq"))?;
    for minor in 1..=queues {
        let mut fifo = message(interface, TcHandle { major: 1, minor }, 0, "pfifo");
        let limit = DefaultNla::new(TCA_OPTIONS, limit.to_ne_bytes().into());
        fifo.attributes.push(TcAttribute::Other(limit));
        add(netlink, fifo)?;
    }
    Ok(())
}

/// The frames that an interface's root qdisc, and those under it, have dropped.
pub(crate) fn drops(netlink: &Netlink, interface: u32) -> io::Result<u64> {
    let drops = |attribute| match attribute {
        TcAttribute::Stats(stats) => Some(stats.drops.into()),
        _ => None,
    };
    let attributes = describe(netlink, interface, TcHandle::ROOT)?;
    Ok(attributes.into_iter().find_map(drops).unwrap_or(0))
}

/// Has an interface's frames go straight to its driver.
pub(crate) fn remove_queueing(netlink: &Netlink, interface: u32) -> io::Result<()> {
    add(netlink, message(interface, TcHandle::ROOT, 0, "noqueue"))
}
