//! `tc qdisc add` and `tc class add`.

use std::mem::discriminant;

use fairwire_sched::{Cells, Class as Limits, Overhead};

use super::arguments::{Arguments, Handle, abbreviates};
use super::device::{Class, Device, Discipline, Qdisc, Service};
use crate::import::plan::Queue;
use crate::layout::MAX_NESTING;
use crate::policy::MAX_PACKETS;
use crate::source::Problem;

const FULL_FRAME: u32 = 1514;
const BURSTS: &str =
    "bursts are left out: fairwire paces every packet, and an idle class saves nothing up";
const PRIOMAP: [u16; 16] = [1, 2, 2, 2, 1, 2, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1];
/// The kernel numbers qdiscs without a handle from here.
const FIRST_AUTOMATIC: u16 = 0x8001;

pub(super) fn add_qdisc(
    device: &mut Device,
    arguments: &mut Arguments<'_>,
    may_exist: bool,
) -> Result<(), Problem> {
    let (at, mut parent, mut major) = (arguments.at(), None, 0);
    let mut overhead = Overhead::NONE;
    let kind = loop {
        match arguments.value()? {
            "dev" => drop(arguments.value()?),
            "root" => parent = Some(None),
            "parent" => parent = Some(arguments.handle()?),
            "handle" => major = arguments.major()?,
            "estimator" | "est" => drop((arguments.value()?, arguments.value()?)),
            "stab" => {}
            "mtu" | "tsize" => drop(arguments.size()?),
            word if accounting(word, arguments, &mut overhead)? => {}
            kind => break kind,
        }
    };
    let discipline = discipline(kind, arguments, &mut overhead)?;
    let refuse = |cause: String| Problem::new(at, cause);
    let class = match parent.ok_or_else(|| refuse("a qdisc needs `root` or a `parent`".into()))? {
        None => None,
        Some(parent) => {
            let class = device.find_class(parent);
            let leaf = class.filter(|&class| device.classes[class].children.is_empty());
            Some(leaf.ok_or_else(|| {
                refuse(format!("there is no leaf class {parent} to put it below"))
            })?)
        }
    };
    let old = class.map_or(device.root, |class| device.classes[class].qdisc);
    if old.is_some() && !may_exist {
        return Err(refuse(
            "tc refuses this: there is a qdisc in that place already".into(),
        ));
    }
    if major != 0
        && device
            .find_qdisc(major)
            .is_some_and(|other| Some(other) != old)
    {
        return Err(refuse(format!(
            "tc refuses this: there is a qdisc {major:x}: already"
        )));
    }
    let is_change = |&old: &usize| {
        let old = &device.qdiscs[old];
        discriminant(&old.discipline) == discriminant(&discipline)
            && (major == 0 || major == old.major)
    };
    let index = match old.filter(is_change) {
        Some(old) => old,
        None => {
            if major == 0 && !matches!(discipline, Discipline::Leaf(_)) {
                let first = FIRST_AUTOMATIC.saturating_add(device.qdiscs.len().min(0x7000) as u16);
                let free = (first..u16::MAX)
                    .take(64)
                    .find(|&major| device.find_qdisc(major).is_none());
                major = free.ok_or_else(|| refuse("give this qdisc a `handle`".into()))?;
            }
            let qdisc = Qdisc {
                at,
                major,
                discipline,
                depth: class.map_or(0, |class| device.classes[class].depth),
                tops: Default::default(),
                by_minor: Default::default(),
                chain: Default::default(),
                tables: Default::default(),
            };
            device.graft(class, Some(qdisc));
            device.qdiscs.len() - 1
        }
    };
    device.qdiscs[index].discipline = discipline;
    let bands = match discipline {
        Discipline::Prio { bands, .. } => bands,
        Discipline::Tbf { .. } => 1,
        _ => 0,
    };
    for minor in device.qdiscs[index].tops.len() as u16 + 1..=bands {
        let service = Service {
            priority: minor as u8 - 1,
            ..Service::default()
        };
        place(device, index, at, minor, None, service)?;
    }
    account(device, overhead, arguments)
}

