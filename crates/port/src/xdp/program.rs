//! The XDP program that steers an interface's frames to its sockets.

use std::collections::HashSet;
use std::error::Error as StdError;
use std::io;
use std::iter::{once, successors};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use aya::maps::{Map, MapData, XskMap};
use aya::{Btf, include_bytes_aligned};
use aya_obj::Object;
use aya_obj::btf::BtfKind;

use super::bpf;
use crate::error::Setup;
use crate::{Error, Interface};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/redirect.o");

// Parts of BPF instructions.
const CALL: u8 = 0x85;
const MOVE_CONSTANT: u8 = 0xb7;
const KERNEL_FUNCTION: u8 = 2;

/// The helper that the program calls in place of the function that reads a VLAN tag.
const PLACEHOLDER: i32 = i32::MAX;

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
        setup: Setup,
    ) -> Result<Self, Error> {
        let (program, _sockets) = setup.step("load the XDP program", load(interface, sockets))?;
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
) -> io::Result<(OwnedFd, Map)> {
    let mut object = Object::parse(OBJECT).map_err(root_cause)?;
    let mut declared = object.maps["sockets"].clone();
    declared.set_max_entries(sockets.len() as u32);
    let map = MapData::create(declared.clone(), "sockets", None).map_err(root_cause)?;
    let relocation = once(("sockets", map.fd().as_fd().as_raw_fd(), &declared));
    object
        .relocate_maps(relocation, &HashSet::new())
        .map_err(root_cause)?;
    let mut map = Map::XskMap(map);
    let mut entries = XskMap::try_from(&mut map).map_err(root_cause)?;
    for (queue, socket) in (0..).zip(sockets) {
        entries.set(queue, socket, 0).map_err(root_cause)?;
    }

    let tag_reader = tag_reader(interface);
    let function = &object.functions[&object.programs["redirect"].function_key()];
    let mut code = function.instructions.clone();
    for call in code
        .iter_mut()
        .filter(|it| (it.code, it.imm) == (CALL, PLACEHOLDER))
    {
        match tag_reader {
            Some(function) => {
                call.set_src_reg(KERNEL_FUNCTION);
                call.imm = function as i32;
            }
            None => (call.code, call.imm) = (MOVE_CONSTANT, -libc::ENODATA),
        }
    }
    let device = tag_reader.map(|_| interface.index);
    Ok((
        bpf::load(&code, &object.license, super::is_jumbo(interface), device)?,
        map,
    ))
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
    let error = match bpf::attach(program, interface.index, bpf::NATIVE_HOOK) {
        Ok(link) => return Ok((link, "native")),
        Err(error) => error,
    };
    let advice = match error.raw_os_error() {
        // Not for veth: only its native hook stops the peer from sending merged frames.
        Some(libc::EOPNOTSUPP) if !interface.is_veth => {
            return Ok((
                bpf::attach(program, interface.index, bpf::GENERIC_HOOK)?,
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

/// The system's error beneath one of `aya`, if there is one.
fn root_cause(error: impl StdError + Send + Sync + 'static) -> io::Error {
    let mut causes = successors(Some(&error as &dyn StdError), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error()) {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::other(error),
    }
}
