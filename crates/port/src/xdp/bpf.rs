//! Loading and attaching an XDP program. `aya` cannot bind one to a device.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::{io, mem};

use aya_obj::generated::{bpf_attach_type, bpf_attr, bpf_cmd, bpf_insn, bpf_prog_type};

// Flags of <linux/bpf.h> and <linux/if_link.h>.
const HAS_FRAGMENTS: u32 = 1 << 5;
const BOUND_TO_DEVICE: u32 = 1 << 6;
pub(super) const GENERIC_HOOK: u32 = 1 << 1;
pub(super) const NATIVE_HOOK: u32 = 1 << 2;

/// Loads a program. Only one that is bound to a `device` may ask the driver about a frame.
pub(super) fn load(
    code: &[bpf_insn],
    licence: &CStr,
    jumbo: bool,
    device: Option<u32>,
) -> io::Result<OwnedFd> {
    let mut request = empty();
    request.__bindgen_anon_3.prog_type = bpf_prog_type::BPF_PROG_TYPE_XDP as u32;
    request.__bindgen_anon_3.expected_attach_type = bpf_attach_type::BPF_XDP as u32;
    request.__bindgen_anon_3.insns = code.as_ptr().expose_provenance() as u64;
    request.__bindgen_anon_3.insn_cnt = code.len() as u32;
    request.__bindgen_anon_3.license = licence.as_ptr().expose_provenance() as u64;
    request.__bindgen_anon_3.prog_ifindex = device.unwrap_or(0);
    request.__bindgen_anon_3.prog_flags =
        if jumbo { HAS_FRAGMENTS } else { 0 } | device.map_or(0, |_| BOUND_TO_DEVICE);
    // SAFETY: the command makes a descriptor, and only reads `code` and `licence`.
    unsafe { create(bpf_cmd::BPF_PROG_LOAD, request) }
}

/// Attaches a program to an interface, for as long as the result stays open.
pub(super) fn attach(program: &OwnedFd, interface: u32, hook: u32) -> io::Result<OwnedFd> {
    let mut request = empty();
    request.link_create.__bindgen_anon_1.prog_fd = program.as_raw_fd() as u32;
    request.link_create.__bindgen_anon_2.target_ifindex = interface;
    request.link_create.attach_type = bpf_attach_type::BPF_XDP as u32;
    request.link_create.flags = hook;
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
