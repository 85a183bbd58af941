//! What the kernel says about a network interface.

use std::io;

use netlink_packet_core::NLM_F_DUMP;
use netlink_packet_route::RouteNetlinkMessage;
use netlink_packet_route::link::{
    BridgePortState, InfoBridge, InfoBridgePort, InfoData, InfoKind, InfoPortData, LinkAttribute,
    LinkFlags, LinkInfo, LinkLayerType, LinkMessage, Prop,
};

use crate::Error;
use crate::netlink::{self, Netlink};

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
    pub(crate) address: [u8; 6],
    pub(crate) is_veth: bool,
    pub(crate) is_loopback: bool,
    is_ethernet: bool,
    other_names: Vec<String>,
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
        let all = list(0).map_err(|cause| Error::System {
            name: name.to_owned(),
            action: "read the link's state",
            cause,
        })?;
        let is_named = |it: &&Self| it.name == name || it.other_names.iter().any(|n| n == name);
        match all.iter().find(is_named) {
            Some(interface) if interface.is_ethernet || interface.is_loopback => {
                Ok(interface.clone())
            }
            Some(interface) => Err(Error::NotEthernet(interface.name.clone())),
            None => Err(Error::NoInterface {
                name: name.to_owned(),
                present: all
                    .iter()
                    .map(|it| it.name.escape_debug().to_string())
                    .collect(),
            }),
        }
    }

    /// The same interface as it is now; `None` if it has been removed.
    pub fn refresh(&self) -> io::Result<Option<Self>> {
        match list(self.index) {
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => Ok(None),
            found => Ok(found?.pop()),
        }
    }

    /// The bridge that both interfaces are members of, as it is now.
    pub(crate) fn bridge_of([first, second]: [&Self; 2]) -> Option<Self> {
        let index = first
            .master
            .filter(|_| first.is_bridged && first.master == second.master)?;
        list(index).ok()?.pop()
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

/// The interface with `index`, or all of them for zero.
fn list(index: u32) -> io::Result<Vec<Interface>> {
    let mut link = LinkMessage::default();
    link.header.index = index;
    let flags = if index == 0 { NLM_F_DUMP } else { 0 };
    let answers = netlink::request(RouteNetlinkMessage::GetLink(link), flags)?;
    let interface = |answer| match answer {
        RouteNetlinkMessage::NewLink(link) => Some(Interface::from_message(link)),
        _ => None,
    };
    Ok(answers.into_iter().filter_map(interface).collect())
}

/// The frames that an interface has dropped as they arrived, and as they left.
pub(crate) fn drops(netlink: &Netlink, index: u32) -> io::Result<[u64; 2]> {
    let mut link = LinkMessage::default();
    link.header.index = index;
    let answer = netlink
        .request(RouteNetlinkMessage::GetLink(link), 0)?
        .pop();
    let Some(RouteNetlinkMessage::NewLink(link)) = answer else {
        return Ok([0; 2]);
    };
    let drops = |attribute| match attribute {
        LinkAttribute::Stats64(stats) => Some([stats.rx_dropped, stats.tx_dropped]),
        _ => None,
    };
    Ok(link
        .attributes
        .into_iter()
        .find_map(drops)
        .unwrap_or_default())
}
