//! Loading and attaching a program. `aya` cannot bind one to a device.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, mem};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};

// Flags of <linux/bpf.h>.
const HAS_FRAGMENTS: u32 = 1 << 5;
const BOUND_TO_DEVICE: u32 = 1 << 6;

/// Room for the verifier's log. A program whose log does not fit is refused.
const LOG: usize = 4 << 20;

/// Where a program runs.
#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Only one that is bound to a `device` may ask the driver about a frame.
    Xdp {
        jumbo: bool,
        device: Option<u32>,
    },
    Classifier,
    SocketFilter,
}

/// Loads a program, which `bpftool` and `tc` then show as `fairwire`.
pub(crate) fn load(code: &[bpf_insn], licence: &CStr, kind: Kind) -> io::Result<OwnedFd> {
    let mut request = empty();
    // SAFETY: the fields are integers, so any member of the union is valid.
    let load = unsafe { &mut request.__bindgen_anon_3 };
    load.prog_type = match kind {
        Kind::Xdp { jumbo, device } => {
            load.expected_attach_type = bpf_attach_type::BPF_XDP as u32;
            load.prog_ifindex = device.unwrap_or(0);
            load.prog_flags =
                if jumbo { HAS_FRAGMENTS } else { 0 } | device.map_or(0, |_| BOUND_TO_DEVICE);
            bpf_prog_type::BPF_PROG_TYPE_XDP
        }
        Kind::Classifier => bpf_prog_type::BPF_PROG_TYPE_SCHED_CLS,
        Kind::SocketFilter => bpf_prog_type::BPF_PROG_TYPE_SOCKET_FILTER,
    } as u32;
    load.prog_name = b"fairwire\0\0\0\0\0\0\0\0".map(|byte| byte as _);
    load.insns = code.as_ptr().expose_provenance() as u64;
    load.insn_cnt = code.len() as u32;
    load.license = licence.as_ptr().expose_provenance() as u64;
    let mut log = vec![0_u8; LOG];
    (load.log_level, load.log_size) = (1, LOG as u32);
    load.log_buf = log.as_mut_ptr().expose_provenance() as u64;
    // SAFETY: the command makes a descriptor. It reads `code` and `licence`, and writes `log`.
    let loaded = unsafe { create(bpf_cmd::BPF_PROG_LOAD, request) };
    loaded.map_err(|error| match objection(&log) {
        Some(line) => io::Error::other(format!("this kernel's verifier refuses it: {line}")),
        None => error,
    })
}

/// The line of the verifier's log that stands before its closing statistics.
fn objection(log: &[u8]) -> Option<&str> {
    let log = CStr::from_bytes_until_nul(log).ok()?.to_str().ok()?;
    log.lines().nth_back(1)
}

/// Attaches a program to an interface, for as long as the result stays open.
pub(crate) fn attach(
    program: &OwnedFd,
    interface: u32,
    place: bpf_attach_type,
    flags: u32,
) -> io::Result<OwnedFd> {
    let mut request = empty();
    request.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
    request.link_create.__bindgen_anon_2.target_ifindex = interface;
    request.link_create.attach_type = place as u32;
    request.link_create.flags = flags;
    // SAFETY: the command makes a descriptor, and its request holds no pointer.
    unsafe { create(bpf_cmd::BPF_LINK_CREATE, request) }
}

fn empty() -> bpf_attr {
    // SAFETY: the fields are integers.
    unsafe { mem::zeroed() }
}

/// # Safety
///
/// The command returns a new descriptor, and the request's pointers are valid for it.
unsafe fn create(command: bpf_cmd, mut request: bpf_attr) -> io::Result<OwnedFd> {
    let (command, len) = (command as libc::c_int, size_of_val(&request));
    // SAFETY: the caller vouches for the request.
    match unsafe { libc::syscall(libc::SYS_bpf, command, &raw mut request, len) } {
        ..0 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        fd => Ok(unsafe { OwnedFd::from_raw_fd(fd as libc::c_int) }),
    }
}