fn discipline(
    kind: &str,
    arguments: &mut Arguments<'_>,
    overhead: &mut Overhead,
) -> Result<Discipline, Problem> {
    let mut discipline = match kind {
        "htb" => Discipline::Htb {
            default: 0,
            r2q: 10,
        },
        "drr" => Discipline::Drr,
        "qfq" => Discipline::Qfq,
        "prio" => Discipline::Prio {
            bands: 3,
            map: PRIOMAP,
        },
        "tbf" => return token_bucket(arguments, overhead),
        "fq_codel" | "sfq" => return flow_queues(kind, arguments),
        "pfifo" | "bfifo" => Discipline::Leaf(Queue::Fifo(None)),
        _ => {
            return Err(arguments.unsupported(
                "the qdiscs that can are htb, qfq, drr, prio, tbf, fq_codel, sfq, pfifo and bfifo",
            ));
        }
    };
    while let Some(word) = arguments.next()? {
        match (&mut discipline, word) {
            (Discipline::Htb { default, .. }, _) if abbreviates(word, "default") => {
                *default = arguments.hexadecimal()?;
            }
            (Discipline::Htb { r2q, .. }, "r2q") => *r2q = arguments.number::<u32>()?.max(1),
            (Discipline::Htb { .. }, "direct_qlen" | "debug") => drop(arguments.value()?),
            (Discipline::Htb { .. }, "offload") => {}
            (Discipline::Prio { bands, .. }, "bands") => {
                *bands = arguments.number()?;
                if !(2..=u16::from(Limits::LAST_PRIORITY) + 1).contains(bands) {
                    return Err(arguments.unsupported("there can be from 2 to 8 bands"));
                }
            }
            (Discipline::Prio { map, .. }, "priomap") => {
                for band in map {
                    if arguments.peek().starts_with(char::is_numeric) {
                        *band = arguments.number()?;
                    }
                }
            }
            (Discipline::Leaf(queue), "limit") if kind == "bfifo" => {
                *queue = fifo_of_bytes(arguments.size()?.into(), arguments);
            }
            (Discipline::Leaf(queue), "limit") => *queue = fifo(arguments.size()?),
            _ => return Err(unknown(kind, arguments)),
        }
    }
    match discipline {
        Discipline::Prio { bands, map } if map.iter().any(|&band| band >= bands) => {
            Err(arguments
                .problem("tc refuses this: the `priomap` names a band that does not exist"))
        }
        _ => Ok(discipline),
    }
}

fn token_bucket(
    arguments: &mut Arguments<'_>,
    overhead: &mut Overhead,
) -> Result<Discipline, Problem> {
    let (mut rate, mut burst, mut limit, mut latency) = (None, 0, None, None);
    while let Some(word) = arguments.next()? {
        match word {
            "rate" => rate = Some(arguments.rate()?),
            "burst" | "buffer" | "maxburst" => {
                arguments.note(BURSTS);
                burst = arguments.size()?;
            }
            "limit" => limit = Some(f64::from(arguments.size()?)),
            "latency" | "lat" => latency = Some(arguments.time()?),
            // These only bound the burst.
            "peakrate" | "mtu" | "minburst" => drop(arguments.value()?),
            _ if accounting(word, arguments, overhead)? => {}
            _ => return Err(unknown("tbf", arguments)),
        }
    }
    let rate = rate.ok_or_else(|| arguments.problem("tbf needs a `rate`"))?;
    let bytes = limit.or(latency.map(|seconds| rate as f64 / 8.0 * seconds + f64::from(burst)));
    let queue = bytes.map_or(Queue::Fifo(None), |bytes| fifo_of_bytes(bytes, arguments));
    Ok(Discipline::Tbf { rate, queue })
}

