//! Takes a reading. Only the backlogs need the forwarding threads: the rest is read beside them.

use fairwire_config::Direction;
use fairwire_sched::{ClassId, MAX_DEPTH, Rate};

use super::{Class, Daemon, Error, Lane, PERCENTILES, Port, Status, Summary, Traffic};
use crate::lane::{Counters, Delays};

/// The figures of some classes together.
#[derive(Clone, Copy, Default)]
struct Sum {
    counters: Counters,
    rate: f64,
    backlog: u64,
    /// Each leaf's, weighted by its rate.
    delays: Delays,
}

impl Sum {
    fn add(&mut self, other: &Self) {
        self.counters += other.counters;
        self.rate += other.rate;
        self.backlog += other.backlog;
        self.delays.merge(&other.delays);
    }

    fn traffic(&self, ceiling: Rate) -> Traffic {
        let fractions = PERCENTILES.map(|percent| f32::from(percent) / 100.0);
        Traffic {
            rate: self.rate as u64,
            ceiling: ceiling.bits_per_second(),
            packets: self.counters.packets,
            bytes: self.counters.bytes,
            backlog: self.backlog,
            drops: self.counters.causes,
            marks: self.counters.marks,
            delays: self.delays.percentiles(fractions),
        }
    }
}

impl Daemon {
    pub(super) fn gather(&self) -> Result<Status, Error> {
        let (shaper, config) = (&self.shaper, &self.config);
        let queues = [
            shaper.queues(Direction::Down)?,
            shaper.queues(Direction::Up)?,
        ];
        let trees = Direction::BOTH.map(|way| &config.policy(way).tree);
        let ceilings = trees.map(|tree| tree.ceilings());
        let mut depths: Vec<u8> = Vec::with_capacity(trees[0].classes.len());
        for class in &trees[0].classes {
            depths.push(class.parent.map_or(0, |parent| depths[parent.index()] + 1));
        }

        // Going backwards, what has been summed one level down is a class's children.
        let mut levels = [[Sum::default(); MAX_DEPTH + 1]; 2];
        let mut classes = Vec::new();
        for (index, &depth) in depths.iter().enumerate().rev() {
            let (id, level) = (ClassId(index as u32), usize::from(depth));
            let traffic = Direction::BOTH.map(|way| {
                let (ledger, levels) = (shaper.ledger(way), &mut levels[way as usize]);
                let rate = self.rates.get(way, id);
                let mut sum = std::mem::take(&mut levels[level + 1]);
                sum.add(&Sum {
                    counters: ledger.get(id),
                    rate: rate.into(),
                    backlog: queues[way as usize].1[index].into(),
                    delays: Delays::read(&ledger.delays()[index], rate + 1.0),
                });
                levels[level].add(&sum);
                sum.traffic(ceilings[way as usize][index])
            });
            let class = Class {
                name: config.names.get(id),
                parent: None,
                depth,
                traffic,
            };
            // Each is reversed here and again with the whole, which puts them in the tree's order.
            let start = classes.len();
            classes = postcard::to_extend(&class, classes).expect("a vector has room");
            classes[start..].reverse();
        }
        classes.reverse();

        let lane = |way: Direction| {
            let (ledger, mut sum) = (shaper.ledger(way), levels[way as usize][0]);
            sum.counters += ledger.get(ledger.link());
            Lane {
                is_up: way == Direction::Up,
                account: queues[way as usize].0,
                traffic: sum.traffic(trees[way as usize].rate),
            }
        };
        let is_shaped = |way: &Direction| *way == Direction::Up || config.link.egress.is_none();
        let lanes = Direction::BOTH.into_iter().filter(is_shaped).map(lane);
        let summary = self.summary(lanes.collect());
        Ok(Status { summary, classes })
    }

    fn summary(&self, lanes: Vec<Lane>) -> Summary {
        let names = self.config.link.names().into_iter().flatten();
        let ports = names.zip(self.shaper.losses()).map(Port::from);
        Summary {
            process: std::process::id(),
            file: self.path.to_string_lossy().into_owned(),
            uptime_seconds: self.started.elapsed().as_secs_f64(),
            reloads: self.history.done,
            refused_reloads: self.history.refused,
            refusal: self.history.refusal.clone(),
            classes: self.config.names.iter().len() as u32,
            metered_classes: self.config.metrics.map_or(0, |it| it.max_classes),
            clients: self.shaper.clients().map(|usage| usage.clients),
            lanes,
            ports: ports.collect(),
            threads: self.rates.threads.clone(),
        }
    }
}
