//! What a running shaper can say of itself.

use std::sync::Arc;
use std::time::Duration;

use fairwire_config::Direction;
use fairwire_metronome::Stats;
use fairwire_port::Losses;
use fairwire_sched::ClassId;

use super::Shaper;
use crate::lane::Account;
use crate::live::Error;
use crate::live::bell::Bell;

/// How many classes' backlogs are read between two scans.
const SLICE: usize = 1024;

/// Asks the relays whether they still poll, from any thread.
pub struct RollCall(Vec<(Arc<Bell>, u64)>);

impl RollCall {
    /// Whether every relay has answered the last call. If so, it makes another.
    pub fn is_answered(&mut self) -> bool {
        let is_answered = self.0.iter().all(|(bell, ring)| bell.was_heard(*ring));
        if is_answered {
            (self.0.iter_mut()).for_each(|(bell, ring)| *ring = bell.ring());
        }
        is_answered
    }
}

impl Shaper {
    /// A lane's account at one instant, and the frames that each class held just before it.
    pub fn queues(&self, direction: Direction) -> Result<(Account, Vec<u32>), Error> {
        // Written here, so that no forwarding thread waits for a fresh page.
        let backlogs = vec![u32::MAX; self.leaves.len()];
        let state = (Account::default(), backlogs, 0);
        let way = &self.ways[direction as usize];
        let done = way.run(&self.runner, state, |(account, backlogs, read), outlet| {
            let slice = backlogs[*read..].iter_mut().take(SLICE);
            for backlog in slice {
                *backlog = outlet.backlog(ClassId(*read as u32));
                *read += 1;
            }
            *account = outlet.account();
            *read == backlogs.len()
        });
        done.map(|(account, backlogs, _)| (account, backlogs))
    }

    /// What each port has lost outside the classes.
    pub fn losses(&self) -> [Losses; 2] {
        self.ways.each_ref().map(|way| way.from.losses())
    }

    /// The CPU that each forwarding thread has used.
    pub fn cpu_times(&self) -> Vec<Duration> {
        self.runner.cpu_times().collect()
    }

    /// The counters of each relay. A thread of the same number usually serves it.
    pub fn relays(&self) -> Vec<Stats> {
        self.runner.stats()
    }

    /// Makes a first call.
    pub fn roll_call(&self) -> RollCall {
        let bells = self.bells.iter();
        RollCall(bells.map(|bell| (bell.clone(), bell.ring())).collect())
    }
}
