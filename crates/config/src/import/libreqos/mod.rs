//! LibreQoS's `ShapedDevices.csv` and `network.json`.
//!
//! Each node of the `network` becomes a class without rules, and each circuit of the `devices` a
//! class below one. Both shapers choose by the longest prefix, so addresses carry over as they are.

mod devices;
mod network;
mod sheet;

use std::collections::HashMap;

use fairwire_sched::{MAX_CLASSES, Overhead, Rate, Weight};

use super::Imported;
use super::notes::Notes;
use super::plan::{Class, Plan, Rates};
use crate::source::{Error, Source, printable};
use crate::{Names, class};
use network::Network;

/// Imports the subscribers in `devices`, below the nodes in `network`. The link has `rate`, down
/// and up, or else the sum of the top nodes' rates.
pub fn libreqos(
    devices: &Source,
    network: Option<&Source>,
    rate: Option<[Rate; 2]>,
) -> Result<Imported, Error> {
    let (mut tree, mut notes) = (Tree::default(), Notes::default());
    let nodes = match network {
        Some(source) => Some(Network::read(source, &mut tree)?),
        None => None,
    };
    let node_count = tree.classes.len();
    devices::read(devices.text(), nodes.as_ref(), &mut tree, &mut notes)
        .map_err(|problem| devices.refuse(problem))?;
    let mut classes = tree.classes;
    weigh_nodes(&mut classes, node_count);

    let rate = match rate {
        Some(rate) => rate.map(Rate::bits_per_second),
        None if node_count > 0 => sum_of_tops(&classes[..node_count]),
        None => {
            notes.say(
                None,
                "no node gives the link's rate, so it is the sum of all circuits' maximums: \
                 give the real one with --rate",
            );
            sum_of_tops(&classes)
        }
    };
    if rate.contains(&0) {
        let message = "there is no circuit and no node: give the link's rate with --rate";
        return Err(devices.refuse(crate::source::Problem::of_file(message)));
    }
    let plan = Plan {
        origin: "LibreQoS",
        egress: None,
        rate,
        overhead: Overhead::NONE,
        order: None,
        queue: None,
        classes,
    };
    Ok(Imported {
        text: plan.to_string(),
        notes: notes.finish(devices),
    })
}

/// HTB lends to leaves, so a node weighs as much as the circuits below it.
fn weigh_nodes(classes: &mut [Class], node_count: usize) {
    let mut circuits = vec![0; node_count];
    for (index, class) in classes.iter().enumerate().rev() {
        if let Some(parent) = class.parent {
            circuits[parent] += circuits.get(index).copied().unwrap_or(1);
        }
    }
    for (node, circuits) in classes.iter_mut().zip(circuits) {
        node.weight = Some(Weight::MAX.get().min(circuits));
    }
}

fn sum_of_tops(classes: &[Class]) -> Rates {
    let tops = classes.iter().filter(|class| class.parent.is_none());
    let most = Rate::MAX.bits_per_second();
    [0, 1].map(|way| (tops.clone()).fold(0, |sum, class| most.min(sum + class.max[way])))
}

/// Megabits a second, as bits a second.
fn megabits(number: f64) -> Result<u64, String> {
    let bits = (number * 1e6).round() as u64;
    match number == 0.0 || Rate::from_bits_per_second(bits).is_ok() {
        true => Ok(bits),
        false => Err("it is outside the range from 0.001 to 100,000,000 megabits a second".into()),
    }
}

/// The classes so far, each after its parent.
#[derive(Default)]
struct Tree {
    classes: Vec<Class>,
    /// How many have asked for each name.
    names: HashMap<String, u32>,
}

impl Tree {
    /// Adds a class, and changes its name as far as a configuration needs.
    fn add(&mut self, mut class: Class) -> Result<usize, String> {
        const BUILT_IN: usize = 2;
        const ROOM_FOR_A_NUMBER: usize = 30;
        if self.classes.len() + BUILT_IN == MAX_CLASSES {
            return Err(class::too_many());
        }
        let mut name = printable(class.name.trim());
        name.truncate(name.floor_char_boundary(class::MAX_NAME - ROOM_FOR_A_NUMBER));
        name.truncate(name.trim_end().len());
        if name.is_empty() || name.eq_ignore_ascii_case(Names::DEFAULT) || name == Names::CONTROL {
            name = format!("{name} #1").trim_start().into();
        }
        class.name.clone_from(&name);
        while self.names.contains_key(&class.name) {
            let count = self.names.entry(name.clone()).or_default();
            *count += 1;
            class.name = format!("{name} #{count}");
        }
        self.names.insert(class.name.clone(), 1);
        self.classes.push(class);
        Ok(self.classes.len() - 1)
    }
}
