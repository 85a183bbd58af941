//! Follows chains, hash tables and nested qdiscs to one list, in which the first match wins.

use std::collections::HashMap;
use std::rc::Rc;

use super::arguments::Handle;
use super::chain::{Chain, Filter};
use super::device::{Device, Discipline, Qdisc};
use super::region::{Family, Region};
use super::selector::{Key, Selector};
use super::tree::Tree;
use crate::import::notes::Notes;
use crate::source::Problem;

/// Filters may be combined this many times, and as many again for each one that there is.
const STEPS: usize = 1 << 20;
const STEPS_PER_FILTER: usize = 32;
/// u32 follows no more links than this.
const MAX_LINKS: usize = 8;
const MAX_HOPS: usize = 32;

/// The priority that Linux gives IPv4 packets, by two bits of their type of service.
const PRIORITIES: [usize; 4] = [0, 2, 6, 4];

pub(super) struct Entry {
    pub at: u32,
    pub region: Region,
    /// A leaf of the tree.
    pub node: usize,
}

/// The last entry matches every packet.
pub(super) fn entries(
    device: &Device,
    tree: &mut Tree,
    notes: &mut Notes,
) -> Result<Vec<Entry>, Problem> {
    let tables = device
        .qdiscs
        .iter()
        .flat_map(|qdisc| qdisc.tables.by_id.values());
    let filters: usize = tables.map(|table| table.filters.len()).sum();
    let mut walk = Walk {
        device,
        tree,
        notes,
        choices: HashMap::new(),
        entries: Vec::new(),
        steps: STEPS + STEPS_PER_FILTER * filters,
    };
    let everything = Packets {
        at: device.root.map_or(0, |root| device.qdiscs[root].at),
        region: Region::default(),
        hops: 0,
    };
    walk.enter(device.root, Tree::ROOT, everything)?;
    Ok(walk.entries)
}

/// Packets on their way down, and the filter that chose them last.
#[derive(Clone, Copy)]
struct Packets {
    at: u32,
    region: Region,
    hops: usize,
}

/// A filter that names a class, with all that it takes to reach it.
struct Choice {
    at: u32,
    region: Region,
    class: Handle,
}

struct Walk<'a> {
    device: &'a Device,
    tree: &'a mut Tree,
    notes: &'a mut Notes,
    /// Of each qdisc, and each of its classes.
    choices: HashMap<(usize, Option<usize>), Rc<Vec<Choice>>>,
    entries: Vec<Entry>,
    steps: usize,
}

