//! A new configuration for a running shaper.

use fairwire_config::Direction;
use fairwire_metronome::clock;
use fairwire_sched::Nanos;

use super::{Shaper, inspect};
use crate::clients::{Rules, Server};
use crate::lane::{Handover, Inspection, Ledger, Lineage};
use crate::live::Error;

/// A configuration that is built, and ready for [`Shaper::reload`].
pub struct Prepared<'a> {
    lineage: &'a Lineage<'a>,
    leaves: Vec<bool>,
    inspection: Option<Inspection>,
    rules: Option<Rules>,
    handovers: [Box<Handover>; 2],
}

impl Shaper {
    /// Builds the new trees and rules on the calling thread. Forwarding does not notice, and
    /// after an error goes on as before. What the file says of ports and threads is not read.
    pub fn prepare<'a>(&self, lineage: &'a Lineage<'a>) -> Result<Prepared<'a>, Error> {
        let new = lineage.new;
        let rules = self.next_rules(new)?;
        let inspection = match &self.inspection {
            Some(running) => running.continued(new.policy(Direction::Down)),
            None => inspect(new)?,
        };
        let _aside = self.step_aside();
        let handover = |direction: Direction| {
            let way = direction as usize;
            let (foundation, ledger) = (&self.foundations[way], &self.ledgers[way]);
            if new.policy(direction).tree.limits.bytes > foundation.limits.bytes {
                let room = foundation.limits.bytes >> 20;
                tracing::warn!("the queues going {direction} keep to {room} MiB until a restart");
            }
            Handover::new(foundation, ledger, (lineage, direction), inspection.clone())
        };
        Ok(Prepared {
            handovers: [handover(Direction::Down)?, handover(Direction::Up)?],
            leaves: new.policy(Direction::Down).are_leaves(),
            lineage,
            inspection,
            rules,
        })
    }

    /// Puts a configuration in force, and returns when the backlog has moved to it. After an error,
    /// forwarding cannot go on.
    pub fn reload(&mut self, prepared: Prepared) -> Result<(), Error> {
        if let Some((server, rules)) = self.server.as_ref().zip(prepared.rules) {
            server.pause_for(rules);
        }
        let runner = &self.runner;
        let lanes = self.ways.iter().zip(&mut self.ledgers);
        for ((way, ledger), handover) in lanes.zip(prepared.handovers) {
            *ledger = handover.ledger();
            let (_, old) = way.run(runner, (Some(handover), None), |(new, old), outlet| {
                if let Some(new) = new.take() {
                    outlet.begin_reload(Nanos(clock::now()), new);
                }
                *old = outlet.end_reload();
                old.is_some()
            })?;
            if let Some(credits) = old.map(|old| old.finish(prepared.lineage)) {
                way.run(runner, credits, |credits, outlet| outlet.carry(credits))?;
            }
        }
        self.server.iter().for_each(Server::resume);
        (self.leaves, self.inspection) = (prepared.leaves, prepared.inspection);
        Ok(())
    }

    /// The counters of each class of the configuration in force.
    pub fn ledger(&self, direction: Direction) -> &Ledger {
        &self.ledgers[direction as usize]
    }
}
