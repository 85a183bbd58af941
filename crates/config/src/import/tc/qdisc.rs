//! `tc qdisc add`.

use std::mem::discriminant;

use fairwire_sched::{Class as Limits, Overhead};

use super::accounting::{account, accounting};
use super::arguments::{Arguments, abbreviates};
use super::class::place;
use super::device::{Device, Discipline, Qdisc, Service};
use crate::import::plan::Queue;
use crate::policy::MAX_PACKETS;
use crate::source::Problem;

pub(super) const FULL_FRAME: u32 = 1514;
const PRIOMAP: [u16; 16] = [1, 2, 2, 2, 1, 2, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1];
/// The kernel numbers qdiscs without a handle from here.
const FIRST_AUTOMATIC: u16 = 0x8001;

pub(super) fn add(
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
            _ => return Err(arguments.unknown(kind)),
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
    let mut has_peak = false;
    while let Some(word) = arguments.next()? {
        match word {
            "rate" => rate = Some(arguments.rate()?),
            "burst" | "buffer" | "maxburst" => burst = arguments.size()?,
            "limit" => limit = Some(f64::from(arguments.size()?)),
            "latency" | "lat" => latency = Some(arguments.time()?),
            "peakrate" => {
                arguments
                    .note("a burst can't have a rate of its own, so this one is paced at `rate`");
                has_peak = arguments.rate().map(|_| true)?;
            }
            "mtu" | "minburst" => drop(arguments.value()?),
            _ if accounting(word, arguments, overhead)? => {}
            _ => return Err(arguments.unknown("tbf")),
        }
    }
    let rate = rate.ok_or_else(|| arguments.problem("tbf needs a `rate`"))?;
    let bytes = limit.or(latency.map(|seconds| rate as f64 / 8.0 * seconds + f64::from(burst)));
    let queue = bytes.map_or(Queue::Fifo(None), |bytes| fifo_of_bytes(bytes, arguments));
    let burst = if has_peak { 0 } else { burst };
    Ok(Discipline::Tbf { rate, burst, queue })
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
                    format!("`{word}` is left out: flow queues tune themselves, and share one pool")
                });
                if !is_flag {
                    arguments.value()?;
                }
            }
            _ => return Err(arguments.unknown(kind)),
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
