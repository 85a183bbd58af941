//! The paper's table 1: how long a sleep really lasts.

use std::time::Duration;

use fairwire_metronome::Settings;
use fairwire_metronome::clock::{self, nanos};
use hdrhistogram::Histogram;
use serde::Serialize;

use super::traffic::Delays;
use super::{Experiment, energy::Energy};
use crate::{Error, Report, cores};

/// What Linux gives every thread.
pub const DEFAULT_SLACK: Duration = Duration::from_micros(50);

#[derive(Serialize)]
struct Row {
    experiment: Experiment,
    slack_us: f64,
    asked_us: u64,
    #[serde(flatten)]
    lasted: Option<Delays>,
    cpu_us_per_sleep: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    watts: Option<f64>,
}

pub fn run(duration: Duration, report: &mut Report) -> Result<(), Error> {
    for slack in [DEFAULT_SLACK, Settings::default().timer_slack] {
        for asked_us in [1, 5, 10, 50, 100, 200] {
            report.row(cores::on_one(|| measure(slack, asked_us, duration))??)?;
        }
    }
    Ok(())
}

fn measure(slack: Duration, asked_us: u64, duration: Duration) -> Result<Row, Error> {
    clock::set_timer_slack(slack);
    let mut lengths = Histogram::new_with_max(10_000_000_000, 3)?;
    let (energy, cpu, start) = (Energy::start(), clock::thread_cpu(), clock::now());
    while clock::now() - start < nanos(duration) {
        let before = clock::now();
        clock::sleep_until(before + asked_us * 1000);
        lengths.saturating_record(clock::now() - before);
    }
    Ok(Row {
        experiment: Experiment::Sleep,
        slack_us: slack.as_secs_f64() * 1e6,
        asked_us,
        cpu_us_per_sleep: (clock::thread_cpu() - cpu) as f64 / 1e3 / lengths.len() as f64,
        watts: energy.watts(duration),
        lasted: Delays::of(&lengths),
    })
}
