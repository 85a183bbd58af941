//! The XDP program that steers an interface's frames to its sockets.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};

use aya::maps::{Map, MapData, XskMap};
use aya::{Btf, include_bytes_aligned};
use aya_obj::btf::BtfKind;
use aya_obj::generated::bpf_attach_type::BPF_XDP;

use crate::bpf::{Kind, Object, root_cause, sys};
use crate::error::Setup;
use crate::{Error, Heartbeat, Interface};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/redirect.o");

// Parts of BPF instructions.
const CALL: u8 = 0x85;
const MOVE_CONSTANT: u8 = 0xb7;
const KERNEL_FUNCTION: u8 = 2;

/// The helper that the program calls in place of the function that reads a VLAN tag.
const PLACEHOLDER: i32 = i32::MAX;

// Flags of <linux/if_link.h>.
const GENERIC_HOOK: u32 = 1 << 1;
const NATIVE_HOOK: u32 = 1 << 2;

/// What the program on a member of a bridge shares with `bpf/bridge.c`.
#[derive(Clone, Copy)]
pub(crate) struct Shortcut<'a> {
    pub heartbeat: &'a Heartbeat,
    pub stations: &'a MapData,
}

/// Attached until it is dropped, or the process ends.
pub(super) struct Program {
    _link: OwnedFd,
    _sockets: Map,
    /// Where it runs: in the driver, or after it.
    pub hook: &'static str,
}

impl Program {
    /// `sockets` has one for each receive queue, in order.
    pub fn attach<'a>(
        interface: &Interface,
        sockets: impl ExactSizeIterator<Item = BorrowedFd<'a>>,
        shortcut: Option<Shortcut>,
        setup: Setup,
    ) -> Result<Self, Error> {
        let loaded = load(interface, sockets, shortcut);
        let (program, _sockets) = setup.step("load the XDP program", loaded)?;
        let (_link, hook) = setup.step("attach the XDP program", hook_up(&program, interface))?;
        Ok(Self {
            _link,
            _sockets,
            hook,
        })
    }
}

fn load<'a>(
    interface: &Interface,
    sockets: impl ExactSizeIterator<Item = BorrowedFd<'a>>,
    shortcut: Option<Shortcut>,
) -> io::Result<(OwnedFd, Map)> {
    let mut object = Object::parse(OBJECT)?;
    let mut map = Map::XskMap(object.create("sockets", Some(sockets.len() as u32))?);
    let mut entries = XskMap::try_from(&mut map).map_err(root_cause)?;
    for (queue, socket) in (0..).zip(sockets) {
        entries.set(queue, socket, 0).map_err(root_cause)?;
    }
    if let Some(shortcut) = shortcut {
        object.adopt("pulse", &shortcut.heartbeat.words.map)?;
        object.adopt("stations", shortcut.stations)?;
    }

    let tag_reader = tag_reader(interface);
    let kind = Kind::Xdp {
        jumbo: super::is_jumbo(interface),
        device: tag_reader.map(|_| interface.index),
    };
    let name = shortcut.map_or("redirect", |_| "shortcut");
    let program = object.load_edited(name, kind, |code| {
        let calls = code
            .iter_mut()
            .filter(|it| (it.code, it.imm) == (CALL, PLACEHOLDER));
        for call in calls {
            match tag_reader {
                Some(function) => {
                    call.set_src_reg(KERNEL_FUNCTION);
                    call.imm = function as i32;
                }
                None => (call.code, call.imm) = (MOVE_CONSTANT, -libc::ENODATA),
            }
        }
    })?;
    Ok((program, map))
}

/// The kernel's number for the function that reads a VLAN tag, if the interface needs it.
/// A card, with its stripping off, leaves tags in the frame.
fn tag_reader(interface: &Interface) -> Option<u32> {
    if !interface.is_veth {
        return None;
    }
    let find =
        |types: Btf| types.id_by_type_name_kind("bpf_xdp_metadata_rx_vlan_tag", BtfKind::Func);
    let warn = |error: &_| {
        tracing::warn!(
            "{}: XDP cannot read VLAN tags that its peer leaves to the card ({error}); if the peer \
             sends any, run `ethtool -K PEER txvlan off` there, or use AF_PACKET",
            interface.name
        );
    };
    Btf::from_sys_fs().and_then(find).inspect_err(warn).ok()
}

fn hook_up(program: &OwnedFd, interface: &Interface) -> io::Result<(OwnedFd, &'static str)> {
    let error = match sys::attach(program, interface.index, BPF_XDP, NATIVE_HOOK) {
        Ok(link) => return Ok((link, "native")),
        Err(error) => error,
    };
    let advice = match error.raw_os_error() {
        // Not for veth: only its native hook stops the peer from sending merged frames.
        Some(libc::EOPNOTSUPP) if !interface.is_veth => {
            return Ok((
                sys::attach(program, interface.index, BPF_XDP, GENERIC_HOOK)?,
                "generic",
            ));
        }
        Some(libc::EBUSY | libc::EEXIST) => "it has an XDP program already; remove that one",
        Some(libc::ERANGE) => "its MTU, or its peer's, is too large for XDP; lower it",
        Some(libc::ENOSPC) => "it has fewer receive queues than its peer has send queues; add some",
        _ => return Err(error),
    };
    Err(io::Error::other(format!("{advice}, or use AF_PACKET")))
}
