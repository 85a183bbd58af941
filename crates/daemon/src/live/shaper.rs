//! Starting, watching and stopping the pipeline.

mod aside;
mod deference;
mod guests;
mod reload;
mod survey;

use std::sync::{Arc, mpsc};

use fairwire_buffer::Pool;
use fairwire_config::{Config, Direction};
use fairwire_metronome::{Queue, Runner, TryLock, clock};
use fairwire_packet::FlowHasher;
use fairwire_port::{Heartbeat, Losses, Port};
use fairwire_sched::ClassId;

pub(crate) use aside::Aside;
pub use deference::reload_wants_nice;
pub use reload::Prepared;
pub use survey::RollCall;

use super::bell::Bell;
use super::errand::Tray;
use super::link::Link;
use super::relay::{Leg, Relay, Way};
use super::{Error, plan};
use crate::clients::{Rules, Server};
use crate::lane::{Counters, Foundation, Inspection, Ledger, Outlet};

/// While draining, how often at least to ask whether to go on, in nanoseconds.
const DRAIN_STEP: u64 = 10_000_000;

/// Forwards and shapes both ways between two ports, on threads of its own.
///
/// Dropping it stops it at once, and leaves the interfaces as it found them.
pub struct Shaper {
    server: Option<Server>,
    runner: Runner<Relay>,
    ways: [Arc<Way>; 2],
    /// Each relay's.
    bells: Vec<Arc<Bell>>,
    faults: mpsc::Receiver<Error>,
    foundations: [Foundation; 2],
    ledgers: [Arc<Ledger>; 2],
    /// For each class, whether it holds frames.
    leaves: Vec<bool>,
    link: Option<Link>,
    inspection: Option<Inspection>,
}

/// What became of every frame of a run.
#[derive(Clone, Debug)]
pub struct Totals {
    /// Each class that had traffic, down and then up.
    pub classes: Vec<(Direction, ClassId, Counters)>,
    /// What each port lost outside the classes.
    pub losses: [Losses; 2],
    /// What was left uninspected, if any rule needed flows named.
    pub inspection: Option<fairwire_inspect::Stats>,
}

impl Shaper {
    /// Starts on the interfaces of `between`, in the calling thread's network namespace.
    pub fn open(config: &Config) -> Result<Self, Error> {
        if config.link.names().is_none() && config.clients.is_some() {
            return Self::for_grants(config);
        }
        let link = Link::find(config)?;
        let (ports, pool) = link.open(config)?;
        Self::start(
            config,
            ports,
            &pool,
            Some(link),
            guests::refused_by(&config.link),
        )
    }

    /// Starts on any two ports, whose frames are of a [`pool`](super::pool) for `config`.
    pub fn over(config: &Config, ports: [Arc<dyn Port>; 2], pool: &Pool) -> Result<Self, Error> {
        Self::start(config, ports, pool, None, None)
    }

    fn start(
        config: &Config,
        ports: [Arc<dyn Port>; 2],
        pool: &Pool,
        link: Option<Link>,
        refuses: guests::Refuses,
    ) -> Result<Self, Error> {
        let rules = Rules::of(config)?;
        let (report, faults) = mpsc::sync_channel(1);
        let inspection = inspect(config)?;
        let queues = ports.each_ref().map(|port| port.queues());
        let mut hands = Vec::new();
        for hand in plan::deal(plan::relays(&config.link), queues) {
            let bell = Bell::new().map_err(fairwire_metronome::Error::from)?;
            hands.push((hand, Arc::new(bell)));
        }
        let way = |direction: Direction| {
            let (policy, hasher) = (config.policy(direction), FlowHasher::random());
            let outlet = Outlet::sharing(policy, pool, hasher, inspection.clone())?;
            let serving = (hands.iter()).filter(|(hand, _)| !hand[direction as usize].is_empty());
            Ok::<_, Error>(Arc::new(Way {
                direction,
                from: Arc::clone(&ports[direction as usize]),
                to: Arc::clone(&ports[1 - direction as usize]),
                outlet: TryLock::new(outlet),
                faults: report.clone(),
                bells: serving.map(|(_, bell)| bell.clone()).collect(),
                tray: Tray::default(),
            }))
        };
        let ways = [way(Direction::Down)?, way(Direction::Up)?];

        let foundations = ways.each_ref().map(|way| way.lock().foundation());
        let ledgers = ways.each_ref().map(|way| way.lock().ledger());

        let bells = Vec::from_iter(hands.iter().map(|(_, bell)| bell.clone()));
        let mut relays = Vec::new();
        for (hand, bell) in hands {
            let mut legs = Vec::new();
            for (way, queues) in ways
                .iter()
                .zip(hand)
                .filter(|(_, queues)| !queues.is_empty())
            {
                let mut leg = Leg::new(Arc::clone(way), queues, way.lock().intake()?);
                if rules.is_some() && Arc::ptr_eq(&bell, &way.bells[0]) {
                    leg.host(guests::pace(&config.link));
                }
                legs.push(leg);
            }
            relays.push(Relay { legs, bell });
        }
        let server = (rules.map(|rules| guests::serve(rules, &ways, refuses))).transpose()?;
        let settings = plan::settings(&config.link, link.as_ref().and_then(Link::node));
        let runner = Runner::start(relays, &settings)?;
        Ok(Self {
            server,
            runner,
            ways,
            bells,
            faults,
            foundations,
            ledgers,
            leaves: config.policy(Direction::Down).are_leaves(),
            link,
            inspection,
        })
    }

