//! Whether any firewall rule could apply to the frames that a bridge forwards.

use std::convert::Infallible;
use std::path::Path;
use std::{fs, io};

use libc::{NFPROTO_ARP, NFPROTO_BRIDGE, NFPROTO_INET, NFPROTO_IPV4, NFPROTO_IPV6, NFPROTO_NETDEV};
use netlink_packet_core::{NLM_F_DUMP, NetlinkDeserializable, NetlinkHeader, NetlinkSerializable};
use rustix::net::netlink::NETFILTER;

use crate::Interface;
use crate::netlink::Netlink;

/// Any table counts, whatever its rules, and so does a firewall that cannot be read. The bridge is
/// in the calling thread's network namespace.
pub(crate) fn may_filter(bridge: &Interface) -> bool {
    let Ok(tables) = tables() else { return true };
    let has = |families: &[_]| (tables.iter()).any(|it| families.contains(&it.family.into()));
    // br_netfilter shows bridged frames to the firewalls of these protocols.
    let is_called = |protocol| {
        let setting = fs::read(format!(
            "/proc/sys/net/bridge/bridge-nf-call-{protocol}tables"
        ));
        bridge.calls_firewall || setting.is_ok_and(|it| it != b"0\n")
    };
    let has_legacy = |protocol| {
        let names = fs::read(format!("/proc/thread-self/net/{protocol}_tables_names"));
        names.map_or_else(
            |it| it.kind() != io::ErrorKind::NotFound,
            |it| !it.is_empty(),
        )
    };
    let protocols = [
        ("ip", &[NFPROTO_IPV4, NFPROTO_INET][..]),
        ("ip6", &[NFPROTO_IPV6, NFPROTO_INET]),
        ("arp", &[NFPROTO_ARP]),
    ];
    has(&[NFPROTO_BRIDGE, NFPROTO_NETDEV])
        // The legacy ebtables lists its tables nowhere.
        || Path::new("/sys/module/ebtables").exists()
        || (protocols.into_iter())
            .any(|(name, families)| is_called(name) && (has(families) || has_legacy(name)))
}

/// Those of nftables, which today's `iptables` and `ebtables` use too.
fn tables() -> io::Result<Vec<Table>> {
    let every = Table { family: 0 };
    match Netlink::open_for(Some(NETFILTER)).and_then(|it| it.request(every, NLM_F_DUMP)) {
        // This kernel has no nftables.
        Err(it)
            if matches!(
                it.raw_os_error(),
                Some(libc::EPROTONOSUPPORT | libc::EINVAL)
            ) =>
        {
            Ok(Vec::new())
        }
        tables => tables,
    }
}

/// A message about a table, as far as the first byte of `struct nfgenmsg`.
struct Table {
    family: u8,
}

impl NetlinkSerializable for Table {
    fn message_type(&self) -> u16 {
        (libc::NFNL_SUBSYS_NFTABLES << 8 | libc::NFT_MSG_GETTABLE) as u16
    }

    fn buffer_len(&self) -> usize {
        4
    }

    fn serialize(&self, buffer: &mut [u8]) {
        buffer.copy_from_slice(&[self.family, 0, 0, 0]);
    }
}

impl NetlinkDeserializable for Table {
    type Error = Infallible;

    fn deserialize(_: &NetlinkHeader, payload: &[u8]) -> Result<Self, Infallible> {
        let family = payload.first().copied().unwrap_or(0);
        Ok(Self { family })
    }
}