fn flow_queues(kind: &str, arguments: &mut Arguments<'_>) -> Result<Discipline, Problem> {
    if kind == "sfq" {
        arguments.note("sfq becomes fq-codel, which also gives each flow a queue");
    }
    while let Some(word) = arguments.next()? {
        match word {
            // Flows share a queue only if their whole hashes match, so the table has nothing to tune.
            "perturb" | "flows" | "divisor" => drop(arguments.value()?),
            "ecn" => {}
            "limit" | "quantum" | "target" | "interval" | "memory_limit" | "drop_batch"
            | "depth" | "noecn" | "headdrop" => {
                let is_flag = matches!(word, "noecn" | "headdrop");
                arguments.notes.add(word, arguments.at(), || {
                    format!("`{word}` is left out: flow queues share one pool, mark ECN, and set their own target")
                });
                if !is_flag {
                    arguments.value()?;
                }
            }
            _ => return Err(unknown(kind, arguments)),
        }
    }
    Ok(Discipline::Leaf(Queue::FlowCodel))
}

fn fifo(packets: u32) -> Queue {
    Queue::Fifo(Some(packets.clamp(1, MAX_PACKETS)))
}

fn fifo_of_bytes(bytes: f64, arguments: &mut Arguments<'_>) -> Queue {
    arguments.note(
        "a queue's length in bytes or time becomes a number of packets, taken as full frames",
    );
    fifo((bytes as u32).div_ceil(FULL_FRAME))
}

pub(super) fn add_class(
    device: &mut Device,
    arguments: &mut Arguments<'_>,
    may_exist: bool,
) -> Result<(), Problem> {
    let (at, mut parent, mut id) = (arguments.at(), None, None);
    let kind = loop {
        match arguments.value()? {
            "dev" => drop(arguments.value()?),
            "root" => parent = None,
            "parent" => parent = arguments.handle()?,
            "classid" => id = arguments.handle()?,
            "estimator" | "est" => drop((arguments.value()?, arguments.value()?)),
            kind => break kind,
        }
    };
    let refuse = |cause: String| Problem::new(at, cause);
    let id = id.filter(|id| id.minor != 0);
    let mut id = id.ok_or_else(|| refuse("a class needs a `classid` such as 1:10".into()))?;
    match parent {
        Some(Handle { major, .. }) if id.major == 0 => id.major = major,
        Some(parent) if parent.major != 0 && parent.major != id.major => {
            return Err(refuse(format!(
                "tc refuses this: {id} and its parent {parent} are of different qdiscs"
            )));
        }
        _ => {}
    }
    let index = device.find_qdisc(id.major);
    let index = index.ok_or_else(|| refuse(format!("there is no qdisc {:x}: yet", id.major)))?;
    let (qdisc, mut overhead) = (&device.qdiscs[index], Overhead::NONE);
    let service = service(kind, qdisc.discipline, arguments, &mut overhead)?;
    match qdisc.by_minor.get(&id.minor) {
        Some(&class) if may_exist => device.classes[class].service = service,
        Some(_) => {
            return Err(refuse(format!(
                "tc refuses this: there is a class {id} already"
            )));
        }
        None => {
            let parent = parent.filter(|parent| parent.minor != 0 && kind == "htb");
            let found = parent.and_then(|parent| qdisc.by_minor.get(&parent.minor).copied());
            if let (Some(parent), None) = (parent, found) {
                arguments.notes.add("orphan", at, || {
                    format!("there is no class {parent} yet, so HTB puts {id} at the top")
                });
            }
            place(device, index, at, id.minor, found, service)?;
        }
    }
    account(device, overhead, arguments)
}