impl Walk<'_> {
    /// Takes packets into the qdisc of a node, if it has one.
    fn enter(
        &mut self,
        qdisc: Option<usize>,
        node: usize,
        packets: Packets,
    ) -> Result<(), Problem> {
        let inside = qdisc.map(|index| (index, &self.device.qdiscs[index]));
        match inside.map(|(index, qdisc)| (index, qdisc, qdisc.discipline)) {
            None | Some((.., Discipline::Leaf(_))) => {
                self.emit(node, packets);
                Ok(())
            }
            Some((_, qdisc, Discipline::Tbf { .. })) => {
                let inner = qdisc
                    .tops
                    .first()
                    .and_then(|&class| self.device.classes[class].qdisc);
                self.enter(inner, node, packets)
            }
            Some((index, ..)) => self.classify(index, None, packets),
        }
    }

    fn emit(&mut self, node: usize, Packets { at, region, .. }: Packets) {
        self.entries.push(Entry { at, region, node });
    }

    /// Tries the filters of a qdisc, or of one of its inner classes.
    fn classify(
        &mut self,
        index: usize,
        class: Option<usize>,
        packets: Packets,
    ) -> Result<(), Problem> {
        if packets.hops == MAX_HOPS {
            return Err(Problem::new(
                packets.at,
                "filters send packets round in a circle",
            ));
        }
        let qdisc = &self.device.qdiscs[index];
        for choice in self.choices(index, class)?.iter() {
            self.step(choice.at)?;
            let Some(region) = packets.region.meet(&choice.region) else {
                continue;
            };
            let chosen = Packets {
                at: choice.at,
                region,
                hops: packets.hops + 1,
            };
            let Handle { major, minor } = choice.class;
            // Only prio reads a class id without its major number.
            let is_own =
                major == qdisc.major || matches!(qdisc.discipline, Discipline::Prio { .. });
            match qdisc.by_minor.get(&minor).filter(|_| is_own) {
                Some(&class) if self.device.classes[class].children.is_empty() => {
                    self.leaf(class, chosen)?
                }
                Some(&class) => self.classify(index, Some(class), chosen)?,
                None if is_own
                    && minor == 0
                    && matches!(qdisc.discipline, Discipline::Htb { .. }) =>
                {
                    self.pass_by(index, chosen);
                }
                None => {
                    self.notes.add("no class", choice.at, || {
                        let (class, own) = (choice.class, qdisc.major);
                        format!("the qdisc {own:x}: has no class {class}, so these packets go to its default")
                    });
                    self.fall_back(index, chosen)?;
                }
            }
        }
        if let Discipline::Prio { map, .. } = qdisc.discipline {
            self.by_type_of_service(qdisc, map, packets)?;
        }
        self.fall_back(index, packets)
    }

    fn leaf(&mut self, class: usize, packets: Packets) -> Result<(), Problem> {
        self.enter(
            self.device.classes[class].qdisc,
            self.tree.node_of(class),
            packets,
        )
    }

    fn by_type_of_service(
        &mut self,
        qdisc: &Qdisc,
        map: [u16; 16],
        packets: Packets,
    ) -> Result<(), Problem> {
        for band in (0..qdisc.tops.len() as u16).filter(|&band| band != map[0]) {
            let others = (0..64).filter(|dscp| map[PRIORITIES[dscp >> 1 & 3]] != band);
            let region = packets.region.meet(&Region {
                family: Some(Family::V4),
                other_dscps: others.fold(0, |bits, dscp| bits | 1 << dscp),
                ..Region::default()
            });
            if let Some(region) = region {
                self.leaf(qdisc.by_minor[&(band + 1)], Packets { region, ..packets })?;
            }
        }
        Ok(())
    }

    fn fall_back(&mut self, index: usize, packets: Packets) -> Result<(), Problem> {
        let qdisc = &self.device.qdiscs[index];
        let minor = match qdisc.discipline {
            Discipline::Htb { default, .. } => default,
            Discipline::Prio { map, .. } => map[0] + 1,
            _ => 0,
        };
        match qdisc.by_minor.get(&minor) {
            Some(&class) if self.device.classes[class].children.is_empty() => {
                return self.leaf(class, packets);
            }
            _ => self.pass_by(index, packets),
        }
        Ok(())
    }

    /// For packets that are in none of a qdisc's classes.
    fn pass_by(&mut self, index: usize, packets: Packets) {
        let qdisc = &self.device.qdiscs[index];
        let node = self.tree.beside(index, qdisc, self.notes);
        self.emit(node, packets);
    }

    fn choices(&mut self, index: usize, class: Option<usize>) -> Result<Rc<Vec<Choice>>, Problem> {
        if let Some(known) = self.choices.get(&(index, class)) {
            return Ok(known.clone());
        }
        let (qdisc, mut choices) = (&self.device.qdiscs[index], Vec::new());
        let chain: &Chain = class.map_or(&qdisc.chain, |class| &self.device.classes[class].chain);
        for stage in chain.stages() {
            let path = Path {
                region: Region {
                    family: stage.family,
                    ..Region::default()
                },
                selector: Selector::default(),
                links: 0,
            };
            self.table(qdisc, (stage.table, None), &path, &mut choices)?;
        }
        Ok(self
            .choices
            .entry((index, class))
            .or_insert(choices.into())
            .clone())
    }

    fn table(
        &mut self,
        qdisc: &Qdisc,
        (id, hash): (u32, Option<Key>),
        above: &Path,
        choices: &mut Vec<Choice>,
    ) -> Result<(), Problem> {
        let Some(table) = qdisc.tables.by_id.get(&id) else {
            return Ok(());
        };
        for (&(bucket, ..), filter) in &table.filters {
            let Some(mut path) = above.through(filter) else {
                self.step(filter.at)?;
                continue;
            };
            (0..=path.selector.keys.len() / 8).try_for_each(|_| self.step(filter.at))?;
            match hash.map(|key| key.choosing(bucket, table.last_bucket)) {
                Some(Some(key)) => path.selector.keys.push(key),
                None if bucket == 0 => {}
                _ => continue,
            }
            if let Some(link) = filter.link {
                if path.links > MAX_LINKS {
                    return Err(Problem::new(
                        filter.at,
                        "hash tables link to each other in a circle",
                    ));
                }
                self.table(qdisc, link, &path, choices)?;
            }
            let Some(class) = filter.class else { continue };
            if let Some(key) = path.selector.stray_key() {
                self.notes.say(
                    key.at,
                    "without a linked table and an `offset`, Linux looks for this in the IP header: \
                     it is imported as the port that it seems to mean",
                );
            }
            let region = path.selector.region(path.region.family)?;
            if let Some(region) = region.and_then(|region| region.meet(&path.region)) {
                let at = filter.at;
                choices.push(Choice { at, region, class });
            }
        }
        Ok(())
    }

    fn step(&mut self, at: u32) -> Result<(), Problem> {
        let advice =
            "filters at several levels combine into too many rules: match each class at the top";
        self.steps = self
            .steps
            .checked_sub(1)
            .ok_or_else(|| Problem::new(at, advice))?;
        Ok(())
    }
}

/// What a packet has matched on its way through linked tables.
struct Path {
    region: Region,
    selector: Selector,
    links: usize,
}

impl Path {
    fn through(&self, filter: &Filter) -> Option<Self> {
        Some(Self {
            region: self.region.meet(&filter.region)?,
            selector: self.selector.and(&filter.selector),
            links: self.links + 1,
        })
    }
}
