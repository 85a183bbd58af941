//! `[[class]]` tables, as declared.

use std::num::NonZeroU32;

use fairwire_sched::{Class, Kind, MAX_CLASSES, Rate, Weight};

use crate::names::Names;
use crate::source::{Problem, is_unprintable};
use crate::units::{self, BitRate};
use crate::value::{Keys, Value, optional};
use crate::{Direction, spelling};

pub(crate) const MAX_NAME: usize = 255;

const KEYS: Keys<12> = Keys {
    table: "a class",
    known: [
        "name",
        "parent",
        "match",
        "max",
        "min",
        "weight",
        "priority",
        "min_burst",
        "max_burst",
        "algorithm",
        "queue",
        "limit",
    ],
    synonyms: &[
        ("ceil", "max"),
        ("maximum", "max"),
        ("rate", "min` or `max"),
        ("minimum", "min"),
        ("burst", "min_burst` or `max_burst"),
        ("cburst", "max_burst"),
        ("prio", "priority"),
        ("share", "weight"),
        ("quantum", "weight"),
        ("id", "name"),
        ("rule", "match"),
        ("rules", "match"),
        ("filter", "match"),
        ("address", "match = [{ address = ... }]"),
        ("qdisc", "queue"),
    ],
    unsupported: &[],
};

/// How a leaf holds its packets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Discipline {
    FlowCodel,
    Fifo,
}

const DISCIPLINES: &[(&str, Discipline)] = &[
    ("fq-codel", Discipline::FlowCodel),
    ("fifo", Discipline::Fifo),
];

/// Keys of the link or a class that hold for all below it, unless set again.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Inherited {
    /// An index of `Kind::BUILT_IN`, which is smaller than a `Kind`.
    algorithm: Option<u8>,
    pub queue: Option<Discipline>,
    /// The packets that a FIFO holds, and where that is said.
    pub limit: Option<(NonZeroU32, u32)>,
}

impl Inherited {
    pub fn set(&mut self, key: &str, value: Value<'_>) -> Result<(), Problem> {
        match key {
            "algorithm" => self.algorithm = Some(value.parse(algorithm)?),
            "queue" => {
                self.queue = Some(value.parse(|text| spelling::choose("queue", text, DISCIPLINES))?)
            }
            _ => {
                let packets = NonZeroU32::new(value.integer(1..=crate::policy::MAX_PACKETS)?);
                self.limit = packets.map(|packets| (packets, value.at()));
            }
        }
        Ok(())
    }

    pub fn algorithm(&self) -> Option<Kind> {
        self.algorithm
            .map(|index| Kind::BUILT_IN[usize::from(index)])
    }

    /// These, with what is unset taken from `above`.
    pub fn under(self, above: Self) -> Self {
        Self {
            algorithm: self.algorithm.or(above.algorithm),
            queue: self.queue.or(above.queue),
            limit: self.limit.or(above.limit),
        }
    }
}

fn algorithm(text: &str) -> Result<u8, String> {
    let choices: Vec<(&str, u8)> = Kind::BUILT_IN
        .iter()
        .map(|kind| kind.name())
        .zip(0..)
        .collect();
    spelling::choose("algorithm", text, &choices)
}

/// One class, with the offsets that later messages point at.
pub(crate) struct Declared {
    pub name_at: u32,
    pub parent_at: Option<u32>,
    pub min_at: Option<u32>,
    /// `None` if its children borrow in its place.
    pub weight: Option<Weight>,
    pub priority: u8,
    pub min: [Option<Rate>; 2],
    pub max: [Option<Rate>; 2],
    pub min_burst: u32,
    pub max_burst: u32,
    pub inherited: Inherited,
    pub has_rules: bool,
}

/// The classes in the file's order.
#[derive(Default)]
pub(crate) struct Classes {
    pub list: Vec<Declared>,
    pub names: Names,
    /// The name of each one's parent. Empty at the top.
    pub parents: Names,
}

