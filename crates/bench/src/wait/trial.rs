//! One runner, measured under one load or several in turn.

use std::time::{Duration, Instant};

use fairwire_apps::{App, Relay};
use fairwire_metronome::{Runner, Settings, pin};
use serde::Serialize;

use super::Experiment;
use super::energy::Energy;
use super::neighbour::Neighbours;
use super::traffic::{Flowed, Generator, Load};
use super::wiring::{self, Medium};
use super::workload::Application;
use crate::{Error, cores};

/// Enough for the controller to settle, and for every buffer in use to be touched.
pub const WARM_UP: Duration = Duration::from_millis(50);

pub struct Trial {
    pub experiment: Experiment,
    pub medium: Medium,
    pub application: Application,
    pub ring: usize,
    pub settings: Settings,
    pub duration: Duration,
}

#[derive(Serialize)]
pub struct Row {
    experiment: Experiment,
    on: Medium,
    app: Application,
    pub wait: &'static str,
    latency_us: f64,
    long_timeout_us: f64,
    slack_us: f64,
    threads: usize,
    ring: usize,
    #[serde(flatten)]
    pub load: Load,
    /// Of one core, for all the runner's threads together.
    pub cpu_percent: f64,
    #[serde(flatten)]
    pub flowed: Flowed,
    vacation_us: Option<f64>,
    busy_us: Option<f64>,
    /// The controller's estimate, and its short timeout, at the end.
    rho: f64,
    timeout_us: f64,
    failed_locks_percent: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    neighbour_speed_percent: Option<f64>,
    /// For the whole machine, the generator included.
    #[serde(skip_serializing_if = "Option::is_none")]
    watts: Option<f64>,
    /// Before the trial, and after it.
    core_rtt_ns: [u64; 2],
}

fn micros(duration: Duration) -> f64 {
    duration.as_secs_f64() * 1e6
}

impl Trial {
    pub fn run(&self, loads: &[Load]) -> Result<Vec<Row>, Error> {
        wiring::apart(|| {
            let (own, mut cpus) = wiring::split_cpus()?;
            let other = cpus[0];
            let before = cores::round_trip(own, other)?;
            if self.settings.cpus.is_empty() {
                pin(&cpus)?;
            } else {
                cpus.clone_from(&self.settings.cpus);
            }
            let (pool, wiring) = (wiring::pool()?, self.medium.wire(self.ring)?);
            let crowded = self.experiment == Experiment::Neighbour;
            let neighbours = crowded
                .then(|| Neighbours::start(&cpus, self.duration))
                .transpose()?;
            let mut relay = Relay::new(self.application.build()?, wiring.ports, &pool);
            if self.medium == Medium::Memory {
                relay = relay.with_peak_rate(self.medium.full_rate());
            }
            let runner = Runner::start(vec![relay], &self.settings)?;
            pin(&[own])?;
            let generator = &mut Generator::new(&*wiring.source, &*wiring.sink, &pool)?;
            let mut measure = |load, duration| {
                self.measure(&runner, generator, load, duration, neighbours.as_ref())
            };
            measure(loads[0], WARM_UP)?;
            let rows = loads.iter().map(|&load| measure(load, self.duration));
            let mut rows = rows.collect::<Result<Vec<_>, _>>()?;
            runner.stop().remove(0).finish()?;
            drop(neighbours);
            let after = cores::round_trip(own, other)?;
            rows.iter_mut()
                .for_each(|row| row.core_rtt_ns = [before, after]);
            Ok(rows)
        })
    }

    fn measure(
        &self,
        runner: &Runner<Relay<Box<dyn App>>>,
        generator: &mut Generator,
        load: Load,
        duration: Duration,
        neighbours: Option<&Neighbours>,
    ) -> Result<Row, Error> {
        let energy = Energy::start();
        let before = runner.stats()[0];
        let work = neighbours.map(|neighbours| (neighbours, neighbours.work()));
        let (cpu, start) = (runner.cpu_time(), Instant::now());
        generator.offer(load, duration)?;
        let (cpu, elapsed) = (runner.cpu_time() - cpu, start.elapsed());
        let speed = work.map(|(neighbours, before)| neighbours.speed(before, elapsed));
        let stats = runner.stats()[0].since(&before);
        let watts = energy.watts(elapsed);
        let consumed = || match self.application {
            Application::Monitor => runner.stats()[0].packets - before.packets,
            _ => 0,
        };
        let tries = (stats.turns + stats.failed_locks).max(1);
        Ok(Row {
            experiment: self.experiment,
            on: self.medium,
            app: self.application,
            wait: self.settings.wait.name(),
            latency_us: micros(self.settings.latency),
            long_timeout_us: micros(self.settings.long_timeout),
            slack_us: micros(self.settings.timer_slack),
            threads: runner.threads(),
            ring: self.ring,
            load,
            cpu_percent: 100.0 * cpu.div_duration_f64(elapsed),
            flowed: generator.finish(elapsed, consumed)?,
            vacation_us: stats.mean_vacation().map(micros),
            busy_us: (stats.vacations > 0).then(|| micros(stats.busy) / stats.vacations as f64),
            rho: stats.load,
            timeout_us: micros(stats.timeout),
            failed_locks_percent: 100.0 * stats.failed_locks as f64 / tries as f64,
            neighbour_speed_percent: speed.map(|speed| 100.0 * speed),
            watts,
            core_rtt_ns: [0; 2],
        })
    }
}
