//! `tc filter add`.

use super::arguments::{Arguments, abbreviates, number};
use super::chain::{Filter, Kind, Site, parse_handle};
use super::device::Device;
use super::region::Family;
use super::{flower, selector};
use crate::source::Problem;

const PROTOCOLS: &str = "ip, ipv6, all, and flower's `vlan_id` can";

pub(super) fn add(
    device: &mut Device,
    arguments: &mut Arguments<'_>,
    may_exist: bool,
) -> Result<(), Problem> {
    let (mut parent, mut priority, mut protocol, mut handle) = (None, None, "all", None);
    let mut filter = Filter {
        at: arguments.at(),
        ..Filter::default()
    };
    let kind = loop {
        match arguments.value()? {
            "dev" => drop(arguments.value()?),
            "root" => parent = None,
            "parent" => parent = arguments.handle()?,
            "handle" => handle = Some(arguments.value()?),
            "prio" | "pref" | "priority" | "preference" => priority = Some(arguments.number()?),
            "chain" if arguments.eat("0")? => {}
            "u32" => break Kind::U32,
            "flower" => break Kind::Flower,
            "fw" => break Kind::Mark,
            "matchall" => break Kind::All,
            word if abbreviates(word, "protocol") => protocol = arguments.value()?,
            _ => {
                return Err(
                    arguments.unsupported("the filters that can are u32, flower, fw and matchall")
                );
            }
        }
    };
    let refuse = |cause: String| Problem::new(filter.at, cause);
    let protocol = protocol.to_ascii_lowercase();
    let is_tagged = kind == Kind::Flower && matches!(&*protocol, "802.1q" | "802.1ad");
    let family = match &*protocol {
        "all" => None,
        "802.1q" | "802.1ad" if is_tagged && arguments.holds("vlan_id") => None,
        "arp" => {
            arguments.note(
                "this filter is left out: ARP goes ahead of everything, in the class `(control)`",
            );
            return Ok(());
        }
        other => Some(Family::named(other).ok_or_else(|| {
            refuse(format!(
                "`protocol {other}` can't be carried over: {PROTOCOLS}"
            ))
        })?),
    };
    let ids = handle.map(|text| {
        parse_handle(kind, text).ok_or(format!("`{text}` is not a handle of this filter"))
    });
    let ids = ids.transpose().map_err(refuse)?;
    let (chain, tables) = device.find_chain(parent).ok_or_else(|| match parent {
        Some(parent) => refuse(format!("there is no {parent} that can hold filters")),
        None => refuse("there is no root qdisc with classes yet".into()),
    })?;
    if kind == Kind::Mark {
        let mark = handle.and_then(|text| match text.split_once('/') {
            Some((value, mask)) => Some((number(value)?, number(mask)?)),
            None => Some((number(text)?, u32::MAX)),
        });
        filter.region.mark =
            mark.ok_or_else(|| refuse("a `fw` filter needs the mark as its `handle`".into()))?;
    }
    let table = chain.table(tables, priority, (kind, family), arguments);
    let mut site = Site {
        table,
        bucket: 0,
        id: ids.map(|[_, _, id]| id).filter(|&id| id != 0),
        divisor: None,
    };
    filter.region.family = family;
    options(kind, arguments, &mut filter, &mut site)?;
    let refuse = |cause: String| Problem::new(filter.at, cause);
    if let Some(divisor) = site.divisor {
        let [id, ..] = ids.ok_or_else(|| refuse("a hash table needs a `handle`".into()))?;
        tables.by_id.entry(id).or_default().last_bucket = divisor - 1;
        return Ok(());
    }
    let missing = |id: u32| refuse(format!("there is no hash table {id:x}: yet"));
    if let Some((id, _)) = filter.link.filter(|(id, _)| !tables.by_id.contains_key(id)) {
        return Err(missing(id));
    }
    let table = tables
        .by_id
        .get_mut(&site.table)
        .ok_or_else(|| missing(site.table))?;
    if site.bucket > table.last_bucket {
        return Err(refuse(format!(
            "the hash table has no bucket {:x}",
            site.bucket
        )));
    }
    if kind == Kind::U32 {
        // Its table may be reached from a priority of another protocol.
        filter.region.family = None;
    }
    table.insert(kind, &site, filter, may_exist)
}

fn options(
    kind: Kind,
    arguments: &mut Arguments<'_>,
    filter: &mut Filter,
    site: &mut Site,
) -> Result<(), Problem> {
    let (mut hash, mut sample) = (None, None);
    let table = |arguments: &mut Arguments<'_>| {
        arguments.parse("a hash table such as 2: or 2:7b:", |text| {
            parse_handle(Kind::U32, text)
        })
    };
    while let Some(word) = arguments.next()? {
        match (kind, word) {
            (_, "flowid" | "classid") => filter.class = arguments.handle()?,
            (_, "skip_hw" | "skip_sw" | "verbose") => {}
            (_, "action") if arguments.eat("ok")? || arguments.eat("pass")? => {}
            (_, "action" | "police") => {
                return Err(arguments
                    .unsupported("a filter can only choose a class; `max` limits a class's rate"));
            }
            (Kind::U32, "match") => filter.selector.read(arguments, &mut filter.region)?,
            (Kind::U32, "ht") => [site.table, site.bucket, _] = table(arguments)?,
            (Kind::U32, "link") => filter.link = Some((table(arguments)?[0], None)),
            (Kind::U32, "order") => site.id = Some(arguments.number()?),
            (Kind::U32, "hashkey") => hash = Some(selector::hash_key(arguments)?),
            (Kind::U32, "offset") => filter.selector.read_offset(arguments)?,
            (Kind::U32, "sample") => sample = Some(selector::sample(arguments)?),
            (Kind::U32, "divisor") => {
                let is_valid = |&divisor: &u32| divisor.is_power_of_two() && divisor <= 256;
                site.divisor = Some(arguments.parse("a power of two up to 256", |text| {
                    number(text).filter(is_valid)
                })?);
            }
            (Kind::Flower, _) => flower::key(word, arguments, &mut filter.region)?,
            _ => return Err(arguments.unsupported("fairwire has no such option of a filter")),
        }
    }
    site.bucket = sample.unwrap_or(site.bucket);
    filter.link.iter_mut().for_each(|(_, key)| *key = hash);
    Ok(())
}
