//! The BPF programs of `bpf/`: their maps, their loading, and their places on an interface.

mod filter;
mod hook;
mod shared;
pub(crate) mod sys;

use std::collections::{HashMap, HashSet};
use std::error::Error as StdError;
use std::io;
use std::iter::successors;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use aya::maps::MapData;
use aya_obj::generated::bpf_insn;

pub use self::hook::Attachment;
pub(crate) use self::hook::{Hook, Side};
pub(crate) use self::shared::Shared;
pub(crate) use self::sys::Kind;

/// What loading a program at an interface's egress takes, as `setcap` spells it.
pub(crate) const CAPABILITIES: &str = "cap_net_raw,cap_net_admin,cap_bpf";

/// A compiled file, and the maps that its programs are to use.
pub(crate) struct Object {
    file: aya_obj::Object,
    maps: HashMap<String, OwnedFd>,
}

impl Object {
    pub fn parse(bytes: &[u8]) -> io::Result<Self> {
        Ok(Self {
            file: aya_obj::Object::parse(bytes).map_err(root_cause)?,
            maps: HashMap::new(),
        })
    }

    /// Makes the map `name`, with as many entries as are declared unless `entries` says.
    pub fn create(&mut self, name: &str, entries: Option<u32>) -> io::Result<MapData> {
        let mut declared = self.file.maps[name].clone();
        declared.set_max_entries(entries.unwrap_or(declared.max_entries()));
        let map = MapData::create(declared, name, None).map_err(root_cause)?;
        self.adopt(name, &map)?;
        Ok(map)
    }

    /// Makes the array `name`, and maps it into this process.
    pub fn share(&mut self, name: &str) -> io::Result<Shared> {
        let declared = &self.file.maps[name];
        let bytes = declared.value_size() as usize * declared.max_entries() as usize;
        Shared::new(self.create(name, None)?, bytes)
    }

    /// Has `name` stand for a map that another object made.
    pub fn adopt(&mut self, name: &str, map: &MapData) -> io::Result<()> {
        let map = map.fd().as_fd().try_clone_to_owned()?;
        self.maps.insert(name.to_owned(), map);
        Ok(())
    }

    pub fn load(&self, program: &str, kind: Kind) -> io::Result<OwnedFd> {
        self.load_edited(program, kind, |_| {})
    }

    /// Loads a program after `edit` has seen its code. The maps that it uses must exist.
    pub fn load_edited(
        &self,
        program: &str,
        kind: Kind,
        edit: impl FnOnce(&mut [bpf_insn]),
    ) -> io::Result<OwnedFd> {
        let mut file = self.file.clone();
        let maps = self.file.maps.iter().map(|(name, declared)| {
            let map = self.maps.get(name).map_or(-1, AsRawFd::as_raw_fd);
            (name.as_str(), map, declared)
        });
        (file.relocate_maps(maps, &HashSet::new())).map_err(root_cause)?;
        let function = &file.functions[&file.programs[program].function_key()];
        let mut code = function.instructions.clone();
        edit(&mut code);
        sys::load(&code, &file.license, kind)
    }
}

/// A MAC address as a program reads it into a word.
pub(crate) fn address_word([a, b, c, d, e, f]: [u8; 6]) -> u64 {
    u64::from_ne_bytes([a, b, c, d, e, f, 0, 0])
}

/// The system's error beneath one of `aya`, if there is one.
pub(crate) fn root_cause(error: impl StdError + Send + Sync + 'static) -> io::Error {
    let mut causes = successors(Some(&error as &dyn StdError), |&cause| cause.source());
    match causes.find_map(|cause| cause.downcast_ref::<io::Error>()?.raw_os_error()) {
        Some(code) => io::Error::from_raw_os_error(code),
        None => io::Error::other(error),
    }
}
