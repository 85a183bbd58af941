//! Taking capabilities from a whole process.
//!
//! Linux keeps capabilities for each thread, and lets a thread change only its own. Libraries start
//! threads too, so each thread is sent a signal, and gives them up in the handler.
#![allow(unsafe_code)]

use std::time::Duration;
use std::{fs, io, thread};

use rustix::io::Errno;
use rustix::process::getpid;
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, remove_capability_from_bounding_set,
    set_capabilities, set_no_new_privs,
};

/// How often to look again for a thread that has yet to obey, and how many times.
const PAUSE: Duration = Duration::from_millis(2);
const PAUSES: usize = 5000;

/// Takes every capability but those `wanted` from every thread, for good. Returns those kept.
pub fn keep_only(wanted: CapabilitySet) -> io::Result<CapabilitySet> {
    let kept = wanted & capabilities(None)?.permitted;
    let signal = libc::SIGRTMAX();
    // SAFETY: the handler makes system calls and nothing else: no allocation, lock or panic.
    unsafe { signal_hook::low_level::register(signal, move || _ = confine_this_thread(kept)) }?;
    confine_this_thread(kept)?;
    let mut asked = Vec::new();
    for _ in 0..PAUSES {
        let threads = threads_with_more_than(kept)?;
        if threads.is_empty() {
            return Ok(kept);
        }
        for thread in threads {
            if !asked.contains(&thread) {
                // SAFETY: it takes no pointer, and fails harmlessly if the thread has ended.
                unsafe { libc::syscall(libc::SYS_tgkill, getpid().as_raw_pid(), thread, signal) };
                asked.push(thread);
            }
        }
        thread::sleep(PAUSE);
    }
    Err(io::Error::other("a thread does not answer"))
}

fn confine_this_thread(kept: CapabilitySet) -> Result<(), Errno> {
    // Without this, root would get everything back by running a program.
    set_no_new_privs(true)?;
    // That is enough, so it is no matter if the bounding set cannot be changed.
    for bit in (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit)) {
        if !kept.contains(bit) {
            let _ = remove_capability_from_bounding_set(bit);
        }
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets)
}

fn threads_with_more_than(kept: CapabilitySet) -> io::Result<Vec<i32>> {
    let mut threads = Vec::new();
    for entry in fs::read_dir("/proc/self/task")? {
        // Its status, and not capget: /proc may count threads as another namespace does.
        let Ok(status) = fs::read_to_string(entry?.path().join("status")) else {
            continue;
        };
        let last = |name| {
            let line = status.lines().find_map(|line| line.strip_prefix(name))?;
            line.split_whitespace().next_back()
        };
        let thread = last("NSpid:")
            .or(last("Pid:"))
            .and_then(|id| id.parse::<i32>().ok());
        let permitted = last("CapPrm:").and_then(|bits| u64::from_str_radix(bits, 16).ok());
        if permitted != Some(kept.bits()) || last("NoNewPrivs:") != Some("1") {
            threads.extend(thread);
        }
    }
    Ok(threads)
}
