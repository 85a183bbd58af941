//! Where filters are kept, and the order in which the kernel tries them.

use std::collections::{BTreeMap, HashMap};

use super::arguments::{Arguments, Handle, hexadecimal, number};
use super::region::{Family, Region};
use super::selector::{Key, Selector};
use crate::source::Problem;

/// A filter without `prio` gets this, or one less than the last such: it goes before earlier ones.
const FIRST_AUTOMATIC_PRIORITY: u16 = 0xc000;
/// u32 numbers tables and their filters from here, unless the script does.
const FIRST_AUTOMATIC_ID: u32 = 0x800;
const IDS: u32 = 0x1000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    U32,
    Flower,
    Mark,
    All,
}

/// The filters of one qdisc or class, by priority.
#[derive(Default)]
pub(super) struct Chain(BTreeMap<u16, Vec<Stage>>);

pub(super) struct Stage {
    kind: Kind,
    /// `None` for any frame.
    pub family: Option<Family>,
    pub table: u32,
}

/// A qdisc's tables, by u32's ids. Other kinds of filter have a table each, with a higher id.
#[derive(Default)]
pub(super) struct Tables {
    pub by_id: HashMap<u32, Table>,
    /// How many tables have been numbered for u32, and for the other kinds.
    counts: [u32; 2],
}

#[derive(Default)]
pub(super) struct Table {
    /// One less than the number of buckets.
    pub last_bucket: u32,
    /// In the order in which they are tried: by bucket, then position, then age.
    pub filters: BTreeMap<Place, Filter>,
    by_handle: HashMap<(u32, u32), Place>,
    /// How many filters each bucket has been given.
    counts: HashMap<u32, u32>,
    /// The position of each of flower's masks.
    masks: HashMap<[u64; 4], u32>,
}

type Place = (u32, u32, u32);

#[derive(Default)]
pub(super) struct Filter {
    pub at: u32,
    pub region: Region,
    pub selector: Selector,
    /// A table to try first, and the bits that choose its bucket.
    pub link: Option<(u32, Option<Key>)>,
    pub class: Option<Handle>,
}

impl Chain {
    pub fn stages(&self) -> impl Iterator<Item = &Stage> {
        self.0.values().flatten()
    }

    pub fn delete(&mut self, tables: &mut Tables, priority: Option<u16>, handle: Option<&str>) {
        let stages = match (priority, handle) {
            (None, _) => std::mem::take(&mut self.0)
                .into_values()
                .flatten()
                .collect(),
            (Some(priority), None) => self.0.remove(&priority).unwrap_or_default(),
            (Some(priority), Some(handle)) => {
                for stage in self.0.get(&priority).into_iter().flatten() {
                    let Some([table, bucket, id]) = parse_handle(stage.kind, handle) else {
                        continue;
                    };
                    let table =
                        tables
                            .by_id
                            .get_mut(if table == 0 { &stage.table } else { &table });
                    if let Some(table) = table
                        && let Some(place) = table.by_handle.remove(&(bucket, id))
                    {
                        table.filters.remove(&place);
                    }
                }
                return;
            }
        };
        for stage in stages {
            tables.by_id.remove(&stage.table);
        }
        if self.0.is_empty() && priority.is_none() {
            tables.counts[0] = 0;
        }
    }

    /// The table of a priority, which is made if this is its first filter.
    pub fn table(
        &mut self,
        tables: &mut Tables,
        priority: Option<u16>,
        (kind, family): (Kind, Option<Family>),
        arguments: &mut Arguments<'_>,
    ) -> u32 {
        let priority = priority
            .filter(|&priority| priority != 0)
            .unwrap_or_else(|| {
                let first = self.0.range(0x8000..).next().map(|(first, _)| first - 1);
                if first.is_some() {
                    arguments
                        .note("with no `prio`, Linux tries this filter before earlier such ones");
                }
                first.unwrap_or(FIRST_AUTOMATIC_PRIORITY)
            });
        let stages = self.0.entry(priority).or_default();
        if let Some(stage) = stages
            .iter()
            .find(|stage| (stage.kind, stage.family) == (kind, family))
        {
            return stage.table;
        }
        if !stages.is_empty() {
            arguments.note(
                "Linux refuses this filter, because its `prio` has another kind or protocol: \
                 it is imported all the same",
            );
        }
        let (count, first) = match kind {
            Kind::U32 => (&mut tables.counts[0], FIRST_AUTOMATIC_ID),
            _ => (&mut tables.counts[1], 1 << 31),
        };
        let table = loop {
            *count += 1;
            if !tables.by_id.contains_key(&(first + *count - 1)) {
                break first + *count - 1;
            }
        };
        tables.by_id.insert(table, Table::default());
        stages.push(Stage {
            kind,
            family,
            table,
        });
        table
    }
}

/// A table, a bucket and a filter. Zero where the handle names none.
pub(super) fn parse_handle(kind: Kind, text: &str) -> Option<[u32; 3]> {
    if kind != Kind::U32 {
        return Some([0, 0, number(text.split('/').next()?)?]);
    }
    if !text.contains(':') && text.starts_with("0x") {
        return hexadecimal(text).map(|all: u32| [all >> 20, all >> 12 & 0xff, all % IDS]);
    }
    let (mut parts, mut numbers) = (text.split(':'), [0; 3]);
    for (number, part) in numbers.iter_mut().zip(&mut parts) {
        *number = if part.is_empty() {
            0
        } else {
            hexadecimal(part).filter(|&id| id < IDS)?
        };
    }
    parts.next().is_none().then_some(numbers)
}

/// Where a filter goes, or else how many buckets a new table has.
pub(super) struct Site {
    pub table: u32,
    pub bucket: u32,
    pub id: Option<u32>,
    pub divisor: Option<u32>,
}

impl Table {
    pub fn insert(
        &mut self,
        kind: Kind,
        site: &Site,
        filter: Filter,
        may_exist: bool,
    ) -> Result<(), Problem> {
        let count = self.counts.entry(site.bucket).or_default();
        let age = std::mem::replace(count, *count + 1);
        let id = site.id.unwrap_or_else(|| match kind {
            // Past the last id u32 starts again from 1, and so ahead of the earlier filters.
            Kind::U32 => match FIRST_AUTOMATIC_ID + age {
                id if id < IDS => id,
                id if id < IDS + FIRST_AUTOMATIC_ID - 1 => id - IDS + 1,
                _ => IDS - 1,
            },
            _ => age + 1,
        });
        let masks = self.masks.len() as u32;
        let position = match kind {
            Kind::U32 => id,
            Kind::Flower => *self.masks.entry(filter.region.mask()).or_insert(masks),
            Kind::Mark | Kind::All => 0,
        };
        let place = (site.bucket, position, age);
        if let Some(old) = self
            .by_handle
            .insert((site.bucket, id), place)
            .filter(|_| site.id.is_some())
        {
            if !may_exist {
                return Err(Problem::new(
                    filter.at,
                    "tc refuses this: there is a filter with this handle already",
                ));
            }
            self.filters.remove(&old);
        }
        self.filters.insert(place, filter);
        Ok(())
    }
}
