//! What the demo says: its set-up, each class's share, and the light flow's delay.

use std::io;
use std::time::Duration;

use fairwire_config::units::BitRate;
use serde::Serialize;

use super::cast::{BULK, Bulk, FIFO_LIMIT, FLOOD_BPS, LIGHT_INTERVAL, LINK_BPS};
use super::tally::Reading;
use crate::figures::{percent, time};
use crate::report::Report;
use crate::table::{Cells, Row};

/// What the traffic crosses.
#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Medium {
    Veth,
    Memory,
}

impl Medium {
    pub fn introduction(self) -> String {
        let what = match self {
            Self::Veth => "Real TCP and UDP, over veth pairs between private network namespaces",
            Self::Memory => "In-memory ports and generated UDP: no real interfaces, and no TCP",
        };
        let link = BitRate(LINK_BPS);
        format!("{what}:\n\n    senders ──► fairwire at {link} ──► receivers\n")
    }

    fn label(self) -> &'static str {
        match self {
            Self::Veth => "",
            Self::Memory => " (in memory)",
        }
    }

    fn traffic(self, bulk: &Bulk) -> String {
        if self == Self::Veth && bulk.transfers > 0 {
            format!("{} TCP transfers", bulk.transfers)
        } else {
            format!("UDP at {}", BitRate(FLOOD_BPS))
        }
    }
}

/// What the receivers saw under one configuration.
pub struct Trial {
    bps: [f64; BULK.len()],
    /// Of the light flow's datagrams that arrived, shortest first.
    delays: Vec<Duration>,
    sent: usize,
}

impl Trial {
    pub fn new(before: &Reading, after: &Reading, light: Vec<Option<Duration>>) -> Self {
        let seconds = (after.at - before.at).as_secs_f64();
        let mut delays: Vec<Duration> = light.iter().flatten().copied().collect();
        delays.sort_unstable();
        Self {
            bps: std::array::from_fn(|i| (after.bits[i] - before.bits[i]) as f64 / seconds),
            delays,
            sent: light.len(),
        }
    }

    fn share(&self, class: usize) -> f64 {
        self.bps[class] / self.bps.iter().sum::<f64>().max(1.0)
    }

    fn delay_ns(&self, percent: usize) -> Option<u64> {
        let rank = (self.delays.len() * percent).div_ceil(100);
        let delay = self.delays.get(rank.checked_sub(1)?)?;
        Some(delay.as_nanos() as u64)
    }
}

#[derive(Serialize)]
struct ShareRow {
    ports: Medium,
    class: &'static str,
    traffic: String,
    weight: u32,
    wanted_share: f64,
    measured_share: f64,
    rate_bps: u64,
    fifo_share: f64,
}

impl Row for ShareRow {
    const HEADINGS: &'static [&'static str] = &[
        "class",
        "traffic",
        "weight",
        "wanted",
        "measured",
        "rate",
        "under FIFO",
    ];
    const LEFT: usize = 2;

    fn cells(&self, cells: &mut Cells) {
        cells.extend([self.class, &self.traffic]);
        cells.add(self.weight);
        cells.extend([self.wanted_share, self.measured_share].map(percent));
        cells.add(BitRate(self.rate_bps));
        cells.add(percent(self.fifo_share));
    }
}

#[derive(Serialize)]
struct DelayRow {
    ports: Medium,
    scheduling: &'static str,
    #[serde(skip)]
    description: String,
    delay_p50_ns: Option<u64>,
    delay_p99_ns: Option<u64>,
    sent: usize,
    lost: usize,
}

impl Row for DelayRow {
    const HEADINGS: &'static [&'static str] = &["scheduling", "median", "99th percentile", "lost"];

    fn cells(&self, cells: &mut Cells) {
        cells.add(&self.description);
        cells.extend([self.delay_p50_ns, self.delay_p99_ns].map(time));
        cells.add(format_args!("{} of {}", self.lost, self.sent));
    }
}

pub fn print(medium: Medium, fair: &Trial, fifo: &Trial, report: &mut Report) -> io::Result<()> {
    let label = medium.label();
    let weights: u32 = BULK.iter().map(|bulk| bulk.weight).sum();
    report.text(format_args!(
        "\nShares of the link, with every class wanting all of it{label}:\n"
    ))?;
    report.table(BULK.iter().enumerate().map(|(class, bulk)| ShareRow {
        ports: medium,
        class: bulk.name,
        traffic: medium.traffic(bulk),
        weight: bulk.weight,
        wanted_share: f64::from(bulk.weight) / f64::from(weights),
        measured_share: fair.share(class),
        rate_bps: fair.bps[class].round() as u64,
        fifo_share: fifo.share(class),
    }))?;

    report.text(format_args!(
        "\nOne-way delay of a light flow among them, a small datagram every {} ms{label}:\n",
        LIGHT_INTERVAL.as_millis()
    ))?;
    let row = |scheduling, description, trial: &Trial| DelayRow {
        ports: medium,
        scheduling,
        description,
        delay_p50_ns: trial.delay_ns(50),
        delay_p99_ns: trial.delay_ns(99),
        sent: trial.sent,
        lost: trial.sent - trial.delays.len(),
    };
    report.table([
        row("fifo", format!("FIFO of {FIFO_LIMIT} packets"), fifo),
        row("fair", "fair (the default)".into(), fair),
    ])
}