impl Classes {
    /// Adds a class, and returns its `match`.
    pub fn read<'a>(&mut self, table: Value<'a>) -> Result<Option<Value<'a>>, Problem> {
        if self.list.len() == MAX_CLASSES {
            return Err(table.problem(too_many()));
        }
        let [name, parent, rules, max, min, rest @ ..] = table.fields(&KEYS)?;
        let [weight, priority, min_burst, max_burst, rest @ ..] = rest;
        let name = name.ok_or_else(|| table.problem("this class needs a `name`"))?;
        push_name(&mut self.names, name)?;
        match parent {
            Some(parent) => push_name(&mut self.parents, parent)?,
            None => self.parents.push(""),
        }
        let mut inherited = Inherited::default();
        for (key, value) in KEYS.known[KEYS.known.len() - rest.len()..].iter().zip(rest) {
            optional(value, |value| inherited.set(key, value))?;
        }
        let maximum = |value: Value<'_>| value.by_direction(|text| units::rate(text).map(Some));
        let class = Declared {
            name_at: name.at(),
            parent_at: parent.map(Value::at),
            min_at: min.map(Value::at),
            weight: optional(weight, read_weight)?.unwrap_or(Some(Weight::ONE)),
            priority: optional(priority, |value| value.integer(0..=Class::LAST_PRIORITY))?
                .unwrap_or(Class::DEFAULT_PRIORITY),
            min: optional(min, |value| value.by_direction(units::rate_or_zero))?
                .unwrap_or_default(),
            max: optional(max, maximum)?.unwrap_or_default(),
            min_burst: read_burst(min_burst, min, "min")?,
            max_burst: read_burst(max_burst, max, "max")?,
            inherited,
            has_rules: rules.is_some_and(|rules| rules.count() > 0),
        };
        optional(min, |min| {
            class.check_rates().map_err(|message| min.problem(message))
        })?;
        if let (None, Some(priority)) = (class.weight, priority) {
            return Err(priority.problem(
                "with `weight = \"children\"` each child borrows at its own `priority`: give it there",
            ));
        }
        self.list.push(class);
        Ok(rules)
    }
}

impl Declared {
    fn check_rates(&self) -> Result<(), String> {
        for direction in Direction::BOTH {
            if let (Some(min), Some(max)) =
                (self.min[direction as usize], self.max[direction as usize])
                && min > max
            {
                let (min, max) = (BitRate::from(min), BitRate::from(max));
                return Err(format!(
                    "going {direction}, `min` is {min}, which is above the `max` of {max}"
                ));
            }
        }
        Ok(())
    }
}

pub(crate) fn too_many() -> String {
    format!("there are more than {MAX_CLASSES} classes, the built-in ones included")
}

fn read_weight(value: Value<'_>) -> Result<Option<Weight>, Problem> {
    if value
        .text()
        .is_ok_and(|text| spelling::same(&text, "children"))
    {
        return Ok(None);
    }
    Weight::new(value.integer(1..=Weight::MAX.get())?)
        .map(Some)
        .map_err(|error| value.problem(error.to_string()))
}

/// The burst beyond `rate`, whose key is `key`.
fn read_burst(
    burst: Option<Value<'_>>,
    rate: Option<Value<'_>>,
    key: &str,
) -> Result<u32, Problem> {
    let bytes = optional(burst, |burst| {
        rate.ok_or_else(|| burst.problem(format!("`{key}_burst` needs a `{key}` to go beyond")))?;
        u32::try_from(burst.parse(units::size)?)
            .map_err(|_| burst.problem("a burst must be less than 4GiB"))
    })?;
    Ok(bytes.unwrap_or(0))
}

fn push_name(names: &mut Names, value: Value<'_>) -> Result<(), Problem> {
    let name = value.text()?;
    if !(1..=MAX_NAME).contains(&name.len()) || name.contains(is_unprintable) {
        let advice =
            format!("a class's name takes 1 to {MAX_NAME} bytes, with no control character");
        return Err(value.problem(advice));
    }
    let is_default = name.eq_ignore_ascii_case(Names::DEFAULT);
    names.push(if is_default { Names::DEFAULT } else { &name });
    Ok(())
}
