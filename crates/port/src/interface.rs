//! What the kernel says about a network interface.

use std::io;

use netlink_packet_core::{DefaultNla, NLM_F_DUMP};
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{
    BridgePortState, InfoBridge, InfoBridgePort, InfoData, InfoKind, InfoPortData, LinkAttribute,
    LinkFlags, LinkInfo, LinkLayerType, LinkMessage, Prop,
};

use crate::Error;
use crate::netlink::Netlink;

/// The kernel looks such a name up among all of an interface's.
const IFLA_ALT_IFNAME: u16 = 53;
const LONGEST_NAME: usize = 127;

/// A network interface of the calling thread's namespace, as it was when it was looked up.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Interface {
    /// Its name.
    pub name: String,
    /// The kernel's number for it.
    pub index: u32,
    /// The longest payload of a frame.
    pub mtu: usize,
    /// Whether it has been brought up.
    pub is_up: bool,
    /// Whether it is up and has a link.
    pub has_carrier: bool,
    /// The index of the bridge or bond that it is a member of.
    pub master: Option<u32>,
    /// Whether that is a bridge.
    pub is_bridged: bool,
    /// As a member of a bridge, it is neither blocked by spanning tree, nor isolated, nor locked.
    pub(crate) forwards_freely: bool,
    /// As a bridge, it goes by VLAN.
    pub(crate) filters_vlans: bool,
    /// As a bridge, it is itself set to show frames to the firewalls of IP or ARP.
    pub(crate) calls_firewall: bool,
    pub(crate) address: [u8; 6],
    pub(crate) is_veth: bool,
    pub(crate) is_loopback: bool,
    is_ethernet: bool,
    pub(crate) other_names: Vec<String>,
}

impl Interface {
    /// The Ethernet interface that has `name` as its name or as an alternative one.
    pub fn find(name: &str) -> Result<Self, Error> {
        let interface = Self::find_or_loopback(name)?;
        if interface.is_loopback {
            return Err(Error::NotEthernet(interface.name));
        }
        Ok(interface)
    }

    /// A loopback's frames have Ethernet headers too.
    pub(crate) fn find_or_loopback(name: &str) -> Result<Self, Error> {
        match Self::named(name).map_err(Error::of(name, "read the link's state"))? {
            Some(interface) if interface.is_ethernet || interface.is_loopback => Ok(interface),
            Some(interface) => Err(Error::NotEthernet(interface.name)),
            None => Err(Error::NoInterface {
                name: name.to_owned(),
                present: names().unwrap_or_default(),
            }),
        }
    }

    /// It asks for this one alone: a list of all takes long, and may skip one while others change.
    fn named(name: &str) -> io::Result<Option<Self>> {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains('\0') {
            return Ok(None);
        }
        let mut link = LinkMessage::default();
        let name = DefaultNla::new(IFLA_ALT_IFNAME, format!("{name}\0").into());
        link.attributes.push(LinkAttribute::Other(name));
        Self::look_up(link)
    }

    fn look_up(link: LinkMessage) -> io::Result<Option<Self>> {
        match ask(&Netlink::open()?, link, 0) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            found => Ok(found?.pop().map(Self::from_message)),
        }
    }

    /// The same interface as it is now; `None` if it has been removed.
    pub fn refresh(&self) -> io::Result<Option<Self>> {
        Self::look_up(message(self.index))
    }

    /// The bridge that both interfaces are members of, as it is now.
    pub(crate) fn bridge_of([first, second]: [&Self; 2]) -> Option<Self> {
        let index = first
            .master
            .filter(|_| first.is_bridged && first.master == second.master)?;
        Self::look_up(message(index)).ok()?
    }

    /// The longest frame that it carries: the MTU, the Ethernet header and two VLAN tags.
    pub(crate) fn longest_frame(&self) -> usize {
        self.mtu + 14 + 2 * 4
    }

    fn note(&mut self, info: LinkInfo) {
        match info {
            LinkInfo::Kind(kind) => self.is_veth = kind == InfoKind::Veth,
            LinkInfo::Data(InfoData::Bridge(bridge)) => {
                self.filters_vlans = bridge.contains(&InfoBridge::VlanFiltering(true));
                self.calls_firewall = bridge.contains(&InfoBridge::NfCallIpTables(true))
                    || bridge.contains(&InfoBridge::NfCallIp6Tables(true))
                    || bridge.contains(&InfoBridge::NfCallArpTables(true));
            }
            LinkInfo::PortData(InfoPortData::BridgePort(port)) => {
                self.is_bridged = true;
                self.forwards_freely = port
                    .contains(&InfoBridgePort::State(BridgePortState::Forwarding))
                    && !port.contains(&InfoBridgePort::Isolated(true))
                    && !port.contains(&InfoBridgePort::Locked(true));
            }
            _ => {}
        }
    }

    fn from_message(message: LinkMessage) -> Self {
        let mut interface = Self {
            index: message.header.index,
            is_up: message.header.flags.contains(LinkFlags::Up),
            has_carrier: message.header.flags.contains(LinkFlags::LowerUp),
            is_loopback: message.header.link_layer_type == LinkLayerType::Loopback,
            is_ethernet: message.header.link_layer_type == LinkLayerType::Ether,
            ..Self::default()
        };
        for attribute in message.attributes {
            match attribute {
                LinkAttribute::IfName(name) => interface.name = name,
                LinkAttribute::Mtu(mtu) => interface.mtu = mtu as usize,
                LinkAttribute::Controller(index) => interface.master = Some(index),
                LinkAttribute::Address(bytes) => {
                    interface.address = bytes.try_into().unwrap_or_default()
                }
                LinkAttribute::LinkInfo(info) => info.into_iter().for_each(|it| interface.note(it)),
                LinkAttribute::PropList(properties) => {
                    for property in properties {
                        if let Prop::AltIfName(name) = property {
                            interface.other_names.push(name);
                        }
                    }
                }
                _ => {}
            }
        }
        interface
    }
}

/// A message about the interface with `index`.
pub(crate) fn message(index: u32) -> LinkMessage {
    let mut link = LinkMessage::default();
    link.header.index = index;
    link
}

fn ask(netlink: &Netlink, link: LinkMessage, flags: u16) -> io::Result<Vec<LinkMessage>> {
    let answers = netlink.request(RouteNetlinkMessage::GetLink(link), flags)?;
    let link = |answer| match answer {
        RouteNetlinkMessage::NewLink(link) => Some(link),
        _ => None,
    };
    Ok(answers.into_iter().filter_map(link).collect())
}

/// Those of all interfaces, fit for a terminal.
fn names() -> io::Result<Vec<String>> {
    let all = ask(&Netlink::open()?, LinkMessage::default(), NLM_F_DUMP)?;
    let name = |link| {
        Interface::from_message(link)
            .name
            .escape_debug()
            .to_string()
    };
    Ok(all.into_iter().map(name).collect())
}

/// The frames that an interface has dropped as they arrived, and as they left.
pub(crate) fn drops(netlink: &Netlink, index: u32) -> io::Result<[u64; 2]> {
    let links = ask(netlink, message(index), 0)?;
    let drops = |attribute| match attribute {
        LinkAttribute::Stats64(stats) => Some([stats.rx_dropped, stats.tx_dropped]),
        _ => None,
    };
    let mut attributes = links.into_iter().flat_map(|link| link.attributes);
    Ok(attributes.find_map(drops).unwrap_or_default())
}
