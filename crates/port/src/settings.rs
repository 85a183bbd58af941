//! The settings that a port needs of its interface, and their restoration.
#![allow(unsafe_code)]

use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixDatagram;

use crate::error::Setup;
use crate::{Error, Interface, packet, sys};

// Commands and constants of <linux/ethtool.h>.
const GET_STRINGS: u32 = 0x1b;
const GET_STRING_COUNT: u32 = 0x37;
const GET_FEATURES: u32 = 0x3a;
const SET_FEATURES: u32 = 0x3b;
const GET_CHANNELS: u32 = 0x3c;
const FEATURE_NAMES: u32 = 4;
const NAME_WORDS: usize = 8;

/// Features that change a frame beyond repair: merged without a segment size, or with its
/// Ethernet checksum left on the end.
pub(crate) const LOSSY_FEATURES: [&str; 2] = ["rx-lro", "rx-fcs"];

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
    /// For each block of 32 features, those that were turned off.
    turned_off: Vec<u32>,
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
            turned_off: Vec::new(),
        };
        setup.step("turn receive offloads off", settings.turn_off(unwanted))?;
        Ok(settings)
    }

    fn turn_off(&mut self, unwanted: &[&str]) -> io::Result<()> {
        let names = self.feature_names()?;
        let blocks = names.len().div_ceil(32);
        let mut words = vec![0; 2 + 4 * blocks];
        words[..2].copy_from_slice(&[GET_FEATURES, blocks as u32]);
        // SAFETY: the answer is two words, then four for each block that was asked for.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }?;

        let mut turned_off = vec![0; blocks];
        for (feature, name) in names.iter().enumerate() {
            let (block, bit) = (feature / 32, 1 << (feature % 32));
            let (changeable, active) = (words[2 + 4 * block], words[4 + 4 * block]);
            if active & bit == 0 || !unwanted.contains(&name.as_str()) {
                continue;
            }
            if changeable & bit == 0 {
                return Err(io::Error::other(format!("the driver keeps {name} on")));
            }
            tracing::info!("{}: turning {name} off until exit", self.interface.name);
            turned_off[block] |= bit;
        }
        self.set_features(&turned_off, false)?;
        self.turned_off = turned_off;
        Ok(())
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

    fn set_features(&self, features: &[u32], on: bool) -> io::Result<()> {
        // Changing nothing needs no privilege.
        if features.iter().all(|&block| block == 0) {
            return Ok(());
        }
        let mut words = vec![SET_FEATURES, features.len() as u32];
        words.extend(
            features
                .iter()
                .flat_map(|&block| [block, if on { block } else { 0 }]),
        );
        // SAFETY: the command reads two words for each block, and writes nothing.
        unsafe { sys::ethtool(&self.socket, self.interface.index, &mut words) }
    }
}

impl Drop for Settings {
    fn drop(&mut self) {
        match self.set_features(&self.turned_off, true) {
            Err(error) if error.raw_os_error() != Some(libc::ENODEV) => {
                tracing::warn!(
                    "{}: cannot restore its offloads: {error}",
                    self.interface.name
                );
            }
            _ => {}
        }
    }
}
