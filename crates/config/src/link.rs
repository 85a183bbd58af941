//! The `[link]` table.

use std::fmt;
use std::time::Duration;

use fairwire_metronome::{Settings, Wait};
use fairwire_sched::{Overhead, Rate};

use crate::class::Inherited;
use crate::source::Problem;
use crate::value::{Keys, Value};
use crate::{Endpoint, overhead, spelling, units};

/// The most CPUs that an affinity mask holds.
const MAX_CPUS: usize = 1024;
/// The most workers that flows can be spread over.
const MAX_INSPECTORS: usize = 256;

const KEYS: Keys<14> = Keys {
    table: "[link]",
    known: [
        "rate",
        "between",
        "egress",
        "algorithm",
        "queue",
        "limit",
        "io",
        "overhead",
        "latency",
        "wait",
        "threads",
        "cpus",
        "inspectors",
        "eal",
    ],
    synonyms: &[
        ("bandwidth", "rate"),
        ("speed", "rate"),
        ("max", "rate"),
        ("interface", "between"),
        ("interfaces", "between"),
        ("dev", "egress"),
        ("scheduler", "algorithm"),
        ("qdisc", "algorithm"),
        ("backend", "io"),
        ("cores", "cpus"),
    ],
    unsupported: &[],
};

/// How frames reach the process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Io {
    /// Packet sockets with rings.
    #[default]
    AfPacket,
    /// XDP sockets.
    AfXdp,
}

impl Io {
    const NAMES: [(&str, Self); 2] = [("af-packet", Self::AfPacket), ("af-xdp", Self::AfXdp)];
}

impl fmt::Display for Io {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Self::NAMES[*self as usize].0)
    }
}

/// What `[link]` says about interfaces and threads.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Link {
    /// Down is from the first end to the second.
    pub between: Option<[Endpoint; 2]>,
    /// Arguments for DPDK's environment, if a port is DPDK's.
    pub eal: Vec<String>,
    /// The interface whose outgoing frames are shaped, as up, in place of `between`.
    pub egress: Option<String>,
    /// The back end.
    pub io: Io,
    /// How long a receive queue may be left alone. `None` leaves it to [`Settings`].
    pub latency: Option<Duration>,
    /// What threads do while there is no work.
    pub wait: Wait,
    /// How many threads serve the queues.
    pub threads: Option<usize>,
    /// The CPUs that they are pinned to.
    pub cpus: Option<Vec<usize>>,
    /// How many more threads name flows, if a rule asks for `app` or `host`.
    pub inspectors: Option<usize>,
}

impl Link {
    /// The two ends, as they are written.
    pub fn names(&self) -> Option<[String; 2]> {
        match &self.egress {
            Some(name) => Some([name.clone(), "(host)".into()]),
            None => (self.between.as_ref()).map(|ends| ends.each_ref().map(Endpoint::to_string)),
        }
    }

    /// The back end, unless neither end is an interface.
    pub fn back_end(&self) -> Option<Io> {
        let is_interface = |end: &Endpoint| matches!(end, Endpoint::Interface(_));
        let applies = (self.between.as_ref()).is_none_or(|ends| ends.iter().any(is_interface));
        applies.then_some(self.io)
    }

    /// The latency that holds.
    pub fn latency_or_default(&self) -> Duration {
        self.latency.unwrap_or(Settings::DEFAULT_LATENCY)
    }
}

/// What `[link]` says about shaping.
pub(crate) struct Wire {
    pub rates: [Rate; 2],
    pub overhead: Overhead,
    pub latency: Duration,
    pub inherited: Inherited,
}

/// `[link]` so far. A subtable such as `[link.rate]` may come in another batch.
#[derive(Default)]
pub(crate) struct LinkDraft {
    at: Option<u32>,
    seen: [bool; KEYS.known.len()],
    link: Link,
    /// Down and up as far as they are given, and where.
    rates: Option<([Option<Rate>; 2], u32)>,
    egress_at: u32,
    overhead: Option<Overhead>,
    inherited: Inherited,
}

impl LinkDraft {
    pub fn read(&mut self, table: Value<'_>) -> Result<(), Problem> {
        self.at.get_or_insert(table.at());
        let fields = table.fields(&KEYS)?;
        for (index, value) in fields.into_iter().enumerate() {
            let Some(value) = value else { continue };
            if std::mem::replace(&mut self.seen[index], true) {
                return Err(value.repeated());
            }
            self.set(KEYS.known[index], value)?;
        }
        Ok(())
    }

