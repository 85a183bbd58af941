//! Clients in other processes, as a shaper serves them.

use std::sync::Arc;

use fairwire_arbiter::READ_INTERVAL;
use fairwire_arbiter::guest::Mode;
use fairwire_config::{Config, Link, Wait};
use fairwire_metronome::clock;
use fairwire_port::{MemoryPort, Port};

use super::Shaper;
use crate::clients::{self, Gate, Rules, Server, Usage};
use crate::lane::MAILBOX;
use crate::live::relay::Way;
use crate::live::{Error, plan};

pub(super) type Refuses = Option<(Mode, &'static str)>;

const NO_PORT: Refuses = Some((
    Mode::Frames,
    "the daemon has no interface to send frames on: ask for grants",
));
const CHARGED_TWICE: Refuses = Some((
    Mode::Grants,
    "the daemon shapes this host's egress, so a granted packet would be charged twice: \
     send with no grant, or hand over frames",
));

impl Shaper {
    /// Starts with no interface, only to give grants.
    pub(super) fn for_grants(config: &Config) -> Result<Self, Error> {
        let unplugged = || {
            let (port, _) = MemoryPort::pair(1, MAILBOX).map_err(clients::Error::from)?;
            Ok::<Arc<dyn Port>, Error>(Arc::new(port))
        };
        let pool = plan::pool(config, 0)?;
        Self::start(config, [unplugged()?, unplugged()?], &pool, None, NO_PORT)
    }

    /// What clients in other processes hold, if the configuration has `[clients]`.
    pub fn clients(&self) -> Option<Usage> {
        self.server.as_ref().map(Server::usage)
    }

    /// The rules of a configuration that is to follow this one.
    pub(super) fn next_rules(&self, new: &Config) -> Result<Option<Rules>, Error> {
        let rules = Rules::of(new)?;
        match rules.as_ref().map(Rules::socket) == self.server.as_ref().map(Server::socket) {
            true => Ok(rules),
            false => Err(clients::Error::Moved.into()),
        }
    }
}

/// The mode that a link with interfaces cannot serve.
pub(super) fn refused_by(link: &Link) -> Refuses {
    link.egress.as_ref().and(CHARGED_TWICE)
}

/// The least time between two looks at the mailboxes of busy clients, in nanoseconds. Every way to
/// wait but one stretches it to a vacation by itself.
pub(super) fn pace(link: &Link) -> u64 {
    match link.wait {
        Wait::Block => clock::nanos(link.latency_or_default()),
        _ => READ_INTERVAL,
    }
}

/// Each direction's first relay is the one that its clients call.
pub(super) fn serve(rules: Rules, ways: &[Arc<Way>; 2], refuses: Refuses) -> Result<Server, Error> {
    let gates = ways.each_ref().map(|way| {
        let bell = way.bells.first()?.clone();
        Some(Gate {
            clients: way.lock().clients(),
            wake: Box::new(move || _ = bell.ring()),
            refuses,
        })
    });
    Ok(Server::start(rules, gates)?)
}
