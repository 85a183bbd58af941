//! The `[clients]` table.

use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::path::PathBuf;

use fairwire_sched::ClassId;

use crate::endpoint::LONGEST_PATH;
use crate::layout::Layout;
use crate::names::Names;
use crate::source::{Problem, is_unprintable};
use crate::value::{Keys, Value, optional};
use crate::{spelling, units};

const FRAMES: RangeInclusive<u32> = 64..=65_535;
const LEAST_MEMORY: u64 = 4096;

const KEYS: Keys<5> = Keys {
    table: "[clients]",
    known: ["socket", "max_clients", "max_memory", "max_frame", "allow"],
    synonyms: &[
        ("path", "socket"),
        ("listen", "socket"),
        ("mtu", "max_frame"),
        ("user", "[[clients.allow]]` above `user"),
        ("users", "[[clients.allow]]` above `user"),
    ],
    unsupported: &[],
};

const ALLOW: Keys<3> = Keys {
    table: "[[clients.allow]]",
    known: ["user", "classes", "modes"],
    synonyms: &[("uid", "user"), ("class", "classes")],
    unsupported: &[("group", "list its members in `user`")],
};

/// What `[clients]` says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Clients {
    /// Where to listen. `None` is where clients look by default.
    pub socket: Option<PathBuf>,
    /// How many clients one user may have.
    pub max_clients: usize,
    /// The bytes of shared memory that one user's clients may have together.
    pub max_memory: u64,
    /// The longest frame that a client may hand over or have granted.
    pub max_frame: u32,
    /// Who may do what. The daemon's own user may do everything, unless it is listed.
    pub allow: Vec<Allow>,
}

impl Default for Clients {
    fn default() -> Self {
        Self {
            socket: None,
            max_clients: 1024,
            max_memory: 1 << 30,
            max_frame: 9216,
            allow: Vec::new(),
        }
    }
}

/// One `[[clients.allow]]`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Allow {
    /// Names or numbers. Only the machine that runs the daemon can tell whether they exist.
    pub users: Vec<String>,
    /// Each class that is named, with all below it.
    pub classes: Vec<Range<ClassId>>,
    /// Whether they may hand over frames.
    pub frames: bool,
    /// Whether they may ask for grants.
    pub grants: bool,
}

/// `[clients]` so far. Its `[[clients.allow]]` may come in other batches.
#[derive(Default)]
pub(crate) struct ClientsDraft {
    clients: Option<Clients>,
    seen: [bool; KEYS.known.len()],
    /// The classes of each entry of `allow`, and where they stand.
    named: Vec<Vec<(String, u32)>>,
}

impl ClientsDraft {
    pub fn read(&mut self, table: Value<'_>) -> Result<(), Problem> {
        let clients = self.clients.get_or_insert_default();
        for (index, value) in table.fields(&KEYS)?.into_iter().enumerate() {
            let Some(value) = value else { continue };
            let is_repeated = std::mem::replace(&mut self.seen[index], true);
            match KEYS.known[index] {
                "allow" => {
                    for entry in value.items() {
                        clients.allow.push(allow(entry, &mut self.named)?);
                    }
                }
                _ if is_repeated => return Err(value.repeated()),
                "socket" => clients.socket = Some(value.parse(socket)?),
                "max_clients" => clients.max_clients = value.integer(1..=32_768)?,
                "max_memory" => clients.max_memory = value.parse(memory)?,
                _ => clients.max_frame = value.integer(FRAMES)?,
            }
        }
        Ok(())
    }

    pub fn finish(self, layout: &Layout) -> Result<Option<Clients>, Problem> {
        let Some(mut clients) = self.clients else {
            return Ok(None);
        };
        let open = || layout.names.iter().filter(|&name| name != Names::CONTROL);
        let ids: HashMap<_, _> = layout.names.iter().zip(0..).collect();
        let ends = subtree_ends(layout);
        for (allow, named) in clients.allow.iter_mut().zip(self.named) {
            for (name, at) in named {
                let Some(&id) = ids.get(&*name).filter(|_| name != Names::CONTROL) else {
                    let nearest = spelling::nearest(&name, open());
                    let advice = nearest.map(|name| format!(": did you mean `{name}`?"));
                    let advice = advice.unwrap_or_default();
                    return Err(Problem::new(
                        at,
                        format!("clients have no class `{name}`{advice}"),
                    ));
                };
                allow.classes.push(ClassId(id)..ends[id as usize]);
            }
        }
        Ok(Some(clients))
    }
}

/// For each class, the id that follows all below it.
fn subtree_ends(layout: &Layout) -> Vec<ClassId> {
    let mut ends = Vec::from_iter((1..=layout.nodes.len() as u32).map(ClassId));
    for (index, node) in layout.nodes.iter().enumerate().rev() {
        if let Some(parent) = node.parent {
            ends[parent.index()] = ends[parent.index()].max(ends[index]);
        }
    }
    ends
}

fn allow(table: Value<'_>, named: &mut Vec<Vec<(String, u32)>>) -> Result<Allow, Problem> {
    let [users, classes, modes] = table.fields(&ALLOW)?;
    let is_filled = |list: &Value<'_>| list.count() > 0;
    let (Some(users), Some(classes)) = (users.filter(is_filled), classes.filter(is_filled)) else {
        return Err(table.problem(
            "`[[clients.allow]]` needs both, as in `user = \"alice\"` and `classes = [\"video\"]`",
        ));
    };
    let users = users
        .items()
        .map(|item| item.parse(user))
        .collect::<Result<_, _>>()?;
    let name = |item: Value<'_>| Ok((item.text()?.into_owned(), item.at()));
    named.push(classes.items().map(name).collect::<Result<_, Problem>>()?);
    let [frames, grants] = optional(modes, read_modes)?.unwrap_or([true; 2]);
    Ok(Allow {
        users,
        classes: Vec::new(),
        frames,
        grants,
    })
}

fn read_modes(value: Value<'_>) -> Result<[bool; 2], Problem> {
    let mut modes = [false; 2];
    for item in value.items() {
        modes[item
            .parse(|text| spelling::choose("mode", text, &[("frames", 0), ("grants", 1)]))?] = true;
    }
    match modes {
        [false, false] => Err(value.problem("`modes` takes \"frames\", \"grants\" or both")),
        _ => Ok(modes),
    }
}

fn user(text: &str) -> Result<String, String> {
    if text.is_empty() || text.starts_with('-') || text.contains(is_unprintable) {
        return Err(format!("`{text}` is not a user: write a name or a number"));
    }
    Ok(text.to_owned())
}

fn socket(path: &str) -> Result<PathBuf, String> {
    if !path.starts_with('/')
        || path.ends_with('/')
        || path.len() > LONGEST_PATH
        || path.contains(is_unprintable)
    {
        return Err(format!(
            "`socket` takes a file's absolute path of up to {LONGEST_PATH} bytes, such as \"/run/fairwire/clients.sock\""
        ));
    }
    Ok(path.into())
}

fn memory(text: &str) -> Result<u64, String> {
    let bytes = Some(units::size(text)?).filter(|&bytes| bytes >= LEAST_MEMORY);
    bytes
        .ok_or_else(|| "`max_memory` must be at least 4KiB, which the smallest client takes".into())
}
