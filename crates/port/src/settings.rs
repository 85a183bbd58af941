//! The settings that a port needs of its interface, and their restoration.
//!
//! While a feature is off, the interface has an alternative name that says so. That outlasts a
//! process that is killed, so the next one knows what to turn back on.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use netlink_packet_route::RouteNetlinkMessage::{DelLinkProp, NewLinkProp};
use netlink_packet_route::link::{LinkAttribute, LinkMessage, Prop};

use crate::error::Setup;
use crate::netlink::Netlink;
use crate::{Error, Interface, interface, packet, sys};

// Commands and constants of <linux/ethtool.h>.
const GET_STRINGS: u32 = 0x1b;
const GET_STRING_COUNT: u32 = 0x37;
const GET_FEATURES: u32 = 0x3a;
const SET_FEATURES: u32 = 0x3b;
const GET_CHANNELS: u32 = 0x3c;
const FEATURE_NAMES: u32 = 4;
const NAME_WORDS: usize = 8;

/// Features that change a frame beyond repair: merged in a way that cannot be sent again, or with
/// its Ethernet checksum left on the end.
pub(crate) const LOSSY_FEATURES: [&str; 3] = ["rx-lro", "rx-gro-list", "rx-fcs"];

/// The number of receive queues that an interface has in use.
pub(crate) fn receive_queues(interface: &Interface) -> io::Result<usize> {
    let socket = UnixDatagram::unbound()?;
    let mut words = [GET_CHANNELS, 0, 0, 0, 0, 0, 0, 0, 0];
    // SAFETY: `struct ethtool_channels` is nine words.
    match unsafe { sys::ethtool(&socket, interface.index, &mut words) } {
        Ok(()) => Ok((words[5] + words[8]).max(1) as usize),
        Err(error) if error.raw_os_error() == Some(libc::EOPNOTSUPP) => Ok(1),
        Err(error) => Err(error),
    }
}

/// Keeps an interface promiscuous, with some of its features off, until it is dropped.
pub(crate) struct Settings {
    /// Holds promiscuous mode, which so ends even if the process is killed. It also ties later
    /// requests to the interface's namespace.
    socket: OwnedFd,
    interface: Interface,
    netlink: Netlink,
    /// The names of all features, by number.
    features: Vec<String>,
    turned_off: Vec<usize>,
}

impl Settings {
    /// `unwanted` names features as `ethtool --show-features` does.
    pub fn apply(interface: &Interface, unwanted: &[&str], setup: Setup) -> Result<Self, Error> {
        let socket = setup.step("open a packet socket", packet::socket())?;
        let membership = libc::packet_mreq {
            mr_ifindex: interface.index as libc::c_int,
            mr_type: libc::PACKET_MR_PROMISC as u16,
            mr_alen: 0,
            mr_address: [0; 8],
        };
        let joined = sys::set_packet_option(&socket, libc::PACKET_ADD_MEMBERSHIP, membership);
        setup.step("turn promiscuous mode on", joined)?;
        let mut settings = Self {
            socket,
            interface: interface.clone(),
            netlink: setup.step("open a netlink socket", Netlink::open())?,
            features: Vec::new(),
            turned_off: Vec::new(),
        };
        if !unwanted.is_empty() {
            setup.step("turn receive offloads off", settings.turn_off(unwanted))?;
        }
        Ok(settings)
    }

    fn turn_off(&mut self, unwanted: &[&str]) -> io::Result<()> {
        self.features = self.feature_names()?;
        let blocks = self.features.len().div_ceil(32);
        let mut words = vec![0; 2 + 4 * blocks];
        words[..2].copy_from_slice(&[GET_FEATURES, blocks as u32]);
        // SAFETY: the answer is two words, then four for each block that was asked for.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }?;

        for (feature, name) in self.features.iter().enumerate() {
            let (block, bit) = (feature / 32, 1 << (feature % 32));
            let (changeable, active) = (words[2 + 4 * block], words[4 + 4 * block]);
            if (self.interface.other_names).contains(&self.reminder_name(feature)) {
                tracing::info!(
                    "{}: an earlier run left {name} off; it is restored on exit",
                    self.interface.name
                );
            } else if active & bit == 0 || !unwanted.contains(&name.as_str()) {
                continue;
            } else if changeable & bit == 0 {
                return Err(io::Error::other(format!("the driver keeps {name} on")));
            } else {
                tracing::info!("{}: turning {name} off until exit", self.interface.name);
                // Without the reminder, only a kill goes unmended.
                let _ = self.netlink.request(NewLinkProp(self.reminder(feature)), 0);
            }
            self.turned_off.push(feature);
        }
        self.set_features(false)
    }

    /// No two interfaces may share a name, so it has the index.
    fn reminder_name(&self, feature: usize) -> String {
        format!(
            "fairwire-{}-restores-{}",
            self.interface.index, self.features[feature]
        )
    }

    fn reminder(&self, feature: usize) -> LinkMessage {
        let mut link = interface::message(self.interface.index);
        let name = Prop::AltIfName(self.reminder_name(feature));
        link.attributes.push(LinkAttribute::PropList(vec![name]));
        link
    }

    fn feature_names(&self) -> io::Result<Vec<String>> {
        let mut words = [GET_STRING_COUNT, 0, 0, 0, 0];
        let mask = (1u64 << FEATURE_NAMES).to_ne_bytes();
        for (word, half) in words[2..4].iter_mut().zip(mask.as_chunks().0) {
            *word = u32::from_ne_bytes(*half);
        }
        // SAFETY: the answer is four words, then one for the one set in the mask.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }?;
        let count = words[4];
        let mut words = vec![0; 3 + NAME_WORDS * count as usize];
        words[..3].copy_from_slice(&[GET_STRINGS, FEATURE_NAMES, count]);
        // SAFETY: the answer is three words, then the names, whose count is fixed in a kernel.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }?;
        let name = |words: &[u32]| {
            let bytes = words.iter().flat_map(|word| word.to_ne_bytes());
            bytes
                .take_while(|&byte| byte != 0)
                .map(char::from)
                .collect()
        };
        Ok(words[3..].chunks(NAME_WORDS).map(name).collect())
    }

    fn set_features(&self, on: bool) -> io::Result<()> {
        // Changing nothing needs no privilege.
        if self.turned_off.is_empty() {
            return Ok(());
        }
        let blocks = self.features.len().div_ceil(32);
        let mut words = vec![0; 2 + 2 * blocks];
        words[..2].copy_from_slice(&[SET_FEATURES, blocks as u32]);
        for feature in &self.turned_off {
            let (at, bit) = (2 + 2 * (feature / 32), feature % 32);
            words[at] |= 1 << bit;
            words[at + 1] |= u32::from(on) << bit;
        }
        // SAFETY: the command reads two words for each block, and writes nothing.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        match self.set_features(true) {
            Ok(()) => {
                for &feature in &self.turned_off {
                    // Another port on the interface may have removed it.
                    let _ = self.netlink.request(DelLinkProp(self.reminder(feature)), 0);
                }
            }
            Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
            Err(error) => {
                let name = &self.interface.name;
                tracing::warn!("{name}: cannot restore its offloads: {error}");
            }
        }
    }
}
