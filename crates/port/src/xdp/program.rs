//! The XDP program that steers an interface's frames to its sockets.

use std::error::Error as StdError;
use std::io;
use std::iter::successors;
use std::os::fd::BorrowedFd;

use aya::maps::XskMap;
use aya::programs::{Xdp, XdpMode};
use aya::{Ebpf, EbpfLoader, include_bytes_aligned};

use crate::error::Setup;
use crate::{Error, Interface};

static OBJECT: &[u8] = include_bytes_aligned!("../../../../bpf/redirect.o");

/// Attached until it is dropped, or the process ends.
pub(super) struct Program {
    _loaded: Ebpf,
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
        let name = if super::is_jumbo(interface) {
            "redirect_jumbo"
        } else {
            "redirect"
        };
        let mut loaded = setup.step("load the XDP program", load(name, sockets))?;
        let attached = program(&mut loaded, name).and_then(|program| hook_up(program, interface));
        let hook = setup.step("attach the XDP program", attached)?;
        Ok(Self {
            _loaded: loaded,
            hook,
        })
    }
}

fn load<'a>(
    name: &str,
    sockets: impl ExactSizeIterator<Item = BorrowedFd<'a>>,
) -> io::Result<Ebpf> {
    let mut loader = EbpfLoader::new();
    let loader = loader.map_max_entries("sockets", sockets.len() as u32);
    let mut loaded = loader.load(OBJECT).map_err(root_cause)?;
    let map = loaded.map_mut("sockets").ok_or(io::ErrorKind::NotFound)?;
    let mut map = XskMap::try_from(map).map_err(root_cause)?;
    for (queue, socket) in (0..).zip(sockets) {
        map.set(queue, socket, 0).map_err(root_cause)?;
    }
    program(&mut loaded, name)?.load().map_err(root_cause)?;
    Ok(loaded)
}

fn program<'a>(loaded: &'a mut Ebpf, name: &str) -> io::Result<&'a mut Xdp> {
    let program = loaded.program_mut(name).ok_or(io::ErrorKind::NotFound)?;
    program.try_into().map_err(root_cause)
}

fn hook_up(program: &mut Xdp, interface: &Interface) -> io::Result<&'static str> {
    let mut attach = |mode| {
        program
            .attach_to_if_index(interface.index, mode)
            .map_err(root_cause)
    };
    let Err(error) = attach(XdpMode::Driver) else {
        return Ok("native");
    };
    let advice = match error.raw_os_error() {
        // Not for veth: only its native hook stops the peer from sending merged frames.
        Some(libc::EOPNOTSUPP) if !interface.is_veth => {
            return attach(XdpMode::Skb).map(|_| "generic");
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
