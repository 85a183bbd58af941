//! Scripts of `tc` commands.
//!
//! 1. `command` picks tc's commands out of the script, and `qdisc`, `class` and `filter` apply them
//!    to a `device`, as the kernel would.
//! 2. `tree` makes classes of its qdiscs and classes, and `borrowing` weighs them.
//! 3. `flatten` turns its chains and hash tables into one list in which the first match wins.
//! 4. `order` finds how many of those must be numbered for our rules to choose alike.

mod accounting;
mod arguments;
mod borrowing;
mod chain;
mod class;
mod command;
mod device;
mod filter;
mod flatten;
mod flower;
mod header;
mod order;
mod qdisc;
mod region;
mod selector;
mod tree;

use fairwire_sched::{Overhead, Rate};

use super::notes::Notes;
use super::plan::Plan;
use super::{Imported, shell};
use crate::source::{Error, Problem, Source};
use command::Reader;
use device::Device;
use tree::Tree;

/// What a script does not say itself.
#[derive(Clone, Debug, Default)]
pub struct TcOptions {
    /// The link's rate. By default it is that of the top of the tree.
    pub rate: Option<Rate>,
    /// The interface to import, if the script shapes several.
    pub device: Option<String>,
    /// Names and values of variables. They hold whatever the script assigns.
    pub variables: Vec<(String, String)>,
    /// The script's arguments. Without any, one that has a case for `start` is given that.
    pub arguments: Vec<String>,
}

/// Imports what a shell script, or a file for `tc -batch`, sets up on one interface. Nothing is run.
pub fn tc(script: &Source, options: &TcOptions) -> Result<Imported, Error> {
    let mut notes = Notes::default();
    let plan = read(script.text(), options, &mut notes)
        .and_then(|device| plan(&device, options.rate, &mut notes))
        .map_err(|problem| script.refuse(problem))?;
    Ok(Imported {
        text: plan.to_string(),
        notes: notes.finish(script),
    })
}

fn read(text: &str, options: &TcOptions, notes: &mut Notes) -> Result<Device, Problem> {
    let mut arguments = options.arguments.clone();
    let is_case = |(at, word): (usize, &str)| {
        let after = text[at + word.len()..].trim_start_matches(['"', '\'', ' ']);
        let before = text[..at].trim_end_matches(['"', '\'']);
        after.starts_with([')', '|']) && before.ends_with([' ', '\t', '\n', '|', '('])
    };
    if arguments.is_empty() && text.match_indices("start").any(is_case) {
        arguments.push("start".into());
    }
    let mut reader = Reader::new(options);
    let exit = shell::follow(
        text,
        &arguments,
        &options.variables,
        notes,
        &mut |call, notes| reader.call(call, notes),
    )?;
    let device = reader.device.filter(|device| device.root.is_some());
    device.ok_or_else(|| match (&options.device, exit) {
        (_, Some(at)) => Problem::new(
            at,
            "the script exits here, before it adds a root qdisc: \
             give its arguments after `--`, and its variables with --set",
        ),
        (Some(name), _) => Problem::of_file(format!("the script adds no root qdisc to `{name}`")),
        _ => Problem::of_file(
            "the script adds no root qdisc: if it needs arguments, give them after `--`",
        ),
    })
}

fn plan(device: &Device, rate: Option<Rate>, notes: &mut Notes) -> Result<Plan, Problem> {
    let mut tree = Tree::new(device, notes)?;
    let mut entries = flatten::entries(device, &mut tree, notes)?;
    let default = entries
        .pop()
        .expect("the last entry takes what is left")
        .node;
    let numbered = order::count_numbered(&entries);
    for (order, entry) in (1..).zip(&entries) {
        let rule = entry.region.rule((order <= numbered).then_some(order));
        tree.add_rule(
            entry.node,
            rule.map_err(|cause| Problem::new(entry.at, cause))?,
        );
    }
    // Such a device only stands for another's incoming traffic, and has no wire to send on.
    let is_stand_in = ["ifb", "imq"]
        .iter()
        .any(|kind| device.name.starts_with(kind));
    let plan = Plan {
        origin: "tc",
        egress: (!is_stand_in).then(|| device.name.clone()),
        rate: [0; 2],
        overhead: device.overhead.unwrap_or(Overhead::NONE),
        order: None,
        queue: None,
        classes: Vec::new(),
    };
    tree.finish(plan, default, rate, notes)
}
