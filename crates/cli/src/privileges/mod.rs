//! What a daemon still needs once set-up is done, and giving up the rest.

mod threads;

use std::io;
use std::path::Path;

use fairwire_config::{Config, Endpoint};
use rustix::fs::{Access, AtFlags, CWD, accessat};
use rustix::thread::{CapabilitySet as Set, CapabilitySets, capabilities, set_capabilities};

/// Keeps only what the daemon of `config`, which came from `file`, needs to run, reload and exit.
pub fn reduce(config: &Config, file: &Path) {
    // Set-up has succeeded, and a link is better shaped with these than left unshaped.
    match needs(config, file).and_then(threads::keep_only) {
        Ok(kept) => {
            let names = Vec::from_iter(kept.iter_names().map(|(name, _)| name));
            tracing::debug!("capabilities kept: [{}]", names.join(", "));
        }
        Err(error) => tracing::warn!("cannot give up the capabilities of set-up: {error}"),
    }
}

fn needs(config: &Config, file: &Path) -> io::Result<Set> {
    // Under sudo, the file is often in a home that root enters only by a capability.
    let mut needs = unless_permitted(file, Access::READ_OK, Set::DAC_READ_SEARCH)?;
    if fairwire_daemon::live::reload_wants_nice(config) {
        needs |= Set::SYS_NICE;
    }
    if config.link.egress.is_some() {
        needs |= Set::NET_ADMIN;
    }
    for end in config.link.between.iter().flatten() {
        needs |= match end {
            // To put its offloads back, and to remove filters from it.
            Endpoint::Interface(_) => Set::NET_ADMIN,
            // Closing a device may change an interface, and any allocation may pin memory.
            Endpoint::Dpdk(_) => Set::NET_ADMIN | Set::IPC_LOCK,
            Endpoint::Udp { .. } | Endpoint::Tap(_) => Set::empty(),
            Endpoint::Memif(memif) if memif.path.to_string_lossy().starts_with('@') => Set::empty(),
            // The server may be another user's, and may come and go.
            Endpoint::Memif(memif) if memif.is_client => {
                unless_permitted(&memif.path, Access::WRITE_OK, Set::DAC_OVERRIDE)?
            }
            Endpoint::Memif(memif) => to_remove(&memif.path)?,
        };
    }
    if config.clients.is_some() {
        // To keep each client's memory from being swapped out under the arbiter.
        needs |= Set::IPC_LOCK;
    }
    if let Some(socket) = config.clients.as_ref().and_then(|it| it.socket.as_ref()) {
        needs |= to_remove(socket)?;
    }
    Ok(needs)
}

fn to_remove(socket: &Path) -> io::Result<Set> {
    let access = Access::WRITE_OK | Access::EXEC_OK;
    unless_permitted(&socket.with_file_name("."), access, Set::DAC_OVERRIDE)
}

/// `capability`, unless the permissions of `path` give this user `access` without any.
fn unless_permitted(path: &Path, access: Access, capability: Set) -> io::Result<Set> {
    let held = capabilities(None)?;
    let effective = Set::empty();
    set_capabilities(None, CapabilitySets { effective, ..held })?;
    let permitted = accessat(CWD, path, access, AtFlags::EACCESS).is_ok();
    set_capabilities(None, held)?;
    Ok(if permitted { effective } else { capability })
}
