//! Writes well-formed frames, for previews, traffic generators and tests.

use std::net::{IpAddr, Ipv6Addr, SocketAddr};

use crate::checksum;
use crate::wire::{IPV4_HEADER, IPV6_HEADER, ether_type, length_field, ppp, protocol, put16};

/// An Ethernet frame to be built. If only one address is IPv6, the other is mapped into it.
#[derive(Clone, Debug)]
#[must_use]
pub struct Frame {
    src: SocketAddr,
    dst: SocketAddr,
    protocol: u8,
    macs: [[u8; 6]; 2],
    vlans: Vec<u16>,
    labels: Vec<u32>,
    pppoe: bool,
    dscp: u8,
    ecn: u8,
    hops: u8,
    tcp: [u8; 16],
    payload: Vec<u8>,
    len: usize,
}

impl Frame {
    /// A UDP datagram.
    pub fn udp(src: SocketAddr, dst: SocketAddr) -> Self {
        Self::new(src, dst, protocol::UDP)
    }

    /// A TCP segment that acknowledges.
    pub fn tcp(src: SocketAddr, dst: SocketAddr) -> Self {
        Self::new(src, dst, protocol::TCP)
    }

    /// A packet of any protocol, with zero for its ports if it has them.
    pub fn ip(src: IpAddr, dst: IpAddr, protocol: u8) -> Self {
        Self::new((src, 0).into(), (dst, 0).into(), protocol)
    }

    /// A packet of any protocol. The ports are left out if it has none.
    pub fn new(src: SocketAddr, dst: SocketAddr, protocol: u8) -> Self {
        Self {
            src,
            dst,
            protocol,
            macs: [[2, 0, 0, 0, 0, 1], [2, 0, 0, 0, 0, 2]],
            vlans: Vec::new(),
            labels: Vec::new(),
            pppoe: false,
            dscp: 0,
            ecn: 0,
            hops: 64,
            tcp: [0, 0, 0, 1, 0, 0, 0, 1, 0x50, 0x10, 0xff, 0xff, 0, 0, 0, 0],
            payload: Vec::new(),
            len: 0,
        }
    }

    /// Sets the MAC addresses.
    pub fn macs(mut self, src: [u8; 6], dst: [u8; 6]) -> Self {
        self.macs = [src, dst];
        self
    }

    /// Adds a VLAN tag inside those added before.
    pub fn vlan(mut self, id: u16) -> Self {
        self.vlans.push(id);
        self
    }

    /// Adds an MPLS label under those added before.
    pub fn mpls(mut self, label: u32) -> Self {
        self.labels.push(label);
        self
    }

    /// Carries the packet in a PPPoE session.
    pub fn pppoe(mut self) -> Self {
        self.pppoe = true;
        self
    }

    /// Sets the differentiated services code point.
    pub fn dscp(mut self, dscp: u8) -> Self {
        self.dscp = dscp;
        self
    }

    /// Sets the two ECN bits.
    pub fn ecn(mut self, ecn: u8) -> Self {
        self.ecn = ecn & 3;
        self
    }

    /// Sets the time to live, or hop limit.
    pub fn hops(mut self, hops: u8) -> Self {
        self.hops = hops;
        self
    }

    /// Sets TCP's sequence and acknowledgement numbers, and its byte of flags.
    pub fn segment(mut self, sequence: u32, acknowledged: u32, flags: u8) -> Self {
        self.tcp[..4].copy_from_slice(&sequence.to_be_bytes());
        self.tcp[4..8].copy_from_slice(&acknowledged.to_be_bytes());
        self.tcp[9] = flags;
        self
    }

    /// Sets the bytes after the headers.
    pub fn payload(mut self, payload: &[u8]) -> Self {
        self.payload = payload.to_vec();
        self
    }

    /// Extends the payload with zeros until the frame is `len` bytes long.
    pub fn len(mut self, len: usize) -> Self {
        self.len = len;
        self
    }