    /// How many threads forward.
    pub fn threads(&self) -> usize {
        self.runner.threads()
    }

    /// A class's counters so far.
    pub fn counters(&self, direction: Direction, class: ClassId) -> Counters {
        self.ledger(direction).get(class)
    }

    /// Logs losses and changes of the links, and fails if forwarding cannot go on. Call it about once a second,
    /// in the interfaces' network namespace.
    pub fn supervise(&mut self) -> Result<(), Error> {
        if let Some(link) = &mut self.link {
            link.watch()?;
            link.log_losses(self.ways.each_ref().map(|way| way.from.losses()));
        }
        if !self.runner.is_running()
            || !self.server.iter().all(Server::is_running)
            || !self.inspection.iter().all(Inspection::is_running)
        {
            return Err(Error::Panicked);
        }
        self.faults.try_recv().map_or(Ok(()), Err)
    }

    /// Stops receiving, and sends the backlog at the configured rates for as long as `may_drain`
    /// holds. What is left then counts as dropped.
    pub fn stop(self, mut may_drain: impl FnMut() -> bool) -> Result<Totals, Error> {
        // Where the kernel can carry new frames, it does so from here on.
        let heartbeats = self.ways.iter().filter_map(|way| way.from.heartbeat());
        heartbeats.for_each(Heartbeat::retire);
        drop(self.server);
        let mut relays = self.runner.stop();
        relays.iter_mut().for_each(Relay::empty_rings);
        while let Some(due) = relays.iter().filter_map(Relay::deadline).min()
            && may_drain()
        {
            clock::sleep_until(due.min(clock::now() + DRAIN_STEP));
            relays
                .iter_mut()
                .for_each(|relay| relay.drain(clock::now()));
        }
        if let Ok(fault) = self.faults.try_recv() {
            return Err(fault);
        }

        // What intakes hold back goes to their mailboxes, to be counted.
        drop(relays);
        let losses = self.ways.each_ref().map(|way| way.from.losses());
        let mut totals = Totals {
            classes: Vec::new(),
            losses,
            inspection: self.inspection.as_ref().map(Inspection::stats),
        };
        for way in &self.ways {
            let mut outlet = way.lock();
            outlet.close();
            let all = (0..).map(ClassId).zip(&self.leaves);
            let all = all.filter_map(|(class, is_leaf)| is_leaf.then_some(class));
            let all = all.map(|class| (way.direction, class, outlet.counters(class)));
            totals
                .classes
                .extend(all.filter(|row| row.2 != Counters::default()));
        }
        Ok(totals)
    }
}

/// Starts the threads that name flows, if any rule needs them.
fn inspect(config: &Config) -> Result<Option<Inspection>, Error> {
    let workers = fairwire_spread::Options {
        workers: config.link.inspectors.unwrap_or(1),
        ..Default::default()
    };
    Ok(Inspection::spread(
        config.policy(Direction::Down),
        &workers,
    )?)
}
