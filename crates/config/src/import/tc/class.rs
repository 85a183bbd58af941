//! `tc class add`.

use fairwire_sched::{Class as Limits, Overhead};

use super::accounting::{account, accounting};
use super::arguments::{Arguments, Handle};
use super::device::{Class, Device, Discipline, Service};
use super::qdisc::FULL_FRAME;
use crate::layout::MAX_NESTING;
use crate::source::Problem;

pub(super) fn add(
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

pub(super) fn place(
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
            ("htb", "burst" | "buffer" | "maxburst") => service.bursts[0] = arguments.size()?,
            ("htb", "cburst" | "cbuffer" | "cmaxburst") => service.bursts[1] = arguments.size()?,
            ("htb", "mtu") | ("qfq", "maxpkt") => drop(arguments.size()?),
            ("htb", "quantum") | ("qfq", "weight") => {
                service.quantum = arguments.number::<u32>()?.into()
            }
            ("drr", "quantum") => service.quantum = arguments.size()?.into(),
            ("htb", _) if accounting(word, arguments, overhead)? => {}
            _ => return Err(arguments.unknown(kind)),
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