    /// The frame's bytes, with right lengths and checksums.
    pub fn build(&self) -> Vec<u8> {
        let mut frame = Vec::with_capacity(self.len.max(128));
        let pppoe_payload = self.link_headers(&mut frame);
        let network = frame.len();
        self.ip_header(&mut frame);
        let transport = frame.len();
        let checksum_offset = self.transport_header(&mut frame);
        frame.extend(&self.payload);
        let len = frame.len().max(self.len);
        frame.resize(len, 0);

        if let Some(at) = pppoe_payload {
            put16(&mut frame, at - 2, length_field(len - at));
        }
        if self.is_ipv4() {
            put16(&mut frame, network + 2, length_field(len - network));
            checksum::seal_ipv4(&mut frame[network..transport]);
        } else {
            put16(&mut frame, network + 4, length_field(len - transport));
        }
        if self.protocol == protocol::UDP {
            put16(&mut frame, transport + 4, length_field(len - transport));
        }
        if let Some(offset) = checksum_offset {
            let sum = checksum::pseudo_header(&frame[network..], self.protocol, len - transport);
            put16(&mut frame, transport + offset, sum);
            checksum::finish(&mut frame, transport, offset);
        }
        frame
    }

    fn is_ipv4(&self) -> bool {
        self.src.is_ipv4() && self.dst.is_ipv4()
    }

    /// Returns where PPPoE's payload starts.
    fn link_headers(&self, frame: &mut Vec<u8>) -> Option<usize> {
        frame.extend(self.macs[1]);
        frame.extend(self.macs[0]);
        for (index, id) in self.vlans.iter().enumerate() {
            let innermost = index + 1 == self.vlans.len();
            let kind = if innermost {
                ether_type::VLAN
            } else {
                ether_type::QINQ
            };
            frame.extend(kind.to_be_bytes());
            frame.extend(id.to_be_bytes());
        }
        let (mut kind, in_ppp) = match (self.labels.is_empty(), self.is_ipv4()) {
            (false, _) => (ether_type::MPLS, ppp::MPLS),
            (true, true) => (ether_type::IPV4, ppp::IPV4),
            (true, false) => (ether_type::IPV6, ppp::IPV6),
        };
        let pppoe_payload = self.pppoe.then(|| {
            frame.extend(ether_type::PPPOE.to_be_bytes());
            frame.extend([0x11, 0, 0, 1, 0, 0]);
            kind = in_ppp;
            frame.len()
        });
        frame.extend(kind.to_be_bytes());
        for (index, label) in self.labels.iter().enumerate() {
            let bottom = u32::from(index + 1 == self.labels.len());
            frame.extend((label << 12 | bottom << 8 | u32::from(self.hops)).to_be_bytes());
        }
        pppoe_payload
    }

    fn ip_header(&self, frame: &mut Vec<u8>) {
        let class = self.dscp << 2 | self.ecn;
        if let (IpAddr::V4(src), IpAddr::V4(dst)) = (self.src.ip(), self.dst.ip()) {
            let fixed: [u8; IPV4_HEADER - 8] = [
                0x45,
                class,
                0,
                0,
                0,
                0,
                0x40,
                0,
                self.hops,
                self.protocol,
                0,
                0,
            ];
            frame.extend(fixed.into_iter().chain(src.octets()).chain(dst.octets()));
        } else {
            let fixed: [u8; IPV6_HEADER - 32] = [
                0x60 | class >> 4,
                class << 4,
                0,
                0,
                0,
                0,
                self.protocol,
                self.hops,
            ];
            frame.extend(fixed);
            frame.extend(
                [self.src, self.dst]
                    .iter()
                    .flat_map(|end| to_ipv6(end.ip()).octets()),
            );
        }
    }

    /// Returns the checksum's offset, for TCP and UDP.
    fn transport_header(&self, frame: &mut Vec<u8>) -> Option<usize> {
        if protocol::has_ports(self.protocol) {
            frame.extend(self.src.port().to_be_bytes());
            frame.extend(self.dst.port().to_be_bytes());
        }
        let (rest, checksum): (&[u8], _) = match self.protocol {
            protocol::UDP => (&[0; 4], checksum::IN_UDP),
            protocol::TCP => (&self.tcp, checksum::IN_TCP),
            _ => return None,
        };
        frame.extend(rest);
        Some(checksum)
    }
}

fn to_ipv6(address: IpAddr) -> Ipv6Addr {
    match address {
        IpAddr::V4(address) => address.to_ipv6_mapped(),
        IpAddr::V6(address) => address,
    }
}