    pub fn finish(self) -> Result<(Link, Wire), Problem> {
        let (rates, rates_at) = self.rates.ok_or_else(|| Problem {
            at: self.at,
            message: "the link needs a rate: write `rate = \"100mbit\"` under `[link]`".into(),
        })?;
        let rates = match (rates, &self.link.egress) {
            ([Some(down), Some(up)], _) => [down, up],
            ([None, Some(up)], Some(_)) => [up, up],
            (_, Some(_)) => return Err(Problem::new(rates_at, "`egress` needs the rate `up`")),
            (_, None) => {
                let message = "the link's rate needs both `down` and `up`, or one rate for both";
                return Err(Problem::new(rates_at, message));
            }
        };
        if self.link.egress.is_some() {
            if self.link.between.is_some() {
                let message = "a link has either `between` or `egress`: remove one";
                return Err(Problem::new(self.egress_at, message));
            }
            if self.link.io == Io::AfXdp {
                let message = "XDP sees no outgoing frames, so `egress` cannot use it: remove `io`";
                return Err(Problem::new(self.egress_at, message));
            }
        }
        let wire = Wire {
            rates,
            overhead: self.overhead.unwrap_or(Overhead::ETHERNET),
            latency: self.link.latency_or_default(),
            inherited: self.inherited,
        };
        Ok((self.link, wire))
    }

    fn set(&mut self, key: &str, value: Value<'_>) -> Result<(), Problem> {
        let link = &mut self.link;
        match key {
            "rate" => {
                let rates = value.by_direction(|text| units::rate(text).map(Some))?;
                self.rates = Some((rates, value.at()));
            }
            "egress" => {
                link.egress = Some(value.parse(crate::endpoint::interface)?);
                self.egress_at = value.at();
            }
            "between" => link.between = Some(endpoints(value)?),
            "eal" => link.eal = words(value)?,
            "io" => link.io = value.parse(|text| spelling::choose("io", text, &Io::NAMES))?,
            "overhead" => self.overhead = Some(overhead::read(value)?),
            "latency" => link.latency = Some(value.parse(latency)?),
            "wait" => {
                let ways = Wait::ALL.map(|wait| (wait.name(), wait));
                link.wait = value.parse(|text| spelling::choose("way to wait", text, &ways))?;
            }
            "inspectors" => link.inspectors = Some(value.integer(1..=MAX_INSPECTORS)?),
            "threads" => link.threads = Some(value.integer(Settings::THREADS)?),
            "cpus" => link.cpus = Some(cpus(value)?),
            _ => self.inherited.set(key, value)?,
        }
        Ok(())
    }
}

fn endpoints(value: Value<'_>) -> Result<[Endpoint; 2], Problem> {
    let items: Vec<Value<'_>> = value.items().collect();
    let [first, second] = items[..] else {
        return Err(value.problem("`between` takes two interfaces, as in [\"wan0\", \"lan0\"]"));
    };
    let ends: [Endpoint; 2] = [first.parse(str::parse)?, second.parse(str::parse)?];
    if ends[0].collides_with(&ends[1]) {
        return Err(second.problem("`between` takes two different interfaces or ports"));
    }
    Ok(ends)
}

/// Reads a command line, or a list of its parts.
fn words(value: Value<'_>) -> Result<Vec<String>, Problem> {
    let mut words = Vec::new();
    for item in value.items() {
        words.extend(item.text()?.split_whitespace().map(str::to_owned));
    }
    Ok(words)
}

fn latency(text: &str) -> Result<Duration, String> {
    let range = Settings::TIMEOUTS;
    Some(units::time(text)?)
        .filter(|latency| range.contains(latency))
        .ok_or_else(|| {
            format!(
                "`latency` must be from {:?} to {:?}",
                range.start(),
                range.end()
            )
        })
}

/// Reads a list of numbers, or Linux's own notation: `"2-5,8"`.
fn cpus(value: Value<'_>) -> Result<Vec<usize>, Problem> {
    let advice = || format!("`cpus` takes numbers below {MAX_CPUS}, as in [2, 3] or \"2-5,8\"");
    let mut cpus = Vec::new();
    for item in value.items() {
        for part in item.text()?.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let range = match (first.trim().parse(), last.trim().parse()) {
                (Ok(first), Ok(last)) if first <= last && last < MAX_CPUS => first..=last,
                _ => return Err(item.problem(advice())),
            };
            if let Some(cpu) = cpus.iter().find(|&cpu| range.contains(cpu)) {
                return Err(item.problem(format!("CPU {cpu} is listed twice")));
            }
            cpus.extend(range);
        }
    }
    if cpus.is_empty() {
        return Err(value.problem(advice()));
    }
    Ok(cpus)
}