fn place(
    device: &mut Device,
    qdisc: usize,
    at: u32,
    minor: u16,
    parent: Option<usize>,
    service: Service,
) -> Result<(), Problem> {
    let class = Class {
        at,
        minor,
        parent,
        service,
        ..Class::default()
    };
    device.add_class(qdisc, class);
    // One level is kept for the root qdisc, and one for what passes a nested qdisc by.
    let most = MAX_NESTING - 2;
    match device.classes.last() {
        Some(class) if class.depth > most => Err(Problem::new(
            at,
            format!("classes nest at most {most} levels"),
        )),
        _ => Ok(()),
    }
}

fn service(
    kind: &str,
    discipline: Discipline,
    arguments: &mut Arguments<'_>,
    overhead: &mut Overhead,
) -> Result<Service, Problem> {
    let quantum = match (kind, discipline) {
        ("htb", Discipline::Htb { .. }) => 0,
        ("drr", Discipline::Drr) => FULL_FRAME.into(),
        ("qfq", Discipline::Qfq) => 1,
        _ => return Err(arguments.unsupported("a class is of htb, qfq or drr, like its qdisc")),
    };
    let mut service = Service {
        quantum,
        ..Service::default()
    };
    while let Some(word) = arguments.next()? {
        match (kind, word) {
            ("htb", "rate") => service.rate = arguments.rate()?,
            ("htb", "ceil") => service.ceil = arguments.rate()?,
            ("htb", "prio") => {
                service.priority =
                    arguments.number::<u32>()?.min(Limits::LAST_PRIORITY.into()) as u8;
            }
            ("htb", "burst" | "buffer" | "maxburst" | "cburst" | "cbuffer" | "cmaxburst") => {
                arguments.note(BURSTS);
                arguments.size()?;
            }
            ("htb", "mtu") | ("qfq", "maxpkt") => drop(arguments.size()?),
            ("htb", "quantum") | ("qfq", "weight") => {
                service.quantum = arguments.number::<u32>()?.into()
            }
            ("drr", "quantum") => service.quantum = arguments.size()?.into(),
            ("htb", _) if accounting(word, arguments, overhead)? => {}
            _ => return Err(unknown(kind, arguments)),
        }
    }
    if let Discipline::Htb { r2q, .. } = discipline {
        if service.rate == 0 {
            return Err(arguments.problem("a class of htb needs a `rate`"));
        }
        if service.ceil == 0 {
            service.ceil = service.rate;
        }
        if service.quantum == 0 {
            service.quantum = (service.rate / 8 / u64::from(r2q)).clamp(1000, 200_000);
        }
    }
    Ok(service)
}

/// Reads an option about what a frame is charged, if `word` is one.
fn accounting(
    word: &str,
    arguments: &mut Arguments<'_>,
    overhead: &mut Overhead,
) -> Result<bool, Problem> {
    match word {
        "overhead" => overhead.bytes = arguments.number()?,
        "mpu" => overhead.min_frame = arguments.size()?,
        "linklayer" | "linklay" => {
            overhead.cells = arguments.parse("ethernet, atm or adsl", |text| match text {
                "atm" | "adsl" => Some(Cells::Atm),
                _ => abbreviates(text, "ethernet").then_some(Cells::None),
            })?;
        }
        _ => return Ok(false),
    }
    if !crate::overhead::BYTES.contains(&overhead.bytes) || overhead.min_frame > 256 {
        return Err(
            arguments.unsupported("an overhead is from -64 to 256 bytes, and an mpu up to 256")
        );
    }
    Ok(true)
}

fn account(
    device: &mut Device,
    overhead: Overhead,
    arguments: &mut Arguments<'_>,
) -> Result<(), Problem> {
    if overhead != Overhead::NONE && *device.overhead.get_or_insert(overhead) != overhead {
        return Err(arguments.problem(
            "an earlier line gives another overhead, mpu or linklayer: fairwire has one for the whole link",
        ));
    }
    Ok(())
}

fn unknown(kind: &str, arguments: &Arguments<'_>) -> Problem {
    arguments.unsupported(&format!("fairwire has no such option of {kind}"))
}
