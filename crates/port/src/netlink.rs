//! Requests to the kernel by netlink, and their answers.

use std::io;
use std::os::fd::OwnedFd;

use netlink_packet_core::{
    NLM_F_ACK, NLM_F_REQUEST, NetlinkDeserializable, NetlinkHeader, NetlinkMessage, NetlinkPayload,
    NetlinkSerializable,
};
use netlink_packet_route::RouteNetlinkMessage;
use rustix::net::{AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

use crate::exclusive::Exclusive;

/// One routing request in the calling thread's namespace.
pub(crate) fn request(
    message: RouteNetlinkMessage,
    flags: u16,
) -> io::Result<Vec<RouteNetlinkMessage>> {
    Netlink::open()?.request(message, flags)
}

/// A way to the namespace that it was opened in, from any thread.
pub(crate) struct Netlink(Box<Exclusive<OwnedFd>>);

impl Netlink {
    /// For routing messages.
    pub fn open() -> io::Result<Self> {
        Self::open_for(None)
    }

    pub fn open_for(protocol: Option<Protocol>) -> io::Result<Self> {
        let (family, kind) = (AddressFamily::NETLINK, SocketType::RAW);
        let socket = rustix::net::socket_with(family, kind, SocketFlags::CLOEXEC, protocol)?;
        Ok(Self(Box::new(Exclusive::new(socket))))
    }

    /// Sends `message`, and reads until the kernel is done with it.
    pub fn request<T>(&self, message: T, flags: u16) -> io::Result<Vec<T>>
    where
        T: NetlinkSerializable + NetlinkDeserializable,
    {
        let payload = NetlinkPayload::InnerMessage(message);
        let mut request = NetlinkMessage::new(NetlinkHeader::default(), payload);
        request.header.flags = NLM_F_REQUEST | NLM_F_ACK | flags;
        request.finalize();
        let mut buffer = vec![0; 64 << 10];
        request.serialize(&mut buffer[..request.buffer_len()]);
        let socket = self.0.enter();
        rustix::net::send(
            &*socket,
            &buffer[..request.buffer_len()],
            SendFlags::empty(),
        )?;

        let (mut answers, mut garbled) = (Vec::new(), None);
        loop {
            let (len, _) = rustix::net::recv(&*socket, &mut buffer[..], RecvFlags::empty())?;
            let mut rest = &buffer[..len];
            while !rest.is_empty() {
                let reply = NetlinkMessage::deserialize(rest).map(|reply| reply.payload);
                let len = rest.first_chunk().map_or(0, |&len| u32::from_ne_bytes(len));
                rest = rest
                    .get(len.next_multiple_of(4).max(4) as usize..)
                    .unwrap_or_default();
                match reply {
                    Ok(NetlinkPayload::InnerMessage(answer)) => answers.push(answer),
                    Ok(NetlinkPayload::Error(error)) if error.code.is_some() => {
                        return Err(error.to_io());
                    }
                    Ok(NetlinkPayload::Done(dump)) if dump.code < 0 => {
                        return Err(io::Error::from_raw_os_error(-dump.code));
                    }
                    Ok(_) => return garbled.map_or(Ok(answers), Err),
                    // The rest must still be read, or it would answer the next request.
                    Err(error) => garbled = Some(io::Error::other(error)),
                }
            }
        }
    }
}
