//! The generator alone, between two interfaces that something else joins.

use fairwire_port::PacketPort;
use serde::Serialize;

use super::traffic::{Flowed, Generator, Load};
use super::{Args, Experiment, trial::WARM_UP, wiring};
use crate::{Error, Report};

#[derive(Serialize)]
pub struct Row {
    experiment: Experiment,
    #[serde(flatten)]
    load: Load,
    #[serde(flatten)]
    pub flowed: Flowed,
}

pub fn run(args: &Args, report: &mut Report) -> Result<(), Error> {
    let [send, receive] = &args.between[..] else {
        return Err("give --between once, with two interfaces".into());
    };
    let rows = wiring::apart(|| measure(args, [send, receive], &args.choices.loads(&[10_000])))?;
    rows.iter().try_for_each(|row| report.row(row))
}

/// Offers each load on the first interface, and receives on the second. It pins the thread.
pub fn measure(args: &Args, between: [&str; 2], loads: &[Load]) -> Result<Vec<Row>, Error> {
    wiring::become_generator()?;
    let [source, sink] = between.map(PacketPort::open);
    let (source, sink) = (source?, sink?);
    let mut generator = Generator::new(&source, &sink, &wiring::pool()?)?;
    let row = |&load: &Load| {
        generator.measure(load, WARM_UP)?;
        let flowed = generator.measure(load, args.seconds)?;
        Ok(Row {
            experiment: args.experiment,
            load,
            flowed,
        })
    };
    loads.iter().map(row).collect()
}
