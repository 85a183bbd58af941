//! An imported configuration, and how it is written.

use std::fmt::{self, Display, Formatter};

use fairwire_sched::{Cells, Kind, Overhead};

use crate::units::{in_file, size_in_file};

/// Bits a second, down and up. Zero is no rate.
pub(super) type Rates = [u64; 2];

pub(super) struct Plan {
    /// What it was imported from.
    pub origin: &'static str,
    pub egress: Option<String>,
    pub rate: Rates,
    pub overhead: Overhead,
    /// What the link's children inherit.
    pub order: Option<Kind>,
    pub queue: Option<Queue>,
    pub classes: Vec<Class>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Queue {
    FlowCodel,
    /// With the packets that it holds, unless that is left to fairwire.
    Fifo(Option<u32>),
}

#[derive(Default)]
pub(super) struct Class {
    /// With no control character.
    pub name: String,
    /// A comment beside the name.
    pub remark: Option<String>,
    pub parent: Option<usize>,
    pub min: Rates,
    pub max: Rates,
    /// In bytes, beyond `min` and beyond `max`.
    pub bursts: [u32; 2],
    /// Whether its children borrow in its place.
    pub delegates: bool,
    pub priority: Option<u8>,
    pub weight: Option<u32>,
    pub order: Option<Kind>,
    pub queue: Option<Queue>,
    /// The text of each rule, between its braces.
    pub rules: Vec<String>,
}

impl Display for Plan {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        writeln!(f, "# Imported from {}.\n\n[link]", self.origin)?;
        match &self.egress {
            Some(interface) => writeln!(f, "egress = {}", quoted(interface))?,
            None => writeln!(
                f,
                "# To run it, name the ports: between = [\"wan0\", \"lan0\"]"
            )?,
        }
        rates(f, "rate", self.rate)?;
        overhead(f, self.overhead)?;
        inherited(f, self.order, self.queue)?;
        for class in &self.classes {
            write!(f, "\n[[class]]\nname = {}", quoted(&class.name))?;
            match &class.remark {
                Some(remark) => writeln!(f, "  # {remark}")?,
                None => writeln!(f)?,
            }
            if let Some(parent) = class.parent {
                writeln!(f, "parent = {}", quoted(&self.classes[parent].name))?;
            }
            rates(f, "min", class.min)?;
            rates(f, "max", class.max)?;
            let limits = [("min", class.min), ("max", class.max)];
            for ((key, rates), bytes) in limits.into_iter().zip(class.bursts) {
                if bytes > 0 && rates != [0; 2] {
                    writeln!(f, "{key}_burst = \"{}\"", size_in_file(bytes))?;
                }
            }
            if class.delegates {
                writeln!(f, "weight = \"children\"")?;
            }
            if let Some(priority) = class.priority {
                writeln!(f, "priority = {priority}")?;
            }
            if let Some(weight @ 2..) = class.weight {
                writeln!(f, "weight = {weight}")?;
            }
            inherited(f, class.order, class.queue)?;
            rules(f, &class.rules)?;
        }
        Ok(())
    }
}

/// One value as it is, and several as a list.
pub(super) fn one_or_list(values: &[impl Display]) -> impl Display {
    fmt::from_fn(move |f| {
        if let [value] = values {
            return value.fmt(f);
        }
        for (index, value) in values.iter().enumerate() {
            write!(f, "{}{value}", if index == 0 { "[" } else { ", " })?;
        }
        f.write_str("]")
    })
}

/// An address, with its length unless it stands for one host.
pub(super) fn prefix(prefix: fairwire_packet::Prefix) -> impl Display {
    fmt::from_fn(move |f| match prefix == prefix.network().into() {
        true => write!(f, "\"{}\"", prefix.network()),
        false => write!(f, "\"{prefix}\""),
    })
}

fn quoted(text: &str) -> impl Display {
    fmt::from_fn(move |f| toml_writer::TomlWrite::value(f, text))
}

fn rates(f: &mut Formatter<'_>, key: &str, rates: Rates) -> fmt::Result {
    let [down, up] = rates.map(in_file);
    match rates {
        [0, 0] => Ok(()),
        [_, 0] => writeln!(f, "{key} = {{ down = \"{down}\" }}"),
        [0, _] => writeln!(f, "{key} = {{ up = \"{up}\" }}"),
        _ if down == up => writeln!(f, "{key} = \"{down}\""),
        _ => writeln!(f, "{key} = {{ down = \"{down}\", up = \"{up}\" }}"),
    }
}

fn overhead(f: &mut Formatter<'_>, overhead: Overhead) -> fmt::Result {
    if overhead == Overhead::NONE {
        return writeln!(f, "overhead = \"none\"");
    }
    write!(f, "overhead = {{ bytes = {}", overhead.bytes)?;
    if overhead.min_frame > 0 {
        write!(f, ", min_frame = {}", overhead.min_frame)?;
    }
    if overhead.cells == Cells::Atm {
        write!(f, ", cells = \"atm\"")?;
    }
    writeln!(f, " }}")
}

fn inherited(f: &mut Formatter<'_>, order: Option<Kind>, queue: Option<Queue>) -> fmt::Result {
    if let Some(order) = order {
        writeln!(f, "algorithm = \"{}\"", order.name())?;
    }
    match queue {
        None => Ok(()),
        Some(Queue::FlowCodel) => writeln!(f, "queue = \"fq-codel\""),
        Some(Queue::Fifo(None)) => writeln!(f, "queue = \"fifo\""),
        Some(Queue::Fifo(Some(limit))) => writeln!(f, "queue = \"fifo\"\nlimit = {limit}"),
    }
}

fn rules(f: &mut Formatter<'_>, rules: &[String]) -> fmt::Result {
    fn table(keys: &str) -> impl Display {
        fmt::from_fn(move |f| match keys {
            "" => f.write_str("{}"),
            _ => write!(f, "{{ {keys} }}"),
        })
    }
    match rules {
        [] => Ok(()),
        [rule] => writeln!(f, "match = [{}]", table(rule)),
        _ => {
            writeln!(f, "match = [")?;
            for rule in rules {
                writeln!(f, "    {},", table(rule))?;
            }
            writeln!(f, "]")
        }
    }
}
