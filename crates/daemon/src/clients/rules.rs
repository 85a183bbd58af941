//! Which users may use which classes, and how much they may ask for.

use std::collections::HashMap;
use std::ops::Range;
use std::path::{Path, PathBuf};

use fairwire_arbiter::guest::{Mode, Shape};
use fairwire_client::protocol::Hello;
use fairwire_client::{Options, Reason, Refusal};
use fairwire_config::{Config, Direction, Names};
use fairwire_sched::{ClassId, Overhead};

use super::{Error, Usage};

/// A frame of 1,500 bytes with its Ethernet header and two VLAN tags.
const USUAL_FRAME: u32 = 1522;

/// What one entry of `allow` gives one user.
struct Permit {
    classes: Range<ClassId>,
    frames: bool,
    grants: bool,
}

/// A configuration's `[clients]`, with its users and classes looked up.
pub struct Rules {
    socket: PathBuf,
    /// The leaf that each name stands for. Control traffic's has no name here.
    leaves: HashMap<Box<str>, ClassId>,
    permits: HashMap<u32, Vec<Permit>>,
    max_frame: u32,
    pub(super) overhead: Overhead,
    /// For each user.
    pub(super) most: Usage,
}

impl Rules {
    /// `None` if the configuration has no `[clients]`. It may ask a name service, and so be slow.
    pub fn of(config: &Config) -> Result<Option<Self>, Error> {
        let Some(clients) = &config.clients else {
            return Ok(None);
        };
        let mut permits: HashMap<u32, Vec<Permit>> = HashMap::new();
        for allow in &clients.allow {
            for user in &allow.users {
                let permit = |classes: &Range<ClassId>| Permit {
                    classes: classes.clone(),
                    frames: allow.frames,
                    grants: allow.grants,
                };
                (permits.entry(find_user(user)?).or_default())
                    .extend(allow.classes.iter().map(permit));
            }
        }
        let everything = Permit {
            classes: ClassId(0)..ClassId(u32::MAX),
            frames: true,
            grants: true,
        };
        permits.entry(own_user()).or_insert(vec![everything]);
        Ok(Some(Self {
            socket: (clients.socket.clone()).unwrap_or(Options::DEFAULT_SOCKET.into()),
            leaves: leaves(config),
            permits,
            max_frame: clients.max_frame,
            overhead: config.policy(Direction::Up).overhead,
            most: Usage {
                clients: clients.max_clients,
                bytes: clients.max_memory,
            },
        }))
    }

    /// Where to listen.
    pub fn socket(&self) -> &Path {
        &self.socket
    }

    /// Whether anyone but the daemon's own user may connect.
    pub(super) fn has_strangers(&self) -> bool {
        self.permits.len() > 1
    }

    pub(super) fn check_user(&self, user: u32) -> Result<(), Refusal> {
        match self.permits.contains_key(&user) {
            true => Ok(()),
            false => Err(Reason::Forbidden.because(format!(
                "user {user} may not connect: the daemon's [[clients.allow]] does not list it"
            ))),
        }
    }

    /// The class and the memory that a user's hello gets. A class that the user may not use looks
    /// just like one that does not exist.
    pub(super) fn judge(&self, user: u32, hello: &Hello<'_>) -> Result<(ClassId, Shape), Refusal> {
        let name = hello.class;
        let class = self.leaves.get(name).copied();
        let permits = self.permits.get(&user).into_iter().flatten();
        let mut permits = (permits
            .filter(|one| class.is_some_and(|class| one.classes.contains(&class))))
        .peekable();
        let Some(class) = class.filter(|_| permits.peek().is_some()) else {
            return Err(Reason::Forbidden.because(format!(
                "there is no class `{name}` that holds packets and that user {user} may use"
            )));
        };
        let (is_allowed, deed, usual) = match hello.mode {
            Mode::Frames => (
                permits.any(|one| one.frames),
                "hand over frames",
                USUAL_FRAME,
            ),
            Mode::Grants => (permits.any(|one| one.grants), "ask for grants", u32::MAX),
        };
        if !is_allowed {
            return Err(
                Reason::Forbidden.because(format!("user {user} may not {deed} in `{name}`"))
            );
        }
        let (max_len, most) = (
            hello.max_len.unwrap_or(usual.min(self.max_frame)),
            self.max_frame,
        );
        if max_len > most {
            return Err(Reason::Invalid.because(format!(
                "packets of {max_len} bytes are longer than the daemon's `max_frame` of {most}"
            )));
        }
        let shape = Shape::new(hello.mode, hello.capacity as usize, max_len);
        Ok((class, shape.map_err(|flaw| Reason::Invalid.because(flaw))?))
    }
}

fn own_user() -> u32 {
    rustix::process::geteuid().as_raw()
}

fn find_user(user: &str) -> Result<u32, Error> {
    let by_name = || uzers::get_user_by_name(user).map(|found| found.uid());
    (user.parse().ok().or_else(by_name)).ok_or_else(|| Error::UnknownUser(user.into()))
}

/// A parent's name stands for its own leaf, if it has one.
fn leaves(config: &Config) -> HashMap<Box<str>, ClassId> {
    let policy = config.policy(Direction::Up);
    let mut leaves = HashMap::new();
    for leaf in policy.leaves().filter(|&leaf| leaf != policy.control.class) {
        let name = config.names.get(leaf);
        leaves.insert(name.into(), leaf);
        let parent = policy.tree.classes[leaf.index()]
            .parent
            .map(|id| config.names.get(id));
        if let Some(parent) = parent
            && name
                .strip_prefix(parent)
                .and_then(|rest| rest.strip_prefix('/'))
                == Some(Names::DEFAULT)
        {
            leaves.insert(parent.into(), leaf);
        }
    }
    leaves
}
